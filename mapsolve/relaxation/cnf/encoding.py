"""Encoding a model: its nogoods, the supports of its tight pair tables, and its factors with structure."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.certificate import Step
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.relaxation.cnf.formula import FALSE, Formula
from mapsolve.relaxation.cnf.kinds import ENCODERS
from mapsolve.relaxation.cnf.states import StateLiterals
from mapsolve.relaxation.nogoods import Nogoods, as_nogoods, nogood_step, nogoods_of, unary_costs, without_least
from mapsolve.support.arrays import Ints, gather_runs, starts_of

_MOST_SUPPORTS = 2  # Allowed entries per nogood of a table.
_CHUNK, _MOST_ITEMS = 1 << 19, 1 << 21  # Entries that are encoded at a time, and the literals that they may take.
_PER_ENTRY, _PER_ITEM, _PER_FACTOR = 8, 100, 100_000  # Work; the last is for a factor with structure.


class Encoding:
    """Invariant, once written: each assignment that lies less than `margin` below the ceiling extends to a solution of
    `formula` in which `constant`, less the weights of the true literals, is at least its value.

    If no factor is `left_out`, every solution is a possible assignment, overrated by no more than `slack`. With an
    infinite slack there are no weights.
    """

    def __init__(self, model: FlatModel, margin: float, slack: float) -> None:
        self.model, self.constant, self._margin, self._soft = model, model.ceiling, margin, slack < math.inf
        if self._soft and model.decimals is not None:
            self.formula = Formula(10.0**-model.decimals, margin, whole=True)
        else:
            charges = len(model.scope_vars) + model.variable_count  # About the most that one assignment can have.
            self.formula = Formula(slack / charges or math.ulp(0), margin)
        self.literals = StateLiterals(self.formula, model)
        self.left_out: list[int] = []
        self.unary = np.zeros(model.state_start[-1])

    def write(self, has_room: Callable[[float], bool], stop: Stop | None = None) -> Iterator[float]:
        """Encode the factors in slices, and yield the work of each. Unary ones come first, to spare dead clauses.

        `has_room` says whether the formula may grow to so many literals.
        """
        model, formula, waiting = self.model, self.formula, []
        order, lengths = np.argsort(model.arities > 1, kind="stable"), np.diff(model.table_start)[model.table_of]
        for factors in np.split(order, 1 + np.flatnonzero(np.diff(lengths[order].cumsum() // _CHUNK))):
            if not has_room(formula.literal_count + (entries := int(lengths[factors].sum()))):
                self.left_out += factors.tolist()
                continue
            nogoods, others = nogoods_of(
                model, factors, self._margin, soft=self._soft, ranges=True, most_items=_MOST_ITEMS, stop=stop
            )
            self._add_nogoods(nogoods)
            waiting += others.tolist()
            yield _PER_ENTRY * (entries + len(self.unary)) + _PER_ITEM * len(nogoods.variables)
        lost, self.unary = without_least(model, self.unary)
        self.constant -= lost
        owners = np.repeat(np.arange(model.variable_count), model.sizes)
        formula.charge_clauses(np.arange(len(owners) + 1), -self.literals.has, owners, self.unary)
        yield _PER_ITEM * len(owners)
        for factor in waiting:
            if not (has_room(formula.literal_count) and self._add_structured(factor)):
                self.left_out.append(factor)
            yield _PER_FACTOR * (model.factor_kinds[factor] in ENCODERS)

    def _add_nogoods(self, nogoods: Nogoods) -> None:
        model = self.model
        self.unary += unary_costs(model, nogoods)
        self.constant -= float(nogoods.costs[nogoods.lengths == 0].sum())
        needed = nogoods.are_joint(self._soft)
        if len(supported := _better_by_supports(model, nogoods.factors[needed & (nogoods.costs == np.inf)])):
            self._add_supports(supported)
            needed &= (nogoods.costs < np.inf) | ~np.isin(nogoods.factors, supported, kind="table")
        if (forbidden := self.unary == np.inf).any():
            dead = forbidden[model.state_start[nogoods.variables] + nogoods.first] & (nogoods.first == nogoods.last)
            needed &= np.diff(starts_of(dead.astype(np.int64))[nogoods.start]) == 0
        nogoods = nogoods.select(needed)
        self.formula.charge_clauses(*self.literals.clauses(nogoods), nogoods.factors, nogoods.costs)

    def _add_supports(self, factors: Ints) -> None:
        """Each state of a pair table implies one of the other variable's states that it allows."""
        model = self.model
        start, entries = gather_runs(model.table_start, model.table_of[factors])
        owners = np.repeat(np.arange(len(factors)), np.diff(start))
        weights = np.ones(len(factors)) if model.weights is None else model.weights[factors]
        losses = (model.ranges.greatest[model.table_of[factors]][owners] - model.values[entries]) * weights[owners]
        owners = owners[allowed := np.flatnonzero(losses < self._margin)]
        pair = [model.scope_vars[model.scope_start[factors] + slot] for slot in (0, 1)]
        states = np.divmod(allowed - start[owners], model.sizes[pair[1]][owners])
        for own, other in (0, 1), (1, 0):
            head_start, heads = gather_runs(model.state_start, pair[own])
            options = self.literals.has[model.state_start[pair[other]][owners] + states[other]]
            self.formula.add_implications(self.literals.has[heads], head_start[owners] + states[own], options)

    def _add_structured(self, factor: int) -> bool:
        model = self.model
        if not (encode := ENCODERS.get(int(model.factor_kinds[factor]))):
            return False
        states = list(map(self.literals.of_variable, model.scope(factor).tolist()))
        return encode(self.formula, model.entries(factor), states, model.ranges.greatest[model.table_of[factor]])


class PlainEncoding(Encoding):
    """A clause per nogood, with a literal of its own if that only costs, as the checker of a certificate numbers them.

    The model may have tables and clauses only, and no variable that needs a ladder.
    """

    def __init__(self, model: FlatModel, margin: float, slack: float) -> None:
        super().__init__(model, math.inf, slack)
        self._margin = margin

    def steps(self) -> list[Step]:
        return [nogood_step(self.model, self._margin, _MOST_ITEMS)]

    def write(self, has_room: Callable[[float], bool], stop: Stop | None = None) -> Iterator[float]:
        formula = self.formula
        self.constant, self.unary, nogoods, left_out = as_nogoods(self.model, self._margin, most_items=_MOST_ITEMS)
        self.left_out = left_out.tolist()
        start, literals = self.literals.clauses(nogoods)
        holds, soft = np.full(len(nogoods.costs), FALSE), nogoods.costs < np.inf
        holds[soft] = formula.new_literals(int(soft.sum()))
        formula.add_runs(start + starts_of(soft.astype(np.int64)), np.insert(literals, start[1:][soft], holds[soft]))
        formula.charge(np.append(self.literals.has, holds[soft]).tolist(), np.append(self.unary, nogoods.costs[soft]))
        yield _PER_ENTRY * self.model.entry_count + _PER_ITEM * (len(literals) + len(self.unary))


def _better_by_supports(model: FlatModel, owners: Ints) -> Ints:
    """From the factors of the forbidden nogoods, the pair tables whose allowed entries take few more literals than
    those, and then propagate more."""
    if model.counts.largest_size < 3:
        return owners[:0]
    owners = owners[(model.arities[owners] == 2) & (model.factor_kinds[owners] == TABLE)]
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    pairs, counts = owners[firsts], np.diff(firsts, append=len(owners))
    first, second = (model.sizes[model.scope_vars[model.scope_start[pairs] + slot]] for slot in (0, 1))
    start, entries = gather_runs(model.table_start, model.table_of[pairs])
    allowed = first * second - np.diff(np.searchsorted(np.flatnonzero(model.values[entries] == -np.inf), start))
    chosen: Ints = pairs[(np.minimum(first, second) > 2) & (allowed <= _MOST_SUPPORTS * counts)]
    return chosen
