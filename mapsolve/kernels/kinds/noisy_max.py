"""A child whose level is the highest of its parents' independent effects; noisy-OR has two levels.

If A sums the logs of each effect's chance to be at most a level, and D sums how far those logs lie above the ones for
the level below, that level has the log probability A + log(1 - exp(-D)). The block holds the number of levels and
whether the child ends the scope; then a term (A, D) per level for the leak, and the same for each state of each parent.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, expm1, log, log1p
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.kinds.kind import Live, Place, Span, Split
from cython.cimports.mapsolve.kernels.kinds.pricing import Priced, Probe

LEVELS = cython.declare(cython.const[i64], 0)
HAS_CHILD = cython.declare(cython.const[i64], 1)
HEADER = cython.declare(cython.const[i64], 2)
LOWEST = cython.declare(cython.const[cython.double], -745)  # The log of the least double.
DEAREST = cython.declare(cython.const[cython.double], 1e200)  # A price beyond which products could overflow.


@final
@cclass
class Factors(Priced):
    """log(1 - exp(-D)) is concave, so each of its tangents bounds it. A price is a tangent's slope.

    While a factor is split, `level` is the child's state under study.
    """

    scores: p_double
    reduced: p_double
    level: i64

    def __init__(self, model: Any) -> None:
        Priced.__init__(self, model)
        self.reduced = self.new_floats(self.most_states)

    @cfunc
    @nogil
    @exceptval(check=False)
    def levels(self, factor: i64) -> i64:
        return cython.cast(i64, self.block(factor)[LEVELS])

    @cfunc
    @nogil
    @exceptval(check=False)
    def parent_count(self, factor: i64) -> i64:
        return self.arity(factor) - cython.cast(i64, self.block(factor)[HAS_CHILD])

    @cfunc
    @nogil
    @exceptval(check=False)
    def term(self, factor: i64, place: i64, level: i64) -> p_double:
        """Of the parents' state at this place among them all, or of the leak at -1."""
        return self.block(factor) + HEADER + 2 * ((place + 1) * self.levels(factor) + level)

    @cfunc
    @nogil
    @exceptval(check=False)
    def level_in(self, factor: i64, states: p_i64) -> i64:
        return states[self.scope(factor)[self.arity(factor) - 1]] if self.block(factor)[HAS_CHILD] else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        scope, level = self.scope(factor), self.level_in(factor, states)
        height, depth = self.term(factor, -1, level)[0], self.term(factor, -1, level)[1]
        first: i64 = 0
        for slot in range(self.parent_count(factor)):
            term = self.term(factor, first + states[scope[slot]], level)
            height, depth, first = height + term[0], depth + term[1], first + self.sizes[scope[slot]]
        return height + log(-expm1(-depth))

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        """No value lies below all heights of a level together with its least depth."""
        least = 0.0
        for level in range(self.levels(factor)):
            heights, depth = 0.0, 1.0
            for place in range(
                -1, self.state_count(factor) - (self.levels(factor) if self.block(factor)[HAS_CHILD] else 0)
            ):
                term = self.term(factor, place, level)
                heights += term[0] if term[0] > -INFINITY else 0
                depth = min(depth, term[1]) if term[1] else depth
            least = min(least, heights + log(-expm1(-depth)))
        return Span(least, 0, True)

    @cfunc
    @nogil
    @exceptval(check=False)
    def live_levels(self, factor: i64, live: Live) -> i64:
        return live.count[self.scope(factor)[self.arity(factor) - 1]] if self.block(factor)[HAS_CHILD] else 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        places: i64 = 1
        for slot in range(self.parent_count(factor)):
            count = live.count[self.scope(factor)[slot]]
            places += count if count > 1 else 0
        return HEADER + 2 * places * self.live_levels(factor, live)

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        scope, levels = self.scope(factor), self.live_levels(factor, live)
        out[LEVELS], out[HAS_CHILD] = levels, levels > 1
        for index in range(levels):
            level = (
                live.states[self.state_start[scope[self.arity(factor) - 1]] + index]
                if self.block(factor)[HAS_CHILD]
                else 0
            )
            leak = end = out + HEADER + 2 * index
            memcpy(leak, self.term(factor, -1, level), 16)
            first: i64 = 0
            for slot in range(self.parent_count(factor)):
                for place in range(live.count[scope[slot]]):
                    term = self.term(factor, first + live.states[self.state_start[scope[slot]] + place], level)
                    if live.count[scope[slot]] > 1:
                        end += 2 * levels
                        memcpy(end, term, 16)
                    else:
                        leak[0], leak[1] = leak[0] + term[0], leak[1] + term[1]
                first += self.sizes[scope[slot]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def probe(self, factor: i64, price: float) -> Probe:
        """Also leaves in `reduced` the parents' scores at this price, less their maxima."""
        scope, leak = self.scope(factor), self.term(factor, -1, self.level)
        touching = log1p(1 / price) if price else 0  # The depth at which the tangent touches.
        bound, depth = leak[0] + price * (leak[1] - touching) - log1p(price), leak[1]
        first: i64 = 0
        for slot in range(self.parent_count(factor)):
            best, end = first, first + self.sizes[scope[slot]]
            for place in range(first, end):
                term = self.term(factor, place, self.level)
                self.reduced[place] = self.scores[place] + term[0] + price * term[1]
                best = place if self.reduced[place] > self.reduced[best] else best
            top = self.reduced[best]
            for place in range(first, end if top > -INFINITY else first):
                self.reduced[place] -= top
            bound, depth, first = bound + top, depth + self.term(factor, best, self.level)[1], end
        self.work += 50 + 4 * first
        return Probe(price, bound, depth - touching)

    @cfunc
    @nogil
    @exceptval(check=False)
    def bound_level(self, factor: i64) -> float:
        """The best price lies between the tangents at the greatest depth and at the least one above 0."""
        scope, leak = self.scope(factor), self.term(factor, -1, self.level)
        least, most, smallest = leak[1], leak[1], cython.declare(cython.double, INFINITY)
        first: i64 = 0
        for slot in range(self.parent_count(factor)):
            low, high, end = cython.declare(cython.double, INFINITY), 0.0, first + self.sizes[scope[slot]]
            for place in range(first, end):
                term = self.term(factor, place, self.level)
                if self.scores[place] + term[0] > -INFINITY:
                    low, high, smallest = min(low, term[1]), max(high, term[1]), min(smallest, term[1] or INFINITY)
            least, most, first = least + low, most + high, end
        if not most or least == INFINITY or leak[0] == -INFINITY:
            return -INFINITY
        dearest, near = min(1 / expm1(least or smallest), DEAREST), self.probe(factor, min(1 / expm1(most), DEAREST))
        while near.slope < 0 and near.price < dearest:
            far = self.probe(factor, min(max(8 * near.price, 1e-3), dearest))
            if far.slope >= 0:
                return self.probe(factor, self.narrow(factor, near, far).price).bound
            near = far
        return near.bound

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        """The child's shares are its levels' bounds, and a parent's are the best that it has at any level."""
        count, has_child = self.state_count(factor), self.block(factor)[HAS_CHILD]
        parent_states = count - self.levels(factor) if has_child else count
        self.scores = split.scores
        top: float = -INFINITY
        for place in range(count):
            split.shares[place] = split.losses[place] = -INFINITY
        for level in range(self.levels(factor)):
            self.level = level
            own = split.scores[parent_states + level] if has_child else 0
            bound = own + self.bound_level(factor) if own > -INFINITY else own
            top = max(top, bound)
            for place in range(parent_states if bound > -INFINITY else 0):
                split.shares[place] = max(split.shares[place], self.reduced[place])
                split.losses[place] = max(split.losses[place], self.reduced[place] + bound)
            if has_child:
                split.shares[parent_states + level] = split.losses[parent_states + level] = bound
        live: i64 = 0
        for place in range(count if top > -INFINITY else 0):
            split.losses[place] -= top
            live += split.losses[place] > -INFINITY
        self.normalise(factor, split)
        split.tension = 0.3 if live > self.arity(factor) else 0
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def tally_room(self, factor: i64) -> i64:
        return 2 * self.levels(factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_terms(self, factor: i64, place: i64, sign: float, tally: p_double) -> cython.void:
        for level in range(self.levels(factor)):
            tally[2 * level] += sign * max(self.term(factor, place, level)[0], LOWEST)
            tally[2 * level + 1] += sign * self.term(factor, place, level)[1]

    @cfunc
    @nogil
    @exceptval(check=False)
    def count(self, factor: i64, states: p_i64, tally: p_double) -> cython.void:
        """Each level's two sums."""
        scope = self.scope(factor)
        memset(tally, 0, 16 * self.levels(factor))
        self.add_terms(factor, -1, 1, tally)
        first: i64 = 0
        for slot in range(self.parent_count(factor)):
            self.add_terms(factor, first + states[scope[slot]], 1, tally)
            first += self.sizes[scope[slot]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, factor: i64, place: Place, old: i64, states: p_i64, tally: p_double) -> cython.void:
        if place.slot < self.parent_count(factor):
            self.add_terms(factor, place.offset + old, -1, tally)
            self.add_terms(factor, place.offset + states[self.scope(factor)[place.slot]], 1, tally)

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(
        self, factor: i64, place: Place, states: p_i64, tally: p_double, hard: float, out: p_double
    ) -> cython.void:
        variable, level = self.scope(factor)[place.slot], self.level_in(factor, states)
        for state in range(self.sizes[variable]):
            if place.slot < self.parent_count(factor):
                old, new = (
                    self.term(factor, place.offset + states[variable], level),
                    self.term(factor, place.offset + state, level),
                )
                height, depth = max(new[0], LOWEST), tally[2 * level + 1] - old[1] + new[1]
            else:
                height, depth = tally[2 * state], tally[2 * state + 1]
            out[state] += height + (log(-expm1(-depth)) if depth > 1e-12 else -hard)
