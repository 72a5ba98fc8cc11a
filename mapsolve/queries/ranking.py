"""The best assignments of a model in order, whatever its width."""

from __future__ import annotations

import heapq
import itertools
import math
from functools import cached_property

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.elimination.calibration import KeptElimination
from mapsolve.engines.viability import viable_states
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import Precision, magnitude_at
from mapsolve.presolve.restriction import Restriction, Unchanged, fixing
from mapsolve.queries.options import seconds_left
from mapsolve.queries.posterior import greedy_states, kept_plan
from mapsolve.queries.solve import solve
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import within_limits
from mapsolve.structure.cutset import find_cutset
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Ints, Mask

# In table entries visited: an elimination that needs no first answer before it, the costliest one that still beats
# the solves for a hundred assignments, and the one that ranks the assignments sharing states of the cutset.
_PROMPT_WORK, _MOST_WORK, _LEAF_WORK = 5e7, 5e9, 1e7
_WORTH_SHRINKING = 0.9  # The share of states left.
_WALK_COST = 20  # Of one variable of one ranked assignment.


class Ranker:
    """Invariant: `rows` are distinct assignments above `floor`, with falling `values`. Any other that belongs among
    the best `count` scores at most `bound`.
    """

    def __init__(self, model: FlatModel, count: int, floor: float, limits: Limits) -> None:
        self.model, self.count, self.floor, self.limits = model, count, floor, limits
        self.rows, self.values = np.empty((0, model.variable_count), np.int64), np.empty(0)
        self.bound = model.ceiling
        self._precision = Precision.of(model, costs=True)  # To the step, however small, in case these are costs.

    def tolerance(self, value: float) -> float:
        magnitude = magnitude_at(self.model, value)
        return min(self._precision.target(magnitude), self._precision.tolerance(magnitude))

    @property
    def cutoff(self) -> float:
        """What an assignment must beat to matter."""
        if len(self.values) < self.count:
            return self.floor
        return float(self.values[-1] + self.tolerance(self.values[-1]) / 2)

    def proves(self, index: int) -> bool:
        """Whether that row's place is certain already."""
        return bool(self.bound <= self.values[index] + self.tolerance(self.values[index]))

    def run(self) -> None:
        """Raises `StoppedError` when a limit ends it. The caller checks that floating point resolves the values."""
        if not self.eliminate():
            best, self.bound = self._solve(None)
            if best is not None and self.bound > self.cutoff:
                self._rank_around(best)
                if not self._shrink() and not self.eliminate(last_resort=True):
                    self._partition(best)
        self.bound = -math.inf

    def eliminate(self, last_resort: bool = False) -> bool:
        """Finish by elimination, if that is affordable."""
        model, limits = self.model, self.limits
        most_work = _PROMPT_WORK * (1 + model.variable_count / 10_000)
        if last_resort:
            most_work = max(most_work, _MOST_WORK * min(1.0, self.count / 100))
        try:
            if plan := kept_plan(model, most_work, limits):
                self._merge(*self._rank(plan))
        except StoppedError:
            if not len(self.rows):
                states = greedy_states(model, limits.stop)
                self._merge(states[None], np.array([model.score(states)]))
            raise
        return plan is not None

    def _shrink(self) -> bool:
        """Finish on the states that can still matter, if that rules out enough of them."""
        model, cutoff = self.model, self.cutoff
        if cutoff == -math.inf or not model.factor_count:
            return False
        if (live := within_limits(lambda: viable_states(model, cutoff, self.limits), self.limits)) is None:
            return True
        if live.mean() > _WORTH_SHRINKING:
            return False
        restriction = Restriction(model, live)
        inner = Ranker(restriction.model, self.count, cutoff, self.limits)
        try:
            inner.run()
        finally:
            self._merge(restriction.undo(inner.rows), inner.values)
            self.bound = min(self.bound, max(cutoff, inner.bound))
        return True

    @cached_property
    def _cutset(self) -> tuple[Ints, Ints]:
        limits = self.limits
        return within_limits(lambda: find_cutset(self.model, _LEAF_WORK, limits.memory, limits.stop), limits)

    def _rank_around(self, states: Ints) -> None:
        """Add the best assignments that agree with this one on the cutset."""
        cutset, order = self._cutset
        leaf = Restriction(self.model, fixing(self.model, cutset, states[cutset]))
        rows, values = self._rank(Plan(leaf.model, order, self.limits.stop))
        self._merge(leaf.undo(rows), values)

    def _rank(self, plan: Plan) -> tuple[Ints, Floats]:
        def work() -> tuple[Ints, Floats]:
            elimination = KeptElimination(plan)
            if elimination.log_value <= self.floor:
                return np.empty((0, len(plan.order)), np.int64), np.empty(0)
            return elimination.rank(self.count)

        return within_limits(work, self.limits, plan.work + _WALK_COST * self.count * len(plan.order))

    def _merge(self, rows: Ints, values: Floats) -> None:
        if len(self.rows):
            known = {row.tobytes() for row in self.rows}
            fresh = np.array([row.tobytes() not in known for row in rows], bool)
            rows, values = np.concatenate([self.rows, rows[fresh]]), np.concatenate([self.values, values[fresh]])
            order = np.argsort(-values, kind="stable")
            rows, values = rows[order], values[order]
        kept = min(self.count, int((values > self.floor).sum()))
        self.rows, self.values = rows[:kept], values[:kept]

    def _solve(self, live: Mask | None) -> tuple[Ints | None, float]:
        """The best assignment of live states (of all, if None), if it matters, and a bound on them all."""
        restriction, limits = Unchanged(self.model) if live is None else Restriction(self.model, live), self.limits
        part = FactorGraph.from_flat(restriction.model)
        part.floor, part.objective_sign = self.cutoff, None if self._precision.decimals is None else 1
        result = solve(
            part,
            time_limit=seconds_left(limits),
            threads=limits.threads,
            memory_limit=limits.memory.bytes,
            seed=limits.seed,
        )
        states = None if result.states is None else restriction.undo(result.states)
        if states is not None:
            self._merge(states[None], np.array([result.log_value]))
        if result.stopped_by not in (None, "precision"):
            self.bound = result.upper_bound if live is None else self.bound
            raise StoppedError(result.stopped_by)
        return states, result.upper_bound

    def _partition(self, best: Ints) -> None:
        """Lawler's method on a cutset alone: the solver finds its states, and elimination ranks all that share them."""
        model, serial = self.model, itertools.count()
        parts = [(-self.bound, next(serial), np.ones(model.state_start[-1], bool), best)]
        while parts and -parts[0][0] > self.cutoff:
            key, _, live, states = heapq.heappop(parts)
            self.bound = min(self.bound, -key)
            self._rank_around(states)
            for variable in self._cutset[0].tolist():
                own = live[model.state_start[variable] : model.state_start[variable + 1]]
                own[states[variable]] = False
                if own.any() and -key > self.cutoff:
                    other, bound = self._solve(live)
                    if other is not None:
                        heapq.heappush(parts, (-bound, next(serial), live.copy(), other))
                own[:] = np.arange(len(own)) == states[variable]
