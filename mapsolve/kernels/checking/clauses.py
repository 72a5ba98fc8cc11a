"""Clauses under unit propagation, which shows that a further clause follows from them."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, final, inline
from cython import longlong as i64
from cython.cimports.cpython.exc import PyErr_CheckSignals

# A clause in `store`: its length, which is 0 once it is deleted; the next clause on the list of each of its first two
# literals, which watch it; and its literals.
LENGTH = cython.declare(cython.const[i64], 0)
NEXT = cython.declare(cython.const[i64], 1)
LITERALS = cython.declare(cython.const[i64], 3)


@final
@cclass
class Clauses:
    """A literal is the number of a variable, negated for its opposite. Inside it is twice that, plus 1 if negated.

    Invariant: the literals on the `trail` are those that are `true`, and follow from the clauses that were added and
    from what is assumed. If the clauses are `refuted`, everything follows.
    """

    store: i64[::1]
    used: i64
    watches: i64[::1]
    true: cython.uchar[::1]
    seen: i64[::1]
    trail: i64[::1]
    assigned: i64
    by_hash: dict[int, int]
    refuted: bint

    def __init__(self, variable_count: i64) -> None:
        self.store, self.used, self.by_hash = np.zeros(1024, np.int64), 1, {}
        self.watches, self.seen, self.trail = np.zeros((3, 2 * variable_count + 2), np.int64)
        self.true = np.zeros(2 * variable_count + 2, np.uint8)

    def add(self, literals: i64[::1]) -> None:
        """Clauses that are known to hold, each ended by 0."""
        first: i64 = 0
        for end in range(len(literals)):
            if not literals[end]:
                self.attach(literals, first, end)
                first = end + 1

    def learn(self, literals: i64[::1]) -> None:
        """Clauses, each ended by 0. One that starts with 0 is deleted, and any other is added if it follows."""
        first: i64 = 0
        for end in range(len(literals)):
            if not literals[end] and end > first:
                if not literals[first]:
                    self.store[self.by_hash.pop(hashed(literals, first + 1, end), 0) + LENGTH] = 0
                elif self.follows(literals, first, end):
                    self.by_hash[hashed(literals, first, end)] = self.attach(literals, first, end)
                first = end + 1
                PyErr_CheckSignals()

    def implies(self, clause: Any) -> bool:
        return self.follows(np.array(clause, np.int64), 0, len(clause))

    @cfunc
    def follows(self, literals: i64[::1], first: i64, end: i64) -> bint:
        """Whether propagation finds a conflict once all of these literals are false."""
        mark, conflict = self.assigned, self.refuted
        for place in range(first, end):
            conflict = conflict or not self.assign(inside(literals[place]) ^ 1)
        conflict = conflict or not self.propagate(mark)
        while self.assigned > mark:
            self.assigned -= 1
            self.true[self.trail[self.assigned]] = False
        return conflict

    @cfunc
    @inline
    def assign(self, literal: i64) -> bint:
        """False if the opposite is true."""
        if not (self.true[literal] or self.true[literal ^ 1]):
            self.true[literal], self.trail[self.assigned] = True, literal
            self.assigned += 1
        return self.true[literal]

    @cfunc
    def attach(self, literals: i64[::1], first: i64, end: i64) -> i64:
        """Add a clause without its false literals. Returns its place in the store, or 0 if it needs none."""
        clause, length, mark = self.used, cython.declare(i64, 0), self.assigned
        if clause + LITERALS + end - first > len(self.store):
            self.store = np.append(self.store, np.zeros(len(self.store) + end - first, np.int64))
        self.used += 1  # Each call stamps what it has seen with a number of its own.
        for place in range(first, end):
            literal = inside(literals[place])
            if self.true[literal]:
                return 0
            if not self.true[literal ^ 1] and self.seen[literal] != clause:
                self.seen[literal], self.store[clause + LITERALS + length], length = clause, literal, length + 1
        if length < 2:
            self.refuted |= not (length and self.assign(self.store[clause + LITERALS]) and self.propagate(mark))
            return 0
        self.store[clause + LENGTH], self.used = length, clause + LITERALS + length
        for side in range(2):
            literal = self.store[clause + LITERALS + side]
            self.store[clause + NEXT + side], self.watches[literal] = self.watches[literal], clause
        return clause

    @cfunc
    def propagate(self, done: i64) -> bint:
        """From this place on the trail; False at a conflict."""
        while done < self.assigned:
            false, done = self.trail[done] ^ 1, done + 1
            clause, before = self.watches[false], cython.declare(i64, 0)  # Where the list points to the clause.
            while clause:
                side: i64 = self.store[clause + LITERALS] != false
                other, following = self.store[clause + LITERALS + 1 - side], self.store[clause + NEXT + side]
                if self.store[clause + LENGTH] and (self.true[other] or not self.rewatch(clause, side)):
                    if not self.assign(other):
                        return False
                    before = clause + NEXT + side
                elif before:
                    self.store[before] = following
                else:
                    self.watches[false] = following
                clause = following
        return True

    @cfunc
    @inline
    def rewatch(self, clause: i64, side: i64) -> bint:
        """Let a later literal that is not false take the place of a watch, if there is one."""
        for place in range(clause + LITERALS + 2, clause + LITERALS + self.store[clause + LENGTH]):
            literal = self.store[place]
            if not self.true[literal ^ 1]:
                self.store[place], self.store[clause + LITERALS + side] = self.store[clause + LITERALS + side], literal
                self.store[clause + NEXT + side], self.watches[literal] = self.watches[literal], clause
                return True
        return False


@cfunc
@inline
def inside(literal: i64) -> i64:
    return 2 * literal if literal > 0 else 1 - 2 * literal


@cfunc
def hashed(literals: i64[::1], first: i64, end: i64) -> cython.ulonglong:
    """The same for any order. A collision only deletes the wrong clause."""
    total: cython.ulonglong = 0
    multiplier: cython.ulonglong = 0x9E3779B97F4A7C15
    for place in range(first, end):
        mixed: cython.ulonglong = multiplier * cython.cast(cython.ulonglong, literals[place])
        total += (mixed ^ mixed >> 29) * multiplier
    return total
