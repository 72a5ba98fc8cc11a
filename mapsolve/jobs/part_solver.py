"""A worker's side of a solve on a cluster: solvers that stay alive from one slice of time to the next."""

from __future__ import annotations

import sys
import time
from typing import NamedTuple

from mapsolve.jobs.shared_search import Deal, Helper, Leftover, Owner
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.queries.options import make_limits
from mapsolve.queries.running import finish
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Ints

_LONGEST_STEP = 64.0  # Seconds that work which cannot pause may take; also how long a worker may outlast the solve.
_LEADING = 0.2  # The share of the time from which the search, with its ascent, counts as likely to end the proof.
_FORGOTTEN_SECONDS = 10.0  # A solver that nobody has asked for since then has been cut up, closed or moved.


class Task(NamedTuple):
    """A slice of `seconds` on one part, of a solve that has `seconds_left`. With `share`, some worker is idle.

    If the part's search is shared, it gets a `deal` of open nodes.
    """

    part: int
    slices_before: int
    dead: frozenset[int]
    seconds: float
    seconds_left: float
    cutoff: float
    best: Ints | None
    share: bool
    deal: Deal | None = None


class Help(NamedTuple):
    """A slice of `seconds` on the open nodes of another worker's search."""

    deal: Deal
    seconds: float


class Helped(NamedTuple):
    """There is no `leftover` if the worker lacked the search's layout."""

    leftover: Leftover | None
    worker: str | None


class Report(NamedTuple):
    """An assignment above the cutoff, a bound on the part, and what left a gap.

    One that `may_share` has a search in the lead. While that is shared, its open nodes come as a `leftover`.
    """

    states: Ints | None
    bound: float
    stopped_by: str | None
    leftover: Leftover | None = None
    worker: str | None = None
    may_share: bool = False


class _Kept(NamedTuple):
    slices: int
    since: float
    restriction: Restriction
    tracker: Tracker
    owner: Owner | None


class PartSolver:
    """A solver goes on only with the very next slice of its part. So if a report or a worker is lost, all of the part
    is searched again."""

    def __init__(self, model: FlatModel, threads: int, memory_limit: float | str | None, seed: int) -> None:
        self._model, self._options, self._seed = model, (threads, memory_limit), seed
        self._kept: dict[int, _Kept] = {}
        self._helpers: dict[str, tuple[float, Helper]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}, "_helpers": {}}  # Dask may copy this object from one worker to another.

    def __call__(self, task: Task | Help) -> Report | Helped:
        return self._help(task) if isinstance(task, Help) else self._solve(task)

    def _help(self, task: Help) -> Helped:
        deal, now = task.deal, time.monotonic()
        _, helper = self._helpers.pop(deal.search, (now, None))
        self._helpers = {name: kept for name, kept in list(self._helpers.items()) if now - kept[0] < _FORGOTTEN_SECONDS}
        if helper is None:
            if deal.layout is None:
                return Helped(None, _own_address())
            helper = Helper(deal.layout, make_limits(None, *self._options, self._seed))
        leftover = helper.work_on(deal, task.seconds)
        self._helpers[deal.search] = time.monotonic(), helper
        return Helped(leftover, _own_address())

    def _solve(self, task: Task) -> Report:
        kept, now = self._kept.pop(task.part, None), time.monotonic()
        for part, other in list(self._kept.items()):
            if now - other.since > _FORGOTTEN_SECONDS:
                self._kept.pop(part, None)
        limits = make_limits(max(0.0, min(task.seconds_left, _LONGEST_STEP)), *self._options, self._seed + task.part)
        if kept and kept.slices == task.slices_before:
            restriction, tracker, owner = kept.restriction, kept.tracker.resumed(limits), kept.owner
        else:
            live = all_live(self._model)
            live[list(task.dead)] = False
            restriction, owner = Restriction(self._model, live), None
            tracker = Tracker(FactorGraph.from_flat(restriction.model), {}, limits)
        tracker.raise_floor(task.cutoff)
        if task.best is not None:
            tracker.offer(restriction.project(task.best))
        if owner and task.deal:
            owner.take_on(task.deal)
        tracker.limits.pause_at = now + task.seconds
        result = finish(tracker, "auto")
        states = None if result.states is None else restriction.undo(result.states)
        searches = [each for each in tracker.limits.searches if each.goes_on()]
        searching = bool(searches) and _search_leads(tracker)
        report = Report(
            states, max(result.upper_bound, task.cutoff), result.stopped_by, worker=_own_address(), may_share=searching
        )
        if not tracker.limits.unfinished:
            return report._replace(stopped_by="restart") if result.stopped_by == "time_limit" else report
        if not (owner and owner.opened.goes_on()):
            widest = max(searches, key=lambda each: each.tree.problem.margin, default=None)
            owner = Owner(widest) if widest and task.share and searching else None
        self._kept[task.part] = _Kept(task.slices_before + 1, time.monotonic(), restriction, tracker, owner)
        return report._replace(leftover=owner.give_up() if owner else None)


def _search_leads(tracker: Tracker) -> bool:
    engines = tracker.limits.statistics.engines
    searched = sum(engines[name].seconds for name in ("ascent", "search") if name in engines)
    return searched > _LEADING * sum(record.seconds for record in engines.values())


def _own_address() -> str | None:
    try:
        return str(sys.modules["distributed"].get_worker().address)
    except (KeyError, ValueError):  # Not on a Dask worker.
        return None
