"""A labelling problem as lists of neighbours, which the other kernels of this folder share."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, final, nogil
from cython import int as i32
from cython.cimports.mapsolve.kernels.base import Kernel, find_root
from cython.cimports.mapsolve.kernels.labelling.graph import Link, Table


@final
@cclass
class LabelGraph(Kernel):
    """Node `n` has the links from `link_start[2 * n]`: first to earlier nodes, and from `link_start[2 * n + 1]` to
    later ones. Edges are numbered in the order of their earlier nodes.

    A link's table has a row for each label of the other node. Table `t ^ 1` is the transpose of table `t`.
    """

    def __init__(self, labelling: Any, stop: Any) -> None:
        Kernel.__init__(self, stop)
        self.node_count, self.edge_count = len(labelling.row_start), len(labelling.pairs)
        self.label_count = labelling.label_count
        self.values, self.row_start = self.floats(labelling.values), self.ints(labelling.row_start)
        self.load_tables(labelling.tables)
        self.load_links(labelling)

    @cfunc
    def load_tables(self, tables: Any) -> cython.void:
        self.table_count = 2 * len(tables)
        self.tables = cython.cast("Table*", self.new_flags(self.table_count * cython.sizeof(Table)))
        for index in range(self.table_count):
            table = tables[index // 2]
            entries = (table.entries.T if index % 2 else table.entries).ravel()
            self.tables[index] = Table(self.floats(entries), entries.min(), entries.max(), table.shape, table.radius)

    @cfunc
    def load_links(self, labelling: Any) -> cython.void:
        kernel: Kernel = Kernel()
        ends, table_of = kernel.ints(labelling.pairs.reshape(-1)), kernel.ints(labelling.table_of)
        weights = kernel.floats(labelling.weights)
        self.weights = self.new_floats(self.edge_count)
        self.links = cython.cast("Link*", self.new_flags(2 * self.edge_count * cython.sizeof(Link)))
        self.link_start = self.new_ints(2 * self.node_count + 2)
        filled, next_edge = self.link_start + 1, kernel.new_ints(self.node_count + 1)
        with nogil:
            for end in range(2 * self.edge_count):
                filled[2 * ends[end] + (ends[end ^ 1] > ends[end])] += 1
            total: cython.longlong = 0
            for node in range(self.node_count):
                earlier_count, later_count = filled[2 * node], filled[2 * node + 1]
                filled[2 * node], filled[2 * node + 1] = total, total + earlier_count
                total += earlier_count + later_count
                self.most_earlier = max(self.most_earlier, earlier_count)
                next_edge[node + 1] = next_edge[node] + later_count
            for pair in range(self.edge_count):
                flipped: i32 = ends[2 * pair] > ends[2 * pair + 1]
                earlier, later = ends[2 * pair + flipped], ends[2 * pair + 1 - flipped]
                edge, table = next_edge[earlier], 2 * table_of[pair] + flipped
                self.weights[edge] = weights[pair]
                self.links[filled[2 * later]] = Link(edge, earlier, table)
                self.links[filled[2 * earlier + 1]] = Link(edge, later, table ^ 1)
                next_edge[earlier] += 1
                filled[2 * later] += 1
                filled[2 * earlier + 1] += 1

    def ends(self) -> Any:
        """The edges' earlier nodes, and their later ones."""
        kernel: Kernel = Kernel()
        array = np.empty((2, self.edge_count), np.int64)
        earlier, later = kernel.ints(array[0]), kernel.ints(array[1])
        for node in range(self.node_count):
            for slot in range(self.link_start[2 * node + 1], self.link_start[2 * node + 2]):
                earlier[self.links[slot].edge], later[self.links[slot].edge] = node, self.links[slot].other
        return array

    def widened(self, mask: Any, rings: cython.longlong) -> Any:
        """These nodes, and all within so many edges of them."""
        kernel: Kernel = Kernel()
        wider, queue_array = mask.copy(), np.empty(self.node_count, np.int32)
        reached, queue = kernel.flags(wider.view(np.uint8)), kernel.small_ints(queue_array)
        front: cython.longlong = 0
        back: cython.longlong = 0
        with nogil:
            for node in range(self.node_count):
                queue[back] = node
                back += reached[node]
            for _ in range(rings):
                ring_end = back
                for node in queue[front:ring_end]:
                    for slot in range(self.link_start[2 * node], self.link_start[2 * node + 2]):
                        if not reached[self.links[slot].other]:
                            reached[self.links[slot].other], queue[back] = True, self.links[slot].other
                            back += 1
                front = ring_end
        return wider

    def components(self, mask: Any) -> Any:
        """For each node, the first of the marked nodes that marked nodes connect it with; or itself."""
        kernel: Kernel = Kernel()
        array = np.arange(self.node_count)
        marked, leaders = kernel.flags(mask.view(np.uint8)), kernel.ints(array)
        with nogil:
            for node in range(self.node_count):
                for slot in range(self.link_start[2 * node], self.link_start[2 * node + marked[node]]):
                    if marked[self.links[slot].other]:
                        one, other = find_root(leaders, node), find_root(leaders, self.links[slot].other)
                        leaders[max(one, other)] = min(one, other)
            for node in range(self.node_count):
                leaders[node] = leaders[leaders[node]]
        return array
