"""Local search for marginal MAP: solve some nearby query variables exactly, with the others held."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.runtime.marginal import MarginalProblem, sum_then_maximise
from mapsolve.runtime.problem import Steps
from mapsolve.structure.orders import best_plan
from mapsolve.support.arrays import Floats, Ints, Mask

_FIRST_SIZE = 12  # Variables freed in a move. It grows while that is affordable.
_FIRST_WORK, _MOVE_SUMS = 2e5, 4  # A move may cost this much, plus so many times the scoring of an assignment.
_PLANNING_CALLS = 4  # Finding a move's order takes about as long as so many restrictions.


def improve_query(problem: MarginalProblem) -> Steps:
    """Descend from the best assignment by ever dearer moves, and in between for as long from what others suggest."""
    rng = np.random.default_rng(problem.limits.seed)
    most_work = cheap = _FIRST_WORK + _MOVE_SUMS * problem.sum_plan.work
    while len(problem.query) and problem.states is not None:
        owed = yield from _descend(problem, problem.states, most_work, rng)
        while owed > 0 and (start := problem.suggestion) is not None:
            problem.suggestion = None
            owed -= yield from _descend(problem, start, cheap, rng)
        most_work *= 2


def _descend(
    problem: MarginalProblem, states: Ints, most_work: float, rng: np.random.Generator
) -> Generator[float, None, float]:
    """Move around the variable that has waited longest, until each has been freed in vain. Returns the work.

    A descent from the best assignment follows it when another engine finds a better one.
    """
    count, follows, value = len(states), states is problem.states, problem.score(states)
    size, spent, freed_at, in_vain = _FIRST_SIZE, 0.0, rng.random(count), np.zeros(count, bool)
    while not in_vain.all():
        if follows and problem.states is not None and problem.value > value + problem.slack:
            in_vain &= problem.states == states
            value, states = problem.value, problem.states
        freed = _nearest(problem, int(np.where(in_vain, np.inf, freed_at).argmin()), size, freed_at)
        move, work = _best_move(problem, states, freed, most_work)
        if better := move is not None and move[0] > value + problem.slack:
            value, states = move or (value, states)
            if value > problem.value:
                problem.offer(states)
        if move or size == 1:
            freed_at[freed], in_vain[freed] = freed_at.max() + rng.random(len(freed)), not better
        size, spent = min(size + 1, count) if move else max(1, 4 * size // 5), spent + work
        yield work
    return spent


def _nearest(problem: MarginalProblem, centre: int, size: int, ties: Floats) -> Ints:
    """The places in the query of the variables that lie fewest factors from the one at this place."""
    model, query = problem.model, problem.query
    reached: Mask = np.arange(model.variable_count) == query[centre]
    nearness = reached[query].astype(np.int64)
    while reached[query].sum() < size:
        before, touched = reached.sum(), np.logical_or.reduceat(reached[model.scope_vars], model.scope_start[:-1])
        reached[model.scope_vars[np.repeat(touched, model.arities)]] = True
        nearness += reached[query]
        if reached.sum() == before:
            break
    return np.lexsort((ties, -nearness))[:size]


def _best_move(
    problem: MarginalProblem, states: Ints, freed: Ints, most_work: float
) -> tuple[tuple[float, Ints] | None, float]:
    """The best value and states with these places freed, or None if finding them is too dear; and the work."""
    limits, held = problem.limits, np.delete(np.arange(len(states)), freed)
    part = Restriction(problem.model, fixing(problem.model, problem.query[held], states[held]))
    maximised = problem.maximised[part.free_variables]
    plan = best_plan(part.model, maximised.astype(np.int64), most_work=most_work, stop=limits.stop)
    work = _PLANNING_CALLS * problem.call_work
    if plan.work > most_work or not limits.memory.allows(plan.memory()):
        return None, work
    moved = states.copy()
    value, moved[np.sort(freed)] = sum_then_maximise(plan, maximised)
    return (value, moved), work + 2 * plan.work
