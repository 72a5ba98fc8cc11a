"""Settling a gap that is all rounding, as where large costs must be paid beside small ones."""

from __future__ import annotations

import math
import operator
import time
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from mapsolve.elimination.buckets import Elimination, StoppedError
from mapsolve.engines.viability import viable_states
from mapsolve.kernels.base import Stop
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import EXACT_WHOLES, ROUNDING, in_steps, magnitude_at
from mapsolve.model.result import Progress, Result
from mapsolve.presolve.levels import Levels
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import within_limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.shrinking import cheap_plan
from mapsolve.support.arrays import Floats, Ints, Mask, starts_of
from mapsolve.support.errors import LimitError

# Whole steps are always settled. Other values get solves for this many entries in all, and a few at least.
_ENTRIES_TO_TRY, _ENTRIES_PER_SOLVE, _LEAST_SOLVES = 2e7, 20_000, 3


def settle_exactly(
    tracker: Tracker, rough: Result, solve: Callable[[Tracker], None], on_progress: Callable[[Progress], object] | None
) -> Result:
    """Finish the work of a tracker whose result is `rough`, with further solves."""
    try:
        search = _Search(tracker, solve)
    except LimitError:  # Factors with structure that are too large as tables.
        return rough
    try:
        search.run()
    except StoppedError as error:
        tracker.stopped_by = error.args[0]
    except KeyboardInterrupt:
        tracker.stopped_by = "interrupt"
    else:
        tracker.stopped_by = "precision" if search.rests_on_rounded_costs() else None
    states = tracker.conditioning.project(search.decomposition.undo(search.states))
    result = tracker.answer(rough.method, states, rough.upper_bound, tracker.stopped_by is None)
    if on_progress:
        on_progress(Progress(result.seconds, result.log_value, result.upper_bound))
    return result


def _exact_sum(values: Floats) -> Fraction:
    distinct, counts = np.unique(values, return_counts=True)
    return sum(map(operator.mul, map(Fraction, distinct.tolist()), counts.tolist()), Fraction())


class _Search:
    """Depth-first search, in which a node is a set of live states and is solved in floating point.

    Each decision moves large costs into a constant, which is kept exactly, until a node's own values are small enough.
    Invariant: `value` is the exact value of `states`, or the floor, and whatever beats it lies in a node that is open.
    Values leave out the model's constant, and count whole steps if there are any.
    """

    def __init__(self, tracker: Tracker, solve: Callable[[Tracker], None]) -> None:
        assert tracker.states is not None
        self.tracker, self.solve = tracker, solve
        self.decomposition = Decomposition(tracker.original, tracker.limits.memory)
        original, decimals, floor = self.decomposition.model, tracker.precision.decimals, tracker.graph.floor
        self.whole = decimals is not None
        self.model = original.with_values(in_steps(original.values, decimals or 0), 0.0)
        self.states = self.decomposition.project(tracker.conditioning.undo(tracker.states))
        self.value = _exact_sum(self.model.selected(self.states))
        if floor > -math.inf:
            constant = _exact_sum(in_steps(np.array([original.constant]), decimals or 0))
            self.value = max(
                self.value, Fraction(tracker.precision.last_step(floor) if self.whole else floor) - constant
            )

    def _offer(self, states: Ints) -> None:
        if (selected := self.model.selected(states)).min() > -math.inf and (value := _exact_sum(selected)) > self.value:
            self.states, self.value = states, value

    def rests_on_rounded_costs(self) -> bool:
        """Whether a cost file's entries that no double holds could matter."""
        least, greatest, _ = self.model.ranges
        rounded = self.whole and max(-least.min(), greatest.max()) >= EXACT_WHOLES
        return bool(rounded and self.tracker.graph.objective_sign and abs(self.value) > EXACT_WHOLES)

    def run(self) -> None:
        """Raises `StoppedError` with the reason if it cannot end."""
        solves_left = max(_LEAST_SOLVES, _ENTRIES_TO_TRY / (_ENTRIES_PER_SOLVE + self.model.entry_count))
        observed = np.delete(np.arange(self.tracker.original.variable_count), self.tracker.conditioning.free_variables)
        nodes = [fixing(self.model, observed, self.states[observed])]
        while nodes:
            solves_left -= not self.whole
            if solves_left < 0 or time.monotonic() > self.tracker.limits.deadline:
                raise StoppedError("precision" if solves_left < 0 else "time_limit")
            nodes += self._expand(nodes.pop())

    def _limits(self) -> Limits:
        return replace(self.tracker.limits, stop=Stop())

    def _ceiling(self, part: Restriction, states: Ints) -> Fraction:
        """The sum of the node's maxima, given one of its assignments."""
        free_slots = starts_of(np.isin(self.model.scope_vars, part.free_variables).astype(np.int64))
        settled = self.model.selected(states)[np.diff(free_slots[self.model.scope_start]) == 0]
        return _exact_sum(np.append(settled, part.model.ranges.greatest[part.model.table_of]))

    def _expand(self, live: Mask) -> list[Mask]:
        """Solve a node, or return its children."""
        part = Restriction(self.model, live)
        if part.model.ceiling == -math.inf:
            return []
        self._offer(states := part.undo(np.zeros(part.model.variable_count, np.int64)))
        if (drop := self.value - self._ceiling(part, states)) >= 0:
            return []
        levels = Levels(part.model, -float(drop) * (1 + ROUNDING))
        model, floor = levels.model, levels.convert(drop)
        if self.whole and -floor <= EXACT_WHOLES and (plan := cheap_plan(model, self._limits())):
            self._offer(part.undo(Elimination(plan).undo(np.empty(0, np.int64))))  # Exact, as its sums are whole.
            return []
        graph = FactorGraph.from_flat(model)
        graph.floor = floor - ROUNDING * magnitude_at(model, floor)
        self.solve(node := Tracker(graph, {}, self._limits()))
        if node.states is not None:
            self._offer(part.undo(node.states))
        if (reason := node.result("auto").stopped_by) == "precision":
            return self._children(live, part, node)
        if reason:
            raise StoppedError(reason)
        return []

    def _children(self, live: Mask, part: Restriction, node: Tracker) -> list[Mask]:
        """Drop the states that are clearly worse, and branch on the variable with the largest costs."""
        assert node.states is not None
        model, limits = node.model, self._limits()
        cutoff = node.value - 2 * ROUNDING * magnitude_at(model, node.value)
        if (viable := within_limits(lambda: viable_states(model, cutoff, limits), limits)) is None:
            return []
        places = part.places()
        live[places] = viable
        undecided = np.add.reduceat(viable, model.state_start[:-1], dtype=np.int64) > 1
        spreads = np.repeat((model.ranges.greatest - model.ranges.least)[model.table_of], model.arities)
        variable = np.where(undecided, np.bincount(model.scope_vars, spreads, len(undecided)), -1).argmax()
        own = places[model.state_start[variable] : model.state_start[variable + 1]]
        chosen = own[node.states[variable]]
        if not (undecided[variable] and live[chosen]):
            return [live]
        without = live.copy()
        without[chosen] = live[own] = False
        live[chosen] = True
        return [without, live]
