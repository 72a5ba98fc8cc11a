"""Marginal MAP by branch and bound, for when the order that sums first is too wide."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.elimination.minibuckets import MiniBuckets, usual_work
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import Precision
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.runtime.problem import Limits
from mapsolve.structure.orders import Plan, best_plan, sweep_order
from mapsolve.support.arrays import Ints, Mask

_NODE_WORK = 0.3  # What one node's bound may cost, as a share of the usual work of mini-buckets.
_TEMPERATURES, _TIGHTENING_ROUNDS = (0.5, 0.1), 10


class _Decision(NamedTuple):
    """A variable has this state, or has not; and the decisions before."""

    variable: int
    state: int
    holds: bool
    earlier: _Decision | None


def _sum_then_maximise(plan: Plan, maximised: Mask) -> tuple[float, Ints]:
    elimination = Elimination(plan, np.where(maximised[plan.order], 0.0, 1.0))
    return elimination.log_value, elimination.undo(np.empty(0, np.int64), int((~maximised).sum()))


class MarginalSearch:
    """Invariant: `best` holds states of the query variables with their exact sum, and no others sum above `bound`.

    Any order bounds the answer, since moving a maximum inside a sum only raises it, and so do mini-buckets. A node's
    downward pass shows where its bound cheats: on the query variables whose best state depends on a summed one.
    """

    def __init__(self, model: FlatModel, query: Ints, limits: Limits) -> None:
        self.model, self.query, self.limits = model, query, limits
        self.maximised = np.isin(np.arange(model.variable_count), query)
        self.best: tuple[float, Ints | None] = -math.inf, None
        self.start: Ints | None = None  # A good assignment of all variables.
        self.bound = model.ceiling + float(np.log(model.sizes[~self.maximised]).sum())
        self._precision = Precision(Precision.of(model).fine, None)
        self._sum_given = functools.lru_cache(1024)(self._sum)
        self._open: list[tuple[float, int, _Decision | None]] = [(-self.bound, 0, None)]
        self._node_work = _NODE_WORK * usual_work(model)
        self._polished, self._run_length = -math.inf, 12
        self._serial = itertools.count(1)

    @property
    def cutoff(self) -> float:
        value = self.best[0]
        return value if value == -math.inf else value + self._precision.target(abs(value))

    @property
    def solved(self) -> bool:
        return self.bound <= self.cutoff

    def _given(self, states: Ints) -> FlatModel:
        return Restriction(self.model, fixing(self.model, self.query, states)).model

    @functools.cached_property
    def sum_plan(self) -> Plan:
        """The order of the sum that scores states of the query variables."""
        return best_plan(self._given(np.zeros(len(self.query), np.int64)), stop=self.limits.stop)

    def _sum(self, states: bytes) -> float:
        plan = Plan(self._given(np.frombuffer(states, np.int64)), self.sum_plan.order, self.limits.stop)
        return Elimination(plan, np.ones(len(plan.order))).log_value

    def offer(self, states: Ints) -> None:
        if (value := self._sum_given(states.tobytes())) > self.best[0]:
            self.best = value, states

    def settle_for(self, assignment: Ints) -> None:
        """End a stopped search with states whose sum is only known to reach the score of one assignment."""
        if (value := self.model.score(assignment)) > self.best[0]:
            self.best = value, assignment[self.query]

    def eliminate(self, plan: Plan) -> None:
        """Finish by a plan that sums first."""
        value, states = _sum_then_maximise(plan, self.maximised)
        if value > -math.inf:
            self.best = value, states[self.query]
        self.bound = value

    def search(self, constrained: Plan, most_work: float) -> None:
        """Dive from the open node of greatest bound, again and again, and improve each new best in between."""
        stop = self.limits.stop
        relaxed = [self._relax(plan) for plan in (best_plan(self.model, stop=stop), constrained) if not self.solved]
        if self.solved:
            return
        buckets = min(relaxed, key=lambda buckets: buckets.run().log_value)
        node_work = 3 * buckets.plan.work + self.sum_plan.work + 1e5
        discarded = -math.inf
        while not (self.solved or stop.raised) and most_work > 0:
            key, _, node = heapq.heappop(self._open)
            bound = -key
            while bound > self.cutoff:
                most_work -= node_work
                own_bound, decision = self._expand(buckets, node)
                bound = min(bound, own_bound)
                if decision and bound > self.cutoff:
                    heapq.heappush(self._open, (-bound, next(self._serial), decision._replace(holds=False)))
                    node = decision
            discarded = max(discarded, bound)
            self.bound = min(self.bound, max(discarded, self.best[0], -self._open[0][0] if self._open else -math.inf))
            self._improve()

    def _relax(self, plan: Plan) -> MiniBuckets:
        buckets = MiniBuckets(plan, self.maximised, self._node_work, self.limits.memory, self.limits.stop)
        self.bound = min(self.bound, self._expand(buckets, None)[0])
        self._improve()
        for temperature in _TEMPERATURES:
            buckets.tighten(_TIGHTENING_ROUNDS, temperature)
        self.bound = min(self.bound, self._expand(buckets, None)[0])
        self._improve()
        return buckets

    def _improve(self) -> None:
        """Solve runs of nearby query variables exactly, the others held as in the best states, while that helps."""
        while self.best[0] > self._polished and not self.solved:
            position = np.argsort(np.argsort(sweep_order(self.model))[self.query])
            self._polished, start = self.cutoff, 0
            while start < len(position):
                length = self._run_length
                if self._reoptimise(position[start : start + length]):
                    start, self._run_length = start + (length + 1) // 2, min(length + 2, len(position))
                else:
                    start, self._run_length = start + (length == 1), max(1, 2 * length // 3)

    def _reoptimise(self, freed: Ints) -> bool:
        """Offer the best states for these places in the query, unless finding them is too dear."""
        states, held = self.best[1], np.delete(np.arange(len(self.query)), freed)
        assert states is not None
        part = Restriction(self.model, fixing(self.model, self.query[held], states[held]))
        maximised, most_work = self.maximised[part.free_variables], self._node_work / 4 + 4 * self.sum_plan.work
        plan = best_plan(part.model, maximised.astype(np.int64), most_work=most_work, stop=self.limits.stop)
        if affordable := plan.work <= most_work and self.limits.memory.allows(plan.memory()):
            self.offer(part.undo(_sum_then_maximise(plan, maximised)[1])[self.query])
        return affordable

    def _live(self, node: _Decision | None) -> Mask:
        live, starts = np.ones(self.model.state_start[-1], bool), self.model.state_start
        while node:
            states = live[starts[node.variable] : starts[node.variable + 1]]
            if node.holds:
                states[: node.state] = states[node.state + 1 :] = False
            else:
                states[node.state] = False
            node = node.earlier
        return live

    def _expand(self, buckets: MiniBuckets, node: _Decision | None) -> tuple[float, _Decision | None]:
        """Bound a node and score its likeliest states; return the bound and the next decision, if one is left."""
        live, starts = self._live(node), self.model.state_start[:-1]
        elimination = buckets.run(live)
        if elimination.log_value <= self.cutoff:
            return elimination.log_value, None
        beliefs = np.where(live, buckets.merged(elimination.marginals()), -1)
        certainty = np.maximum.reduceat(beliefs, starts)
        likeliest = np.flatnonzero(beliefs == np.repeat(certainty, self.model.sizes))
        states = (likeliest[np.searchsorted(likeliest, starts)] - starts)[self.query]
        self.offer(states)
        undecided = np.flatnonzero(np.add.reduceat(live, starts, dtype=np.int64)[self.query] > 1)
        if not len(undecided):
            return self._sum_given(states.tobytes()), None
        chosen = undecided[certainty[self.query[undecided]].argmin()]
        return elimination.log_value, _Decision(int(self.query[chosen]), int(states[chosen]), True, node)
