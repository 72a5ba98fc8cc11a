"""Better assignments from holding part of the best one, and solving for the rest by cores."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator

import numpy as np

from mapsolve.engines.logic.cores import CoreSearch
from mapsolve.kernels.presolve.pruning import Pruning
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.relaxation.nogoods import as_nogoods
from mapsolve.runtime.problem import Pause, Problem, Reduced, Steps
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.randomness import SeededRandom

_FIRST_SHARE = 0.3  # Of the variables that could be held, those that are set free.
_WIDER, _NARROWER = 1.1, 0.85  # After a search that ended, and after one that ran out of work.
_FIRST_BUDGET, _BUDGET_PER_SLOT = 8e6, 1000  # Work per search.
_BUDGET_GROWTH = 1.02  # After each search that found nothing.
_OVERHEAD, _PER_SLOT, _PER_ENTRY = 1.5e6, 60, 3  # Work of setting a search up.

# From the best assignment, a rank per variable from 0 to 1. The lowest are set free.
Neighbourhood = Callable[[Ints], Floats]


def neighbourhoods(model: FlatModel, rng: SeededRandom) -> list[Neighbourhood]:
    def among_choices(states: Ints) -> Floats:
        """Of two states the usual one says that nothing was chosen, and holding those would leave no room."""
        return np.where((model.sizes > 2) | (states == (states.mean() < 0.5)), rng.uniforms(len(states)), 0)

    def among_wishes(states: Ints) -> Floats:
        """Only variables are held that avoid a cost of their own."""
        return np.where(priced & (costs[starts + states] == 0), rng.uniforms(len(states)), 0)

    def by_state(states: Ints) -> Floats:
        """Variables with the same or nearby states go together: colour classes, or a window of time."""
        count, centre = model.counts.largest_size, states[rng.randrange(len(states))]
        return rng.uniforms(count)[states] if rng.random() < 0.5 else np.abs(states - centre) / count

    if model.counts.largest_size > 2:
        return [among_choices, by_state]
    starts, costs = model.state_start[:-1], as_nogoods(model.select(np.flatnonzero(model.arities == 1))).unary
    priced = np.maximum.reduceat(costs, starts) > 0
    return [among_choices, among_wishes] if priced.any() else [among_choices]


class _Part(Reduced):
    """Some variables of a problem, the others being held. An assignment as good as `level` is of interest too, as a
    search must cross plateaus. Bounds say nothing of the assignments that are left out."""

    def __init__(self, problem: Problem, states: Ints, held: Ints) -> None:
        model, stop = problem.model, problem.limits.stop
        Pruning(model, live := fixing(model, held, states[held]), stop).run(0, 0)
        super().__init__(problem, Restriction(model, live, stop=stop), discarded=math.inf)
        self.level = problem.value - self.slack

    @property
    def cutoff(self) -> float:
        return max(self.level, self.value + self.slack)


def repair(problem: Problem, neighbourhood: Neighbourhood) -> Steps:
    """The share that is set free settles where about a third of the searches run out of work."""
    model, share, budget = problem.model, _FIRST_SHARE, _FIRST_BUDGET
    while (best := problem.best_states()) is None:
        yield Pause(budget)
    states = best
    while not problem.finished:
        part = _Part(problem, states, np.flatnonzero(neighbourhood(states) > share))
        yield _OVERHEAD + _PER_SLOT * len(model.scope_vars) + _PER_ENTRY * model.entry_count
        ended = not part.model.factor_count or (yield from _search(part, budget))
        share = min(1, share * (_WIDER if ended else _NARROWER))
        if (latest := problem.best_states()) is not None and latest is not best:
            states = best = latest
            continue
        budget *= _BUDGET_GROWTH
        if part.states is not None and part.value > part.level:
            states = part.reduction.undo(part.states)


def _search(part: Problem, budget: float) -> Generator[float, None, bool]:
    """Whether the search ended within its budget."""
    if part.model.ceiling > part.cutoff:
        search = CoreSearch(part)
        last = search.sat.work + budget + _BUDGET_PER_SLOT * len(part.model.scope_vars)
        for work in search.run():
            yield work
            if search.sat.work > last or part.finished:
                return part.finished
    return True
