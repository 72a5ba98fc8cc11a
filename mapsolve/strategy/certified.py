"""A solve that leaves a certificate. It is `auto`, in which a bound counts only if it comes with its proof."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from mapsolve.model.certificate import LEAF, Certificate, proof_of
from mapsolve.model.decomposition import for_certificates
from mapsolve.model.precision import CHECKER_ROUNDING, magnitude_at
from mapsolve.model.result import Progress, Result, Status
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.auto import offer_greedy, solve_automatically
from mapsolve.support.errors import LimitError

_MOST_ERROR = 16 * CHECKER_ROUNDING  # What a claim allows for, relative to the magnitude of the answer.


class CertifiedTracker(Tracker):
    """On the model with which a proof begins, and with the best assignment of the `whole`."""

    def __init__(self, whole: Tracker, observed: Mapping[int, int]) -> None:
        self.decomposition = decomposition = for_certificates(whole.original, bool(observed), whole.limits.memory)
        graph = decomposition.graph(whole.graph) if decomposition else whole.graph
        super().__init__(graph, observed, whole.limits, whole.wanted_gap, whole.precision)
        self.started, self.certified, self.proof = whole.started, True, proof_of(LEAF)
        if whole.states is not None:
            states = whole.conditioning.undo(whole.states)
            self.offer(self.conditioning.project(decomposition.project(states) if decomposition else states))

    @property
    def cutoff(self) -> float:
        """Below a floor that is not between two steps, the checker's rounding needs some room."""
        return max(self.floor - self._room, self.value + self.slack)

    @property
    def _room(self) -> float:
        return self.slack if self.precision.decimals is None else 0.0

    @property
    def solved(self) -> bool:
        return self.bound <= self.floor - self._room / 2 if self.value <= self.floor else super().solved


def solve_with_certificate(
    whole: Tracker, observed: Mapping[int, int], on_progress: Callable[[Progress], object] | None
) -> Result:
    tracker = CertifiedTracker(whole, observed)
    tracker.supervise(lambda: solve_automatically(tracker), on_progress)
    if tracker.states is None and not tracker.solved:
        offer_greedy(tracker)
    tracker.stopped_by = tracker.stopped_by or (None if tracker.solved else "precision")
    result = tracker.result("auto")
    if tracker.decomposition and result.states is not None:
        result = replace(result, states=tracker.decomposition.undo(result.states))
    magnitude = magnitude_at(tracker.original, result.upper_bound if result.states is None else result.log_value)
    tolerance, claimed = tracker.precision.tolerance(magnitude), result.upper_bound
    if claimed > -math.inf:
        claimed += _MOST_ERROR * magnitude + (0 if tracker.precision.counts_steps(magnitude) else tolerance)
    assert tracker.proof
    certificate = Certificate(
        result.log_value, claimed, result.states, (*tracker.conditioning.steps(), *tracker.proof())
    )
    result = replace(result, variables=whole.graph.variables, certificate=certificate)
    is_in_doubt = result.status == "optimal" and CHECKER_ROUNDING * magnitude > tolerance
    return _as_checked(whole, observed, result, certificate) if is_in_doubt else result


def _as_checked(whole: Tracker, observed: Mapping[int, int], result: Result, certificate: Certificate) -> Result:
    """Where values are so large that the checker's rounding may exceed the tolerance, only the checker can tell."""
    from mapsolve.certificate.checker import check

    try:
        verdict = check(whole.graph, observed, whole.precision, certificate, whole.limits.memory)
    except LimitError:
        return replace(result, status=Status.FEASIBLE, upper_bound=certificate.upper_bound, stopped_by="memory_limit")
    if verdict.status == "optimal":
        return result
    return replace(result, status=Status.FEASIBLE, upper_bound=verdict.upper_bound, stopped_by="precision")
