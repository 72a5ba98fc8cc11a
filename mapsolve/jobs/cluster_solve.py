"""One hard model on many workers: one keeps a solver for each part, and the others join its search."""

from __future__ import annotations

import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mapsolve.jobs.part_solver import Help, Helped, PartSolver, Report, Task
from mapsolve.jobs.pools import Failure, Pool, check_address, open_pool
from mapsolve.jobs.shared_search import OpenNodes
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
_HUNGRY_SLICE_SECONDS = 0.1  # The same while there are too few open nodes to go round.
_YOUNG_SLICES = 8  # A part that another engine than the search leads may be cut in two and started afresh until then.


class _Part(NamedTuple):
    """The assignments that have none of the `dead` states. None scores above `bound`.

    The `worker` has the solver that it has had for so many `slices`.
    """

    number: int
    dead: frozenset[int]
    bound: float
    slices: int = 0
    worker: str | None = None


class _Loan(NamedTuple):
    """A worker's slice on the open nodes of a part's search."""

    number: int
    nodes: OpenNodes
    worker: str | None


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
        self.shared: dict[int, OpenNodes] = {}  # By the number of the part.
        self.loans: set[_Loan] = set()
        self.informed: set[tuple[str, str | None]] = set()  # Searches, and the workers that have their layouts.
        self.may_lend = True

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
                key, outcomes = finished
                outcome = outcomes if isinstance(outcomes, Failure) else outcomes[0]
                (self.take_back if isinstance(key, _Loan) else self.receive)(key, outcome)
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
            self.shared.pop(part.number, None)
            self.closed_bound = max(self.closed_bound, part.bound)
        self.waiting.sort(key=lambda part: (part.slices > 0, part.bound))
        spare = idle - len(self.waiting)
        for _ in range(min(idle, len(self.waiting))):
            part = self.waiting.pop()
            part = part._replace(worker=part.worker or self.free_worker())
            self.running.add(part)
            nodes, left = self.shared.get(part.number), tracker.limits.deadline - time.monotonic()
            deal = None if nodes is None else nodes.deal(part.number, self.pool.width())
            share = self.may_lend and (spare > 0 or bool(self.loans))
            figures = self.slice_seconds(nodes), left, tracker.cutoff, tracker.states
            self.pool.submit(part, [Task(part.number, part.slices, part.dead, *figures, share, deal)], part.worker)
        for _ in range(spare if self.may_lend else 0):
            if nodes := max(self.shared.values(), key=len, default=None):
                self.lend(_Loan(next(self._numbers), nodes, self.free_worker()))

    def lend(self, loan: _Loan) -> None:
        self.loans.add(loan)
        is_new = (loan.nodes.search, loan.worker) not in self.informed
        deal = loan.nodes.deal(loan.number, self.pool.width(), with_layout=is_new)
        self.pool.submit(loan, [Help(deal, self.slice_seconds(loan.nodes))], loan.worker)

    def free_worker(self) -> str | None:
        """Dask would choose one that has the model, and push that one's own part aside."""
        holders: list[_Part | _Loan] = [*self.running, *self.waiting, *self.loans]
        taken = Counter(str(each.worker) for each in holders)
        return next(iter(Counter(self.pool.addresses()) - taken), None)

    def slice_seconds(self, nodes: OpenNodes | None) -> float:
        """A task ends just before the deadline, so that its answer still arrives."""
        left = self.tracker.limits.deadline - time.monotonic()
        hungry = nodes is not None and len(nodes) < self.pool.width()
        return max(0.0, min(_HUNGRY_SLICE_SECONDS if hungry else _SLICE_SECONDS, left - min(0.2, left / 2)))

    def take_back(self, loan: _Loan, helped: Helped | Failure) -> None:
        self.loans.remove(loan)
        if isinstance(helped, Failure):  # Owners can do without help.
            self.may_lend, helped = False, Helped(None, None)
        loan.nodes.take_back(loan.number, helped.leftover)
        if helped.leftover:
            self.informed.add((loan.nodes.search, helped.worker))
        else:
            self.informed.discard((loan.nodes.search, loan.worker))

    def receive(self, part: _Part, report: Report | Failure) -> None:
        self.running.remove(part)
        if isinstance(report, Failure):
            self.report_failure(f"a part of the model failed on the cluster: {report.message}")
            report = Report(None, part.bound, None)
        if report.states is not None:
            self.tracker.offer(report.states)
        part = part._replace(bound=min(part.bound, report.bound), slices=part.slices + 1, worker=report.worker)
        nodes = self.shared.pop(part.number, None)  # They count only while the owner goes on with that search.
        if report.stopped_by is None:
            self.closed_bound = max(self.closed_bound, part.bound)
        elif report.stopped_by != "time_limit" or (
            part.slices == _YOUNG_SLICES and not report.may_share and self.has_spare_worker(nodes)
        ):
            self.waiting += self.halves(part)
        else:
            self.waiting.append(part)
            if (leftover := report.leftover) and nodes is not None and nodes.search == leftover.search:
                nodes.take_back(part.number, leftover)
                self.shared[part.number] = nodes
            elif leftover:
                self.shared[part.number] = OpenNodes(leftover)

    def has_spare_worker(self, nodes: OpenNodes | None) -> bool:
        """Those that search these nodes count too."""
        return self.pool.idle() + sum(loan.nodes is nodes for loan in self.loans) > len(self.waiting) + 1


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
