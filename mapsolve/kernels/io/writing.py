"""The loops that writing a file needs: numbers in lines, and tables as the exceptions that .wcsp lists."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, final, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import IntList, Kernel, ModelKernel


def json_as_lines(json: bytes, line_ends: Any) -> bytes:
    """A JSON list of numbers as lines that end at these rising counts and at the last, without any final `.0`."""
    kernel: Kernel = Kernel()
    text: p_uchar = json
    output: p_uchar = kernel.flags(np.empty(len(json), np.uint8))
    ends: p_i64 = kernel.ints(np.append(line_ends, -1))
    count: i64 = 0
    size: i64 = 0
    for at in range(1, len(json)):
        byte: cython.uchar = text[at]
        if byte == ord(",") or byte == ord("]"):
            size -= 2 * (size > 2 and text[at - 2] == ord(".") and text[at - 1] == ord("0"))
            count += 1
            byte = 10 if count == ends[0] else 32
            ends += count == ends[0]
        output[size] = byte
        size += 1
    output[size - 1] = 10
    return output[:size]


@final
@cclass
class WcspLines(ModelKernel):
    """The functions of a model whose tables hold whole `costs`, a piece at a time."""

    costs: p_i64
    uses: p_i64
    shared_as: p_i64  # Each table's number among the shared ones, or 0.
    defaults: p_i64
    states: p_i64
    shared_count: i64
    factor: i64
    numbers: IntList
    ends: IntList

    def __init__(self, model: Any, costs: Any) -> None:
        ModelKernel.__init__(self, model)
        self.costs, self.uses = self.ints(costs), self.ints(np.bincount(model.table_of))
        self.shared_as, self.defaults = self.new_ints(len(model.table_start)), self.new_ints(len(model.table_start))
        self.states = self.new_ints(self.largest_arity)
        self.shared_count = self.factor = 0

    def next_piece(self) -> tuple[Any, Any] | None:
        """Some more numbers, and the counts at which their lines end."""
        self.numbers, self.ends = IntList(), IntList()
        while self.factor < self.factor_count and self.numbers.count < 1 << 15:
            self.add_function(self.table_of[self.factor])
            self.factor += 1
        return (self.numbers.to_array(), self.ends.to_array()) if self.ends.count or self.ends.failed else None

    @cfunc
    def add_function(self, table: i64) -> cython.void:
        scope = self.scope_vars + self.scope_start[self.factor]
        arity = self.scope_start[self.factor + 1] - self.scope_start[self.factor]
        is_new = self.shared_as[table] == 0
        if is_new and self.uses[table] > 1 and arity > 1 and self.has_cost(table):
            self.shared_count += 1
            self.shared_as[table] = self.shared_count
        self.numbers.append(-arity if is_new and self.shared_as[table] else arity)
        for slot in range(arity):
            self.numbers.append(scope[slot])
        if is_new:
            self.add_table(table, scope, arity)
        else:
            self.numbers.append(self.defaults[table])
            self.end_line(-self.shared_as[table])

    @cfunc
    def has_cost(self, table: i64) -> cython.bint:
        """toulbar2 gives no number to a wide shared table of zeros, and would mistake all later ones."""
        for entry in range(self.table_start[table], self.table_start[table + 1]):
            if self.costs[entry]:
                return True
        return False

    @cfunc
    def add_table(self, table: i64, scope: p_i64, arity: i64) -> cython.void:
        """Invariant: `states` are those of the next entry, and so all zero between tables."""
        costs, length = self.costs + self.table_start[table], self.table_start[table + 1] - self.table_start[table]
        default = self.defaults[table] = majority(costs, length)
        exceptions: i64 = 0
        for entry in range(length):
            exceptions += costs[entry] != default
        self.numbers.append(default)
        self.end_line(exceptions)
        for entry in range(length):
            if costs[entry] != default:
                for slot in range(arity):
                    self.numbers.append(self.states[slot])
                self.end_line(costs[entry])
            for slot in range(arity - 1, -1, -1):
                self.states[slot] += 1
                if self.states[slot] < self.sizes[scope[slot]]:
                    break
                self.states[slot] = 0

    @cfunc
    def end_line(self, last: i64) -> cython.void:
        self.numbers.append(last)
        self.ends.append(self.numbers.count)


@cfunc
def majority(items: p_i64, count: i64) -> i64:
    """The item that fills over half of the list, if one does, by Boyer and Moore's vote; else any."""
    leader: i64 = 0
    lead: i64 = 0
    for index in range(count):
        if lead == 0:
            leader = items[index]
        lead += 1 if items[index] == leader else -1
    return leader
