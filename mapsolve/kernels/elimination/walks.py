"""Walks back through a finished elimination: at random for exact samples, or by least regret for ranked ones."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.approximate.draws import pick_by_logs
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.elimination.buckets import Buckets
from cython.cimports.mapsolve.kernels.elimination.planning import BucketTree
from cython.cimports.mapsolve.kernels.heap import Heap

BATCH = cython.declare(i64, 32)  # Samples drawn side by side, so that a large model is read once for them all.


@final
@cclass
class Walks(Kernel):
    """Needs the kept messages of an elimination of all variables, with a finite result. Walks list states by step.

    A detour from an assignment gives one step another state, keeps the later steps and takes the best states at the
    earlier ones. Its regret is the value that this loses. Every assignment but the best is a detour from exactly
    one other, at a step below the one where that made its own (Lawler's partition), so ranking needs no search.
    Invariant: `queue` holds each ranked assignment that has a detour left, under the loss of its next one.
    """

    buckets: Buckets
    tree: BucketTree
    count: i64
    totals: p_double
    rows: p_i64
    spare_row: p_i64
    queue: Heap
    losses: p_double
    # Per ranked assignment: the step of its own detour, and the step, state and regret of its next.
    own_step: p_i64
    next_step: p_i64
    next_state: p_i64
    next_regret: p_double
    # Regrets per state, and each step's least. They hold for the cell of its message that `known_cell` names.
    regrets: p_double
    least_regret: p_double
    known_cell: p_i64

    def __init__(self, buckets: Buckets, seed: int = 0) -> None:
        Kernel.__init__(self, buckets.stop, seed)
        self.buckets, self.tree, self.count = buckets, buckets.tree, buckets.tree.variable_count
        self.totals, self.spare_row = self.new_floats(self.tree.largest_size), self.new_ints(self.count)

    def sample(self, count: i64) -> Any:
        """Independent draws from the distribution that was summed, one per row."""
        samples = np.zeros((count, self.count), np.int64)
        rows = self.ints(samples.reshape(-1))
        with nogil:
            for batch in range((count + BATCH - 1) // BATCH):
                for step in range(self.count - 1, -1, -1):
                    if self.stopped():
                        break
                    for row in range(batch * BATCH, min((batch + 1) * BATCH, count)):
                        states = rows + row * self.count
                        self.add_bucket(step, states, self.totals)
                        states[step] = pick_by_logs(self.totals, self.tree.step_size[step], self.uniform())
            self.list_by_variable(rows, count)
        return samples

    def rank(self, most: i64) -> tuple[Any, Any]:
        """The `most` best assignments in order, or all that there are, and how far each lies below the first."""
        ranked, losses = np.zeros((most, self.count), np.int64), np.zeros(most)
        self.rows, self.losses, self.queue = self.ints(ranked.reshape(-1)), self.floats(losses), Heap(most)
        self.own_step, self.next_step, self.next_state = self.new_ints(most), self.new_ints(most), self.new_ints(most)
        self.next_regret = self.new_floats(most)
        self.regrets = self.new_floats(self.tree.state_start[self.count])
        self.least_regret, self.known_cell = self.new_floats(self.count), self.ints(np.full(self.count, -1))
        found: i64 = 1
        with nogil:
            self.complete(0, self.count)
            while found < most and self.queue.count and not self.stopped():
                self.losses[found] = self.queue.least_key()
                self.take_detour(self.queue.pop(), found)
                found += 1
            self.list_by_variable(self.rows, found)
        return ranked[:found], losses[:found]

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_by_variable(self, rows: p_i64, row_count: i64) -> cython.void:
        for row in range(row_count):
            states = rows + row * self.count
            memcpy(self.spare_row, states, 8 * self.count)
            for step in range(self.count):
                states[self.tree.order[step]] = self.spare_row[step]

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_bucket(self, step: i64, states: p_i64, totals: p_double) -> cython.void:
        """The bucket's total for each state of its variable, given the states of the later steps."""
        order, size, bias = self.tree.order, self.tree.step_size[step], self.buckets.bucket.bias
        for state in range(size):
            totals[state] = bias[self.tree.state_start[order[step]] + state] if bias else 0
        for slot in range(self.tree.input_start[step], self.tree.input_start[step + 1]):
            table = self.tree.inputs[slot].table
            entries = self.buckets.tables.entries[table]
            stride: i64 = 1
            own_stride: i64 = 0
            for index in range(self.tree.axis_start[table + 1] - 1, self.tree.axis_start[table] - 1, -1):
                axis = self.tree.axes[index]
                if axis.rank == step:
                    own_stride = stride
                else:
                    entries += stride * states[axis.rank]
                stride *= axis.size
            for state in range(size):
                totals[state] += entries[state * own_stride]

    @cfunc
    @nogil
    @exceptval(check=False)
    def take_detour(self, source: i64, row: i64) -> cython.void:
        states, step = self.rows + row * self.count, self.next_step[source]
        memcpy(states, self.rows + source * self.count, 8 * self.count)
        states[step] = self.next_state[source]
        self.queue_detour(source)
        self.complete(row, step)

    @cfunc
    @nogil
    @exceptval(check=False)
    def complete(self, row: i64, own_step: i64) -> cython.void:
        self.own_step[row], self.next_regret[row] = own_step, -1
        self.queue_detour(row)

    @cfunc
    @nogil
    @exceptval(check=False)
    def queue_detour(self, row: i64) -> cython.void:
        """Give the steps below the row's own their best states, and queue the detour that follows its last.

        Detours go by rising regret, then by falling step, then by rising state.
        """
        states = self.rows + row * self.count
        last_regret, last_step, last_state = self.next_regret[row], self.next_step[row], self.next_state[row]
        least: float = INFINITY
        for step in range(self.own_step[row] - 1, -1, -1):
            variable, cell = self.tree.order[step], self.tree.cell(step, states)
            states[step] = self.buckets.choice(step, cell)
            if cell != self.known_cell[step]:
                self.learn_regrets(step, states, cell)
            if self.least_regret[step] >= least:
                continue
            regrets = self.regrets + self.tree.state_start[variable]
            for state in range(self.tree.step_size[step]):
                later: bint = step < last_step or (step == last_step and state > last_state)
                if regrets[state] < least and (
                    regrets[state] > last_regret or (regrets[state] == last_regret and later)
                ):
                    least, self.next_step[row], self.next_state[row] = regrets[state], step, state
        if least < INFINITY:
            self.next_regret[row] = least
            self.queue.set(row, self.losses[row] + least)

    @cfunc
    @nogil
    @exceptval(check=False)
    def learn_regrets(self, step: i64, states: p_i64, cell: i64) -> cython.void:
        variable = self.tree.order[step]
        regrets = self.regrets + self.tree.state_start[variable]
        self.add_bucket(step, states, regrets)
        best = regrets[states[step]]
        self.known_cell[step], self.least_regret[step] = cell, INFINITY
        for state in range(self.tree.step_size[step]):
            regrets[state] = INFINITY if state == states[step] else max(0.0, best - regrets[state])
            self.least_regret[step] = min(self.least_regret[step], regrets[state])
