"""Where the entries of many tables lie in one array, and which entries of two tables agree."""

from __future__ import annotations

import numpy as np

from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints, gather_runs, starts_of
from mapsolve.support.errors import InputError

_BYTES_PER_ENTRY = 64  # With the index arrays and the temporaries of a step.


class ProofError(InputError):
    """A step does not apply to the tables that it meets."""


def demand(condition: object, cause: str) -> None:
    if not condition:
        raise ProofError(cause)


def demand_indices(indices: Ints, count: int, what: str) -> None:
    demand(((indices >= 0) & (indices < count)).all(), f"it names a {what} that does not exist")


def demand_runs(starts: Ints, total: int) -> None:
    rising = len(starts) and starts[0] == 0 and starts[-1] == total and (starts[1:] > starts[:-1]).all()
    demand(rising, "its starts do not divide its items into runs of one or more")


def reserve(memory: MemoryLimit, entries: float) -> None:
    memory.require(_BYTES_PER_ENTRY * entries, "checking the certificate", "raise the limit")


class Layout:
    """Table `t` has the scope `variables[scope_start[t]:scope_start[t + 1]]`, and its entries begin at `start[t]`."""

    def __init__(self, sizes: Ints, scope_start: Ints, variables: Ints, memory: MemoryLimit) -> None:
        self.sizes, self.scope_start, self.variables, self.memory = sizes, scope_start, variables, memory
        self.arities = np.diff(scope_start)
        self.count = len(self.arities)
        self.owners = np.repeat(np.arange(self.count), self.arities)
        lengths = np.ones(self.count)  # In floats, which cannot wrap round before the limit is checked.
        with np.errstate(over="ignore"):
            np.multiply.at(lengths, self.owners, sizes[variables].astype(float))
            reserve(memory, lengths.sum())
        demand(lengths.sum() < 2**53, "its tables are too large")
        self.lengths = lengths.astype(np.int64)
        self.start = starts_of(self.lengths)

    def with_scopes(self, scope_start: Ints, variables: Ints) -> Layout:
        """The layout of scopes that a certificate supplies."""
        demand_runs(scope_start, len(variables))
        demand_indices(variables, len(self.sizes), "variable")
        demand((self.sizes[variables] > 1).all(), "a scope has a variable that is already settled")
        layout = Layout(self.sizes, scope_start, variables, self.memory)
        demand(np.diff(np.sort(layout.owners * len(self.sizes) + variables)).all(), "a scope has a variable twice")
        return layout

    def followed_by(self, other: Layout) -> Layout:
        scope_start = starts_of(np.concatenate([self.arities, other.arities]))
        return Layout(self.sizes, scope_start, np.concatenate([self.variables, other.variables]), self.memory)

    def singletons(self) -> Layout:
        """A table per variable, whose entries are its states."""
        return Layout(self.sizes, np.arange(len(self.sizes) + 1), np.arange(len(self.sizes)), self.memory)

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
