"""Which states an assignment above a given value can have, for queries that want more than the best one."""

from __future__ import annotations

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Restriction
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.support.arrays import Mask


class _Above(Problem):
    """A problem whose cutoff stays put, however good the assignments that turn up."""

    def __init__(self, model: FlatModel, limits: Limits, cutoff: float) -> None:
        super().__init__(model, limits)
        self._cutoff = cutoff

    @property
    def slack(self) -> float:
        return 0.0

    @property
    def cutoff(self) -> float:
        return self._cutoff


def viable_states(model: FlatModel, cutoff: float, limits: Limits) -> Mask | None:
    """The states that reduced costs cannot rule out; None if nothing scores above the cutoff."""
    nested = Restriction(model, np.ones(model.state_start[-1], bool), nest=True).model
    problem = _Above(nested, limits, cutoff)
    ascent = DualAscent(problem)
    for _ in ascent.climb():
        pass
    if not problem.finished:
        ascent.prune()
    live: Mask = ascent.dual.state[: model.state_start[-1]] > -np.inf
    return None if problem.solved or not np.logical_or.reduceat(live, model.state_start[:-1]).all() else live
