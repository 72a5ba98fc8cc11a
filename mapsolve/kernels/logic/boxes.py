"""Covering the costly entries of tables by boxes, each of which gives some variables a range of states."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memchr, memset
from cython.cimports.mapsolve.kernels.base import IntList, ScopeKernel, Stop

# A range that touches neither end takes two literals and propagates less, so a short one is no gain over its states.
LEAST_INNER_RANGE = cython.declare(cython.const[i64], 4)


@final
@cclass
class Boxes(ScopeKernel):
    """Each box is grown greedily from an entry that no box covers yet.

    Invariant: a forbidden box holds forbidden entries alone. Any other holds entries of one value that no earlier box
    holds, and perhaps forbidden ones.
    """

    starts: IntList
    items: IntList
    sources: IntList
    with_ranges: bint
    arity: i64
    scope: p_i64
    table: p_double
    strides: p_i64
    low: p_i64
    high: p_i64
    cursor: p_i64
    forbidden: p_uchar
    pending: p_uchar

    def __init__(self, model: Any, with_ranges: bool, stop: Stop | None = None) -> None:
        ScopeKernel.__init__(self, model, stop)
        self.starts, self.items, self.sources, self.with_ranges = IntList(), IntList(), IntList(), with_ranges
        self.strides, self.cursor = self.new_ints(self.largest_arity), self.new_ints(self.largest_arity)
        self.low, self.high = self.new_ints(self.largest_arity), self.new_ints(self.largest_arity)
        self.forbidden, self.pending = self.new_flags(model.longest_block), self.new_flags(model.longest_block)

    def cover(self, factors: Any, floors: Any, tops: Any, most_items: i64) -> tuple[int, Any, Any, Any]:
        """Cover each factor's entries below its top. Those at or below its floor are forbidden.

        Returns how many factors fit within `most_items`; where each box starts; a row of variable, first and last
        state per item; and per box a row of its factor and the index of its value, which is -1 if it is forbidden.
        """
        chosen, floor, top = self.ints(factors), self.floats(floors), self.floats(tops)
        count: i64 = len(factors)
        done: i64 = 0
        self.starts.append(0)
        with nogil:
            while done < count and self.cover_table(chosen[done], floor[done], top[done], most_items):
                done += 1
        items, sources = self.items.to_array(), self.sources.to_array()
        return done, self.starts.to_array(), np.reshape(items, (-1, 3)), np.reshape(sources, (-1, 2))

    @cfunc
    @nogil
    @exceptval(check=False)
    def cover_table(self, factor: i64, floor: float, top: float, most_items: i64) -> bint:
        self.scope = self.scope_vars + self.scope_start[factor]
        self.arity = self.scope_start[factor + 1] - self.scope_start[factor]
        self.table = self.values + self.table_start[self.table_of[factor]]
        length: i64 = 1
        for axis in range(self.arity - 1, -1, -1):
            self.strides[axis] = length
            length *= self.sizes[self.scope[axis]]
        table, forbidden, pending = self.table, self.forbidden, self.pending
        for entry in range(length):
            forbidden[entry] = table[entry] <= floor
            pending[entry] = (table[entry] <= floor) | (table[entry] < top)
        for hard in range(1, -1, -1):
            for entry in range(length):
                if pending[entry] and forbidden[entry] == hard:
                    if self.items.count >= 3 * most_items or self.stopped():
                        return False
                    self.grow(entry, -INFINITY if hard else table[entry])
                    self.record(factor, -1 if hard else table + entry - self.values)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def grow(self, entry: i64, value: float) -> cython.void:
        """Widen the box of one entry along each axis in turn. The last comes first, as its rows are contiguous."""
        for axis in range(self.arity):
            self.low[axis] = self.high[axis] = entry // self.strides[axis] % self.sizes[self.scope[axis]]
        for axis in range(self.arity - 1, -1, -1):
            own, end = self.low[axis], self.sizes[self.scope[axis]] - 1
            low, high = own, own
            while low > 0 and self.slab_fits(axis, low - 1, value):
                low -= 1
            while high < end and self.slab_fits(axis, high + 1, value):
                high += 1
            is_cheap: bint = low == 0 or high == end or high - low + 1 >= LEAST_INNER_RANGE
            if not (self.with_ranges and is_cheap) and high - low < end:
                low, high = own, own
            self.low[axis], self.high[axis] = low, high

    @cfunc
    @nogil
    @exceptval(check=False)
    def first_row(self) -> i64:
        """Put the cursor on the box's first entry, and return that."""
        entry: i64 = 0
        for axis in range(self.arity):
            self.cursor[axis] = self.low[axis]
            entry += self.low[axis] * self.strides[axis]
        return entry

    @cfunc
    @nogil
    @exceptval(check=False)
    def next_row(self, entry: i64) -> i64:
        """The first entry of the box's next run along the last axis, or -1."""
        for axis in range(self.arity - 2, -1, -1):
            if self.cursor[axis] < self.high[axis]:
                self.cursor[axis] += 1
                return entry + self.strides[axis]
            entry -= (self.cursor[axis] - self.low[axis]) * self.strides[axis]
            self.cursor[axis] = self.low[axis]
        return -1

    @cfunc
    @nogil
    @exceptval(check=False)
    def row_length(self) -> i64:
        return self.high[self.arity - 1] - self.low[self.arity - 1] + 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def slab_fits(self, axis: i64, state: i64, value: float) -> bint:
        """Move the box to one state of an axis, and say whether a box of this value may hold all its entries."""
        self.low[axis] = self.high[axis] = state
        row, length = self.first_row(), self.row_length()
        while row >= 0:
            if memchr(self.forbidden + row, 0, length):
                for entry in range(row, row + length):
                    if not self.forbidden[entry] and not (self.pending[entry] and self.table[entry] == value):
                        return False
            row = self.next_row(row)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def record(self, factor: i64, source: i64) -> cython.void:
        row = self.first_row()
        while row >= 0:
            memset(self.pending + row, 0, self.row_length())
            row = self.next_row(row)
        for axis in range(self.arity):
            if self.high[axis] - self.low[axis] + 1 < self.sizes[self.scope[axis]]:
                self.items.append(self.scope[axis])
                self.items.append(self.low[axis])
                self.items.append(self.high[axis])
        self.starts.append(self.items.count // 3)
        self.sources.append(factor)
        self.sources.append(source)
