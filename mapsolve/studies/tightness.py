"""Relaxations beside the exact optimum, and why they meet it or not."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import magnitude_at
from mapsolve.model.result import Result, finite_or_none
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.program import Level
from mapsolve.queries.relax import Relaxation, Relaxer, name_of
from mapsolve.queries.solve import solve
from mapsolve.relaxation.hierarchy import SEMIDEFINITE, cluster_size
from mapsolve.runtime.tracker import Tracker
from mapsolve.studies.reasons import reason_for_tightness
from mapsolve.support.checks import as_list
from mapsolve.support.display import columns_table, figure, listing, printable
from mapsolve.support.errors import InputError, LimitError
from mapsolve.support.interrupts import single_interrupt

# Each default relaxation, and the most columns at which it runs unasked.
_DEFAULTS = {"singleton": math.inf, "local": math.inf, "cycle": math.inf, "clusters-3": 5000, "junction-tree": 5000}
_CYCLES_SHOWN = 5
_ANSWERS = {True: "yes", False: "no", None: "?"}


class Comparison(NamedTuple):
    """One relaxation against the best value. `tight` is None while the question is open."""

    name: str
    bound: float
    gap: float
    tight: bool | None
    integral: bool | None
    fractional_share: float | None
    program_rows: int | None
    program_columns: int | None
    seconds: float
    stopped_by: str | None

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"bound": finite_or_none(self.bound), "gap": finite_or_none(self.gap)}

    def cells(self) -> list[str]:
        share = "?" if self.fractional_share is None else f"{self.fractional_share:.0%}"
        missing = "-" if self.name in SEMIDEFINITE else "?"
        size = [missing if count is None else f"{count:,}" for count in (self.program_rows, self.program_columns)]
        numbers = [figure(self.bound), "0" if self.tight else f"{self.gap:.4g}"]
        return [self.name, *numbers, _ANSWERS[self.tight], _ANSWERS[self.integral], share, *size, f"{self.seconds:.3f}"]


@dataclass(frozen=True, eq=False)
class Tightness:
    """The exact `result`, a comparison per relaxation (also as `report[name]`), and the relaxations' vertices."""

    result: Result
    relaxations: list[Comparison]
    skipped: dict[str, str]
    solutions: dict[str, Relaxation] = field(repr=False)
    model: FactorGraph = field(repr=False)
    conditioned: FlatModel = field(repr=False)

    def __getitem__(self, name: str) -> Comparison:
        return {comparison.name: comparison for comparison in self.relaxations}[name]

    @property
    def log_value(self) -> float:
        return self.result.log_value

    @property
    def status(self) -> str:
        return self.result.status

    @property
    def interrupted(self) -> bool:
        return "interrupt" in [self.result.stopped_by, *(comparison.stopped_by for comparison in self.relaxations)]

    @property
    def cycles(self) -> list[list[tuple[Hashable, ...]]]:
        """The frustrated cycles that `cycle` had to cut, as lists of edges, by falling multiplier."""
        return self.solutions["cycle"].cycles if "cycle" in self.solutions else []

    @property
    def reasons(self) -> list[str]:
        if theorem := reason_for_tightness(self.conditioned):
            return [theorem]
        if not (cycles := self.cycles):
            return ["no theorem on trees or attractive models applies"]
        lines = [
            f"frustrated cycle: {listing(_around(edges), len(edges), 16, ' - ')}" for edges in cycles[:_CYCLES_SHOWN]
        ]
        return lines + [f"and {len(cycles) - len(lines):,} more frustrated cycles"] * (len(cycles) > len(lines))

    def to_dict(self) -> dict[str, Any]:
        return {
            "log_value": finite_or_none(self.log_value),
            "upper_bound": finite_or_none(self.result.upper_bound),
            "status": str(self.status),
            "relaxations": [comparison.to_dict() for comparison in self.relaxations],
            "skipped": self.skipped,
            "reasons": self.reasons,
            "cycles": [list(map(str, _around(edges))) for edges in self.cycles],
        }

    def __str__(self) -> str:
        heads = ["relaxation", "bound", "gap", "tight", "integral", "fractional", "rows", "columns", "seconds"]
        table = columns_table([heads, *(comparison.cells() for comparison in self.relaxations)])
        notes = [f"{each.name} was stopped by {each.stopped_by}" for each in self.relaxations if each.stopped_by]
        notes += [f"{name} skipped: {why}" for name, why in self.skipped.items()]
        return "\n".join(
            [f"log value {figure(self.log_value)} ({self.status})", table, *map(printable, notes + self.reasons)]
        )


def _around(edges: Sequence[tuple[Hashable, ...]]) -> list[Hashable]:
    """The variables in their order round a cycle, whose edges come in any order."""
    import networkx as nx

    return [tail for tail, _ in nx.eulerian_circuit(nx.MultiGraph(list(edges)), edges[0][0])]


def check_levels(relaxations: Iterable[Level] | str) -> list[Level]:
    levels: list[Level] = [relaxations] if isinstance(relaxations, str) else as_list("relaxations", relaxations)
    # A list of clusters may be read twice.
    levels = [
        each if isinstance(each, str) else as_list("a relaxation", each, "a name or a list of clusters")
        for each in levels
    ]
    names = [level for level in levels if isinstance(level, str)]
    for name in [name for name in names if name not in SEMIDEFINITE]:
        cluster_size(name)
    if not levels or len(set(names)) < len(names) or len(levels) > len(names) + 1:
        raise InputError("name one relaxation at least, each once, and one list of clusters at most")
    return levels


@single_interrupt()
def tightness(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    relaxations: Iterable[Level] | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
) -> Tightness:
    """Compare relaxations with the optimum, which gets half of `time_limit` at most; they share the rest equally.

    The default is singleton, local and cycle, and also clusters-3 and junction-tree where they are small.
    """
    model = as_model(model)
    levels = check_levels(list(_DEFAULTS) if relaxations is None else relaxations)
    limits = make_limits(time_limit, threads, memory_limit)
    half = None if time_limit is None else time_limit / 2
    result = solve(
        model, evidence, soft_evidence=soft_evidence, time_limit=half, threads=threads, memory_limit=memory_limit
    )
    relaxer = Relaxer(model, evidence, limits, soft_evidence)
    if result.stopped_by == "interrupt":
        relaxer.stopped_by = "interrupt"
    solutions, skipped = _take_turns(relaxer, levels, _DEFAULTS if relaxations is None else {})
    referee = Tracker(relaxer.model, relaxer.observed, limits)
    result = _improved(result, referee, solutions.values())
    comparisons = [_compare(relaxation, result, referee) for relaxation in solutions.values()]
    return Tightness(result, comparisons, skipped, solutions, model, relaxer.conditioning.model)


def _take_turns(
    relaxer: Relaxer, levels: list[Level], most_columns: Mapping[str, float]
) -> tuple[dict[str, Relaxation], dict[str, str]]:
    """Each relaxation gets an equal share of the time that is left. Those that run out share what the others spare."""
    solutions: dict[str, Relaxation] = {}
    skipped: dict[str, str] = {}
    for _ in range(2):
        for index, level in enumerate(levels):
            name = name_of(level)
            try:
                solutions[name] = relaxer.solve(level, most_columns.get(name, math.inf), 1 / (len(levels) - index))
            except LimitError as error:
                skipped[name] = str(error)
                solutions.pop(name, None)
        unfinished = {name for name, each in solutions.items() if each.stopped_by == "time_limit"}
        levels = [level for level in levels if name_of(level) in unfinished]
    return solutions, skipped


def _improved(result: Result, tracker: Tracker, relaxations: Iterable[Relaxation]) -> Result:
    """An unfinished search's result, with the relaxations' bounds and the assignments at their vertices."""
    if result.stopped_by is None:
        return result
    tracker.started = time.monotonic() - result.seconds
    tracker.stop(result.stopped_by)
    tracker.tighten(result.upper_bound - tracker.offset)
    if result.states is not None:
        tracker.offer(tracker.conditioning.project(result.states))
    for relaxation in relaxations:
        tracker.tighten(relaxation.bound - tracker.offset)
        if (states := relaxation.likeliest()) is not None:
            tracker.offer(states)
    return tracker.result(result.method)


def _compare(relaxation: Relaxation, result: Result, referee: Tracker) -> Comparison:
    bound, value, program = relaxation.bound, result.log_value, relaxation.program
    slack = referee.tolerance_at(value) if value > -math.inf else 0.0
    tight: bool | None = None
    if bound <= max(value + slack, referee.graph.floor):
        is_all_rounding = slack > referee.precision.tolerance(magnitude_at(referee.conditioning.model, value))
        tight = None if is_all_rounding else True
    elif relaxation.attained > (value if result.stopped_by is None else result.upper_bound) + slack:
        tight = False
    free = len(referee.conditioning.free_variables)
    share = None if relaxation.fractional is None else len(relaxation.fractional) / max(1, free)
    rows = len(program.rhs) + sum(len(cuts.limits) for cuts in relaxation.cuts) if program else None
    columns = len(program.flat.loss) if program else None
    gap = bound - value if bound > value else 0.0
    about = relaxation.integral, share, rows, columns, relaxation.seconds, relaxation.stopped_by
    return Comparison(relaxation.name, bound, gap, tight, *about)
