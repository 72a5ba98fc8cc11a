"""Labellings whose terms are all concave in the order of the labels, so that their costs are convex.

Moves of one step up or down by minimum cuts reach the optimum, and their flows prove it (Kolmogorov and Shioura 2009).
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.float import DBL_EPSILON
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdlib import llabs
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.flow.maxflow import MaxFlow
from cython.cimports.mapsolve.kernels.labelling.graph import DENSE, LabelGraph, Link, scores_of
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of
from cython.cimports.mapsolve.kernels.upward import above

NOISE = cython.declare(cython.const[cython.double], 1e-14)  # How far rounding may bend a straight line, relatively.


def is_convex(graph: LabelGraph) -> bool:
    for index in range(graph.table_count):
        table = graph.tables[index]
        if (
            table.shape == DENSE
            or table.entries[1] > table.entries[0]
            or not is_concave(table.entries, graph.label_count)
        ):
            return False
    for node in range(graph.node_count):
        if not is_concave(scores_of(graph, node), graph.label_count):
            return False
    return True


@cfunc
@nogil
@exceptval(check=False)
def is_concave(row: p_double, count: i64) -> bint:
    """Forbidden labels may lie at either end."""
    first: i64 = 0
    while count > 1 and row[count - 1] == -INFINITY:
        count -= 1
    while first < count and row[first] == -INFINITY:
        first += 1
    for label in range(first + 1, count - 1):
        before, after = row[label - 1], row[label + 1]
        if not before + after - 2 * row[label] <= NOISE * (fabs(before) + fabs(after)):
            return False
    return True


@final
@cclass
class ConvexMoves(Kernel):
    """Each edge has given its `slope` times the label to its earlier end, and taken as much from the later one.

    Slopes last from move to move, so each flow starts where the one before ended.
    """

    graph: LabelGraph
    flow: MaxFlow
    slopes: p_double
    places: p_int  # For each node, 1 more than its place in the network, or 0.
    edges: p_int  # Those of the network.

    def __init__(self, graph: LabelGraph, partner: ConvexMoves | None = None) -> None:
        """Partners share their slopes, and may move nodes that no edge joins at the same time."""
        Kernel.__init__(self, graph.stop)
        self.graph, self.flow = graph, MaxFlow(graph.node_count, graph.edge_count, graph.stop)
        self.slopes = self.new_floats(graph.edge_count) if partner is None else partner.slopes
        self.owned.append(partner)
        self.places, self.edges = self.new_small_ints(graph.node_count), self.new_small_ints(graph.edge_count)

    def best_labels(self) -> Any:
        """Each node's own favourite."""
        array = np.zeros(self.graph.node_count, np.int64)
        states = self.ints(array)
        with nogil:
            for node in range(self.graph.node_count):
                scores = scores_of(self.graph, node)
                for label in range(self.graph.label_count):
                    if scores[label] > scores[states[node]]:
                        states[node] = label
        return array

    def move(self, assignment: Any, step: i64, node_array: Any) -> bool:
        """Add the step to the best set of these nodes' labels, in a possible assignment. Say whether that gained."""
        kernel: Kernel = Kernel()
        states, nodes = kernel.ints(assignment), kernel.ints(node_array)
        count: i64 = len(node_array)
        with nogil:
            self.flow.node_count = count
            self.flow.clear()
            for place in range(count):
                self.places[nodes[place]] = place + 1
            for place in range(count):
                self.add_node(nodes[place], states, step)
            self.flow.maximise()
            for edge in range(self.flow.edge_count):
                self.slopes[self.edges[edge]] += self.flow.tail_share[edge + 1] / step
            for place in range(count):
                self.places[nodes[place]] = self.flow.state(place)
            gained = not self.stopped() and self.gains(nodes, count, states, step)
            for place in range(count):
                if gained:
                    states[nodes[place]] += step * self.places[nodes[place]]
                self.places[nodes[place]] = 0
        return gained

    @cfunc
    @nogil
    @exceptval(check=False)
    def gains(self, nodes: p_i64, count: i64, states: p_i64, step: i64) -> bint:
        """Whether moving the nodes that `places` marks gains more than rounding could, so that every descent ends."""
        total, magnitude = Sum(0.0, 0.0), 0.0
        for node in nodes[:count]:
            if self.places[node]:
                scores = scores_of(self.graph, node) + states[node]
                add(cython.address(total), scores[step] - scores[0])
                magnitude += fabs(scores[step] - scores[0])
                for slot in range(self.graph.link_start[2 * node], self.graph.link_start[2 * node + 2]):
                    link = self.graph.links[slot]
                    if not self.places[link.other]:
                        old = self.value_at(link, states[node] - states[link.other])
                        new = self.value_at(link, states[node] - states[link.other] + step)
                        add(cython.address(total), new - old)
                        magnitude += fabs(new - old)
        return value_of(total) > DBL_EPSILON * magnitude

    def bound(self, assignment: Any, first: i64, last: i64) -> float:
        """The sum of the maxima of these nodes and their edges to later ones, which holds whatever the slopes are.

        Labels count from the assignment's, so that rounding errors vanish where it is best.
        """
        kernel: Kernel = Kernel()
        states = kernel.ints(assignment)
        total = Sum(0.0, 0.0)
        with nogil:
            for node in range(first, last):
                if self.stopped():
                    break
                add(cython.address(total), self.best_of_node(node, states[node]))
                for slot in range(self.graph.link_start[2 * node + 1], self.graph.link_start[2 * node + 2]):
                    link = self.graph.links[slot]
                    add(cython.address(total), self.best_of_edge(link, states[node] - states[link.other]))
        return INFINITY if self.stopped() else above(value_of(total))

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def value_at(self, link: Link, difference: i64) -> float:
        if llabs(difference) >= self.graph.label_count:
            return -INFINITY
        return self.graph.weights[link.edge] * self.graph.tables[link.table].entries[llabs(difference)]

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_node(self, node: i64, states: p_i64, step: i64) -> cython.void:
        scores, label, starts = scores_of(self.graph, node), states[node], self.graph.link_start + 2 * node
        gain: float = scores[label + step] - scores[label] if 0 <= label + step < self.graph.label_count else -INFINITY
        place = self.places[node] - 1
        for slot in range(starts[0], starts[2]):
            link = self.graph.links[slot]
            if self.places[link.other] and slot < starts[1]:
                gain -= step * self.slopes[link.edge]
                continue
            difference = label - states[link.other]
            kept = self.value_at(link, difference)
            moved: float = self.value_at(link, difference + step) - kept
            if self.places[link.other]:
                shift: float = step * self.slopes[link.edge]
                other_moved: float = self.value_at(link, difference - step) - kept + shift
                self.edges[self.flow.edge_count] = link.edge
                self.flow.add_edge(place, self.places[link.other] - 1, 0, other_moved, moved - shift, 0)
                gain += shift
            else:
                gain += moved
        mover = self.flow.nodes + place
        mover.gain += gain

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_of_node(self, node: i64, origin: i64) -> float:
        scores, starts = scores_of(self.graph, node), self.graph.link_start + 2 * node
        rise = fall = 0.0  # The node's whole slope, and its negation, each rounded upwards.
        for slot in range(starts[0], starts[2]):
            slope: float = self.slopes[self.graph.links[slot].edge] * (-1 if slot < starts[1] else 1)
            rise, fall = above(rise + slope), above(fall - slope)
        best: float = -INFINITY
        for label in range(self.graph.label_count):
            best = max(best, scores[label] + above((rise if label > origin else fall) * llabs(label - origin)))
        return above(best)

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_of_edge(self, link: Link, origin: i64) -> float:
        """Of the two differences at each distance, only the one that the slope favours can be best."""
        slope, weight, profile = (
            self.slopes[link.edge],
            self.graph.weights[link.edge],
            self.graph.tables[link.table].entries,
        )
        sign: i64 = 1 if slope < 0 else -1
        best: float = -INFINITY
        for distance in range(self.graph.label_count):
            best = max(best, above(weight * profile[distance]) + above(slope * (origin - sign * distance)))
        return above(best)
