"""Max-product variable elimination."""

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.model.certificate import LEAF, proof_of
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.structure.orders import Plan, best_plan, require_planning
from mapsolve.support.arrays import Ints


def solve_by_plan(problem: Problem, plan: Plan) -> None:
    with problem.limits.statistics.running("elimination"):
        problem.offer((elimination := Elimination(plan)).undo(np.empty(0, np.int64)))
        problem.tighten(problem.value, proof_of(*elimination.steps(), LEAF) if problem.certified else None)


def solve_by_elimination(problem: Problem, order: Ints | None = None) -> None:
    """Eliminate in the given order or the best one found, unless its tables would not fit."""
    limits = problem.limits
    if not problem.model.is_plain:
        from mapsolve.model.decomposition import Decomposition

        problem = Reduced(problem, decomposition := Decomposition(problem.model, limits.memory))
        order = None if order is None else np.append(order, np.arange(len(order), decomposition.model.variable_count))
    model = problem.model
    require_planning(model, limits.memory)
    plan = best_plan(model, stop=limits.stop) if order is None else Plan(model, order, limits.stop)
    if not limits.stop.raised:
        job = f"elimination (induced width {'' if plan.kernel.planned else 'at least '}{plan.width})"
        limits.memory.require(plan.memory(), job, "use the method auto instead")
        solve_by_plan(problem, plan)
