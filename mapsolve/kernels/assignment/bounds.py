"""Branch and bound for quadratic assignment, by Hahn and Grant's dual ascent on the Gilmore-Lawler bound."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.assignment.hungarian import Hungarian
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.search.dives import Dives

# Ascent goes on while it would close a node's gap within this many passes at its last pace.
PATIENCE = cython.declare(cython.double, 3)
# The share of a pair's cost that the side about to be solved takes. All of it stalls sooner.
PULL = cython.declare(cython.double, 0.85)


@final
@cclass
class AssignmentSearch(Dives):
    """A level of `size` free rows and columns holds a constant, a cost per cell (row and column), and for each cell a
    matrix of costs with the cells of the other rows and columns. A choice is a cell in the root's numbering.

    Invariant: no cost is negative, and a permutation that costs less than the limit totals the same on each level
    that it fits. `cap` is a cost that rules a cell out, and `error` is the most that rounding adds to a total.
    """

    root: p_double
    levels: p_double
    level_start: p_i64
    rows: p_i64
    columns: p_i64
    chosen: p_i64
    size: i64
    cap: float
    error: float
    solver: Hungarian

    def __init__(self, root: Any, count: i64, cap: float, error: float, stop: Stop | None = None) -> None:
        Dives.__init__(self, count, count * count, stop)
        starts = np.cumsum([0] + [level_length(size) for size in range(count + 1)])
        self.root, self.level_start, self.levels = self.floats(root), self.ints(starts), self.new_floats(starts[-1])
        self.rows, self.columns = self.new_ints(count * (count + 1)), self.new_ints(count * (count + 1))
        self.chosen, self.cap, self.solver = self.new_ints(count), cap, Hungarian(count)
        self.error = error
        for index in range(count):
            self.rows[count * count + index] = self.columns[count * count + index] = index

    @cfunc
    @nogil
    @exceptval(check=False)
    def level(self, size: i64) -> p_double:
        return self.levels + self.level_start[size]

    @cfunc
    @nogil
    @exceptval(check=False)
    def matrix(self, size: i64, row: i64, column: i64) -> p_double:
        return self.level(size) + 1 + size * size + (row * size + column) * (size - 1) * (size - 1)

    @cfunc
    @nogil
    @exceptval(check=False)
    def begin(self) -> cython.void:
        self.size = self.width
        memcpy(self.level(self.size), self.root, 8 * level_length(self.size))
        self.work += level_length(self.size)

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep(self) -> cython.void:
        memcpy(self.root, self.level(self.size), 8 * level_length(self.size))

    @cfunc
    @nogil
    @exceptval(check=False)
    def cell_of(self, choice: i64) -> i64:
        cell: i64 = 0
        for index in range(self.size):
            cell += index * self.size if self.rows[self.size * self.width + index] == choice // self.width else 0
            cell += index if self.columns[self.size * self.width + index] == choice % self.width else 0
        return cell

    @cfunc
    @nogil
    @exceptval(check=False)
    def refuse(self, choice: i64) -> cython.void:
        self.level(self.size)[1 + self.cell_of(choice)] = self.cap

    @cfunc
    @nogil
    @exceptval(check=False)
    def leave(self) -> cython.void:
        self.size += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, choice: i64) -> cython.void:
        size, cell = self.size, self.cell_of(choice)
        taken_row, taken_column, less = cell // size, cell % size, size - 1
        above, below, own = self.level(size), self.level(less), self.matrix(size, taken_row, taken_column)
        below[0], self.chosen[choice // self.width], self.size = above[0] + above[1 + cell], choice % self.width, less
        for row in range(less):
            old_row: i64 = row + (row >= taken_row)
            self.rows[less * self.width + row] = self.rows[size * self.width + old_row]
            self.columns[less * self.width + row] = self.columns[size * self.width + row + (row >= taken_column)]
            for column in range(less):
                old_column: i64 = column + (column >= taken_column)
                source = self.matrix(size, old_row, old_column)
                gone_row: i64 = taken_row - (taken_row > old_row)
                gone_column: i64 = taken_column - (taken_column > old_column)
                shared = own[row * less + column] + source[gone_row * less + gone_column]
                below[1 + row * less + column] = min(self.cap, above[1 + old_row * size + old_column] + shared)
                copy_without(source, less, gone_row, gone_column, self.matrix(less, row, column))
        self.work += 50 + level_length(less)

    @cfunc
    @nogil
    @exceptval(check=False)
    def examine(self, effort: float) -> i64:
        level = self.level(self.size)
        self.settle_cells()
        while level[0] - self.error < self.limit and self.size > 1 and not self.stopped():
            before = level[0]
            self.ascend()
            self.settle_cells()
            if (level[0] - before) * PATIENCE * effort < self.limit - level[0]:
                break
        self.work, self.solver.work = self.work + self.solver.work, 0
        self.bound = level[0] - self.error
        if self.size == 1:
            self.chosen[self.rows[self.width]] = self.columns[self.width]
            self.offer(self.chosen, level[0])
        return self.choose() if self.size > 1 and level[0] - self.error < self.limit else -1

    @cfunc
    @nogil
    @exceptval(check=False)
    def settle_cells(self) -> cython.void:
        level = self.level(self.size)
        level[0] += self.solver.reduce(level + 1, self.size)

    @cfunc
    @nogil
    @exceptval(check=False)
    def ascend(self) -> cython.void:
        """Spread each cell's cost over its matrix, then solve the matrices in turn, each with most of its pairs."""
        size, cells, less = self.size, self.level(self.size) + 1, self.size - 1
        margin: float = self.limit - cells[-1] + self.error
        for cell in range(size * size):
            matrix = self.matrix(size, 0, cell)
            share = self.cap if cells[cell] >= margin else cells[cell] / less
            for entry in range(less * less):
                matrix[entry] = min(self.cap, matrix[entry] + share)
        backwards = self.below(2)  # One fixed order stalls sooner.
        for turn in range(size * size):
            cell = size * size - 1 - turn if backwards else turn
            if cells[cell] < margin:
                self.pull(cell // size, cell % size)
                cells[cell] = self.solver.reduce(self.matrix(size, 0, cell), less)
        self.work += level_length(size)

    @cfunc
    @nogil
    @exceptval(check=False)
    def pull(self, row: i64, column: i64) -> cython.void:
        size, less = self.size, self.size - 1
        own, stride = self.matrix(size, row, column), less * less
        for other_row in range(less):
            theirs: p_double = self.matrix(size, other_row + (other_row >= row), 0) + (row - (other_row < row)) * less
            for other in range(less):
                entry: p_double = theirs + (
                    other * stride + column - 1 if other < column else (other + 1) * stride + column
                )
                both = entry[0] + own[other]
                own[other] = PULL * both
                entry[0] = both - own[other]
            own += less
        self.work += 2 * stride

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self) -> i64:
        """The assigned cell of the row or column whose other cells cost most, so that few of them need a search."""
        size, cells = self.size, self.level(self.size) + 1
        margin, best, best_score = self.limit - self.bound, cython.declare(i64, 0), -1.0
        for row in range(size):
            column, across, down = self.solver.column_of[row], 0.0, 0.0
            for other in range(size):
                across += ease(cells[row * size + other] / margin)
                down += ease(cells[other * size + column] / margin)
            if max(across, down) > best_score:
                best, best_score = row, max(across, down)
        names = size * self.width
        return self.rows[names + best] * self.width + self.columns[names + self.solver.column_of[best]]


@cfunc
@nogil
@exceptval(check=False)
def ease(share: float) -> float:
    """How much of a search is saved once this share of the gap is closed."""
    left = max(0.0, 1 - share)
    return 1 - left * left * left


@cfunc
@nogil
@exceptval(check=False)
def level_length(size: i64) -> i64:
    return 1 + size * size * (1 + (size - 1) * (size - 1))


@cfunc
@nogil
@exceptval(check=False)
def copy_without(source: p_double, size: i64, gone_row: i64, gone_column: i64, out: p_double) -> cython.void:
    for row in range(size):
        if row != gone_row:
            for column in range(size - 1):
                out[column] = source[row * size + column + (column >= gone_column)]
            out += size - 1
