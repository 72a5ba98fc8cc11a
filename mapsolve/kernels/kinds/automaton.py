"""A deterministic automaton that reads the scope's states in order, with a log value on each transition.

The block holds the first node, its value and the most nodes in a layer; then for each variable where its layer lies in
the block and how many nodes it has; then the layers, which variables may share. A layer has, for each node and state,
the next node and a value, which is -inf where there is no transition. Every node after the last layer accepts.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, Live, Place, Span, Split

from mapsolve.kernels.kinds.kind import NAMES

START = cython.declare(cython.const[i64], 0)
START_VALUE = cython.declare(cython.const[i64], 1)
WIDEST = cython.declare(cython.const[i64], 2)
HEADER = cython.declare(cython.const[i64], 3)


@final
@cclass
class Factors(Kind):
    """`behind` and `ahead` hold, for a layer's nodes, the best value of a path from the start and to the end."""

    ahead: p_double
    behind: p_double
    following: p_double

    def __init__(self, model: Any) -> None:
        Kind.__init__(self, model)
        own = np.flatnonzero(model.kinds[model.table_of] == NAMES.index("automaton"))
        widths = model.values[model.table_start[model.table_of[own]] + WIDEST].astype(np.int64)
        self.ahead = self.new_floats((widths * (model.arities[own] + 1)).max(initial=0))
        self.behind, self.following = self.new_floats(widths.max(initial=0)), self.new_floats(widths.max(initial=0))

    @cfunc
    @nogil
    @exceptval(check=False)
    def layer(self, factor: i64, slot: i64) -> p_double:
        return self.block(factor) + cython.cast(i64, self.block(factor)[HEADER + 2 * slot])

    @cfunc
    @nogil
    @exceptval(check=False)
    def width(self, factor: i64, slot: i64) -> i64:
        return cython.cast(i64, self.block(factor)[HEADER + 2 * slot + 1])

    @cfunc
    @nogil
    @exceptval(check=False)
    def arc(self, factor: i64, slot: i64, node: float, state: i64) -> p_double:
        return self.layer(factor, slot) + 2 * (cython.cast(i64, node) * self.sizes[self.scope(factor)[slot]] + state)

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        node, total = self.block(factor)[START], self.block(factor)[START_VALUE]
        for slot in range(self.arity(factor)):
            arc = self.arc(factor, slot, node, states[self.scope(factor)[slot]])
            node, total = arc[0], total + arc[1]
        return total

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        start = self.block(factor)[START_VALUE]
        span = Span(start, start + self.look_ahead(factor, cython.NULL), start == -INFINITY)
        for slot in range(self.arity(factor)):
            layer = self.layer(factor, slot)
            least: float = INFINITY
            for arc in range(self.width(factor, slot) * self.sizes[self.scope(factor)[slot]]):
                span.has_zeros |= layer[2 * arc + 1] == -INFINITY
                least = min(least, layer[2 * arc + 1]) if layer[2 * arc + 1] > -INFINITY else least
            span.least += least
        span.least = span.least if span.greatest > -INFINITY else INFINITY
        return span

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        marks[START_VALUE] = True
        length = self.table_start[self.table_of[factor] + 1] - self.table_start[self.table_of[factor]]
        for place in range(HEADER + 2 * self.arity(factor) + 1, length, 2):
            marks[place] = True
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        room: i64 = HEADER
        for slot in range(self.arity(factor)):
            count = live.count[self.scope(factor)[slot]]
            room += 2 + 2 * self.width(factor, slot) * count if count > 1 else 0
        return room

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        """A settled variable's transitions are appended to those that lead to them."""
        scope = self.scope(factor)
        memcpy(out, self.block(factor), 8 * HEADER)
        index: p_double = out + HEADER
        end: p_double = out + HEADER
        for slot in range(self.arity(factor)):
            end += 2 * (live.count[scope[slot]] > 1)
        arcs: p_double = out + START
        arc_count: i64 = 1
        for slot in range(self.arity(factor)):
            if live.count[scope[slot]] > 1:
                index[0], index[1] = end - out, self.width(factor, slot)
                index, arcs, arc_count = index + 2, end, self.width(factor, slot) * live.count[scope[slot]]
                for node in range(self.width(factor, slot)):
                    end += self.copy_live(scope[slot], live, self.arc(factor, slot, node, 0), 2, end)
            else:
                for arc in range(arc_count):
                    onward = self.arc(factor, slot, arcs[2 * arc], live.states[self.state_start[scope[slot]]])
                    arcs[2 * arc], arcs[2 * arc + 1] = onward[0], arcs[2 * arc + 1] + onward[1]

    @cfunc
    @nogil
    @exceptval(check=False)
    def look_ahead(self, factor: i64, scores_end: p_double) -> float:
        """Fill `ahead`, with the scores that end at this address or with none; return the first node's value."""
        widest, arity = cython.cast(i64, self.block(factor)[WIDEST]), self.arity(factor)
        memset(self.ahead + arity * widest, 0, 8 * widest)
        scores = scores_end
        for slot in range(arity - 1, -1, -1):
            size, arc, later = (
                self.sizes[self.scope(factor)[slot]],
                self.layer(factor, slot),
                self.ahead + (slot + 1) * widest,
            )
            scores = scores - size if scores else scores
            self.work += 8 * size * self.width(factor, slot)
            for node in range(self.width(factor, slot)):
                best: float = -INFINITY
                for state in range(size):
                    best = max(best, arc[1] + later[cython.cast(i64, arc[0])] + (scores[state] if scores else 0))
                    arc += 2
                self.ahead[slot * widest + node] = best
        return self.ahead[cython.cast(i64, self.block(factor)[START])]

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        count = self.state_count(factor)
        top = self.look_ahead(factor, split.scores + count)
        if top > -INFINITY:
            self.sweep(factor, split.scores, top, split.losses, False)
            self.sweep(factor, split.scores, top, split.shares, True)
            self.choose(factor, split)
            live: i64 = 0
            for place in range(count):
                live += split.losses[place] > -INFINITY
            split.tension = 0.3 if live > self.arity(factor) else 0
        return top + self.block(factor)[START_VALUE]

    @cfunc
    @nogil
    @exceptval(check=False)
    def sweep(self, factor: i64, scores: p_double, top: float, out: p_double, taking: bint) -> cython.void:
        """Write each variable's max-marginals less the top. With `taking`, those of what the earlier ones have left."""
        widest = cython.cast(i64, self.block(factor)[WIDEST])
        behind, following = self.behind, self.following
        for node in range(widest):
            behind[node] = 0 if node == self.block(factor)[START] else -INFINITY
        for slot in range(self.arity(factor)):
            size, later = self.sizes[self.scope(factor)[slot]], self.ahead + (slot + 1) * widest
            for node in range(widest):
                following[node] = -INFINITY
            for state in range(size):
                best: float = -INFINITY
                for node in range(self.width(factor, slot) if scores[state] > -INFINITY else 0):
                    arc = self.arc(factor, slot, node, state)
                    best = max(best, behind[node] + arc[1] + later[cython.cast(i64, arc[0])])
                out[state] = min(0.0, best + scores[state] - top)
                score = scores[state] - out[state] if taking and best > -INFINITY else scores[state]
                for node in range(self.width(factor, slot) if best > -INFINITY else 0):
                    arc = self.arc(factor, slot, node, state)
                    following[cython.cast(i64, arc[0])] = max(
                        following[cython.cast(i64, arc[0])], behind[node] + arc[1] + score
                    )
            behind, following, scores, out = following, behind, scores + size, out + size

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self, factor: i64, split: cython.pointer[Split]) -> cython.void:
        widest, node, scores = cython.cast(i64, self.block(factor)[WIDEST]), self.block(factor)[START], split.scores
        for slot in range(self.arity(factor)):
            size, later = self.sizes[self.scope(factor)[slot]], self.ahead + (slot + 1) * widest
            best: float = -INFINITY
            for state in range(size):
                arc = self.arc(factor, slot, node, state)
                if scores[state] + arc[1] + later[cython.cast(i64, arc[0])] > best:
                    best, split.choice[slot] = scores[state] + arc[1] + later[cython.cast(i64, arc[0])], state
            node, scores = self.arc(factor, slot, node, split.choice[slot])[0], scores + size

    @cfunc
    @nogil
    @exceptval(check=False)
    def tally_room(self, factor: i64) -> i64:
        return self.arity(factor) + 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def count(self, factor: i64, states: p_i64, tally: p_double) -> cython.void:
        """The node before each variable. A missing transition leads on all the same, to node 0."""
        tally[0] = self.block(factor)[START]
        for slot in range(self.arity(factor)):
            tally[slot + 1] = self.arc(factor, slot, tally[slot], states[self.scope(factor)[slot]])[0]

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, factor: i64, place: Place, old: i64, states: p_i64, tally: p_double) -> cython.void:
        for slot in range(place.slot, self.arity(factor)):
            node = self.arc(factor, slot, tally[slot], states[self.scope(factor)[slot]])[0]
            if node == tally[slot + 1]:
                return
            tally[slot + 1] = node

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(
        self, factor: i64, place: Place, states: p_i64, tally: p_double, hard: float, out: p_double
    ) -> cython.void:
        """Each new path is followed until it joins the old one."""
        scope = self.scope(factor)
        for state in range(self.sizes[scope[place.slot]]):
            node, slot = tally[place.slot], place.slot
            while slot < self.arity(factor) and (slot == place.slot or node != tally[slot]):
                old = self.arc(factor, slot, tally[slot], states[scope[slot]])
                new = self.arc(factor, slot, node, state if slot == place.slot else states[scope[slot]])
                out[state] += (new[1] if new[1] > -INFINITY else -hard) - (old[1] if old[1] > -INFINITY else -hard)
                node, slot = new[0], slot + 1
