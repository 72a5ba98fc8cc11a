"""Shrinking a model while keeping an optimal assignment."""

from __future__ import annotations

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.kernels.base import Stop
from mapsolve.kernels.presolve.pruning import Pruning
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Reduction, Restriction
from mapsolve.structure.orders import Plan, greedy_order
from mapsolve.support.arrays import Ints, Mask

# Dominance tests cost a pass over the tables per rival, so large models get fewer rivals, or none.
_DOMINANCE_WORK = 1_500_000
_LARGE = 500_000
_WORTH_ANOTHER_ROUND = 0.95


class Chain:
    """Reductions one after another."""

    def __init__(self, model: FlatModel) -> None:
        self.model = model
        self._steps: list[Reduction] = []

    def add(self, step: Reduction) -> None:
        self._steps.append(step)
        self.model = step.model

    def undo(self, states: Ints) -> Ints:
        for step in reversed(self._steps):
            states = step.undo(states)
        return states

    def project(self, states: Ints) -> Ints:
        for step in self._steps:
            states = step.project(states)
        return states


def all_live(model: FlatModel) -> Mask:
    return np.ones(model.state_start[-1], bool)


def simplify(chain: Chain, most_bits: float, stop: Stop | None = None) -> bool:
    """Extend the chain: propagate zeros, drop dominated states, merge nested factors, and eliminate variables whose
    buckets have at most 2^`most_bits` entries. False if no assignment is possible."""
    while True:
        model = chain.model
        live = all_live(model)
        rivals = min(4, _DOMINANCE_WORK // (model.entry_count + 1))
        if not Pruning(model, live, stop).run(rivals, 3 if rivals else 0):
            return False
        chain.add(Restriction(model, live, nest=True))
        order = _easy_variables(chain.model, most_bits, stop)
        if len(order):
            chain.add(Elimination(Plan(chain.model, order, stop)))
        elif len(live) * _WORTH_ANOTHER_ROUND <= chain.model.state_start[-1]:
            return chain.model.constant > -np.inf


def _easy_variables(model: FlatModel, most_bits: float, stop: Stop | None) -> Ints:
    """An order of those with small buckets; none in a large model where a few would not repay copying its tables."""
    if model.entry_count > _LARGE:
        own_bits, table_bits = np.log2(model.sizes), np.log2(np.diff(model.table_start))[model.table_of]
        other_bits = np.repeat(table_bits, model.arities) - own_bits[model.scope_vars]
        if (own_bits + np.bincount(model.scope_vars, other_bits, len(own_bits)) <= most_bits).mean() < 1 / 8:
            return np.empty(0, np.int64)
    return greedy_order(model, most_bits, stop=stop)
