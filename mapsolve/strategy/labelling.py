"""Starting the engines for labelling problems, such as images: pairs of like variables that share a table."""

from collections.abc import Callable
from functools import partial

from mapsolve.model.certificate import proof_of
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.strategy.scheduler import Scheduler


def before_general_engines(problem: Problem, general: Callable[[Problem], None]) -> None:
    """Solve it as a labelling problem if it is one, and give what is left to `general`, which takes no weights."""
    finish, tuning = partial(_with_weights_applied, general), problem.limits.tuning
    if _may_be_labelling(problem) and tuning.allows("labelling"):
        from mapsolve.strategy.label_rounds import LabelRounds
        from mapsolve.structure.labelling import as_labelling

        if labelling := as_labelling(problem.model, tuning.labelling_sharing):
            LabelRounds(problem, labelling, finish).run()
            return
    finish(problem)


def _with_weights_applied(general: Callable[[Problem], None], problem: Problem) -> None:
    model = problem.model
    # Pruning may leave no variable, and yet a gap that is all rounding.
    if problem.finished or not model.variable_count:
        return
    if model.weights is not None and model.kinds is None and problem.limits.memory.allows(8 * model.entry_count):
        problem = Reduced(problem, Unchanged(model.written_out), proof=proof_of())
    general(problem)


def _may_be_labelling(problem: Problem) -> bool:
    """A test that takes no pass over the model. Binary models are better served by one flow."""
    model, counts = problem.model, problem.model.counts
    shares_tables = len(model.table_start) <= model.factor_count
    like_pairs = counts.least_size == counts.largest_size > 2 and counts.largest_arity == 2
    return shares_tables and like_pairs and counts.entries >= problem.limits.tuning.labelling_entries


def add_expansion(scheduler: Scheduler, problem: Problem, delay: float) -> None:
    from mapsolve.engines.expansion import expand_labels, suits_expansion

    if suits_expansion(problem.model):
        scheduler.add(expand_labels(problem), problem, 2, 1, delay, engine="expansion", heuristic=True)
