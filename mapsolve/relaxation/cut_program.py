"""The cycle relaxation of a binary pairwise model, with one column per node and per edge."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.cuts.cycles import Walker
from mapsolve.kernels.cuts.pool import CyclePool
from mapsolve.kernels.cuts.primal_dual import PrimalDual
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.cycles import CycleFinder, Cycles
from mapsolve.relaxation.spins import SpinForm
from mapsolve.structure.orders import sweep_order
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.team import ALONE, Team

_IDLE_SLACK = 0.1  # An inequality without a multiplier is dropped from here.
_NO_TABLE = np.array([0, 4]), np.zeros(4)


class CutProgram:
    """Columns are agreements: first the edges', then each spin's with a hub that is held at 1.

    The hub touches every spin, so the only cycles through it that matter are triangles; those alone give the local
    relaxation. Any non-negative `multipliers` of the `cycles` give a valid bound.

    The `team` shares the search for cycles and each step of the solver.
    """

    def __init__(self, form: SpinForm, stop: Stop | None = None, team: Team = ALONE) -> None:
        self.form, self.stop, self.team = form, stop, team
        count, edge_count = len(form.fields), len(form.edges)
        self.weights = np.concatenate([form.couplings, form.fields])
        self.box = np.stack([np.full(len(self.weights), -1.0), np.ones(len(self.weights))])
        self.agreement: Floats = np.sign(self.weights)
        self.cycles, self.multipliers = Cycles.none(), np.empty(0)
        self.work = 0.0
        self._triangles = np.column_stack([np.arange(edge_count), edge_count + form.edges])
        self._finder = CycleFinder(count, form.edges, stop, team)
        spokes = np.column_stack([np.arange(count), np.full(count, count)])
        self._rounder = Walker(count + 1, np.concatenate([form.edges, spokes]))
        self._balance = float(np.abs(self.weights).mean()) or 1.0

    def copy(self) -> CutProgram:
        """A program for another thread, which starts where this one stands."""
        other = CutProgram(self.form, self.stop, self.team)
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
    def _ranks(self) -> Ints:
        """Each column's place along a sweep of the graph."""
        count, edges = len(self.spins), self.form.edges
        scopes = FlatModel(np.full(count, 2), 2 * np.arange(len(edges) + 1), edges.ravel(), 0 * edges[:, 0], *_NO_TABLE)
        places = np.argsort(sweep_order(scopes))
        return np.argsort(np.argsort(np.append(places[edges[:, 0]], places)))

    def iterate(self, iterations: int) -> None:
        self.work += (iterations + 40) * self.iteration_work + 200_000
        solver = PrimalDual(self, self._ranks, iterations, self._balance)
        self.team.run(solver.run)
        self._balance = solver.balance

    def separate(self, least: float, reach: int) -> int:
        """Drop idle inequalities, and add some that are violated by more than 2 * `least`; return how many."""
        # A cycle through a decided spin is as good as one through the hub.
        undecided, before = np.flatnonzero(np.abs(self.spins) < 1 - least), self._finder.work
        pool = CyclePool(self.agreement, len(self.multipliers) + len(self._triangles) + len(undecided))

        def renew() -> Floats:
            kept: Floats = pool.add(self.cycles, self.multipliers, _IDLE_SLACK)
            pool.add_triangles(self._triangles, -2 * least)
            return kept

        search = partial(self._finder.violated, self.agreement, undecided, least=least, reach=reach)
        found, kept = self.team.gather(search, renew)
        self.work += self._finder.work - before
        pool.add(found, np.zeros(len(found.limits)), 0)
        self.cycles = Cycles(*pool.arrays())
        added = len(self.cycles.start) - 1 - len(kept)
        self.multipliers = np.append(kept, np.zeros(added))
        return added
