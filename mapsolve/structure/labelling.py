"""Recognising labelling problems, such as images: like variables whose pairs share a few tables, weighted or not."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.structure.orders import sweep_order
from mapsolve.support.arrays import Floats, Ints

_MOST_EDGES = 2**29  # The kernels number edges, and two arcs for each, in 32 bits.
_MOST_SOURCES = 0.02  # The share of nodes without an earlier neighbour. A shuffled grid has a fifth.
# The radii up to which trying each distance on the vector unit beats the distance transforms.
_WIDEST_LINEAR_BAND, _WIDEST_QUADRATIC_BAND = 5, 48


class Shape(IntEnum):
    """All but DENSE depend on the distance between the labels alone, and have their least value beyond a radius.

    Within it, BANDED tables have any values. Potts tables are those of radius 0.
    """

    DENSE = 0
    BANDED = 1
    LINEAR = 2
    QUADRATIC = 3


class SharedTable(NamedTuple):
    entries: Floats
    shape: Shape
    radius: int

    @classmethod
    def of(cls, entries: Floats) -> SharedTable:
        profile, labels = entries[0], np.arange(len(entries))
        if not np.array_equal(entries, profile[np.abs(labels[:, None] - labels)]):
            return cls(entries, Shape.DENSE, len(entries) - 1)
        radius = int(np.flatnonzero(profile > profile.min()).max(initial=0))
        drops = profile[0] - profile[: radius + 1]
        for shape, power, widest in (
            (Shape.LINEAR, 1, _WIDEST_LINEAR_BAND),
            (Shape.QUADRATIC, 2, _WIDEST_QUADRATIC_BAND),
        ):
            # Only the sweeps use these two shapes, so single precision is near enough.
            if (
                radius > widest
                and drops[1] > 0
                and np.allclose(drops, drops[1] * labels[: radius + 1] ** power, 1e-7, 0)
            ):
                return cls(entries, shape, radius)
        return cls(entries, Shape.BANDED, radius)


class Labelling(NamedTuple):
    """An assignment's value is `constant`, plus `values[row_start[node] + label]` for each node, plus each pair's
    weight times its entry of `tables[table_of[pair]]`. Those entries are finite. Nodes stand for the model's
    `variables`."""

    variables: Ints
    label_count: int
    values: Floats
    row_start: Ints
    pairs: Ints
    weights: Floats
    table_of: Ints
    tables: list[SharedTable]
    constant: float

    def reordered(self, order: Ints) -> Labelling:
        """With node `order[n]` as its node `n`."""
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return self._replace(variables=self.variables[order], row_start=self.row_start[order], pairs=places[self.pairs])


def as_labelling(model: FlatModel, least_sharing: float = 1) -> Labelling | None:
    """The model in that form, if it has it with at least so many pairs to a table, and no factor forbids everything."""
    counts = model.counts
    if model.kinds is not None or counts.least_size != counts.largest_size or model.ceiling == -np.inf:
        return None
    if counts.least_arity < 1 or counts.largest_arity != 2 or model.factor_count > _MOST_EDGES:
        return None
    labels, factors = counts.largest_size, np.flatnonzero(model.arities == 2)
    used = np.bincount(model.table_of[factors]) > 0
    if len(factors) < least_sharing * used.sum():
        return None
    starts = model.table_start[np.flatnonzero(used)]
    tables = [model.values[start : start + labels**2].reshape(labels, labels) for start in starts]
    if not all(np.isfinite(table).all() for table in tables) or (rows := _unary_rows(model)) is None:
        return None
    first_slots = model.scope_start[factors]
    pairs = np.column_stack([model.scope_vars[first_slots], model.scope_vars[first_slots + 1]])
    weights = np.ones(len(factors)) if model.weights is None else model.weights[factors]
    table_of = (used.cumsum() - 1)[model.table_of[factors]]
    variables, shared = np.arange(model.variable_count), list(map(SharedTable.of, tables))
    labelling = Labelling(variables, labels, *rows, pairs, weights, table_of, shared, model.constant)
    return labelling.reordered(sweep_order(model)) if _is_scattered(labelling) else labelling


def _is_scattered(labelling: Labelling) -> bool:
    """Whether many nodes have no earlier neighbour, so that a sweep would carry news only a few edges far."""
    follows = np.zeros(len(labelling.variables), bool)
    follows[np.maximum(*labelling.pairs.T)] = True
    return bool((~follows).sum() > 1 + _MOST_SOURCES * len(follows))


def _unary_rows(model: FlatModel) -> tuple[Floats, Ints] | None:
    """Values and each variable's start in them: the model's own where it has one plain row per variable, else sums.

    None if a sum forbids every label.
    """
    factors, labels = np.flatnonzero(model.arities == 1), model.counts.largest_size
    variables, starts = model.scope_vars[model.scope_start[factors]], model.table_start[model.table_of[factors]]
    weights = np.ones(len(factors)) if model.weights is None else model.weights[factors]
    if (np.bincount(variables, minlength=model.variable_count) == 1).all() and (weights == 1).all():
        row_start = np.empty(model.variable_count, np.int64)
        row_start[variables] = starts
        return model.values, row_start
    sums = np.empty((model.variable_count, labels))
    for label in range(labels):
        sums[:, label] = np.bincount(variables, weights * model.values[starts + label], model.variable_count)
    return (sums.reshape(-1), labels * np.arange(len(sums))) if (sums.max(axis=1) > -np.inf).all() else None
