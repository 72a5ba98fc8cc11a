"""Replaying a certificate on the original model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapsolve.certificate.claims import Judge
from mapsolve.certificate.layout import Layout, ProofError, demand, demand_indices
from mapsolve.certificate.old_layout import old_layout
from mapsolve.certificate.search import MiniBuckets
from mapsolve.certificate.semidefinite import semidefinite_bound
from mapsolve.certificate.tables import Tables, sum_above
from mapsolve.model.certificate import INTEGER_ARRAYS, Certificate, Step
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.result import Status, finite_or_none
from mapsolve.support.arrays import Floats, Ints, gather_runs

_FIRST_WITH_KINDS = 3  # A version.


class Verdict(NamedTuple):
    """The value and the bound that were established. They are true whether or not the certificate is `valid`.

    It is valid if every step applies and it establishes all that it claims; otherwise `reason` says what failed.
    """

    valid: bool
    status: Status
    log_value: float
    upper_bound: float
    reason: str | None

    def __bool__(self) -> bool:
        return self.valid

    def to_dict(self) -> dict[str, Any]:
        figures = {"log_value": finite_or_none(self.log_value), "upper_bound": finite_or_none(self.upper_bound)}
        return self._asdict() | figures | {"status": self.status.value}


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

    Steps apply to the last open branch. `whole` holds the model's own tables.
    """

    def __init__(self, model: FlatModel, observed: Mapping[int, int], memory: MemoryLimit) -> None:
        self.whole = Tables(*_written_out(model, memory), (model.constant,))
        live = np.ones(model.state_start[-1], bool)
        for variable, state in observed.items():
            live[model.state_start[variable] : model.state_start[variable + 1]] = False
            live[model.state_start[variable] + state] = True
        self.open = [Branch(self.whole.restricted(live))]
        self.closed = -math.inf

    @property
    def tables(self) -> Tables:
        return self.open[-1].tables

    @property
    def bound(self) -> float:
        return max([self.closed, *(branch.bound for branch in self.open)])

    def apply(self, step: Step, buckets: MiniBuckets | None = None) -> None:
        """Whoever has built the mini-buckets of a search from these tables may pass them, to save building them."""
        demand(self.open, "it comes after the last leaf")
        demand(len(step.integers) == INTEGER_ARRAYS.get(step.kind), "it is of no known kind")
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
                buckets = buckets or MiniBuckets(tables, arrays[0], arrays[1])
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


def _selected_entries(whole: Tables, observed: Mapping[int, int], states: Ints) -> list[float]:
    layout, sizes = whole.layout, whole.layout.sizes
    demand(states.shape == sizes.shape, f"it has {len(states)} variables, and the model {len(sizes)}")
    demand(((states >= 0) & (states < sizes)).all(), "it has a state that the model lacks")
    demand(all(states[variable] == state for variable, state in observed.items()), "it contradicts the evidence")
    positions = np.zeros(layout.count, np.int64)
    for axis in range(layout.arities.max(initial=0)):
        factors = np.flatnonzero(layout.arities > axis)
        variables = layout.variables[layout.scope_start[factors] + axis]
        positions[factors] = positions[factors] * sizes[variables] + states[variables]
    return [*whole.constants, *whole.values[layout.start[:-1] + positions].tolist()]


def check(model: FactorGraph, observed: Mapping[int, int], certificate: Certificate, memory: MemoryLimit) -> Verdict:
    """Judge a certificate whose claims are floats, and whose arrays are flat, of 64-bit numbers, and ours alone."""
    if certificate.version < _FIRST_WITH_KINDS:
        model = old_layout(model, memory) or model
    if (flat := model.compact).kinds is not None:
        decomposition, states = Decomposition(flat, memory), certificate.states
        if states is not None and states.shape == flat.sizes.shape and ((states >= 0) & (states < flat.sizes)).all():
            certificate = replace(certificate, states=decomposition.project(states))
        return check(decomposition.graph(model), observed, certificate, memory)
    replay, entries, reason, place = Replay(flat, observed, memory), [-math.inf], None, "the assignment"
    judge = Judge(model, replay.tables)
    try:
        if certificate.states is not None:
            selected = _selected_entries(replay.whole, observed, certificate.states)
            entries = selected if judge.is_solution(certificate.states) else entries
        for number, step in enumerate(certificate.steps, 1):
            place = f"step {number} ({step.kind})"
            replay.apply(step)
        place = "the proof"
        demand(not replay.open, "a branch is missing")
    except ProofError as error:
        reason = f"{place}: {error}"
    bound = judge.on_solutions(replay.bound)
    reason = reason or judge.false_claim(certificate, entries, bound)
    return Verdict(reason is None, judge.status(entries, bound), math.fsum(entries), bound, reason)
