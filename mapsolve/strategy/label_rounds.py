"""The course of a labelling problem: rounds of sweeps, with moves and cores between them, then the general engines."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing
from functools import cached_property

import numpy as np

from mapsolve.engines.labelling import LabelAscent, solve_by_steps
from mapsolve.kernels.labelling.convex import is_convex
from mapsolve.presolve.restriction import Restriction
from mapsolve.relaxation.labelling import Excerpt, LabelDual
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Problem, Reduced
from mapsolve.strategy.label_cores import LabelCore, starting_work
from mapsolve.strategy.refinement import solve_alone
from mapsolve.strategy.shrinking import simplified
from mapsolve.structure.labelling import Labelling

_LONGEST_ROUND = 12  # In the work that ends a round. Rounds double up to here, so that early bounds come soon.
_FIRST_FULL_ROUND = 8  # Sweeps. Until then they gain more than moves or cores would.
_FRUITFUL_MOVES, _IDLE_MOVES = 0.3, 0.05  # Work on expansion, relative to that on sweeps, by whether it last gained.
_CORE_SHARE = 0.7  # The same for cores.
_CORE_SPACING = 1.15  # Sizing up a core is not free, so the sweeps' work grows by this factor in between.
# A core is tried once its budget covers its start so many times, as its patches will grow. It can wait longer while
# a round still leaves at most `_BRISK` of the gap.
_HEADROOM, _BRISK_HEADROOM, _BRISK = 5, 20, 0.92
_LARGEST_CORE = 0.6  # The share of all nodes, beyond which the whole might as well go to the general engines.
# The share of the gap by which the bound must fall while the sweeps' work doubles, or they are slow, or spent.
_SLOW, _SPENT = 0.03, 1e-4
_WORTH_PRUNING = 0.5  # The share of entries that may stay, or the model goes on as it came.


def solve_labelling(problem: Problem, labelling: Labelling) -> Problem:
    """Work until the problem is finished, or return what is left of it for the general engines."""
    limits = problem.limits
    limits.memory.require(LabelDual.bytes_for(labelling), "the solver", "raise the limit")
    with closing(LabelDual(labelling, limits.threads, limits.stop)) as dual:
        if is_convex(dual.graph):
            with limits.statistics.running("convex steps"):
                solve_by_steps(problem, dual)
        return problem if problem.finished else _Rounds(LabelAscent(problem, labelling, dual)).run()


class _Rounds:
    def __init__(self, ascent: LabelAscent) -> None:
        self.ascent, self.problem, self.dual = ascent, ascent.problem, ascent.dual
        self._work = {"labelling": 0.0, "expansion": 0.0, "loose core": 0.0}
        self._bounds: list[tuple[float, float]] = []  # After so much work on sweeps.
        self._move_share = _FRUITFUL_MOVES
        self._shrinkage, self._round_work = 0.0, 1.0  # What the last round left of the gap, and what it took.
        self._core_budget = self._next_core = 0.0  # The last attempt's budget, and the sweeps' work before the next.

    @cached_property
    def _stepped(self) -> Problem:
        """Finding the steps takes a pass over all values, which the first answers do not wait for."""
        return in_whole_steps(self.problem)

    @property
    def _gap(self) -> float:
        return max(self.problem.bound - self.problem.value, math.ulp(0))

    def run(self) -> Problem:
        sweeps, longest = 1, math.ceil(_LONGEST_ROUND * (1 + self.dual.measure_work / self.dual.pass_work) / 2)
        while not self.problem.finished:
            self._round(sweeps)
            due = sweeps >= _FIRST_FULL_ROUND and self._work["labelling"] >= self._next_core
            if due and not self.problem.finished and (rest := self._try_to_close()):
                return rest
            sweeps = min(2 * sweeps, longest)
        return self.problem

    def _charge(self, engine: str, job: Callable[..., float], *arguments: object) -> None:
        if not self.problem.finished:
            with self.problem.limits.statistics.running(engine) as record:
                work = job(*arguments)
                record.work += work
            self._work[engine] += work

    def _round(self, sweeps: int) -> None:
        gap, before = self._gap, sum(self._work.values())
        self._charge("labelling", self.ascent.climb, sweeps)
        self._charge("labelling", self.ascent.settle)
        self._bounds.append((self._work["labelling"], self.problem.bound))
        while sweeps >= _FIRST_FULL_ROUND and self._work["expansion"] < self._move_share * self._work["labelling"]:
            value = self.problem.value
            self._charge("expansion", self.ascent.expand)
            self._move_share = _FRUITFUL_MOVES if self.problem.value > value else _IDLE_MOVES
            if self.problem.finished:
                return
        self._shrinkage, self._round_work = self._gap / gap, sum(self._work.values()) - before

    def _progress(self) -> float:
        """The share of the gap that the later half of the sweeps has closed."""
        earlier = next(bound for work, bound in reversed(self._bounds) if work <= self._work["labelling"] / 2)
        return (earlier - self.problem.bound) / (earlier - self.problem.bound + self._gap)

    def _try_to_close(self) -> Problem | None:
        """Try the core if it is affordable. Return the rest of the problem once sweeps and cores are of no use."""
        slow, swept = self._progress() < _SLOW, self._work["labelling"]
        budget = max(2 * self._core_budget, swept) if slow else _CORE_SHARE * swept - self._work["loose core"]
        if budget <= self._core_budget:
            return None
        self._next_core = _CORE_SPACING * swept
        self._stepped.tighten(self.ascent.bound)
        core = LabelCore(self._stepped, self.ascent)
        needed = core.work * (_BRISK_HEADROOM if self._shrinkage < _BRISK else _HEADROOM)
        if slow and (core.share > _LARGEST_CORE or needed == math.inf):
            return self._rest(math.inf)
        if slow and self._core_budget and (rest := self._rest(budget / _BRISK_HEADROOM)):
            return rest
        if slow or needed <= budget:
            self._core_budget = max(budget, needed)
            self._charge("loose core", self._solve_core, core)
        return None

    def _solve_core(self, core: LabelCore) -> float:
        """Whenever the budget runs out, it doubles if the gap has shrunk faster than in the last round of sweeps."""
        spent, checked, gap = 0.0, 0.0, self._gap
        for work in core.solve(solve_alone):
            if (spent := spent + work) > self._core_budget:
                spent += core.harvest()
                if self._gap >= gap * self._shrinkage ** ((spent - checked) / self._round_work):
                    break
                self._core_budget, checked, gap = 2 * spent, spent, self._gap
        return spent

    def _rest(self, most_work: float) -> Problem | None:
        """The whole without the labels that cannot beat the cutoff, unless it is too dear for the general engines."""
        problem, nodes = self._stepped, np.arange(len(self.ascent.states))
        cutoff, bound = problem.cutoff, self.ascent.bound
        live = self.dual.prune(nodes, np.full(len(nodes), bound - cutoff), self.ascent.states)
        excerpt = Excerpt(self.dual, nodes, live, bound)
        work = starting_work(problem, excerpt)
        if work == most_work == math.inf and self._progress() < _SPENT and self._move_share == _IDLE_MOVES:
            raise MemoryError  # Nothing that fits can do any more.
        if work >= most_work:
            return None
        if excerpt.entry_count > _WORTH_PRUNING * problem.model.entry_count:
            return self.problem
        if bound - self.ascent.losses.total - self.problem.value < problem.slack / 4:
            return simplified(Reduced(problem, excerpt, cutoff))
        # The shifts are so large that rounding them upwards would keep the gap open.
        restriction = Restriction(problem.model, self.dual.in_model_order(live).reshape(-1), weighted=False)
        return simplified(Reduced(problem, restriction, cutoff))
