"""Seeded binary pairwise models, and a way to run one engine by itself."""

import numpy as np
from oracle import Case

from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker


def binary_case(seed, *, attractive, outlier=None):
    """By the seed also ties, zeros and repeated scopes. An attractive one has random states flipped."""
    rng = np.random.default_rng(seed)
    count, zeros, ties = int(rng.integers(2, 11)), rng.choice([0, 0, 0.05, 0.2]), rng.random() < 0.4
    flipped = rng.random(count) < rng.choice([0, 0.5])

    def draw(*shape):
        table = rng.integers(-2, 3, shape).astype(float) if ties else rng.normal(size=shape)
        if outlier:
            table = np.where(rng.random(shape) < 0.15, outlier, table)
        return np.where(rng.random(shape) < zeros, -np.inf, table)

    factors = [([variable], draw(2)) for variable in rng.integers(count, size=count).tolist()]
    for _ in range(int(rng.integers(3 * count))):
        scope, table = rng.permutation(count)[:2].tolist(), draw(2, 2)
        if attractive:
            table = table[::-1] if table[0, 0] + table[1, 1] < table[0, 1] + table[1, 0] else table
            table = np.flip(table, [axis for axis in (0, 1) if flipped[scope[axis]]])
        factors.append((scope, table))
    return Case([2] * count, factors)


def tracker_of(case):
    return Tracker(case.model, case.evidence, Limits())
