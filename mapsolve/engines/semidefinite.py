"""Branch and bound on the semidefinite relaxation of a dense binary pairwise model.

With many couplings per spin the linear relaxations are hopeless: they let every coupling have its way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.engines.spin_nodes import children, settle_leaf
from mapsolve.engines.tree import Node, Tree
from mapsolve.engines.warm_starts import WarmStarts
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.model.certificate import Step
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.semidefinite import (
    CUTTING,
    FULL_RANK,
    GENTLE,
    PLAIN_RANK,
    SETTLING,
    Pace,
    Point,
    SemidefiniteProgram,
    Singles,
)
from mapsolve.relaxation.spins import SpinForm
from mapsolve.runtime.problem import Steps
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.randomness import SeededRandom

_FIRST_SWEEPS, _PLAIN_SWEEPS = 40, 4  # From random vectors, and in each round from a parent's.
_FIRST_HYPERPLANES = 20  # For rounding at the root. Other nodes try one.
# Noise on a parent's vectors, since an axis that they have left unused grows only slowly. Less below a tight root.
_JITTER, _FINE_JITTER = 0.01, 0.001

# With a low effective degree, triangles close most of the gap, and branching little. The root then goes on in slices,
# while its estimate leaves under a share of the gap that it can prove.
_FEW_COUPLINGS = 10
_ROUNDS_PER_SLICE, _MOST_SLICES, _UNSETTLED = 20, 60, 1 / 3
_TIGHT = 0.02  # The share of the plain gap that a root may leave, for its children to need the same accuracy.

# Children go on from their parent's point, so a node should branch as soon as it is unlikely to close.
_MOST_ROUNDS = 10
_MOST_NODE_WORK = 1e8
_MOST_ATTEMPTS = 4  # At a proof, in a node with triangles whose estimate is low enough.
_PATIENCE = 15  # Rounds within which the estimate, at its present pace, must reach the cutoff.

_BOUND_EVERY = 4  # Levels between two bounds on open nodes, which cost more than the test for pruning does.
_BOUND_PRECISION = 0.1  # In gaps.
_NODE_WORK = 100_000  # What the interpreter takes.
_BYTES_PER_ENTRY = 48  # Of the matrix, in one thread: its copies in both precisions, inner products and a factor.


def search_bytes(count: int, threads: int) -> float:
    """What a search over so many spins needs, apart from the points that it keeps if there is room."""
    return (16 + threads * _BYTES_PER_ENTRY) * count**2


class SemidefiniteSearch:
    """What the threads of one search share. A decision is 2 * variable + state.

    A last spin, the hub, is held at 1 to carry the fields. A node's spins are its free variables in order and the hub,
    into which the decided ones merge.
    """

    def __init__(self, tree: Tree, form: SpinForm, *, with_triangles: bool = True) -> None:
        self.tree, self.problem, self._with_triangles = tree, tree.problem, with_triangles
        self._matrix, self._scale = form.matrix()
        # A pull is a sum of one row's entries, and a node's constant is a sum of pulls.
        magnitude = form.magnitude + len(self._matrix) / 8 * self._scale * float(np.abs(self._matrix).sum())
        self._constant = form.constant + ALLOWANCE * magnitude
        self._starts = WarmStarts[tuple[int, Point]](self.problem.limits.memory)  # With the spin that was decided.
        self._root_slices = _MOST_SLICES if with_triangles and form.effective_degree < _FEW_COUPLINGS else 0  # To go.
        self._plain_bound, self._tight = np.inf, False

    def steps(self, seed: int) -> Steps:
        """One thread's share of the tree."""
        rng = SeededRandom(seed)
        cholesky = Cholesky(len(self._matrix), self.problem.limits.stop)
        tools = _Tools(rng, cholesky, Point.random(2 * len(self._matrix), FULL_RANK, rng).vectors)
        yield from self.tree.steps(lambda bound, decisions: self._expand(bound, decisions, tools))

    def _expand(self, bound: float, decisions: Ints, tools: _Tools) -> tuple[list[Node], float]:
        if len(decisions) == len(self._matrix) - 1:
            return settle_leaf(self.tree, decisions), _NODE_WORK
        node = _Subproblem(self.tree, self._matrix, self._scale, self._constant, decisions)
        if self._root_slices and not decisions.size:
            return self._converge(node, bound, decisions, tools), node.work
        if kept := self._starts.take(decisions):
            start = kept[1].merged(kept[0], int(decisions[-1]) & 1) if decisions.size else kept[1]
        else:
            start, bound = _start_afresh(node, bound, tools)
        cutting, cutoff = self._with_triangles, self.problem.cutoff
        paces, jitter = ((GENTLE, GENTLE), _FINE_JITTER) if self._tight else ((CUTTING, SETTLING), _JITTER)
        program = node.program(tools.jittered(start, FULL_RANK if cutting else PLAIN_RANK, jitter), tools.cholesky)
        target = node.relative(cutoff)
        closed = _cut(program, target, *paces, tools.rng) if cutting else _mix(program, target)
        if not closed:
            node.offer(program, program.vectors[-1] + tools.noise[0, : program.vectors.shape[1]])
            if decisions.size and len(decisions) % _BOUND_EVERY == 0:
                bound = node.bound(program, bound)
        if not decisions.size:  # At once, as a large model's next turn may be far off.
            self.problem.tighten(bound, self.tree.script)
        if closed:
            node.justify(program)
            self.tree.close(cutoff)
            return [], node.work
        # Triangles relax the spins that are in doubt already, so it pays more to fix one that much depends on.
        spin = int((program.involvement() if cutting else program.doubts())[:-1].argmax())
        leanings = np.zeros(len(self._matrix))
        leanings[node.free] = program.vectors @ program.vectors[-1]
        nodes = children(self.tree, bound, decisions, int(node.free[spin]), leanings)
        self._keep(nodes, spin, program.point)
        return nodes, node.work

    def _converge(self, root: _Subproblem, bound: float, decisions: Ints, tools: _Tools) -> list[Node]:
        """A slice of rounds at the root, which comes back with its new bound. What it settles, no other node has to."""
        if kept := self._starts.take(decisions):
            start = kept[1]
        else:
            start, bound = _start_afresh(root, bound, tools)
            start, self._plain_bound = tools.jittered(start, FULL_RANK), bound
        program, self._root_slices = root.program(start, tools.cholesky), self._root_slices - 1
        for _ in range(_ROUNDS_PER_SLICE):
            program.separate(GENTLE.least_violation, tools.rng)
            program.obey(GENTLE)
        root.offer_several(program, tools.rng)
        bound, cutoff = root.bound(program, bound), self.problem.cutoff
        self._tight = bound - cutoff < _TIGHT * (self._plain_bound - cutoff)
        if program.estimate - root.relative(cutoff) > _UNSETTLED * (bound - cutoff) / root.scale:
            self._root_slices = 0
        self._keep(nodes := [(bound, decisions)], 0, program.point)
        return nodes

    def _keep(self, nodes: list[Node], spin: int, point: Point) -> None:
        self._starts.keep(nodes, (spin, point), sum(array.nbytes for array in point))


def _start_afresh(node: _Subproblem, bound: float, tools: _Tools) -> tuple[Point, float]:
    """The plain relaxation's optimum and bound."""
    program = node.program(Point.random(len(node.matrix), PLAIN_RANK, tools.rng), tools.cholesky)
    program.mix(_FIRST_SWEEPS)
    node.offer_several(program, tools.rng)
    return program.point, node.bound(program, bound)


class _Tools(NamedTuple):
    """What each thread has for itself. `noise` is random unit vectors."""

    rng: SeededRandom
    cholesky: Cholesky
    noise: Singles

    def jittered(self, point: Point, rank: int, jitter: float = _JITTER) -> Point:
        count, shared = len(point.vectors), min(rank, point.vectors.shape[1])
        vectors = jitter * self.noise[self.rng.randrange(len(self.noise) - count) :][:count, :rank]
        vectors[:, :shared] += point.vectors[:, :shared]
        return Point(vectors, point.triangles, point.multipliers)


class _Subproblem:
    """Below a node, the value is at most `constant` + `scale` * s . `matrix` s / 2, for the `free` spins s."""

    def __init__(self, tree: Tree, whole: Floats, scale: float, constant: float, decisions: Ints) -> None:
        self._script, self._decisions = tree.script, decisions
        self.problem, self.scale, self.spins = tree.problem, scale, np.zeros(len(whole))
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

    def offer_several(self, program: SemidefiniteProgram, rng: SeededRandom) -> None:
        for normal in Point.random(_FIRST_HYPERPLANES, program.vectors.shape[1], rng).vectors:
            self.offer(program, normal)

    def bound(self, program: SemidefiniteProgram, known: float) -> float:
        gap = program.estimate - max(0.0, self.relative(self.problem.cutoff))  # Random spins score 0 on average.
        bound = self.constant + self.scale * program.bound(_BOUND_PRECISION * abs(gap), self.relative(known))
        if bound < known:
            self.justify(program)
        return min(known, bound)

    def justify(self, program: SemidefiniteProgram) -> None:
        """Note the program's latest claim, which must have been proved."""
        if self._script:
            diagonal, triangles, multipliers = program.justification
            numbers = self.scale * np.append(diagonal / 2, multipliers)
            self._script.note(self._decisions, [Step("semidefinite", (triangles.ravel().astype(np.int64),), numbers)])


def _mix(program: SemidefiniteProgram, target: float) -> bool:
    """Whether the plain relaxation soon proves that nothing beats the target."""
    for _ in range(_MOST_ROUNDS):
        program.mix(_PLAIN_SWEEPS)
        if program.estimate >= target:  # It only rises.
            break
        if program.proves(target):
            return True
    return False


def _cut(program: SemidefiniteProgram, target: float, cutting: Pace, settling: Pace, rng: SeededRandom) -> bool:
    """The same with triangles. The first round separates none, as the vectors have yet to follow the last decision."""
    attempts = 0
    for done in range(_MOST_ROUNDS):
        before = program.estimate
        if done and before >= target:
            program.separate(cutting.least_violation, rng)
        program.obey(cutting if before >= target else settling)
        if program.estimate < target:
            if program.proves(target):
                return True
            attempts += 1
        hopeless = program.estimate - target > _PATIENCE * max(0.0, before - program.estimate)
        if attempts == _MOST_ATTEMPTS or program.work > _MOST_NODE_WORK or hopeless:
            break
    return False
