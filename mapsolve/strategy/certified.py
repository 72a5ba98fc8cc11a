"""A solve that leaves a certificate: `auto` finds the assignment, then a proof of the bound is built step by step.

Each step goes through the checker as it is made, so the engines only advise, and the bound is the one that `verify`
will find.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mapsolve.certificate.checker import Replay
from mapsolve.elimination.buckets import StoppedError
from mapsolve.engines.cuts import CutRounds
from mapsolve.kernels.ascent import Ascent
from mapsolve.kernels.base import Stop
from mapsolve.kernels.binary import BinaryCut
from mapsolve.model.certificate import Certificate, Step
from mapsolve.model.chance import Chance
from mapsolve.model.errors import LimitError
from mapsolve.model.result import ROUNDING, Progress, Result
from mapsolve.presolve.restriction import Unchanged
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.problems.problem import Reduced
from mapsolve.problems.supervision import supervise
from mapsolve.problems.tracker import Tracker
from mapsolve.relaxation.clusters import ClusterSearch
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.dual import Dual
from mapsolve.relaxation.spins import spin_form
from mapsolve.strategy.auto import is_sparse, solve_automatically
from mapsolve.strategy.proof_steps import View
from mapsolve.strategy.shrinking import widest_bits
from mapsolve.structure.orders import best_plan, greedy_order

_SCOUTING_SHARE = 1 / 3  # Of a time limit.
_CHEAP_WORK, _MOST_WORK = 6e7, 3e9  # Of an elimination: taken at once, and taken rather than a branch.
_WORK_PER_BUCKET = 20_000  # The checker takes buckets one by one, in Python.
_BUCKET_BITS = 8
_MOST_ENTRIES = 10_000_000  # Clusters stop here.
_COPIES = 3  # Of the steps, while their file is written.
_CUT_PATIENCE, _CLUSTER_PATIENCE = 40, 4
_PROGRESS = 0.9  # What a round must leave of the gap, or of the entries, to count as progress.
_SWEEPS, _MOST_BURSTS, _MOMENTUM = 10, 50, 0.7


def solve_with_certificate(
    tracker: Tracker, observed: dict[int, int], on_progress: Callable[[Progress], object] | None
) -> Result:
    prover = Prover(tracker, observed)
    tracker.supervise(prover.run, on_progress)
    result = tracker.result("auto")
    steps = list(prover.steps)  # After the result: a step that is still under way can only lower the bound.
    open_branches = 1 + sum((step.kind == "branch") - (step.kind == "leaf") for step in steps)
    proof = (*steps, *[Step("leaf")] * open_branches)
    return replace(result, certificate=Certificate(result.log_value, result.upper_bound, result.states, proof))


class _LeafReached(Exception):
    """The branch under study is bounded well enough, or exactly."""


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


class Prover:
    """Invariant: the tracker's bound is one that `steps` establish, once their open branches are made leaves."""

    def __init__(self, tracker: Tracker, observed: dict[int, int]) -> None:
        self.tracker, self.observed, self.stop = tracker, observed, tracker.limits.stop
        self.steps: list[Step] = []
        self._bytes = 0
        self._rng = Chance(tracker.limits.seed)

    def run(self) -> None:
        tracker, now = self.tracker, time.monotonic()
        self.replay = Replay(tracker.original, self.observed, tracker.limits.memory)
        Scout(tracker).run(now + _SCOUTING_SHARE * (tracker.limits.deadline - now))
        self._aim()
        try:
            while self.replay.open:
                self._settle_branch()
        except LimitError:
            tracker.stop("memory_limit")
        if not tracker.finished and tracker.limits.deadline < math.inf:  # The scout may have missed the optimum.
            Scout(tracker).run(tracker.limits.deadline)
        if not tracker.finished:
            tracker.stop("relaxation")

    def _aim(self) -> None:
        """Set the bound to aim for, the one that closes the gap, and the offset from the tracker's values."""
        tracker = self.tracker
        self.cutoff = self._closing = tracker.graph.floor
        self._offset = tracker.offset
        if tracker.states is not None and tracker.value > tracker.floor:
            value = tracker.original.score(tracker.conditioning.undo(tracker.states))
            self._offset = value - tracker.value
            self._closing = value + max(tracker.slack, ROUNDING * abs(value) / 2)
            self.cutoff = max(self._closing, value + 0.999 * (tracker.wanted_gap or 0))

    def _record(self, step: Step | None, *, replacing: bool = False) -> None:
        """Apply a step. It raises once the branch needs no more, so that no other method has to ask."""
        if step is not None:
            self._append(step, replacing)
        if self.stop.raised:
            raise StoppedError
        if self.replay.open[-1].bound <= self.cutoff or not self.replay.tables.layout.count:
            raise _LeafReached

    def _append(self, step: Step, replacing: bool = False) -> None:
        self._bytes += sum(array.nbytes for array in (*step.integers, step.numbers))
        self.tracker.limits.memory.require(_COPIES * self._bytes, "the certificate", "raise the limit")
        self.replay.apply(step)
        self.steps[len(self.steps) - replacing :] = [step]
        if (bound := self.replay.bound) <= self._closing:
            self.tracker.tighten(min(bound - self._offset, self.tracker.cutoff))
        else:  # Raised, so that rounding cannot make the tracker call a gap closed that the checker calls open.
            self.tracker.tighten(bound - self._offset + 4 * math.ulp(bound))

    @property
    def _margin(self) -> float:
        """How far the tables' bound has yet to fall."""
        return self.replay.tables.bound - self.cutoff

    def _view(self) -> View:
        return View(self.replay.tables)

    def _settle_branch(self) -> None:
        """Turn the last open branch into a leaf, or split it."""
        try:
            self._record(None)
            self._eliminate(_CHEAP_WORK)
            # Entries such as -1e20 must go before any shift, or they would drown the others in rounding.
            if self.replay.tables.spread > self._margin:
                self._prune()
            self._send_flow()
            self._cut_cycles()
            self._refine()
            self._eliminate(_MOST_WORK)
            self._split()
        except _LeafReached:
            self._append(Step("leaf"))

    def _eliminate(self, most_work: float) -> None:
        view = self._view()
        most_work -= _WORK_PER_BUCKET * view.model.variable_count
        if most_work > 0:
            plan = best_plan(view.model, most_work=most_work, stop=self.stop)
            if plan.work <= most_work and self.tracker.limits.memory.allows(3 * plan.memory(keep=True)):
                self._record(view.elimination(plan.order))

    def _prune(self) -> None:
        self._record(Step("prune", (), np.array([math.nextafter(self._margin, math.inf)])))

    def _send_flow(self) -> None:
        """One maximum flow closes an attractive binary model."""
        view = self._view()
        if is_binary_pairwise(view.model) and (cut := BinaryCut(view.model, self.stop)).orient():
            cut.solve(1)
            self._record(view.flow_shifts(cut))

    def _cut_cycles(self) -> None:
        """On sparse spin models. The proof holds the latest inequalities, so that a stopped run keeps their bound."""
        view = self._view()
        model = view.model
        if not (is_binary_pairwise(model) and is_sparse(model)) or model.ranges.has_zeros or self._margin == math.inf:
            return
        program, target = CutProgram(spin_form(model), self.stop), -self._margin
        rounds, recorded, least, stalls = CutRounds(program), math.inf, math.inf, 0
        self._record(view.spin_shifts())
        while stalls < _CUT_PATIENCE and not self.stop.raised:
            rounds.advance()
            gap = program.bound() - target
            least, stalls = (gap, 0) if gap < _PROGRESS * least else (least, stalls + 1)
            if gap < recorded / 2:
                self._record(view.cycle_penalties(program), replacing=recorded < math.inf)
                recorded = gap
                stalls += _CUT_PATIENCE * (gap <= 0)  # Only rounding is left, which more cuts cannot mend.

    def _refine(self) -> None:
        """Ascend, prune and eliminate while the model shrinks, and add clusters while the bound falls."""
        search: ClusterSearch | None = None
        clusters: list[list[int]] = []
        stalls, widened = 0, False
        while stalls < _CLUSTER_PATIENCE:
            margin, entries = self._margin, len(self.replay.tables.values)
            self._record(self._view().nesting(clusters))
            view = self._view()
            dual = self._ascend(view)
            self._prune()
            self._shrink(_BUCKET_BITS)
            shrank, clusters = len(self.replay.tables.values) < _PROGRESS * entries, []
            stalls = 0 if shrank or self._margin < _PROGRESS * margin else stalls + 1
            if not shrank and not widened:  # Clusters make elimination dearer, so it gets its chance first.
                widened = True
                self._eliminate(_MOST_WORK)
                self._shrink(widest_bits(self._view().model) or _BUCKET_BITS)
            elif not shrank and self._margin < math.inf and entries < _MOST_ENTRIES:
                search = search or ClusterSearch(self._margin, view.model.variable_count)
                found, _ = search.find(dual, self.stop, self._rng)
                clusters = [view.variables[list(cluster)].tolist() for cluster in found]

    def _ascend(self, view: View) -> Dual:
        dual = Dual(view.model)
        kernel = Ascent(dual, dual.node_order(), self.stop)
        bound, target = kernel.bound(), -self._margin
        for _ in range(_MOST_BURSTS):
            kernel.sweep(_SWEEPS, _MOMENTUM, bound - target)
            kernel.sweep(2)
            before, bound = bound, kernel.bound()
            if bound <= target or not before - bound > 0.02 * (bound - target):
                break
        self._record(view.dual_shifts(dual))
        return dual

    def _shrink(self, bits: float) -> None:
        """Merge nested tables, and eliminate all variables or else those with buckets of up to 2^`bits` entries."""
        self._record(self._view().nesting())
        self._eliminate(_CHEAP_WORK)
        view = self._view()
        if len(order := greedy_order(view.model, bits, stop=self.stop)):
            self._record(view.elimination(order))

    def _split(self) -> None:
        """On the variable in the most table entries, as fixing it does most for elimination."""
        view = self._view()
        model = view.model
        weights = np.bincount(model.scope_vars, np.repeat(np.diff(model.table_start), model.arities))
        self._append(Step("branch", (np.array([view.variables[weights.argmax()], 0]),)))
