"""The scopes of many tables, and what is demanded of the arrays that a certificate supplies."""

from __future__ import annotations

from typing import Self

import numpy as np

from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints, gather_runs, starts_of
from mapsolve.support.errors import InputError


class ProofError(InputError):
    """A step does not apply to the tables that it meets."""


def demand(condition: object, cause: str) -> None:
    if not condition:
        raise ProofError(cause)


def demand_indices(indices: Ints, count: int, what: str, least: int = 0) -> None:
    demand(((indices >= least) & (indices < count)).all(), f"it names a {what} that does not exist")


def demand_runs(starts: Ints, total: int, shortest: int = 1) -> None:
    demand_indices(starts, total + 1, "start")
    rising = len(starts) and starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= shortest).all()
    demand(rising, f"its starts do not divide its items into runs of {shortest} or more")


def owners_of(starts: Ints) -> Ints:
    """The run that each item lies in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def reserve(memory: MemoryLimit, size: float) -> None:
    memory.require(size, "checking the certificate", "raise the limit")


class Layout:
    """Table `t` has the scope `variables[scope_start[t]:scope_start[t + 1]]`, and its entries begin at `start[t]`."""

    def __init__(self, sizes: Ints, scope_start: Ints, variables: Ints, memory: MemoryLimit) -> None:
        self.sizes, self.scope_start, self.variables, self.memory = sizes, scope_start, variables, memory
        self.arities, self.owners = np.diff(scope_start), owners_of(scope_start)
        self.count = len(self.arities)
        lengths = np.ones(self.count)  # In floats, which cannot wrap round before the limit is checked.
        with np.errstate(over="ignore"):
            np.multiply.at(lengths, self.owners, sizes[variables].astype(float))
            self._admit(lengths.sum())
        self.lengths = lengths.astype(np.int64)
        self.start = starts_of(self.lengths)

    def _admit(self, entries: float) -> None:
        if not entries < 2**53:
            reserve(self.memory, 8 * entries)
            raise ProofError("its tables are too large")

    def with_scopes(self, scope_start: Ints, variables: Ints, sizes: Ints | None = None) -> Self:
        """The layout of scopes that a certificate supplies, on these variables or on those of other `sizes`."""
        sizes = self.sizes if sizes is None else sizes
        demand_runs(scope_start, len(variables), 0)
        demand_indices(variables, len(sizes), "variable")
        layout = type(self)(sizes, scope_start, variables, self.memory)
        demand(np.diff(np.sort(layout.owners * len(sizes) + variables)).all(), "a scope has a variable twice")
        return layout

    def followed_by(self, other: Layout) -> Self:
        scope_start = starts_of(np.concatenate([self.arities, other.arities]))
        return type(self)(self.sizes, scope_start, np.concatenate([self.variables, other.variables]), self.memory)

    def singletons(self) -> Self:
        """A table per variable, whose entries are its states."""
        return self.singles(np.arange(len(self.sizes)))

    def singles(self, variables: Ints) -> Self:
        """A table for each of these variables."""
        return type(self)(self.sizes, np.arange(len(variables) + 1), variables, self.memory)

    def select(self, tables: Ints) -> Self:
        scope_start, slots = gather_runs(self.scope_start, tables)
        return type(self)(self.sizes, scope_start, self.variables[slots], self.memory)
