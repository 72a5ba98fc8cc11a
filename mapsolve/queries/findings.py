"""What earlier solves of a model still say about it, after edits and under other evidence."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mapsolve.model.precision import ROUNDING
from mapsolve.model.result import Result
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Floats, Ints

_MOST_KEPT = 16  # Each is tried as a start, at the price of scoring it.


class Finding(NamedTuple):
    """A good assignment, and a bound on all that have these observed states."""

    observed: Mapping[int, int]
    states: Ints | None
    bound: float


class Findings:
    """Invariant: each finding's bound holds for the model as it is now, without soft evidence or sets of states."""

    def __init__(self) -> None:
        self._kept: deque[Finding] = deque(maxlen=_MOST_KEPT)

    def note(self, observed: Mapping[int, int], result: Result, bound: float) -> None:
        self._kept.appendleft(Finding(observed, result.states, bound))

    def allow_for(self, old: Floats | None, new: Floats) -> None:
        """A table has changed, from one that is not known if `old` is None."""
        possible = new > -math.inf
        rise = math.inf if old is None else float((new[possible] - old[possible]).max(initial=-1e300))
        noise = ROUNDING * float(np.abs(new[possible]).max(initial=0))
        for _ in range(len(self._kept)):
            finding = self._kept.pop()
            bound = math.inf if rise == math.inf else finding.bound + rise + noise
            self._kept.appendleft(finding._replace(bound=bound))

    def tell(self, tracker: Tracker, observed: Mapping[int, int], rise: float) -> None:
        """Give a new solve the assignments and the bounds. Its soft evidence adds `rise` at most."""
        for states in {f.states.tobytes(): f.states for f in self._kept if f.states is not None}.values():
            tracker.offer(tracker.conditioning.project(states))
        bounds = [finding.bound for finding in self._kept if finding.observed.items() <= observed.items()]
        if (bound := min(bounds, default=math.inf)) < math.inf and tracker.offset + rise > -math.inf:
            noise = ROUNDING * (abs(bound) + abs(tracker.offset)) / 4 if bound > -math.inf else 0.0
            tracker.tighten(bound + rise - tracker.offset + noise)
