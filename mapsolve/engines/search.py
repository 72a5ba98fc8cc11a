"""Hybrid best-first search (Allouche et al. 2015): short depth-first dives from the open node of highest bound."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mapsolve.engines.tree import Node, Tree
from mapsolve.kernels.search.depth_first import Search
from mapsolve.relaxation.dual import Dual
from mapsolve.runtime.problem import Steps
from mapsolve.support.arrays import Ints

_FIRST_BACKTRACKS, _MOST_BACKTRACKS = 4, 1024
_MOST_WORK = 1e8


def search(tree: Tree, dual: Dual, bound: float, *, splits: bool = True) -> Steps:
    """One thread's share of the tree. `bound` is what the dual's shifts give; the dual is copied at the first step."""
    yield from search_by(tree, Search(dual.copy(), bound, splits, tree.problem.limits.stop))


def search_by(tree: Tree, kernel: Search) -> Steps:
    problem = tree.problem
    backtracks = float(_FIRST_BACKTRACKS)

    def dive(_: float, decisions: Ints) -> tuple[list[Node], float]:
        nonlocal backtracks
        before, kernel.nodes = kernel.work, 0
        best, closed, left = kernel.explore(decisions, problem.cutoff, problem.slack / 2, int(backtracks), _MOST_WORK)
        if best is not None:
            problem.offer(best)
        tree.close(closed)
        problem.limits.statistics.note_nodes(kernel.nodes)
        # Short dives find varied assignments early; long ones waste less on replaying their decisions.
        backtracks = min(_MOST_BACKTRACKS, backtracks * 1.1)
        return left, kernel.work - before + 30_000 + 1000 * len(left)

    yield from tree.steps(dive)


class OpenSearch(NamedTuple):
    """What another process needs to join a search, for as long as that `goes_on`."""

    tree: Tree
    dual: Dual
    bound: float
    splits: bool
    goes_on: Callable[[], bool]
