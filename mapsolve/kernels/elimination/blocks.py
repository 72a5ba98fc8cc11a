"""Where the tables of an elimination lie, and the walk through one bucket's tables, a block of cells at a time."""

from __future__ import annotations

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.mapsolve.kernels.base import Kernel, prefetch
from cython.cimports.mapsolve.kernels.elimination.blocks import BLOCK, CONSECUTIVE, CONSTANT, SCATTERED, Input
from cython.cimports.mapsolve.kernels.elimination.planning import POOLED, BucketTree, Listed

MOST_FETCHED = cython.declare(cython.const[i64], 256)  # Entries. In longer tables the processor looks ahead by itself.


@final
@cython.no_gc  # So that the arrays outlive `__dealloc__`.
@cclass
class Tables:
    """The `entries` of each table of a plan; `messages` is the steps' part of that list.

    Invariant: a message that is too long for the pool is NULL unless it has been claimed and not yet released.
    """

    def __init__(self, tree: BucketTree) -> None:
        self.holder = Kernel()
        self.entries = cython.cast(cython.pp_double, self.holder.new_ints(tree.factor_count + tree.step_count))
        self.messages, self.message_size = self.entries + tree.factor_count, self.holder.floats(tree.message_sizes)
        self.step_count = tree.step_count
        for factor in range(tree.factor_count):
            self.entries[factor] = tree.values + tree.table_start[tree.table_of[factor]]
        pool = self.holder.new_floats(tree.pooled_entries)
        for step in range(self.step_count):
            if self.message_size[step] <= POOLED:
                self.messages[step] = pool
                pool += cython.cast(i64, self.message_size[step])

    def __dealloc__(self) -> None:
        for step in range(self.step_count):
            self.release(step, self.message_size[step])

    @cfunc
    @nogil
    @exceptval(check=False)
    def claim(self, step: i64) -> bint:
        """Give the message a place unless it has one; False if memory has run out."""
        if not self.messages[step]:
            self.messages[step] = cython.cast(p_double, malloc(8 * cython.cast(i64, self.message_size[step])))
        return self.messages[step] != cython.NULL

    @cfunc
    @nogil
    @exceptval(check=False)
    def release(self, step: i64, length: float) -> cython.void:
        if length > POOLED:
            free(self.messages[step])
            self.messages[step] = cython.NULL


@final
@cclass
class Bucket(Kernel):
    """The bucket at hand, at one block of its message. A block spans the message's fastest axes.

    Whoever runs the plan sets `weights`, one per step, and `bias`, one per state or NULL. The fields are declared in
    blocks.pxd.
    """

    def __init__(self, tree: BucketTree) -> None:
        Kernel.__init__(self, tree.stop)
        self.tree, self.tables = tree, Tables(tree)
        tree.list_inputs()
        self.inputs = cython.cast("Input*", self.new_flags(tree.most_tables * cython.sizeof(Input)))
        self.strides = self.new_ints(tree.most_tables * tree.width)
        self.offsets = self.ints(np.empty(tree.most_tables * min(BLOCK, int(tree.peak_entries)), np.int64))
        self.digits, self.no_bias = self.new_ints(tree.width), self.new_floats(tree.largest_size)
        self.totals, self.spare, self.cells = self.new_floats(BLOCK), self.new_floats(BLOCK), self.new_small_ints(BLOCK)

    @cfunc
    @nogil
    @exceptval(check=False)
    def open(self, step: i64) -> cython.void:
        """Go to the first block of this step."""
        prefetch(self.tree.step_size + step + self.ahead)  # Amid scattered reads the processor loses these two.
        prefetch(self.tree.input_start + step + self.ahead)
        axis_start = self.tree.axis_start + self.tree.factor_count + step
        self.axes, self.axis_count = self.tree.axes + axis_start[0], axis_start[1] - axis_start[0]
        self.outer_axes, self.block = self.axis_count, 1
        while self.outer_axes and self.block * self.axes[self.outer_axes - 1].size <= BLOCK:
            self.outer_axes -= 1
            self.block *= self.axes[self.outer_axes].size
        for axis in range(self.outer_axes):
            self.digits[axis] = 0
        self.step, self.size = step, self.tree.step_size[step]
        self.state_bias = self.bias + self.tree.state_start[self.tree.order[step]] if self.bias else self.no_bias
        listed = self.tree.inputs + self.tree.input_start[step]
        self.table_count = self.tree.input_start[step + 1] - self.tree.input_start[step]
        for slot in range(self.table_count):
            take_table(self, self.inputs + slot, listed + slot)
            find_strides(self, slot, listed[slot])
            map_block(self, self.inputs + slot)

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_tables(self, totals: p_double, state: i64) -> cython.void:
        """Leave in `totals` the bucket's sum over the block, for one state of its variable."""
        block, inputs = self.block, self.inputs
        constant = self.state_bias[state]
        for slot in range(self.table_count):
            if inputs[slot].pattern == CONSTANT:
                constant += inputs[slot].first[state * inputs[slot].state_stride]
        for cell in range(block):
            totals[cell] = constant
        for slot in range(self.table_count):
            entries, offsets = inputs[slot].first + state * inputs[slot].state_stride, inputs[slot].offsets
            if inputs[slot].pattern == CONSECUTIVE:
                for cell in range(block):
                    totals[cell] += entries[cell]
            elif inputs[slot].pattern == SCATTERED:
                for cell in range(block):
                    totals[cell] += entries[offsets[cell]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def next_block(self) -> cython.void:
        for axis in range(self.outer_axes - 1, -1, -1):
            self.digits[axis] += 1
            move: i64 = 1
            if self.digits[axis] == self.axes[axis].size:
                move, self.digits[axis] = 1 - self.digits[axis], 0
            for slot in range(self.table_count):
                self.inputs[slot].first += move * self.inputs[slot].strides[axis]
            if self.digits[axis]:
                return


@cfunc
@inline
@nogil
@exceptval(check=False)
def take_table(bucket: Bucket, loaded: cython.pointer[Input], listed: cython.pointer[Listed]) -> cython.void:
    """Take a table of the plan's list, and prefetch for those that follow in two stages: where they lie, then that.

    A table of one axis needs no look at that axis, so the first table's stand in, which spares a branch.
    """
    axes, axis_start, entries = bucket.tree.axes, bucket.tree.axis_start, bucket.tables.entries
    loaded.table = listed.table
    loaded.first = loaded.origin = entries[listed.table]
    far, near = listed[bucket.ahead // 2], listed[bucket.ahead // 4]
    prefetch(entries + far.table)
    prefetch(axis_start + far.table * (far.arity > 1))
    prefetch(axes + axis_start[near.table * (near.arity > 1)])
    prefetch(axes + axis_start[near.table * (near.arity > 1)] + near.arity - 1)
    length = min(bucket.size * (bucket.block if near.arity > 1 else 1), MOST_FETCHED)  # If it is like this bucket.
    for entry in range(0, length, 8):
        prefetch(entries[near.table] + entry)
    prefetch(entries[near.table] + length - 1)


@cfunc
@inline
@nogil
@exceptval(check=False)
def find_strides(bucket: Bucket, slot: i64, listed: Listed) -> cython.void:
    """Find the table's stride along each of the message's axes, and along the eliminated variable."""
    loaded, strides = bucket.inputs + slot, bucket.strides + slot * bucket.axis_count
    for position in range(bucket.axis_count):
        strides[position] = 0
    loaded.strides, loaded.offsets = strides, bucket.offsets + slot * bucket.block
    if listed.arity == 1:
        loaded.state_stride, loaded.length = 1, bucket.size
        return
    stride: i64 = 1
    axes = bucket.tree.axes + bucket.tree.axis_start[listed.table]
    for index in range(listed.arity - 1, -1, -1):
        if axes[index].rank == bucket.step:
            loaded.state_stride = stride
        else:
            position = 0
            while bucket.axes[position].rank != axes[index].rank:
                position += 1
            strides[position] = stride
        stride *= axes[index].size
    loaded.length = stride


@cfunc
@inline
@nogil
@exceptval(check=False)
def map_block(bucket: Bucket, loaded: cython.pointer[Input]) -> cython.void:
    """List the table's offset for each cell of a block, and note their pattern."""
    offsets, strides = loaded.offsets, loaded.strides
    offsets[0] = 0
    length: i64 = 1
    constant: bint = True
    consecutive: bint = True
    for axis in range(bucket.axis_count - 1, bucket.outer_axes - 1, -1):
        stride, size = strides[axis], bucket.axes[axis].size
        constant &= stride == 0
        consecutive &= stride == length
        for state in range(1, size):
            for cell in range(length):
                offsets[state * length + cell] = offsets[cell] + state * stride
        length *= size
    loaded.pattern = CONSTANT if constant else CONSECUTIVE if consecutive else SCATTERED
