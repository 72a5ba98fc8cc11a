"""Shrinking a model while keeping an optimal assignment."""

from __future__ import annotations

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.kernels.base import Stop
from mapsolve.kernels.presolve.pruning import Pruning
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.presolve.substitution import Substitution
from mapsolve.structure.orders import Plan, greedy_order
from mapsolve.support.arrays import Ints

# Dominance tests cost a pass over the tables per rival, so large models get fewer rivals, or none.
_DOMINANCE_WORK = 1_500_000
SMALL_TABLE = 64  # Entries, up to which a table is quicker than any structure, and can be nested and eliminated.
_LARGE = 500_000
_WORTH_ANOTHER_ROUND = 0.95


class Chain:
    """Reductions one after another."""

    def __init__(self, model: FlatModel) -> None:
        self.model = model
        self._steps: list[Restriction | Substitution | Elimination] = []

    def add(self, step: Restriction | Substitution | Elimination) -> None:
        self._steps.append(step)
        self.model = step.model

    def undo(self, states: Ints) -> Ints:
        for step in reversed(self._steps):
            states = step.undo(states)
        return states

    def places(self) -> Ints:
        """Where each state of the last model lies among those of the first."""
        places = np.arange(self.model.state_start[-1])
        for step in reversed(self._steps):
            places = step.places()[places]
        return places

    def project(self, states: Ints) -> Ints:
        for step in self._steps:
            states = step.project(states)
        return states


class _EliminationBeside(Elimination):
    """Of variables that the other factors do not hold."""

    def __init__(self, plan: Plan, others: FlatModel) -> None:
        super().__init__(plan)
        self.model = FlatModel.joined(self.model.sizes, [self.model, others.over(self.remaining_variables)])


def simplify(chain: Chain, most_bits: float, stop: Stop | None = None) -> bool:
    """Extend the chain: propagate zeros, drop dominated states, merge nested factors, substitute determined variables,
    and eliminate those whose buckets have at most 2^`most_bits` entries. False if no assignment is possible."""
    while True:
        model = chain.model
        live = all_live(model)
        rivals = min(4, _DOMINANCE_WORK // (model.entry_count + 1))
        if not Pruning(model, live, stop).run(rivals, 3 if rivals else 0):
            return False
        chain.add(Restriction(model, live, nest=True, most_entries=SMALL_TABLE, weighted=False, stop=stop))
        if chain.model.ranges.has_zeros and (substitution := Substitution(chain.model, stop)).model is not chain.model:
            chain.add(substitution)
        elif elimination := _easy_elimination(chain.model, most_bits, stop):
            chain.add(elimination)
        elif len(live) * _WORTH_ANOTHER_ROUND <= chain.model.state_start[-1]:
            return chain.model.constant > -np.inf


def _easy_elimination(model: FlatModel, most_bits: float, stop: Stop | None) -> Elimination | None:
    """Of the variables with small buckets; none in a large model where a few would not repay copying its tables."""
    easy = np.ones(model.variable_count, bool)
    if model.kinds is not None:
        easy[model.scope_vars[np.repeat(model.factor_kinds != TABLE, model.arities)]] = False
    if model.entry_count > _LARGE or model.kinds is not None:
        own_bits, table_bits = np.log2(model.sizes), np.log2(np.diff(model.table_start))[model.table_of]
        other_bits = np.repeat(table_bits, model.arities) - own_bits[model.scope_vars]
        share = (easy & (own_bits + np.bincount(model.scope_vars, other_bits, len(own_bits)) <= most_bits)).mean()
        if not share or (model.entry_count > _LARGE and share < 1 / 8):
            return None
    tables, others = model.tables_and_rest
    if not len(order := greedy_order(tables, most_bits, stages=easy - 1, stop=stop)):
        return None
    plan = Plan(tables, order, stop)
    return Elimination(plan) if others is None else _EliminationBeside(plan, others)
