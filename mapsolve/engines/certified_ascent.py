"""Dual ascent that a certificate can follow.

A step holds a round's last shifts alone, and those would not show why a state died earlier. So nothing dies during the
round but by zeros, and the tables that it leaves are pruned once.
"""

from __future__ import annotations

import math
from functools import cached_property, partial

import numpy as np

from mapsolve.certificate.rounding import allowance, most_repeats
from mapsolve.certificate.tables import Tables
from mapsolve.engines.ascent import DualAscent
from mapsolve.model.certificate import LEAF, Proof, Step, proof_of
from mapsolve.presolve.restriction import Unchanged
from mapsolve.relaxation.dual import LIVE, Dual
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.support.arrays import Floats, gather_runs, starts_of
from mapsolve.support.errors import LimitError

_ROUNDINGS = 4  # Of a shift, and of the entry that it cancels, on their way through the checker.
_NOTABLE_ERROR = 1e-4  # In slacks. Few of the smaller ones lie on the best assignment, so those are not added up.


class CertifiedAscent(DualAscent):
    def _noise(self) -> float:
        """The checker adds the shifts to the tables afresh, and so sees even those that cancel out."""
        state, links = self.dual.state, max(most_repeats(self.dual.link_node), self.dual.most_links)
        errors = _ROUNDINGS * allowance(links) * np.abs(state[state > -np.inf])
        notable = errors > _NOTABLE_ERROR * self.problem.slack
        return super()._noise() + float(errors.max(initial=0) + errors.sum(where=notable))

    def _proof(self, *last: Step) -> Proof:
        steps = partial(_shift_steps, self.dual, self.dual.state.copy())
        return lambda: [*steps(), *last]

    def _report(self) -> None:
        if self.bound < self.problem.bound:
            self.problem.tighten(self.bound, self._proof(LEAF))

    def prune(self) -> None:
        if not self.problem.limits.stop.raised:
            if self.kernel.prune(math.inf) < math.inf:
                self.measure()
            else:
                self.bound = -math.inf
                self._report()

    def _dead(self) -> tuple[int, float]:
        """What changes when a state or a listed entry dies."""
        state, blocks = self.dual.state, self.dual.block_start[:-1]
        return int(np.count_nonzero(state == -np.inf)), float(state[blocks + LIVE].sum())

    @cached_property
    def _unpruned(self) -> Problem:
        """Zeros first spread as far as they will in the checker, since dominance needs both to forbid the same."""
        dead = None
        while self.problem.model.ranges.has_zeros and self.bound > -math.inf and dead != (dead := self._dead()):
            self.prune()
        return Reduced(self.problem, Unchanged(self._shifted_model()), proof=self._proof())

    @cached_property
    def _pruned(self) -> Problem:
        return without_deep_entries(self._unpruned)

    def shifted(self) -> Problem:
        return self._pruned

    @property
    def live_share(self) -> float:
        before, after = self._unpruned.model, self._pruned.model
        allowed, left = (
            np.add.reduceat(each.values > -np.inf, each.table_start[:-1], dtype=float) for each in (before, after)
        )
        products = np.multiply.reduceat(left[-after.variable_count :][after.scope_vars], after.scope_start[:-1])
        is_pair = after.arities == 2  # Its entries stay in the model as long as their states do.
        left, allowed = (
            np.where(is_pair, products, np.minimum(left, products)),
            np.where(is_pair, np.diff(after.table_start), allowed),
        )
        return float(left.sum() / allowed.sum())


def _shift_steps(dual: Dual, state: Floats) -> list[Step]:
    """To the model that `shifted` gives: its tables of several variables, and then a table per variable.

    A dual leaves out the entries of a separator that one of its tables forbids, which the checker finds by itself.
    """
    model, regions, nodes = dual.model, dual.regions, dual.link_node
    lengths = np.multiply.reduceat(model.sizes[regions.separator_vars], regions.separator_start[:-1])
    listed, counts = dual.numbering[gather_runs(starts_of(lengths), nodes)[1]], lengths[nodes]
    amounts = state[np.repeat(dual.shift_start, counts) + listed]
    is_shared = np.repeat(nodes >= model.variable_count, counts)
    beliefs = state[np.repeat(dual.node_start[nodes], counts) + listed] / np.repeat(
        np.diff(dual.node_link_start)[nodes], counts
    )
    amounts = np.where(is_shared, amounts + beliefs, amounts)
    amounts[(listed < 0) | ~np.isfinite(amounts)] = 0
    unary, is_joint = np.flatnonzero(model.arities == 1), model.arities > 1
    owners, joint = model.scope_vars[model.scope_start[:-1]], model.select(np.flatnonzero(is_joint))
    links = np.append(dual.link_factor, unary), np.append(nodes, owners[unary])
    amounts = np.append(amounts, np.zeros(model.sizes[owners[unary]].sum()))  # These links only carry zeros.
    separators, variables = np.arange(len(lengths)), np.arange(model.variable_count)
    hosts = np.where(is_joint, is_joint.cumsum() - 1, joint.factor_count + owners)
    hosts = np.append(hosts, np.where(separators < len(variables), joint.factor_count + separators, -1))
    scopes = np.append(joint.scope_start, joint.scope_start[-1] + 1 + variables), np.append(joint.scope_vars, variables)
    return [
        Step("shift", (regions.separator_start, regions.separator_vars, *links), amounts),
        Step("merge", (*scopes, hosts)),
    ]


def without_deep_entries(problem: Problem) -> Problem:
    """The problem with the entries forbidden that no assignment above the cutoff can have."""
    model, cutoff = problem.model, problem.cutoff
    if not cutoff > -math.inf:
        return problem
    try:
        tables = Tables.of(model, problem.limits.memory)
        lost = tables.entry_ceilings() <= cutoff - tables.bound
    except LimitError:
        return problem
    values = np.where(lost, -np.inf, model.values[gather_runs(model.table_start, model.table_of)[1]])
    pruned = model.replace(table_of=np.arange(model.factor_count), table_start=tables.layout.start, values=values)
    bits = np.packbits(np.append(lost, np.zeros(-len(lost) % 64, bool)), bitorder="little").view("<i8")
    reduced = Reduced(problem, Unchanged(pruned), cutoff, proof_of(Step("forbid", (bits,))))
    reduced.tighten(pruned.ceiling, proof_of(LEAF))
    return reduced
