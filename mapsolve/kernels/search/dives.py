"""Depth-first branch and bound that minimises a cost, for any relaxation that can take and refuse a choice."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import IntList, Kernel, Stop

REPLAY_EFFORT = cython.declare(cython.double, 3)  # A node that starts from the root's bound has further to go.
# Events of a log. A relaxation has its own, from 2 on.
TAKE = cython.declare(cython.const[i64], 0)
CLOSE = cython.declare(cython.const[i64], 1)


@cclass
class Dives(Kernel):
    """A decision is a choice to take it, or its complement (~) to refuse it. A relaxation keeps a stack of levels.

    Invariant: each assignment that fits the decisions costs at least `bound`, or at least `limit`.
    """

    def __init__(self, width: i64, choices: i64, stop: Stop | None = None, seed: int = 0) -> None:
        Kernel.__init__(self, stop, seed)
        self.path, self.path_bound = self.new_ints(choices + 1), self.new_floats(choices + 1)
        self.best_array, self.width = np.zeros(width, np.int64), width
        self.best, self.log = self.ints(self.best_array), IntList()

    def take_log(self) -> tuple[Any, Any, Any]:
        """If it `logs`: each event since the last call, its item and its number."""
        rows, self.log.count = self.log.to_array().reshape(-1, 3), 0
        return rows[:, 0], rows[:, 1], rows[:, 2].view(np.float64)

    @cfunc
    @nogil
    @exceptval(check=False)
    def note(self, event: i64, item: i64, number: float) -> cython.void:
        bits: i64 = 0
        if self.logs:
            memcpy(cython.address(bits), cython.address(number), 8)
            self.log.append(event)
            self.log.append(item)
            self.log.append(bits)

    def tighten_root(self, limit: float, slack: float, effort: float) -> Any:
        """Improve the bound where all dives start. Returns the best assignment or None, the limit and the bound."""
        self.limit, self.wanted, self.slack, self.found = limit, limit, slack, False
        with nogil:
            self.begin()
            self.bound = self.bound if self.examine(effort) >= 0 else self.limit
            self.keep()
        return self.best_array.copy() if self.found else None, self.limit, self.bound

    def explore(self, decisions: Any, limit: float, wanted: float, slack: float, most_work: float) -> Any:
        """Search below the decisions for costs under the limit, which each one found lowers to `slack` below itself.

        Returns the best assignment under `wanted` or None, the limit, and what is left open: (bound, decisions).
        """
        given: i64 = len(decisions)
        held: Kernel = Kernel()
        memcpy(self.path, held.ints(decisions), 8 * given)
        self.limit, self.wanted, self.slack, self.found, self.depth = limit, wanted, slack, False, given
        with nogil:
            self.begin()
            for level in range(given):
                if self.path[level] >= 0:
                    self.take(self.path[level])
                else:
                    self.refuse(~self.path[level])
            unfinished: bint = self.descend(self.work + most_work)
        return self.best_array.copy() if self.found else None, self.limit, self.open_nodes(given) if unfinished else []

    def open_nodes(self, given: i64) -> list[tuple[float, Any]]:
        path = np.array([self.path[level] for level in range(self.depth)], np.int64)
        left = [(self.path_bound[self.depth - 1], path)]
        for level in range(given, self.depth):
            if self.path[level] >= 0 and self.path_bound[level] < self.limit:
                left.append((self.path_bound[level], np.append(path[:level], ~self.path[level])))
        return left

    @cfunc
    @nogil
    @exceptval(check=False)
    def descend(self, deadline: float) -> bint:
        """True if it stopped with work left, just after a decision."""
        floor, effort = self.depth, REPLAY_EFFORT
        while True:
            choice = self.examine(effort)
            if choice >= 0:
                self.path[self.depth], self.path_bound[self.depth] = choice, self.bound
                self.depth += 1
                self.note(TAKE, choice, 0)
                self.take(choice)
            elif not self.backtrack(floor):
                return False
            if self.work >= deadline or self.stopped():
                return True
            effort = 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def backtrack(self, floor: i64) -> bint:
        """Refuse the last choice whose other side is still open; False if there is none."""
        while self.depth > floor:
            choice = self.path[self.depth - 1]
            if choice >= 0:
                self.note(CLOSE, 0, 0)
                self.leave()
                if self.path_bound[self.depth - 1] < self.limit:
                    self.path[self.depth - 1] = ~choice
                    self.refuse(choice)
                    return True
            self.depth -= 1
        return False

    @cfunc
    @nogil
    @exceptval(check=False)
    def offer(self, states: p_i64, cost: float) -> cython.void:
        if cost < self.wanted:
            self.wanted, self.limit, self.found = cost - self.slack, min(self.limit, cost - self.slack), True
            memcpy(self.best, states, 8 * self.width)

    @cfunc
    @nogil
    @exceptval(check=False)
    def begin(self) -> cython.void:
        """Make a copy of the root the only level."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep(self) -> cython.void:
        """Make the only level the root."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, choice: i64) -> cython.void:
        """Add a level."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def leave(self) -> cython.void:
        """Drop the last level."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def refuse(self, choice: i64) -> cython.void:
        """Change the last level."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def examine(self, effort: float) -> i64:
        """Set `bound` and return a choice that is still open, or -1 if nothing here costs less than the limit."""
        return -1
