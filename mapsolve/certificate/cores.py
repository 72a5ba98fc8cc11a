"""Bounds from learnt clauses and from cores: sets of costly literals of which some must be true."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mapsolve.certificate.layout import demand, demand_indices, demand_runs, reserve
from mapsolve.certificate.nogoods import Nogoods, pairs_within
from mapsolve.certificate.rounding import demand_finite, sum_above
from mapsolve.kernels.checking.clauses import Clauses
from mapsolve.model.certificate import CORE, COUNT, EXCLUSION, HARDENING, LEMMAS
from mapsolve.support.arrays import Floats, Ints

_TRUE = 1
_UNITS = 2**1074  # In 1. Every float is a whole number of them, so all sums here are exact.
_BYTES_PER_VARIABLE = 64


def cores_bound(form: Nogoods, weights: Floats, events: Ints, starts: Ints, items: Ints) -> float:
    """Replay events, each with a run of items and a weight."""
    demand_runs(starts, len(items), 0)
    demand(len(events) == len(starts) - 1, "each event needs a run of items")
    demand_finite(weights, len(events), "weight", 0)
    demand_indices(items, 2**31, "literal", 1 - 2**31)
    objective = _Objective(form, int(np.abs(items).max(initial=0)))
    for event, first, end, weight in zip(events.tolist(), starts.tolist(), starts[1:].tolist(), weights, strict=False):
        if event == LEMMAS:
            objective.clauses.learn(items[first:end])
        elif event == COUNT:
            demand(end - first == 5, "a count needs five numbers")
            objective.define(*items[first:end].tolist())
        elif event == HARDENING:
            objective.harden(items[first:end].tolist())
        else:
            demand(event in (CORE, EXCLUSION), "an event is of no known kind")
            objective.pay(items[first:end].tolist(), _exact(weight), event == EXCLUSION)
    if (least := objective.least_cost()) == math.inf:
        return -math.inf
    return sum_above([*form.constants, -math.nextafter(Fraction(int(min(least, _exact(1e300))), _UNITS), 0)])


def _exact(number: float) -> int:
    numerator, denominator = float(number).as_integer_ratio()
    return numerator * (_UNITS // denominator)


class _Core(NamedTuple):
    """At least `least` of the literals are true. `counts[first, end, k]` is true if k of `literals[first:end]` are."""

    literals: list[int]
    least: int
    weight: int
    counts: dict[tuple[int, int, int], int]


class _Objective:
    """Invariant: an assignment costs `hardened` or more, unless it gives the `defined` variables values that satisfy
    the clauses, whatever the others are. It then costs at least `paid`, plus the weights of its true literals.

    Variable 1 is true. Then comes one for each state, except the first of two, and one for each nogood that only costs.
    """

    def __init__(self, form: Nogoods, last_variable: int) -> None:
        is_first_of_two = np.zeros(len(form.unary), bool)
        is_first_of_two[form.state_start[:-1][form.sizes == 2]] = True
        numbers = _TRUE + np.cumsum(~is_first_of_two)
        has, soft = np.where(is_first_of_two, -numbers - 1, numbers), form.costs < np.inf
        holds = np.where(soft, numbers.max(initial=_TRUE) + soft.cumsum(), -_TRUE)
        count = int(holds.max(initial=numbers.max(initial=_TRUE)))
        reserve(form.memory, _BYTES_PER_VARIABLE * max(count, last_variable))
        self.clauses, self._given, self._defined = Clauses(max(count, last_variable)), count, set[int]()
        self._add([_TRUE], *([-literal] for literal in has[form.unary == np.inf].tolist()))
        self.clauses.add(np.insert(has, form.state_start[1:], 0))
        self.clauses.add(np.insert(-has[pairs_within(form.state_start, form.memory)], 2, 0, axis=1).ravel())
        ends = np.column_stack([holds, 0 * holds]).ravel()
        self.clauses.add(np.insert(-has[form.states], form.start[1:].repeat(2), ends))
        literals, costs = np.append(has, holds), np.append(form.unary, form.costs)
        costly = (costs > 0) & (costs < np.inf)
        self._weights = Counter(dict(zip(literals[costly].tolist(), map(_exact, costs[costly]), strict=True)))
        self._paid, self._hardened = 0, math.inf
        self._cores: list[_Core] = []

    def _add(self, *clauses: list[int]) -> None:
        self.clauses.add(np.array([literal for clause in clauses for literal in (*clause, 0)], np.int64))

    def _demand_defined(self, literals: list[int]) -> None:
        known = (0 < abs(literal) <= self._given or abs(literal) in self._defined for literal in literals)
        demand(all(known), "it names a literal that has no meaning")

    def least_cost(self) -> float:
        return min(self._hardened, math.inf if self.clauses.implies([]) else self._paid)

    def harden(self, literals: list[int]) -> None:
        """Make these literals false."""
        self._demand_defined(literals)
        self._hardened = min([self._hardened, *(self._paid + self._weights[literal] for literal in literals)])
        self._add(*([-literal] for literal in literals))

    def pay(self, literals: list[int], weight: int, all_but_one: bool) -> None:
        """One of the literals is true, or all but one. Each gives up the weight, which their counts get instead."""
        self._demand_defined(literals)
        needed = list(map(list, itertools.combinations(literals, 2))) if all_but_one else [literals]
        demand(all(map(self.clauses.implies, needed)), "a core does not follow from the clauses")
        self._add(*([] if all_but_one else needed))
        self._cores.append(_Core(literals, least := len(literals) - 1 if all_but_one else 1, weight, {}))
        self._paid += least * weight
        for literal in literals:
            self._paid -= max(0, weight - self._weights[literal])  # What it lacks.
            self._weights[literal] = max(0, self._weights[literal] - weight)

    def define(self, number: int, first: int, end: int, count: int, literal: int) -> None:
        """Let a literal of a new variable say that this many of a core's literals from `first` up to `end` are true."""
        demand(0 <= number < len(self._cores), "it counts a core that does not exist")
        core, middle = self._cores[number], (first + end) // 2
        demand(0 <= first < first + count <= end <= len(core.literals), "a count does not fit its core")
        is_new = (
            abs(literal) > self._given and abs(literal) not in self._defined and (first, end, count) not in core.counts
        )
        demand(is_new, "it defines a variable or a count twice")

        def reached(first: int, end: int, count: int) -> int:
            """0 if no literal says so."""
            is_single = end - first == count == 1
            return (
                _TRUE if not count else core.literals[first] if is_single else core.counts.get((first, end, count), 0)
            )

        halves = ((reached(first, middle, part), reached(middle, end, count - part)) for part in range(count + 1))
        self._add(*([-left, -right, literal] for left, right in halves if left and right))
        if count == end - first:
            self._add([*(-own for own in core.literals[first:end]), literal])
        core.counts[first, end, count] = literal
        self._defined.add(abs(literal))
        if end - first == len(core.literals) and count > core.least:
            self._weights[literal] = core.weight
