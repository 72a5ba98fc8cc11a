"""Starting the engines for labelling problems, such as images: pairs of like variables that share a table."""

from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.strategy.scheduler import Scheduler

_LEAST_ENTRIES = 200_000  # Below this the general engines are done about as soon.
_LEAST_SHARING = 32  # Pairs for each table.


def before_general_engines(problem: Problem) -> Problem:
    """What is left for the engines that take no weights."""
    if _may_be_labelling(problem.model) and problem.limits.tuning.allows("labelling"):
        from mapsolve.strategy.label_rounds import solve_labelling
        from mapsolve.structure.labelling import as_labelling

        if labelling := as_labelling(problem.model, _LEAST_SHARING):
            problem = solve_labelling(problem, labelling)
    model = problem.model
    if problem.finished or model.weights is None or model.kinds is not None:
        return problem
    fits = problem.limits.memory.allows(8 * model.entry_count)
    return Reduced(problem, Unchanged(model.written_out)) if fits else problem


def _may_be_labelling(model: FlatModel) -> bool:
    """A test that takes no pass over the model. Binary models are better served by one flow."""
    counts = model.counts
    shares_tables = len(model.table_start) <= model.factor_count
    alike = counts.least_size == counts.largest_size > 2
    return shares_tables and alike and counts.largest_arity == 2 and counts.entries >= _LEAST_ENTRIES


def add_expansion(scheduler: Scheduler, problem: Problem, delay: float) -> None:
    from mapsolve.engines.expansion import expand_labels, suits_expansion

    if suits_expansion(problem.model):
        scheduler.add(expand_labels(problem), problem, 2, 1, delay, engine="expansion", heuristic=True)
