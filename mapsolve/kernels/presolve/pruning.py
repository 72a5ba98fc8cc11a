"""Ruling out states without solving: those that zeros leave unsupported, and those that another state dominates."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.mapsolve.kernels.base import IntList, Stop
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, KindKernel, Split


@final
@cclass
class Pruning(KindKernel):
    """Invariant: some optimal assignment, if any is possible, uses only states marked in `live`."""

    live: p_uchar
    live_count: p_i64
    supported: p_uchar
    pending: p_uchar
    stack: p_i64
    stack_size: i64
    unsettled: p_uchar
    has_zeros: bint
    rivals: i64
    promise: p_double
    parts: Split
    log: IntList

    def __init__(self, model: Any, live: Any, stop: Stop | None = None) -> None:
        KindKernel.__init__(self, model, stop)
        self.load_uses()
        self.live, self.supported = self.flags(live.view(np.uint8)), self.new_flags(len(live))
        self.live_count = self.new_ints(self.variable_count)
        self.pending, self.stack = self.new_flags(self.factor_count), self.new_ints(self.factor_count)
        self.unsettled = self.flags(np.ones(self.variable_count, np.uint8))
        self.promise = self.new_floats(self.largest_size)
        self.parts.scores, self.parts.choice = self.new_floats(self.most_states), self.new_ints(self.largest_arity)
        self.parts.shares, self.parts.losses = self.new_floats(self.most_states), self.new_floats(self.most_states)
        self.log = IntList()
        self.has_zeros = model.ranges.has_zeros
        for variable in range(self.variable_count):
            for state in range(self.state_start[variable], self.state_start[variable + 1]):
                self.live_count[variable] += self.live[state]

    def run(self, rivals: i64, rounds: i64) -> bool:
        """Propagate zeros, and try each variable's `rivals` most promising states against its others.

        False if no assignment is possible.
        """
        self.rivals = rivals
        with nogil:
            for factor in range(self.factor_count if self.has_zeros else 0):
                self.push(factor)
            possible: bint = self.propagate()
            for _ in range(rounds):
                for variable in range(self.variable_count):
                    if possible and self.unsettled[variable] and self.live_count[variable] > 1 and not self.stopped():
                        self.drop_dominated(variable)
                        # A long scope is too dear to revise for each of its variables.
                        possible = self.table_kinds != cython.NULL or self.propagate()
                possible = possible and self.propagate()
        return possible

    def deaths(self) -> tuple[Any, Any]:
        """The states that have died, in turn, and each one's rival, or the complement (~) of the factor to blame."""
        log = self.log.to_array()
        return log[::2].copy(), log[1::2].copy()

    @cfunc
    @nogil
    @exceptval(check=False)
    def kill(self, variable: i64, state: i64, reason: i64) -> cython.void:
        self.live[state] = False
        self.live_count[variable] -= 1
        self.log.append(state)
        self.log.append(reason)

    @cfunc
    @nogil
    @exceptval(check=False)
    def push(self, factor: i64) -> cython.void:
        if not self.pending[factor]:
            self.pending[factor], self.stack[self.stack_size] = True, factor
            self.stack_size += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def announce(self, variable: i64) -> cython.void:
        """The variable lost states, so its factors and neighbours deserve another look."""
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor = self.use_factor[use]
            if self.has_zeros:
                self.push(factor)
            # A kind's `least_gain` does not depend on what lives.
            for slot in range(self.scope_start[factor], self.scope_start[factor + (not self.handler(factor))]):
                self.unsettled[self.scope_vars[slot]] = True

    @cfunc
    @nogil
    @exceptval(check=False)
    def propagate(self) -> bint:
        while self.stack_size and not self.stopped():
            self.stack_size -= 1
            factor = self.stack[self.stack_size]
            if not self.revise(factor):
                return False
            self.pending[factor] = False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def revise(self, factor: i64) -> bint:
        first, end = self.scope_start[factor], self.scope_start[factor + 1]
        for slot in range(first, end):
            for state in range(self.state_start[self.scope_vars[slot]], self.state_start[self.scope_vars[slot] + 1]):
                self.supported[state] = False
        entries = self.values + self.table_start[self.table_of[factor]]
        possible = self.mark_by_kind(factor) if self.handler(factor) else self.mark_supports(entries, 0, first, end)
        for slot in range(first, end):
            variable = self.scope_vars[slot]
            before = self.live_count[variable]
            for state in range(self.state_start[variable], self.state_start[variable + 1]):
                if self.live[state] and not self.supported[state]:
                    self.kill(variable, state, ~factor)
            if self.live_count[variable] < before:
                self.announce(variable)
        return possible

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_by_kind(self, factor: i64) -> bint:
        """What `mark_supports` does, for a factor with structure."""
        place: i64 = 0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            for state in range(self.state_start[self.scope_vars[slot]], self.state_start[self.scope_vars[slot] + 1]):
                self.parts.scores[place], place = 0 if self.live[state] else -INFINITY, place + 1
        if cython.cast(Kind, self.handler(factor)).split(factor, cython.address(self.parts)) == -INFINITY:
            return False
        place = 0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            for state in range(self.state_start[self.scope_vars[slot]], self.state_start[self.scope_vars[slot] + 1]):
                self.supported[state], place = self.parts.losses[place] > -INFINITY, place + 1
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_supports(self, entries: p_double, index: i64, slot: i64, end: i64) -> bint:
        """Mark the states of the allowed live entries below this prefix of the scope; say whether there is one."""
        if slot == end:
            return entries[index] > -INFINITY
        first, size = self.state_start[self.scope_vars[slot]], self.sizes[self.scope_vars[slot]]
        live, supported = self.live + first, self.supported + first
        found: cython.uchar = 0
        if slot + 1 == end:
            for state in range(size):
                allowed: cython.uchar = live[state] & (entries[index * size + state] > -INFINITY)
                supported[state] |= allowed
                found |= allowed
            return found
        for state in range(size):
            if live[state] and self.mark_supports(entries, index * size + state, slot + 1, end):
                supported[state] = found = 1
        return found

    @cfunc
    @nogil
    @exceptval(check=False)
    def drop_dominated(self, variable: i64) -> cython.void:
        live, size, before = self.live + self.state_start[variable], self.sizes[variable], self.live_count[variable]
        self.rate_states(variable)
        for _ in range(min(self.rivals, before)):
            rival: i64 = -1
            for state in range(size):
                if live[state] and self.promise[state] > (self.promise[rival] if rival >= 0 else -INFINITY):
                    rival = state
            if rival < 0:
                break
            self.promise[rival] = -INFINITY
            for state in range(size):
                if live[state] and state != rival and self.dominates(variable, rival, state):
                    self.kill(variable, self.state_start[variable] + state, self.state_start[variable] + rival)
        if self.live_count[variable] < before:
            self.announce(variable)
        self.unsettled[variable] = False

    @cfunc
    @nogil
    @exceptval(check=False)
    def rate_states(self, variable: i64) -> cython.void:
        for state in range(self.sizes[variable]):
            self.promise[state] = 0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor = self.use_factor[use]
            if self.scope_start[factor + 1] - self.scope_start[factor] == 1 and not self.handler(factor):
                for state in range(self.sizes[variable]):
                    self.promise[state] += self.values[self.table_start[self.table_of[factor]] + state]

    @cfunc
    @nogil
    @exceptval(check=False)
    def dominates(self, variable: i64, rival: i64, state: i64) -> bint:
        """Goldstein's test: switching to the rival loses nothing, even if every factor meets its worst case."""
        margin = 0.0
        magnitude = 0.0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor, stride = self.use_factor[use], self.use_stride[use]
            entries = self.values + self.table_start[self.table_of[factor]]
            first, end = self.scope_start[factor], self.scope_start[factor + 1]
            if self.handler(factor):
                least = cython.cast(Kind, self.handler(factor)).least_gain(factor, self.place_of(use), rival, state)
            else:
                least = self.least_gain(entries + rival * stride, entries + state * stride, variable, 0, first, end)
                least *= self.weights[factor] if self.weights else 1
            if fabs(least) == INFINITY:
                return least > 0
            margin += least
            magnitude += fabs(least)
        # A margin that rounding may have made must not count, when what it hides is more than the last digits.
        return margin >= (1e-15 * magnitude if magnitude > 1e3 else 0)

    @cfunc
    @nogil
    @exceptval(check=False)
    def least_gain(self, rival: p_double, held: p_double, variable: i64, index: i64, slot: i64, end: i64) -> float:
        """The least of rival - held over the live, allowed entries of `held` below this prefix of the scope."""
        if slot == end:
            return rival[index] - held[index] if held[index] > -INFINITY else INFINITY
        other = self.scope_vars[slot]
        index *= self.sizes[other]
        if other == variable:
            return self.least_gain(rival, held, variable, index, slot + 1, end)
        least: float = INFINITY
        for state in range(self.sizes[other]):
            if self.live[self.state_start[other] + state]:
                least = min(least, self.least_gain(rival, held, variable, index + state, slot + 1, end))
                if least == -INFINITY:
                    break
        return least
