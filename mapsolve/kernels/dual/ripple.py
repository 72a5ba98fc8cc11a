"""Ascent that spreads from a few nodes and dies down, for a dual that is near its optimum elsewhere."""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, final, nogil, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.dual.redistribution import Redistribution


@final
@cclass
class Ripple(Redistribution):
    """`queue` is a ring of the nodes whose factors are due for an update. No state is pruned."""

    queue: p_i64
    queued: p_uchar
    head: i64
    waiting: i64

    def __init__(self, dual: Any, stop: Stop | None = None) -> None:
        Redistribution.__init__(self, dual, stop)
        self.queue, self.queued = self.new_ints(self.node_count), self.new_flags(self.node_count)

    def spread(self, node_array: Any, least_loss: float, most_work: float) -> float:
        """Update the factors of these nodes, and of each node whose best states then lose more than `least_loss`.

        The beliefs and tops must be up to date. Returns how far the bound fell.
        """
        nodes, fall = self.ints(node_array), 0.0
        for index in range(len(node_array)):
            self.wake(nodes[index])
        most_work += self.work
        with nogil:
            while self.waiting and self.work < most_work and fall < INFINITY and not self.stopped():
                node = self.queue[self.head]
                self.head, self.waiting, self.queued[node] = (self.head + 1) % self.node_count, self.waiting - 1, False
                for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
                    if fall < INFINITY:
                        fall += self.update(self.link_factor[self.node_links[slot]], least_loss)
        return fall

    @cfunc
    @nogil
    @exceptval(check=False)
    def update(self, factor: i64, least_loss: float) -> float:
        fall = self.redistribute(factor, INFINITY)
        for link in range(self.link_start[factor], self.link_start[factor + 1]):
            if self.urgency[link - self.link_start[factor]] > least_loss:
                self.wake(self.link_node[link])
        return fall

    @cfunc
    @nogil
    @exceptval(check=False)
    def wake(self, node: i64) -> cython.void:
        if not self.queued[node]:
            self.queue[(self.head + self.waiting) % self.node_count] = node
            self.waiting, self.queued[node] = self.waiting + 1, True
