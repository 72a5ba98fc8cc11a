"""Weighted mini-bucket bounds (Liu and Ihler, 2011): elimination on a model whose variables are split into copies."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.elimination.buckets import Elimination, poll
from mapsolve.elimination.calibration import KeptElimination, calibration_memory, normalised
from mapsolve.kernels.base import Stop
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.structure.copies import split
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Mask, gather_runs

_TINY = 1e-9  # Keeps logs of beliefs finite, and shares away from zero.


def usual_work(model: FlatModel) -> float:
    """Table entries per pass that take a fraction of a second, or that a large model needs for a useful bound."""
    return max(1e7, 16.0 * model.entry_count)


class MiniBuckets:
    """An upper bound on the sum over all variables, or on its maximum over those marked `maximised`.

    It is exact if nothing had to be split and the maximised variables come last. Invariant: the `shares` of a
    variable's copies add up to one and the `shifts` of a state's copies to zero, so Hölder's inequality applies.
    """

    def __init__(self, exact: Plan, maximised: Mask, most_work: float, memory: MemoryLimit, stop: Stop) -> None:
        self.model = model = exact.model
        self.plan, self.origin = exact, np.arange(model.variable_count)
        bits = math.log2(max(most_work / max(model.variable_count, 1), 1)) + 3
        while bits > 0 and not (self.plan.work <= most_work and memory.allows(calibration_memory(self.plan))):
            poll(stop)
            copies, self.origin = split(model, exact.order, bits, stop)
            self.plan = Plan(copies, np.arange(copies.variable_count), stop)
            bits -= max(1.0, math.log2(self.plan.work / most_work) - 1)
        poll(stop)
        memory.require(calibration_memory(self.plan), "even the smallest mini-buckets", "raise the limit")
        self.is_split = len(self.origin) > model.variable_count
        self.state_origin = gather_runs(model.state_start, self.origin)[1]
        self.shares: Floats = 1.0 / np.bincount(self.origin)[self.origin]
        self.shifts = np.zeros(len(self.state_origin))
        self._maximised, self._stop = maximised[self.origin], stop

    def _weights(self, temperature: float) -> Floats:
        return np.where(self._maximised, temperature * self.shares, self.shares)

    def run(self, live: Mask | None = None, temperature: float = 0.0) -> KeptElimination:
        """The elimination whose value is the bound, on the live states only. A temperature softens the maxima."""
        bias = self.shifts if live is None else np.where(live[self.state_origin], self.shifts, -np.inf)
        return KeptElimination(self.plan, self._weights(temperature)[self.plan.order], bias)

    def summed_out(self) -> FlatModel:
        """A model of the maximised variables, which must come last, that lies nowhere below the sum over the others."""
        steps = self.plan.order[~self._maximised[self.plan.order]]
        elimination = Elimination(Plan(self.plan.model, steps, self._stop), self.shares[steps], bias=self.shifts)
        rest, behind = elimination.model, self.origin[elimination.remaining_variables]
        return rest.replace(sizes=self.model.sizes, scope_vars=behind[rest.scope_vars]).over(np.unique(behind))

    def merged(self, marginals: Floats) -> Floats:
        """The marginals of the copies, averaged into those of the variables."""
        return normalised(self.model, np.bincount(self.state_origin, marginals).astype(float))

    def tighten(self, rounds: int, temperature: float = 0.0) -> float:
        """Move shifts and shares so that the copies' beliefs and entropies agree; return the bound reached.

        Copies of maximised variables move only at a temperature, which gives them a gradient.
        """
        elimination = self.run(None, temperature)
        bound, step = elimination.log_value, 0.5
        if not self.is_split or bound == -math.inf:
            return bound
        best = self.shifts, self.shares, *elimination.gradients()
        for _ in range(rounds):
            self._descend(step, temperature, *best)
            elimination = self.run(None, temperature)
            if elimination.log_value < bound:
                bound, step = elimination.log_value, min(1.0, 1.3 * step)
                best = self.shifts, self.shares, *elimination.gradients()
            else:
                step /= 3
        self.shifts, self.shares = best[:2]
        return bound

    def _descend(
        self, step: float, temperature: float, shifts: Floats, shares: Floats, marginals: Floats, entropies: Floats
    ) -> None:
        sizes, self.shares = self.plan.model.sizes, shares
        logs = np.log(marginals + _TINY)
        consensus = np.bincount(self.state_origin, np.repeat(shares, sizes) * logs)[self.state_origin]
        self.shifts = shifts + step * np.repeat(self._weights(temperature), sizes) * (consensus - logs)
        excess = entropies - np.bincount(self.origin, shares * entropies)[self.origin]
        moved = shares * np.exp(-3 * step * excess) + _TINY
        self.shares = moved / np.bincount(self.origin, moved)[self.origin]
