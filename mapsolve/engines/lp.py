"""The integer program's linear relaxation, solved by SciPy.

SciPy cannot be interrupted, so a large program goes to a child process.
"""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from mapsolve.engines.child import call_in_child
from mapsolve.kernels.cuts.rounding import Rounder
from mapsolve.relaxation.program import INTEGRALITY, Costs, Program, Solution
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.structure.orders import sweep_order
from mapsolve.support.arrays import Floats

BYTES_PER_COLUMN = 1200
_MOST_NONZEROS_IN_PROCESS = 30_000
_RESTARTS, _DEAD_ENDS = 50, 100
_SOLVED, _INFEASIBLE = 0, 2

Answer = tuple[int, Floats, Floats]


def solve_by_linprog(problem: Problem, program: Program) -> Solution | None:
    """Report the bound and a rounded assignment. `program` may differ from the problem by a constant per factor."""
    found: list[Solution] = []

    def attempt(costs: Costs) -> Floats | None:
        status, values, duals = _run(costs.values, program, problem.limits)
        if status == _INFEASIBLE:
            problem.tighten(-math.inf)
        if status != _SOLVED:
            return None
        found.append(program.solution(values, duals / costs.scale))
        return values

    program.minimise(attempt)
    if not found:
        return None
    problem.tighten(problem.model.ceiling - found[-1].loss)
    offer_rounding(problem, program, found[-1])
    return found[-1]


def offer_rounding(problem: Problem, program: Program, solution: Solution) -> None:
    """Fix the integral variables, then the others along a sweep, preferring heavy columns that lose little."""
    fractional = program.fractional(solution.values)
    if not len(fractional):
        problem.offer(program.likeliest(solution.values))
        return
    order = sweep_order(program.model)
    order = order[np.argsort(np.isin(order, fractional), kind="stable")]
    scores = np.log(solution.values.clip(INTEGRALITY)) - program.reduced_loss(solution.duals)
    rounder, blame = Rounder(program, scores, problem.limits.stop), np.zeros(len(order), np.int64)
    for _ in range(_RESTARTS):
        # After a failure, the variables that met dead ends go first.
        if (states := rounder.round(order[np.argsort(-blame[order], kind="stable")], blame, _DEAD_ENDS)) is not None:
            problem.offer(program.decomposition.undo(states))
            return


def _run(costs: Floats, program: Program, limits: Limits) -> Answer:
    # The solver's own limit, which is all that ends it in this process, comes later than ours.
    job = costs, program.matrix, program.rhs, program.upper, max(0, limits.deadline - time.monotonic()) + 0.1
    if program.matrix.nnz <= _MOST_NONZEROS_IN_PROCESS:
        return _linprog(job)
    return call_in_child("the LP solver", _linprog, job, limits.stop)


def _linprog(job: tuple[Floats, Any, Floats, Floats, float]) -> Answer:
    from scipy.optimize import linprog

    costs, matrix, rhs, upper, seconds = job
    # The rows are independent already, and on large tables presolve takes twice as long as the solve.
    options: Any = {"time_limit": seconds, "presolve": False}
    bounds: Any = np.column_stack([np.zeros(len(upper)), upper])
    result: Any = linprog(costs, A_eq=matrix, b_eq=rhs, bounds=bounds, method="highs-ds", options=options)
    return result.status, result.x, result.eqlin.marginals
