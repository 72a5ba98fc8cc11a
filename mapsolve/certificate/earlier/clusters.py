"""Sums and maxima of single tables whose axes follow one order of the variables."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from mapsolve.certificate.earlier.layout import reserve
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats

_RUN = 64  # NumPy is slow on runs of fewer neighbouring entries.


class Table(NamedTuple):
    """`scope` holds the ranks of the variables, rising, and `entries` has an axis for each."""

    scope: list[int]
    entries: Floats

    def add(self, inner: Table) -> None:
        """Add a table on some of these variables, in place."""
        shape = self.entries.shape
        axes = [size if rank in inner.scope else 1 for rank, size in zip(self.scope, shape, strict=True)]
        terms = inner.entries.reshape(axes)
        if self.entries.size > _RUN**2:
            outer = np.count_nonzero(np.cumprod(shape[::-1]) > _RUN)
            terms = np.ascontiguousarray(np.broadcast_to(terms, (*axes[:outer], *shape[outer:])))
        np.add(self.entries, terms, out=self.entries)

    def maximum(self, kept: Container[int]) -> Table:
        """A new table: the maximum over the variables that are not kept. One axis at a time is far the fastest."""
        scope, entries = [], self.entries
        for rank in self.scope:
            if rank in kept:
                scope.append(rank)
            else:
                entries = entries.max(axis=len(scope))
        return Table(scope, np.array(entries))


def summed(tables: list[Table], memory: MemoryLimit, held: int) -> Table:
    """The sum, smallest table first. `held` counts the entries that are in memory already."""
    size_of = {rank: size for scope, entries in tables for rank, size in zip(scope, entries.shape, strict=True)}
    reserve(memory, (held + 3 * math.prod(map(float, size_of.values()))) / 8)
    scope = sorted(size_of)
    total = Table(scope, np.zeros([size_of[rank] for rank in scope]))
    for table in sorted(tables, key=lambda table: table.entries.size):
        total.add(table)
    return total
