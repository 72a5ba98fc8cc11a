"""A model as a covering problem with costs and linear rows: set cover, facility location, knapsacks and their kin."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.certificate import LEAF, Step
from mapsolve.model.decomposition import linear_parts
from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.relaxation.nogoods import NogoodModel, Nogoods, as_nogoods
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

_ITEMS_PER_SLOT = 3  # Tables that make more nogoods than this are better off in the dual.
_CLOSE, _PRICE, _BOUND, _DROP = range(1, 5)  # As in the kernels. The event 0 takes a state.


def most_items(model: FlatModel) -> int:
    return int(_ITEMS_PER_SLOT * len(model.scope_vars) + model.state_start[-1])


def as_covering(model: FlatModel, margin: float, stop: Stop) -> Covering | None:
    """None unless the model is about as short in this form. Nothing of interest lies `margin` below the ceiling."""
    form = as_nogoods(model, margin, most_items=most_items(model), stop=stop)
    if (model.factor_kinds[form.left_out] != LINEAR).any() or form.constant == -np.inf:
        return None
    return Covering(model, form)


def _client_variables(model: FlatModel, nogoods: Nogoods, in_rows: Ints) -> Mask:
    """Those with several states, each of which clashes with one state of another kind of variable at most."""
    states = model.state_start[nogoods.variables] + nogoods.first
    clashes = np.bincount(states, minlength=model.state_start[-1])
    clients: Mask = np.maximum.reduceat(clashes, model.state_start[:-1]) == 1
    clients &= model.sizes > 2
    clients[in_rows] = clients[nogoods.variables[np.repeat(nogoods.lengths > 2, nogoods.lengths)]] = False
    ends = nogoods.variables[nogoods.start[:-1, None] + np.arange(2)]
    clients[ends[clients[ends].all(axis=1)]] = False
    return clients


class Covering:
    """An assignment of the `variables` has the value `constant` less its cost, which has three parts.

    Each state has its `unary` cost. Each client pays for the first of its options that is available, or else its
    `fallback`; an option is available unless a variable has its `blocker` state, and their costs rise. A clause is a
    client whose options are free, and a variable that only chooses among facilities is one too. Each row pays its
    `rate` per unit by which its states' weights add up to less than `low` or more than `high`.
    """

    def __init__(self, model: FlatModel, form: NogoodModel) -> None:
        self._model, self._nogoods, self._all_unary = model, form.nogoods, form.unary
        rows = [row for factor in form.left_out.tolist() for row in linear_parts(model, factor)[0]]
        self._row_count = len(rows)
        in_rows = np.concatenate([form.left_out[:0], *(scope for scope, _ in rows)])
        self._is_client = _client_variables(model, form.nogoods, in_rows)
        self.variables = np.flatnonzero(~self._is_client)
        kept_states = np.repeat(~self._is_client, model.sizes)
        self.state_start, self.unary = starts_of(model.sizes[self.variables]), form.unary[kept_states]
        self.variable_of = np.repeat(np.arange(len(self.variables)), model.sizes[self.variables])
        self.constant = form.constant - float(model.per_factor(model.ranges.greatest)[form.left_out].sum())
        numbers = kept_states.cumsum() - 1
        self._kept_states = np.flatnonzero(kept_states)
        self._list_options(numbers)

        self.low, self.high, self.rates, _ = np.array([linear[1:] for _, linear in rows]).reshape(-1, 4).T.copy()
        weights = np.concatenate([np.empty(0), *(linear.weights for _, linear in rows)])
        states = numbers[gather_runs(model.state_start, in_rows)[1]][weights > 0]
        owners = np.repeat(np.arange(len(rows)), [len(linear.weights) for _, linear in rows])[weights > 0]
        self.term_start, order = _grouped(states, len(self.unary))
        self.term_row, self.term_weight = owners[order], weights[weights > 0][order]
        counts = np.bincount(owners, minlength=len(rows))
        self.units = np.sqrt((1 + np.bincount(self.term_row, self.term_weight**2, len(rows))) / (1 + counts))
        self.multipliers = np.append(self.cost[self.option_start[:-1]].clip(max=self.fallback), np.zeros(len(rows)))

    def _list_options(self, numbers: Ints) -> None:
        model, nogoods, unary = self._model, self._nogoods, self._all_unary
        states = model.state_start[nogoods.variables] + nogoods.first
        own = np.flatnonzero(self._is_client[nogoods.variables])
        owners = np.repeat(np.arange(len(nogoods.costs)), nogoods.lengths)
        partners = 2 * nogoods.start[owners[own]] + 1 - own
        self._choices, self._blockers, self._penalties = states[own], states[partners], nogoods.costs[owners[own]]
        is_clause = np.ones(len(nogoods.costs), bool)
        is_clause[owners[own]] = False
        literals, clause_count = np.flatnonzero(is_clause[owners]), np.count_nonzero(is_clause)
        clients = np.append(
            is_clause.cumsum()[owners[literals]] - 1,
            clause_count + self._is_client.cumsum()[nogoods.variables[own]] - 1,
        )
        costs = np.append(np.zeros(len(literals)), unary[self._choices])
        anyway = unary.copy()
        anyway[self._choices] += self._penalties
        own_fallbacks = np.minimum.reduceat(anyway, model.state_start[:-1])[self._is_client]
        self.fallback = np.append(nogoods.costs[is_clause], own_fallbacks)
        first_row = model.variable_count + len(is_clause)
        clauses, rows = model.variable_count + np.flatnonzero(is_clause), first_row + np.arange(self._row_count)
        self._priced = np.concatenate([clauses, np.flatnonzero(self._is_client), rows])
        order = np.lexsort((costs, clients))
        self.client, self.cost = clients[order], costs[order]
        self.blocker = numbers[np.append(states[literals], self._blockers)][order]
        self.option_start = starts_of(np.bincount(clients, minlength=len(self.fallback)))
        self.blocked_start, self.blocked = _grouped(self.blocker, len(self.unary))

    def steps(self, events: Ints, items: Ints, numbers: Floats) -> Iterator[Step]:
        """A search's log, as steps on the model's nogoods."""
        is_last = np.append(events[1:] != events[:-1], True) | ((events != _PRICE) & (events != _DROP))
        first = 0
        for last in np.flatnonzero(is_last[: len(events)] & (events != _PRICE)).tolist():
            event, first, own = events[last], last + 1, slice(first, last + 1)
            if event == _BOUND:
                yield Step(
                    "prices",
                    (self._priced[items[own][:-1]], np.zeros(1, np.int64), items[:0]),
                    numbers[own][:-1].copy(),
                )
            else:
                yield (
                    LEAF
                    if event == _CLOSE
                    else Step("drop" if event == _DROP else "branch", (self._kept_states[items[own]],))
                )

    def states(self, chosen: Ints) -> Ints:
        """The model's assignment for these states of `variables`, which are numbered through all of them."""
        model, states = self._model, np.zeros(self._model.variable_count, np.int64)
        states[self.variables] = chosen - self.state_start[:-1]
        taken = np.zeros(len(self._all_unary), bool)
        taken[model.state_start[self.variables] + states[self.variables]] = True
        costs: Floats = self._all_unary.copy()
        costs[self._choices] += np.where(taken[self._blockers], self._penalties, 0)
        least = np.flatnonzero(costs == np.repeat(np.minimum.reduceat(costs, model.state_start[:-1]), model.sizes))
        starts = model.state_start[:-1][self._is_client]
        states[self._is_client] = least[np.searchsorted(least, starts)] - starts
        return states


def _grouped(keys: Ints, count: int) -> tuple[Ints, Ints]:
    return starts_of(np.bincount(keys, minlength=count)), np.argsort(keys, kind="stable")
