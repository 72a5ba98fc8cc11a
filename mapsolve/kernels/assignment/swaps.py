"""Robust tabu search (Taillard 1991): two rows swap their columns, and may not both go back for a while."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import Kernel, Stop

FORGOTTEN = cython.declare(i64, 4)  # A cell unused for this many steps per cell is forced, which moves the search on.


@final
@cclass
class Swaps(Kernel):
    """`pairs` has a cost for each two cells, in both orders, and 0 for those of one row or one column.

    Invariant: `local` has each cell's own cost plus its pairs with the cells in use, and `cost` is their total.
    """

    pairs: p_double
    local: p_double
    columns: p_i64
    free_at: p_i64
    size: i64
    step: i64
    cost: float
    record: float
    best: p_i64
    best_array: Any

    def __init__(self, cells: Any, pairs: Any, start: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Kernel.__init__(self, stop, seed)
        self.size, used = len(start), (np.arange(len(start)), start)
        local = cells + pairs[used].sum(axis=0)
        self.cost = self.record = (local + cells)[used].sum() / 2
        self.pairs, self.local, self.columns = self.floats(pairs.ravel()), self.floats(local.ravel()), self.ints(start)
        self.free_at, self.best_array = self.ints(-np.arange(cells.size)), start.copy()
        self.best = self.ints(self.best_array)

    def walk(self, steps: i64) -> Any:
        """The best permutation so far."""
        with nogil:
            for _ in range(steps):
                self.step += 1
                swap = self.best_swap()
                if swap >= 0:
                    self.apply(swap // self.size, swap % self.size)
                if self.stopped():
                    break
        return self.best_array

    @cfunc
    @nogil
    @exceptval(check=False)
    def change(self, first: i64, second: i64) -> float:
        size, cells = self.size, self.size * self.size
        old, new = first * size + self.columns[first], first * size + self.columns[second]
        other_old, other_new = second * size + self.columns[second], second * size + self.columns[first]
        joint = self.pairs[new * cells + other_new] + self.pairs[old * cells + other_old]
        return self.local[new] - self.local[old] + self.local[other_new] - self.local[other_old] + joint

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_swap(self) -> i64:
        size, best, least = self.size, cython.declare(i64, -1), cython.declare(cython.double, INFINITY)
        for first in range(size):
            for second in range(first):
                free_at = min(
                    self.free_at[first * size + self.columns[second]], self.free_at[second * size + self.columns[first]]
                )
                change = self.change(first, second)
                if free_at < self.step - FORGOTTEN * size * size:
                    return first * size + second
                if change < least and (free_at < self.step or self.cost + change < self.record):
                    best, least = first * size + second, change
        return best

    @cfunc
    @nogil
    @exceptval(check=False)
    def apply(self, first: i64, second: i64) -> cython.void:
        size, cells, local = self.size, self.size * self.size, self.local
        self.cost += self.change(first, second)
        old, other_old = first * size + self.columns[first], second * size + self.columns[second]
        self.free_at[old], self.free_at[other_old] = self.step + self.tenure(), self.step + self.tenure()
        self.columns[first], self.columns[second] = self.columns[second], self.columns[first]
        gone, other_gone = self.pairs + old * cells, self.pairs + other_old * cells
        come = self.pairs + (first * size + self.columns[first]) * cells
        other_come = self.pairs + (second * size + self.columns[second]) * cells
        for cell in range(cells):
            local[cell] += (come[cell] - gone[cell]) + (other_come[cell] - other_gone[cell])
        if self.cost < self.record:
            self.record = self.cost
            memcpy(self.best, self.columns, 8 * size)

    @cfunc
    @nogil
    @exceptval(check=False)
    def tenure(self) -> i64:
        """Mostly short, and now and then several times the size."""
        draw = self.uniform()
        return cython.cast(i64, 8 * self.size * draw * draw * draw)
