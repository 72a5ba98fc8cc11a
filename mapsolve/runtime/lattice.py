"""Models whose values come in whole steps, as integer costs do: a gap below one step is no gap."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.tables import common_step
from mapsolve.model.result import ALLOWANCE
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced

_LEAST_STEP = 1000  # In slacks; a finer step would save no search.


class Lattice(Reduced):
    """Invariant: every assignment's value is within `error` of the ceiling less a whole number of steps."""

    def __init__(self, parent: Problem, step: float, error: float) -> None:
        super().__init__(parent, Unchanged(parent.model))
        self.step, self.error = step, error

    def _level_at_most(self, value: float) -> float:
        return self.model.ceiling - self.step * math.ceil((self.model.ceiling - value) / self.step)

    @property
    def slack(self) -> float:
        return 0.9 * self.step

    @property
    def cutoff(self) -> float:
        """Just under the first level that could beat the parent's cutoff."""
        cutoff = self.parent.cutoff
        if not math.isfinite(cutoff):
            return cutoff
        return max(cutoff, self._level_at_most(cutoff - self.error) + 0.99 * self.step)

    def _tightened(self) -> None:
        finite = self.bound > -math.inf
        self.parent.tighten(self._level_at_most(self.bound + self.error) + self.error if finite else self.bound)


def in_whole_steps(problem: Problem) -> Problem:
    """The problem on its lattice, if it has one that is coarse and exact enough."""
    model = problem.model
    least, greatest, _ = model.ranges
    step, deviation = common_step(model.table_start, model.values, greatest, _LEAST_STEP * problem.slack)
    if not step:
        return problem
    magnitude = float(np.maximum(np.abs(least), np.abs(greatest))[model.table_of].sum()) + abs(model.constant)
    error = model.factor_count * deviation + ALLOWANCE * magnitude
    return Lattice(problem, step, error) if error <= problem.slack / 2 else problem
