"""Copying a model without its dead states and fixed variables, adding nested factors into their hosts."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, ModelKernel
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of

MOST_HOSTS_TRIED = cython.declare(i64, 2000)  # Keeps the search for a host linear in the size of the model.


@final
@cclass
class Restriction(ModelKernel):
    """A variable is free while it has several live states. Every variable must have at least one.

    Invariant: each factor's `host` is itself, a kept factor whose free variables include its own, or -1 if it has
    no free variable. The total of every assignment of live states is the same in the copy.
    """

    live_count: p_i64
    live_states: p_i64
    new_index: p_i64
    free_arity: p_i64
    host: p_i64
    has_guests: p_uchar
    marks: p_i64
    axes: p_i64
    strides: p_i64
    leftover: float  # The model's constant, plus the factors without a free variable.

    def __init__(self, model: Any, live: Any) -> None:
        ModelKernel.__init__(self, model)
        alive = self.flags(live.view(np.uint8))
        self.live_count, self.new_index = self.new_ints(self.variable_count), self.new_ints(self.variable_count)
        self.live_states = self.new_ints(len(live))
        self.free_arity, self.host = self.new_ints(self.factor_count), self.new_ints(self.factor_count)
        self.has_guests = self.new_flags(self.factor_count)
        self.marks = self.new_ints(self.variable_count)
        self.axes, self.strides = self.new_ints(self.largest_arity), self.new_ints(self.largest_arity)
        free_count: i64 = 0
        for variable in range(self.variable_count):
            for state in range(self.sizes[variable]):
                if alive[self.state_start[variable] + state]:
                    self.live_states[self.state_start[variable] + self.live_count[variable]] = state
                    self.live_count[variable] += 1
            self.new_index[variable] = free_count if self.live_count[variable] > 1 else -1
            free_count += self.live_count[variable] > 1
        for factor in range(self.factor_count):
            for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                self.free_arity[factor] += self.new_index[self.scope_vars[slot]] >= 0
            self.host[factor] = factor if self.free_arity[factor] else -1

    def nest(self) -> None:
        """Host unary factors in their variable's first one, and others in a factor that covers them."""
        self.load_uses()
        first_unary = self.ints(np.full(self.variable_count, -1))
        with nogil:
            for factor in range(self.factor_count):
                if self.free_arity[factor] == 1:
                    variable = self.rarest_free_variable(factor)
                    if first_unary[variable] < 0:
                        first_unary[variable] = factor
                    self.host[factor] = first_unary[variable]
                elif self.free_arity[factor]:
                    self.host[factor] = self.find_host(factor)
            for factor in range(self.factor_count):
                while self.host[factor] >= 0 and self.host[self.host[factor]] != self.host[factor]:
                    self.host[factor] = self.host[self.host[factor]]
                if 0 <= self.host[factor] != factor:
                    self.has_guests[self.host[factor]] = True

    def keeps_every_factor(self) -> bool:
        for factor in range(self.factor_count):
            if self.host[factor] != factor:
                return False
        return True

    def hosts(self) -> Any:
        array = np.empty(self.factor_count, np.int64)
        out = self.ints(array)
        for factor in range(self.factor_count):
            out[factor] = self.host[factor]
        return array

    def copy(self) -> tuple[Any, Any, Any, Any, Any, float]:
        """The copy's `scope_start`, `scope_vars`, `table_of`, `table_start`, `values` and `constant`."""
        scope_start: IntList = IntList()
        scope_vars: IntList = IntList()
        table_of: IntList = IntList()
        table_start: IntList = IntList()
        shared = self.ints(np.full(len(self.model.table_start), -1))
        out_start = self.ints(np.full(self.factor_count, -1))
        total: i64 = 0
        scope_start.append(0)
        for factor in range(self.factor_count):
            if self.host[factor] != factor:
                continue
            length: i64 = 1
            for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                length *= self.live_count[self.scope_vars[slot]]
                if self.new_index[self.scope_vars[slot]] >= 0:
                    scope_vars.append(self.new_index[self.scope_vars[slot]])
            scope_start.append(scope_vars.count)
            table = self.table_of[factor]
            untouched = not self.has_guests[factor] and length == self.table_start[table + 1] - self.table_start[table]
            if untouched and shared[table] >= 0:
                table_of.append(shared[table])
                continue
            if untouched:
                shared[table] = table_start.count
            table_of.append(table_start.count)
            table_start.append(total)
            out_start[factor] = total
            total += length
        table_start.append(total)
        values = np.zeros(total)
        out = self.floats(values)
        with nogil:
            self.fill(out, out_start)
        scopes = scope_start.to_array(), scope_vars.to_array()
        return *scopes, table_of.to_array(), table_start.to_array(), values, self.leftover

    @cfunc
    @nogil
    @exceptval(check=False)
    def rarest_free_variable(self, factor: i64) -> i64:
        rarest: i64 = -1
        fewest = self.factor_count + 1
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            variable = self.scope_vars[slot]
            if self.new_index[variable] >= 0:
                self.marks[variable] = factor + 1
                if self.use_start[variable + 1] - self.use_start[variable] < fewest:
                    rarest, fewest = variable, self.use_start[variable + 1] - self.use_start[variable]
        return rarest

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_host(self, factor: i64) -> i64:
        """A larger factor, or an earlier one of equal size, that covers this one; else the factor itself."""
        variable = self.rarest_free_variable(factor)
        first = self.use_start[variable]
        for use in range(first, min(self.use_start[variable + 1], first + MOST_HOSTS_TRIED)):
            other = self.use_factor[use]
            if self.free_arity[other] + (other < factor) > self.free_arity[factor]:
                covered: i64 = 0
                for slot in range(self.scope_start[other], self.scope_start[other + 1]):
                    covered += self.marks[self.scope_vars[slot]] == factor + 1
                if covered == self.free_arity[factor]:
                    return other
        return factor

    @cfunc
    @nogil
    @exceptval(check=False)
    def fill(self, out: p_double, out_start: p_i64) -> cython.void:
        constant = Sum(self.constant, 0.0)
        for factor in range(self.factor_count):
            host = self.host[factor]
            if host >= 0 and out_start[host] < 0:
                continue
            entries = self.values + self.table_start[self.table_of[factor]]
            stride: i64 = 1
            for slot in range(self.scope_start[max(host, 0)], self.scope_start[max(host, 0) + 1]):
                self.marks[self.scope_vars[slot]] = 0
            for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
                variable = self.scope_vars[slot]
                self.marks[variable] = stride
                if self.new_index[variable] < 0:
                    entries += stride * self.live_states[self.state_start[variable]]
                stride *= self.sizes[variable]
            if host < 0:
                add(cython.address(constant), entries[0])
            else:
                self.add_slice(out + out_start[host], entries, 0, self.load_axes(host))
        self.leftover = value_of(constant)

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_axes(self, host: i64) -> i64:
        """List the host's free variables with the strides that `marks` holds for them."""
        count: i64 = 0
        for slot in range(self.scope_start[host], self.scope_start[host + 1]):
            variable = self.scope_vars[slot]
            if self.new_index[variable] >= 0:
                self.axes[count], self.strides[count] = variable, self.marks[variable]
                count += 1
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_slice(self, out: p_double, entries: p_double, axis: i64, axis_count: i64) -> p_double:
        """Add the live entries along the axes from `axis` on; return the next cell of the output."""
        variable, stride = self.axes[axis], self.strides[axis]
        states, count = self.live_states + self.state_start[variable], self.live_count[variable]
        if axis + 1 == axis_count:
            for index in range(count):
                out[index] += entries[stride * states[index]]
            return out + count
        for index in range(count):
            out = self.add_slice(out, entries + stride * states[index], axis + 1, axis_count)
        return out
