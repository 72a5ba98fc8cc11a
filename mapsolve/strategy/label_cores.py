"""Closing a labelling problem's gap where it lies: in patches around the terms that the assignment fails.

This is `loose_core.py` for a model too large to write out. Each patch has a small gap of its own, by which its labels
are pruned before any table is written.
"""

from __future__ import annotations

import gc
from collections.abc import Callable

import numpy as np

from mapsolve.engines.labelling import LabelAscent
from mapsolve.model.certificate import Proof, chained
from mapsolve.relaxation.labelling import Excerpt, Losses
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Floats, Ints, Mask

_FIRST_RINGS = 2  # Of neighbours around a failure. Each later round adds twice as many.
_WORTH_COLLECTING = 200_000  # Entries. Problems and their parts refer to each other, so only the collector frees them.
# A round takes the smallest patches, up to so many entries (about 200 MB) or this share of all.
_BATCH_ENTRIES, _BATCH_SHARE = 3e6, 1 / 8
_SUMMING_ERROR = 1e-9  # Relative, and far more than a sum of losses can be off by.
# What the general engines take to get going, and the memory that they hold. Presolve drops the factors without a
# choice at little cost.
_ENTRY_WORK, _FACTOR_WORK = 150, 2000
_ENTRY_BYTES, _FACTOR_BYTES = 80, 600


def starting_work(problem: Problem, excerpt: Excerpt) -> float:
    """Infinite if it does not fit."""
    fits = problem.limits.memory.allows(_ENTRY_BYTES * excerpt.entry_count + _FACTOR_BYTES * excerpt.factor_count)
    return _ENTRY_WORK * excerpt.entry_count + _FACTOR_WORK * excerpt.open_count if fits else np.inf


def live_labels(ascent: LabelAscent, nodes: Ints, margins: Floats) -> Mask:
    """A certified solve leaves pruning to the general engines, which can justify it."""
    if ascent.problem.certified:
        return np.ones((len(nodes), ascent.dual.label_count), bool)
    return ascent.dual.prune(nodes, margins, ascent.states)


class _Patches(Problem):
    """The terms outside count at their best, so its bounds hold for the whole, but its assignments may not."""

    def __init__(self, whole: Problem, excerpt: Excerpt, slack: float, opening: Proof | None) -> None:
        super().__init__(excerpt.model, whole.limits)
        self.whole, self._slack, self.bound = whole, slack, excerpt.model.ceiling
        self.certified, self._opening = whole.certified, opening

    @property
    def slack(self) -> float:
        return self._slack

    @property
    def cutoff(self) -> float:
        return max(self.whole.cutoff, self.value + self._slack)

    def _tightened(self) -> None:
        self.whole.tighten(self.bound, chained(self._opening, self.proof))


class LabelCore:
    """One attempt, on the shifts that the ascent has settled. `work` is what the next round would take to start.

    Invariant: within each patch of `_core` that has no `_unsolved` node, `_states` is best, to `_unclosed` in all.
    """

    def __init__(self, problem: Problem, ascent: LabelAscent, excused: float = 0.0) -> None:
        """The smallest losses, up to `excused` in all, start no patch, and so stay in the gap."""
        self.problem, self.ascent, self.dual = problem, ascent, ascent.dual
        self._states, self._losses = ascent.states.copy(), Losses(*map(np.copy, ascent.losses))
        self._core, self._rings = np.zeros(len(self._states), bool), _FIRST_RINGS
        # A quarter of the slack excuses the smallest losses, and the rounds share half of it.
        self._slack, self._unclosed = problem.slack / 4, 0.0
        self._negligible = ascent.losses.largest_within(max(self._slack, excused))
        self._unsolved, self._patch_of = self._core.copy(), np.empty(0, np.int64)
        self._patches: _Patches | None = None
        self.postponed = False
        self._excerpt = self._grown()

    @property
    def work(self) -> float:
        return np.inf if self._excerpt is None else starting_work(self.problem, self._excerpt)

    @property
    def share(self) -> float:
        return float(self._core.mean())

    def solve(self, solver: Callable[[Problem], Steps], most_work: float = np.inf) -> Steps:
        """Solve the patches, and widen those whose answers fail at their borders, until none does.

        An oversized round that would take more than `most_work` to start is `postponed`, which ends the attempt.
        """
        while self._excerpt and self.work < np.inf and not self.problem.finished:
            entries, self._excerpt = self._excerpt.entry_count, self._smallest_patches(self._excerpt)
            if self._excerpt.entry_count > _BATCH_ENTRIES and self.work > most_work:
                self.postponed = True
                return
            slack = self._slack * self._excerpt.entry_count / entries
            if large := self._excerpt.entry_count > _WORTH_COLLECTING:
                self.dual.drop_momentum()
            self._patches = patches = _Patches(
                self.problem, self._excerpt, slack, self.ascent.opening(self._excerpt.nodes)
            )
            patches.offer(self._excerpt.states_of(self.ascent.states[self._excerpt.nodes]))
            yield from solver(patches)
            work = self.harvest()
            if not patches.solved or self.problem.finished:
                return
            self._unclosed += max(0.0, patches.bound - patches.value)
            self._unsolved[self._excerpt.nodes] = False
            self._slack -= slack / 2
            self._patches = self._excerpt = None
            del patches
            if large:
                gc.collect()
            self.dual.remeasure(np.flatnonzero(self.dual.around(self._core, 1)), self._states, self._losses)
            self._excerpt = self._grown()
            yield work + 100 * self.problem.model.factor_count

    def harvest(self) -> float:
        """Take the best of the patches' answers so far into the assignment, and return the work."""
        if not (self._excerpt and self._patches) or self._patches.states is None:
            return 0.0
        self._states[self._excerpt.nodes] = self._excerpt.labels_of(self._patches.states)
        work = self.ascent.adopt(self._states)
        if not np.array_equal(self.ascent.states, self._states):  # A fusion can miss gains unless tables are metric.
            self.problem.offer(self.dual.in_model_order(self._states))
        return work

    def _smallest_patches(self, excerpt: Excerpt) -> Excerpt:
        if self.problem.certified:
            return excerpt
        entries = excerpt.entries_by(self._patch_of)
        sizes = np.sort(entries[entries > 0])
        largest = sizes[max(0, np.searchsorted(sizes.cumsum(), max(_BATCH_ENTRIES, _BATCH_SHARE * sizes.sum())) - 1)]
        return excerpt.only(entries[self._patch_of[excerpt.nodes]] <= largest)

    def _grown(self) -> Excerpt | None:
        """Take in what fails outside the core, and return the patches that are then unsolved, if any."""
        (earlier, later), graph = self.dual.ends, self.dual.graph
        added = (self._losses.nodes > self._negligible) & ~self._core
        failed = np.flatnonzero(self._losses.edges > self._negligible)
        added[self.dual.ends[:, failed[~self._core[self.dual.ends[:, failed]].all(axis=0)]]] = True
        if added.any():
            added, self._rings = self.dual.around(added, self._rings), 2 * self._rings
        self._core |= added
        self._unsolved |= added
        if not self._unsolved.any():
            return None
        if self.problem.certified:  # A proof holds one excerpt, so all patches are solved together.
            self._unsolved, self._unclosed = self._core.copy(), 0.0
        self._patch_of = patch_of = graph.components(self._core)
        edges = np.flatnonzero(self._core[earlier] & self._core[later])
        changed: Mask = np.bincount(patch_of[self._unsolved], minlength=len(added)) > 0

        def by_patch(losses: Losses) -> Floats:
            inside = np.bincount(patch_of[earlier[edges]], losses.edges[edges], len(added))
            return np.add(inside, np.bincount(patch_of[self._core], losses.nodes[self._core], len(added)), dtype=float)

        nodes = np.flatnonzero(changed[patch_of])
        live = live_labels(self.ascent, nodes, by_patch(self.ascent.losses)[patch_of[nodes]] * (1 + _SUMMING_ERROR))
        proved_loss = float(by_patch(self._losses)[~changed].sum()) * (1 - _SUMMING_ERROR) - self._unclosed
        return Excerpt(self.dual, nodes, live, self.ascent.bound - max(0.0, proved_loss))
