"""Random assignments: forward through conditional tables, and by Gibbs sweeps."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.mapsolve.kernels.base import Kernel, ModelKernel


@cfunc
@nogil
@exceptval(check=False)
def pick(weights: p_double, count: i64, uniform: float) -> i64:
    """The index that a number in [0, 1) selects, from running sums of weights. It is never one of weight 0."""
    mark = uniform * weights[count - 1]
    index: i64 = 0
    for other in range(count - 1):
        index += weights[other] <= mark
    return index


@cfunc
@nogil
@exceptval(check=False)
def pick_by_logs(logs: p_double, count: i64, uniform: float) -> i64:
    """The same from log weights, not all -inf, which it overwrites."""
    greatest: float = -INFINITY
    for index in range(count):
        greatest = max(greatest, logs[index])
    total = 0.0
    for index in range(count):
        total += 1 if logs[index] == greatest else exp(logs[index] - greatest)
        logs[index] = total
    return pick(logs, count, uniform)


@final
@cclass
class Forward(ModelKernel):
    """Draws each factor's last variable given the others."""

    running_sums: p_double

    def draw(self, factor_order: Any, observed_states: Any, count: i64) -> tuple[Any, Any]:
        """Samples and their log weights. An observed variable, one whose state is not -1, adds to the weight."""
        samples, log_weights = np.empty((count, self.variable_count), np.int64), np.zeros(count)
        states, weights = self.ints(samples.reshape(-1)), self.floats(log_weights)
        order, observed = self.ints(factor_order), self.ints(observed_states)
        self.running_sums = self.new_floats(len(self.model.values))
        with nogil:
            for factor in range(self.factor_count):
                self.accumulate(factor)
            for sample in range(count):
                if self.stopped():
                    break
                weights[sample] = self.draw_one(states + sample * self.variable_count, order, observed)
        return samples, log_weights

    @cfunc
    @nogil
    @exceptval(check=False)
    def accumulate(self, factor: i64) -> cython.void:
        size, table = self.sizes[self.scope_vars[self.scope_start[factor + 1] - 1]], self.table_of[factor]
        row = self.table_start[table]
        while row < self.table_start[table + 1] and not self.running_sums[row + size - 1]:
            total = 0.0
            for entry in range(row, row + size):
                total += exp(self.values[entry])
                self.running_sums[entry] = total
            row += size

    @cfunc
    @nogil
    @exceptval(check=False)
    def draw_one(self, states: p_i64, order: p_i64, observed: p_i64) -> float:
        log_weight = 0.0
        for position in range(self.factor_count):
            factor = order[position]
            child = self.scope_vars[self.scope_start[factor + 1] - 1]
            states[child] = max(observed[child], 0)
            entry = self.entry_index(factor, states)
            if observed[child] >= 0:
                log_weight += self.values[entry]
            else:
                states[child] = pick(self.running_sums + entry, self.sizes[child], self.uniform())
        return log_weight


@final
@cclass
class Gibbs(ModelKernel):
    """Invariant: the chain's assignment has non-zero probability."""

    logs: p_double

    def sweep(self, state_array: Any, sample_array: Any, spacing: i64) -> None:
        """Advance the chain in place, and record it in each row of the samples after `spacing` more sweeps."""
        if not self.logs:
            self.load_uses()
            self.logs = self.new_floats(self.largest_size)
        arguments: Kernel = Kernel()
        states, out = arguments.ints(state_array), arguments.ints(sample_array.reshape(-1))
        count: i64 = len(sample_array)
        with nogil:
            for sweep in range(count * spacing):
                if self.stopped():
                    break
                for variable in range(self.variable_count):
                    self.redraw(variable, states)
                    out[sweep // spacing * self.variable_count + variable] = states[variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def redraw(self, variable: i64, states: p_i64) -> cython.void:
        logs, size = self.logs, self.sizes[variable]
        states[variable] = 0
        for state in range(size):
            logs[state] = 0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            entries = self.values + self.entry_index(self.use_factor[use], states)
            for state in range(size):
                logs[state] += entries[state * self.use_stride[use]]
        states[variable] = pick_by_logs(logs, size, self.uniform())
