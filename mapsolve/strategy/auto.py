"""The default method: which engines a model gets, and their shares of the processor."""

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import as_tables
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import (
    eliminate_if_cheap,
    eliminate_when_due,
    fixed_by_roof_duality,
    independent_parts,
    simplified,
)

_TINY = 2000  # Entries, below which presolve would cost more than it saves.
_HUGE = 200_000  # Variables.
_PAIRWISE_BITS = 3  # Eliminating a binary variable with two neighbours leaves a model pairwise.


def solve_automatically(problem: Problem) -> None:
    solve_directly(problem)
    solve_by_engines(problem)


def solve_directly(problem: Problem) -> None:
    """Try the methods that end in one pass, or decline: a cheap elimination, and a maximum flow."""
    model = problem.model
    if not model.is_plain:
        return
    could_be_a_forest = len(model.scope_vars) - model.factor_count < model.variable_count
    if could_be_a_forest or model.entry_count < _TINY:
        eliminate_if_cheap(problem)
    if not problem.finished and is_binary_pairwise(model):
        from mapsolve.engines.flow import solve_by_flow

        solve_by_flow(problem)


def solve_by_engines(problem: Problem) -> None:
    """Engines are imported where they are chosen, since a small model is solved sooner than they all load."""
    if problem.finished:
        return
    if not problem.model.is_plain:
        solve_automatically(Reduced(problem, as_tables(problem.model, problem.limits.memory, problem.limits.stop)))
        return
    from mapsolve.strategy.packings import pack_when_possible
    from mapsolve.strategy.quadratic import add_quadratic_engines, is_sparse

    model, scheduler = problem.model, Scheduler(problem.limits, problem.limits.threads)
    binary = is_binary_pairwise(model)
    problem.limits.memory.require(_least_bytes(model), "the solver", "raise the limit")
    _first_assignment(problem)
    whole, problem = problem, in_whole_steps(problem)
    scheduler.add(pack_when_possible(scheduler, problem), problem, 1, 1, _head_start(model))
    if binary and is_sparse(model):
        problem = fixed_by_roof_duality(problem)
    for part in independent_parts(simplified(problem, _PAIRWISE_BITS if binary else None)):
        eliminate_if_cheap(part)
        if not part.finished:
            _add_general_engines(scheduler, part)
            if is_binary_pairwise(part.model):
                add_quadratic_engines(scheduler, part)
    if not binary and not problem.finished:
        from mapsolve.engines.expansion import expand_labels, suits_expansion

        if suits_expansion(model):
            scheduler.add(expand_labels(whole), whole, 2, 1, _head_start(model))
    scheduler.run()


def _least_bytes(model: FlatModel) -> float:
    """About what one presolved copy and one dual take. Whatever needs more is skipped if it does not fit."""
    listed_entries = np.diff(model.table_start)[model.table_of[model.arities > 2]].sum()
    shifts = model.sizes[model.scope_vars].sum()
    return float(model.values.nbytes + 200 * len(model.scope_vars) + 32 * shifts + 30 * listed_entries)


def _first_assignment(problem: Problem) -> None:
    """Something to show if time runs out; a greedy one where presolve alone may take seconds."""
    problem.offer(np.zeros(problem.model.variable_count, np.int64))
    if problem.model.variable_count > _HUGE:
        from mapsolve.engines.annealing import anneal

        next(anneal(problem, problem.limits.seed))


def _head_start(model: FlatModel) -> float:
    """Work for which local search waits, as ascent alone proves many models in a few sweeps."""
    return 1e6 + 20 * model.entry_count


def _add_general_engines(scheduler: Scheduler, problem: Problem) -> None:
    from mapsolve.engines.annealing import anneal
    from mapsolve.engines.neighbourhoods import search_neighbourhoods
    from mapsolve.strategy.refinement import Refinement

    seed, delay = problem.limits.seed, _head_start(problem.model)
    Refinement(scheduler, problem)
    scheduler.add(eliminate_when_due(problem), problem, 1, 1)
    scheduler.add(anneal(problem, seed), problem, 1, 0.15, delay)
    scheduler.add(search_neighbourhoods(problem, seed), problem, 1, 0.15, delay)
