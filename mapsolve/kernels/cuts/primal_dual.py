"""A first-order solver for the linear program of cycle inequalities."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import sqrt
from cython.cimports.mapsolve.kernels.base import Kernel, Stop

CHECK_EVERY = cython.declare(i64, 16)


@final
@cclass
class PrimalDual(Kernel):
    """Maximises weights . z over a box and `Cycles`, by restarted Halpern PDHG with reflection (Lu and Yang 2024).

    Steps are diagonal (Pock and Chambolle 2011), so none needs tuning. `primal` and `multipliers` are the caller's
    arrays: a warm start going in, and always within their bounds coming out. The iterates themselves may leave them.
    Both matrices are lists of signed indices: 2i reads `signed[2i] = v[i]`, and 2i + 1 reads `-v[i]`.
    """

    column_count: i64
    row_count: i64
    row_start: p_i64
    row_terms: p_int
    column_start: p_i64
    column_terms: p_int
    weights: p_double
    lower: p_double
    upper: p_double
    column_step: p_double
    row_step: p_double
    primal: p_double
    multipliers: p_double
    primal_iterate: p_double
    dual_iterate: p_double
    primal_anchor: p_double
    dual_anchor: p_double
    signed_primal: p_double
    signed_dual: p_double
    balance: float

    def __init__(self, cycles: Any, weights: Any, box: Any, primal: Any, multipliers: Any, stop: Stop | None) -> None:
        Kernel.__init__(self, stop)
        self.column_count, self.row_count = len(weights), len(multipliers)
        self.row_start, self.row_terms = self.ints(cycles.start), self.small_ints(cycles.terms.astype(np.int32))
        self.weights, self.lower, self.upper = self.floats(weights), self.floats(box[0]), self.floats(box[1])
        self.primal, self.multipliers = self.floats(primal), self.floats(multipliers)
        self.column_start, self.column_terms = self.new_ints(len(weights) + 2), self.new_small_ints(len(cycles.terms))
        self.column_step, self.row_step = self.new_floats(self.column_count), self.new_floats(self.row_count)
        self.primal_iterate, self.dual_iterate = self.new_floats(self.column_count), self.new_floats(self.row_count)
        self.primal_anchor, self.dual_anchor = self.new_floats(self.column_count), self.new_floats(self.row_count)
        self.signed_primal, self.signed_dual = self.new_floats(2 * len(weights)), self.new_floats(2 * self.row_count)
        self.transpose()

    def run(self, iterations: i64, balance: float) -> float:
        """Iterate; `balance` weighs dual steps against primal ones, and its adapted value is returned."""
        self.balance = balance
        since_restart: i64 = 0
        first_error = last_error = 0.0
        with nogil:
            self.restart()
            for _ in range(iterations):
                since_restart += 1
                pull: float = 1.0 / (since_restart + 1)
                error: float = sqrt(self.balance * self.step_primal(pull) + self.step_dual(pull) / self.balance)
                if since_restart == 1:
                    first_error = last_error = error
                elif since_restart % CHECK_EVERY == 0:
                    if error <= 0.2 * first_error or last_error < error <= 0.8 * first_error:
                        self.rebalance()
                        self.restart()
                        since_restart = 0
                    last_error = error
                    if self.stopped():
                        break
            self.rebalance()
        return self.balance

    @cfunc
    @nogil
    @exceptval(check=False)
    def transpose(self) -> cython.void:
        start = self.column_start
        for slot in range(self.row_start[self.row_count]):
            start[(self.row_terms[slot] >> 1) + 2] += 1
        for column in range(self.column_count):
            self.column_step[column] = 1.0 / max(1, start[column + 2])
            start[column + 2] += start[column + 1]
        for row in range(self.row_count):
            self.row_step[row] = 1.0 / (self.row_start[row + 1] - self.row_start[row])
            for slot in range(self.row_start[row], self.row_start[row + 1]):
                place = start + (self.row_terms[slot] >> 1) + 1
                self.column_terms[place[0]] = 2 * row + (self.row_terms[slot] & 1)
                place[0] += 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def restart(self) -> cython.void:
        for column in range(self.column_count):
            self.primal_iterate[column] = self.primal_anchor[column] = self.primal[column]
        for row in range(self.row_count):
            self.dual_iterate[row] = self.dual_anchor[row] = self.signed_dual[2 * row] = self.multipliers[row]
            self.signed_dual[2 * row + 1] = -self.multipliers[row]

    @cfunc
    @nogil
    @exceptval(check=False)
    def rebalance(self) -> cython.void:
        """Move the balance part of the way to the ratio of the distances travelled since the last restart."""
        primal_move = dual_move = 0.0
        for column in range(self.column_count):
            move = self.primal[column] - self.primal_anchor[column]
            primal_move += move * move / self.column_step[column]
        for row in range(self.row_count):
            move = self.multipliers[row] - self.dual_anchor[row]
            dual_move += move * move / self.row_step[row]
        if primal_move > 0 and dual_move > 0:
            self.balance *= min(2.0, max(0.5, sqrt(sqrt(dual_move / primal_move) / self.balance)))

    @cfunc
    @nogil
    @exceptval(check=False)
    def step_primal(self, pull: float) -> float:
        """Returns the squared length of the step."""
        scale: float = 1 / self.balance
        moved = 0.0
        terms, signed_dual, signed = self.column_terms, self.signed_dual, self.signed_primal
        for column in range(self.column_count):
            gradient = self.weights[column]
            for slot in range(self.column_start[column], self.column_start[column + 1]):
                gradient -= signed_dual[terms[slot]]
            old = self.primal_iterate[column]
            new: float = min(
                self.upper[column], max(self.lower[column], old + scale * self.column_step[column] * gradient)
            )
            reflected: float = 2 * new - old
            self.primal[column], signed[2 * column], signed[2 * column + 1] = new, reflected, -reflected
            self.primal_iterate[column] = reflected + pull * (self.primal_anchor[column] - reflected)
            moved += (new - old) * (new - old)
        return moved

    @cfunc
    @nogil
    @exceptval(check=False)
    def step_dual(self, pull: float) -> float:
        """Returns the squared length of the step."""
        moved = 0.0
        terms, signed_primal, signed, balance = self.row_terms, self.signed_primal, self.signed_dual, self.balance
        for row in range(self.row_count):
            excess: float = 2 - (self.row_start[row + 1] - self.row_start[row])
            for slot in range(self.row_start[row], self.row_start[row + 1]):
                excess += signed_primal[terms[slot]]
            old = self.dual_iterate[row]
            new: float = max(0.0, old + balance * self.row_step[row] * excess)
            following: float = 2 * new - old + pull * (self.dual_anchor[row] - 2 * new + old)
            self.multipliers[row], self.dual_iterate[row] = new, following
            signed[2 * row], signed[2 * row + 1] = following, -following
            moved += (new - old) * (new - old)
        return moved
