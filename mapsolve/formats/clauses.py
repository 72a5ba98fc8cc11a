"""Clauses on variables of two states, as factors."""

import numpy as np

from mapsolve.model.flat import NOGOOD, SPARSE, FlatModel
from mapsolve.model.kinds.nogood import nogoods
from mapsolve.support.arrays import Floats, Ints, starts_of

LONGEST_TABLE = 6  # Up to this many literals, the engines are as quick on a table, and like clauses share one.


def clause_model(sizes: Ints, starts: Ints, variables: Ints, states: Ints, values: Floats) -> FlatModel:
    """A factor per clause, which has its log value where its variables have these states, and 0 elsewhere."""
    lengths = np.diff(starts)
    is_long = lengths > LONGEST_TABLE
    if not is_long.any():
        return FlatModel(sizes, starts, variables, *_shared_tables(starts, states, values))
    in_long = np.repeat(is_long, lengths)
    short_starts = starts_of(lengths[~is_long])
    tables = _shared_tables(short_starts, states[~in_long], values[~is_long])
    unset = variables[:0]  # The two parts only lend their tables, so their variables need no copies.
    long = _with_gains(nogoods(sizes, starts_of(lengths[is_long]), unset, states[in_long], values[is_long]))
    both = FlatModel.joined(sizes, [FlatModel(sizes, short_starts, unset, *tables), long])
    table_of = np.empty(len(values), np.int64)
    table_of[np.argsort(is_long, kind="stable")] = both.table_of
    return both.replace(scope_start=starts, scope_vars=variables, table_of=table_of)


def _with_gains(model: FlatModel) -> FlatModel:
    """A nogood cannot have a value above 0, so those that do become tables with the default 0 and one listed row."""
    if not (gains := model.values[model.table_start[:-1]] > 0).any():
        return model
    values = np.insert(model.values, np.repeat(model.table_start[:-1][gains], 2), np.tile([0, 1], gains.sum()))
    table_start = starts_of(np.diff(model.table_start) + 2 * gains)
    return model.replace(values=values, table_start=table_start, kinds=np.where(gains, SPARSE, NOGOOD))


def _shared_tables(starts: Ints, states: Ints, values: Floats) -> tuple[Ints, Ints, Floats]:
    """Each clause's table, and the tables' starts and entries. Clauses with the same states and value share one."""
    lengths = np.diff(starts)
    falsifying = np.zeros(len(lengths), np.int64)
    for place in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > place)
        falsifying[longer] = 2 * falsifying[longer] + states[starts[longer] + place]
    patterns = (1 << lengths) + falsifying
    keys = np.unique(values, return_inverse=True)[1] * (patterns.max(initial=0) + 1) + patterns
    _, first, table_of = np.unique(keys, return_index=True, return_inverse=True)
    table_start = starts_of(1 << lengths[first])
    entries = np.zeros(table_start[-1])
    entries[table_start[:-1] + falsifying[first]] = values[first]
    return table_of, table_start, entries
