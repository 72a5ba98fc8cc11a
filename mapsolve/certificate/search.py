"""The bound from the log of a branch and bound, which `kernels/checking/dives.py` replays."""

from __future__ import annotations

import math
from types import SimpleNamespace

import numpy as np

from mapsolve.certificate.layout import Layout, demand, demand_indices, owners_of, reserve
from mapsolve.certificate.rounding import allowance, sum_above, sums, unit_of
from mapsolve.certificate.tables import Tables
from mapsolve.kernels.checking.dives import Dives
from mapsolve.kernels.checking.entries import Pool
from mapsolve.model.certificate import SEARCH_EVENTS
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

_HEADER = 3  # Numbers before a table's shifts, of which the second counts its listed rows.
_BYTES_PER_ITEM = 80  # An entry's state for one link, while the lists are built.


def search_bound(tables: Tables, numbers: Floats, *arrays: Ints) -> float:
    """`numbers` has the unit, which is a power of two. The arrays have the scopes of the separators, each link's table
    and node, the tables that are matrices, and the events."""
    unit = unit_of(numbers)
    (scope_start, variables, linked, nodes, matrices, events), layout = arrays, tables.layout
    node_layout = layout.singletons().followed_by(layout.with_scopes(scope_start, variables))
    demand(len(linked) == len(nodes) and (np.diff(linked) >= 0).all(), "its links are not listed table by table")
    demand_indices(np.append(linked, matrices), layout.count, "table")
    demand_indices(nodes, node_layout.count, "node")
    link_start = np.searchsorted(linked, np.arange(layout.count + 1))
    demand(np.diff(np.sort(linked * node_layout.count + nodes)).all(), "it has a link twice")
    scopes, ends = gather_runs(layout.scope_start, matrices)[1], gather_runs(link_start, matrices)[1]
    is_pair = (layout.arities[matrices] == 2).all() and (np.diff(link_start)[matrices] == 2).all()
    demand(
        is_pair and np.array_equal(layout.variables[scopes], nodes[ends]), "a matrix is not linked to its two variables"
    )
    # No sum in a replay has more terms than this, each of them no larger than `largest`.
    largest = 2.0**52 // (int(np.diff(link_start).max(initial=0)) + 2)
    with np.errstate(over="ignore"):
        values = _no_lower(np.ceil(tables.values / unit), tables.values, -largest)
    dives = Dives(_laid_out(tables, values, node_layout, linked, nodes, matrices, largest))
    total = dives.ceiling - (dives.replay(events, SEARCH_EVENTS) if dives.ceiling > -math.inf else 0)
    if total < np.minimum.reduceat(np.where(values > -np.inf, values, 0), layout.start[:-1]).sum() * (
        1 + allowance(layout.count)
    ):
        return -math.inf  # No possible assignment lies so low.
    return sum_above([*tables.constants, total * unit, math.ulp(0)])


def _no_lower(values: Floats, original: Floats, least: float) -> Floats:
    return np.where(original > -np.inf, values.clip(least), -np.inf)


def _cells(tables: Tables, node_layout: Layout, linked: Ints, nodes: Ints) -> tuple[Ints, Ints]:
    """For each link in turn, each entry of its table, and the state of its node that agrees with that."""
    layout = tables.layout
    reserve(layout.memory, _BYTES_PER_ITEM * (layout.lengths[linked].sum(dtype=float) + node_layout.start[-1]))
    copies = layout.select(linked)
    cells, numbers = np.zeros(copies.start[-1]), np.arange(node_layout.start[-1], dtype=float)
    tables.alignment.add(Pool(copies, cells), np.arange(len(nodes)), Pool(node_layout, numbers), nodes)
    return gather_runs(layout.start, linked)[1], cells.astype(np.int64)


def _laid_out(
    tables: Tables, values: Floats, node_layout: Layout, linked: Ints, nodes: Ints, matrices: Ints, largest: float
) -> SimpleNamespace:
    """A unary table without a link goes into its variable's belief, and a separator keeps the states that all of its
    tables allow. A matrix keeps all of its entries. Other tables list those that are left, with a column per link."""
    layout, (entries, cells) = tables.layout, _cells(tables, node_layout, linked, nodes)
    link_start, cell_count = np.searchsorted(linked, np.arange(layout.count + 1)), node_layout.start[-1]
    links, cell_nodes = owners_of(starts_of(layout.lengths[linked])), owners_of(node_layout.start)
    allowed = values[entries] > -np.inf
    supports = np.bincount(np.unique(links[allowed] * cell_count + cells[allowed]) % cell_count, minlength=cell_count)
    is_kept = (cell_nodes < len(layout.sizes)) | (
        supports == np.bincount(nodes, minlength=node_layout.count)[cell_nodes]
    )
    cells_before = starts_of(is_kept.astype(np.int64))
    node_start = cells_before[node_layout.start]
    is_unary, is_matrix = (layout.arities == 1) & (np.diff(link_start) == 0), np.isin(np.arange(layout.count), matrices)
    unary_states = gather_runs(node_start, layout.variables[is_unary[layout.owners]])[1]
    beliefs = sums(unary_states, values[np.repeat(is_unary, layout.lengths)], node_start[-1])
    values = np.where(np.repeat(is_unary, layout.lengths), 0.0, values)
    is_row = (values > -np.inf) | np.repeat(is_matrix, layout.lengths)
    is_row[entries[~is_kept[cells]]] = False
    row_start, in_column = starts_of(is_row.astype(np.int64))[layout.start], is_row[entries] & ~is_matrix[linked][links]
    shifts_before, link_states = gather_runs(node_start, nodes)
    block_start = node_start[-1] + shifts_before[link_start] + _HEADER * np.arange(layout.count + 1)
    offsets, state = node_start[-1] + _HEADER * (linked + 1), np.zeros(block_start[-1])
    state[: len(beliefs)], state[block_start[:-1] + 1] = _no_lower(beliefs, beliefs, -largest), np.diff(row_start)
    shifts = np.arange(len(link_states)) + np.repeat(offsets, np.diff(shifts_before))
    state[shifts[beliefs[link_states] == -np.inf]] = -np.inf
    return SimpleNamespace(
        variable_count=len(layout.sizes),
        node_start=node_start,
        link_start=link_start,
        nodes=nodes,
        owner_start=np.append(node_start[:-1], block_start),
        shift_start=shifts_before[:-1] + offsets,
        state=state,
        is_matrix=is_matrix.astype(np.int64),
        row_start=row_start,
        column_start=starts_of(np.bincount(links[in_column], minlength=len(nodes))),
        values=values[is_row],
        columns=(cells_before[cells] - node_start[nodes][links])[in_column].astype(np.int32),
        largest=largest,
    )
