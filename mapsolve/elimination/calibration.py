"""What the kept messages of a whole elimination give besides its value: marginals, samples and rankings."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.elimination.buckets import Elimination, StoppedError
from mapsolve.kernels.elimination.calibration import Calibration
from mapsolve.kernels.elimination.walks import Walks
from mapsolve.model.flat import FlatModel
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Ints, starts_of


def calibration_memory(plan: Plan) -> float:
    """Peak bytes of the pass up and the pass down, whose beliefs come and go like the messages of a plain run."""
    return float(plan.memory(keep=True) + 8 * plan.kernel.peak_entries)


def normalised(model: FlatModel, weights: Floats) -> Floats:
    """One weight per state, scaled so that each variable's sum to one."""
    totals: Floats = np.add.reduceat(weights, model.state_start[:-1])
    return weights / np.repeat(totals, model.sizes)


class KeptElimination(Elimination):
    """An elimination of every variable. Its methods need a finite `log_value`."""

    def __init__(self, plan: Plan, weights: Floats | None = None, bias: Floats | None = None) -> None:
        super().__init__(plan, weights, keep=True, bias=bias)

    def _calibrate(
        self, by_max: bool, with_entropies: bool = False, factors: tuple[Ints, Floats] | None = None
    ) -> tuple[Floats, Floats]:
        assert self.log_value > -math.inf
        kernel = Calibration(self.plan.buckets, by_max)
        if factors:
            kernel.also_fill(*factors)
        outcome: tuple[Floats, Floats] | None = kernel.run(with_entropies)
        if outcome is None:
            raise StoppedError
        return outcome

    def gradients(self) -> tuple[Floats, Floats]:
        """The value's derivatives by the bias and by the weights: marginals, and each step's conditional entropy."""
        marginals, entropies = self._calibrate(False, with_entropies=True)
        return normalised(self.plan.model, marginals), entropies

    def marginals(self) -> Floats:
        """Each state's probability."""
        return normalised(self.plan.model, self._calibrate(False)[0])

    def with_factors(self) -> tuple[Floats, Ints, Floats]:
        """`marginals`, then the start of each factor's marginal, and those end to end."""
        model = self.plan.model
        starts = starts_of(np.diff(model.table_start)[model.table_of])
        beliefs = np.zeros(starts[-1])
        return normalised(model, self._calibrate(False, factors=(starts, beliefs))[0]), starts, beliefs

    def max_marginals(self) -> Floats:
        """After maximising: how far the best assignment with each state lies above the optimum, so 0 or less."""
        return self._calibrate(True)[0]

    def sample(self, count: int, seed: int) -> Ints:
        """After summing: independent draws, one per row."""
        samples: Ints = Walks(self.plan.buckets, seed).sample(count)
        return samples

    def rank(self, most: int) -> tuple[Ints, Floats]:
        """After maximising: the best assignments in order, one per row, and their values."""
        ranked, losses = Walks(self.plan.buckets).rank(most)
        return ranked, self.log_value - losses
