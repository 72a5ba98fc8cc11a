"""The model that the sweeps' shifts leave, in double precision and rounded upwards: its bound, losses and tables."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, inline, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.labelling.graph import DENSE, own_memory, pair_value, scores_of
from cython.cimports.mapsolve.kernels.labelling.sweeps import Sweeps
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of
from cython.cimports.mapsolve.kernels.upward import above
from cython.cimports.mapsolve.kernels.vectors import wide_void


@final
@cclass
class Residuals(Kernel):
    """Each edge gives its stored row to its earlier end, and its max-marginal to the later one.

    Invariant: what is left of an edge is at most 0, and an assignment's value is at most the sum of that over the
    edges plus its nodes' beliefs. This holds for any stored rows, but is tight only after `Sweeps.settle`.
    """

    def __init__(self, sweeps: Sweeps) -> None:
        Kernel.__init__(self, sweeps.stop)
        self.graph, self.sweeps = sweeps.graph, sweeps
        labels = self.graph.label_count
        self.belief = cython.cast(p_double, own_memory(self, 8 * labels * (4 + self.graph.most_earlier)))
        self.source, self.messages = self.belief + 2 * labels, self.belief + 4 * labels
        for label in range(-labels, 2 * labels):
            self.source[label] = -INFINITY

    def measure(self, node_array: Any, assignment: Any, node_loss_array: Any, edge_loss_array: Any) -> float:
        """The sum of these nodes' best beliefs. Write how far the assignment falls below the best at each of them,
        and at their edges to earlier nodes."""
        kernel: Kernel = Kernel()
        count: i64 = len(node_array)
        nodes, states = kernel.ints(node_array), kernel.ints(assignment)
        node_losses, edge_losses = kernel.floats(node_loss_array), kernel.floats(edge_loss_array)
        total = Sum(0.0, 0.0)
        with nogil:
            for index in range(count):
                if self.stopped():
                    break
                node = nodes[index]
                self.load(node)
                add(cython.address(total), self.best)
                node_losses[node] = self.best - self.belief[states[node]]
                for slot in range(self.graph.link_start[2 * node], self.graph.link_start[2 * node + 1]):
                    link = self.graph.links[slot]
                    edge_losses[link.edge] = -self.left_of_edge(node, slot, states[link.other], states[node])
        return INFINITY if self.stopped() else above(value_of(total))

    def keep_within(self, node_array: Any, margin_array: Any, array: Any) -> None:
        """In a row for each of these nodes, mark the labels whose beliefs lie within its margin of the best."""
        kernel: Kernel = Kernel()
        count: i64 = len(node_array)
        labels = self.graph.label_count
        nodes, margins = kernel.ints(node_array), kernel.floats(margin_array)
        live = kernel.flags(array.reshape(-1).view(np.uint8))
        with nogil:
            for index in range(count):
                if not self.stopped():
                    self.load(nodes[index])
                    for label in range(labels):
                        live[index * labels + label] = self.best - self.belief[label] <= margins[index]

    def write_tables(self, label_start_array: Any, label_array: Any, edge_start_array: Any, value_array: Any) -> None:
        """On the labels that are listed for each node: first all beliefs less their best, in the order of that list,
        then from its start what is left of each edge, with a row for each label of its earlier end."""
        kernel: Kernel = Kernel()
        label_start, labels = kernel.ints(label_start_array), kernel.ints(label_array)
        edge_start, values = kernel.ints(edge_start_array), kernel.floats(value_array)
        with nogil:
            for node in range(self.graph.node_count):
                if label_start[node] == label_start[node + 1] or self.stopped():
                    continue
                self.load(node)
                for own in range(label_start[node], label_start[node + 1]):
                    values[own] = self.belief[labels[own]] - self.best
                for slot in range(self.graph.link_start[2 * node], self.graph.link_start[2 * node + 1]):
                    link = self.graph.links[slot]
                    written = edge_start[link.edge]
                    for other in range(label_start[link.other], label_start[link.other + 1]):
                        for own in range(label_start[node], label_start[node + 1]):
                            values[written] = self.left_of_edge(node, slot, labels[other], labels[own])
                            written += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def load(self, node: i64) -> cython.void:
        """Fill `messages`, `belief` and `best`."""
        load_node(self, node)

    @cfunc
    @nogil
    @exceptval(check=False)
    def transform(self, edge: i64, table: i64, out: p_double) -> cython.void:
        """For each column of the edge's table, its best entry plus `source` for the row."""
        max_marginal(self, edge, table, out)

    @cfunc
    @nogil
    @exceptval(check=False)
    def left_of_edge(self, node: i64, slot: i64, other_label: i64, own_label: i64) -> float:
        """For a link from the node last loaded to an earlier one."""
        link, row = self.graph.links[slot], slot - self.graph.link_start[2 * node]
        shift: float = self.sweeps.unit * self.sweeps.shifts[link.edge * self.sweeps.width + other_label]
        entry: float = above(above(pair_value(self.graph, link, other_label, own_label)) - shift)
        return entry - self.messages[row * self.graph.label_count + own_label]


@cfunc
@nogil
@exceptval(check=False)
def load_node(residuals: Residuals, node: i64) -> wide_void:
    labels, belief, starts = residuals.graph.label_count, residuals.belief, residuals.graph.link_start + 2 * node
    scores, unit = scores_of(residuals.graph, node), residuals.sweeps.unit
    for label in range(labels):
        belief[label] = scores[label]
    for slot in range(starts[0], starts[2]):
        link = residuals.graph.links[slot]
        shifts = residuals.sweeps.shifts + link.edge * residuals.sweeps.width
        if slot < starts[1]:
            message = residuals.messages + (slot - starts[0]) * labels
            for label in range(labels):
                residuals.source[label] = -unit * shifts[label]
            max_marginal(residuals, link.edge, link.table, message)
            for label in range(labels):
                belief[label] = above(belief[label] + message[label])
        else:
            for label in range(labels):
                belief[label] = above(belief[label] + unit * shifts[label])
    residuals.best = greatest(belief, labels)


@cfunc
@nogil
@exceptval(check=False)
def max_marginal(residuals: Residuals, edge: i64, index: i64, out: p_double) -> wide_void:
    labels, source, table = residuals.graph.label_count, residuals.source, residuals.graph.tables[index]
    weight = residuals.graph.weights[edge]
    floor: float = greatest(source, labels) + above(weight * table.least)
    for label in range(labels):
        out[label] = floor
    if table.shape == DENSE:
        for other in range(labels):
            height, row = source[other], table.entries + other * labels
            if height + above(weight * table.greatest) > floor:
                for label in range(labels):
                    out[label] = max(out[label], height + above(weight * row[label]))
    else:
        for distance in range(table.radius + 1):
            entry: float = above(weight * table.entries[distance])
            for label in range(labels):
                out[label] = max(out[label], max(source[label - distance], source[label + distance]) + entry)
    for label in range(labels):
        out[label] = above(out[label])


@cfunc
@inline
@nogil
@exceptval(check=False)
def greatest(numbers: p_double, count: i64) -> float:
    """Four running maxima, as one would wait for itself."""
    first = second = third = fourth = numbers[0]
    for index in range(0, count - 3, 4):
        first, second = max(first, numbers[index]), max(second, numbers[index + 1])
        third, fourth = max(third, numbers[index + 2]), max(fourth, numbers[index + 3])
    for index in range(count - count % 4, count):
        first = max(first, numbers[index])
    return max(first, second, third, fourth)
