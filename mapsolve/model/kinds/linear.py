"""Linear constraints, of which counts are the case with weights of 0 and 1."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.kernels.tables import fewest_decimals
from mapsolve.model.kinds.automaton import Automaton
from mapsolve.model.precision import EXACT_WHOLES, in_steps
from mapsolve.support.arrays import Floats, Ints, starts_of
from mapsolve.support.errors import LimitError

_LARGEST_SUM = EXACT_WHOLES / 4  # Leaves room to add a sum and an end of the range.


class Linear(NamedTuple):
    """`weights` has a whole number, 0 or more, per state of each variable, end to end. Each unit by which their sum
    lies outside `low` to `high` loses `rate`, which may be inf. `scale` of those units make one of the user's.
    """

    weights: Floats
    low: float
    high: float
    rate: float
    scale: float

    @classmethod
    def in_units(cls, weights: Floats, sizes: Ints, low: float, high: float, penalty: float) -> Linear:
        """From any weights. Decimals are held exactly, so 0.1 and 0.2 fit a budget of 0.3. Other weights keep about 15
        digits of their sum, and one that misses the range by less counts as within it."""
        starts, numbers = starts_of(sizes)[:-1], np.append(weights, [low, high])
        reach = float(np.maximum.reduceat(np.abs(weights), starts).sum())
        if penalty == math.inf:  # Then only sums matter that can occur.
            numbers[-2:] = np.where(
                [low < -reach, high > reach], [-math.inf, math.inf], numbers[-2:].clip(-2 * reach - 1, 2 * reach + 1)
            )
        reach += np.abs(numbers[-2:]).max(where=np.isfinite(numbers[-2:]), initial=0)
        decimals = fewest_decimals(numbers)
        if decimals is not None and reach * 10**decimals <= _LARGEST_SUM:
            scale, numbers = 10.0**decimals, in_steps(numbers, decimals)
            rate = float(f"{penalty / scale:.15g}") if decimals else penalty  # Spelt as the decimal that it is.
        else:
            scale = 2.0 ** min(1000, math.floor(math.log2(_LARGEST_SUM) - math.log2(reach)))
            numbers, rate = np.rint(numbers * scale), penalty / scale
            numbers[-2:] += (-len(sizes), len(sizes)) if penalty == math.inf else 0
        least = np.minimum.reduceat(numbers[:-2], starts)
        low, high = (numbers[-2:] - least.sum()).tolist()
        return cls(numbers[:-2] - np.repeat(least, sizes), low, high, rate, scale)

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> Linear:
        rate, low, high, scale = block[:4].tolist()
        return cls(block[4:], low, high, rate, scale)

    def block(self) -> Floats:
        return np.append([self.rate, self.low, self.high, self.scale], self.weights)

    def automaton(self, sizes: Ints, most_transitions: float) -> Automaton:
        """A node is the sum so far. A miss is charged once it is certain, and sums that cannot miss are one node."""
        starts = starts_of(sizes)
        rests = np.append(np.maximum.reduceat(self.weights, starts[:-1])[:0:-1].cumsum()[::-1], 0)
        low = max(self.low, min(0.0, self.high))
        sums, layers = np.zeros(1), []
        for weights, rest in zip(np.split(self.weights, starts[1:-1]), rests.tolist(), strict=True):
            if (most_transitions := most_transitions - sums.size * weights.size) < 0:
                raise LimitError("its sums take too many values")
            reached = sums[:, None] + weights
            kept = reached.clip(low - rest, self.high)
            missed = np.abs(reached - kept)
            values = np.multiply(missed, -self.rate, where=missed > 0, out=np.zeros(missed.shape))
            kept[(low <= kept) & (kept <= self.high - rest)] = low
            sums = np.unique(kept[values > -np.inf] if values.max() > -np.inf else low)
            layers.append(np.stack([np.searchsorted(sums, kept).clip(max=len(sums) - 1), values], axis=-1))
        return Automaton(layers)
