"""Good assignments that lie apart: each is the best at a least Hamming distance from all before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.result import Result
from mapsolve.queries.running import solve_within
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints


class Diversity(NamedTuple):
    """Assignments must differ in `distance` of the `variables`, or of all."""

    distance: int
    variables: Ints | None

    def select(self, rows: Ints, count: int) -> list[int]:
        """The first row, and each further one that lies far enough from those chosen before it."""
        chosen: list[int] = []
        far, rows = np.ones(len(rows), bool), rows if self.variables is None else rows[:, self.variables]
        while len(chosen) < count and far.any():
            chosen.append(int(far.argmax()))
            far &= (rows != rows[chosen[-1]]).sum(axis=1) >= self.distance
        return chosen

    def solve(
        self, model: FactorGraph, observed: Mapping[int, int], earlier: Sequence[Ints], limits: Limits
    ) -> Iterator[Result]:
        """Solve again and again, each time under one more linear constraint, up to a result that is not optimal."""
        flat, found = model.compact, list(earlier)
        counted = np.arange(flat.variable_count) if self.variables is None else self.variables
        while not found or self.distance <= len(counted):
            blocks = [self._away_from(flat.sizes[counted], states[counted]) for states in found]
            added = FlatModel.of_tables(flat.sizes, [counted] * len(blocks), blocks, np.full(len(blocks), LINEAR))
            result = solve_within(model.with_flat(FlatModel.joined(flat.sizes, [flat, added])), observed, limits)
            yield result
            if result.states is None or result.stopped_by:
                return
            found.append(result.states)

    def _away_from(self, sizes: Ints, states: Ints) -> Floats:
        return Nogood(states, -np.inf).linear(sizes)._replace(low=float(self.distance)).block()
