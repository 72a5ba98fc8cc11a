"""The owner of one solve's best assignment, bound, deadline and progress."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import ROUNDING, Progress, Result, Status, tolerance
from mapsolve.presolve.restriction import condition
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.runtime.supervision import supervise
from mapsolve.support.arrays import Ints


def recentred(model: FlatModel, spread: float) -> tuple[FlatModel, float]:
    """The model without a common offset that would drown its differences in rounding, and that offset.

    Each table moves by its point nearest to zero, so that no entry grows and loses digits.
    """
    if model.totals.offsets <= 1e7 * min(1.0, spread) or model.ceiling == -math.inf:
        return (model.with_values(model.values, 0.0) if model.constant else model), model.constant
    shifts = np.maximum(model.ranges.least, 0) + np.minimum(model.ranges.greatest, 0)
    values = model.values - np.repeat(shifts, np.diff(model.table_start))
    return model.with_values(values, 0.0), model.constant + float(shifts[model.table_of].sum())


class Tracker(Problem):
    """The root problem: the user's model given the evidence, less a constant `offset`."""

    def __init__(self, graph: FactorGraph, observed: Mapping[int, int], limits: Limits, gap: float | None = None):
        self.started = time.monotonic()
        self.graph, self.original, self.wanted_gap = graph, graph.flat, gap
        self.conditioning = condition(self.original, observed)
        self.spread = self.conditioning.model.totals.spread
        model, self.offset = recentred(self.conditioning.model, self.spread)
        super().__init__(model, limits)
        self.floor = graph.floor - self.offset if self.offset > -math.inf else math.inf
        self.bound = model.ceiling
        self.stopped_by: str | None = None
        self._history: deque[Progress] | None = None

    def _tolerance(self, distance: float, magnitude: float) -> float:
        return max(tolerance(self.spread, max(0.0, distance)), ROUNDING * magnitude)

    def tolerance_at(self, log_value: float) -> float:
        """The largest gap that counts as none above this log value of the user's model."""
        return self._tolerance(self.conditioning.model.ceiling - log_value, abs(log_value))

    @property
    def slack(self) -> float:
        """Half the least tolerance that the optimum can have. It never shrinks, so what it excused stays excused."""
        if self.bound == -math.inf:
            return 0.0
        return self._tolerance(self.model.ceiling - self.bound, max(self.value, -self.bound)) / 2

    @property
    def cutoff(self) -> float:
        return max(self.floor, self.value + self.slack)

    @property
    def solved(self) -> bool:
        if self.value <= self.floor:
            return self.bound <= self.floor
        return self.bound <= self.value + self._tolerance(self.model.ceiling - self.value, abs(self.value))

    def _improved(self, states: Ints) -> None:
        self._tightened()

    def _tightened(self) -> None:
        if self._history is not None:
            value = self.value + self.offset if self.value > self.floor else -math.inf
            self._history.append(Progress(time.monotonic() - self.started, value, max(value, self.bound + self.offset)))
        if self.solved:
            self.limits.stop.raised = True
        elif self.wanted_gap is not None and self.value > self.floor and self.bound - self.value <= self.wanted_gap:
            self.stop("gap")

    def stop(self, reason: str) -> None:
        self.stopped_by = self.stopped_by or reason
        self.limits.stop.raised = True

    def supervise(self, work: Callable[[], None], on_progress: Callable[[Progress], object] | None = None) -> None:
        """Run `work` until it ends, a limit is reached or Ctrl-C comes, and report progress from this thread."""

        outgrown = self.limits.memory.watch()

        def report() -> None:
            if not self.limits.stop.raised and outgrown():
                self.stop("memory_limit")
            while on_progress and self._history:
                on_progress(self._history.popleft())

        self._history = deque() if on_progress else None
        self._tightened()
        if not self.limits.stop.raised and (reason := supervise(work, self.limits.stop, self.limits.deadline, report)):
            self.stop(reason)
        self.limits.stop.raised = True
        report()

    def result(self, method: str) -> Result:
        """The answer so far, with its value recomputed from the user's model."""
        with self.limits.lock:
            states, value, bound, solved = self.states, self.value, self.bound, self.solved
        if states is None or value <= self.floor:
            status = Status.INFEASIBLE if solved else Status.UNKNOWN
            states, log_value, upper_bound = None, -math.inf, -math.inf if solved else bound + self.offset
        else:
            status = Status.OPTIMAL if solved else Status.FEASIBLE
            states = self.conditioning.undo(states)
            log_value = value if self.model is self.original else self.original.score(states)
            upper_bound = log_value + max(0.0, bound - value) if solved else max(log_value, bound + self.offset)
        seconds, stopped_by = time.monotonic() - self.started, None if solved else self.stopped_by
        fields = status, method, log_value, upper_bound, seconds, stopped_by, states, self.graph.variables
        return Result(*fields, objective_sign=self.graph.objective_sign)
