"""A model as the choice of a heaviest set of items, where an item is a state and joint factors make items clash."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.model.certificate import Step
from mapsolve.model.flat import LINEAR, TABLE, FlatModel
from mapsolve.model.precision import ALLOWANCE, magnitude_at
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

_NONE_LOSS = 4  # In margins: what a variable loses by having no state, where all of its states can clash.
_SAMPLED_FACTORS, _SAMPLED_ITEMS = 1000, 4000  # They take under a millisecond.


class Clashes(NamedTuple):
    """Taking more than `limits[c]` of the `items` from `start[c]` up to `start[c + 1]` loses `costs[c]`.

    A limit is at least 1. A cost is inf, unless it takes all items to pass the limit.
    """

    start: Ints
    items: Ints
    limits: Ints
    costs: Floats

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    @property
    def all_forbid(self) -> bool:
        return bool((self.costs == np.inf).all())

    def select(self, chosen: Mask) -> Clashes:
        if chosen.all():
            return self
        start, slots = gather_runs(self.start, np.flatnonzero(chosen))
        return Clashes(start, self.items[slots], self.limits[chosen], self.costs[chosen])

    def extended(self, more: Clashes) -> Clashes:
        start = np.append(self.start, self.start[-1] + more.start[1:])
        return Clashes(start, *(np.concatenate(pair) for pair in zip(self[1:], more[1:], strict=True)))

    def among(self, kept: Mask) -> Clashes:
        """The clashes that these items can still break, with the items numbered anew."""
        present = kept[self.items]
        start = starts_of(present.astype(np.int64))[self.start]
        thinned = self._replace(start=start, items=(kept.cumsum() - 1)[self.items[present]])
        return thinned.select(thinned.sizes > self.limits)

    def hardened(self, gains: Floats) -> Clashes:
        """No best set needs a clash that costs what its least item gains, since dropping that item loses nothing."""
        least = np.minimum.reduceat(gains[self.items], self.start[:-1])
        return self._replace(costs=np.where(self.costs >= least, np.inf, self.costs))

    def by_item(self, count: int) -> tuple[Ints, Ints]:
        """`start, clash`: item i is in the clashes `clash[start[i]:start[i + 1]]`."""
        owners = np.repeat(np.arange(len(self.limits)), self.sizes)
        return starts_of(np.bincount(self.items, minlength=count)), owners[np.argsort(self.items, kind="stable")]


class Packing(NamedTuple):
    """Each variable falls back on its best state that no clash holds, and an item is a better state.

    A set of items, at most one per variable, is worth `constant` plus their `gains`, less the costs of its `clashes`.
    If some assignment beats `cutoff`, the best set is an optimal one. `magnitude` scales its rounding errors.
    """

    variables: Ints
    states: Ints
    gains: Floats
    clashes: Clashes
    fallback: Ints
    constant: float
    magnitude: float
    cutoff: float

    def assignment(self, items: Ints) -> Ints:
        states = self.fallback.copy()
        states[self.variables[items]] = self.states[items]
        return states

    @property
    def siblings(self) -> Clashes:
        """The items of each variable that has several."""
        start = starts_of(np.bincount(self.variables))
        rows = Clashes(start, np.arange(start[-1]), np.ones(len(start) - 1, np.int64), np.full(len(start) - 1, np.inf))
        return rows.select(rows.sizes > 1)


def mildest_penalty(model: FlatModel, enough: float) -> float:
    """How little a factor of several variables can lie below its best; inf if none can.

    Where that is `enough` or less, the answer may be any penalty as small. Of other kinds only the range is seen.
    """
    joint = model.arities > 1
    spreads = model.per_factor(model.ranges.greatest - model.ranges.least)[joint]
    if (least := float(spreads[spreads > 0].min(initial=np.inf))) <= enough:
        return least
    tables = model.select(np.flatnonzero(joint & (model.factor_kinds == TABLE)))
    losses = np.repeat(tables.ranges.greatest, np.diff(tables.table_start)) - tables.values
    lightest = 1 if tables.weights is None else tables.weights.min()
    return min(least, float(lightest * losses[losses > 0].min(initial=np.inf)))


def may_have_safe_states(model: FlatModel) -> bool:
    """False if the first few factors show that each possible state of some variable can make a joint factor lose."""
    from mapsolve.relaxation.nogoods import as_nogoods

    sample = model.select(np.flatnonzero(model.arities > 1)[:_SAMPLED_FACTORS])
    _, unary, nogoods, _ = as_nogoods(sample, most_items=_SAMPLED_ITEMS)
    safe = _safe(model, model.state_start[nogoods.variables] + nogoods.first) & (unary < np.inf)
    return bool(np.logical_or.reduceat(safe, model.state_start[:-1]).all())


def _safe(model: FlatModel, clashing: Ints) -> Mask:
    safe = np.ones(model.state_start[-1], bool)
    safe[clashing] = False
    return safe


def _margin(model: FlatModel, cutoff: float) -> float:
    return model.ceiling - cutoff + ALLOWANCE * magnitude_at(model, cutoff)


def packing_steps(model: FlatModel, packing: Packing) -> list[Step]:
    """For what `as_packing` gives on a model without linear constraints."""
    from mapsolve.relaxation.nogoods import nogood_step

    items = model.state_start[packing.variables] + packing.states
    return [nogood_step(model, _margin(model, packing.cutoff)), Step("pack", (items,), packing.gains)]


def as_packing(model: FlatModel, cutoff: float) -> Packing | None:
    """None unless all factors are nogoods or limits on counts. Without a cutoff, each variable needs a safe state."""
    from mapsolve.relaxation.nogoods import as_nogoods

    margin = _margin(model, cutoff)
    constant, unary, nogoods, left_out = as_nogoods(model, margin)
    if (counts := _count_limits(model, left_out)) is None or constant == -math.inf:
        return None
    states = model.state_start[nogoods.variables] + nogoods.first
    clashes = Clashes(nogoods.start, states, nogoods.lengths - 1, nogoods.costs).extended(counts)
    starts, owner = model.state_start[:-1], np.repeat(np.arange(model.variable_count), model.sizes)
    safe_costs = np.where(_safe(model, clashes.items), unary, np.inf)
    losses = np.minimum(np.minimum.reduceat(safe_costs, starts), _NONE_LOSS * margin)
    if losses.max() == math.inf:
        return None
    items = np.flatnonzero(is_item := unary < losses[owner])
    variables = owner[items]
    clashes = clashes.among(is_item).hardened(gains := losses[variables] - unary[items])
    fallback = np.lexsort((unary, safe_costs, owner))[starts] - starts
    magnitude = magnitude_at(model, constant) + float(losses.sum())
    constant -= float(losses.sum())
    return Packing(variables, items - starts[variables], gains, clashes, fallback, constant, magnitude, cutoff)


def spin_packing(model: FlatModel, cutoff: float) -> Packing | None:
    """For a binary pairwise model without zeros in which all couplings repel, however its tables are written.

    Either state can be the item. The one that gains less is taken, as more of its clashes are hard.
    """
    from mapsolve.relaxation.spins import spin_form

    form = spin_form(model)
    if (form.couplings > 0).any():
        return None
    repulsion = -np.bincount(form.edges.ravel(), form.couplings.repeat(2), len(form.fields))
    rest = 1 if (repulsion - form.fields).clip(0).sum() <= (repulsion + form.fields).clip(0).sum() else -1
    gains, count = 2 * (repulsion - rest * form.fields), len(form.edges)
    variables, fallback = np.flatnonzero(gains > 0), np.full(len(gains), int(rest < 0))
    pairs = Clashes(2 * np.arange(count + 1), form.edges.ravel(), np.ones(count, np.int64), -4 * form.couplings)
    clashes = pairs.select(pairs.costs > 0).among(gains > 0).hardened(gains[variables])
    constant = form.constant + float(rest * form.fields.sum() + form.couplings.sum())
    magnitude = 8 * form.magnitude  # Gains and costs are up to four times the terms of the form, and sums of them.
    return Packing(variables, 1 - fallback[variables], gains[variables], clashes, fallback, constant, magnitude, cutoff)


def _count_limits(model: FlatModel, factors: Ints) -> Clashes | None:
    """If each of these factors only forbids more than so many of some states, their clashes among all states."""
    if (model.factor_kinds[factors] != LINEAR).any():
        return None
    from mapsolve.model.kinds.linear import Linear

    rows, limits = [], []
    for factor in factors.tolist():
        scope = model.scope(factor)
        weights, low, high, rate, _ = Linear.of(model.entries(factor), model.sizes[scope])
        unit = weights.max()
        if low > 0 or rate < math.inf or not 0 < unit <= high < math.inf or (weights % unit).any():
            return None
        rows.append(gather_runs(model.state_start, scope)[1][weights > 0])
        limits.append(high // unit)
    start = starts_of(np.array([len(row) for row in rows], np.int64))
    return Clashes(start, np.concatenate([start[:0], *rows]), np.array(limits, np.int64), np.full(len(rows), np.inf))
