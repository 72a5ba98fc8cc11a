"""Fusion moves (Lempitsky et al. 2010): a minimum cut chooses which nodes take the labels that are proposed to them."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.flow.maxflow import MaxFlow
from cython.cimports.mapsolve.kernels.labelling.graph import LabelGraph, pair_value, scores_of


@final
@cclass
class Moves(Kernel):
    """Only the `movers` enter the network, so a move costs what it could change. Between moves, all `places` are 0."""

    graph: LabelGraph
    flow: MaxFlow
    movers: p_i64
    proposed: p_i64
    places: p_i64  # For each node, 1 more than its place among the movers.
    count: i64

    def __init__(self, graph: LabelGraph) -> None:
        Kernel.__init__(self, graph.stop)
        self.graph, self.flow = graph, MaxFlow(graph.node_count, graph.edge_count, graph.stop)
        self.movers, self.proposed = self.new_ints(graph.node_count), self.new_ints(graph.node_count)
        self.places = self.new_ints(graph.node_count)

    def fuse(self, assignment: Any, proposal: Any, first: i64, last: i64, spreads: bint = False) -> int:
        """Improve a possible assignment in place with labels from another, and count the nodes that had a choice.

        Those lie from `first` to before `last`, or, if it `spreads`, are joined to one there by others with a choice.
        """
        kernel: Kernel = Kernel()
        states, labels = kernel.ints(assignment), kernel.ints(proposal)
        reached: i64 = 0
        with nogil:
            self.count = 0
            for node in range(first, last):
                self.propose(node, labels[node], states)
            while spreads and reached < self.count:
                starts = self.graph.link_start + 2 * self.movers[reached]
                for slot in range(starts[0], starts[2]):
                    other = self.graph.links[slot].other
                    if not self.places[other]:
                        self.propose(other, labels[other], states)
                reached += 1
            self.move(states)
        return self.count

    def expand(self, assignment: Any, label: i64, node_array: Any) -> int:
        """The same with one label for these distinct nodes. The move is the best one if tables are metric."""
        kernel: Kernel = Kernel()
        states, nodes = kernel.ints(assignment), kernel.ints(node_array)
        count: i64 = len(node_array)
        with nogil:
            self.count = 0
            for index in range(count):
                self.propose(nodes[index], label, states)
            self.move(states)
        return self.count

    @cfunc
    @nogil
    @exceptval(check=False)
    def propose(self, node: i64, label: i64, states: p_i64) -> cython.void:
        if label != states[node] and scores_of(self.graph, node)[label] > -INFINITY:
            self.movers[self.count], self.proposed[self.count] = node, label
            self.count += 1
            self.places[node] = self.count

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, states: p_i64) -> cython.void:
        self.flow.node_count = self.count
        self.flow.clear()
        for place in range(self.count):
            self.add_mover(place, states)
        self.flow.maximise()
        complete = not self.stopped()
        for place in range(self.count):
            self.places[self.movers[place]] = 0
            if complete and self.flow.state(place):
                states[self.movers[place]] = self.proposed[place]

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_mover(self, place: i64, states: p_i64) -> cython.void:
        node, new = self.movers[place], self.proposed[place]
        old, scores = states[node], scores_of(self.graph, node)
        gain: float = scores[new] - scores[old]
        for slot in range(self.graph.link_start[2 * node], self.graph.link_start[2 * node + 2]):
            link = self.graph.links[slot]
            other_place = self.places[link.other] - 1
            if other_place < place:
                kept = pair_value(self.graph, link, states[link.other], old)
                moved = pair_value(self.graph, link, states[link.other], new)
                if other_place < 0:
                    gain += moved - kept
                else:
                    other_moved = pair_value(self.graph, link, self.proposed[other_place], old)
                    both_moved = pair_value(self.graph, link, self.proposed[other_place], new)
                    self.flow.add_edge(other_place, place, kept, moved, other_moved, both_moved)
        mover = self.flow.nodes + place
        mover.gain += gain
