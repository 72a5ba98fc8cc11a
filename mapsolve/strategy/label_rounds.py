"""The course of a labelling problem: rounds of sweeps, with moves and cores between them, then the general engines."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator
from functools import cached_property

import numpy as np

from mapsolve.engines.labelling import LabelAscent, solve_by_steps
from mapsolve.kernels.labelling.convex import is_convex
from mapsolve.presolve.restriction import Restriction
from mapsolve.relaxation.labelling import Excerpt, LabelDual
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Problem, Reduced, Steps
from mapsolve.strategy.label_cores import LabelCore, live_labels, starting_work
from mapsolve.strategy.refinement import solve_alone
from mapsolve.strategy.shrinking import simplified
from mapsolve.structure.labelling import Labelling

_NOISES_LEFT = 10  # A gap within so many times the noise has little else in it.
_WORTH_A_ROUGH_CORE = 0.25  # Its share of the exact core's nodes, as the exact one must still follow.
_Course = Generator[float, None, "Problem | None"]  # Steps that may end in a problem for the general engines.


class LabelRounds:
    """`finish` gets what is left of the problem once sweeps and cores are of no more use."""

    def __init__(self, problem: Problem, labelling: Labelling, finish: Callable[[Problem], None]) -> None:
        self.problem, self.limits, self.tuning = problem, problem.limits, problem.limits.tuning
        self.limits.memory.require(LabelDual.bytes_for(labelling), "the solver", "raise the limit")
        self.dual = LabelDual(labelling, min(self.limits.threads, self.tuning.most_threads), self.limits.stop)
        self.ascent = LabelAscent(problem, labelling, self.dual)
        self._finish, self._steps = finish, self._course()
        self._work: dict[str, float] = defaultdict(float)  # By engine.
        self._bounds: list[tuple[float, float]] = []  # After so much work on sweeps.
        self._moves_gained = self.tuning.allows("expansion")
        self._shrinkage, self._round_work = 0.0, 1.0  # What the last round left of the gap, and what it took.
        self._core_budget = self._next_core = 0.0  # The last attempt's budget, and the sweeps' work before the next.

    def run(self) -> None:
        """Like `Scheduler.run`."""
        rest = None
        try:
            while not self.problem.finished and time.monotonic() < self.limits.pause_at:
                next(self._steps)
        except StopIteration as end:
            rest = end.value
        finally:
            self.dual.end_threads()
        if rest:
            del self.dual, self.ascent  # Unless the rest refers to them, this frees the shifts.
            self._finish(rest)
        elif self.problem.finished:
            if self.ascent.has_news:
                with self.limits.statistics.running("labelling"):
                    self.ascent.offer()
            self._steps.close()  # They refer back to us, so the shifts would otherwise wait for the collector.
        else:
            self.limits.unfinished = self.run

    @cached_property
    def _stepped(self) -> Problem:
        """Finding the steps takes a pass over all values, which the first answers do not wait for."""
        return in_whole_steps(self.problem)

    @property
    def _gap(self) -> float:
        return max(self.problem.bound - self.problem.value, math.ulp(0))

    def _course(self) -> _Course:
        if is_convex(self.dual.graph) and self.tuning.allows("convex steps"):
            yield from self._charged("convex steps", solve_by_steps(self.problem, self.dual))
        sweeps, longest = 1, self.tuning.longest_round * (1 + self.dual.measure_work / self.dual.pass_work) / 2
        while True:
            full = sweeps >= self.tuning.first_full_round
            yield from self._round(sweeps, with_moves=full and self.tuning.allows("expansion"))
            if full and self._work["labelling"] >= self._next_core and (rest := (yield from self._try_to_close())):
                return rest
            sweeps = min(2 * sweeps, math.ceil(longest))

    def _charged(self, engine: str, steps: Steps) -> Steps:
        while True:
            with self.limits.statistics.running(engine) as record:
                work = next(steps, None)
                record.work += work or 0
            self._work[engine] += work or 0
            yield work or 0  # At the end too, as the engine may have stopped short.
            if work is None:
                return

    def _round(self, sweeps: int, *, with_moves: bool) -> Steps:
        gap, before, work = self._gap, sum(self._work.values()), self._work
        yield from self._charged("labelling", self.ascent.climb(sweeps))
        self._bounds.append((work["labelling"], self.problem.bound))
        while with_moves and work["expansion"] < self.tuning.expansion_work[not self._moves_gained] * work["labelling"]:
            value = self.problem.value
            yield from self._charged("expansion", self.ascent.expand())
            self._moves_gained = self.problem.value > value
        self._shrinkage, self._round_work = self._gap / gap, sum(work.values()) - before

    def _progress(self) -> float:
        """The share of the gap that the later half of the sweeps has closed."""
        earlier = next(bound for work, bound in reversed(self._bounds) if work <= self._work["labelling"] / 2)
        return (earlier - self.problem.bound) / (earlier - self.problem.bound + self._gap)

    def _try_to_close(self) -> _Course:
        """Try the core if it is affordable. Once sweeps are slow and a core is no help, return the rest."""
        tuning, swept = self.tuning, self._work["labelling"]
        slow = self._progress() < tuning.slow_sweeps
        budget = (
            max(2 * self._core_budget, swept) if slow else tuning.label_core_work * swept - self._work["loose core"]
        )
        if budget <= self._core_budget:
            return None
        self._next_core = tuning.label_core_spacing * swept
        self.ascent.report(self._stepped)
        core = self._core()
        headroom = tuning.brisk_headroom if self._shrinkage < tuning.brisk_shrinkage else tuning.label_core_headroom
        needed = headroom * core.work if tuning.allows("loose core") else math.inf
        if slow and (core.share > tuning.largest_core or needed == math.inf):
            return self._rest(math.inf)
        if slow and self._core_budget and (rest := self._rest(budget / tuning.brisk_headroom)):
            return rest
        if slow or needed <= budget:
            self._core_budget = max(budget, needed)
            yield from self._charged("loose core", self._solve_core(core))
            if core.postponed:  # Until the sweeps have done much more, another attempt would end at the same patch.
                self._next_core = 2 * swept
        return None

    def _core(self) -> LabelCore:
        """Rounding noise at ties can join all patches into one. Until little else is left, a core then ignores it."""
        core, noise = LabelCore(self._stepped, self.ascent), self.tuning.label_noise * self.ascent.losses.total
        if self._gap < _NOISES_LEFT * noise:
            return core
        rough = LabelCore(self._stepped, self.ascent, noise)
        return rough if rough.share < _WORTH_A_ROUGH_CORE * core.share else core

    def _solve_core(self, core: LabelCore) -> Steps:
        """Whenever the budget runs out, it doubles if the gap has shrunk faster than in the last round of sweeps."""
        spent, checked, gap = 0.0, 0.0, self._gap
        for work in core.solve(solve_alone, self._work["labelling"] / self.tuning.brisk_headroom):
            yield work
            if (spent := spent + work) > self._core_budget:
                yield core.harvest()
                if self._gap >= gap * self._shrinkage ** ((spent - checked) / self._round_work):
                    return
                self._core_budget, checked, gap = 2 * spent, spent, self._gap

    def _rest(self, most_work: float) -> Problem | None:
        """The whole without the labels that cannot beat the cutoff, unless it is too dear for the general engines."""
        problem, nodes = self._stepped, np.arange(len(self.ascent.states))
        cutoff, bound = problem.cutoff, self.ascent.bound
        live = live_labels(self.ascent, nodes, np.full(len(nodes), bound - cutoff))
        excerpt = Excerpt(self.dual, nodes, live, bound)
        work = starting_work(problem, excerpt)
        if work == most_work == math.inf and self._progress() < self.tuning.spent_sweeps and not self._moves_gained:
            raise MemoryError  # Nothing that fits can do any more.
        if work >= most_work:
            return None
        if excerpt.entry_count > self.tuning.worth_shrinking * problem.model.entry_count:
            return self.problem
        if bound - self.ascent.losses.total - self.problem.value < problem.slack / 4:
            return simplified(Reduced(problem, excerpt, cutoff))
        # The shifts are so large that rounding them upwards would keep the gap open.
        restriction = Restriction(problem.model, self.dual.in_model_order(live).reshape(-1), weighted=False)
        return simplified(Reduced(problem, restriction, cutoff))
