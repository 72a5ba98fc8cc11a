"""Variables that should all take different values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints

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
