"""A first assignment in a few passes, for which nothing has to be laid out."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.string import memset
from cython.cimports.mapsolve.kernels.kinds.kind import KindKernel

FORBIDDEN = cython.declare(cython.const[cython.double], 1e200)  # So the fewest violations come first.
# Of a factor with structure that is worth scoring state by state.
LONGEST_SCOPE = cython.declare(cython.const[i64], 50)
# So many factors in scattered places take about a tenth of a second. Once it has scored them after a stop, the first
# pass gives each variable only its first few, which in a grid are all.
MOST_AFTER_STOP = cython.declare(cython.const[i64], 250_000)
FEW = cython.declare(cython.const[i64], 3)


@final
@cclass
class Greedy(KindKernel):
    states: p_i64
    totals: p_double

    def choose(self, passes: i64) -> Any:
        """Each variable in turn takes its best state: first by the factors that hold no later one, then by all.

        The first pass runs even after a stop, as it is all that a solve without time has to show.
        """
        array = np.zeros(self.variable_count, np.int64)
        self.states, self.totals = self.ints(array), self.new_floats(self.largest_size)
        self.construct()
        if passes > 1 and not self.stopped():
            self.improve(passes - 1)
        return array

    @cfunc
    def construct(self) -> cython.void:
        """Each factor is scored once, at its last variable, whose factors are chained through `following`."""
        first, following = self.ints(np.full(self.variable_count, -1)), self.new_ints(self.factor_count)
        with nogil:
            for factor in range(self.factor_count - 1, -1, -1):
                last: i64 = -1
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    last = max(last, self.scope_vars[slot])
                if last >= 0:
                    following[factor], first[last] = first[last], factor
            after_stop: i64 = 0
            for variable in range(self.variable_count):
                factor = first[variable]
                scored: i64 = 0
                while factor >= 0 and (scored < FEW or after_stop < MOST_AFTER_STOP):
                    self.add_line(factor, variable)
                    factor, scored, after_stop = following[factor], scored + 1, after_stop + self.stopped()
                self.take_best(variable)

    @cfunc
    def improve(self, passes: i64) -> cython.void:
        self.load_uses()
        with nogil:
            for _ in range(passes):
                for variable in range(self.variable_count):
                    if self.stopped():
                        break
                    for use in range(self.use_start[variable], self.use_start[variable + 1]):
                        self.add_line(self.use_factor[use], variable)
                    self.take_best(variable)

    @cfunc
    @nogil
    @exceptval(check=False)
    def take_best(self, variable: i64) -> cython.void:
        """By the `totals`, which are then cleared."""
        for state in range(self.sizes[variable]):
            if self.totals[state] > self.totals[self.states[variable]]:
                self.states[variable] = state
        memset(self.totals, 0, 8 * self.sizes[variable])

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(self, factor: i64, variable: i64) -> cython.void:
        """Add to the `totals` the factor's value with each state of the variable."""
        states, totals, own = self.states, self.totals, self.states[variable]
        slot = self.scope_start[factor + 1] - 1
        if slot - self.scope_start[factor] >= LONGEST_SCOPE:
            return
        if self.handler(factor):
            for state in range(self.sizes[variable]):
                states[variable] = state
                totals[state] += max(self.value_at(factor, states), -FORBIDDEN)
            states[variable] = own
            return
        stride: i64 = 1
        while self.scope_vars[slot] != variable:
            stride, slot = stride * self.sizes[self.scope_vars[slot]], slot - 1
        weight = self.weights[factor] if self.weights else 1.0
        line = self.values + self.entry_index(factor, states) - stride * own
        for state in range(self.sizes[variable]):
            totals[state] += max(weight * line[state * stride], -FORBIDDEN)
