"""Single passes over a model's tables and scopes."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, inline, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs, log, remainder
from cython.cimports.mapsolve.kernels.base import AHEAD, Kernel, prefetch
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, KindKernel
from cython.cimports.mapsolve.kernels.sums import Sum, add, value_of


@cython.boundscheck(False)
@cython.wraparound(False)
def to_log_values(table: Any, is_log: cython.bint) -> int:
    """Turn a flat table into log values in place; return the index of the first invalid entry, or -1."""
    entries = cython.declare(cython.double[::1], table)
    count: i64 = len(table)
    for index in range(count):
        if not is_log:
            entries[index] = log(entries[index])
        # Larger magnitudes could overflow when summed.
        if not (fabs(entries[index]) <= 1e100 or entries[index] == -INFINITY):
            return index
    return -1


def table_ranges(table_start: Any, values: Any, kinds: Any) -> tuple[Any, Any, bool]:
    """Each table's least and greatest finite entry (inf and -inf without one), and whether any entry is -inf."""
    kernel: Kernel = Kernel()
    count: i64 = len(table_start) - 1
    least, greatest = np.empty(count), np.empty(count)
    starts, entries = kernel.ints(table_start), kernel.floats(values)
    lows, highs = kernel.floats(least), kernel.floats(greatest)
    skipped = cython.cast(p_i64, cython.NULL) if kinds is None else kernel.ints(kinds)
    has_zeros: cython.bint = False
    with nogil:
        for table in range(count):
            low: float = INFINITY
            high: float = -INFINITY
            for index in range(starts[table], starts[table + (not (skipped and skipped[table]))]):
                if entries[index] == -INFINITY:
                    has_zeros = True
                else:
                    low = min(low, entries[index])
                    high = max(high, entries[index])
            lows[table], highs[table] = low, high
    return least, greatest, has_zeros


def fewest_decimals(values: Any) -> int | None:
    """The fewest decimal places that spell every finite value, if up to 22 do; powers of ten are exact that far."""
    kernel: Kernel = Kernel()
    entries = kernel.floats(values)
    count: i64 = len(values)
    decimals: i64 = 0
    scale = 1.0
    with nogil:
        for index in range(count):
            size: float = fabs(entries[index])
            while size != nearest_whole(size) and nearest_whole(size * scale) / scale != size and decimals <= 22:
                decimals, scale = decimals + 1, 10 * scale
            if decimals > 22:
                break
    return decimals if decimals <= 22 else None


@cfunc
@inline
@nogil
@exceptval(check=False)
def nearest_whole(size: float) -> float:
    """For a number of 0 or more. Adding 2^52 drops its fraction, without the call that `rint` takes."""
    return size if size >= 4503599627370496.0 else (size + 4503599627370496.0) - 4503599627370496.0


def count_shapes(model: Any) -> tuple[int, int, int, int, int]:
    """The fields of `Counts`."""
    kernel: Kernel = Kernel()
    sizes, scope_start = kernel.ints(model.sizes), kernel.ints(model.scope_start)
    table_of, table_start = kernel.ints(model.table_of), kernel.ints(model.table_start)
    variable_count: i64 = len(model.sizes)
    factor_count: i64 = len(model.table_of)
    least_size: i64 = 1 << 62
    least_arity: i64 = 1 << 62
    largest_size: i64 = 1
    largest_arity: i64 = 0
    entries: i64 = 0
    for variable in range(variable_count):
        least_size, largest_size = min(least_size, sizes[variable]), max(largest_size, sizes[variable])
    for factor in range(factor_count):
        arity = scope_start[factor + 1] - scope_start[factor]
        least_arity, largest_arity = min(least_arity, arity), max(largest_arity, arity)
        entries += table_start[table_of[factor] + 1] - table_start[table_of[factor]]
    return least_size, largest_size, least_arity, largest_arity, entries


def sum_ranges(table_of: Any, weights: Any, least: Any, greatest: Any) -> tuple[float, float, float, float]:
    """The fields of `Totals`."""
    kernel: Kernel = Kernel()
    tables, lows, highs = kernel.ints(table_of), kernel.floats(least), kernel.floats(greatest)
    scales = cython.cast(cython.p_double, cython.NULL) if weights is None else kernel.floats(weights)
    count: i64 = len(table_of)
    maxima = Sum(0.0, 0.0)
    spread = offsets = heights = 0.0
    for factor in range(count):
        scale = scales[factor] if scales else 1.0
        low, high = scale * lows[tables[factor]], scale * highs[tables[factor]]
        add(cython.address(maxima), high)
        spread = max(spread, high - low)
        offsets += max(low, -high, 0.0)
        heights += fabs(high)
    return value_of(maxima), spread, offsets, heights


def index_blocks(shape_array: Any) -> tuple[Any, Any, Any]:
    """`scope_start`, `table_of` and `table_start` for blocks of like factors, each with one table or one per factor.

    Each block is a row: its factors, their arity, its tables and their length.
    """
    kernel: Kernel = Kernel()
    shapes = kernel.ints(shape_array.reshape(-1))
    block_count: i64 = len(shape_array)
    factor_count: i64 = 0
    table_count: i64 = 0
    for block in range(block_count):
        factor_count, table_count = factor_count + shapes[4 * block], table_count + shapes[4 * block + 2]
    arrays = np.empty(factor_count + 1, np.int64), np.empty(factor_count, np.int64), np.empty(table_count + 1, np.int64)
    scope_start, table_of, table_start = kernel.ints(arrays[0]), kernel.ints(arrays[1]), kernel.ints(arrays[2])
    scope_start[0] = table_start[0] = table_count = 0
    for block in range(block_count):
        shape = shapes + 4 * block
        count_up(scope_start, shape[0] + 1, scope_start[0], shape[1])
        count_up(table_of, shape[0], table_count, shape[2] > 1)
        count_up(table_start, shape[2] + 1, table_start[0], shape[3])
        scope_start, table_of, table_start = scope_start + shape[0], table_of + shape[0], table_start + shape[2]
        table_count += shape[2]
    return arrays


@cfunc
@nogil
@exceptval(check=False)
def count_up(out: p_i64, count: i64, first: i64, step: i64) -> cython.void:
    for index in range(count):
        out[index] = first + index * step


def first_misfit(scope_array: Any, size_array: Any, shape: tuple[int, ...]) -> int:
    """The first row of scopes that lacks this shape, repeats a variable or names one that is not there, or -1."""
    kernel: Kernel = Kernel()
    scope, sizes, lengths = kernel.ints(scope_array.reshape(-1)), kernel.ints(size_array), kernel.new_ints(len(shape))
    count: i64 = len(scope_array)
    variable_count: i64 = len(size_array)
    arity: i64 = len(shape)
    for axis in range(arity):
        lengths[axis] = shape[axis]
    for row in range(count):
        for axis in range(arity):
            prefetch(sizes + scope[axis + arity * min(AHEAD, count - 1 - row)])
            if not 0 <= scope[axis] < variable_count or sizes[scope[axis]] != lengths[axis]:
                return row
            for earlier in range(axis):
                if scope[earlier] == scope[axis]:
                    return row
        scope += arity
    return -1


def common_step(table_start: Any, values: Any, greatest: Any, least_step: float, noise: float) -> tuple[float, float]:
    """A step, such that each finite entry lies whole steps from its table's greatest, and the worst deviation.

    The step is 0 if there is none of at least `least_step`. Deviations up to `noise` count as none.
    """
    kernel: Kernel = Kernel()
    count: i64 = len(greatest)
    starts, entries, tops = kernel.ints(table_start), kernel.floats(values), kernel.floats(greatest)
    step = deviation = 0.0
    settled = -1.0
    with nogil:
        while step != settled:  # Until a pass has measured all deviations from one step.
            settled = step
            deviation = last = 0.0
            for table in range(count):
                for index in range(starts[table], starts[table + 1]):
                    drop: float = fabs(tops[table] - entries[index])
                    if 0 < drop < INFINITY and drop != last:
                        last = drop
                        step = near_divisor(drop, step, noise)
                        if step < least_step:
                            with cython.gil:
                                return 0.0, 0.0
                        deviation = max(deviation, fabs(remainder(drop, step)))
    return step, deviation


@cfunc
@nogil
@exceptval(check=False)
def near_divisor(first: float, second: float, noise: float) -> float:
    """Euclid's algorithm, with remainders up to `noise` taken as zero."""
    while second > noise:
        first, second = second, fabs(remainder(first, second))
    return first


@final
@cclass
class Scopes(KindKernel):
    def score(self, assignment: Any) -> float:
        """The constant plus the selected entries."""
        kernel: Kernel = Kernel()
        states = kernel.ints(assignment)
        total = Sum(self.constant, 0.0)
        selected = cython.declare(cython.longlong[256])
        last_slot = self.scope_start[self.factor_count] - 1
        if self.table_kinds or self.weights:
            with nogil:
                for factor in range(self.factor_count):
                    add(cython.address(total), self.value_at(factor, states))
            return value_of(total)
        with nogil:
            # Finding a batch of entries before adding them lets the processor wait for many scattered ones at once.
            for first in range(0, self.factor_count, 256):
                count = min(256, self.factor_count - first)
                for factor in range(first, first + count):
                    index: i64 = 0
                    for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                        variable, later = self.scope_vars[slot], self.scope_vars[min(slot + AHEAD, last_slot)]
                        prefetch(states + later)
                        prefetch(self.sizes + later)
                        index = index * self.sizes[variable] + states[variable]
                    selected[factor - first] = self.table_start[self.table_of[factor]] + index
                for index in range(count):
                    add(cython.address(total), self.values[selected[index]])
        return value_of(total)

    def selected(self, assignment: Any) -> Any:
        """Each factor's entry."""
        array = np.empty(self.factor_count)
        states, out = self.ints(assignment), self.floats(array)
        with nogil:
            for factor in range(self.factor_count):
                out[factor] = self.value_at(factor, states)
        return array

    def tabulate(self, table_start: Any) -> Any:
        """Each factor's value at each assignment of its scope, in C order."""
        array = np.empty(table_start[-1])
        out, starts, states = self.floats(array), self.ints(table_start), self.new_ints(self.variable_count)
        with nogil:
            for factor in range(self.factor_count):
                if not self.handler(factor):
                    table = self.values + self.table_start[self.table_of[factor]]
                    for entry in range(starts[factor + 1] - starts[factor]):
                        out[starts[factor] + entry] = table[entry] * (self.weights[factor] if self.weights else 1.0)
                    continue
                for entry in range(starts[factor], starts[factor + 1]):
                    out[entry] = self.value_at(factor, states)
                    for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
                        variable = self.scope_vars[slot]
                        states[variable] = states[variable] + 1 if states[variable] + 1 < self.sizes[variable] else 0
                        if states[variable]:
                            break
        return array

    def span_kinds(self, least: Any, greatest: Any) -> bool:
        """Write the ranges of the blocks that are no tables, and say whether any forbids something."""
        lows, highs = self.floats(least), self.floats(greatest)
        has_zeros: cython.bint = False
        with nogil:
            for factor in range(self.factor_count):
                if self.handler(factor):
                    span = cython.cast(Kind, self.handler(factor)).span(factor)
                    lows[self.table_of[factor]], highs[self.table_of[factor]] = span.least, span.greatest
                    has_zeros |= span.has_zeros
        return has_zeros

    def mark_values(self, mask: Any) -> bool:
        """`Kind.mark_values`, for all blocks that are no tables."""
        marks = self.flags(mask.view(np.uint8))
        whole: cython.bint = True
        with nogil:
            for factor in range(self.factor_count):
                if self.handler(factor):
                    own = marks + self.table_start[self.table_of[factor]]
                    whole &= cython.cast(Kind, self.handler(factor)).mark_values(factor, own)
        return whole

    def uses(self) -> tuple[Any, Any, Any]:
        slot_count = self.scope_start[self.factor_count]
        arrays = np.zeros(self.variable_count + 2, np.int64), *np.empty((2, slot_count), np.int64)
        start, factors, strides = self.ints(arrays[0]), self.ints(arrays[1]), self.ints(arrays[2])
        with nogil:
            for slot in range(slot_count):
                start[self.scope_vars[slot] + 2] += 1
            for variable in range(self.variable_count):
                start[variable + 2] += start[variable + 1]
            for factor in range(self.factor_count):
                stride: i64 = 1
                structured: cython.bint = self.handler(factor) != cython.NULL
                for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
                    variable = self.scope_vars[slot]
                    use = start[variable + 1]
                    factors[use], strides[use] = factor, slot - self.scope_start[factor] if structured else stride
                    start[variable + 1] += 1
                    stride *= 1 if structured else self.sizes[variable]
        return arrays[0][:-1], arrays[1], arrays[2]
