"""Starting the engine for covering, location and knapsack problems."""

from mapsolve.engines.dives import Dives, highest_cost
from mapsolve.kernels.covering.lagrangian import CoveringSearch
from mapsolve.model.precision import ROUNDING
from mapsolve.relaxation.covering import as_covering, most_items
from mapsolve.relaxation.nogoods import nogood_step
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler

_BYTES_PER_SLOT, _WORK_PER_SLOT = 600, 200


def add_covering_engine(scheduler: Scheduler, problem: Problem) -> Steps:
    tuning = problem.tuning
    model, limits, most = problem.model, problem.limits, highest_cost(problem)
    if not limits.memory.allows(_BYTES_PER_SLOT * len(model.scope_vars)) or ROUNDING * most > problem.slack / 8:
        return
    form = as_covering(model, most, limits.stop)
    yield _WORK_PER_SLOT * len(model.scope_vars)
    if form is None:
        return
    dives = Dives(
        problem, form.constant, most, form.states, lambda: [nogood_step(model, most, most_items(model))], form.steps
    )
    kernels = [CoveringSearch(form, 2 * most, limits.stop, limits.seed + turn) for turn in range(scheduler.threads)]
    for kernel in kernels:
        kernel.logs = problem.certified
    yield from dives.tighten_root(kernels[0])
    if not problem.finished and (closed := dives.root_cost / dives.limit) >= tuning.least_closed:
        dives.aim_low()
        for kernel in kernels:
            scheduler.add(
                dives.search(kernel),
                problem,
                tuning.covering_share,
                tuning.covering_share * closed**3,
                engine="covering",
            )
