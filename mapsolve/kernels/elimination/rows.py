"""Max-product elimination for many rows of biases at once, with the rows side by side in vector registers."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, inline, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, copysign
from cython.cimports.mapsolve.kernels.base import AHEAD, Kernel
from cython.cimports.mapsolve.kernels.elimination.blocks import Bucket, Input
from cython.cimports.mapsolve.kernels.elimination.buckets import Buckets
from cython.cimports.mapsolve.kernels.elimination.planning import BucketTree
from cython.cimports.mapsolve.kernels.vectors import wide_void

TILE = cython.declare(cython.const[i64], 32)  # Rows at a time: enough to pay for finding an entry, few enough to cache.
ROWS_PER_TILE = TILE


@final
@cclass
class Rows(Kernel):
    """Needs a plan for all variables. An entry of `biases`, `messages` or `choices` is a number per row of a tile."""

    tree: BucketTree
    bucket: Bucket
    message_start: p_i64
    biases: p_double
    messages: p_double
    choices: p_double  # The best states, as floats, so that choosing them vectorises.
    states: p_i64  # Of one row, by rank.

    def __init__(self, buckets: Buckets) -> None:
        Kernel.__init__(self, buckets.stop)
        self.tree, self.bucket = buckets.tree, buckets.bucket
        starts = np.append(0, self.tree.message_sizes.cumsum()).astype(np.int64)
        self.message_start, self.states = self.ints(starts), self.new_ints(self.tree.variable_count)
        self.messages, self.choices = self.new_floats(starts[-1] * TILE), self.new_floats(starts[-1] * TILE)
        self.biases = self.new_floats(self.tree.state_start[self.tree.variable_count] * TILE)
        for step in range(self.tree.step_count):  # Places in a message are counted from the plan's own.
            if not self.bucket.tables.claim(step):
                raise MemoryError

    def maximise(self, bias_array: Any) -> Any:
        """For each row of biases, the best assignment and its value; None if stopped."""
        count: i64 = len(bias_array)
        variable_count = self.tree.variable_count
        state_count = self.tree.state_start[variable_count]
        assignments, values = np.empty((count, variable_count), np.int64), np.empty(count)
        held: Kernel = Kernel()
        out, totals, given = (
            held.ints(assignments.reshape(-1)),
            held.floats(values),
            held.floats(bias_array.reshape(-1)),
        )
        self.bucket.bias, self.bucket.ahead = cython.NULL, AHEAD
        with nogil:
            for tile in range((count + TILE - 1) // TILE):
                first = tile * TILE
                width = min(TILE, count - first)
                for state in range(state_count):
                    for lane in range(width):
                        self.biases[state * TILE + lane] = given[(first + lane) * state_count + state]
                for step in range(self.tree.step_count):
                    eliminate(self, step)
                if self.stopped():
                    break
                for lane in range(width):
                    totals[first + lane] = self.backtrack(lane, out + (first + lane) * variable_count)
        return None if self.stopped() else (assignments, values)

    @cfunc
    @nogil
    @exceptval(check=False)
    def backtrack(self, lane: i64, out: p_i64) -> float:
        """Write one row's assignment, and return its value."""
        for step in range(self.tree.step_count - 1, -1, -1):
            cell = self.message_start[step] + self.tree.cell(step, self.states)
            out[self.tree.order[step]] = self.states[step] = cython.cast(i64, self.choices[cell * TILE + lane])
        total, last = self.tree.constant, self.tree.input_start + self.tree.step_count
        for slot in range(last[0], last[1]):
            table = self.tree.inputs[slot].table
            if table < self.tree.factor_count:
                total += self.bucket.tables.entries[table][0]
            else:
                total += self.messages[self.message_start[table - self.tree.factor_count] * TILE + lane]
        return total


@cfunc
@nogil
@exceptval(check=False)
def eliminate(rows: Rows, step: i64) -> wide_void:
    rows.bucket.open(step)
    done = rows.message_start[step]
    while done < rows.message_start[step + 1] and not rows.stop.raised:
        for cell in range(rows.bucket.block):
            maximise_cell(rows, cell, (done + cell) * TILE)
        rows.bucket.next_block()
        done += rows.bucket.block


@cfunc
@inline
@nogil
@exceptval(check=False)
def maximise_cell(rows: Rows, cell: i64, place: i64) -> cython.void:
    totals = cython.declare(cython.double[32])  # Cython takes no name for a length.
    best = cython.declare(cython.double[32])
    chosen = cython.declare(cython.double[32])
    biases = rows.biases + rows.tree.state_start[rows.tree.order[rows.bucket.step]] * TILE
    for lane in range(TILE):
        best[lane], chosen[lane] = -INFINITY, 0
    for state in range(rows.bucket.size):
        shared = 0.0
        for lane in range(TILE):
            totals[lane] = biases[state * TILE + lane]
        for slot in range(rows.bucket.table_count):
            table: cython.pointer[Input] = rows.bucket.inputs + slot
            entry = table.first + state * table.state_stride + table.offsets[cell]
            if table.table < rows.tree.factor_count:
                shared += entry[0]
            else:
                start = rows.message_start[table.table - rows.tree.factor_count]
                message = rows.messages + (start + (entry - table.origin)) * TILE
                for lane in range(TILE):
                    totals[lane] += message[lane]
        label: float = state
        for lane in range(TILE):
            total, known, choice = totals[lane] + shared, best[lane], chosen[lane]
            chosen[lane] = min(choice, copysign(label, known - total))  # A comparison would compile to branches.
            best[lane] = max(known, total)
    for lane in range(TILE):
        rows.messages[place + lane], rows.choices[place + lane] = best[lane], -chosen[lane]
