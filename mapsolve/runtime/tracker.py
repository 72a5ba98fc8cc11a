"""The owner of one solve's best assignment, bound, deadline and progress."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ALLOWANCE, ROUNDING, Precision, Total, magnitude_at
from mapsolve.model.result import Progress, Result, Status
from mapsolve.presolve.restriction import condition
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.runtime.supervision import supervise
from mapsolve.support.arrays import Ints

_DROWNING = 1e7  # Offsets this many times the tables' spread leave too few digits for the tolerance.


def _without_constant(model: FlatModel) -> tuple[FlatModel, float]:
    return (model.with_values(model.values, 0.0) if model.constant else model), model.constant


def recentred(model: FlatModel, spread: float) -> tuple[FlatModel, float]:
    """The model without a common offset that would drown its differences in rounding, and that offset.

    Each table moves by its point nearest to zero, so that no entry grows and loses digits.
    """
    if model.totals.offsets <= _DROWNING * min(1.0, spread) or model.ceiling == -math.inf or not model.is_plain:
        return _without_constant(model)
    shifts = np.maximum(model.ranges.least, 0) + np.minimum(model.ranges.greatest, 0)
    values = model.values - np.repeat(shifts, np.diff(model.table_start))
    return model.with_values(values, 0.0), model.constant + float(shifts[model.table_of].sum())


class Tracker(Problem):
    """The root problem: the user's model given the evidence, less a constant `offset`.

    It is `solved` once floating point can do no more. Where that is not enough to call the answer optimal, the result
    says so, and `strategy.exact` can take over.
    """

    def __init__(
        self,
        graph: FactorGraph,
        observed: Mapping[int, int],
        limits: Limits,
        gap: float | None = None,
        precision: Precision | None = None,
    ):
        self.started = time.monotonic()
        self.graph, self.original, self.wanted_gap = graph, graph.compact, gap
        self.conditioning = condition(self.original, observed)
        self.precision = precision or graph.precision(self.conditioning.model)
        model = self.conditioning.model
        if self.precision.decimals or graph.objective_sign:
            # A double may only come near the cost that it stands for, and moving it would hide by how much.
            model, self.offset = _without_constant(model)
        else:
            model, self.offset = recentred(model, model.totals.spread)
        super().__init__(model, limits)
        self.floor = self._own_floor(graph.floor) if self.offset > -math.inf else math.inf
        self.bound = model.ceiling
        self.stopped_by: str | None = None
        self._history: deque[Progress] | None = None

    def _own_floor(self, floor: float) -> float:
        """A value below those of all solutions, and, as far as rounding allows, above those of all others."""
        if not math.isfinite(floor):
            return floor
        noise = ROUNDING * (magnitude_at(self.model, floor - self.offset) + abs(self.offset))
        if (decimals := self.precision.decimals) is None:
            return floor - self.offset - (0 if noise <= self.precision.fine else noise)
        step = 10.0**-decimals
        return (self.precision.last_step(floor) + 1) * step - self.offset - max(step / 2, 2 * noise)

    def tolerance_at(self, log_value: float) -> float:
        """The largest gap that counts as none above this log value of the user's model."""
        return self.precision.target(magnitude_at(self.conditioning.model, log_value))

    @property
    def slack(self) -> float:
        """Half the least target that the optimum can have. It never shrinks, so what it excused stays excused."""
        return 0.0 if self.bound == -math.inf else self.precision.target(magnitude_at(self.model, self.bound)) / 2

    @property
    def cutoff(self) -> float:
        return max(self.floor, self.value + self.slack)

    @property
    def solved(self) -> bool:
        if self.value <= self.floor:
            return self.bound <= self.floor
        gap, magnitude = self.bound - self.value, magnitude_at(self.model, self.value)
        return gap <= self.precision.target(magnitude) or self.precision.closes(gap, magnitude)

    def resumed(self, fresh: Limits) -> Tracker:
        """This tracker after a pause, with a new clock and these limits on time and memory."""
        limits, self.started, self.stopped_by = self.limits, time.monotonic(), None
        limits.deadline, limits.memory, limits.stop.raised = fresh.deadline, fresh.memory, False
        limits.statistics.resume()
        return self

    def raise_floor(self, floor: float) -> None:
        """From now on, only assignments above this log value count as solutions."""
        self.graph.floor = max(self.graph.floor, floor)
        self.floor = max(self.floor, self._own_floor(floor) if self.offset > -math.inf else math.inf)

    def _improved(self, states: Ints) -> None:
        self.limits.statistics.note_value()
        self._changed()

    def _tightened(self) -> None:
        self.limits.statistics.note_bound()
        self._changed()

    def _changed(self) -> None:
        if self._history is not None:
            value = self.value + self.offset if self.value > self.floor else -math.inf
            figures = time.monotonic() - self.started, value, max(value, self.bound + self.offset)
            self._history.append(Progress(*figures, self.limits.statistics.engine))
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
                answer = on_progress(self._history.popleft())
                if (answer is True or answer is np.True_) and not self.solved:
                    self.stop("callback")

        self._history = deque() if on_progress else None
        self._changed()
        if not self.limits.stop.raised and (reason := supervise(work, self.limits.stop, self.limits.deadline, report)):
            self.stop(reason)
        self.limits.stop.raised = True
        report()

    def result(self, method: str) -> Result:
        """The answer so far, with its value recomputed from the user's model."""
        with self.limits.lock:
            states, value, bound, solved = self.states, self.value, self.bound, self.solved
        if states is None or value <= self.floor:
            return self.answer(method, None, -math.inf if solved else self._in_users_terms(bound), solved)
        answer = self.answer(method, states, self._in_users_terms(max(value, bound)), False)
        magnitude = magnitude_at(self.model, value)
        if answer.states is not None and self.precision.closes(bound - value, magnitude):
            gap = 0.0 if self.precision.counts_steps(magnitude) else max(0.0, bound - value)
            return replace(answer, status=Status.OPTIMAL, upper_bound=answer.log_value + gap, stopped_by=None)
        return replace(answer, stopped_by="precision") if solved else answer

    def _in_users_terms(self, bound: float) -> float:
        """A bound on the user's model: raised by what presolve may have rounded away, then lowered to a whole step."""
        bound += self.offset + ALLOWANCE * (magnitude_at(self.model, bound) + abs(self.offset))
        if self.precision.decimals is None or not math.isfinite(bound):
            return bound
        return float(Total(self.precision.last_step(bound), self.precision.decimals))

    def answer(self, method: str, states: Ints | None, upper_bound: float, proved: bool) -> Result:
        """A result for these states of the free variables, which count only if they beat the model's floor."""
        log_value, total = -math.inf, None
        if states is not None:
            states = self.conditioning.undo(states)
            log_value, total = self.graph.evaluate(states, self.precision)
        states = None if log_value == -math.inf else states
        fields = log_value, log_value if proved else max(log_value, upper_bound), time.monotonic() - self.started
        status, stopped_by = Status.of(states is not None, proved), None if proved else self.stopped_by
        variables, sign = self.graph.variables, self.graph.objective_sign
        return Result(
            status,
            method,
            *fields,
            stopped_by,
            states,
            variables,
            objective_sign=sign,
            total=total,
            statistics=self.limits.statistics.snapshot(),
        )
