"""Branch and cut on the cycle relaxation of a sparse binary pairwise model."""

from __future__ import annotations

import copy
from functools import partial

import numpy as np

from mapsolve.engines.spin_nodes import children, settle_leaf
from mapsolve.engines.tree import Node, Tree
from mapsolve.model.certificate import LEAF, Proof, chained, proof_of
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.spin_steps import coupling_steps, cycle_step
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Ints

_ITERATIONS = 100  # Per burst, or as many as take the work that separating did.
_FIRST_REACH, _MOST_REACH = 50, 5000
_ENOUGH, _ENOUGH_AT_ROOT = 0.1, 0.03  # The share of a node's gap that a round must close.
_CONVERGED = 0.001  # The share within which a round leaves the bound of a program that is solved.
_PATIENCE_AT_ROOT = 24  # Stalled rounds.


class CutRounds:
    """Alternates separation and a burst of the solver, searching further for cycles as they grow scarce."""

    def __init__(self, program: CutProgram) -> None:
        self.program = program
        self._rounds, self._reach, self._least = 0, _FIRST_REACH, 0.05

    def copy(self) -> CutRounds:
        other = copy.copy(self)
        other.program = self.program.copy()
        return other

    def advance(self) -> None:
        program = self.program
        self._rounds += 1
        before = program.work
        added = program.separate(self._least, self._reach)
        balanced = int(program.work - before) // program.iteration_work
        if 30 * added <= np.count_nonzero(np.abs(program.spins) < 0.9):
            self._reach = min(_MOST_REACH, self._reach * 3 // 2)
            self._least = max(0.002, self._least * 0.8)
        program.iterate(min(max(_ITERATIONS, balanced), 20 * self._rounds))


def _cut_once(problem: Problem, rounds: CutRounds, bound: float, enough: float) -> tuple[float, bool]:
    """The program's bound after one more round, and whether that found nothing better and closed under `enough`."""
    rounds.advance()
    program = rounds.program
    states, reached = program.team.gather(program.round, program.bound)
    improved = problem.offer(states)
    return reached, not improved and bound - min(bound, reached) <= enough * (bound - problem.cutoff)


def _cycle_proof(problem: Problem, program: CutProgram) -> Proof | None:
    """The step for the multipliers as they are now, if the problem is certified."""
    if not problem.certified:
        return None
    cycles, multipliers = program.cycles, program.multipliers.copy()
    return lambda: [cycle_step(problem.model, cycles, multipliers)]


def cut_root(problem: Problem, rounds: CutRounds) -> Steps:
    """Tighten the bound of the whole problem until that stalls."""
    program, bound, stalls = rounds.program, problem.bound, 0
    reached, opening = program.bound(), partial(coupling_steps, problem.model)
    while stalls < _PATIENCE_AT_ROOT and not problem.finished:
        program.work, before = 0, reached
        reached, stalled = _cut_once(problem, rounds, bound, _ENOUGH_AT_ROOT)
        bound, proof = min(bound, reached), chained(opening, _cycle_proof(problem, program))
        problem.tighten(reached, chained(proof, proof_of(LEAF)))
        converged = abs(before - reached) <= _CONVERGED * problem.margin
        stalls = stalls + (_PATIENCE_AT_ROOT // 4 if converged else 1) if stalled else 0
        yield program.work


def branch_and_cut(tree: Tree, root: CutRounds) -> Steps:
    """One thread's share of the tree. All its nodes share one copy of the program, as cycles hold everywhere."""
    problem, rounds = tree.problem, root.copy()
    program, form = rounds.program, rounds.program.form
    strength = form.strengths + 1e-300

    def expand(bound: float, decisions: Ints) -> tuple[list[Node], float]:
        program.work, stalled = 0, False
        program.hold(decisions >> 1, decisions & 1)
        if len(decisions) == len(strength):
            return settle_leaf(tree, decisions), program.work
        proof = None
        while not (stalled or bound <= problem.cutoff or problem.finished):
            reached, stalled = _cut_once(problem, rounds, bound, _ENOUGH)
            if reached < bound:
                bound, proof = reached, _cycle_proof(problem, program)
        if tree.script and proof:
            tree.script.note(decisions, proof())
        if bound <= problem.cutoff or problem.finished:
            return [(bound, decisions)], program.work
        doubt = (1.001 - np.abs(program.spins)) * strength
        doubt[decisions >> 1] = -1
        return children(tree, bound, decisions, int(doubt.argmax()), program.spins), program.work

    yield from tree.steps(expand)
