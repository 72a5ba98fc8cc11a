"""Simulated annealing in ever longer runs, each crossed with the best assignment so far."""

from __future__ import annotations

import numpy as np

from mapsolve.engines.neighbourhoods import cross
from mapsolve.kernels.local.annealing import Annealing
from mapsolve.model.flat import FlatModel
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.randomness import SeededRandom

_LONGEST_SLICE = 2e8
_LONGEST_RUN = 5000


def _softened(model: FlatModel) -> FlatModel:
    """Forbidden entries become a penalty that a move can cross, but that no single move's gain is likely to repay."""
    least, greatest, has_zeros = model.ranges
    if not has_zeros:
        return model
    penalty = 2 * float((greatest - least).max()) or 1.0
    floors = np.repeat(np.where(least < np.inf, least, 0) - penalty, np.diff(model.table_start))
    return model.with_values(np.maximum(model.values, floors), model.constant)


def anneal(problem: Problem, seed: int) -> Steps:
    """Temperatures are drawn around what moves from a local optimum lose, so they suit any scale."""
    model, stop, rng = problem.model, problem.limits.stop, SeededRandom(seed)
    kernel = Annealing(_softened(model), stop, seed)
    sweeps, counted, losses = 0.0, 0.0, np.ones(1)
    while True:
        best = problem.best_states()
        states = best
        if states is None or (sweeps and rng.random() < 0.5):
            states = (rng.uniforms(model.variable_count) * model.sizes).astype(np.int64)
        hottest = losses[int(len(losses) * rng.random() * 0.8)] * 2 ** rng.uniform(-2, 1)
        # Many short runs find a narrow best basin sooner than one long run does, and the reverse holds for a wide one.
        runs = 1 if rng.random() < 0.6 else int(1 + (sweeps / 20) ** rng.random())
        states = kernel.anneal(states, hottest * np.linspace(1, 0.1, int(sweeps / runs)), runs)
        problem.offer(states)
        work, counted = kernel.work - counted + 100_000, kernel.work
        if best is not None and not np.array_equal(best, states):
            crossed, crossing_work = cross(model, best, states, rng, stop)
            problem.offer(crossed)
            work += crossing_work
        found = np.sort(kernel.losses())
        losses = found[found > 1e-9 * found[-1]] if found[-1] > 0 else losses
        if work < _LONGEST_SLICE:
            sweeps = min(_LONGEST_RUN, sweeps * 1.15 + 4)
        yield work
