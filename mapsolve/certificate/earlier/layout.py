"""Which entries of two tables agree."""

from __future__ import annotations

from typing import Self

import numpy as np

from mapsolve.certificate import layout
from mapsolve.certificate.layout import demand, demand_runs
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints, gather_runs

_BYTES_PER_ENTRY = 64  # With the index arrays and the temporaries of a step.


def reserve(memory: MemoryLimit, entries: float) -> None:
    layout.reserve(memory, _BYTES_PER_ENTRY * entries)


class Layout(layout.Layout):
    """One whose tables are all written out."""

    def _admit(self, entries: float) -> None:
        reserve(self.memory, entries)
        super()._admit(entries)

    def with_scopes(self, scope_start: Ints, variables: Ints, sizes: Ints | None = None) -> Self:
        demand_runs(scope_start, len(variables))
        new = super().with_scopes(scope_start, variables)
        demand((self.sizes[variables] > 1).all(), "a scope has a variable that is already settled")
        return new

    def _padded(self, tables: Ints) -> tuple[Ints, Ints]:
        """A row of variables and a row of their sizes per table, filled up at the front with -1 and 1."""
        back = np.arange(-self.arities[tables].max(initial=0), 0)
        used = -back <= self.arities[tables, None]
        variables = self.variables[np.where(used, self.scope_start[tables + 1, None] + back, 0)]
        return np.where(used, variables, -1), np.where(used, self.sizes[variables], 1)

    def align(self, tables: Ints, inner: Layout, inner_tables: Ints, bases: Ints) -> tuple[Ints, Ints]:
        """For each pair of a table and an inner table on some of its variables, and each entry of the former:

        the entry's index, and the pair's base plus the position within the inner table of the entry that agrees.
        """
        reserve(self.memory, self.lengths[tables].sum(dtype=float))
        (variables, shapes), (inner_variables, inner_shapes) = self._padded(tables), inner._padded(inner_tables)
        strides, stride = np.zeros_like(shapes), np.ones(len(tables), np.int64)
        for variable, size in zip(inner_variables.T[::-1], inner_shapes.T[::-1], strict=True):
            same = variables == variable[:, None]
            demand((same.any(axis=1) | (variable < 0)).all(), "a scope does not lie within the scope it is paired with")
            strides += same * stride[:, None]
            stride *= size
        cells, counts = bases, np.ones(len(tables), np.int64)
        for size, step in zip(shapes.T, strides.T, strict=True):  # Each cell so far becomes one per state of this axis.
            copies = np.repeat(size, counts)
            cells = np.repeat(cells - (copies.cumsum() - copies) * np.repeat(step, counts), copies)
            counts *= size
            cells += np.arange(len(cells)) * np.repeat(step, counts)
        return gather_runs(self.start, tables)[1], cells
