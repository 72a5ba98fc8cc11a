"""The one representation of a model on which every algorithm works."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mapsolve.kernels.kinds.kind import NAMES
from mapsolve.kernels.tables import Scopes, count_shapes, fewest_decimals, index_blocks, sum_ranges, table_ranges
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

TABLE, NOGOOD, SPARSE, LINEAR, ALL_DIFFERENT, AUTOMATON, NOISY_MAX = range(len(NAMES))
_FIELDS = "sizes", "scope_start", "scope_vars", "table_of", "table_start", "values", "constant", "kinds", "weights"


def _end_to_end(arrays: Sequence[np.ndarray[Any, Any]], dtype: type) -> Any:
    return arrays[0].reshape(-1) if len(arrays) == 1 else np.concatenate([np.empty(0, dtype), *arrays], axis=None)


def _with_defaults(arrays: Sequence[Any], lengths: Sequence[int], default: float) -> Any:
    """The arrays end to end, with the default in place of those that are None; None if all are."""
    if all(array is None for array in arrays):
        return None
    pairs = zip(arrays, lengths, strict=True)
    return np.concatenate([np.full(length, default) if array is None else array for array, length in pairs])


class Ranges(NamedTuple):
    """Each table's least and greatest finite entry, and whether any entry of any table is forbidden.

    Weights are left out. For other kinds these are bounds, and they may have no forbidden assignment after all.
    """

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


class Block(NamedTuple):
    """Like factors: a scope per row, and `values` with one row for all of them, one for each, or those that
    `table_of` picks."""

    scopes: Ints
    values: Floats
    kind: int = TABLE
    weights: Floats | None = None
    table_of: Ints | None = None


class FlatModel:
    """Variables are indices, and an assignment's value is `constant` plus the value of each factor.

    Factor `f` has the variables `scope_vars[scope_start[f]:scope_start[f + 1]]` and the table `t = table_of[f]`,
    whose log values lie at `values[table_start[t]:table_start[t + 1]]` in C order. Factors of one shape may share a
    table. Kernels trust all this, so whoever builds a model checks it, and nobody changes it afterwards.

    A model `is_plain` if it has neither of these: `weights`, one above 0 per factor, multiply the tables' entries; and
    where `kinds[t]` is not TABLE, that "table" is a block of parameters, which `kernels/kinds/` describes.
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
        kinds: Ints | None = None,
        weights: Floats | None = None,
    ) -> None:
        self.sizes = sizes
        self.scope_start = scope_start
        self.scope_vars = scope_vars
        self.table_of = table_of
        self.table_start = table_start
        self.values = values
        self.constant = constant
        self.kinds = kinds if kinds is not None and kinds.any() else None
        self.weights = weights if weights is not None and (weights != 1).any() else None
        self.is_plain = self.kinds is None and self.weights is None
        self.state_start = starts_of(sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return FlatModel, tuple(getattr(self, name) for name in _FIELDS)

    def replace(self, **changes: Any) -> FlatModel:
        return FlatModel(**{name: getattr(self, name) for name in _FIELDS} | changes)

    @classmethod
    def of_tables(
        cls, sizes: Ints, scopes: Sequence[Sequence[int] | Ints], tables: Sequence[Floats], kinds: Ints | None = None
    ) -> FlatModel:
        return cls(
            sizes,
            starts_of(np.array([len(scope) for scope in scopes], np.int64)),
            np.array([variable for scope in scopes for variable in scope], np.int64),
            np.arange(len(scopes)),
            starts_of(np.array([table.size for table in tables], np.int64)),
            np.concatenate([np.empty(0), *tables], axis=None),
            kinds=kinds,
        )

    @classmethod
    def of_blocks(cls, sizes: Ints, blocks: Sequence[Block]) -> FlatModel:
        scopes, tables, block_kinds, block_weights, picks = zip(*blocks, strict=True) if blocks else [()] * 5
        shapes = np.array([rows.shape + values.shape for rows, values in zip(scopes, tables, strict=True)], np.int64)
        scope_start, table_of, table_start = index_blocks(shapes.reshape(-1, 4))
        for index in [index for index, picked in enumerate(picks) if picked is not None]:
            first = shapes[:index, 0].sum()
            table_of[first : first + len(picks[index])] = table_of[first] + picks[index]
        kinds = np.repeat(block_kinds, shapes[:, 2]) if any(block_kinds) else None
        weights = _with_defaults(block_weights, list(map(len, scopes)), 1.0)
        scope_vars, values = _end_to_end(scopes, np.int64), _end_to_end(tables, float)
        return cls(sizes, scope_start, scope_vars, table_of, table_start, values, 0.0, kinds, weights)

    @classmethod
    def joined(cls, sizes: Ints, parts: Sequence[FlatModel]) -> FlatModel:
        """All factors of several models, whose variables are among those of `sizes`."""
        constant = sum(part.constant for part in parts)
        if len(parts) == 1:
            return parts[0].replace(sizes=sizes)

        def chained(arrays: list[Ints], ends: list[int], first: int) -> Ints:
            """The arrays in one, each raised by the ends before it, after `first` zeros."""
            result = np.zeros(first + sum(map(len, arrays)), np.int64)
            offset = 0
            for array, end in zip(arrays, ends, strict=True):
                np.add(array, offset, out=result[first : first + len(array)])
                first, offset = first + len(array), offset + end
            return result

        table_counts = [len(part.table_start) - 1 for part in parts]
        return cls(
            sizes,
            chained([part.scope_start[1:] for part in parts], [len(part.scope_vars) for part in parts], 1),
            np.concatenate([sizes[:0], *(part.scope_vars for part in parts)]),
            chained([part.table_of for part in parts], table_counts, 0),
            chained([part.table_start[1:] for part in parts], [len(part.values) for part in parts], 1),
            np.concatenate([np.empty(0), *(part.values for part in parts)]),
            constant,
            _with_defaults([part.kinds for part in parts], table_counts, TABLE),
            _with_defaults([part.weights for part in parts], [part.factor_count for part in parts], 1.0),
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
    def factor_kinds(self) -> Ints:
        return np.zeros(self.factor_count, np.int64) if self.kinds is None else self.kinds[self.table_of]

    @cached_property
    def kind_codes(self) -> list[int]:
        """The kinds that are there, besides tables."""
        return [] if self.kinds is None else (1 + np.flatnonzero(np.bincount(self.kinds)[1:])).tolist()

    @cached_property
    def states_before(self) -> Ints:
        """For each slot of `scope_vars`, how many states the variables of all earlier slots have."""
        before = np.zeros(len(self.scope_vars) + 1, np.int64)
        self.sizes.take(self.scope_vars, out=before[1:], mode="clip")  # In the default mode, NumPy fills a copy first.
        return before.cumsum(out=before)

    @cached_property
    def most_scope_states(self) -> int:
        """The most states that the variables of one scope have together."""
        return int(np.diff(self.states_before[self.scope_start]).max(initial=0))

    @cached_property
    def longest_block(self) -> int:
        return int(np.diff(self.table_start).max(initial=0))

    @cached_property
    def ranges(self) -> Ranges:
        least, greatest, has_zeros = table_ranges(self.table_start, self.values, self.kinds)
        return Ranges(
            least, greatest, (self.kinds is not None and Scopes(self).span_kinds(least, greatest)) | has_zeros
        )

    def per_factor(self, figures: Floats) -> Floats:
        """A figure per table, such as its greatest entry, as one per factor with its weight applied."""
        return figures[self.table_of] if self.weights is None else figures[self.table_of] * self.weights

    @property
    def spreads(self) -> Floats:
        """How far each factor's finite values lie apart; 0 if it has none."""
        return self.per_factor(self.ranges.greatest - self.ranges.least).clip(0)

    @cached_property
    def totals(self) -> Totals:
        return Totals(*sum_ranges(self.table_of, self.weights, *self.ranges[:2]))

    def _amount_marks(self) -> Mask | None:
        """For a model with kinds, which of `values` are `amounts`."""
        marks: Mask = np.repeat(self.kinds == TABLE, np.diff(self.table_start))
        return marks if Scopes(self).mark_values(marks) else None

    @cached_property
    def amounts(self) -> Floats | None:
        """`values`, with 0 for each parameter that is no log value. None unless, weights aside, every factor's values
        are sums of whole multiples of its amounts."""
        if self.kinds is None:
            return self.values
        return None if (marks := self._amount_marks()) is None else np.where(marks, self.values, 0)

    @cached_property
    def decimals(self) -> int | None:
        """The fewest decimal places that spell every factor's values, if few do."""
        marks = slice(None) if self.kinds is None else self._amount_marks()  # `amounts` would copy all parameters.
        if marks is None or (places := fewest_decimals(self.values[marks])) is None:
            return None
        more = 0 if self.weights is None else fewest_decimals(self.weights)
        own = fewest_decimals(np.array([self.constant], float))
        return None if more is None or own is None or places + more > 22 else int(max(places + more, own))

    @property
    def ceiling(self) -> float:
        """The sum of the factors' maxima: the simplest upper bound."""
        return self.constant + self.totals.maxima

    @cached_property
    def uses(self) -> tuple[Ints, Ints, Ints]:
        """`start, factor, stride`: variable v's factors are `factor[start[v]:start[v + 1]]`, with its strides.

        In a factor with structure, its position in the scope stands in for the stride.
        """
        start, factor, stride = Scopes(self).uses()
        return start, factor, stride

    def scope(self, factor: int) -> Ints:
        return self.scope_vars[self.scope_start[factor] : self.scope_start[factor + 1]]

    def entries(self, factor: int) -> Floats:
        table = self.table_of[factor]
        return self.values[self.table_start[table] : self.table_start[table + 1]]

    def table(self, factor: int) -> Floats:
        """With its weight applied, and written out if it has structure."""
        entries = self.entries(factor)
        if self.kinds is not None and self.kinds[self.table_of[factor]]:
            entries = self.alone(factor).written_out.values
        elif self.weights is not None:
            entries = entries * self.weights[factor]
        return entries.reshape(self.sizes[self.scope(factor)])

    @cached_property
    def tables_and_rest(self) -> tuple[FlatModel, FlatModel | None]:
        """The tables with the constant, and the factors with structure if there are any."""
        if self.kinds is None:
            return self, None
        tables = self.select(np.flatnonzero(self.factor_kinds == TABLE)).replace(constant=self.constant)
        return tables, self.select(np.flatnonzero(self.factor_kinds))

    @cached_property
    def table_entries(self) -> Floats:
        """How many entries each factor has as a table, up to 2^900."""
        bits = np.diff(np.append(0, np.log2(self.sizes)[self.scope_vars].cumsum())[self.scope_start])
        entries: Floats = np.rint(np.exp2(bits.clip(max=900)))
        return entries

    @property
    def written_out(self) -> FlatModel:
        """The same factors in the same order, each as a plain table, unless that would not fit."""
        return self if self.is_plain else self._written_out

    @cached_property
    def _written_out(self) -> FlatModel:
        MemoryLimit().require(8 * self.table_entries.sum(), "writing out every factor as a table", "solve does not")
        table_start = starts_of(self.table_entries.astype(np.int64))
        arrays = np.arange(self.factor_count), table_start, Scopes(self).tabulate(table_start)
        return FlatModel(self.sizes, self.scope_start, self.scope_vars, *arrays, self.constant)

    def alone(self, factor: int) -> FlatModel:
        """One factor, over its own scope."""
        scope, table = self.scope(factor), self.table_of[factor]
        model = FlatModel.of_tables(self.sizes[scope], [range(len(scope))], [self.entries(factor)])
        kinds = None if self.kinds is None else self.kinds[table : table + 1]
        return model.replace(kinds=kinds, weights=None if self.weights is None else self.weights[factor : factor + 1])

    def score(self, states: Ints) -> float:
        return float(Scopes(self).score(states))

    def selected(self, states: Ints) -> Floats:
        """Each factor's value at an assignment."""
        values: Floats = Scopes(self).selected(states)
        return values

    def scores(self, rows: Ints) -> Floats:
        scopes = Scopes(self)
        return np.array([scopes.score(states) for states in rows], float)

    def with_values(self, values: Floats, constant: float) -> FlatModel:
        return self.replace(values=values, constant=constant)

    def with_table(self, factor: int, table: Floats) -> FlatModel:
        """The same, but for this factor, which gets a plain table of its own."""
        table_of, weights = self.table_of.copy(), None if self.weights is None else self.weights.copy()
        table_of[factor] = len(self.table_start) - 1
        if weights is not None:
            weights[factor] = 1
        grown = self.replace(
            table_of=table_of,
            table_start=np.append(self.table_start, len(self.values) + table.size),
            values=np.append(self.values, table),
            kinds=None if self.kinds is None else np.append(self.kinds, TABLE),
            weights=weights,
        )
        return grown.select(np.arange(self.factor_count)).replace(constant=self.constant)

    def select(self, factors: Ints) -> FlatModel:
        """These factors alone, over the same variables, without the constant."""
        scope_start, slots = gather_runs(self.scope_start, factors)
        used = np.zeros(len(self.table_start) - 1, bool)
        used[self.table_of[factors]] = True
        lengths = self.table_start[1:] - self.table_start[:-1]
        table_of = used.cumsum()[self.table_of[factors]] - 1
        values = self.values[np.repeat(used, lengths)]
        kinds = None if self.kinds is None else self.kinds[used]
        weights = None if self.weights is None else self.weights[factors]
        arrays = scope_start, self.scope_vars[slots], table_of, starts_of(lengths[used]), values
        return FlatModel(self.sizes, *arrays, 0.0, kinds, weights)

    def over(self, variables: Ints) -> FlatModel:
        """The same factors over `variables`, renumbered from 0; they must include every variable of a scope."""
        new_index = np.empty(self.variable_count, np.int64)
        new_index[variables] = np.arange(len(variables))
        return self.replace(sizes=self.sizes[variables], scope_vars=new_index[self.scope_vars])
