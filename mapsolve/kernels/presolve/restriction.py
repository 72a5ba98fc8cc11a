"""Copying a model without its dead states and fixed variables, adding nested factors into their hosts."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, Stop
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, KindKernel, Live
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of

MOST_HOSTS_TRIED = cython.declare(i64, 2000)  # Keeps the search for a host linear in the size of the model.


@final
@cclass
class Restriction(KindKernel):
    """A variable is free while it has several live states. Every variable must have at least one.

    Invariant: each factor's `host` is itself, a kept factor whose free variables include its own, or -1 if it has
    no free variable. The total of every assignment of live states is the same in the copy. A factor with structure
    is `compact` unless it has become small enough for a table; then it neither hosts others nor has a host.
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
    most_entries: float
    weighted: cython.bint
    scale: float  # The weight of the table being added.
    compact: p_uchar
    states: p_i64  # An assignment of live states.
    leftover: float  # The model's constant, plus the factors without a free variable.

    def __init__(
        self, model: Any, live: Any, most_entries: float = 0, weighted: cython.bint = True, stop: Stop | None = None
    ) -> None:
        """Structure gives way to tables of up to `most_entries`, and always for one variable. Unless `weighted`,
        all weights are multiplied in."""
        KindKernel.__init__(self, model, stop)
        self.most_entries, self.weighted = most_entries, weighted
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
        self.compact, self.states = self.new_flags(self.factor_count), self.new_ints(self.variable_count)
        if self.table_kinds:
            with nogil:
                self.sort_structured()

    @cfunc
    @nogil
    @exceptval(check=False)
    def sort_structured(self) -> cython.void:
        for variable in range(self.variable_count):
            self.states[variable] = self.live_states[self.state_start[variable]]
        for factor in range(self.factor_count):
            kind = self.handler(factor)
            if kind and cython.cast(Kind, kind).is_constant(factor, Live(self.live_count, self.live_states)):
                self.free_arity[factor], self.host[factor] = 0, -1
            elif kind and self.free_arity[factor] > 1:
                self.compact[factor] = self.live_entries(factor) > self.most_entries

    @cfunc
    @nogil
    @exceptval(check=False)
    def live_entries(self, factor: i64) -> float:
        entries = 1.0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            entries *= self.live_count[self.scope_vars[slot]]
        return entries

    def nest(self) -> None:
        """Host unary factors in their variable's first one, and others in a factor that covers them."""
        self.load_uses()
        first_with, wide = self.new_ints(self.variable_count), self.new_flags(self.variable_count)
        with nogil:
            for variable in range(self.variable_count):
                if self.new_index[variable] >= 0:
                    wide[variable] = self.host_twins(variable, first_with)
            for factor in range(self.factor_count):
                if self.free_arity[factor] > 1 and self.host[factor] == factor and not self.compact[factor]:
                    variable = self.rarest_free_variable(factor)
                    if wide[variable] and not self.stopped():
                        self.host[factor] = self.find_host(factor, variable)
            for factor in range(self.factor_count):
                while self.host[factor] >= 0 and self.host[self.host[factor]] != self.host[factor]:
                    self.host[factor] = self.host[self.host[factor]]
                if 0 <= self.host[factor] != factor:
                    self.has_guests[self.host[factor]] = True

    def keeps_every_factor(self) -> bool:
        for factor in range(self.factor_count):
            if self.host[factor] != factor or (self.handler(factor) and not self.compact[factor]):
                return False
        return not self.weights or self.weighted

    def hosts(self) -> Any:
        array = np.empty(self.factor_count, np.int64)
        out = self.ints(array)
        for factor in range(self.factor_count):
            out[factor] = self.host[factor]
        return array

    def copy(self) -> tuple[Any, ...]:
        """The copy's fields, from `scope_start` on."""
        scope_start, scope_vars, table_of = IntList(), IntList(), IntList()
        table_start, kinds = IntList(), IntList()
        shared = self.ints(np.full(len(self.model.table_start), -1))
        out_start = self.ints(np.full(self.factor_count, -1))
        weights = np.ones(self.factor_count if self.weights else 0)
        new_weights = self.floats(weights)
        total: i64 = 0
        scope_start.append(0)
        for factor in range(self.factor_count):
            if self.host[factor] != factor:
                continue
            for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                if self.new_index[self.scope_vars[slot]] >= 0:
                    scope_vars.append(self.new_index[self.scope_vars[slot]])
            scope_start.append(scope_vars.count)
            table, as_is = self.table_of[factor], self.stays_shared(factor)
            if as_is and self.weights:
                new_weights[table_of.count] = self.weights[factor]
            if as_is and shared[table] >= 0:
                table_of.append(shared[table])
                continue
            if as_is:
                shared[table] = table_start.count
            table_of.append(table_start.count)
            table_start.append(total)
            kinds.append(self.table_kinds[table] if self.compact[factor] else 0)
            out_start[factor] = total
            total += self.room(factor)
        table_start.append(total)
        values = np.zeros(total)
        out = self.floats(values)
        with nogil:
            self.fill(out, out_start)
        arrays = scope_start.to_array(), scope_vars.to_array(), table_of.to_array(), table_start.to_array(), values
        return *arrays, self.leftover, kinds.to_array(), weights[: table_of.count] if self.weights else None

    @cfunc
    @nogil
    @exceptval(check=False)
    def stays_shared(self, factor: i64) -> cython.bint:
        """Whether a kept factor's table is copied as it is, with its weight left beside it."""
        if self.handler(factor) != cython.NULL or self.has_guests[factor] or self.host[factor] != factor:
            return False
        if self.weights and self.weights[factor] != 1 and (not self.weighted or self.free_arity[factor] < 2):
            return False
        table = self.table_of[factor]
        return self.live_entries(factor) == self.table_start[table + 1] - self.table_start[table]

    @cfunc
    @nogil
    @exceptval(check=False)
    def room(self, factor: i64) -> i64:
        if self.compact[factor]:
            return cython.cast(Kind, self.handler(factor)).restricted_room(
                factor, Live(self.live_count, self.live_states)
            )
        return cython.cast(i64, self.live_entries(factor))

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
    def host_twins(self, variable: i64, first_with: p_i64) -> cython.bint:
        """Host the variable's factors of one or two free variables in the first on the same ones, which `first_with`
        notes by its use, plus 1, under the other variable. Say whether the variable has a wider table."""
        has_wider: cython.bint = False
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            factor, other = self.use_factor[use], variable
            has_wider |= self.free_arity[factor] > 2 and not self.compact[factor]
            if 0 < self.free_arity[factor] <= 2 and not self.compact[factor]:
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    if self.scope_vars[slot] != variable and self.new_index[self.scope_vars[slot]] >= 0:
                        other = self.scope_vars[slot]
                if first_with[other] <= self.use_start[variable]:
                    first_with[other] = use + 1
                self.host[factor] = self.use_factor[first_with[other] - 1]
        return has_wider

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_host(self, factor: i64, variable: i64) -> i64:
        """A larger factor, or an earlier one of equal size, that covers this one; else the factor itself."""
        first = self.use_start[variable]
        for use in range(first, min(self.use_start[variable + 1], first + MOST_HOSTS_TRIED)):
            other = self.use_factor[use]
            if self.free_arity[other] + (other < factor) > self.free_arity[factor] and not self.compact[other]:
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
            kind = self.handler(factor)
            if host >= 0 and (out_start[host] < 0 or self.stopped()):
                continue
            if self.compact[factor]:
                cython.cast(Kind, kind).restrict(
                    factor, Live(self.live_count, self.live_states), out + out_start[factor]
                )
            elif kind and host < 0:
                add(cython.address(constant), self.value_at(factor, self.states))
            elif kind:
                self.add_values(out + out_start[host], factor, 0, self.load_axes(host))
            else:
                entries = self.load_strides(factor, max(host, 0))
                self.scale = self.weights[factor] if self.weights and not self.stays_shared(factor) else 1
                if host < 0:
                    add(cython.address(constant), self.scale * entries[0])
                else:
                    self.add_slice(out + out_start[host], entries, 0, self.load_axes(host))
        self.leftover = value_of(constant)

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_strides(self, factor: i64, host: i64) -> p_double:
        """Put the table's stride for each of the host's variables in `marks`; return its settled variables' entry."""
        entries = self.values + self.table_start[self.table_of[factor]]
        stride: i64 = 1
        for slot in range(self.scope_start[host], self.scope_start[host + 1] if self.host[factor] >= 0 else 0):
            self.marks[self.scope_vars[slot]] = 0
        for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
            variable = self.scope_vars[slot]
            self.marks[variable] = stride
            if self.new_index[variable] < 0:
                entries += stride * self.live_states[self.state_start[variable]]
            stride *= self.sizes[variable]
        return entries

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_values(self, out: p_double, factor: i64, axis: i64, axis_count: i64) -> p_double:
        """What `add_slice` does, for a factor with structure."""
        variable = self.axes[axis]
        for index in range(self.live_count[variable]):
            self.states[variable] = self.live_states[self.state_start[variable] + index]
            if axis + 1 < axis_count:
                out = self.add_values(out, factor, axis + 1, axis_count)
            else:
                out[0] += self.value_at(factor, self.states)
                out += 1
        return out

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
            scale = self.scale
            for index in range(count):
                out[index] += scale * entries[stride * states[index]]
            return out + count
        for index in range(count):
            out = self.add_slice(out, entries + stride * states[index], axis + 1, axis_count)
        return out
