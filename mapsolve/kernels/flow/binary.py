"""Binary pairwise models as flow problems: which states to flip, the network, and the bound that a flow proves."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.mapsolve.kernels.base import ModelKernel
from cython.cimports.mapsolve.kernels.flow.maxflow import MaxFlow
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of
from cython.cimports.mapsolve.kernels.upward import above

ULP = cython.declare(cython.const[cython.double], 2.220446049250313e-16)


@final
@cclass
class BinaryCut(ModelKernel):
    """Every variable has two states and every factor at most two variables.

    Each variable has `copies` nodes, and each pair factor as many edges, which all attract. With one copy, the node
    holds the variable's state, flipped where `flipped` says so. With two, which is roof duality, the second node
    holds the opposite state.
    """

    copies: i64
    flow: MaxFlow
    flipped: p_uchar
    forbidden: p_uchar  # Per variable, bit s is set if some factor rules out state s by itself.

    def __init__(self, model: Any, stop: Any) -> None:
        ModelKernel.__init__(self, model, stop)
        self.flipped, self.forbidden = self.new_flags(self.variable_count), self.new_flags(self.variable_count)

    def orient(self) -> bool:
        """Choose flips under which every factor attracts; False if a frustrated cycle makes that impossible."""
        repels: bint = False
        table_count: i64 = len(self.model.table_start) - 1
        with nogil:
            for table in range(table_count):
                start = self.table_start[table]
                if self.table_start[table + 1] - start == 4 and coupling(self.values + start) < 0:
                    repels = True
                    break
        if not repels:
            return True
        leaders = self.ints(np.arange(self.variable_count))
        with nogil:
            consistent = self.join_all(leaders)
        return consistent

    def solve(self, copies: i64) -> tuple[Any, float, float]:
        """The state that each copy gives each variable, the mean value of the copies, and a bound on the model."""
        self.copies = copies
        self.flow = MaxFlow(copies * self.variable_count, copies * self.factor_count, self.stop)
        states = np.empty((self.variable_count, copies), np.int64)
        chosen, beliefs = self.ints(states.reshape(-1)), self.new_floats(2 * self.variable_count)
        with nogil:
            feasible: bint = self.build() and self.flow.maximise()
            for variable in range(self.variable_count):
                for copy in range(copies):
                    chosen[copies * variable + copy] = (
                        self.flow.state(copies * variable + copy) ^ self.flipped[variable] ^ copy
                    )
            bound: float = self.proved_bound(beliefs) if feasible else -INFINITY
            value: float = self.mean_value(chosen) if copies > 1 else -INFINITY
        return states, value + self.model.constant, above(bound + self.model.constant)

    def shifts(self) -> Any:
        """After `solve`: for each pair factor with edges, what it has moved to state 1 of each of its variables."""
        array = np.empty((self.flow.edge_count // self.copies, 2))
        out, table = self.floats(array.reshape(-1)), self.new_floats(4)
        pair: i64 = 0
        for factor in range(self.factor_count):
            if self.arity(factor) == 2 and pair * self.copies < self.flow.edge_count:
                self.load_shift(factor, self.flow.tail_share + 1 + pair * self.copies, table, out + 2 * pair)
                pair += 1
        return array

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def arity(self, factor: i64) -> i64:
        return self.scope_start[factor + 1] - self.scope_start[factor]

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def entries(self, factor: i64) -> p_double:
        return self.values + self.table_start[self.table_of[factor]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def leader(self, leaders: p_i64, variable: i64) -> i64:
        """Point the variable at the root of its set. `flipped` is relative to the variable pointed at."""
        root, flip = variable, cython.declare(cython.uchar, 0)
        while leaders[root] != root:
            root, flip = leaders[root], flip ^ self.flipped[root]
        while variable != root:
            following, following_flip = leaders[variable], flip ^ self.flipped[variable]
            leaders[variable], self.flipped[variable] = root, flip
            variable, flip = following, following_flip
        return root

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_all(self, leaders: p_i64) -> bint:
        for factor in range(self.factor_count):
            sign: i64 = coupling(self.entries(factor)) if self.arity(factor) == 2 else 0
            if sign:
                first, second = self.scope_vars[self.scope_start[factor]], self.scope_vars[self.scope_start[factor] + 1]
                one, other = self.leader(leaders, first), self.leader(leaders, second)
                clash: bint = self.flipped[first] ^ self.flipped[second] ^ (sign < 0)
                if one != other:
                    leaders[max(one, other)], self.flipped[max(one, other)] = min(one, other), clash
                elif clash:
                    return False
        for variable in range(self.variable_count):
            self.leader(leaders, variable)
        return True

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def load_pair(self, factor: i64, table: p_double) -> i64:
        """Copy the table, moving a wholly forbidden row or column to `forbidden` and filling it from the other.

        Return the bits that turn an index in the first copy's nodes into an index in the table.
        """
        entries, scope = self.entries(factor), self.scope_vars + self.scope_start[factor]
        for index in range(4):
            table[index] = entries[index]
        if table[0] + table[1] + table[2] + table[3] == -INFINITY:
            for axis in range(2):
                along, across = 1 + axis, 2 - axis
                for state in range(2):
                    line: i64 = state * across
                    if table[line] == -INFINITY and table[line + along] == -INFINITY:
                        self.forbidden[scope[axis]] |= 1 << state
                        table[line], table[line + along] = table[line ^ across], table[(line + along) ^ across]
        if self.copies == 1:
            return 2 * self.flipped[scope[0]] + self.flipped[scope[1]]
        return coupling(table) < 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def build(self) -> bint:
        """Fill the network; False if some variable has no state left."""
        table = cython.declare(cython.double[4])
        copies, nodes = self.copies, self.flow.nodes
        for factor in range(self.factor_count):
            scope, entries = self.scope_vars + self.scope_start[factor], self.entries(factor)
            if self.arity(factor) == 2:
                flips = self.load_pair(factor, table)
                if table[flips] == -INFINITY:
                    return False
                for copy in range(copies):
                    tail, head = copies * scope[0] + copy, copies * scope[1] + (flips & (copies - 1))
                    self.flow.add_edge(tail, head, table[flips], table[flips ^ 1], table[flips ^ 2], table[flips ^ 3])
                    flips ^= 3
            elif self.arity(factor) == 1:
                if entries[0] + entries[1] == -INFINITY:
                    self.forbidden[scope[0]] |= (entries[0] == -INFINITY) + 2 * (entries[1] == -INFINITY)
                    continue
                for copy in range(copies):
                    low = self.flipped[scope[0]] ^ copy
                    nodes[copies * scope[0] + copy].gain += entries[low ^ 1] - entries[low]
        for variable in range(self.variable_count):
            if self.forbidden[variable] == 3:
                return False
            if self.forbidden[variable]:
                for copy in range(copies):
                    low = self.flipped[variable] ^ copy
                    nodes[copies * variable + copy].gain = (
                        INFINITY if self.forbidden[variable] >> low & 1 else -INFINITY
                    )
        return True

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def load_shift(self, factor: i64, shares: p_double, table: p_double, shift: p_double) -> cython.void:
        """Load a pair factor's table, and what its edges have moved from it to state 1 of each of its variables."""
        flips = self.load_pair(factor, table)
        share: float = shares[0] if self.copies == 1 else (shares[0] - shares[1]) / 2
        rest: float = table[flips ^ 3] - table[flips] - share
        shift[0] = -share if flips & 2 else share
        shift[1] = -rest if flips & 1 else rest

    @cfunc
    @nogil
    @exceptval(check=False)
    def proved_bound(self, beliefs: p_double) -> float:
        """Shift the model's own tables as the flow says, and add up their maxima, always rounding upwards.

        This is a bound for any flow, so neither an early stop nor rounding within the network can spoil it.
        """
        table = cython.declare(cython.double[4])
        total = Sum(0.0, 0.0)
        shift = cython.declare(cython.double[2])
        shares = self.flow.tail_share + 1
        for factor in range(self.factor_count):
            scope, entries = self.scope_vars + self.scope_start[factor], self.entries(factor)
            if self.arity(factor) == 2:
                self.load_shift(factor, shares, table, shift)
                shares += self.copies
                first, second = shift[0], shift[1]
                beliefs[2 * scope[0] + 1] = above(beliefs[2 * scope[0] + 1] + first)
                beliefs[2 * scope[1] + 1] = above(beliefs[2 * scope[1] + 1] + second)
                lower_row: float = above(max(table[2], above(table[3] - second)) - first)
                add(cython.address(total), max(table[0], above(table[1] - second), lower_row))
            elif self.arity(factor) == 1:
                for state in range(2):
                    beliefs[2 * scope[0] + state] = above(beliefs[2 * scope[0] + state] + entries[state])
            else:
                add(cython.address(total), entries[0])
        for variable in range(self.variable_count):
            for state in range(2):
                if self.forbidden[variable] >> state & 1:
                    beliefs[2 * variable + state] = -INFINITY
            add(cython.address(total), max(beliefs[2 * variable], beliefs[2 * variable + 1]))
        return above(value_of(total))

    @cfunc
    @nogil
    @exceptval(check=False)
    def mean_value(self, states: p_i64) -> float:
        """The mean over both copies of the entries that their nodes select: the value of a half-integral point."""
        table = cython.declare(cython.double[4])
        total = Sum(0.0, 0.0)
        for factor in range(self.factor_count):
            scope, arity = self.scope_vars + self.scope_start[factor], self.arity(factor)
            crossed: i64 = self.load_pair(factor, table) if arity == 2 else 0
            for copy in range(2):
                index: i64 = states[2 * scope[0] + copy] if arity else 0
                if arity == 2:
                    index = 2 * index + states[2 * scope[1] + (copy ^ crossed)]
                add(cython.address(total), self.entries(factor)[index])
        return value_of(total) / 2


@cfunc
@inline
@nogil
@exceptval(check=False)
def coupling(table: p_double) -> i64:
    """1 if the table favours equal states, -1 if unequal ones, and 0 if neither, to within rounding."""
    equal, unequal = table[0] + table[3], table[1] + table[2]
    if equal == -INFINITY or unequal == -INFINITY:
        return (equal > unequal) - (equal < unequal)
    noise: float = 4 * ULP * (fabs(table[0]) + fabs(table[1]) + fabs(table[2]) + fabs(table[3]))
    return (equal > unequal + noise) - (equal < unequal - noise)
