"""Encoding a model: its nogoods, the supports of its tight pair tables, and its factors with structure."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.relaxation.cnf.formula import Formula
from mapsolve.relaxation.cnf.kinds import ENCODERS
from mapsolve.relaxation.cnf.states import StateLiterals
from mapsolve.relaxation.nogoods import Nogoods, as_nogoods
from mapsolve.support.arrays import Ints, Mask, gather_runs

_MOST_SUPPORTS = 2  # Allowed entries per nogood of a table.


class Encoding:
    """Invariant: each assignment that lies less than `margin` below the ceiling extends to a solution of `formula` in
    which `constant`, less the weights of the true literals, is at least its value.

    Once no factor is `left_out`, every solution is a possible assignment, overrated by no more than `slack`. With an
    infinite slack there are no weights.
    """

    def __init__(self, model: FlatModel, margin: float, slack: float, most_literals: float, stop: Stop | None) -> None:
        self.model, soft = model, slack < math.inf
        form = as_nogoods(model, margin, soft=soft, ranges=True, most_items=most_literals, stop=stop)
        self.constant, self.left_out, nogoods = form.constant, form.left_out.tolist(), form.nogoods
        self.literal_count = len(nogoods.variables) + 8 * int(model.state_start[-1])
        if soft and model.decimals is not None:
            self.formula = Formula(10.0**-model.decimals, margin, whole=True)
        else:
            charges = len(model.scope_vars) + model.variable_count  # About the most that one assignment can have.
            self.formula = Formula(slack / charges or math.ulp(0), margin)
        supported = _better_by_supports(model, nogoods)
        needed = (nogoods.costs < np.inf) | ~supported[nogoods.factors]
        if (forbidden := form.unary == np.inf).any():
            first = model.state_start[nogoods.variables] + nogoods.first
            needed &= ~np.logical_or.reduceat(forbidden[first] & (nogoods.first == nogoods.last), nogoods.start[:-1])
        nogoods = nogoods.select(needed)
        self.literals = StateLiterals(self.formula, model, nogoods)
        self._add_supports(np.flatnonzero(supported), margin)
        self.formula.charge_clauses(*self.literals.clauses(nogoods), nogoods.factors, nogoods.costs)
        owners = np.repeat(np.arange(model.variable_count), model.sizes)
        self.formula.charge_clauses(np.arange(len(owners) + 1), -self.literals.has, owners, form.unary)
        self.cheapest_states = self.literals.has[form.unary == 0]

    def _add_supports(self, factors: Ints, margin: float) -> None:
        """Each state of a pair table implies one of the other variable's states that it allows."""
        model = self.model
        start, entries = gather_runs(model.table_start, model.table_of[factors])
        owners = np.repeat(np.arange(len(factors)), np.diff(start))
        weights = np.ones(len(factors)) if model.weights is None else model.weights[factors]
        losses = (model.ranges.greatest[model.table_of[factors]][owners] - model.values[entries]) * weights[owners]
        owners = owners[allowed := np.flatnonzero(losses < margin)]
        pair = [model.scope_vars[model.scope_start[factors] + slot] for slot in (0, 1)]
        states = np.divmod(allowed - start[owners], model.sizes[pair[1]][owners])
        for own, other in (0, 1), (1, 0):
            head_start, heads = gather_runs(model.state_start, pair[own])
            options = self.literals.has[model.state_start[pair[other]][owners] + states[other]]
            self.formula.add_implications(self.literals.has[heads], head_start[owners] + states[own], options)

    def add_structured(self) -> Iterator[None]:
        """Encode the factors with structure one by one, for as long as the caller goes on."""
        model = self.model
        tops, left_out = model.per_factor(model.ranges.greatest), set(self.left_out)
        for factor in self.left_out:
            if encode := ENCODERS.get(int(model.factor_kinds[factor])):
                states = list(map(self.literals.of_variable, model.scope(factor).tolist()))
                if encode(self.formula, model.entries(factor), states, tops[factor]):
                    left_out.remove(factor)
                yield
        self.left_out = sorted(left_out)


def _better_by_supports(model: FlatModel, nogoods: Nogoods) -> Mask:
    """The pair tables whose allowed entries take few more literals than their nogoods, and then propagate more."""
    pairs = np.flatnonzero((model.arities == 2) & (model.factor_kinds == TABLE))
    first, second = (model.sizes[model.scope_vars[model.scope_start[pairs] + slot]] for slot in (0, 1))
    chosen = np.zeros(model.factor_count, bool)
    if (several := np.minimum(first, second) > 2).any():
        zeros = np.diff(np.searchsorted(np.flatnonzero(model.values == -np.inf), model.table_start))
        allowed = first * second - zeros[model.table_of[pairs]]
        counts = np.bincount(nogoods.factors[nogoods.costs == np.inf], minlength=model.factor_count)[pairs]
        chosen[pairs] = several & (allowed <= _MOST_SUPPORTS * counts)
    return chosen
