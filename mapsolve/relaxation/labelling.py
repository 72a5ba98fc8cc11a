"""The dual of a labelling problem's local relaxation, and the small models of plain tables that it leaves."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.base import Stop, zeros
from mapsolve.kernels.labelling.graph import LabelGraph
from mapsolve.kernels.labelling.pruning import Pruning
from mapsolve.kernels.labelling.residuals import Residuals
from mapsolve.kernels.labelling.sweeps import Sweeps
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.structure.labelling import Labelling, Shape, SharedTable
from mapsolve.support.arrays import Floats, Ints, Mask, starts_of
from mapsolve.support.team import Job, Team

_LEAST_STRIP_WORK = 4e5  # Less would not pay for waking a thread.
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
        self._seats = max(1, min(threads, int(self.pass_work / _LEAST_STRIP_WORK)))
        labelling, starts = _in_strips(labelling, self._seats)
        *self.strips, self.between = map(range, starts[:-1], starts[1:])
        self._pool: ThreadPoolExecutor | None = None
        self._earlier_shifts: object = None
        self.order, self.graph = labelling.variables, LabelGraph(labelling, stop)

    @staticmethod
    def bytes_for(labelling: Labelling) -> float:
        """Rows in single precision, one for a node and two for an edge; their links; and a network for moves."""
        return (len(labelling.row_start) + 2 * len(labelling.pairs)) * (4 * labelling.label_count + 80)

    @property
    def team(self) -> Team:
        return Team(self._seats, self._run_on_threads)

    def _run_on_threads(self, job: Job) -> None:
        self._pool = self._pool or ThreadPoolExecutor(max(1, self._seats - 1))
        helpers = [self._pool.submit(job, seat) for seat in range(1, self._seats)]
        try:
            job(0)
        finally:
            for helper in helpers:
                helper.result()

    def end_threads(self) -> None:
        """They start again if they are needed."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None

    @cached_property
    def _sweeps(self) -> Sweeps:
        sweeps = Sweeps(self.graph)
        self.each_range(lambda nodes: sweeps.load(nodes.start, nodes.stop))
        return sweeps

    @cached_property
    def ends(self) -> Ints:
        ends: Ints = self.graph.ends()
        return ends

    def around(self, marked: Mask, rings: int) -> Mask:
        """These nodes, and all within so many edges of them."""
        wider: Mask = self.graph.widened(marked, rings)
        return wider

    def in_model_order(self, by_node: Array) -> Array:
        result = np.empty_like(by_node)
        result[self.order] = by_node
        return result

    def each_range(self, visit: Callable[[range], T], *, backward: bool = False) -> list[T]:
        results = [visit(self.between)] if backward else []
        results += self.team.map(lambda _, strip: visit(strip), self.strips)
        return results if backward else [*results, visit(self.between)]

    def _each_share(self, work: Callable[[slice], T], count: int) -> list[T]:
        """For work on items that do not depend on each other."""
        cuts = [count * seat // self._seats for seat in range(self._seats + 1)]
        return self.team.map(lambda _, share: work(share), list(map(slice, cuts[:-1], cuts[1:])))

    def sweep(self, states: Ints | None = None) -> None:
        """There and back, which rounds the beliefs into `states`, if given."""
        sweeps = self._sweeps
        self.each_range(lambda nodes: sweeps.sweep(nodes.start, nodes.stop, False))
        self.each_range(lambda nodes: sweeps.sweep(nodes.start, nodes.stop, True, states), backward=True)

    def coast(self, momentum: float) -> None:
        """After a sweep, repeat a share of the shifts' move since the last call, as in Nesterov's method."""
        sweeps, count, earlier = self._sweeps, self.graph.edge_count, self._earlier_shifts
        if earlier is None:  # The first call only notes where the shifts are.
            self._earlier_shifts, momentum = (earlier := zeros(count * sweeps.width, np.float32)), 0
        self._each_share(lambda edges: sweeps.coast(edges.start, edges.stop, momentum, earlier), count)

    def excerpt_steps(self, model: FlatModel) -> Callable[[Ints], list[Step]]:
        """For the shifts as they are now: the steps from the model to the `Excerpt` of some nodes with all labels."""
        return partial(_excerpt_steps, model, self.order, *self._sweeps.stored_shifts())

    def drop_momentum(self) -> None:
        """This frees two fifths of the memory of an image's dual."""
        self._earlier_shifts = None

    def settle(self, states: Ints) -> tuple[float, Losses]:
        """A bound, and the losses of a possible assignment. The methods below use the shifts that it leaves."""
        sweeps, losses = self._sweeps, Losses(np.zeros(len(states)), np.zeros(self.graph.edge_count))
        self.each_range(lambda nodes: sweeps.settle(nodes.start, nodes.stop, _SETTLED_SHARE))
        sums = self.each_range(
            lambda nodes: Residuals(sweeps).measure(np.arange(nodes.start, nodes.stop), states, *losses)
        )
        return math.nextafter(math.fsum([*sums, self.constant]), math.inf), losses

    def remeasure(self, nodes: Ints, states: Ints, losses: Losses) -> None:
        """Update the losses at these nodes, and at their edges to earlier ones."""
        sweeps = self._sweeps
        self._each_share(lambda share: Residuals(sweeps).measure(nodes[share], states, *losses), len(nodes))

    def labels_within(self, nodes: Ints, margins: Floats) -> Mask:
        """A row for each of these nodes, which marks the labels that lose no more than its margin."""
        sweeps, live = self._sweeps, np.ones((len(nodes), self.label_count), bool)
        self._each_share(
            lambda share: Residuals(sweeps).keep_within(nodes[share], margins[share], live[share]), len(nodes)
        )
        return live

    def prune(self, nodes: Ints, margins: Floats, states: Ints) -> Mask:
        """The same, counting the losses that a label forces on the other nodes too. The labels of `states` stay."""
        sweeps, places = self._sweeps, np.full(self.graph.node_count, -1)
        places[nodes] = np.arange(len(nodes))
        live = np.ones((len(nodes), self.label_count), bool)

        def visit(rows: Floats, backward: bool, among: range) -> None:
            pruning = Pruning(Residuals(sweeps), nodes, places, margins, states, rows, live)
            first, last = np.searchsorted(nodes, [among.start, among.stop])
            pruning.visit(first, last, backward)

        for backward in False, True:
            self.each_range(partial(visit, np.zeros(live.shape), backward), backward=backward)
        return live

    def write_tables(self, label_start: Ints, labels: Ints, edge_start: Ints, values: Floats) -> None:
        Residuals(self._sweeps).write_tables(label_start, labels, edge_start, values)
        if self.stop.raised:
            raise StoppedError


def _excerpt_steps(model: FlatModel, order: Ints, shifts: Floats, unit: float, nodes: Ints) -> list[Step]:
    """Edges are the pair tables in the order of their earlier nodes."""
    pairs = order.argsort()[model.scope_vars[model.scope_start[:-1][model.arities == 2, None] + np.arange(2)]]
    by_edge, places = np.argsort(pairs.min(axis=1), kind="stable"), np.full(len(order), -1)
    places[nodes] = np.arange(len(nodes))
    amounts = np.multiply(shifts[by_edge.argsort()].ravel(), unit, dtype=float)
    inner = by_edge[(places[pairs[by_edge]] >= 0).all(axis=1)]
    scope_start = starts_of(np.repeat([1, 2], [len(nodes), len(inner)]))
    variables, hosts = np.append(places[nodes], places[np.sort(pairs[inner])]), len(nodes) + inner.argsort()
    return [
        Step("excerpt", (pairs.argmin(axis=1), order[nodes]), amounts),
        Step("merge", (scope_start, variables, np.append(hosts, places[nodes]))),
    ]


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

    def entries_by(self, group_of: Ints) -> Floats:
        """For groups of nodes that none of its edges joins."""
        edges = np.bincount(group_of[self.dual.ends[0]], self._lengths, len(group_of))
        return np.add(edges, np.bincount(group_of, self._sizes, len(group_of)), dtype=float)

    def only(self, kept: Mask) -> Excerpt:
        """`kept` has a flag for each of its nodes."""
        return self if kept.all() else Excerpt(self.dual, self.nodes[kept], self._live[kept], self._constant)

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
