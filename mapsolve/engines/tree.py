"""The open nodes of a branch and bound, which several threads may share."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.support.arrays import Ints

Node = tuple[float, Ints]
_IDLE_WORK = 1e6


class Tree:
    """A node is a bound and the decisions that lead to it.

    Invariant: every assignment lies below an open node, below one being expanded, or scores `closed` or less.
    """

    def __init__(self, problem: Problem, bound: float) -> None:
        self.problem = problem
        self._age = itertools.count(0, -1)  # Among equal bounds the newest goes first, which is depth first.
        self._open = [(-bound, next(self._age), np.empty(0, np.int64))]
        self._expanding: list[float] = []
        self.closed = -math.inf

    def close(self, bound: float) -> None:
        """Note that assignments scoring up to `bound` were left behind."""
        with self.problem.limits.lock:
            self.closed = max(self.closed, bound)

    def steps(self, expand: Callable[[float, Ints], tuple[Iterable[Node], float]]) -> Steps:
        """Replace the node of highest bound by the children that `expand` returns with its work, until none is left."""
        problem = self.problem
        while not problem.finished:
            with problem.limits.lock:
                if self._open and -self._open[0][0] <= problem.cutoff:
                    self.close(-self._open[0][0])
                    self._open.clear()
                problem.tighten(max(self.closed, -self._open[0][0] if self._open else -math.inf, *self._expanding))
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
