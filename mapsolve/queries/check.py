"""Checking the methods against each other."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.solve import METHODS, solve
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.checks import as_list, check_choice
from mapsolve.support.display import columns_table, figure
from mapsolve.support.errors import InputError, LimitError
from mapsolve.support.interrupts import single_interrupt


@dataclass(frozen=True)
class CrossCheck:
    """Each method's result, why others were skipped, and the claims that contradict each other."""

    results: dict[str, Result]
    skipped: dict[str, str]
    conflicts: list[str]

    @property
    def agree(self) -> bool:
        return not self.conflicts

    def to_dict(self) -> dict[str, Any]:
        methods = {name: result.to_dict() for name, result in self.results.items()}
        methods |= {name: {"skipped": reason} for name, reason in self.skipped.items()}
        return {"agree": self.agree, "methods": methods, "conflicts": self.conflicts}

    def __str__(self) -> str:
        rows: list[Sequence[str]] = [("method", "status", "log value", "upper bound", "seconds", "stopped by")]
        for name, result in self.results.items():
            numbers = figure(result.log_value), figure(result.upper_bound), f"{result.seconds:.3f}"
            rows.append((name, result.status, *numbers, result.stopped_by or ""))
        proofs = [name for name, result in self.results.items() if result.status in ("optimal", "infeasible")]
        agreement = f"agree: no bound lies below a value; proved by {', '.join(proofs) or 'none'}"
        verdict = [f"DISAGREE: {conflict}" for conflict in self.conflicts] or [agreement]
        return "\n".join(
            [columns_table(rows), *(f"{name} skipped: {why}" for name, why in self.skipped.items()), *verdict]
        )


@single_interrupt()
def cross_check(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    methods: Iterable[str] = METHODS,
    time_limit: float | None = 20.0,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
) -> CrossCheck:
    """Run each method for up to `time_limit` seconds, rescore the answers, and compare every value with every bound."""
    model, observed = absorbed(as_model(model), evidence, soft_evidence)
    if not (names := [methods] if isinstance(methods, str) else as_list("methods", methods)):
        raise InputError("name one method at least")
    for name in names:
        check_choice("method", name, METHODS)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "memory_limit": memory_limit, "seed": seed}
    results: dict[str, Result] = {}
    skipped: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if any(result.stopped_by == "interrupt" for result in results.values()):
            skipped[name] = "interrupted"
            continue
        try:
            results[name] = solve(model, model.variables.named(observed), method=name, **options)
        except LimitError as error:
            skipped[name] = str(error)
    return CrossCheck(results, skipped, _conflicts(model, observed, results))


def _conflicts(model: FactorGraph, observed: dict[int, int], results: dict[str, Result]) -> list[str]:
    tracker, conflicts = Tracker(model, observed, make_limits()), []
    for name, result in results.items():
        if result.states is None:
            continue
        value, total = model.evaluate(result.states, tracker.precision)
        if any(result.states[variable] != state for variable, state in observed.items()):
            conflicts.append(f"{name}'s assignment contradicts the evidence")
        slack = tracker.tolerance_at(value) if value > -math.inf else 0.0
        if not math.isclose(value, result.log_value, rel_tol=0, abs_tol=slack):
            conflicts.append(f"{name} claims {result.log_value!r}, but its assignment scores {value!r}")
        for other, theirs in results.items():
            proved = theirs.status == "optimal"
            if proved and total and theirs.total:
                beaten = total.steps > theirs.total.steps
            else:
                beaten = value > (theirs.log_value if proved else theirs.upper_bound) + slack
            if beaten:
                conflicts.append(f"{name} found {value!r}, but {other} claims that {theirs.upper_bound!r} is the most")
    return conflicts
