"""Why evidence is impossible."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Mapping
from typing import Any

from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence, hard_evidence
from mapsolve.queries.options import ModelSource, as_model, make_limits, seconds_left
from mapsolve.queries.solve import solve
from mapsolve.runtime.problem import Limits
from mapsolve.support.errors import LimitError
from mapsolve.support.interrupts import single_interrupt


class Conflict(dict[Hashable, Any]):
    """Observations that are impossible together. None can be dropped, unless `stopped_by` names a limit."""

    def __init__(self, observations: Mapping[Hashable, Any], stopped_by: str | None = None) -> None:
        super().__init__(observations)
        self.stopped_by = stopped_by


@single_interrupt()
def conflict(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
) -> Conflict | None:
    """A part of the evidence that is impossible by itself, or None if the evidence is possible.

    It is empty if the model has no solution even without evidence. A time limit or Ctrl-C returns the smallest part
    that is known to be impossible. Soft evidence with zeros appears as the states that it leaves.
    """
    limits, model = make_limits(time_limit, threads, memory_limit), as_model(model)
    hard = hard_evidence(model.variables, evidence, soft_evidence)
    result = _first_solution(model, hard, limits)
    if result.stopped_by == "interrupt":
        raise KeyboardInterrupt
    if result.status == Status.UNKNOWN:
        raise LimitError(f"whether the evidence is possible is still open (stopped by {result.stopped_by})")
    return narrowed(model, hard, limits) if result.states is None else None


def narrowed(model: FactorGraph, impossible: Assignment, limits: Limits) -> Conflict:
    """Drop blocks of observations while the rest stays impossible, halving those that cannot go.

    An observation that is needed stays needed as others go. So k of n take about 2k log(n / k) solves.
    """
    kept = dict(impossible.items())
    blocks = [list(kept)] if kept else []
    try:
        while blocks:
            dropped = set(block := blocks.pop())
            rest = {name: state for name, state in kept.items() if name not in dropped}
            result = _first_solution(model, rest, limits)
            if result.status == Status.INFEASIBLE:
                kept = rest
            elif result.status == Status.UNKNOWN or result.stopped_by == "interrupt":
                return Conflict(kept, result.stopped_by)
            elif len(block) > 1:
                blocks += [block[: len(block) // 2], block[len(block) // 2 :]]
            if blocks and time.monotonic() > limits.deadline:
                return Conflict(kept, "time_limit")
    except KeyboardInterrupt:
        return Conflict(kept, "interrupt")
    return Conflict(kept)


def _first_solution(model: FactorGraph, evidence: Assignment, limits: Limits) -> Result:
    seconds, memory = seconds_left(limits), limits.memory.bytes
    return solve(model, evidence, gap=math.inf, time_limit=seconds, threads=limits.threads, memory_limit=memory)
