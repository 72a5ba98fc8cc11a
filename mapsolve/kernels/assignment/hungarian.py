"""The assignment problem on a small dense matrix, by shortest augmenting paths."""

from __future__ import annotations

import cython
from cython import cclass, cfunc, exceptval, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Kernel


@cclass
class Hungarian(Kernel):
    """Invariant: no cost is below its row's dual plus its column's, and each assigned one equals that."""

    def __init__(self, size: i64) -> None:
        Kernel.__init__(self)
        self.row_duals, self.column_duals = self.new_floats(size), self.new_floats(size)
        self.column_of, self.row_of = self.new_ints(size), self.new_ints(size)
        self.distances, self.reached_from = self.new_floats(size), self.new_ints(size)
        self.frontier = self.new_ints(size)

    @cfunc
    @nogil
    @exceptval(check=False)
    def reduce(self, costs: p_double, size: i64) -> float:
        """Take the least total of an assignment out of finite costs, and return it. `column_of` is that assignment."""
        start(self, costs, size)
        for row in range(size):
            if self.column_of[row] < 0:
                augment(self, costs, size, row)
        total = 0.0
        duals = self.column_duals
        for row in range(size):
            own, dual = costs + row * size, self.row_duals[row]
            total += dual + duals[row]
            for column in range(size):
                own[column] = max(0.0, own[column] - dual - duals[column])
        self.work += 30 + 3 * size * size
        return total


@cfunc
@nogil
@exceptval(check=False)
def start(self: Hungarian, costs: p_double, size: i64) -> cython.void:
    """Reduce the columns and then the rows, and give each row a cheapest column if one is free."""
    duals = self.column_duals
    for column in range(size):
        duals[column], self.row_of[column] = costs[column], -1
    for row in range(1, size):
        own = costs + row * size
        for column in range(size):
            duals[column] = min(duals[column], own[column])
    for row in range(size):
        own = costs + row * size
        least: float = INFINITY
        for column in range(size):
            least = min(least, own[column] - duals[column])
        self.row_duals[row], self.column_of[row] = least, -1
        for column in range(size):
            if own[column] - duals[column] == least and self.row_of[column] < 0:
                self.column_of[row], self.row_of[column] = column, row
                break


@cfunc
@nogil
@exceptval(check=False)
def augment(self: Hungarian, costs: p_double, size: i64, source: i64) -> cython.void:
    """Assign one more row. `frontier` lists the columns: first those whose distance is final, then the others."""
    distances, frontier, duals = self.distances, self.frontier, self.column_duals
    for column in range(size):
        distances[column], frontier[column] = INFINITY, column
    row, reach, done = source, 0.0, cython.declare(i64, 0)
    while row >= 0:
        own, base, nearest = costs + row * size, reach - self.row_duals[row], done
        reach = INFINITY
        for index in range(done, size):
            column = frontier[index]
            through = base + own[column] - duals[column]
            self.reached_from[column] = row if through < distances[column] else self.reached_from[column]
            distances[column] = through = min(through, distances[column])
            nearest = index if through < reach else nearest
            reach = min(reach, through)
        frontier[done], frontier[nearest] = frontier[nearest], frontier[done]
        self.work += 10 + 2 * (size - done)
        row, done = self.row_of[frontier[done]], done + 1
    self.row_duals[source] += reach
    for index in range(done - 1):
        column = frontier[index]
        duals[column] -= reach - distances[column]
        self.row_duals[self.row_of[column]] += reach - distances[column]
    column = frontier[done - 1]
    while column >= 0:
        row = self.row_of[column] = self.reached_from[column]
        self.column_of[row], column = column, self.column_of[row]
