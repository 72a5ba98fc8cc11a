"""Cycle inequalities: round any cycle of two-valued quantities, an even number of neighbours differ."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.cuts.cycles import Walker
from mapsolve.support.arrays import Floats, Ints, gather_runs
from mapsolve.support.team import ALONE, Team

_BATCHES_PER_HELPER = 16  # Of sources, so that threads end together.


class Cycles(NamedTuple):
    """Inequalities on the edges' agreements z (1 if the ends are equal, -1 if they differ).

    Cycle c has the terms `start[c]:start[c + 1]` and says: sum of sign * z[edge] <= its length - 2. An odd number of
    its signs are -1. A term is stored as 2 * edge, plus 1 if its sign is -1.
    """

    start: Ints
    terms: Ints

    @classmethod
    def none(cls) -> Cycles:
        return cls(np.zeros(1, np.int64), np.empty(0, np.int64))

    @property
    def edges(self) -> Ints:
        return self.terms >> 1

    @property
    def signs(self) -> Ints:
        return 1 - 2 * (self.terms & 1)

    @property
    def limits(self) -> Ints:
        return np.diff(self.start) - 2

    def pushed(self, multipliers: Floats, edge_count: int) -> Floats:
        """What these multiples of the inequalities add up to on each edge."""
        return np.bincount(self.edges, np.repeat(multipliers, np.diff(self.start)) * self.signs, edge_count).astype(
            float
        )

    def select(self, chosen: Ints) -> Cycles:
        start, slots = gather_runs(self.start, chosen)
        return Cycles(start, self.terms[slots])

    def extended(self, more: Cycles) -> Cycles:
        start = np.concatenate([self.start, more.start[1:] + self.start[-1]])
        return Cycles(start, np.concatenate([self.terms, more.terms]))


class CycleFinder:
    """Separates cycle inequalities in a graph, given as an array of node pairs.

    A node can be any two-valued quantity, such as a two-way split of a variable's states.
    """

    def __init__(self, node_count: int, edges: Ints, stop: Stop | None = None, team: Team = ALONE) -> None:
        self.node_count, self._team = node_count, team
        self._walkers = [Walker(node_count, np.ascontiguousarray(edges), stop) for _ in range(team.seats)]

    @property
    def work(self) -> float:
        """That of all searches so far."""
        return float(sum(walker.work for walker in self._walkers))

    def violated(
        self, agreement: Floats, sources: Ints | None = None, *, least: float = 1e-6, reach: int | None = None
    ) -> Cycles:
        """Inequalities that are violated by more than 2 * `least`, on cycles through the sources (default: any node).

        Without a `reach`, the most nodes that one search settles, there are none if none is returned.
        """
        sources = np.arange(self.node_count) if sources is None else sources
        # A small toll on each edge favours short cycles, which make stronger and sparser rows.
        toll = 1e-12 if reach is None else least / 20
        marks, most = np.zeros((2, self.node_count), np.uint8), reach or 2 * self.node_count

        def search(seat: int, batch: Ints) -> Cycles:
            return Cycles(*self._walkers[seat].violated(agreement, batch, marks, least, toll, most))

        batches = np.array_split(sources, 1 + _BATCHES_PER_HELPER * (self._team.seats - 1))
        return reduce(Cycles.extended, self._team.map(search, batches))
