"""An assignment with the gain of every single-variable move kept up to date: what all local searches work on."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, inline, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.kinds.kind import Kind, KindKernel
from cython.cimports.mapsolve.kernels.local.moves import CLAUSE, COMPACT, PAIR, WIDE, Bag, Pair, put
from cython.cimports.mapsolve.kernels.vectors import wide_void

from mapsolve.kernels.kinds.kind import NAMES

MOST_STIRRED = cython.declare(cython.const[i64], 40)  # Of a compact factor's variables, so that a move stays cheap.
# Of a violation: rounding could make such gains for ever.
NEGLIGIBLE = cython.declare(cython.const[cython.double], 1e-11)


@cclass
class Moves(KindKernel):
    """No value counts as less than its factor's floor, so that moves can cross what is forbidden. Each factor's values
    are multiplied by its `emphasis`.

    Invariant: `local[x]`, for a state x of variable v, is the sum of v's tables and clauses if v alone moved to x, and
    `line` adds its compact factors. A wide table's `entry` is the current one. A clause has `unmatched` variables that
    are not in their listed states, and `lone` is the exclusive or of their slots. While `stirring`, a variable whose
    gains may have changed is in `stirred`.
    """

    def __init__(self, layout: Any, stop: Stop | None = None, seed: int = 0) -> None:
        KindKernel.__init__(self, layout.model, stop, seed)
        self.load_uses()
        count = self.variable_count
        self.value = 0
        self.states, self.best_states, self.stirred = self.new_ints(count), self.new_ints(count), self.new_bag(count)
        self.local, self.scratch = self.new_floats(self.state_start[count]), self.new_floats(self.largest_size)
        self.floors, self.emphasis = self.new_floats(self.factor_count), self.new_floats(self.factor_count)
        self.entry, self.unmatched, self.lone = (
            self.new_ints(self.factor_count),
            self.new_ints(self.factor_count),
            self.new_ints(self.factor_count),
        )
        self.shapes, self.pair_start = self.ints(layout.shapes), self.ints(layout.pair_start)
        self.wide_start, self.wide_uses = self.ints(layout.wide_start), self.ints(layout.wide_uses)
        self.compact_start, self.compact_uses = self.ints(layout.compact_start), self.ints(layout.compact_uses)
        self.watch_start, self.watched = self.ints(layout.watch_start), self.ints(layout.watched)
        self.pairs = cython.cast("Pair*", self.new_flags(len(layout.pair_uses) * cython.sizeof(Pair)))
        list_pairs(
            self, self.ints(layout.pair_uses), self.floats(layout.transposed), self.ints(layout.transposed_start)
        )
        self.tally_start = self.new_ints(self.factor_count + 1)
        for factor in range(self.factor_count):
            room = cython.cast(Kind, self.handler(factor)).tally_room(factor) if self.shapes[factor] == COMPACT else 0
            self.tally_start[factor + 1] = self.tally_start[factor] + room
        self.tallies = self.new_floats(self.tally_start[self.factor_count])

    @cfunc
    def new_bag(self, count: i64) -> Bag:
        return Bag(self.new_ints(count), self.ints(np.full(count, -1)), 0)

    def begin(self, states: Any, floors: Any, hard: float) -> None:
        """Start a run from these states, with a floor per factor and what a compact factor's violation loses."""
        held: Kernel = Kernel()
        memcpy(self.states, held.ints(states), 8 * self.variable_count)
        memcpy(self.best_states, self.states, 8 * self.variable_count)
        memcpy(self.floors, held.floats(floors), 8 * self.factor_count)
        self.hard, self.least_gain, self.best_value = hard, NEGLIGIBLE * hard, -INFINITY
        with nogil:
            for factor in range(self.factor_count):
                self.emphasis[factor] = self.weights[factor] if self.weights else 1
            self.reset()

    def best(self) -> Any:
        """The best assignment of this run."""
        return copy_of(self.best_states, self.variable_count)

    def current(self) -> Any:
        return copy_of(self.states, self.variable_count)

    def losses(self) -> Any:
        """What each variable's best other move would lose."""
        array, held = np.empty(self.variable_count), Kernel()
        out = held.floats(array)
        with nogil:
            for variable in range(self.variable_count):
                self.best_other(variable, out + variable)
        return -array

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep_if_best(self, value: float) -> cython.void:
        if value > self.best_value:
            self.best_value = value
            memcpy(self.best_states, self.states, 8 * self.variable_count)
            self.work += 0.2 * self.variable_count

    @cfunc
    @nogil
    @exceptval(check=False)
    def reset(self) -> cython.void:
        """Work out all gains afresh. `value` then counts from 0."""
        memset(self.local, 0, 8 * self.state_start[self.variable_count])
        self.value = 0
        for factor in range(self.factor_count):
            if self.shapes[factor] == COMPACT:
                cython.cast(Kind, self.handler(factor)).count(
                    factor, self.states, self.tallies + self.tally_start[factor]
                )
            elif self.shapes[factor] == CLAUSE:
                count_unmatched(self, factor)
            else:
                self.entry[factor] = self.entry_index(factor, self.states)
            self.add_factor(factor, self.emphasis[factor])

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_factor(self, factor: i64, weight: float) -> cython.void:
        """Add a multiple of the factor to the gains of its variables."""
        first, end = self.scope_start[factor], self.scope_start[factor + 1]
        self.work += 10 + 5 * (end - first)
        if self.shapes[factor] == CLAUSE:
            for slot in range(first, end if self.unmatched[factor] <= 1 else first):
                if not self.unmatched[factor] or slot == self.lone[factor]:
                    charge(self, factor, slot, weight * clause_value(self, factor))
        elif self.shapes[factor] == COMPACT:
            stir_some(self, factor)
        else:
            entry, floor = self.values + self.entry_index(factor, self.states), self.floors[factor]
            stride: i64 = 1
            for slot in range(end - 1, first - 1, -1):
                variable = self.scope_vars[slot]
                local, line = self.local + self.state_start[variable], entry - stride * self.states[variable]
                for state in range(self.sizes[variable]):
                    local[state] += weight * max(line[state * stride], floor)
                stride *= self.sizes[variable]
                self.work += self.sizes[variable]
                stir(self, variable)

    @cfunc
    @nogil
    @exceptval(check=False)
    def line(self, variable: i64) -> p_double:
        """The assignment's value for each state of one variable, up to a constant. It is valid until the next call."""
        local, size = self.local + self.state_start[variable], self.sizes[variable]
        if self.compact_start[variable] == self.compact_start[variable + 1]:
            return local
        memcpy(self.scratch, local, 8 * size)
        for index in range(self.compact_start[variable], self.compact_start[variable + 1]):
            use = self.compact_uses[index]
            factor = self.use_factor[use]
            tally, hard = self.tallies + self.tally_start[factor], self.hard * self.emphasis[factor]
            cython.cast(Kind, self.handler(factor)).add_line(
                factor, self.place_of(use), self.states, tally, hard, self.scratch
            )
            self.work += 15 + 2 * size
        return self.scratch

    @cfunc
    @nogil
    @exceptval(check=False)
    def best_other(self, variable: i64, gain: p_double) -> i64:
        """The variable's best state besides its own, with what moving there gains. Ties go by a random turn."""
        line, own, size = self.line(variable), self.states[variable], self.sizes[variable]
        best: i64 = 1 - own
        if size > 2:
            kept, line[own] = line[own], -INFINITY
            top = greatest(line, size)
            best = self.below(size)
            while line[best] < top:
                best = best + 1 if best + 1 < size else 0
            line[own] = kept
        gain[0] = line[best] - line[own]
        self.work += 6 + size
        return best

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, variable: i64, state: i64) -> cython.void:
        """The caller adds the gain to `value`."""
        old, self.states[variable] = self.states[variable], state
        move_pairs(self, variable, old)
        for index in range(self.wide_start[variable], self.wide_start[variable + 1]):
            move_wide(self, self.wide_uses[index], variable, state - old)
        left, taken = self.state_start[variable] + old, self.state_start[variable] + state
        for index in range(self.watch_start[left], self.watch_start[left + 1]):
            move_clause(self, self.watched[2 * index], self.watched[2 * index + 1], 1)
        for index in range(self.watch_start[taken], self.watch_start[taken + 1]):
            move_clause(self, self.watched[2 * index], self.watched[2 * index + 1], -1)
        for index in range(self.compact_start[variable], self.compact_start[variable + 1]):
            use = self.compact_uses[index]
            factor = self.use_factor[use]
            tally = self.tallies + self.tally_start[factor]
            cython.cast(Kind, self.handler(factor)).move(factor, self.place_of(use), old, self.states, tally)
            stir_some(self, factor)
        self.work += 20


@cfunc
def copy_of(states: p_i64, count: i64) -> Any:
    array, held = np.empty(count, np.int64), Kernel()
    memcpy(held.ints(array), states, 8 * count)
    return array


def shapes_of(model: Any) -> tuple[Any, Any, Any, Any, Any]:
    """How each factor's gains are kept, and that again as a mask each for pairs, wide tables, clauses and the rest."""
    kinds = model.factor_kinds
    tables = np.where(model.arities == 2, PAIR, WIDE)
    shapes = np.where(kinds == 0, tables, np.where(kinds == NAMES.index("nogood"), CLAUSE, COMPACT))
    return shapes, shapes == PAIR, shapes == WIDE, shapes == CLAUSE, shapes == COMPACT


def transpose_tables(model: Any, factor_array: Any, start_array: Any) -> Any:
    """The pair tables of these factors, each transposed, at the starts that are given per table."""
    kernel: KindKernel = KindKernel(model)
    array = np.empty(start_array[-1])
    out, factors, starts = kernel.floats(array), kernel.ints(factor_array), kernel.ints(start_array)
    count: i64 = len(factor_array)
    with nogil:
        for index in range(count):
            table, scope = kernel.table_of[factors[index]], kernel.scope_vars + kernel.scope_start[factors[index]]
            rows, columns = kernel.sizes[scope[0]], kernel.sizes[scope[1]]
            for row in range(rows):
                for column in range(columns):
                    out[starts[table] + column * rows + row] = kernel.values[
                        kernel.table_start[table] + row * columns + column
                    ]
    return array


@cfunc
@nogil
@exceptval(check=False)
def list_pairs(self: Moves, uses: p_i64, transposed: p_double, transposed_start: p_i64) -> cython.void:
    for variable in range(self.variable_count):
        for index in range(self.pair_start[variable], self.pair_start[variable + 1]):
            factor = self.use_factor[uses[index]]
            scope, table = self.scope_vars + self.scope_start[factor], self.table_of[factor]
            rows = (
                self.values + self.table_start[table] if scope[0] == variable else transposed + transposed_start[table]
            )
            self.pairs[index] = Pair(rows, scope[scope[0] == variable], factor)


@cfunc
@inline
@nogil
@exceptval(check=False)
def greatest(values: p_double, count: i64) -> float:
    even: float = values[count - 1]
    odd: float = even
    for half in range(count >> 1):
        even, odd = max(even, values[2 * half]), max(odd, values[2 * half + 1])
    return max(even, odd)


@cfunc
@inline
@nogil
@exceptval(check=False)
def stir(self: Moves, variable: i64) -> cython.void:
    if self.stirring:
        put(cython.address(self.stirred), variable)


@cfunc
@nogil
@exceptval(check=False)
def stir_some(self: Moves, factor: i64) -> cython.void:
    first, arity = self.scope_start[factor], self.scope_start[factor + 1] - self.scope_start[factor]
    for turn in range(min(arity, MOST_STIRRED) if self.stirring else 0):
        stir(self, self.scope_vars[first + (turn if arity <= MOST_STIRRED else self.below(arity))])
        self.work += 3


@cfunc
@nogil
@exceptval(check=False)
def move_pairs(self: Moves, variable: i64, old: i64) -> wide_void:
    state, work = self.states[variable], 0.0
    for index in range(self.pair_start[variable], self.pair_start[variable + 1]):
        pair = self.pairs[index]
        size, local = self.sizes[pair.other], self.local + self.state_start[pair.other]
        new, before = pair.rows + state * size, pair.rows + old * size
        weight, floor = self.emphasis[pair.factor], self.floors[pair.factor]
        if size == 2:  # Spelt out, as setting up the loop below would take longer than this does.
            local[0] += weight * (max(new[0], floor) - max(before[0], floor))
            local[1] += weight * (max(new[1], floor) - max(before[1], floor))
        else:
            for other in range(size):
                local[other] += weight * (max(new[other], floor) - max(before[other], floor))
        work += 4 + 0.5 * size
        stir(self, pair.other)
    self.work += work


@cfunc
@inline
@nogil
@exceptval(check=False)
def move_wide(self: Moves, use: i64, variable: i64, change: i64) -> cython.void:
    factor, step = self.use_factor[use], change * self.use_stride[use]
    weight, floor = self.emphasis[factor], self.floors[factor]
    stride: i64 = 1
    for slot in range(self.scope_start[factor + 1] - 1, self.scope_start[factor] - 1, -1):
        other = self.scope_vars[slot]
        if other != variable:
            local, line = (
                self.local + self.state_start[other],
                self.values + self.entry[factor] - stride * self.states[other],
            )
            for state in range(self.sizes[other]):
                local[state] += weight * (max(line[state * stride + step], floor) - max(line[state * stride], floor))
            self.work += 6 + 1.5 * self.sizes[other]
            stir(self, other)
        stride *= self.sizes[other]
    self.entry[factor] += step


@cfunc
@inline
@nogil
@exceptval(check=False)
def clause_value(self: Moves, factor: i64) -> float:
    return max(self.values[self.table_start[self.table_of[factor]]], self.floors[factor])


@cfunc
@inline
@nogil
@exceptval(check=False)
def listed_state(self: Moves, factor: i64, slot: i64) -> i64:
    return cython.cast(i64, self.values[self.table_start[self.table_of[factor]] + 1 + slot - self.scope_start[factor]])


@cfunc
@inline
@nogil
@exceptval(check=False)
def charge(self: Moves, factor: i64, slot: i64, amount: float) -> cython.void:
    variable, listed = self.scope_vars[slot], listed_state(self, factor, slot)
    local, own = self.local + self.state_start[variable], self.states[variable]
    local[listed] += amount
    all_local: cython.bint = self.compact_start[variable] == self.compact_start[variable + 1]
    if amount < 0 if listed == own else amount > 0 and (local[listed] > local[own] or not all_local):
        stir(self, variable)


@cfunc
@nogil
@exceptval(check=False)
def count_unmatched(self: Moves, factor: i64) -> cython.void:
    self.unmatched[factor] = self.lone[factor] = 0
    for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
        if self.states[self.scope_vars[slot]] != listed_state(self, factor, slot):
            self.unmatched[factor], self.lone[factor] = self.unmatched[factor] + 1, self.lone[factor] ^ slot


@cfunc
@inline
@nogil
@exceptval(check=False)
def move_clause(self: Moves, factor: i64, own_slot: i64, change: i64) -> cython.void:
    """A variable has left its listed state (change 1) or taken it (-1). A listed state is charged while all the other
    variables are in theirs."""
    others: i64 = self.unmatched[factor] + min(change, 0)
    lone: i64 = self.lone[factor] ^ (own_slot if change < 0 else 0)
    self.unmatched[factor], self.lone[factor] = self.unmatched[factor] + change, self.lone[factor] ^ own_slot
    self.work += 4
    if others <= 1:
        amount = -change * self.emphasis[factor] * clause_value(self, factor)
        for slot in range(
            lone if others else self.scope_start[factor], lone + 1 if others else self.scope_start[factor + 1]
        ):
            if slot != own_slot:
                charge(self, factor, slot, amount)
                self.work += 8
