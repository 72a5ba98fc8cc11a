"""Updating one factor of a dual: it takes in its nodes' beliefs and shares them out again (MPLP++)."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, inline, nogil
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, fabs, rint
from cython.cimports.libc.stdlib import abort
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.dual.layout import (
    CHECKED,
    COMPACT,
    LIVE,
    SHIFTS,
    TENSION,
    TOP,
    TUPLES,
)
from cython.cimports.mapsolve.kernels.dual.messages import Messages

MOST_EQUALS = cython.declare(i64, 4)  # Among more nodes equal shares spread too thin, so the first takes all it can.
DISCOUNT = cython.declare(cython.double, 1.2)  # The loss of a state that was behind already is less urgent.
SAMPLE = cython.declare(i64, 100)  # Entries of a matrix from which its tension is estimated.


@cclass
class Redistribution(Messages):
    """The first `leading_nodes` nodes are served first, and the other separators get what is left.

    A factor's tension is how far its residuals then lie below its top on average, none counting for more than
    `deepest`. It is kept only while `deepest` is above 0. At 0 the factor has nothing left to say: its residuals
    differ by a `negligible` amount. If there is a `unit`, shares are whole multiples of it.
    """

    def __init__(self, dual: Any, stop: Stop | None = None) -> None:
        Messages.__init__(self, dual, stop)
        self.leading_nodes = self.variable_count if dual.direct else self.node_count
        self.urgency, self.takers = self.new_floats(dual.most_links), self.new_ints(dual.most_links)
        self.settled = self.new_ints(self.variable_count)

    @cfunc
    @nogil
    @exceptval(check=False)
    def redistribute(self, factor: i64, margin: float) -> float:
        """Update a factor, and return how far the bound fell. What lies `margin` or more below the old bound dies.

        If the fall reaches the margin, the state is left half updated and the result is inf. Otherwise `urgency` says,
        per link, how much its node's best states lost, or inf if any state died.
        """
        if self.layouts[factor] == TUPLES:
            fall = update_tuples(self, factor, margin)
        elif self.layouts[factor] == COMPACT:
            fall = update_compact(self, factor, margin)
        else:
            fall = update_pair(self, factor, margin)
        if CHECKED and fall < INFINITY and not holds_invariant(self, factor):
            abort()
        return fall


@cfunc
@nogil
@exceptval(check=False)
def holds_invariant(self: Redistribution, factor: i64) -> bint:
    """Whether each of the factor's beliefs peaks at 0 and no residual exceeds its top, as far as rounding allows."""
    block, scale = self.state + self.block_start[factor], 1.0
    for place in range(self.block_start[factor + 1] - self.block_start[factor]):
        scale += fabs(block[place]) if fabs(block[place]) < INFINITY else 0
    for link in range(self.link_start[factor], self.link_start[factor + 1]):
        belief, peak = self.state + self.node_start[self.link_node[link]], cython.declare(cython.double, -INFINITY)
        for state in range(size_of(self, link)):
            peak = max(peak, belief[state])
            scale += fabs(belief[state]) if belief[state] > -INFINITY else 0
        if not fabs(peak) <= 1e-9 * scale:
            return False
    # A kind may bound the same residuals less well the second time.
    return self.layouts[factor] == COMPACT or self.top(factor) <= block[TOP] + 1e-9 * scale


@cfunc
@inline
@nogil
@exceptval(check=False)
def size_of(self: Redistribution, link: i64) -> i64:
    return self.node_start[self.link_node[link] + 1] - self.node_start[self.link_node[link]]


@cfunc
@inline
@nogil
@exceptval(check=False)
def absorb(self: Redistribution, link: i64) -> i64:
    """Add the node's belief to the link's shift, and count its live states."""
    shift, belief = self.state + self.shift_start[link], self.state + self.node_start[self.link_node[link]]
    live: i64 = 0
    for state in range(size_of(self, link)):
        shift[state] += belief[state]
        live += belief[state] > -INFINITY
    return live


@cfunc
@inline
@nogil
@exceptval(check=False)
def give(self: Redistribution, link: i64, top: float, margin: float, share: float) -> float:
    """Make a share of `marginal` the node's belief, leave that in `marginal`, and return the urgency.

    Once a penalty such as -1e20 has been given away, rounding can lift its entries above the top, but no belief.
    """
    shift, belief = self.state + self.shift_start[link], self.state + self.node_start[self.link_node[link]]
    marginal = self.marginal
    urgency = 0.0
    for state in range(size_of(self, link)):
        given: float = min(0.0, marginal[state] - top)
        if given > -margin:
            given = rint(given / self.unit * share) * self.unit if self.unit else given * share
            urgency = max(urgency, DISCOUNT * belief[state] - given)
            belief[state] = marginal[state] = given
            shift[state] -= given
        else:
            if belief[state] > -INFINITY:
                urgency = INFINITY
            belief[state] = shift[state] = -INFINITY
    return urgency


@cfunc
@inline
@nogil
@exceptval(check=False)
def give_rest(self: Redistribution, link: i64, top: float) -> cython.void:
    """Add all of `marginal` to the node's belief, or it would lie hidden from the node's other factors."""
    shift, belief = self.state + self.shift_start[link], self.state + self.node_start[self.link_node[link]]
    marginal = self.marginal
    for state in range(size_of(self, link)):
        given: float = min(0.0, marginal[state] - top) if marginal[state] > -INFINITY else 0.0
        marginal[state] = given
        belief[state] += given
        shift[state] -= given


@cfunc
@inline
@nogil
@exceptval(check=False)
def update_pair(self: Redistribution, factor: i64, margin: float) -> float:
    first, block = self.link_start[factor], self.state + self.block_start[factor]
    rows, columns = absorb(self, first), absorb(self, first + 1)
    top = self.maximise(first)
    fall = block[TOP] - top
    if not fall < margin:
        return INFINITY
    block[TOP] = top
    margin -= fall
    # Among fewer states a loss is sooner felt by all, so that side gets more.
    share: float = cython.cast(cython.double, columns) / (rows + columns) if columns > 1 else 1.0
    self.urgency[0] = give(self, first, top, margin, share) if rows > 1 else 0
    self.urgency[1] = 0
    if columns > 1:
        self.fill_marginal(first + 1)
        self.urgency[1] = give(self, first + 1, top, margin, 1.0)
    if rows == 1 or columns == 1:
        block[TENSION] = 0
        return fall
    self.fill_marginal(first)
    give_rest(self, first, top)
    if self.deepest and block[LIVE] != rows * columns:  # Tension changes little until a state dies.
        block[LIVE] = rows * columns
        block[TENSION] = pair_tension(self, factor, 1 + rows * columns // SAMPLE)
    return fall


@cfunc
@inline
@nogil
@exceptval(check=False)
def pair_tension(self: Redistribution, factor: i64, every: i64) -> float:
    """From every so many live rows; only all of them can show that there is none."""
    first, block = self.link_start[factor], self.state + self.block_start[factor]
    table, columns = self.values + self.table_start[self.table_of[factor]], size_of(self, first + 1)
    row_shift, column_shift = self.state + self.shift_start[first], self.state + self.shift_start[first + 1]
    depth: float = self.deepest / 1000 + self.negligible if every > 1 else 0.0
    seen: i64 = 0
    countdown: i64 = 1
    for row in range(size_of(self, first)):
        countdown -= row_shift[row] > -INFINITY
        if not countdown:
            countdown = every
            for column in range(columns):
                if column_shift[column] > -INFINITY:
                    residual: float = table[row * columns + column] + row_shift[row] + column_shift[column]
                    depth += min(self.deepest, fabs(block[TOP] - residual))
                    seen += 1
    self.work += 2 * seen
    return tension(self, depth, seen)


@cfunc
@inline
@nogil
@exceptval(check=False)
def update_tuples(self: Redistribution, factor: i64, margin: float) -> float:
    """Only nodes with several live states take anything. They are listed in `takers`, the leading ones first."""
    first, block = self.link_start[factor], self.state + self.block_start[factor]
    takers: i64 = 0
    leaders: i64 = 0
    combinations = 1.0
    for link in range(first, self.link_start[factor + 1]):
        live = absorb(self, link)
        self.urgency[link - first], self.takers[takers] = 0, link
        takers += live > 1
        if live > 1 and self.link_node[link] < self.leading_nodes:
            leaders, combinations = leaders + 1, combinations * live
    top = self.load(factor)
    fall = block[TOP] - top
    if not fall < margin:
        return INFINITY
    block[TOP] = top
    margin -= fall
    drop_tuples(self, factor, top - margin)
    previous: i64 = -1
    equal: bint = leaders <= MOST_EQUALS
    for turn in range(leaders):
        previous = pass_on(self, factor, previous, self.takers[turn])
        self.urgency[previous - first] = give(self, previous, top, margin, 1.0 / (leaders - turn) if equal else 1)
    for turn in range(leaders - 1 if equal else 0):
        previous = pass_on(self, factor, previous, self.takers[turn])
        give_rest(self, previous, top)
    if self.deepest:
        block[TENSION] = tuple_tension(self, factor, previous, combinations) if leaders > 1 else 0
    for turn in range(leaders, takers):
        previous = pass_on(self, factor, previous, self.takers[turn])
        self.urgency[previous - first] = give(self, previous, top, margin, 1.0)
    return fall


@cfunc
@nogil
@exceptval(check=False)
def drop_tuples(self: Redistribution, factor: i64, floor: float) -> cython.void:
    """Swap dead tuples behind the live ones, where restoring the count revives them."""
    count = cython.cast(i64, self.state[self.block_start[factor] + LIVE])
    values, entries = self.tuple_value + self.tuple_start[factor], self.tuple_entry + self.tuple_start[factor]
    capacity: i64 = self.tuple_start[factor + 1] - self.tuple_start[factor]
    for row in range(count - 1, -1, -1):
        if self.totals[row] <= floor:
            count -= 1
            self.totals[row] = self.totals[count]
            values[row], values[count] = values[count], values[row]
            entries[row], entries[count] = entries[count], entries[row]
            for side in range(self.link_start[factor + 1] - self.link_start[factor]):
                states = self.tuple_index + self.index_start[factor] + side * capacity
                states[row], states[count] = states[count], states[row]
    self.state[self.block_start[factor] + LIVE] = count


@cfunc
@inline
@nogil
@exceptval(check=False)
def pass_on(self: Redistribution, factor: i64, previous: i64, link: i64) -> i64:
    """Take what the previous link, if any, has just given out of `totals`; fill `marginal` for this one; return it."""
    if previous >= 0:
        given, totals, given_to = self.marginal, self.totals, self.column(previous)
        gave: bint = False
        for state in range(size_of(self, previous)):
            gave |= -INFINITY < given[state] < 0
        count: i64 = cython.cast(i64, self.state[self.block_start[factor] + LIVE]) if gave else 0
        for row in range(count):
            totals[row] -= given[given_to[row]]
        self.work += 0.5 * count
    self.fill_marginal(link)
    return link


@cfunc
@inline
@nogil
@exceptval(check=False)
def tuple_tension(self: Redistribution, factor: i64, previous: i64, combinations: float) -> float:
    """Combinations of live states that no live tuple holds count as deepest."""
    block, given_to = self.state + self.block_start[factor], self.column(previous)
    depth: float = max(0.0, combinations - block[LIVE]) * self.deepest
    for row in range(cython.cast(i64, block[LIVE])):
        depth += min(self.deepest, fabs(block[TOP] - self.totals[row] + self.marginal[given_to[row]]))
    self.work += block[LIVE]
    return tension(self, depth, combinations)


@cfunc
@inline
@nogil
@exceptval(check=False)
def tension(self: Redistribution, total_depth: float, count: float) -> float:
    """However small the gap, a forbidden entry is not negligible. Depths are absolute: rounding must cancel none."""
    return total_depth / count if total_depth > min(self.negligible, self.deepest / 2) else 0


@cfunc
@nogil
@exceptval(check=False)
def update_compact(self: Redistribution, factor: i64, margin: float) -> float:
    """A kind's split may only bound the factor. So once a single variable is free, its states are scored exactly."""
    first, end, block = self.link_start[factor], self.link_start[factor + 1], self.state + self.block_start[factor]
    fall = 0.0
    for link in range(first, end):
        self.urgency[link - first] = 0
    while True:
        free_count: i64 = 0
        free_link = first
        for link in range(first, end):
            if absorb(self, link) > 1:
                free_count, free_link = free_count + 1, link
        top = self.split(factor, block + SHIFTS) if free_count > 1 else score_line(self, factor, free_link)
        fall += block[TOP] - top
        if not fall < margin:
            return INFINITY
        block[TOP] = top
        if free_count <= 1:
            urgency = give(self, free_link, top, margin - fall, 1.0)
            self.urgency[free_link - first], block[TENSION] = max(urgency, self.urgency[free_link - first]), 0
            return fall
        block[TENSION] = self.parts.tension * self.deepest if self.deepest else block[TENSION]
        if give_shares(self, factor, margin - fall) > 1:
            return fall


@cfunc
@nogil
@exceptval(check=False)
def score_line(self: Redistribution, factor: i64, free_link: i64) -> float:
    """Put the residual for each state of the only free variable in `marginal`, and return the greatest."""
    rest = 0.0
    for link in range(self.link_start[factor], self.link_start[factor + 1]):
        shift = self.state + self.shift_start[link]
        for state in range(size_of(self, link) if link != free_link else 0):
            if shift[state] > -INFINITY:
                self.settled[self.link_node[link]], rest = state, rest + shift[state]
    shift = self.state + self.shift_start[free_link]
    top: float = -INFINITY
    for state in range(size_of(self, free_link)):
        self.settled[self.link_node[free_link]], self.marginal[state] = state, shift[state] + rest
        if shift[state] > -INFINITY:
            self.marginal[state] += self.value_at(factor, self.settled)
            self.work += 10 + 2 * (self.link_start[factor + 1] - self.link_start[factor])
        top = max(top, self.marginal[state])
    return top


@cfunc
@nogil
@exceptval(check=False)
def give_shares(self: Redistribution, factor: i64, margin: float) -> i64:
    """Make `parts` the nodes' beliefs, and count the nodes that keep several states."""
    shares, losses, first = self.parts.shares, self.parts.losses, self.link_start[factor]
    free_count: i64 = 0
    for link in range(first, self.link_start[factor + 1]):
        shift, belief = self.state + self.shift_start[link], self.state + self.node_start[self.link_node[link]]
        urgency = self.urgency[link - first]
        live: i64 = 0
        for state in range(size_of(self, link)):
            if shares[state] == 0 or losses[state] > -margin:
                urgency, live = max(urgency, DISCOUNT * belief[state] - shares[state]), live + 1
                belief[state] = shares[state]
                shift[state] -= shares[state]
            else:
                urgency = INFINITY if belief[state] > -INFINITY else urgency
                belief[state] = shift[state] = -INFINITY
        self.urgency[link - first], free_count = urgency, free_count + (live > 1)
        shares, losses = shares + size_of(self, link), losses + size_of(self, link)
    return free_count
