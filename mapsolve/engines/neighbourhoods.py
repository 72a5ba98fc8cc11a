"""Better assignments from re-optimising most of the variables exactly, by elimination, while the rest are held."""

from __future__ import annotations

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.kernels.base import Stop
from mapsolve.kernels.elimination.ordering import Greedy
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Ints
from mapsolve.support.randomness import SeededRandom

_MOST_BITS, _CROSSING_BITS = 16, 10


def _reoptimise(model: FlatModel, states: Ints, bits: float, rng: SeededRandom, stop: Stop) -> tuple[Ints, float]:
    """The best assignment that agrees with `states` on a random set of variables, and the work that it took.

    The set is just large enough for buckets of 2^`bits` entries, and favours variables with many factors.
    """
    degrees = np.diff(model.uses[0])
    to_hold = np.argsort(-np.log(rng.uniforms(model.variable_count)) / (degrees + 1))
    order = Greedy(model, stop, rng.getrandbits(31)).neighbourhood(to_hold, bits)
    held = np.ones(model.variable_count, bool)
    held[order] = False
    restriction = Restriction(model, fixing(model, np.flatnonzero(held), states[held]), stop=stop)
    plan = Plan(restriction.model, np.searchsorted(restriction.free_variables, order), stop)
    improved = restriction.undo(Elimination(plan).undo(np.empty(0, np.int64)))
    return improved, 200_000 + plan.work + 150 * len(model.scope_vars) + 500 * model.variable_count


def cross(model: FlatModel, first: Ints, second: Ints, rng: SeededRandom, stop: Stop) -> tuple[Ints, float]:
    """An assignment at least as good as the first, with each state from one of the two."""
    live = np.zeros(model.state_start[-1], bool)
    live[model.state_start[:-1] + first] = live[model.state_start[:-1] + second] = True
    choices = Restriction(model, live, most_entries=2**_CROSSING_BITS, weighted=False, stop=stop)
    if not choices.model.is_plain:
        return first, 100_000 + 30 * len(model.scope_vars)
    states, work = _reoptimise(choices.model, choices.project(first), _CROSSING_BITS, rng, stop)
    return choices.undo(states), work + 30 * len(model.scope_vars)


def search_neighbourhoods(problem: Problem, seed: int) -> Steps:
    """Neighbourhoods widen while they bring nothing. Equal moves are kept, which crosses plateaus.

    A suggestion is repaired, then crossed with the best assignment: a relaxation sees moves too large for any
    neighbourhood.
    """
    model, stop, rng = problem.model, problem.limits.stop, SeededRandom(seed)
    least_bits = min(_MOST_BITS, 4 + 2 * np.log2(model.sizes.mean()))
    bits, states, value = least_bits, None, -np.inf
    while True:
        best = problem.best_states()
        if best is None:
            yield Pause(1e6)
            continue
        if (suggestion := problem.suggestion) is not None:
            problem.suggestion = None
            repaired, repair_work = _reoptimise(model, suggestion, least_bits, rng, stop)
            crossed, work = cross(model, best, repaired, rng, stop)
            problem.offer(crossed)
            yield repair_work + work
        if states is None or problem.value > value:
            value, states = problem.value, problem.states
        assert states is not None
        states, work = _reoptimise(model, states, bits, rng, stop)
        if problem.offer(states):
            value = problem.value
        else:
            bits = (
                bits + 0.5 if bits < _MOST_BITS and problem.limits.memory.allows(2**bits * len(states)) else least_bits
            )
        yield work
