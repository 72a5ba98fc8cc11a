"""Mini-buckets as a change of model: which places in the scopes stand for the same copy of their variable."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import IntList, ScopeKernel, Stop, find_root


@final
@cclass
class Copies(ScopeKernel):
    """Simulates elimination on scopes alone. A slot is a place in `scope_vars`, and all lists end in -1.

    Invariant: a table is a list of slots, one for each of its variables, and goes by the number of the factor that it
    grew from. A slot that has left its list for another of the same variable has that one as its `leader`.
    """

    ranks: object
    rank: p_i64  # Per slot, as are the next four.
    bits: p_double
    next_slot: p_i64
    leader: p_i64
    copy: p_i64
    first_slot: p_i64  # Per table, as are the next three.
    length: p_i64
    width: p_double
    next_table: p_i64
    first_table: p_i64  # Per rank, as is the next.
    marked: p_i64  # The variable's slot in the table at hand, or -1.
    groups: p_i64
    group_count: i64
    most_bits: float

    def __init__(self, model: Any, order: Any, most_bits: float, stop: Stop | None = None) -> None:
        ScopeKernel.__init__(self, model, stop)
        slot_count, factor_count = len(model.scope_vars), self.factor_count
        self.ranks = np.argsort(order)[model.scope_vars]
        self.rank = self.ints(self.ranks)
        self.bits, self.most_bits = self.floats(np.log2(model.sizes)[model.scope_vars]), most_bits
        self.next_slot, self.leader = self.new_ints(slot_count), self.ints(np.arange(slot_count))
        self.first_slot, self.length = self.ints(np.full(factor_count, -1)), self.new_ints(factor_count)
        self.width, self.next_table = self.new_floats(factor_count), self.new_ints(factor_count)
        self.first_table, self.marked = self.ints(np.full(len(order), -1)), self.ints(np.full(len(order), -1))
        self.groups = self.new_ints(factor_count)

    def split(self) -> tuple[Any, Any]:
        """Each slot's copy, and each copy's step. Call once. If it is stopped, nothing is split."""
        copies = np.empty(len(self.model.scope_vars), np.int64)
        self.copy = self.ints(copies)
        steps: IntList = IntList()
        with nogil:
            for factor in range(self.factor_count):
                for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                    self.link(factor, slot)
                self.file_table(factor)
            for step in range(self.variable_count):
                if self.stopped():
                    with cython.gil:
                        return self.ranks, np.arange(self.variable_count)
                self.partition(step)
                for index in range(self.group_count):
                    self.copy[self.unlink(self.groups[index], step)] = steps.count + index
                    self.file_table(self.groups[index])
                for _ in range(max(self.group_count, 1)):
                    steps.append(step)
            for slot in range(self.scope_start[self.factor_count]):
                self.copy[slot] = self.copy[find_root(self.leader, slot)]
        return copies, steps.to_array()

    @cfunc
    @nogil
    @exceptval(check=False)
    def link(self, table: i64, slot: i64) -> cython.void:
        self.next_slot[slot], self.first_slot[table] = self.first_slot[table], slot
        self.length[table] += 1
        self.width[table] += self.bits[slot]

    @cfunc
    @nogil
    @exceptval(check=False)
    def unlink(self, table: i64, rank: i64) -> i64:
        pointer = self.first_slot + table
        while self.rank[pointer[0]] != rank:
            pointer = self.next_slot + pointer[0]
        slot = pointer[0]
        pointer[0] = self.next_slot[slot]
        self.length[table] -= 1
        self.width[table] -= self.bits[slot]
        return slot

    @cfunc
    @nogil
    @exceptval(check=False)
    def file_table(self, table: i64) -> cython.void:
        """Put the table first in the bucket of its earliest variable, if it has any."""
        bucket, slot = self.variable_count, self.first_slot[table]
        while slot >= 0:
            bucket, slot = min(bucket, self.rank[slot]), self.next_slot[slot]
        if self.length[table]:
            self.next_table[table], self.first_table[bucket] = self.first_table[bucket], table

    @cfunc
    @nogil
    @exceptval(check=False)
    def partition(self, step: i64) -> cython.void:
        """Place the bucket's tables in groups: the longest first, and the oldest first among equals."""
        self.group_count = 0
        oldest: i64 = -1
        table = self.first_table[step]
        while table >= 0:
            following, self.next_table[table] = self.next_table[table], oldest
            oldest, table = table, following
        length: i64 = self.variable_count + 1
        while oldest >= 0:
            shorter: i64 = 0
            pointer = cython.address(oldest)
            while pointer[0] >= 0:
                table = pointer[0]
                if self.length[table] == length:
                    pointer[0] = self.next_table[table]
                    self.place(table)
                else:
                    shorter, pointer = max(shorter, self.length[table]), self.next_table + table
            length = shorter

    @cfunc
    @nogil
    @exceptval(check=False)
    def place(self, table: i64) -> cython.void:
        """Merge the table into the group that it widens least within the limit, or else make it a group."""
        slot = self.first_slot[table]
        while slot >= 0:
            self.marked[self.rank[slot]] = slot
            slot = self.next_slot[slot]
        least: float = INFINITY
        chosen: i64 = -1
        for index in range(0 if self.stopped() else self.group_count):
            group = self.groups[index]
            growth = self.growth(group, table)
            if growth < least - 1e-9 and (growth < 1e-9 or self.width[group] + growth <= self.most_bits + 1e-9):
                least, chosen = growth, group
        slot = self.first_slot[chosen] if chosen >= 0 else -1
        while slot >= 0:
            if self.marked[self.rank[slot]] >= 0:
                self.leader[self.marked[self.rank[slot]]] = slot
            slot = self.next_slot[slot]
        slot = self.first_slot[table]
        while slot >= 0:
            following, self.marked[self.rank[slot]] = self.next_slot[slot], -1
            if chosen >= 0 and self.leader[slot] == slot:
                self.link(chosen, slot)
            slot = following
        if chosen < 0:
            self.groups[self.group_count] = table
            self.group_count += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def growth(self, group: i64, table: i64) -> float:
        """The bits of the variables that the marked table has and the group lacks."""
        bits, slot = self.width[table], self.first_slot[group]
        while slot >= 0:
            bits -= self.bits[slot] if self.marked[self.rank[slot]] >= 0 else 0
            slot = self.next_slot[slot]
        return bits
