"""Depth-first branch and bound on a dual, which solves independent parts one by one."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, ceil
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.search.branching import Branching
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of

WORTH_MEASURING = cython.declare(cython.double, 0.7)  # The share of the gap left at which tensions are measured again.
# A part may take this share of all work so far, within these ends.
PART_SHARE = cython.declare(cython.double, 0.125)
LEAST_PART_WORK = cython.declare(cython.double, 2e6)
MOST_PART_WORK = cython.declare(cython.double, 5e8)
# A dive ends once it has saved this many numbers; its replay saves far fewer.
TRAIL_ROOM = cython.declare(i64, 1 << 23)
# The other events of a log, as in `model/certificate.py`.
LIMIT = cython.declare(cython.const[i64], -1)
ENTER = cython.declare(cython.const[i64], -2)
BRANCH = cython.declare(cython.const[i64], -3)
CLOSE = cython.declare(cython.const[i64], -4)
PART = cython.declare(cython.const[i64], -5)
LEAVE = cython.declare(cython.const[i64], -6)


@final
@cclass
class Search(Branching):
    """A part that has been solved keeps its best states without any decision on the path. The fall is then the least
    that the part can have, so the invariant of `Trail` still covers the assignments with other states there.
    """

    root_bound: float
    root_fall: float
    measured_limit: float
    cutoff: float
    closed: float
    slack: float
    path: p_i64
    path_trail: p_i64
    path_fall: p_double
    depth: i64
    splits: bint
    largest_part: i64
    part_deadline: float
    trail_room: i64
    part_states: p_i64
    best: p_i64
    found: bint
    best_array: Any
    dives: list[Any]
    deepest_limit: float
    nodes = cython.declare(i64, visibility="public")

    def __init__(self, dual: Any, bound: float, splits: bint, stop: Stop | None = None) -> None:
        """The dual must be direct. Parts are compared by their falls, so `splits` needs rounding within the slack."""
        Branching.__init__(self, dual, stop)
        count, levels = self.variable_count, self.node_start[self.variable_count] + 1
        self.root_bound, self.measured_limit = bound, INFINITY
        self.path, self.path_trail, self.path_fall = (
            self.new_ints(levels),
            self.new_ints(levels),
            self.new_floats(levels),
        )
        self.focus_start, self.focus_end = 0, count
        self.splits, self.largest_part, self.part_states = splits, count, self.new_ints(2 * count)
        self.best_array = np.zeros(count, np.int64)
        self.best = self.ints(self.best_array)

    def start_log(self, dives: list[Any], unit: float, deepest_limit: float) -> None:
        """Append the events of each dive to the list. All values must be multiples of the unit, and no possible
        assignment may fall as far as the deepest limit."""
        self.dives, self.unit, self.deepest_limit = dives, unit, deepest_limit

    @cfunc
    @nogil
    @exceptval(check=False)
    def note(self, event: i64) -> cython.void:
        if self.unit:
            self.log.append(event)

    @cfunc
    @nogil
    @exceptval(check=False)
    def set_limit(self, limit: float) -> cython.void:
        self.limit = limit
        if self.unit:
            units = ceil(min(max(limit, 0.0), self.deepest_limit) / self.unit)
            self.limit = units * self.unit
            self.note(LIMIT)
            self.note(cython.cast(i64, units))

    def explore(self, decisions: Any, cutoff: float, slack: float, backtracks: i64, most_work: float) -> Any:
        """Search below the decisions for assignments above the cutoff, which each one found raises by `slack` more.

        Returns the best one or None, a bound on what was left behind, and what is left open after that many backtracks
        or that much work: a list of (bound, decisions). What an earlier call's cutoff excluded stays excluded.
        """
        given: i64 = len(decisions)
        held: Kernel = Kernel()
        memcpy(self.path, held.ints(decisions), 8 * given)
        self.set_limit(self.root_bound - cutoff)
        self.slack, self.found = slack, False
        self.cutoff, self.closed, self.fall, self.depth = cutoff, cutoff, self.root_fall, given
        self.negligible = slack / (10 * self.factor_count)
        self.largest_part += 1
        with nogil:
            if not self.clock or self.limit < WORTH_MEASURING * self.measured_limit:
                self.update_all()
                self.root_fall, self.measured_limit = self.fall, self.limit
            unfinished: bint = self.replay(given)
            self.trail_room = self.trail.count + TRAIL_ROOM
            if unfinished:
                unfinished = self.descend(backtracks, self.work + most_work)
            else:
                self.note(CLOSE)
            if unfinished:
                self.note(LEAVE)
            self.undo(0)
        if self.trail.failed:
            raise MemoryError
        if self.unit:
            self.dives.append(self.log.to_array())
            self.log.count = 0
        left = self.open_nodes(given) if unfinished else []
        return self.best_array.copy() if self.found else None, max(self.closed, self.cutoff), left

    def open_nodes(self, given: i64) -> list[tuple[float, Any]]:
        path = np.empty(self.depth, np.int64)
        for level in range(self.depth):
            path[level] = self.path[level]
        left = [(self.root_bound - self.fall, path)]
        for level in range(given, self.depth):
            if self.path[level] >= 0 and self.path_fall[level] < self.limit:
                sibling = path[: level + 1].copy()
                sibling[level] = ~self.path[level]
                left.append((self.root_bound - self.path_fall[level], sibling))
        return left

    @cfunc
    @nogil
    @exceptval(check=False)
    def replay(self, count: i64) -> bint:
        self.note(ENTER)
        self.note(count)
        for level in range(count):
            self.note(self.path[level])
            self.decide(self.path[level])
        return self.propagate(self.usual_fall(count))

    @cfunc
    @nogil
    @exceptval(check=False)
    def branch(self, decision: i64) -> bint:
        """Take one step down, and say whether it leads to a live node."""
        before, scale = self.fall, self.scale()
        self.path[self.depth], self.path_trail[self.depth] = decision, self.trail.count
        self.path_fall[self.depth] = before
        self.depth, self.nodes = self.depth + 1, self.nodes + 1
        if decision >= 0:
            self.note(BRANCH)
            self.note(decision)
        self.decide(decision)
        informative: bint = self.fall < self.limit
        alive = self.propagate(self.usual_fall(self.depth))
        if informative:
            self.learn(decision, self.depth, min(1.0, (self.fall - before) / scale))
        return alive

    @cfunc
    @nogil
    @exceptval(check=False)
    def descend(self, backtracks: float, deadline: float) -> bint:
        """Search depth first from a live node; True if it stopped at a live node, with work left."""
        floor = self.depth
        while backtracks > 0 and self.work < deadline and self.trail.count < self.trail_room and not self.stopped():
            alive = self.advance()
            while not alive:
                self.note(CLOSE)
                while self.depth > floor and (
                    self.path[self.depth - 1] < 0 or self.path_fall[self.depth - 1] >= self.limit
                ):
                    self.depth -= 1
                    if self.path[self.depth] >= 0:
                        self.note(CLOSE)
                if self.depth == floor:
                    return False
                self.depth -= 1
                self.undo(self.path_trail[self.depth])
                self.fall = self.path_fall[self.depth]
                backtracks -= 1
                alive = self.branch(~self.path[self.depth])
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def advance(self) -> bint:
        """Settle a leaf, solve a part or branch; True if that leaves a live node."""
        decision = self.choose()
        if decision < 0:
            self.settle_leaf()
            return False
        size: i64 = self.smallest_part() if self.splits else 0
        return self.solve_part(size) if 0 < size <= self.largest_part else self.branch(decision)

    @cfunc
    @nogil
    @exceptval(check=False)
    def solve_part(self, size: i64) -> bint:
        """Find the best states of the part listed after the focus, and keep them; False if none is good enough.

        If that takes too long nothing changes, except that parts of this size are passed over for a while.
        """
        start, end = self.focus_start, self.focus_end
        limit, fall, mark, depth = self.limit, self.fall, self.trail.count, self.depth
        if not start:
            self.part_deadline = self.work + min(MOST_PART_WORK, max(LEAST_PART_WORK, PART_SHARE * self.work))
        self.focus_start, self.focus_end, self.part_states[end] = end, end + size, -1
        logged: i64 = self.log.count
        self.note(PART)
        unfinished = self.descend(INFINITY, self.part_deadline)
        least_fall = self.limit
        self.undo(mark)
        self.focus_start, self.focus_end, self.limit, self.fall, self.depth = start, end, limit, fall, depth
        if unfinished:
            self.log.count = logged
            self.largest_part = self.largest_part if start else 3 * size // 4
            return True
        if self.part_states[end] < 0:
            return False
        for place in range(end, end + size):
            self.decide(self.node_start[self.focus[place]] + self.part_states[place])
        logged = self.log.count  # The checker needs no states for the part.
        alive = self.propagate(INFINITY)
        self.fall, self.log.count = least_fall, logged
        return alive

    @cfunc
    @nogil
    @exceptval(check=False)
    def settle_leaf(self) -> cython.void:
        """Within a part, keep the states and look for better ones. Otherwise score the assignment."""
        if self.focus_start:
            self.set_limit(self.fall - self.negligible)
            for place in range(self.focus_start, self.focus_end):
                self.part_states[place] = self.guess[self.focus[place]]
            return
        total = Sum(self.constant, 0.0)
        self.work += 5 * self.factor_count
        for factor in range(self.factor_count):
            add(cython.address(total), self.value_at(factor, self.guess))
        value = value_of(total)
        if self.splits:
            self.closed = max(self.closed, self.root_bound - self.fall)
        if value > self.cutoff:
            self.cutoff = value + self.slack
            self.set_limit(self.root_bound - self.cutoff)
            self.found = True
            memcpy(self.best, self.guess, 8 * self.variable_count)
