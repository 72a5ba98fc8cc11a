"""Shrinking a model while keeping an optimal assignment."""

from __future__ import annotations

from functools import partial

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.kernels.base import Stop
from mapsolve.kernels.presolve.pruning import Pruning
from mapsolve.model.certificate import Proof, Step
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.presolve.substitution import Substitution
from mapsolve.structure.orders import Plan, greedy_order
from mapsolve.support.arrays import Ints, Mask

# Dominance tests cost a pass over the tables per rival, so large models get fewer rivals, or none.
_DOMINANCE_WORK = 1_500_000
_DOMINANCE_ROUNDS = 3
SMALL_TABLE = 64  # Entries, up to which a table is quicker than any structure, and can be nested and eliminated.
_LARGE = 500_000
_WORTH_ANOTHER_ROUND = 0.95


class Chain:
    """Reductions one after another."""

    def __init__(self, model: FlatModel) -> None:
        self.model = model
        self._reductions: list[Restriction | Substitution | Elimination] = []
        self._proofs: list[Proof] = []

    def add(self, reduction: Restriction | Substitution | Elimination) -> None:
        self._reductions.append(reduction)
        self._proofs.append(reduction.steps)
        self.model = reduction.model

    def prune(self, rivals: int, stop: Stop | None) -> Mask | None:
        """The states of the last model that zeros and so many rivals leave, or None if no assignment is possible."""
        pruning = Pruning(self.model, live := all_live(self.model), stop)
        possible = pruning.run(rivals, _DOMINANCE_ROUNDS if rivals else 0)
        self._proofs.append(partial(_dominance_steps, self.model, *pruning.deaths()))
        return live if possible else None

    def steps(self) -> list[Step]:
        return [step for proof in self._proofs for step in proof()]

    def undo(self, states: Ints) -> Ints:
        for reduction in reversed(self._reductions):
            states = reduction.undo(states)
        return states

    def project(self, states: Ints) -> Ints:
        for reduction in self._reductions:
            states = reduction.project(states)
        return states


def _dominance_steps(model: FlatModel, states: Ints, reasons: Ints) -> list[Step]:
    """A proof has no tables without a variable."""
    tables = np.cumsum(model.arities > 0) - 1
    reasons = np.where(reasons < 0, ~tables[np.maximum(~reasons, 0)], reasons) if len(tables) else reasons
    return [Step("dominate", (states, reasons))] if len(states) else []


class _EliminationBeside(Elimination):
    """Of variables that the other factors do not hold."""

    def __init__(self, plan: Plan, others: FlatModel) -> None:
        super().__init__(plan)
        self.model = FlatModel.joined(self.model.sizes, [self.model, others.over(self.remaining_variables)])


def simplify(chain: Chain, most_bits: float, stop: Stop | None = None, *, by_dominance: bool = True) -> bool:
    """Extend the chain: propagate zeros, drop dominated states, merge nested factors, substitute determined variables,
    and eliminate those whose buckets have at most 2^`most_bits` entries. False if no assignment is possible."""
    while True:
        model = chain.model
        rivals = min(4, _DOMINANCE_WORK // (model.entry_count + 1)) if by_dominance else 0
        if (live := chain.prune(rivals, stop)) is None:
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
