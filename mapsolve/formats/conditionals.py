"""Telling whether factors are the conditional tables of a Bayesian network."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from mapsolve.kernels.io.rows import RowSums
from mapsolve.model.flat import NOISY_MAX, FlatModel
from mapsolve.model.precision import ROW_SUM_TOLERANCE

_PRINTED_ROUNDING = 1e-4  # Files hold about six digits.
_SUM_ROUNDING = 1e-15


def is_bayesian(model: FlatModel) -> bool:
    """Whether each variable comes last in exactly one factor, whose rows sum to one, and none is its own ancestor."""
    if model.constant or not model.factor_count == model.variable_count > 0 or not model.arities.all():
        return False
    children = model.scope_vars[model.scope_start[1:] - 1]
    if np.bincount(children).max() > 1 or not set(model.kind_codes) <= {NOISY_MAX}:
        return False
    if RowSums(model.tables_and_rest[0].written_out).worst(_PRINTED_ROUNDING)[0] > _PRINTED_ROUNDING:
        return False
    parents = {child: model.scope(factor)[:-1].tolist() for factor, child in enumerate(children.tolist())}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    return True


def transposed_factor(model: FlatModel) -> int | None:
    """A factor whose rows do not sum to one, if all do once the first variable of each scope changes fastest."""
    sums = RowSums(model)
    for child_first in False, True:
        other, _ = sums.worst(ROW_SUM_TOLERANCE, 2, child_first, child_slowest=not child_first)
        if other <= ROW_SUM_TOLERANCE:
            error, factor = sums.worst(clearly_worse := 2 * other + _PRINTED_ROUNDING, 2)
            return factor if error > clearly_worse else None
    return None


def has_inexact_rows(model: FlatModel) -> bool:
    """Whether a row of these conditional tables ends in something else than the remainder to one, to six digits."""
    return RowSums(model).worst(_SUM_ROUNDING, share_of_last=1e-6)[0] > _SUM_ROUNDING
