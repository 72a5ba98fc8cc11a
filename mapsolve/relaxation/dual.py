"""A model laid out for message passing, with the shifts between its factors and separators."""

from __future__ import annotations

import copy

import numpy as np

from mapsolve.elimination.buckets import poll
from mapsolve.kernels.base import Stop
from mapsolve.kernels.dual.tuples import Lister
from mapsolve.model.flat import TABLE, FlatModel
from mapsolve.relaxation.regions import Regions, find_regions
from mapsolve.structure.orders import sweep_order
from mapsolve.support.arrays import Ints, Mask, starts_of

HEADER = 3  # Numbers before a factor's shifts: see kernels/dual/layout.pxd.
LIVE = 1
MATRICES = 1, 2  # The layouts of pair tables that stay as they are.


def _compact_slots(model: FlatModel) -> Mask:
    return np.repeat(model.factor_kinds != TABLE, model.arities)


def _scopes_of_tables(model: FlatModel) -> FlatModel:
    """A stand-in, for reading scopes alone, in which the factors with structure have none."""
    if model.kinds is None:
        return model
    scope_start = starts_of(np.where(model.factor_kinds, 0, model.arities))
    return model.replace(scope_start=scope_start, scope_vars=model.scope_vars[~_compact_slots(model)], kinds=None)


def _links(model: FlatModel, regions: Regions) -> tuple[Ints, Ints]:
    """The factor and the node of each link."""
    linked = model.arities[regions.link_factor] > 1
    factors, nodes = regions.link_factor[linked], regions.link_separator[linked]
    if model.kinds is not None:
        slots = _compact_slots(model)
        factors = np.append(factors, np.repeat(np.arange(model.factor_count), model.arities)[slots])
        nodes = np.append(nodes, model.scope_vars[slots])
    order = np.argsort(factors, kind="stable")
    return factors[order], nodes[order]


class Dual:
    """The arrays that `kernels.dual.messages.Messages` works on, for a model whose nested factors are merged.

    Nodes are the regions' separators, and unary factors belong to their variable's node. Links are numbered factor by
    factor. Pairwise tables stay as they are; other factors become lists of their allowed entries.
    Factors with structure stay compact, and are linked to their variables in the order of the scope.
    In a `direct` dual each factor is linked to all of its variables. That allows no better bound, but news of a
    variable then takes one step and not a chain of separators, which search depends on.
    """

    def __init__(self, model: FlatModel, *, direct: bool = False, stop: Stop | None = None) -> None:
        self.model = model
        if model.weights is not None:
            raise TypeError("a dual takes no weights")
        direct = direct or model.kinds is not None
        self.regions = regions = find_regions(_scopes_of_tables(model), nested=True, direct=direct, stop=stop)
        node_count = len(regions.separator_start) - 1
        self.direct = direct or node_count == model.variable_count
        self.link_factor, self.link_node = _links(model, regions)
        link_counts = np.bincount(self.link_factor, minlength=model.factor_count)
        self.link_start = starts_of(link_counts)
        poll(stop)

        lister = Lister(model, regions, self.link_start, self.link_node)
        self.layouts, capacities = lister.classify()
        node_link_counts = np.bincount(self.link_node, minlength=node_count)
        self.node_link_start, self.node_links = starts_of(node_link_counts), np.argsort(self.link_node, kind="stable")
        dense_sizes = np.multiply.reduceat(model.sizes[regions.separator_vars], regions.separator_start[:-1])
        longest = np.diff(model.table_start).max(initial=1)
        node_sizes, self.numbering = lister.number_states(starts_of(dense_sizes), node_link_counts, longest)
        self.node_start = starts_of(node_sizes)
        poll(stop)
        self.tuple_start, self.index_start = starts_of(capacities), starts_of(capacities * link_counts)
        self.tuple_value, self.tuple_entry, self.tuple_index, counts = lister.list_tuples(
            self.tuple_start, self.index_start
        )

        poll(stop)
        shifts_before = self.node_start[-1] + starts_of(node_sizes[self.link_node])
        self.shift_start = shifts_before[:-1] + HEADER * (self.link_factor + 1)
        self.block_start = shifts_before[self.link_start] + HEADER * np.arange(model.factor_count + 1)
        self.state = np.zeros(self.block_start[-1])
        self.state[self.block_start[:-1] + LIVE] = counts
        self.most_tuples, self.most_links = capacities.max(initial=0), link_counts.max(initial=0)
        # Searches' branching statistics. Copies share them: a lost update only blurs a heuristic.
        self.experience = np.zeros((2, 2 * model.variable_count))
        self.largest_node = node_sizes.max(initial=0)

    @property
    def nbytes(self) -> int:
        """What a copy takes."""
        return sum(array.nbytes for array in (self.state, self.tuple_value, self.tuple_entry, self.tuple_index))

    def copy(self) -> Dual:
        """A dual whose shifts and tuples another thread may change."""
        other = copy.copy(self)
        other.state, other.tuple_value = self.state.copy(), self.tuple_value.copy()
        other.tuple_entry, other.tuple_index = self.tuple_entry.copy(), self.tuple_index.copy()
        return other

    def node_order(self) -> Ints:
        """Nodes along a sweep of the graph, each separator beside its variables."""
        model = self.model
        rank = np.arange(model.variable_count, dtype=float)
        # A model's own order is a sweep if nearly every variable has an earlier neighbour, and it suits the cache best.
        earliest = np.repeat(np.minimum.reduceat(model.scope_vars, model.scope_start[:-1]), model.arities)
        if np.count_nonzero(np.bincount(model.scope_vars[model.scope_vars > earliest])) < 0.99 * len(rank):
            rank[sweep_order(model)] = rank.copy()
        starts = self.regions.separator_start
        return np.argsort(
            np.add.reduceat(rank[self.regions.separator_vars], starts[:-1]) / np.diff(starts), kind="stable"
        )
