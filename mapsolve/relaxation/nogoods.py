"""A model as weighted nogoods: combinations of states, each of which has a cost or is forbidden."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.logic.boxes import Boxes
from mapsolve.model.certificate import Step
from mapsolve.model.flat import NOGOOD, SPARSE, TABLE, FlatModel
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of


class Nogoods(NamedTuple):
    """Nogood `n` has the items from `start[n]` up to `start[n + 1]`, and holds if each of those `variables` has a state
    from `first` to `last`. Its cost is above 0, and inf if it is forbidden.

    Each comes from one of the `factors`. Two from one factor never hold together, unless a forbidden one holds.
    """

    start: Ints
    variables: Ints
    first: Ints
    last: Ints
    costs: Floats
    factors: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.start)

    def are_joint(self, soft: bool) -> Mask:
        """Which have several items, and are forbidden or, if `soft`, have a cost."""
        return (self.lengths > 1) & (self.costs > 0 if soft else self.costs == np.inf)

    def select(self, chosen: Mask) -> Nogoods:
        if chosen.all():
            return self
        start, items = gather_runs(self.start, np.flatnonzero(chosen))
        ranges = self.variables[items], self.first[items], self.last[items]
        return Nogoods(start, *ranges, self.costs[chosen], self.factors[chosen])

    @classmethod
    def joined(cls, parts: list[Nogoods]) -> Nogoods:
        fields = zip(*((part.lengths, *part[1:]) for part in parts), strict=True)
        lengths, *others = map(np.concatenate, fields)
        return cls(starts_of(lengths), *others)


class NogoodModel(NamedTuple):
    """An assignment's value is `constant`, less the `unary` costs of its states and those of the `nogoods` that hold.

    States are numbered through all variables, and each variable has one that costs nothing. A nogood has two items or
    more. The factors `left_out` count at their maxima, or at least at their values, so with any of them it is a bound.
    """

    constant: float
    unary: Floats
    nogoods: Nogoods
    left_out: Ints


def as_nogoods(
    model: FlatModel,
    margin: float = math.inf,
    *,
    soft: bool = True,
    ranges: bool = False,
    most_items: float = 2**60,
    stop: Stop | None = None,
) -> NogoodModel:
    """Tables, clauses, and sparse tables whose default is their best value; other factors are left out.

    Whatever lies `margin` or more below its factor's best is forbidden. Without `soft`, smaller costs of several
    variables may be dropped. Without `ranges`, each item is one state. Tables are left out after about `most_items`.
    """
    every = np.arange(model.factor_count)
    nogoods, left_out = nogoods_of(model, every, margin, soft=soft, ranges=ranges, most_items=most_items, stop=stop)
    lost, unary = without_least(model, unary_costs(model, nogoods))
    constant = model.ceiling - lost - float(nogoods.costs[nogoods.lengths == 0].sum())
    return NogoodModel(constant, unary, nogoods.select(nogoods.are_joint(soft)), left_out)


def nogood_step(model: FlatModel, margin: float, most_items: float = 2**60) -> Step:
    """From a model of tables, clauses and linear constraints to what `as_nogoods` gives for these arguments."""
    tables = np.flatnonzero(model.factor_kinds == TABLE)
    boxes, _ = nogoods_of(model, tables, margin, soft=True, ranges=False, most_items=most_items, stop=None)
    states = model.state_start[boxes.variables] + boxes.first
    return Step(
        "nogoods", (tables.searchsorted(boxes.factors), boxes.start, states), np.append(boxes.costs, max(margin, 0))
    )


def nogoods_of(
    model: FlatModel, factors: Ints, margin: float, *, soft: bool, ranges: bool, most_items: float, stop: Stop | None
) -> tuple[Nogoods, Ints]:
    """Those of some factors, whatever their lengths, and the factors that are left out. See `as_nogoods`."""
    kinds, taken = model.factor_kinds[factors], model.arities[factors] == 0
    tables = np.flatnonzero((kinds == TABLE) & ~taken)
    done, boxes = _table_nogoods(Boxes(model, ranges, stop), model, factors[tables], margin, soft, int(most_items))
    parts, taken[tables[:done]] = [boxes], True
    if len(clauses := np.flatnonzero(kinds == NOGOOD)):
        parts.append(_clause_nogoods(model, factors[clauses]))
        taken[clauses] = True
    for index in np.flatnonzero(kinds == SPARSE).tolist():
        scope = model.scope(factor := factors[index])
        sparse = Sparse.of(model.entries(factor), model.sizes[scope])
        if sparse.default == model.ranges.greatest[model.table_of[factor]] > -math.inf:
            parts.append(_row_nogoods(scope, sparse, factor))
            taken[index] = True
    nogoods = boxes if len(parts) == 1 else Nogoods.joined(parts)
    nogoods.costs[nogoods.costs >= margin] = np.inf
    return nogoods, factors[~taken]


def _table_nogoods(
    kernel: Boxes, model: FlatModel, factors: Ints, margin: float, soft: bool, most_items: int
) -> tuple[int, Nogoods]:
    """How many of these factors fit, and their nogoods."""
    weights = np.broadcast_to(1.0, model.factor_count) if model.weights is None else model.weights
    tops = model.ranges.greatest[model.table_of[factors]]
    # One place lower, as a margin that is lost in rounding would forbid the best entry too.
    floors = np.minimum(tops - margin / weights[factors], np.nextafter(tops, -np.inf))
    wanted = tops if soft else np.where(model.arities[factors] == 1, tops, -np.inf)
    done, start, items, sources = kernel.cover(factors, floors, wanted, most_items)
    owners, entries = sources.T
    costs, priced = np.full(len(owners), np.inf), owners[finite := entries >= 0]
    costs[finite] = weights[priced] * (model.ranges.greatest[model.table_of[priced]] - model.values[entries[finite]])
    return done, Nogoods(start, items[:, 0], items[:, 1], items[:, 2], costs, owners)


def _clause_nogoods(model: FlatModel, factors: Ints) -> Nogoods:
    start, slots = gather_runs(model.scope_start, factors)
    blocks = model.table_start[model.table_of[factors]]
    states = model.values[np.repeat(blocks + 1 - model.scope_start[factors], np.diff(start)) + slots].astype(np.int64)
    return Nogoods(start, model.scope_vars[slots], states, states, -model.values[blocks], factors)


def _row_nogoods(scope: Ints, sparse: Sparse, factor: int) -> Nogoods:
    count, states = len(sparse.rows), sparse.rows.ravel()
    start, costs = len(scope) * np.arange(count + 1), sparse.default - sparse.values
    return Nogoods(start, np.tile(scope, count), states, states, costs, np.full(count, factor))


def without_least(model: FlatModel, unary: Floats) -> tuple[float, Floats]:
    """What the variables' cheapest states cost together, and what each state costs beyond that."""
    least = np.minimum.reduceat(unary, model.state_start[:-1])
    return float(least.sum()), unary - np.repeat(np.where(least < np.inf, least, 0), model.sizes)


def unary_costs(model: FlatModel, nogoods: Nogoods) -> Floats:
    """For each state, what the nogoods of one item charge."""
    singles = nogoods.select(nogoods.lengths == 1)
    widths = singles.last - singles.first + 1
    ends = starts_of(widths)
    states = np.repeat(model.state_start[singles.variables] + singles.first - ends[:-1], widths) + np.arange(ends[-1])
    return np.bincount(states, np.repeat(singles.costs, widths), model.state_start[-1]).astype(float)
