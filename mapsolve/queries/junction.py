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
from mapsolve.model.graph import FactorGraph
from mapsolve.model.marginals import Marginals
from mapsolve.model.precision import magnitude_at
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment
from mapsolve.queries.distribution import SUM_PRECISION, beyond_doubles, excluded_value, is_negligible
from mapsolve.queries.options import ModelSource, as_model, memory_of
from mapsolve.queries.posterior import SoftEvidence, centred, find_plan, impossible, log_likelihoods, require_memory
from mapsolve.queries.solve import solve
from mapsolve.queries.sums import log_partition, marginals
from mapsolve.runtime.supervision import interruptibly
from mapsolve.structure.cliques import Clique, clique_tree
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats

T = TypeVar("T")


class Compiled:
    """A plan for the whole model, which takes evidence as a bias. Not for use by several threads at once."""

    def __init__(self, model: FactorGraph, plan: Plan, offset: float, stop: Stop) -> None:
        """The plan is for the model as tables, with any helper variables last, less the offset."""
        self.model, self.variables, self.plan, self.offset, self.stop = model, model.variables, plan, offset, stop
        self._precision, flat = model.precision(), plan.model
        self._starts = flat.state_start.tolist()
        self._maxima = np.zeros(flat.variable_count)

    def bias(self, observed: Mapping[int, int]) -> Floats:
        bias, starts = np.zeros(self._starts[-1]), self._starts
        for variable, state in observed.items():
            bias[starts[variable] : starts[variable + 1]] = -math.inf
            bias[starts[variable] + state] = 0.0
        return bias

    def solve(self, observed: Mapping[int, int]) -> Result | None:
        """None where floating point cannot tell the best assignment from the rest."""
        started = time.monotonic()
        elimination = Elimination(self.plan, self._maxima, keep=True, bias=self.bias(observed))
        states, value, total = None, elimination.log_value + self.offset, None
        if value > -math.inf:
            if not self._precision.closes(0.0, magnitude_at(self.model.compact, value)):
                return None
            states = elimination.undo(np.empty(0, np.int64))[: len(self.variables)]
            value, total = self.model.evaluate(states, self._precision)
        states = None if value == -math.inf else states
        fields = Status.of(states is not None, True), "ve", value, value, time.monotonic() - started, None, states
        return Result(*fields, self.variables, objective_sign=self.model.objective_sign, total=total)


class JunctionTree:
    """The method of Lauritzen and Spiegelhalter: a tree of cliques, built once and calibrated for each evidence.

    `order` is an elimination order of all variables; the default is the best one found. The tree answers for the
    model as it was when compiled.
    """

    def __init__(
        self, model: ModelSource, order: Iterable[Hashable] | None = None, *, memory_limit: float | str | None = None
    ) -> None:
        model, memory = as_model(model), memory_of(memory_limit)
        self._model, self._memory_limit = model.to_factor_graph(), memory_limit
        steps, stop = None if order is None else model.variables.ordering(order), Stop()
        flat, offset = centred(self._model.flat)
        plan = find_plan(flat, stop, memory=memory) if steps is None else Plan(flat, steps, stop)
        self._compiled = Compiled(self._model, plan, offset, stop)
        self._plan, self._variables, self._lock = self._compiled.plan, self._compiled.variables, threading.Lock()
        self._sums = np.ones(len(self._variables))
        advice = "solve needs no tree, and belief_propagation approximates the marginals"
        require_memory(memory, self._plan, calibration_memory(self._plan), advice)

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels do not pickle, so the tree is compiled again, in the order that it has."""
        order = list(map(self._variables.name, self._plan.order.tolist()))
        return partial(JunctionTree, memory_limit=self._memory_limit), (self._model, order)

    @property
    def width(self) -> int:
        """The number of variables in the largest clique, less one."""
        return self._plan.width

    @cached_property
    def cliques(self) -> list[Clique]:
        """Each after its parent."""
        return clique_tree(self._plan, self._variables)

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
        flat, likelihoods = self._plan.model, log_likelihoods(self._variables, soft_evidence)
        bias, starts = self._compiled.bias(self._variables.observed(evidence)), flat.state_start
        for variable, logs in likelihoods.items():
            bias[starts[variable] : starts[variable + 1]] += logs
        elimination = KeptElimination(self._plan, self._sums, bias)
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
        return Marginals(self._variables, self._plan.model.state_start, values)

    def solve(self, evidence: Assignment | None = None) -> Result:
        """The most probable assignment."""
        result = self._run(lambda: self._compiled.solve(self._variables.observed(evidence)))
        return result or solve(self._model, evidence, threads=1, memory_limit=self._memory_limit)
