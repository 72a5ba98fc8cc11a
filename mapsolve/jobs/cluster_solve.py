"""One hard model on many workers: each keeps a solver for its part, and gives open nodes to those that are idle."""

from __future__ import annotations

import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mapsolve.jobs.part_solver import PartSolver, Report, Task
from mapsolve.jobs.pools import Failure, Pool, check_address, open_pool
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, check_amount, make_limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.checks import check_callback
from mapsolve.support.errors import MapsolveError
from mapsolve.support.interrupts import single_interrupt

_SLICE_SECONDS = 0.5  # Between two exchanges of values.
_YOUNG_SLICES = 8  # A part whose solver has no open nodes to give may be cut in two and started afresh until then.


class _Part(NamedTuple):
    """The assignments that have none of the `dead` states. None scores above `bound`, unless another part has it.

    The `worker` has the solver that it has had for so many `slices`.
    """

    number: int
    dead: frozenset[int]
    bound: float
    slices: int = 0
    worker: str | None = None
    is_gift: bool = False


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
        self.tracker, self.pool, self._numbers = tracker, pool, itertools.count()
        self.order = _branching_order(tracker.model)
        self.waiting = [self.new_part(frozenset(), tracker.bound)]
        self.running: set[_Part] = set()
        self.closed_bound = -math.inf

    def new_part(self, dead: frozenset[int], bound: float) -> _Part:
        return _Part(next(self._numbers), dead, bound)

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
        starts = self.tracker.model.state_start
        for variable in self.order:
            states = [state for state in range(starts[variable], starts[variable + 1]) if state not in part.dead]
            if middle := len(states) // 2:
                return [self.new_part(part.dead.union(half), part.bound) for half in (states[:middle], states[middle:])]
        return [self.new_part(part.dead, part.bound)]

    def dispatch(self) -> None:
        tracker, idle = self.tracker, self.pool.idle()
        for part in [part for part in self.waiting if part.bound <= tracker.cutoff]:
            self.waiting.remove(part)
            self.closed_bound = max(self.closed_bound, part.bound)
        self.waiting.sort(key=lambda part: (part.slices > 0, part.bound))
        spare = idle - len(self.waiting)
        for _ in range(min(idle, len(self.waiting))):
            part = self.waiting.pop()
            if not part.worker:  # Dask would choose one that has the model, and push that one's own part aside.
                free = Counter(self.pool.addresses()) - Counter(
                    str(each.worker) for each in [*self.running, *self.waiting]
                )
                part = part._replace(worker=next(iter(free), None))
            self.running.add(part)
            # A task ends just before the deadline, so that its answer still arrives.
            left = tracker.limits.deadline - time.monotonic()
            seconds = max(0.0, min(_SLICE_SECONDS, left - min(0.2, left / 2)))
            task = Task(part.number, part.slices, part.dead, seconds, left, tracker.cutoff, tracker.states, spare > 0)
            self.pool.submit(part, [task._replace(is_gift=part.is_gift)], part.worker)

    def receive(self, part: _Part, outcomes: list[Any] | Failure) -> None:
        self.running.remove(part)
        report = outcomes if isinstance(outcomes, Failure) else outcomes[0]
        if isinstance(report, Failure):
            self.report_failure(f"a part of the model failed on the cluster: {report.message}")
            report = Report(None, part.bound, None)
        if report.states is not None:
            self.tracker.offer(report.states)
        part = part._replace(bound=min(part.bound, report.bound), slices=part.slices + 1, worker=report.worker)
        if report.given_up is not None:
            self.waiting += [part, self.new_part(part.dead | report.given_up, part.bound)._replace(is_gift=True)]
        elif report.stopped_by is None:
            self.closed_bound = max(self.closed_bound, part.bound)
        elif report.stopped_by != "time_limit" or (
            part.slices == _YOUNG_SLICES and not report.may_share and self.has_spare_worker()
        ):
            self.waiting += self.halves(part)
        else:
            self.waiting.append(part)

    def has_spare_worker(self) -> bool:
        return self.pool.idle() > len(self.waiting) + 1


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
    with open_pool(PartSolver(tracker.model, limits.threads, memory_limit, limits.seed), scheduler=scheduler) as pool:
        tracker.supervise(lambda: _Search(tracker, pool).run(), on_progress)
    return tracker.result("auto")
