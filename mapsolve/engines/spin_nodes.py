"""Nodes of a branch and bound on spins. A decision is 2 * variable + state."""

import numpy as np

from mapsolve.engines.scripts import branch_step
from mapsolve.engines.tree import Node, Tree
from mapsolve.model.certificate import Step
from mapsolve.support.arrays import Floats, Ints


def children(tree: Tree, bound: float, decisions: Ints, variable: int, spins: Floats) -> list[Node]:
    """Both states of the variable; the one that its relaxed spin leans to comes last, and so is tried first."""
    likelier = int(spins[variable] < 0)
    paths = [np.append(decisions, 2 * variable + state) for state in (1 - likelier, likelier)]
    if tree.script:
        tree.script.note(decisions, [branch_step(paths[0][-1])], paths)
    return [(bound, path) for path in paths]


def settle_leaf(tree: Tree, decisions: Ints) -> list[Node]:
    states = np.sort(decisions) & 1
    tree.problem.offer(states)
    tree.close(tree.problem.model.score(states))
    if tree.script:  # Without any cycle, this step adds up the live entries.
        tree.script.note(decisions, [Step("cycles", (np.zeros(1, np.int64), states[:0], states[:0]))])
    return []
