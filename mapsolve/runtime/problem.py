"""What engines report to: a model with its best assignment and its bound, linked to the model it was reduced from."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mapsolve.kernels.base import Stop
from mapsolve.model.certificate import Proof, chained
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.statistics import Statistics
from mapsolve.presolve.restriction import Reduction
from mapsolve.runtime.tuning import Tuning, current_tuning
from mapsolve.support.arrays import Ints

# An engine that shares the processor is a generator. It does a slice of work, then yields how much, in units of
# about a nanosecond. The units are counted and not timed, so that runs repeat.
Steps = Iterator[float]


class Pause(float):
    """Yielded in place of work: the engine has nothing to do until the others have done this much."""


@dataclass
class Limits:
    """What all engines of one solve share. `deadline` is on the clock of `time.monotonic`.

    From `pause_at` on, a scheduler starts no more slices, and leaves in `unfinished` the call that goes on.
    During such a pause, a cluster may exchange nodes with the `searches`, each of which is an `OpenSearch`.
    """

    deadline: float = math.inf
    threads: int = 1
    seed: int = 0
    memory: MemoryLimit = field(default_factory=MemoryLimit)
    stop: Stop = field(default_factory=Stop)
    lock: threading.RLock = field(default_factory=threading.RLock)
    tuning: Tuning = field(default_factory=current_tuning)
    statistics: Statistics = field(default_factory=Statistics)
    pause_at: float = math.inf
    unfinished: Callable[[], None] | None = None
    searches: list[Any] = field(default_factory=list)


class Problem:
    """Invariant: `value` is the score of `states`, and no assignment of `model` scores above `bound`.

    Assignments that score `cutoff` or less are of no interest, so engines may discard them, as long as the bounds
    that they report still cover them.

    A problem that is `certified` takes only bounds that come with a proof, and keeps that of its own.
    """

    def __init__(self, model: FlatModel, limits: Limits) -> None:
        self.model, self.limits, self.tuning = model, limits, limits.tuning
        self.states: Ints | None = None
        self.value = -math.inf
        self.bound = math.inf
        self.suggestion: Ints | None = None
        self.certified = False
        self.proof: Proof | None = None

    @property
    def slack(self) -> float:
        """The least improvement that is worth looking for."""
        raise NotImplementedError

    @property
    def cutoff(self) -> float:
        raise NotImplementedError

    def _improved(self, states: Ints) -> None:
        """Pass a better assignment on, if anyone else has a use for it."""

    def _tightened(self) -> None:
        """The same for a bound."""

    @property
    def solved(self) -> bool:
        return self.bound <= self.cutoff

    @property
    def finished(self) -> bool:
        return self.limits.stop.raised or self.solved

    @property
    def margin(self) -> float:
        """How far the bound has yet to fall."""
        return self.bound - self.cutoff if self.bound > -math.inf else 0.0

    def best_states(self) -> Ints | None:
        """The best assignment known here, after a look at those found elsewhere."""
        return self.states

    def offer(self, states: Ints) -> bool:
        """Score an assignment, keep a copy if it is the best so far, and say whether it was."""
        value = self.model.score(states)
        with self.limits.lock:
            if not value > self.value:
                return False
            self.states, self.value = states.copy(), value
            self._improved(self.states)
        return True

    def suggest(self, states: Ints) -> None:
        """Leave an assignment that, even if it is not the best, may hold parts that local search can use."""
        self.suggestion = states

    def tighten(self, bound: float, proof: Proof | None = None) -> None:
        with self.limits.lock:
            if bound < self.bound and (proof or not self.certified):
                self.bound, self.proof = bound, proof if self.certified else None
                self._tightened()


class Reduced(Problem):
    """A reduction of another problem. `discarded` bounds the assignments that it lost without keeping an equal.

    The `proof` that it is given has the steps from the parent's model to its own, and leaves that branch open.
    """

    def __init__(
        self, parent: Problem, reduction: Reduction, discarded: float = -math.inf, proof: Proof | None = None
    ) -> None:
        super().__init__(reduction.model, parent.limits)
        self.parent, self.reduction, self.discarded = parent, reduction, discarded
        self.bound, self.certified = parent.bound, parent.certified and proof is not None
        self._opening = proof if self.certified else None
        self._inherited: Ints | None = None

    @property
    def finished(self) -> bool:
        return self.solved or self.parent.finished

    def suggest(self, states: Ints) -> None:
        self.suggestion = states
        self.parent.suggest(self.reduction.undo(states))

    def best_states(self) -> Ints | None:
        states = self.parent.best_states()
        if states is not None and states is not self._inherited and self.parent.value > self.value:
            self._inherited = states
            self.offer(self.reduction.project(states))
        return self.states

    @property
    def slack(self) -> float:
        return self.parent.slack

    @property
    def cutoff(self) -> float:
        return self.parent.cutoff

    def _improved(self, states: Ints) -> None:
        if self.value > self.parent.value:
            self.parent.offer(self.reduction.undo(states))

    def _tightened(self) -> None:
        self.parent.tighten(max(self.bound, self.discarded), chained(self._opening, self.proof))
