"""A solve that leaves a certificate: `auto` finds the assignment, then a proof of the bound is built step by step."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace

from mapsolve.certificate.checker import Replay
from mapsolve.kernels.base import Stop
from mapsolve.model.certificate import Certificate, Step
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.result import Progress, Result, Status
from mapsolve.presolve.restriction import Unchanged
from mapsolve.runtime.problem import Reduced
from mapsolve.runtime.supervision import supervise
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.auto import offer_greedy, solve_automatically
from mapsolve.strategy.proof_draft import Draft, LeafReached
from mapsolve.support.errors import LimitError

_SCOUTING_SHARE = 1 / 3  # Of a time limit.


def solve_with_certificate(
    tracker: Tracker, observed: dict[int, int], on_progress: Callable[[Progress], object] | None
) -> Result:
    if tracker.original.kinds is not None:
        return _solve_decomposed(tracker, observed, on_progress)
    draft = Draft(tracker)
    tracker.supervise(lambda: _prove(draft, observed), on_progress)
    if tracker.states is None and not tracker.solved:
        offer_greedy(tracker)
    result = tracker.result("auto")
    steps = draft.completed()  # After the result: a step that is still under way can only lower the bound.
    if result.status == "optimal" and not tracker.precision.closes(draft.bound - result.log_value, 0):
        result = replace(result, status=Status.FEASIBLE, upper_bound=draft.bound, stopped_by="precision")
    claimed = result.upper_bound if result.states is None else max(result.upper_bound, draft.bound)
    return replace(result, certificate=Certificate(result.log_value, claimed, result.states, steps))


def _solve_decomposed(
    whole: Tracker, observed: dict[int, int], on_progress: Callable[[Progress], object] | None
) -> Result:
    """The steps are about tables, and the assignment is about the user's variables."""
    decomposition = Decomposition(whole.original, whole.limits.memory)
    tracker = Tracker(decomposition.graph(whole.graph), observed, whole.limits, whole.wanted_gap)
    if whole.states is not None:
        tracker.offer(tracker.conditioning.project(decomposition.project(whole.conditioning.undo(whole.states))))
    result = solve_with_certificate(tracker, observed, on_progress)
    assert result.certificate
    states = None if result.states is None else decomposition.undo(result.states)
    certificate = replace(result.certificate, states=states)
    return replace(result, states=states, variables=whole.graph.variables, certificate=certificate)


class Scout(Reduced):
    """The whole problem under a stop flag of its own. It passes on assignments, but not its uncertified bound."""

    def __init__(self, tracker: Tracker) -> None:
        super().__init__(tracker, Unchanged(tracker.model))
        self.limits, self.wanted_gap = replace(tracker.limits, stop=Stop()), tracker.wanted_gap or 0.0

    @property
    def finished(self) -> bool:
        return self.limits.stop.raised or super().finished

    def run(self, deadline: float) -> None:
        supervise(lambda: solve_automatically(self), self.limits.stop, deadline, self._tightened)

    def _tightened(self) -> None:
        # Half of the wanted gap is left to the proof.
        if self.finished or self.bound - self.parent.value <= self.wanted_gap / 2:
            self.limits.stop.raised = True


def _prove(draft: Draft, observed: dict[int, int]) -> None:
    tracker, now = draft.tracker, time.monotonic()
    draft.replay = Replay(tracker.original, observed, tracker.limits.memory)
    Scout(tracker).run(now + _SCOUTING_SHARE * (tracker.limits.deadline - now))
    draft.aim()
    try:
        while draft.replay.open:
            _settle_branch(draft)
    except LimitError:
        tracker.stop("memory_limit")
    if not tracker.finished and tracker.limits.deadline < math.inf:  # The scout may have missed the optimum.
        Scout(tracker).run(tracker.limits.deadline)
    if not tracker.finished:
        tracker.stop("relaxation")


def _settle_branch(draft: Draft) -> None:
    """Turn the last open branch into a leaf, or split it."""
    try:
        draft.record(None)
        draft.eliminate()
        from mapsolve.strategy.proof_tactics import Tactics  # A small model is proved sooner than the engines load.

        Tactics(draft).tighten()
        draft.append(draft.view().branching())
    except LeafReached:
        draft.append(Step("leaf"))
