"""Nodes of a branch and bound on spins. A decision is 2 * variable + state."""

import numpy as np

from mapsolve.engines.tree import Node, Tree
from mapsolve.support.arrays import Floats, Ints


def children(bound: float, decisions: Ints, variable: int, spins: Floats) -> list[Node]:
    """Both states of the variable; the one that its relaxed spin leans to comes last, and so is tried first."""
    likelier = int(spins[variable] < 0)
    return [(bound, np.append(decisions, 2 * variable + state)) for state in (1 - likelier, likelier)]


def settle_leaf(tree: Tree, decisions: Ints) -> list[Node]:
    states = np.sort(decisions) & 1
    tree.problem.offer(states)
    tree.close(tree.problem.model.score(states))
    return []
