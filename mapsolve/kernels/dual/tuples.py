"""Listing each factor's allowed entries with the state that each gives to the factor's separators."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import ScopeKernel
from cython.cimports.mapsolve.kernels.dual.layout import (
    COMPACT,
    PAIR,
    POTTS,
    TUPLES,
    UNARY,
)


@final
@cclass
class Lister(ScopeKernel):
    """Builds the arrays of a `Dual`. A separator of several variables keeps only states that all its links allow."""

    link_start: p_i64
    link_node: p_i64
    separator_start: p_i64
    separator_vars: p_i64
    layouts: p_i64
    dense_start: p_i64
    numbering: p_int
    cells: p_int

    def __init__(self, model: Any, regions: Any, link_start: Any, link_node: Any) -> None:
        ScopeKernel.__init__(self, model)
        self.link_start, self.link_node = self.ints(link_start), self.ints(link_node)
        self.separator_start = self.ints(regions.separator_start)
        self.separator_vars = self.ints(regions.separator_vars)

    def classify(self) -> tuple[Any, Any]:
        """Each factor's layout, and for those kept as tuples the number of allowed entries."""
        arrays = np.zeros((2, self.factor_count), np.int64)
        self.layouts, counts = self.ints(arrays[0]), self.ints(arrays[1])
        table_count = len(self.model.table_start)
        allowed, potts = self.ints(np.full(table_count, -1)), self.new_flags(table_count)
        kinds = self.ints(self.model.factor_kinds)
        has_zeros: bint = self.model.ranges.has_zeros
        with nogil:
            for factor in range(self.factor_count):
                if kinds[factor]:
                    self.layouts[factor] = COMPACT
                    continue
                table, first = self.table_of[factor], self.scope_start[factor]
                arity: i64 = self.scope_start[factor + 1] - first
                length: i64 = self.table_start[table + 1] - self.table_start[table]
                entries = self.values + self.table_start[table]
                if allowed[table] < 0:
                    allowed[table] = count_allowed(entries, length) if has_zeros else length
                    potts[table] = arity == 2 and is_potts(entries, self.sizes[self.scope_vars[first]], length)
                if arity == 1:
                    self.layouts[factor] = UNARY
                elif arity == 2 and self.links_to_own_variables(factor) and 3 * allowed[table] > length:
                    self.layouts[factor] = POTTS if potts[table] else PAIR
                    self.align_links(factor)
                else:
                    self.layouts[factor], counts[factor] = TUPLES, allowed[table]
        return arrays[0], arrays[1]

    def number_states(self, dense_start: Any, link_counts: Any, longest: i64) -> tuple[Any, Any]:
        """The number of states that each separator keeps, and the state that each of its entries is, or -1."""
        self.dense_start = self.ints(dense_start)
        numbering = np.zeros(dense_start[-1], np.int32)
        self.numbering, self.cells = self.small_ints(numbering), self.new_small_ints(longest)
        seen, needed = self.new_small_ints(len(link_counts)), self.ints(link_counts)
        node_count: i64 = len(link_counts)
        array = np.zeros(node_count, np.int64)
        kept = self.ints(array)
        with nogil:
            for factor in range(self.factor_count):
                for link in range(self.link_start[factor], self.link_start[factor + 1]):
                    node = self.link_node[link]
                    if node >= self.variable_count:
                        self.count_support(factor, node, seen[node])
                        seen[node] += 1
            for node in range(node_count):
                for cell in range(self.dense_start[node], self.dense_start[node + 1]):
                    if node < self.variable_count or self.numbering[cell] == needed[node]:
                        self.numbering[cell] = kept[node]
                        kept[node] += 1
                    else:
                        self.numbering[cell] = -1
        return array, numbering

    def list_tuples(self, tuple_start: Any, index_start: Any) -> tuple[Any, Any, Any, Any]:
        """Each tuple's value and entry, each link's column of states, and how many tuples each factor keeps."""
        values, entries = np.empty(tuple_start[-1]), np.empty(tuple_start[-1], np.int32)
        indices, counts = np.empty(index_start[-1], np.int32), np.zeros(self.factor_count, np.int64)
        out_values, out_entries, out_indices = self.floats(values), self.small_ints(entries), self.small_ints(indices)
        starts, columns, out_counts = self.ints(tuple_start), self.ints(index_start), self.ints(counts)
        with nogil:
            for factor in range(self.factor_count):
                if self.layouts[factor] == TUPLES:
                    at = starts[factor]
                    out_counts[factor] = self.fill(
                        factor, out_values + at, out_entries + at, out_indices + columns[factor]
                    )
        return values, entries, indices, counts

    @cfunc
    @nogil
    @exceptval(check=False)
    def links_to_own_variables(self, factor: i64) -> bint:
        first = self.link_start[factor]
        if self.link_start[factor + 1] - first != 2:
            return False
        return max(self.link_node[first], self.link_node[first + 1]) < self.variable_count

    @cfunc
    @nogil
    @exceptval(check=False)
    def align_links(self, factor: i64) -> cython.void:
        """A pair's first link goes to the variable of its rows."""
        for side in range(2):
            self.link_node[self.link_start[factor] + side] = self.scope_vars[self.scope_start[factor] + side]

    @cfunc
    @nogil
    @exceptval(check=False)
    def map_cells(self, factor: i64, node: i64) -> i64:
        """Put in `cells` the separator's cell for each entry of the factor; return their number."""
        cells = self.cells
        cells[0] = 0
        length: i64 = 1
        for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
            variable = self.scope_vars[slot]
            stride: i64 = 0
            for place in range(self.separator_start[node], self.separator_start[node + 1]):
                stride = (
                    1 if self.separator_vars[place] == variable else stride * self.sizes[self.separator_vars[place]]
                )
            for state in range(1, self.sizes[variable]):
                step: cython.int = state * stride
                for cell in range(length):
                    cells[state * length + cell] = cells[cell] + step
            length *= self.sizes[variable]
        return length

    @cfunc
    @nogil
    @exceptval(check=False)
    def count_support(self, factor: i64, node: i64, earlier_links: cython.int) -> cython.void:
        entries = self.values + self.table_start[self.table_of[factor]]
        counts = self.numbering + self.dense_start[node]
        for entry in range(self.map_cells(factor, node)):
            if entries[entry] > -INFINITY and counts[self.cells[entry]] == earlier_links:
                counts[self.cells[entry]] += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def fill(self, factor: i64, values: p_double, entries: p_int, indices: p_int) -> i64:
        table = self.table_of[factor]
        capacity: i64 = 0
        for entry in range(self.table_start[table + 1] - self.table_start[table]):
            if self.values[self.table_start[table] + entry] > -INFINITY:
                values[capacity], entries[capacity] = self.values[self.table_start[table] + entry], entry
                capacity += 1
        link_count: i64 = self.link_start[factor + 1] - self.link_start[factor]
        for side in range(link_count):
            node = self.link_node[self.link_start[factor] + side]
            self.map_cells(factor, node)
            for row in range(capacity):
                indices[side * capacity + row] = self.numbering[self.dense_start[node] + self.cells[entries[row]]]
                if indices[side * capacity + row] < 0:
                    values[row] = -INFINITY
        kept: i64 = 0
        for row in range(capacity):
            if values[row] > -INFINITY:
                values[kept], entries[kept] = values[row], entries[row]
                for side in range(link_count):
                    indices[side * capacity + kept] = indices[side * capacity + row]
                kept += 1
        return kept


@cfunc
@nogil
@exceptval(check=False)
def count_allowed(entries: p_double, length: i64) -> i64:
    count: i64 = 0
    for index in range(length):
        if entries[index] > -INFINITY:
            count += 1
    return count


@cfunc
@nogil
@exceptval(check=False)
def is_potts(entries: p_double, size: i64, length: i64) -> bint:
    """Whether a table has one value on its diagonal and a lesser one elsewhere."""
    if size < 4 or size * size != length or entries[0] < entries[1]:
        return False
    for row in range(size):
        for column in range(size):
            if entries[row * size + column] != entries[0 if row == column else 1]:
                return False
    return True
