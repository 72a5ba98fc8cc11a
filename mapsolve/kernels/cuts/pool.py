"""The cycle inequalities of a program's next round: those still in use, and new ones, each once."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython import ulonglong as u64
from cython.cimports.mapsolve.kernels.base import IntList, Kernel

GOLDEN = cython.declare(u64, 0x9E3779B97F4A7C15)


@final
@cclass
class CyclePool(Kernel):
    """Cycles are told apart by a hash of their terms; a collision only loses a row. `room` is the most to be added."""

    agreement: p_double
    hashes: p_i64
    mask: i64
    starts: IntList
    terms: IntList

    def __init__(self, agreement: Any, room: i64) -> None:
        Kernel.__init__(self)
        self.agreement = self.floats(agreement)
        self.mask = (2 << int(room).bit_length()) - 1
        self.hashes = self.new_ints(self.mask + 1)
        self.starts, self.terms = IntList(), IntList()
        self.starts.append(0)

    def arrays(self) -> tuple[Any, Any]:
        return self.starts.to_array(), self.terms.to_array()

    def add(self, cycles: Any, multiplier_array: Any, most_slack: float) -> Any:
        """Add the new ones that have a multiplier or less slack than this, and return their multipliers."""
        start, terms, multipliers = self.ints(cycles.start), self.ints(cycles.terms), self.floats(multiplier_array)
        count: i64 = len(multiplier_array)
        array = np.empty(count)
        kept = self.floats(array)
        added: i64 = 0
        with nogil:
            for cycle in range(count):
                first, length = terms + start[cycle], start[cycle + 1] - start[cycle]
                if (multipliers[cycle] > 0 or self.slack(first, length) < most_slack) and self.insert(first, length):
                    kept[added] = multipliers[cycle]
                    added += 1
        return array[:added]

    def add_triangles(self, triangles: Any, most_slack: float) -> None:
        """Each row of three edges has four inequalities, of which at most one has a negative slack."""
        edges, terms = self.ints(triangles.ravel()), self.new_ints(3)
        count: i64 = len(triangles)
        with nogil:
            for triangle in range(count):
                for kind in range(4):
                    for side in range(3):
                        terms[side] = 2 * edges[3 * triangle + side] + (kind == 3 or kind == side)
                    if self.slack(terms, 3) < most_slack:
                        self.insert(terms, 3)
                        break

    @cfunc
    @nogil
    @exceptval(check=False)
    def slack(self, terms: p_i64, length: i64) -> float:
        slack: float = length - 2
        for slot in range(length):
            slack -= (1 - 2 * (terms[slot] & 1)) * self.agreement[terms[slot] >> 1]
        return slack

    @cfunc
    @nogil
    @exceptval(check=False)
    def insert(self, terms: p_i64, length: i64) -> bint:
        total: u64 = 0
        for slot in range(length):
            mixed: u64 = cython.cast(u64, terms[slot] + 1) * GOLDEN
            mixed ^= mixed >> 29
            total += mixed * mixed
        key: i64 = cython.cast(i64, total >> 1) | 1
        place: i64 = (key >> 24) & self.mask
        while self.hashes[place]:
            if self.hashes[place] == key:
                return False
            place = (place + 1) & self.mask
        self.hashes[place] = key
        for slot in range(length):
            self.terms.append(terms[slot])
        self.starts.append(self.terms.count)
        return True
