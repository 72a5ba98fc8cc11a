"""Good assignments that lie apart: each is the best at a least Hamming distance from all before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.result import Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.solve import solve_within
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints


def far_apart(rows: Ints, count: int, distance: int) -> list[int]:
    """The first row, and each further one that lies this far from those chosen before it."""
    chosen: list[int] = []
    far = np.ones(len(rows), bool)
    while len(chosen) < count and far.any():
        chosen.append(int(far.argmax()))
        far &= (rows != rows[chosen[-1]]).sum(axis=1) >= distance
    return chosen


def solve_apart(
    model: FactorGraph, evidence: Assignment | None, earlier: Sequence[Ints], distance: int, limits: Limits
) -> Iterator[Result]:
    """Solve again and again, each time under one more linear constraint, up to a result that is not optimal."""
    flat, found = model.compact, list(earlier)
    counted = np.arange(flat.variable_count)
    while not found or distance <= len(counted):
        blocks = [_away_from(flat.sizes[counted], states[counted], distance) for states in found]
        added = FlatModel.of_tables(flat.sizes, [counted] * len(blocks), blocks, np.full(len(blocks), LINEAR))
        yield (result := solve_within(model.with_flat(FlatModel.joined(flat.sizes, [flat, added])), evidence, limits))
        if result.states is None or result.stopped_by:
            return
        found.append(result.states)


def _away_from(sizes: Ints, states: Ints, distance: int) -> Floats:
    return Nogood(states, -np.inf).linear(sizes)._replace(low=float(distance)).block()
