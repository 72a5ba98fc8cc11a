"""What `optimal` means, and how far floating point can be trusted. docs/python.md states the same rule."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.kernels.tables import fewest_decimals
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats, Ints

TOLERANCE = 1e-6
ROUNDING = 2.0**-46  # 64 units in the last place, relative to the magnitude of a sum.
ALLOWANCE = ROUNDING / 4  # What is added to a computed bound, relative to the magnitude of its terms.
CHECKER_ROUNDING = 2.0**-38  # The share of a number that all steps of a certificate together seldom move it by.
EXACT_WHOLES = 2.0**53  # Sums of whole numbers are exact up to here.
# How far a distribution may miss a sum of one. Published conditional tables are rounded, some to two digits.
SUM_TOLERANCE, ROW_SUM_TOLERANCE = 1e-6, 0.01 + 1e-12
_CLOSING_SHARE = 1 / (1 + ALLOWANCE / ROUNDING)  # Of the tolerance; the allowance takes the rest.
_SHARE_OF_HALF_STEP = 1 / 500  # A `Lattice` gives engines the rest, and needs this much room to find the steps.
_SURELY_RECOVERED = 2.0**50  # Steps, below which scaling a decimal and rounding it gives its digits back.


class Total(NamedTuple):
    """An exact sum of costs: `steps` units of the last of so many decimal places."""

    steps: int
    decimals: int

    def __float__(self) -> float:
        return float(self.steps / 10**self.decimals)

    def __str__(self) -> str:
        whole, fraction = divmod(abs(self.steps), 10**self.decimals)
        return "-" * (self.steps < 0) + f"{whole}.{fraction:0{self.decimals}}".rstrip("0").rstrip(".")


class Precision(NamedTuple):
    """An answer is optimal if no assignment is better by more than the tolerance, rounding errors included.

    `fine` is 1e-6, scaled down with a model whose tables all spread less than 1. Where values have few `decimals`, two
    totals are equal or a whole step apart, so half a step serves instead.
    """

    fine: float
    decimals: int | None

    @classmethod
    def of(cls, model: FlatModel, given: FlatModel | None = None, *, costs: bool = False) -> Precision:
        """`given` is the model with the evidence put in. `costs` holds a cost file to its steps, however small."""
        fine, decimals = TOLERANCE * min(1.0, (given or model).totals.spread or 1.0), model.decimals
        return cls(fine, decimals if decimals is not None and (costs or 10.0**-decimals >= 2 * fine) else None)

    def counts_steps(self, magnitude: float) -> bool:
        """Whether an answer whose terms are this large in all must be right to the step."""
        step = 0.0 if self.decimals is None else 10.0**-self.decimals
        return step > 0 and (magnitude <= 2 * EXACT_WHOLES * step or step >= 2 * self.fine)

    def tolerance(self, magnitude: float) -> float:
        return 10.0 ** -(self.decimals or 0) / 2 if self.counts_steps(magnitude) else self.fine

    def closes(self, gap: float, magnitude: float) -> bool:
        """Whether a gap that was computed in floating point proves an answer optimal."""
        return gap + ALLOWANCE * magnitude <= self.tolerance(magnitude)

    def target(self, magnitude: float) -> float:
        """The gap to search for: one that `closes`, unless that would be lost in rounding."""
        share = _SHARE_OF_HALF_STEP if self.counts_steps(magnitude) else _CLOSING_SHARE
        return max(share * self.tolerance(magnitude), ROUNDING * magnitude)

    def total(self, model: FlatModel, states: Ints) -> Total | None:
        """The exact value of a possible assignment, if values come in steps."""
        if self.decimals is None:
            return None
        steps = in_steps(np.append(model.selected(states), model.constant), self.decimals)
        exact = steps.sum() if np.abs(steps).sum() < EXACT_WHOLES else sum(map(int, steps.tolist()))
        return Total(int(exact), self.decimals)

    def last_step(self, floor: float) -> int:
        """The most steps that do not exceed a finite log value."""
        assert self.decimals is not None
        if not self.decimals:
            return math.floor(floor)
        from decimal import Decimal

        return math.floor(Decimal(str(floor)).scaleb(self.decimals))


def in_steps(values: Floats, decimals: int) -> Floats:
    """Values that have so many decimal places, as whole numbers of the last place."""
    if not decimals:
        return values
    steps: Floats = np.rint(values * 10.0**decimals)
    if len(long := np.flatnonzero((np.abs(steps) > _SURELY_RECOVERED) & (steps > -np.inf))):
        from decimal import Decimal

        steps[long] = [float(Decimal(repr(value)).scaleb(decimals)) for value in values[long].tolist()]
    return steps


def as_wholes(numbers: Floats) -> tuple[Floats, float]:
    """Decimals as whole numbers, whose sums and multiples are exact, and what to divide those by."""
    decimals = fewest_decimals(numbers) or 0
    return in_steps(numbers, decimals), 10.0**decimals


def magnitude_at(model: FlatModel, value: float) -> float:
    """How large the terms of an assignment of this value can be in all, which scales the rounding errors of its sum."""
    return model.totals.heights + abs(model.constant) + max(0.0, model.ceiling - value)
