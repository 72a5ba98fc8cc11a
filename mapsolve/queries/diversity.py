"""Good assignments that lie apart: each is the best at a least Hamming distance from all before it."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.queries.ranking import Ranker
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import within_limits
from mapsolve.support.arrays import Ints

# The plain ranking that is sifted first has this many rows per assignment wanted, and at most this many cells.
_CANDIDATES, _MOST_CELLS = 500, 2_000_000


class DiverseRanker(Ranker):
    """Invariant: the first `_proved` rows start the true list, and no row that could follow them beats `bound`.

    Distances count the `variables` only.
    """

    def __init__(self, model: FlatModel, count: int, floor: float, limits: Limits, distance: int, variables: Ints):
        super().__init__(model, count, floor, limits)
        self.distance, self.variables = distance, variables
        self._proved = 0

    def proves(self, index: int) -> bool:
        return index < self._proved

    def run(self) -> None:
        length = max(1, min(_CANDIDATES * self.count, _MOST_CELLS // (self.model.variable_count + 1)))
        plain = Ranker(self.model, length, self.floor, self.limits)
        if plain.eliminate():
            self._sift(plain)
            exhausted = len(plain.rows) < length
        else:
            best, self.bound = self._solve(np.ones(self.model.state_start[-1], bool), root=True)
            self._proved, exhausted = len(self.rows), best is None
        if not exhausted and len(self.rows) < self.count and self.distance <= len(self.variables):
            within_limits(self._extend, self.limits)
        self.bound = -math.inf

    def _sift(self, plain: Ranker) -> None:
        rows, far = plain.rows[:, self.variables], np.ones(len(plain.rows), bool)
        chosen: list[int] = []
        while len(chosen) < self.count and far.any():
            chosen.append(int(far.argmax()))
            far &= (rows != rows[chosen[-1]]).sum(axis=1) >= self.distance
        self.rows, self.values, self._proved = plain.rows[chosen], plain.values[chosen], len(chosen)
        self.bound = plain.values.min(initial=self.bound)

    def _extend(self) -> None:
        from mapsolve.engines.apart import Apart

        program = Apart(self.model, self.limits)
        for states in self.rows[:-1]:
            program.avoid(states, self.variables, self.distance)
        while len(self.rows) < self.count:
            program.avoid(self.rows[-1], self.variables, self.distance)
            if (best := program.best()) is None or (value := self.model.score(best)) <= self.floor:
                return
            self.values, self._proved = np.append(self.values, value), self._proved + 1
            self.rows, self.bound = np.vstack([self.rows, best]), value
