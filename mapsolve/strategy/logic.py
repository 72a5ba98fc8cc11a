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

_MOST_GRADED = 0.1  # The share of the factors of several variables that a logical model may have as tables of costs.
# A level is a distinct cost within a table, and each takes a literal and a core of its own.
_FEW_LEVELS, _MOST_LEVELS = 4, 12  # Unary ones per variable: for cores to go first, and to run at all.
_MOST_LEVELS_IN_ALL = 20_000  # Unless the model is logical. Cores were of no use on any with more.
_ENTRIES_PER_LEVEL = 3  # At least, in a model without zeros.
_ALIKE = 0.9  # The share of states and of factors beyond which presolve has changed too little for a second search.
_SAMPLED_TABLES, _SAMPLED_ENTRIES = 32, 2000

_PRESOLVES_PER_START = 5  # Presolve, a dual and local search together take about so many presolves to set up.
# All in work.
_FIRST_TRY = 3e7  # About what loading and starting the other engines takes.
_EXTENSION = 2e8  # Of that try, for as long as the cores stay promising.
_FAVOURED_WORK = 3e8  # Cores that have not finished by then are little likelier to than other engines.
_SATISFYING_DELAY, _CORES_DELAY = 3e7, 6e7  # Within these the other engines finish most models.
_SECOND_CORES_DELAY = 3e8  # Presolve helps cores on some models and hinders them on others, so both get a search.
_REPAIRS_DELAY = 1.5e8  # Local search goes first, as its moves take a millionth of the time.

# Of the provers' work, where a search has 2: for cores on a logical model, on another with zeros, on one without,
# where they seldom finish first, and in a second search.
_LOGICAL_SHARE, _CORES_SHARE, _SOFT_SHARE, _SECOND_SHARE = 7, 1.5, 0.9, 0.5
_WEIGHTING_SHARE, _REPAIR_SHARE, _SATISFYING_SHARE = (6, 2), (2, 0.1), (4, 4)
_PROMISING, _STALLED = 1.5, 20  # Doublings of the work so far that a proof would take, at the rate of the last.
_FADING, _FADING_PER_LAG = 0.07, 3  # Of the share, per further doubling. A lag of 1 is a gap twice the best one.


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
    model = problem.model
    least, greatest, has_zeros = model.ranges
    if not (has_zeros or model.totals.spread >= problem.margin or model.counts.largest_arity > 2):
        return False
    several, kinds = model.arities > 1, model.factor_kinds
    graded = several & (least < greatest)[model.table_of] & (kinds == TABLE) & (Patterns(model).lone_entries(4) < 0)
    few_graded = np.count_nonzero(graded | (kinds == NOISY_MAX)) < _MOST_GRADED * np.count_nonzero(several)
    return bool(few_graded) and _levels(model, ~several) <= _FEW_LEVELS * model.variable_count


def _has_measured_costs(model: FlatModel) -> bool:
    """Whether most variables have a real cost that is all their own, as a noisy signal gives. The dual suits those."""
    spreads = model.per_factor(model.ranges.greatest - model.ranges.least)[model.arities == 1]
    return model.decimals is None and bool(2 * np.count_nonzero(np.diff(np.sort(spreads))) > model.variable_count)


def _suits_cores(problem: Problem) -> bool:
    model = problem.model
    unary, joint = _levels(model, model.arities == 1), _levels(model, model.arities > 1)
    few = unary <= _MOST_LEVELS * model.variable_count and unary + joint <= _MOST_LEVELS_IN_ALL
    has_ties = _ENTRIES_PER_LEVEL * joint <= model.entry_count and not is_binary_pairwise(model)
    return (few and (model.ranges.has_zeros or has_ties)) or _is_logical(problem)


class PacedCores:
    """Cores, whose share is the smaller the slower their bound moves, and the further other engines are ahead."""

    def __init__(self, scheduler: Scheduler, problem: Problem, share: float, delay: float = 0.0) -> None:
        self.problem, self._full_share = problem, share
        self.doublings = 0.0
        self._bounds: deque[tuple[float, float]] = deque()
        self.task = scheduler.add(self._steps(), problem, share, share, delay, engine="cores")

    def _steps(self) -> Steps:
        if not _suits_cores(problem := self.problem):
            return
        from mapsolve.engines.logic.cores import CoreSearch

        search = CoreSearch(problem)
        for work in search.run():
            if search.paid:
                self._measure(search.sat.work, search.bound, search.paid * search.formula.unit)
            elif search.sat.work > 2 * _after(_FIRST_TRY, problem):
                self.doublings = _STALLED
            if 0 < problem.margin < math.inf and problem.best_states() is not None:
                lag = max(0, search.bound - problem.bound) / problem.margin
                fading = (_FADING + _FADING_PER_LAG * min(1, lag)) * max(0, self.doublings - _PROMISING)
                full = min(self._full_share, _CORES_SHARE + self._full_share / (1 + search.sat.work / _FAVOURED_WORK))
                self.task.share = self.task.least_share = full / (1 + fading)
            yield work

    def _measure(self, work: float, bound: float, paid: float) -> None:
        """While the best assignment is poor the gap says little, and a bound that keeps growing is as good a sign."""
        self._bounds.append((work, bound))
        while len(self._bounds) > 1 and self._bounds[1][0] <= work / 2:
            self._bounds.popleft()
        earlier_work, earlier = self._bounds[0]
        fall = earlier - bound if earlier_work <= work / 2 else paid
        self.doublings = min(_STALLED, min(paid, bound - self.problem.cutoff) / fall) if fall > 0 else _STALLED


class Logic:
    """The engines for one problem before presolve, and for the parts that presolve leaves of it."""

    def __init__(self, scheduler: Scheduler, problem: Problem) -> None:
        self.scheduler, self.problem, self.is_logical = scheduler, problem, _is_logical(problem)

    def start(self) -> None:
        """A logical model gets a try of cores at once, before presolve's larger tables hide its clauses."""
        scheduler, problem = self.scheduler, self.problem
        if not self.is_logical:
            self._cores = PacedCores(scheduler, problem, _SECOND_SHARE, _after(_SECOND_CORES_DELAY, problem))
            return
        done, least, waits = 0.0, _after(_FIRST_TRY, problem), _has_measured_costs(problem.model)
        self._cores = PacedCores(scheduler, problem, _LOGICAL_SHARE, least if waits else 0)
        scheduler.add(_weigh(problem), problem, *_WEIGHTING_SHARE, least, engine="clause weighting", heuristic=True)
        for work in () if waits else scheduler.steps():
            if (done := done + work) > least + (_EXTENSION if self._cores.doublings <= 2 * _PROMISING else 0):
                break
        _add_repairs(scheduler, problem)

    def add_part(self, part: Problem) -> None:
        scheduler, whole, model = self.scheduler, self.problem.model, part.model
        is_alike = min(model.state_start[-1] / whole.state_start[-1], model.factor_count / whole.factor_count) > _ALIKE
        if self.is_logical:
            if not is_alike:
                PacedCores(scheduler, part, _SECOND_SHARE, _after(_SECOND_CORES_DELAY, part))
            return
        self._cores.task.ended |= bool(is_alike)
        share = _CORES_SHARE if model.ranges.has_zeros else _SOFT_SHARE
        PacedCores(scheduler, self.problem if is_alike else part, share, _after(_CORES_DELAY, part))
        if model.ranges.has_zeros:
            delay = _after(_SATISFYING_DELAY, part)
            scheduler.add(_satisfy(part), part, *_SATISFYING_SHARE, delay, engine="satisfiability")
            _add_repairs(scheduler, part)


def _after(work: float, problem: Problem) -> float:
    """The other engines take longer to start on a large model."""
    return work + _PRESOLVES_PER_START * presolve_work(problem)


def _weigh(problem: Problem) -> Steps:
    """Weights on single clauses guide a local search far better than on the tables that presolve makes of them."""
    from mapsolve.engines.local_search import LocalSearch

    yield from LocalSearch(problem).weigh(problem.limits.seed + 1)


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
                scheduler.add(repair(problem, neighbourhood), problem, *_REPAIR_SHARE, engine="repairs", heuristic=True)
        yield from ()

    scheduler.add(start(), problem, 1, 1, _after(_REPAIRS_DELAY, problem), engine="repairs", heuristic=True)
