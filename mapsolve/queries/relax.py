"""Solving one relaxation to optimality, and the method `lp`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.engines.lp import solve_by_linprog
from mapsolve.engines.simplex import Simplex
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING, magnitude_at
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.evidence import absorbed
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.program import IntegerProgram, Level
from mapsolve.relaxation.program import Solution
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


class Relaxer:
    """Solves relaxations of one model under one set of limits; `cycle` starts where `local` ended."""

    def __init__(self, model: FactorGraph, evidence: Assignment | None, limits: Limits) -> None:
        self.model, observed = absorbed(model, evidence)
        self.limits, self.conditioning = limits, condition(self.model.compact, observed)
        self._local: tuple[IntegerProgram, Simplex, Relaxation] | None = None
        self.stopped_by: str | None = None

    def solve(self, level: Level, most_columns: float = math.inf) -> Relaxation:
        started, ceiling = time.monotonic(), self.conditioning.model.ceiling
        name = level if isinstance(level, str) else "clusters"
        found: list[Relaxation] = []
        if started >= self.limits.deadline:
            self.stopped_by = self.stopped_by or "time_limit"
        if not self.stopped_by:
            self.stopped_by = supervise(
                lambda: found.append(self._solve(name, level, most_columns)), self.limits.stop, self.limits.deadline
            )
        if found:
            return found[0]
        bound = ceiling - self._local[1].least_loss if name == "cycle" and self._local else ceiling
        return Relaxation(name, bound, time.monotonic() - started, self.stopped_by)

    def _solve(self, name: str, level: Level, most_columns: float) -> Relaxation:
        if name == "cycle":
            if not self._local:
                self._solve("local", "local", most_columns)
            assert self._local
            program, simplex, local = self._local
            return self._finish(name, program, simplex, time.monotonic() - local.seconds)
        started = time.monotonic()
        program = IntegerProgram(self.model, self.conditioning, level, self.limits, most_columns)
        simplex = Simplex(program.flat, self.limits.stop, overlapping=name.startswith("clusters-"))
        relaxation = self._finish(name, program, simplex, started)
        if name == "local":
            self._local = program, simplex, relaxation
        return relaxation

    def _is_beyond_limit(self, bound: float) -> bool:
        """Whether this bound leaves no assignment that beats the limit on the total."""
        floor, precision = self.model.floor, self.model.precision()
        if not math.isfinite(floor):
            return floor > 0
        bound += ROUNDING * magnitude_at(self.conditioning.model, bound)
        return (
            bound <= floor if precision.decimals is None else precision.last_step(bound) <= precision.last_step(floor)
        )

    def _finish(self, name: str, program: IntegerProgram, simplex: Simplex, started: float) -> Relaxation:
        if self.limits.stop.raised:
            raise StoppedError
        solution = simplex.solve(cycles=name == "cycle") if program.flat.ceiling > -math.inf else None
        bound = program.flat.given.ceiling - solution.loss if solution else -math.inf
        if solution and self._is_beyond_limit(bound):
            solution, bound = None, -math.inf
        return Relaxation(name, bound, time.monotonic() - started, None, program, solution, tuple(simplex.cuts))


@single_interrupt()
def relax(
    model: ModelSource,
    name: Level = "local",
    evidence: Assignment | None = None,
    *,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
) -> Relaxation:
    """Solve a relaxation of the model as given, with no presolve.

    `name` is "singleton", "local", "cycle", "clusters-K", "junction-tree", or a list of clusters to add to "local".
    """
    limits = make_limits(time_limit, memory_limit=memory_limit)
    return Relaxer(as_model(model), evidence, limits).solve(name)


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
