"""Whether a model has the form for the engines on covering or on assignment, which are loaded only then."""

import numpy as np

from mapsolve.model.flat import ALL_DIFFERENT, LINEAR, NOGOOD, FlatModel
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work


def has_facilities(model: FlatModel) -> bool:
    """Whether most factors tie a variable of two states to one of many, and some forbid."""
    if not (model.ranges.has_zeros and model.counts.least_size == 2 < model.counts.largest_size):
        return False
    firsts = model.scope_start[:-1][model.arities == 2]
    binary = model.sizes[model.scope_vars[firsts]] == 2, model.sizes[model.scope_vars[firsts + 1]] == 2
    return bool(2 * np.count_nonzero(binary[0] != binary[1]) > model.factor_count)


def try_covering_first(scheduler: Scheduler, problem: Problem) -> bool:
    """On facilities and on long rows, presolve and the dual take longer to start than this engine often takes to end.
    It then runs alone for a while, and stays beside the others. Say whether it started."""
    model, tuning = problem.model, problem.tuning
    long_rows = _has_rows_only(model) and model.arities[model.arities > 1].mean() >= tuning.long_row
    if not (long_rows or has_facilities(model)):
        return False
    _add_covering(scheduler, problem)
    budget = tuning.covering_trial + tuning.covering_presolves * presolve_work(problem)
    for work in scheduler.steps():
        promising = problem.margin < tuning.promising_gap * (model.ceiling - problem.bound)
        if (budget := budget - work * (tuning.promising_discount if promising else 1)) < 0:
            break
    return True


def add_specialists(scheduler: Scheduler, problem: Problem, *, covering: bool) -> None:
    """For a problem that presolve has been through."""
    if problem.model.kind_codes == [ALL_DIFFERENT]:
        from mapsolve.strategy.assignments import add_assignment_engines

        steps, tuning = add_assignment_engines(scheduler, problem), problem.tuning
        scheduler.add(steps, problem, *tuning.assignment_share, tuning.assignment_delay, engine="assignment")
    elif covering and _has_rows_only(problem.model):
        _add_covering(scheduler, problem)


def add_beside_tables(scheduler: Scheduler, problem: Problem, *, covering: bool) -> None:
    """What does better on the constraints themselves than on the tables that a certified solve makes of them."""
    from mapsolve.strategy.heuristics import start_heuristics

    add_specialists(scheduler, problem, covering=covering)
    scheduler.add(start_heuristics(scheduler, problem), problem, 1, 1, engine="heuristics", heuristic=True)


def cover_alone(problem: Problem) -> None:
    """The only proof for constraints that are too large as tables."""
    _add_covering(scheduler := Scheduler(problem, problem.limits.threads), problem)
    scheduler.run()


def _has_rows_only(model: FlatModel) -> bool:
    return bool(model.kind_codes) and set(model.kind_codes) <= {NOGOOD, LINEAR} and model.counts.largest_arity > 1


def _add_covering(scheduler: Scheduler, problem: Problem) -> None:
    def steps() -> Steps:
        from mapsolve.strategy.coverings import add_covering_engine

        yield from add_covering_engine(scheduler, problem)

    scheduler.add(steps(), problem, *problem.tuning.covering_root_share, engine="covering")
