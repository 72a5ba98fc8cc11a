"""Making large values small while assignments keep their order, so that floating point can tell them apart."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from mapsolve.kernels.tables import common_step
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats

_SEPARATIONS = range(6, 54, 4)  # How far below the largest cost the small ones are tried to begin, as powers of two.


class Levels:
    """A `model` whose tables peak near 0, in place of one that must have a possible entry in each table.

    Costs often come in levels: large ones that are multiples of one `unit`, and small ones that together are worth less
    than a unit. The unit then shrinks to just over what the small ones can add up to. Entries that fall `margin` or
    more below their table's best are forbidden first, as they need not fit the unit.
    """

    def __init__(self, model: FlatModel, margin: float) -> None:
        tops = np.repeat(model.ranges.greatest, np.diff(model.table_start))
        drops, lost = _exact_differences(model.values, tops)
        drops[drops <= -margin] = -np.inf
        self.model = model.with_values(drops, 0.0)
        self.unit = self.new_unit = self.reach = 0.0
        spread = self.model.totals.spread
        for separation in _SEPARATIONS:
            self._shrink(drops, lost, spread / 2**separation)

    def _shrink(self, drops: Floats, lost: Floats, noise: float) -> None:
        """Take the unit of the drops above `noise`, if it shrinks by more than any so far."""
        starts, table_of = self.model.table_start, self.model.table_of
        unit, _ = common_step(starts, np.where(drops < -noise, drops, 0), np.zeros(len(starts) - 1), 4 * noise, noise)
        if not unit or unit == self.unit:
            return
        finite = np.where(drops > -np.inf, drops, 0)
        rests = np.fmod(finite, unit)  # Exact, as is the next line.
        rests[rests < -unit / 2] += unit
        counts = np.rint((finite - rests) / unit)
        rests += np.where(drops > -np.inf, lost, 0)
        reach = float(np.maximum.reduceat(np.abs(rests), starts[:-1])[table_of].sum())
        new_unit = math.floor(2 * reach) + 2.0
        if new_unit / unit < (self.new_unit / self.unit if self.unit else 0.5):
            self.unit, self.new_unit, self.reach = unit, new_unit, reach
            self.model = self.model.with_values(np.where(drops > -np.inf, counts * new_unit + rests, -np.inf), 0.0)

    def convert(self, drop: Fraction) -> float:
        """Assignments that fall less than this far below the old ceiling have at least the value returned."""
        if not self.unit:
            return float(drop)
        count = round(drop / Fraction(self.unit))
        rest = float(drop - count * Fraction(self.unit))
        return count * self.new_unit + min(self.reach, max(-self.reach - 1, rest))


def _exact_differences(values: Floats, tops: Floats) -> tuple[Floats, Floats]:
    """`values - tops` rounded, and what that rounding lost."""
    differences = values - tops
    with np.errstate(invalid="ignore"):
        taken = differences - values
        return differences, (values - (differences - taken)) - (tops + taken)
