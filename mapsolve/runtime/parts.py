"""Independent parts of a problem, each with a best assignment and a bound of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from mapsolve.model.certificate import LEAF, Proof, Step, proof_of
from mapsolve.model.precision import ALLOWANCE
from mapsolve.runtime.problem import Problem
from mapsolve.support.arrays import Ints


class Split:
    """One part per group of factors; no two groups share a variable.

    Factors in no group count at their maxima, so the parts' bounds add up to a bound on the whole. Their assignments,
    written over `base`, make an assignment of the whole.
    """

    def __init__(self, whole: Problem, groups: Sequence[Ints], base: Ints) -> None:
        self.whole, self.states = whole, base.copy()
        model = whole.model
        maxima = model.per_factor(model.ranges.greatest)
        maxima[np.concatenate(groups)] = 0
        self.rest = model.constant + float(maxima.sum())
        self.parts = [Part(self, group) for group in groups]
        self.bound, self._groups = math.inf, groups
        self.report_bound()

    def report_bound(self) -> None:
        self.bound = self.rest + math.fsum(part.bound for part in self.parts)
        self.whole.tighten(self.bound, partial(self._steps, [part.proof for part in self.parts if part.proof]))

    def _steps(self, proofs: list[Proof]) -> list[Step]:
        numbers = np.full(self.whole.model.factor_count, -1)
        for number, group in enumerate(self._groups):
            numbers[group] = number
        return [Step("parts", (numbers,)), *(step for proof in proofs for step in proof())]


class Part(Problem):
    def __init__(self, split: Split, factors: Ints) -> None:
        chosen = split.whole.model.select(factors)
        self.split, self.variables = split, np.flatnonzero(np.bincount(chosen.scope_vars))
        super().__init__(chosen.over(self.variables), split.whole.limits)
        self.bound, self.certified, self.proof = self.model.ceiling, split.whole.certified, proof_of(LEAF)
        self._inherited: Ints | None = None

    @property
    def slack(self) -> float:
        return self.split.whole.slack / (2 * len(self.split.parts))

    @property
    def cutoff(self) -> float:
        """Beaten by this part's own best, or too low for the whole even if the other parts reach their bounds."""
        with self.limits.lock:
            total, own, wanted = self.split.bound, self.bound, self.split.whole.cutoff
        if total == -math.inf:
            return math.inf
        needed = own - (total - wanted) - ALLOWANCE / 4 * (abs(total) + abs(own))
        return max(self.value + self.slack, needed)

    @property
    def finished(self) -> bool:
        return self.solved or self.split.whole.finished

    def best_states(self) -> Ints | None:
        states = self.split.whole.best_states()
        if states is not None and states is not self._inherited:
            self._inherited = states
            self.offer(states[self.variables])
        return self.states

    def _improved(self, states: Ints) -> None:
        self.split.states[self.variables] = states
        self.split.whole.offer(self.split.states)

    def _tightened(self) -> None:
        self.split.report_bound()
