"""What earlier solves of a model still say about it, after edits and under other evidence."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ALLOWANCE
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Floats, Ints

_MOST_KEPT = 16  # Each is tried as a start, at the price of scoring it.
_MOST_CHANGES = 64  # Scopes. After more, a bound is seldom worth adding up.

# By scope, the most that changes have added to each entry: inf where they allowed it, and -inf where they forbade it.
Gains = Mapping[tuple[int, ...], Floats]


class Finding(NamedTuple):
    """A good assignment. Any other with these observed states scores at most `bound` plus its entries of `gains`."""

    observed: Mapping[int, int]
    states: Ints | None
    bound: float
    gains: Gains


def gain_of(old: Floats | float, new: Floats | float) -> Floats:
    """What replacing a table adds to each entry, rounded up."""
    with np.errstate(invalid="ignore"):
        gain = np.where(new == old, 0.0, new - old + ALLOWANCE * (np.abs(new) + np.abs(new - old)))
    return np.where(new == -math.inf, -math.inf, gain)


def _added(gains: Gains, later: Gains) -> Gains:
    """Where the later change allows or forbids an entry, the earlier ones no longer matter."""
    total = {**gains, **later}
    for scope in gains.keys() & later.keys():
        first, second = gains[scope], later[scope]
        with np.errstate(invalid="ignore"):
            both = first + second + ALLOWANCE * (np.abs(first) + np.abs(second))
        total[scope] = np.where(np.isinf(second), second, np.where(np.isinf(first), first, both))
    return total


def _sum_upwards(*terms: float) -> float:
    """An entry that is newly allowed voids any bound, even a proof that nothing is possible."""
    if math.inf in terms or -math.inf in terms:
        return math.inf if math.inf in terms else -math.inf
    return math.fsum(terms) + ALLOWANCE / 4 * sum(map(abs, terms))


class Findings:
    """Invariant: each finding holds for the model as it is now, without soft evidence or sets of states."""

    def __init__(self) -> None:
        self._kept: deque[Finding] = deque(maxlen=_MOST_KEPT)

    def note(self, observed: Mapping[int, int], logs: Mapping[int, Floats], states: Ints | None, bound: float) -> None:
        """The outcome of a solve with these log likelihoods."""
        gains: Gains = {(variable,): gain_of(own, 0.0) for variable, own in logs.items()}
        self._kept.appendleft(Finding(observed, states, bound, gains))

    def allow_for(self, scope: Ints, gain: Floats | None) -> None:
        """A factor has changed, by an amount that is not known if `gain` is None."""
        for place, finding in enumerate(list(self._kept)):
            if gain is None or len(finding.gains) >= _MOST_CHANGES:
                self._kept[place] = finding._replace(bound=math.inf, gains={})
            else:
                self._kept[place] = finding._replace(gains=_added(finding.gains, {tuple(scope.tolist()): gain}))

    def tell(self, tracker: Tracker, observed: Mapping[int, int], logs: Mapping[int, Floats]) -> Callable[[], Problem]:
        """Give a new solve the assignments and the best bound. The call that comes back builds what is left open."""
        for states in {f.states.tobytes(): f.states for f in self._kept if f.states is not None}.values():
            tracker.offer(tracker.conditioning.project(states))
        likelihoods: Gains = {(variable,): own for variable, own in logs.items()}
        usable = {
            place: _Applied(tracker, observed, finding.bound, _added(finding.gains, likelihoods))
            for place, finding in enumerate(self._kept)
            if finding.bound < math.inf and finding.observed.items() <= observed.items()
        }
        if not usable or tracker.offset == -math.inf:
            return lambda: tracker
        place = min(usable, key=lambda place: usable[place].bound)
        self._kept.insert(0, self._take(place))  # So that it outlasts those that are of no use.
        tracker.tighten(usable[place].bound)
        return usable[place].narrowed

    def _take(self, place: int) -> Finding:
        finding = self._kept[place]
        del self._kept[place]
        return finding


class _Applied:
    """A finding's bound and gains under the evidence of a new solve, in the terms of its tracker."""

    def __init__(self, tracker: Tracker, observed: Mapping[int, int], bound: float, gains: Gains) -> None:
        self._tracker, self._scopes = tracker, list(gains)
        self._gains = [
            gain[tuple(observed.get(variable, slice(None)) for variable in scope)] for scope, gain in gains.items()
        ]
        self._terms = [*(float(gain.max()) for gain in self._gains), bound, -tracker.offset]
        self.bound = _sum_upwards(*self._terms)

    def narrowed(self) -> Problem:
        """Without the entries that have gained too little for any assignment with them to beat the cutoff.

        Only a model whose wide tables have zeros already gets more, as others could lose the form that an engine needs.
        """
        tracker, model, cutoff = self._tracker, self._tracker.model, self._tracker.cutoff
        if not (model.is_plain and model.ranges.has_zeros and model.counts.largest_arity > 2):
            return tracker
        free, scopes, tables = tracker.conditioning.free_variables, [], []
        for place, (scope, gain) in enumerate(zip(self._scopes, self._gains, strict=True)):
            too_low = gain < -_sum_upwards(-cutoff, *self._terms[:place], *self._terms[place + 1 :])
            if (too_low & (gain > -math.inf)).any() and not too_low.all():
                scopes.append(np.searchsorted(free, np.compress(np.isin(scope, free), scope)))
                tables.append(np.where(too_low, -math.inf, 0.0))
        if not scopes:
            return tracker
        joined = FlatModel.joined(model.sizes, [model, FlatModel.of_tables(model.sizes, scopes, tables)])
        return Reduced(tracker, Unchanged(joined), cutoff)
