"""Clauses: one assignment of the scope loses something, or is forbidden."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import NOGOOD, FlatModel
from mapsolve.model.kinds.linear import Linear
from mapsolve.support.arrays import Floats, Ints, starts_of


class Nogood(NamedTuple):
    """`states` has the log value `value`, which is 0 or less. All other assignments have 0."""

    states: Ints
    value: float

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> Nogood:
        return cls(block[1:].astype(np.int64), float(block[0]))

    def block(self) -> Floats:
        return np.append(self.value, self.states)

    def linear(self, sizes: Ints) -> Linear:
        """At least one variable has another state."""
        weights = np.ones(sizes.sum())
        weights[starts_of(sizes)[:-1] + self.states] = 0
        return Linear(weights, 1.0, np.inf, -self.value, 1.0)


def nogoods(sizes: Ints, scope_start: Ints, scope_vars: Ints, states: Ints, values: Floats) -> FlatModel:
    """A model of many, with their states laid out as their scopes are."""
    count = len(values)
    blocks = np.insert(states.astype(float), scope_start[:-1], values)
    table_start = scope_start + np.arange(count + 1)
    return FlatModel(sizes, scope_start, scope_vars, np.arange(count), table_start, blocks, 0.0, np.full(count, NOGOOD))
