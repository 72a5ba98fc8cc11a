"""Starting the engines for quadratic assignment problems."""

import numpy as np

from mapsolve.engines.dives import Dives, highest_cost
from mapsolve.kernels.assignment.bounds import AssignmentSearch
from mapsolve.kernels.assignment.swaps import Swaps
from mapsolve.model.precision import ROUNDING
from mapsolve.relaxation.assignment import Assignment, assignment_labels
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.support.arrays import Ints

_STEP_WORK = 2  # Per cell.


def add_assignment_engines(scheduler: Scheduler, problem: Problem) -> Steps:
    tuning = problem.tuning
    if (labels := assignment_labels(problem.model)) is None:
        return
    size = int(labels.max()) + 1
    if not problem.limits.memory.allows(8.0 * size**4 * (4 + scheduler.threads * size / 5)):
        return
    walks = swap(problem, labels)
    yield next(walks)  # The bounds are stronger with a good assignment at hand.
    scheduler.add(walks, problem, *tuning.swap_share, engine="swaps", heuristic=True)
    form = Assignment(problem.model, labels, highest_cost(problem))
    if (error := ROUNDING * size**2 * form.cap) > problem.slack / 8:
        return
    dives, root = Dives(problem, problem.model.ceiling, form.cap, form.states), form.first_level()
    kernels = [AssignmentSearch(root, size, form.cap, error, problem.limits.stop) for _ in range(scheduler.threads)]
    yield from dives.tighten_root(kernels[0])
    for kernel in kernels:
        scheduler.add(dives.search(kernel), problem, *tuning.assignment_share, engine="assignment")


def swap(problem: Problem, labels: Ints) -> Steps:
    form = Assignment(problem.model, labels, highest_cost(problem))
    kernel = Swaps(form.cells, form.pairs, np.arange(form.size), problem.limits.stop, problem.limits.seed)
    while True:
        problem.offer(form.states(kernel.walk(steps := problem.tuning.swaps_per_cell * form.size**2)))
        yield _STEP_WORK * steps * form.size**2
