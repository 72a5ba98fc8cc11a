"""Variables that, once held fixed, leave a narrow model."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.elimination.ordering import Greedy
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints


def find_cutset(model: FlatModel, most_work: float, memory: MemoryLimit, stop: Stop) -> tuple[Ints, Ints]:
    """The cutset, and an order of the other variables, renumbered, whose buckets total at most `most_work` entries."""
    while not memory.allows(9 * most_work):
        most_work /= 2
    bits = max(math.log2(most_work / max(model.variable_count, 1)), math.log2(model.sizes.max(initial=1)))
    degrees = np.bincount(model.scope_vars, np.repeat(model.arities - 1, model.arities), model.variable_count)
    order = Greedy(model, stop).neighbourhood(np.argsort(-degrees, kind="stable"), bits)
    return np.setdiff1d(np.arange(model.variable_count), order), np.searchsorted(np.sort(order), order)
