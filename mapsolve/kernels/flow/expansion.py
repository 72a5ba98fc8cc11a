"""Expansion moves: the best set of variables to switch to one state, found by a minimum cut."""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, final, inline, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.mapsolve.kernels.base import Kernel, ModelKernel
from cython.cimports.mapsolve.kernels.flow.maxflow import MaxFlow


@final
@cclass
class Expansion(ModelKernel):
    """For models whose factors have at most two variables. A forbidden entry counts as the finite `penalty`."""

    flow: MaxFlow
    penalty: float

    def __init__(self, model: Any, penalty: float, stop: Any) -> None:
        ModelKernel.__init__(self, model, stop)
        self.flow = MaxFlow(self.variable_count, self.factor_count, stop)
        self.penalty = penalty

    def expand(self, assignment: Any, label: i64) -> int:
        """Switch variables to `label` in place, and count them. The move is the best one if tables are metric."""
        kernel: Kernel = Kernel()
        states = kernel.ints(assignment)
        switched: i64 = 0
        with nogil:
            self.flow.clear()
            for factor in range(self.factor_count):
                self.add_factor(factor, states, label)
            self.flow.maximise()
            for variable in range(0 if self.stopped() else self.variable_count):
                if self.flow.state(variable):
                    states[variable] = label
                    switched += 1
        return switched

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def add_factor(self, factor: i64, states: p_i64, label: i64) -> cython.void:
        """A node in state 1 switches. One that has the label already, or lacks it, gets neither gain nor edges."""
        scope, arity = (
            self.scope_vars + self.scope_start[factor],
            self.scope_start[factor + 1] - self.scope_start[factor],
        )
        if not arity:
            return
        kept = self.values + self.entry_index(factor, states)
        first, last = scope[0], scope[arity - 1]
        last_step: i64 = label - states[last] if label < self.sizes[last] else 0
        first_step: i64 = (label - states[first]) * self.sizes[last] if arity == 2 and label < self.sizes[first] else 0
        t00, t11 = self.entry(kept, 0), self.entry(kept, first_step + last_step)
        if first_step and last_step:
            self.flow.add_edge(first, last, t00, self.entry(kept, last_step), self.entry(kept, first_step), t11)
        else:
            mover = self.flow.nodes + (first if first_step else last)
            mover.gain += t11 - t00

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def entry(self, kept: p_double, step: i64) -> float:
        return max(kept[step], self.penalty)
