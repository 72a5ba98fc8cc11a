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
_GROWTH = 3  # A node's search is taken to grow with this power of its gap.
_LEAST_TO_SHARE, _MOST_SHARED = 8, 1.25  # Open nodes; and the work given up, relative to half.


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

    def close(self, bound: float) -> None:
        """Note that assignments scoring up to `bound` were left behind."""
        with self.problem.limits.lock:
            self.closed = max(self.closed, bound)

    def part_with_half(self) -> Ints | None:
        """Give up about half of the work that is left, as the decisions above it. Call it between slices.

        From then on the tree's bounds leave out the assignments below those decisions.
        """
        cutoff, depth = self.problem.cutoff, 0
        nodes = [(decisions, (-bound - cutoff) ** _GROWTH) for bound, _, decisions in self._open if -bound > cutoff]
        if len(nodes) < _LEAST_TO_SHARE or cutoff == -math.inf:
            return None
        wanted = sum(weight for _, weight in nodes) / 2
        while len(nodes) > 1:
            sides = [[node for node in nodes if (node[0][depth] < 0) == refused] for refused in (False, True)]
            weights = [sum(weight for _, weight in side) for side in sides]
            nodes, depth = sides[weights[1] > weights[0]], depth + 1
            if max(weights) <= _MOST_SHARED * wanted:
                break
        prefix = nodes[0][0][:depth]
        self._open = [node for node in self._open if not np.array_equal(node[2][:depth], prefix)]
        heapq.heapify(self._open)
        return prefix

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
