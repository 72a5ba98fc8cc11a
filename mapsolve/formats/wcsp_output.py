"""Writing .wcsp files, whose costs are whole and 0 or more."""

import math
import os
from fractions import Fraction

import numpy as np

from mapsolve.formats.costs import affordable_decimals, largest_total
from mapsolve.formats.files import PathLike
from mapsolve.formats.output import create
from mapsolve.formats.text import as_sparse, as_tables, lines, with_constant_as_factor
from mapsolve.kernels.io.writing import WcspLines
from mapsolve.model.flat import NOGOOD, SPARSE, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Ints
from mapsolve.support.errors import InputError

_LARGEST_TOTAL = 1e15  # Sums of whole numbers below this are exact in floating point.
_LARGEST_LIMIT = 2**63 - 1024  # The last float that a 64-bit integer holds.


def write_wcsp(model: FactorGraph, path: PathLike) -> list[str]:
    flat = with_constant_as_factor(model.compact)
    is_listed = np.isin(flat.factor_kinds, [NOGOOD, SPARSE])
    listed = {factor: as_sparse(flat, factor) for factor in np.flatnonzero(is_listed).tolist()}
    tables = as_tables(flat.select(np.flatnonzero(~is_listed)) if listed else flat, path)
    # To scale and shift them, a default and its list count as one more table.
    lists = [np.append(table.default, table.values) for table in listed.values()]
    entries = FlatModel.joined(flat.sizes, [tables, FlatModel.of_tables(flat.sizes, [[]] * len(lists), lists)])
    costs, limit, losses = _whole_costs(model, entries, path)
    functions = WcspLines(tables, costs)
    with create(path) as file:
        file.write(b"model %d %d %d %d\n" % (flat.variable_count, flat.sizes.max(initial=0), flat.factor_count, limit))
        file.write(lines(flat.sizes))
        file.writelines(lines(*piece) for piece in iter(functions.next_piece, None))
        starts = entries.table_start[len(tables.table_start) - 1 : -1].tolist()
        for (factor, table), start in zip(listed.items(), starts, strict=True):
            count, scope = len(table.values), flat.scope(factor)
            head = np.concatenate([[len(scope)], scope, [costs[start], count]])
            rows = np.column_stack([table.rows, costs[start + 1 : start + 1 + count]])
            file.write(lines(np.append(head, rows), len(head) + np.arange(count) * rows.shape[1]))
    return losses


def _whole_costs(model: FactorGraph, flat: FlatModel, path: PathLike) -> tuple[Ints, int, list[str]]:
    """A cost for each of the values of `flat`, the limit on their total, and notes on what that changes."""
    decimals, exact = affordable_decimals(flat, _LARGEST_TOTAL / max(largest_total(flat), 1e-20))
    scale = 10**decimals
    shifts = np.rint(flat.ranges.greatest.clip(0) * scale)
    costs = np.repeat(shifts, np.diff(flat.table_start)) - np.rint(flat.values * scale)
    offset = int(math.fsum(shifts[flat.table_of].tolist()))
    worst = np.maximum.reduceat(np.where(costs < np.inf, costs, 0), flat.table_start[:-1])
    above_all = math.floor(math.fsum(worst[flat.table_of].tolist()) * (1 + 2.0**-51)) + 1
    wanted = above_all if model.floor == -math.inf else max(0, math.ceil(offset - Fraction(str(model.floor)) * scale))
    if min(wanted, above_all) > _LARGEST_LIMIT:
        raise InputError(f"{os.fspath(path)}: totals of over 63 bits need the .cfn or .LG format")
    limit, losses = min(wanted, _LARGEST_LIMIT), []
    if scale > 1 or offset or model.objective_sign != -1:
        losses.append(f"costs are whole numbers, 0 or more: log value = {offset / scale!r} - cost / {scale:,}")
    if not exact:
        losses.append(f"each entry is rounded to a multiple of {1 / scale:g}")
    return costs.clip(max=_LARGEST_LIMIT).astype(np.int64).clip(max=limit), limit, losses
