"""Models whose values come in whole steps, as integer costs do: a gap below one step is no gap."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.tables import common_step
from mapsolve.model.certificate import Step, chained, proof_of
from mapsolve.model.flat import NOGOOD, FlatModel
from mapsolve.model.precision import ROUNDING, magnitude_at
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced

_LEAST_STEP = 1000  # In slacks; a finer step would save no search.
_CAUTION = 4 * ROUNDING  # A bound that rounding had put just under a level would lose a whole step.


class Lattice(Reduced):
    """Invariant: every assignment's value is within `deviation` of the ceiling less a whole number of steps."""

    def __init__(self, parent: Problem, step: float, deviation: float) -> None:
        super().__init__(parent, Unchanged(parent.model), proof=proof_of(Step("round", (), np.array([float(step)]))))
        self.step, self.deviation, self.proof = step, deviation, parent.proof
        if self.bound < math.inf:  # The parent's may lie between two levels.
            self._tightened()

    def _level_at_most(self, value: float) -> float:
        return self.model.ceiling - self.step * math.ceil((self.model.ceiling - value) / self.step)

    def _error(self, value: float) -> float:
        return self.deviation + _CAUTION * magnitude_at(self.model, value)

    @property
    def slack(self) -> float:
        return max(self.parent.slack, 0.9 * self.step - 2 * self._error(self.bound))

    @property
    def cutoff(self) -> float:
        """Just under the first level that could beat the parent's cutoff."""
        cutoff = self.parent.cutoff
        if not math.isfinite(cutoff):
            return cutoff
        error = self._error(cutoff)
        return max(cutoff, self._level_at_most(cutoff - self.deviation) + 0.99 * self.step - 2 * error)

    def _tightened(self) -> None:
        bound = self.bound
        if bound > -math.inf:
            bound = min(bound, self._level_at_most(bound + self._error(bound)) + self.deviation)
        self.parent.tighten(bound, chained(self._opening, self.proof))


def in_whole_steps(problem: Problem) -> Problem:
    """The problem on its lattice, if it has one that is coarse and exact enough."""
    model, slack = problem.model, problem.slack
    if model.weights is not None:
        step = 0 if model.decimals is None else 10.0**-model.decimals
        return Lattice(problem, step, 0.0) if step >= _LEAST_STEP * slack else problem
    if model.amounts is None:
        return problem
    tops = model.ranges.greatest if model.kinds is None else np.where(model.kinds, 0, model.ranges.greatest)
    step, deviation = common_step(model.table_start, model.amounts, tops, _LEAST_STEP * slack, slack)
    deviation *= _most_amounts(model, step)
    return Lattice(problem, step, deviation) if step and deviation <= slack / 2 else problem


def _most_amounts(model: FlatModel, step: float) -> float:
    """How many amounts an assignment can add up: one per table, and for other kinds a variable's, and as many of
    the least as fit into the spread. That can be far below a step, as is the penalty per unit of fine weights."""
    if model.kinds is None or model.amounts is None or not step:
        return model.factor_count
    amounts = np.abs(model.amounts[np.repeat(model.kinds > NOGOOD, np.diff(model.table_start))])
    least = amounts.min(initial=step, where=amounts > 0)
    return float(np.where(model.factor_kinds > NOGOOD, 2 * (model.spreads / least + model.arities), 1).sum())
