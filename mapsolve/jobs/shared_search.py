"""One solver's search, joined by other workers as threads would join it.

The solver that began the search is its owner. The client keeps the open nodes, and deals them out for one slice at a
time. Nodes, values and assignments are all those of the owner's reduced model, which only the owner can undo.
"""

from __future__ import annotations

import math
import pickle
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mapsolve.engines.search import OpenSearch, search
from mapsolve.engines.tree import Node, Tree
from mapsolve.runtime.problem import Limits, Pause, Problem, Steps
from mapsolve.support.arrays import Ints

_MOST_DEALT = 1000  # Nodes. A slice seldom gets through more, and the rest would only travel there and back.


class Deal(NamedTuple):
    """Open nodes for one worker. Other open nodes have bounds up to `elsewhere`, and searched ones `closed`.

    `layout` has the pickled dual, unless the worker should have it already.
    """

    search: str
    nodes: list[Node]
    cutoff: float
    slack: float
    closed: float
    elsewhere: float
    best: Ints | None
    layout: bytes | None


class Leftover(NamedTuple):
    """What a slice left of a deal. Assignments below its other nodes score at most `closed`."""

    search: str
    nodes: list[Node]
    cutoff: float
    slack: float
    closed: float = -math.inf
    value: float = -math.inf
    best: Ints | None = None
    layout: bytes | None = None


class OpenNodes:
    """The client's side. Invariant: each node that the owner gave up is waiting, is dealt, or has been searched."""

    def __init__(self, first: Leftover) -> None:
        self.search, self._layout = first.search, first.layout
        self._waiting: list[Node] = []
        self._dealt: dict[object, list[Node]] = {}
        self._cutoff = self._slack = self._closed = self._value = -math.inf
        self._best: Ints | None = None
        self._add(first)

    def __len__(self) -> int:
        return len(self._waiting)

    def deal(self, holder: object, workers: int, *, with_layout: bool = False) -> Deal:
        """One worker's share, of the best nodes and the others alike."""
        nodes = self._dealt[holder] = self._waiting[: workers * _MOST_DEALT : workers]
        del self._waiting[: workers * _MOST_DEALT : workers]
        others = [self._waiting, *(each for each in self._dealt.values() if each is not nodes)]
        elsewhere = max((each[0][0] for each in others if each), default=-math.inf)
        layout = self._layout if with_layout else None
        return Deal(self.search, nodes, self._cutoff, self._slack, self._closed, elsewhere, self._best, layout)

    def take_back(self, holder: object, leftover: Leftover | None) -> None:
        """Without a leftover, the holder's nodes are all still to be searched."""
        nodes = self._dealt.pop(holder)
        self._add(leftover or Leftover(self.search, nodes, self._cutoff, self._slack))

    def _add(self, leftover: Leftover) -> None:
        self._cutoff, self._slack = max(self._cutoff, leftover.cutoff), max(self._slack, leftover.slack)
        if leftover.value > self._value:
            self._value, self._best = leftover.value, leftover.best
        nodes = sorted([*self._waiting, *leftover.nodes], key=lambda node: -node[0])
        self._waiting = [node for node in nodes if node[0] > self._cutoff]
        self._closed = max([self._closed, leftover.closed, *(bound for bound, _ in nodes[len(self._waiting) :])])


class Owner:
    """The side of the solver whose search it is. Its bounds cover the nodes that others hold."""

    def __init__(self, opened: OpenSearch) -> None:
        self.opened, self.name, self._is_new = opened, uuid.uuid4().hex, True

    def take_on(self, deal: Deal) -> None:
        tree = self.opened.tree
        if deal.best is not None:
            tree.problem.offer(deal.best)
        tree.close(deal.closed)
        tree.take_on(deal.nodes, deal.elsewhere)

    def give_up(self) -> Leftover:
        tree, dual, bound, splits, _ = self.opened
        layout, self._is_new = pickle.dumps((dual, bound, splits)) if self._is_new else None, False
        return Leftover(self.name, tree.give_up(), tree.problem.cutoff, tree.problem.slack, layout=layout)


class Helper(Problem):
    """The side of a worker that only searches. It stays alive, with what it has learned about branching."""

    def __init__(self, layout: bytes, limits: Limits) -> None:
        dual, bound, splits = pickle.loads(layout)
        super().__init__(dual.model, limits)
        self._cutoff, self._slack, self._tree = -math.inf, 0.0, Tree(self, bound)
        self._tree.give_up()  # The root is the owner's.
        self._threads = [search(self._tree, dual, bound, splits=splits) for _ in range(limits.threads)]

    @property
    def slack(self) -> float:
        return self._slack

    @property
    def cutoff(self) -> float:
        return max(self._cutoff, self.value + self._slack)

    def work_on(self, deal: Deal, seconds: float) -> Leftover:
        self._cutoff, self._slack, end = max(self._cutoff, deal.cutoff), deal.slack, time.monotonic() + seconds
        self._tree.take_on(deal.nodes, math.inf)  # So the tree never counts as exhausted.

        def dive(steps: Steps) -> None:
            for work in steps:
                if isinstance(work, Pause) or time.monotonic() >= end:
                    return

        with ThreadPoolExecutor(len(self._threads)) as pool:
            list(pool.map(dive, self._threads))
        nodes, closed = self._tree.give_up(), self._tree.closed
        return Leftover(deal.search, nodes, self.cutoff, self.slack, closed, self.value, self.states)
