"""Cycle inequalities as rows of a program, on the splits of one state from a variable's others."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mapsolve.kernels.base import Stop
from mapsolve.relaxation.cycles import CycleFinder
from mapsolve.relaxation.program import INTEGRALITY, Program
from mapsolve.support.arrays import Floats, Ints


class Cuts(NamedTuple):
    """`rows @ mu <= limits`. Row c is a cycle through the pairs of variables `edges[start[c]:start[c + 1]]`."""

    rows: sparse.csr_array
    limits: Floats
    start: Ints
    edges: Ints


def _pairs(program: Program) -> tuple[Ints, Ints]:
    """Each pair of variables that share a factor, and the smallest such factor."""
    model, found = program.model, [np.empty((0, 3), np.int64)]
    for first, second in itertools.combinations(range(model.arities.max(initial=0)), 2):
        factors = np.flatnonzero(model.arities > second)
        ends = np.sort(model.scope_vars[model.scope_start[factors, None] + np.array([first, second])])
        found.append(np.column_stack([ends, factors]))
    listed = np.concatenate(found)
    listed = listed[np.argsort(program.lengths[listed[:, 2]], kind="stable")]
    listed = listed[np.unique(listed[:, 0] * model.variable_count + listed[:, 1], return_index=True)[1]]
    return listed[:, :2], listed[:, 2]


class SplitGraph:
    """A node per state (one per binary variable), and edges between the nodes of variables that share a factor."""

    def __init__(self, program: Program, stop: Stop | None = None) -> None:
        model = program.model
        pairs, factors = _pairs(program)
        joint, row_start = program.marginals(factors, 2 * np.arange(len(pairs) + 1), pairs.ravel(), stop)
        pairs = np.repeat(pairs, np.diff(row_start), axis=0)
        within = np.arange(len(pairs)) - np.repeat(row_start[:-1], np.diff(row_start))
        states = np.column_stack(np.divmod(within, model.sizes[pairs[:, 1]]))
        kept = np.flatnonzero(((states > 0) | (model.sizes[pairs] > 2)).all(axis=1))
        self.pairs, self.ends = pairs[kept], (model.state_start[pairs] + states)[kept]
        self.single, self.joint = program.indicators, joint[kept]
        self.finder = CycleFinder(int(model.state_start[-1]), self.ends, stop)

    def violated(self, values: Floats) -> Cuts | None:
        """Some inequalities that the point violates, or None if it meets them all."""
        weights = self.single @ values
        differ = weights[self.ends].sum(axis=1) - 2 * (self.joint @ values)
        # A cycle through a decided node is a path, on which local agreement is enough.
        undecided = np.flatnonzero(np.abs(weights - 0.5) < 0.5 - INTEGRALITY)
        cycles = self.finder.violated(1 - 2 * differ, undecided, least=INTEGRALITY / 10)
        if not len(cycles.terms):
            return None
        edges, signs, count = cycles.edges, cycles.signs.astype(float), len(cycles.limits)
        # The sum of sign * (1 - 2 * differ) is at most the length less two.
        on_edges = sparse.csr_array((2 * signs, edges, cycles.start), (count, len(self.ends)))
        on_nodes = (np.repeat(-signs, 2), self.ends[edges].ravel(), 2 * cycles.start)
        rows = on_edges @ self.joint + sparse.csr_array(on_nodes, (count, len(weights))) @ self.single
        limits = (cycles.limits - np.add.reduceat(signs, cycles.start[:-1])) / 2
        return Cuts(rows, limits, cycles.start, self.pairs[edges])
