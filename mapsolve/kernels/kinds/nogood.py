"""One assignment of the scope has a value below 0, and all others have 0: a clause.

The block holds that value, then the assignment's states.
"""

from __future__ import annotations

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, Live, Place, Span, Split


@final
@cclass
class Factors(Kind):
    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        block, scope = self.block(factor), self.scope(factor)
        for slot in range(self.arity(factor)):
            if states[scope[slot]] != block[1 + slot]:
                return 0
        return block[0]

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        value = self.block(factor)[0]
        return Span(value if value > -INFINITY else 0, 0, value == -INFINITY)

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        marks[0] = True
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def place_among_live(self, factor: i64, slot: i64, live: Live) -> i64:
        """Of the slot's listed state; -1 if that is dead."""
        variable, listed = self.scope(factor)[slot], cython.cast(i64, self.block(factor)[1 + slot])
        if live.count[variable] == self.sizes[variable]:
            return listed
        for index in range(live.count[variable]):
            if live.states[self.state_start[variable] + index] == listed:
                return index
        return -1

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_constant(self, factor: i64, live: Live) -> bint:
        for slot in range(self.arity(factor)):
            if self.place_among_live(factor, slot, live) < 0:
                return True
        return False

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        room: i64 = 1
        for slot in range(self.arity(factor)):
            room += live.count[self.scope(factor)[slot]] > 1
        return room

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        out[0] = self.block(factor)[0]
        for slot in range(self.arity(factor)):
            if live.count[self.scope(factor)[slot]] > 1:
                out += 1
                out[0] = self.place_among_live(factor, slot, live)

    @cfunc
    @nogil
    @exceptval(check=False)
    def least_gain(self, factor: i64, place: Place, rival: i64, state: i64) -> float:
        return self.block(factor)[0] if self.block(factor)[1 + place.slot] == rival else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        """A variable's lead is how much it prefers its listed state. Each listed state is charged one price, and any
        price between the two least leads is best, as far as the factor's cost allows."""
        block, scope, arity = self.block(factor), self.scope(factor), self.arity(factor)
        scores, cost = split.scores, -block[0]
        least: float = INFINITY
        second: float = INFINITY
        least_at: i64 = 0
        combinations = 1.0
        for slot in range(arity):
            listed, size = cython.cast(i64, block[1 + slot]), self.sizes[scope[slot]]
            rival: float = -INFINITY
            live: i64 = 0
            for state in range(size):
                live += scores[state] > -INFINITY
                rival = max(rival, scores[state]) if state != listed else rival
            if not live:
                return -INFINITY
            lead = scores[listed] - rival
            if lead < least:
                least, second, least_at = lead, least, scores + listed - split.scores
            else:
                second = min(second, lead)
            scores, combinations = scores + size, combinations * live
        count: i64 = scores - split.scores
        memcpy(split.shares, split.scores, 8 * count)
        split.tension = 0
        if least == INFINITY:  # All are settled in their listed states.
            top = self.normalise(factor, split) - cost
        elif second == INFINITY:
            split.shares[least_at] -= cost
            top = self.normalise(factor, split)
        else:
            low, high = min(max(least, 0.0), cost), min(max(second, 0.0), cost)
            top = self.charge(factor, split, (low + high) / 2 if least > -INFINITY else 0)
            split.tension = 1 / combinations if least > -INFINITY else 0
        memcpy(split.losses, split.shares, 8 * count)
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def charge(self, factor: i64, split: cython.pointer[Split], price: float) -> float:
        block, shares = self.block(factor), split.shares
        for slot in range(self.arity(factor)):
            shares[cython.cast(i64, block[1 + slot])] -= price
            shares += self.sizes[self.scope(factor)[slot]]
        return self.normalise(factor, split) + price * (self.arity(factor) - 1)
