"""A sum of one weight per variable, which loses value at some rate where it lies outside a range.

The block holds the rate (inf if hard), the range's ends, the scale by which the user's weights were made whole, and a
weight per state of each variable. Sums of those are exact.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.kinds.kind import Live, Place, Span, Split
from cython.cimports.mapsolve.kernels.kinds.pricing import Priced, Probe

RATE = cython.declare(cython.const[i64], 0)
LOW = cython.declare(cython.const[i64], 1)
HIGH = cython.declare(cython.const[i64], 2)
HEADER = cython.declare(cython.const[i64], 4)
TIE = cython.declare(cython.const[cython.double], 1e-12)  # Relative to the price of a weight.
# The tension of a constraint that the best states break, and of one that they meet.
BINDING = cython.declare(cython.const[cython.double], 0.3)
LOOSE = cython.declare(cython.const[cython.double], 0.02)


@final
@cclass
class Factors(Priced):
    """While a factor is split, `scores` are those of its states that can still meet a hard range, and the sums of their
    weights lie from `least` to `most`. A positive price rewards weight."""

    scores: p_double
    least: float
    most: float
    weight_ranges: p_double

    def __init__(self, model: Any) -> None:
        Priced.__init__(self, model)
        self.weight_ranges = self.new_floats(2 * self.largest_arity)

    @cfunc
    @nogil
    @exceptval(check=False)
    def total(self, factor: i64, states: p_i64) -> float:
        weights, scope, total = self.block(factor) + HEADER, self.scope(factor), 0.0
        for slot in range(self.arity(factor)):
            total += weights[states[scope[slot]]]
            weights += self.sizes[scope[slot]]
        return total

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        total = self.total(factor, states)
        return value_between(self.block(factor), total, total)

    @cfunc
    @nogil
    @exceptval(check=False)
    def measure(self, factor: i64, scores: p_double) -> cython.void:
        """Find the range of each variable's weights and of their sum, over the live states or, given NULL, all."""
        weights, scope = self.block(factor) + HEADER, self.scope(factor)
        self.least = self.most = 0
        first: i64 = 0
        for slot in range(self.arity(factor)):
            low: float = INFINITY
            high: float = -INFINITY
            for place in range(first, first + self.sizes[scope[slot]]):
                if not scores or scores[place] > -INFINITY:
                    low, high = min(low, weights[place]), max(high, weights[place])
            self.weight_ranges[2 * slot], self.weight_ranges[2 * slot + 1] = low, high
            self.least, self.most, first = self.least + low, self.most + high, first + self.sizes[scope[slot]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        block = self.block(factor)
        self.measure(factor, cython.NULL)
        worst = min(value_between(block, self.least, self.least), value_between(block, self.most, self.most))
        best = value_between(block, self.least, self.most)
        return Span(worst if worst > -INFINITY else fabs(best), best, worst == -INFINITY)

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        marks[RATE] = self.block(factor)[RATE] < INFINITY
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_constant(self, factor: i64, live: Live) -> bint:
        block, scope = self.block(factor), self.scope(factor)
        weights, least, most = block + HEADER, 0.0, 0.0
        for slot in range(self.arity(factor)):
            states = live.states + self.state_start[scope[slot]]
            low = high = weights[states[0]]
            for index in range(1, live.count[scope[slot]]):
                low, high = min(low, weights[states[index]]), max(high, weights[states[index]])
            weights, least, most = weights + self.sizes[scope[slot]], least + low, most + high
        return least == most or (block[LOW] <= least and most <= block[HIGH])

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        return HEADER + self.free_state_count(factor, live)

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        weights, scope, end = self.block(factor) + HEADER, self.scope(factor), out + HEADER
        memcpy(out, self.block(factor), 8 * HEADER)
        for slot in range(self.arity(factor)):
            if live.count[scope[slot]] > 1:
                end += self.copy_live(scope[slot], live, weights, 1, end)
            else:
                out[LOW] -= weights[live.states[self.state_start[scope[slot]]]]
                out[HIGH] -= weights[live.states[self.state_start[scope[slot]]]]
            weights += self.sizes[scope[slot]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def least_gain(self, factor: i64, place: Place, rival: i64, state: i64) -> float:
        block = self.block(factor)
        change: float = block[HEADER + place.offset + rival] - block[HEADER + place.offset + state]
        harmful: bint = (change > 0 and block[HIGH] < INFINITY) or (change < 0 and block[LOW] > 0)
        return -block[RATE] * fabs(change) if harmful else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        block, count = self.block(factor), self.state_count(factor)
        self.scores = split.shares
        memcpy(self.scores, split.scores, 8 * count)
        self.measure(factor, self.scores)
        while block[RATE] == INFINITY and self.least < self.most and self.drop_misfits(factor):
            self.measure(factor, self.scores)
        if not self.least <= self.most or value_between(block, self.least, self.most) == -INFINITY:
            return -INFINITY
        settled: bint = self.least == self.most or (block[LOW] <= self.least and self.most <= block[HIGH])
        price = 0.0 if settled else self.best_price(factor)
        for place in range(count):
            split.shares[place] += price * block[HEADER + place]
        top = self.normalise(factor, split) + (
            value_between(block, self.least, self.most) if settled else rent(block, price)
        )
        memcpy(split.losses, split.shares, 8 * count)
        split.tension = 0 if settled else BINDING if price else LOOSE
        if not settled:
            self.choose_among_ties(factor, split, fabs(price))
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def drop_misfits(self, factor: i64) -> bint:
        """Kill the states with which the sum cannot reach the range; say whether there were any."""
        block, scope = self.block(factor), self.scope(factor)
        dropped: bint = False
        first: i64 = 0
        for slot in range(self.arity(factor)):
            lightest = block[LOW] - (self.most - self.weight_ranges[2 * slot + 1])
            heaviest = block[HIGH] - (self.least - self.weight_ranges[2 * slot])
            if lightest > self.weight_ranges[2 * slot] or heaviest < self.weight_ranges[2 * slot + 1]:
                dropped = True
                for place in range(first, first + self.sizes[scope[slot]]):
                    if not lightest <= block[HEADER + place] <= heaviest:
                        self.scores[place] = -INFINITY
            first += self.sizes[scope[slot]]
        return dropped

    @cfunc
    @nogil
    @exceptval(check=False)
    def probe(self, factor: i64, price: float) -> Probe:
        block, scope, scores = self.block(factor), self.scope(factor), self.scores
        weights: p_double = block + HEADER
        bound: float = rent(block, price)
        total = 0.0
        for slot in range(self.arity(factor)):
            size = self.sizes[scope[slot]]
            best: float = scores[0] + price * weights[0]
            weight: float = weights[0]
            for state in range(1, size):
                score = scores[state] + price * weights[state]
                weight = weights[state] if score > best else weight
                best = max(best, score)
            scores, weights, bound, total = scores + size, weights + size, bound + best, total + weight
        wanted = block[LOW] if price > 0 else block[HIGH] if price < 0 else min(max(total, block[LOW]), block[HIGH])
        self.work += 2 * (scores - self.scores)
        return Probe(price, bound, total - wanted)

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_price(self, factor: i64) -> float:
        """Raise the price, on the side that the best states miss, until they overshoot; then narrow it down."""
        rate, near = self.block(factor)[RATE], self.probe(factor, 0)
        sign: float = 1 if near.slope < 0 else -1
        step = self.typical_price(factor)
        while near.slope * sign < 0 and fabs(near.price) < rate:
            far = self.probe(factor, sign * min(step, rate))
            if far.slope * sign >= 0:
                return self.narrow(factor, near, far).price if sign > 0 else self.narrow(factor, far, near).price
            near, step = far, 4 * step
        return near.price

    @cfunc
    @nogil
    @exceptval(check=False)
    def typical_price(self, factor: i64) -> float:
        """One that trades the whole range of the scores for that of the weights."""
        scores, spread = self.scores, 0.0
        for slot in range(self.arity(factor)):
            low: float = INFINITY
            high: float = -INFINITY
            for state in range(self.sizes[self.scope(factor)[slot]]):
                if scores[state] > -INFINITY:
                    low, high = min(low, scores[state]), max(high, scores[state])
            scores, spread = scores + self.sizes[self.scope(factor)[slot]], spread + high - low
        return max(spread, 1e-200) / (self.most - self.least)

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose_among_ties(self, factor: i64, split: cython.pointer[Split], price: float) -> cython.void:
        """Move the choice to states that are as good, where that brings the sum nearer to the range."""
        block, scope = self.block(factor), self.scope(factor)
        weights, shares, total = block + HEADER, split.shares, 0.0
        for slot in range(self.arity(factor)):
            weights, total = weights + self.sizes[scope[slot]], total + weights[split.choice[slot]]
        weights = block + HEADER
        for slot in range(self.arity(factor)):
            for state in range(self.sizes[scope[slot]] if excess(block, total, total) else 0):
                change = weights[state] - weights[split.choice[slot]]
                tied: bint = shares[state] >= -TIE * price * (self.most - self.least)
                if tied and excess(block, total + change, total + change) < excess(block, total, total):
                    split.choice[slot], total = state, total + change
            weights, shares = weights + self.sizes[scope[slot]], shares + self.sizes[scope[slot]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def tally_room(self, factor: i64) -> i64:
        return 2

    @cfunc
    @nogil
    @exceptval(check=False)
    def count(self, factor: i64, states: p_i64, tally: p_double) -> cython.void:
        """The sum, and how much of it one variable typically commands, which counts as one violation."""
        self.measure(factor, cython.NULL)
        tally[0], tally[1] = self.total(factor, states), max(1.0, (self.most - self.least) / self.arity(factor))

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, factor: i64, place: Place, old: i64, states: p_i64, tally: p_double) -> cython.void:
        weights = self.block(factor) + HEADER + place.offset
        tally[0] += weights[states[self.scope(factor)[place.slot]]] - weights[old]

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(
        self, factor: i64, place: Place, states: p_i64, tally: p_double, hard: float, out: p_double
    ) -> cython.void:
        block, variable = self.block(factor), self.scope(factor)[place.slot]
        weights = block + HEADER + place.offset
        rest = tally[0] - weights[states[variable]]
        rate, entry = (hard / tally[1], hard / 2) if block[RATE] == INFINITY else (block[RATE], 0.0)
        for state in range(self.sizes[variable]):
            missed = excess(block, rest + weights[state], rest + weights[state])
            out[state] -= rate * missed + (entry if missed else 0)


@cfunc
@inline
@nogil
@exceptval(check=False)
def excess(block: p_double, least: float, most: float) -> float:
    """How near to the range a sum between these two can come."""
    return max(block[LOW] - most, least - block[HIGH], 0.0)


@cfunc
@inline
@nogil
@exceptval(check=False)
def value_between(block: p_double, least: float, most: float) -> float:
    missed = excess(block, least, most)
    return -block[RATE] * missed if missed else 0


@cfunc
@inline
@nogil
@exceptval(check=False)
def rent(block: p_double, price: float) -> float:
    """The most that the factor's value, less the price of its sum, can be."""
    return -price * (block[LOW] if price > 0 else block[HIGH]) if price else 0
