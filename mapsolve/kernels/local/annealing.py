"""Local search by single-variable moves, with every move's gain kept up to date."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import Kernel, ModelKernel, Stop

MOST_GREEDY_SWEEPS = cython.declare(i64, 100)


@final
@cclass
class Annealing(ModelKernel):
    """The model must have no -inf: a caller turns forbidden entries into penalties.

    Invariant: `entry[f]` indexes factor f's entry for `states`; `local[x]`, for a state x of variable v, is the sum
    of v's factors if v alone moved to x; and `value` is the assignment's total.
    """

    states: p_i64
    best_states: p_i64
    entry: p_i64
    local: p_double
    weights: p_double
    value: float
    best_value: float
    work = cython.declare(cython.double, visibility="readonly")

    def __init__(self, model: Any, stop: Stop | None = None, seed: int = 0) -> None:
        ModelKernel.__init__(self, model, stop, seed)
        self.load_uses()
        self.states, self.entry = self.new_ints(self.variable_count), self.new_ints(self.factor_count)
        self.best_states = self.new_ints(self.variable_count)
        self.local, self.weights = self.new_floats(model.state_start[-1]), self.new_floats(self.largest_size)

    def anneal(self, start: Any, temperatures: Any, runs: i64) -> Any:
        """Each run is a heat-bath sweep per temperature, then greedy ones; all but the first start at random.

        Returns the best assignment that a sweep ended on.
        """
        result = start.copy()
        held: Kernel = Kernel()
        schedule, self.best_states = held.floats(temperatures), held.ints(result)
        count: i64 = len(temperatures)
        with nogil:
            self.best_value = -INFINITY
            for run in range(runs):
                for variable in range(self.variable_count):
                    self.states[variable] = self.below(self.sizes[variable]) if run else self.best_states[variable]
                self.reset()
                for step in range(count + MOST_GREEDY_SWEEPS):
                    moves = self.sweep(schedule[step] if step < count else 0)
                    if self.stopped() or (step >= count and not moves):
                        break
                if self.stopped():
                    break
        return result

    def losses(self) -> Any:
        """What each variable's best other move would lose, where the last run ended."""
        array = np.empty(self.variable_count)
        for variable in range(self.variable_count):
            local = self.local + self.state_start[variable]
            other: float = -INFINITY
            for state in range(self.sizes[variable]):
                if state != self.states[variable]:
                    other = max(other, local[state])
            array[variable] = local[self.states[variable]] - other
        return array

    @cfunc
    @nogil
    @exceptval(check=False)
    def reset(self) -> cython.void:
        self.value = 0
        for factor in range(self.factor_count):
            self.entry[factor] = self.entry_index(factor, self.states)
            self.value += self.values[self.entry[factor]]
        for variable in range(self.variable_count):
            local, size = self.local + self.state_start[variable], self.sizes[variable]
            for state in range(size):
                local[state] = 0
            for use in range(self.use_start[variable], self.use_start[variable + 1]):
                stride = self.use_stride[use]
                line = self.values + self.entry[self.use_factor[use]] - stride * self.states[variable]
                for state in range(size):
                    local[state] += line[state * stride]
                self.work += 5 + size

    @cfunc
    @nogil
    @exceptval(check=False)
    def sweep(self, temperature: float) -> i64:
        """Returns the number of moves."""
        moves: i64 = 0
        for variable in range(self.variable_count):
            state = self.draw(variable, temperature)
            if state != self.states[variable]:
                self.move(variable, state)
                moves += 1
        self.work += 3 * self.state_start[self.variable_count] + 10 * self.variable_count
        if self.value > self.best_value:
            self.best_value = self.value
            memcpy(self.best_states, self.states, 8 * self.variable_count)
        return moves

    @cfunc
    @nogil
    @exceptval(check=False)
    def draw(self, variable: i64, temperature: float) -> i64:
        local, size = self.local + self.state_start[variable], self.sizes[variable]
        best = self.states[variable]
        for state in range(size):
            if local[state] > local[best]:
                best = state
        total = 0.0
        floor: float = local[best] - 10 * temperature
        for state in range(size):
            if local[state] > floor:
                total += 1 if state == best else exp((local[state] - local[best]) / temperature)
            self.weights[state] = total
        if total <= 1:
            return best
        total *= self.uniform()
        for state in range(size):
            if self.weights[state] > total:
                return state
        return best

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, variable: i64, state: i64) -> cython.void:
        own = self.local + self.state_start[variable]
        self.value += own[state] - own[self.states[variable]]
        change: i64 = state - self.states[variable]
        self.states[variable] = state
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor = self.use_factor[use]
            step: i64 = change * self.use_stride[use]
            stride: i64 = 1
            for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
                other = self.scope_vars[slot]
                size = self.sizes[other]
                if other != variable:
                    local = self.local + self.state_start[other]
                    line = self.values + self.entry[factor] - stride * self.states[other]
                    for other_state in range(size):
                        local[other_state] += line[other_state * stride + step] - line[other_state * stride]
                    self.work += 4 + size
                stride *= size
            self.entry[factor] += step
