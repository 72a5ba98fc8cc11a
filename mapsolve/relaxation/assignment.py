"""A pairwise model whose variables must all differ, as a quadratic assignment problem."""

from __future__ import annotations

import numpy as np

from mapsolve.model.flat import ALL_DIFFERENT, FlatModel
from mapsolve.model.kinds.all_different import IGNORED, AllDifferent
from mapsolve.support.arrays import Floats, Ints

_MOST_VALUES = 40  # The costs of all pairs of cells then take 20 MB, and a search's stack 170 MB.


def assignment_labels(model: FlatModel) -> Ints | None:
    """Each state's value, if the model is pair tables under one hard all-different on all of its variables."""
    structured = np.flatnonzero(model.factor_kinds)
    if len(structured) != 1 or model.kind_codes != [ALL_DIFFERENT] or model.weights is not None:
        return None
    scope = model.scope(structured[0])
    labels, penalty, _ = AllDifferent.of(model.entries(structured[0]), model.sizes[scope])
    if len(scope) < model.variable_count or np.delete(model.arities, structured).max(initial=0) != 2:
        return None
    if penalty < np.inf or not len(scope) <= labels.max() + 1 <= _MOST_VALUES or (labels == IGNORED).any():
        return None
    return labels[np.argsort(np.repeat(scope, model.sizes[scope]), kind="stable")]


class Assignment:
    """A row per variable and a column per value, with rows that cost nothing to make it square.

    A permutation's value is the model's ceiling, less the costs of its `cells` and of their `pairs`. Those are stored
    in both orders, and none is above `cap`.
    """

    def __init__(self, model: FlatModel, labels: Ints, cap: float) -> None:
        self.size = size = int(labels.max()) + 1
        self._count, tops = model.variable_count, model.per_factor(model.ranges.greatest)
        rows, usable = np.repeat(np.arange(self._count), model.sizes), labels >= 0
        self._states = np.zeros((self._count, size), np.int64)
        self._states[rows[usable], labels[usable]] = (np.arange(len(rows)) - model.state_start[rows])[usable]
        cells, pairs = np.zeros((size, size)), np.zeros((size,) * 4)
        cells[: self._count] = cap
        cells[rows[usable], labels[usable]] = 0
        for factor in np.flatnonzero(model.factor_kinds == 0).tolist():
            scope = model.scope(factor)
            costs = tops[factor] - model.entries(factor).reshape(model.sizes[scope])[np.ix_(*self._states[scope])]
            if len(scope) == 1:
                cells[scope[0]] += costs
            else:
                pairs[scope[0], :, scope[1]] += costs
                pairs[scope[1], :, scope[0]] += costs.T
        pairs[:, np.arange(size), :, np.arange(size)] = 0
        self.cap, self.cells, self.pairs = cap, cells.clip(max=cap), pairs.clip(max=cap)

    def states(self, columns: Ints) -> Ints:
        return self._states[np.arange(self._count), columns[: self._count]]

    def first_level(self) -> Floats:
        """The costs as `AssignmentSearch` holds them."""
        apart = ~np.eye(self.size, dtype=bool)
        return np.concatenate([0.0, self.cells, self.pairs[apart[:, None, :, None] & apart[:, None]] / 2], axis=None)
