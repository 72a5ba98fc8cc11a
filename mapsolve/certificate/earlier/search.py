"""A search that the checker repeats: it lists every partial assignment that mini-buckets leave within a margin.

Every number here is 0 or less, and so is each exact result, which rounding therefore changes by a share of 2^-53 at
most. So one allowance at the end, for all operations on tables together, covers the total of any assignment.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Mapping

import numpy as np

from mapsolve.certificate.earlier.clusters import Table, summed
from mapsolve.certificate.earlier.layout import reserve
from mapsolve.certificate.earlier.tables import Tables
from mapsolve.certificate.layout import demand, demand_indices
from mapsolve.certificate.rounding import allowance
from mapsolve.support.arrays import Floats, Ints

_BATCH = 32768  # Partial assignments that are scored at once.


class MiniBuckets:
    """Invariant: up to rounding, an assignment's total in the tables is at most `top` plus its residuals.

    `residuals[rank]` holds tables whose first variable has that rank, and whose entries are 0 or less.
    """

    def __init__(self, tables: Tables, order: Ints, groups: Ints) -> None:
        layout, self.memory = tables.layout, tables.layout.memory
        taken = tables.in_buckets(order)[1]
        demand_indices(groups, len(groups) - layout.count, "group")
        demand(len(groups) >= layout.count, "it needs a group for each table")
        self.sizes: list[int] = layout.sizes[order].tolist()
        self.residuals: list[list[Table]] = [[] for _ in order]
        self.top, self.operations, self.held = 0.0, 0, 0
        buckets: list[dict[int, list[Table]]] = [{} for _ in order]
        for number, table in taken.items():
            buckets[table.scope[0]].setdefault(groups[number], []).append(table)
        for bucket, residuals in zip(buckets, self.residuals, strict=True):
            for group in sorted(bucket):
                residuals.append(summed(bucket[group], self.memory, 2 * self.held))
                self.held += residuals[-1].entries.size
                self.operations += len(bucket[group]) + 3 * len(bucket) + 2
            for pair in itertools.combinations(residuals, 2):
                _balance(*pair)
            for group, residual in zip(sorted(bucket), residuals, strict=True):
                message = _take_maximum(residual, residual.scope[1:])
                if message.scope and message.scope[0] < len(order):
                    buckets[message.scope[0]].setdefault(groups[layout.count + group], []).append(message)
                else:
                    self.top += float(message.entries.max())
            bucket.clear()

    def search(self, numbers: Floats, sequence: Ints, budget: Ints) -> float:
        """A bound on the tables' total, from giving states to the variables of these ranks in turn."""
        demand(len(numbers) == len(budget) == 1 and numbers[0] >= 0, "it needs one budget, and one margin of 0 or more")
        demand_indices(sequence, len(self.sizes), "rank")
        margin, share = float(numbers[0]), allowance(self.operations)
        best = self._best_above(-margin * (1 + 2 * share), self._levels(sequence.tolist()), int(budget[0]))
        return max(-margin, best * (1 - share))

    def _levels(self, sequence: list[int]) -> list[Level]:
        """A variable holds a column of the rows for as long as a later level needs its state."""
        last_use = {other: rank for rank in sequence for scope, _ in self.residuals[rank] for other in scope}
        demand(len(set(sequence)) == len(sequence), "it gives a variable two turns")
        columns: dict[int, int] = {}
        levels = []
        for rank in sequence:
            columns[rank] = min(set(range(len(columns) + 1)).difference(columns.values()))
            levels.append(Level(rank, self.sizes[rank], self.residuals[rank], columns))
            columns = {other: column for other, column in columns.items() if last_use.get(other, rank) != rank}
        return levels

    def _best_above(self, floor: float, levels: list[Level], budget: int) -> float:
        """The best total of a row that stays above the floor through all levels. Rows wait until they fill a batch."""
        if not levels:
            return self.top
        width, kind = max(level.width for level in levels), np.min_scalar_type(max(self.sizes) - 1)
        batch_size, row_bytes = _BATCH, 4 * len(levels) * (width * kind.itemsize + 8)
        while batch_size > 1 and not self.memory.allows(8 * self.held + batch_size * row_bytes):
            batch_size //= 2
        batches = np.array([max(1, batch_size // level.size) for level in levels])
        capacities = batches + np.roll(batches * [level.size for level in levels], 1)
        reserve(self.memory, (self.held + capacities.sum() * (width * kind.itemsize / 8 + 1)) / 8)
        rows = [np.zeros((capacity, width), kind) for capacity in capacities]
        totals = [np.empty(capacity) for capacity in capacities]
        waiting, best = np.zeros(len(levels), np.int64), -math.inf
        waiting[0], totals[0][0] = 1, self.top
        while waiting.any():
            full = np.flatnonzero(waiting >= batches)
            depth = full[-1] if len(full) else (waiting > 0).argmax()
            batch = slice(max(0, waiting[depth] - batches[depth]), waiting[depth])
            waiting[depth], budget = batch.start, budget - int(batch.stop - batch.start)
            demand(budget >= 0, "it has more nodes than its budget")
            parents, states, scores = levels[depth].extend(rows[depth][batch], totals[depth][batch], floor)
            if depth + 1 == len(levels):
                best = max(best, float(scores.max(initial=best)))
                continue
            new = slice(waiting[depth + 1], waiting[depth + 1] + len(scores))
            rows[depth][batch].take(parents, 0, rows[depth + 1][new], "clip")
            rows[depth + 1][new, levels[depth].column], totals[depth + 1][new] = states, scores
            waiting[depth + 1] = new.stop
        return best


class Level:
    """One variable's turn. A row holds the states of earlier variables, each in its column."""

    def __init__(self, rank: int, size: int, residuals: list[Table], columns: Mapping[int, int]) -> None:
        self.size, self.column, self.width = size, columns[rank], max(columns.values()) + 1
        self.tables = [entries.reshape(size, -1) for _, entries in residuals]
        # Products of matrices give positions fastest, and are exact on whole numbers that the type can hold.
        short = all(table.shape[1] <= 2**24 for table in self.tables)
        self.strides = np.zeros((len(residuals), self.width), np.float32 if short else np.float64)
        for strides, (scope, entries) in zip(self.strides, residuals, strict=True):
            demand(all(other in columns for other in scope), "a variable has its turn before one that it depends on")
            for axis in range(1, len(scope)):
                strides[columns[scope[axis]]] = math.prod(entries.shape[axis + 1 :])

    def extend(self, rows: np.ndarray, totals: Floats, floor: float) -> tuple[Ints, Ints, Floats]:
        """The row, the state and the new total of each extension that stays above the floor."""
        positions = self.strides @ rows[:, : self.width].astype(self.strides.dtype, copy=False).T
        scores = np.tile(totals, (self.size, 1))
        for table, columns in zip(self.tables, positions.astype(np.int64), strict=True):
            scores += table.take(columns, 1, mode="clip")
        kept = np.flatnonzero(scores > floor)
        states = kept // len(totals)
        return kept - states * len(totals), states, scores.take(kept)


def _take_maximum(table: Table, kept: list[int]) -> Table:
    """Subtract a table's maximum over the other variables from it, and return that."""
    maximum = table.maximum(kept)
    table.add(Table(maximum.scope, np.minimum(-maximum.entries, sys.float_info.max)))  # So that -inf stays -inf.
    return maximum


def _balance(first: Table, second: Table) -> None:
    """Give two tables the same maxima on the variables that they share, and keep their sum."""
    scope, ours = _take_maximum(first, second.scope)
    both = ours + _take_maximum(second, first.scope).entries
    half = Table(scope, np.minimum(both / 2 + 5e-324, 0))  # Halving is exact, but for the least floats.
    first.add(half)
    second.add(half)
