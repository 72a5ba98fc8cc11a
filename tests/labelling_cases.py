"""Small labelling problems on any graph, with an oracle that shares no code with the solver."""

import itertools

import numpy as np

import mapsolve
from mapsolve.engines.labelling import LabelAscent
from mapsolve.relaxation.labelling import LabelDual
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.structure.labelling import as_labelling


def distance_table(labels, power, cap=np.inf):
    steps = np.arange(labels)
    return -np.minimum(np.abs(steps[:, None] - steps) ** float(power), cap)


def grid_pairs(*shape, diagonals=False):
    index = np.arange(np.prod(shape)).reshape(shape)
    sides = [(np.delete(index, -1, axis), np.delete(index, 0, axis)) for axis in range(len(shape))]
    sides += [(index[:-1, :-1], index[1:, 1:]), (index[:-1, 1:], index[1:, :-1])] if diagonals else []
    return np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in sides])


class Picture:
    """`groups` lists pairs, their shared table and their weights."""

    def __init__(self, scores, groups):
        self.scores, self.groups, self.model = scores, groups, mapsolve.FactorGraph()
        nodes = self.model.add_variables(*scores.shape)
        self.model.add_factors(nodes[:, None], scores, log=True)
        for pairs, table, weights in groups:
            self.model.add_factors(pairs, table, log=True, weights=weights)

    def values(self, rows):
        total = self.scores[np.arange(len(self.scores)), rows].sum(axis=-1)
        for pairs, table, weights in self.groups:
            total = total + (table[rows[..., pairs[:, 0]], rows[..., pairs[:, 1]]] * weights).sum(axis=-1)
        return total

    def assignments(self):
        return np.array(list(itertools.product(range(self.scores.shape[1]), repeat=len(self.scores))))

    def optimum(self):
        return self.values(self.assignments()).max()

    def start(self, threads=1):
        tracker = Tracker(self.model, {}, Limits(threads=threads))
        return tracker, as_labelling(tracker.model)

    def ascent(self, sweeps, threads=1):
        tracker, labelling = self.start(threads)
        ascent = LabelAscent(tracker, labelling, LabelDual(labelling, threads, tracker.limits.stop))
        list(ascent.climb(sweeps))
        return ascent


def random_picture(seed, nodes=6, labels=4, pairs=None):
    """By the seed it has whole values, forbidden labels, weights of either sign, or a scale beyond single precision."""
    rng = np.random.default_rng(seed)
    whole, scale = rng.random() < 0.4, rng.choice([1, 1, 1, 1e-60, 1e3])
    if pairs is None:
        pairs = np.array([rng.permutation(nodes)[:2] for _ in range(2 * nodes)])
    scores = rng.integers(-4, 4, (nodes, labels)).astype(float) if whole else 2 * rng.normal(size=(nodes, labels))
    scores[:, 1:][rng.random((nodes, labels - 1)) < rng.choice([0, 0.2])] = rng.choice([-np.inf, -1e20])
    tables = [distance_table(labels, *shape) for shape in [(1, 1), (1, 2), (2, 5), (2,)]]
    tables += [-distance_table(labels, 1, 1), rng.integers(-3, 3, (labels, labels)).astype(float)]
    groups = []
    for part in np.array_split(pairs, rng.integers(1, 3)):
        weights = rng.integers(rng.choice([-1, 1, 1]), 4, len(part)) if whole else rng.uniform(0.1, 2, len(part))
        groups.append((part, scale * tables[rng.integers(len(tables))], weights))
    return Picture(scale * scores, groups)


def noisy_picture(seed, pairs, labels, table, *, whole=False):
    """Blocks of one label seen through noise, with a weight for each pair."""
    rng, nodes = np.random.default_rng(seed), pairs.max() + 1
    seen = rng.integers(labels, size=nodes)[np.arange(nodes) // 7] + rng.normal(0, labels / 5, nodes)
    scores, weights = (
        -np.minimum(np.abs(seen[:, None] - np.arange(labels)), labels / 3),
        rng.uniform(0.3, 1, len(pairs)),
    )
    if whole:
        scores, weights = np.rint(10 * scores), np.rint(10 * weights)
    return Picture(scores, [(pairs, table, weights)])
