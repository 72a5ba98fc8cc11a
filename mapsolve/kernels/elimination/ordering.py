"""Elimination orders: greedy ones that simulate elimination on the graph, leaves first, and a sweep."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double, p_int, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython import ulonglong as u64
from cython.cimports.libc.math import INFINITY, log2
from cython.cimports.mapsolve.kernels.base import AHEAD, IntList, ScopeKernel, Stop, prefetch
from cython.cimports.mapsolve.kernels.heap import Heap

HASH = cython.declare(u64, 0x9E3779B97F4A7C15)
MATRIX_VARIABLES = cython.declare(i64, 4096)  # Up to here a bit matrix of the edges fits the cache.


@final
@cclass
class Greedy(ScopeKernel):
    """Eliminates the variable of least score again and again, while its bucket holds at most 2^`most_bits` entries.

    Invariant: `bits[v]` is log2 of the size of v's bucket in the graph that remains, and the heap holds every
    variable that may go next, under its score.
    """

    edges: p_i64
    edge_slots: i64
    edge_count: i64
    sketch: p_i64  # Per variable, a bit for each neighbour's number modulo 64, which spares most searches in vain.
    # Neighbours are linked lists of (variable, next) pairs, from which eliminated variables drop lazily.
    links: IntList
    first_link: p_i64
    gone: p_uchar
    stages: p_i64
    variable_bits: p_double
    bits: p_double
    noise: p_double
    bucket: p_i64
    scratch: p_i64
    heap: Heap
    most_bits: float
    fill_weight: float
    size_weight: float

    def __init__(self, model: Any, stop: Stop | None = None, seed: int = 0) -> None:
        ScopeKernel.__init__(self, model, stop, seed)
        count = self.variable_count
        self.links, self.heap = IntList(), Heap(count)
        self.first_link = self.ints(np.full(count, -1))
        self.gone = self.new_flags(count)
        self.variable_bits, self.bits, self.noise = (
            self.new_floats(count),
            self.new_floats(count),
            self.new_floats(count),
        )
        self.bucket, self.scratch, self.sketch = self.new_ints(count), self.new_ints(count), self.new_ints(count)
        self.edge_slots = 0 if count <= MATRIX_VARIABLES else 1 << (len(model.scope_vars) + 64).bit_length()
        self.edges = self.new_ints(self.edge_slots or count * count // 64 + 1)

    def order(self, stages: Any, most_bits: float, fill_weight: float, size_weight: float, noise: float) -> Any:
        """Variables go stage by stage, and never from a negative stage. Without noise, ties go by index. Call once."""
        self.stages = self.ints(stages)
        self.most_bits, self.fill_weight, self.size_weight = most_bits, fill_weight, size_weight
        order: IntList = IntList()
        with nogil:
            self.build(noise)
            while self.heap.count and self.heap.least_key() < INFINITY and not self.stopped():
                variable = self.heap.pop()
                order.append(variable)
                self.eliminate(variable)
        if self.links.failed:
            raise MemoryError
        return order.to_array()

    def neighbourhood(self, freezing_order: Any, most_bits: float) -> Any:
        """An order of most variables that stays within `most_bits` once all others are held fixed. Call once."""
        self.stages = self.new_ints(self.variable_count)
        self.most_bits, self.fill_weight, self.size_weight = most_bits, 0, 1
        to_freeze = self.ints(freezing_order)
        order: IntList = IntList()
        with nogil:
            self.build(1.0)
            while self.heap.count and not self.stopped():
                if self.heap.least_key() < INFINITY:
                    variable = self.heap.pop()
                    order.append(variable)
                    self.eliminate(variable)
                else:
                    while self.gone[to_freeze[0]]:
                        to_freeze += 1
                    self.heap.remove(to_freeze[0])
                    for index in range(self.detach(to_freeze[0])):
                        self.rescore(self.bucket[index])
        return order.to_array()

    @cfunc
    @nogil
    @exceptval(check=False)
    def build(self, noise: float) -> cython.void:
        for variable in range(self.variable_count):
            self.bits[variable] = self.variable_bits[variable] = log2(self.sizes[variable])
            self.noise[variable] = noise * self.uniform() if noise else 0.005 * variable / self.variable_count
        for factor in range(self.factor_count):
            for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                if self.stopped():
                    return
                for other in range(self.scope_start[factor], slot):
                    self.connect(self.scope_vars[slot], self.scope_vars[other])
        for variable in range(self.variable_count):
            if not self.stopped():
                self.rescore(variable)

    @cfunc
    @nogil
    @exceptval(check=False)
    def edge_slot(self, key: i64) -> i64:
        slot = cython.cast(i64, (cython.cast(u64, key) * HASH) >> 24) & (self.edge_slots - 1)
        while self.edges[slot] and self.edges[slot] != key:
            slot = (slot + 1) & (self.edge_slots - 1)
        return slot

    @cfunc
    @nogil
    @exceptval(check=False)
    def adjacent(self, first: i64, second: i64) -> bint:
        key = max(first, second) * self.variable_count + min(first, second)
        if self.edge_slots:
            return (self.sketch[first] >> (second & 63)) & 1 and self.edges[self.edge_slot(key)] != 0
        return (self.edges[key >> 6] >> (key & 63)) & 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def connect(self, first: i64, second: i64) -> bint:
        """Add an edge, and say whether it is new."""
        if self.adjacent(first, second) or self.links.failed:
            return False
        key = max(first, second) * self.variable_count + min(first, second)
        if self.edge_slots:
            self.edges[self.edge_slot(key)] = key
            self.edge_count += 1
            if 4 * self.edge_count > 3 * self.edge_slots - 4:
                self.grow_edges()
        else:
            self.edges[key >> 6] |= cython.cast(i64, cython.cast(u64, 1) << (key & 63))
        self.link(first, second)
        self.link(second, first)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def grow_edges(self) -> cython.void:
        old, old_slots = self.edges, self.edge_slots
        with cython.gil:
            try:
                self.edges = self.new_ints(4 * old_slots)
            except MemoryError:
                self.links.failed = True
                return
        self.edge_slots *= 4
        for slot in range(old_slots):
            if old[slot] and not self.stopped():
                self.edges[self.edge_slot(old[slot])] = old[slot]

    @cfunc
    @nogil
    @exceptval(check=False)
    def link(self, variable: i64, neighbour: i64) -> cython.void:
        self.sketch[variable] |= cython.cast(i64, cython.cast(u64, 1) << (neighbour & 63))
        self.links.append(neighbour)
        self.links.append(self.first_link[variable])
        if not self.links.failed:
            self.first_link[variable] = self.links.count - 2
            self.bits[variable] += self.variable_bits[neighbour]

    @cfunc
    @nogil
    @exceptval(check=False)
    def neighbours(self, variable: i64, found: p_i64) -> i64:
        count: i64 = 0
        pointer = self.first_link + variable
        while pointer[0] >= 0:
            link = self.links.items + pointer[0]
            if self.gone[link[0]]:
                pointer[0] = link[1]
            else:
                found[count] = link[0]
                count += 1
                pointer = link + 1
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def rescore(self, variable: i64) -> cython.void:
        if self.stages[variable] < 0:
            return
        if self.bits[variable] > self.most_bits + 1e-6:
            self.heap.set(variable, INFINITY)
            return
        fill = 0.0
        if self.fill_weight:
            for index in range(self.neighbours(variable, self.scratch)):
                first = self.scratch[index]
                for other in range(index):
                    if not self.adjacent(first, self.scratch[other]):
                        fill += self.variable_bits[first] * self.variable_bits[self.scratch[other]]
        score = self.fill_weight * fill + self.size_weight * self.bits[variable] + self.noise[variable]
        self.heap.set(variable, score + 1e9 * self.stages[variable])

    @cfunc
    @nogil
    @exceptval(check=False)
    def detach(self, variable: i64) -> i64:
        """Remove the variable, leave its neighbours in `bucket`, and count them."""
        count = self.neighbours(variable, self.bucket)
        self.gone[variable] = True
        for index in range(count):
            self.bits[self.bucket[index]] -= self.variable_bits[variable]
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def eliminate(self, variable: i64) -> cython.void:
        count = self.detach(variable)
        for index in range(count):
            for other in range(index):
                if self.connect(self.bucket[index], self.bucket[other]) and self.fill_weight:
                    self.credit_common_neighbours(self.bucket[index], self.bucket[other])
        for index in range(count):
            self.rescore(self.bucket[index])

    @cfunc
    @nogil
    @exceptval(check=False)
    def credit_common_neighbours(self, first: i64, second: i64) -> cython.void:
        """A new edge is one that its ends' common neighbours no longer have to fill in."""
        if self.bits[first] > self.bits[second]:
            first, second = second, first
        credit = self.fill_weight * self.variable_bits[first] * self.variable_bits[second]
        for index in range(self.neighbours(first, self.scratch)):
            common = self.scratch[index]
            if common != second and self.stages[common] >= 0 and self.adjacent(common, second):
                self.heap.set(common, self.heap.keys[common] - credit)


Twig = cython.struct(degree=cython.int, neighbours=cython.int)


@final
@cclass
class Leaves(ScopeKernel):
    """Last to first, which often suits a model as it was built, but leaves before the rest, which suits any forest.

    Invariant: of a variable's pair factors with variables not yet ordered, `degree` is the count and `neighbours` the
    exclusive or of those variables, so it names a leaf's last neighbour. A larger factor counts twice, for good.
    """

    twigs: cython.pointer[Twig]
    ordered: p_i64
    queue: p_int
    queued: i64

    def order(self) -> Any:
        order = np.empty(self.variable_count, np.int64)
        self.ordered, self.queue = self.ints(order), self.new_small_ints(self.variable_count + AHEAD)
        self.twigs = twigs = cython.cast("Twig*", self.new_ints(self.variable_count))
        head: i64 = 0
        with nogil:
            self.count_neighbours()
            for variable in range(self.variable_count - 1, -1, -1):
                prefetch(twigs + twigs[max(variable - AHEAD, 0)].neighbours)
                if twigs[variable].degree <= 1:
                    self.pluck(variable, variable)
            while head < self.queued:
                prefetch(twigs + self.queue[head + AHEAD])
                prefetch(twigs + twigs[self.queue[head + AHEAD // 2]].neighbours)
                self.pluck(self.queue[head], -1)
                head += 1
            for variable in range(self.variable_count - 1, -1, -1):
                if twigs[variable].degree > 1:
                    self.pluck(variable, -1)
        return order

    @cfunc
    @nogil
    @exceptval(check=False)
    def count_neighbours(self) -> cython.void:
        last_slot = self.scope_start[self.factor_count] - 1
        for factor in range(self.factor_count):
            scope = self.scope_vars + self.scope_start[factor]
            arity = self.scope_start[factor + 1] - self.scope_start[factor]
            for axis in range(arity if arity > 1 else 0):
                prefetch(self.twigs + self.scope_vars[min(self.scope_start[factor] + axis + AHEAD, last_slot)])
                twig = self.twigs + scope[axis]
                twig.degree += 1 if arity == 2 else 2
                twig.neighbours ^= scope[axis == 0]

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def pluck(self, variable: i64, scanned: i64) -> cython.void:
        """Order the variable. If that makes a leaf of one that the scan has passed, queue it."""
        self.ordered[0] = variable
        self.ordered += 1
        if self.twigs[variable].degree == 1:
            neighbour = self.twigs[variable].neighbours
            twig = self.twigs + neighbour
            twig.degree -= 1
            twig.neighbours ^= variable
            self.queue[self.queued] = neighbour
            self.queued += (twig.degree == 1) & (neighbour > scanned)


@final
@cclass
class Sweep(ScopeKernel):
    """Breadth-first search over the graph of variables."""

    variable_seen: p_i64
    factor_seen: p_i64
    queue: p_i64

    def order(self, passes: i64) -> tuple[Any, Any]:
        """Variables component by component, and each one's component. Each pass starts where the last one ended."""
        self.load_uses()
        self.variable_seen, self.factor_seen = self.new_ints(self.variable_count), self.new_ints(self.factor_count)
        order, labels = np.empty(self.variable_count, np.int64), np.empty(self.variable_count, np.int64)
        self.queue = self.ints(order)
        component = self.ints(labels)
        component_count: i64 = 0
        count: i64 = 0
        with nogil:
            for root in range(self.variable_count):
                if self.variable_seen[root]:
                    continue
                for mark in range(1, passes + 1):
                    count = self.search(root if mark == 1 else self.queue[count - 1], mark)
                for index in range(count):
                    component[self.queue[index]] = component_count
                component_count += 1
                self.queue += count
        return order, labels

    @cfunc
    @nogil
    @exceptval(check=False)
    def search(self, root: i64, mark: i64) -> i64:
        self.queue[0], self.variable_seen[root] = root, mark
        head: i64 = 0
        count: i64 = 1
        while head < count:
            for use in range(self.use_start[self.queue[head]], self.use_start[self.queue[head] + 1]):
                factor = self.use_factor[use]
                if self.factor_seen[factor] == mark:
                    continue
                self.factor_seen[factor] = mark
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    if self.variable_seen[self.scope_vars[slot]] != mark:
                        self.variable_seen[self.scope_vars[slot]] = mark
                        self.queue[count] = self.scope_vars[slot]
                        count += 1
            head += 1
        return count
