"""Maximising an attractive function of binary nodes, by the maximum flow of Boykov and Kolmogorov."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil
from cython import int as i32
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memset
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.flow.maxflow import Arc, Node, Ring

# A node's `parent_arc` leads to its parent, or is one of these. Real arcs are numbered from 2.
NO_TREE = cython.declare(cython.const[i32], 0)
ROOT = cython.declare(cython.const[i32], 1)
ORPHAN = cython.declare(cython.const[i32], -1)
# Flow runs away from the roots of the source's tree and towards those of the sink's, so a tree grows along the arc
# `a` if the arc `a ^ tree` has room.
SOURCE = cython.declare(cython.const[i32], 0)
SINK = cython.declare(cython.const[i32], 1)
UNROOTED = cython.declare(cython.const[i32], 2147483647)
# Active nodes queued at a time: few enough to stay in the cache, yet enough for both trees to start together.
BATCH = cython.declare(cython.const[i32], 8192)


@final
@cclass
class MaxFlow(Kernel):
    """Edge `e`, counted from 1, has the arc `2 * e` from its tail to its head and the arc `2 * e + 1` back.

    Invariant: up to a constant, the function is the sum of the `gain` of each node in state 1, less the `residual`
    of each arc that leads from state 1 to state 0. Edge `e` has given `tail_share[e]` to the gain of its tail.
    """

    def __init__(self, node_count: i64, most_edges: i64, stop: Any) -> None:
        Kernel.__init__(self, stop)
        self.node_count = node_count
        self.clock = 0
        # One array, since the allocator keeps a large one for the next model but returns several small ones.
        node_bytes, arc_bytes = node_count * cython.sizeof(Node), (2 * most_edges + 2) * cython.sizeof(Arc)
        memory = self.flags(np.empty(node_bytes + arc_bytes + 8 * (most_edges + 1), np.uint8))
        self.nodes, self.arcs = cython.cast("Node*", memory), cython.cast("Arc*", memory + node_bytes)
        self.tail_share = cython.cast(cython.p_double, memory + node_bytes + arc_bytes)
        self.active = Ring(self.new_small_ints(node_count + 1), 0, 0, node_count + 1)
        self.orphans = Ring(self.new_small_ints(node_count + 1), 0, 0, node_count + 1)
        self.clear()

    @cfunc
    @nogil
    @exceptval(check=False)
    def clear(self) -> cython.void:
        memset(self.nodes, 0, self.node_count * cython.sizeof(Node))
        self.edge_count = self.active.front = self.active.back = 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_edge(self, tail: i32, head: i32, t00: float, t01: float, t10: float, t11: float) -> cython.void:
        """Add a table whose diagonal is finite. One that repels has `t10` lowered until it does not."""
        share: float = min(max(0.0, t10 - t00), t11 - t01)
        self.edge_count += 1
        arc: i32 = cython.cast(i32, 2 * self.edge_count)
        self.tail_share[self.edge_count] = share
        self.nodes[tail].gain += share
        self.nodes[head].gain += t11 - t00 - share
        self.arcs[arc] = Arc(max(0.0, share - (t10 - t00)), head, self.nodes[tail].first_arc)
        self.arcs[arc + 1] = Arc(t11 - t01 - share, tail, self.nodes[head].first_arc)
        self.nodes[tail].first_arc, self.nodes[head].first_arc = arc, arc + 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def maximise(self) -> bint:
        """Send flow until none fits or the stop flag is raised. False if every assignment is forbidden."""
        send_between_neighbours(self)
        plant_trees(self)
        activate_borders(self)
        admitted: i32 = 0
        while admitted < self.node_count and not self.stop.raised:
            waiting: i64 = 0
            while admitted < self.node_count and waiting < BATCH:
                if self.nodes[admitted].is_active:
                    put(cython.address(self.active), admitted)
                    waiting += 1
                admitted += 1
            if not drain(self):
                return False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def state(self, node: i64) -> bint:
        """The node's state in the optimum that has the fewest nodes in state 1."""
        return self.nodes[node].parent_arc != NO_TREE and self.nodes[node].tree == SOURCE


@cfunc
@inline
@nogil
@exceptval(check=False)
def put(ring: cython.pointer[Ring], node: i32) -> cython.void:
    ring.items[ring.back] = node
    ring.back = ring.back + 1 if ring.back + 1 < ring.capacity else 0


@cfunc
@inline
@nogil
@exceptval(check=False)
def take(ring: cython.pointer[Ring]) -> i32:
    node = ring.items[ring.front]
    ring.front = ring.front + 1 if ring.front + 1 < ring.capacity else 0
    return node


@cfunc
@inline
@nogil
@exceptval(check=False)
def activate(flow: MaxFlow, node: i32) -> cython.void:
    if not flow.nodes[node].is_active:
        flow.nodes[node].is_active = True
        put(cython.address(flow.active), node)


@cfunc
@inline
@nogil
@exceptval(check=False)
def make_orphan(flow: MaxFlow, node: i32) -> cython.void:
    flow.nodes[node].parent_arc = ORPHAN
    put(cython.address(flow.orphans), node)


@cfunc
@inline
@nogil
@exceptval(check=False)
def send(flow: MaxFlow, arc: i32, amount: float) -> cython.void:
    flow.arcs[arc].residual -= amount
    flow.arcs[arc ^ 1].residual += amount
    flow.tail_share[arc >> 1] += amount if arc & 1 else -amount


@cfunc
@nogil
@exceptval(check=False)
def send_between_neighbours(flow: MaxFlow) -> cython.void:
    """Fill the paths of one arc in a single pass, which spares the trees most of their repairs on noisy images."""
    nodes, arcs = flow.nodes, flow.arcs
    edge: i32
    for edge in range(1, flow.edge_count + 1):
        arc: i32 = 2 * edge + (nodes[arcs[2 * edge].head].gain > 0)
        giver, taker = nodes + arcs[arc ^ 1].head, nodes + arcs[arc].head
        amount: float = min(arcs[arc].residual, giver.gain, -taker.gain)
        if 0 < amount < INFINITY:
            send(flow, arc, amount)
            giver.gain -= amount
            taker.gain += amount


@cfunc
@nogil
@exceptval(check=False)
def plant_trees(flow: MaxFlow) -> cython.void:
    """Make a root of each node with a gain, and give the roots their free neighbours in one pass over the edges."""
    nodes, arcs = flow.nodes, flow.arcs
    for node in range(flow.node_count):
        root = nodes + node
        root.parent_arc, root.tree, root.depth = ROOT * (root.gain != 0), root.gain < 0, 1
    edge: i32
    for edge in range(1, flow.edge_count + 1):
        arc: i32 = 2 * edge + (nodes[arcs[2 * edge].head].parent_arc == ROOT)
        here, other = nodes + arcs[arc ^ 1].head, nodes + arcs[arc].head
        if (here.parent_arc == ROOT) & (other.parent_arc == NO_TREE) & (arcs[arc ^ here.tree].residual > 0):
            other.parent_arc, other.tree, other.depth = arc ^ 1, here.tree, 2


@cfunc
@nogil
@exceptval(check=False)
def activate_borders(flow: MaxFlow) -> cython.void:
    """Mark the nodes with a neighbour outside their tree. In an image they are few, and this pass is in order."""
    nodes, arcs = flow.nodes, flow.arcs
    edge: i32
    for edge in range(1, flow.edge_count + 1):
        tail, head = nodes + arcs[2 * edge + 1].head, nodes + arcs[2 * edge].head
        if (tail.tree != head.tree) | ((tail.parent_arc == NO_TREE) != (head.parent_arc == NO_TREE)):
            tail.is_active = head.is_active = True


@cfunc
@nogil
@exceptval(check=False)
def drain(flow: MaxFlow) -> bint:
    """Grow from each queued node, and fill each path found. False if one has no limit."""
    while flow.active.front != flow.active.back and not flow.stop.raised:
        node = take(cython.address(flow.active))
        while flow.nodes[node].parent_arc != NO_TREE and not flow.stop.raised:
            bridge = grow(flow, node)
            if not bridge:
                break
            if not augment(flow, bridge):
                return False
            flow.clock += 1
            while flow.orphans.front != flow.orphans.back:
                adopt(flow, take(cython.address(flow.orphans)))
        flow.nodes[node].is_active = False
    return True


@cfunc
@inline
@nogil
@exceptval(check=False)
def grow(flow: MaxFlow, node: i32) -> i32:
    """Take in the node's free neighbours. Return an arc with room from the source's tree to the sink's, or 0."""
    arcs, here = flow.arcs, flow.nodes + node
    arc: i32 = here.first_arc
    while arc:
        if arcs[arc ^ here.tree].residual > 0:
            other = flow.nodes + arcs[arc].head
            is_free: bint = other.parent_arc == NO_TREE
            if not is_free and other.tree != here.tree:
                return arc ^ here.tree
            if is_free or (other.checked_at <= here.checked_at and other.depth > here.depth):
                other.parent_arc, other.tree = arc ^ 1, here.tree
                other.checked_at, other.depth = here.checked_at, here.depth + 1
                if is_free:
                    activate(flow, arcs[arc].head)
        arc = arcs[arc].next_arc
    return 0


@cfunc
@nogil
@exceptval(check=False)
def augment(flow: MaxFlow, bridge: i32) -> bint:
    """Fill the path through the bridge, making orphans below the arcs that it uses up. False if it has no limit."""
    nodes, arcs = flow.nodes, flow.arcs
    amount: float = arcs[bridge].residual
    tree: i32
    for tree in range(2):
        node = arcs[bridge ^ 1 ^ tree].head
        while nodes[node].parent_arc != ROOT:
            amount = min(amount, arcs[nodes[node].parent_arc ^ 1 ^ tree].residual)
            node = arcs[nodes[node].parent_arc].head
        amount = min(amount, fabs(nodes[node].gain))
    if amount == INFINITY:
        return False
    send(flow, bridge, amount)
    for tree in range(2):
        node = arcs[bridge ^ 1 ^ tree].head
        while nodes[node].parent_arc != ROOT:
            arc = nodes[node].parent_arc
            send(flow, arc ^ 1 ^ tree, amount)
            if arcs[arc ^ 1 ^ tree].residual == 0:
                make_orphan(flow, node)
            node = arcs[arc].head
        nodes[node].gain += amount if tree == SINK else -amount
        if nodes[node].gain == 0:
            make_orphan(flow, node)
    return True


@cfunc
@inline
@nogil
@exceptval(check=False)
def true_depth(flow: MaxFlow, start: i32) -> i32:
    """How far the node is from its root, or UNROOTED below an orphan. The path is marked, to shorten later walks."""
    nodes, arcs = flow.nodes, flow.arcs
    node, steps = start, cython.declare(i32, 0)
    while nodes[node].checked_at != flow.clock:
        if nodes[node].parent_arc == ORPHAN:
            return UNROOTED
        if nodes[node].parent_arc == ROOT:
            nodes[node].checked_at, nodes[node].depth = flow.clock, 1
        else:
            node, steps = arcs[nodes[node].parent_arc].head, steps + 1
    depth: i32 = steps + nodes[node].depth
    node = start
    while nodes[node].checked_at != flow.clock:
        nodes[node].checked_at, nodes[node].depth = flow.clock, depth
        node, depth = arcs[nodes[node].parent_arc].head, depth - 1
    return nodes[start].depth


@cfunc
@nogil
@exceptval(check=False)
def adopt(flow: MaxFlow, orphan: i32) -> cython.void:
    """Hang the orphan on the shallowest neighbour that can feed it, or else free it."""
    arcs, here = flow.arcs, flow.nodes + orphan
    best_arc: i32 = NO_TREE
    least_depth: i32 = UNROOTED
    arc: i32 = here.first_arc
    while arc:
        other = flow.nodes + arcs[arc].head
        if arcs[arc ^ 1 ^ here.tree].residual > 0 and other.parent_arc != NO_TREE and other.tree == here.tree:
            depth = true_depth(flow, arcs[arc].head)
            if depth < least_depth:
                best_arc, least_depth = arc, depth
        arc = arcs[arc].next_arc
    here.parent_arc = best_arc
    if best_arc == NO_TREE:
        release_neighbours(flow, orphan)
    else:
        here.checked_at, here.depth = flow.clock, least_depth + 1


@cfunc
@inline
@nogil
@exceptval(check=False)
def release_neighbours(flow: MaxFlow, freed: i32) -> cython.void:
    """Make orphans of a freed node's children, and wake the neighbours that could take it in again."""
    arcs, here = flow.arcs, flow.nodes + freed
    arc: i32 = here.first_arc
    while arc:
        other = flow.nodes + arcs[arc].head
        if other.parent_arc != NO_TREE and other.tree == here.tree:
            if arcs[arc ^ 1 ^ here.tree].residual > 0:
                activate(flow, arcs[arc].head)
            if other.parent_arc == arc ^ 1:
                make_orphan(flow, arcs[arc].head)
        arc = arcs[arc].next_arc
