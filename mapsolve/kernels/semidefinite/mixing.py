"""The mixing method (Wang, Chang and Kolter 2017) for the semidefinite relaxation of a quadratic form in spins."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_float
from cython import longlong as i64
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.semidefinite.products import add_product, fill_gram, moments, new_singles, singles
from cython.cimports.mapsolve.kernels.semidefinite.triangles import Triangles
from cython.cimports.mapsolve.kernels.vectors import LANES, p_lanes, wide_void

# Keeps divisors from zero, and unused axes from decaying into subnormal numbers, which are slow.
TINY = cython.declare(cython.float, 1e-10)
LEAST_GAIN = cython.declare(cython.double, 1e-9)  # Of a flip, so that rounding cannot make flips go round in circles.


@final
@cclass
class Mixing(Kernel):
    """Each spin is a unit vector of single-precision numbers. Bounds never rest on their accuracy.

    The symmetric `matrix` has a zero diagonal and entries of about 1 at most. `vectors` is the caller's array, with
    multiples of 16 rows and columns; rows past the matrix's are zero. `couplings` is the matrix's lower triangle,
    and `weights` is that plus the latest forces of the triangles.
    """

    count: i64
    stride: i64
    rank: i64
    matrix: p_double
    couplings: p_float
    weights: p_float
    gram: p_float
    vectors: p_float
    scratch: p_float
    pulls: p_float
    lengths: p_double
    agreement: float

    def __init__(self, matrix: Any, vectors: Any, stop: Stop | None = None) -> None:
        Kernel.__init__(self, stop)
        self.count, self.stride, self.rank = len(matrix), len(vectors), vectors.shape[1]
        self.matrix, self.vectors = self.floats(matrix.reshape(self.count * self.count)), singles(self, vectors)
        self.weights = self.couplings = new_singles(self, self.stride * self.stride)
        self.scratch, self.pulls = new_singles(self, self.stride * self.rank), new_singles(self, 4 * self.rank)
        self.lengths = self.new_floats(self.count)
        with nogil:
            for row in range(self.count):
                source, target = self.matrix + row * self.count, self.couplings + row * self.stride
                for column in range(row):
                    target[column] = source[column]

    def mix(self, sweeps: i64, overshoot: cython.float, keep: cython.bint) -> Any:
        """Turn each vector towards its pull under the present weights, and return the lengths of the last pulls.

        Unless told to `keep` the result, it works on a copy.
        """
        array = np.zeros(self.count)
        self.lengths, vectors = self.floats(array), self.vectors if keep else self.scratch
        with nogil:
            memcpy(self.scratch, self.vectors, 4 * self.stride * self.rank)
            for _ in range(sweeps):
                if not self.stopped():
                    sweep(self, vectors, overshoot, self.pulls, 0)
        return array

    def obey(self, triangles: Triangles, sweeps: i64, pace: Any) -> tuple[float, Any]:
        """Alternate steps of the multipliers and sweeps. Returns the Lagrangian's value, and the pulls' lengths."""
        overshoot: cython.float = pace.overshoot
        damping: cython.float = pace.damping
        multiplier_step: cython.float = pace.multiplier_step
        if not self.gram:
            self.gram = new_singles(self, 2 * self.stride * self.stride)
            self.weights = self.gram + self.stride * self.stride
        array, paid = np.zeros(self.count), 0.0
        self.lengths = self.floats(array)
        with nogil:
            for _ in range(sweeps):
                if not self.stopped():
                    fill_gram(self.gram, self.stride, self.vectors, self.scratch, self.count, self.rank, False)
                    for row in range(self.count):
                        memcpy(self.weights + row * self.stride, self.couplings + row * self.stride, 4 * row)
                    paid = triangles.push(self.gram, self.weights, multiplier_step)
                    sweep(self, self.vectors, overshoot, triangles.stiffness, damping)
        return paid + self.agreement / 2, array

    def climb(self, spin_array: Any) -> float:
        """Flip spins, which are 1 or -1, while that gains. Returns the form's value."""
        held: Kernel = Kernel()
        spins, fields, value = held.floats(spin_array), held.new_floats(self.count), 0.0
        flipped = True
        with nogil:
            for row in range(self.count):
                add_row(fields, self.matrix + row * self.count, spins[row], self.count)
            while flipped and not self.stopped():
                flipped, value = False, 0.0
                for row in range(self.count):
                    value += spins[row] * fields[row] / 2
                    if spins[row] * fields[row] < -LEAST_GAIN:
                        spins[row], flipped = -spins[row], True
                        add_row(fields, self.matrix + row * self.count, 2 * spins[row], self.count)
        return value


@cfunc
@nogil
@exceptval(check=False)
def add_row(total: p_double, row: p_double, weight: float, count: i64) -> wide_void:
    for column in range(count):
        total[column] += weight * row[column]


@cfunc
@nogil
@exceptval(check=False)
def sweep(
    mixing: Mixing, vectors: p_float, overshoot: cython.float, stiffness: p_float, damping: cython.float
) -> wide_void:
    """Turn each vector in turn. Four at a time share one pass over the others."""
    count, stride, rank, weights = mixing.count, mixing.stride, mixing.rank, mixing.weights
    mixing.agreement = 0
    for block in range(0, count, 4):
        after: i64 = min(block + 4, count)
        memset(mixing.pulls, 0, 16 * rank)
        add_product(mixing.pulls, weights + block * stride, stride, 1, vectors, block, rank)
        below = weights + after * stride + block
        add_product(mixing.pulls, below, 1, stride, vectors + after * rank, count - after, rank)
        for row in range(block, after):
            pull = mixing.pulls + (row - block) * rank
            for other in range(block, block + 4):
                weight: cython.float = weights[max(row, other) * stride + min(row, other)]
                for part in range(rank // LANES):
                    cython.cast(p_lanes, pull)[part] += cython.cast(p_lanes, vectors + other * rank)[part] * weight
            turn(mixing, row, vectors + row * rank, pull, overshoot, damping * stiffness[row] if damping else 0)


@cfunc
@nogil
@exceptval(check=False)
def turn(
    mixing: Mixing, row: i64, vector: p_float, pull: p_float, overshoot: cython.float, drag: cython.float
) -> cython.void:
    """Step along the sphere towards the pull: all the way if `overshoot` is 1, there is no `drag` and it is near."""
    products = cython.declare(cython.float[3])
    moments(vector, pull, mixing.rank, products)
    length: cython.float = sqrt(products[2])
    mixing.lengths[row] = length
    mixing.agreement += products[1]
    step: cython.float = overshoot / (length + drag + TINY)
    kept: cython.float = 1 - step * products[1] / products[0]
    scale: cython.float = 1 / sqrt(kept * kept * products[0] + step * (2 * kept * products[1] + step * products[2]))
    kept, step = kept * scale, step * scale
    own, towards = cython.cast(p_lanes, vector), cython.cast(p_lanes, pull)
    for part in range(mixing.rank // LANES):
        own[part] = own[part] * kept + towards[part] * step + TINY
