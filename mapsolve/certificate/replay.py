"""Replaying the steps of a proof. docs/certificates.md says what each one means."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np

from mapsolve.certificate.cores import cores_bound
from mapsolve.certificate.excerpts import excerpt
from mapsolve.certificate.layout import ProofError, demand, demand_indices
from mapsolve.certificate.nogoods import Nogoods
from mapsolve.certificate.packings import colouring_bound
from mapsolve.certificate.rounding import LARGEST_NUMBER, allowance, sum_above
from mapsolve.certificate.search import search_bound
from mapsolve.certificate.spins import cycle_bound, semidefinite_bound
from mapsolve.certificate.tables import Tables
from mapsolve.model.certificate import Step
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, starts_of

Form = TypeVar("Form", Tables, Nogoods)


class Branch(NamedTuple):
    """Some assignments, whose best scores no more than `cap`. It scores `pruned` at most, or else `form` has as good a
    one on its `live` states. One with a given state scores no more than that state's bound, if there are any."""

    form: Tables | Nogoods
    live: Mask
    pruned: float = -math.inf
    cap: float = math.inf
    state_bounds: Floats | None = None

    @classmethod
    def of(cls, form: Tables | Nogoods) -> Branch:
        return cls(form, np.ones(form.sizes.sum(), bool))

    @property
    def bound(self) -> float:
        return min(self.cap, max(self.pruned, self.form.bound))

    def form_as(self, kind: type[Form]) -> Form:
        if not isinstance(self.form, kind):
            raise ProofError(f"it applies to {kind.__name__.lower()} only")
        return self.form

    def becoming(self, form: Tables | Nogoods, lost: float = -math.inf) -> Branch:
        """With another form, all of whose states are live."""
        return Branch.of(form)._replace(pruned=max(self.pruned, lost), cap=self.bound)

    def capped(self, *terms: float) -> Branch:
        """Once the sum of these terms is known to bound the form on the live states."""
        return self._replace(cap=min(self.cap, max(self.pruned, sum_above(terms))))

    def capped_by_state(self, bounds: Floats) -> Branch:
        bounds = np.where(self.live, bounds, -np.inf)
        best = np.maximum.reduceat(bounds, starts_of(self.form.sizes)[:-1]).min(initial=math.inf)
        return self.capped(float(best))._replace(state_bounds=bounds)

    def split(self, states: Ints) -> list[Branch]:
        """Without a state, and with its variable in that state."""
        demand(len(states) == 1, "it needs one state")
        demand_indices(states, len(self.live), "state")
        state_start, without, only = starts_of(self.form.sizes), self.live.copy(), self.live.copy()
        variable = np.searchsorted(state_start, states[0], "right") - 1
        own = slice(state_start[variable], state_start[variable + 1])
        without[states], only[own], only[states] = False, False, self.live[states]
        return [self._replace(live=live, cap=self.cap if live[own].any() else self.pruned) for live in (without, only)]

    def dropping(self, states: Ints, bound: float | None = None) -> Branch:
        """Without these states. What goes with them has this bound, or else theirs."""
        demand_indices(states, len(self.live), "state")
        states, live = states[self.live[states]], self.live.copy()
        if bound is None:
            bounds = np.full(len(states), math.inf) if self.state_bounds is None else self.state_bounds[states]
            bound = min(self.bound, bounds.max(initial=-math.inf))
        live[states] = False
        branch = self._replace(live=live, pruned=max(self.pruned, bound))
        is_possible = np.logical_or.reduceat(live, starts_of(self.form.sizes)[:-1]).all()
        return branch if is_possible else branch.capped(-math.inf)


@dataclass
class Frame:
    """Invariant: the best assignment of a problem lies in an `open` branch, or scores `closed` at most."""

    open: list[Branch]
    closed: float = -math.inf

    @property
    def bound(self) -> float:
        return max([self.closed, *(branch.bound for branch in self.open)])


@dataclass
class Detour:
    """A branch that waits for proofs of its own: one for each of its parts, or with a `step` one for itself."""

    frame: Frame
    waiting: list[Branch]
    step: float | None = None
    bounds: list[float] = field(default_factory=list)


class Replay:
    """Steps apply to the last open branch of the innermost frame. The first branch has the model's tables; its other
    factors, which score 0 at most, come in with the steps "expand" and "nogoods"."""

    def __init__(self, model: FlatModel, live: Mask, memory: MemoryLimit) -> None:
        self._model, self._memory = model, memory
        self._first = Tables.of(model.tables_and_rest[0], memory)
        self._whole = self._frame = Frame([Branch(self._first, live)])
        self._detours: list[Detour] = []

    @property
    def bound(self) -> float:
        return self._whole.bound

    @property
    def is_complete(self) -> bool:
        return not self._whole.open

    def apply(self, step: Step) -> None:
        frame = self._frame
        branch, arrays = frame.open[-1], step.integers
        match step.kind:
            case "leaf":
                self._close(branch.bound)
            case "branch":
                frame.open[-1:] = branch.split(*arrays)
            case "parts":
                self._start(Detour(frame, _parts(branch.form_as(Tables), *arrays)))
            case "round":
                branch.form_as(Tables)
                demand(
                    len(step.numbers) == 1 and 1 / LARGEST_NUMBER < step.numbers[0] < LARGEST_NUMBER, "it needs a step"
                )
                self._start(Detour(frame, [Branch(branch.form, branch.live)], float(step.numbers[0])))
            case _:
                frame.open[-1] = self._after(branch, step)

    def _start(self, detour: Detour) -> None:
        self._detours.append(detour)
        self._frame = Frame([detour.waiting.pop()])

    def _close(self, bound: float) -> None:
        """Close the last branch, and with it each one whose detour that completes."""
        while True:
            frame = self._frame
            frame.closed = max(frame.closed, bound)
            frame.open.pop()
            if frame.open or not self._detours:
                return
            detour = self._detours.pop()
            detour.bounds.append(frame.closed)
            if detour.waiting:
                return self._start(detour)
            branch, self._frame = detour.frame.open[-1], detour.frame
            if detour.step is None:
                bound = branch.capped(*branch.form.constants, *detour.bounds).bound
            else:
                bound = branch.capped(self._rounded(branch.form_as(Tables), detour.step, frame.closed)).bound

    def _others(self, tables: Tables) -> Nogoods:
        """The factors that are no tables, if these are the first tables."""
        model = self._model if tables is self._first else FlatModel.of_tables(tables.sizes, [], [])
        return Nogoods.of(model, self._memory)

    def _rounded(self, tables: Tables, step: float, bound: float) -> float:
        """Each assignment that is not far below the bound lies within `error` of whole steps below the ceiling."""
        if not math.isfinite(bound) or not (depth := tables.bound - bound + 2 * step) < LARGEST_NUMBER:
            return bound
        error = tables.pool.deviation(tables.layout.lengths, step, depth) + self._others(tables).deviation(step, depth)
        error = Fraction(2 * error + allowance(tables.layout.count + self._model.factor_count) * depth)
        ceiling = sum(map(Fraction, tables.constants))
        steps = math.ceil((ceiling - Fraction(bound) - error) / Fraction(step))
        return min(bound, math.nextafter(ceiling - steps * Fraction(step) + error, math.inf))

    def _after(self, branch: Branch, step: Step) -> Branch:
        live, numbers, arrays = branch.live, step.numbers, step.integers
        match step.kind:
            case "drop":
                return branch.dropping(arrays[0])
            case "pack":
                return branch.becoming(branch.form_as(Nogoods).packed(numbers, *arrays))
            case "prices":
                return branch.capped_by_state(branch.form_as(Nogoods).state_bounds(live, numbers, *arrays))
            case "colouring":
                return branch.capped(colouring_bound(branch.form_as(Nogoods), numbers, *arrays))
            case "cores":
                return branch.capped(cores_bound(branch.form_as(Nogoods), numbers, *arrays))
        tables = branch.form_as(Tables)
        match step.kind:
            case "expand":
                demand(tables is self._first, "it comes after the tables have changed")
                return branch.becoming(Tables.of(Decomposition(self._model, self._memory).model, self._memory))
            case "nogoods":
                return branch.becoming(*self._others(tables).with_tables(tables, numbers, *arrays))
            case "merge":
                return branch.becoming(tables.merged(live, *arrays))
            case "substitute":
                return branch.becoming(tables.substituted(*arrays))
            case "shift":
                return branch.becoming(tables.shifted(numbers, *arrays))
            case "forbid":
                return branch.becoming(*tables.forbidding(*arrays))
            case "eliminate":
                return branch.becoming(tables.eliminated(*arrays))
            case "restate":
                return branch.becoming(tables.restated(numbers))
            case "mirror":
                return _mirrored(branch, tables, *arrays)
            case "dominate":
                tables, live = tables.without_dominated(live, *arrays)
                return branch.becoming(tables).dropping(np.flatnonzero(~live), -math.inf)
            case "excerpt":
                return branch.becoming(excerpt(tables, numbers, *arrays))
            case "cycles":
                return branch.capped(*tables.constants, cycle_bound(tables, live, numbers, *arrays))
            case "semidefinite":
                return branch.capped(*tables.constants, semidefinite_bound(tables, live, numbers, *arrays))
            case _:
                return branch.capped(search_bound(tables, numbers, *arrays))


def _parts(tables: Tables, groups: Ints) -> list[Branch]:
    """The last part first. A table of the group -1 counts as 0."""
    demand(len(groups) == tables.layout.count and groups.max(initial=-1) >= 0, "it needs a group for each table")
    demand_indices(groups, len(groups), "group", -1)
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.searchsorted(groups[order], np.arange(groups.max() + 1)))[1:]
    return [Branch.of(tables.selected(chosen)) for chosen in reversed(members)]


def _mirrored(branch: Branch, tables: Tables, states: Ints) -> Branch:
    """Of two mirror images one lacks a given state of a binary variable."""
    demand(len(states) == 1 and (tables.sizes == 2).all(), "it needs binary variables, and one state")
    demand_indices(states, len(branch.live), "state")
    branch = branch.becoming(tables.mirrored())
    branch.live[states] = False
    return branch
