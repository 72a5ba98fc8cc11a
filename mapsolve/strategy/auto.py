"""The default method: which engines a model gets, and their shares of the processor."""

import numpy as np

from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Problem
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import (
    eliminate_if_cheap,
    eliminate_when_due,
    fixed_by_roof_duality,
    independent_parts,
    simplified,
    with_implied_factors,
    with_small_weights_applied,
    with_structure,
)
from mapsolve.support.errors import LimitError


def solve_automatically(problem: Problem) -> None:
    solve_directly(problem)
    solve_by_engines(problem)


def solve_directly(problem: Problem) -> None:
    """Try the methods that end in one pass, or decline: a cheap elimination, and a maximum flow."""
    problem = with_small_weights_applied(problem)
    model = problem.model
    could_be_a_forest = len(model.scope_vars) - model.factor_count < model.variable_count
    if (could_be_a_forest and model.is_plain) or model.entry_count < problem.tuning.tiny_entries:
        eliminate_if_cheap(problem)
    if not problem.finished and is_binary_pairwise(problem.model):
        from mapsolve.engines.flow import solve_by_flow

        solve_by_flow(problem)


def solve_by_engines(problem: Problem) -> None:
    """Engines are imported where they are chosen, since a small model is solved sooner than they all load."""
    if problem.finished:
        return
    from mapsolve.strategy.labelling import before_general_engines

    before_general_engines(problem, _solve_by_general_engines)


def _solve_by_general_engines(problem: Problem) -> None:
    from mapsolve.strategy.labelling import add_expansion
    from mapsolve.strategy.logic import Logic
    from mapsolve.strategy.specialists import add_beside_tables, cover_alone, try_covering_first

    model, scheduler = problem.model, Scheduler(problem, problem.limits.threads)
    binary = is_binary_pairwise(model)
    problem.limits.memory.require(_least_bytes(model), "the solver", "raise the limit")
    with problem.limits.statistics.running("greedy"):
        offer_greedy(problem)
    whole, problem = problem, in_whole_steps(problem)
    covered = try_covering_first(scheduler, problem)
    if problem.finished:
        return
    logic = Logic(scheduler, problem)
    # Among pairs of two-state variables a packing is likely, and its own search is the quicker.
    if packing_first := logic.is_logical and binary:
        _add_packing(scheduler, problem, 0)
    logic.start()
    if problem.finished:
        return
    from mapsolve.strategy.quadratic import add_quadratic_engines, is_sparse

    with problem.limits.statistics.running("presolve"):
        if not packing_first:
            _add_packing(scheduler, problem, _head_start(whole))
        if binary and is_sparse(model, problem.tuning):
            problem = fixed_by_roof_duality(problem)
        try:
            structured = with_structure(problem)
        except LimitError:
            cover_alone(problem)
            if problem.finished:
                return
            raise
        if problem.certified and model.kinds is not None:
            add_beside_tables(scheduler, problem, covering=not covered)
        for part in independent_parts(simplified(structured, problem.tuning.pairwise_bits if binary else None)):
            eliminate_if_cheap(part)
            if not part.finished:
                _add_general_engines(scheduler, part, covering=not covered)
                logic.add_part(part)
                add_quadratic_engines(scheduler, part)
    if not binary and not problem.finished:
        add_expansion(scheduler, whole, _head_start(whole))
    scheduler.run()


def _least_bytes(model: FlatModel) -> float:
    """About what one presolved copy and one dual take. Whatever needs more is skipped if it does not fit."""
    lengths = np.diff(model.table_start)[model.table_of]
    listed_entries = lengths[(model.arities > 2) & (model.factor_kinds == TABLE)].sum()
    values = model.values.nbytes if model.weights is None else 8 * lengths.sum()
    shifts = model.sizes[model.scope_vars].sum()
    return float(values + 200 * len(model.scope_vars) + 32 * shifts + 30 * listed_entries)


def offer_greedy(problem: Problem) -> None:
    """Something to show if time runs out."""
    from mapsolve.kernels.local.greedy import Greedy

    problem.offer(Greedy(problem.model, problem.limits.stop).choose(problem.tuning.greedy_passes))


def _head_start(problem: Problem) -> float:
    return problem.tuning.head_start + problem.tuning.head_start_passes * problem.model.entry_count


def _add_packing(scheduler: Scheduler, problem: Problem, delay: float) -> None:
    from mapsolve.strategy.packings import pack_when_possible

    scheduler.add(pack_when_possible(scheduler, problem), problem, 1, 1, delay, engine="packing")


def _add_general_engines(scheduler: Scheduler, problem: Problem, *, covering: bool) -> None:
    from mapsolve.strategy.heuristics import start_heuristics
    from mapsolve.strategy.refinement import Refinement
    from mapsolve.strategy.specialists import add_specialists

    add_specialists(scheduler, tightened := with_implied_factors(problem), covering=covering)
    Refinement(scheduler, tightened)
    scheduler.add(eliminate_when_due(problem), problem, 1, 1, engine="elimination")
    heuristics = start_heuristics(scheduler, problem)
    scheduler.add(heuristics, problem, 1, 1, _head_start(problem), engine="heuristics", heuristic=True)
