"""Branch and cut with clique inequalities, for models that choose among states which exclude each other.

Pair by pair, the relaxation lets every state have half its way. Ascent stalls on the cliques that mend this, so the
simplex method solves them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mapsolve.engines.clique_program import CliqueProgram
from mapsolve.engines.scripts import branch_step
from mapsolve.engines.tree import Node, Tree
from mapsolve.model.certificate import LEAF, Step, chained, proof_of
from mapsolve.relaxation.packing import Packing
from mapsolve.runtime.problem import Steps
from mapsolve.support.arrays import Floats, Ints


def add_cliques(tree: Tree, program: CliqueProgram) -> Steps:
    """Before any decision: tighten the bound until no violated row is found."""
    problem, unfinished = tree.problem, True
    while unfinished and not problem.finished:
        bound, _, optimal = program.solve()
        problem.offer(program.round())
        proof = chained(tree.script.opening, proof_of(program.step(), LEAF)) if tree.script else None
        problem.tighten(max(bound, tree.closed), proof)
        unfinished = not optimal or program.separate()
        yield program.work_done()


def branch_on_cliques(tree: Tree, root: CliqueProgram) -> Steps:
    """One thread's share of the tree, on a copy of the program. A decision is 2 * item, plus 1 to take it."""
    problem, program, packing = tree.problem, root.copy(), root.packing

    def note(decisions: Ints, steps: Callable[[], list[Step]], children: list[Ints] | None = None) -> None:
        if tree.script:
            tree.script.note(decisions, steps(), children)

    def branch(decisions: Ints) -> list[Node]:
        solved = program.solve() if program.hold(decisions) else None
        note(decisions, lambda: [program.step()])
        if not solved:
            return []
        bound, reduced, optimal = solved
        if not optimal or bound <= problem.cutoff or program.separate():
            return [(bound, decisions)]
        problem.offer(program.round())
        free = program.box[0] < program.box[1]
        if not free.any():
            tree.close(problem.model.score(packing.assignment(np.flatnonzero(program.box[0]))))
            return []
        tree.close(cutoff := problem.cutoff)
        settled = np.flatnonzero(free & (bound - np.abs(reduced) <= cutoff))
        kept, free[settled] = 2 * settled + (reduced[settled] > 0), False
        path, item = np.append(decisions, kept), np.where(free, _stakes(packing, program.shares), -1).argmax()
        paths = [np.append(path, 2 * item + taken) for taken in (0, 1)] if free.any() else [path]
        note(decisions, lambda: [Step("drop", (kept ^ 1,)), branch_step(2 * int(item))][: len(paths)], paths)
        return [(bound, each) for each in paths]

    yield from tree.steps(lambda _, decisions: (branch(decisions), program.work_done()))


def _stakes(packing: Packing, shares: Floats) -> Floats:
    """High for an item that is undecided, gains much, and clashes with large shares."""
    own = shares[packing.clashes.items]
    others = np.repeat(np.add.reduceat(own, packing.clashes.start[:-1]), packing.clashes.sizes) - own
    stakes: Floats = np.minimum(shares, 1 - shares) * packing.gains
    return stakes * (0.1 + np.bincount(packing.clashes.items, others, len(shares)))
