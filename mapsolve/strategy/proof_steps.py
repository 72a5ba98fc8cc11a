"""What the engines find, written as steps of a certificate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.certificate.tables import Tables
from mapsolve.kernels.presolve.restriction import Restriction
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

if TYPE_CHECKING:
    from mapsolve.kernels.flow.binary import BinaryCut
    from mapsolve.relaxation.cut_program import CutProgram
    from mapsolve.relaxation.dual import Dual


class View:
    """A proof's tables as a `model` for the engines: the same tables, over the `variables` that are not settled."""

    def __init__(self, tables: Tables) -> None:
        self.tables, layout = tables, tables.layout
        self.variables = np.flatnonzero(layout.sizes > 1)
        arrays = layout.scope_start, layout.variables, np.arange(layout.count), layout.start, tables.values
        self.model = FlatModel(layout.sizes, *arrays).over(self.variables)

    def elimination(self, order: Ints) -> Step:
        return Step("eliminate", (self.variables[order],))

    def branching(self) -> Step:
        """On the variable in the most table entries, as fixing it does most for elimination."""
        model = self.model
        weights = np.bincount(model.scope_vars, np.repeat(np.diff(model.table_start), model.arities))
        return Step("branch", (np.array([self.variables[weights.argmax()], 0]),))

    def nesting(self, clusters: Sequence[Sequence[int]] = ()) -> Step | None:
        """Add clusters, given in the proof's variables, and merge each table into one that covers it, if any does."""
        members = np.array([variable for cluster in clusters for variable in cluster], np.int64)
        owners = np.repeat(np.arange(len(clusters)), [len(cluster) for cluster in clusters])
        free, model = np.isin(members, self.variables), self.model
        arities = np.concatenate([model.arities, np.bincount(owners[free], minlength=len(clusters))])
        scope_vars = np.concatenate([model.scope_vars, self.variables.searchsorted(members[free])])
        scopes = FlatModel(model.sizes, starts_of(arities), scope_vars, 0 * arities, model.table_start, model.values)
        finder = Restriction(scopes, np.ones(model.state_start[-1], bool))
        finder.nest()  # It reads the scopes alone.
        hosts = finder.hosts()
        kept = np.flatnonzero(hosts == np.arange(len(hosts)))
        if np.array_equal(kept, np.arange(model.factor_count)):
            return None
        scope_start, slots = gather_runs(scopes.scope_start, kept)
        new_hosts = kept.searchsorted(hosts[: model.factor_count])
        return Step("merge", (scope_start, self.variables[scope_vars[slots]], new_hosts))

    def dual_shifts(self, dual: Dual) -> Step:
        """A dual leaves out the separators' entries that a linked table forbids; the checker finds those itself."""
        regions = dual.regions
        lengths = np.multiply.reduceat(self.model.sizes[regions.separator_vars], regions.separator_start[:-1])
        listed = dual.numbering[gather_runs(starts_of(lengths), dual.link_node)[1]]
        shifts = dual.state[np.repeat(dual.shift_start, lengths[dual.link_node]) + listed]
        scopes = regions.separator_start, regions.separator_vars
        return self._shift(*scopes, dual.link_factor, dual.link_node, np.where(listed >= 0, shifts, 0))

    def spin_shifts(self) -> Step:
        """Leave each table of a binary pairwise model its coupling alone, and gather the fields in separators."""
        model = self.model
        tables = model.values[model.table_start[:-1][model.arities == 2, None] + np.arange(4)].reshape(-1, 2, 2)
        return self._pair_shifts(np.stack([tables.mean(axis=2), tables.mean(axis=1)], axis=1))

    def flow_shifts(self, cut: BinaryCut) -> Step:
        return self._pair_shifts(cut.shifts()[:, :, None] * [0.0, 1.0])

    def _pair_shifts(self, moved: Floats) -> Step:
        """Move `moved[pair, axis, state]` from the first pair tables of a binary model to their variables."""
        model, count = self.model, self.model.variable_count
        pairs = np.flatnonzero(model.arities == 2)[: len(moved)]
        ends = model.scope_vars[gather_runs(model.scope_start, pairs)[1]]
        return self._shift(np.arange(count + 1), np.arange(count), pairs.repeat(2), ends, -moved.ravel())

    def cycle_penalties(self, program: CutProgram) -> Step:
        """The program's inequalities, for the tables as `spin_shifts` leaves them."""
        model, active = self.model, np.flatnonzero(program.multipliers > 0)
        cycles = program.cycles.select(active)
        table_of = np.concatenate(
            [np.flatnonzero(model.arities == 2), model.factor_count + np.arange(len(model.sizes))]
        )
        return Step("parity", (cycles.start, table_of[cycles.edges], cycles.terms & 1), 2 * program.multipliers[active])

    def _shift(self, scope_start: Ints, variables: Ints, tables: Ints, separators: Ints, amounts: Floats) -> Step:
        """These links, and links that move each unary table to the separator that has its variable's number."""
        model = self.model
        unary = np.flatnonzero(model.arities == 1)
        amounts = np.concatenate([amounts, -model.values[gather_runs(model.table_start, unary)[1]]])
        links = (
            np.concatenate([tables, unary]),
            np.concatenate([separators, model.scope_vars[model.scope_start[unary]]]),
        )
        return Step("shift", (scope_start, self.variables[variables], *links), np.where(np.isinf(amounts), 0, amounts))


def semidefinite_tree(diagonals: Mapping[tuple[int, ...], Floats], count: int) -> Step:
    """From what `semidefinite_search` collects on `count` variables. A node is split if both children were reached."""
    splits = {path[:-1]: path[-1] >> 1 for path in diagonals if path and (*path[:-1], path[-1] ^ 1) in diagonals}
    paths: list[tuple[int, ...]] = [()]
    tree, leaves = [], []
    while paths:
        path = paths.pop()
        if len(path) == count - 1:  # The search scores whole assignments directly, and any diagonal suits those.
            tree += [sum(range(count)) - sum(decision >> 1 for decision in path), -1, -1]
            leaves.append(np.zeros(2))
        elif path in splits:
            tree.append(splits[path])
            paths += [(*path, 2 * splits[path] + state) for state in (1, 0)]
        else:
            tree.append(-1)
            leaves.append(diagonals[path])
    return Step("semidefinite", (np.array(tree),), np.concatenate(leaves))
