"""Factors that depend on one sum, and are bounded by putting a price on it (a Lagrange multiplier)."""

from __future__ import annotations

import cython
from cython import cclass, cfunc, exceptval, nogil
from cython import longlong as i64
from cython.cimports.libc.math import fabs
from cython.cimports.mapsolve.kernels.kinds.kind import Kind
from cython.cimports.mapsolve.kernels.kinds.pricing import Probe

MOST_PROBES = cython.declare(cython.const[i64], 60)  # Each about halves the range, and any price gives a valid bound.
CONVERGED = cython.declare(cython.const[cython.double], 1e-14)  # Relative to the bound: what rounding leaves open.


@cclass
class Priced(Kind):
    @cfunc
    @nogil
    @exceptval(check=False)
    def probe(self, factor: i64, price: float) -> Probe:
        """The bound at this price, which must be convex in it, and its slope there."""
        return Probe(price, 0, 0)

    @cfunc
    @nogil
    @exceptval(check=False)
    def narrow(self, factor: i64, low: Probe, high: Probe) -> Probe:
        """The best price between one at which the bound falls and one at which it rises, where their tangents meet."""
        for _ in range(MOST_PROBES):
            price = (high.bound - low.bound + low.slope * low.price - high.slope * high.price) / (
                low.slope - high.slope
            )
            if not low.price < price < high.price:
                break
            middle = self.probe(factor, price)
            tangent = low.bound + low.slope * (price - low.price)
            if middle.slope == 0 or middle.bound - tangent <= CONVERGED * (fabs(low.bound) + fabs(high.bound)):
                return middle
            low, high = (middle, high) if middle.slope < 0 else (low, middle)
        return low if low.bound < high.bound else high
