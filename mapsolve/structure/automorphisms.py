"""Symmetries of a coloured hypergraph, by individualising vertices and refining colours (as in saucy)."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints, gather_runs

Colours = np.ndarray[Any, np.dtype[np.uint64]]
_PER_ITEM, _PER_VERTEX, _PER_ROUND = 7, 30, 60_000  # Work.
_MOST_IMAGES = 3  # Tried for one vertex, as refinement cannot tell all unlike vertices apart.


class Hypergraph(NamedTuple):
    """Edge e holds the vertices `items[start[e]:start[e + 1]]`, each once and with one of the `weights`.

    Every edge has a vertex, and every vertex an edge. A symmetry keeps `vertex_marks`, and the rows of `edge_marks`.
    """

    vertex_marks: Floats
    edge_marks: Floats
    start: Ints
    items: Ints
    weights: Floats


def _mixed(hashes: Colours) -> Colours:
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # Those of SplitMix64.
        hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(factor) + np.uint64(1)
    return hashes ^ (hashes >> np.uint64(31))


def _hashed(numbers: Floats | Ints) -> Colours:
    return _mixed(np.add(numbers, 0.0).view(np.uint64))


class SymmetrySearch:
    """Hashes only guide the search: each permutation is checked exactly. It never backtracks, so it may miss some."""

    def __init__(self, graph: Hypergraph) -> None:
        self.graph, self._vertices = graph, np.arange(len(graph.vertex_marks))
        self._edge_colours = np.zeros(len(graph.edge_marks), np.uint64)
        for column in graph.edge_marks.T:
            self._edge_colours = _mixed(self._edge_colours + _hashed(column))
        self._factors = _hashed(graph.weights) | np.uint64(1)
        self._owners = np.repeat(np.arange(len(graph.start) - 1), np.diff(graph.start))
        self._round_work = _PER_ROUND + _PER_ITEM * len(graph.items) + _PER_VERTEX * len(self._vertices)
        self.found: list[Ints] = []

    def _edges_under(self, colours: Colours) -> Colours:
        sums = np.add.reduceat(colours[self.graph.items] * self._factors, self.graph.start[:-1])
        return _mixed(sums + self._edge_colours)

    def _refined(self, colours: Colours, single: int | None = None) -> Generator[float, None, Colours]:
        """Give one vertex a colour of its own, and split colours by their neighbours' until that changes nothing."""
        colours, count = _mixed(colours + (self._vertices == single)), 0
        while (finer := 1 + int(np.count_nonzero(np.diff(np.sort(colours))))) > count:
            np.add.at(colours, self.graph.items, self._edges_under(colours)[self._owners] * self._factors)
            colours, count = _mixed(colours), finer
            yield self._round_work
        return colours

    def _keeps_everything(self, images: Ints) -> bool:
        graph, count = self.graph, len(images)
        touched = np.flatnonzero(np.logical_or.reduceat((images != self._vertices)[graph.items], graph.start[:-1]))
        hashes = [self._edges_under(_hashed(names))[touched] for names in (self._vertices, images)]
        if not np.array_equal(np.sort(hashes[0]), np.sort(hashes[1])):
            return False
        sides = []
        for names, own in zip((self._vertices, images), hashes, strict=True):
            start, slots = gather_runs(graph.start, edges := touched[np.argsort(own)])
            order = np.argsort(keys := np.repeat(start[:-1], np.diff(start)) * count + names[graph.items[slots]])
            sides.append((graph.edge_marks[edges], keys[order], graph.weights[slots[order]]))
        return all(map(np.array_equal, *sides)) and np.array_equal(graph.vertex_marks[images], graph.vertex_marks)

    def _match(self, first: Colours, second: Colours) -> Generator[float, None, bool]:
        """Look for a symmetry that turns one colouring into the other, and moves only vertices where they differ."""
        while np.array_equal(np.sort(first), np.sort(second)):
            moved = np.flatnonzero(first != second)
            sources, targets = (moved[np.argsort(colours[moved], kind="stable")] for colours in (first, second))
            images = self._vertices.copy()
            images[sources] = targets
            yield 4 * self._round_work
            if self._keeps_everything(images):
                self.found.append(images)
                yield 2 * self._round_work
                return True
            if not len(ties := np.flatnonzero(np.diff(first[sources]) == 0)):
                break
            first = yield from self._refined(first, sources[ties[0]])
            second = yield from self._refined(second, targets[ties[0]])
        return False

    def run(self, order: Ints) -> Iterator[float]:
        """For each vertex in turn, add to `found` a symmetry that takes it to the next like it, and fixes those before.

        Of items that can be permuted at will, this finds the swaps of neighbours, which are the best to break.
        """
        colours = yield from self._refined(_hashed(self.graph.vertex_marks))
        while True:
            ranks = np.argsort(in_order := colours[order], kind="stable")
            if not len(shared := ranks[:-1][np.diff(in_order[ranks]) == 0]):
                return
            vertex, *images = order[in_order == in_order[shared.min()]][: 1 + _MOST_IMAGES].tolist()
            fixed = yield from self._refined(colours, vertex)
            for image in images:
                if (yield from self._match(fixed, (yield from self._refined(colours, image)))):
                    break
            colours = fixed
