"""Bounds from cores, by OLL (Morgado, Dodaro and Marques-Silva, CP 2014). docs/logic.md describes the method."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

from mapsolve.engines.logic.exclusions import Exclusions
from mapsolve.engines.logic.sat import Sat
from mapsolve.model.certificate import CORE, COUNT, EXCLUSION, HARDENING
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.cnf.sums import Totalizer
from mapsolve.runtime.problem import Problem, Steps

_STRATUM = 2  # The ratio of the weights that join the assumptions together.
_SHRINKING_CONFLICTS, _EXHAUSTING_CONFLICTS = 100, 200  # Per call.
_SHRINKING_PART = 0.7  # Of all work, at most.
_SHRINKING_PATIENCE = 1e6  # Work since a core last shrank, on top of what finding it took.
_PER_WISH = 100  # Work of a pass over the wishes in Python.


class _Counter(NamedTuple):
    """Of the false wishes of the core with this number, each of which costs the weight."""

    sum: Totalizer
    weight: int
    core: int


class CoreSearch:
    """A wish is a literal that costs its weight if false, and a core is a set of wishes that cannot all hold.

    Invariant: for every assignment that scores above `sat.discarded`, some solution costs no more than it does.
    A solution costs `paid`, the weights of its false wishes, and those of wishes that are yet to be made.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.sat = problem, Sat(problem, costs=True)
        self.formula, self._log = self.sat.formula, self.sat.log
        self.wishes: dict[int, int] = {}
        self.paid = 0
        self._counters: dict[int, tuple[_Counter, int]] = {}  # Wishes that a count stays below a number.
        self._unrelaxed: list[tuple[list[int], int, int]] = []  # Each core with its weight and its number.
        self._core_count = 0
        self._exclusions = Exclusions(self.sat)
        self._hardened_at = math.inf
        self._shrinking_work = 0.0

    @property
    def bound(self) -> float:
        constant, cost = self.sat.encoding.constant, self.paid * self.formula.unit
        return constant - cost + ALLOWANCE * (abs(constant) + cost)

    def run(self) -> Steps:
        sat = self.sat
        yield from sat.start()
        if sat.encoding.constant == -math.inf:
            self._report(sat.discarded)
            return
        self.wishes = {-literal: weight for literal, weight in self.formula.weights.items()}
        self._pay(0)
        sat.prefer(list(self.wishes))
        threshold = math.inf
        while (yield from self._satisfy_wishes(threshold)):
            solution = sat.offer_solution()
            if self._unrelaxed:
                yield from self._relax()
                continue
            if not (missed := [wish for wish in self.wishes if solution[abs(wish) - 1] != wish]):
                return
            self._harden()
            threshold = min(threshold, max(self.wishes.get(wish, 0) for wish in missed) / _STRATUM or threshold)
            yield from self._merge_exclusive(threshold)
        self._report(sat.discarded)

    def _satisfy_wishes(self, threshold: float) -> Generator[float, None, bool]:
        """A solution with all wishes of this weight or more, once the cores among them have been split off.

        Counting is put off until then, as cores without counters are easier to find (Berg and Järvisalo, CP 2017).
        """
        self._harden()
        sat, wishes = self.sat, self.wishes
        heavy = [wish for wish, weight in wishes.items() if weight >= threshold]
        assumptions = dict.fromkeys(sorted(heavy, key=wishes.__getitem__, reverse=True))
        before = sat.work = sat.work + _PER_WISH * len(wishes)
        while (answer := (yield from sat.solve(list(assumptions)))).core:
            if not (core := (yield from self._shrunk(answer.core, _SHRINKING_PATIENCE + sat.work - before))):
                return False
            self._split(core)
            for wish in core:
                if wishes.get(wish, 0) < threshold:
                    del assumptions[wish]
            before = sat.work
        return answer.satisfied

    def _pay(self, weight: int) -> None:
        self.paid += weight
        self._report(max(self.sat.discarded, self.bound))

    def _report(self, bound: float) -> None:
        self.problem.tighten(bound, self._log.so_far() if self._log else None)

    def _harden(self) -> None:
        """Make a clause of each wish that no better assignment can afford to miss."""
        cutoff = self.problem.cutoff
        if (gap := (self.bound - cutoff) / self.formula.unit) < self._hardened_at:
            self._hardened_at, self.sat.discarded = gap, max(self.sat.discarded, cutoff)
            dear = [wish for wish, weight in self.wishes.items() if weight >= gap]
            if self._log:
                self._log.note(HARDENING, [-wish for wish in dear])
            for wish in dear:
                self.formula.clauses.append((wish,))
                del self.wishes[wish]

    def _shrunk(self, core: list[int], patience: float) -> Generator[float, None, list[int]]:
        """Try the core without each of its wishes, the lightest first."""
        sat, before = self.sat, self.sat.work
        untested, needed = sorted(core, key=self.wishes.__getitem__, reverse=True), list[int]()
        until, end = before + patience, (before - self._shrinking_work) / (1 - _SHRINKING_PART)
        while untested and len(untested) + len(needed) > 1 and sat.work < min(until, end):
            wish = untested.pop()
            if (smaller := (yield from sat.solve(needed + untested, _SHRINKING_CONFLICTS, until)).core) is None:
                needed.append(wish)
            else:
                kept, until = set(smaller).__contains__, sat.work + patience
                untested, needed = list(filter(kept, untested)), list(filter(kept, needed))
        self._shrinking_work += sat.work - before
        return needed + untested

    def _take_least(self, wishes: list[int]) -> int:
        """Lower the weights of these wishes by their least, and return that."""
        weight = min(map(self.wishes.__getitem__, wishes))
        for wish in wishes:
            self.wishes[wish] -= weight
            if not self.wishes[wish]:
                del self.wishes[wish]
        return weight

    def _charge(self, event: int, wishes: list[int], weight: int) -> int:
        """Pay for one false wish of a core, or for all but one of an exclusion. Returns the number of that."""
        if self._log:
            self._log.note(event, [-wish for wish in wishes], weight)
        self._pay(weight * (len(wishes) - 1 if event == EXCLUSION else 1))
        self._core_count += 1
        return self._core_count - 1

    def _split(self, core: list[int]) -> None:
        weight = self._take_least(core)
        self.formula.clauses.append([-wish for wish in core])
        self._unrelaxed.append((core, weight, self._charge(CORE, core, weight)))

    def _reaches(self, counter: _Counter, count: int) -> int:
        literal = counter.sum.reaches(count, self.formula)
        if self._log:
            self._log.note_counts(counter.core, counter.sum)
        return literal

    def _wish_below(self, counter: _Counter, count: int) -> None:
        if count <= counter.sum.sums[-1]:
            wish = -self._reaches(counter, count)
            self.wishes[wish] = counter.weight
            self._counters[wish] = counter, count

    def _relax(self) -> Steps:
        """One false wish of each core is paid for. Wish that there be no more, or pay for those that are certain."""
        unrelaxed, self._unrelaxed = self._unrelaxed, []
        for core, weight, number in unrelaxed:
            for wish in core:
                if wish in self._counters:
                    counter, count = self._counters.pop(wish)
                    self._wish_below(counter, count + 1)
            counter, count = _Counter(Totalizer.counting([-wish for wish in core]), weight, number), 2
            while count <= len(core):
                reached = self._reaches(counter, count)
                if (yield from self.sat.solve([-reached], _EXHAUSTING_CONFLICTS)).core is None:
                    break
                self.formula.clauses.append((reached,))
                self._charge(CORE, [-reached], weight)
                count += 1
            self._wish_below(counter, count)

    def _merge_exclusive(self, threshold: float) -> Steps:
        """Of wishes that exclude each other, pay for all but one, and wish for any of them."""
        heavy = [wish for wish, weight in self.wishes.items() if weight >= threshold and wish not in self._counters]
        for wish in (yield from self._exclusions.probe(heavy)):
            self._split([wish])
        for clique in self._exclusions.cliques(lambda wish: self.wishes.get(wish, 0) >= threshold):
            weight, any_of_them = self._take_least(clique), self.formula.new_literal()
            self.formula.clauses.append((-any_of_them, *clique))
            self.wishes[any_of_them] = weight
            number = self._charge(EXCLUSION, clique, weight)
            if self._log:
                self._log.note(COUNT, (number, 0, len(clique), len(clique), -any_of_them))
            yield from self.sat.pause()
