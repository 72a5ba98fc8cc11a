"""Tabu search for a heavy packing, in which a move takes an item and drops its rivals (Zhou, Hao and Goëffon 2017)."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_int, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import Kernel, Stop

TOTAL_GAIN = cython.declare(cython.const[cython.int], 1 << 29)  # Gains are scaled to this, so scores fit 32 bits.
BARRED = cython.declare(cython.const[cython.int], -(1 << 30))
LEAST_TENURE = cython.declare(cython.const[i64], 6)  # Moves for which a dropped item stays out, and up to twice more.
# Moves per item without a better packing before a restart. Runs of 1 to 16 times as many are mixed.
PATIENCE = cython.declare(cython.const[cython.double], 2)
# The share of moves that take a random item. Without them, runs on unequal gains end in cycles, some 5% short.
WANDERING = cython.declare(cython.const[cython.double], 0.01)


@final
@cclass
class Tabu(Kernel):
    """Sees only the rivals of a `RivalGraph`.

    Invariant: an item's `score` is its gain less those of its rivals among the `members`, which gain `total`.
    It may be taken from move `free_at` on.
    """

    count: i64
    rivals: p_uchar
    gains: p_int
    scores: p_int
    free_at: p_int
    members: p_i64
    size: i64
    total: i64
    move: cython.int
    last_move: i64
    patience: i64
    run_best: i64
    best_total: i64
    best_items: p_i64
    best_count: i64
    work = cython.declare(cython.double, visibility="readonly")

    def __init__(self, graph: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Kernel.__init__(self, stop, seed)
        count = self.count = len(graph.gains)
        self.rivals = self.flags(graph.rivals.view(np.uint8).reshape(-1))
        self.gains = self.small_ints((graph.gains * (TOTAL_GAIN / graph.gains.sum())).astype(np.int32))
        self.scores, self.free_at = self.new_small_ints(count), self.new_small_ints(count)
        self.members, self.best_items = self.new_ints(count), self.new_ints(count)

    def run(self, work: float) -> Any:
        """Go on for this much work. Returns the best packing if it beats those of all earlier calls, or None."""
        self.best_count, self.work = 0, 0
        with nogil:
            while self.work < work and not self.stopped():
                item = self.best_move() if self.move < self.last_move else -1
                self.take(item if item >= 0 else self.restart())
                self.note_best()
        return np.array([self.best_items[at] for at in range(self.best_count)], int) if self.best_count else None

    @cfunc
    @nogil
    @exceptval(check=False)
    def restart(self) -> i64:
        """Drop everything, and return a random item to begin with."""
        for item in range(self.count):
            self.scores[item], self.free_at[item] = self.gains[item], 0
        self.size = self.total = self.move = self.run_best = 0
        self.last_move = self.patience = cython.cast(i64, PATIENCE * self.count) << self.below(5)
        return self.below(self.count)

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_move(self) -> i64:
        """The first free item of the highest score, from a random place on, or now and then any; -1 if none is free."""
        scores, free_at, move, count = self.scores, self.free_at, self.move, self.count
        start = self.below(count)
        if self.uniform() < WANDERING and free_at[start] <= move:
            return start
        best: cython.int = BARRED
        for item in range(count):
            score = scores[item]
            best = max(best, score if free_at[item] <= move else BARRED)
        if best == BARRED:
            return -1
        item = start
        while scores[item] != best or free_at[item] > move:
            item = item + 1 if item + 1 < count else 0
        return item

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, item: i64) -> cython.void:
        kept: i64 = 0
        for place in range(self.size):
            member = self.members[place]
            if self.rivals[item * self.count + member]:
                self.add_gain(member, -self.gains[member])
                self.free_at[member] = self.move + LEAST_TENURE + self.below(2 * LEAST_TENURE)
            else:
                self.members[kept] = member
                kept += 1
        self.members[kept], self.size, self.free_at[item] = item, kept + 1, -BARRED
        self.add_gain(item, self.gains[item])
        self.move += 1
        self.work += 40 + self.count / 2

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_gain(self, item: i64, gain: cython.int) -> cython.void:
        scores, rivals, count = self.scores, self.rivals + item * self.count, self.count
        for other in range(count):
            scores[other] -= gain & -cython.cast(cython.int, rivals[other])
        self.total += gain
        self.work += count / 8

    @cfunc
    @nogil
    @exceptval(check=False)
    def note_best(self) -> cython.void:
        if self.total > self.run_best:
            self.run_best, self.last_move = self.total, self.move + self.patience
        if self.total > self.best_total:
            self.best_total, self.best_count = self.total, self.size
            for place in range(self.size):
                self.best_items[place] = self.members[place]
