"""The dual of a labelling problem's local relaxation, and the small models of plain tables that it leaves."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.base import Stop
from mapsolve.kernels.labelling.graph import LabelGraph
from mapsolve.kernels.labelling.pruning import Pruning
from mapsolve.kernels.labelling.residuals import Residuals
from mapsolve.kernels.labelling.sweeps import Sweeps
from mapsolve.model.flat import FlatModel
from mapsolve.structure.labelling import Labelling, Shape, SharedTable
from mapsolve.support.arrays import Floats, Ints, Mask, starts_of

_LEAST_STRIP_WORK = 1e6  # Less would not pay for waking a thread.
_MOST_SEPARATING = 0.1  # The share of the nodes that may lie between strips, where one thread visits them all.
_SETTLED_SHARE = 0.5  # Of its belief, a node keeps half to tell its labels apart, and half informs the later ones.

T = TypeVar("T")
Array = TypeVar("Array", Ints, Mask)


class Losses(NamedTuple):
    """How far an assignment falls below the best of each shifted term. Together they are its gap."""

    nodes: Floats
    edges: Floats

    @property
    def total(self) -> float:
        return float(self.nodes.sum() + self.edges.sum())

    def largest_within(self, allowance: float) -> float:
        """A level such that the losses up to it add up to no more than the allowance."""
        small = np.sort(np.concatenate([losses[(losses > 0) & (losses <= allowance)] for losses in self]))
        count = int(np.searchsorted(small.cumsum(), allowance, "right"))
        return allowance if count == len(small) else math.nextafter(small[count], 0)


class LabelDual:
    """Nodes are the variables in `order`: strips that no edge joins, one for each thread, then those between them."""

    def __init__(self, labelling: Labelling, threads: int, stop: Stop) -> None:
        self.stop, self.constant, self.label_count = stop, labelling.constant, labelling.label_count
        self.pass_work = _message_work(labelling, _sweep_trials) * len(labelling.pairs)
        self.measure_work = 3 * _message_work(labelling, lambda table: table.radius) * len(labelling.pairs)
        labelling, starts = _in_strips(labelling, min(threads, int(self.pass_work / _LEAST_STRIP_WORK)))
        self._ranges = list(map(range, starts[:-1], starts[1:]))
        self._pool: ThreadPoolExecutor | None = None
        self.order, self.graph = labelling.variables, LabelGraph(labelling, stop)

    @staticmethod
    def bytes_for(labelling: Labelling) -> float:
        """Rows in single precision, one for a node and two for an edge; their links; and a network for moves."""
        return (len(labelling.row_start) + 2 * len(labelling.pairs)) * (4 * labelling.label_count + 80)

    def end_threads(self) -> None:
        """They start again if they are needed."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None

    @cached_property
    def _sweeps(self) -> Sweeps:
        return Sweeps(self.graph)

    @cached_property
    def ends(self) -> Ints:
        ends: Ints = self.graph.ends()
        return ends

    def around(self, marked: Mask, rings: int) -> Mask:
        """These nodes, and all within so many edges of them."""
        for _ in range(rings):
            marked = self.graph.widened(marked)
        return marked

    def in_model_order(self, by_node: Array) -> Array:
        result = np.empty_like(by_node)
        result[self.order] = by_node
        return result

    def _each_range(self, visit: Callable[[range], T], *, backward: bool = False) -> list[T]:
        first, *others, between = self._ranges
        results = [visit(between)] if backward else []
        self._pool = self._pool or ThreadPoolExecutor(max(1, len(others)))
        futures = [self._pool.submit(visit, strip) for strip in others]
        results += [visit(first), *(future.result() for future in futures)]
        return results if backward else [*results, visit(between)]

    def sweep(self, states: Ints | None = None) -> None:
        """There and back, which rounds the beliefs into `states`, if given."""
        sweeps = self._sweeps
        self._each_range(lambda nodes: sweeps.sweep(nodes.start, nodes.stop, False))
        self._each_range(lambda nodes: sweeps.sweep(nodes.start, nodes.stop, True, states), backward=True)

    def coast(self, momentum: float) -> None:
        """After a sweep, repeat a share of the shifts' move since the last call, as in Nesterov's method."""
        sweeps, edges, nodes = self._sweeps, self.graph.edge_count, self.graph.node_count
        self._each_range(
            lambda strip: sweeps.coast(strip.start * edges // nodes, strip.stop * edges // nodes, momentum)
        )

    def settle(self, states: Ints) -> tuple[float, Losses]:
        """A bound, and the losses of a possible assignment. The methods below use the shifts that it leaves."""
        sweeps, losses = self._sweeps, Losses(np.zeros(len(states)), np.zeros(self.graph.edge_count))
        self._each_range(lambda nodes: sweeps.settle(nodes.start, nodes.stop, _SETTLED_SHARE))
        sums = self._each_range(
            lambda nodes: Residuals(sweeps).measure(np.arange(nodes.start, nodes.stop), states, *losses)
        )
        return math.nextafter(math.fsum([*sums, self.constant]), math.inf), losses

    def remeasure(self, nodes: Ints, states: Ints, losses: Losses) -> None:
        """Update the losses at these nodes, and at their edges to earlier ones."""
        Residuals(self._sweeps).measure(nodes, states, *losses)

    def labels_within(self, nodes: Ints, margins: Floats) -> Mask:
        """A row for each of these nodes, which marks the labels that lose no more than its margin."""
        live: Mask = Residuals(self._sweeps).labels_within(nodes, margins)
        return live

    def prune(self, nodes: Ints, margins: Floats, states: Ints) -> Mask:
        """The same, counting the losses that a label forces on the other nodes too. The labels of `states` stay."""
        live: Mask = Pruning(Residuals(self._sweeps), nodes, margins, states).live_labels()
        return live

    def write_tables(self, label_start: Ints, labels: Ints, edge_start: Ints, values: Floats) -> None:
        Residuals(self._sweeps).write_tables(label_start, labels, edge_start, values)
        if self.stop.raised:
            raise StoppedError


class Excerpt:
    """Some ascending nodes on their `live` labels, with the edges among them. Each factor is a negated loss.

    With all nodes, and the dual's bound as its constant, its model has the values of the whole, rounded upwards.
    """

    def __init__(self, dual: LabelDual, nodes: Ints, live: Mask, constant: float) -> None:
        self.dual, self.nodes, self._live, self._constant = dual, nodes, live, constant
        self._sizes = np.zeros(dual.graph.node_count, np.int64)
        self._sizes[nodes] = np.count_nonzero(live, axis=1)
        self._lengths = self._sizes[dual.ends[0]] * self._sizes[dual.ends[1]]
        self.entry_count = int(self._sizes.sum() + self._lengths.sum())
        self.factor_count = len(nodes) + int(np.count_nonzero(self._lengths))
        self.open_count = int(np.count_nonzero(self._lengths > 1))  # Edges with a choice.

    @cached_property
    def _places(self) -> Ints:
        """Where each state of the model lies in `live`."""
        return np.flatnonzero(self._live)

    @cached_property
    def model(self) -> FlatModel:
        sizes, edges = self._sizes[self.nodes], np.flatnonzero(self._lengths)
        values, edge_start = np.empty(self.entry_count), len(self._places) + starts_of(self._lengths)
        self.dual.write_tables(starts_of(self._sizes), self._places % self.dual.label_count, edge_start, values)
        pairs = ((self._sizes > 0).cumsum() - 1)[self.dual.ends[:, edges].T]
        scope_start = starts_of(np.repeat([1, 2], [len(sizes), len(edges)]))
        scope_vars = np.concatenate([np.arange(len(sizes)), pairs.reshape(-1)])
        table_start = starts_of(np.concatenate([sizes, self._lengths[edges]]))
        return FlatModel(
            sizes, scope_start, scope_vars, np.arange(self.factor_count), table_start, values, self._constant
        )

    def labels_of(self, states: Ints) -> Ints:
        labels: Ints = self._places[self.model.state_start[:-1] + states] % self.dual.label_count
        return labels

    def states_of(self, labels: Ints) -> Ints:
        """A label that is not live gives way to one that is."""
        starts = self.model.state_start
        nearest = np.searchsorted(self._places, self.dual.label_count * np.arange(len(labels)) + labels)
        states: Ints = np.minimum(nearest, starts[1:] - 1) - starts[:-1]
        return states

    def undo(self, states: Ints) -> Ints:
        """With `project`, this makes an excerpt of all nodes a `Reduction`."""
        return self.dual.in_model_order(self.labels_of(states))

    def project(self, states: Ints) -> Ints:
        return self.states_of(states[self.dual.order])


def _sweep_trials(table: SharedTable) -> float:
    """What a sweep spends on each label of a message, in distances tried."""
    return {Shape.LINEAR: 2 * table.radius.bit_length(), Shape.QUADRATIC: 50}.get(table.shape, table.radius)


def _message_work(labelling: Labelling, trials: Callable[[SharedTable], float]) -> float:
    mean_trials = np.average(list(map(trials, labelling.tables)), weights=np.bincount(labelling.table_of))
    return float(8 + labelling.label_count * (0.5 + 0.07 * mean_trials))


def _in_strips(labelling: Labelling, most: int) -> tuple[Labelling, list[int]]:
    """Its nodes reordered, and where each strip starts, where those between them start, and the end."""
    nodes = np.arange(len(labelling.row_start))
    while most > 1:
        strips = nodes * most // len(nodes)
        first, second = labelling.pairs.T
        strips[np.maximum(first, second)[strips[first] != strips[second]]] = most
        counts = np.bincount(strips, minlength=most + 1)
        if counts[most] <= _MOST_SEPARATING * len(nodes):
            return labelling.reordered(np.argsort(strips, kind="stable")), starts_of(counts).tolist()
        most //= 2
    return labelling, [0, len(nodes), len(nodes)]
