"""The natural rows of linear constraints, clauses and all-different factors, over the indicators of states."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from mapsolve.model.decomposition import linear_parts
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

_SIGNS = np.array([1.0, 1.0, -1.0])  # Of a row's room within its range, its shortfall and its excess.


class SideRows:
    """Each row says that a weighted sum, plus its room and its shortfall, less its excess, is the top of its range.

    Those three are continuous columns, each with an `upper` limit and a cost; one that can only be 0 is left out. Rows
    are in the user's units, and `reach` is how large their terms can be.
    """

    def __init__(self, model: FlatModel, origin: Ints) -> None:
        """From the factors with structure, which must be of the linear kinds."""
        factors = np.flatnonzero(model.factor_kinds)
        parts = [linear_parts(model, factor) for factor in factors.tolist()]
        self.constant = sum(constant for _, constant in parts)
        self.origin = np.repeat(origin[factors], [len(own) for own, _ in parts])
        rows = [row for own, _ in parts for row in own]
        scope_start = starts_of(np.array([len(scope) for scope, _ in rows], np.int64))
        starts, states = gather_runs(model.state_start, np.concatenate([factors[:0], *(scope for scope, _ in rows)]))
        weights = np.concatenate([np.empty(0), *(linear.weights for _, linear in rows)])
        most = np.add.reduceat(np.maximum.reduceat(weights, starts[:-1]), scope_start[:-1])
        self._weights = sparse.csr_array((weights, states, starts[scope_start]), (len(rows), model.state_start[-1]))
        self._weights.eliminate_zeros()
        low, high, rates, self._scales = np.array([linear[1:] for _, linear in rows]).reshape(-1, 4).T
        self._low = np.maximum(low, np.minimum(0, high))
        self._high = np.minimum(high, np.maximum(most, self._low))
        soft = rates < np.inf
        limits = np.column_stack([self._high - self._low, soft * self._low, soft * (most - self._high)])
        self._present = limits > 0
        self.column_row, self._column_role = np.nonzero(self._present)
        scales = self._scales[self.column_row]
        self.upper: Floats = limits[self._present] / scales
        self.costs: Floats = np.where(self._column_role, rates[self.column_row], 0) * scales
        self.rhs: Floats = self._high / self._scales
        self.reach: Floats = 2 * (most + np.abs(self._high) + np.abs(self._low)) / self._scales

    def over(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """The rows on a program's columns, of which ours are the last."""
        width, count = indicators.shape[1], len(self.upper)
        places = self.column_row, np.arange(width - count, width)
        own = sparse.csr_array((_SIGNS[self._column_role], places), (len(self.rhs), width))
        rows = self._weights @ indicators
        rows.data /= np.repeat(self._scales, np.diff(rows.indptr))
        return sparse.csr_array(rows + own)

    def slack(self, indicators: Floats) -> Floats | None:
        """Our columns at an assignment, or None if it breaks a hard constraint."""
        sums = self._weights @ indicators
        within = sums.clip(self._low, self._high)
        needed = np.column_stack([self._high - within, (within - sums).clip(0), (sums - within).clip(0)])
        return None if needed[~self._present].any() else needed[self._present] / self._scales[self.column_row]
