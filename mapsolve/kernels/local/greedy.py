"""A first assignment in a few passes, for which nothing has to be laid out."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.string import memset
from cython.cimports.mapsolve.kernels.kinds.kind import KindKernel

FORBIDDEN = cython.declare(cython.const[cython.double], 1e200)  # So the fewest violations come first.
# Of a factor with structure that is worth scoring state by state.
LONGEST_SCOPE = cython.declare(cython.const[i64], 50)


@final
@cclass
class Greedy(KindKernel):
    def choose(self, passes: i64) -> Any:
        """Each variable in turn takes its best state: first by the factors that hold no later one, then by all."""
        self.load_uses()
        array = np.zeros(self.variable_count, np.int64)
        states, totals = self.ints(array), self.new_floats(self.largest_size)
        with nogil:
            for turn in range(passes):
                for variable in range(self.variable_count):
                    memset(totals, 0, 8 * self.sizes[variable])
                    for use in range(self.use_start[variable], self.use_start[variable + 1]):
                        if self.counts(self.use_factor[use], variable if turn == 0 else self.variable_count):
                            self.add_line(use, variable, states, totals)
                    for state in range(self.sizes[variable]):
                        states[variable] = state if totals[state] > totals[states[variable]] else states[variable]
                if self.stopped():
                    break
        return array

    @cfunc
    @nogil
    @exceptval(check=False)
    def counts(self, factor: i64, last: i64) -> bint:
        if self.scope_start[factor + 1] - self.scope_start[factor] > LONGEST_SCOPE:
            return False
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            if self.scope_vars[slot] > last:
                return False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(self, use: i64, variable: i64, states: p_i64, totals: p_double) -> cython.void:
        factor, own = self.use_factor[use], states[variable]
        if self.handler(factor):
            for state in range(self.sizes[variable]):
                states[variable] = state
                totals[state] += max(self.value_at(factor, states), -FORBIDDEN)
            states[variable] = own
        else:
            stride, weight = self.use_stride[use], self.weights[factor] if self.weights else 1.0
            line = self.values + self.entry_index(factor, states) - stride * own
            for state in range(self.sizes[variable]):
                totals[state] += max(weight * line[state * stride], -FORBIDDEN)
