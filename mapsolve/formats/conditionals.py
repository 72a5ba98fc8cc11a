"""Telling whether factors are the conditional tables of a Bayesian network."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats

_ROW_SUM_TOLERANCE = 1e-4  # Files hold about six digits.
_ROUNDED_ROW_SUM_TOLERANCE = 0.01  # pgmpy admits this much.


def _rows(model: FlatModel, factor: int, child: int = -1, *, child_slowest: bool = False) -> Floats:
    """The factor's probabilities, if the variable at this place of its scope is the child."""
    entries, size = np.exp(np.minimum(model.entries(factor), 1)), model.sizes[model.scope(factor)[child]]
    return entries.reshape(size, -1).T if child_slowest else entries.reshape(-1, size)


def _error(rows: Floats) -> float:
    return float(np.abs(rows.sum(axis=1) - 1).max())


def is_bayesian(model: FlatModel) -> bool:
    """Whether each variable comes last in exactly one factor, whose rows sum to one, and none is its own ancestor."""
    if model.constant or not model.factor_count == model.variable_count > 0 or not model.arities.all():
        return False
    children = model.scope_vars[model.scope_start[1:] - 1]
    if np.bincount(children).max() > 1 or model.values.max() > _ROW_SUM_TOLERANCE:
        return False
    parents = {}
    for factor, child in enumerate(children.tolist()):
        if _error(_rows(model, factor)) > _ROW_SUM_TOLERANCE:
            return False
        parents[child] = model.scope(factor)[:-1].tolist()
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    return True


def first_transposed(model: FlatModel) -> int | None:
    """A factor whose rows do not sum to one, if all do once the first variable of each scope changes fastest."""
    factors = np.flatnonzero(model.arities > 1).tolist()
    for child in -1, 0:
        worst = 0.0
        for factor in factors:
            worst = max(worst, _error(_rows(model, factor, child, child_slowest=child == -1)))
            if worst > _ROUNDED_ROW_SUM_TOLERANCE:
                break
        else:
            return next((f for f in factors if _error(_rows(model, f)) > 2 * worst + _ROW_SUM_TOLERANCE), None)
    return None


def has_inexact_rows(model: FlatModel) -> bool:
    """Whether a row of these conditional tables ends in something else than the remainder to one, to six digits."""
    tables = (_rows(model, factor) for factor in range(model.factor_count))
    return any((np.abs(rows.sum(axis=1) - 1) > 1e-6 * rows[:, -1] + 1e-15).any() for rows in tables)
