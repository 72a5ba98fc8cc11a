"""What the engines of marginal MAP report to."""

from __future__ import annotations

import functools
import math

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import Precision
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.structure.orders import Plan, best_plan, components
from mapsolve.support.arrays import Ints, Mask

_MOST_PARTS = 32  # The smaller components share the last one, so that thousands of them cost one elimination.
_CALL_WORK, _SLOT_WORK = 1e5, 100  # Of restricting a model and planning its elimination, and per place in a scope.


def sum_then_maximise(plan: Plan, maximised: Mask) -> tuple[float, Ints]:
    """The value and the maximised variables' states, by a plan that takes those last."""
    elimination = Elimination(plan, np.where(maximised[plan.order], 0.0, 1.0))
    return elimination.log_value, elimination.undo(np.empty(0, np.int64), int((~maximised).sum()))[maximised]


class MarginalProblem(Problem):
    """An assignment gives states to the `query` alone, which lists the `maximised` variables, and its value is the
    sum over the others. `variables` says where the model's variables lie in the one that it is a part of."""

    def __init__(self, model: FlatModel, maximised: Mask, limits: Limits) -> None:
        super().__init__(model, limits)
        self.maximised, self.query, self.variables = maximised, np.flatnonzero(maximised), np.arange(len(maximised))
        self.bound = model.ceiling + float(np.log(model.sizes[~maximised]).sum())
        self.precision = Precision(Precision.of(model).fine, None)
        self.call_work = _CALL_WORK + _SLOT_WORK * len(model.scope_vars)
        self._sum_given = functools.lru_cache(1024)(self._sum)

    def parts(self) -> list[MarginalProblem]:
        """Independent problems, whose values add up to this one's."""
        model, labels = self.model, components(self.model)
        if not labels.any():
            return [self]
        ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable")).clip(max=_MOST_PARTS - 1)[labels]
        factor_ranks, parts = ranks[model.scope_vars[model.scope_start[:-1]]], []
        for rank in range(count := int(ranks.max()) + 1):
            variables = np.flatnonzero(ranks == rank)
            own = model.select(np.flatnonzero(factor_ranks == rank)).over(variables)
            own.constant = 0.0 if rank else model.constant
            parts.append(part := MarginalProblem(own, self.maximised[variables], self.limits))
            part.variables, part.precision = variables, Precision(self.precision.fine / count, None)
        return parts

    @property
    def slack(self) -> float:
        return self.precision.target(abs(self.value) if self.value > -math.inf else 0.0)

    @property
    def cutoff(self) -> float:
        return self.value + self.slack

    def _improved(self, states: Ints) -> None:
        self.limits.statistics.note_value()

    def _tightened(self) -> None:
        self.limits.statistics.note_bound()

    @functools.cached_property
    def constrained_plan(self) -> Plan:
        """The best order that sums first."""
        return best_plan(self.model, self.maximised.astype(np.int64), stop=self.limits.stop)

    def _given(self, states: Ints) -> FlatModel:
        return Restriction(self.model, fixing(self.model, self.query, states)).model

    @functools.cached_property
    def sum_plan(self) -> Plan:
        """The order of the sum that scores an assignment."""
        return best_plan(self._given(np.zeros(len(self.query), np.int64)), stop=self.limits.stop)

    @property
    def scoring_work(self) -> float:
        return self.call_work + self.sum_plan.work

    def _sum(self, states: bytes) -> float:
        plan = Plan(self._given(np.frombuffer(states, np.int64)), self.sum_plan.order, self.limits.stop)
        return Elimination(plan, np.ones(len(plan.order))).log_value

    def score(self, states: Ints) -> float:
        return self._sum_given(states.tobytes())

    def offer(self, states: Ints) -> bool:
        return self._keep(self.score(states), states)

    def suggest(self, states: Ints) -> None:
        """Local search is slower than those who suggest, so only the best waits for it."""
        if self.score(states) < self.value and (
            self.suggestion is None or self.score(states) > self.score(self.suggestion)
        ):
            self.suggestion = states

    def _keep(self, value: float, states: Ints) -> bool:
        if better := value > self.value:
            self.value, self.states = value, states
            self._improved(states)
        return better

    def eliminate(self) -> None:
        value, states = sum_then_maximise(self.constrained_plan, self.maximised)
        self._keep(value, states)
        self.tighten(value)

    def settle_for(self, assignment: Ints) -> None:
        """End without a sum, on states whose sum is only known to reach the score of this assignment of all."""
        self._keep(self.model.score(assignment), assignment[self.query])
