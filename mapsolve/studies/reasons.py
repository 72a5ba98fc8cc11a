"""Properties of a model that make the local relaxation tight."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.regions import find_regions
from mapsolve.support.arrays import Ints

TREE = "the factor graph is a tree, so every relaxation is tight"
JUNCTION_TREE = "the factors form a junction tree, so local is tight"
ATTRACTIVE = "the model is binary, pairwise and attractive, so local is tight"
ATTRACTIVE_IF_FLIPPED = "the model is attractive once some variables' states are swapped, so local is tight"


def _components(node_count: int, tails: Ints, heads: Ints) -> tuple[int, Ints]:
    count, labels = connected_components(
        sparse.csr_array((np.ones(len(tails)), (tails, heads)), (node_count, node_count)), directed=False
    )
    return count, labels.astype(np.int64)


def _is_forest(factors: Ints, others: Ints) -> bool:
    """Whether these links from factors to other nodes make no cycle."""
    offset = int(factors.max(initial=0)) + 1
    node_count = offset + int(others.max(initial=0)) + 1
    return len(factors) + _components(node_count, factors, offset + others)[0] == node_count


def _attraction(model: FlatModel) -> str | None:
    if model.sizes.max(initial=2) > 2 or model.arities.max(initial=0) > 2:
        return None
    factors, count = np.flatnonzero(model.arities == 2), model.variable_count
    a, b, c, d = model.values[model.table_start[model.table_of[factors]] + np.arange(4)[:, None]]
    ends = np.sort(model.scope_vars[model.scope_start[factors, None] + np.arange(2)])
    keys, edge = np.unique(ends[:, 0] * count + ends[:, 1], return_inverse=True)
    equal, unequal = np.bincount(edge, a + d), np.bincount(edge, b + c)
    # A product of two unary tables is neutral, though rounding may tip it.
    pulls = ~np.isclose(equal, unequal, rtol=1e-14, atol=0)
    repels = (unequal > equal)[pulls]
    if not repels.any():
        return ATTRACTIVE
    # Node 2v + s is variable v, swapped if s is 1. Some swaps serve unless a variable is tied to its own swap.
    tails, heads = 2 * (keys[pulls] // count), 2 * (keys[pulls] % count) + repels
    labels = _components(2 * count, np.concatenate([tails, tails ^ 1]), np.concatenate([heads, heads ^ 1]))[1]
    return ATTRACTIVE_IF_FLIPPED if (labels[::2] != labels[1::2]).all() else None


def reason_for_tightness(model: FlatModel) -> str | None:
    """A theorem that applies to a model that evidence has been put into, if one does."""
    if model.kinds is not None:  # The rows of a constraint can be loose by themselves.
        return None
    model = model.written_out
    if _is_forest(np.repeat(np.arange(model.factor_count), model.arities), model.scope_vars):
        return TREE
    regions = find_regions(model)
    return JUNCTION_TREE if _is_forest(regions.link_factor, regions.link_separator) else _attraction(model)
