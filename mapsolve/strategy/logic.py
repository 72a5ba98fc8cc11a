"""When clause learning runs: first on models that are mostly constraints, and later on any model with zeros."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.presolve.recognition import Patterns
from mapsolve.model.flat import NOISY_MAX, TABLE, FlatModel
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work

_MOST_GRADED = 0.1  # The share of the factors of several variables that a logical model may have as tables of costs.
_FIRST_TRY = 4e7  # Work, about what loading and starting the other engines takes.
_SATISFYING_DELAY, _CORES_DELAY = 3e7, 6e7  # Work, within which the other engines finish most models.
_MOST_LAG = 30  # Work that the others do for each unit of the cores', while their bound is far ahead.


def is_logical(model: FlatModel) -> bool:
    """Whether nearly every factor of several variables is a constraint or a clause.

    Clauses of two variables that all have a price make a quadratic model, which has better engines.
    """
    least, greatest, has_zeros = model.ranges
    if not (has_zeros or model.counts.largest_arity > 2):
        return False
    several, kinds = model.arities > 1, model.factor_kinds
    graded = several & (least < greatest)[model.table_of] & (kinds == TABLE) & (Patterns(model).lone_entries(4) < 0)
    return bool(np.count_nonzero(graded | (kinds == NOISY_MAX)) < _MOST_GRADED * np.count_nonzero(several))


def start_with_cores(scheduler: Scheduler, problem: Problem) -> None:
    """Give cores a try before presolve, whose larger tables would hide the clauses, and leave them running."""
    scheduler.add(_search_cores(problem, patience=8), problem, 4, 2, engine="cores")
    budget = _FIRST_TRY + 3 * presolve_work(problem)
    for work in scheduler.steps():
        if (budget := budget - work) <= 0:
            return


def add_logic_engines(scheduler: Scheduler, problem: Problem) -> None:
    """For a problem that presolve has been through. Without zeros or whole costs, cores are too many and too light."""
    model, wait = problem.model, presolve_work(problem)
    if model.ranges.has_zeros:
        scheduler.add(_satisfy(problem), problem, 4, 4, _SATISFYING_DELAY + 3 * wait, engine="satisfiability")
    if model.ranges.has_zeros or problem.slack > model.totals.spread / 1000:
        scheduler.add(_search_cores(problem, patience=1), problem, 2, 1, _CORES_DELAY + 10 * wait, engine="cores")


def _satisfy(problem: Problem) -> Steps:
    if problem.best_states() is None:
        from mapsolve.engines.logic.sat import satisfy

        yield from satisfy(problem)


def _search_cores(problem: Problem, patience: float) -> Steps:
    """Cores pause in proportion to how far their own bound lags behind that of the other engines."""
    from mapsolve.engines.logic.cores import CoreSearch

    search = CoreSearch(problem)
    for work in search.run():
        yield work
        if 0 < problem.margin < math.inf:
            lag = (search.bound - problem.bound) / problem.margin / patience
            if lag > 0.1 and search.sat.work > _FIRST_TRY:
                yield Pause(work * min(lag, _MOST_LAG))
