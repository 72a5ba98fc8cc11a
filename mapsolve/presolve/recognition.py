"""Finding structure in plain tables, as files carry no labels for it."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.kernels.presolve.recognition import Patterns
from mapsolve.model.flat import ALL_DIFFERENT, SPARSE, FlatModel
from mapsolve.model.kinds.nogood import nogoods
from mapsolve.support.arrays import gather_runs


def with_nogoods(model: FlatModel, least_entries: int, least_share: float = 0) -> FlatModel:
    """The same values, with a nogood for each table of this size or more that has all entries but one at its top,
    provided that those make up this share of all entries."""
    if model.longest_block < least_entries:
        return model
    entries = Patterns(model).lone_entries(least_entries)
    found = np.flatnonzero(entries >= 0)
    if not len(found) or np.diff(model.table_start)[model.table_of[found]].sum() < least_share * model.entry_count:
        return model
    scope_start, slots = gather_runs(model.scope_start, found)
    variables, arities = model.scope_vars[slots], model.arities[found]
    states, rest = np.empty(len(slots), np.int64), entries[found]
    for back in range(1, arities.max() + 1):
        places = scope_start[1:][longer := arities >= back] - back
        rest[longer], states[places] = np.divmod(rest[longer], model.sizes[variables[places]])
    tops = model.per_factor(model.ranges.greatest)[found]
    values = model.values[model.table_start[model.table_of[found]] + entries[found]]
    values = values * (1 if model.weights is None else model.weights[found]) - tops
    others = model.select(np.flatnonzero(entries < 0)).replace(constant=model.constant + float(tops.sum()))
    return FlatModel.joined(model.sizes, [others, nogoods(model.sizes, scope_start, variables, states, values)])


def with_implied_all_different(model: FlatModel) -> FlatModel:
    """The same values, with an all-different factor on each clique of pair tables that forbid equal states.

    Only cliques count that need most of their states, as only there does the assignment problem see more than pairs do.
    """
    if not model.ranges.has_zeros or model.counts.largest_size < 3:
        return model
    scope_start, scope_vars = Patterns(model).unequal_cliques()
    if not len(scope_vars):
        return model
    from mapsolve.model.kinds.all_different import AllDifferent

    scopes = np.split(scope_vars, scope_start[1:-1])
    labels = [np.concatenate([np.arange(size) for size in model.sizes[scope]]) for scope in scopes]
    blocks = [AllDifferent(own, np.inf).block() for own in labels]
    added = FlatModel.of_tables(model.sizes, scopes, blocks, np.full(len(scopes), ALL_DIFFERENT))
    return FlatModel.joined(model.sizes, [model, added])


def without_low_rows(model: FlatModel) -> FlatModel:
    """The same values, with no sparse table that lists a row below its default, which its bound could not see.

    Such rows become nogoods, or the table is written out if that is smaller.
    """
    if SPARSE not in model.kind_codes:
        return model
    from mapsolve.model.kinds.sparse import Sparse

    kept, added = np.ones(model.factor_count, bool), []
    for factor in np.flatnonzero(model.factor_kinds == SPARSE).tolist():
        scope = model.scope(factor)
        rows, values, default = Sparse.of(model.entries(factor), sizes := model.sizes[scope])
        if (count := np.count_nonzero(low := values < default)) * sizes.sum() > math.prod(sizes.tolist()):
            added.append(FlatModel.of_tables(model.sizes, [scope], [model.table(factor)]))
        elif count:
            rest = Sparse(rows[~low], values[~low], default).block()
            added.append(FlatModel.of_tables(model.sizes, [scope], [rest], np.array([SPARSE])))
            scopes = len(scope) * np.arange(count + 1), np.tile(scope, count)
            added.append(nogoods(model.sizes, *scopes, rows[low].ravel(), values[low] - default))
        kept[factor] = not count
    return FlatModel.joined(model.sizes, [model.select(np.flatnonzero(kept)).replace(constant=model.constant), *added])
