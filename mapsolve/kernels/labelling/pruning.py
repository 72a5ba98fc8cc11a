"""Which labels a labelling can do without, by the losses that they force on the nodes around them."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.labelling.graph import LabelGraph
from cython.cimports.mapsolve.kernels.labelling.residuals import Residuals
from cython.cimports.mapsolve.kernels.upward import above


@final
@cclass
class Pruning(Kernel):
    """A node's own loss says little where edges are strong, as a whole region would have to follow it or pay for them.

    So a pass carries the losses along, each node dividing its own evenly among the edges ahead. No term counts more
    than once in what reaches a node, which therefore bounds the loss of any assignment with that label there.
    Only the given nodes and the edges among them count. Like all values here, the rows are negated losses.
    """

    residuals: Residuals
    graph: LabelGraph
    nodes: p_i64
    places: p_i64
    states: p_i64
    margins: p_double
    live: p_uchar
    rows: p_double  # Forward, what each node passes to each edge. Backward, what has reached it.
    transformed: p_double

    def __init__(self, residuals: Residuals, nodes: Any, places: Any, margins: Any, states: Any, rows: Any, live: Any):
        """`places` is the inverse of `nodes`, or -1. `rows` and `live` have a row for each node, and `live` starts
        all true. The labels of `states`, a possible assignment, always stay. Threads may share all but `residuals`."""
        Kernel.__init__(self, residuals.stop)
        self.residuals, self.graph = residuals, residuals.graph
        self.nodes, self.places, self.states = self.ints(nodes), self.ints(places), self.ints(states)
        self.margins, self.transformed = self.floats(margins), self.new_floats(self.graph.label_count)
        self.rows, self.live = self.floats(rows.reshape(-1)), self.flags(live.reshape(-1).view(np.uint8))

    def visit(self, first: i64, last: i64, backward: bint) -> None:
        """Drop the labels that lose more than their node's margin. Each whole pass starts on `rows` of zeros."""
        with nogil:
            for step in range(last - first):
                if self.stopped():
                    break
                if backward:
                    self.pass_to_earlier(last - 1 - step)
                else:
                    self.collect_from_earlier(first + step)

    @cfunc
    @nogil
    @exceptval(check=False)
    def collect_from_earlier(self, place: i64) -> cython.void:
        node, labels, source = self.nodes[place], self.graph.label_count, self.residuals.source
        row, starts, unit = self.rows + place * labels, self.graph.link_start + 2 * node, self.residuals.sweeps.unit
        self.residuals.load(node)
        for slot in range(starts[0], starts[1]):
            link = self.graph.links[slot]
            if self.places[link.other] >= 0:
                shifts = self.residuals.sweeps.shifts + link.edge * self.residuals.sweeps.width
                passed, message = (
                    self.rows + self.places[link.other] * labels,
                    self.residuals.messages + (slot - starts[0]) * labels,
                )
                for label in range(labels):
                    source[label] = above(passed[label] - unit * shifts[label])
                self.residuals.transform(link.edge, link.table, self.transformed)
                for label in range(labels):
                    row[label] = above(row[label] + above(self.transformed[label] - message[label]))
        self.prune_and_divide(place, starts + 1)

    @cfunc
    @nogil
    @exceptval(check=False)
    def pass_to_earlier(self, place: i64) -> cython.void:
        node, labels, source = self.nodes[place], self.graph.label_count, self.residuals.source
        row, starts, unit = self.rows + place * labels, self.graph.link_start + 2 * node, self.residuals.sweeps.unit
        self.residuals.load(node)
        self.prune_and_divide(place, starts)
        for slot in range(starts[0], starts[1]):
            link = self.graph.links[slot]
            if self.places[link.other] >= 0:
                shifts = self.residuals.sweeps.shifts + link.edge * self.residuals.sweeps.width
                reached, message = (
                    self.rows + self.places[link.other] * labels,
                    self.residuals.messages + (slot - starts[0]) * labels,
                )
                for label in range(labels):
                    source[label] = above(row[label] - message[label])
                self.residuals.transform(link.edge, link.table ^ 1, self.transformed)
                for label in range(labels):
                    reached[label] = above(reached[label] + above(self.transformed[label] - unit * shifts[label]))

    @cfunc
    @nogil
    @exceptval(check=False)
    def prune_and_divide(self, place: i64, ahead: p_i64) -> cython.void:
        """Add the loaded node's own losses to its row, prune by the sum, and leave the share of each edge ahead."""
        labels, kept = self.graph.label_count, self.states[self.nodes[place]]
        row, live = self.rows + place * labels, self.live + place * labels
        edge_count: i64 = 0
        for slot in range(ahead[0], ahead[1]):
            edge_count += self.places[self.graph.links[slot].other] >= 0
        for label in range(labels):
            total: float = above(row[label] + above(self.residuals.belief[label] - self.residuals.best))
            live[label] &= (total >= -self.margins[place]) | (label == kept)
            row[label] = above(total / max(edge_count, 1)) if live[label] else -INFINITY
