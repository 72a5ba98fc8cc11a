"""The constraints of cost files, as factors with structure. Variables and states are indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mapsolve.model.flat import AUTOMATON, LINEAR, TABLE, FlatModel
from mapsolve.model.kinds.automaton import Automaton, closed, require_transitions
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.limits import require_entries
from mapsolve.model.precision import EXACT_WHOLES, as_wholes
from mapsolve.support.arrays import Floats, Ints, places_in_runs, starts_of
from mapsolve.support.errors import InputError

LARGEST_SUM = EXACT_WHOLES / 2  # Of a constraint's weights, and of its ends, so that their differences are exact.
TOO_HEAVY = "its weights or bounds pass 2^52, from where their sums would be rounded"
# What a sum loses, in multiples of the constraint's cost, by how far it lies outside the range.
_MEASURES: dict[str, Callable[[Floats], Floats]] = {
    "lin": lambda gaps: gaps,
    "quad": np.square,
    "hard": np.sign,
    "within": lambda gaps: 1 - np.sign(gaps),
}


def charges(counts: Floats, loss: float) -> Floats:
    """The log values of so many violations."""
    (steps,), scale = as_wholes(np.array([-loss]))
    values: Floats = np.multiply(counts, steps, where=counts > 0, out=np.zeros(counts.shape)) / scale
    return values


class Constraints:
    """Factors in the making. A violation that loses `hopeless` or more is in no solution, so it may be forbidden."""

    def __init__(self, sizes: Ints, hopeless: float = math.inf) -> None:
        self.sizes, self.hopeless = sizes, hopeless
        self._scopes: list[Ints] = []
        self._table_of: list[int] = []
        self._blocks: list[Floats] = []
        self._kinds: list[int] = []
        self._entries = 0.0

    def model(self) -> FlatModel:
        model = FlatModel.of_tables(self.sizes, self._scopes, self._blocks, np.array(self._kinds, np.int64))
        return model.replace(table_of=np.array(self._table_of, np.int64))

    def reserve(self, entries: float) -> None:
        """Call this before making arrays whose size a short file can dictate."""
        self._entries += entries
        require_entries(self._entries)

    def states(self, scope: Ints, uses: int = 1) -> Ints:
        """The states of a scope's variables, end to end. Room is reserved for so many arrays of that length."""
        self.reserve(float(self.sizes[scope].sum()) * uses)
        return places_in_runs(self.sizes[scope])

    def add(self, kind: int, block: Floats, *scopes: Ints) -> None:
        self._scopes += scopes
        self._table_of += [len(self._blocks)] * len(scopes)
        self._blocks.append(block)
        self._kinds.append(kind)

    def add_constant(self, value: float) -> None:
        self.add(TABLE, np.array([value]), np.empty(0, np.int64))

    def add_automaton(self, scope: Ints, automaton: Automaton, scale: float = 1.0) -> None:
        """Its log values are divided by `scale`."""
        block = automaton.divided(scale).block()
        self.reserve(len(block))
        self.add(AUTOMATON, block, scope)

    def limit_sum(
        self, scope: Ints, weights: Floats, low: float, high: float, loss: float = math.inf, measure: str = "lin"
    ) -> None:
        """Keep a sum of whole weights, one per state of each variable, in a range, or lose by a measure."""
        sizes = self.sizes[scope]
        starts = starts_of(sizes)[:-1]
        least, most = np.minimum.reduceat(weights, starts), np.maximum.reduceat(weights, starts)
        reach = (most.clip(0) - least.clip(max=0)).sum()
        if any(LARGEST_SUM < abs(number) < math.inf for number in (reach, low, high)):
            raise InputError(TOO_HEAVY)
        counts = least < most
        weights = (weights - np.repeat(least, sizes))[np.repeat(counts, sizes)].astype(float)
        scope, low, high = scope[counts], low - float(least.sum()), high - float(least.sum())
        if not loss or (measure != "within" and low <= 0 and (most - least).sum() <= high):
            return

        def values_of(sums: Floats) -> Floats:
            return charges(_MEASURES[measure](np.abs(sums - sums.clip(low, high))), loss)

        if not len(scope):
            self.add_constant(values_of(np.zeros(1))[0])
        elif measure == "lin" or (loss == math.inf and measure != "within"):
            self.add(LINEAR, Linear(weights, low, high, loss, 1.0).block(), scope)
        else:
            own = np.split(weights, sizes[counts].cumsum()[:-1])
            layers, sums = _partial_sums(own, low, high, math.inf if measure == "quad" else 1.0)
            self.add_automaton(scope, Automaton([*layers[:-1], closed(layers[-1], values_of(sums))]))


def _partial_sums(weights: Sequence[Floats], low: float, high: float, widest_gap: float) -> tuple[list[Floats], Floats]:
    """Layers whose nodes are the sums so far, and the last ones' sums. Weights are 0 or more.

    Sums that are sure to end within the range are one node, and so are those that will miss by the widest gap or more.
    """
    low, rest = max(low, min(0.0, high)), sum(own.max() for own in weights)
    sums, count = np.zeros(1), 0
    layers: list[Floats] = []
    for own in weights:
        require_transitions(count := count + sums.size * own.size)
        rest -= own.max()
        reached = (sums[:, None] + own).clip(low - rest - widest_gap, high + widest_gap)
        reached[(low <= reached) & (reached <= high - rest)] = low
        sums, targets = np.unique(reached, return_inverse=True)
        layers.append(np.stack([targets.reshape(reached.shape), np.zeros(reached.shape)], axis=-1))
    return layers, sums
