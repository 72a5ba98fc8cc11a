"""A dual that follows decisions by updating the factors near them, and can take them back."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, inline, nogil
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import IntList, Stop
from cython.cimports.mapsolve.kernels.dual.layout import (
    LIVE,
    PAIR,
    POTTS,
    TENSION,
    UNARY,
)
from cython.cimports.mapsolve.kernels.dual.redistribution import Redistribution

WORTH_WAKING = cython.declare(cython.double, 0.012)  # A change in a belief, as a share of a decision's usual fall.
WORTH_GOING_ON = cython.declare(cython.double, 0.02)  # The share of the gap that `WINDOW` updates must close.
WINDOW = cython.declare(i64, 80)
ONLY_DEATHS = cython.declare(cython.double, 1e300)  # A threshold that no other urgency reaches.


@cclass
class Trail(Redistribution):
    """Values are measured as falls below the bound that the dual gave at the start, which keeps rounding small.

    A decision is a state's index in `state` to take it, or that index's complement (~) to refuse it. Adding
    `state_count` makes it stand for that state and all before it; adding it twice, for that and all after it.
    A factor without tension sleeps. Invariant: no assignment that fits the decisions and falls less than `limit` uses
    anything dead, and each falls at least `fall`. With a `unit`, the `log` lists the updates.
    """

    def __init__(self, dual: Any, stop: Stop | None = None) -> None:
        Redistribution.__init__(self, dual, stop)
        self.trail, self.saved_at = IntList(), self.new_ints(self.node_count + self.factor_count)
        self.variable_of = self.ints(np.repeat(np.arange(self.variable_count), dual.model.sizes))
        self.node_factors = self.ints(dual.link_factor[dual.node_links])
        self.log = IntList()
        self.head = self.tail = self.clock = 0
        self.state_count = self.node_start[self.variable_count]
        self.queue, self.queued = self.new_ints(self.node_count + 1), self.new_flags(self.node_count)
        self.changed_at, self.died_at = self.new_ints(self.node_count), self.new_ints(self.node_count)
        self.updated_at = self.new_ints(self.factor_count)

    @cfunc
    @nogil
    @exceptval(check=False)
    def scale(self) -> float:
        """The size of a fall that matters here: what is left of the gap, once there is one."""
        return self.limit - self.fall if self.limit < INFINITY else max(1.0, self.fall)

    @cfunc
    @nogil
    @exceptval(check=False)
    def undo(self, mark: i64) -> cython.void:
        """Go back to when the trail had this length."""
        while self.trail.count > mark:
            start, length = self.trail.items[self.trail.count - 2], self.trail.items[self.trail.count - 1]
            self.trail.count -= length + 2
            memcpy(self.state + start, self.trail.items + self.trail.count, 8 * length)
        self.epoch += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def decide(self, decision: i64) -> cython.void:
        chosen: i64 = decision if decision >= 0 else ~decision
        form, chosen = chosen // self.state_count, chosen % self.state_count
        variable = self.variable_of[chosen]
        first, last = 0 if form == 1 else chosen, self.state_count if form == 2 else chosen
        self.epoch += 1
        save(self, variable, self.node_start[variable], self.node_start[variable + 1])
        for state in range(self.node_start[variable], self.node_start[variable + 1]):
            if (first <= state <= last) != (decision >= 0):
                self.state[state] = -INFINITY
        self.fall -= self.normalise(variable)
        self.clock += 1
        wake(self, variable, INFINITY)

    @cfunc
    @nogil
    @exceptval(check=False)
    def propagate(self, usual_fall: float) -> bint:
        """Update factors until deaths have spread and the bound has stalled. False if the fall reaches the limit."""
        self.deepest = self.scale()
        threshold: float = min(WORTH_WAKING * usual_fall, ONLY_DEATHS)
        look_at, fall_before = self.clock + WINDOW, self.fall
        while self.head != self.tail:
            node = self.queue[self.head]
            self.head = 0 if self.head == self.node_count else self.head + 1
            self.queued[node] = False
            update_around(self, node, threshold)
            if self.clock >= look_at:
                if self.fall - fall_before <= WORTH_GOING_ON * self.scale():
                    threshold = ONLY_DEATHS
                look_at, fall_before = self.clock + WINDOW, self.fall
        return self.fall < self.limit and not self.trail.failed

    @cfunc
    @nogil
    @exceptval(check=False)
    def update_all(self) -> cython.void:
        """Before any decision, and for good: measure each factor's tension against the gap as it is now."""
        self.deepest = self.scale()
        for factor in range(self.factor_count):
            if self.layouts[factor] != UNARY and self.fall < self.limit:
                if self.layouts[factor] in (PAIR, POTTS):
                    self.state[self.block_start[factor] + LIVE] = 0
                update(self, factor, ONLY_DEATHS)
        self.propagate(INFINITY)
        self.trail.count = 0


@cfunc
@inline
@nogil
@exceptval(check=False)
def save(self: Trail, owner: i64, start: i64, end: i64) -> cython.void:
    """Put a node's or a factor's part of `state` on the trail, once per decision."""
    length: i64 = end - start
    if self.saved_at[owner] != self.epoch and self.trail.reserve(length + 2):
        self.saved_at[owner] = self.epoch
        record = self.trail.items + self.trail.count
        memcpy(record, self.state + start, 8 * length)
        record[length], record[length + 1] = start, length
        self.trail.count += length + 2


@cfunc
@inline
@nogil
@exceptval(check=False)
def wake(self: Trail, node: i64, urgency: float) -> cython.void:
    self.changed_at[node] = self.clock
    if urgency == INFINITY:
        self.died_at[node] = self.clock
    if not self.queued[node]:
        self.queued[node], self.queue[self.tail] = True, node
        self.tail = 0 if self.tail == self.node_count else self.tail + 1


@cfunc
@nogil
@exceptval(check=False)
def update_around(self: Trail, node: i64, threshold: float) -> cython.void:
    """Update the node's waking factors that have not seen its last change."""
    news = self.changed_at if threshold < ONLY_DEATHS else self.died_at
    for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
        if not self.fall < self.limit:
            return
        factor = self.node_factors[slot]
        if (self.updated_at[factor] < news[node]) & (self.state[self.block_start[factor] + TENSION] > 0):
            update(self, factor, threshold)
        self.work += 3


@cfunc
@inline
@nogil
@exceptval(check=False)
def update(self: Trail, factor: i64, threshold: float) -> cython.void:
    first, end = self.link_start[factor], self.link_start[factor + 1]
    save(self, self.node_count + factor, self.block_start[factor], self.block_start[factor + 1])
    for link in range(first, end):
        node = self.link_node[link]
        save(self, node, self.node_start[node], self.node_start[node + 1])
    if self.unit:
        self.log.append(factor)
    self.work += 15
    self.clock += 1
    self.updated_at[factor] = self.clock
    self.fall += self.redistribute(factor, self.limit - self.fall)
    for link in range(first, end if self.fall < self.limit else first):
        if self.urgency[link - first] > threshold:
            wake(self, self.link_node[link], self.urgency[link - first])
