"""Branch and bound by a kernel that minimises a cost: see `kernels/search/dives.py`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from mapsolve.engines.scripts import Script
from mapsolve.engines.tree import Node, Tree
from mapsolve.model.certificate import Proof, Step
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Ints

_FIRST_DIVE, _LONGEST_DIVE, _GROWTH = 2e6, 5e7, 1.3  # Work. Short dives vary, and long ones replay less.
_ROOT_EFFORT = 10  # Relative to that of a node.
_WORTH_ANOTHER_ROUND = 0.05  # The share of the gap that a round at the root must close.
# An aim starts at this share of the gap above the root's bound. It rises less once trees grow fast.
_FIRST_AIM, _QUICK_RISE, _SLOW_RISE = 0.002, 2, 1.35
_OVERHEAD = 40_000  # Work in Python.


def highest_cost(problem: Problem) -> float:
    """A cost, below the ceiling, that no assignment of interest reaches, even if any that is possible would do."""
    model = problem.model
    return min(model.ceiling - problem.cutoff + problem.slack, 1.001 * float(model.spreads.sum()) + 1)


class Dives:
    """An assignment's value is `constant` less its cost, and none of interest costs `most` or more.

    A tree is searched for costs below its `aim`, which may be lower than the `limit` that the best assignment sets.
    In a certified solve, `steps` turns a kernel's log into steps, which follow those of the `opening`.
    """

    def __init__(
        self,
        problem: Problem,
        constant: float,
        most: float,
        states: Callable[[Ints], Ints],
        opening: Proof = list,
        steps: Callable[..., Iterable[Step]] = lambda *_: (),
    ) -> None:
        self.problem, self._constant, self._states = problem, constant, states
        self._opening, self._steps, self._root_steps = opening, steps, list[Step]()
        self._most = most - (problem.model.ceiling - constant)
        self._lowest = problem.cutoff
        self.root_cost, self._aim, self._work, self._work_before = 0.0, math.inf, 0.0, math.inf
        self._tree = self._new_tree()

    def _new_script(self) -> Script:
        """The states that the root has ruled out stay dead in all trees."""
        return Script(lambda: [*self._opening(), *self._root_steps])

    def _new_tree(self) -> Tree:
        return Tree(self.problem, self.problem.bound, self._new_script())

    @property
    def limit(self) -> float:
        return min(self._most, self._constant - self.problem.cutoff)

    def _value_at(self, limit: float) -> float:
        return self._constant - limit if limit < self._most or self.problem.certified else self._lowest

    def _offer(self, best: Ints | None) -> None:
        if best is not None:
            self.problem.offer(self._states(best))

    def tighten_root(self, kernel: Any) -> Steps:
        """Rounds go on while they raise the bound or lower the limit."""
        while True:
            before, gap = kernel.work, self.limit - self.root_cost
            best, limit, self.root_cost = kernel.tighten_root(self.limit, self.problem.slack / 2, _ROOT_EFFORT)
            self._offer(best)
            self._root_steps += self._steps(*kernel.take_log())
            self.problem.tighten(self._value_at(min(limit, self.root_cost)), self._new_script())
            yield kernel.work - before + _OVERHEAD
            if self.limit - self.root_cost >= (1 - _WORTH_ANOTHER_ROUND) * gap or self.problem.finished:
                return

    def aim_low(self) -> None:
        """Look just above the root's bound first. A good bound then rules out most states, and guides to the rest."""
        gap = min(self.limit - self.root_cost, self.root_cost)
        self._aim = self.root_cost + max(self.problem.slack, _FIRST_AIM * gap)

    def _aim_higher(self) -> None:
        reach = (self._aim - self.root_cost) * (_QUICK_RISE if self._work < 3 * self._work_before else _SLOW_RISE)
        reach = max(reach, self._aim - self.root_cost + self.problem.slack)
        self._aim = self.root_cost + reach if _SLOW_RISE * reach < self.limit - self.root_cost else math.inf
        self._tree, self._work, self._work_before = self._new_tree(), 0.0, self._work

    def search(self, kernel: Any) -> Steps:
        """One thread's share of the trees."""
        length, problem = _FIRST_DIVE, self.problem

        def dive(_: float, decisions: Ints) -> tuple[list[Node], float]:
            nonlocal length
            before, wanted = kernel.work, self.limit
            best, limit, left = kernel.explore(decisions, min(self._aim, wanted), wanted, problem.slack / 2, length)
            self._offer(best)
            self._tree.close(self._value_at(limit))
            if script := self._tree.script:
                script.note(
                    decisions,
                    self._steps(*kernel.take_log()),
                    sorted((path for _, path in left), key=len, reverse=True),
                )
            length, self._work = min(_LONGEST_DIVE, _GROWTH * length), self._work + kernel.work - before
            return [(self._constant - cost, path) for cost, path in left], kernel.work - before + _OVERHEAD

        while not problem.finished:
            tree, last = self._tree, self._aim == math.inf
            yield from tree.steps(dive)
            if last:
                return
            with problem.limits.lock:
                if tree is self._tree:
                    self._aim_higher()
