"""Planning a search that the checker can repeat: its mini-buckets, the variables' turns, and what it will cost."""

from __future__ import annotations

import numpy as np

from mapsolve.certificate.search import Level, MiniBuckets
from mapsolve.model.certificate import Step
from mapsolve.strategy.proof_steps import View
from mapsolve.structure.copies import split
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Ints

# Work, in units of about a nanosecond.
_PER_TABLE, _PER_PAIR, _PER_ENTRY, _PER_NODE = 40_000, 30_000, 4, 30
_SAMPLE = 500  # Rows.
_BIAS = 9  # The sample favours rows with high totals, as they have the most descendants.
_CANDIDATES = 8  # For each turn.
_HOPELESS_NODES = 1e16


class Grouping:
    """Mini-buckets of up to 2^`bits` entries along an elimination order, priced before any table is allocated."""

    def __init__(self, view: View, order: Ints, bits: float) -> None:
        copies, origins = split(view.model, order, bits)
        plan = Plan(copies, np.arange(copies.variable_count))
        self.order, self.proof_order = order, view.variables[order]
        # A message that no bucket takes in may have any group.
        self.groups = np.concatenate([plan.factor_buckets, plan.parents]) % copies.variable_count
        entries, rivals = plan.message_sizes * copies.sizes, np.bincount(origins)[origins] - 1
        self.entries = float(entries.sum())
        self.work = float(
            _PER_TABLE * len(self.groups) + _PER_PAIR * rivals.sum() / 2 + _PER_ENTRY * entries @ (2 + rivals / 2)
        )


class Survey:
    """A search tried on a weighted sample of its rows, which picks the variables' turns and predicts its `work`.

    Each turn goes to the variable that leaves the fewest rows, counting those near the margin for little.
    """

    def __init__(self, grouping: Grouping, buckets: MiniBuckets, margin: float) -> None:
        self.grouping, self.buckets, self.margin = grouping, buckets, margin
        self.sequence: list[int] = []
        self._samples: list[tuple[Floats, Floats]] = [(np.empty(0), np.empty(0))]
        needs = _searched_variables(buckets)
        columns = {rank: column for column, rank in enumerate(needs)}
        levels = {rank: Level(rank, buckets.sizes[rank], buckets.residuals[rank], columns) for rank in needs}
        rows, totals, weights = np.zeros((1, len(needs)), np.float32), np.array([buckets.top]), np.ones(1)
        while needs:
            buckets.poll()
            self._samples.append((totals, weights))
            ready = [rank for rank, others in needs.items() if others.isdisjoint(needs)]
            outcomes = {rank: levels[rank].extend(rows, totals, -margin) for rank in ready[:_CANDIDATES]}
            left = {rank: weights[kept] @ (1 + scores / margin) ** 3 for rank, (kept, _, scores) in outcomes.items()}
            self.sequence.append(rank := min(left, key=left.__getitem__))
            del needs[rank]
            parents, states, totals = outcomes[rank]
            kept, weights = _thinned(weights[parents], totals, margin + buckets.top)
            rows, totals = rows[parents[kept]], totals[kept]
            rows[:, columns[rank]] = states[kept]
        self.work = _PER_NODE * sum(float(weights.sum()) for _, weights in self._samples)

    def narrowed(self, work: float) -> Survey:
        """The search with the widest margin that, by this sample, takes that much work."""
        totals, weights = np.concatenate(self._samples, axis=1)
        falling = np.argsort(-totals)
        last = min(weights[falling].cumsum().searchsorted(work / _PER_NODE), len(totals) - 1)
        return Survey(self.grouping, self.buckets, -float(totals[falling[last]]))

    def step(self) -> Step:
        """Its budget allows for a sample that has missed most of the search."""
        budget = np.array([int(4 * (self.work + self.grouping.work) / _PER_NODE) + 1])
        arrays = self.grouping.proof_order, self.grouping.groups, np.array(self.sequence, np.int64), budget
        return Step("search", arrays, np.array([self.margin]))


def _searched_variables(buckets: MiniBuckets) -> dict[int, set[int]]:
    """The ranks that need a turn, each with those that must come before it.

    A variable whose bucket is whole always has a state that costs nothing, so it matters only if another needs it.
    """
    needs: dict[int, set[int]] = {}
    needed: set[int] = set()
    for rank, residuals in enumerate(buckets.residuals):
        if len(residuals) > 1 or rank in needed:
            needs[rank] = {other for scope, _ in residuals for other in scope[1:]}
            needed |= needs[rank]
    return needs


def _thinned(weights: Floats, totals: Floats, gap: float) -> tuple[Ints, Floats]:
    """Which rows stay in the sample, and the weights with which they stand for the others."""
    if len(weights) <= _SAMPLE:
        return np.arange(len(weights)), weights
    chances = weights * np.exp(_BIAS * (totals - totals.max()) / gap)
    chances = np.minimum(1, _SAMPLE * chances / chances.sum())
    kept = np.flatnonzero(np.diff(np.round(chances.cumsum()), prepend=0))
    return kept, np.minimum(_HOPELESS_NODES, weights[kept] / chances[kept])
