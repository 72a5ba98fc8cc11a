"""Bounds on a choice of items, from a search that the checker repeats."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.certificate.layout import demand, owners_of, reserve
from mapsolve.certificate.nogoods import Nogoods
from mapsolve.certificate.rounding import sum_above, unit_of
from mapsolve.kernels.checking.colouring import Colouring
from mapsolve.support.arrays import Floats, Ints, starts_of

_MOST_UNITS = 2.0**62  # All gains and costs together.


def colouring_bound(form: Nogoods, numbers: Floats, order: Ints, settings: Ints) -> float:
    """`numbers` has a unit, which is a power of two. `settings` has the units that a set must gain more than to be of
    interest, how many of the first items need no search, and a limit on the work."""
    count = len(form.sizes)
    is_packing = (form.sizes == 2).all() and not form.unary[1::2].any() and (form.states & 1).all()
    demand(is_packing and (form.unary < np.inf).all(), "the model is no packing")
    demand(np.array_equal(np.sort(order), np.arange(count)), "it needs an order of all items")
    demand(len(settings) == 3 and 0 <= settings.min() <= settings.max() < _MOST_UNITS, "it needs three settings")
    unit = unit_of(numbers)
    reserve(form.memory, 3 * count**2)
    gains, items = form.unary[::2][order], order.argsort()[form.states >> 1]
    is_rivalry = (form.lengths == 2) & (form.costs == np.inf)
    rivals = np.zeros((count, -(-count // 64) * 64), bool)
    first, second = items[np.repeat(is_rivalry, form.lengths)].reshape(-1, 2).T
    rivals[first, second] = rivals[second, first] = True
    start, items = starts_of(form.lengths[~is_rivalry]), items[np.repeat(~is_rivalry, form.lengths)]
    # A nogood that forbids need only cost more than any of its items gains.
    costs = np.minimum(form.costs[~is_rivalry], np.maximum.reduceat(gains[items], start[:-1]))
    demand(gains.sum() + costs.sum() < _MOST_UNITS * unit / 2, "its unit is too small")
    whole_costs = (costs / unit).astype(np.int64) + (form.costs[~is_rivalry] == np.inf)
    whole_gains = np.maximum(np.ceil(gains / unit).astype(np.int64), gains > 0)
    uses = starts_of(np.bincount(items, minlength=count)), owners_of(start)[np.argsort(items, kind="stable")]
    bits = np.packbits(rivals, axis=1, bitorder="little").view("<u8").astype(np.uint64)
    best: int = Colouring(whole_gains, bits, start, items, whole_costs, *uses).search(*settings.tolist())
    return sum_above([*form.constants, *(-gains).tolist(), math.nextafter(best, math.inf) * unit, math.ulp(0)])
