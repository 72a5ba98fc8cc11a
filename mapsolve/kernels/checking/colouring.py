"""A search for a heaviest set of items, in whole numbers.

A colour is a set of mutual rivals, with a weight. If the colours that hold an item weigh at least its gain, for every
item of a set, then no choice from that set gains more than all colours weigh.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, final, inline
from cython import longlong as i64
from cython import ulonglong as u64
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.mapsolve.kernels.bits import lowest_bit

ONE = cython.declare(cython.const[u64], 1)
UNLIMITED = cython.declare(cython.const[i64], 1 << 62)


@final
@cclass
class Colouring:
    """Invariant: `gains` is what each item would add to those taken, of which a nogood has room for `room` more.

    Sets of items are rows of bits. Row `depth` of `candidates` has the items that may still join those taken, and that
    of `pending` has those among them that no colours cover, of which any set that beats `best` needs one.
    """

    gains: i64[::1]
    rivals: u64[:, ::1]
    nogood_start: i64[::1]
    nogood_items: i64[::1]
    costs: i64[::1]
    room: i64[::1]
    use_start: i64[::1]
    uses: i64[::1]
    candidates: u64[:, ::1]
    pending: u64[:, ::1]
    joinable: u64[:, ::1]
    uncovered: i64[::1]
    covered_at: i64[::1]
    members: i64[::1]
    words: i64
    best: i64
    work: i64

    def __init__(self, gains: Any, rivals: Any, start: Any, items: Any, costs: Any, use_start: Any, uses: Any) -> None:
        self.gains, self.rivals, self.words = gains, rivals, rivals.shape[1]
        self.nogood_start, self.nogood_items, self.costs, self.room = start, items, costs, np.diff(start) - 1
        self.use_start, self.uses = use_start, uses
        self.candidates, self.pending, self.joinable = np.zeros((3, len(gains) + 2, self.words), np.uint64)
        self.uncovered, self.covered_at, self.members = np.zeros((3, len(gains) + 1), np.int64)

    def search(self, target: i64, unsearched: i64, work: i64) -> int:
        """A bound, no lower than the target. The sets are searched by their last item, from the end, until only so many
        items are left or the work has run out. Colours bound the sets of those that are left."""
        last: i64 = len(self.gains) - 1
        for item in range(last + 1):
            self.candidates[0, item >> 6] |= ONE << (item & 63)
        self.colour(0, UNLIMITED)
        prefix_bounds = np.maximum.accumulate(self.covered_at)
        self.best, self.work = target, work
        while last >= unsearched and self.search_with(last):
            last -= 1
        return max(self.best, int(prefix_bounds[last]) if last >= 0 else 0)

    @cfunc
    def search_with(self, root: i64) -> cython.bint:
        """Whether all sets with this last item were searched."""
        taken = cython.declare(i64[::1], np.zeros(len(self.gains) + 1, np.int64))
        totals = cython.declare(i64[::1], np.zeros(len(self.gains) + 2, np.int64))
        self.pending[0, :] = 0
        self.pending[0, root >> 6] = ONE << (root & 63)
        depth: i64 = 0
        while self.work >= 0:
            item = self.take_last(depth)
            if item < 0 and not depth:
                return True
            if item < 0:
                depth -= 1
                self.count_in(taken[depth], -1)
                continue
            for word in range(self.words):
                self.candidates[depth + 1, word] = self.candidates[depth, word] & ~self.rivals[item, word]
            taken[depth], totals[depth + 1], depth = item, totals[depth] + self.gains[item], depth + 1
            self.count_in(item, 1)
            self.best = max(self.best, totals[depth])
            self.colour(depth, self.best - totals[depth])
            PyErr_CheckSignals()
        return False

    @cfunc
    def take_last(self, depth: i64) -> i64:
        """Remove the last pending item from this level, and return it; -1 if there is none."""
        for word in range(self.words - 1, -1, -1):
            bits: u64 = self.pending[depth, word]
            if bits:
                while bits & (bits - 1):
                    bits &= bits - 1
                self.pending[depth, word] &= ~bits
                self.candidates[depth, word] &= ~bits
                return 64 * word + lowest_bit(bits)
        return -1

    @cfunc
    def count_in(self, item: i64, change: i64) -> cython.void:
        """Take an item (1), or put it back (-1). While a nogood has no room, each of its items gains its cost less."""
        for use in range(self.use_start[item], self.use_start[item + 1]):
            nogood = self.uses[use]
            self.room[nogood] -= change
            if self.room[nogood] == (change < 0):
                for slot in range(self.nogood_start[nogood], self.nogood_start[nogood + 1]):
                    self.gains[self.nogood_items[slot]] -= change * self.costs[nogood]
        self.work -= 1 + self.use_start[item + 1] - self.use_start[item]

    @cfunc
    def colour(self, depth: i64, budget: i64) -> cython.void:
        """Drop the candidates that gain nothing, and cover others, earliest first, by colours that weigh `budget`.

        Each colour weighs what its lightest member lacks. The next one keeps the members before that.
        """
        for word in range(self.words):
            bits: u64 = self.candidates[depth, word]
            while bits:
                item: i64 = 64 * word + lowest_bit(bits)
                self.uncovered[item], bits = self.gains[item], bits & (bits - 1)
                self.candidates[depth, word] &= ~(cython.cast(u64, self.gains[item] <= 0) << (item & 63))
            self.pending[depth, word] = self.candidates[depth, word]
        spent: i64 = 0
        kept: i64 = 0
        while spent < budget:
            size = self.fill_colour(depth, kept)
            if not size:
                break
            weight: i64 = budget - spent
            for place in range(size):
                weight = min(weight, self.uncovered[self.members[place]])
            spent, self.work = spent + weight, self.work - size
            for place in range(size - 1, -1, -1):
                item = self.members[place]
                self.uncovered[item], self.covered_at[item] = self.uncovered[item] - weight, spent
                if not self.uncovered[item]:
                    self.pending[depth, item >> 6], kept = self.pending[depth, item >> 6] & ~(ONE << (item & 63)), place

    @cfunc
    @inline
    def fill_colour(self, depth: i64, size: i64) -> i64:
        """After so many members, add the first pending rival of all members while there is one. Returns their number.

        Row k of `joinable` has common rivals of the first k members, from the word of the next one on.
        """
        first: i64 = self.members[size] >> 6 if size else 0
        for word in range(first, self.words):
            self.joinable[size, word] = self.pending[depth, word] & (self.joinable[size, word] if size else ~(ONE - 1))
        while first < self.words:
            if not self.joinable[size, first]:
                first += 1
                continue
            item: i64 = 64 * first + lowest_bit(self.joinable[size, first])
            for word in range(first, self.words):
                self.joinable[size + 1, word] = self.joinable[size, word] & self.rivals[item, word]
            self.members[size], size = item, size + 1
        return size
