"""Finding violated triangle inequalities by local search. `triangles` says how they are written."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_float, p_int, p_uchar
from cython import longlong as i64
from cython import ulonglong as u64
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.semidefinite.products import fill_gram, new_singles, singles
from cython.cimports.mapsolve.kernels.vectors import wide_void

# The share of searches that start from a side of a known triangle, where violated ones cluster.
FROM_KNOWN = cython.declare(cython.double, 0.5)
FLAGS_PER_TRIANGLE = cython.declare(i64, 16)  # So that a new triangle is mistaken for an old one 6% of the time.


@final
@cclass
class Separation(Kernel):
    """Each search completes a pair of corners with the best third, then replaces the worse of the pair."""

    count: i64
    stride: i64
    gram: p_float
    scores: p_float
    known: p_int
    known_count: i64
    seen: p_uchar
    seen_count: i64
    salt: u64

    def __init__(self, vectors: Any, count: i64, known: Any, seed: int, stop: Stop | None = None) -> None:
        """`vectors` has a multiple of 16 rows, which are zero after the first `count`. That is below 2^14."""
        Kernel.__init__(self, stop, seed)
        self.count, self.stride, self.known_count, self.salt = count, len(vectors), len(known), self.random_state
        self.gram, self.scores = new_singles(self, self.stride * self.stride), new_singles(self, self.stride)
        self.known = self.small_ints(known.reshape(-1))
        rank: i64 = vectors.shape[1]
        rows, transposed = singles(self, vectors), new_singles(self, self.stride * rank)
        with nogil:
            fill_gram(self.gram, self.stride, rows, transposed, count, rank, True)

    def violated(self, searches: i64, least: float) -> tuple[Any, Any]:
        """New triangles that are violated by more than `least`, and by how much."""
        row_array, violation_array = np.empty((searches, 3), np.int32), np.empty(searches)
        rows, violations = self.small_ints(row_array.reshape(-1)), self.floats(violation_array)
        self.seen_count = FLAGS_PER_TRIANGLE * (self.known_count + searches)
        self.seen = self.new_flags(self.seen_count)
        found: i64 = 0
        with nogil:
            for row in range(self.known_count):
                self.is_new(self.known + 3 * row)
            for _ in range(searches):
                corners = rows + 3 * found
                violations[found] = self.search(corners)
                found += violations[found] > least and self.is_new(corners)
                if self.stopped():
                    break
        return row_array[:found], violation_array[:found]

    @cfunc
    @nogil
    @exceptval(check=False)
    def search(self, corners: p_int) -> float:
        """Write a triangle to `corners`, and return its violation."""
        if self.known_count and self.uniform() < FROM_KNOWN:
            source, side = self.known + 3 * self.below(self.known_count), self.below(3)
            corners[0], corners[1] = source[side], source[(side + 1) % 3]
        else:
            corners[0], corners[1] = self.below(2 * self.count), self.below(2 * self.count)
        complete(self, corners)
        corners[1 if self.product(corners, 1, 2) > self.product(corners, 0, 2) else 0] = corners[2]
        complete(self, corners)
        return -1 - self.product(corners, 0, 1) - self.product(corners, 1, 2) - self.product(corners, 0, 2)

    @cfunc
    @nogil
    @exceptval(check=False)
    def product(self, corners: p_int, first: i64, second: i64) -> float:
        sign = 1 - 2 * ((corners[first] ^ corners[second]) & 1)
        return sign * self.gram[(corners[first] >> 1) * self.stride + (corners[second] >> 1)]

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_new(self, corners: p_int) -> bint:
        """Note the triangle by a hash that ignores order and a flip of all signs. A collision only loses it."""
        flip = min(corners[0], corners[1], corners[2]) & 1
        code: u64 = 0
        for side in range(3):
            mixed: u64 = ((corners[side] ^ flip) + self.salt) * cython.cast(u64, 0x2545F4914F6CDD1D)
            code += mixed * (mixed >> 29)
        slot: u64 = (code >> 32) * self.seen_count >> 32
        was_seen, self.seen[slot] = self.seen[slot], True
        return not was_seen


@cfunc
@nogil
@exceptval(check=False)
def complete(separation: Separation, corners: p_int) -> wide_void:
    """Set the third corner to the signed spin that opposes the first two most."""
    scores, stride = separation.scores, separation.stride
    first, second = separation.gram + (corners[0] >> 1) * stride, separation.gram + (corners[1] >> 1) * stride
    sign: cython.float = 1 - 2 * ((corners[0] ^ corners[1]) & 1)
    for spin in range(stride):
        scores[spin] = first[spin] + sign * second[spin]
    scores[corners[0] >> 1] = scores[corners[1] >> 1] = 0
    best: cython.int = 0  # A score above 14 bits of its spin, since a maximum of integers vectorises.
    index: cython.int
    for index in range(cython.cast(cython.int, stride)):
        best = max(best, cython.cast(cython.int, abs(scores[index]) * 8192) << 14 | index)
    chosen: i64 = min(best & 16383, separation.count - 1)  # Padding wins only if nothing scores.
    corners[2] = 2 * chosen + ((scores[chosen] > 0) ^ (corners[0] & 1))
