"""Dual block ascent: a falling bound, rounded assignments, and a smaller model once the gap is small."""

from __future__ import annotations

import math
import sys

import numpy as np

from mapsolve.kernels.dual.ascent import Ascent
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.model.precision import ALLOWANCE
from mapsolve.presolve.restriction import Unchanged
from mapsolve.relaxation.dual import LIVE, Dual
from mapsolve.runtime.problem import Problem, Reduced, Steps
from mapsolve.support.arrays import Ints, starts_of

_MOST_SWEEPS = 8  # Between two looks at the bound.
_MOMENTUM = 0.9  # Approached batch by batch, as the first moves are too long to repeat.
_CROWDED = 4.5  # With more links per node, the pass that prunes also lowers the bound faster than a sweep does.


class DualAscent:
    """`bound` holds for all assignments of live states, and `discarded` for the others."""

    def __init__(self, problem: Problem, *, direct: bool = False) -> None:
        self.problem = problem
        model = problem.model
        self.dual = Dual(model, direct=direct, stop=problem.limits.stop)
        self.kernel = Ascent(self.dual, self.dual.node_order(), problem.limits.stop)
        self.kernel.work = 300_000 + 10 * len(self.dual.state) + 5 * len(self.dual.tuple_index)
        self.discarded = -math.inf
        self._table_magnitude = float(np.abs(model.ranges.greatest[model.table_of]).sum())
        self.measure()

    def measure(self) -> None:
        self._computed = self.kernel.bound()
        self._allowance: float = self._noise()
        self.bound: float = self._computed + self._allowance if self._computed > -math.inf else -math.inf
        self._report()

    def _noise(self) -> float:
        return float(ALLOWANCE * (self.kernel.magnitude + self._table_magnitude))

    def _report(self) -> None:
        self.problem.tighten(max(self.bound, self.discarded))

    def _work_done(self) -> float:
        work, self.kernel.work = self.kernel.work, 0
        return float(work) + 50_000

    @property
    def margin(self) -> float:
        return self.bound - self.problem.cutoff

    def round(self) -> Ints:
        states: Ints = self.kernel.round(self.problem.slack / 10)
        return states

    def climb(self, least_gain: float = 0.002) -> Steps:
        """Sweep, round and prune until a sweep closes less than this share of the gap."""
        first = self.bound
        sweeps, momentum, pruned_at = 1, _MOMENTUM / 2, sys.float_info.max
        crowded = len(self.dual.link_node) > _CROWDED * len(self.dual.node_start)
        while not self.problem.finished:
            if crowded or sweeps == 1 or self.margin <= pruned_at / 2:
                pruned_at = min(self.margin, pruned_at)
                self.prune()
                if self.problem.finished:
                    return
            before, state = self.bound, self.dual.state.copy()
            self.kernel.sweep(sweeps, momentum, min(self.margin, 1e3 * (1 + first - before)))
            self.problem.offer(rounded := self.round())
            if sweeps == _MOST_SWEEPS:
                self.problem.suggest(rounded)
            self.measure()
            if self.bound > before and sweeps > 2:  # Momentum overshot.
                self.dual.state[:] = state
                self.measure()
            yield self._work_done()
            gap = self.margin if self.margin < math.inf else max(0.0, first - self.bound)
            stalled = sweeps > 2 and before - self.bound <= least_gain * sweeps * gap
            if stalled and not momentum:
                return
            # A plain batch settles the shifts, and has the last word.
            momentum = 0 if stalled else (momentum + _MOMENTUM) / 2
            sweeps = min(2 * sweeps, _MOST_SWEEPS) if momentum else 3

    def prune(self) -> None:
        """Update factor by factor, killing the states and entries that no assignment above the cutoff can use."""
        if self.problem.limits.stop.raised:
            return
        self.discarded = self.problem.cutoff
        margin = self.bound - self.discarded
        if not margin > 0 or not self.kernel.prune(margin) < margin:
            self.problem.tighten(self.discarded)
        else:
            self.measure()

    @property
    def live_share(self) -> float:
        """Roughly the share of the model's allowed entries that are still live."""
        dual, model = self.dual, self.problem.model
        live = np.add.reduceat(dual.state[: model.state_start[-1]] > -np.inf, model.state_start[:-1], dtype=float)
        tables, starts = model.factor_kinds == TABLE, model.scope_start[:-1]
        with np.errstate(over="ignore"):  # Only in long scopes, whose factors are no tables.
            products, sums = (total.reduceat(live[model.scope_vars], starts) for total in (np.multiply, np.add))
        left = np.where(tables, products, sums)
        allowed = np.where(
            tables, np.diff(model.table_start)[model.table_of], np.diff(model.states_before[model.scope_start])
        )
        listed = np.flatnonzero(capacities := np.diff(dual.tuple_start))
        left[listed], allowed[listed] = dual.state[dual.block_start[listed] + LIVE], capacities[listed]
        return float(left.sum() / allowed.sum())

    @property
    def can_shift_tables(self) -> bool:
        """Whether `shifted` would lose only digits that the tolerance cannot see."""
        return self._allowance <= 2 * self.problem.slack

    def shifted(self) -> Problem:
        """The problem with the shifts written into its tables, and all that is dead forbidden."""
        return Reduced(self.problem, Unchanged(self._shifted_model()), self.discarded)

    def _shifted_model(self) -> FlatModel:
        model = self.problem.model
        compact = np.flatnonzero(model.factor_kinds)
        lengths = np.where(
            (model.arities > 1) & (model.factor_kinds == TABLE), np.diff(model.table_start)[model.table_of], 0
        )
        table_start = starts_of(np.concatenate([lengths, model.sizes]))
        kept = np.concatenate([np.flatnonzero(lengths), np.arange(model.factor_count, len(table_start))])
        variables = np.arange(model.variable_count)
        shifted = FlatModel(
            model.sizes,
            starts_of(np.concatenate([model.arities[lengths > 0], np.ones_like(variables)])),
            np.concatenate([model.scope_vars[np.repeat(lengths > 0, model.arities)], variables]),
            np.arange(len(kept) - 1),
            table_start[kept],
            self.kernel.shifted_tables(table_start),
            self._computed - math.fsum(self.dual.state[self.dual.block_start[compact]].tolist()),
        )
        return FlatModel.joined(model.sizes, [shifted, model.select(compact)]) if len(compact) else shifted
