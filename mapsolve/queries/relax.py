"""Solving one relaxation to optimality, and the method `lp`."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mapsolve.engines.lp import solve_by_linprog
from mapsolve.engines.semidefinite_optimum import SemidefiniteOptimum, check_spins
from mapsolve.engines.sifting import Sifting
from mapsolve.engines.simplex import Simplex
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING, magnitude_at
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.program import IntegerProgram, Level, Naming
from mapsolve.relaxation.hierarchy import SEMIDEFINITE
from mapsolve.relaxation.program import INTEGRALITY, Solution
from mapsolve.relaxation.spins import spin_form
from mapsolve.relaxation.splits import Cuts
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import supervise
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.auto import offer_greedy
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.interrupts import single_interrupt


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A relaxation's bound and its optimal vertex.

    If it has no point, `bound` is -inf. If `stopped_by` names a limit, `bound` is valid but may be higher than the
    relaxation's. In both cases there is no vertex, and whatever describes one is None.
    """

    name: str
    bound: float
    seconds: float
    stopped_by: str | None = None
    program: IntegerProgram | None = field(default=None, repr=False)
    solution: Solution | None = field(default=None, repr=False)
    cuts: tuple[Cuts, ...] = field(default=(), repr=False)

    @property
    def attained(self) -> float:
        """What the best point found scores. The relaxation's optimum lies between that and `bound`."""
        if not (self.program and self.solution):
            return -math.inf
        return min(self.bound, self.program.flat.value_at(self.solution.values))

    @property
    def values(self) -> Floats | None:
        """The weight of each of `program.columns`."""
        return self.solution.values.clip(0, 1) + 0.0 if self.solution else None

    @cached_property
    def marginals(self) -> dict[Hashable, Floats] | None:
        """Each variable's pseudo-marginal."""
        return self.program.marginals(self.solution.values) if self.program and self.solution else None

    @cached_property
    def multipliers(self) -> Floats | None:
        """For each of `program.rows` and then each cut, how fast the bound rises with its right-hand side."""
        if not (self.program and self.solution):
            return None
        multipliers, peaks = 0.0 - self.solution.duals, self.program.flat.peaks
        multipliers[: len(peaks)] += peaks
        return multipliers

    @cached_property
    def fractional(self) -> list[Hashable] | None:
        """The variables whose pseudo-marginal is spread over several states."""
        if not (self.program and self.solution):
            return None
        return self.program.names(self.program.flat.fractional(self.solution.values))

    @property
    def integral(self) -> bool | None:
        return None if self.fractional is None else not self.fractional

    @cached_property
    def cycles(self) -> list[list[tuple[Hashable, ...]]]:
        """The edges of the cycles whose inequalities lower the bound, by falling multiplier."""
        if not (self.program and self.solution and self.cuts):
            return []
        edges: list[Ints] = [part for cuts in self.cuts for part in np.split(cuts.edges, cuts.start[1:-1])]
        duals = self.solution.duals[len(self.program.rhs) :]
        active = np.argsort(duals, kind="stable")[: np.count_nonzero(duals < 1e-9 * duals.min())]
        return [[tuple(self.program.names(edge)) for edge in edges[cut]] for cut in active]

    def likeliest(self) -> Ints | None:
        """An assignment of the unobserved variables that the optimal point favours."""
        return self.program.flat.likeliest(self.solution.values) if self.program and self.solution else None


@dataclass(frozen=True, eq=False)
class SemidefiniteRelaxation(Relaxation):
    """It has no `program`. The `vectors` of its point are one per unobserved variable, then one for state 0."""

    score: float = field(default=-math.inf, repr=False)
    vectors: Floats | None = field(default=None, repr=False)
    rounded: Ints | None = field(default=None, repr=False)
    naming: Naming | None = field(default=None, repr=False)

    @property
    def attained(self) -> float:
        return self.score

    @property
    def _leanings(self) -> Floats | None:
        return None if self.vectors is None else (self.vectors[:-1] @ self.vectors[-1]).clip(-1, 1)

    @cached_property
    def marginals(self) -> dict[Hashable, Floats] | None:
        if self.naming is None or (leanings := self._leanings) is None:
            return None
        return self.naming.marginals((1 + np.outer(leanings, [1, -1]).ravel()) / 2)

    @cached_property
    def fractional(self) -> list[Hashable] | None:
        if self.naming is None or (leanings := self._leanings) is None:
            return None
        return self.naming.names(np.flatnonzero(np.abs(leanings) < 1 - 2 * INTEGRALITY))

    def likeliest(self) -> Ints | None:
        return self.rounded


class Relaxer:
    """Solves relaxations of one model under one set of limits.

    `cycle` starts where `local` ended, and a relaxation that ran out of time goes on if it is asked for again.
    """

    def __init__(
        self, model: FactorGraph, evidence: Assignment | None, limits: Limits, soft_evidence: SoftEvidence | None = None
    ) -> None:
        self.model, self.observed = absorbed(model, evidence, soft_evidence)
        self.limits, self.conditioning = limits, condition(self.model.compact, self.observed)
        self.stopped_by: str | None = None
        self._linear: dict[str, tuple[IntegerProgram, Simplex | Sifting]] = {}
        self._semidefinite: dict[str, SemidefiniteOptimum] = {}
        self._finished: dict[str, Relaxation] = {}
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def solve(self, level: Level, most_columns: float = math.inf, share: float = 1.0) -> Relaxation:
        """Within this `share` of the time that is left."""
        name, now = name_of(level), time.monotonic()
        deadline = now + share * (self.limits.deadline - now)
        stopped_by = None
        for step, own in [("local", "local")] * (name == "cycle") + [(name, level)]:
            if step not in self._finished:
                stopped_by = self._advance(step, own, most_columns, deadline)
            if step not in self._finished:
                break
        found = self._finished.get(name) or self._unfinished(name, stopped_by)
        return replace(found, seconds=self._seconds[name] + (self._seconds["local"] if name == "cycle" else 0))

    def _advance(self, name: str, level: Level, most_columns: float, deadline: float) -> str | None:
        """Work on a relaxation, and name what stopped that, if anything did before the end."""
        started, flat = time.monotonic(), self.conditioning.model
        if name in SEMIDEFINITE and flat.factor_count and flat.ceiling > -math.inf:
            check_spins(flat, self.limits.memory)
            work = partial(self._solve_semidefinite, name)
        else:  # With nothing to choose between, all relaxations are the same.
            work = partial(self._solve_linear, name, "local" if name in SEMIDEFINITE else level, most_columns)
        if self.stopped_by or started >= deadline:
            return self.stopped_by or "time_limit"
        self.limits.stop.raised = False
        reason = supervise(lambda: self._finished.update({name: work()}), self.limits.stop, deadline)
        self.limits.stop.raised = False
        self._seconds[name] += time.monotonic() - started
        self.stopped_by = None if reason == "time_limit" else reason
        return reason

    def _unfinished(self, name: str, stopped_by: str | None) -> Relaxation:
        """With the best bound that this relaxation has reached, or a weaker one that it includes."""
        if name in SEMIDEFINITE:  # It may lie above the tables' maxima.
            solver = self._semidefinite.get(name)
            bound, attained = (solver.bound, solver.attained) if solver else (math.inf, -math.inf)
            return SemidefiniteRelaxation(name, bound, 0.0, stopped_by, score=attained)
        weaker = ["singleton"] if name == "singleton" else ["singleton", "local"]
        bounds = [self._finished[each].bound for each in weaker if each in self._finished]
        if held := self._linear.get("local" if name == "cycle" else name):
            bounds.append(held[0].flat.given.ceiling - held[1].least_loss)
        return Relaxation(name, min([self.conditioning.model.ceiling, *bounds]), 0.0, stopped_by)

    def _solve_semidefinite(self, name: str) -> Relaxation:
        if name not in self._semidefinite:
            form = spin_form(self.conditioning.model.written_out)
            self._semidefinite[name] = SemidefiniteOptimum(form, self.limits.stop, triangles=SEMIDEFINITE[name])
        stopped_by = None if self._semidefinite[name].solve() else "precision"
        solver, naming = self._semidefinite.pop(name), Naming(self.model, self.conditioning)
        if self._is_beyond_limit(solver.bound):
            return SemidefiniteRelaxation(name, -math.inf, 0.0)
        point: dict[str, Any] = {"score": solver.attained, "vectors": solver.vectors, "rounded": solver.states}
        return SemidefiniteRelaxation(name, solver.bound, 0.0, stopped_by, naming=naming, **point)

    def _solve_linear(self, name: str, level: Level, most_columns: float) -> Relaxation:
        key = "local" if name == "cycle" else name
        if key not in self._linear:
            program = IntegerProgram(self.model, self.conditioning, level, self.limits, most_columns, may_sift=True)
            overlapping, flat = name.startswith("clusters-"), program.flat
            self._linear[key] = program, (Sifting if program.sifted else Simplex)(flat, self.limits, overlapping)
        program, solver = self._linear[key]
        solution = solver.solve(cycles=name == "cycle") if program.flat.ceiling > -math.inf else None
        if name != "local":
            del self._linear[key]
        bound = program.flat.given.ceiling - solution.loss if solution else -math.inf
        if solution and self._is_beyond_limit(bound):
            solution, bound = None, -math.inf
        return Relaxation(name, bound, 0.0, None, program, solution, tuple(solver.cuts))

    def _is_beyond_limit(self, bound: float) -> bool:
        """Whether this bound leaves no assignment that beats the limit on the total."""
        floor, precision = self.model.floor, self.model.precision()
        if not math.isfinite(floor):
            return floor > 0
        bound += ROUNDING * magnitude_at(self.conditioning.model, bound)
        return (
            bound <= floor if precision.decimals is None else precision.last_step(bound) <= precision.last_step(floor)
        )


def name_of(level: Level) -> str:
    return level if isinstance(level, str) else "clusters"


@single_interrupt()
def relax(
    model: ModelSource,
    name: Level = "local",
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
) -> Relaxation:
    """Solve a relaxation of the model as given, with no presolve.

    `name` is "singleton", "local", "cycle", "clusters-K", "junction-tree", or a list of clusters to add to "local";
    or, for a binary pairwise model, "semidefinite" or "semidefinite-triangles".
    """
    limits = make_limits(time_limit, memory_limit=memory_limit)
    return Relaxer(as_model(model), evidence, limits, soft_evidence).solve(name)


@dataclass(frozen=True, eq=False)
class RelaxedResult(Result):
    """What the method `lp` returns: a result, with the relaxation that it was rounded from."""

    relaxation: Relaxation = field(repr=False, kw_only=True)

    @property
    def marginals(self) -> dict[Hashable, Floats] | None:
        return self.relaxation.marginals

    @property
    def multipliers(self) -> Floats | None:
        return self.relaxation.multipliers

    @property
    def integral(self) -> bool | None:
        return self.relaxation.integral

    def to_dict(self) -> dict[str, Any]:
        marginals = self.marginals and [weights.tolist() for weights in self.marginals.values()]
        return {**super().to_dict(), "integral": self.integral, "marginals": marginals}


def solve_relaxed(tracker: Tracker, on_progress: Callable[[Progress], object] | None) -> RelaxedResult:
    found: list[tuple[IntegerProgram, Solution]] = []

    def work() -> None:
        program = IntegerProgram(tracker.graph, tracker.conditioning, "local", tracker.limits)
        if not tracker.model.variable_count:
            tracker.offer(np.empty(0, np.int64))
            found.append((program, Solution(program.objective, program.rhs, 0.0)))
        elif solution := solve_by_linprog(tracker, program.flat):
            found.append((program, solution))

    tracker.supervise(work, on_progress)
    if tracker.stopped_by and tracker.states is None and not tracker.solved:
        offer_greedy(tracker)
    tracker.stop("relaxation")
    result = tracker.result("lp")
    program, solution = found[0] if found else (None, None)
    stopped_by = None if found else result.stopped_by
    relaxation = Relaxation("local", result.upper_bound, result.seconds, stopped_by, program, solution)
    return RelaxedResult(**{each.name: getattr(result, each.name) for each in fields(Result)}, relaxation=relaxation)
