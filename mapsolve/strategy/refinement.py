"""The line of attack through the dual: ascend, prune, shrink, search, and tighten for the next round."""

from __future__ import annotations

import math
from collections.abc import Generator

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.search import OpenSearch, search
from mapsolve.engines.tree import Tree
from mapsolve.model.certificate import proof_of
from mapsolve.model.precision import ROUNDING
from mapsolve.presolve.restriction import Unchanged, merge_step
from mapsolve.relaxation.clusters import ClusterSearch, with_clusters
from mapsolve.runtime.problem import Pause, Problem, Reduced, Steps
from mapsolve.strategy.loose_core import solve_core
from mapsolve.strategy.scheduler import Scheduler, Task
from mapsolve.strategy.shrinking import (
    eliminate_if_cheap,
    independent_parts,
    presolve_work,
    simplified,
    widest_bits,
)
from mapsolve.support.randomness import SeededRandom

_BYTES_PER_ENTRY = 50  # Of a round's model and its dual.


class Refinement:
    """Each round ends in a new model with the shifts written in, so that the next ascent starts warm.

    A round shrinks the model if pruning allows. Otherwise it hands the model to the exact engines and strengthens it:
    first by wider elimination, later by clusters.
    """

    def __init__(self, scheduler: Scheduler, problem: Problem, *, with_core: bool = True, rounds: int = 0) -> None:
        self.scheduler, self.with_core, self._rounds = scheduler, with_core, rounds
        self.tuning = tuning = problem.tuning
        self._rng = SeededRandom(problem.limits.seed)
        self._clusters: ClusterSearch | None = None
        self._least_gain = self.tuning.quick_gain
        self._widened = self._newly_wide = False
        self._empty_rounds = self._bytes_held = 0
        self._searches: list[Task] = []
        self._cores: list[Task] = []
        self._searched: DualAscent | None = None
        scheduler.add(
            self._refine(problem), problem, tuning.ascent_share, _ascent_least_share(problem), engine="ascent"
        )

    def _refine(self, problem: Problem) -> Steps:
        parts, start = [problem], DualAscent
        if problem.certified:
            from mapsolve.engines.certified_ascent import CertifiedAscent

            parts, start = [self._without_penalties(problem)], CertifiedAscent
        while len(parts) == 1:
            ascent = start(parts[0])
            # Writing the shifts in makes a copy of each shared table, so such a model is worth climbing for longer.
            sharing = max(1, parts[0].model.entry_count / (len(parts[0].model.values) + 1))
            yield from ascent.climb(self._least_gain / sharing)
            ascent.prune()
            if ascent.problem.finished:
                return
            if not self._may_go_on(ascent):
                yield from ascent.climb(self.tuning.thorough_gain / 100)
                self._hand_to_search(ascent)
                return
            problem = ascent.shifted()
            if ascent.live_share < self.tuning.worth_shrinking:
                problem = simplified(problem)
            else:
                self._hand_to_search(ascent)
                self._hand_to_core(ascent, problem)
                yield 3 * presolve_work(problem)
                problem = yield from self._strengthened(ascent, problem)
            eliminate_if_cheap(problem)
            yield presolve_work(problem)
            parts = independent_parts(problem)
        _cancel(self._searches + self._cores)
        for part in parts:
            Refinement(self.scheduler, part, with_core=self.with_core, rounds=self._rounds)

    def _without_penalties(self, problem: Problem) -> Problem:
        """An entry such as -1e20 must go before any shift, or the checker's rounding drowns all others. If the best
        assignment does not allow that yet, further rounds start once it does."""
        from mapsolve.engines.certified_ascent import without_deep_entries

        def is_affordable() -> bool:
            return problem.model.totals.spread < problem.model.ceiling - problem.cutoff

        def start_again() -> Steps:
            while is_affordable():
                yield Pause(presolve_work(problem))
            Refinement(self.scheduler, problem, with_core=False, rounds=self._rounds)

        if not is_affordable():
            return without_deep_entries(problem)
        if self.with_core and ROUNDING * problem.model.totals.spread > problem.slack:
            self.scheduler.add(start_again(), problem, 1, 1, engine="ascent")
        return problem

    def _may_go_on(self, ascent: DualAscent) -> bool:
        self._rounds += 1
        self._bytes_held += _BYTES_PER_ENTRY * ascent.problem.model.entry_count
        fruitful = self._rounds < self.tuning.most_rounds and self._empty_rounds < self.tuning.most_empty_rounds
        return fruitful and ascent.can_shift_tables and ascent.problem.limits.memory.allows(self._bytes_held)

    def _is_worth_searching(self, ascent: DualAscent) -> bool:
        if self._searched is None:
            return True
        if self._newly_wide and len(ascent.dual.tuple_index) < self.tuning.most_links * len(ascent.dual.tuple_value):
            return True
        growth: float = ascent.problem.model.entry_count / self._searched.problem.model.entry_count
        shrunk = growth < self.tuning.worth_restarting
        return shrunk or bool(ascent.margin * growth**0.8 < self.tuning.worth_restarting * self._searched.margin)

    def _hand_to_search(self, ascent: DualAscent) -> None:
        if not ascent.problem.finished and self._is_worth_searching(ascent):
            _cancel(self._searches + self._cores)
            self._searched = ascent
            problem, searches = self._logged_search(ascent) if ascent.problem.certified else self._shared_search(ascent)
            shares = self.tuning.search_share, _search_share(problem)
            self._searches = [self.scheduler.add(each, problem, *shares, engine="search") for each in searches]
        self._newly_wide = False

    def _logged_search(self, ascent: DualAscent) -> tuple[Problem, list[Steps]]:
        from mapsolve.engines.logged_search import logged_search

        problem = ascent.shifted() if ascent.can_shift_tables else ascent.problem
        return problem, [logged_search(problem)]

    def _shared_search(self, ascent: DualAscent) -> tuple[Problem, list[Steps]]:
        if not ascent.dual.direct:
            ascent = DualAscent(ascent.shifted() if ascent.can_shift_tables else ascent.problem, direct=True)
        problem = ascent.problem
        tree = Tree(problem, ascent.bound)
        tree.close(ascent.discarded)
        if self.with_core:  # The search of a core is no search of the whole.
            self._publish(tree, ascent)
        threads = self.scheduler.threads  # Each one copies the dual, and has a trail of about twice its size.
        threads = threads if problem.limits.memory.allows(3 * threads * ascent.dual.nbytes) else 1
        splits = ascent.can_shift_tables
        return problem, [search(tree, ascent.dual, ascent.bound, splits=splits) for _ in range(threads)]

    def _publish(self, tree: Tree, ascent: DualAscent) -> None:
        """So that a cluster's other workers can join the search."""
        limits, searched = tree.problem.limits, self._searched

        def goes_on() -> bool:
            return self._searched is searched and not all(task.ended for task in self._searches)

        with limits.lock:
            limits.searches = [each for each in limits.searches if each.goes_on()]
            limits.searches.append(OpenSearch(tree, ascent.dual, ascent.bound, ascent.can_shift_tables, goes_on))

    def _hand_to_core(self, ascent: DualAscent, shifted: Problem) -> None:
        if self.with_core and shifted.model.is_plain and all(task.ended for task in self._cores):
            self._cores = [
                self.scheduler.add(
                    solve_core(shifted, ascent.round(), solve_alone),
                    shifted,
                    *self.tuning.loose_core_share,
                    engine="loose core",
                )
            ]

    def _strengthened(self, ascent: DualAscent, shifted: Problem) -> Generator[float, None, Problem]:
        model = shifted.model
        if not self._widened:
            self._widened = True
            if bits := widest_bits(model, self.tuning):
                self._newly_wide = True
                return simplified(shifted, bits)
        if self._least_gain != self.tuning.thorough_gain:
            self._least_gain = self.tuning.thorough_gain
            return simplified(shifted)
        while ascent.margin == math.inf:  # Without an assignment, nothing says how near the best an entry must be.
            yield Pause(presolve_work(shifted))
        self._clusters = self._clusters or ClusterSearch(ascent.margin, model.variable_count)
        clusters, work = self._clusters.find(ascent.dual, shifted.limits.stop, self._rng)
        self._empty_rounds = 0 if clusters else self._empty_rounds + 1
        yield work
        grown = with_clusters(model, clusters)
        proof = proof_of(merge_step(grown, np.arange(model.factor_count)))
        return simplified(Reduced(shifted, Unchanged(grown), proof=proof))


def _search_share(problem: Problem) -> float:
    """A search keeps its share, unless the model is too large for it to end."""
    tuning = problem.tuning
    return tuning.search_share * min(1, max(0.1, tuning.searchable / problem.model.variable_count))


def _ascent_least_share(problem: Problem) -> float:
    """The rounds keep most of what the search gives up."""
    return 1.05 * problem.tuning.ascent_share - 0.9 * _search_share(problem)


def _cancel(tasks: list[Task]) -> None:
    for task in tasks:
        task.ended = True


def solve_alone(problem: Problem) -> Steps:
    scheduler = Scheduler(problem)
    for part in independent_parts(simplified(problem)):
        eliminate_if_cheap(part)
        Refinement(scheduler, part, with_core=False)
    yield presolve_work(problem)
    yield from scheduler.steps()
