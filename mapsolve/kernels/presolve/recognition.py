"""Patterns in plain tables."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import IntList
from cython.cimports.mapsolve.kernels.kinds.kind import KindKernel

# A clique of variables that must differ counts from this size on, and from this share of the states that they have.
LEAST_CLIQUE = cython.declare(cython.const[i64], 3)
LEAST_CROWDING = cython.declare(cython.const[cython.double], 0.7)


@final
@cclass
class Patterns(KindKernel):
    def lone_entries(self, least_entries: i64) -> Any:
        """For each factor, the only entry of its table below the top, if it is a table of this size; else -1."""
        array = np.full(self.factor_count, -1)
        out, tops = self.ints(array), self.floats(self.model.ranges.greatest)
        with nogil:
            for factor in range(self.factor_count):
                table = self.table_of[factor]
                entries, length = (
                    self.values + self.table_start[table],
                    self.table_start[table + 1] - self.table_start[table],
                )
                joint: bint = self.scope_start[factor + 1] - self.scope_start[factor] > 1
                if joint and length >= least_entries and not self.handler(factor):
                    out[factor] = lone_entry(entries, length, tops[table])
        return array

    def unequal_cliques(self) -> tuple[Any, Any]:
        """The starts and variables of cliques among the pair tables that forbid equal states, found greedily.

        Each grows from an edge that no earlier clique holds. `ties[v]` counts the members that v must differ from.
        """
        self.load_uses()
        starts, members = IntList(), IntList()
        unequal, covered = self.new_flags(self.factor_count), self.new_flags(self.factor_count)
        ties, inside = self.new_ints(self.variable_count), self.new_flags(self.variable_count)
        starts.append(0)
        with nogil:
            for factor in range(self.factor_count):
                unequal[factor] = self.forbids_equal_states(factor)
            budget: float = 50.0 * self.scope_start[self.factor_count] + 1e6
            for factor in range(self.factor_count):
                if unequal[factor] and not covered[factor] and budget > 0 and not members.failed:
                    first = members.count
                    self.grow(factor, unequal, ties, inside, members)
                    budget -= self.cover(members.items + first, members.count - first, ties, inside, covered)
                    if self.is_crowded(members.items + first, members.count - first):
                        starts.append(members.count)
                    else:
                        members.count = first
        return starts.to_array(), members.to_array()

    @cfunc
    @nogil
    @exceptval(check=False)
    def forbids_equal_states(self, factor: i64) -> bint:
        scope = self.scope_vars + self.scope_start[factor]
        if self.scope_start[factor + 1] - self.scope_start[factor] != 2 or self.handler(factor) != cython.NULL:
            return False
        entries = self.values + self.table_start[self.table_of[factor]]
        for state in range(min(self.sizes[scope[0]], self.sizes[scope[1]])):
            if entries[state * self.sizes[scope[1]] + state] > -INFINITY:
                return False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def neighbour(self, use: i64, variable: i64) -> i64:
        scope = self.scope_vars + self.scope_start[self.use_factor[use]]
        return scope[scope[0] == variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def grow(self, factor: i64, unequal: p_uchar, ties: p_i64, inside: p_uchar, members: IntList) -> cython.void:
        root = self.scope_vars[self.scope_start[factor]]
        size: i64 = 0
        for turn in range(self.use_start[root] - 2, self.use_start[root + 1]):
            if turn < self.use_start[root]:
                variable = self.scope_vars[self.scope_start[factor] + size]
            else:
                variable = self.neighbour(turn, root) if unequal[self.use_factor[turn]] else root
            if ties[variable] == size and not inside[variable]:
                members.append(variable)
                inside[variable], size = True, size + 1
                for use in range(self.use_start[variable], self.use_start[variable + 1]):
                    if unequal[self.use_factor[use]] and ties[self.neighbour(use, variable)] == size - 1:
                        ties[self.neighbour(use, variable)] = size

    @cfunc
    @nogil
    @exceptval(check=False)
    def cover(self, members: p_i64, count: i64, ties: p_i64, inside: p_uchar, covered: p_uchar) -> i64:
        """Mark the clique's edges, clear its marks, and return the work."""
        work: i64 = 0
        for index in range(count):
            for use in range(self.use_start[members[index]], self.use_start[members[index] + 1]):
                factor = self.use_factor[use]
                if self.scope_start[factor + 1] - self.scope_start[factor] == 2:
                    covered[factor] |= inside[self.neighbour(use, members[index])]
                    ties[self.neighbour(use, members[index])], work = 0, work + 1
        for index in range(count):
            inside[members[index]] = False
        return work

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_crowded(self, members: p_i64, count: i64) -> bint:
        states: i64 = 0
        for index in range(count):
            states = max(states, self.sizes[members[index]])
        return count >= LEAST_CLIQUE and count >= LEAST_CROWDING * states


@cfunc
@nogil
@exceptval(check=False)
def lone_entry(entries: p_double, length: i64, top: float) -> i64:
    lone: i64 = -1
    for index in range(length):
        if entries[index] < top:
            if lone >= 0:
                return -1
            lone = index
    return lone
