"""Tabu search with weights: at each local optimum the factors that fail count for more, until they are mended."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.local.moves import CLAUSE, Bag, Moves, discard, put

# Of gaining moves, or of a failing factor's variables; the best is made.
SAMPLE = cython.declare(cython.const[i64], 30)
MOST_RAISED = cython.declare(cython.const[i64], 50)  # Violated factors per local optimum.


@final
@cclass
class Weighting(Moves):
    """`failing` holds the factors below their best, except those at or below their floor, which are `violated`. Apart
    from those, `loss` sums how far below they lie. A variable may not move again before step `free_at`."""

    tops: p_double
    shortfalls: p_double
    free_at: p_i64
    failing: Bag
    violated: Bag
    loss: float
    step: i64
    tenure: i64

    def __init__(self, layout: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Moves.__init__(self, layout, stop, seed)
        self.tops = self.floats(layout.model.ranges.greatest[layout.model.table_of])
        self.shortfalls, self.free_at = self.new_floats(self.factor_count), self.new_ints(self.variable_count)
        self.failing, self.violated = self.new_bag(self.factor_count), self.new_bag(self.factor_count)

    def walk(self, tenure: i64, memory: float, soft_step: float, work: float) -> None:
        """Moves are tabu for up to `tenure` steps, and weights fade by half over `memory` local optima. At a possible
        assignment, one failing factor gains `soft_step` times its own weight."""
        end, self.tenure = self.work + work, tenure
        optima = 0.0
        with nogil:
            self.stirring = True
            self.fade(1)
            while self.work < end and not self.stopped():
                self.step += 1
                if not self.improve():
                    optima += 1
                    if not self.escape(soft_step):
                        break
                if optima > memory:
                    self.fade(0.5)
                    optima = 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def base(self, factor: i64) -> float:
        return self.weights[factor] if self.weights else 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def fade(self, kept: float) -> cython.void:
        self.loss = 0
        for factor in range(self.factor_count):
            self.emphasis[factor] = self.base(factor) + kept * (self.emphasis[factor] - self.base(factor))
            self.shortfalls[factor] = 0
        self.reset()
        for factor in range(self.factor_count):
            self.review(factor)

    @cfunc
    @nogil
    @exceptval(check=False)
    def review(self, factor: i64) -> cython.void:
        if self.shapes[factor] == CLAUSE:
            value = 0 if self.unmatched[factor] else self.values[self.table_start[self.table_of[factor]]]
        else:
            value = self.value_at(factor, self.states) / self.base(factor)
            self.work += 2 * (self.scope_start[factor + 1] - self.scope_start[factor])
        violated: bint = value <= self.floors[factor]
        shortfall = 0 if violated else self.base(factor) * (self.tops[factor] - value)
        self.loss += shortfall - self.shortfalls[factor]
        self.shortfalls[factor] = shortfall
        keep(cython.address(self.violated), factor, violated)
        keep(cython.address(self.failing), factor, shortfall > 0)
        self.work += 10

    @cfunc
    @nogil
    @exceptval(check=False)
    def make(self, variable: i64, state: i64) -> cython.void:
        left, taken = self.state_start[variable] + self.states[variable], self.state_start[variable] + state
        self.move(variable, state)
        self.free_at[variable] = self.step + 2 + self.below(self.tenure)
        for index in range(self.pair_start[variable], self.pair_start[variable + 1]):
            self.review(self.pairs[index].factor)
        for index in range(self.wide_start[variable], self.wide_start[variable + 1]):
            self.review(self.use_factor[self.wide_uses[index]])
        for index in range(self.compact_start[variable], self.compact_start[variable + 1]):
            self.review(self.use_factor[self.compact_uses[index]])
        for index in range(self.watch_start[left], self.watch_start[left + 1]):
            if self.unmatched[self.watched[2 * index]] == 1:
                self.review(self.watched[2 * index])
        for index in range(self.watch_start[taken], self.watch_start[taken + 1]):
            if not self.unmatched[self.watched[2 * index]]:
                self.review(self.watched[2 * index])
        put(cython.address(self.stirred), variable)

    @cfunc
    @nogil
    @exceptval(check=False)
    def improve(self) -> bint:
        """Make the best of some gaining moves that are not tabu; False if there is none."""
        stirred = cython.address(self.stirred)
        gain = cython.declare(cython.double)
        best: i64 = -1
        best_state: i64 = 0
        most, gaining = 0.0, 0
        for place in range(stirred.count - 1, -1, -1):
            variable = stirred.items[place]
            state = self.best_other(variable, cython.address(gain))
            if not gain > self.least_gain:
                discard(stirred, variable)
            elif self.free_at[variable] <= self.step:
                if gain > most or (gain == most and self.free_at[variable] < self.free_at[best]):
                    best, best_state, most = variable, state, gain
                gaining += 1
                if gaining == SAMPLE:
                    break
        if best >= 0:
            self.make(best, best_state)
        return best >= 0

    @cfunc
    @nogil
    @exceptval(check=False)
    def escape(self, soft_step: float) -> bint:
        """At a local optimum, raise weights and make the best move within one failing factor; False if none fails."""
        if self.violated.count:
            first = self.below(self.violated.count)
            for turn in range(min(self.violated.count, MOST_RAISED)):
                self.raise_weight(self.violated.items[(first + turn) % self.violated.count], 1)
            self.move_within(self.violated.items[first])
            return True
        self.keep_if_best(-self.loss)
        if not self.failing.count:
            return False
        factor = self.failing.items[self.below(self.failing.count)]
        self.raise_weight(factor, soft_step)
        self.move_within(factor)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def raise_weight(self, factor: i64, step: float) -> cython.void:
        self.emphasis[factor] += step * self.base(factor)
        self.add_factor(factor, step * self.base(factor))

    @cfunc
    @nogil
    @exceptval(check=False)
    def move_within(self, factor: i64) -> cython.void:
        first, arity = self.scope_start[factor], self.scope_start[factor + 1] - self.scope_start[factor]
        gain = cython.declare(cython.double)
        best: i64 = -1
        best_state: i64 = 0
        most: float = -INFINITY
        for turn in range(min(arity, SAMPLE)):
            variable = self.scope_vars[first + (turn if arity <= SAMPLE else self.below(arity))]
            state = self.best_other(variable, cython.address(gain))
            older: bint = gain == most and best >= 0 and self.free_at[variable] < self.free_at[best]
            if self.free_at[variable] <= self.step and (gain > most or older):
                best, best_state, most = variable, state, gain
        if best >= 0:
            self.make(best, best_state)


@cfunc
@inline
@nogil
@exceptval(check=False)
def keep(bag: cython.pointer[Bag], item: i64, wanted: bint) -> cython.void:
    if wanted:
        put(bag, item)
    else:
        discard(bag, item)
