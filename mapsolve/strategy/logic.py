"""When clause learning runs: first on models that are mostly constraints, and later on any model with zeros."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from mapsolve.kernels.presolve.recognition import Patterns
from mapsolve.model.flat import NOISY_MAX, TABLE, FlatModel
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work
from mapsolve.support.arrays import gather_runs

_MOST_GRADED = 0.1  # The share of the factors of several variables that a logical model may have as tables of costs.
_FEW_LEVELS, _MOST_LEVELS = 2, 8  # For cores to go first, and to run at all.
_MOST_STEPS = 1000  # Of whole costs within one table, in a model without zeros.
_FIRST_TRY = 3e7  # Work, about what loading and starting the other engines takes.
_EXTENSION = 2e8  # More work, for as long as the cores stay promising.
_SATISFYING_DELAY, _CORES_DELAY = 3e7, 6e7  # Work, within which the other engines finish most models.
_SECOND_CORES_DELAY = 3e8  # A search that is stuck on one core may go through on the presolved model.
_REPAIRS_DELAY = 1.5e8  # Local search goes first, as its moves take a millionth of the time.
_PROMISING = 3  # Doublings of the work so far that a proof would take, at the rate of the last.
_LONGEST_PAUSE = 30  # Work that the others do for each unit of the cores'.


def is_logical(problem: Problem) -> bool:
    """Whether nearly every factor of several variables is a constraint or a clause.

    Clauses of two variables that all have a price within reach make a quadratic model, which has better engines.
    """
    model = problem.model
    least, greatest, has_zeros = model.ranges
    if not (has_zeros or model.totals.spread >= problem.margin or model.counts.largest_arity > 2):
        return False
    several, kinds = model.arities > 1, model.factor_kinds
    graded = several & (least < greatest)[model.table_of] & (kinds == TABLE) & (Patterns(model).lone_entries(4) < 0)
    few_graded = np.count_nonzero(graded | (kinds == NOISY_MAX)) < _MOST_GRADED * np.count_nonzero(several)
    return bool(few_graded) and _cost_levels(model) <= _FEW_LEVELS


def _cost_levels(model: FlatModel) -> float:
    """Distinct unary values per variable. Each level of a variable's costs takes a core of its own."""
    unary = np.flatnonzero((model.arities == 1) & (model.factor_kinds == TABLE))
    values = np.sort(model.values[gather_runs(model.table_start, model.table_of[unary])[1]])
    return np.count_nonzero(values[1:] > values[:-1]) / model.variable_count


class PacedCores:
    """Cores, which pause the longer the slower their bound moves, and the further the other engines are ahead."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.doublings = 0.0
        self._bounds: deque[tuple[float, float]] = deque()

    def steps(self) -> Steps:
        from mapsolve.engines.logic.cores import CoreSearch

        problem, search = self.problem, CoreSearch(self.problem)
        for work in search.run():
            yield work
            if search.paid and problem.margin > 0:
                self._measure(search.sat.work, search.bound, search.paid * search.formula.unit)
            elif search.sat.work > _FIRST_TRY + 10 * presolve_work(problem):
                self.doublings = math.inf
            if self.doublings > _PROMISING and 0 < problem.margin < math.inf and problem.best_states() is not None:
                lag = max(0, search.bound - problem.bound) / problem.margin
                yield Pause(work * min(_LONGEST_PAUSE, self.doublings / _PROMISING) * min(1, 1 / _LONGEST_PAUSE + lag))

    def _measure(self, work: float, bound: float, paid: float) -> None:
        """While the best assignment is poor the gap says little, and a bound that keeps growing is as good a sign."""
        self._bounds.append((work, bound))
        while len(self._bounds) > 1 and self._bounds[1][0] <= work / 2:
            self._bounds.popleft()
        earlier_work, earlier = self._bounds[0]
        fall = earlier - bound if earlier_work <= work / 2 else paid
        self.doublings = min(paid, bound - self.problem.cutoff) / fall if fall > 0 else math.inf


def start_with_cores(scheduler: Scheduler, problem: Problem) -> None:
    """Give cores a try before presolve, whose larger tables would hide the clauses, and leave them running."""
    cores, done, least = PacedCores(problem), 0.0, _FIRST_TRY + 5 * presolve_work(problem)
    scheduler.add(cores.steps(), problem, 5, 3, engine="cores")
    for work in scheduler.steps():
        if (done := done + work) > least + (_EXTENSION if cores.doublings <= _PROMISING else 0):
            break
    _add_repairs(scheduler, problem)


def add_logic_engines(scheduler: Scheduler, problem: Problem, *, again: bool) -> None:
    """For a problem that presolve has been through. Without zeros or whole costs, cores are too many and too light."""
    model, wait = problem.model, presolve_work(problem)
    if first_with_zeros := model.ranges.has_zeros and not again:
        scheduler.add(_satisfy(problem), problem, 4, 4, _SATISFYING_DELAY + 3 * wait, engine="satisfiability")
    has_steps = problem.slack > model.totals.spread / _MOST_STEPS
    if (model.ranges.has_zeros or has_steps) and _cost_levels(model) <= _MOST_LEVELS:
        delay = (_SECOND_CORES_DELAY if again else _CORES_DELAY) + 10 * wait
        scheduler.add(PacedCores(problem).steps(), problem, 3, 2, delay, engine="cores")
        if first_with_zeros:
            _add_repairs(scheduler, problem)


def _satisfy(problem: Problem) -> Steps:
    if problem.best_states() is None:
        from mapsolve.engines.logic.sat import satisfy

        yield from satisfy(problem)


def _add_repairs(scheduler: Scheduler, problem: Problem) -> None:
    def start() -> Steps:
        from mapsolve.engines.logic.repairs import neighbourhoods, repair
        from mapsolve.support.randomness import SeededRandom

        for neighbourhood in neighbourhoods(problem.model, SeededRandom(problem.limits.seed)):
            scheduler.add(repair(problem, neighbourhood), problem, 2, 0.1, engine="repairs", heuristic=True)
        yield from ()

    scheduler.add(start(), problem, 1, 1, _REPAIRS_DELAY + 5 * presolve_work(problem), engine="repairs", heuristic=True)
