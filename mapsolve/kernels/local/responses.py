"""Annealing by compound moves: one variable changes at random, and its neighbours respond at their best.

That crosses constraints. It swaps two variables of a permutation, opens or closes a facility with its customers, and
trades the members of a packing.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import log
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.local.moves import Moves, discard, put

MOST_RESPONSES = cython.declare(cython.const[i64], 2000)  # To one change.
# Losses of recent compound moves, which show the temperatures to use.
REMEMBERED = cython.declare(cython.const[i64], 256)
# The best of these goes first, so whoever was displaced takes what was freed.
RIVALS = cython.declare(cython.const[i64], 4)


@final
@cclass
class Responses(Moves):
    journal: p_i64
    recent: p_double
    tries: i64

    def __init__(self, layout: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Moves.__init__(self, layout, stop, seed)
        self.journal, self.recent = self.new_ints(2 * MOST_RESPONSES + 2), self.new_floats(REMEMBERED)

    def cool(self, hottest: float, coldest: float, work: float) -> None:
        """Try compound moves while the temperature falls, evenly over this much work."""
        start = self.work
        with nogil:
            while self.work < start + work and not self.stopped():
                self.try_move(hottest + (coldest - hottest) * (self.work - start) / work)

    def quench(self) -> None:
        """Go on to a local optimum."""
        with nogil:
            for variable in range(self.variable_count):
                put(cython.address(self.stirred), variable)
            while self.respond(-1, 0) >= MOST_RESPONSES and not self.stopped():
                pass
            self.keep_if_best(self.value)

    def losses(self) -> Any:
        return np.array([self.recent[index] for index in range(min(self.tries, REMEMBERED))])

    @cfunc
    @nogil
    @exceptval(check=False)
    def try_move(self, temperature: float) -> cython.void:
        """Variables with many factors are changed most, as they seldom gain by responding."""
        variable = self.scope_vars[self.below(self.scope_start[self.factor_count])]
        before: float = self.value
        line, own = self.line(variable), self.states[variable]
        state = (own + 1 + self.below(self.sizes[variable] - 1)) % self.sizes[variable]
        self.value += line[state] - line[own]
        self.journal[0], self.journal[1], self.stirring = variable, own, True
        self.move(variable, state)
        steps = self.respond(variable, 1)
        self.recent[self.tries % REMEMBERED], self.tries = before - self.value, self.tries + 1
        self.work += 40
        if self.value >= before + temperature * log(1 - self.uniform()):
            self.keep_if_best(self.value)
            return
        for step in range(steps - 1, -1, -1):
            self.move(self.journal[2 * step], self.journal[2 * step + 1])
        self.value = before

    @cfunc
    @nogil
    @exceptval(check=False)
    def respond(self, held: i64, steps: i64) -> i64:
        """Make the best move of a stirred variable while one gains; returns the journal's length."""
        stirred = cython.address(self.stirred)
        gain = cython.declare(cython.double)
        self.stirring = True
        while stirred.count and steps < MOST_RESPONSES:
            variable = self.most_eager(held)
            if variable >= 0:
                state = self.best_other(variable, cython.address(gain))
                self.journal[2 * steps], self.journal[2 * steps + 1], steps = variable, self.states[variable], steps + 1
                self.value += gain
                discard(stirred, variable)
                self.move(variable, state)
        self.stirring = False
        return steps

    @cfunc
    @nogil
    @exceptval(check=False)
    def most_eager(self, held: i64) -> i64:
        """The stirred variable that gains most, among the last few that gain at all, or -1. The others leave."""
        stirred = cython.address(self.stirred)
        gain = cython.declare(cython.double)
        best: i64 = -1
        most, gaining = self.least_gain, 0
        for place in range(stirred.count - 1, -1, -1):
            variable = stirred.items[place]
            self.best_other(variable, cython.address(gain))
            if variable == held or not gain > self.least_gain:
                discard(stirred, variable)
                continue
            if gain > most:
                best, most = variable, gain
            gaining += 1
            if gaining == RIVALS:
                break
        return best
