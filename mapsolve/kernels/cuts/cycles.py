"""Walks in a graph whose edges say how far their ends agree: violated cycle inequalities, and rounding along a tree."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import fabs
from cython.cimports.mapsolve.kernels.base import IntList, Kernel, Stop
from cython.cimports.mapsolve.kernels.heap import Heap


@final
@cclass
class Walker(Kernel):
    """Edge e has the arcs 2e and 2e + 1, and an agreement from -1 (its ends differ) to 1 (they are equal).

    Cycles are shortest paths in the doubled graph, whose node 2v + p is v reached after p (mod 2) differing edges.
    """

    node_count: i64
    arc_start: p_i64
    arcs: p_i64
    arc_head: p_i64
    agreement: p_double
    heap: Heap
    distance: p_double
    reached: p_i64
    came_by: p_i64
    closed: p_uchar
    covered: p_uchar
    stamp: i64
    visited: p_i64
    work = cython.declare(cython.double, visibility="public")

    def __init__(self, node_count: i64, edges: Any, stop: Stop | None = None) -> None:
        Kernel.__init__(self, stop)
        self.node_count = node_count
        tails = edges.ravel()
        self.arc_start = self.ints(np.concatenate([[0], np.bincount(tails, minlength=node_count).cumsum()]))
        self.arcs, self.arc_head = self.ints(np.argsort(tails, kind="stable")), self.ints(edges[:, ::-1].flatten())
        self.heap, self.distance = Heap(2 * node_count), self.new_floats(2 * node_count)
        self.reached, self.came_by = self.new_ints(2 * node_count), self.new_ints(2 * node_count)
        self.visited = self.new_ints(node_count)

    def violated(self, agreement: Any, source_array: Any, marks: Any, least: float, toll: float, reach: i64) -> Any:
        """Cycles through the sources whose slack, plus a toll per edge, is below 1 - `least`.

        Each search settles at most `reach` nodes. Returns the cycles' starts, and their edges as 2e, or as 2e + 1
        where the inequality has the edge differ. `marks` has a row for the nodes that need no further visit, and one
        for those on a cycle that was found. Walkers on other threads may share it: a stale mark only costs time.
        """
        held: Kernel = Kernel()
        self.agreement = held.floats(agreement)
        sources, self.closed, self.covered = held.ints(source_array), held.flags(marks[0]), held.flags(marks[1])
        count: i64 = len(source_array)
        starts: IntList = IntList()
        steps: IntList = IntList()
        starts.append(0)
        with nogil:
            for index in range(count):
                if not self.covered[sources[index]] and not self.stopped():
                    meeting = self.search(sources[index], 1 - least, toll, reach)
                    if meeting < 0:
                        self.closed[sources[index]] = True
                    else:
                        self.record(meeting, steps)
                        starts.append(steps.count)
        return starts.to_array(), steps.to_array()

    def round(self, agreement: Any, root: i64) -> Any:
        """A side, 0 or 1, for each node: from the root, follow the most decided edges (Prim's algorithm)."""
        held: Kernel = Kernel()
        self.agreement = held.floats(agreement)
        array = np.zeros(self.node_count, np.int64)
        sides = held.ints(array)
        with nogil:
            self.stamp += 1
            self.heap.clear()
            self.heap.set(root, 0)
            while self.heap.count:
                node = self.heap.pop()
                self.visited[node] = self.stamp
                for slot in range(self.arc_start[node], self.arc_start[node + 1]):
                    head, value = self.arc_head[self.arcs[slot]], self.agreement[self.arcs[slot] >> 1]
                    if self.visited[head] == self.stamp:
                        continue
                    if not self.heap.place[head] or -fabs(value) < self.heap.keys[head]:
                        sides[head] = sides[node] if value >= 0 else 1 - sides[node]
                        self.heap.set(head, -fabs(value))
        return array

    @cfunc
    @nogil
    @exceptval(check=False)
    def search(self, source: i64, longest: float, toll: float, reach: i64) -> i64:
        """The node at which two paths from the source, of opposite parity, meet soonest; -1 if not within `longest`."""
        self.stamp += 1
        self.heap.clear()
        self.reached[2 * source], self.distance[2 * source], self.came_by[2 * source] = self.stamp, 0, -1
        self.heap.set(2 * source, 0)
        meeting: i64 = -1
        while self.heap.count and reach and 2 * self.heap.least_key() < longest:
            reach -= 1
            here = self.heap.pop()
            self.work += 60 + 12 * (self.arc_start[(here >> 1) + 1] - self.arc_start[here >> 1])
            for slot in range(self.arc_start[here >> 1], self.arc_start[(here >> 1) + 1]):
                arc = self.arcs[slot]
                if self.closed[self.arc_head[arc]] or (self.came_by[here] >= 0 and arc ^ 1 == self.came_by[here] >> 1):
                    continue
                for differs in range(2):
                    there: i64 = 2 * self.arc_head[arc] + ((here & 1) ^ differs)
                    length: float = (1 + (2 * differs - 1) * self.agreement[arc >> 1]) / 2
                    nearer = self.relax(
                        there, self.distance[here] + max(length, 0.0) + toll, 2 * arc + differs, longest
                    )
                    around: float = self.distance[there] + self.distance[there ^ 1]
                    if nearer and self.reached[there ^ 1] == self.stamp and around < longest:
                        meeting, longest = there >> 1, around
        return meeting

    @cfunc
    @nogil
    @exceptval(check=False)
    def relax(self, node: i64, distance: float, step: i64, longest: float) -> bint:
        if distance >= longest or (self.reached[node] == self.stamp and distance >= self.distance[node]):
            return False
        self.reached[node], self.distance[node], self.came_by[node] = self.stamp, distance, step
        self.heap.set(node, distance)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def previous(self, node: i64) -> i64:
        return 2 * self.arc_head[(self.came_by[node] >> 1) ^ 1] + ((node ^ self.came_by[node]) & 1)

    @cfunc
    @nogil
    @exceptval(check=False)
    def record(self, meeting: i64, steps: IntList) -> cython.void:
        """Append the two paths to the meeting node, from where they part."""
        self.stamp += 1
        node: i64 = 2 * meeting
        self.reached[node] = self.stamp
        while self.came_by[node] >= 0:
            node = self.previous(node)
            self.reached[node] = self.stamp
        fork: i64 = 2 * meeting + 1
        while self.reached[fork] != self.stamp:
            fork = self.previous(fork)
        for parity in range(2):
            node = 2 * meeting + parity
            while node != fork:
                steps.append((self.came_by[node] >> 2 << 1) + (self.came_by[node] & 1))
                self.covered[node >> 1] = True
                node = self.previous(node)
