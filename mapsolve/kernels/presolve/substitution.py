"""Finding variables that others determine, and rewriting their tables in terms of those."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memset
from cython.cimports.mapsolve.kernels.base import IntList, Stop
from cython.cimports.mapsolve.kernels.kinds.kind import KindKernel

MOST_GROWTH = cython.declare(cython.const[cython.double], 1.25)  # Of a variable's tables, by its source's states.


@final
@cclass
class Substituter(KindKernel):
    """A variable with a source takes the state `images[image_start[variable] + the source's state]`.

    Invariant: no source has a source itself, and no variable with one is in a factor with structure.
    """

    sources: p_i64
    image_start: p_i64
    images: IntList
    offsets: p_i64

    def __init__(self, model: Any, stop: Stop | None = None) -> None:
        KindKernel.__init__(self, model, stop)
        self.images = IntList()

    def find(self) -> tuple[Any, Any, Any, Any]:
        """Each variable's source or -1, `image_start`, `images`, and the table by which each is determined.

        Every scope must have a variable.
        """
        sources, image_start = np.full(self.variable_count, -1), np.zeros(self.variable_count, np.int64)
        self.sources, self.image_start = self.ints(sources), self.ints(image_start)
        pairs = np.zeros(self.variable_count, np.int64)
        pair_of = self.ints(pairs)
        pinned = self.new_flags(self.variable_count)
        with nogil:
            for factor in range(self.factor_count):
                if self.handler(factor):
                    for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                        pinned[self.scope_vars[slot]] = True
            for factor in range(self.factor_count):
                is_pair: bint = self.scope_start[factor + 1] - self.scope_start[factor] == 2 and not self.handler(
                    factor
                )
                for side in range(2 if is_pair else 0):
                    source, target = (
                        self.scope_vars[self.scope_start[factor] + side],
                        self.scope_vars[self.scope_start[factor] + 1 - side],
                    )
                    free: bint = self.sources[source] < 0 and self.sources[target] < 0 and not pinned[target]
                    if (
                        free
                        and self.sizes[source] <= MOST_GROWTH * self.sizes[target]
                        and self.list_images(factor, side)
                    ):
                        self.sources[target], pinned[source], pair_of[target] = source, True, factor
                        self.image_start[target] = self.images.count - self.sizes[source]
        return sources, image_start, self.images.to_array(), pairs

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_images(self, factor: i64, side: i64) -> bint:
        """Append the one state that each state of this side allows on the other; False if some allows several."""
        scope, table = self.scope_vars + self.scope_start[factor], self.values + self.table_start[self.table_of[factor]]
        along: i64 = 1 if side else self.sizes[scope[1]]
        across: i64 = self.sizes[scope[1]] if side else 1
        before = self.images.count
        for state in range(self.sizes[scope[side]]):
            image: i64 = -1
            for other in range(self.sizes[scope[1 - side]]):
                if table[state * along + other * across] > -INFINITY:
                    if image >= 0:
                        self.images.count = before
                        return False
                    image = other
            self.images.append(max(image, 0))
        return not self.images.failed

    def rewrite(self, factor_array: Any) -> tuple[Any, Any, Any, Any, Any]:
        """These factors with sources for their variables: `scope_start`, `scope_vars`, `table_of`, `table_start` and
        `values`."""
        factors, count = self.ints(factor_array), cython.declare(i64, len(factor_array))
        scope_start, table_start, scope_vars = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64), IntList()
        starts, tables = self.ints(scope_start), self.ints(table_start)
        for index in range(count):
            tables[index + 1] = tables[index] + self.list_scope(factors[index], scope_vars)
            starts[index + 1] = scope_vars.count
        variables, values = scope_vars.to_array(), np.empty(tables[count])
        out, scopes = self.floats(values), self.ints(variables)
        self.offsets = self.new_ints(self.largest_arity * self.largest_size)
        with nogil:
            for index in range(count):
                scope, arity = scopes + starts[index], starts[index + 1] - starts[index]
                self.list_offsets(factors[index], scope, arity)
                entries = self.values + self.table_start[self.table_of[factors[index]]]
                self.gather(
                    out + tables[index],
                    entries,
                    self.weights[factors[index]] if self.weights else 1,
                    scope,
                    arity,
                    self.offsets,
                )
        return scope_start, variables, np.arange(count), table_start, values

    @cfunc
    @nogil
    @exceptval(check=False)
    def stand_in(self, variable: i64) -> i64:
        return variable if self.sources[variable] < 0 else self.sources[variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_scope(self, factor: i64, scope_vars: IntList) -> i64:
        """Returns the length of the new table."""
        first = self.scope_start[factor]
        length: i64 = 1
        for slot in range(first, self.scope_start[factor + 1]):
            variable, earlier = self.stand_in(self.scope_vars[slot]), first
            while self.stand_in(self.scope_vars[earlier]) != variable:
                earlier += 1
            if earlier == slot:
                scope_vars.append(variable)
                length *= self.sizes[variable]
        return length

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_offsets(self, factor: i64, scope: p_i64, arity: i64) -> cython.void:
        """For each new axis, how far into the old table each of its states leads."""
        for axis in range(arity):
            offsets, size = self.offsets + axis * self.largest_size, self.sizes[scope[axis]]
            memset(offsets, 0, 8 * size)
            stride: i64 = 1
            for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
                variable = self.scope_vars[slot]
                for state in range(size if self.stand_in(variable) == scope[axis] else 0):
                    offsets[state] += stride * (
                        state if variable == scope[axis] else self.images.items[self.image_start[variable] + state]
                    )
                stride *= self.sizes[variable]

    @cfunc
    @nogil
    @exceptval(check=False)
    def gather(
        self, out: p_double, entries: p_double, weight: float, scope: p_i64, arity: i64, offsets: p_i64
    ) -> p_double:
        for state in range(self.sizes[scope[0]]):
            if arity > 1:
                out = self.gather(
                    out, entries + offsets[state], weight, scope + 1, arity - 1, offsets + self.largest_size
                )
            else:
                out[state] = weight * entries[offsets[state]]
        return out if arity > 1 else out + self.sizes[scope[0]]
