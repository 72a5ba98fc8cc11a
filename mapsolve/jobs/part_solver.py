"""A worker's side of a solve on a cluster: solvers that stay alive from one slice of time to the next."""

from __future__ import annotations

import sys
import time
from typing import NamedTuple

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.queries.options import make_limits
from mapsolve.queries.running import finish
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Ints

_LONGEST_STEP = 64.0  # Seconds that work which cannot pause may take; also how long a worker may outlast the solve.
_LEADING = 0.2  # The share of a slice from which the search, with its ascent, counts as likely to end the proof.
_FORGOTTEN_SECONDS = 10.0  # A solver that nobody has asked for since then has been cut up, closed or moved.


class Task(NamedTuple):
    """A slice of `seconds` on one part, of a solve that has `seconds_left`. With `share`, some worker is idle.

    A part `is_gift` if a search gave it up.
    """

    part: int
    slices_before: int
    dead: frozenset[int]
    seconds: float
    seconds_left: float
    cutoff: float
    best: Ints | None
    share: bool
    is_gift: bool = False


class Report(NamedTuple):
    """An assignment above the cutoff, a bound on the part, and what left a gap. The states that are `given_up` mark
    out a piece of the part, which later bounds from this solver leave out. One that `may_share` could give some up."""

    states: Ints | None
    bound: float
    stopped_by: str | None
    given_up: frozenset[int] | None = None
    worker: str | None = None
    may_share: bool = False


class _Kept(NamedTuple):
    slices: int
    since: float
    restriction: Restriction
    tracker: Tracker


class PartSolver:
    """A solver goes on only with the very next slice of its part. So if a report or a worker is lost, all of the part
    is searched again, with whatever it had given up."""

    def __init__(self, model: FlatModel, threads: int, memory_limit: float | str | None, seed: int) -> None:
        self._model, self._options, self._seed = model, (threads, memory_limit), seed
        self._kept: dict[int, _Kept] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}  # Dask may copy this object from one worker to another.

    def __call__(self, task: Task) -> Report:
        kept, now = self._kept.pop(task.part, None), time.monotonic()
        for part, other in list(self._kept.items()):
            if now - other.since > _FORGOTTEN_SECONDS:
                self._kept.pop(part, None)
        limits = make_limits(max(0.0, min(task.seconds_left, _LONGEST_STEP)), *self._options, self._seed + task.part)
        if kept and kept.slices == task.slices_before:
            restriction, tracker = kept.restriction, kept.tracker.resumed(limits)
        else:
            live = all_live(self._model)
            live[list(task.dead)] = False
            restriction = Restriction(self._model, live)
            if task.is_gift:  # The heuristics have had their time, and the search has come out ahead.
                limits.tuning = limits.tuning._replace(fresh_part=0, hopeless_part=0, most_one_hot_states=0)
            tracker = Tracker(FactorGraph.from_flat(restriction.model), {}, limits)
        tracker.raise_floor(task.cutoff)
        if task.best is not None:
            tracker.offer(restriction.project(task.best))
        tracker.limits.pause_at, searched = now + task.seconds, _seconds_of_search(tracker)
        result, share_out = finish(tracker, "auto"), tracker.limits.share_out
        states = None if result.states is None else restriction.undo(result.states)
        searching = share_out is not None and _seconds_of_search(tracker) - searched > _LEADING * task.seconds
        report = Report(
            states, max(result.upper_bound, task.cutoff), result.stopped_by, worker=_own_address(), may_share=searching
        )
        if not tracker.limits.unfinished:
            return report._replace(stopped_by="restart") if result.stopped_by == "time_limit" else report
        self._kept[task.part] = _Kept(task.slices_before + 1, time.monotonic(), restriction, tracker)
        if task.share and searching and share_out and (dead := share_out()) is not None:
            return report._replace(given_up=frozenset(restriction.places()[dead].tolist()))
        return report


def _seconds_of_search(tracker: Tracker) -> float:
    engines = tracker.limits.statistics.engines
    return sum(engines[name].seconds for name in ("ascent", "search") if name in engines)


def _own_address() -> str | None:
    try:
        return str(sys.modules["distributed"].get_worker().address)
    except (KeyError, ValueError):  # Not on a Dask worker.
        return None
