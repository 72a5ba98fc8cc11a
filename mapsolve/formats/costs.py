"""What the cost formats share: sparse tables, the limit on the total, and fixed-point costs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mapsolve.model.flat import SPARSE, TABLE, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.precision import ALLOWANCE
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Ints


def sparse_model(sizes: Ints, tables: Sequence[tuple[list[int], Sparse]]) -> FlatModel:
    """From scopes and their tables. One that lists no row is a constant."""
    scopes = [scope if len(table.values) else [] for scope, table in tables]
    blocks = [table.block() if len(table.values) else np.array(table.default) for _, table in tables]
    kinds = np.array([SPARSE if len(table.values) else TABLE for _, table in tables], np.int64)
    return FlatModel.of_tables(sizes, scopes, blocks, kinds)


def cost_model(variables: Variables, parts: Sequence[FlatModel], *, sign: int, floor: float) -> FactorGraph:
    """The model of a cost file, which takes over its arguments."""
    flat = FlatModel.joined(parts[0].sizes, [part for part in parts if part.factor_count] or parts[:1])
    before = _forbidden_defaults(flat)
    model = FactorGraph.from_flat(flat := _without_hopeless_entries(flat, floor))
    model.variables, model.objective_sign, model.floor = variables, sign, floor
    model.defaults_past_limit = _forbidden_defaults(flat) - before
    return model


def _sparse_tables(model: FlatModel) -> dict[int, Sparse]:
    factors = np.flatnonzero(model.factor_kinds == SPARSE).tolist() if SPARSE in model.kind_codes else []
    return {factor: Sparse.of(model.entries(factor), model.sizes[model.scope(factor)]) for factor in factors}


def _forbidden_defaults(model: FlatModel) -> frozenset[int]:
    return frozenset(factor for factor, table in _sparse_tables(model).items() if table.default == -math.inf)


def hopeless_loss(parts: Sequence[FlatModel], floor: float) -> float:
    """What a further factor must lose to reach the limit, whatever these gain."""
    gain = math.fsum(part.per_factor(part.ranges.greatest).clip(0).sum() for part in parts)
    return gain - floor + (ALLOWANCE * (gain + abs(floor)) if gain else 0)


def _without_hopeless_entries(model: FlatModel, floor: float) -> FlatModel:
    """Forbid each entry that reaches the limit by itself, unless other factors can make up for it."""
    if floor == -math.inf or model.ranges.least.min(initial=math.inf) > floor or model.ceiling == -math.inf:
        return model
    thresholds = np.full(len(greatest := model.ranges.greatest), floor)
    if (gainers := int((greatest > 0)[model.table_of].sum())) > 0:
        maxima = greatest[model.table_of]
        # Sums of decimals are rounded, so an entry too close to call stays, and is left to the floor.
        gains = math.fsum(maxima.tolist()) - greatest + ALLOWANCE * np.abs(maxima).sum()
        helped = (gains > 0) & (gainers > (greatest > 0))
        thresholds[helped] -= gains[helped] + ALLOWANCE * abs(floor)
    for factor, table in _sparse_tables(model).items():
        threshold = thresholds[model.table_of[factor]]
        listed, default = (np.where(values > threshold, values, -np.inf) for values in (table.values, table.default))
        model.entries(factor)[:] = Sparse(table.rows, listed, float(default)).block()
    if model.kinds is not None:
        thresholds[model.kinds != TABLE] = -np.inf
    model.values[model.values <= np.repeat(thresholds, np.diff(model.table_start))] = -np.inf
    return model.with_values(model.values, model.constant)


def limit_can_bind(model: FactorGraph) -> bool:
    """False if every assignment without a forbidden entry is sure to beat the limit on the total."""
    flat = model.compact
    least = flat.constant + flat.per_factor(flat.ranges.least).sum()
    return model.floor > -math.inf and bool(
        least - ALLOWANCE * (largest_total(flat) + abs(flat.constant)) <= model.floor
    )


def largest_total(model: FlatModel) -> float:
    """A bound on the magnitude of any finite sum of one entry per factor."""
    least, greatest, _ = model.ranges
    return float(model.per_factor(np.maximum(-least, greatest).clip(0)).sum())


def affordable_decimals(model: FlatModel, largest_scale: float) -> tuple[int, bool]:
    """The decimal places that the entries need, and True; or if that scales them too far, the most that do not."""
    most = min(20, max(0, math.floor(math.log10(largest_scale))))
    return (model.decimals, True) if model.decimals is not None and model.decimals <= most else (most, False)
