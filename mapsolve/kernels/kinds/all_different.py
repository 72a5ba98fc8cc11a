"""Each variable that takes a value which another has taken loses a penalty.

The block holds the penalty (inf if hard), a constant, the number of values, and a value per state of each variable:
its number, IGNORED if it may repeat, or TAKEN if a variable that is no longer in the scope has it.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, Live, Place, Span, Split

PENALTY = cython.declare(cython.const[i64], 0)
CONSTANT = cython.declare(cython.const[i64], 1)
VALUE_COUNT = cython.declare(cython.const[i64], 2)
HEADER = cython.declare(cython.const[i64], 3)
IGNORED = cython.declare(cython.const[i64], -1)
TAKEN = cython.declare(cython.const[i64], -2)


@final
@cclass
class Factors(Kind):
    """The bound is an assignment problem, solved by shortest augmenting paths. A variable either holds a value, which
    then has a price, or falls back on its best state that needs none.

    Invariant: each variable that has been placed has a best state at the `prices`, and only values that are or will
    be held have a price.
    """

    prices: p_double
    distances: p_double
    holders: p_i64
    held: p_i64
    reached_from: p_i64
    frontier: p_i64
    offsets: p_i64
    fallbacks: p_double

    def __init__(self, model: Any) -> None:
        Kind.__init__(self, model)
        room = self.most_states
        self.prices, self.distances, self.holders = self.new_floats(room), self.new_floats(room), self.new_ints(room)
        self.reached_from, self.frontier = self.new_ints(room), self.new_ints(room)
        self.held, self.offsets = self.new_ints(self.largest_arity), self.new_ints(self.largest_arity + 1)
        self.fallbacks = self.new_floats(self.largest_arity)

    @cfunc
    @nogil
    @exceptval(check=False)
    def value_count(self, factor: i64) -> i64:
        return cython.cast(i64, self.block(factor)[VALUE_COUNT])

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        block, scope = self.block(factor), self.scope(factor)
        labels = block + HEADER
        memset(self.holders, 0, 8 * self.value_count(factor))
        repeats: i64 = 0
        for slot in range(self.arity(factor)):
            repeats += self.take(cython.cast(i64, labels[states[scope[slot]]]))
            labels += self.sizes[scope[slot]]
        return block[CONSTANT] - block[PENALTY] * repeats if repeats else block[CONSTANT]

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, label: i64) -> bint:
        """Note the value in `holders`, and say whether it was taken already."""
        if label < 0:
            return label == TAKEN
        self.holders[label] += 1
        return self.holders[label] > 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        block = self.block(factor)
        worst = block[PENALTY] * self.arity(factor) if block[PENALTY] < INFINITY else 0
        least = block[CONSTANT] - worst if block[CONSTANT] > -INFINITY else INFINITY
        return Span(least, block[CONSTANT], block[PENALTY] == INFINITY)

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        marks[PENALTY], marks[CONSTANT] = self.block(factor)[PENALTY] < INFINITY, True
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        return HEADER + self.free_state_count(factor, live)

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        labels, scope, end = self.block(factor) + HEADER, self.scope(factor), out + HEADER
        memcpy(out, self.block(factor), 8 * HEADER)
        memset(self.holders, 0, 8 * self.value_count(factor))
        for slot in range(self.arity(factor)):
            if live.count[scope[slot]] > 1:
                end += self.copy_live(scope[slot], live, labels, 1, end)
            elif self.take(cython.cast(i64, labels[live.states[self.state_start[scope[slot]]]])):
                out[CONSTANT] -= out[PENALTY]
            labels += self.sizes[scope[slot]]
        # The values that are left get new numbers, which `holders` keeps as -1, -2...
        out[VALUE_COUNT] = 0
        for place in range(HEADER, end - out):
            label = cython.cast(i64, out[place])
            if label >= 0 and not self.holders[label]:
                out[VALUE_COUNT] += 1
                self.holders[label] = -cython.cast(i64, out[VALUE_COUNT])
            if label >= 0:
                out[place] = TAKEN if self.holders[label] > 0 else -1 - self.holders[label]

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        block, arity = self.block(factor), self.arity(factor)
        self.prepare(factor, split)
        if self.needs_every_value(factor):
            self.reduce_columns(factor, split.shares)
        for slot in range(arity):
            if not self.place(factor, slot, split.shares):
                return -INFINITY
        count, top = self.offsets[arity], block[CONSTANT]
        for label in range(self.value_count(factor)):
            self.prices[label] = min(max(self.prices[label], 0.0), block[PENALTY])  # Whatever rounding has done.
            top += self.prices[label]
        for place in range(count):
            if block[HEADER + place] >= 0:
                split.shares[place] -= self.prices[cython.cast(i64, block[HEADER + place])]
        top += self.normalise(factor, split)
        memcpy(split.losses, split.shares, 8 * count)
        for slot in range(arity):
            for place in range(self.offsets[slot], self.offsets[slot + 1] if self.held[slot] >= 0 else 0):
                if block[HEADER + place] == self.held[slot]:
                    split.choice[slot] = place - self.offsets[slot]
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def prepare(self, factor: i64, split: cython.pointer[Split]) -> cython.void:
        """Copy the scores to the shares, less the penalty of values that are gone. Set fallbacks and the tension."""
        block, scope, arity = self.block(factor), self.scope(factor), self.arity(factor)
        labels, shares = block + HEADER, split.shares
        for label in range(self.value_count(factor)):
            self.prices[label], self.holders[label], self.frontier[label] = 0, -1, -1
        for slot in range(arity):
            self.offsets[slot + 1] = self.offsets[slot] + self.sizes[scope[slot]]
            live: i64 = 0
            last: i64 = 0
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                shares[place] = split.scores[place] - (block[PENALTY] if labels[place] == TAKEN else 0)
                live, last = (live + 1, place) if shares[place] > -INFINITY else (live, last)
            if live == 1 and labels[last] >= 0 and block[PENALTY] == INFINITY:
                self.frontier[cython.cast(i64, labels[last])] = slot
        undecided: i64 = 0
        for slot in range(arity):
            fallback: float = -INFINITY
            live = 0
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                if labels[place] >= 0 and self.frontier[cython.cast(i64, labels[place])] not in (-1, slot):
                    shares[place] = -INFINITY
                fallback = max(fallback, shares[place] - (block[PENALTY] if labels[place] >= 0 else 0))
                live += shares[place] > -INFINITY
            self.fallbacks[slot], undecided = fallback, undecided + (live > 1)
        split.tension = 0.5 if undecided else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def needs_every_value(self, factor: i64) -> bint:
        for slot in range(self.arity(factor)):
            if self.fallbacks[slot] > -INFINITY:
                return False
        return self.value_count(factor) == self.arity(factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def reduce_columns(self, factor: i64, scores: p_double) -> cython.void:
        """Start each value at the price that makes it someone's best, which is allowed as all will be held.

        Scores that an earlier split left differ by little else, and from no prices their paths would be the longest.
        """
        labels, count = self.block(factor) + HEADER, self.value_count(factor)
        for label in range(count):
            self.prices[label] = -INFINITY
        for slot in range(count):
            best: float = -INFINITY
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                best = max(best, scores[place])
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                if labels[place] >= 0 and scores[place] > -INFINITY:
                    label = cython.cast(i64, labels[place])
                    self.prices[label] = max(self.prices[label], scores[place] - best)
        lowest = 0.0
        for label in range(count):
            self.prices[label] = self.prices[label] if self.prices[label] > -INFINITY else 0
            lowest = min(lowest, self.prices[label])
        for label in range(count):
            self.prices[label] -= lowest

    @cfunc
    @nogil
    @exceptval(check=False)
    def place(self, factor: i64, source: i64, scores: p_double) -> bint:
        """Find the variable a value or a fallback, moving others along the cheapest path; False if there is none.

        A distance is what that path loses. `frontier` lists the values: first those that are done, then the others.
        """
        labels, count = self.block(factor) + HEADER, self.value_count(factor)
        for label in range(count):
            self.distances[label], self.frontier[label] = INFINITY, label
        slot, reach, done = source, 0.0, cython.declare(i64, 0)
        exit_loss, exit_slot = -self.fallbacks[source], source
        self.held[source] = -1
        while True:
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                label = cython.cast(i64, labels[place])
                if (
                    label >= 0
                    and self.holders[label] >= -1
                    and reach + self.prices[label] - scores[place] < self.distances[label]
                ):
                    self.distances[label], self.reached_from[label] = reach + self.prices[label] - scores[place], slot
            nearest = self.take_nearest(done, count)
            self.work += 10 + 4 * count
            if nearest < 0 or self.distances[nearest] >= exit_loss:
                return self.augment(done, exit_loss, exit_slot, -1)
            if self.holders[nearest] < 0:
                return self.augment(done, self.distances[nearest], self.reached_from[nearest], nearest)
            slot, done = self.holders[nearest], done + 1
            self.holders[nearest] = -2 - slot  # Marks it as done.
            for place in range(self.offsets[slot], self.offsets[slot + 1]):
                if labels[place] == nearest:
                    reach = self.distances[nearest] + scores[place] - self.prices[nearest]
            if reach - self.fallbacks[slot] < exit_loss:
                exit_loss, exit_slot = reach - self.fallbacks[slot], slot

    @cfunc
    @nogil
    @exceptval(check=False)
    def take_nearest(self, done: i64, count: i64) -> i64:
        """Move the nearest value that is not done to the front of those, and return it. Free values win ties."""
        best: i64 = -1
        least: float = INFINITY
        for index in range(done, count):
            label = self.frontier[index]
            if self.distances[label] < least or (self.distances[label] == least and self.holders[label] < 0):
                best, least = index, self.distances[label]
        if least == INFINITY:
            return -1
        self.frontier[done], self.frontier[best] = self.frontier[best], self.frontier[done]
        return self.frontier[done]

    @cfunc
    @nogil
    @exceptval(check=False)
    def augment(self, done: i64, loss: float, slot: i64, label: i64) -> bint:
        """Raise the prices along the way, and give the last variable of the path this value, or its fallback."""
        for index in range(done):
            passed = self.frontier[index]
            self.prices[passed] += loss - self.distances[passed]
            self.holders[passed] = -2 - self.holders[passed]
        while loss < INFINITY:
            given_up, self.held[slot] = self.held[slot], label
            if label >= 0:
                self.holders[label] = slot
            if given_up < 0:
                return True
            slot, label = self.reached_from[given_up], given_up
        return False

    @cfunc
    @nogil
    @exceptval(check=False)
    def tally_room(self, factor: i64) -> i64:
        return self.value_count(factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def count(self, factor: i64, states: p_i64, tally: p_double) -> cython.void:
        """How many variables have each value."""
        self.value(factor, states)
        for label in range(self.value_count(factor)):
            tally[label] = self.holders[label]

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, factor: i64, place: Place, old: i64, states: p_i64, tally: p_double) -> cython.void:
        labels, new = self.block(factor) + HEADER + place.offset, states[self.scope(factor)[place.slot]]
        if labels[old] >= 0:
            tally[cython.cast(i64, labels[old])] -= 1
        if labels[new] >= 0:
            tally[cython.cast(i64, labels[new])] += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(
        self, factor: i64, place: Place, states: p_i64, tally: p_double, hard: float, out: p_double
    ) -> cython.void:
        block, variable = self.block(factor), self.scope(factor)[place.slot]
        labels, penalty = block + HEADER + place.offset, block[PENALTY] if block[PENALTY] < INFINITY else hard
        for state in range(self.sizes[variable]):
            label = cython.cast(i64, labels[state])
            if label == TAKEN or (label >= 0 and tally[label] > (state == states[variable])):
                out[state] -= penalty
