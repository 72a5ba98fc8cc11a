"""Replaying the steps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.certificate.earlier.layout import Layout
from mapsolve.certificate.earlier.search import MiniBuckets
from mapsolve.certificate.earlier.semidefinite import semidefinite_bound
from mapsolve.certificate.earlier.tables import Tables
from mapsolve.certificate.layout import demand, demand_indices
from mapsolve.certificate.rounding import sum_above
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs


class Branch(NamedTuple):
    """Some assignments. Each is covered by `tables` or scores `pruned` at most, and none scores above `cap`."""

    tables: Tables
    pruned: float = -math.inf
    cap: float = math.inf

    @property
    def bound(self) -> float:
        return min(self.cap, max(self.pruned, self.tables.bound))

    def capped(self, *terms: float) -> Branch:
        """The same branch, once the sum of these terms is known to bound what its tables cover."""
        return self._replace(cap=min(self.cap, max(self.pruned, sum_above(terms))))


class Replay:
    """Invariant: every assignment that fits the evidence lies in an `open` branch or scores `closed` at most.

    Steps apply to the last open branch.
    """

    def __init__(self, model: FlatModel, live: Mask, memory: MemoryLimit) -> None:
        whole = Tables(*_written_out(model, memory), (model.constant,))
        self.open = [Branch(whole.restricted(live))]
        self.closed = -math.inf

    @property
    def bound(self) -> float:
        return max([self.closed, *(branch.bound for branch in self.open)])

    @property
    def is_complete(self) -> bool:
        return not self.open

    def apply(self, step: Step) -> None:
        branch = self.open[-1]._replace(cap=self.open[-1].bound)
        tables, arrays = branch.tables, step.integers
        match step.kind:
            case "leaf":
                self.closed, successors = max(self.closed, branch.bound), []
            case "branch":
                successors = [branch._replace(tables=part) for part in _split(tables, arrays[0])]
            case "prune":
                demand(len(step.numbers) == 1 and step.numbers[0] >= 0, "it needs one margin, of 0 or more")
                margin = float(step.numbers[0])
                pruned = max(branch.pruned, sum_above([*tables.constants, -margin]))
                successors = [branch._replace(tables=tables.pruned(margin), pruned=pruned)]
            case "merge":
                successors = [branch._replace(tables=tables.merged(*arrays))]
            case "shift":
                successors = [branch._replace(tables=tables.shifted(step.numbers, *arrays))]
            case "eliminate":
                successors = [branch._replace(tables=tables.eliminated(*arrays))]
            case "search":
                buckets = MiniBuckets(tables, arrays[0], arrays[1])
                successors = [branch.capped(*tables.constants, buckets.search(step.numbers, *arrays[2:]))]
            case "semidefinite":
                successors = [branch.capped(*tables.constants, semidefinite_bound(tables, step.numbers, *arrays))]
            case _:  # Penalties raise the values of assignments, so later steps go on without them.
                successors = [branch.capped(tables.penalised(step.numbers, *arrays).bound)]
        self.open[-1:] = successors


def _split(tables: Tables, decision: Ints) -> tuple[Tables, Tables]:
    """The tables without a variable's state, and with that state alone."""
    demand(len(decision) == 2, "it needs a variable and a state")
    states = tables.layout.singletons()
    demand_indices(decision[:1], states.count, "variable")
    demand_indices(decision[1:], states.sizes[decision[0]], "state")
    chosen = np.arange(states.start[-1]) == states.start[decision[0]] + decision[1]
    elsewhere = np.repeat(states.variables != decision[0], states.lengths)
    return tables.restricted(~chosen), tables.restricted(chosen | elsewhere)


def _written_out(model: FlatModel, memory: MemoryLimit) -> tuple[Layout, Floats]:
    """A plain table for each factor, with its weight applied."""
    layout = Layout(model.sizes, model.scope_start, model.scope_vars, memory)
    values = model.values[gather_runs(model.table_start, model.table_of)[1]]
    return layout, values if model.weights is None else values * np.repeat(model.weights, layout.lengths)
