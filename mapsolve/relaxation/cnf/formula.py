"""Clauses and weighted literals. A literal is the number of a Boolean variable, negated for its opposite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

TRUE = 1
FALSE = -TRUE
_BATCH = 1 << 15  # Clauses that are turned into Python's integers at a time.
_MOST_UNITS = 1e300  # A greater cost counts as this, which keeps it finite.


class Formula:
    """Clauses wait here until a solver takes them. `weights` holds what each literal costs if true, in `unit`s.

    Costs are rounded down to whole units, or to the nearest if they are known to be `whole`. Those of `margin` or more
    are forbidden. With an infinite unit, all others are dropped.
    """

    def __init__(self, unit: float, margin: float = np.inf, *, whole: bool = False) -> None:
        self.unit, self._margin, self._whole = unit, margin, whole
        self.variable_count = TRUE
        self.weights: dict[int, int] = {}
        self.clauses: list[Sequence[int]] = [(TRUE,)]
        self._blocks: list[Ints] = []
        self.literal_count = self.clause_count = 0  # Of the clauses that were taken.

    def new_literal(self) -> int:
        self.variable_count += 1
        return self.variable_count

    def new_literals(self, count: int) -> Ints:
        self.variable_count += count
        return np.arange(self.variable_count - count, self.variable_count) + 1

    def implied_by(self, literals: Sequence[int]) -> int:
        """A literal that is true if any of these is."""
        if len(literals) == 1:
            return literals[0]
        result = self.new_literal()
        self.clauses += [(-literal, result) for literal in literals]
        return result

    def add_columns(self, *columns: Ints) -> None:
        """A clause per row."""
        self._blocks.append(np.column_stack(columns))

    def add_runs(self, start: Ints, literals: Ints) -> None:
        """A clause per run."""
        lengths = np.diff(start)
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            rows = literals[start[:-1][lengths == length, None] + np.arange(length)]
            self._blocks.append(rows if length else np.full((1, 1), FALSE))

    def add_implications(self, heads: Ints, owners: Ints, options: Ints) -> None:
        """Each head implies one of the options that it owns. `owners` are indices into `heads`."""
        order = np.argsort(np.append(np.arange(len(heads)), owners), kind="stable")
        self.add_runs(starts_of(np.bincount(owners, minlength=len(heads)) + 1), np.append(-heads, options)[order])

    def _in_units(self, costs: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            units = np.where(costs < self._margin, np.minimum(costs / self.unit, _MOST_UNITS), np.inf)
        return np.rint(units) if self._whole else np.floor(units)

    def _weigh(self, literals: Iterable[int], units: Floats) -> None:
        for literal, amount in zip(literals, units.tolist(), strict=True):
            if amount == np.inf:
                self.clauses.append((-literal,))
            elif amount:
                self.weights[literal] = self.weights.get(literal, 0) + int(amount)

    def charge(self, literals: Iterable[int], costs: Floats) -> None:
        """Charge for each literal that is true."""
        self._weigh(literals, self._in_units(costs))

    def charge_clauses(self, start: Ints, literals: Ints, groups: Ints, costs: Floats) -> None:
        """Charge each group for the dearest of its clauses that is false.

        A group gets a literal per level of cost, which implies the one below and weighs the difference.
        """
        units = self._in_units(costs)
        hard_start, items = gather_runs(start, np.flatnonzero(units == np.inf))
        self.add_runs(hard_start, literals[items])
        if not len(order := np.flatnonzero((units > 0) & (units < np.inf))):
            return
        order = order[np.lexsort((units[order], groups[order]))]
        groups, units = groups[order], units[order]
        new_group = np.append(True, groups[1:] != groups[:-1])
        first = np.flatnonzero(new_level := new_group | np.append(True, units[1:] != units[:-1]))
        lowest = new_group[first]
        # The only clause of a top level needs no new literal if it has only one itself.
        is_own = np.append(lowest[1:], True) & (np.diff(first, append=len(order)) == 1)
        is_own &= np.diff(start)[order[first]] == 1
        levels = -literals[start[order[first]]]
        levels[~is_own] = self.new_literals(int((~is_own).sum()))
        level_of = new_level.cumsum() - 1
        start, items = gather_runs(start, order[relaxed := ~is_own[level_of]])
        self.add_runs(start + np.arange(len(start)), np.insert(literals[items], start[1:], levels[level_of[relaxed]]))
        self.add_columns(-levels[~lowest], levels[np.flatnonzero(~lowest) - 1])
        self._weigh(levels.tolist(), units[first] - np.where(lowest, 0, np.roll(units[first], 1)))

    def take_clauses(self) -> Iterator[Iterable[Sequence[int]]]:
        """Hand over the waiting clauses in batches."""
        clauses, self.clauses = self.clauses, []
        for first in range(0, len(clauses), _BATCH):
            batch = clauses[first : first + _BATCH]
            self.clause_count += len(batch)
            self.literal_count += sum(map(len, batch))
            yield batch
        blocks, self._blocks = self._blocks, []
        for block in blocks:
            for first in range(0, len(block), _BATCH):
                rows = block[first : first + _BATCH]
                self.clause_count += len(rows)
                self.literal_count += rows.size
                yield zip(*[iter(rows.ravel().tolist())] * rows.shape[1], strict=True)
