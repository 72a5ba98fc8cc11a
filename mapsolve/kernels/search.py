"""Depth-first branch and bound on a dual."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import Kernel, Stop
from cython.cimports.mapsolve.kernels.trail import Trail

REMEMBERED = cython.declare(cython.double, 30)  # Branches that make up the usual gain at a depth.
WORTH_MEASURING = cython.declare(cython.double, 0.7)  # The share of the gap left at which tensions are measured again.


@final
@cclass
class Search(Trail):
    """A branch's gain is the share of the gap that it closes, which is 1 if it fails.

    Statistics come in pairs, for taking and for refusing a state. `usual` has the mean gain per depth. Per variable,
    `gained` sums its gains, and `expected` the usual ones at the depths where it was tried.
    """

    root_bound: float
    root_fall: float
    measured_limit: float
    cutoff: float
    slack: float
    path: p_i64
    path_trail: p_i64
    path_fall: p_double
    depth: i64
    usual: p_double
    trials: p_double
    gained: p_double
    expected: p_double
    guess: p_i64
    best: p_i64
    found: bint
    best_array: Any

    def __init__(self, dual: Any, bound: float, stop: Stop | None = None) -> None:
        Trail.__init__(self, dual, stop)
        count, states = self.variable_count, self.node_start[self.variable_count]
        self.load_uses()
        self.root_bound, self.measured_limit = bound, INFINITY
        self.path, self.path_trail = self.new_ints(states + 1), self.new_ints(states + 1)
        self.path_fall = self.new_floats(states + 1)
        self.usual, self.trials = self.new_floats(2 * states + 4), self.new_floats(2 * states + 4)
        self.gained, self.expected = self.floats(dual.experience[0]), self.floats(dual.experience[1])
        self.best_array = np.zeros(count, np.int64)
        self.guess, self.best = self.new_ints(count), self.ints(self.best_array)

    def explore(self, decisions: Any, cutoff: float, slack: float, backtracks: i64, most_work: float) -> Any:
        """Search below the decisions for assignments above the cutoff, which each one found raises by `slack` more.

        Returns the best one or None, the final cutoff, and what is left open after that many backtracks or that much
        work: a list of (bound, decisions). What an earlier call's cutoff excluded stays excluded.
        """
        given: i64 = len(decisions)
        held: Kernel = Kernel()
        memcpy(self.path, held.ints(decisions), 8 * given)
        self.limit, self.slack, self.found = self.root_bound - cutoff, slack, False
        self.cutoff, self.fall, self.depth = cutoff, self.root_fall, given
        self.negligible = slack / (10 * self.factor_count)
        with nogil:
            if not self.clock or self.limit < WORTH_MEASURING * self.measured_limit:
                self.update_all()
                self.root_fall, self.measured_limit = self.fall, self.limit
            unfinished: bint = self.replay(given) and self.descend(given, backtracks, self.work + most_work)
            self.undo(0)
        if self.trail.failed:
            raise MemoryError
        left = self.open_nodes(given) if unfinished else []
        return self.best_array.copy() if self.found else None, self.cutoff, left

    def open_nodes(self, given: i64) -> list[tuple[float, Any]]:
        path = np.empty(self.depth, np.int64)
        for level in range(self.depth):
            path[level] = self.path[level]
        left = [(self.root_bound - self.fall, path)]
        for level in range(given, self.depth):
            if self.path[level] >= 0 and self.path_fall[level] < self.limit:
                sibling = path[: level + 1].copy()
                sibling[level] = ~self.path[level]
                left.append((self.root_bound - self.path_fall[level], sibling))
        return left

    @cfunc
    @nogil
    @exceptval(check=False)
    def usual_fall(self) -> float:
        return self.scale() * max(0.01, (self.usual[2 * self.depth] + self.usual[2 * self.depth + 1]) / 2)

    @cfunc
    @nogil
    @exceptval(check=False)
    def replay(self, count: i64) -> bint:
        for level in range(count):
            self.decide(self.path[level])
        return self.propagate(self.usual_fall())

    @cfunc
    @nogil
    @exceptval(check=False)
    def branch(self, decision: i64) -> bint:
        """Take one step down, and say whether it leads to a live node."""
        before, scale = self.fall, self.scale()
        self.path[self.depth], self.path_trail[self.depth] = decision, self.trail.count
        self.path_fall[self.depth] = before
        self.depth += 1
        self.decide(decision)
        informative: bint = self.fall < self.limit
        alive = self.propagate(self.usual_fall())
        if informative:
            self.learn(decision, min(1.0, (self.fall - before) / scale))
        return alive

    @cfunc
    @nogil
    @exceptval(check=False)
    def learn(self, decision: i64, gain: float) -> cython.void:
        refused: i64 = decision < 0
        level: i64 = 2 * self.depth + refused
        self.trials[level] = min(self.trials[level] + 1, REMEMBERED)
        self.usual[level] += (gain - self.usual[level]) / self.trials[level]
        side: i64 = 2 * self.variable_of[~decision if refused else decision] + refused
        self.gained[side] += gain
        self.expected[side] += self.usual[level]

    @cfunc
    @nogil
    @exceptval(check=False)
    def descend(self, floor: i64, backtracks: i64, most_work: float) -> bint:
        """Search depth first from a live node; True if it stopped at a live node, with work left."""
        while backtracks > 0 and self.work < most_work and not self.stopped():
            decision = self.choose()
            alive: bint = decision >= 0 and self.branch(decision)
            while not alive:
                while self.depth > floor and (
                    self.path[self.depth - 1] < 0 or self.path_fall[self.depth - 1] >= self.limit
                ):
                    self.depth -= 1
                if self.depth == floor:
                    return False
                self.depth -= 1
                self.undo(self.path_trail[self.depth])
                self.fall = self.path_fall[self.depth]
                backtracks -= 1
                alive = self.branch(~self.path[self.depth])
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self) -> i64:
        """The best state of the variable to branch on, or -1 if this node is finished."""
        margin: float = self.limit - self.fall
        scale = self.scale()
        choice: i64 = -1
        best_score = -1.0
        self.work += 2 * self.node_start[self.variable_count]
        for variable in range(self.variable_count):
            belief = self.state + self.node_start[variable]
            top: i64 = 0
            runner_up: float = -INFINITY
            live: i64 = 0
            for state in range(self.sizes[variable]):
                live += belief[state] > -margin
                if belief[state] > belief[top]:
                    top, runner_up = state, belief[top]
                elif state != top:
                    runner_up = max(runner_up, belief[state])
            self.guess[variable] = top
            if live > 1:
                score = self.rate(variable, live, -runner_up, scale)
                if score > best_score:
                    choice, best_score = self.node_start[variable] + top, score
        if choice < 0:
            self.try_guess()
        return choice if self.fall < self.limit else -1

    @cfunc
    @nogil
    @exceptval(check=False)
    def rate(self, variable: i64, live: i64, regret: float, scale: float) -> float:
        """Branch where tension is high, the beliefs hesitate, and both branches have gained more than is usual."""
        tension = 0.0
        for use in range(self.use_start[variable], self.use_start[variable + 1]):
            tension += self.state[self.block_start[self.use_factor[use]] + 2]
        self.work += self.use_start[variable + 1] - self.use_start[variable]
        score: float = tension / (live * (regret / scale + 0.1))
        for side in range(2 * variable, 2 * variable + 2):
            score *= (1 + self.gained[side]) / (1 + self.expected[side])
        return score

    @cfunc
    @nogil
    @exceptval(check=False)
    def try_guess(self) -> cython.void:
        """Score the assignment of each variable's best state, and keep it if it beats the cutoff."""
        value = self.constant
        self.work += 5 * self.factor_count
        for factor in range(self.factor_count):
            value += self.values[self.entry_index(factor, self.guess)]
            if value == -INFINITY:
                return
        if value > self.cutoff:
            self.cutoff = value + self.slack
            self.limit = self.root_bound - self.cutoff
            self.found = True
            memcpy(self.best, self.guess, 8 * self.variable_count)
