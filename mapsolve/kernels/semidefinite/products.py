"""Products of single-precision matrices, in tiles of 4 by 16 that stay in vector registers."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cfunc, exceptval, nogil, p_float
from cython import longlong as i64
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.vectors import LANES, NO_LANES, lanes, p_lanes, wide_void


@cfunc
def singles(owner: Kernel, array: Any) -> p_float:
    """As `Kernel.floats`, for a contiguous single-precision array of any shape."""
    if array.dtype != np.float32 or not array.flags.c_contiguous:
        raise TypeError("a contiguous single-precision array is needed")
    return cython.cast(p_float, owner.small_ints(array.reshape(-1).view(np.int32)))


@cfunc
def new_singles(owner: Kernel, count: i64) -> p_float:
    """Zeros that begin on a cache line, as a vector that straddles two takes twice as long to load."""
    address = cython.cast(cython.size_t, owner.new_small_ints(count + 16))
    return cython.cast(p_float, (address + 63) >> 6 << 6)


@cfunc
@nogil
@exceptval(check=False)
def add_product(
    sums: p_float, weights: p_float, row_step: i64, step: i64, rows: p_float, count: i64, width: i64
) -> wide_void:
    """To each row r of four in `sums`, add each row k of `count` in `rows` times `weights[r * row_step + k * step]`.

    Both have `width` columns, a multiple of 16.
    """
    for column in range(0, width, 16):
        multiply_tile(sums + column, weights, row_step, step, rows + column, count, width, True)


@cfunc
@nogil
@exceptval(check=False)
def fill_gram(
    gram: p_float, stride: i64, vectors: p_float, transposed: p_float, count: i64, rank: i64, whole: bint
) -> wide_void:
    """The inner products of `count` vectors: the `whole` matrix, or at least its lower triangle.

    `gram` and `vectors` have `stride` rows, a multiple of 16. `transposed` is room for a copy of the vectors.
    """
    for row in range(0, count, 4):
        for axis in range(rank):
            for each in range(row, row + 4):
                transposed[axis * stride + each] = vectors[each * rank + axis]
    for row in range(0, count, 4):
        for column in range(0, count if whole else row + 4, 16):
            tile = gram + row * stride + column
            multiply_tile(tile, vectors + row * rank, rank, 1, transposed + column, rank, stride, False)


@cfunc
@nogil
@exceptval(check=False)
def moments(first: p_float, second: p_float, length: i64, result: p_float) -> wide_void:
    """The inner products first . first, first . second and second . second. The length is a multiple of 16."""
    sums = cython.declare(lanes[3])
    for index in range(3):
        sums[index] = NO_LANES
    left, right = cython.cast(p_lanes, first), cython.cast(p_lanes, second)
    for part in range(length // LANES):
        sums[0] += left[part] * left[part]
        sums[1] += left[part] * right[part]
        sums[2] += right[part] * right[part]
    for index in range(3):
        total: cython.float = 0
        for lane in range(LANES):
            total += cython.cast(p_float, sums)[index * LANES + lane]
        result[index] = total


@cfunc
@cython.inline
@nogil
@exceptval(check=False)
def multiply_tile(
    tile: p_float, weights: p_float, row_step: i64, step: i64, rows: p_float, count: i64, width: i64, adds: bint
) -> cython.void:
    sums = cython.declare(lanes[64])
    parts: i64 = 16 // LANES
    for row in range(4):
        for part in range(parts):
            sums[row * parts + part] = NO_LANES
            if adds:
                sums[row * parts + part] = cython.cast(p_lanes, tile + row * width)[part]
    for _ in range(count):
        for row in range(4):
            for part in range(parts):
                sums[row * parts + part] += cython.cast(p_lanes, rows)[part] * weights[row * row_step]
        rows += width
        weights += step
    for row in range(4):
        for part in range(parts):
            cython.cast(p_lanes, tile + row * width)[part] = sums[row * parts + part]
