"""The cycle relaxation of a binary pairwise model, with one column per node and per edge."""

from __future__ import annotations

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.cuts.cycles import Walker
from mapsolve.kernels.cuts.primal_dual import PrimalDual
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.cycles import CycleFinder, Cycles
from mapsolve.relaxation.spins import SpinForm
from mapsolve.support.arrays import Floats, Ints

_TRIANGLE_SIGNS = np.array([[-1, -1, -1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])


class CutProgram:
    """Columns are agreements: first the edges', then each spin's with a hub that is held at 1.

    The hub touches every spin, so the only cycles through it that matter are triangles; those alone give the local
    relaxation. Any non-negative `multipliers` of the `cycles` give a valid bound.
    """

    def __init__(self, form: SpinForm, stop: Stop | None = None) -> None:
        self.form, self.stop = form, stop
        count, edge_count = len(form.fields), len(form.edges)
        self.weights = np.concatenate([form.couplings, form.fields])
        self.box = np.stack([np.full(len(self.weights), -1.0), np.ones(len(self.weights))])
        self.agreement: Floats = np.sign(self.weights)
        self.cycles, self.multipliers = Cycles.none(), np.empty(0)
        self.work = 0.0
        self._triangles = np.column_stack([np.arange(edge_count), edge_count + form.edges])
        self._finder = CycleFinder(count, form.edges, stop)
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
        pushed = np.repeat(self.multipliers, np.diff(self.cycles.start)) * self.cycles.signs
        return self.weights - np.bincount(self.cycles.edges, pushed, len(self.weights))

    def bound(self) -> float:
        """By weak duality, so it holds however inexact the multipliers are."""
        reduced = self.reduced_weights()
        paid = float((self.multipliers * self.cycles.limits).sum())
        total = self.form.constant + paid + np.maximum(reduced * self.box[0], reduced * self.box[1]).sum()
        return float(total + ALLOWANCE * (self.form.magnitude + 3 * paid))

    def round(self) -> Ints:
        states: Ints = self._rounder.round(self.agreement, len(self.spins))[:-1]
        return states

    def iterate(self, iterations: int) -> None:
        solver = PrimalDual(self.cycles, self.weights, self.box, self.agreement, self.multipliers, self.stop)
        self._balance = solver.run(iterations, self._balance)
        self.work += (iterations + 40) * self.iteration_work + 200_000

    def separate(self, least: float, reach: int) -> int:
        """Drop idle inequalities, and add some that are violated by more than 2 * `least`; return how many."""
        busy = np.flatnonzero((self.multipliers > 0) | (self.cycles.slacks(self.agreement) < 0.1))
        rows, kinds = np.nonzero(self.agreement[self._triangles] @ _TRIANGLE_SIGNS.T > 1 + 2 * least)
        terms = 2 * self._triangles[rows] + (_TRIANGLE_SIGNS[kinds] < 0)
        found = Cycles(3 * np.arange(len(rows) + 1), terms.ravel())
        # A cycle through a decided spin is as good as one through the hub.
        undecided = np.flatnonzero(np.abs(self.spins) < 1 - least)
        self._finder.kernel.work = 0
        found = found.extended(self._finder.violated(self.agreement, undecided, least=least, reach=reach))
        self.work += self._finder.kernel.work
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
