"""Simulated annealing by single-variable moves."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython.cimports.libc.math import exp
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.local.moves import Moves

FROZEN = cython.declare(cython.const[cython.double], 10)  # Temperatures: a state this far behind is never drawn.
MOST_GREEDY_SWEEPS = cython.declare(cython.const[i64], 100)


@final
@cclass
class Annealing(Moves):
    chances: p_double

    def __init__(self, layout: Any, stop: Stop | None = None, seed: int = 0) -> None:
        Moves.__init__(self, layout, stop, seed)
        self.chances = self.new_floats(self.largest_size)

    def cool(self, hottest: float, coldest: float, work: float) -> None:
        """Sweep while the temperature falls, evenly over this much work."""
        start = self.work
        with nogil:
            while self.work < start + work and not self.stopped():
                self.sweep(hottest + (coldest - hottest) * (self.work - start) / work)

    def quench(self) -> None:
        """Go on to a local optimum."""
        with nogil:
            for _ in range(MOST_GREEDY_SWEEPS):
                if not self.sweep(0) or self.stopped():
                    break

    @cfunc
    @nogil
    @exceptval(check=False)
    def sweep(self, temperature: float) -> i64:
        """Returns the number of moves."""
        moves: i64 = 0
        for variable in range(self.variable_count):
            line, own = self.line(variable), self.states[variable]
            if self.sizes[variable] == 2:
                state = 1 - own if self.accepts(line[1 - own] - line[own], temperature) else own
            else:
                state = self.draw(line, self.sizes[variable], own, temperature)
            if state != own:
                self.value += line[state] - line[own]
                self.move(variable, state)
                moves += 1
        self.work += 1.5 * self.state_start[self.variable_count] + 5 * self.variable_count
        self.keep_if_best(self.value)
        return moves

    @cfunc
    @nogil
    @exceptval(check=False)
    def accepts(self, gain: float, temperature: float) -> bint:
        """Metropolis's rule, which for two states mixes faster than a heat bath."""
        return gain > 0 or (gain > -FROZEN * temperature and self.uniform() < 0.999 * exp(gain / temperature))

    @cfunc
    @nogil
    @exceptval(check=False)
    def draw(self, line: p_double, size: i64, own: i64, temperature: float) -> i64:
        """From a heat bath."""
        best = own
        for state in range(size):
            if line[state] > line[best]:
                best = state
        total, floor = 0.0, line[best] - FROZEN * temperature
        for state in range(size):
            if line[state] > floor:
                total += 1 if state == best else exp((line[state] - line[best]) / temperature)
                self.work += 6
            self.chances[state] = total
        total = total * self.uniform() if total > 1 else -1
        for state in range(size if total >= 0 else 0):
            if self.chances[state] > total:
                return state
        return best
