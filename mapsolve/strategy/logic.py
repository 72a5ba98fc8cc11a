"""When clause learning runs: first on models that are mostly constraints, and later on any with few distinct costs."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from mapsolve.kernels.presolve.recognition import Patterns
from mapsolve.model.flat import NOISY_MAX, TABLE, FlatModel
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work
from mapsolve.support.arrays import Mask

_SAMPLED_TABLES, _SAMPLED_ENTRIES = 32, 2000


def _levels(model: FlatModel, chosen: Mask) -> float:
    """About how many distinct finite costs the chosen factors have in all. Other kinds than tables count as one."""
    sample = (factors := np.flatnonzero(chosen))[:: len(factors) // _SAMPLED_TABLES + 1]
    tables = [model.entries(factor) for factor in sample[model.factor_kinds[sample] == TABLE]]
    counts = [len(set(table[:: len(table) // _SAMPLED_ENTRIES + 1].tolist()) - {-math.inf}) - 1 for table in tables]
    return (sum(counts) + len(sample) - len(tables)) * len(factors) / max(1, len(sample))


def _is_logical(problem: Problem) -> bool:
    """Whether nearly every factor of several variables is a constraint or a clause.

    Clauses of two variables that all have a price within reach make a quadratic model, which has better engines.
    """
    tuning = problem.tuning
    model = problem.model
    least, greatest, has_zeros = model.ranges
    if not (has_zeros or model.totals.spread >= problem.margin or model.counts.largest_arity > 2):
        return False
    several, kinds = model.arities > 1, model.factor_kinds
    graded = several & (least < greatest)[model.table_of] & (kinds == TABLE) & (Patterns(model).lone_entries(4) < 0)
    few_graded = np.count_nonzero(graded | (kinds == NOISY_MAX)) < tuning.most_graded * np.count_nonzero(several)
    return bool(few_graded) and _levels(model, ~several) <= tuning.few_levels * model.variable_count


def _has_measured_costs(model: FlatModel) -> bool:
    """Whether most variables have a real cost that is all their own, as a noisy signal gives. The dual suits those."""
    spreads = model.per_factor(model.ranges.greatest - model.ranges.least)[model.arities == 1]
    return model.decimals is None and bool(2 * np.count_nonzero(np.diff(np.sort(spreads))) > model.variable_count)


def _suits_cores(problem: Problem) -> bool:
    tuning = problem.tuning
    model = problem.model
    unary, joint = _levels(model, model.arities == 1), _levels(model, model.arities > 1)
    few = unary <= tuning.most_levels * model.variable_count and unary + joint <= tuning.most_levels_in_all
    has_ties = tuning.entries_per_level * joint <= model.entry_count and not is_binary_pairwise(model)
    return (few and (model.ranges.has_zeros or has_ties)) or _is_logical(problem)


class PacedCores:
    """Cores, whose share is the smaller the slower their bound moves, and the further other engines are ahead."""

    def __init__(self, scheduler: Scheduler, problem: Problem, share: float, delay: float = 0.0) -> None:
        self.problem, self._full_share = problem, share
        self.doublings = 0.0
        self._bounds: deque[tuple[float, float]] = deque()
        self.task = scheduler.add(self._steps(), problem, share, share, delay, engine="cores")

    def _steps(self) -> Steps:
        tuning = self.problem.tuning
        if not _suits_cores(problem := self.problem):
            return
        from mapsolve.engines.logic.cores import CoreSearch
        from mapsolve.engines.logic.sat import can_log

        if problem.certified and not can_log(problem.model):
            return
        search = CoreSearch(problem)
        for work in search.run():
            if search.paid:
                self._measure(search.sat.work, search.bound, search.paid * search.formula.unit)
            elif search.sat.work > 2 * _after(tuning.cores_trial, problem):
                self.doublings = tuning.stalled_doublings
            if 0 < problem.margin < math.inf and problem.best_states() is not None:
                lag = max(0, search.bound - problem.bound) / problem.margin
                fading = (tuning.cores_fading + tuning.fading_per_lag * min(1, lag)) * max(
                    0, self.doublings - tuning.promising_doublings
                )
                full = min(
                    self._full_share,
                    tuning.cores_share + self._full_share / (1 + search.sat.work / tuning.favoured_work),
                )
                self.task.share = self.task.least_share = full / (1 + fading)
            yield work

    def _measure(self, work: float, bound: float, paid: float) -> None:
        """While the best assignment is poor the gap says little, and a bound that keeps growing is as good a sign."""
        tuning = self.problem.tuning
        self._bounds.append((work, bound))
        while len(self._bounds) > 1 and self._bounds[1][0] <= work / 2:
            self._bounds.popleft()
        earlier_work, earlier = self._bounds[0]
        fall = earlier - bound if earlier_work <= work / 2 else paid
        self.doublings = (
            min(tuning.stalled_doublings, min(paid, bound - self.problem.cutoff) / fall)
            if fall > 0
            else tuning.stalled_doublings
        )


class Logic:
    """The engines for one problem before presolve, and for the parts that presolve leaves of it."""

    def __init__(self, scheduler: Scheduler, problem: Problem) -> None:
        self.scheduler, self.problem, self.is_logical = scheduler, problem, _is_logical(problem)

    def start(self) -> None:
        """A logical model gets a try of cores at once, before presolve's larger tables hide its clauses."""
        tuning = self.problem.tuning
        scheduler, problem = self.scheduler, self.problem
        if not self.is_logical:
            self._cores = PacedCores(
                scheduler,
                problem,
                tuning.second_cores_share,
                _after(tuning.second_cores_delay, problem),
            )
            return
        done, least, waits = 0.0, _after(tuning.cores_trial, problem), _has_measured_costs(problem.model)
        self._cores = PacedCores(scheduler, problem, tuning.logical_share, least if waits else 0)
        scheduler.add(
            _weigh(problem), problem, *tuning.weighting_share, least, engine="clause weighting", heuristic=True
        )
        for work in () if waits else scheduler.steps():
            if (done := done + work) > least + (
                tuning.cores_extension if self._cores.doublings <= 2 * tuning.promising_doublings else 0
            ):
                break
        _add_repairs(scheduler, problem)

    def add_part(self, part: Problem) -> None:
        tuning = self.problem.tuning
        scheduler, whole, model = self.scheduler, self.problem.model, part.model
        is_alike = (
            min(model.state_start[-1] / whole.state_start[-1], model.factor_count / whole.factor_count)
            > tuning.alike_share
        )
        if self.is_logical:
            if not is_alike:
                PacedCores(scheduler, part, tuning.second_cores_share, _after(tuning.second_cores_delay, part))
            return
        self._cores.task.ended |= bool(is_alike)
        share = tuning.cores_share if model.ranges.has_zeros else tuning.soft_cores_share
        PacedCores(scheduler, self.problem if is_alike else part, share, _after(tuning.cores_delay, part))
        if model.ranges.has_zeros:
            delay = _after(tuning.satisfying_delay, part)
            scheduler.add(_satisfy(part), part, *tuning.satisfying_share, delay, engine="satisfiability")
            _add_repairs(scheduler, part)


def _after(work: float, problem: Problem) -> float:
    """The other engines take longer to start on a large model."""
    return work + problem.tuning.presolves_per_start * presolve_work(problem)


def _weigh(problem: Problem) -> Steps:
    """Weights on single clauses guide a local search far better than on the tables that presolve makes of them."""
    from mapsolve.engines.local_search import LocalSearch

    yield from LocalSearch(problem).weigh(problem.limits.seed + 1)


def _satisfy(problem: Problem) -> Steps:
    if problem.best_states() is None:
        from mapsolve.engines.logic.sat import satisfy

        yield from satisfy(problem)


def _add_repairs(scheduler: Scheduler, problem: Problem) -> None:
    tuning = problem.tuning

    def start() -> Steps:
        if _suits_cores(problem):
            from mapsolve.engines.logic.repairs import neighbourhoods, repair
            from mapsolve.support.randomness import SeededRandom

            for neighbourhood in neighbourhoods(problem.model, SeededRandom(problem.limits.seed)):
                scheduler.add(
                    repair(problem, neighbourhood),
                    problem,
                    *tuning.repair_share,
                    engine="repairs",
                    heuristic=True,
                )
        yield from ()

    scheduler.add(start(), problem, 1, 1, _after(tuning.repairs_delay, problem), engine="repairs", heuristic=True)
