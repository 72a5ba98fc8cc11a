"""Labelling problems at full size: message passing for the bound, and minimum cuts for the assignment."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from mapsolve.kernels.labelling.convex import ConvexMoves
from mapsolve.kernels.labelling.moves import Moves
from mapsolve.model.certificate import LEAF, Proof, Step, chained, proof_of
from mapsolve.relaxation.labelling import LabelDual, Losses
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.structure.labelling import Labelling
from mapsolve.support.arrays import Ints

_SWEEPS_PER_ROUNDING = 4  # Roundings that lie closer differ too little to pay for their fusion.
_SWEEPS_PER_OFFER = 16  # Scoring an assignment takes one thread a quarter of a sweep's time.
_LABELS_PER_SLICE = 16  # For each thread, so that they end about together.
# Momentum reaches a bound in about a quarter of the sweeps, since slack has to travel across whole regions.
_MOMENTUM, _SWEEPS_PER_COAST = 0.85, 2
_MOVER_WORK = 200  # For a node of a network, with its edges and its share of the flow.
# Expansion offers a label to the nodes where its belief is this near the best, in spreads of an average edge. Narrow
# margins find most of the gain at a fraction of the cost, and taking turns finds more than any one of them.
_MARGINS = 0.1, 0.4, 0.02
_IGNORED_LOSSES = 0.01  # The share of the gap, in its smallest terms, that expansion does not look at.
_SEAM_RINGS = 16  # Of nodes on either side, which repair what strips leave at their borders.
_RINGS = 20  # How far from the other terms it looks, in edges.


class LabelAscent:
    """`states` is the best assignment, by node. `bound` and `losses` belong to the shifts that `climb` left."""

    def __init__(self, problem: Problem, labelling: Labelling, dual: LabelDual) -> None:
        self.problem, self.dual = problem, dual
        self.bound, self.losses = math.inf, Losses(np.empty(0), np.empty(0))
        self.states = np.empty(0, np.int64) if problem.states is None else problem.states[dual.order]
        self._moves, self._expansions = [Moves(dual.graph) for _ in range(dual.team.seats)], 0
        self._offered = self.states.copy()
        self._steps: Callable[[Ints], list[Step]] | None = None
        self._coasts, self._momentum = True, _MOMENTUM
        spreads = np.array([np.ptp(table.entries) for table in labelling.tables])
        self._spread = float(np.mean(labelling.weights * spreads[labelling.table_of]))

    def climb(self, sweeps: int) -> Steps:
        """Sweep so many times, fusing roundings into the assignment, and then settle the shifts for a bound."""
        rounded = np.zeros(self.dual.graph.node_count, np.int64)
        for left in reversed(range(sweeps)):
            rounds = not left % _SWEEPS_PER_ROUNDING
            self.dual.sweep(rounded if rounds else None)
            if self.problem.finished:
                return
            if self._coasts and left % _SWEEPS_PER_COAST == 1:
                self.dual.coast(self._momentum)
                self._momentum = _MOMENTUM
            work = 2.2 * self.dual.pass_work + (self._fuse(rounded) if rounds else 0)
            yield work + (0 if left % _SWEEPS_PER_OFFER else self.offer())
        earlier, (self.bound, self.losses) = self.bound, self.dual.settle(self.states)
        # After an overshoot comes a round without momentum, in which the bound cannot rise.
        self._coasts = self.bound < earlier or not self._coasts
        self._momentum *= self._coasts
        self._steps = self.dual.excerpt_steps(self.problem.model) if self.problem.certified else None
        self.report(self.problem)
        yield self.dual.pass_work + self.dual.measure_work

    def opening(self, nodes: Ints) -> Proof | None:
        """The steps to the excerpt of these nodes, if the problem is certified."""
        return partial(self._steps, nodes) if self._steps else None

    def report(self, problem: Problem) -> None:
        """Give the bound to a problem with the same model."""
        problem.tighten(self.bound, chained(self.opening(np.empty(0, np.int64)), proof_of(LEAF)))

    def _fuse(self, proposal: Ints) -> float:
        if not len(self.states):
            self.states = proposal.copy()
        dual, moves, states = self.dual, self._moves, self.states
        in_strips = dual.team.map(lambda seat, at: moves[seat].fuse(states, proposal, at.start, at.stop), dual.strips)
        movers: int = sum(in_strips) + moves[0].fuse(states, proposal, dual.between.start, dual.between.stop, True)
        return _MOVER_WORK * movers

    def adopt(self, proposal: Ints) -> float:
        """Take the best parts of a possible assignment, and return the work."""
        before, work = self.states.copy(), self._fuse(proposal)
        self._remeasure(before)
        return work + self.offer()

    def expand(self) -> Steps:
        """An expansion move for each label (Boykov, Veksler and Zabih 2001), near the gap and where beliefs allow.

        Threads take different labels, each on a copy of the assignment, and the copies are then fused.
        """
        nodes, before = self._near_losses(), self.states.copy()
        margin = self._spread * _MARGINS[self._expansions % len(_MARGINS)]
        candidates = self.dual.labels_within(nodes, np.full(len(nodes), margin))
        self._expansions += 1
        team, labels = self.dual.team, range(self.dual.label_count)
        copies = [self.states, *(before.copy() for _ in range(1, team.seats))]

        def move(seat: int, label: int) -> int:
            movers: int = self._moves[seat].expand(copies[seat], label, nodes[candidates[:, label]])
            return movers

        for first in labels[:: (count := _LABELS_PER_SLICE * team.seats)]:
            yield _MOVER_WORK * sum(team.map(move, labels[first : first + count]))
        for copy in copies[1:]:
            yield self._fuse(copy)
        self._remeasure(before)
        yield self.dual.measure_work * len(nodes) / len(before) + self.offer()

    def _near_losses(self) -> Ints:
        level = self.losses.largest_within(_IGNORED_LOSSES * self.losses.total)
        marked = self.losses.nodes > level
        marked[self.dual.ends[0, self.losses.edges > level]] = True
        return np.flatnonzero(self.dual.around(marked, _RINGS))

    def _remeasure(self, before: Ints) -> None:
        self.dual.remeasure(np.flatnonzero(self.dual.around(before != self.states, 1)), self.states, self.losses)

    @property
    def has_news(self) -> bool:
        return not np.array_equal(self.states, self._offered)

    def offer(self) -> float:
        """Report `states` if they have changed, and return the work."""
        if not self.has_news:
            return 0
        self._offered = self.states.copy()
        self.problem.offer(self.dual.in_model_order(self.states))
        return 10 * self.problem.model.factor_count


def solve_by_steps(problem: Problem, dual: LabelDual) -> Steps:
    """Solve a labelling that `is_convex`. Long steps come first, and halve once neither direction gains."""
    moves = ConvexMoves(dual.graph)
    states, step = moves.best_labels(), 1 << max(0, dual.label_count.bit_length() - 4)
    while step:
        in_strips = _descend_in_strips(dual, moves, states, step) if dual.between else ()
        whole = _descend(moves, states, step, np.arange(len(states))) if step == 1 or not dual.between else ()
        for work in chain(in_strips, whole):
            if problem.finished:
                break
            yield work
        problem.offer(dual.in_model_order(states))
        yield 10 * problem.model.factor_count
        step //= 2
    bounds = dual.each_range(lambda nodes: moves.bound(states, nodes.start, nodes.stop))
    problem.tighten(math.nextafter(math.fsum([*bounds, dual.constant]), math.inf))


def _descend(moves: ConvexMoves, states: Ints, step: int, nodes: Ints) -> Steps:
    idle = 0
    while idle < 2:
        idle, step = 0 if moves.move(states, step, nodes) else idle + 1, -step
        yield _MOVER_WORK * len(nodes)


def _descend_in_strips(dual: LabelDual, moves: ConvexMoves, states: Ints, step: int) -> Steps:
    """Threads take the strips while the nodes between them stand still, and then a seam around those follows."""

    def descend(_: int, strip: range) -> float:
        return sum(_descend(ConvexMoves(dual.graph, moves), states, step, np.arange(strip.start, strip.stop)))

    yield sum(dual.team.map(descend, dual.strips))
    seam = dual.around(np.arange(len(states)) >= dual.between.start, _SEAM_RINGS)
    yield from _descend(moves, states, step, np.flatnonzero(seam))
