"""One hard model on many workers: branch and bound over parts, each of which `auto` gets for a slice of time."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mapsolve.jobs.pools import Failure, Pool, check_address, open_pool
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, check_amount, make_limits
from mapsolve.queries.solve import solve
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import check_callback
from mapsolve.support.errors import MapsolveError
from mapsolve.support.interrupts import single_interrupt

FIRST_SLICE_SECONDS = 1.0
_SLICE_GROWTH = 8  # A part starts afresh in each slice, so with doubling most of the work would be repeated.
_LONGEST_SLICE_SECONDS = 64.0  # Also how long a worker may stay busy after the solve has ended.


@dataclass(frozen=True, eq=False)
class _Part:
    """The assignments in which some variables lie in a range of states, none of which scores above `bound`."""

    ranges: dict[int, range]
    bound: float
    seconds: float


class _Task(NamedTuple):
    ranges: dict[int, range]
    seconds: float
    cutoff: float
    best: Ints | None
    seed: int


def _solve_part(
    flat: FlatModel, threads: int, memory_limit: float | str | None, task: _Task
) -> tuple[Ints | None, float, str | None]:
    """An assignment above the cutoff if one was found, a bound on the part, and what left a gap."""
    model, start = FactorGraph.from_flat(flat), None if task.best is None else task.best.copy()
    model.floor = task.cutoff
    for variable, allowed in task.ranges.items():
        model.add_factor([variable], np.isin(np.arange(flat.sizes[variable]), allowed))
        if start is not None:
            start[variable] = min(max(start[variable], allowed[0]), allowed[-1])
    result = solve(
        model, time_limit=task.seconds, threads=threads, memory_limit=memory_limit, seed=task.seed, start=start
    )
    return result.states, max(result.upper_bound, task.cutoff), result.stopped_by


def _branching_order(model: FlatModel) -> list[int]:
    """Variables by how much their joint tables vary, per halving of their states. A zero counts as the most."""
    least, greatest, _ = model.ranges
    spread = (greatest - least).clip(0)
    has_zero = np.minimum.reduceat(model.values, model.table_start[:-1]) == -np.inf
    has_zero |= False if model.kinds is None else model.kinds != TABLE  # Their blocks do not show it.
    weight = model.per_factor(np.where(has_zero, spread.max(initial=1.0), spread)) * (model.arities - 1)
    scores = np.bincount(model.scope_vars, np.repeat(weight, model.arities), model.variable_count)
    order: list[int] = np.argsort(-scores / np.log2(model.sizes), kind="stable").tolist()
    return order


class _Search:
    """Invariant: every assignment is in a waiting part, is in a running part, or scores at most `closed_bound`."""

    def __init__(self, tracker: Tracker, pool: Pool) -> None:
        self.tracker, self.pool = tracker, pool
        self.order = _branching_order(tracker.model)
        self.waiting = [_Part({}, tracker.bound, FIRST_SLICE_SECONDS)]
        self.running: set[_Part] = set()
        self.closed_bound = -math.inf
        self.started = 0

    def run(self) -> None:
        while (self.waiting or self.running) and not self.tracker.finished:
            try:
                self.dispatch()
                finished = self.pool.collect()
            except MapsolveError as error:
                if self.tracker.states is None:
                    raise
                self.report_failure(str(error))
                return
            if finished:
                self.receive(*finished)
            bounds = (part.bound for part in [*self.waiting, *self.running])
            self.tracker.tighten(max([self.closed_bound, *bounds]))

    def report_failure(self, message: str) -> None:
        """The best assignment and the bounds still hold, so they are returned rather than lost to an error."""
        warnings.warn(message, stacklevel=1)
        self.tracker.stopped_by = "worker_failure"

    def halves(self, part: _Part) -> list[_Part]:
        """The part cut in two; or itself, if it is one assignment."""
        for variable in self.order:
            states = part.ranges.get(variable, range(self.tracker.model.sizes[variable]))
            if middle := len(states) // 2:
                return [
                    replace(part, ranges={**part.ranges, variable: half}) for half in (states[:middle], states[middle:])
                ]
        return [part]

    def dispatch(self) -> None:
        tracker, idle = self.tracker, self.pool.idle()
        for part in [part for part in self.waiting if part.bound <= tracker.cutoff]:
            self.waiting.remove(part)
            self.closed_bound = max(self.closed_bound, part.bound)
        # The whole model gets the first slice: it may be easy, and the parts then start from a good value.
        for _ in range(idle - len(self.waiting) if self.waiting and self.started else 0):
            self.waiting.remove(largest := min(self.waiting, key=lambda part: len(part.ranges)))
            self.waiting += self.halves(largest)
        self.waiting.sort(key=lambda part: part.bound)
        for _ in range(min(idle, len(self.waiting))):
            self.running.add(part := self.waiting.pop())
            # A task ends just before the deadline, so that its answer still arrives.
            left = tracker.limits.deadline - time.monotonic()
            seconds = max(0.0, min(part.seconds, left - min(0.2, left / 2)))
            seed = tracker.limits.seed + self.started
            self.pool.submit(part, [_Task(part.ranges, seconds, tracker.cutoff, tracker.states, seed)])
            self.started += 1

    def receive(self, part: _Part, outcomes: list[Any] | Failure) -> None:
        self.running.remove(part)
        outcome = outcomes if isinstance(outcomes, Failure) else outcomes[0]
        if isinstance(outcome, Failure):
            self.report_failure(f"a part of the model failed on the cluster: {outcome.message}")
            outcome = None, part.bound, None
        states, bound, stopped_by = outcome
        if states is not None:
            self.tracker.offer(states)
        part = replace(part, bound=min(part.bound, bound))
        if stopped_by is None:
            self.closed_bound = max(self.closed_bound, part.bound)
        elif stopped_by == "time_limit" and part.seconds < _LONGEST_SLICE_SECONDS:
            self.waiting.append(replace(part, seconds=_SLICE_GROWTH * part.seconds))
        else:
            self.waiting += self.halves(part)


@single_interrupt()
def solve_on_cluster(
    model: ModelSource,
    scheduler: str,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    time_limit: float | None = None,
    gap: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
    on_progress: Callable[[Progress], object] | None = None,
) -> Result:
    """Like `solve`, on the Dask cluster at this address. `threads` (default 1) and `memory_limit` are per task."""
    limits = make_limits(time_limit, 1 if threads is None else threads, memory_limit, seed)
    model, observed = absorbed(as_model(model), evidence, soft_evidence)
    check_amount("gap", gap)
    check_address(scheduler)
    check_callback("on_progress", on_progress)
    tracker = Tracker(model, observed, limits, gap)
    if not tracker.model.variable_count:
        tracker.offer(np.empty(0, np.int64))
    with open_pool(partial(_solve_part, tracker.model, limits.threads, memory_limit), scheduler=scheduler) as pool:
        tracker.supervise(lambda: _Search(tracker, pool).run(), on_progress)
    return tracker.result("auto")
