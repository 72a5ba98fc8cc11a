"""A solve's model before its evidence, which keeps its shape from one solve to the next."""

from __future__ import annotations

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ROUNDING
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.runtime.problem import Problem
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Ints


class Whole(Problem):
    """Only the assignments in which the variables `held` have `held_states` count, and its bound covers only those.

    It starts without the tracker's bound, so that an engine sees its own progress.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._merging = Restriction(tracker.original, all_live(tracker.original), nest=True)
        super().__init__(self._merging.model, tracker.limits)
        observed = np.ones(tracker.original.variable_count, bool)
        observed[tracker.conditioning.free_variables] = False
        self.held = np.flatnonzero(observed[self._merging.free_variables])
        self.held_states = self._from_tracker(np.zeros(tracker.model.variable_count, np.int64))[self.held]
        if tracker.states is not None:
            self.offer(self._from_tracker(tracker.states))

    def _from_tracker(self, states: Ints) -> Ints:
        return self._merging.project(self.tracker.conditioning.undo(states))

    @property
    def is_precise(self) -> bool:
        """Whether the tolerance survives the constants that the tracker has set aside."""
        magnitude = self.model.totals.heights + abs(self.model.constant) + abs(self.tracker.offset)
        return ROUNDING * magnitude < self.slack

    @property
    def slack(self) -> float:
        return self.tracker.slack

    @property
    def cutoff(self) -> float:
        return self.tracker.cutoff + self.tracker.offset

    @property
    def finished(self) -> bool:
        return self.solved or self.tracker.finished

    def offer(self, states: Ints) -> bool:
        states = states.copy()
        states[self.held] = self.held_states
        return super().offer(states)

    def _improved(self, states: Ints) -> None:
        self.tracker.offer(self.tracker.conditioning.project(self._merging.undo(states)))

    def _tightened(self) -> None:
        self.tracker.tighten(self.bound - self.tracker.offset)


def pair_names(model: FlatModel, first: Ints, second: Ints) -> Ints:
    """A number for each ordered pair of variables, which stays the same when factors are removed."""
    return first * model.variable_count + second


def places_among(known: Ints, wanted: Ints) -> Ints | None:
    """Where each of the wanted names lies among the known ones; None if any is not there."""
    if np.array_equal(known, wanted):
        return np.arange(len(known))
    if not np.isin(wanted, known).all():
        return None
    order = np.argsort(known)
    places: Ints = order[np.searchsorted(known, wanted, sorter=order)]
    return places
