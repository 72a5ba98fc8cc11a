"""What the cost formats share: sparse tables, the limit on the total, and fixed-point costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import require_entries
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints, Mask

_ROUNDING = 2.0**-48  # Well above the relative error of a few roundings to a double.


class SparseTable(NamedTuple):
    """Log values for some rows of states, of which the last counts if one is repeated, and a default for the rest."""

    scope: list[int]
    default: float
    tuples: Ints
    values: Floats


class _Boxes:
    """A partition of a sparse table into boxes of equal value, whose number grows only with the listed tuples.

    A box of depth d holds the assignments that begin with the first d states of one listed tuple, and go on with a
    state that no listed tuple has there. The boxes of full depth are the listed tuples themselves.
    """

    def __init__(self, table: SparseTable, sizes: Ints) -> None:
        self.shape = sizes[table.scope].tolist()
        self.tuples, last = np.unique(table.tuples[::-1], axis=0, return_index=True)
        count, arity = self.tuples.shape
        rows, self.unlisted = [], []
        new_prefix = np.arange(count) == 0
        for depth, size in enumerate(self.shape):
            free = np.full((int(new_prefix.sum()), size), table.default > -math.inf)
            free[new_prefix.cumsum() - 1, self.tuples[:, depth]] = False
            rows.append(np.flatnonzero(new_prefix)[free.any(axis=1)])
            self.unlisted.append(free[free.any(axis=1)])
            new_prefix[1:] |= self.tuples[1:, depth] != self.tuples[:-1, depth]
        self.rows = np.concatenate([*rows, np.arange(count)])
        self.depths = np.repeat(np.arange(arity + 1), [*map(len, rows), count])
        self.values = np.concatenate([np.full(len(self.rows) - count, table.default), table.values[::-1][last]])

    def holds(self, depth: int) -> Mask:
        """For each state of the variable at this depth, the boxes that allow it."""
        allowed: Mask = self.tuples[self.rows, depth] == np.arange(self.shape[depth])[:, None]
        allowed[:, self.depths < depth] = True
        allowed[:, self.depths == depth] = self.unlisted[depth].T
        return allowed


def _decomposed(sparse: Sequence[SparseTable], sizes: Ints) -> FlatModel:
    """Each table as a further variable whose state is the box in which the assignment lies."""
    box_counts: list[int] = []
    scopes: list[list[int]] = []
    tables: list[Floats] = []
    boxes_of = [_Boxes(table, sizes) if len(table.values) else None for table in sparse]
    require_entries(sum(len(boxes.rows) * sum(boxes.shape) for boxes in boxes_of if boxes))
    for table, boxes in zip(sparse, boxes_of, strict=True):
        if boxes is None:
            scopes.append([])
            tables.append(np.array(table.default))
            continue
        chooser = len(sizes) + len(box_counts)
        box_counts.append(len(boxes.rows))
        scopes += [[chooser], *([variable, chooser] for variable in table.scope)]
        tables += [boxes.values, *(np.where(boxes.holds(depth), 0.0, -np.inf) for depth in range(len(table.scope)))]
    return FlatModel.of_tables(np.concatenate([sizes, np.array(box_counts, np.int64)]), scopes, tables)


def cost_model(
    variables: Variables, flat: FlatModel, sparse: Sequence[SparseTable], *, sign: int, floor: float
) -> FactorGraph:
    """The model of a cost file, which takes over its arguments. Variables beyond `variables` are auxiliary."""
    if sparse:
        parts = [flat, _decomposed(sparse, flat.sizes)]
        flat = FlatModel.joined(parts[1].sizes, parts)
    flat = _without_hopeless_entries(flat, floor)
    model = FactorGraph.from_flat(flat)
    variables.add_auxiliary(flat.sizes[len(variables) :])
    model.variables, model.objective_sign, model.floor = variables, sign, floor
    return model


def _without_hopeless_entries(model: FlatModel, floor: float) -> FlatModel:
    """Forbid each entry that reaches the limit by itself, unless other factors can make up for it."""
    least, greatest, _ = model.ranges
    if least.min(initial=math.inf) > floor or model.ceiling == -math.inf:
        return model
    thresholds = np.full(len(greatest), floor)
    if (helpers := int((greatest > 0)[model.table_of].sum())) > 0:
        maxima = greatest[model.table_of]
        # Sums of decimals are rounded, so an entry too close to call stays, and is left to the floor.
        gains = math.fsum(maxima.tolist()) - greatest + _ROUNDING * np.abs(maxima).sum()
        helped = (gains > 0) & (helpers > (greatest > 0))
        thresholds[helped] -= gains[helped] + _ROUNDING * abs(floor)
    model.values[model.values <= np.repeat(thresholds, np.diff(model.table_start))] = -np.inf
    return model.with_values(model.values, model.constant)


def limit_can_bind(model: FactorGraph) -> bool:
    """False if every assignment without a forbidden entry is sure to beat the limit on the total."""
    flat = model.flat
    least = flat.constant + flat.ranges.least[flat.table_of].sum()
    return model.floor > -math.inf and bool(
        least - _ROUNDING * (largest_total(flat) + abs(flat.constant)) <= model.floor
    )


def largest_total(model: FlatModel) -> float:
    """A bound on the magnitude of any finite sum of one entry per factor."""
    least, greatest, _ = model.ranges
    return float(np.maximum(-least, greatest).clip(0)[model.table_of].sum())


def affordable_decimals(model: FlatModel, largest_scale: float) -> tuple[int, bool]:
    """The decimal places that the entries need, and True; or if that scales them too far, the most that do not."""
    most = min(20, max(0, math.floor(math.log10(largest_scale))))
    return (model.decimals, True) if model.decimals is not None and model.decimals <= most else (most, False)
