"""Sums and maxima between tables, of which the inner one's variables follow from those of the outer one."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, double, final
from cython import longlong as i64
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, fabs, rint

RUN = cython.declare(i64, 2048)  # Neighbouring entries whose cells are listed at once, which the cache still holds.


@final
@cclass
class Pool:
    """Tables on the scopes of a `Layout`. Those of table t begin at `start[t]` in `values`, and count `weights[t]`
    times."""

    sizes: i64[::1]
    scope_start: i64[::1]
    variables: i64[::1]
    start: i64[::1]
    weights: double[::1]
    values: double[::1]

    def __init__(self, layout: Any, values: Any, start: Any = None, weights: Any = None) -> None:
        self.sizes, self.scope_start, self.variables = layout.sizes, layout.scope_start, layout.variables
        self.values, self.start = values, layout.start if start is None else start
        self.weights = np.ones(layout.count) if weights is None else weights

    def deviation(self, lengths: i64[::1], step: double, depth: double) -> float:
        """The sum over the tables of how far an entry above -`depth` can lie from a multiple of the step."""
        total, most = 0.0, 0.0
        for table in range(len(lengths)):
            if (
                not table
                or self.start[table] != self.start[table - 1]
                or self.weights[table] != self.weights[table - 1]
            ):
                most = 0.0
                for entry in range(self.start[table], self.start[table] + lengths[table]):
                    value: double = self.weights[table] * self.values[entry]
                    most = max(most, fabs(value - step * rint(value / step))) if value > -depth else most
            total += most
        return total


@final
@cclass
class Alignment:
    """Invariant: after `align`, entry `row * low_count + column` of the outer table agrees with the inner table's
    entry `base + high[row] + low[column]`.

    Inner variable v is outer variable `sources[v]`, whose state s stands for its state `images[image_start[v] + s]`.
    With the source -1, it keeps the first of its images.
    """

    sources: i64[::1]
    image_start: i64[::1]
    images: i64[::1]
    offsets: i64[::1]
    low: i64[::1]
    high: i64[::1]
    low_count: i64
    high_count: i64
    base: i64

    def __init__(self, sources: Any, image_start: Any, images: Any, longest: i64) -> None:
        """No outer variable has more than `longest` states."""
        self.sources, self.image_start, self.images = sources, image_start, images
        self.offsets, self.low = np.zeros(longest, np.int64), np.zeros(max(RUN, longest), np.int64)
        self.high = np.zeros(1, np.int64)

    @cfunc
    def align(self, outer: Pool, table: i64, inner: Pool, inner_table: i64) -> cython.void:
        self.low_count = self.high_count = 1
        self.low[0] = self.high[0] = self.base = 0
        met: i64 = self.list_offsets(inner, inner_table, -1, 1)
        self.base = self.offsets[0]
        for slot in range(outer.scope_start[table + 1] - 1, outer.scope_start[table] - 1, -1):
            size: i64 = outer.sizes[outer.variables[slot]]
            met += self.list_offsets(inner, inner_table, outer.variables[slot], size)
            if self.high_count == 1 and (self.low_count == 1 or self.low_count * size <= RUN):
                for state in range(size - 1, -1, -1):
                    for cell in range(self.low_count):
                        self.low[state * self.low_count + cell] = self.low[cell] + self.offsets[state]
                self.low_count *= size
            else:
                self.high = np.add.outer(self.offsets[:size], self.high[: self.high_count]).ravel()
                self.high_count *= size
                PyErr_CheckSignals()
        if met != inner.scope_start[inner_table + 1] - inner.scope_start[inner_table]:
            raise IndexError("a scope does not lie within the scope it is paired with")

    @cfunc
    def list_offsets(self, inner: Pool, table: i64, source: i64, size: i64) -> i64:
        """How far each state of an outer variable leads into the inner table. Counts the variables that follow it."""
        stride: i64 = 1
        met: i64 = 0
        for state in range(size):
            self.offsets[state] = 0
        for slot in range(inner.scope_start[table + 1] - 1, inner.scope_start[table] - 1, -1):
            variable: i64 = inner.variables[slot]
            if self.sources[variable] == source:
                met += 1
                for state in range(size):
                    self.offsets[state] += stride * self.images[self.image_start[variable] + state]
            stride *= inner.sizes[variable]
        return met

    @cfunc
    def add_one(self, outer: Pool, table: i64, inner: Pool, inner_table: i64) -> cython.void:
        self.align(outer, table, inner, inner_table)
        sums, terms, low, weight = outer.values, inner.values, self.low, inner.weights[inner_table]
        for row in range(self.high_count):
            entry: i64 = outer.start[table] + row * self.low_count
            cell: i64 = inner.start[inner_table] + self.base + self.high[row]
            for column in range(self.low_count):
                sums[entry + column] += weight * terms[cell + low[column]]

    @cfunc
    def maximise_one(self, outer: Pool, table: i64, inner: Pool, inner_table: i64) -> cython.void:
        self.align(outer, table, inner, inner_table)
        terms, tops, low = outer.values, inner.values, self.low
        for row in range(self.high_count):
            entry: i64 = outer.start[table] + row * self.low_count
            cell: i64 = inner.start[inner_table] + self.base + self.high[row]
            for column in range(self.low_count):
                tops[cell + low[column]] = max(tops[cell + low[column]], terms[entry + column])

    def add(self, outer: Pool, tables: i64[::1], inner: Pool, inner_tables: i64[::1]) -> None:
        """Add each inner table to its outer one."""
        for pair in range(len(tables)):
            self.add_one(outer, tables[pair], inner, inner_tables[pair])

    def maximise(self, outer: Pool, tables: i64[::1], inner: Pool, inner_tables: i64[::1]) -> None:
        """Raise each entry of an inner table to the greatest of its outer table's entries that agree with it."""
        for pair in range(len(tables)):
            self.maximise_one(outer, tables[pair], inner, inner_tables[pair])

    def spread_zeros(self, outer: Pool, tables: i64[::1], inner: Pool, inner_tables: i64[::1]) -> None:
        """Forbid each entry that has no allowed partner in a table that is paired with its own, until none is left."""
        supported = cython.declare(cython.uchar[::1], np.zeros(len(inner.values), np.uint8))
        seen_at = cython.declare(i64[::1], np.full(len(tables), -1))
        outer_at = cython.declare(i64[::1], np.zeros(len(outer.start), np.int64))
        inner_at = cython.declare(i64[::1], np.zeros(len(inner.start), np.int64))
        clock: i64 = 0
        busy: bint = True
        while busy:
            busy = False
            for turn in range(-len(tables), len(tables)):  # Back and forth, so that news travels either way.
                pair: i64 = turn if turn >= 0 else ~turn
                table, inner_table = tables[pair], inner_tables[pair]
                if seen_at[pair] < max(outer_at[table], inner_at[inner_table]):
                    busy, clock = True, clock + 1
                    self.align(outer, table, inner, inner_table)
                    first, end = inner.start[inner_table], inner.start[inner_table + 1]
                    if self.mark_supports(outer, outer.start[table], inner, first, supported):
                        outer_at[table] = clock
                    for cell in range(first, end):
                        if not supported[cell] and inner.values[cell] > -INFINITY:
                            inner.values[cell], inner_at[inner_table] = -INFINITY, clock
                        supported[cell] = False
                    seen_at[pair] = clock

    @cfunc
    def mark_supports(self, outer: Pool, start: i64, inner: Pool, first: i64, supported: cython.uchar[::1]) -> bint:
        """Mark the allowed cells of allowed entries. Forbid the entries of other cells, and say if there were any."""
        changed: bint = False
        for row in range(self.high_count):
            for column in range(self.low_count):
                entry: i64 = start + row * self.low_count + column
                cell: i64 = first + self.base + self.high[row] + self.low[column]
                if outer.values[entry] > -INFINITY:
                    supported[cell] = inner.values[cell] > -INFINITY
                    if not supported[cell]:
                        outer.values[entry], changed = -INFINITY, True
        return changed

    def eliminate(
        self, old: Pool, clusters: Any, messages: Any, input_start: i64[::1], inputs: i64[::1], shrink: double
    ) -> tuple[list[Any], Any]:
        """Cluster k is the sum of its inputs, which are old tables and then messages, and gives message k: its maximum
        over its first variable, less the greatest entry of that, with both times `shrink`.

        Returns the messages that no cluster took, among None, and each one's greatest entry.
        """
        old_count: i64 = len(old.weights)
        lengths, widths = cython.declare(i64[::1], clusters.lengths), cython.declare(i64[::1], messages.lengths)
        tops, zeros = cython.declare(double[::1], np.zeros(len(lengths))), np.zeros(len(lengths), np.int64)
        total = Pool(clusters, np.empty(clusters.lengths.max(initial=0)), zeros)
        message = Pool(messages, np.empty(0), zeros)
        waiting: list[Any] = [None] * len(lengths)
        for step in range(len(lengths)):
            total.values[: lengths[step]] = 0
            for slot in range(input_start[step], input_start[step + 1]):
                if inputs[slot] < old_count:
                    self.add_one(total, step, old, inputs[slot])
                else:
                    message.values, waiting[inputs[slot] - old_count] = waiting[inputs[slot] - old_count], None
                    self.add_one(total, step, message, inputs[slot] - old_count)
            message.values = waiting[step] = np.empty(widths[step])
            tops[step] = take_maxima(total.values, lengths[step], message.values, shrink)
        return waiting, np.asarray(tops)


@cfunc
def take_maxima(rows: double[::1], length: i64, maxima: double[::1], shrink: double) -> double:
    width: i64 = len(maxima)
    top: double = -INFINITY
    maxima[:] = -INFINITY
    for row in range(length // width):
        for column in range(width):
            maxima[column] = max(maxima[column], shrink * rows[row * width + column])
    for column in range(width):
        top = max(top, maxima[column])
    for column in range(width):
        maxima[column] = shrink * (maxima[column] - top) if top > -INFINITY else 0
    return top
