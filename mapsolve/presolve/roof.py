"""Roof duality: the local relaxation of a binary pairwise model by maximum flow, and the variables that it fixes."""

import math
from typing import NamedTuple

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.flow.binary import BinaryCut
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Mask

_MOST_FACTORS = 2**28  # Arcs are numbered in 32 bits, and a factor takes up to four.


class Roof(NamedTuple):
    """`live` is a mask for `Restriction` that keeps an optimum; `bound` is -inf if the model has no assignment."""

    live: Mask
    bound: float


def fits_network(model: FlatModel) -> bool:
    """Whether each factor can be an edge: none has more than two variables."""
    return model.is_plain and model.counts.largest_arity <= 2 and model.factor_count < _MOST_FACTORS


def is_binary_pairwise(model: FlatModel) -> bool:
    return model.counts.least_size >= 2 >= model.counts.largest_size and fits_network(model)


def network_bytes(model: FlatModel, copies: int = 1) -> int:
    """The memory that a flow takes. Roof duality has two copies of the model."""
    return copies * (64 * model.variable_count + 40 * model.factor_count)


def roof_duality(model: FlatModel, slack: float, stop: Stop | None = None) -> Roof:
    """Fix the variables that are integral at an optimum of the relaxation of a model that `is_binary_pairwise`.

    Some optimum agrees with them, though not every one, so this suits MAP alone. Pass the problem's `slack`: nothing
    is fixed if rounding, or an early stop, could cost more than a hundredth of it.
    """
    if not is_binary_pairwise(model):
        raise ValueError("roof duality needs a binary pairwise model")
    states, value, bound = BinaryCut(model, stop).solve(2)
    # Writing the integral part over any assignment loses at most twice the relaxation's own gap.
    if bound == -math.inf or 2 * (bound - value) > slack / 100:
        return Roof(np.ones(2 * model.variable_count, bool), bound)
    first, second = states.T.astype(bool)
    return Roof(np.column_stack([~(first & second), first | second]).reshape(-1), bound)
