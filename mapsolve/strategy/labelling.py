"""Starting the engines for labelling problems, such as images: pairs of like variables that share a table."""

from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.strategy.scheduler import Scheduler


def before_general_engines(problem: Problem) -> Problem:
    """What is left for the engines that take no weights."""
    model = problem.model
    if model.weights is None or model.kinds is not None or not problem.limits.memory.allows(8 * model.entry_count):
        return problem
    return Reduced(problem, Unchanged(model.written_out))


def add_expansion(scheduler: Scheduler, problem: Problem, delay: float) -> None:
    from mapsolve.engines.expansion import expand_labels, suits_expansion

    if suits_expansion(problem.model):
        scheduler.add(expand_labels(problem), problem, 2, 1, delay, engine="expansion", heuristic=True)
