"""Variables that should all take different values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.model.kinds.linear import Linear
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

IGNORED, TAKEN = -1, -2


class AllDifferent(NamedTuple):
    """`labels` gives each state of each variable, end to end, the number of its value; every number is in use. A state
    may also be IGNORED, or TAKEN by a variable that has left the scope. The log value is `constant`, less the `penalty`
    for each variable that would have to change.
    """

    labels: Ints
    penalty: float
    constant: float = 0.0

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> AllDifferent:
        return cls(block[3:].astype(np.int64), float(block[0]), float(block[1]))

    def block(self) -> Floats:
        return np.append([self.penalty, self.constant, self.labels.max(initial=-1) + 1], self.labels)

    def counts(self, sizes: Ints) -> list[tuple[Ints, Linear]]:
        """For each value, the places in the scope that can have it, and the limit on how many do."""
        starts, slots = starts_of(sizes), np.repeat(np.arange(len(sizes)), sizes)
        order = np.argsort(self.labels, kind="stable")
        labels, firsts = np.unique(self.labels[order], return_index=True)
        counts = []
        for label, places in zip(labels.tolist(), np.split(order, firsts[1:]), strict=True):
            own = np.unique(slots[places])
            if label == TAKEN or (label != IGNORED and len(own) > 1):
                weights = (self.labels[gather_runs(starts, own)[1]] == label).astype(float)
                counts.append((own, Linear(weights, -np.inf, float(label != TAKEN), self.penalty, 1.0)))
        return counts
