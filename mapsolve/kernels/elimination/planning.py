"""Planning and pricing bucket elimination from the scopes alone."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.base import AHEAD, IntList, Kernel, ScopeKernel, Stop, prefetch
from cython.cimports.mapsolve.kernels.elimination.planning import POOLED, Axis, Listed

from mapsolve.kernels.base import zeros

MOST_PLANNED = cython.declare(i64, 2_000_000)  # Axes of messages after which a hopeless plan is abandoned.
LONGEST = cython.declare(cython.double, 1e280)  # Lengths are cut off here, so that sums of them stay finite.
POLLED = cython.declare(i64, 100_000)  # Axes from which a plan takes long enough to heed the stop flag.


@final
@cclass
class BucketTree(ScopeKernel):
    """Step `i` eliminates `order[i]` from the tables in its bucket and sends the result to a later bucket.

    Tables are numbered with the model's factors first, then the steps' messages. Bucket `step_count` collects what
    holds no eliminated variable. An axis names its variable by rank: its step, or beyond for one that stays, so that
    `order[rank]` is the variable. A message's axes are sorted by rank, so its slowest axis goes next.

    Each axis carries its size, and lists are walked ahead of their use, because a large model's variables lie
    scattered in memory. The fields are declared in planning.pxd.
    """

    def __init__(self, model: Any, order: Any, stop: Stop | None = None, most_work: float = np.inf) -> None:
        ScopeKernel.__init__(self, model, stop)
        self.step_count = steps = len(order)
        if (table_count := self.factor_count + steps) >= 2**31 - AHEAD:
            raise MemoryError
        self.most_tables, self.width, self.peak_entries = 0, 0, 0.0
        self.order = self.ints(order if steps == self.variable_count else completed(order, self.variable_count))
        self.step_size, self.input_start = self.new_small_ints(steps), self.new_small_ints(steps + 2)
        self.bucket_of, self.message_sizes = zeros(table_count, np.int32), zeros(steps, np.float64)
        self.bucket, self.message_size = self.small_ints(self.bucket_of), self.floats(self.message_sizes)
        self.axis_start = self.new_ints(table_count + 1)
        if not make_room(self, self.scope_start[self.factor_count] + 2 * steps + 1):
            raise MemoryError
        scratch: Kernel = Kernel()
        self.first_wide = scratch.new_small_ints(steps + 1 + AHEAD)
        memset(self.first_wide, -1, (steps + 1 + AHEAD) * cython.sizeof(cython.int))
        self.next_wide, self.freed_entries = scratch.new_small_ints(table_count), scratch.new_floats(steps + 1)
        axis_of = cython.cast("Axis*", scratch.new_ints(self.variable_count))
        with nogil:
            file_factors(self, axis_of)
            self.planned = plan_steps(self, most_work)
        if self.out_of_memory:
            raise MemoryError

    def message_scopes(self, step_array: Any) -> tuple[Any, Any]:
        """The starts and the variables of these steps' messages, end to end."""
        arguments: Kernel = Kernel()
        count: i64 = len(step_array)
        start_array = np.zeros(count + 1, np.int64)
        steps, starts = arguments.ints(step_array), arguments.ints(start_array)
        variables: IntList = IntList()
        for index in range(count):
            table = self.factor_count + steps[index]
            for axis in range(self.axis_start[table], self.axis_start[table + 1]):
                variables.append(self.order[self.axes[axis].rank])
            starts[index + 1] = variables.count
        return start_array, variables.to_array()

    @cfunc
    def list_inputs(self) -> cython.void:
        """Turn the counts in `input_start` into the lists. Only a finished plan can, and only one that runs need."""
        table_count = self.factor_count + self.step_count
        self.inputs = cython.cast("Listed*", self.new_ints(table_count + 2 * AHEAD)) + AHEAD  # Room to look either way.
        starts, inputs, bucket = self.input_start, self.inputs, self.bucket
        for step in range(self.step_count + 1):
            starts[step + 1] += starts[step]
        for table in range(table_count):
            prefetch(starts + bucket[min(table + 2 * AHEAD, table_count - 1)])
            prefetch(inputs + starts[bucket[min(table + AHEAD, table_count - 1)]] - 1)
            starts[bucket[table]] -= 1
            inputs[starts[bucket[table]]] = Listed(table, self.axis_start[table + 1] - self.axis_start[table])

    @cfunc
    @nogil
    @exceptval(check=False)
    def cell(self, step: i64, states: p_i64) -> i64:
        """The index in the step's message that states, listed by rank, select."""
        index: i64 = 0
        for axis in range(self.axis_start[self.factor_count + step], self.axis_start[self.factor_count + step + 1]):
            index = index * self.axes[axis].size + states[self.axes[axis].rank]
        return index


def completed(order: Any, variable_count: int) -> Any:
    """The order, followed by the variables that it leaves out."""
    stays = np.ones(variable_count, bool)
    stays[order] = False
    return np.concatenate([order, stays.nonzero()[0]])


@cfunc
@exceptval(check=False)
def make_room(tree: BucketTree, count: i64) -> bint:
    """Move the axes to an array of this length. It is NumPy's, which asks the system for large pages."""
    try:
        view = cython.declare(cython.longlong[::1], zeros(count, np.int64))
    except MemoryError:
        tree.out_of_memory = True
        return False
    if tree.axis_count:
        memcpy(cython.address(view[0]), tree.axes, tree.axis_count * cython.sizeof(Axis))
    tree.axis_array, tree.axes, tree.axis_room = view, cython.cast("Axis*", cython.address(view[0])), count
    return True


@cfunc
@nogil
@exceptval(check=False)
def file_factors(tree: BucketTree, axis_of: cython.pointer[Axis]) -> cython.void:
    """Each loop does one thing, so that the processor can wait for many scattered items at once."""
    for step in range(tree.step_count):
        tree.step_size[step] = tree.sizes[tree.order[step]]
    for rank in range(tree.variable_count):
        size = tree.step_size[rank] if rank < tree.step_count else tree.sizes[tree.order[rank]]
        axis_of[tree.order[rank]] = Axis(rank, size)
    tree.axis_count = tree.scope_start[tree.factor_count]
    for slot in range(tree.axis_count):
        tree.axes[slot] = axis_of[tree.scope_vars[slot]]
    for factor in range(tree.factor_count):
        bucket = tree.step_count
        tree.axis_start[factor + 1] = tree.scope_start[factor + 1]
        for slot in range(tree.scope_start[factor], tree.scope_start[factor + 1]):
            bucket = min(bucket, tree.axes[slot].rank)
        tree.bucket[factor] = bucket
    for factor in range(tree.factor_count):
        prefetch(tree.input_start + tree.bucket[min(factor + AHEAD, tree.factor_count - 1)])
        prefetch(tree.first_wide + tree.bucket[min(factor + AHEAD, tree.factor_count - 1)])
        file_table(tree, factor, tree.bucket[factor])


@cfunc
@inline
@nogil
@exceptval(check=False)
def file_table(tree: BucketTree, table: i64, bucket: i64) -> cython.void:
    tree.bucket[table] = bucket
    tree.input_start[bucket] += 1
    if tree.axis_start[table + 1] - tree.axis_start[table] > 1:
        tree.next_wide[table], tree.first_wide[bucket] = tree.first_wide[bucket], table


@cfunc
@nogil
@exceptval(check=False)
def plan_steps(tree: BucketTree, most_work: float) -> bint:
    """Find and price the messages; False if that was abandoned. The work of a stopped plan is infinite."""
    live_entries = 0.0
    for step in range(tree.step_count):
        start, table_count, size = tree.axis_count, tree.input_start[step], tree.step_size[step]
        tree.message_size[step] = length = plan_message(tree, step)
        arity = tree.axis_count - start
        tree.most_tables, tree.width = max(tree.most_tables, table_count), max(tree.width, arity)
        tree.work += length * size * max(table_count, 1)
        tree.choice_bytes += length * (1 if size <= 256 else 4)
        tree.peak_entries = max(tree.peak_entries, live_entries + length)
        live_entries += length - tree.freed_entries[step]
        parent: i64 = min(tree.step_count, tree.axes[start].rank) if arity else tree.step_count
        file_table(tree, tree.factor_count + step, parent)
        if length > POOLED:
            tree.freed_entries[parent] += length
        else:
            tree.pooled_entries += cython.cast(i64, length)
        hopeless: bint = tree.axis_count - tree.axis_start[tree.factor_count] > MOST_PLANNED and tree.work > 1e18
        if tree.axis_count > POLLED and tree.stop.raised:
            tree.work = INFINITY
            return False
        if tree.out_of_memory or hopeless or length == LONGEST or tree.work > most_work:
            return False
    return True


@cfunc
@inline
@nogil
@exceptval(check=False)
def plan_message(tree: BucketTree, step: i64) -> float:
    """Append the union of the bucket's axes, less its own variable; return the number of entries that they span."""
    # Prefetch for the first wide table of later buckets, in three stages, as each needs the last.
    far, nearer = tree.first_wide[step + AHEAD], tree.first_wide[step + AHEAD * 2 // 3]
    nearest = tree.first_wide[step + AHEAD // 3]
    if min(far, nearer, nearest) >= 0:
        prefetch(tree.next_wide + far)
        prefetch(tree.axis_start + far)
        prefetch(tree.axis_start + far + 1)
        prefetch(tree.axes + tree.axis_start[nearer])
        prefetch(tree.axes + tree.axis_start[nearer] + 1)
        pair = tree.axes + tree.axis_start[nearest]
        prefetch(tree.input_start + max(pair[0].rank, pair[1].rank))
    start, table = tree.axis_count, tree.first_wide[step]
    while table >= 0:
        needed = tree.axis_count + tree.axis_start[table + 1] - tree.axis_start[table]
        if needed > tree.axis_room:
            with cython.gil:
                if not make_room(tree, 2 * needed):
                    break
        merge_axes(tree, table, step, start)
        table = tree.next_wide[table]
    tree.axis_start[tree.factor_count + step + 1] = tree.axis_count
    length = 1.0
    for axis in range(start, tree.axis_count):
        length = min(length * tree.axes[axis].size, LONGEST)
    return length


@cfunc
@inline
@nogil
@exceptval(check=False)
def merge_axes(tree: BucketTree, table: i64, step: i64, start: i64) -> cython.void:
    """Insert the table's axes into the sorted ones from `start` on, in a single pass if they are sorted too."""
    axes, at, end = tree.axes, start, tree.axis_count
    for slot in range(tree.axis_start[table], tree.axis_start[table + 1]):
        axis = axes[slot]
        if axis.rank == step:
            continue
        if at > start and axes[at - 1].rank >= axis.rank:
            at = start
        while at < end and axes[at].rank < axis.rank:
            at += 1
        if at == end or axes[at].rank != axis.rank:
            for later in range(end, at, -1):
                axes[later] = axes[later - 1]
            axes[at] = axis
            end += 1
        at += 1
    tree.axis_count = end
