"""What every kernel shares: checked pointers into NumPy arrays, a stop flag, random numbers and the flat model."""

from __future__ import annotations

import mmap
from contextlib import suppress
from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, nogil, p_double, p_int, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy

LARGE_PAGE = cython.declare(i64, 2 << 20)


def zeros(count: i64, kind: Any) -> Any:
    """A new array. A long one lies on whole large pages, where NumPy's would begin and end on small ones."""
    if count >= LARGE_PAGE // 4 and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # The system has no large pages, or no memory, which NumPy then reports.
            pages = count * np.dtype(kind).itemsize // LARGE_PAGE + 1
            memory = mmap.mmap(-1, pages * LARGE_PAGE, mmap.MAP_PRIVATE)
            memory.madvise(mmap.MADV_HUGEPAGE)
            return np.frombuffer(memory, kind, count)
    return np.zeros(count, kind)


@cfunc
@nogil
@exceptval(check=False)
def find_root(leaders: p_i64, item: i64) -> i64:
    """The item's set in a union-find forest, whose path this halves."""
    while leaders[item] != item:
        leaders[item] = leaders[leaders[item]]
        item = leaders[item]
    return item


@cclass
class Stop:
    """Set `raised` from any thread to make the kernels that hold this flag return early."""

    def __init__(self) -> None:
        self.raised = False


@cclass
class Kernel:
    """Invariant: a pointer handed out here is to contiguous memory of its type, and lives as long as the kernel."""

    def __init__(self, stop: Stop | None = None, seed: int = 0) -> None:
        self.owned: list[Any] = []
        self.stop = stop or Stop()
        self.random_state = (seed * 0x9E3779B97F4A7C15 + 0x2545F4914F6CDD1D) % 2**64

    @cfunc
    @cython.boundscheck(False)
    def floats(self, array: object) -> p_double:
        view = cython.declare(cython.const[cython.double][::1], array)
        self.owned.append(array)
        return cython.cast(p_double, cython.address(view[0]))

    @cfunc
    @cython.boundscheck(False)
    def ints(self, array: object) -> p_i64:
        view = cython.declare(cython.const[cython.longlong][::1], array)
        self.owned.append(array)
        return cython.cast(p_i64, cython.address(view[0]))

    @cfunc
    @cython.boundscheck(False)
    def small_ints(self, array: object) -> p_int:
        view = cython.declare(cython.const[cython.int][::1], array)
        self.owned.append(array)
        return cython.cast(p_int, cython.address(view[0]))

    @cfunc
    @cython.boundscheck(False)
    def flags(self, array: object) -> p_uchar:
        view = cython.declare(cython.const[cython.uchar][::1], array)
        self.owned.append(array)
        return cython.cast(p_uchar, cython.address(view[0]))

    @cfunc
    def new_floats(self, count: i64) -> p_double:
        return self.floats(zeros(count, np.float64))

    @cfunc
    def new_ints(self, count: i64) -> p_i64:
        return self.ints(zeros(count, np.int64))

    @cfunc
    def new_small_ints(self, count: i64) -> p_int:
        return self.small_ints(zeros(count, np.int32))

    @cfunc
    def new_flags(self, count: i64) -> p_uchar:
        return self.flags(zeros(count, np.uint8))

    @cfunc
    @nogil
    @exceptval(check=False)
    def stopped(self) -> bint:
        return self.stop.raised

    @cfunc
    @nogil
    @exceptval(check=False)
    def uniform(self) -> float:
        """A number in [0, 1) from the top bits of a 64-bit linear congruential generator."""
        multiplier: cython.ulonglong = 6364136223846793005
        self.random_state = self.random_state * multiplier + 1
        return cython.cast(i64, self.random_state >> 11) / 9007199254740992.0

    @cfunc
    @nogil
    @exceptval(check=False)
    def below(self, count: i64) -> i64:
        return cython.cast(i64, self.uniform() * count)


@cclass
class ScopeKernel(Kernel):
    """A kernel over a `FlatModel`, whose arrays it only reads. Only subclasses know what `values` hold."""

    def __init__(self, model: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Kernel.__init__(self, stop, seed)
        self.model = model
        self.variable_count = len(model.sizes)
        self.factor_count = len(model.table_of)
        self.sizes = self.ints(model.sizes)
        self.scope_start = self.ints(model.scope_start)
        self.scope_vars = self.ints(model.scope_vars)
        self.table_of = self.ints(model.table_of)
        self.table_start = self.ints(model.table_start)
        self.values = self.floats(model.values)
        self.state_start = self.ints(model.state_start)
        self.constant = model.constant
        self.largest_size = model.counts.largest_size
        self.largest_arity = model.counts.largest_arity

    @cfunc
    def load_uses(self) -> cython.void:
        """Make `use_start`, `use_factor` and `use_stride` available: see `FlatModel.uses`."""
        start, factor, stride = self.model.uses
        self.use_start = self.ints(start)
        self.use_factor = self.ints(factor)
        self.use_stride = self.ints(stride)

    @cfunc
    @nogil
    @exceptval(check=False)
    def entry_index(self, factor: i64, states: p_i64) -> i64:
        """Where in `values` the factor's entry for this assignment lies."""
        index: i64 = 0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            variable = self.scope_vars[slot]
            index = index * self.sizes[variable] + states[variable]
        return self.table_start[self.table_of[factor]] + index


@cclass
class ModelKernel(ScopeKernel):
    """A kernel over a model of plain tables."""

    def __init__(self, model: Any, stop: Stop | None = None, seed: int = 0) -> None:
        if not model.is_plain:
            raise TypeError(f"{type(self).__name__} takes plain tables only")
        ScopeKernel.__init__(self, model, stop, seed)


@cclass
class IntList:
    """A list that grows without the GIL. Out of memory, it drops items, sets `failed`, and `to_array` raises."""

    def __init__(self) -> None:
        self.items = cython.NULL
        self.count = 0
        self.capacity = 0
        self.failed = False

    def __dealloc__(self) -> None:
        free(self.items)

    @cfunc
    @nogil
    @exceptval(check=False)
    def reserve(self, extra: i64) -> bint:
        """Make room for that many more items, and say whether there is."""
        if self.count + extra > self.capacity:
            capacity: i64 = 2 * self.capacity + extra + 64
            grown = cython.cast(p_i64, realloc(self.items, 8 * capacity))
            if not grown:
                self.failed = True
                return False
            self.items, self.capacity = grown, capacity
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def append(self, item: i64) -> cython.void:
        if self.count < self.capacity or self.reserve(1):
            self.items[self.count] = item
            self.count += 1

    @cfunc
    def to_array(self) -> object:
        if self.failed:
            raise MemoryError
        array = np.empty(self.count, np.int64)
        if self.count:
            view = cython.declare(cython.longlong[::1], array)
            memcpy(cython.address(view[0]), self.items, self.count * 8)
        return array
