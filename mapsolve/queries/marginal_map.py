"""The best assignment of some variables, with the others summed out."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.model.factor import name_list
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment
from mapsolve.queries.distribution import Distribution
from mapsolve.queries.evidence import only_exclude, separate
from mapsolve.queries.options import ModelSource, as_model, make_limits, seconds_left
from mapsolve.queries.posterior import ORDERING_COST, SoftEvidence, greedy_states, require_memory
from mapsolve.queries.solve import solve
from mapsolve.runtime.marginal import MarginalProblem
from mapsolve.runtime.supervision import within_limits
from mapsolve.structure.orders import require_planning
from mapsolve.support.arrays import Ints
from mapsolve.support.interrupts import single_interrupt

# Above this many table entries, a search goes before the elimination, so that a time limit finds an answer ready.
_MOST_WORK_AT_ONCE = 1e8
_LEAST_SUMS = 20  # A search pays only where the elimination costs as much as scoring so many assignments.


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
    search, stopped_by = _Search(MarginalProblem(posterior.model, np.isin(posterior.free, chosen), limits)), None
    try:
        if posterior.offset > -math.inf:
            search.run()
    except StoppedError as error:
        stopped_by = error.args[0]
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    if stopped_by:
        search.settle()
    return _result(posterior, search, chosen, stopped_by, time.monotonic() - started)


class _Search:
    """Invariant: the values of the `parts` add up to that of the whole, and so do their bounds."""

    def __init__(self, whole: MarginalProblem) -> None:
        self.whole, self.limits, self.parts, self.method = whole, whole.limits, [whole], "ve"
        self._start: Ints | None = None

    def run(self) -> None:
        whole, limits = self.whole, self.limits
        plan = within_limits(lambda: whole.constrained_plan, limits, ORDERING_COST * len(whole.model.scope_vars))
        if plan.work <= _MOST_WORK_AT_ONCE and limits.memory.allows(plan.memory()):
            within_limits(whole.eliminate, limits, plan.work)
            return
        self.parts = whole.parts()
        costly = within_limits(lambda: [part for part in self.parts if not _eliminate_if_best(part)], limits)
        for part in costly:
            advice = "log_partition_bounds can bound the value of states that you choose"
            require_memory(limits.memory, part.sum_plan, part.sum_plan.memory(), advice)
        if costly and all(part.bound > -math.inf for part in self.parts):
            self.method = "search"
            if self._find_start():
                within_limits(lambda: self._search(costly), limits)

    def _find_start(self) -> bool:
        """Among zeros, the solver is far better at finding a possible assignment, or at proving that there is none."""
        limits, graph = self.limits, FactorGraph.from_flat(self.whole.model)
        start = solve(graph, gap=math.inf, time_limit=seconds_left(limits), threads=1, memory_limit=limits.memory.bytes)
        self._start = start.states
        if start.stopped_by == "interrupt":
            raise KeyboardInterrupt
        if start.status == "infeasible":
            self.parts[0].tighten(-math.inf)
        return start.status != "infeasible"

    def _search(self, parts: list[MarginalProblem]) -> None:
        from mapsolve.strategy.marginal import solve_parts

        if self._start is not None:
            for part in parts:
                part.offer(self._start[part.variables[part.query]])
        solve_parts(parts)

    def settle(self) -> None:
        """Give states to the parts that were stopped before any sum."""
        if waiting := [part for part in self.parts if part.states is None]:
            start = greedy_states(self.whole.model, self.limits.stop) if self._start is None else self._start
            for part in waiting:
                part.settle_for(start[part.variables])


def _eliminate_if_best(part: MarginalProblem) -> bool:
    plan = part.constrained_plan
    if best := part.limits.memory.allows(plan.memory()) and (
        plan.work <= _MOST_WORK_AT_ONCE or plan.work < _LEAST_SUMS * part.sum_plan.work
    ):
        part.eliminate()
    else:
        _ = part.sum_plan  # Found here, where a limit can stop that.
    return best


def _result(
    posterior: Distribution, search: _Search, chosen: list[int], stopped_by: str | None, seconds: float
) -> Result:
    parts, states = search.parts, None
    value, bound = math.fsum(part.value for part in parts), math.fsum(max(part.value, part.bound) for part in parts)
    solved = all(part.solved for part in parts) or bound + posterior.offset == -math.inf
    if value > -math.inf:
        posterior.check_limit(value)
        assignment = np.zeros(len(posterior.free), np.int64)
        for part in parts:
            assert part.states is not None
            assignment[part.variables[part.query]] = part.states
        states = posterior.undo(assignment)[chosen]
        if solved and not posterior.resolves(value, bound - value):
            solved, stopped_by = False, None
    upper_bound = float(posterior.restore(bound if solved else bound + ROUNDING * posterior.magnitude(bound)))
    if not solved:
        upper_bound += ROUNDING * abs(upper_bound)
    figures = float(posterior.restore(value)), upper_bound, seconds, None if solved else stopped_by or "precision"
    statistics = search.limits.statistics.snapshot() if search.method == "search" else None
    status, names = Status.of(states is not None, solved), posterior.variables.select(chosen)
    return Result(status, search.method, *figures, states, names, statistics=statistics)
