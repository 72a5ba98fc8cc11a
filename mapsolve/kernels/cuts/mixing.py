"""The mixing method (Wang, Chang and Kolter 2017) for the semidefinite relaxation of a quadratic form in spins."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_float, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import sqrt
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.vectors import LANES, NO_LANES, lanes, p_lanes, wide_void

RANK = 16  # The loops below spell it out, so that the compiler keeps a vector in registers.


@final
@cclass
class Mixing(Kernel):
    """Each spin is a unit vector of `RANK` single-precision numbers. Bounds never rest on their accuracy."""

    count: i64
    row_start: p_i64
    columns: p_int
    couplings: p_float
    vectors: p_float

    def __init__(self, matrix: Any, vectors: Any) -> None:
        Kernel.__init__(self)
        self.count = count = len(matrix)
        dense = self.floats(matrix.reshape(-1))
        self.vectors = cython.cast(p_float, self.small_ints(vectors.reshape(count * RANK).view(np.int32)))
        self.row_start, self.columns = self.new_ints(count + 1), self.small_ints(np.empty(count * count, np.int32))
        self.couplings = cython.cast(p_float, self.small_ints(np.empty(count * count, np.int32)))
        used: i64 = 0
        with nogil:
            for row in range(self.count):
                for column in range(self.count):
                    self.columns[used], self.couplings[used] = column, dense[row * self.count + column]
                    used += dense[row * self.count + column] != 0
                self.row_start[row + 1] = used

    def mix(self, sweeps: i64) -> Any:
        """Turn each vector towards the pull of its neighbours, `sweeps` times; returns the last pulls' lengths."""
        array = np.empty(self.count)
        lengths: p_double = self.floats(array)
        with nogil:
            for _ in range(sweeps):
                for row in range(self.count):
                    lengths[row] = self.turn(row)
        return array

    @cfunc
    @nogil
    @exceptval(check=False)
    def turn(self, row: i64) -> float:
        pull = cython.declare(cython.float[16])
        gather(self, row, pull)
        square = 0.0
        for axis in range(16):
            square += cython.cast(cython.double, pull[axis]) * pull[axis]
        length: float = sqrt(square)
        if length > 1e-30:
            for axis in range(16):
                self.vectors[16 * row + axis] = pull[axis] / length
        return length


@cfunc
@nogil
@exceptval(check=False)
def gather(mixing: Mixing, row: i64, result: p_float) -> wide_void:
    """The sum of the row's neighbours, each weighted by its coupling."""
    pull = cython.declare(lanes[16])
    for part in range(16 // LANES):
        pull[part] = NO_LANES
    for slot in range(mixing.row_start[row], mixing.row_start[row + 1]):
        other = cython.cast(p_lanes, mixing.vectors + 16 * mixing.columns[slot])
        for part in range(16 // LANES):
            pull[part] += other[part] * mixing.couplings[slot]
    for part in range(16 // LANES):
        cython.cast(p_lanes, result)[part] = pull[part]
