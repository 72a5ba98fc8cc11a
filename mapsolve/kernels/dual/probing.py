"""Finding frustration: states that look best to every factor, yet cannot be extended along best entries."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, Stop
from cython.cimports.mapsolve.kernels.dual.layout import (
    LIVE,
    PAIR,
    POTTS,
    TOP,
    TUPLES,
)
from cython.cimports.mapsolve.kernels.dual.messages import Messages


@final
@cclass
class Probing(Messages):
    """Singleton arc consistency on the tight tuples: those within `epsilon` of their factor's best.

    If fixing a variable wipes out a factor, the factors that took part form a frustrated cycle or cluster, and adding
    that variable to each of them lets the bound see it. A tight tuple lists one node state per link, as an index into
    `state`. Invariant: `death[x]` is 0 while x lives, 1 if it died before any probe, and else its place in `dead`
    plus 2, with `killer[x]` the factor that lost its last support.
    """

    tight: IntList
    tight_start: p_i64
    tight_end: p_i64
    death: p_i64
    killer: p_i64
    dead: p_i64
    dead_count: i64
    support: p_i64
    stamp: i64
    queue: p_i64
    queued: p_uchar
    head: i64
    tail: i64
    blamed: p_i64
    explained: p_i64
    to_explain: p_i64

    def __init__(self, dual: Any, stop: Stop | None = None) -> None:
        Messages.__init__(self, dual, stop)
        states, factors = self.node_start[self.node_count], self.factor_count
        self.tight = IntList()
        self.tight_start, self.tight_end = self.new_ints(factors), self.new_ints(factors)
        self.death, self.killer, self.dead = self.new_ints(states), self.new_ints(states), self.new_ints(states)
        self.support, self.explained, self.to_explain = (
            self.new_ints(states),
            self.new_ints(states),
            self.new_ints(states),
        )
        self.queue, self.queued, self.blamed = (
            self.new_ints(factors + 1),
            self.new_flags(factors),
            self.new_ints(factors),
        )

    def refute(self, epsilon: float, reach: i64, most_work: float, variable_order: Any) -> Any:
        """Probe each variable, revising at most `reach` factors per state.

        For each variable with a refuted state: the variable, how many states survived, a count, and that many factors.
        """
        found: IntList = IntList()
        variables = self.ints(variable_order)
        with nogil:
            self.list_tight(epsilon)
            if not self.tight.failed:
                self.close()
                most_work += self.work
                for place in range(self.variable_count):
                    if self.stopped() or self.work > most_work:
                        break
                    self.probe_variable(variables[place], reach, found)
        if self.tight.failed:
            raise MemoryError
        return found.to_array()

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_tight(self, epsilon: float) -> cython.void:
        self.tight.count = 0
        for state in range(self.node_start[self.node_count]):
            self.death[state] = self.state[state] < -epsilon
        for factor in range(self.factor_count):
            self.tight_start[factor] = self.tight.count
            if self.layouts[factor] == TUPLES:
                self.list_tight_tuples(factor, self.state[self.block_start[factor] + TOP] - epsilon)
            elif self.layouts[factor] in (PAIR, POTTS):
                self.list_tight_pairs(factor, self.state[self.block_start[factor] + TOP] - epsilon)
            self.tight_end[factor] = self.tight.count

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_tight_tuples(self, factor: i64, floor: float) -> cython.void:
        self.load(factor)
        for row in range(cython.cast(i64, self.state[self.block_start[factor] + LIVE])):
            if self.totals[row] >= floor:
                for link in range(self.link_start[factor], self.link_start[factor + 1]):
                    self.tight.append(self.node_start[self.link_node[link]] + self.column(link)[row])

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_tight_pairs(self, factor: i64, floor: float) -> cython.void:
        link = self.link_start[factor]
        first_row, first_column = self.node_start[self.link_node[link]], self.node_start[self.link_node[link + 1]]
        columns = self.sizes[self.link_node[link + 1]]
        table = self.values + self.table_start[self.table_of[factor]]
        row_shift, column_shift = self.state + self.shift_start[link], self.state + self.shift_start[link + 1]
        for row in range(self.sizes[self.link_node[link]]):
            for column in range(0 if self.death[first_row + row] else columns):
                total = table[row * columns + column] + row_shift[row] + column_shift[column]
                if total >= floor and not self.death[first_column + column]:
                    self.tight.append(first_row + row)
                    self.tight.append(first_column + column)

    @cfunc
    @nogil
    @exceptval(check=False)
    def enqueue(self, factor: i64) -> cython.void:
        if not self.queued[factor] and self.tight_end[factor] > self.tight_start[factor]:
            self.queued[factor], self.queue[self.tail] = True, factor
            self.tail = 0 if self.tail == self.factor_count else self.tail + 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def dequeue(self) -> i64:
        factor = self.queue[self.head]
        self.head = 0 if self.head == self.factor_count else self.head + 1
        self.queued[factor] = False
        return factor

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep_supported(self, node: i64, killer: i64) -> cython.void:
        """Kill the node's states that lack the current stamp, and wake its other factors."""
        before = self.dead_count
        for state in range(self.node_start[node], self.node_start[node + 1]):
            if not self.death[state] and self.support[state] != self.stamp:
                self.death[state], self.killer[state], self.dead[self.dead_count] = self.dead_count + 2, killer, state
                self.dead_count += 1
        if self.dead_count > before:
            for slot in range(self.node_link_start[node], self.node_link_start[node + 1]):
                if self.link_factor[self.node_links[slot]] != killer:
                    self.enqueue(self.link_factor[self.node_links[slot]])

    @cfunc
    @nogil
    @exceptval(check=False)
    def revise(self, factor: i64) -> bint:
        """False, with nothing killed, if no tight tuple of the factor lives."""
        width: i64 = self.link_start[factor + 1] - self.link_start[factor]
        self.stamp += 1
        self.work += 30 + 2 * (self.tight_end[factor] - self.tight_start[factor])
        any_alive: bint = False
        row = self.tight.items + self.tight_start[factor]
        while row < self.tight.items + self.tight_end[factor]:
            deaths: i64 = 0
            for side in range(width):
                deaths |= self.death[row[side]]
            if not deaths:
                any_alive = True
                for side in range(width):
                    self.support[row[side]] = self.stamp
            row += width
        if any_alive:
            for link in range(self.link_start[factor], self.link_start[factor + 1]):
                self.keep_supported(self.link_node[link], factor)
        return any_alive

    @cfunc
    @nogil
    @exceptval(check=False)
    def close(self) -> cython.void:
        """Reach arc consistency. A factor that it would wipe out is one where ascent has work left: it is set aside."""
        for factor in range(self.factor_count):
            self.enqueue(factor)
        while self.head != self.tail:
            factor = self.dequeue()
            if not self.revise(factor):
                self.tight_end[factor] = self.tight_start[factor]
        for index in range(self.dead_count):
            self.death[self.dead[index]] = 1
        self.dead_count = 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def probe_variable(self, variable: i64, reach: i64, found: IntList) -> cython.void:
        survivors: i64 = 0
        for state in range(self.node_start[variable], self.node_start[variable + 1]):
            survivors += self.death[state] == 0
        if survivors < 2:
            return
        start = found.count
        for _ in range(3):
            found.append(variable)
        self.stamp += 1
        mark = self.stamp
        for state in range(self.node_start[variable], self.node_start[variable + 1]):
            if not self.death[state]:
                survivors -= self.probe(variable, state, reach, mark, found)
        if found.count <= start + 3:
            found.count = start
        else:
            found.items[start + 1], found.items[start + 2] = survivors, found.count - start - 3

    @cfunc
    @nogil
    @exceptval(check=False)
    def probe(self, variable: i64, state: i64, reach: i64, mark: i64, found: IntList) -> bint:
        """Fix the state and propagate. If that fails, add the factors to blame that lack the mark, and say so."""
        self.stamp += 1
        self.support[state] = self.stamp
        self.keep_supported(variable, -1)
        refuted: bint = False
        while self.head != self.tail:
            factor = self.dequeue()
            reach -= 1
            if reach >= 0 and not refuted and not self.revise(factor):
                refuted = True
                self.explain(factor, mark, found)
        for index in range(self.dead_count):
            self.death[self.dead[index]] = 0
        self.dead_count = 0
        return refuted

    @cfunc
    @nogil
    @exceptval(check=False)
    def explain(self, factor: i64, mark: i64, found: IntList) -> cython.void:
        """Walk back from a wiped-out factor through the earliest death in each tuple that mattered."""
        self.stamp += 1
        pending = self.blame(factor, -1, 0, mark, found)
        while pending:
            state = self.to_explain[pending - 1]
            pending = self.blame(self.killer[state], state, pending - 1, mark, found)

    @cfunc
    @nogil
    @exceptval(check=False)
    def blame(self, factor: i64, state: i64, pending: i64, mark: i64, found: IntList) -> i64:
        """Stack what killed the factor's tuples that hold `state` (all of them for -1); return the stack's size."""
        if self.blamed[factor] != mark:
            self.blamed[factor] = mark
            found.append(factor)
        width: i64 = self.link_start[factor + 1] - self.link_start[factor]
        row = self.tight.items + self.tight_start[factor]
        while row < self.tight.items + self.tight_end[factor]:
            holds: bint = state < 0
            earliest: i64 = -1
            for side in range(width):
                holds |= row[side] == state
                if self.death[row[side]] and (earliest < 0 or self.death[row[side]] < self.death[earliest]):
                    earliest = row[side]
            if (
                holds
                and self.death[earliest] > 1
                and self.killer[earliest] >= 0
                and self.explained[earliest] != self.stamp
            ):
                self.explained[earliest], self.to_explain[pending] = self.stamp, earliest
                pending += 1
            row += width
        return pending
