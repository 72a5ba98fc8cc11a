"""Cost files as version 0.1 read them, with helper variables for long clauses and wide tables.

Certificates of versions 1 and 2 number their variables and tables so, and `batch-1` files hold a checksum of it.
Each assignment of the model's own variables has one extension to the helpers, of the same value.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mapsolve.certificate.earlier.layout import reserve
from mapsolve.model.flat import NOGOOD, SPARSE, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs

_LONGEST_CLAUSE = 6
Table = tuple[list[int], Floats]


def old_layout(graph: FactorGraph, memory: MemoryLimit) -> FactorGraph | None:
    """None if the model has factors that no file of that version could give. Names are left out."""
    model = graph.compact
    if model.is_plain:
        return graph
    in_clauses = model.scope_vars[np.repeat(model.factor_kinds == NOGOOD, model.arities)]
    if model.weights is not None or set(model.kind_codes) - {NOGOOD, SPARSE} or (model.sizes[in_clauses] != 2).any():
        return None
    sizes, tables, origins = model.sizes.tolist(), [], []
    for factor in np.flatnonzero(model.factor_kinds).tolist():
        scope, block = model.scope(factor), model.entries(factor)
        if model.factor_kinds[factor] == NOGOOD:
            own = list(_gates(scope.tolist(), Nogood.of(block, model.sizes[scope]), sizes))
        else:
            table = Sparse.of(block, shape := model.sizes[scope])
            if not len(table.values):
                return None
            boxes = _Boxes(table, shape, factor in graph.defaults_past_limit)
            reserve(memory, float(shape.sum()) * len(boxes.rows))
            own = boxes.tables(scope.tolist(), sizes)
        tables += own
        origins += [factor] * len(own)
    kept, all_sizes = np.flatnonzero(model.factor_kinds == 0), np.array(sizes, np.int64)
    added = FlatModel.of_tables(all_sizes, [scope for scope, _ in tables], [table for _, table in tables])
    both = FlatModel.joined(all_sizes, [model.select(kept), added])
    flat = both.select(np.argsort(np.append(kept, origins), kind="stable"))
    if NOGOOD in model.kind_codes:
        flat = _shared_as_clauses(flat)
    else:
        places = np.append(np.unique(model.table_of[kept]), model.table_of[origins])
        flat = _renumbered(flat, places.argsort(kind="stable"))
    old = FactorGraph.from_flat(flat.replace(constant=model.constant))
    old.floor, old.objective_sign = graph.floor, graph.objective_sign
    return old


def _renumbered(model: FlatModel, order: Ints) -> FlatModel:
    table_start, places = gather_runs(model.table_start, order)
    return model.replace(table_of=order.argsort()[model.table_of], table_start=table_start, values=model.values[places])


def _shared_as_clauses(model: FlatModel) -> FlatModel:
    """Equal tables are one, and they come in order of their values, lengths and falsifying assignments."""
    tables = np.split(model.values, model.table_start[1:-1])
    keys = [(table.min(), len(table), table.argmin(), table.tobytes()) for table in tables]
    table_with = {key: table for table, key in enumerate(keys)}
    shared = model.replace(table_of=np.array([table_with[key] for key in keys])[model.table_of])
    used = [keys[table] for table in sorted(table_with.values())]
    order = sorted(range(len(used)), key=used.__getitem__)
    return _renumbered(shared.select(np.arange(model.factor_count)), np.array(order))


def _clause(literals: list[tuple[int, int]], value: float) -> Table:
    """A literal is a variable with the state in which it is false."""
    table = np.zeros([2] * len(literals))
    table[tuple(state for _, state in literals)] = value
    return [variable for variable, _ in literals], table


def _gates(scope: list[int], clause: Nogood, sizes: list[int]) -> Iterator[Table]:
    """The first literals of a long clause give way to a helper, which is true where one of them is. `sizes` grows."""
    literals = list(zip(scope, clause.states.tolist(), strict=True))
    while len(literals) > _LONGEST_CLAUSE:
        gate, taken = len(sizes), literals[: _LONGEST_CLAUSE - 1]
        sizes.append(2)
        yield from (_clause([(variable, 1 - state), (gate, 0)], -math.inf) for variable, state in taken)
        yield _clause([*taken, (gate, 1)], -math.inf)
        literals[: len(taken)] = [(gate, 0)]
    yield _clause(literals, clause.value)


class _Boxes:
    """A partition of a sparse table into boxes of equal value. Those of a default that the file forbids are left out.

    A box of depth d holds the assignments that begin with the first d states of one listed row, and go on with a
    state that no listed row has there. The boxes of full depth are the listed rows themselves.
    """

    def __init__(self, table: Sparse, shape: Ints, default_is_finite_in_file: bool) -> None:
        self.shape, self.listed = shape.tolist(), table.rows
        count, arity = table.rows.shape
        rows, self.unlisted = [], []
        new_prefix = np.arange(count) == 0
        for depth, size in enumerate(self.shape):
            free = np.full((int(new_prefix.sum()), size), table.default > -math.inf or default_is_finite_in_file)
            free[new_prefix.cumsum() - 1, table.rows[:, depth]] = False
            rows.append(np.flatnonzero(new_prefix)[free.any(axis=1)])
            self.unlisted.append(free[free.any(axis=1)])
            new_prefix[1:] |= table.rows[1:, depth] != table.rows[:-1, depth]
        self.rows = np.concatenate([*rows, np.arange(count)])
        self.depths = np.repeat(np.arange(arity + 1), [*map(len, rows), count])
        self.values = np.concatenate([np.full(len(self.rows) - count, table.default), table.values])

    def _holds(self, depth: int) -> Mask:
        """For each state of the variable at this depth, the boxes that allow it."""
        allowed: Mask = self.listed[self.rows, depth] == np.arange(self.shape[depth])[:, None]
        allowed[:, self.depths < depth] = True
        allowed[:, self.depths == depth] = self.unlisted[depth].T
        return allowed

    def tables(self, scope: list[int], sizes: list[int]) -> list[Table]:
        """A helper's state is the box in which the assignment lies. `sizes` grows."""
        chooser = len(sizes)
        sizes.append(len(self.rows))
        links = [np.where(self._holds(depth), 0.0, -np.inf) for depth in range(len(scope))]
        return [([chooser], self.values), *(([v, chooser], link) for v, link in zip(scope, links, strict=True))]
