"""A test for positive definiteness that rounding cannot fool, and that the stop flag can interrupt."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.math import sqrt
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.vectors import DOUBLE_LANES, double_lanes, p_double_lanes, wide_void

UNIT_ROUNDOFF = cython.declare(cython.double, 2.0**-53)


@final
@cclass
class Cholesky(Kernel):
    """Factorises matrices of up to `most_rows` rows as U'U. U lies in strips of 8 columns, each row after row.

    The computed factor is exact for a matrix that differs by at most (n + 2) roundoffs of sqrt(A[i, i] A[j, j]) in each
    entry. So if the factorisation ends with each diagonal entry shrunk by n (n + 3) roundoffs, the matrix itself is
    positive definite (Rump 2006). Entries are taken to be far from underflow.
    """

    most_rows: i64
    strips: p_double
    inverse_pivots: p_double
    size: i64
    matrix: p_double
    diagonal: p_double
    failed: bint
    work = cython.declare(cython.double, visibility="public")

    def __init__(self, most_rows: i64, stop: Stop | None = None) -> None:
        Kernel.__init__(self, stop)
        self.most_rows = most_rows
        strip_count: i64 = (most_rows + 7) // 8
        self.strips = self.new_floats(32 * strip_count * (strip_count + 1))
        self.inverse_pivots = self.new_floats(8 * strip_count)

    def dominates(self, diagonal: Any, matrix: Any) -> bool:
        """Whether diag(`diagonal`) - `matrix` is shown to be positive definite. Only the lower triangle is read."""
        self.size = len(diagonal)
        if self.size > self.most_rows or matrix.shape != (self.size, self.size):
            raise ValueError("the matrix does not fit")
        held: Kernel = Kernel()
        self.diagonal, self.matrix, self.failed = held.floats(diagonal), held.floats(matrix.reshape(-1)), False
        first: i64 = 0
        with nogil:
            while first < self.size and not self.failed:
                self.load_strip(first)
                factorise_strip(self, first)
                self.failed |= self.stopped()
                first += 8
                self.work += first * (45 + first / 4.5)
        return not self.failed

    @cfunc
    @nogil
    @exceptval(check=False)
    def strip_at(self, column: i64) -> p_double:
        """The top of this column of U. Its entries are 8 apart."""
        return self.strips + 32 * (column >> 3) * ((column >> 3) + 1) + (column & 7)

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_strip(self, first: i64) -> cython.void:
        """Columns past the last are those of an identity matrix."""
        shrink: float = 1 - self.size * (self.size + 3) * UNIT_ROUNDOFF
        for column in range(first, first + 8):
            top, source = self.strip_at(column), self.matrix + column * self.size
            filled: i64 = column if column < self.size else 0
            for row in range(filled):
                top[8 * row] = -source[row]
            for row in range(filled, first + 8):
                top[8 * row] = 0
            top[8 * column] = shrink * (self.diagonal[column] - source[column]) if column < self.size else 1


@cfunc
@nogil
@exceptval(check=False)
def factorise_strip(cholesky: Cholesky, first: i64) -> wide_void:
    """Turn the strip that begins at column `first` into that of U, four rows at a time."""
    strip = cholesky.strip_at(first)
    for block in range(0, first + 8, 4):
        subtract_rows_above(strip, cholesky.strip_at(block), block)
        for row in range(block, block + 4):
            own, column = cython.cast(p_double_lanes, strip + 8 * row), cholesky.strip_at(row)
            for above in range(block, row):
                weight: float = column[8 * above]
                for part in range(8 // DOUBLE_LANES):
                    own[part] -= cython.cast(p_double_lanes, strip + 8 * above)[part] * weight
            if row >= first:
                if not column[8 * row] > 0:
                    cholesky.failed = True
                    return
                cholesky.inverse_pivots[row] = 1 / sqrt(column[8 * row])
            for part in range(8 // DOUBLE_LANES):
                own[part] *= cholesky.inverse_pivots[row]


@cfunc
@nogil
@exceptval(check=False)
def subtract_rows_above(strip: p_double, columns: p_double, block: i64) -> cython.void:
    """From the strip's four rows at `block`, take its earlier rows, weighted by these four `columns` of U."""
    sums = cython.declare(double_lanes[32])
    own = cython.cast(p_double_lanes, strip + 8 * block)
    for index in range(32 // DOUBLE_LANES):
        sums[index] = own[index]
    for above in range(block):
        other = cython.cast(p_double_lanes, strip + 8 * above)
        for row in range(4):
            for part in range(8 // DOUBLE_LANES):
                sums[row * (8 // DOUBLE_LANES) + part] -= other[part] * columns[8 * above + row]
    for index in range(32 // DOUBLE_LANES):
        own[index] = sums[index]
