"""Summing out variables from above, by approximate decomposition (after Larkin, 2003).

A bucket that is too wide keeps the neighbours that interact most with its variable y. A table t(y, kept, rest) gives
way to a(y, kept) + b(kept, rest), which is nowhere smaller, and b leaves the bucket. All that is lost is how y and
the rest interact given the kept, which is little where influence fades with distance, as on a grid.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from mapsolve.elimination.buckets import poll
from mapsolve.kernels.base import Stop
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats, Ints

Scope = tuple[int, ...]  # In rising order.
_TABLE_WORK, _ENTRY_WORK = 3e4, 2  # Of NumPy's calls for one table, and of its passes per entry and axis.
_LARGEST_EFFECT = 1000.0  # Moving more between tables would round away what their small entries differ by.


class UpperSums:
    """Invariant: summed over the variables that are left, `tables` give each assignment of the others no less than
    the model does, and the same while `is_exact`. No bucket exceeds 2^`bits` entries, unless one variable does."""

    def __init__(self, model: FlatModel, bits: float, stop: Stop | None = None) -> None:
        self._model, self._bits, self._sizes, self._stop = model, bits, model.sizes.tolist(), stop
        self.tables: dict[Scope, Floats] = {}
        self._uses: list[set[Scope]] = [set() for _ in self._sizes]
        self.is_exact, self.entries = True, 0
        for factor in range(model.factor_count):
            poll(stop)
            axes = np.argsort(scope := model.scope(factor))
            self._add(tuple(scope[axes].tolist()), model.table(factor).transpose(axes))

    def _add(self, scope: Scope, table: Floats) -> None:
        self.entries += 0 if scope in self.tables else table.size
        self.tables[scope] = self.tables[scope] + table if scope in self.tables else table
        for variable in scope:
            self._uses[variable].add(scope)

    def _spread(self, scope: Iterable[int], table: Floats, wider: Scope) -> Floats:
        own = set(scope)
        return table.reshape([self._sizes[variable] if variable in own else 1 for variable in wider])

    def _take_bucket(self, variable: int) -> dict[Scope, Floats]:
        """Its tables, each added into one that covers it if there is one."""
        bucket: dict[Scope, Floats] = {}
        for scope in sorted(self._uses[variable], key=lambda scope: (-len(scope), scope)):
            self.entries -= (table := self.tables.pop(scope)).size
            for other in scope:
                self._uses[other].remove(scope)
            host = next((wider for wider in bucket if set(scope).issubset(wider)), None)
            bucket[host or scope] = bucket[host] + self._spread(scope, table, host) if host else table
        return bucket

    def _kept(self, variable: int, bucket: dict[Scope, Floats]) -> Scope:
        strengths = dict.fromkeys((other for scope in bucket for other in scope if other != variable), 0.0)
        kept, room = [variable], self._bits - math.log2(self._sizes[variable])
        if sum(math.log2(self._sizes[other]) for other in strengths) > room:
            for scope, table in bucket.items():
                effects = _effects(table, scope.index(variable))
                for axis, other in enumerate(scope):
                    poll(self._stop)
                    if other != variable:
                        by_state = effects.reshape(math.prod(effects.shape[:axis]), effects.shape[axis], -1)
                        strengths[other] += float(np.abs(by_state[:, 1:] - by_state[:, :-1]).mean())
        for other in sorted(strengths, key=strengths.__getitem__, reverse=True):
            if (bits := math.log2(self._sizes[other])) <= room:
                kept.append(other)
                room -= bits
        return tuple(sorted(kept))

    def _narrowed(self, scope: Scope, table: Floats, variable: int, dropped: tuple[int, ...]) -> Floats:
        """The part a of a table, without the dropped axes. It starts as the variable's mean effect."""
        axis, self.is_exact = scope.index(variable), False
        rest = (table - _effects(table, axis).mean(axis=dropped, keepdims=True)).max(axis=axis, keepdims=True)
        self._add(scope[:axis] + scope[axis + 1 :], rest.squeeze(axis))
        narrowed: Floats = (table - _finite(rest, 0.0)).max(axis=dropped)
        return narrowed

    def sum_out(self, variable: int) -> float:
        """Returns the work."""
        bucket = self._take_bucket(variable)
        kept = self._kept(variable, bucket)
        total, axis = np.zeros([self._sizes[other] for other in kept]), kept.index(variable)
        for scope, table in bucket.items():
            poll(self._stop)
            dropped = tuple(place for place, other in enumerate(scope) if other not in kept)
            total += self._spread(scope, self._narrowed(scope, table, variable, dropped) if dropped else table, kept)
        peaks = _finite(total.max(axis=axis, keepdims=True), 0.0)
        with np.errstate(divide="ignore"):
            self._add(
                kept[:axis] + kept[axis + 1 :], np.log(np.exp(total - peaks).sum(axis=axis)) + peaks.squeeze(axis)
            )
        return sum(_TABLE_WORK + _ENTRY_WORK * table.size * table.ndim for table in [total, *bucket.values()])

    def over(self, variables: Ints) -> FlatModel:
        """The tables as a model, once only these variables are left."""
        scopes = [scope for scope in self.tables if scope]
        model = FlatModel.of_tables(self._model.sizes, scopes, [self.tables[scope] for scope in scopes])
        return model.replace(constant=self._model.constant + float(self.tables.get((), 0.0))).over(variables)


def _finite(table: Floats, instead: float) -> Floats:
    return np.where(table > -np.inf, table, instead)


def _effects(table: Floats, axis: int) -> Floats:
    """What the states along this axis change. A forbidden entry counts as somewhat worse than any other."""
    if table.min() < table.max() - _LARGEST_EFFECT or table.max() == -np.inf:
        table = table - _finite(table.max(axis=axis, keepdims=True), 0.0)
        table = table.clip(min=max(-_LARGEST_EFFECT, table.min(where=table > -np.inf, initial=0) - 1))
    effects: Floats = table - table.mean(axis=axis, keepdims=True)
    return effects
