"""Branch and bound on the semidefinite relaxation of a dense binary pairwise model.

With many couplings per spin the linear relaxations are hopeless: they let every coupling have its way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mapsolve.engines.spin_nodes import children, settle_leaf
from mapsolve.engines.tree import Node, Tree
from mapsolve.engines.warm_starts import WarmStarts
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.semidefinite import (
    CUTTING,
    FULL_RANK,
    PLAIN_RANK,
    SETTLING,
    Justification,
    Point,
    SemidefiniteProgram,
    Singles,
)
from mapsolve.relaxation.spins import SpinForm
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.randomness import SeededRandom

_FIRST_SWEEPS, _PLAIN_SWEEPS = 40, 4  # From random vectors, and in each round from a parent's.
_FIRST_HYPERPLANES = 20  # For rounding at the root, where the gap decides what follows. Other nodes try one.
_JITTER = 0.01  # Noise on a parent's vectors, since an axis that they have left unused grows only slowly.

# A node with triangles costs ten plain ones. That pays if the root's gap is this many times the greatest doubt, which
# is about what one branch gains; or else once the plain search has proved long.
_WIDE_GAP, _MOST_PLAIN_NODES = 2.6, 1000

# Children go on from their parent's point, so a node should branch as soon as it is unlikely to close.
_MOST_ROUNDS = 10
_MOST_NODE_WORK = 1e8
_MOST_ATTEMPTS = 2  # At a proof, in a node with triangles whose estimate is low enough.
_PATIENCE = 15  # Rounds within which the estimate, at its present pace, must reach the cutoff.
_LEAST_VIOLATION = 0.03

_BOUND_EVERY = 4  # Levels between two bounds on open nodes, which cost more than the test for pruning does.
_BOUND_PRECISION = 0.1  # In gaps.
_NODE_WORK = 100_000  # What the interpreter takes.
_BYTES_PER_ENTRY = 48  # Of the matrix, in one thread: its copies in both precisions, inner products and a factor.


def search_bytes(count: int, threads: int) -> float:
    """What a search over so many spins needs, apart from the points that it keeps if there is room."""
    return (16 + threads * _BYTES_PER_ENTRY) * count**2


def semidefinite_search(
    tree: Tree, form: SpinForm, seed: int, diagonals: dict[tuple[int, ...], Floats] | None = None
) -> Steps:
    """A search in one thread. With `diagonals` it does without triangles, and collects each node's y / 2."""
    if diagonals is None:
        return SemidefiniteSearch(tree, form).steps(seed)

    def record(decisions: Ints, justification: Justification) -> None:
        diagonals[tuple(decisions.tolist())] = justification.diagonal / 2

    return SemidefiniteSearch(tree, form, with_triangles=False, record=record).steps(seed)


class SemidefiniteSearch:
    """What the threads of one search share. A decision is 2 * variable + state.

    A last spin, the hub, is held at 1 to carry the fields. A node's spins are its free variables in order and the hub,
    into which the decided ones merge. `record` hears why each node has its bound, in the model's units.
    Unless `with_triangles` says whether to use them, the search finds out.
    """

    def __init__(
        self,
        tree: Tree,
        form: SpinForm,
        *,
        with_triangles: bool | None = None,
        record: Callable[[Ints, Justification], None] | None = None,
    ) -> None:
        self.tree, self.problem, self._with_triangles, self._record = tree, tree.problem, with_triangles, record
        self._matrix, self._scale = form.matrix()
        # A pull is a sum of one row's entries, and a node's constant is a sum of pulls.
        magnitude = form.magnitude + len(self._matrix) / 8 * self._scale * float(np.abs(self._matrix).sum())
        self._constant = form.constant + ALLOWANCE * magnitude
        self._starts = WarmStarts[tuple[int, Point]](self.problem.limits.memory)  # With the spin that was decided.
        self._node_count = 0

    def steps(self, seed: int) -> Steps:
        """One thread's share of the tree."""
        rng = SeededRandom(seed)
        cholesky = Cholesky(len(self._matrix), self.problem.limits.stop)
        tools = _Tools(rng, cholesky, Point.random(2 * len(self._matrix), FULL_RANK, rng).vectors)
        yield from self.tree.steps(lambda bound, decisions: self._expand(bound, decisions, tools))

    def _expand(self, bound: float, decisions: Ints, tools: _Tools) -> tuple[list[Node], float]:
        if len(decisions) == len(self._matrix) - 1:
            return settle_leaf(self.tree, decisions), _NODE_WORK
        node = _Subproblem(self.problem, self._matrix, self._scale, self._constant, decisions)
        if kept := self._starts.take(decisions):
            start = kept[1].merged(kept[0], int(decisions[-1]) & 1)
        else:
            start, bound = self._start_afresh(node, bound, tools)
        self._node_count += 1
        if self._with_triangles is None and self._node_count > _MOST_PLAIN_NODES:
            self._with_triangles = True
        cutting, cutoff = self._with_triangles, self.problem.cutoff
        program = node.program(tools.jittered(start, FULL_RANK if cutting else PLAIN_RANK), tools.cholesky)
        target = node.relative(cutoff)
        closed = _cut(program, target, tools.rng) if cutting else _mix(program, target)
        if not closed:
            node.offer(program, program.vectors[-1] + tools.noise[0, : program.vectors.shape[1]])
            if decisions.size and len(decisions) % _BOUND_EVERY == 0:
                bound = node.bound(program, bound)
        if self._record:
            diagonal, triangles, multipliers = program.justification
            self._record(decisions, Justification(self._scale * diagonal, triangles, self._scale * multipliers))
        if closed:
            self.tree.close(cutoff)
            return [], node.work
        # Triangles relax the spins that are in doubt already, so it pays more to fix one that much depends on.
        spin = int((program.involvement() if cutting else program.doubts())[:-1].argmax())
        leanings = np.zeros(len(self._matrix))
        leanings[node.free] = program.vectors @ program.vectors[-1]
        nodes = children(bound, decisions, int(node.free[spin]), leanings)
        self._starts.keep(nodes, (spin, program.point), sum(array.nbytes for array in program.point))
        return nodes, node.work

    def _start_afresh(self, node: _Subproblem, bound: float, tools: _Tools) -> tuple[Point, float]:
        """The plain relaxation's optimum and bound."""
        program = node.program(Point.random(len(node.matrix), PLAIN_RANK, tools.rng), tools.cholesky)
        program.mix(_FIRST_SWEEPS)
        for normal in Point.random(_FIRST_HYPERPLANES, PLAIN_RANK, tools.rng).vectors:
            node.offer(program, normal)
        gap = program.estimate - node.relative(self.problem.cutoff)
        if self._with_triangles is None and gap > _WIDE_GAP * program.doubts().max():
            self._with_triangles = True
        return program.point, node.bound(program, bound)


class _Tools(NamedTuple):
    """What each thread has for itself. `noise` is random unit vectors."""

    rng: SeededRandom
    cholesky: Cholesky
    noise: Singles

    def jittered(self, point: Point, rank: int) -> Point:
        count, shared = len(point.vectors), min(rank, point.vectors.shape[1])
        vectors = _JITTER * self.noise[self.rng.randrange(len(self.noise) - count) :][:count, :rank]
        vectors[:, :shared] += point.vectors[:, :shared]
        return Point(vectors, point.triangles, point.multipliers)


class _Subproblem:
    """Below a node, the value is at most `constant` + `scale` * s . `matrix` s / 2, for the `free` spins s."""

    def __init__(self, problem: Problem, whole: Floats, scale: float, constant: float, decisions: Ints) -> None:
        self.problem, self.scale, self.spins = problem, scale, np.zeros(len(whole))
        self.spins[decisions >> 1] = 1 - 2 * (decisions & 1)
        self.free = np.flatnonzero(self.spins == 0)
        self.spins[-1] = 1
        pulls = whole @ self.spins
        self.constant = constant + scale * float(self.spins @ pulls) / 2
        self.matrix = whole.take(self.free, 0).take(self.free, 1)
        self.matrix[-1] = self.matrix[:, -1] = pulls[self.free]
        self.matrix[-1, -1] = 0
        self._programs: list[SemidefiniteProgram] = []

    @property
    def work(self) -> float:
        return _NODE_WORK + 2 * self.matrix.size + sum(program.work for program in self._programs)

    def relative(self, value: float) -> float:
        return (value - self.constant) / self.scale

    def program(self, start: Point, cholesky: Cholesky) -> SemidefiniteProgram:
        self._programs.append(SemidefiniteProgram(self.matrix, start, cholesky, self.problem.limits.stop))
        return self._programs[-1]

    def offer(self, program: SemidefiniteProgram, normal: Singles) -> None:
        value, spins = program.round(normal)
        if value > self.relative(self.problem.cutoff):
            self.spins[self.free] = spins * spins[-1]
            self.problem.offer((self.spins[:-1] < 0).astype(np.int64))

    def bound(self, program: SemidefiniteProgram, known: float) -> float:
        gap = program.estimate - max(0.0, self.relative(self.problem.cutoff))  # Random spins score 0 on average.
        return min(known, self.constant + self.scale * program.bound(_BOUND_PRECISION * abs(gap), self.relative(known)))


def _mix(program: SemidefiniteProgram, target: float) -> bool:
    """Whether the plain relaxation soon proves that nothing beats the target."""
    for _ in range(_MOST_ROUNDS):
        program.mix(_PLAIN_SWEEPS)
        if program.estimate >= target:  # It only rises.
            break
        if program.proves(target):
            return True
    return False


def _cut(program: SemidefiniteProgram, target: float, rng: SeededRandom) -> bool:
    """The same with triangles. The first round separates none, as the vectors have yet to follow the last decision."""
    attempts = 0
    for done in range(_MOST_ROUNDS):
        before = program.estimate
        if done and before >= target:
            program.separate(_LEAST_VIOLATION, rng)
        program.obey(CUTTING if before >= target else SETTLING)
        if program.estimate < target:
            if program.proves(target):
                return True
            attempts += 1
        hopeless = program.estimate - target > _PATIENCE * max(0.0, before - program.estimate)
        if attempts == _MOST_ATTEMPTS or program.work > _MOST_NODE_WORK or hopeless:
            break
    return False
