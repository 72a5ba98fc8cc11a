"""Branch and bound on the doubly non-negative relaxation of a dense pairwise model with many states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.engines.tree import Node, Tree
from mapsolve.engines.warm_starts import WarmStarts
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.relaxation.one_hot import Blocks, Matrix, OneHotForm, SpectralBound
from mapsolve.relaxation.splitting import Iterate, Splitting
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Floats, Ints, Mask
from mapsolve.support.randomness import SeededRandom

_ITERATIONS = 10  # Per round. A proof costs about as much as a round.
_ROUNDS_PER_PROOF = 3
# A node branches once the later half of its rounds has closed less than this share of its gap. The root waits longer,
# since its bound is all that a large model gets.
_STALL, _STALL_AT_ROOT = 0.7, 0.1
_LEAST_ROUNDS, _LEAST_ROUNDS_AT_ROOT = 2, 12
_FIRST_SPARE, _SPARE_GROWTH, _MOST_ATTEMPTS = 0.05, 3, 6  # How far above its estimate a bound is tried, in gaps.
_LEAST_SPARE = 1e-6  # In eigenvalues, which are known to single precision.
_WORTH_DROPPING = 0.15  # The share of its states without which a stalled node goes on, and does not branch.
_BRANCHING_SHARE = 0.8  # Without such a state a node soon closes, and with it the relaxation still moves.
_BYTES_PER_ENTRY = 130  # Of the matrix, in one thread.


def one_hot_bytes(state_count: int, threads: int) -> float:
    """What a search needs, apart from the warm starts that it keeps if there is room."""
    return threads * _BYTES_PER_ENTRY * state_count**2


class _Start(NamedTuple):
    """An iterate over these `states`, and the least estimate after each round that the node has had already."""

    states: Ints
    iterate: Iterate
    estimates: list[float]


class OneHotSearch:
    """What the threads of one search share. A node's decisions are the states that it has left.

    `root_bound` is the search's own bound before it first `branched`, after `root_rounds`.
    """

    def __init__(self, problem: Problem, form: OneHotForm) -> None:
        self.problem, self._form, self._tree = problem, form, Tree(problem, np.inf)
        self._tree.close(form.cutoff)
        self._starts = WarmStarts[_Start](problem.limits.memory)
        self._root: _Start | None = None
        self.root_bound, self.root_rounds, self.branched = np.inf, 0, False

    def steps(self, seed: int) -> Steps:
        """One thread's share of the tree."""
        rng, cholesky = SeededRandom(seed), Cholesky(len(self._form.matrix), self.problem.limits.stop)
        yield from self._tree.steps(lambda bound, states: self._expand(bound, states, rng, cholesky))

    def _expand(self, bound: float, states: Ints, rng: SeededRandom, cholesky: Cholesky) -> tuple[list[Node], float]:
        """A few rounds. The node comes back, less the states that they rule out, unless it closes or branches."""
        if not len(states):
            return self._open([(bound, np.flatnonzero(self._form.allowed.diagonal()))]), 0
        form, problem = self._form.among(states), self.problem
        start = self._starts.take(states) or self._root or _Start(states, Iterate.first(form, rng), [])
        splitting = Splitting(form, start.iterate.among(np.searchsorted(start.states, states)), rng)
        blocks, estimates = splitting.blocks, list(start.estimates)
        for _ in range(_ROUNDS_PER_PROOF):
            splitting.advance(_ITERATIONS, problem.limits.stop)
            if problem.finished:
                return [(bound, states)], splitting.work
            top, estimate = splitting.estimate()
            estimates.append(min([estimate, *estimates[-1:]]))
            if (stalled := self._has_stalled(estimates)) or estimate < problem.cutoff:
                break
        problem.offer(states[blocks.best(splitting.shares)] - problem.model.state_start[:-1])
        proof = SpectralBound(form, blocks, splitting.multipliers)
        bounds = np.minimum(bound, _state_bounds(proof, top, estimate, problem.cutoff, cholesky))
        self._tree.close(cutoff := problem.cutoff)
        live, work = bounds > cutoff, splitting.work + proof.work
        if not self.branched:
            self._root, self.root_bound = _Start(states, splitting.iterate, []), blocks.least_top(bounds)
            self.root_rounds += _ROUNDS_PER_PROOF
        choices = [live]
        if stalled and live.mean() > 1 - _WORTH_DROPPING:
            choices, self.branched = _split(blocks, splitting.shares, live), True
        nodes = self._open([(blocks.least_top(np.where(each, bounds, -np.inf)), states[each]) for each in choices])
        start = _Start(states, splitting.iterate, [] if stalled else estimates)
        self._starts.keep(nodes, start, start.iterate.point.nbytes + start.iterate.axes.nbytes)
        return nodes, work

    def _has_stalled(self, estimates: list[float]) -> bool:
        least_rounds, share = (_LEAST_ROUNDS, _STALL) if self.branched else (_LEAST_ROUNDS_AT_ROOT, _STALL_AT_ROOT)
        fall = estimates[(len(estimates) - 1) // 2] - estimates[-1]
        return len(estimates) >= least_rounds and fall <= share * abs(estimates[-1] - self.problem.cutoff)

    def _open(self, candidates: list[Node]) -> list[Node]:
        """Those that leave a choice. One that leaves one assignment is scored at once."""
        model, nodes = self.problem.model, []
        for bound, states in candidates:
            sizes = np.bincount(self._form.owners[states], minlength=model.variable_count)
            if (sizes == 1).all():
                self.problem.offer(assignment := states - model.state_start[:-1])
                self._tree.close(model.score(assignment))
            elif sizes.all():
                nodes.append((bound, states))
        return nodes


def _state_bounds(proof: SpectralBound, top: float, estimate: float, cutoff: float, cholesky: Cholesky) -> Floats:
    """From the first of ever higher levels that is shown to be above the top eigenvalue."""
    gap = 2 * abs(estimate - cutoff) / proof.blocks.count
    spare = max((0.99 if estimate < cutoff else _FIRST_SPARE) * gap, _LEAST_SPARE * abs(top))
    for attempt in range(_MOST_ATTEMPTS):
        if proof.proves(top + spare * _SPARE_GROWTH**attempt, cholesky):
            break
    return proof.state_bounds() if cutoff < proof.bound < np.inf else np.full(len(proof.form.owners), proof.bound)


def _split(blocks: Blocks, shares: Matrix, live: Mask) -> list[Mask]:
    """The live states without the likeliest of one variable, and with only that one of the variable's."""
    likeliest = blocks.best(np.where(live, shares, -np.inf))
    has_choice = blocks.sums(live.astype(int)) > 1
    if not has_choice.any():
        return [live]
    variable = np.where(has_choice, np.abs(shares[likeliest] - _BRANCHING_SHARE), np.inf).argmin()
    without, only = live.copy(), live & (blocks.owners != variable)
    without[likeliest[variable]], only[likeliest[variable]] = False, True
    return [without, only]
