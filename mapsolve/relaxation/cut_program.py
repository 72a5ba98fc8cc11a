"""The cycle relaxation of a binary pairwise model, with one column per node and per edge."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.cuts.cycles import Walker
from mapsolve.kernels.cuts.primal_dual import PrimalDual
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.cycles import CycleFinder, Cycles
from mapsolve.relaxation.spins import SpinForm
from mapsolve.structure.orders import sweep_order
from mapsolve.support.arrays import Floats, Ints

_TRIANGLE_SIGNS = np.array([[-1, -1, -1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
_GOLDEN_TURN = 0.382  # Moving the strips by this share keeps their borders away from all recent ones.
_MOST_CROSSING = 0.04  # The share of the terms. With more, as on long cycles, strips take more rounds than they save.
_NO_TABLE = np.array([0, 4]), np.zeros(4)
T = TypeVar("T")


class CutProgram:
    """Columns are agreements: first the edges', then each spin's with a hub that is held at 1.

    The hub touches every spin, so the only cycles through it that matter are triangles; those alone give the local
    relaxation. Any non-negative `multipliers` of the `cycles` give a valid bound.

    Several `threads` each take a strip of the spins. The cycles that cross from one strip to another keep their
    multipliers meanwhile, which makes the strips independent. They move on in each round.
    """

    def __init__(self, form: SpinForm, stop: Stop | None = None, threads: int = 1) -> None:
        self.form, self.stop, self.threads = form, stop, threads
        count, edge_count = len(form.fields), len(form.edges)
        self.weights = np.concatenate([form.couplings, form.fields])
        self.box = np.stack([np.full(len(self.weights), -1.0), np.ones(len(self.weights))])
        self.agreement: Floats = np.sign(self.weights)
        self.cycles, self.multipliers = Cycles.none(), np.empty(0)
        self.work = 0.0
        self._triangles = np.column_stack([np.arange(edge_count), edge_count + form.edges])
        self._finders = [CycleFinder(count, form.edges, stop) for _ in range(threads)]
        self._strips, self._turn = np.zeros(len(self.weights), np.int64), 0.0
        spokes = np.column_stack([np.arange(count), np.full(count, count)])
        self._rounder = Walker(count + 1, np.concatenate([form.edges, spokes]))
        self._balance = float(np.abs(self.weights).mean()) or 1.0

    def copy(self) -> CutProgram:
        """A program for another thread, which starts where this one stands."""
        other = CutProgram(self.form, self.stop)
        other.agreement, other.multipliers = self.agreement.copy(), self.multipliers.copy()
        other.cycles, other._balance = self.cycles, self._balance
        return other

    @property
    def spins(self) -> Floats:
        return self.agreement[len(self.form.edges) :]

    @property
    def iteration_work(self) -> int:
        return len(self.cycles.terms) + 2 * len(self.weights)

    def hold(self, variables: Ints, states: Ints) -> None:
        """Fix these variables, and free all others."""
        self.box[0], self.box[1] = -1, 1
        columns = len(self.form.edges) + variables
        self.box[:, columns] = self.agreement[columns] = 1 - 2 * states

    def reduced_weights(self) -> Floats:
        return self.weights - self.cycles.pushed(self.multipliers, len(self.weights))

    def bound(self) -> float:
        """By weak duality, so it holds however inexact the multipliers are."""
        reduced = self.reduced_weights()
        paid = float((self.multipliers * self.cycles.limits).sum())
        total = self.form.constant + paid + np.maximum(reduced * self.box[0], reduced * self.box[1]).sum()
        return float(total + ALLOWANCE * (self.form.magnitude + 3 * paid))

    def round(self) -> Ints:
        states: Ints = self._rounder.round(self.agreement, len(self.spins))[:-1]
        return states

    @cached_property
    def _places(self) -> Floats:
        """Where each column lies along a sweep of the graph, from 0 to 1."""
        count, edges = len(self.spins), self.form.edges
        scopes = FlatModel(np.full(count, 2), 2 * np.arange(len(edges) + 1), edges.ravel(), 0 * edges[:, 0], *_NO_TABLE)
        places = np.argsort(sweep_order(scopes)) / count
        return np.append(places[edges[:, 0]], places)

    def _on_each_strip(self, work: Callable[[int], T]) -> list[T]:
        if self.threads == 1:
            return [work(0)]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self.threads - 1) as pool:
            others = pool.map(work, range(1, self.threads))
            return [work(0), *others]

    def iterate(self, iterations: int) -> None:
        self.work += (iterations + 40) * self.iteration_work + 200_000
        if self.threads > 1:
            strips, starts = self._strips[self.cycles.edges], self.cycles.start[:-1]
            homes = np.minimum.reduceat(strips, starts)
            homes[homes != np.maximum.reduceat(strips, starts)] = -1
            if np.diff(self.cycles.start)[homes < 0].sum() <= _MOST_CROSSING * len(strips):
                return self._iterate_strips(iterations, homes)
            self.join_strips()
        solver = PrimalDual(self.cycles, self.weights, self.box, self.agreement, self.multipliers, self.stop)
        self._balance = solver.run(iterations, self._balance)

    def join_strips(self) -> None:
        """Go on as one, which converges where the borders would hold it back."""
        self.threads, self._strips = 1, 0 * self._strips

    def _iterate_strips(self, iterations: int, homes: Ints) -> None:
        """`homes` has each cycle's strip, or -1."""
        crossing = np.flatnonzero(homes < 0)
        weights = self.weights - self.cycles.select(crossing).pushed(self.multipliers[crossing], len(self.weights))

        def iterate_strip(strip: int) -> float:
            rows, columns = np.flatnonzero(homes == strip), np.flatnonzero(inside := self._strips == strip)
            cycles, box = self.cycles.select(rows), np.ascontiguousarray(self.box[:, columns])
            cycles = Cycles(cycles.start, 2 * (inside.cumsum() - 1)[cycles.edges] + (cycles.terms & 1))
            agreement, multipliers = self.agreement[columns], self.multipliers[rows]
            solver = PrimalDual(cycles, weights[columns], box, agreement, multipliers, self.stop)
            balance: float = solver.run(iterations, self._balance)
            self.agreement[columns], self.multipliers[rows] = agreement, multipliers
            return balance

        self._balance = float(np.mean(self._on_each_strip(iterate_strip)))

    def separate(self, least: float, reach: int) -> int:
        """Drop idle inequalities, and add some that are violated by more than 2 * `least`; return how many."""
        busy = np.flatnonzero((self.multipliers > 0) | (self.cycles.slacks(self.agreement) < 0.1))
        rows, kinds = np.nonzero(self.agreement[self._triangles] @ _TRIANGLE_SIGNS.T > 1 + 2 * least)
        terms = 2 * self._triangles[rows] + (_TRIANGLE_SIGNS[kinds] < 0)
        found = Cycles(3 * np.arange(len(rows) + 1), terms.ravel())
        # A cycle through a decided spin is as good as one through the hub.
        undecided = np.flatnonzero(np.abs(self.spins) < 1 - least)
        if self.threads > 1:
            self._turn += _GOLDEN_TURN
            self._strips = ((self._places + self._turn) % 1 * self.threads).astype(np.int64)
        homes = self._strips[len(self.form.edges) + undecided]

        def search(strip: int) -> Cycles:
            return self._finders[strip].violated(self.agreement, undecided[homes == strip], least=least, reach=reach)

        for finder, more in zip(self._finders, self._on_each_strip(search), strict=False):
            found, self.work, finder.kernel.work = found.extended(more), self.work + finder.kernel.work, 0
        everything = self.cycles.select(busy).extended(found)
        distinct = _first_occurrences(everything)
        self.cycles = everything.select(distinct)
        self.multipliers = np.concatenate([self.multipliers[busy], np.zeros(len(found.limits))])[distinct]
        return len(distinct) - len(busy)


def _first_occurrences(cycles: Cycles) -> Ints:
    """The cycles that no earlier one repeats, told apart by a hash of their terms; a collision only loses a row."""
    mixed = (cycles.terms + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    hashes = np.add.reduceat(mixed * mixed, cycles.start[:-1])
    return np.sort(np.unique(hashes, return_index=True)[1])
