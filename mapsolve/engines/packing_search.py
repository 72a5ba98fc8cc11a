"""Search on bit sets, and tabu search, for packings in which many items exclude each other."""

from __future__ import annotations

import numpy as np

from mapsolve.engines.tree import Node, Tree
from mapsolve.kernels.packing.search import Search
from mapsolve.kernels.packing.tabu import Tabu
from mapsolve.model.certificate import LEAF, Step
from mapsolve.relaxation.packing import packing_steps
from mapsolve.relaxation.rivals import RivalGraph
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Ints

_SLICE_WORK = 5e6
_CHECKER_WORK = 16  # What a repetition may take, relative to this search. It seldom takes as much as this did.
_CALL_WORK = 30_000  # What the interpreter takes.


class PackingSearch:
    """The roots are dealt to `part_count` searches. Each is a node of the tree, so any thread can go on with it."""

    def __init__(self, problem: Problem, graph: RivalGraph, part_count: int) -> None:
        self.problem, self.graph, self._tree = problem, graph, Tree(problem, problem.bound, self._proof)
        count = len(graph.gains)
        self._parts = [
            Search(graph, np.arange(part, count, part_count), problem.limits.stop) for part in range(part_count)
        ]
        self._prefix_bounds = self._parts[0].prefix_bounds()
        self._tree.close(max(graph.packing.cutoff, graph.bound(0)))
        problem.offer(graph.packing.fallback)
        self.work = 0.0

    @property
    def projected_work(self) -> float:
        """For the whole search, at the pace so far. It errs on the high side, as the largest branches come first."""
        return float(len(self._parts) * max(part.projected_work for part in self._parts))

    def steps(self) -> Steps:
        """One thread's share."""
        return self._tree.steps(self._expand)

    def _proof(self) -> list[Step]:
        """The checker repeats the search, with the last target from the start."""
        graph, unsearched = self.graph, 1 + max(part.last_root for part in self._parts)
        settings = np.array(
            [graph.target(self._tree.closed), unsearched, int(_CHECKER_WORK * (self.work + _SLICE_WORK))]
        )
        step = Step("colouring", (graph.order, settings), np.array([graph.unit]))
        return [*packing_steps(self.problem.model, graph.packing), step, LEAF]

    def _expand(self, bound: float, decisions: Ints) -> tuple[list[Node], float]:
        if not len(decisions):
            return [(bound, np.array([part])) for part in range(len(self._parts))], _CALL_WORK
        problem, graph, part = self.problem, self.graph, self._parts[decisions[0]]
        cutoff, step, before = problem.cutoff, graph.units(problem.slack / 2), part.work
        items = part.run(graph.target(cutoff), step, _SLICE_WORK)
        self._tree.close(cutoff)
        if items is not None:
            problem.offer(graph.assignment(items))
            self._tree.close(graph.bound(part.best_total + step))
        self.work += (work := part.work - before + _CALL_WORK)
        root = part.last_root
        return [(graph.bound(int(self._prefix_bounds[root])), decisions)] if root >= 0 else [], work


def push_items(problem: Problem, graph: RivalGraph, seed: int) -> Steps:
    """Tabu search, for a graph without further clashes."""
    tabu = Tabu(graph, problem.limits.stop, seed)
    while not problem.finished:
        if (items := tabu.run(_SLICE_WORK)) is not None:
            problem.offer(graph.assignment(items))
        yield tabu.work + _CALL_WORK
