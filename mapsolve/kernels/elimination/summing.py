"""Summing a variable out of a block of a bucket: in logs, or in plain numbers where that is safe and quicker."""

from __future__ import annotations

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, exp, fabs, log
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.elimination.blocks import CONSECUTIVE, Bucket

MOST_LINEAR = cython.declare(i64, 1 << 18)  # Entries of a bucket's tables that may leave the log domain.


@final
@cclass
class Sums(Kernel):
    """Works on the block that its bucket is at. After `leave_logs`, `linear` holds the bias and then the tables."""

    def __init__(self, bucket: Bucket) -> None:
        Kernel.__init__(self, bucket.stop)
        self.bucket = bucket
        self.linear = self.floats(np.empty(int(min(MOST_LINEAR, bucket.tree.work))))

    @cfunc
    @nogil
    @exceptval(check=False)
    def power_sum(self, out: p_double, weight: float) -> cython.void:
        """Invariant: over the states so far, `out` is the greatest total and `sums` the sum relative to it."""
        totals, sums, cells, block = self.bucket.totals, self.bucket.spare, self.bucket.cells, self.bucket.block
        scale = 1 / weight
        self.bucket.add_tables(out, 0)
        for cell in range(block):
            sums[cell] = 1
        for state in range(1, self.bucket.size):
            if self.bucket.state_bias[state] == -INFINITY:
                continue
            self.bucket.add_tables(totals, state)
            count: i64 = 0
            for cell in range(block):  # Listing the cells to visit avoids a branch that zeros make unpredictable.
                cells[count] = cell
                count += totals[cell] > -INFINITY
            for index in range(count):
                cell = cells[index]
                total, best = totals[cell], out[cell]
                if best > -INFINITY:
                    ratio = exp(-fabs(total - best) * scale)
                    rises: float = total > best
                    sums[cell] = sums[cell] * max(ratio, 1 - rises) + max(ratio, rises)
                out[cell] = max(best, total)
        for cell in range(block):
            if sums[cell] != 1:
                out[cell] += weight * log(sums[cell])

    @cfunc
    @nogil
    @exceptval(check=False)
    def leave_logs(self) -> bint:
        """Point the inputs of a sum at plain numbers, if that saves most exponentials and no product can underflow."""
        inputs, step, size = self.bucket.inputs, self.bucket.step, self.bucket.size
        weight, entry_count = self.bucket.weights[step], size
        for slot in range(self.bucket.table_count):
            entry_count += inputs[slot].length
        if entry_count > min(MOST_LINEAR, self.bucket.tree.message_size[step] * size / 2):
            return False
        self.shift = 0.0
        depth, out = self.exponentiate(self.bucket.state_bias, self.linear, size, weight), self.linear + size
        for slot in range(self.bucket.table_count):
            depth += self.exponentiate(inputs[slot].origin, out, inputs[slot].length, weight)
            inputs[slot].first = inputs[slot].origin = out
            out += inputs[slot].length
        if depth > 600:
            self.bucket.open(step)
        return depth <= 600

    @cfunc
    @nogil
    @exceptval(check=False)
    def exponentiate(self, logs: p_double, out: p_double, count: i64, weight: float) -> float:
        """Write one table relative to its greatest entry; return the depth of its least finite one, inf if none is."""
        least: float = INFINITY
        greatest: float = -INFINITY
        for index in range(count):
            least = min(least, logs[index] if logs[index] > -INFINITY else INFINITY)
            greatest = max(greatest, logs[index])
        depth = fabs(greatest - least) / weight
        for index in range(count if depth <= 600 else 0):
            out[index] = exp((logs[index] - greatest) / weight) if logs[index] > -INFINITY else 0
        self.shift += greatest
        return depth

    @cfunc
    @nogil
    @exceptval(check=False)
    def multiply_tables(self, totals: p_double, state: i64) -> cython.void:
        """What `Bucket.add_tables` is to logs."""
        block, inputs, constant = self.bucket.block, self.bucket.inputs, self.linear[state]
        for cell in range(block):
            totals[cell] = constant
        for slot in range(self.bucket.table_count):
            entries, offsets = inputs[slot].first + state * inputs[slot].state_stride, inputs[slot].offsets
            if inputs[slot].pattern == CONSECUTIVE:
                for cell in range(block):
                    totals[cell] *= entries[cell]
            else:
                for cell in range(block):
                    totals[cell] *= entries[offsets[cell]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def sum_products(self, out: p_double, weight: float) -> cython.void:
        totals, block = self.bucket.totals, self.bucket.block
        self.multiply_tables(out, 0)
        for state in range(1, self.bucket.size):
            if self.linear[state]:
                self.multiply_tables(totals, state)
                for cell in range(block):
                    out[cell] += totals[cell]
        for cell in range(block):
            out[cell] = self.shift + weight * log(out[cell]) if out[cell] else -INFINITY
