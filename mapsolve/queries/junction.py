"""The junction tree: a model compiled once, for any evidence."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.elimination.calibration import KeptElimination, calibration_memory
from mapsolve.kernels.base import Stop
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.flat import NOISY_MAX, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.marginals import Marginals
from mapsolve.model.precision import magnitude_at
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment, Variables
from mapsolve.queries.distribution import SUM_PRECISION, beyond_doubles, excluded_value, is_negligible
from mapsolve.queries.evidence import SoftEvidence, only_exclude, separate
from mapsolve.queries.options import ModelSource, as_model, memory_of
from mapsolve.queries.posterior import centred, find_plan, impossible, require_memory
from mapsolve.queries.solve import solve
from mapsolve.queries.sums import log_partition, marginals
from mapsolve.runtime.supervision import interruptibly
from mapsolve.structure.cliques import Clique, clique_tree
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Ints

T = TypeVar("T")


class Compiled:
    """A plan for the whole model, which takes evidence as a bias. Not for use by several threads at once."""

    def __init__(self, model: FactorGraph, plan: Plan, offset: float, stop: Stop) -> None:
        """The plan is for the model as tables, with any helper variables last, less the offset."""
        self.model, self.variables, self.plan, self.offset, self.stop = model, model.variables, plan, offset, stop
        self._precision, flat = model.precision(), plan.model
        self._starts = flat.state_start.tolist()
        self._maxima = np.zeros(flat.variable_count)

    def bias(self, observed: Mapping[int, int], likelihoods: Mapping[int, Floats]) -> Floats:
        bias, starts = np.zeros(self._starts[-1]), self._starts
        for variable, state in observed.items():
            bias[starts[variable] : starts[variable + 1]] = -math.inf
            bias[starts[variable] + state] = 0.0
        for variable, logs in likelihoods.items():
            bias[starts[variable] : starts[variable + 1]] += logs
        return bias

    def solve(self, observed: Mapping[int, int], likelihoods: Mapping[int, Floats]) -> Result | None:
        """None where floating point cannot tell the best assignment from the rest, or soft evidence meets costs."""
        started = time.monotonic()
        if not only_exclude(likelihoods) and (self.model.objective_sign or self.model.floor > -math.inf):
            return None
        elimination = Elimination(self.plan, self._maxima, keep=True, bias=self.bias(observed, likelihoods))
        states, value, total = None, elimination.log_value + self.offset, None
        if value > -math.inf:
            states = elimination.undo(np.empty(0, np.int64))[: len(self.variables)]
            added = [float(logs[states[variable]]) for variable, logs in likelihoods.items()]
            terms = magnitude_at(self.model.compact, value - sum(added)) + sum(map(abs, added))
            if not self._precision.closes(0.0, terms):
                return None
            value, total = self.model.evaluate(states, self._precision)
            value += sum(added)
        states = None if value == -math.inf else states
        fields = Status.of(states is not None, True), "ve", value, value, time.monotonic() - started, None, states
        return Result(*fields, self.variables, objective_sign=self.model.objective_sign, total=total)


class JunctionTree:
    """The method of Lauritzen and Spiegelhalter: a tree of cliques, built once and calibrated for each evidence.

    `order` is an elimination order of all variables; the default is the best one found. The tree answers for the
    model as it was when compiled. A long constraint lies along several cliques, which pass on what it has come to.
    """

    def __init__(
        self, model: ModelSource, order: Iterable[Hashable] | None = None, *, memory_limit: float | str | None = None
    ) -> None:
        model, memory = as_model(model), memory_of(memory_limit)
        self._model, self._memory_limit = model.to_factor_graph(), memory_limit
        self._steps, stop = None if order is None else model.variables.ordering(order), Stop()
        flat, offset = centred(Decomposition(self._model.compact, memory, summed=True).model)
        if self._steps is None:
            plan = find_plan(flat, stop, memory=memory)
        else:
            plan = Plan(flat, _with_helpers(flat, self._steps), stop)
        self._compiled = Compiled(self._model, plan, offset, stop)
        self._plan, self._variables, self._lock = self._compiled.plan, self._compiled.variables, threading.Lock()
        self._sums = np.ones(flat.variable_count)
        # The chain of a noisy-MAX has its sums, but not its maxima.
        self._has_maxima = flat.variable_count == len(self._variables) or NOISY_MAX not in model.compact.kind_codes
        advice = "solve needs no tree, and belief_propagation approximates the marginals"
        require_memory(memory, self._plan, calibration_memory(self._plan), advice)

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels do not pickle, so the tree is compiled again."""
        order = None if self._steps is None else list(map(self._variables.name, self._steps.tolist()))
        return partial(JunctionTree, memory_limit=self._memory_limit), (self._model, order)

    @property
    def width(self) -> int:
        """The number of variables in the largest clique, less one. What a long constraint passes on counts as one."""
        return self._plan.width

    @cached_property
    def cliques(self) -> list[Clique]:
        """Each after its parent."""
        (numbered := Variables()).add_sizes(self._plan.model.sizes)
        return _without_helpers(clique_tree(self._plan, numbered), self._variables)

    def __repr__(self) -> str:
        return f"<JunctionTree: {len(self.cliques):,} cliques, width {self.width}>"

    def __str__(self) -> str:
        return "\n".join(f"{index}: {clique}" for index, clique in enumerate(self.cliques))

    def _run(self, work: Callable[[], T]) -> T:
        with self._lock:
            self._compiled.stop.raised = False
            return interruptibly(work, self._compiled.stop, self._plan.work)

    def _sum(self, evidence: Assignment | None, soft_evidence: SoftEvidence | None) -> KeptElimination | None:
        """None where large costs or the limit on the total call for the care that the plain functions take."""
        flat, (observed, likelihoods) = self._plan.model, separate(self._variables, evidence, soft_evidence)
        elimination = KeptElimination(self._plan, self._sums, self._compiled.bias(observed, likelihoods))
        if (log_value := elimination.log_value + self._compiled.offset) == -math.inf:
            return elimination
        is_precise = SUM_PRECISION.closes(0.0, magnitude_at(flat, elimination.log_value))
        is_free = is_negligible(excluded_value(self._model, likelihoods), flat, log_value)
        return elimination if is_precise and is_free and not beyond_doubles(self._model, log_value) else None

    def log_partition(self, evidence: Assignment | None = None, *, soft_evidence: SoftEvidence | None = None) -> float:
        def total() -> float | None:
            elimination = self._sum(evidence, soft_evidence)
            return None if elimination is None else elimination.log_value + self._compiled.offset

        if (log_value := self._run(total)) is None:
            return log_partition(self._model, evidence, soft_evidence=soft_evidence, memory_limit=self._memory_limit)
        return log_value

    def marginals(self, evidence: Assignment | None = None, *, soft_evidence: SoftEvidence | None = None) -> Marginals:
        def calibrate() -> Floats | None:
            if (elimination := self._sum(evidence, soft_evidence)) is None:
                return None
            if elimination.log_value + self._compiled.offset == -math.inf:
                raise impossible(evidence, soft_evidence)
            return elimination.marginals()

        if (values := self._run(calibrate)) is None:
            return marginals(self._model, evidence, soft_evidence=soft_evidence, memory_limit=self._memory_limit)
        return Marginals(self._variables, self._model.compact.state_start, values)

    def solve(self, evidence: Assignment | None = None, *, soft_evidence: SoftEvidence | None = None) -> Result:
        """The most probable assignment."""
        given = separate(self._variables, evidence, soft_evidence)
        if self._has_maxima and (result := self._run(lambda: self._compiled.solve(*given))):
            return result
        return solve(self._model, evidence, soft_evidence=soft_evidence, threads=1, memory_limit=self._memory_limit)


def _with_helpers(model: FlatModel, order: Ints) -> Ints:
    """The user's order, with each helper just before the last of the user's variables that it shares a table with."""
    turns = np.full(model.variable_count, -1.0)
    turns[order] = np.arange(len(order))
    factors, helps = np.repeat(np.arange(model.factor_count), model.arities), model.scope_vars >= len(order)
    latest = np.zeros(model.factor_count)
    np.maximum.at(latest, factors, turns[model.scope_vars])
    np.maximum.at(turns, model.scope_vars[helps], latest[factors[helps]] - 0.5)
    return np.argsort(turns, kind="stable")


def _without_helpers(cliques: list[Clique], variables: Variables) -> list[Clique]:
    """Cliques of indices, by name. One that adds only helpers to its parent leaves its children to that parent."""
    named: list[Clique] = []
    places: list[int | None] = []
    for clique in cliques:
        sides: tuple[Any, Any] = clique.separator, clique.residual
        separator, residual = (tuple(variables.name(v) for v in side if v < len(variables)) for side in sides)
        parent = None if clique.parent is None else places[clique.parent]
        places.append(len(named) if residual else parent)
        named += [Clique(separator, residual, parent)] if residual else []
    return named
