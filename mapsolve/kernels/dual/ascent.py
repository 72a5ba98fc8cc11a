"""Whole passes over a dual: block ascent, the bound, pruning, rounding, and the shifted tables."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.mapsolve.kernels.base import Kernel, Stop, prefetch
from cython.cimports.mapsolve.kernels.dual.layout import (
    COMPACT,
    LIVE,
    PAIR,
    POTTS,
    TOP,
    TUPLES,
    UNARY,
)
from cython.cimports.mapsolve.kernels.dual.redistribution import Redistribution
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of

# Per slot of `node_links`: whether the factor has a node before the slot's own in the order, and one after it.
EARLIER = cython.declare(cython.uchar, 1)
LATER = cython.declare(cython.uchar, 2)
APART = cython.declare(cython.uchar, 4)  # Instead of those: the factor is compact, and is updated between passes.


@final
@cclass
class Ascent(Redistribution):
    """Sequential reweighted message passing (Kolmogorov 2015), which is TRW-S on pairwise models, with momentum."""

    order: p_i64
    rank: p_i64
    sides: p_uchar
    chosen: p_i64
    scores: p_double
    favours: p_double
    move: p_double
    magnitude = cython.declare(cython.double, visibility="readonly")

    def __init__(self, dual: Any, order: Any, stop: Stop | None = None) -> None:
        Redistribution.__init__(self, dual, stop)
        self.order, self.rank = self.ints(order), self.new_ints(self.node_count)
        self.sides = self.new_flags(len(dual.node_links))
        self.chosen, self.scores = (
            self.new_ints(self.node_count),
            self.new_floats(max(dual.largest_node, self.most_states)),
        )
        self.move, self.favours = self.new_floats(len(dual.state)), self.new_floats(dual.node_start[-1])
        for place in range(self.node_count):
            self.rank[self.order[place]] = place
        for slot in range(self.node_link_start[self.node_count]):
            factor, own = self.link_factor[self.node_links[slot]], self.rank[self.link_node[self.node_links[slot]]]
            self.sides[slot] = APART if self.layouts[factor] == COMPACT else 0
            for link in range(self.link_start[factor], 0 if self.sides[slot] else self.link_start[factor + 1]):
                rank = self.rank[self.link_node[link]]
                self.sides[slot] |= EARLIER if rank < own else LATER if rank > own else 0

    def sweep(self, count: i64, momentum: float = 0, longest: float = 0) -> None:
        """Go forwards and back over the nodes, `count` times. Call `bound` afterwards.

        Each sweep first repeats the share `momentum` of the last one's move; without any, the bound never rises.
        Moves over `longest` are not repeated: overshooting an entry of -1e20 would drown all others in rounding.
        """
        with nogil:
            for _ in range(count):
                self.coast(momentum, longest)
                for direction in range(2):
                    self.visit_all(direction == 0)
                    self.update_compact_factors()
                self.record_move()

    def bound(self) -> float:
        """The sum of all maxima, recomputed from the model and the shifts alone, so that no drift survives."""
        total = Sum(self.constant, 0.0)
        with nogil:
            self.magnitude = fabs(self.constant)
            self.reset_beliefs()
            for factor in range(self.factor_count):
                if self.layouts[factor] != UNARY:
                    top = self.top(factor)
                    self.state[self.block_start[factor] + TOP] = top
                    add(cython.address(total), top)
                    self.magnitude += fabs(top)
            for node in range(self.node_count):
                top = self.normalise(node)
                add(cython.address(total), top)
                self.magnitude += fabs(top)
        return value_of(total)

    def prune(self, margin: float) -> float:
        """Redistribute each factor in turn, killing what lies `margin` or more below the bound; returns its fall."""
        fall = 0.0
        with nogil:
            for factor in range(self.factor_count):
                if self.layouts[factor] != UNARY and fall < margin and not self.stopped():
                    fall += self.redistribute(factor, margin - fall)
        return fall

    def round(self, tie: float) -> Any:
        """An assignment built in the order of the next pass, each state chosen given those before it.

        Beliefs within `tie` of each other count as equal.
        """
        states, held = np.empty(self.variable_count, np.int64), Kernel()
        out = held.ints(states)
        with nogil:
            self.favour_choices(tie)
            for place in range(self.node_count):
                self.choose(self.order[place])
            for variable in range(self.variable_count):
                out[variable] = self.chosen[variable]
        return states

    def shifted_tables(self, table_start: Any) -> Any:
        """A table per factor, then per variable, each with maximum 0 or less. They total the model's less the bound.

        Compact factors get none. Their shifts go back to their variables, whose tables then total their tops more.
        """
        values = np.full(table_start[-1], -np.inf)
        held: Kernel = Kernel()
        out, starts = held.floats(values), held.ints(table_start)
        with nogil:
            for factor in range(self.factor_count):
                if self.layouts[factor] == TUPLES:
                    self.write_tuples(factor, out + starts[factor])
                elif self.layouts[factor] in (PAIR, POTTS):
                    self.write_pair(factor, out + starts[factor])
            for state in range(self.node_start[self.variable_count]):
                out[starts[self.factor_count] + state] = self.state[state]
            for link in range(self.link_start[self.factor_count]):
                node = self.link_node[link]
                for state in range(self.size(node) if self.layouts[self.link_factor[link]] == COMPACT else 0):
                    out[starts[self.factor_count] + self.node_start[node] + state] += self.state[
                        self.shift_start[link] + state
                    ]
        return values

    @cfunc
    @nogil
    @exceptval(check=False)
    def visit_all(self, forwards: bint) -> cython.void:
        for step in range(self.node_count):
            place: i64 = step if forwards else self.node_count - 1 - step
            self.fetch_factors(self.order[min(place + 2, self.node_count - 1) if forwards else max(place - 2, 0)])
            self.visit(self.order[place], forwards)
            if self.stopped():
                return

    @cfunc
    @nogil
    @exceptval(check=False)
    def update_compact_factors(self) -> cython.void:
        """With the shares of their beliefs that the nodes have kept. Tops are stale here, and nothing rests on them."""
        for factor in range(self.factor_count if self.table_kinds else 0):
            if self.layouts[factor] == COMPACT and not self.stopped():
                self.state[self.block_start[factor] + TOP] = 0
                if self.redistribute(factor, INFINITY) == INFINITY:
                    return

    @cfunc
    @nogil
    @exceptval(check=False)
    def favour_choices(self, tie: float) -> cython.void:
        """A compact factor leaves its variables tied between states, and only it knows which of those go together."""
        for factor in range(self.factor_count if self.table_kinds else 0):
            if self.layouts[factor] == COMPACT:
                first, end = self.link_start[factor], self.link_start[factor + 1]
                scores = self.scores
                for link in range(first, end):
                    belief = self.state + self.node_start[self.link_node[link]]
                    for state in range(self.size(self.link_node[link])):
                        scores[state] = belief[state] + self.state[self.shift_start[link] + state]
                    scores += self.size(self.link_node[link])
                for link in range(first, end if self.split(factor, self.scores) > -INFINITY else first):
                    self.favours[self.node_start[self.link_node[link]] + self.parts.choice[link - first]] += tie

    @cfunc
    @nogil
    @exceptval(check=False)
    def coast(self, momentum: float, longest: float) -> cython.void:
        """Extrapolate the shifts, with the beliefs in step, and leave in `move` the shifts before it."""
        for link in range(self.link_start[self.factor_count]):
            node = self.link_node[link]
            shift, move = self.state + self.shift_start[link], self.move + self.shift_start[link]
            belief = self.state + self.node_start[node]
            for state in range(self.size(node)):
                step = momentum * move[state] if fabs(move[state]) < longest else 0.0
                move[state] = shift[state]
                shift[state] += step
                belief[state] -= step
        self.work += 2 * self.block_start[self.factor_count]

    @cfunc
    @nogil
    @exceptval(check=False)
    def record_move(self) -> cython.void:
        state, move = self.state, self.move
        for index in range(self.block_start[0], self.block_start[self.factor_count]):
            difference = state[index] - move[index]
            move[index] = difference if difference > -INFINITY else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def size(self, node: i64) -> i64:
        return self.node_start[node + 1] - self.node_start[node]

    @cfunc
    @nogil
    @exceptval(check=False)
    def pull(self, link: i64, top: float) -> cython.void:
        """Move `marginal`, less its top, from the factor to the node."""
        node = self.link_node[link]
        shift, belief = self.state + self.shift_start[link], self.state + self.node_start[node]
        for state in range(self.size(node)):
            if self.marginal[state] > -INFINITY:
                belief[state] += self.marginal[state] - top
                shift[state] -= self.marginal[state] - top
            else:
                belief[state] = shift[state] = -INFINITY

    @cfunc
    @nogil
    @exceptval(check=False)
    def push(self, link: i64, share: float) -> cython.void:
        node = self.link_node[link]
        shift, belief = self.state + self.shift_start[link], self.state + self.node_start[node]
        for state in range(self.size(node)):
            shift[state] += share * belief[state]

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep(self, node: i64, share: float) -> cython.void:
        belief = self.state + self.node_start[node]
        for state in range(self.size(node)):
            if belief[state] > -INFINITY:
                belief[state] *= share

    @cfunc
    @nogil
    @exceptval(check=False)
    def fetch_factors(self, node: i64) -> cython.void:
        """Factors lie in no order that a sweep follows, so their data is asked for ahead of the visit."""
        for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
            factor = self.link_factor[self.node_links[slot]]
            prefetch(self.state + self.block_start[factor])
            prefetch(self.state + self.shift_start[self.node_links[slot]])
            prefetch(self.shift_start + self.link_start[factor])
            prefetch(self.tuple_value + self.tuple_start[factor])
            prefetch(self.tuple_index + self.index_start[factor])
            prefetch(self.tuple_index + self.index_start[factor] + 16)
            prefetch(self.layouts + factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def visit(self, node: i64, forwards: bint) -> cython.void:
        """Collect from the factors behind, and hand on to those ahead."""
        onwards: cython.uchar = LATER if forwards else EARLIER
        behind: i64 = 0
        ahead: i64 = 0
        for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
            ahead += self.sides[slot] & onwards != 0
            behind += self.sides[slot] != onwards
            if self.sides[slot] != onwards and self.sides[slot] != APART:
                self.pull(self.node_links[slot], self.maximise(self.node_links[slot]))
        self.normalise(node)
        if ahead:
            share: float = 1.0 / max(behind, ahead)
            for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
                if self.sides[slot] & onwards:
                    self.push(self.node_links[slot], share)
            self.keep(node, 1 - cython.cast(cython.double, ahead) / max(behind, ahead))

    @cfunc
    @nogil
    @exceptval(check=False)
    def reset_beliefs(self) -> cython.void:
        for state in range(self.node_start[self.node_count]):
            self.state[state] = 0 if self.state[state] > -INFINITY else -INFINITY
        for factor in range(self.factor_count):
            if self.layouts[factor] == UNARY:
                node = self.scope_vars[self.scope_start[factor]]
                for state in range(self.size(node)):
                    self.state[self.node_start[node] + state] += self.values[
                        self.table_start[self.table_of[factor]] + state
                    ]
        for link in range(self.link_start[self.factor_count]):
            node = self.link_node[link]
            shift, belief = self.state + self.shift_start[link], self.state + self.node_start[node]
            for state in range(self.size(node)):
                if belief[state] > -INFINITY and shift[state] > -INFINITY:
                    belief[state] -= shift[state]
                else:
                    belief[state] = shift[state] = -INFINITY

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self, node: i64) -> cython.void:
        size, scores = self.size(node), self.scores
        for state in range(size):
            scores[state] = self.state[self.node_start[node] + state] + self.favours[self.node_start[node] + state]
            self.favours[self.node_start[node] + state] = 0
        for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
            link = self.node_links[slot]
            if self.layouts[self.link_factor[link]] == TUPLES:
                self.add_agreeing_tuples(link)
            elif self.sides[slot] & EARLIER:
                self.add_chosen_line(link)
        best: i64 = 0
        for state in range(size):
            if scores[state] > scores[best]:
                best = state
        self.chosen[node] = best

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_chosen_line(self, link: i64) -> cython.void:
        factor = self.link_factor[link]
        first = self.link_start[factor]
        columns = self.size(self.link_node[first + 1])
        table, shift = self.values + self.table_start[self.table_of[factor]], self.state + self.shift_start[link]
        stride: i64 = columns if link == first else 1
        table += (
            self.chosen[self.link_node[first + 1]] if link == first else self.chosen[self.link_node[first]] * columns
        )
        for state in range(self.size(self.link_node[link])):
            self.scores[state] += table[state * stride] + shift[state]

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_agreeing_tuples(self, link: i64) -> cython.void:
        factor, node = self.link_factor[link], self.link_node[link]
        count = cython.cast(i64, self.state[self.block_start[factor] + LIVE])
        self.load(factor)
        for other in range(self.link_start[factor], self.link_start[factor + 1]):
            if self.rank[self.link_node[other]] < self.rank[node]:
                states = self.column(other)
                for row in range(count):
                    if states[row] != self.chosen[self.link_node[other]]:
                        self.totals[row] -= 1e9  # Not forbidden, so that one dead end leaves the rest sensible.
        states = self.column(link)
        for state in range(self.size(node)):
            self.marginal[state] = -INFINITY
        for row in range(count):
            self.marginal[states[row]] = max(self.marginal[states[row]], self.totals[row])
        for state in range(self.size(node)):
            self.scores[state] += self.marginal[state]

    @cfunc
    @nogil
    @exceptval(check=False)
    def write_tuples(self, factor: i64, out: p_double) -> cython.void:
        """Separators of several variables have no table of their own, so their factors share their beliefs."""
        count = cython.cast(i64, self.state[self.block_start[factor] + LIVE])
        self.load(factor)
        for link in range(self.link_start[factor], self.link_start[factor + 1]):
            node = self.link_node[link]
            if node >= self.variable_count:
                states, share = self.column(link), 1.0 / (self.node_link_start[node + 1] - self.node_link_start[node])
                for row in range(count):
                    self.totals[row] += share * self.state[self.node_start[node] + states[row]]
        for row in range(count):
            residual = self.totals[row] - self.state[self.block_start[factor] + TOP]
            out[self.tuple_entry[self.tuple_start[factor] + row]] = min(0.0, residual)

    @cfunc
    @nogil
    @exceptval(check=False)
    def write_pair(self, factor: i64, out: p_double) -> cython.void:
        first = self.link_start[factor]
        columns, top = self.size(self.link_node[first + 1]), self.state[self.block_start[factor] + TOP]
        table = self.values + self.table_start[self.table_of[factor]]
        row_shift, column_shift = self.state + self.shift_start[first], self.state + self.shift_start[first + 1]
        for row in range(self.size(self.link_node[first])):
            for column in range(columns):
                residual = table[row * columns + column] + row_shift[row] + column_shift[column] - top
                out[row * columns + column] = min(0.0, residual)
