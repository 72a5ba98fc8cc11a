"""The downward pass over a finished elimination, which gives every variable's marginal."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.mapsolve.kernels.base import AHEAD, Kernel
from cython.cimports.mapsolve.kernels.elimination.blocks import Bucket, Tables
from cython.cimports.mapsolve.kernels.elimination.buckets import Buckets
from cython.cimports.mapsolve.kernels.elimination.planning import BucketTree
from cython.cimports.mapsolve.kernels.elimination.summing import Sums


@final
@cclass
class Calibration(Kernel):
    """Needs the kept messages of an elimination of all variables, with a finite result.

    Invariant: when a step's turn comes, `beliefs` holds the distribution of its message's variables. Times the
    bucket's conditional, exp((total - message) / weight), it is that of the whole bucket; at weight 0 the conditional
    picks the best state. With `by_max` these are max-marginals instead: logs, relative to the optimum.
    """

    buckets: Buckets
    bucket: Bucket
    tree: BucketTree
    sums: Sums
    by_max: bint
    nothing: float
    cell_count: i64
    child_count: i64
    beliefs: Tables
    marginals: p_double
    entropies: p_double
    ratios: p_double
    factor_start: p_i64
    factor_beliefs: p_double

    def __init__(self, buckets: Buckets, by_max: bint) -> None:
        Kernel.__init__(self, buckets.stop)
        self.buckets, self.bucket, self.tree, self.sums = buckets, buckets.bucket, buckets.tree, buckets.sums
        self.by_max, self.nothing = by_max, -INFINITY if by_max else 0.0
        self.beliefs, self.ratios = Tables(self.tree), self.bucket.spare

    def also_fill(self, factor_start: Any, factor_beliefs: Any) -> None:
        """Have `run` add each factor's marginal to this array of zeros, from its start on. Not with `by_max`."""
        self.factor_start, self.factor_beliefs = self.ints(factor_start), self.floats(factor_beliefs)

    def run(self, with_entropies: bint) -> Any:
        """Each state's marginal and, if asked for, each step's conditional entropy; None if stopped. Call once."""
        state_count = self.tree.state_start[self.tree.variable_count]
        marginals, entropies = np.full(state_count, self.nothing), np.zeros(self.tree.step_count)
        self.marginals, self.entropies = self.floats(marginals), self.floats(entropies)
        self.bucket.ahead = -AHEAD
        with nogil:
            for step in range(self.tree.step_count - 1, -1, -1):
                if self.stopped():
                    break
                self.bucket.open(step)
                if not self.clear_children():
                    with cython.gil:
                        raise MemoryError
                self.distribute(step, with_entropies)
                self.beliefs.release(step, self.tree.message_size[step])
        return None if self.stopped() else (marginals, entropies)

    @cfunc
    @nogil
    @exceptval(check=False)
    def clear_children(self) -> bint:
        """Count the messages that the bucket takes in, and start their beliefs; False if memory has run out."""
        self.child_count = 0
        for slot in range(self.bucket.table_count):
            child = self.bucket.inputs[slot].table - self.tree.factor_count
            if child >= 0:
                if not self.beliefs.claim(child):
                    return False
                belief, nothing = self.beliefs.messages[child], self.nothing
                for cell in range(self.bucket.inputs[slot].length):
                    belief[cell] = nothing
                self.child_count += 1
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def distribute(self, step: i64, with_entropies: bint) -> cython.void:
        is_linear: bint = self.bucket.weights[step] != 0 and not with_entropies and self.sums.leave_logs()
        is_root: bint = self.tree.bucket[self.tree.factor_count + step] == self.tree.step_count
        marginal = self.marginals + self.tree.state_start[self.tree.order[step]]
        certain: float = 0 if self.by_max else 1
        done: i64 = 0
        while done < self.tree.message_size[step] and not self.stopped():
            belief = cython.address(certain) if is_root else self.beliefs.messages[step] + done
            if is_linear:
                self.divide_by_message(step, done, belief)
            for state in range(self.bucket.size):
                if self.bucket.state_bias[state] == -INFINITY:
                    continue
                if self.by_max:
                    marginal[state] = max(marginal[state], self.join_maxima(step, done, state, belief))
                elif is_linear:
                    marginal[state] += self.join_products(state)
                elif self.bucket.weights[step]:
                    marginal[state] += self.join_sums(step, done, state, belief)
                else:
                    marginal[state] += self.join_choices(step, done, state, belief)
                self.send(state)
            self.bucket.next_block()
            done += self.bucket.block

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_possible(self, state: i64, belief: p_double) -> cython.void:
        """Leave the block's totals with this state in `totals`, and list the cells that are possible."""
        totals, cells, nothing = self.bucket.totals, self.bucket.cells, self.nothing
        self.bucket.add_tables(totals, state)
        count: i64 = 0
        for cell in range(self.bucket.block):
            cells[count] = cell
            count += (totals[cell] > -INFINITY) & (belief[cell] > nothing)
        self.cell_count = count

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_sums(self, step: i64, done: i64, state: i64, belief: p_double) -> float:
        """Leave the joint belief of the listed cells in `totals`, and return its mass."""
        totals, cells, message = self.bucket.totals, self.bucket.cells, self.bucket.tables.messages[step] + done
        self.list_possible(state, belief)
        scale = 1 / self.bucket.weights[step]
        mass, entropy = 0.0, 0.0
        for index in range(self.cell_count):
            cell = cells[index]
            exponent = (totals[cell] - message[cell]) * scale
            totals[cell] = belief[cell] * exp(exponent)
            mass += totals[cell]
            entropy -= totals[cell] * exponent
        self.entropies[step] += entropy
        return mass

    @cfunc
    @nogil
    @exceptval(check=False)
    def divide_by_message(self, step: i64, done: i64, belief: p_double) -> cython.void:
        message, scale = self.bucket.tables.messages[step] + done, 1 / self.bucket.weights[step]
        for cell in range(self.bucket.block):
            self.ratios[cell] = belief[cell] * exp((self.sums.shift - message[cell]) * scale) if belief[cell] else 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_products(self, state: i64) -> float:
        """`join_sums` for a bucket that has left the log domain."""
        totals, cells, ratios = self.bucket.totals, self.bucket.cells, self.ratios
        self.sums.multiply_tables(totals, state)
        mass = 0.0
        count: i64 = 0
        for cell in range(self.bucket.block):
            totals[cell] *= ratios[cell]
            mass += totals[cell]
            cells[count] = cell
            count += totals[cell] > 0
        self.cell_count = count
        return mass

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_choices(self, step: i64, done: i64, state: i64, belief: p_double) -> float:
        mass = 0.0
        self.cell_count = 0
        for cell in range(self.bucket.block):
            if belief[cell] > 0 and self.buckets.choice(step, done + cell) == state:
                self.bucket.totals[cell], self.bucket.cells[self.cell_count] = belief[cell], cell
                self.cell_count += 1
                mass += belief[cell]
        return mass

    @cfunc
    @nogil
    @exceptval(check=False)
    def join_maxima(self, step: i64, done: i64, state: i64, belief: p_double) -> float:
        totals, cells, message = self.bucket.totals, self.bucket.cells, self.bucket.tables.messages[step] + done
        self.list_possible(state, belief)
        best: float = -INFINITY
        for index in range(self.cell_count):
            cell = cells[index]
            totals[cell] = belief[cell] + (totals[cell] - message[cell])
            best = max(best, totals[cell])
        return best

    @cfunc
    @nogil
    @exceptval(check=False)
    def send(self, state: i64) -> cython.void:
        """Fold the listed `totals` into the inputs' beliefs, at the cells that were read. Children come first."""
        joint, cells = self.bucket.totals, self.bucket.cells
        for slot in range(self.bucket.table_count if self.factor_beliefs else self.child_count):
            child = self.bucket.inputs + slot
            if slot < self.child_count:
                target = self.beliefs.entries[child.table]
            else:
                target = self.factor_beliefs + self.factor_start[child.table]
            target += (child.first - child.origin) + state * child.state_stride
            offsets = child.offsets
            for index in range(self.cell_count):
                cell = cells[index]
                known = target[offsets[cell]]
                target[offsets[cell]] = max(known, joint[cell]) if self.by_max else known + joint[cell]
