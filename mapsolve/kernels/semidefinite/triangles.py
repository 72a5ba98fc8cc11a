"""Triangle inequalities as terms of an augmented Lagrangian.

Of three signed spins two are equal, so the products of their three pairs add up to at least -1. A triangle is a row
of three corners, and a corner is 2 * spin, plus 1 if its sign is negative.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_float, p_int
from cython import longlong as i64
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.semidefinite.products import new_singles, singles


@final
@cclass
class Triangles(Kernel):
    """Invariant: none of the `rows` has a spin twice, and `multipliers` and `forces` are at least 0.

    A force is a multiplier plus the penalty on its triangle's violation: what the vectors last had to obey.
    A spin's `stiffness` is the sum of its triangles' penalties.
    """

    def __init__(self, rows: Any, multipliers: Any, spin_penalties: Any, stride: i64) -> None:
        """Drops the triangles that have a spin twice. The others' penalty is the harmonic mean of their spins'.

        `stride` is the length of a row in the matrices that `push` gets.
        """
        Kernel.__init__(self)
        given: i64 = len(multipliers)
        self.rows, self.forces = np.empty((given, 3), np.int32), np.zeros(given, np.float32)
        self.corners, self.force = self.small_ints(self.rows.reshape(-1)), singles(self, self.forces)
        self.entries, self.signs = self.new_small_ints(3 * given), new_singles(self, 5 * given + stride)
        self.multipliers, self.penalties = self.signs + 3 * given, self.signs + 4 * given
        self.stiffness = self.signs + 5 * given
        source, known = self.small_ints(rows.reshape(3 * given)), singles(self, multipliers)
        inverses = self.floats(1 / spin_penalties)
        with nogil:
            for index in range(given):
                corners, row = source + 3 * index, self.count
                first, second, third = corners[0] >> 1, corners[1] >> 1, corners[2] >> 1
                if first == second or second == third or third == first:
                    continue
                self.multipliers[row] = known[index]
                self.penalties[row] = 3 / (inverses[first] + inverses[second] + inverses[third])
                for side in range(3):
                    self.corners[3 * row + side] = corners[side]
                    self.entries[3 * row + side] = side_entry(corners, side, stride)
                    self.signs[3 * row + side] = 1 - 2 * ((corners[side] ^ corners[(side + 1) % 3]) & 1)
                    self.stiffness[corners[side] >> 1] += self.penalties[row]
                self.count += 1
        self.rows, self.forces = self.rows[: self.count], self.forces[: self.count]

    def busy(self, least: cython.float) -> tuple[Any, Any]:
        """The triangles whose multipliers exceed `least` times their penalties, and those multipliers."""
        row_array, multiplier_array = np.empty_like(self.rows), np.empty_like(self.forces)
        corners, multipliers = self.small_ints(row_array.reshape(-1)), singles(self, multiplier_array)
        kept: i64 = 0
        for row in range(self.count):
            for side in range(3):
                corners[3 * kept + side] = self.corners[3 * row + side]
            multipliers[kept] = self.multipliers[row]
            kept += self.multipliers[row] > least * self.penalties[row]
        return row_array[:kept], multiplier_array[:kept]

    def add_forces(self, matrix: Any) -> float:
        """Add each triangle times its force to the lower half of a double-precision matrix; return the forces' sum."""
        size: i64 = len(matrix)
        entries, paid = self.floats(matrix.reshape(size * size)), 0.0
        with nogil:
            for row in range(self.count):
                paid += self.force[row]
                for side in range(3):
                    entry = side_entry(self.corners + 3 * row, side, size)
                    entries[entry] += self.signs[3 * row + side] * self.force[row]
        return paid

    @cfunc
    @nogil
    @exceptval(check=False)
    def push(self, gram: p_float, weights: p_float, pace: cython.float) -> float:
        """Add the forces at these inner products to `weights`, and move the multipliers towards them by `pace`.

        Only the lower half of either matrix counts. Returns the forces' sum.
        """
        paid = 0.0
        entries, signs, forces, multipliers = self.entries, self.signs, self.force, self.multipliers
        for row in range(self.count):
            slack: cython.float = 1
            for side in range(3):
                slack += signs[3 * row + side] * gram[entries[3 * row + side]]
            forces[row] = multipliers[row] - self.penalties[row] * slack
        zero: cython.float = 0
        for row in range(self.count):
            forces[row] = max(zero, forces[row])
            multipliers[row] += pace * (forces[row] - multipliers[row])
        for row in range(self.count):
            force = forces[row]
            paid += force
            for side in range(3):
                weights[entries[3 * row + side]] += signs[3 * row + side] * force
        return paid


@cfunc
@cython.inline
@nogil
@exceptval(check=False)
def side_entry(corners: p_int, side: i64, stride: i64) -> i64:
    """Where the pair of this corner and the next lies in the lower half of a matrix."""
    first, second = corners[side] >> 1, corners[(side + 1) % 3] >> 1
    return max(first, second) * stride + min(first, second)
