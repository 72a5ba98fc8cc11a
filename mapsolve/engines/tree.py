"""The open nodes of a branch and bound, which several threads may share."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from mapsolve.engines.scripts import Script
from mapsolve.model.certificate import Proof
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.support.arrays import Ints

Node = tuple[float, Ints]
_IDLE_WORK = 1e6


class Tree:
    """A node is a bound and the decisions that lead to it.

    Invariant: every assignment lies below an open node, below one being expanded, or scores `closed` or less.
    The `proof` covers the tree as it stands. If it is a `script`, whoever expands a node notes the steps there.
    """

    def __init__(self, problem: Problem, bound: float, proof: Proof | None = None) -> None:
        self.problem, self._proof = problem, proof
        self.script = proof if problem.certified and isinstance(proof, Script) else None
        self._age = itertools.count(0, -1)  # Among equal bounds the newest goes first, which is depth first.
        self._open = [(-bound, next(self._age), np.empty(0, np.int64))]
        self._expanding: list[float] = []
        self.closed = -math.inf
        self._elsewhere = -math.inf  # The highest bound of the nodes that others hold, which count as being expanded.

    def close(self, bound: float) -> None:
        """Note that assignments scoring up to `bound` were left behind."""
        with self.problem.limits.lock:
            self.closed = max(self.closed, bound)

    def give_up(self) -> list[Node]:
        """Leave all open nodes to be searched elsewhere. The bounds still cover them. Call it between slices."""
        nodes, self._open = [(-bound, decisions) for bound, _, decisions in self._open], []
        self.take_on([], max([self._elsewhere, *(bound for bound, _ in nodes)]))
        return nodes

    def take_on(self, nodes: Iterable[Node], elsewhere: float) -> None:
        """Between slices, open these nodes. No other that is still to be searched has a bound above `elsewhere`."""
        for bound, decisions in nodes:
            heapq.heappush(self._open, (-bound, next(self._age), decisions))
        self._elsewhere, self._expanding = elsewhere, [elsewhere] if elsewhere > -math.inf else []

    def steps(self, expand: Callable[[float, Ints], tuple[Iterable[Node], float]]) -> Steps:
        """Replace the node of highest bound by the children that `expand` returns with its work, until none is left."""
        problem = self.problem
        while not problem.finished:
            with problem.limits.lock:
                if self._open and -self._open[0][0] <= problem.cutoff:
                    self.close(-self._open[0][0])
                    self._open.clear()
                highest = -self._open[0][0] if self._open else -math.inf
                problem.tighten(max(self.closed, highest, *self._expanding), self._proof)
                if not self._open and not self._expanding:
                    return
                taken = heapq.heappop(self._open) if self._open else None
                if taken:
                    self._expanding.append(-taken[0])
            if not taken:
                yield Pause(_IDLE_WORK)
                continue
            children, work = expand(-taken[0], taken[2])
            with problem.limits.lock:
                for bound, decisions in children:
                    heapq.heappush(self._open, (max(-bound, taken[0]), next(self._age), decisions))
                self._expanding.remove(-taken[0])
            problem.limits.statistics.note_nodes(1)
            yield work
