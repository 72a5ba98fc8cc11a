"""The dual of the local relaxation: log values shifted between factors and the separators (nodes) that they share."""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, nogil, p_double, p_int
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.dual.layout import (
    COMPACT,
    LIVE,
    POTTS,
    SHIFTS,
    TUPLES,
)
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, KindKernel

SMALL_TABLE = cython.declare(i64, 16)  # Entries, up to which skipping dead states costs more than it saves.


@cclass
class Messages(KindKernel):
    """The operations that ascent, probing and search share, over the arrays of a `Dual`.

    `state` holds each node's belief, then a block per factor as in layout.pxd, with a shift per link and node state.
    `Redistribution` explains the tension. A factor's residual is its table plus its links' shifts, and
    a node's belief is its unary table less its links' shifts. Invariant: up to a constant, every assignment of live
    states totals what it does in the model; each belief has maximum 0; no residual exceeds its factor's top; and -inf
    marks what is dead.
    """

    def __init__(self, dual: Any, stop: Stop | None = None, seed: int = 0) -> None:
        KindKernel.__init__(self, dual.model, stop, seed)
        self.node_count = len(dual.node_start) - 1
        self.node_start, self.layouts = self.ints(dual.node_start), self.ints(dual.layouts)
        self.node_link_start, self.node_links = self.ints(dual.node_link_start), self.ints(dual.node_links)
        self.link_start, self.link_node = self.ints(dual.link_start), self.ints(dual.link_node)
        self.link_factor, self.shift_start = self.ints(dual.link_factor), self.ints(dual.shift_start)
        self.block_start, self.state = self.ints(dual.block_start), self.floats(dual.state)
        self.tuple_start, self.index_start = self.ints(dual.tuple_start), self.ints(dual.index_start)
        self.tuple_value = self.floats(dual.tuple_value)
        self.tuple_entry, self.tuple_index = self.small_ints(dual.tuple_entry), self.small_ints(dual.tuple_index)
        self.totals = self.new_floats(dual.most_tuples)
        self.marginal, self.live_columns = (
            self.new_floats(4 * dual.largest_node),
            self.new_small_ints(dual.largest_node),
        )
        self.parts.shares, self.parts.losses = self.new_floats(self.most_states), self.new_floats(self.most_states)
        self.parts.choice = self.new_ints(self.largest_arity)

    @cfunc
    @nogil
    @exceptval(check=False)
    def column(self, link: i64) -> p_int:
        """The state of the link's node in each tuple of its factor."""
        return column_of(self, self.link_factor[link], link)

    @cfunc
    @nogil
    @exceptval(check=False)
    def load(self, factor: i64) -> float:
        """Put the residuals of a factor's live tuples in `totals`, and return the greatest."""
        return greatest(self.totals, load_totals(self, factor))

    @cfunc
    @nogil
    @exceptval(check=False)
    def fill_marginal(self, link: i64) -> cython.void:
        """What `maximise` does, for a factor whose tuples are loaded."""
        max_marginal(self, self.link_factor[link], link)

    @cfunc
    @nogil
    @exceptval(check=False)
    def maximise(self, link: i64) -> float:
        """Put in `marginal` the greatest residual for each state of the link's node, and return the greatest of all."""
        factor = self.link_factor[link]
        if self.layouts[factor] == TUPLES:
            load_totals(self, factor)
        max_marginal(self, factor, link)
        node = self.link_node[link]
        return greatest(self.marginal, self.node_start[node + 1] - self.node_start[node])

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, scores: p_double) -> float:
        """Fill `parts` for a compact factor, and return its top."""
        kind = self.handler(factor)
        self.parts.scores = scores
        cython.cast(Kind, kind).work = 0
        top = cython.cast(Kind, kind).split(factor, cython.address(self.parts))
        self.work += 60 + 4 * (self.block_start[factor + 1] - self.block_start[factor]) + cython.cast(Kind, kind).work
        return top

    @cfunc
    @nogil
    @exceptval(check=False)
    def top(self, factor: i64) -> float:
        """A bound on the factor's residuals, worked out afresh."""
        if self.layouts[factor] == COMPACT:
            return self.split(factor, self.state + self.block_start[factor] + SHIFTS)
        return self.maximise(self.link_start[factor])

    @cfunc
    @nogil
    @exceptval(check=False)
    def normalise(self, node: i64) -> float:
        """Take the maximum out of a belief, and return it."""
        belief = self.state + self.node_start[node]
        size: i64 = self.node_start[node + 1] - self.node_start[node]
        top = greatest(belief, size)
        if top != 0 and top > -INFINITY:
            for state in range(size):
                belief[state] -= top
        return top


@cfunc
@nogil
@exceptval(check=False)
def greatest(values: p_double, count: i64) -> float:
    even: float = -INFINITY
    odd: float = -INFINITY
    for half in range(count >> 1):
        even, odd = max(even, values[2 * half]), max(odd, values[2 * half + 1])
    return max(even, odd, values[count - 1]) if count else even


@cfunc
@nogil
@exceptval(check=False)
def column_of(self: Messages, factor: i64, link: i64) -> p_int:
    capacity: i64 = self.tuple_start[factor + 1] - self.tuple_start[factor]
    return self.tuple_index + self.index_start[factor] + (link - self.link_start[factor]) * capacity


@cfunc
@nogil
@exceptval(check=False)
def load_totals(self: Messages, factor: i64) -> i64:
    """Adds three links per pass where it can. Returns the number of tuples."""
    count = cython.cast(i64, self.state[self.block_start[factor] + LIVE])
    totals, source = self.totals, self.tuple_value + self.tuple_start[factor]
    link, end = self.link_start[factor], self.link_start[factor + 1]
    capacity: i64 = self.tuple_start[factor + 1] - self.tuple_start[factor]
    states = self.tuple_index + self.index_start[factor]
    self.work += 20 + 0.4 * count * (end - link)
    while link + 2 < end:
        first, second = self.state + self.shift_start[link], self.state + self.shift_start[link + 1]
        third = self.state + self.shift_start[link + 2]
        for row in range(count):
            totals[row] = (source[row] + first[states[row]]) + (
                second[states[capacity + row]] + third[states[2 * capacity + row]]
            )
        source, states, link = totals, states + 3 * capacity, link + 3
    while link < end:
        first = self.state + self.shift_start[link]
        for row in range(count):
            totals[row] = source[row] + first[states[row]]
        source, states, link = totals, states + capacity, link + 1
    return count


@cfunc
@nogil
@exceptval(check=False)
def max_marginal(self: Messages, factor: i64, link: i64) -> cython.void:
    """Fill `marginal`; for tuples, from the residuals in `totals`."""
    node, marginal = self.link_node[link], self.marginal
    size: i64 = self.node_start[node + 1] - self.node_start[node]
    if self.layouts[factor] == TUPLES:
        count = cython.cast(i64, self.state[self.block_start[factor] + LIVE])
        maximise_tuples(marginal, size, self.totals, column_of(self, factor, link), count)
        self.work += 25 + count + 2 * size
        return
    first = self.link_start[factor]
    other: i64 = 2 * first + 1 - link
    own, theirs = self.state + self.shift_start[link], self.state + self.shift_start[other]
    their_size: i64 = self.node_start[self.link_node[other] + 1] - self.node_start[self.link_node[other]]
    table = self.values + self.table_start[self.table_of[factor]]
    self.work += 15 + 2 * size
    if self.layouts[factor] == POTTS:
        apart = greatest(theirs, size) + table[1]
        for state in range(size):
            marginal[state] = own[state] + max(apart, theirs[state] + table[0])
    elif size * their_size <= SMALL_TABLE:
        down: i64 = their_size if link == first else 1
        across: i64 = 1 if link == first else size
        for state in range(size):
            best: float = table[state * down] + theirs[0]
            for their_state in range(1, their_size):
                best = max(best, table[state * down + their_state * across] + theirs[their_state])
            marginal[state] = own[state] + best
    elif link == first:
        self.work += 0.5 * maximise_rows(marginal, table, own, size, theirs, their_size, self.live_columns)
    else:
        self.work += 0.3 * maximise_columns(marginal, table, theirs, their_size, own, size)


@cfunc
@nogil
@exceptval(check=False)
def maximise_tuples(out: p_double, size: i64, totals: p_double, states: p_int, count: i64) -> cython.void:
    """Long lists fill four copies of `out` in turn, so that no update waits for the one before it."""
    quarters: i64 = count >> 2 if count > 8 * size else 0
    for state in range(4 * size if quarters else size):
        out[state] = -INFINITY
    for quarter in range(quarters):
        for lane in range(4):
            place = out + lane * size + states[4 * quarter + lane]
            place[0] = max(place[0], totals[4 * quarter + lane])
    for row in range(4 * quarters, count):
        out[states[row]] = max(out[states[row]], totals[row])
    for state in range(size if quarters else 0):
        out[state] = max(out[state], out[size + state], out[2 * size + state], out[3 * size + state])


@cfunc
@nogil
@exceptval(check=False)
def maximise_rows(
    out: p_double, table: p_double, row_shift: p_double, rows: i64, column_shift: p_double, columns: i64, live: p_int
) -> i64:
    """Returns the number of entries visited."""
    live_count: i64 = 0
    for column in range(columns):
        live[live_count] = column
        live_count += column_shift[column] > -INFINITY
    visited: i64 = 0
    for row in range(rows):
        best: float = -INFINITY
        if row_shift[row] > -INFINITY:
            entries = table + row * columns
            second: float = -INFINITY
            third: float = -INFINITY
            fourth: float = -INFINITY
            for quarter in range(live_count >> 2):
                four = live + 4 * quarter
                best = max(best, entries[four[0]] + column_shift[four[0]])
                second = max(second, entries[four[1]] + column_shift[four[1]])
                third = max(third, entries[four[2]] + column_shift[four[2]])
                fourth = max(fourth, entries[four[3]] + column_shift[four[3]])
            for index in range(live_count & ~3, live_count):
                best = max(best, entries[live[index]] + column_shift[live[index]])
            best = max(best, second, third, fourth)
            visited += live_count
        out[row] = best + row_shift[row]
    return visited


@cfunc
@nogil
@exceptval(check=False)
def maximise_columns(
    out: p_double, table: p_double, row_shift: p_double, rows: i64, column_shift: p_double, columns: i64
) -> i64:
    """Returns the number of entries visited."""
    visited: i64 = 0
    first, end = columns, cython.declare(i64, 0)  # Of the live columns, which search on ordered states keeps together.
    for column in range(columns):
        out[column] = -INFINITY
        end = column + 1 if column_shift[column] > -INFINITY else end
        first = min(first, column) if end else first
    for row in range(rows):
        shift, entries = row_shift[row], table + row * columns
        if shift > -INFINITY:
            visited += end - first
            for column in range(first, end):
                out[column] = max(out[column], entries[column] + shift)
    for column in range(columns):
        out[column] += column_shift[column]
    return visited
