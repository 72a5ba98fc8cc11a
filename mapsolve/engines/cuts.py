"""Branch and cut on the cycle relaxation of a sparse binary pairwise model."""

from __future__ import annotations

import numpy as np

from mapsolve.engines.spin_nodes import children, settle_leaf
from mapsolve.engines.tree import Node, Tree
from mapsolve.model.flat import Ints
from mapsolve.problems.problem import Problem, Steps
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.spins import SpinForm

_ITERATIONS, _PER_SEPARATION = 100, 1.5  # A burst has that many, or takes that multiple of the work of separating.
_FIRST_REACH, _MOST_REACH = 50, 5000
_STALLED = 0.03  # The share of a node's gap that a round must close.
_PATIENCE_AT_ROOT, _PATIENCE = 25, 4


class CutRounds:
    """Alternates separation and a burst of the solver, searching further for cycles as they grow scarce."""

    def __init__(self, program: CutProgram) -> None:
        self.program = program
        self._rounds, self._reach, self._least = 0, _FIRST_REACH, 0.05

    def advance(self) -> None:
        program = self.program
        self._rounds += 1
        before = program.work
        added = program.separate(self._least, self._reach)
        balanced = int(_PER_SEPARATION * (program.work - before) / program.iteration_work)
        if 30 * added <= np.count_nonzero(np.abs(program.spins) < 0.9):
            self._reach = min(_MOST_REACH, self._reach * 3 // 2)
            self._least = max(0.002, self._least * 0.8)
        program.iterate(min(max(_ITERATIONS, balanced), 20 * self._rounds))


def branch_and_cut(problem: Problem, form: SpinForm) -> Steps:
    """All nodes share one program, as cycle inequalities hold everywhere."""
    program = CutProgram(form, problem.limits.stop)
    rounds, tree = CutRounds(program), Tree(problem, problem.bound)
    strength = np.bincount(form.edges.ravel(), np.abs(form.couplings).repeat(2), len(form.fields)) + 1e-300
    stalls = 0

    def expand(bound: float, decisions: Ints) -> tuple[list[Node], float]:
        nonlocal stalls
        program.work = 0
        program.hold(decisions >> 1, decisions & 1)
        if len(decisions) == len(strength):
            return settle_leaf(tree, decisions), program.work
        rounds.advance()
        improved = problem.offer(program.round())
        lowered = min(bound, program.bound())
        stalled = not improved and bound - lowered <= _STALLED * (bound - problem.cutoff)
        stalls = stalls + 1 if stalled else 0
        if stalls < (_PATIENCE if len(decisions) else _PATIENCE_AT_ROOT):
            return [(lowered, decisions)], program.work
        stalls = 0
        doubt = (1.001 - np.abs(program.spins)) * strength
        doubt[decisions >> 1] = -1
        return children(lowered, decisions, int(doubt.argmax()), program.spins), program.work

    yield from tree.steps(expand)
