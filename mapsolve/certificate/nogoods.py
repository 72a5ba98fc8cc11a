"""A model as costs on states, on nogoods and on linear rows, and the bounds that prices on those give."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mapsolve.certificate.layout import demand, demand_indices, demand_runs, owners_of, reserve
from mapsolve.certificate.rounding import (
    allowance,
    demand_costs,
    demand_finite,
    most_repeats,
    sum_above,
    sums,
    with_terms,
)
from mapsolve.certificate.tables import Tables
from mapsolve.model.flat import LINEAR, NOGOOD, FlatModel
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, places_in_runs, starts_of

_BYTES_PER_ITEM = 80  # With the temporaries of a step.
_ROUNDED_SHARE = 2.0**-36


class Rows(NamedTuple):
    """Each term adds its weight to its row's sum if its state is taken. A row costs its rate for each unit by which
    that sum lies outside `low` to `high`."""

    rows: Ints = np.empty(0, np.int64)
    states: Ints = np.empty(0, np.int64)
    weights: Floats = np.empty(0)
    low: Floats = np.empty(0)
    high: Floats = np.empty(0)
    rates: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Nogoods:
    """Invariant: no cost is below 0, and an assignment scores at most the `constants` less its costs.

    States are numbered through all variables, and each has a `unary` cost. Nogood n costs `costs[n]` if all of
    `states[start[n]:start[n + 1]]` are taken.
    """

    sizes: Ints
    constants: tuple[float, ...]
    unary: Floats
    start: Ints
    states: Ints
    costs: Floats
    memory: MemoryLimit
    linear: Rows = Rows()  # noqa: RUF009

    @classmethod
    def of(cls, model: FlatModel, memory: MemoryLimit) -> Nogoods:
        """The model's clauses and linear constraints."""
        clauses = np.flatnonzero(model.factor_kinds == NOGOOD)
        (start, slots), blocks = gather_runs(model.scope_start, clauses), model.table_start[model.table_of[clauses]]
        own = model.values[np.repeat(blocks + 1 - model.scope_start[clauses], np.diff(start)) + slots]
        states = own.astype(np.int64) + model.state_start[model.scope_vars[slots]]
        factors = np.flatnonzero(model.factor_kinds == LINEAR)
        rows = [Linear.of(model.entries(factor), model.sizes[model.scope(factor)]) for factor in factors.tolist()]
        linear = Rows(
            np.repeat(np.arange(len(rows)), [len(row.weights) for row in rows]),
            gather_runs(model.state_start, model.scope_vars[gather_runs(model.scope_start, factors)[1]])[1],
            np.concatenate([np.empty(0), *(row.weights for row in rows)]),
            *np.array([(row.low, row.high, row.rate) for row in rows]).reshape(-1, 3).T,
        )
        return cls(
            model.sizes, (), np.zeros(model.state_start[-1]), start, states, -model.values[blocks], memory, linear
        )

    @cached_property
    def bound(self) -> float:
        return sum_above(self.constants)

    @cached_property
    def state_start(self) -> Ints:
        return starts_of(self.sizes)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.start)

    def deviation(self, step: float, depth: float) -> float:
        """How far the costs of nogoods and rows can lie from whole steps, where they total `depth` at most."""
        costs, rates = (each[(each > 0) & (each <= depth)] for each in (self.costs, self.linear.rates))
        cost_errors, rate_errors = (np.abs(each - step * np.rint(each / step)) for each in (costs, rates))
        return float(cost_errors.sum() + depth * (rate_errors / rates).max(initial=0))

    def with_tables(self, tables: Tables, numbers: Floats, *boxes: Ints) -> tuple[Nogoods, float]:
        """With boxes in place of the tables, as the first nogoods, and a bound on the assignments that are lost.

        `numbers` has the boxes' costs, and then the cost from which a nogood that was here already becomes forbidden.
        """
        owners, start, states = boxes
        demand(len(start) == len(owners) + 1, "each box needs a table")
        demand_costs(numbers, len(start))
        box, entries = _entries_in_boxes(tables, owners, start, states)
        # What rounding has taken from a large entry comes off its box, where it does not raise the constants.
        costs, is_hard = numbers[:-1].copy(), numbers[box] == np.inf
        np.minimum.at(costs, box, np.maximum(-tables.values[entries], numbers[box] * (1 - _ROUNDED_SHARE)))
        lost = max(tables.values[entries[is_hard]].max(initial=-math.inf), -numbers[-1])
        is_soft = ~np.isin(entries, entries[is_hard])
        charged, places = np.unique(entries[is_soft], return_inverse=True)
        charges, repeats = sums(places, costs[box[is_soft]], len(charged)), np.bincount(places)
        charges[repeats > 1] *= 1 + allowance(int(repeats.max(initial=0)))
        excess = np.zeros(tables.layout.count)  # What each table's boxes charge too much.
        np.maximum.at(
            excess, np.searchsorted(tables.layout.start, charged, "right") - 1, tables.values[charged] + charges
        )
        constants = with_terms(tables.constants, excess * (1 + allowance(0)))
        start, states = np.append(start, start[-1] + self.start[1:]), np.append(states, self.states)
        costs = np.append(costs, np.where(self.costs < numbers[-1], self.costs, np.inf))
        whole = replace(self, constants=constants, start=start, states=states, costs=costs)
        return whole._without_short_nogoods(), sum_above([*tables.constants, lost])

    def _without_short_nogoods(self) -> Nogoods:
        """Their costs go to states and constants, and each variable gets a state that costs nothing."""
        lone = self.states[self.start[:-1][self.lengths == 1]]
        unary = sums(lone, self.costs[self.lengths == 1], len(self.unary))
        unary *= 1 - allowance(most_repeats(lone))
        least = np.minimum.reduceat(unary, self.state_start[:-1])
        unary = (unary - np.repeat(np.where(least < np.inf, least, 0), self.sizes)) * (1 - allowance(0))
        start, items = gather_runs(self.start, long := np.flatnonzero((self.lengths > 1) & (self.costs > 0)))
        constants = with_terms(self.constants, -np.append(least, self.costs[self.lengths == 0]))
        return replace(
            self, constants=constants, unary=unary, start=start, states=self.states[items], costs=self.costs[long]
        )

    def packed(self, gains: Floats, items: Ints) -> Nogoods:
        """As the choice of a set of items: some states, each of which becomes a variable whose state 1 takes it.

        All other states of a variable count as one that is in no nogood. A nogood that costs what its least item gains
        is then forbidden, as dropping that item loses nothing.
        """
        demand_indices(items, len(self.unary), "state")
        demand((np.diff(items) > 0).all(), "its items do not rise")
        demand_finite(gains, len(items), "gain", 0)
        fallbacks, taking = self.unary.copy(), np.full(len(self.unary), -1)
        fallbacks[items], taking[items] = (fallbacks[items] + gains) * (1 - allowance(0)), 2 * np.arange(len(items)) + 1
        constants = with_terms(self.constants, np.append(gains, -np.minimum.reduceat(fallbacks, self.state_start[:-1])))
        kept = np.flatnonzero(np.minimum.reduceat(taking[self.states], self.start[:-1]) >= 0)
        start, slots = gather_runs(self.start, kept)
        states, costs = taking[self.states[slots]], self.costs[kept]
        costs[costs >= np.minimum.reduceat(gains[states >> 1], start[:-1])] = np.inf
        siblings = 2 * pairs_within(np.searchsorted(items, self.state_start), self.memory) + 1
        start = np.append(start, start[-1] + 2 * np.arange(1, len(siblings) + 1))
        nogoods = start, np.append(states, siblings), np.append(costs, np.full(len(siblings), np.inf))
        return Nogoods(np.full(len(items), 2), constants, np.outer(gains, [1, 0]).ravel(), *nogoods, self.memory)

    @cached_property
    def _rivals(self) -> Ints:
        """A sorted key for each pair of states that a nogood forbids."""
        slots = self.start[:-1][(self.lengths == 2) & (self.costs == np.inf)]
        return np.append(np.sort(self._keys(self.states[slots[:, None] + np.arange(2)])), -1)

    def _keys(self, pairs: Ints) -> Ints:
        keys: Ints = np.minimum(*pairs.T) * len(self.unary) + np.maximum(*pairs.T)
        return keys

    def state_bounds(self, live: Mask, numbers: Floats, priced: Ints, clique_start: Ints, members: Ints) -> Floats:
        """For each live state, a bound on the assignments of live states that have it, by Lagrangian relaxation.

        `numbers` has the prices of what is `priced`, among the variables, the nogoods and the rows in turn, and then
        those of the cliques. Any prices would do. A variable's price adds to that of each nogood with one of its states
        what that state's own cost falls short of it by.
        """
        linear, counts = self.linear, np.cumsum([len(self.sizes), len(self.costs), len(self.linear.rates)])
        demand_runs(clique_start, len(members))
        demand_indices(members, len(self.unary), "state")
        demand_indices(priced, counts[-1], "price")
        demand_finite(numbers, len(priced) + len(clique_start) - 1, "price")
        keys = self._keys(members[pairs_within(clique_start, self.memory)])
        demand((self._rivals[np.searchsorted(self._rivals[:-1], keys)] == keys).all(), "a clique has states that agree")
        of_cliques, numbers = numbers[len(priced) :].clip(0), numbers[: len(priced)]
        kinds = np.searchsorted(counts, priced, "right")
        own = sums(priced[kinds == 0], numbers[kinds == 0], counts[0])
        active, of_nogoods = self._nogood_prices(own, priced[kinds == 1] - counts[0], numbers[kinds == 1])
        of_rows = sums(priced[kinds == 2] - counts[1], numbers[kinds == 2], len(linear.rates))
        of_rows = of_rows.clip(
            np.where(linear.low > 0, -linear.rates, 0), np.where(linear.high < np.inf, linear.rates, 0)
        )
        start, items = gather_runs(self.start, active)
        states = np.concatenate([self.states[items], linear.states, members])
        pushes = [
            of_nogoods[owners_of(start)],
            of_rows[linear.rows] * linear.weights,
            of_cliques[owners_of(clique_start)],
        ]
        aims = np.where(of_rows > 0, linear.high, np.where(of_rows < 0, linear.low, 0))
        granted = np.concatenate([of_nogoods * (np.diff(start) - 1), of_rows * aims, of_cliques])
        return self._bounds_under(live, states, np.concatenate(pushes), granted)

    @cached_property
    def _uses(self) -> tuple[Ints, Ints]:
        """A run of nogoods for each state."""
        order = np.argsort(self.states, kind="stable")
        return starts_of(np.bincount(self.states, minlength=len(self.unary))), owners_of(self.start)[order]

    def _nogood_prices(self, of_variables: Floats, nogoods: Ints, prices: Floats) -> tuple[Ints, Floats]:
        """The nogoods that have a price, and that price, from 0 up to the cost."""
        offers = np.repeat(of_variables, self.sizes) - self.unary
        start, slots = gather_runs(self._uses[0], offering := np.flatnonzero(offers > 0))
        active, places = np.unique(np.append(nogoods, self._uses[1][slots]), return_inverse=True)
        totals = sums(places, np.append(prices, offers[offering][owners_of(start)]), len(active))
        return active, totals.clip(0, self.costs[active])

    def _bounds_under(self, live: Mask, states: Ints, pushes: Floats, granted: Floats) -> Floats:
        """Once each of these states costs its push more, and all assignments get what is granted."""
        share = allowance(most_repeats(states))
        costs = sums(states, pushes - share * np.abs(pushes), len(self.unary))
        costs += self.unary * (1 - share)
        costs[~live] = np.inf
        least = np.minimum.reduceat(costs, self.state_start[:-1])
        if least.max(initial=0) == np.inf or self.bound == -math.inf:
            return np.full(len(costs), -np.inf)
        bound = sum_above([*self.constants, *(granted + allowance(0) * np.abs(granted)).tolist(), *(-least).tolist()])
        costs -= np.repeat(least, self.sizes)
        return bound + allowance(0) * abs(bound) - costs * (1 - 2 * allowance(0))


def pairs_within(starts: Ints, memory: MemoryLimit) -> Ints:
    """A row for each two places in one run."""
    later = np.repeat(starts[1:], np.diff(starts)) - np.arange(1, starts[-1] + 1)
    reserve(memory, _BYTES_PER_ITEM * later.sum(dtype=float))
    first = owners_of(starts_of(later))
    return np.column_stack([first, first + 1 + places_in_runs(later)])


def _entries_in_boxes(tables: Tables, owners: Ints, start: Ints, states: Ints) -> tuple[Ints, Ints]:
    """Each box, and each entry of its table that has all of its states."""
    layout, state_start = tables.layout, starts_of(tables.sizes)
    demand_indices(owners, layout.count, "table")
    demand_runs(start, len(states), 0)
    demand_indices(states, state_start[-1], "state")
    variables, holder = owners_of(state_start)[states], owners_of(start)
    box, places, met = np.arange(len(owners)), np.zeros(len(owners), np.int64), np.zeros(len(owners), np.int64)
    for axis in range(layout.arities[owners].max(initial=0)):
        has_axis = layout.arities[owners] > axis
        variable = np.where(has_axis, layout.variables.take(layout.scope_start[owners] + axis, mode="clip"), -1)
        held, sizes = np.flatnonzero(variables == variable[holder]), np.where(has_axis, tables.sizes[variable], 1)
        first, widths = np.zeros(len(owners), np.int64), sizes.copy()
        first[holder[held]], widths[holder[held]] = states[held] - state_start[variables[held]], 1
        met[holder[held]] += 1
        reserve(layout.memory, _BYTES_PER_ITEM * widths[box].sum(dtype=float))
        parent, within = owners_of(starts_of(widths[box])), places_in_runs(widths[box])
        box = box[parent]
        places = places[parent] * sizes[box] + first[box] + within
    demand((met == np.diff(start)).all(), "a box does not name distinct variables of its table")
    return box, layout.start[owners[box]] + places
