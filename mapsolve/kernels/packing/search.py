"""Depth-first search for a heaviest packing on bit sets, bounded by colouring with split weights (Tavares 2016).

A colour is a set of mutual rivals with a weight. If the colours that hold an item weigh at least its gain, for every
item of a set, then no packing within that set gains more than all colours weigh. Gains are whole, so sums are exact.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython import p_ulonglong as p_u64
from cython import ulonglong as u64
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.bits import lowest_bit

ONE = cython.declare(cython.const[u64], 1)
UNLIMITED = cython.declare(cython.const[i64], 1 << 62)


@final
@cclass
class Search(Kernel):
    """Searches the packings of a `RivalGraph` whose last item is one of the `roots`, which rise.

    Invariant: the items `taken` up to `depth` gain `totals[depth]`, and `gains` is what any other would add to them.
    A packing that is still to be seen, and beats `target`, consists of those taken up to some level, one of that
    level's `branches`, and more of its `candidates`.
    """

    count: i64
    words: i64
    rivals: p_u64
    gains: p_i64
    slot_start: p_i64
    slot_clash: p_i64
    clash_start: p_i64
    clash_items: p_i64
    clash_costs: p_i64
    room: p_i64

    depth: i64
    taken: p_i64
    totals: p_i64
    candidates: p_u64
    branches: p_u64
    branch_counts: p_i64
    branches_done: p_i64
    opened_at: p_double

    uncovered: p_i64
    joinable: p_u64
    members: p_int

    target: i64
    step: i64
    best_items: p_i64
    best_count: i64
    best_total = cython.declare(i64, visibility="readonly")
    work = cython.declare(cython.double, visibility="readonly")

    def __init__(self, graph: Any, roots: Any, stop: Stop | None = None) -> None:
        Kernel.__init__(self, stop)
        count = self.count = len(graph.gains)
        self.words = graph.rival_bits.shape[1]
        self.rivals = cython.cast(p_u64, self.ints(graph.rival_bits.view(np.int64).reshape(-1)))
        self.gains, self.room = self.ints(graph.gains.copy()), self.ints(graph.clashes.limits.copy())
        self.clash_start, self.clash_items = self.ints(graph.clashes.start), self.ints(graph.clashes.items)
        self.clash_costs = self.ints(graph.clash_costs)
        slot_start, slot_clash = graph.clashes.by_item(count)
        self.slot_start, self.slot_clash = self.ints(slot_start), self.ints(slot_clash)
        levels: i64 = count + 1
        self.taken, self.totals, self.best_items = self.new_ints(levels), self.new_ints(levels), self.new_ints(levels)
        self.branch_counts, self.branches_done = self.new_ints(levels), self.new_ints(levels)
        self.candidates = cython.cast(p_u64, self.new_ints(levels * self.words))
        self.branches = cython.cast(p_u64, self.new_ints(levels * self.words))
        self.joinable = cython.cast(p_u64, self.new_ints(levels * self.words))
        self.opened_at = self.new_floats(levels)
        self.uncovered, self.members = self.new_ints(count), self.new_small_ints(count)
        item: i64
        for item in range(count):
            self.candidates[item >> 6] |= ONE << (item & 63)
        for item in roots.tolist():
            self.branches[item >> 6] |= ONE << (item & 63)
        self.branch_counts[0], self.target = len(roots), -1

    def prefix_bounds(self) -> Any:
        """For each item, the most that a packing of it and earlier items can gain. Only before the first `run`."""

        array = np.zeros(self.count, np.int64)
        bounds, pending = self.ints(array), self.branches + self.words
        with nogil:
            self.load(self.candidates, pending)
            self.colour(pending, UNLIMITED, bounds)
        return np.maximum.accumulate(array)

    def run(self, target: i64, step: i64, work: float) -> Any:
        """Search on for packings that gain over `target`, each `step` more than the last. Returns the best, or None."""
        self.target, self.step, self.best_count = max(self.target, target), step, -1
        work += self.work
        with nogil:
            while self.depth >= 0 and self.work < work and not self.stopped():
                self.advance()
        return None if self.best_count < 0 else np.array([self.best_items[at] for at in range(self.best_count)], int)

    @property
    def last_root(self) -> int:
        """The last item that a packing which is still to be seen can have, or -1."""
        return self.taken[0] if self.depth > 0 else last_item(self.branches, self.words)

    @property
    def projected_work(self) -> float:
        """The most that any open subtree needs in all, if each of its nodes has children of one size."""
        done, most = 0.0, 0.0
        for level in range(self.depth, -1, -1):
            done = (self.branches_done[level] - (level < self.depth) + done) / max(1, self.branch_counts[level])
            if done:
                most = max(most, (self.work - self.opened_at[level]) / done)
        return most

    @cfunc
    @nogil
    @exceptval(check=False)
    def advance(self) -> cython.void:
        """Take the deepest level's last branch, or leave that level if it has none."""
        words, depth = self.words, self.depth
        candidates, branches = self.candidates + depth * words, self.branches + depth * words
        item = last_item(branches, words)
        if item < 0:
            self.depth -= 1
            if depth:
                self.count_in(self.taken[depth - 1], -1)
            return
        branches[item >> 6] ^= ONE << (item & 63)
        candidates[item >> 6] ^= ONE << (item & 63)
        if not depth:  # Later items belong to other roots.
            candidates[item >> 6] &= (ONE << (item & 63)) - 1
            memset(candidates + (item >> 6) + 1, 0, 8 * (words - (item >> 6) - 1))
        for word in range(words):
            candidates[words + word] = candidates[word] & ~self.rivals[item * words + word]
        self.branches_done[depth] += 1
        self.taken[depth], self.totals[depth + 1], self.depth = item, self.totals[depth] + self.gains[item], depth + 1
        self.count_in(item, 1)
        self.open_level()

    @cfunc
    @nogil
    @exceptval(check=False)
    def open_level(self) -> cython.void:
        """The branches are the candidates that colours within the gap to the target leave uncovered."""
        depth, total = self.depth, self.totals[self.depth]
        if total > self.target:
            memcpy(self.best_items, self.taken, 8 * depth)
            self.best_count, self.best_total, self.target = depth, total, total + self.step
        branches = self.branches + depth * self.words
        count = self.load(self.candidates + depth * self.words, branches)
        self.branch_counts[depth] = count - self.colour(branches, self.target - total, cython.NULL)
        self.branches_done[depth], self.opened_at[depth] = 0, self.work

    @cfunc
    @nogil
    @exceptval(check=False)
    def count_in(self, item: i64, change: i64) -> cython.void:
        """Take an item (1), or put it back (-1). While a clash has no room, each of its items gains its cost less."""
        for slot in range(self.slot_start[item], self.slot_start[item + 1]):
            clash = self.slot_clash[slot]
            self.room[clash] -= change
            if self.room[clash] == (change < 0):
                for place in range(self.clash_start[clash], self.clash_start[clash + 1]):
                    self.gains[self.clash_items[place]] -= change * self.clash_costs[clash]
        self.work += 20 + 6 * (self.slot_start[item + 1] - self.slot_start[item])

    @cfunc
    @nogil
    @exceptval(check=False)
    def load(self, candidates: p_u64, pending: p_u64) -> i64:
        """Drop the candidates that gain nothing, copy the others to `pending` with their gains, and count them."""
        count: i64 = 0
        for word in range(self.words):
            bits = candidates[word]
            while bits:
                item: i64 = 64 * word + lowest_bit(bits)
                self.uncovered[item] = self.gains[item]
                candidates[word] ^= cython.cast(u64, self.gains[item] <= 0) << (item & 63)
                count += self.gains[item] > 0
                bits &= bits - 1
            pending[word] = candidates[word]
        self.work += 2 * count + 5 * self.words
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def colour(self, pending: p_u64, budget: i64, covered_at: p_i64) -> i64:
        """Cover `pending` items, earliest first, by colours that weigh `budget` in all. Returns how many left it.

        Each colour weighs what its lightest member lacks. The next one keeps the members before that.
        """
        members, uncovered = self.members, self.uncovered
        spent: i64 = 0
        kept: i64 = 0
        covered: i64 = 0
        while spent < budget:
            size = self.fill_colour(pending, kept)
            if not size:
                break
            weight = budget - spent
            for place in range(size):
                weight = min(weight, uncovered[members[place]])
            spent += weight
            for place in range(size - 1, -1, -1):
                item = members[place]
                uncovered[item] -= weight
                done: bint = not uncovered[item]
                pending[item >> 6] ^= cython.cast(u64, done) << (item & 63)
                kept, covered = place if done else kept, covered + done
                if covered_at:
                    covered_at[item] = spent
        return covered

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def fill_colour(self, pending: p_u64, kept: i64) -> i64:
        """After `kept` members, add the first pending rival of all members while there is one. Returns their number.

        Row k of `joinable` has the common rivals of k members, from the word of the last one on.
        """
        words, size = self.words, kept
        joinable = self.joinable + kept * words
        first: i64 = self.members[kept] >> 6 if kept else 0
        for word in range(first, words):
            joinable[word] = joinable[word] & pending[word] if kept else pending[word]
        while first < words:
            if not joinable[first]:
                first += 1
                continue
            item: i64 = 64 * first + lowest_bit(joinable[first])
            self.members[size] = item
            size += 1
            rivals = self.rivals + item * words
            for word in range(first, words):
                joinable[words + word] = joinable[word] & rivals[word]
            joinable += words
        self.work += 10 + size + (size - kept) * (4 + words // 2)
        return size


@cfunc
@inline
@nogil
@exceptval(check=False)
def last_item(items: p_u64, words: i64) -> i64:
    for word in range(words - 1, -1, -1):
        bits = items[word]
        if bits:
            while bits & (bits - 1):
                bits &= bits - 1
            return 64 * word + lowest_bit(bits)
    return -1
