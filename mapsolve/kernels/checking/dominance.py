"""Dropping states that zeros rule out, or that another state of their variable can stand in for."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, double, final
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, fabs


@final
@cclass
class Dominance:
    """Invariant: some assignment of `live` states scores at least the optimum less the losses returned so far."""

    sizes: i64[::1]
    scope_start: i64[::1]
    variables: i64[::1]
    start: i64[::1]
    values: double[::1]
    state_start: i64[::1]
    variable_of: i64[::1]
    use_start: i64[::1]
    uses: i64[::1]
    live: cython.uchar[::1]

    def __init__(self, layout: Any, values: Any, live: Any) -> None:
        self.sizes, self.scope_start, self.variables = layout.sizes, layout.scope_start, layout.variables
        self.start, self.values, self.live = layout.start, values, live.view(np.uint8)
        self.state_start = np.append(0, layout.sizes.cumsum())
        self.variable_of = np.repeat(np.arange(len(layout.sizes)), layout.sizes)
        self.use_start = np.append(0, np.bincount(layout.variables, minlength=len(layout.sizes)).cumsum())
        self.uses = layout.owners[np.argsort(layout.variables, kind="stable")]

    def drop(self, states: i64[::1], reasons: i64[::1], share: double) -> Any:
        """Drop these states in turn, and return what each loses at most. A reason is a live state of the same variable,
        or the complement (~) of a table that allows the state nothing. `share` covers the rounding of a sum."""
        losses = cython.declare(double[::1], np.zeros(len(states)))
        for turn in range(len(states)):
            state, reason = states[turn], reasons[turn]
            variable = self.variable_of[state]
            if reason < 0:
                losses[turn] = 0 if self.least_gain(~reason, state, state) == INFINITY else INFINITY
            elif reason != state and self.variable_of[reason] == variable and self.live[reason]:
                losses[turn] = self.loss(variable, state, reason, share)
            else:
                losses[turn] = INFINITY
            self.live[state] = False
        return np.asarray(losses)

    @cfunc
    def loss(self, variable: i64, state: i64, rival: i64, share: double) -> double:
        """Of switching to the rival, even if each table meets its worst case."""
        total = 0.0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            gain = self.least_gain(self.uses[use], state, rival)
            if gain == INFINITY:
                return 0
            total += share * fabs(gain) - gain
        return max(total, 0.0)

    @cfunc
    def least_gain(self, table: i64, state: i64, rival: i64) -> double:
        """Over the table's allowed entries with this state and live states of the other variables."""
        return self.least_below(table, self.scope_start[table], 0, 0, state, rival)

    @cfunc
    def least_below(self, table: i64, slot: i64, held: i64, switched: i64, state: i64, rival: i64) -> double:
        """The same, for the entries whose axes before this slot have these places."""
        if slot == self.scope_start[table + 1]:
            value: double = self.values[self.start[table] + held]
            return self.values[self.start[table] + switched] - value if value > -INFINITY else INFINITY
        variable = self.variables[slot]
        first, held, switched = self.state_start[variable], held * self.sizes[variable], switched * self.sizes[variable]
        if variable == self.variable_of[state]:
            return self.least_below(table, slot + 1, held + state - first, switched + rival - first, state, rival)
        least: double = INFINITY
        for other in range(self.sizes[variable]):
            if self.live[first + other]:
                least = min(least, self.least_below(table, slot + 1, held + other, switched + other, state, rival))
        return least
