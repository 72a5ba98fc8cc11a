"""The integer program of a model as a sparse matrix, and safe bounds from multipliers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mapsolve.elimination.buckets import poll
from mapsolve.kernels.base import Stop
from mapsolve.kernels.dual.pricing import Pricing
from mapsolve.model.decomposition import LINEAR_KINDS, Decomposition
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.relaxation.independent_rows import IndependentRows
from mapsolve.relaxation.regions import Regions, find_regions
from mapsolve.relaxation.side_rows import SideRows
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

# Solvers work to absolute tolerances near 1e-7, so costs are scaled up, and those that would then be huge are capped.
_GAIN = 100.0
_FIRST_CAP = 1e6
_MODEST, _SMALL, _SAMPLE = 1e3, 0.1, 10_007  # A modest cap is so many times this quantile of so many losses.
INTEGRALITY = 1e-6


class Costs(NamedTuple):
    """What a solver minimises: each column's loss, capped and then multiplied by `scale`."""

    values: Floats
    scale: float


class Solution(NamedTuple):
    """A point of a relaxation, each row's multiplier for minimising the loss, and how far below the ceiling of
    the given model they prove all values to lie."""

    values: Floats
    duals: Floats
    loss: float


def with_zero_factors(model: FlatModel, scope_start: Ints, scope_vars: Ints) -> FlatModel:
    """The model with factors on these scopes that change no value, but get indicators of their own."""
    if not len(scope_vars):
        return model
    lengths, table_of = np.unique(np.multiply.reduceat(model.sizes[scope_vars], scope_start[:-1]), return_inverse=True)
    added = FlatModel(model.sizes, scope_start, scope_vars, table_of, starts_of(lengths), np.zeros(lengths.sum()))
    return FlatModel.joined(model.sizes, [model, added])


def column_count(model: FlatModel) -> int:
    """The allowed entries of all tables, and the size of the other factors."""
    if not (model.is_plain and model.ranges.has_zeros):
        return model.entry_count
    return int(np.add.reduceat(model.values > -np.inf, model.table_start[:-1], dtype=np.int64)[model.table_of].sum())


def _single_variables(model: FlatModel) -> Regions:
    start, factors, _ = model.uses
    variables = np.arange(model.variable_count)
    return Regions(np.arange(model.variable_count + 1), variables, np.repeat(variables, np.diff(start)), factors)


def _regions(model: FlatModel, stop: Stop | None) -> Regions:
    """Those of a `Dual`, and then a separator for each pair that has several factors but lies in no larger one."""
    start, variables, link_separator, link_factor = regions = find_regions(model, nested=True, stop=stop)

    def pairs_at(scope_vars: Ints, firsts: Ints) -> Ints:
        ends = np.sort(scope_vars[firsts[:, None] + np.arange(2)])
        keys: Ints = ends[:, 0] * model.variable_count + ends[:, 1]
        return keys

    factors = np.flatnonzero(model.arities == 2)
    keys = pairs_at(model.scope_vars, model.scope_start[factors])
    ordered = np.sort(keys)
    if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        return regions
    added = np.setdiff1d(repeated, pairs_at(variables, start[:-1][np.diff(start) == 2]))
    linked = np.flatnonzero(np.isin(keys, added))
    linked = linked[np.argsort(keys[linked], kind="stable")]
    return Regions(
        np.append(start, start[-1] + 2 + 2 * np.arange(len(added))),
        np.append(variables, np.column_stack(np.divmod(added, model.variable_count))),
        np.append(link_separator, len(start) - 1 + np.searchsorted(added, keys[linked])),
        np.append(link_factor, factors[linked]),
    )


class Program:
    """Minimise `loss @ mu` subject to `matrix @ mu == rhs` and `0 <= mu <= upper`, for a model that evidence has been
    put into. A value is `ceiling` less the loss.

    Column j is the entry `column_entry[j]` of the factor `column_factor[j]`, and its loss is how far that entry lies
    below the factor's peak. The first rows make each factor's columns sum to one. Each later row says that the two
    factors of `row_pair` give the state `row_state` of their separator the same weight. A variable in no factor gets
    a factor of zeros. With `whole` false, factors agree on single variables only.

    Those are the factors of `model`, which are tables. `origin` says from which of the given factors each comes, or is
    beyond them all. Linear constraints have the last rows instead, and the columns from `binary_count` on as slack.

    A `lazy` program builds its `matrix` only if asked. Its solver uses all rows of the pairs, which `pair_start`
    numbers, and not only the `independent` ones.
    """

    def __init__(
        self,
        given: FlatModel,
        memory: MemoryLimit | None = None,
        *,
        whole: bool = True,
        lazy: bool = False,
        stop: Stop | None = None,
    ) -> None:
        self.decomposition = Decomposition(given, memory or MemoryLimit(), kept=LINEAR_KINDS)
        model, origin = self.decomposition.model, self.decomposition.origin
        self.given = given
        self.side = SideRows(model, origin)
        origin, model = origin[model.factor_kinds == TABLE], model.tables_and_rest[0]
        lonely = np.flatnonzero(np.bincount(model.scope_vars, minlength=model.variable_count) == 0)
        self.model = model = with_zero_factors(model, np.arange(len(lonely) + 1), lonely)
        self.origin = np.append(origin, given.factor_count + np.arange(len(lonely)))
        self.constant, self.ceiling = model.constant + self.side.constant, model.ceiling + self.side.constant
        allowed = np.flatnonzero(model.values > -np.inf)
        self.column_start, places = gather_runs(np.searchsorted(allowed, model.table_start), model.table_of)
        places, self.lengths = allowed[places], np.diff(self.column_start)
        self.loss: Floats = np.repeat(model.ranges.greatest[model.table_of], self.lengths) - model.values[places]
        self.loss = np.append(self.loss, self.side.costs) if len(self.side.costs) else self.loss
        self.column_entry = places - np.repeat(model.table_start[model.table_of], self.lengths)
        self.binary_count = len(places)
        self.peaks: Floats = model.ranges.greatest[model.table_of]
        self.regions = _regions(model, stop) if whole else _single_variables(model)
        self._pair_factors()
        poll(stop)
        self.independent = IndependentRows(self, np.flatnonzero(self.pricing.used_rows()))
        self.row_pair = self.independent.kept_pairs
        self.row_state = self.independent.kept - self.pair_start[self.row_pair]
        self.rhs: Floats = np.concatenate([np.ones(model.factor_count), np.zeros(len(self.row_pair)), self.side.rhs])
        if not lazy:
            self.matrix = self._build_matrix(stop)

    def _pair_factors(self) -> None:
        """Tie each factor of a separator to the one with the fewest columns."""
        order = np.lexsort((self.lengths[self.regions.link_factor], self.regions.link_separator))
        separators, factors = self.regions.link_separator[order], self.regions.link_factor[order]
        hubs = np.searchsorted(separators, separators)
        spokes = np.flatnonzero(hubs != np.arange(len(hubs)))
        self.pair_separator = separators[spokes]
        self.pair_factors = np.column_stack([factors[spokes], factors[hubs[spokes]]])
        start, slots = gather_runs(self.regions.separator_start, self.pair_separator)
        self.pair_scopes = start, self.regions.separator_vars[slots]
        self.pair_start = starts_of(np.multiply.reduceat(self.model.sizes[self.pair_scopes[1]], start[:-1]))

    @property
    def pricing(self) -> Pricing:
        """Made anew each time, since a kernel cannot be pickled."""
        return Pricing(self)

    @cached_property
    def column_factor(self) -> Ints:
        return np.repeat(np.arange(self.model.factor_count), self.lengths)

    @cached_property
    def upper(self) -> Floats:
        return np.append(np.full(self.binary_count, np.inf), self.side.upper)

    @cached_property
    def objective(self) -> Floats:
        places = self.column_entry + np.repeat(self.model.table_start[self.model.table_of], self.lengths)
        return np.append(self.model.values[places], -self.side.costs)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return self._build_matrix(None)

    def _build_matrix(self, stop: Stop | None) -> sparse.csr_array:
        shape, columns = (self.model.factor_count, len(self.loss)), np.arange(self.binary_count)
        sums = sparse.csr_array((np.ones(len(columns)), columns, self.column_start), shape)
        sides = [self.side.over(self.indicators)] if len(self.side.rhs) else []
        parts = [sums, self.agreement(stop=stop)[self.independent.kept], *sides]
        return sparse.csr_array(sparse.vstack(parts, format="csr"))

    def agreement(self, among: Ints | None = None, stop: Stop | None = None) -> sparse.csr_array:
        """All the rows of all pairs, also those that others imply. `among` is as in `marginals`."""
        first, second = (self.marginals(side, *self.pair_scopes, stop, among)[0] for side in self.pair_factors.T)
        poll(stop)
        return sparse.csr_array(first - second)

    def _strides(self, factors: Ints, variables: Ints) -> Ints:
        """How far each factor's entries move for one state of the variable beside it."""
        start, users, strides = self.model.uses
        keys = np.repeat(np.arange(self.model.variable_count), np.diff(start)) * self.model.factor_count + users
        return strides[np.searchsorted(keys, variables * self.model.factor_count + factors)]

    def marginals(
        self, factors: Ints, scope_start: Ints, scope_vars: Ints, stop: Stop | None = None, among: Ints | None = None
    ) -> tuple[sparse.csr_array, Ints]:
        """A row for each joint state of each scope, which adds up its factor's columns; and each scope's first row.

        With `among`, which is sorted, the matrix has only those columns.
        """
        column_start = self.column_start if among is None else np.searchsorted(among, self.column_start)
        start, columns = gather_runs(column_start, factors)
        poll(stop)
        entries = self.column_entry[columns if among is None else among[columns]]
        lengths, arities = np.diff(start), np.diff(scope_start)
        strides = self._strides(np.repeat(factors, arities), scope_vars)
        rows, counts = np.zeros(len(columns), np.int64), np.ones(len(factors), np.int64)
        for axis in range(arities.max(initial=0)):
            poll(stop)
            slots = np.minimum(scope_start[:-1] + axis, len(scope_vars) - 1)
            sizes = np.where(axis < arities, self.model.sizes[scope_vars[slots]], 1)
            counts *= sizes
            sizes = np.repeat(sizes, lengths)
            rows = rows * sizes + entries // np.repeat(strides[slots], lengths) % sizes
        row_start = starts_of(counts)
        rows += np.repeat(row_start[:-1], lengths)
        shape = row_start[-1], len(self.loss if among is None else among)
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape), row_start

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """A row for each state of each variable, over the columns of the variable's smallest factor."""
        links = _single_variables(self.model)
        order = np.lexsort((self.lengths[links.link_factor], links.link_separator))
        smallest = links.link_factor[order[self.model.uses[0][:-1]]]
        return self.marginals(smallest, links.separator_start, links.separator_vars)[0]

    def factors_of(self, columns: Ints) -> Ints:
        return np.searchsorted(self.column_start, columns, side="right") - 1

    def states_of(self, columns: Ints) -> Ints:
        """The states that these columns use, numbered across all variables."""
        model, factors = self.model, self.factors_of(columns)
        variables, arities = model.scope_vars[gather_runs(model.scope_start, factors)[1]], model.arities[factors]
        strides = self._strides(np.repeat(factors, arities), variables)
        states = np.repeat(self.column_entry[columns], arities) // strides % model.sizes[variables]
        return model.state_start[variables] + states

    def likeliest(self, values: Floats) -> Ints:
        """Each variable's state of greatest weight: the assignment, if `values` is integral."""
        weights, model = self.indicators @ values, self.model
        order = np.lexsort((-weights, np.repeat(np.arange(model.variable_count), model.sizes)))
        return self.decomposition.undo(order[model.state_start[:-1]] - model.state_start[:-1])

    def rounded(self, values: Floats) -> Floats | None:
        """The nearest whole indicators with the least slack that they need, if they stand for an assignment."""
        whole, own = values.round().clip(0, 1), len(self.rhs) - len(self.side.rhs)
        if not np.array_equal((self.matrix @ whole)[:own], self.rhs[:own]):
            return None
        if own < len(self.rhs) and (slack := self.side.slack(self.indicators @ whole)) is not None:
            whole[self.binary_count :] = slack
        elif own < len(self.rhs):
            return None
        return whole

    def value_at(self, values: Floats) -> float:
        """What a solver's point scores, without the noise on the columns that it does not use."""
        used = np.flatnonzero(values > 1e-9)
        return self.ceiling - math.fsum((self.loss[used] * values[used]).tolist())

    def fractional(self, values: Floats) -> Ints:
        """The variables whose weight is spread over several states."""
        heaviest = np.maximum.reduceat(self.indicators @ values, self.model.state_start[:-1])
        return np.flatnonzero(heaviest[: self.given.variable_count] < 1 - INTEGRALITY)

    @cached_property
    def unit(self) -> float:
        """What tolerances are relative to: 1, unless all losses are smaller."""
        return max(min(1.0, float(self.loss.max(initial=0))), 1e-290)

    @cached_property
    def modest_cap(self) -> float:
        """For methods whose multipliers grow as large as the losses, since a bound must allow for their rounding."""
        sample = self.loss[:: 1 + len(self.loss) // _SAMPLE]
        return _MODEST * max(self.unit, float(np.quantile(sample[sample > 0], _SMALL) if sample.any() else 0))

    def minimise(
        self, attempt: Callable[[Costs], Floats | None], largest_cost: float = 1e6, loss: Floats | None = None
    ) -> None:
        """Call a solver, and again with a higher cap for as long as its answer uses a capped column.

        A cap only relaxes the program, so every attempt's bound holds. HiGHS can fail on costs far above the default
        `largest_cost`. A solver that has only a part of the program gives its columns' `loss`.
        """
        loss, cap = (self.loss, _FIRST_CAP * self.unit) if loss is None else (loss, self.modest_cap)
        worst, unit = float(loss.max(initial=0)), self.unit
        while True:
            scale = min(_GAIN / unit, largest_cost / max(min(cap, worst), unit))
            values = attempt(Costs(np.minimum(loss, cap) * scale, scale))
            if values is None or not (values[loss > cap] > 1e-9).any():
                return
            cap = min(100 * cap, 4 * float(loss[values > 1e-9].sum()))

    def reduced_loss(self, duals: Floats) -> Floats:
        """The losses once the multipliers of the program's own rows are taken out."""
        reduced: Floats = self.loss - duals[: len(self.rhs)] @ self.matrix
        return reduced

    def solution(self, values: Floats, duals: Floats, cuts: tuple[sparse.csr_array, Floats] | None = None) -> Solution:
        """Bound the loss by weak duality, which holds however inexact `duals` are. `cuts` are rows `<=` limits."""
        own = len(self.rhs)
        duals = np.concatenate([duals[:own], np.minimum(duals[own:], 0)])
        reduced, terms, size = self.reduced_loss(duals), [duals[: self.model.factor_count]], np.abs(duals).sum()
        if cuts:
            reduced -= duals[own:] @ cuts[0]
            terms.append(duals[own:] * cuts[1])
            size -= duals[own:] @ np.diff(cuts[0].indptr)
        if sides := len(self.side.rhs):
            terms.append(duals[own - sides : own] * self.side.rhs)
            terms.append(np.minimum(reduced[self.binary_count :], 0) * self.side.upper)
            size += np.abs(duals[own - sides : own]) @ self.side.reach
        terms.append(np.minimum.reduceat(reduced[: self.binary_count], self.column_start[:-1]))
        if not self.given.is_plain:
            terms.append(np.array([self.given.ceiling, -self.ceiling]))
            size += abs(self.ceiling)
        return Solution(values, duals, max(0.0, math.fsum(np.concatenate(terms).tolist()) - float(size) * 2.0**-50))
