"""Cycle inequalities as rows of a program, on the splits of one state from a variable's others."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mapsolve.kernels.base import Stop
from mapsolve.relaxation.cycles import CycleFinder, Cycles
from mapsolve.relaxation.program import INTEGRALITY, Program
from mapsolve.support.arrays import Floats, Ints, starts_of


class Cuts(NamedTuple):
    """`rows @ mu <= limits`. Row c is a cycle through the pairs of variables `edges[start[c]:start[c + 1]]`."""

    rows: sparse.csr_array
    limits: Floats
    start: Ints
    edges: Ints


def stacked(cuts: Sequence[Cuts]) -> tuple[sparse.csr_array, Floats] | None:
    """The rows and the limits of several rounds of cuts."""
    if not cuts:
        return None
    rows = sparse.csr_array(sparse.vstack([each.rows for each in cuts], format="csr"))
    return rows, np.concatenate([each.limits for each in cuts])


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
    """A node per state (one per binary variable), and edges between the nodes of variables that share a factor.

    A cycle through a decided node is a path, on which local agreement is enough. So only the undecided are listed.
    """

    def __init__(self, program: Program, stop: Stop | None = None) -> None:
        self.program, self.stop = program, stop
        self.pairs, self.factors = _pairs(program)
        model = program.model
        self._is_node = np.ones(model.state_start[-1], bool)
        self._is_node[model.state_start[:-1][model.sizes == 2]] = False

    def violated(self, values: Floats) -> Cuts | None:
        """Some inequalities that the point violates, or None if it meets them all."""
        weights, support = self.program.indicators @ values, np.flatnonzero(values[: self.program.binary_count])
        nodes = np.flatnonzero(self._is_node & (np.abs(weights - 0.5) < 0.5 - INTEGRALITY))
        node_start = np.searchsorted(nodes, self.program.model.state_start)
        counts = np.diff(node_start)[self.pairs]
        edge_start = starts_of(counts.prod(axis=1))
        pairs = np.repeat(np.arange(len(self.pairs)), np.diff(edge_start))
        within = np.divmod(np.arange(len(pairs)) - edge_start[pairs], counts[pairs, 1])
        ends = node_start[self.pairs[pairs]] + np.column_stack(within)
        differ = weights[nodes[ends]].sum(axis=1) - 2 * (self._joint(pairs, nodes[ends], support) @ values[support])
        cycles = CycleFinder(len(nodes), ends, self.stop).violated(1 - 2 * differ, least=INTEGRALITY / 10)
        return self.cuts(cycles, pairs[cycles.edges], nodes[ends[cycles.edges]]) if len(cycles.terms) else None

    def cuts(self, cycles: Cycles, pairs: Ints, ends: Ints) -> Cuts:
        """The cycles as rows, given for each of their terms its place in `self.pairs` and its two states."""
        signs, count, single = cycles.signs.astype(float), len(cycles.limits), self.program.indicators
        # The sum of sign * (1 - 2 * differ) is at most the length less two.
        on_edges = sparse.csr_array((2 * signs, np.arange(len(signs)), cycles.start), (count, len(signs)))
        on_nodes = sparse.csr_array((np.repeat(-signs, 2), ends.ravel(), 2 * cycles.start), (count, single.shape[0]))
        rows = sparse.hstack([on_edges, on_nodes], "csr") @ sparse.vstack([self._joint(pairs, ends), single], "csr")
        limits = (cycles.limits - np.add.reduceat(signs, cycles.start[:-1])) / 2
        return Cuts(sparse.csr_array(rows), limits, cycles.start, self.pairs[pairs])

    def _joint(self, pairs: Ints, ends: Ints, among: Ints | None = None) -> sparse.csr_array:
        """For each edge, the row that adds up the weight on both of its states."""
        model, (distinct, which) = self.program.model, np.unique(pairs, return_inverse=True)
        scopes = 2 * np.arange(len(distinct) + 1), self.pairs[distinct].ravel()
        joint, row_start = self.program.marginals(self.factors[distinct], *scopes, self.stop, among)
        first, second = (ends - model.state_start[self.pairs[pairs]]).T
        return sparse.csr_array(joint[row_start[which] + first * model.sizes[self.pairs[pairs, 1]] + second])
