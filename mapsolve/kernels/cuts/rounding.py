"""Rounding a point of the relaxation one variable at a time, so that ties and forbidden entries stay consistent."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.mapsolve.kernels.base import ModelKernel, Stop


@final
@cclass
class Rounder(ModelKernel):
    """Invariant after `propagate`: each live state has, in each of its factors, a column whose states all live."""

    column_start: p_i64
    column_entry: p_i64
    scores: p_double
    dead: p_uchar
    trail: p_i64
    trail_length: i64
    queue: p_i64
    queued: p_uchar
    queue_length: i64
    best: p_double
    totals: p_double
    places: p_i64

    def __init__(self, program: Any, scores: Any, stop: Stop | None = None) -> None:
        ModelKernel.__init__(self, program.model, stop)
        self.load_uses()
        self.column_start, self.column_entry = self.ints(program.column_start), self.ints(program.column_entry)
        self.scores = self.floats(scores)
        count = self.state_start[self.variable_count]
        self.dead, self.trail, self.best = self.new_flags(count), self.new_ints(count), self.new_floats(count)
        self.queue, self.queued = self.new_ints(self.factor_count), self.new_flags(self.factor_count)
        self.totals, self.places = self.new_floats(self.largest_size), self.new_ints(self.largest_arity)

    def round(self, order_array: Any, blame_array: Any, patience: i64) -> Any:
        """Give each variable in turn its best state, and backtrack at a dead end; None after `patience` of those.

        Each dead end adds one to the blame of the variable chosen last.
        """
        order, blame = self.ints(order_array), self.ints(blame_array)
        array = np.zeros(self.variable_count, np.int64)
        states, marks = self.ints(array), self.new_ints(self.variable_count)
        depth: i64 = 0
        with nogil:
            self.restore(0)
            for factor in range(self.factor_count):
                self.enqueue(factor)
            while depth >= 0 and patience and not self.stopped():
                if not self.propagate() or (depth < self.variable_count and self.exhausted(order[depth])):
                    depth, patience = depth - 1, patience - 1
                    if depth >= 0:
                        blame[order[depth]] += 1
                        self.restore(marks[depth])
                        self.remove(order[depth], states[order[depth]])
                elif depth == self.variable_count:
                    with cython.gil:
                        return array
                else:
                    marks[depth] = self.trail_length
                    states[order[depth]] = self.choose(order[depth])
                    depth += 1
        return None

    @cfunc
    @nogil
    @exceptval(check=False)
    def enqueue(self, factor: i64) -> cython.void:
        """Only a factor with forbidden entries can rule a state out."""
        entries = self.table_start[self.table_of[factor] + 1] - self.table_start[self.table_of[factor]]
        if not self.queued[factor] and self.column_start[factor + 1] - self.column_start[factor] < entries:
            self.queued[factor], self.queue[self.queue_length] = True, factor
            self.queue_length += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def remove(self, variable: i64, state: i64) -> cython.void:
        place = self.state_start[variable] + state
        if not self.dead[place]:
            self.dead[place], self.trail[self.trail_length] = True, place
            self.trail_length += 1
            for use in range(self.use_start[variable], self.use_start[variable + 1]):
                self.enqueue(self.use_factor[use])

    @cfunc
    @nogil
    @exceptval(check=False)
    def restore(self, mark: i64) -> cython.void:
        while self.trail_length > mark:
            self.trail_length -= 1
            self.dead[self.trail[self.trail_length]] = False

    @cfunc
    @nogil
    @exceptval(check=False)
    def exhausted(self, variable: i64) -> bint:
        for place in range(self.state_start[variable], self.state_start[variable + 1]):
            if not self.dead[place]:
                return False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def survey(self, factor: i64) -> bint:
        """Set `best`, for each state in the factor's scope, to its best live column's score; say whether any lives."""
        scope = self.scope_vars + self.scope_start[factor]
        arity: i64 = self.scope_start[factor + 1] - self.scope_start[factor]
        for axis in range(arity):
            for place in range(self.state_start[scope[axis]], self.state_start[scope[axis] + 1]):
                self.best[place] = -INFINITY
        alive: bint = False
        for column in range(self.column_start[factor], self.column_start[factor + 1]):
            entry = self.column_entry[column]
            for axis in range(arity - 1, -1, -1):
                self.places[axis] = self.state_start[scope[axis]] + entry % self.sizes[scope[axis]]
                entry //= self.sizes[scope[axis]]
                if self.dead[self.places[axis]]:
                    break
            else:
                alive = True
                for axis in range(arity):
                    self.best[self.places[axis]] = max(self.best[self.places[axis]], self.scores[column])
        return alive

    @cfunc
    @nogil
    @exceptval(check=False)
    def propagate(self) -> bint:
        while self.queue_length:
            self.queue_length -= 1
            factor = self.queue[self.queue_length]
            if not self.survey(factor):
                self.queue_length += 1
                return False
            for slot in range(self.scope_start[factor], self.scope_start[factor + 1]):
                variable = self.scope_vars[slot]
                for state in range(self.sizes[variable]):
                    if self.best[self.state_start[variable] + state] == -INFINITY:
                        self.remove(variable, state)
            self.queued[factor] = False
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self, variable: i64) -> i64:
        """Keep only the state whose factors' best live columns score most."""
        size = self.sizes[variable]
        for state in range(size):
            self.totals[state] = 0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            self.survey(self.use_factor[use])
            for state in range(size):
                self.totals[state] += self.best[self.state_start[variable] + state]
        chosen: i64 = 0
        for state in range(size):
            if self.totals[state] > self.totals[chosen]:
                chosen = state
        for state in range(size):
            if state != chosen:
                self.remove(variable, state)
        return chosen
