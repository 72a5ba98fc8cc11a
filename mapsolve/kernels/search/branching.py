"""What a search does next: the variable to branch on, and the parts that it can solve alone."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, nogil
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.dual.layout import (
    PAIR,
    TENSION,
)
from cython.cimports.mapsolve.kernels.search.trail import Trail

REMEMBERED = cython.declare(cython.double, 30)  # Branches that make up the usual gain at a depth.
MOST_UNHALVED = cython.declare(i64, 6)  # Live states of an ordered variable, up to which they are tried one by one.
ALIKE = cython.declare(cython.double, 0.5)  # How unlike neighbouring states may be, relative to distant ones.
SAMPLED_COLUMNS = cython.declare(i64, 4)
SPLIT_PAUSE = cython.declare(cython.double, 10)  # After looking for parts in vain, as a multiple of that work.


@cclass
class Branching(Trail):
    """Only the variables in `focus[focus_start:focus_end]` are looked at. Each part that is split off follows its
    whole there, and is at most half its size.

    A branch's gain is the share of the gap that it closes, which is 1 if it fails. Statistics come in pairs, for taking
    and for refusing a state. `usual` has the mean gain per depth. Per variable, `gained` sums its gains, and `expected`
    the usual ones at the depths where it was tried.
    """

    def __init__(self, dual: Any, stop: Stop | None = None) -> None:
        Trail.__init__(self, dual, stop)
        count, levels = self.variable_count, self.node_start[self.variable_count] + 2
        self.load_uses()
        self.focus, self.looks, self.next_split = self.ints(np.arange(2 * count)), 0, 0.0
        self.guess, self.open_at, self.reached = self.new_ints(count), self.new_ints(count), self.new_ints(count)
        self.usual, self.trials = self.new_floats(2 * levels), self.new_floats(2 * levels)
        self.gained, self.expected = self.floats(dual.experience[0]), self.floats(dual.experience[1])
        self.ordered = self.new_flags(count)
        for variable in range(count):
            self.ordered[variable] = self.sizes[variable] > MOST_UNHALVED and is_ordered(self, variable)

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self) -> i64:
        """The best state of the variable to branch on, or -1 if all are decided. `guess` gets each one's best state."""
        margin: float = self.limit - self.fall
        scale = self.scale()
        choice: i64 = -1
        best_score = -1.0
        self.looks, self.open_count = self.looks + 1, 0
        for place in range(self.focus_start, self.focus_end):
            variable = self.focus[place]
            belief = self.state + self.node_start[variable]
            top: i64 = 0
            runner_up: float = -INFINITY
            live: i64 = 0
            for state in range(self.sizes[variable]):
                live += belief[state] > -margin
                if belief[state] > belief[top]:
                    top, runner_up = state, belief[top]
                elif state != top:
                    runner_up = max(runner_up, belief[state])
            self.guess[variable] = top
            self.work += 10 + 2 * self.sizes[variable]
            if runner_up > -INFINITY:
                self.open_at[variable], self.open_count = self.looks, self.open_count + 1
                score = rate(self, variable) / (live * (0.1 - runner_up / scale))
                if score > best_score:
                    choice, best_score = self.node_start[variable] + top, score
        return halved(self, choice) if choice >= 0 and self.ordered[self.variable_of[choice]] else choice

    @cfunc
    @nogil
    @exceptval(check=False)
    def learn(self, decision: i64, depth: i64, gain: float) -> cython.void:
        refused: i64 = decision < 0
        level: i64 = 2 * depth + refused
        self.trials[level] = min(self.trials[level] + 1, REMEMBERED)
        self.usual[level] += (gain - self.usual[level]) / self.trials[level]
        side: i64 = 2 * self.variable_of[(~decision if refused else decision) % self.state_count] + refused
        self.gained[side] += gain
        self.expected[side] += self.usual[level]

    @cfunc
    @nogil
    @exceptval(check=False)
    def usual_fall(self, depth: i64) -> float:
        return self.scale() * max(0.01, (self.usual[2 * depth] + self.usual[2 * depth + 1]) / 2)

    @cfunc
    @nogil
    @exceptval(check=False)
    def smallest_part(self) -> i64:
        """After `choose`: if the factors that are awake tie the open variables into several parts, list the smallest
        after the focus, and return its size. Otherwise return 0. A lone variable is no part."""
        if self.work < self.next_split:
            return 0
        before = self.work
        parts: i64 = 0
        smallest: i64 = 0
        for place in range(self.focus_start, self.focus_end):
            size: i64 = reach(self, self.focus[place]) if self.open_at[self.focus[place]] == self.looks else 0
            if size > 1:
                parts += 1
                if (size < smallest or not smallest) and 2 * size <= self.focus_end - self.focus_start:
                    memcpy(self.focus + self.focus_end, self.reached, 8 * size)
                    smallest = size
        self.next_split = self.work + (0 if parts > 1 else SPLIT_PAUSE * (self.work - before))
        return smallest if parts > 1 else 0


@cfunc
@nogil
@exceptval(check=False)
def rate(self: Branching, variable: i64) -> float:
    """High where the variable's factors are tense, and both its branches have gained more than is usual."""
    score = 0.0
    for use in range(self.use_start[variable], self.use_start[variable + 1]):
        score += self.state[self.block_start[self.use_factor[use]] + TENSION]
    self.work += 2 * (self.use_start[variable + 1] - self.use_start[variable])
    for side in range(2 * variable, 2 * variable + 2):
        score *= (1 + self.gained[side]) / (1 + self.expected[side])
    return score


@cfunc
@nogil
@exceptval(check=False)
def reach(self: Branching, source: i64) -> i64:
    """List in `reached` the part of an open variable, whose variables then no longer count as open; return its size."""
    self.reached[0], self.open_at[source] = source, 0
    size: i64 = 1
    visited: i64 = 0
    while visited < size < self.open_count:
        variable = self.reached[visited]
        visited += 1
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor = self.use_factor[use]
            self.work += 8
            if self.state[self.block_start[factor] + TENSION] > 0:
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    other = self.scope_vars[slot]
                    if self.open_at[other] == self.looks:
                        self.reached[size], self.open_at[other] = other, 0
                        size += 1
    self.open_count -= size
    return size


@cfunc
@nogil
@exceptval(check=False)
def halved(self: Branching, best: i64) -> i64:
    """The decision for the half of the variable's live states that has its best one, unless they are few."""
    variable = self.variable_of[best]
    live: i64 = 0
    for state in range(self.node_start[variable], self.node_start[variable + 1]):
        live += self.state[state] > -INFINITY
    if live <= MOST_UNHALVED:
        return best
    middle, passed = self.node_start[variable] - 1, cython.declare(i64, 0)
    while passed < live // 2:
        middle += 1
        passed += self.state[middle] > -INFINITY
    return self.state_count + middle if best <= middle else 2 * self.state_count + middle + 1


@cfunc
@nogil
@exceptval(check=False)
def is_ordered(self: Branching, variable: i64) -> bint:
    """Whether its pair tables treat neighbouring states much alike, so that half of its states tell nearly as much
    as one. Differences of differences leave out what belongs to one variable alone."""
    size, near, far = self.sizes[variable], 0.0, 0.0
    for use in range(self.use_start[variable], self.use_start[variable + 1]):
        factor, down = self.use_factor[use], self.use_stride[use]
        if self.layouts[factor] == PAIR:
            table = self.values + self.table_start[self.table_of[factor]]
            columns = (self.table_start[self.table_of[factor] + 1] - self.table_start[self.table_of[factor]]) // size
            across: i64 = 1 if down > 1 else size
            for _ in range(SAMPLED_COLUMNS):
                first, second = table + self.below(columns) * across, table + self.below(columns) * across
                for state in range(size - 1):
                    own, other = state * down, self.below(size) * down
                    near += unlike(first[own] - second[own], first[own + down] - second[own + down])
                    far += unlike(first[own] - second[own], first[other] - second[other])
    return near < ALIKE * far


@cfunc
@nogil
@exceptval(check=False)
def unlike(first: float, second: float) -> float:
    """0 where an entry is forbidden."""
    return fabs(first - second) if fabs(first - second) < INFINITY else 0
