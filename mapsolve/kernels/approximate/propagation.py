"""Belief propagation on the factor graph, for sums or for maxima."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, exp, fabs, log
from cython.cimports.mapsolve.kernels.base import ModelKernel, Stop


@final
@cclass
class Propagation(ModelKernel):
    """Every factor must have a variable.

    Invariant: a state's log belief is the sum of the messages to it. It is -inf only if no possible assignment has
    that state, and then stays so, which keeps -inf out of every subtraction.
    """

    by_max: bint
    lowest: float
    order: p_i64
    belief: p_double
    messages: p_double
    message_start: p_i64
    # For the factor at hand: what its variables tell it, its marginal on one of them, and its table plus the former.
    incoming: p_double
    peaks: p_double
    totals: p_double

    beliefs = cython.declare(object, visibility="readonly")
    refuted = cython.declare(bint, visibility="readonly")

    def __init__(self, model: Any, factor_order: Any, by_max: bint, lowest: float, stop: Stop | None = None) -> None:
        """No finite log message falls below `lowest`: around a loop of zeros it would, until it overflowed."""
        ModelKernel.__init__(self, model, stop)
        self.by_max, self.lowest, self.order = by_max, lowest, self.ints(factor_order)
        self.beliefs = np.zeros(model.state_start[-1])
        self.belief = self.floats(self.beliefs)
        starts = np.concatenate([[0], model.sizes[model.scope_vars].cumsum()])
        self.message_start, self.messages = self.ints(starts), self.new_floats(starts[-1])
        most = np.diff(starts[model.scope_start]).max(initial=0)
        self.incoming, self.peaks = self.new_floats(most), self.new_floats(self.largest_size)
        self.totals = self.new_floats(np.diff(model.table_start).max(initial=0))

    def sweep(self, damping: float) -> float:
        """Update the factors last to first and back again; return the largest relative change of a log message."""
        change = 0.0
        with nogil:
            for turn in range(1 - self.factor_count, self.factor_count):
                if self.stopped() or self.refuted:
                    break
                change = max(change, self.update(self.order[max(turn, -turn)], damping))
        return change

    def decode(self) -> Any:
        """Factor by factor, the best entry that agrees with the choices so far, so that ties hold together."""
        assignment = np.full(self.variable_count, -1)
        states = self.ints(assignment)
        with nogil:
            for position in range(self.factor_count):
                self.choose(self.order[position], states)
        return np.maximum(assignment, 0)

    @cfunc
    @nogil
    @exceptval(check=False)
    def gather(self, factor: i64, states: p_i64) -> i64:
        """Fill `incoming`, shutting out what contradicts `states` if given; fill `totals`, and count them."""
        first, end, table = self.scope_start[factor], self.scope_start[factor + 1], self.table_of[factor]
        length: i64 = 1
        self.totals[0] = 0
        for slot in range(end - 1, first - 1, -1):
            variable, start = self.scope_vars[slot], self.message_start[slot]
            incoming, belief = (
                self.incoming + start - self.message_start[first],
                self.belief + self.state_start[variable],
            )
            for state in range(self.sizes[variable] - 1, -1, -1):
                incoming[state] = (
                    belief[state] - self.messages[start + state] if belief[state] > -INFINITY else -INFINITY
                )
                if states and states[variable] >= 0:
                    incoming[state] = 0 if state == states[variable] else -INFINITY
                for cell in range(length):
                    self.totals[state * length + cell] = self.totals[cell] + incoming[state]
            length *= self.sizes[variable]
        for cell in range(length):
            self.totals[cell] += self.values[self.table_start[table] + cell]
        return length

    @cfunc
    @nogil
    @exceptval(check=False)
    def update(self, factor: i64, damping: float) -> float:
        length = self.gather(factor, cython.NULL)
        first = self.scope_start[factor]
        stride = length
        change = 0.0
        for slot in range(first, self.scope_start[factor + 1]):
            size = self.sizes[self.scope_vars[slot]]
            stride //= size
            for state in range(size):
                self.peaks[state] = self.marginal(length, stride, size, state)
            change = max(
                change, self.send(slot, self.incoming + self.message_start[slot] - self.message_start[first], damping)
            )
        return change

    @cfunc
    @nogil
    @exceptval(check=False)
    def marginal(self, length: i64, stride: i64, size: i64, state: i64) -> float:
        """The maximum or the log sum of the totals that have this state on the axis of this stride."""
        peak: float = -INFINITY
        for run in range(length // (size * stride)):
            for cell in range(stride):
                peak = max(peak, self.totals[(run * size + state) * stride + cell])
        if self.by_max or peak == -INFINITY or length == size:
            return peak
        mass = 0.0
        for run in range(length // (size * stride)):
            for cell in range(stride):
                total = self.totals[(run * size + state) * stride + cell]
                mass += 1 if total == peak else exp(total - peak)
        return peak + log(mass)

    @cfunc
    @nogil
    @exceptval(check=False)
    def send(self, slot: i64, incoming: p_double, damping: float) -> float:
        """Replace a message by the marginals in `peaks` less what came in, shifted to a maximum of zero."""
        variable, message = self.scope_vars[slot], self.messages + self.message_start[slot]
        belief, fresh = self.belief + self.state_start[variable], self.peaks
        greatest: float = -INFINITY
        for state in range(self.sizes[variable]):
            if fresh[state] > -INFINITY:
                fresh[state] -= incoming[state]
                greatest = max(greatest, fresh[state])
        self.refuted |= greatest == -INFINITY
        change = 0.0
        for state in range(self.sizes[variable]):
            if fresh[state] > -INFINITY:
                move = max(fresh[state] - greatest, self.lowest) - message[state]
                change = max(change, fabs(move) / max(1.0, fabs(message[state])))
                message[state] += (1 - damping) * move
                belief[state] = incoming[state] + message[state]
            elif belief[state] > -INFINITY:
                belief[state], change = -INFINITY, max(change, 1.0)
        return change

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self, factor: i64, states: p_i64) -> cython.void:
        best: i64 = 0
        for cell in range(self.gather(factor, states)):
            if self.totals[cell] > self.totals[best]:
                best = cell
        for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
            variable = self.scope_vars[slot]
            if states[variable] < 0:
                states[variable] = best % self.sizes[variable]
            best //= self.sizes[variable]
