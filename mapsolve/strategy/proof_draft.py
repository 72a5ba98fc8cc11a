"""A proof while it is being written.

Each step goes through the checker as it is made, so the engines only advise, and the bound is the one that `verify`
will find.
"""

from __future__ import annotations

import math

from mapsolve.certificate.checker import Replay
from mapsolve.certificate.search import MiniBuckets
from mapsolve.elimination.buckets import StoppedError
from mapsolve.model.certificate import Step
from mapsolve.model.precision import ROUNDING
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.proof_steps import View
from mapsolve.structure.orders import best_plan

_CHEAP_WORK = 6e7
_WORK_PER_BUCKET = 20_000  # The checker takes buckets one by one, in Python.
_COPIES = 3  # Of the steps, while their file is written.
_BOUNDING = "parity", "search", "semidefinite"  # These change no table, so a branch needs only the best of them.


class LeafReached(Exception):
    """The branch under study is bounded well enough, or as well as it can be."""


class Draft:
    """Invariant: the tracker's bound is one that `steps` establish, once their open branches are made leaves."""

    replay: Replay

    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.limits = tracker, tracker.limits
        self.steps: list[Step] = []
        self._bytes = self._branch_start = 0
        self.bound = -math.inf  # What the checker will find, once there is a step.

    def aim(self) -> None:
        """Set the bound to aim for, the one that closes the gap, and the offset from the tracker's values."""
        tracker = self.tracker
        self._cutoff = self._closing = tracker.graph.floor
        self._offset = tracker.offset
        if tracker.states is not None and tracker.value > tracker.floor:
            value = tracker.original.score(tracker.conditioning.undo(tracker.states))
            self._offset = value - tracker.value
            self._closing = value + max(tracker.slack, ROUNDING * abs(value) / 2)
            self._cutoff = max(self._closing, value + 0.999 * (tracker.wanted_gap or 0))

    @property
    def gap(self) -> float:
        """How far the bound of the branch under study has yet to fall."""
        return self.replay.open[-1].bound - self._cutoff

    @property
    def margin(self) -> float:
        """How far the bound of its tables alone has yet to fall."""
        return self.replay.tables.bound - self._cutoff

    def view(self) -> View:
        return View(self.replay.tables)

    def poll(self) -> None:
        if self.limits.stop.raised:
            raise StoppedError

    def record(self, step: Step | None, buckets: MiniBuckets | None = None) -> None:
        """Apply a step. It raises once the branch needs no more, so that no caller has to ask."""
        if step is not None:
            self.append(step, buckets)
        self.poll()
        if self.replay.open[-1].bound <= self._cutoff or not self.replay.tables.layout.count:
            raise LeafReached

    def append(self, step: Step, buckets: MiniBuckets | None = None) -> None:
        self._bytes += sum(array.nbytes for array in (*step.integers, step.numbers))
        self.limits.memory.require(_COPIES * self._bytes, "the certificate", "raise the limit")
        before = self.replay.open[-1].bound
        self.replay.apply(step, buckets)
        if step.kind not in _BOUNDING:
            self.steps.append(step)
        elif self.replay.open[-1].bound < before:
            kept = [earlier for earlier in self.steps[self._branch_start :] if earlier.kind not in _BOUNDING]
            self.steps[self._branch_start :] = [*kept, step]
        if step.kind in ("branch", "leaf"):
            self._branch_start = len(self.steps)
        self.bound = bound = self.replay.bound
        if bound <= self._closing:
            self.tracker.tighten(min(bound - self._offset, self.tracker.cutoff))
        else:  # Raised, so that rounding cannot make the tracker call a gap closed that the checker calls open.
            self.tracker.tighten(bound - self._offset + 4 * math.ulp(bound))

    def eliminate(self, most_work: float = 0) -> None:
        """Close the branch by elimination if that is cheap, or takes this much work at most."""
        view = self.view()
        most_work = max(most_work, _CHEAP_WORK) - _WORK_PER_BUCKET * view.model.variable_count
        if most_work > 0:
            plan = best_plan(view.model, most_work=most_work, stop=self.limits.stop)
            if plan.work <= most_work and self.limits.memory.allows(3 * plan.memory(keep=True)):
                self.record(view.elimination(plan.order))

    def completed(self) -> tuple[Step, ...]:
        """The steps so far, with a leaf for each open branch."""
        steps = list(self.steps)
        open_branches = 1 + sum((step.kind == "branch") - (step.kind == "leaf") for step in steps)
        return (*steps, *[Step("leaf")] * open_branches)
