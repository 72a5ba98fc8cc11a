"""From the states that a relaxation prefers to a good assignment of a `Covering`."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memset
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.search.dives import Dives

MOST_PASSES = cython.declare(i64, 4)


@cclass
class Repair(Dives):
    """`scores` are the relaxation's costs of states, and a violation counts as `hard`.

    Invariant: `taken` marks the `states`, each client is `served_by` its first available option or the end of its
    list, and `sums` are the rows' sums.
    """

    def __init__(self, form: Any, hard: float, stop: Stop | None = None, seed: int = 0) -> None:
        Dives.__init__(self, len(form.variables), len(form.unary), stop, seed)
        self.client_count, self.row_count, self.state_count = len(form.fallback), len(form.low), len(form.unary)
        self.state_start, self.variable_of = self.ints(form.state_start), self.ints(form.variable_of)
        self.unary, self.fallback, self.cost = (
            self.floats(form.unary),
            self.floats(form.fallback),
            self.floats(form.cost),
        )
        self.option_start, self.blocker = self.ints(form.option_start), self.ints(form.blocker)
        self.blocked_start, self.blocked = self.ints(form.blocked_start), self.ints(form.blocked)
        self.term_start, self.term_row = self.ints(form.term_start), self.ints(form.term_row)
        self.term_weight, self.client = self.floats(form.term_weight), self.ints(form.client)
        self.low, self.high = self.floats(form.low), self.floats(form.high)
        self.rates, self.units = self.floats(form.rates), self.floats(form.units)
        self.scores, self.states = self.new_floats(self.state_count), self.new_ints(self.width)
        self.taken, self.served_by = self.new_flags(self.state_count), self.new_ints(self.client_count)
        self.sums, self.hard = self.new_floats(self.row_count), hard

    @cfunc
    @nogil
    @exceptval(check=False)
    def try_states(self, states: p_i64) -> cython.void:
        """Serve the clients that must be, mend the rows, make the single changes that pay, and offer the result."""
        begin_at(self, states)
        for client in range(self.client_count):
            if self.served_by[client] == self.option_start[client + 1] and self.fallback[client] == INFINITY:
                serve(self, client)
        for _ in range(self.width if self.row_count else 0):
            if not mend_rows(self):
                break
        for _ in range(MOST_PASSES):
            if not improve(self):
                break
        self.offer(self.states, total_cost(self))


@cfunc
@nogil
@exceptval(check=False)
def begin_at(self: Repair, states: p_i64) -> cython.void:
    memset(self.taken, 0, self.state_count)
    memset(self.sums, 0, 8 * self.row_count)
    for variable in range(self.width):
        self.states[variable], self.taken[states[variable]] = states[variable], True
        add_terms(self, states[variable], 1)
    for client in range(self.client_count):
        self.served_by[client] = first_available(self, client, self.option_start[client])
    self.work += 3 * self.state_count


@cfunc
@nogil
@exceptval(check=False)
def add_terms(self: Repair, state: i64, sign: float) -> cython.void:
    for term in range(self.term_start[state], self.term_start[state + 1]):
        self.sums[self.term_row[term]] += sign * self.term_weight[term]


@cfunc
@nogil
@exceptval(check=False)
def first_available(self: Repair, client: i64, first: i64) -> i64:
    option, end = first, self.option_start[client + 1]
    while option < end and self.taken[self.blocker[option]]:
        option += 1
    self.work += 5 + option - first
    return option


@cfunc
@nogil
@exceptval(check=False)
def paid(self: Repair, client: i64, option: i64) -> float:
    return (
        min(self.fallback[client], self.cost[option])
        if option < self.option_start[client + 1]
        else self.fallback[client]
    )


@cfunc
@nogil
@exceptval(check=False)
def missed(self: Repair, row: i64, total: float) -> float:
    return max(self.low[row] - total, total - self.high[row], 0.0)


@cfunc
@nogil
@exceptval(check=False)
def total_cost(self: Repair) -> float:
    total = 0.0
    for variable in range(self.width):
        total += self.unary[self.states[variable]]
    for client in range(self.client_count):
        total += paid(self, client, self.served_by[client])
    for row in range(self.row_count):
        total += self.rates[row] * missed(self, row, self.sums[row]) if missed(self, row, self.sums[row]) else 0
    return total


@cfunc
@nogil
@exceptval(check=False)
def move(self: Repair, state: i64) -> cython.void:
    old = self.states[self.variable_of[state]]
    self.states[self.variable_of[state]], self.taken[old], self.taken[state] = state, False, True
    add_terms(self, old, -1)
    add_terms(self, state, 1)
    for place in range(self.blocked_start[old], self.blocked_start[old + 1]):
        option = self.blocked[place]
        self.served_by[self.client[option]] = min(self.served_by[self.client[option]], option)
    for place in range(self.blocked_start[state], self.blocked_start[state + 1]):
        option = self.blocked[place]
        if self.served_by[self.client[option]] == option:
            self.served_by[self.client[option]] = first_available(self, self.client[option], option)


@cfunc
@nogil
@exceptval(check=False)
def row_change(self: Repair, old: i64, state: i64) -> float:
    """What a change of state adds to the rows' cost."""
    change = 0.0
    for turn in range(2):
        own, sign = state if turn else old, 1.0 if turn else -1.0
        for term in range(self.term_start[own], self.term_start[own + 1]):
            row = self.term_row[term]
            more = missed(self, row, self.sums[row] + sign * self.term_weight[term]) - missed(self, row, self.sums[row])
            change += more * min(self.rates[row], self.hard / self.units[row])
            self.sums[row] += 0 if turn else -self.term_weight[term]
        self.work += 4 + 4 * (self.term_start[own + 1] - self.term_start[own])
    add_terms(self, old, 1)
    return change


@cfunc
@nogil
@exceptval(check=False)
def client_change(self: Repair, old: i64, state: i64) -> float:
    """About what a change of state adds to the clients' costs."""
    change = 0.0
    for place in range(self.blocked_start[old], self.blocked_start[old + 1]):
        option = self.blocked[place]
        if option < self.served_by[self.client[option]]:
            before = paid(self, self.client[option], self.served_by[self.client[option]])
            change += min(0.0, self.cost[option] - min(self.hard, before))
    for place in range(self.blocked_start[state], self.blocked_start[state + 1]):
        option = self.blocked[place]
        if option == self.served_by[self.client[option]]:
            after = paid(self, self.client[option], first_available(self, self.client[option], option + 1))
            change += max(0.0, min(self.hard, after) - self.cost[option])
    self.work += 10 + 2 * (self.blocked_start[old + 1] - self.blocked_start[old])
    self.work += 2 * (self.blocked_start[state + 1] - self.blocked_start[state])
    return change


@cfunc
@nogil
@exceptval(check=False)
def serve(self: Repair, client: i64) -> cython.void:
    """Open the option that the relaxation finds cheapest."""
    best, least = cython.declare(i64, -1), cython.declare(cython.double, INFINITY)
    for option in range(self.option_start[client], self.option_start[client + 1]):
        old = self.blocker[option]
        for state in range(self.state_start[self.variable_of[old]], self.state_start[self.variable_of[old] + 1]):
            if state != old and self.cost[option] + self.scores[state] - self.scores[old] < least:
                best, least = state, self.cost[option] + self.scores[state] - self.scores[old]
        self.work += 6
    if best >= 0:
        move(self, best)


@cfunc
@nogil
@exceptval(check=False)
def mend_rows(self: Repair) -> bint:
    """If a hard row is broken, make the change that mends most for what the relaxation charges."""
    broken: bint = False
    for row in range(self.row_count):
        broken |= self.rates[row] == INFINITY and missed(self, row, self.sums[row]) > 0
    best, least = cython.declare(i64, -1), cython.declare(cython.double, INFINITY)
    for state in range(self.state_count if broken else 0):
        old = self.states[self.variable_of[state]]
        change = row_change(self, old, state) if state != old and self.scores[state] < INFINITY else 0.0
        if change < 0 and (self.scores[old] - self.scores[state]) / change < least:
            best, least = state, (self.scores[old] - self.scores[state]) / change
    if best >= 0:
        move(self, best)
    return best >= 0


@cfunc
@nogil
@exceptval(check=False)
def improve(self: Repair) -> bint:
    """One pass from a random variable on; say whether anything changed."""
    changed: bint = False
    first = self.below(self.state_count)
    for step in range(self.state_count):
        state: i64 = first + step - (self.state_count if first + step >= self.state_count else 0)
        old = self.states[self.variable_of[state]]
        if state != old and self.scores[state] < INFINITY:
            change = self.unary[state] - self.unary[old] + client_change(self, old, state)
            if change + (row_change(self, old, state) if self.row_count else 0) < -1e-12 * self.hard:
                move(self, state)
                changed = True
    return changed
