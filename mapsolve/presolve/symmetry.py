"""Models whose states are mere labels, as in colouring and clustering, where a search would try every relabelling."""

from __future__ import annotations

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import all_live
from mapsolve.support.arrays import Mask, gather_runs


def has_interchangeable_states(model: FlatModel) -> bool:
    """Whether all variables have three or more like states, and each table only asks if two of them are equal."""
    least_size, size, _, largest_arity, _ = model.counts
    if model.kinds is not None or not 2 < least_size == size or largest_arity != 2:
        return False
    lengths, (least, greatest, _) = np.diff(model.table_start), model.ranges
    if (least < greatest)[lengths == size].any():
        return False
    pairs = model.table_start[:-1][lengths == size * size]
    if (model.values[pairs] != model.values[pairs + size + 1]).any():  # Turns most models away at once.
        return False
    places = np.arange(len(model.values)) - np.repeat(model.table_start[:-1], lengths)
    like = np.repeat(model.table_start[:-1], lengths) + (np.repeat(lengths > size, lengths) & (places % (size + 1) > 0))
    return bool((model.values == model.values[like]).all())


def first_labels(model: FlatModel) -> Mask:
    """The states that are left if labels are handed out in order: the nth variable needs one of the first n only.

    Any order of variables would do. Those that are tied most closely to the earlier ones go first.
    """
    start, factors, _ = model.uses
    live, ties = all_live(model), np.diff(start) / len(factors)
    for place in range(min(model.counts.largest_size - 1, model.variable_count)):
        variable = int(ties.argmax())
        live[model.state_start[variable] + place + 1 : model.state_start[variable + 1]] = False
        _, slots = gather_runs(model.scope_start, factors[start[variable] : start[variable + 1]])
        ties[model.scope_vars[slots]] += 1
        ties[variable] = -np.inf
    return live
