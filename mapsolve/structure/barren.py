"""Conditional tables that sum to one and that nothing else depends on, so that sums need not visit them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mapsolve.model.flat import NOISY_MAX, TABLE, FlatModel
from mapsolve.support.arrays import Ints, Mask, starts_of

# Rows that were rounded by more than this do change a sum, so their tables stay.
_ROW_SUM_TOLERANCE = 1e-12


def barren_factors(model: FlatModel, needed: Iterable[int]) -> Ints:
    """Factors that can go, each together with its last variable, without changing a sum over the unneeded variables."""
    if not model.factor_count or not model.arities.all():
        return np.empty(0, np.int64)
    uses = np.bincount(model.scope_vars, minlength=model.variable_count)
    uses[list(needed)] += 1
    children = model.scope_vars[model.scope_start[1:] - 1]
    if not (uses[children] == 1).any():
        return np.empty(0, np.int64)
    conditional = np.flatnonzero(_rows_sum_to_one(model, children))
    factor_of = dict(zip(children[conditional].tolist(), conditional.tolist(), strict=True))
    barren = conditional[uses[children[conditional]] == 1].tolist()
    counts, starts, scope_vars = uses.tolist(), model.scope_start.tolist(), model.scope_vars.tolist()
    for factor in barren:
        for parent in scope_vars[starts[factor] : starts[factor + 1] - 1]:
            counts[parent] -= 1
            if counts[parent] == 1 and parent in factor_of:
                barren.append(factor_of[parent])
    return np.array(barren, np.int64)


def _rows_sum_to_one(model: FlatModel, children: Ints) -> Mask:
    if not model.is_plain:
        conditional: Mask = model.factor_kinds == NOISY_MAX
        if (tables := model.factor_kinds == TABLE).any():
            conditional[tables] = _rows_sum_to_one(model.tables_and_rest[0].written_out, children[tables])
        return conditional
    lengths = np.diff(model.table_start)
    row_lengths = lengths.copy()
    row_lengths[model.table_of] = model.sizes[children]
    row_counts = lengths // row_lengths
    sums = np.add.reduceat(np.exp(np.minimum(model.values, 1.0)), starts_of(np.repeat(row_lengths, row_counts))[:-1])
    errors = np.maximum.reduceat(np.abs(sums - 1), starts_of(row_counts)[:-1])
    return errors[model.table_of] <= _ROW_SUM_TOLERANCE
