"""The MAP query."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mapsolve.engines.ve import solve_by_elimination
from mapsolve.kernels.base import Stop
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.options import ModelSource, as_model, check_amount, make_limits
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.auto import offer_greedy, solve_automatically, solve_by_engines, solve_directly
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import as_list, check_callback, check_choice, check_flag, check_ordered
from mapsolve.support.errors import InputError

METHODS = ("auto", "ilp", "lp", "ve")
_BRIEF_ENTRIES = 50_000  # Up to here the direct methods end within milliseconds, so they need no watching thread.


def solve(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    method: str = "auto",
    time_limit: float | None = None,
    gap: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
    start: Assignment | Sequence[int] | Ints | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    certificate: bool = False,
    order: Iterable[Hashable] | None = None,
) -> Result:
    """Find the assignment of all variables with the greatest product of factors, given the evidence.

    A time limit (seconds), an absolute `gap` or Ctrl-C ends the search early, with the best assignment so far and a
    valid bound. `start` is an assignment to improve on, `on_progress` is called from this thread with each
    improvement, and `order` is an elimination order for the method "ve". With `certificate`, the result carries a proof
    for `verify`, and its bound and status are those that the proof reached.
    """
    limits = make_limits(time_limit, threads, memory_limit, seed)
    check_amount("gap", gap)
    check_choice("method", method, METHODS)
    check_callback("on_progress", on_progress)
    check_flag("certificate", certificate)
    if order is not None and method != "ve":
        raise InputError(f"an elimination order applies to the method 've', not {method!r}")
    if certificate and method != "auto":
        raise InputError(f"a certificate comes from the method 'auto', not {method!r}")
    model = as_model(model)
    observed = model.variables.observed(evidence)
    tracker = Tracker(model, observed, limits, gap)
    if start is not None:
        if isinstance(start, dict) and evidence is not None:
            start = {**start, **evidence}
        tracker.offer(tracker.conditioning.project(model.encode(start)))
    if certificate:
        from mapsolve.strategy.certified import solve_with_certificate

        return solve_with_certificate(tracker, observed, on_progress)
    steps = None if order is None else _free_order(tracker, order)

    if method == "lp":
        from mapsolve.queries.relax import solve_relaxed

        return solve_relaxed(tracker, on_progress)

    return _finish(tracker, method, steps, on_progress)


def solve_within(model: FactorGraph, evidence: Assignment | None, limits: Limits) -> Result:
    """One of several solves that share these limits."""
    return _finish(Tracker(model, model.variables.observed(evidence), replace(limits, stop=Stop())), "auto")


def _finish(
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
    if brief := method == "auto" and tracker.model.entry_count + tracker.model.state_start[-1] <= _BRIEF_ENTRIES:
        solve_directly(tracker)

    def work() -> None:
        if method == "ve":
            solve_by_elimination(tracker, order)
        elif method == "ilp":
            from mapsolve.engines.ilp import solve_by_cbc

            solve_by_cbc(tracker, tracker.wanted_gap)
        elif brief:
            solve_by_engines(tracker)
        else:
            solve_automatically(tracker)

    tracker.supervise(work, on_progress)
    if tracker.states is None and not tracker.solved:
        offer_greedy(tracker)


def _free_order(tracker: Tracker, order: Iterable[Hashable]) -> Ints:
    """The user's order, in terms of the variables that the evidence leaves free."""
    variables, free = tracker.graph.variables, tracker.conditioning.free_variables
    check_ordered("order", order)
    given = np.array([variables.index(name) for name in as_list("order", order)], np.int64)
    counts = np.bincount(given, minlength=len(variables))
    if (counts > 1).any():
        raise InputError(f"the order names variable {variables.name(int(counts.argmax()))!r} twice")
    if not counts[free].all():
        raise InputError(f"the order leaves out variable {variables.name(int(free[counts[free].argmin()]))!r}")
    return np.searchsorted(free, given[np.isin(given, free)])
