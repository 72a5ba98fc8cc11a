"""Bucket elimination in the log domain: run a plan, maximising or summing at each step, then backtrack."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_int, p_uchar
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import AHEAD, Kernel, prefetch
from cython.cimports.mapsolve.kernels.elimination.blocks import Bucket
from cython.cimports.mapsolve.kernels.elimination.planning import BucketTree
from cython.cimports.mapsolve.kernels.elimination.summing import Sums

from mapsolve.kernels.base import zeros


@final
@cclass
class Buckets(Kernel):
    """The messages of a finished plan's latest run, and for each cell of a maximum the state that gave it.

    Such a choice takes one byte, or four if the variable has more than 256 states.
    """

    def __init__(self, tree: BucketTree) -> None:
        Kernel.__init__(self, tree.stop)
        if not tree.planned:
            raise MemoryError
        self.tree, self.bucket = tree, Bucket(tree)
        self.tables, self.sums = self.bucket.tables, Sums(self.bucket)
        self.choice_start = self.new_ints(tree.step_count + 1)
        for step in range(tree.step_count):
            length = cython.cast(i64, tree.message_size[step]) * (1 if tree.step_size[step] <= 256 else 4)
            self.choice_start[step + 1] = self.choice_start[step] + (length + 3) // 4 * 4
        self.choices = self.flags(np.empty(self.choice_start[tree.step_count], np.uint8))

    def run(self, weight_array: Any, keep: bint, bias_array: Any = None) -> bool:
        """Compute every message anew; False if stopped. Weight w gives w * log sum exp(. / w), and 0 the maximum.

        The bias holds a log value per state, which the bucket of its variable adds.
        """
        # Their own holder, so that the arrays of earlier runs are let go.
        self.arguments = Kernel()
        self.bucket.weights, self.bucket.ahead = self.arguments.floats(weight_array), AHEAD
        self.bucket.bias = cython.NULL if bias_array is None else self.arguments.floats(bias_array)
        done: bint = True
        with nogil:
            for step in range(self.tree.step_count):
                if not self.tables.claim(step):
                    with cython.gil:
                        raise MemoryError
                if not eliminate(self, step):
                    done = False
                    break
                if not keep:
                    release_inputs(self)
        return done

    def message_values(self, step_array: Any) -> Any:
        """The tables of these messages end to end. They must be kept, or belong to the last bucket."""
        arguments: Kernel = Kernel()
        array = np.empty(int(self.tree.message_sizes[step_array].sum()))
        steps, out = arguments.ints(step_array), arguments.floats(array)
        count: i64 = len(step_array)
        for index in range(count):
            length = cython.cast(i64, self.tree.message_size[steps[index]])
            for entry in range(length):
                out[entry] = self.tables.messages[steps[index]][entry]
            out += length
        return array

    def total(self) -> float:
        """The constant plus the last bucket's tables, which are single numbers once every variable is eliminated."""
        total: float = self.tree.model.constant
        last = self.tree.input_start + self.tree.step_count
        for slot in range(last[0], last[1]):
            total += self.tables.entries[self.tree.inputs[slot].table][0]
        return total

    def backtrack(self, remaining_states: Any, first_step: i64) -> Any:
        """Extend states of the variables that stay by the best ones of the steps from `first_step` on, 0 before."""
        tree: BucketTree = self.tree
        by_rank, assignment = zeros(tree.variable_count, np.int64), np.empty(tree.variable_count, np.int64)
        by_rank[tree.step_count :] = remaining_states
        arguments: Kernel = Kernel()
        states, out = arguments.ints(by_rank), arguments.ints(assignment)
        message_start = tree.axis_start + tree.factor_count
        with nogil:
            for step in range(tree.step_count - 1, first_step - 1, -1):
                prefetch(states + tree.axes[message_start[max(step - AHEAD, 0)]].rank)
                states[step] = self.choice(step, tree.cell(step, states))
            for rank in range(tree.variable_count):
                out[tree.order[rank]] = states[rank]
        return assignment

    @cfunc
    @nogil
    @exceptval(check=False)
    def choice(self, step: i64, cell: i64) -> i64:
        """The best state of a maximised variable, for one cell of its message."""
        choices = self.choices + self.choice_start[step]
        return choices[cell] if self.tree.step_size[step] <= 256 else cython.cast(p_int, choices)[cell]


@cfunc
@nogil
@exceptval(check=False)
def eliminate(buckets: Buckets, step: i64) -> bint:
    """Fill the step's message block by block; False if stopped."""
    buckets.bucket.open(step)
    weight = buckets.bucket.weights[step]
    is_linear: bint = weight != 0 and buckets.sums.leave_logs()
    done: i64 = 0
    while done < buckets.tree.message_size[step]:
        if buckets.stop.raised:
            return False
        out = buckets.tables.messages[step] + done
        if is_linear:
            buckets.sums.sum_products(out, weight)
        elif weight:
            buckets.sums.power_sum(out, weight)
        else:
            maximise(buckets.bucket, out)
            store_choices(buckets.bucket, buckets.choices + buckets.choice_start[step], done)
        buckets.bucket.next_block()
        done += buckets.bucket.block
    return True


@cfunc
@inline
@nogil
@exceptval(check=False)
def release_inputs(buckets: Buckets) -> cython.void:
    for slot in range(buckets.bucket.table_count):
        sender = buckets.bucket.inputs[slot].table - buckets.tree.factor_count
        if sender >= 0:
            buckets.tables.release(sender, buckets.bucket.inputs[slot].length)


@cfunc
@nogil
@exceptval(check=False)
def maximise(bucket: Bucket, out: p_double) -> cython.void:
    """Leave the best states in `spare`, as floats, so that the comparison vectorises."""
    totals, best_states, block = bucket.totals, bucket.spare, bucket.block
    bucket.add_tables(out, 0)
    for cell in range(block):
        best_states[cell] = 0
    for state in range(1, bucket.size):
        if bucket.state_bias[state] == -INFINITY:
            continue
        bucket.add_tables(totals, state)
        label: float = state
        for cell in range(block):
            total, best, choice = totals[cell], out[cell], best_states[cell]
            best_states[cell] = label if total > best else choice
            out[cell] = max(best, total)


@cfunc
@inline
@nogil
@exceptval(check=False)
def store_choices(bucket: Bucket, choices: p_uchar, done: i64) -> cython.void:
    best_states, block = bucket.spare, bucket.block
    if bucket.size <= 256:
        for cell in range(block):
            choices[done + cell] = cython.cast(cython.int, best_states[cell])
    else:
        for cell in range(block):
            cython.cast(p_int, choices)[done + cell] = cython.cast(cython.int, best_states[cell])
