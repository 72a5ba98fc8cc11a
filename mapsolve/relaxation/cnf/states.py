"""Literals for the states of variables, and for ranges of them."""

from __future__ import annotations

import itertools

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.cnf.formula import FALSE, TRUE, Formula
from mapsolve.relaxation.nogoods import Nogoods
from mapsolve.support.arrays import Ints, gather_runs, starts_of

MOST_PAIRWISE = 8  # Up to here "at most one" is a clause per pair, which is hardly longer and needs no helpers.


class StateLiterals:
    """`has[s]` is true if its variable has state `s`, and `at_least[s]` if it has that or a later one.

    States are numbered through all variables. Two states share one Boolean variable. `at_least` is kept only for the
    variables with many states, where it also allows one state only.
    """

    def __init__(self, formula: Formula, model: FlatModel) -> None:
        sizes, self._starts, self._sizes = model.sizes, model.state_start[:-1], model.sizes
        own = np.ones(model.state_start[-1], bool)
        own[self._starts[sizes == 2]] = False
        self.has = np.zeros(len(own), np.int64)
        self.has[own] = formula.new_literals(int(own.sum()))
        self.has[~own] = -self.has[np.flatnonzero(~own) + 1]
        self.end = formula.variable_count
        self.at_least = np.zeros(len(own), np.int64)
        if len(others := np.flatnonzero(sizes != 2)):
            start, states = gather_runs(model.state_start, others)
            formula.add_runs(start, self.has[states])
            ordered = sizes > MOST_PAIRWISE
            self._add_ladders(formula, self._starts[ordered], sizes[ordered])
            for size in (3 + np.flatnonzero(np.bincount(sizes[~ordered])[3:])).tolist():
                pairs = np.array(list(itertools.combinations(range(size), 2)))
                states = self._starts[sizes == size, None, None] + pairs
                formula.add_columns(-self.has[states.reshape(-1, 2)])

    def _add_ladders(self, formula: Formula, starts: Ints, sizes: Ints) -> None:
        has, at_least, ends = self.has, self.at_least, starts_of(sizes - 2)
        inner = np.repeat(starts + 1 - ends[:-1], sizes - 2) + np.arange(ends[-1])
        at_least[inner[inner > np.repeat(starts + 1, sizes - 2)]] = formula.new_literals(int((sizes - 3).sum()))
        at_least[starts], at_least[starts + 1] = TRUE, -has[starts]
        at_least[starts + sizes - 1] = has[starts + sizes - 1]
        formula.add_columns(-at_least[inner + 1], at_least[inner])
        formula.add_columns(-has[inner], at_least[inner])
        formula.add_columns(-has[inner], -at_least[inner + 1])
        formula.add_columns(has[inner], -at_least[inner], at_least[inner + 1])

    def of_variable(self, variable: int) -> Ints:
        return self.has[self._starts[variable] : self._starts[variable] + self._sizes[variable]]

    def clauses(self, nogoods: Nogoods) -> tuple[Ints, Ints]:
        """For each nogood, a run of literals of which one is true unless it holds."""
        first = self._starts[nogoods.variables] + nogoods.first
        if not len(wide := np.flatnonzero(nogoods.first < nogoods.last)):
            return nogoods.start, -self.has[first]
        # A range is escaped by its two ends on a ladder, and otherwise by each of the other states.
        starts, sizes = self._starts[nogoods.variables[wide], None], self._sizes[nogoods.variables[wide], None]
        low, high, states = nogoods.first[wide, None], nogoods.last[wide, None] + 1, np.arange(MOST_PAIRWISE)
        outside = ((states < low) | (states >= high)) & (states < sizes) & (sizes <= MOST_PAIRWISE)
        ways = np.where(outside, self.has.take(starts + states, mode="clip"), FALSE)
        above = np.where(high < sizes, self.at_least.take(starts + high, mode="clip"), FALSE)
        ways[:, :2] = np.where(sizes > MOST_PAIRWISE, np.hstack([-self.at_least[starts + low], above]), ways[:, :2])
        counts = np.ones(len(first), np.int64)
        counts[wide] = (ways != FALSE).sum(axis=1)
        literals, is_range = np.repeat(-self.has[first], counts), np.repeat(nogoods.first < nogoods.last, counts)
        literals[is_range] = ways[ways != FALSE]
        return starts_of(counts)[nogoods.start], literals

    def decode(self, values: list[int]) -> Ints:
        """The states, from the true literal of each Boolean variable in turn."""
        true = np.fromiter(values, np.int64, self.end)
        states: Ints = np.flatnonzero(true[np.abs(self.has) - 1] == self.has) - self._starts
        return states
