"""The one representation of a model on which every algorithm works."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mapsolve.kernels.tables import Scopes, count_shapes, fewest_decimals, index_blocks, sum_ranges, table_ranges
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of


def _end_to_end(arrays: Sequence[np.ndarray[Any, Any]], dtype: type) -> Any:
    return arrays[0].reshape(-1) if len(arrays) == 1 else np.concatenate([np.empty(0, dtype), *arrays], axis=None)


class Ranges(NamedTuple):
    """Each table's least and greatest finite entry, and whether any entry of any table is forbidden."""

    least: Floats
    greatest: Floats
    has_zeros: bool


class Counts(NamedTuple):
    """The extremes of a model's shapes, and its factors' entries, a shared table counting once for each."""

    least_size: int
    largest_size: int
    least_arity: int
    largest_arity: int
    entries: int


class Totals(NamedTuple):
    """Over the factors' finite entries: the sum of the maxima, the widest range, and how far from zero the tables'
    nearest entries and their maxima lie in all."""

    maxima: float
    spread: float
    offsets: float
    heights: float


class FlatModel:
    """Variables are indices, and an assignment's value is `constant` plus one entry of each factor's table.

    Factor `f` has the variables `scope_vars[scope_start[f]:scope_start[f + 1]]` and the table `t = table_of[f]`,
    whose log values lie at `values[table_start[t]:table_start[t + 1]]` in C order. Factors of one shape may share a
    table. Kernels trust all this, so whoever builds a model checks it, and nobody changes it afterwards.
    """

    def __init__(
        self,
        sizes: Ints,
        scope_start: Ints,
        scope_vars: Ints,
        table_of: Ints,
        table_start: Ints,
        values: Floats,
        constant: float = 0.0,
    ) -> None:
        self.sizes = sizes
        self.scope_start = scope_start
        self.scope_vars = scope_vars
        self.table_of = table_of
        self.table_start = table_start
        self.values = values
        self.constant = constant
        self.state_start = starts_of(sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return FlatModel, (self.sizes, *self._factor_arrays(), self.constant)

    def _factor_arrays(self) -> tuple[Ints, Ints, Ints, Ints, Floats]:
        return self.scope_start, self.scope_vars, self.table_of, self.table_start, self.values

    @classmethod
    def of_tables(cls, sizes: Ints, scopes: Sequence[Sequence[int]], tables: Sequence[Floats]) -> FlatModel:
        return cls(
            sizes,
            starts_of(np.array([len(scope) for scope in scopes], np.int64)),
            np.array([variable for scope in scopes for variable in scope], np.int64),
            np.arange(len(scopes)),
            starts_of(np.array([table.size for table in tables], np.int64)),
            np.concatenate([np.empty(0), *tables], axis=None),
        )

    @classmethod
    def of_blocks(cls, sizes: Ints, scopes: Sequence[Ints], tables: Sequence[Floats]) -> FlatModel:
        """Each block has a scope per row, and one table for all or, along a further first axis, one for each."""
        shapes: list[int] = []
        for rows, values in zip(scopes, tables, strict=True):
            table_count = 1 if values.ndim == rows.shape[1] else len(values)
            shapes += *rows.shape, table_count, values.size // table_count
        scope_start, table_of, table_start = index_blocks(np.array(shapes, np.int64).reshape(-1, 4))
        return cls(sizes, scope_start, _end_to_end(scopes, np.int64), table_of, table_start, _end_to_end(tables, float))

    @classmethod
    def joined(cls, sizes: Ints, parts: Sequence[FlatModel]) -> FlatModel:
        """All factors of several models, whose variables are among those of `sizes`."""
        constant = sum(part.constant for part in parts)
        if len(parts) == 1:
            return cls(sizes, *parts[0]._factor_arrays(), constant)

        def chained(arrays: list[Ints], ends: list[int], first: int) -> Ints:
            """The arrays in one, each raised by the ends before it, after `first` zeros."""
            result = np.zeros(first + sum(map(len, arrays)), np.int64)
            offset = 0
            for array, end in zip(arrays, ends, strict=True):
                np.add(array, offset, out=result[first : first + len(array)])
                first, offset = first + len(array), offset + end
            return result

        return cls(
            sizes,
            chained([part.scope_start[1:] for part in parts], [len(part.scope_vars) for part in parts], 1),
            np.concatenate([sizes[:0], *(part.scope_vars for part in parts)]),
            chained([part.table_of for part in parts], [len(part.table_start) - 1 for part in parts], 0),
            chained([part.table_start[1:] for part in parts], [len(part.values) for part in parts], 1),
            np.concatenate([np.empty(0), *(part.values for part in parts)]),
            constant,
        )

    @property
    def variable_count(self) -> int:
        return len(self.sizes)

    @property
    def factor_count(self) -> int:
        return len(self.table_of)

    @cached_property
    def arities(self) -> Ints:
        return self.scope_start[1:] - self.scope_start[:-1]

    @cached_property
    def counts(self) -> Counts:
        return Counts(*count_shapes(self))

    @property
    def entry_count(self) -> int:
        return self.counts.entries

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(*table_ranges(self.table_start, self.values))

    @cached_property
    def totals(self) -> Totals:
        return Totals(*sum_ranges(self.table_of, *self.ranges[:2]))

    @cached_property
    def decimals(self) -> int | None:
        """The fewest decimal places that spell every value, if few do."""
        places = fewest_decimals(self.values), fewest_decimals(np.array([self.constant], float))
        return None if places[0] is None or places[1] is None else max(places[0], places[1])

    @property
    def ceiling(self) -> float:
        """The sum of the factors' maxima: the simplest upper bound."""
        return self.constant + self.totals.maxima

    @cached_property
    def uses(self) -> tuple[Ints, Ints, Ints]:
        """`start, factor, stride`: variable v's factors are `factor[start[v]:start[v + 1]]`, with its strides."""
        start, factor, stride = Scopes(self).uses()
        return start, factor, stride

    def scope(self, factor: int) -> Ints:
        return self.scope_vars[self.scope_start[factor] : self.scope_start[factor + 1]]

    def entries(self, factor: int) -> Floats:
        table = self.table_of[factor]
        return self.values[self.table_start[table] : self.table_start[table + 1]]

    def table(self, factor: int) -> Floats:
        return self.entries(factor).reshape(self.sizes[self.scope(factor)])

    def score(self, states: Ints) -> float:
        return float(Scopes(self).score(states))

    def selected(self, states: Ints) -> Floats:
        """Each factor's value at an assignment."""
        values: Floats = Scopes(self).selected(states)
        return values

    def choose_greedily(self, states: Ints, variables: range) -> None:
        """Give each of these variables in turn its best state under the factors that have no later variable."""
        start, factors, _ = self.uses
        for variable in variables:
            total = np.zeros(self.sizes[variable])
            for factor in factors[start[variable] : start[variable + 1]]:
                if (scope := self.scope(factor)).max() == variable:
                    total += self.table(factor)[tuple(slice(None) if v == variable else states[v] for v in scope)]
            states[variable] = total.argmax()

    def scores(self, rows: Ints) -> Floats:
        scopes = Scopes(self)
        return np.array([scopes.score(states) for states in rows], float)

    def with_values(self, values: Floats, constant: float) -> FlatModel:
        return FlatModel(self.sizes, *self._factor_arrays()[:-1], values, constant)

    def select(self, factors: Ints) -> FlatModel:
        """These factors alone, over the same variables, without the constant."""
        scope_start, slots = gather_runs(self.scope_start, factors)
        used = np.zeros(len(self.table_start) - 1, bool)
        used[self.table_of[factors]] = True
        lengths = self.table_start[1:] - self.table_start[:-1]
        table_of = used.cumsum()[self.table_of[factors]] - 1
        values = self.values[np.repeat(used, lengths)]
        return FlatModel(self.sizes, scope_start, self.scope_vars[slots], table_of, starts_of(lengths[used]), values)

    def over(self, variables: Ints) -> FlatModel:
        """The same factors over `variables`, renumbered from 0; they must include every variable of a scope."""
        new_index = np.empty(self.variable_count, np.int64)
        new_index[variables] = np.arange(len(variables))
        tables = self._factor_arrays()[2:]
        return FlatModel(self.sizes[variables], self.scope_start, new_index[self.scope_vars], *tables, self.constant)
