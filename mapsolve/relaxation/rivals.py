"""A packing in whole numbers, with a matrix of the items that exclude each other, in a good order for colouring."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.packing import Packing
from mapsolve.support.arrays import Floats, Ints, Mask

_SUM_BITS = 60  # All gains and costs together, which leaves room for a target and a step in 64 bits.


def rival_matrix(packing: Packing) -> Mask:
    """Which items exclude each other. No item is its own rival."""
    clashes = packing.clashes.extended(packing.siblings)
    exclusive = (clashes.limits == 1) & (clashes.costs == np.inf)
    rivals = np.zeros((len(packing.gains),) * 2, bool)
    slots = clashes.start[:-1][exclusive & (clashes.sizes == 2)]
    first, second = clashes.items[slots], clashes.items[slots + 1]
    rivals[first, second] = rivals[second, first] = True
    for clash in np.flatnonzero(exclusive & (clashes.sizes > 2)).tolist():
        items = clashes.items[clashes.start[clash] : clashes.start[clash + 1]]
        rivals[items[:, None], items] = True
    np.fill_diagonal(rivals, False)
    return rivals


def degeneracy_order(rivals: Mask, gains: Floats) -> Ints:
    """From the end, ever the item that gains least together with all remaining items that go with it."""
    excluded, order = np.einsum("ij,j->i", rivals, gains), np.empty(len(gains), np.int64)
    for place in range(len(gains) - 1, -1, -1):
        order[place] = item = excluded.argmax()
        excluded -= gains[item] * rivals[item]
        excluded[item] = -np.inf
    return order


class RivalGraph:
    """Item i is the packing's `order[i]`. Gains are rounded up and costs down, to whole numbers of a `unit`.

    `clashes` are those that `rivals` does not cover. One that forbids costs what its heaviest item gains.
    """

    def __init__(self, packing: Packing, rivals: Mask, order: Ints) -> None:
        self.packing, self.order = packing, order
        self.rivals: Mask = rivals.take(order, 0).take(order, 1)
        padded = np.zeros((len(order), -(-len(order) // 64) * 8), np.uint8)
        padded[:, : -(-len(order) // 8)] = np.packbits(self.rivals, axis=1, bitorder="little")
        self.rival_bits = padded.view("<u8").astype(np.uint64, copy=False)

        clashes = packing.clashes.select((packing.clashes.limits > 1) | (packing.clashes.costs < np.inf))
        self.clashes = clashes._replace(items=order.argsort()[clashes.items])
        costs = np.minimum(clashes.costs, np.maximum.reduceat(packing.gains[clashes.items], clashes.start[:-1]))
        self._total = float(packing.gains.sum())
        self.unit = 2.0 ** max(-1074, math.frexp(self._total + costs.sum())[1] - _SUM_BITS)
        self.gains: Ints = np.ceil(packing.gains[order] / self.unit).astype(np.int64)
        self.clash_costs: Ints = (costs / self.unit).astype(np.int64) + (clashes.costs == np.inf)
        self._constant = packing.constant + ALLOWANCE * packing.magnitude

    def bound(self, gain: int) -> float:
        """On the value of a set that gains this many units."""
        return self._constant + self.unit * gain

    def units(self, amount: float) -> int:
        return math.floor(min(amount, 2 * self._total) / self.unit)

    def target(self, cutoff: float) -> int:
        """The gain that a set must exceed to beat the cutoff. The empty set is always of interest."""
        return self.units(max(0.0, cutoff - self._constant))

    def assignment(self, items: Ints) -> Ints:
        return self.packing.assignment(self.order[items])
