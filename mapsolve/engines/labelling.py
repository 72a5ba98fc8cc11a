"""Labelling problems at full size: message passing for the bound, and minimum cuts for the assignment."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.labelling.convex import ConvexMoves
from mapsolve.kernels.labelling.moves import Moves
from mapsolve.relaxation.labelling import LabelDual, Losses
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.structure.labelling import Labelling
from mapsolve.support.arrays import Ints

_SWEEPS_PER_ROUNDING = 4  # Roundings that lie closer differ too little to pay for their fusion.
# Momentum reaches a bound in about a quarter of the sweeps, since slack has to travel across whole regions.
_MOMENTUM, _SWEEPS_PER_COAST = 0.85, 2
_MOVER_WORK = 200  # For a node of a network, with its edges and its share of the flow.
# Expansion offers a label to the nodes where its belief is this near the best, in spreads of an average edge. Narrow
# margins find most of the gain at a fraction of the cost, and taking turns finds more than any one of them.
_MARGINS = 0.1, 0.4, 0.02
_IGNORED_LOSSES = 0.01  # The share of the gap, in its smallest terms, that expansion does not look at.
_RINGS = 20  # How far from the other terms it looks, in edges.


class LabelAscent:
    """`states` is the best assignment, by node. `bound` and `losses` belong to the shifts that `climb` left."""

    def __init__(self, problem: Problem, labelling: Labelling, dual: LabelDual) -> None:
        self.problem, self.dual = problem, dual
        self.bound, self.losses = math.inf, Losses(np.empty(0), np.empty(0))
        self.states = np.empty(0, np.int64) if problem.states is None else problem.states[dual.order]
        self._moves, self._expansions = Moves(dual.graph), 0
        self._coasts, self._momentum = True, 0.0  # The first coast only notes where the shifts are.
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
            yield 2.2 * self.dual.pass_work + (self._fuse(rounded) if rounds else 0)
        earlier, (self.bound, self.losses) = self.bound, self.dual.settle(self.states)
        # After an overshoot comes a round without momentum, in which the bound cannot rise.
        self._coasts = self.bound < earlier or not self._coasts
        self._momentum *= self._coasts
        self.problem.tighten(self.bound)
        yield self.dual.pass_work + self.dual.measure_work

    def _fuse(self, proposal: Ints) -> float:
        if not len(self.states):
            self.states = proposal.copy()
        movers: int = self._moves.fuse(self.states, proposal)
        return _MOVER_WORK * movers + self._offer()

    def adopt(self, proposal: Ints) -> float:
        """Take the best parts of a possible assignment, and return the work."""
        before, work = self.states.copy(), self._fuse(proposal)
        self._remeasure(before)
        return work

    def expand(self) -> Steps:
        """An expansion move for each label (Boykov, Veksler and Zabih 2001), near the gap and where beliefs allow."""
        nodes, before = self._near_losses(), self.states.copy()
        margin = self._spread * _MARGINS[self._expansions % len(_MARGINS)]
        candidates = self.dual.labels_within(nodes, np.full(len(nodes), margin))
        self._expansions += 1
        for label in range(self.dual.label_count):
            yield _MOVER_WORK * self._moves.expand(self.states, label, nodes[candidates[:, label]])
        self._remeasure(before)
        yield self.dual.measure_work * len(nodes) / len(before) + self._offer()

    def _near_losses(self) -> Ints:
        level = self.losses.largest_within(_IGNORED_LOSSES * self.losses.total)
        marked = self.losses.nodes > level
        marked[self.dual.ends[0, self.losses.edges > level]] = True
        return np.flatnonzero(self.dual.around(marked, _RINGS))

    def _remeasure(self, before: Ints) -> None:
        self.dual.remeasure(np.flatnonzero(self.dual.around(before != self.states, 1)), self.states, self.losses)

    def _offer(self) -> float:
        self.problem.offer(self.dual.in_model_order(self.states))
        return 10 * self.problem.model.factor_count


def solve_by_steps(problem: Problem, dual: LabelDual) -> Steps:
    """Solve a labelling that `is_convex`. Long steps come first, and halve once neither direction gains."""
    moves = ConvexMoves(dual.graph)
    states, value, step = moves.best_labels(), -math.inf, 1 << max(0, dual.label_count.bit_length() - 4)
    while step:
        direction, idle = 1, 0
        while idle < 2:
            moves.move(states, direction * step)
            assignment = dual.in_model_order(states)
            if (score := problem.model.score(assignment)) > value:
                value, idle = score, 0
                problem.offer(assignment)
            else:
                idle += 1
            direction = -direction
            yield _MOVER_WORK * len(states)
        step //= 2
    problem.tighten(math.nextafter(moves.bound(states) + dual.constant, math.inf))
