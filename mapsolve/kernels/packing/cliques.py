"""Greedy walks among the items of a `Packing`: violated clique inequalities, and rounding."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, Kernel

VIOLATED = cython.declare(cython.double, 1.001)


@final
@cclass
class Cliques(Kernel):
    """Two items are rivals if they make up a clash or belong to one variable, whose items are numbered in a row.

    Item i has the slots `slot_start[i]:slot_start[i + 1]`, one per clash; `rival` is -1 where that has more items.
    """

    item_count: i64
    variables: p_i64
    sibling_start: p_i64
    slot_start: p_i64
    slot_clash: p_i64
    rival: p_i64
    candidates: p_i64
    marks: p_i64
    mark: i64
    work = cython.declare(cython.double, visibility="public")
    limits: Any

    def __init__(self, packing: Any) -> None:
        Kernel.__init__(self)
        clashes, self.item_count, self.limits = packing.clashes, len(packing.gains), packing.clashes.limits
        slot_start, slot_clash = clashes.by_item(self.item_count)
        firsts, own = clashes.start[slot_clash], np.repeat(np.arange(self.item_count), np.diff(slot_start))
        rivals = np.where(clashes.sizes[slot_clash] == 2, clashes.items[firsts] + clashes.items[firsts + 1] - own, -1)
        self.slot_start, self.slot_clash, self.rival = self.ints(slot_start), self.ints(slot_clash), self.ints(rivals)
        self.variables = self.ints(packing.variables)
        self.sibling_start = self.ints(np.searchsorted(packing.variables, np.arange(len(packing.fallback) + 1)))
        self.candidates, self.marks = self.new_ints(self.item_count), self.new_ints(self.item_count)

    def violated(self, share_array: Any, seed_array: Any) -> tuple[Any, Any]:
        """Starts and items of maximal cliques whose shares total over 1. There is one if any two rivals' do."""
        held: Kernel = Kernel()
        shares, seeds, covered = held.floats(share_array), held.ints(seed_array), held.new_flags(self.item_count)
        count: i64 = len(seed_array)
        starts: IntList = IntList()
        members: IntList = IntList()
        starts.append(0)
        with nogil:
            for index in range(count):
                before = members.count
                if covered[seeds[index]] or not self.grow(seeds[index], shares, members):
                    members.count = before
                    continue
                starts.append(members.count)
                for slot in range(before, members.count):
                    covered[members.items[slot]] = True
        return starts.to_array(), members.to_array()

    def round(self, order_array: Any) -> Any:
        """Take the items in this order, each unless it breaks a clash or its variable has one."""
        held: Kernel = Kernel()
        order, room = held.ints(order_array), held.ints(self.limits.copy())
        done: p_uchar = held.new_flags(self.variables[self.item_count - 1] + 1)
        taken: IntList = IntList()
        with nogil:
            for index in range(self.item_count):
                item = order[index]
                fits: bint = not done[self.variables[item]]
                for slot in range(self.slot_start[item], self.slot_start[item + 1]):
                    fits = fits and room[self.slot_clash[slot]] > 0
                if fits:
                    taken.append(item)
                    done[self.variables[item]] = True
                    for slot in range(self.slot_start[item], self.slot_start[item + 1]):
                        room[self.slot_clash[slot]] -= 1
        self.work += 3 * self.slot_start[self.item_count]
        return taken.to_array()

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_rivals(self, item: i64) -> i64:
        """Put the item's rivals in `candidates`, each once, and return their number."""
        self.mark += 1
        count: i64 = 0
        for sibling in range(self.sibling_start[self.variables[item]], self.sibling_start[self.variables[item] + 1]):
            if sibling != item:
                self.candidates[count] = sibling
                count += 1
        for slot in range(self.slot_start[item], self.slot_start[item + 1]):
            if self.rival[slot] >= 0 and self.marks[self.rival[slot]] != self.mark:
                self.candidates[count], self.marks[self.rival[slot]] = self.rival[slot], self.mark
                count += 1
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep_rivals(self, item: i64, count: i64) -> i64:
        """Keep those of so many candidates that are the item's rivals, and return their number."""
        self.mark += 1
        for slot in range(self.slot_start[item], self.slot_start[item + 1]):
            if self.rival[slot] >= 0:
                self.marks[self.rival[slot]] = self.mark
        kept: i64 = 0
        for index in range(count):
            other = self.candidates[index]
            self.candidates[kept] = other
            kept += other != item and (self.marks[other] == self.mark or self.variables[other] == self.variables[item])
        self.work += 20 + 2 * (self.slot_start[item + 1] - self.slot_start[item]) + 4 * count
        return kept

    @cfunc
    @nogil
    @exceptval(check=False)
    def grow(self, seed: i64, shares: p_double, members: IntList) -> bint:
        """Append a clique of the seed and ever the rival of greatest share; give up once it cannot be violated."""
        members.append(seed)
        total, count = shares[seed], self.list_rivals(seed)
        while count:
            best, left = self.candidates[0], 0.0
            for index in range(count):
                left += shares[self.candidates[index]]
                if shares[self.candidates[index]] > shares[best]:
                    best = self.candidates[index]
            if total + left <= VIOLATED:
                return False
            members.append(best)
            total, count = total + shares[best], self.keep_rivals(best, count)
        return total > VIOLATED
