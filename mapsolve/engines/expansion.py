"""Expansion moves, which find good assignments of Potts models and of others with metric tables."""

import itertools
import math

import numpy as np

from mapsolve.kernels.flow.expansion import Expansion
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.roof import fits_network, network_bytes
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.support.arrays import Floats, Ints

_SAMPLED_TABLES = 16
_SAMPLED_LABELS = 24
_IDLE_WORK = 1e6


def suits_expansion(model: FlatModel) -> bool:
    """Whether the model is pairwise and most of a small sample of its tables are metric.

    A sample is enough, as moves are safe on any table. State i must mean the same label at every variable, so ask
    this before single states are dropped.
    """
    if not fits_network(model):
        return False
    pairs = np.flatnonzero(model.arities == 2)
    allowed_misses = min(len(pairs), _SAMPLED_TABLES) // 4
    misses = (factor for factor in _spread(pairs, _SAMPLED_TABLES) if not _is_metric(model.table(factor)))
    return len(pairs) > 0 and next(itertools.islice(misses, allowed_misses, None), None) is None


def _spread(items: Ints, most: int) -> Ints:
    return items[:: len(items) // most + 1]


def _is_metric(table: Floats) -> bool:
    """Whether t[a, b] + t[c, c] >= t[a, c] + t[c, b]: the triangle inequality, unmoved by terms of one variable."""
    if table.shape[0] != table.shape[1]:
        return False
    labels = _spread(np.arange(len(table)), _SAMPLED_LABELS)
    table = table[np.ix_(labels, labels)]
    direct, detour = table[:, :, None] + table.diagonal(), table[:, None, :] + table.T
    noise = 1e-9 * np.abs(table[np.isfinite(table)]).max(initial=0)
    return bool(np.isfinite(table.diagonal()).all() and (direct >= detour - noise).all())


def expand_labels(problem: Problem, *, waiting: bool = True) -> Steps:
    """Expand each label in turn on the best assignment, whoever found it, until none helps.

    If `waiting`, it then idles until another engine does better: moves gain most on what a dual rounds to.
    Any pairwise model is safe, but only one that `suits_expansion` is worth the time: a move costs a maximum flow.
    """
    model = problem.model
    if not (fits_network(model) and problem.limits.memory.allows(network_bytes(model))):
        return
    states, value = np.zeros(model.variable_count, np.int64), -math.inf
    moves = Expansion(model, _penalty(model), problem.limits.stop)
    label_count = int(model.sizes.max(initial=1))
    problem.offer(states)
    label = settled = 0
    while settled < label_count or waiting:
        if problem.value > value and problem.states is not None:
            value, states, settled = problem.value, problem.states.copy(), 0
        if settled < label_count:
            if moves.expand(states, label) and problem.offer(states):
                value, settled = problem.value, 0
            label, settled = (label + 1) % label_count, settled + 1
        yield 60 * model.factor_count + 50_000 if settled < label_count else Pause(_IDLE_WORK)


def _penalty(model: FlatModel) -> float:
    """A stand-in for a forbidden entry that is worse than any choice among the allowed ones."""
    least, greatest, _ = model.ranges
    return float(least.min(initial=0) - 2 * np.maximum(greatest - least, 0)[model.table_of].sum() - 1)
