"""Mini-buckets as a change of model: splitting variables into copies until elimination is narrow."""

from __future__ import annotations

from mapsolve.kernels.base import Stop
from mapsolve.kernels.elimination.copies import Copies
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Ints


def split(model: FlatModel, order: Ints, most_bits: float, stop: Stop | None = None) -> tuple[FlatModel, Ints]:
    """A model with the same tables over copies of the variables, and the variable behind each copy.

    Eliminated in index order, no bucket of it exceeds 2^`most_bits` entries, unless a single factor does.
    """
    copies, steps = Copies(model, order, most_bits, stop).split()
    origin, tables = order[steps], (model.table_of, model.table_start, model.values)
    return FlatModel(model.sizes[origin], model.scope_start, copies, *tables, model.constant), origin
