"""Running one method on a tracker, to the end or to a limit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from mapsolve.engines.ve import solve_by_elimination
from mapsolve.kernels.base import Stop
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Progress, Result
from mapsolve.model.statistics import Statistics
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.auto import offer_greedy, solve_automatically, solve_by_engines, solve_directly
from mapsolve.support.arrays import Ints

_BRIEF_ENTRIES = 50_000  # Up to here the direct methods end within milliseconds, so they need no watching thread.


def solve_within(model: FactorGraph, observed: Mapping[int, int], limits: Limits) -> Result:
    """One of several solves that share these limits."""
    return finish(Tracker(model, observed, replace(limits, stop=Stop(), statistics=Statistics())), "auto")


def finish(
    tracker: Tracker, method: str, order: Ints | None = None, on_progress: Callable[[Progress], object] | None = None
) -> Result:
    _run(tracker, method, order, on_progress)
    result = tracker.result(method)
    if result.stopped_by == "precision":
        from mapsolve.strategy.exact import settle_exactly

        return settle_exactly(tracker, result, partial(_run, method=method), on_progress)
    return result


def _run(
    tracker: Tracker, method: str, order: Ints | None = None, on_progress: Callable[[Progress], object] | None = None
) -> None:
    unfinished, tracker.limits.unfinished = tracker.limits.unfinished, None
    if (
        brief := method == "auto"
        and not unfinished
        and tracker.model.entry_count + tracker.model.state_start[-1] <= _BRIEF_ENTRIES
    ):
        solve_directly(tracker)

    def work() -> None:
        if unfinished:
            unfinished()
        elif method == "ve":
            with tracker.limits.statistics.running("elimination"):
                solve_by_elimination(tracker, order)
        elif method == "ilp":
            from mapsolve.engines.ilp import solve_by_cbc

            with tracker.limits.statistics.running("CBC"):
                solve_by_cbc(tracker, tracker.wanted_gap)
        elif brief:
            solve_by_engines(tracker)
        else:
            solve_automatically(tracker)

    tracker.supervise(work, on_progress)
    if tracker.stopped_by or tracker.solved:  # Engines that saw the stop flag cannot go on.
        tracker.limits.unfinished = None
    elif tracker.limits.unfinished:
        tracker.stopped_by = "time_limit"
    if tracker.states is None and not tracker.solved:
        offer_greedy(tracker)
