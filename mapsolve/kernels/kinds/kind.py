"""What the solver asks of a factor with structure, and the kernels that take such factors."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import ScopeKernel, Stop
from cython.cimports.mapsolve.kernels.kinds.kind import Live, Place, Span, Split

# A kind's code is its place here. Code 0 is a plain table, and each other names a module with a class `Factors`.
NAMES = ("table", "nogood", "sparse", "linear", "all_different", "automaton", "noisy_max")


@cclass
class Kind(ScopeKernel):
    """A model's factors of one kind. Each keeps its parameters in a block of `values`, as a table does its entries."""

    def __init__(self, model: Any) -> None:
        ScopeKernel.__init__(self, model)
        self.most_states = model.most_scope_states

    @cfunc
    @nogil
    @exceptval(check=False)
    def block(self, factor: i64) -> p_double:
        return self.values + self.table_start[self.table_of[factor]]

    @cfunc
    @nogil
    @exceptval(check=False)
    def scope(self, factor: i64) -> p_i64:
        return self.scope_vars + self.scope_start[factor]

    @cfunc
    @nogil
    @exceptval(check=False)
    def arity(self, factor: i64) -> i64:
        return self.scope_start[factor + 1] - self.scope_start[factor]

    @cfunc
    @nogil
    @exceptval(check=False)
    def state_count(self, factor: i64) -> i64:
        count: i64 = 0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            count += self.sizes[self.scope_vars[slot]]
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def free_state_count(self, factor: i64, live: Live) -> i64:
        """The live states of the variables that have several."""
        count: i64 = 0
        for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
            count += live.count[self.scope_vars[slot]] if live.count[self.scope_vars[slot]] > 1 else 0
        return count

    @cfunc
    @nogil
    @exceptval(check=False)
    def copy_live(self, variable: i64, live: Live, source: p_double, width: i64, out: p_double) -> i64:
        """Copy the `width` numbers of each live state, and return how many that makes."""
        for index in range(live.count[variable]):
            memcpy(out + index * width, source + live.states[self.state_start[variable] + index] * width, 8 * width)
        return live.count[variable] * width

    @cfunc
    @nogil
    @exceptval(check=False)
    def normalise(self, factor: i64, split: cython.pointer[Split]) -> float:
        """Take each variable's best share out of its shares and make it the choice; return the sum of those taken."""
        shares, total = split.shares, 0.0
        for slot in range(self.arity(factor)):
            size = self.sizes[self.scope(factor)[slot]]
            best: i64 = 0
            for state in range(1, size):
                best = state if shares[state] > shares[best] else best
            top = shares[best]
            if top == -INFINITY:
                return top
            for state in range(size):
                shares[state] -= top
            split.choice[slot] = best
            shares, total = shares + size, total + top
        return total

    @cfunc
    @nogil
    @exceptval(check=False)
    def value(self, factor: i64, states: p_i64) -> float:
        return 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def span(self, factor: i64) -> Span:
        return Span(0, 0, False)

    @cfunc
    @nogil
    @exceptval(check=False)
    def mark_values(self, factor: i64, marks: p_uchar) -> bint:
        """Mark the parameters that are log values; say whether whole multiples of them make up all values."""
        return False

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_constant(self, factor: i64, live: Live) -> bint:
        """True only if all live assignments have one value."""
        return False

    @cfunc
    @nogil
    @exceptval(check=False)
    def restricted_room(self, factor: i64, live: Live) -> i64:
        """The length of the block that `restrict` writes."""
        return 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def restrict(self, factor: i64, live: Live, out: p_double) -> cython.void:
        """Write the factor on the live states of the variables that have several. At least two do."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def least_gain(self, factor: i64, place: Place, rival: i64, state: i64) -> float:
        """Moving one variable from `state` to `rival` gains at least this, wherever the others are."""
        return -INFINITY

    @cfunc
    @nogil
    @exceptval(check=False)
    def split(self, factor: i64, split: cython.pointer[Split]) -> float:
        """Fill in a `Split` and return its top, or -inf. With one live assignment the top must be exact."""
        return 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def tally_room(self, factor: i64) -> i64:
        """Local search keeps a tally of this many numbers, from which `add_line` prices a move."""
        return 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def count(self, factor: i64, states: p_i64, tally: p_double) -> cython.void:
        """Set the tally for an assignment."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def move(self, factor: i64, place: Place, old: i64, states: p_i64, tally: p_double) -> cython.void:
        """Update the tally, as one variable has left the state `old`."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def add_line(
        self, factor: i64, place: Place, states: p_i64, tally: p_double, hard: float, out: p_double
    ) -> cython.void:
        """Add to `out` the value for each state of one variable, up to a constant. A violation loses about `hard`."""
        variable = self.scope(factor)[place.slot]
        own, floor = states[variable], self.span(factor).least - hard
        for state in range(self.sizes[variable]):
            states[variable] = state
            out[state] += max(self.value(factor, states), floor)
        states[variable] = own


@cclass
class KindKernel(ScopeKernel):
    """A kernel over a `FlatModel` with factors of any kind."""

    def __init__(self, model: Any, stop: Stop | None = None, seed: int = 0) -> None:
        ScopeKernel.__init__(self, model, stop, seed)
        self.weights = self.floats(model.weights) if model.weights is not None else cython.cast(p_double, cython.NULL)
        self.table_kinds, self.most_states = cython.NULL, 0
        if model.kinds is not None:
            self.table_kinds, self.most_states = self.ints(model.kinds), model.most_scope_states
            self.states_before = self.ints(model.states_before)
            self.handlers = cython.cast(cython.pp_void, self.new_ints(len(NAMES)))
            for code in model.kind_codes:
                kind = import_module(f"mapsolve.kernels.kinds.{NAMES[code]}").Factors(model)
                self.owned.append(kind)
                self.handlers[cython.cast(i64, code)] = cython.cast(cython.p_void, kind)

    @cfunc
    @nogil
    @exceptval(check=False)
    def place_of(self, use: i64) -> Place:
        """After `load_uses`, for a use in a factor with structure."""
        first, slot = self.scope_start[self.use_factor[use]], self.use_stride[use]
        return Place(slot, self.states_before[first + slot] - self.states_before[first])

    @cfunc
    @nogil
    @exceptval(check=False)
    def handler(self, factor: i64) -> cython.p_void:
        """The factor's `Kind`, or NULL for a table."""
        return self.handlers[self.table_kinds[self.table_of[factor]]] if self.table_kinds else cython.NULL

    @cfunc
    @nogil
    @exceptval(check=False)
    def value_at(self, factor: i64, states: p_i64) -> float:
        kind = self.handler(factor)
        if kind:
            return cython.cast(Kind, kind).value(factor, states)
        return self.values[self.entry_index(factor, states)] * (self.weights[factor] if self.weights else 1.0)
