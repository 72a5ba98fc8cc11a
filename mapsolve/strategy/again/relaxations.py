"""The relaxations that a solver keeps, and a solve that starts from the nearest one.

What is kept are multipliers, which give a valid bound whatever the tables and the evidence. So a stale relaxation can
only waste time. All pruning is done anew in each solve.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mapsolve.presolve.restriction import Unchanged
from mapsolve.presolve.roof import fits_network
from mapsolve.runtime.problem import Limits, Problem, Reduced, Steps
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.again.whole import Whole
from mapsolve.strategy.auto import solve_automatically
from mapsolve.strategy.shrinking import presolve_work

if TYPE_CHECKING:
    from mapsolve.strategy.again.cuts import KeptCuts
    from mapsolve.strategy.again.shifts import KeptShifts

_MOST_STARTS = 4  # Each for other evidence. One takes about as much memory as a dual's shifts or a pool of cuts.
_CHEAPEST_PRESOLVE = 0.25  # Of its nominal work, which is what a fresh solve spends on top of the effort at least.
_BYTES_PER_ENTRY = 50  # Of a dual and its shifted tables, or of a cut program.


class _Start(NamedTuple):
    """Where a relaxation stood under this evidence, after so many edits."""

    observed: Mapping[int, int]
    edits: int
    state: Any


class Relaxations:
    """The first solve builds none, as it works on a presolved and pruned model, which an edit makes void.

    `effort` is the most work that a proof by all engines has taken; while it is 0, there is nothing to gain.
    """

    def __init__(self) -> None:
        self.edits, self.effort = 0, 0.0
        self._engine: str | None = None
        self._starts: list[_Start] = []  # The one that was last of use goes first.
        self._failures = 0  # Less the successes.

    def note_proof(self, limits: Limits) -> None:
        """A solve with these limits has ended in a proof. Keep the relaxation that did much of its work, if one did."""
        work = Counter({engine: record.work for engine, record in limits.statistics.engines.items()})
        if "presolve" in work and (total := work.total()):
            self.effort = max(self.effort, total)
            for engine, own in ("kept cuts", work["cuts"]), ("kept shifts", work["ascent"] + work["loose core"]):
                if not self._engine and own >= limits.tuning.worth_keeping * total:
                    self._engine = engine

    def solve(self, tracker: Tracker, observed: Mapping[int, int], left_open: Callable[[], Problem]) -> None:
        """Try a kept relaxation, and then all engines on the problem that earlier findings leave open."""

        def slices() -> Iterator[None]:
            yield from self._try_kept(tracker, observed)
            if not tracker.finished:
                solve_automatically(_without_bound(left_open()))

        _run_until_pause(tracker.limits, slices())

    def _try_kept(self, tracker: Tracker, observed: Mapping[int, int]) -> Iterator[None]:
        engine, tuning, limits = self._engine, tracker.tuning, tracker.limits
        if not (engine and tuning.allows(engine) and self._failures <= tuning.spare_failures):
            return
        if not (
            fits_network(tracker.original) and limits.memory.allows(_BYTES_PER_ENTRY * tracker.original.entry_count)
        ):
            return
        with limits.statistics.running(engine):
            whole, kind = Whole(tracker), _kind_of(engine)
            if not (whole.is_precise and kind.suits(whole.model)):
                return
            kept = kind(whole, self._nearest(observed))
        spare = tuning.spare_presolves * presolve_work(whole)
        yield from _within(tuning.relaxing_effort * self.effort + spare, whole, engine, kept.relax())
        others = [start for start in self._starts if start.observed != observed]
        self._starts = [_Start(observed, self.edits, kept.state()), *others][:_MOST_STARTS]
        if not whole.finished:
            budget = tuning.closing_effort * self.effort / limits.threads + spare
            yield from _within(budget, whole, engine, kept.close_gap())
        saved_work = limits.statistics.engines[engine].work < self.effort + _CHEAPEST_PRESOLVE * presolve_work(whole)
        self._failures += -1 if tracker.finished and saved_work else 1

    def _nearest(self, observed: Mapping[int, int]) -> Any:
        """The state from which the fewest observations and tables have changed."""
        if not self._starts:
            return None
        changes = [len(start.observed.items() ^ observed.items()) + self.edits - start.edits for start in self._starts]
        self._starts.insert(0, self._starts.pop(changes.index(min(changes))))
        return self._starts[0].state


def _kind_of(engine: str) -> type[KeptCuts | KeptShifts]:
    """They load only when a later solve needs them."""
    if engine == "kept cuts":
        from mapsolve.strategy.again.cuts import KeptCuts

        return KeptCuts
    from mapsolve.strategy.again.shifts import KeptShifts

    return KeptShifts


def _without_bound(problem: Problem) -> Problem:
    """Engines get their shares by how fast they lower the bound, which an earlier solve's bound would hide."""
    unbounded = Reduced(problem, Unchanged(problem.model))
    unbounded.bound = problem.model.ceiling
    return unbounded


def _within(budget: float, problem: Problem, engine: str, steps: Steps) -> Iterator[None]:
    """Run an engine, slice by slice, for about this much work."""
    while budget > 0 and not problem.finished:
        with problem.limits.statistics.running(engine) as record:
            if (work := next(steps, None)) is None:
                return
        record.work += work
        budget -= work
        yield


def _run_until_pause(limits: Limits, slices: Iterator[None]) -> None:
    for _ in slices:
        if time.monotonic() >= limits.pause_at:
            limits.unfinished = partial(_run_until_pause, limits, slices)
            return
