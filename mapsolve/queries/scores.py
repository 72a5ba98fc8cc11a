"""Log values that each row of `solve_many` adds to the states of the variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from mapsolve.model.factor import log_table
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError


def per_state(model: FactorGraph, scores: Any) -> Floats:
    """A checked array with a row for each of `scores[row, variable, state]`, and a column for each state."""
    sizes, given = model.compact.sizes, log_table(scores, True, "scores")
    if given.shape[1:] != (wanted := (len(sizes), int(sizes.max(initial=0)))):
        shape = f"(rows, {wanted[0]}, {wanted[1]})"
        raise InputError(f"scores must have the shape {shape}, by row, variable and state, not {given.shape}")
    if (sizes == wanted[1]).all():
        return given.reshape(len(given), sizes.sum())
    return np.ascontiguousarray(given[:, np.arange(wanted[1]) < sizes[:, None]])


def with_scores(model: FactorGraph, scores: Floats) -> FactorGraph:
    """The model with one row's scores as factors, and without its limit on the total, which they are no part of."""
    flat, each = model.compact, np.arange(len(model.variables))
    added = FlatModel(flat.sizes, np.append(each, len(each)), each, each, flat.state_start, scores)
    scored = model.with_flat(FlatModel.joined(flat.sizes, [flat, added]))
    scored.floor = -np.inf
    return scored
