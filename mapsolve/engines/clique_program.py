"""The clique relaxation of a packing, kept in HiGHS so that each solve starts from the last basis."""

from __future__ import annotations

import highspy
import numpy as np

from mapsolve.engines.highs import quiet_highs
from mapsolve.kernels.packing.cliques import Cliques
from mapsolve.model.certificate import Step
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.packing import Packing
from mapsolve.support.arrays import Floats, Ints, gather_runs

_LARGEST_COST = 1e5  # So that HiGHS's tolerances lie far below ours.
_PIVOT_WORK, _STEP_WORK = 50, 3e7  # Per row, and for all pivots between two looks at the clock.
_WHOLE = 1e-6
_IDLE_SOLVES = 30  # After which a row that bore no weight is dropped, unless it is a variable's own.


class CliqueProgram:
    """A share from 0 to 1 per item, and rows that limit sums of shares. There must be items, and no soft clash."""

    def __init__(self, packing: Packing) -> None:
        self.packing, self._cliques = packing, Cliques(packing)
        count = len(packing.gains)
        self.box = np.stack([np.zeros(count), np.ones(count)])
        self.shares: Floats = np.zeros(count)
        self._work = 0.0
        self._scale = _LARGEST_COST / packing.gains.max()
        self._highs = quiet_highs(presolve="off", simplex_dual_edge_weight_strategy=1)
        self._highs.addVars(count, *self.box)
        self._highs.changeColsCost(count, np.arange(count), -self._scale * packing.gains)
        self._start, self._items = np.zeros(1, np.int64), np.empty(0, np.int64)
        self._limits = self._idle = self._multipliers = np.empty(0)
        self._clashes = np.empty(0, np.int64)  # The clash that each row is, or -1 for a clique.
        self._add_rows(*packing.siblings[:2])
        self._idle[:] = -np.inf
        self._long_clashes = np.flatnonzero(packing.clashes.sizes > 2)
        self._long = packing.clashes.select(packing.clashes.sizes > 2)

    def copy(self) -> CliqueProgram:
        """A program for another thread, with the same rows and basis."""
        other = CliqueProgram(self.packing)
        start, slots = gather_runs(self._start, added := np.arange(len(other._limits), len(self._limits)))
        other._add_rows(start, self._items[slots], self._limits[added], self._clashes[added])
        other._highs.setBasis(self._highs.getBasis())
        return other

    def work_done(self) -> float:
        work: float = self._work + self._cliques.work + 10 * len(self.packing.clashes.items)
        self._work = self._cliques.work = 0
        return work

    def _add_rows(self, start: Ints, items: Ints, limits: Floats | None = None, clashes: Ints | None = None) -> None:
        count = len(start) - 1
        limits = np.ones(count) if limits is None else limits
        self._highs.addRows(count, np.full(count, -np.inf), limits, len(items), start[:-1], items, np.ones(len(items)))
        self._start, self._items = np.append(self._start, self._start[-1] + start[1:]), np.append(self._items, items)
        self._limits, self._idle = np.append(self._limits, limits), np.append(self._idle, np.zeros(count))
        self._clashes = np.append(self._clashes, np.full(count, -1) if clashes is None else clashes)

    def hold(self, decisions: Ints) -> bool:
        """Fix these items, and free all others. False if those taken are more than a row allows."""
        self.box[0], self.box[1] = 0, 1
        self.box[:, decisions >> 1] = decisions & 1
        self._highs.changeColsBounds(len(self.shares), np.arange(len(self.shares)), *self.box)
        broken = np.add.reduceat(self.box[0, self._items], self._start[:-1]) > self._limits
        self._multipliers = 2 * self.packing.gains.sum() * broken
        return not broken.any()

    def step(self) -> Step:
        """For a proof of what `hold` or `solve` has just found."""
        cliques, clashes = (
            np.flatnonzero((self._multipliers > 0) & kind) for kind in (self._clashes < 0, self._clashes >= 0)
        )
        (start, slots), priced = gather_runs(self._start, cliques), len(self.shares) + self._clashes[clashes]
        return Step(
            "prices", (priced, start, 2 * self._items[slots] + 1), self._multipliers[np.append(clashes, cliques)]
        )

    def solve(self) -> tuple[float, Floats, bool]:
        """Pivot for a while. Returns a bound, each item's reduced gain, and whether `shares` is optimal.

        The bound comes from the multipliers by weak duality, so it holds however inexact they are.
        """
        packing, pivot_work = self.packing, _PIVOT_WORK * (len(self._limits) + 50)
        self._highs.setOptionValue("simplex_iteration_limit", int(_STEP_WORK / pivot_work) + 100)
        self._highs.run()
        solution = self._highs.getSolution()
        self._work += (
            pivot_work * (self._highs.getInfo().simplex_iteration_count + 10) + 30 * len(self._items) + 200_000
        )
        self.shares = np.nan_to_num(solution.col_value).clip(*self.box)
        self._multipliers = multipliers = np.nan_to_num(-np.array(solution.row_dual), posinf=0).clip(0) / self._scale
        self._idle = np.where(multipliers > 0, np.minimum(self._idle, 0), self._idle + 1)
        pushed = np.bincount(self._items, np.repeat(multipliers, np.diff(self._start)), len(self.shares))
        reduced = np.subtract(packing.gains, pushed, dtype=float)
        paid = float(multipliers @ self._limits)
        bound = packing.constant + paid + (reduced * self.box).max(axis=0).sum()
        allowance = ALLOWANCE * (packing.magnitude + paid + packing.gains.sum() + pushed.sum())
        return float(bound + allowance), reduced, self._highs.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def separate(self) -> bool:
        """Add violated cliques and longer clashes, in place of idle rows; say whether there were any."""
        before = len(self._limits)
        self._add_rows(*self._cliques.violated(self.shares, np.flatnonzero(self.shares > _WHOLE)))
        long = self._long
        broken = long.select(chosen := np.add.reduceat(self.shares[long.items], long.start[:-1]) > long.limits + 0.001)
        self._add_rows(broken.start, broken.items, broken.limits.astype(float), self._long_clashes[chosen])
        found = len(self._limits) > before
        if len(idle := np.flatnonzero(self._idle > _IDLE_SOLVES)) > before / 5:
            self._highs.deleteRows(len(idle), idle)
            kept = np.flatnonzero(self._idle <= _IDLE_SOLVES)
            self._start, slots = gather_runs(self._start, kept)
            self._items, self._limits, self._idle = self._items[slots], self._limits[kept], self._idle[kept]
            self._clashes = self._clashes[kept]
        return found

    def round(self) -> Ints:
        return self.packing.assignment(self._cliques.round(np.lexsort((-self.packing.gains, -self.shares))))
