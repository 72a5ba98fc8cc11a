"""Listed assignments with a value each, and one value for all others.

The block holds that default, the number of rows, their values, and the rows of states, distinct and in order.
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

HEADER = cython.declare(cython.const[i64], 2)


@final
@cclass
class Factors(Kind):
    totals: p_double
    settled: p_i64

    def __init__(self, model: Any) -> None:
        Kind.__init__(self, model)
        self.totals, self.settled = (
            self.new_floats(model.longest_block + self.largest_size),
            self.new_ints(self.variable_count),
        )

    @cfunc
    @nogil
    @exceptval(check=False)
    def row_count(self, factor: i64) -> i64:
        return cython.cast(i64, self.block(factor)[1])

    @cfunc
    @nogil
    @exceptval(check=False)
    def row(self, factor: i64, index: i64) -> p_double:
        return self.block(factor) + HEADER + self.row_count(factor) + index * self.arity(factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        scope, arity = self.scope(factor), self.arity(factor)
        low: i64 = 0
        high: i64 = self.row_count(factor)
        while low < high:
            middle: i64 = (low + high) // 2
            row = self.row(factor, middle)
            slot: i64 = 0
            while slot < arity and row[slot] == states[scope[slot]]:
                slot += 1
            if slot == arity:
                return self.block(factor)[HEADER + middle]
            if row[slot] < states[scope[slot]]:
                low = middle + 1
            else:
                high = middle
        return self.block(factor)[0]

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        block, span = self.block(factor), Span(INFINITY, -INFINITY, False)
        for index in range(self.row_count(factor) + 1):
            value = block[HEADER + index - 1] if index else block[0]
            span.has_zeros |= value == -INFINITY
            span.least, span.greatest = (
                min(span.least, value if value > -INFINITY else INFINITY),
                max(span.greatest, value),
            )
        return span

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        marks[0] = True
        memset(marks + HEADER, True, self.row_count(factor))
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def copy_row(self, factor: i64, index: i64, live: Live, out: p_double) -> bint:
        """Whether the row is live. If so, and `out` is given, write its free variables' new states there."""
        row, scope = self.row(factor, index), self.scope(factor)
        for slot in range(self.arity(factor)):
            states, count = live.states + self.state_start[scope[slot]], live.count[scope[slot]]
            place: i64 = min(cython.cast(i64, row[slot]), count - 1)
            while place and states[place] > row[slot]:
                place -= 1
            if states[place] != row[slot]:
                return False
            if out and count > 1:
                out[0] = place
                out += 1
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def live_rows(self, factor: i64, live: Live) -> i64:
        count: i64 = 0
        for index in range(self.row_count(factor)):
            count += self.copy_row(factor, index, live, cython.NULL)
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def free_arity(self, factor: i64, live: Live) -> i64:
        count: i64 = 0
        for slot in range(self.arity(factor)):
            count += live.count[self.scope(factor)[slot]] > 1
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_constant(self, factor: i64, live: Live) -> bint:
        return not self.live_rows(factor, live)

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        return HEADER + self.live_rows(factor, live) * (1 + self.free_arity(factor, live))

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        count, arity = self.live_rows(factor, live), self.free_arity(factor, live)
        out[0], out[1] = self.block(factor)[0], count
        kept: i64 = 0
        for index in range(self.row_count(factor)):
            if self.copy_row(factor, index, live, cython.NULL):
                self.copy_row(factor, index, live, out + HEADER + count + kept * arity)
                out[HEADER + kept] = self.block(factor)[HEADER + index]
                kept += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        """Every assignment counts as worth the default at least, unless it is the only one that lives. So this is
        exact where no row lies below the default, and presolve makes nogoods of those that do."""
        scope, arity, count = self.scope(factor), self.arity(factor), self.state_count(factor)
        memcpy(split.shares, split.scores, 8 * count)
        best_scores = self.normalise(factor, split)
        if best_scores == -INFINITY:
            return best_scores
        live: i64 = 0
        for place in range(count):
            live += split.shares[place] > -INFINITY
        if live == arity:
            for slot in range(arity):
                self.settled[scope[slot]] = split.choice[slot]
            memcpy(split.losses, split.shares, 8 * count)
            split.tension = 0
            return best_scores + self.value(factor, self.settled)
        top = self.load(factor, split)
        offset: i64 = 0
        for slot in range(arity if top > -INFINITY else 0):
            self.marginalise(factor, Place(slot, offset), split.shares, self.block(factor)[0], top, split.losses)
            offset += self.sizes[scope[slot]]
        self.share_out(factor, split, top)
        return best_scores + top

    @cfunc
    @nogil
    @exceptval(check=False)
    def load(self, factor: i64, split: cython.pointer[Split]) -> float:
        """Put each row's value plus its shares in `totals`, choose the best row if it beats the default, and return
        the better of the two."""
        block, scope = self.block(factor), self.scope(factor)
        top = block[0]
        self.work += 6 * self.row_count(factor) * self.arity(factor)
        split.tension = 0
        for index in range(self.row_count(factor)):
            row, shares, total = self.row(factor, index), split.shares, 0.0
            for slot in range(self.arity(factor)):
                total += shares[cython.cast(i64, row[slot])]
                shares += self.sizes[scope[slot]]
            split.tension = 0.5 if total > -INFINITY else split.tension
            self.totals[index] = total + block[HEADER + index]
            if self.totals[index] > top:
                top = self.totals[index]
                for slot in range(self.arity(factor)):
                    split.choice[slot] = cython.cast(i64, row[slot])
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def marginalise(
        self, factor: i64, place: Place, shares: p_double, unlisted: float, top: float, out: p_double
    ) -> cython.void:
        """One variable's max-marginals less the top, where the best unlisted assignment is worth `unlisted`."""
        shares, out = shares + place.offset, out + place.offset
        for state in range(self.sizes[self.scope(factor)[place.slot]]):
            out[state] = unlisted + shares[state] - top
        for index in range(self.row_count(factor)):
            state = cython.cast(i64, self.row(factor, index)[place.slot])
            out[state] = max(out[state], self.totals[index] - top)

    @cfunc
    @nogil
    @exceptval(check=False)
    def share_out(self, factor: i64, split: cython.pointer[Split], top: float) -> cython.void:
        """Each variable in turn takes its max-marginals out of what is left."""
        unlisted = self.block(factor)[0]
        offset: i64 = 0
        given = self.totals + self.row_count(factor)
        for slot in range(self.arity(factor) if top > -INFINITY else 0):
            size, shares = self.sizes[self.scope(factor)[slot]], split.shares + offset
            self.marginalise(factor, Place(slot, 0), shares, unlisted, top, given)
            left: float = -INFINITY
            for state in range(size):
                left = max(left, shares[state] - given[state]) if given[state] > -INFINITY else left
                shares[state] = given[state]
            for index in range(self.row_count(factor)):
                if self.totals[index] > -INFINITY:
                    self.totals[index] -= given[cython.cast(i64, self.row(factor, index)[slot])]
            unlisted, offset = unlisted + left, offset + size
