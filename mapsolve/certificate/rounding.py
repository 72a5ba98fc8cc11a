"""Rounding upwards.

A sum of n numbers is off by less than n * 2^-53 times the sum of their magnitudes, so each term is first raised by over
twice that share of itself; where all terms are 0 or less, the sum is raised instead.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from mapsolve.certificate.layout import demand
from mapsolve.support.arrays import Floats, Ints

LARGEST_NUMBER = 1e200  # No sum of such numbers overflows.


def sum_above(terms: Iterable[float]) -> float:
    """The least float that is not below the exact sum."""
    terms = list(terms)
    total = math.fsum(terms)
    demand(not math.isnan(total), "it makes a sum that is not a number")  # `min` and `max` would pass over one.
    return math.nextafter(total, math.inf) if math.isfinite(total) and math.fsum([*terms, -total]) > 0 else total


def with_terms(constants: tuple[float, ...], terms: Floats) -> tuple[float, ...]:
    """Two numbers whose exact sum is no less than that of all these. A large constant so rounds no small one away."""
    total = math.fsum(everything := [*constants, *terms[terms != 0].tolist()])
    return (total, sum_above([*everything, -total])) if total > -math.inf else (total,)


def allowance(term_count: int) -> float:
    return (term_count + 3) * 2.0**-52


def sums(indices: Ints, terms: Floats, count: int) -> Floats:
    return np.bincount(indices, terms, count).astype(np.float64, copy=False)


def most_repeats(indices: Ints) -> int:
    return int(np.bincount(indices).max(initial=0))


def demand_finite(numbers: Floats, count: float, what: str, least: float = -LARGEST_NUMBER) -> None:
    demand(len(numbers) == count, f"it has too many or too few {what}s")
    demand(
        ((numbers >= least) & (numbers <= LARGEST_NUMBER)).all(), f"one {what} is not a number from {least} to 1e200"
    )


def demand_costs(costs: Floats, count: int) -> None:
    demand_finite(np.where(costs == np.inf, 0, costs), count, "cost", 0)


def unit_of(numbers: Floats) -> float:
    """A step's only number, by which scaling is exact."""
    demand(len(numbers) == 1 and math.frexp(numbers[0])[0] == 0.5, "its unit is no power of two")
    return float(numbers[0])
