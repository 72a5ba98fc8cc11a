"""Which of the rows that make factors agree imply the rest, and how to move multipliers onto those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mapsolve.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from mapsolve.relaxation.program import Program


class IndependentRows:
    """`kept` are the rows that stay, of those that `Program.pair_start` numbers.

    Forbidden entries leave some rows empty, and a pair's last row follows from its others and the factors' sums.
    Where separators overlap, more follow. A row's key is its set of states, less those that are their variable's last.
    Given the rows of larger keys, a row says only that its two factors give its key the same weight, so a spanning
    forest of each key's rows is enough.
    """

    def __init__(self, program: Program, used: Ints) -> None:
        self._model, self._pair_start, self._pair_factors = program.model, program.pair_start, program.pair_factors
        self._scope_start, self._scope_vars = program.pair_scopes
        self._used, self._pairs = used, np.searchsorted(self._pair_start, used, side="right") - 1
        self._wide = len(self._scope_vars) > len(self._pair_factors)
        if self._wide:
            self._keys, self._key_sizes = self._find_keys()
            self._places = self._spanning()
        else:
            self._places = np.flatnonzero(self._pairs[:-1] == self._pairs[1:])
        self.kept, self.kept_pairs = used[self._places], self._pairs[self._places]

    def _axes(self, rows: Ints, pairs: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        """From the separators' last axis on: each row's variable, its state, and how many states follow that one."""
        arities, rest = np.diff(self._scope_start)[pairs], rows - self._pair_start[pairs]
        for axis in range(arities.max(initial=0)):
            variables = self._scope_vars[np.maximum(self._scope_start[pairs + 1] - 1 - axis, 0)]
            sizes = np.where(axis < arities, self._model.sizes[variables], 1)
            rest, states = np.divmod(rest, sizes)
            yield variables, states, sizes - 1 - states

    def _find_keys(self) -> tuple[Ints, Ints]:
        """A number for each used row's key, which is 0 if that is empty; and the key's size."""
        starts = self._model.state_start
        axes = self._axes(self._used, self._pairs)
        named = np.array([np.where(later, 1 + starts[variables] + states, 0) for variables, states, later in axes])
        keys = np.zeros(len(self._used), np.int64)
        for column in np.sort(named, axis=0):
            rows = np.flatnonzero(column)
            keys[rows] = 1 + np.unique(keys[rows] * (1 + starts[-1]) + column[rows], return_inverse=True)[1]
        return keys, np.count_nonzero(named, axis=0)

    def _ends(self, places: Ints) -> tuple[int, Ints]:
        """The rows as edges between nodes that are a key in a factor: the count of nodes, and each edge's two."""
        ends = self._keys[places, None] * self._model.factor_count + self._pair_factors[self._pairs[places]]
        nodes, edges = np.unique(ends, return_inverse=True)
        return len(nodes), edges

    def _spanning(self) -> Ints:
        from scipy.sparse.csgraph import minimum_spanning_tree

        places = np.flatnonzero(self._keys)
        count, edges = self._ends(places)
        distinct = np.unique(edges @ np.array([count, 1]), return_index=True)[1]
        graph = sparse.csr_array((places[distinct] + 1.0, tuple(edges[distinct].astype(np.int32).T)), (count, count))
        return np.sort(minimum_spanning_tree(graph).data.astype(np.int64)) - 1

    def concentrated(self, multipliers: Floats) -> Floats:
        """Multipliers of the kept rows that do to each factor's columns what those of all rows do, up to a constant."""
        dropped = np.ones(len(self._used), bool)
        dropped[self._places] = False
        constants, lasts = np.zeros(len(self._pair_factors)), dropped & (self._keys == 0) if self._wide else dropped
        constants[self._pairs[lasts]] = multipliers[self._used[lasts]]
        multipliers = multipliers - np.repeat(constants, np.diff(self._pair_start))
        for size in range(1, 1 + self._key_sizes.max(initial=0)) if self._wide else ():
            places = np.flatnonzero(self._key_sizes == size)
            if (flows := np.where(dropped[places], -multipliers[self._used[places]], 0)).any():
                multipliers += self._circulation(places, flows, ~dropped[places])
        return multipliers[self.kept]

    def _circulation(self, places: Ints, flows: Floats, in_forest: Ints) -> Floats:
        """Multipliers that cancel in every factor, and are `flows` on those of these rows that are not in the forest.

        They leave the rows of smaller keys alone.
        """
        from scipy.sparse.linalg import spsolve

        count, edges = self._ends(places)
        signs = np.tile([1.0, -1.0], len(places))
        incidence = sparse.csc_array((signs, edges.ravel(), 2 * np.arange(len(places) + 1)), (count, len(places)))
        forest = incidence[:, in_forest]
        flows[in_forest] = spsolve(sparse.csc_array(forest.T @ forest), -forest.T @ (incidence @ flows))
        moved = np.zeros(self._pair_start[-1])
        moved[self._used[places]] = flows
        # A key's weight is that of all the rows which share its states.
        pairs = np.repeat(np.arange(len(self._pair_factors)), np.diff(self._pair_start))
        rows, strides = np.arange(len(pairs)), np.ones(len(pairs), np.int64)
        for _, states, later in self._axes(rows, pairs):
            moved += np.where(later, moved[rows + later * strides], 0)
            strides *= states + later + 1
        return moved
