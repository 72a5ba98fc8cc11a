"""The best assignment of some variables, with the others summed out."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.engines.marginal_search import MarginalSearch
from mapsolve.model.factor import name_list
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment, Variables
from mapsolve.queries.distribution import Distribution
from mapsolve.queries.evidence import only_exclude, separate
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.posterior import (
    ORDERING_COST,
    SoftEvidence,
    greedy_states,
    require_memory,
)
from mapsolve.queries.solve import solve
from mapsolve.runtime.supervision import within_limits
from mapsolve.structure.orders import Plan, best_plan, require_planning
from mapsolve.support.interrupts import single_interrupt

# Above this many table entries, a search goes before the elimination, so that a time limit finds an answer ready.
_MOST_WORK_AT_ONCE = 1e8


@single_interrupt()
def marginal_map(
    model: ModelSource,
    variables: Iterable[Hashable],
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
) -> Result:
    """Maximise over `variables` the sum over all others. The result covers `variables` only, in their order.

    A time limit or Ctrl-C ends it early, with the best states so far, their value, and a valid bound. If that is
    before any sum is done, the value is that of one good assignment with those states: a lower bound on theirs.
    """
    started, limits = time.monotonic(), make_limits(time_limit, 1, memory_limit)
    model = as_model(model)
    chosen = model.variables.distinct(name_list(variables, "variables"))
    observed, likelihoods = separate(model.variables, evidence, soft_evidence)
    if len({*chosen, *observed}) == len(model.variables) and only_exclude(likelihoods):  # Nothing to sum.
        whole = solve(
            model, evidence, soft_evidence=soft_evidence, time_limit=time_limit, threads=1, memory_limit=memory_limit
        )
        states = None if whole.states is None else whole.states[chosen]
        return replace(whole, states=states, variables=model.variables.select(chosen))
    posterior = Distribution(model, evidence, soft_evidence, memory_limit, chosen)
    require_planning(posterior.model, limits.memory)
    search = MarginalSearch(posterior.model, np.flatnonzero(np.isin(posterior.free, chosen)), limits)
    method, stopped_by, names = "ve", None, model.variables.select(chosen)
    try:
        if posterior.offset > -math.inf:
            stages, cost = search.maximised.astype(np.int64), ORDERING_COST * len(search.model.scope_vars)
            plan = within_limits(lambda: best_plan(search.model, stages, stop=limits.stop), limits, cost)
            fits = limits.memory.allows(plan.memory())
            if not fits or plan.work > _MOST_WORK_AT_ONCE:
                method = "search"
                _search(search, plan, fits)
            if not search.solved:
                within_limits(lambda: search.eliminate(plan), limits, plan.work)
                method = "ve"
    except StoppedError as error:
        stopped_by = error.args[0]
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    if stopped_by and search.best[1] is None:
        search.settle_for(greedy_states(search.model, limits.stop) if search.start is None else search.start)
    return _result(posterior, search, chosen, names, method, stopped_by, time.monotonic() - started)


def _result(
    posterior: Distribution,
    search: MarginalSearch,
    chosen: list[int],
    names: Variables,
    method: str,
    stopped_by: str | None,
    seconds: float,
) -> Result:
    (value, found), states = search.best, None
    bound, solved = max(value, search.bound), search.solved or posterior.offset == -math.inf
    if found is not None:
        posterior.check_limit(value)
        assignment = np.zeros(len(posterior.free), np.int64)
        assignment[search.query] = found
        states = posterior.undo(assignment)[chosen]
        if solved and not posterior.resolves(value, bound - value):
            solved, stopped_by = False, "precision"
    upper_bound = float(posterior.restore(bound if solved else bound + ROUNDING * posterior.magnitude(bound)))
    if not solved:
        upper_bound += ROUNDING * abs(upper_bound)
    figures = float(posterior.restore(value)), upper_bound, seconds, None if solved else stopped_by
    return Result(Status.of(found is not None, solved), method, *figures, states, names)


def _search(search: MarginalSearch, constrained: Plan, fits: bool) -> None:
    """Search to the end, or for a share of what the constrained elimination costs if that fits."""
    limits = search.limits
    sum_plan = within_limits(lambda: search.sum_plan, limits)
    if fits and sum_plan.work > constrained.work / 20:
        return
    advice = "log_partition_bounds can bound the value of states that you choose"
    require_memory(limits.memory, sum_plan, sum_plan.memory(), advice)
    # A good assignment of all variables is a fair start, and among zeros the solver is far better at finding one.
    seconds, whole = (limits.deadline - time.monotonic()) / 8, FactorGraph.from_flat(search.model)
    until: dict[str, Any] = {"gap": math.inf} if seconds == math.inf else {"time_limit": max(0.0, seconds)}
    start = solve(whole, threads=1, memory_limit=limits.memory.bytes, **until)
    if start.stopped_by == "interrupt":
        raise KeyboardInterrupt

    search.start = start.states

    def work() -> None:
        if start.states is not None:
            search.offer(start.states[search.query])
        search.search(constrained, constrained.work / 4 if fits else math.inf)

    if start.status == "infeasible":
        search.bound = -math.inf
    else:
        within_limits(work, limits)
