"""Better assignments from searching a connected region of variables by branch and bound, while the rest are held."""

from __future__ import annotations

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.kernels.search.depth_first import Search
from mapsolve.model.flat import FlatModel
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.support.arrays import Ints, Mask
from mapsolve.support.randomness import SeededRandom

_FIRST_SIZE = 8.0  # Variables.
_WIDER, _NARROWER = 1.08, 0.85  # After a region has been exhausted in vain, and after one has proved too hard.
_BACKTRACKS, _MOST_WORK = 40, 5e7
_ROUNDS = 30  # Of growing a region, which may be cut off from the rest.
_OVERHEAD, _FACTOR_WORK, _SETUP_WORK = 200_000, 40, 10  # Work in Python: per region, per factor, and once per entry.


def _region(model: FlatModel, states: Ints, size: float, rng: SeededRandom) -> Mask:
    """Grown at random from a factor that loses much."""
    losses = (model.per_factor(model.ranges.greatest) - model.selected(states)).clip(0, 1e100).cumsum()
    slots = np.array([model.scope_start[min(len(losses) - 1, np.searchsorted(losses, rng.random() * losses[-1]))]])
    inside, (use_start, use_factor, _) = np.zeros(model.variable_count, bool), model.uses
    for _ in range(_ROUNDS):
        inside[model.scope_vars[slots]] = True
        if len(members := np.flatnonzero(inside)) >= size:
            break
        draws = rng.uniforms(3 * int(min(2 * len(members), size - len(members) + 1))).reshape(3, -1)
        sources = members[(draws[0] * len(members)).astype(np.int64)]
        uses = use_start[sources] + draws[1] * (use_start[sources + 1] - use_start[sources])
        factors = use_factor[uses.astype(np.int64)]
        slots = (model.scope_start[factors] + draws[2] * model.arities[factors]).astype(np.int64)
    return inside


def search_subproblems(problem: Problem, seed: int) -> Steps:
    """A region's size settles where about a third of them are too hard for a short search."""
    model, rng, size = problem.model, SeededRandom(seed), _FIRST_SIZE
    ascent = DualAscent(problem, direct=True)
    kernel = Search(ascent.dual, ascent.bound, ascent.can_shift_tables, problem.limits.stop)
    yield ascent.kernel.work + _SETUP_WORK * model.entry_count
    while True:
        if (states := problem.best_states()) is None:
            yield Pause(1e7)
            continue
        held, before = (model.state_start[:-1] + states)[~_region(model, states, size, rng)], kernel.work
        held = held[ascent.dual.state[held] > -np.inf]
        best, _, left = kernel.explore(held, problem.cutoff, problem.slack / 2, _BACKTRACKS, _MOST_WORK)
        if best is not None:
            problem.offer(best)
        else:
            size = max(2.0, min(model.variable_count, size * (_NARROWER if left else _WIDER)))
        yield kernel.work - before + _OVERHEAD + _FACTOR_WORK * model.factor_count
