"""When clause learning runs: first on models that are mostly constraints, and later on any with few distinct costs."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from mapsolve.kernels.presolve.recognition import Patterns
from mapsolve.model.flat import NOISY_MAX, TABLE, FlatModel
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work
from mapsolve.support.arrays import Mask

_MOST_GRADED = 0.1  # The share of the factors of several variables that a logical model may have as tables of costs.
# A level is a distinct cost within a table, and each takes a literal and a core of its own.
_FEW_LEVELS, _MOST_LEVELS = 4, 12  # Unary ones per variable: for cores to go first, and to run at all.
_MOST_LEVELS_IN_ALL = 20_000  # Unless the model is logical. Cores were of no use on any with more.
_ENTRIES_PER_LEVEL = 3  # At least, in a model without zeros.
_SAMPLED_TABLES, _SAMPLED_ENTRIES = 32, 2000

# All in work.
_FIRST_TRY = 3e7  # About what loading and starting the other engines takes.
_EXTENSION = 2e8  # Of that try, for as long as the cores stay promising.
_SATISFYING_DELAY, _CORES_DELAY = 3e7, 6e7  # Within these the other engines finish most models.
_SECOND_CORES_DELAY = 3e8  # Presolve helps cores on some models and hinders them on others, so both get a search.
_REPAIRS_DELAY = 1.5e8  # Local search goes first, as its moves take a millionth of the time.

_PROMISING = 2  # Doublings of the work so far that a proof would take, at the rate of the last.
_LONGEST_PAUSE = 30  # Work that the others do for each unit of the cores'.


def _levels(model: FlatModel, chosen: Mask) -> float:
    """About how many distinct finite costs the chosen factors have in all. Other kinds than tables count as one."""
    sample = (factors := np.flatnonzero(chosen))[:: len(factors) // _SAMPLED_TABLES + 1]
    tables = [model.entries(factor) for factor in sample[model.factor_kinds[sample] == TABLE]]
    counts = [len(set(table[:: len(table) // _SAMPLED_ENTRIES + 1].tolist()) - {-math.inf}) - 1 for table in tables]
    return (sum(counts) + len(sample) - len(tables)) * len(factors) / max(1, len(sample))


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
    return bool(few_graded) and _levels(model, ~several) <= _FEW_LEVELS * model.variable_count


def _suits_cores(problem: Problem) -> bool:
    model = problem.model
    unary, joint = _levels(model, model.arities == 1), _levels(model, model.arities > 1)
    if unary > _MOST_LEVELS * model.variable_count or (unary + joint > _MOST_LEVELS_IN_ALL and not is_logical(problem)):
        return False
    has_ties = _ENTRIES_PER_LEVEL * joint <= model.entry_count and not is_binary_pairwise(model)
    return model.ranges.has_zeros or has_ties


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


def add_logic_before_presolve(scheduler: Scheduler, problem: Problem, *, logical: bool) -> None:
    """A logical model gets a try of cores at once, before presolve's larger tables hide its clauses."""
    if not logical:
        _add_cores(scheduler, problem, _SECOND_CORES_DELAY)
        return
    cores, done, least = PacedCores(problem), 0.0, _FIRST_TRY + 5 * presolve_work(problem)
    scheduler.add(cores.steps(), problem, 5, 3, engine="cores")
    for work in scheduler.steps():
        if (done := done + work) > least + (_EXTENSION if cores.doublings <= _PROMISING else 0):
            break
    _add_repairs(scheduler, problem)


def add_logic_after_presolve(scheduler: Scheduler, part: Problem, *, logical: bool) -> None:
    """`logical` is what the whole model was before."""
    _add_cores(scheduler, part, _SECOND_CORES_DELAY if logical else _CORES_DELAY)
    if part.model.ranges.has_zeros and not logical:
        scheduler.add(_satisfy(part), part, 4, 4, _SATISFYING_DELAY + 3 * presolve_work(part), engine="satisfiability")
        _add_repairs(scheduler, part)


def _add_cores(scheduler: Scheduler, problem: Problem, delay: float) -> None:
    def steps() -> Steps:
        if _suits_cores(problem):
            yield from PacedCores(problem).steps()

    scheduler.add(steps(), problem, 2, 1, delay + 5 * presolve_work(problem), engine="cores")


def _satisfy(problem: Problem) -> Steps:
    if problem.best_states() is None:
        from mapsolve.engines.logic.sat import satisfy

        yield from satisfy(problem)


def _add_repairs(scheduler: Scheduler, problem: Problem) -> None:
    def start() -> Steps:
        if _suits_cores(problem):
            from mapsolve.engines.logic.repairs import neighbourhoods, repair
            from mapsolve.support.randomness import SeededRandom

            for neighbourhood in neighbourhoods(problem.model, SeededRandom(problem.limits.seed)):
                scheduler.add(repair(problem, neighbourhood), problem, 2, 0.1, engine="repairs", heuristic=True)
        yield from ()

    scheduler.add(start(), problem, 1, 1, _REPAIRS_DELAY + 5 * presolve_work(problem), engine="repairs", heuristic=True)
