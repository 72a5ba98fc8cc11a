"""Finding the intersections of factors' scopes, and the fewest links that make all factors agree on them."""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, final, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, ScopeKernel, Stop, find_root


@final
@cclass
class Overlaps(ScopeKernel):
    """A subset of a factor's scope is a bit mask over its positions, so no scope may exceed 62 variables.

    Links are (factor, separator, mask, next link of the factor) quadruples in `links`.
    """

    masks: p_i64
    touched: p_i64
    links: IntList
    first_link: p_i64
    group: p_i64
    seen_for: p_i64
    seen_in: p_i64

    def __init__(self, model: Any, stop: Stop | None = None) -> None:
        """What its methods return after a stop is incomplete."""
        ScopeKernel.__init__(self, model, stop)
        self.load_uses()
        self.masks, self.touched = self.new_ints(self.factor_count), self.new_ints(self.factor_count)

    def intersections(self, least_arity: i64) -> Any:
        """For each factor of that arity or more, its distinct intersections of several variables with other factors.

        Each is its length, then its variables.
        """
        found: IntList = IntList()
        distinct: IntList = IntList()
        with nogil:
            for factor in range(self.factor_count):
                if self.scope_start[factor + 1] - self.scope_start[factor] >= least_arity and not self.stopped():
                    self.collect_masks(factor, distinct)
                    for index in range(distinct.count):
                        self.append_subset(factor, distinct.items[index], found)
        return found.to_array()

    def link(self, separator_start: Any, separator_vars: Any, direct: cython.bint) -> Any:
        """Link the separators, last to first; each must come before those that contain it."""
        starts, variables = self.ints(separator_start), self.ints(separator_vars)
        count: i64 = len(separator_start) - 1
        self.links = IntList()
        self.first_link, self.group = self.new_ints(self.factor_count), self.new_ints(self.factor_count)
        self.seen_for, self.seen_in = self.new_ints(count), self.new_ints(count)
        with nogil:
            for factor in range(self.factor_count):
                self.first_link[factor] = -1
            for separator in range(count - 1, -1, -1):
                if self.stopped():
                    break
                length = starts[separator + 1] - starts[separator]
                holder_count = self.find_holders(variables + starts[separator], length)
                groups = holder_count
                for index in range(0 if direct and length == 1 else holder_count):
                    groups -= self.join_agreeing(separator, self.touched[index])
                if length == 1 or groups > 1:
                    self.link_groups(separator, holder_count)
        return self.links.to_array().reshape(-1, 4)

    @cfunc
    @nogil
    @exceptval(check=False)
    def degree(self, variable: i64) -> i64:
        return self.use_start[variable + 1] - self.use_start[variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def bit_of(self, factor: i64, variable: i64) -> i64:
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            if self.scope_vars[slot] == variable:
                return cython.cast(i64, 1) << (slot - self.scope_start[factor])
        return 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def collect_masks(self, factor: i64, distinct: IntList) -> cython.void:
        """A factor that shares two variables shares one besides the busiest, whose long list is never walked."""
        scope = self.scope_vars + self.scope_start[factor]
        arity: i64 = self.scope_start[factor + 1] - self.scope_start[factor]
        busiest: i64 = 0
        for axis in range(arity):
            if self.degree(scope[axis]) > self.degree(scope[busiest]):
                busiest = axis
        count: i64 = 0
        for axis in range(arity):
            if axis == busiest:
                continue
            for use in range(self.use_start[scope[axis]], self.use_start[scope[axis] + 1]):
                other = self.use_factor[use]
                if not self.masks[other]:
                    self.touched[count] = other
                    count += 1
                self.masks[other] |= cython.cast(i64, 1) << axis
        distinct.count = 0
        for index in range(count):
            other = self.touched[index]
            mask: i64 = self.masks[other] | (cython.cast(i64, self.bit_of(other, scope[busiest]) != 0) << busiest)
            self.masks[other] = 0
            if other != factor and mask & (mask - 1):
                append_once(distinct, mask)

    @cfunc
    @nogil
    @exceptval(check=False)
    def append_subset(self, factor: i64, mask: i64, found: IntList) -> cython.void:
        start = found.count
        found.append(0)
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            if (mask >> (slot - self.scope_start[factor])) & 1:
                found.append(self.scope_vars[slot])
        if not found.failed:
            found.items[start] = found.count - start - 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_holders(self, variables: p_i64, length: i64) -> i64:
        """List in `touched` the factors that contain these variables, with the variables' mask in `masks`."""
        rarest = variables[0]
        for index in range(length):
            if self.degree(variables[index]) < self.degree(rarest):
                rarest = variables[index]
        count: i64 = 0
        for use in range(self.use_start[rarest], self.use_start[rarest + 1]):
            factor = self.use_factor[use]
            mask: i64 = 0
            for index in range(length):
                bit = self.bit_of(factor, variables[index])
                if not bit:
                    break
                mask |= bit
            else:
                self.touched[count], self.masks[factor], self.group[factor] = factor, mask, factor
                count += 1
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def table_length(self, factor: i64) -> i64:
        return self.table_start[self.table_of[factor] + 1] - self.table_start[self.table_of[factor]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_agreeing(self, separator: i64, factor: i64) -> i64:
        """Join the factor's group with those that a larger separator ties to it; return how many joins were new."""
        joins: i64 = 0
        link = self.first_link[factor]
        while link >= 0:
            larger, mask = self.links.items[link + 1], self.links.items[link + 2]
            if mask & self.masks[factor] == self.masks[factor]:
                if self.seen_for[larger] != separator + 1:
                    self.seen_for[larger], self.seen_in[larger] = separator + 1, factor
                first, second = find_root(self.group, factor), find_root(self.group, self.seen_in[larger])
                if self.table_length(first) < self.table_length(second):
                    first, second = second, first
                self.group[first] = second
                joins += first != second
            link = self.links.items[link + 3]
        return joins

    @cfunc
    @nogil
    @exceptval(check=False)
    def link_groups(self, separator: i64, holder_count: i64) -> cython.void:
        """Link the smallest factor of each group of holders that already agree on the separator."""
        for index in range(holder_count):
            factor = self.touched[index]
            if self.group[factor] == factor:
                self.links.append(factor)
                self.links.append(separator)
                self.links.append(self.masks[factor])
                self.links.append(self.first_link[factor])
                if not self.links.failed:
                    self.first_link[factor] = self.links.count - 4


@cfunc
@nogil
@exceptval(check=False)
def append_once(items: IntList, item: i64) -> cython.void:
    for index in range(items.count):
        if items.items[index] == item:
            return
    items.append(item)
