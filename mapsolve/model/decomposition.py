"""Factors with structure as plain tables, for the methods that take nothing else.

A small factor is written out. A large one becomes chains of tables along its scope, in which a helper variable between
two neighbours carries what the first part of the scope has come to. Certificates number their tables and variables as
is done here, so a change needs a new version of their format.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from mapsolve.model.flat import ALL_DIFFERENT, AUTOMATON, LINEAR, NOGOOD, NOISY_MAX, SPARSE, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.all_different import AllDifferent
from mapsolve.model.kinds.automaton import Automaton
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.kinds.noisy_max import NoisyMax
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError

LINEAR_KINDS = NOGOOD, LINEAR, ALL_DIFFERENT
SMALL_ENTRIES = 256  # Up to here a table is quicker to build and to use than a chain.
_WORTH_A_CHAIN = 0.5  # Its entries over those of the table, as its helpers widen an elimination.
_BYTES_PER_ENTRY = 16  # It is built, and then copied into the model.
# A scope, and for each of its variables the log values by node before it, state, and node after it.
Chain = tuple[Ints, list[Floats]]


def linear_parts(model: FlatModel, factor: int) -> tuple[list[tuple[Ints, Linear]], float]:
    """A factor of one of the `LINEAR_KINDS` as linear constraints with their scopes, plus a constant."""
    scope, kind, block = model.scope(factor), model.factor_kinds[factor], model.entries(factor)
    sizes = model.sizes[scope]
    if kind == ALL_DIFFERENT:
        unequal = AllDifferent.of(block, sizes)
        return [(scope[slots], linear) for slots, linear in unequal.counts(sizes)], unequal.constant
    return [(scope, Linear.of(block, sizes) if kind == LINEAR else Nogood.of(block, sizes).linear(sizes))], 0.0


class Decomposition:
    """`model` has the same values, over the same variables and then the helpers. Its factor f comes from `origin[f]`.

    Each possible assignment determines the helpers, so maxima, ranks and sums all stay. With `summed`, only the sums
    over the helpers need stay, which lets a noisy-MAX become a chain. Factors of the `kept` kinds are left as they are.
    """

    def __init__(
        self, model: FlatModel, memory: MemoryLimit, *, summed: bool = False, kept: Collection[int] = ()
    ) -> None:
        self._whole, self._memory, self._summed = model, memory, summed
        self._chains: list[Chain] = []
        self.model, self.origin = model, np.arange(model.factor_count)
        if model.is_plain:
            return
        self._entries, self._constant = 0.0, model.constant
        stays = np.isin(model.factor_kinds, list(kept))
        tabled = ~stays & ((model.factor_kinds == 0) | (model.table_entries <= SMALL_ENTRIES))
        self._require(model.table_entries[tabled].sum())
        origins: list[int] = []
        for factor in np.flatnonzero(~stays & ~tabled).tolist():
            chains = self._chains_if_smaller(factor)
            tabled[factor] = chains is None
            self._chains += chains or []
            origins += [factor] * sum(len(scope) for scope, _ in chains or [])
        tables, others, links = np.flatnonzero(tabled), np.flatnonzero(stays), self._links()
        parts = [model.select(tables).written_out, links, model.select(others)]
        self.model = FlatModel.joined(links.sizes, parts).replace(constant=self._constant)
        self.origin = np.concatenate([tables, np.array(origins, np.int64), others])

    def _require(self, entries: float) -> None:
        self._entries += entries
        self._memory.require(
            _BYTES_PER_ENTRY * self._entries, "writing the model's factors as tables", "solve does not need to"
        )

    def _chains_if_smaller(self, factor: int) -> list[Chain] | None:
        table_entries = self._whole.table_entries[factor]
        room = min(_WORTH_A_CHAIN * table_entries, self._memory.bytes / _BYTES_PER_ENTRY - self._entries)
        try:
            chains, constant = self._chains_of(factor, room)
        except LimitError:
            self._require(table_entries)
            return None
        self._require(sum(link.size for _, links in chains for link in links))
        self._constant += constant
        return chains

    def _chains_of(self, factor: int, room: float) -> tuple[list[Chain], float]:
        """Raises `LimitError` if they would have more entries than there is room for."""
        model, constant = self._whole, 0.0
        scope, kind, block = model.scope(factor), model.factor_kinds[factor], model.entries(factor)
        sizes = model.sizes[scope]
        if kind == NOISY_MAX:
            links = NoisyMax.of(block, sizes).links(sizes)
            if not self._summed and any(link.shape[2] > 1 for link in links):
                raise LimitError
            return [(scope, links)], constant
        if kind == AUTOMATON:
            automata = [(scope, Automaton.of(block, sizes))]
        elif kind == SPARSE:
            automata = [(scope, Sparse.of(block, sizes).automaton(sizes))]
        else:
            parts, constant = linear_parts(model, factor)
            automata = [(own, linear.automaton(model.sizes[own], room)) for own, linear in parts]
        if sum(automaton.link_entries() for _, automaton in automata) > room:
            raise LimitError
        return [(own, automaton.links()) for own, automaton in automata], constant

    def _numbered_links(self) -> Iterator[tuple[int, int, int, Floats]]:
        """Each link with the variables on its three axes; -1 stands for a helper that would have one state."""
        helper = self._whole.variable_count - 1
        for scope, links in self._chains:
            after = -1
            for variable, link in zip(scope.tolist(), links, strict=True):
                helper += link.shape[2] > 1
                before, after = after, helper if link.shape[2] > 1 else -1
                yield before, variable, after, link

    def _links(self) -> FlatModel:
        numbered = list(self._numbered_links())
        helper_sizes = np.array([link.shape[2] for *_, after, link in numbered if after >= 0], np.int64)
        scopes = [[variable for variable in axes if variable >= 0] for *axes, _ in numbered]
        return FlatModel.of_tables(np.append(self._whole.sizes, helper_sizes), scopes, [row[3] for row in numbered])

    def undo(self, states: Ints) -> Ints:
        """Takes one assignment, or one per row."""
        return np.ascontiguousarray(states[..., : self._whole.variable_count])

    def project(self, states: Ints) -> Ints:
        completed = np.zeros(self.model.variable_count, np.int64)
        completed[: len(states)] = states
        for before, variable, after, link in self._numbered_links():
            if after >= 0:
                completed[after] = link[completed[before] if before >= 0 else 0, states[variable]].argmax()
        return completed

    def graph(self, whole: FactorGraph) -> FactorGraph:
        """`model` with the floor and the objective of the graph that it came from, but without its names."""
        graph = FactorGraph.from_flat(self.model)
        graph.floor, graph.objective_sign = whole.floor, whole.objective_sign
        return graph


def for_certificates(model: FlatModel, has_evidence: bool, memory: MemoryLimit) -> Decomposition | None:
    """The model with which a proof begins, if that is another. It keeps its clauses and linear constraints, unless the
    first steps of a solve would have to rewrite them."""
    is_trimmed = not has_evidence and model.counts.least_size > 1 and model.counts.least_arity > 0
    can_hold = not model.ranges.greatest[model.table_of[model.factor_kinds == LINEAR]].any()
    kept = {NOGOOD, LINEAR} if is_trimmed and can_hold and model.weights is None else set()
    return None if kept.issuperset(model.kind_codes) else Decomposition(model, memory, kept=kept)
