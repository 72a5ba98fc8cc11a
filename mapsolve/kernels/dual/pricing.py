"""The rows on which a program's factors agree, applied to its columns without a matrix."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.mapsolve.kernels.base import Kernel, ScopeKernel

EPSILON = cython.declare(cython.double, 2.0**-52)


@final
@cclass
class Pricing(ScopeKernel):
    """Pair p has a row for each state of its separator, from `row_start[p]` on. Its side 2p is the factor whose columns
    count 1 there, and its side 2p + 1 the one whose columns count -1. `sides` lists them factor by factor."""

    column_start: p_i64
    column_entry: p_i64
    separator_start: p_i64
    separator_vars: p_i64
    pair_separator: p_i64
    row_start: p_i64
    row_count: i64
    side_start: p_i64
    sides: p_i64
    rows: p_i64

    def __init__(self, program: Any) -> None:
        ScopeKernel.__init__(self, program.model)
        self.column_start, self.column_entry = self.ints(program.column_start), self.ints(program.column_entry)
        self.separator_start = self.ints(program.regions.separator_start)
        self.separator_vars = self.ints(program.regions.separator_vars)
        self.pair_separator, self.row_start = self.ints(program.pair_separator), self.ints(program.pair_start)
        self.row_count = program.pair_start[-1]
        factors = program.pair_factors.ravel()
        self.side_start = self.ints(np.append(0, np.bincount(factors, minlength=self.factor_count).cumsum()))
        self.sides, self.rows = (
            self.ints(np.argsort(factors, kind="stable")),
            self.new_ints(program.model.longest_block),
        )

    def subtract(self, multiplier_array: Any, loss_array: Any) -> None:
        """Take the multipliers out of the losses, and a little more, which covers the rounding of their sum."""
        held: Kernel = Kernel()
        multipliers, losses = held.floats(multiplier_array), held.floats(loss_array)
        with nogil:
            for factor in range(self.factor_count):
                noise: float = EPSILON * (2 + self.side_start[factor + 1] - self.side_start[factor])
                for slot in range(self.side_start[factor], self.side_start[factor + 1]):
                    self.find_rows_of_pair(factor, self.sides[slot] >> 1)
                    sign: float = -1.0 if self.sides[slot] & 1 else 1.0
                    for column in range(self.column_start[factor], self.column_start[factor + 1]):
                        multiplier = multipliers[self.rows[self.column_entry[column]]]
                        losses[column] -= sign * multiplier + noise * fabs(multiplier)

    def used_rows(self) -> Any:
        """Whether each row has a column."""
        array = np.zeros(self.row_count, bool)
        held: Kernel = Kernel()
        used = held.flags(array)
        with nogil:
            for factor in range(self.factor_count):
                for slot in range(self.side_start[factor], self.side_start[factor + 1]):
                    self.find_rows_of_pair(factor, self.sides[slot] >> 1)
                    for column in range(self.column_start[factor], self.column_start[factor + 1]):
                        used[self.rows[self.column_entry[column]]] = True
        return array

    def losses_of_states(self, loss_array: Any) -> Any:
        """For each state of each variable, the sum over its factors of the least loss of a column with that state."""
        array = np.zeros(self.state_start[self.variable_count])
        held: Kernel = Kernel()
        totals, losses, least = held.floats(array), held.floats(loss_array), held.new_floats(self.largest_size)
        with nogil:
            for factor in range(self.factor_count):
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    variable = self.scope_vars[slot]
                    self.find_rows(factor, variable, 0)
                    for state in range(self.sizes[variable]):
                        least[state] = INFINITY
                    for column in range(self.column_start[factor], self.column_start[factor + 1]):
                        state = self.rows[self.column_entry[column]]
                        least[state] = min(least[state], losses[column])
                    for state in range(self.sizes[variable]):
                        totals[self.state_start[variable] + state] += least[state]
        return array

    def columns_within(self, live_array: Any) -> Any:
        """Whether all of each column's states are live."""
        array = np.ones(self.column_start[self.factor_count], bool)
        held: Kernel = Kernel()
        within, live = held.flags(array), held.flags(live_array)
        with nogil:
            for factor in range(self.factor_count):
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    self.find_rows(factor, self.scope_vars[slot], self.state_start[self.scope_vars[slot]])
                    for column in range(self.column_start[factor], self.column_start[factor + 1]):
                        within[column] &= live[self.rows[self.column_entry[column]]]
        return array

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_rows_of_pair(self, factor: i64, pair: i64) -> cython.void:
        self.find_rows(factor, self.pair_separator[pair], self.row_start[pair])

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_rows(self, factor: i64, separator: i64, first: i64) -> cython.void:
        """Fill `rows` with the separator's state, counted from `first`, in each entry of the factor."""
        filled: i64 = 1
        self.rows[0] = first
        for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
            variable = self.scope_vars[slot]
            stride = self.stride(separator, variable)
            for state in range(1, self.sizes[variable]):
                for entry in range(filled):
                    self.rows[state * filled + entry] = self.rows[entry] + state * stride
            filled *= self.sizes[variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def stride(self, separator: i64, variable: i64) -> i64:
        """How far the separator's rows move for one state of the variable; 0 if it is not among them."""
        stride: i64 = 1
        for slot in range(self.separator_start[separator + 1] - 1, self.separator_start[separator] - 1, -1):
            if self.separator_vars[slot] == variable:
                return stride
            stride *= self.sizes[self.separator_vars[slot]]
        return 0
