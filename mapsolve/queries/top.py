"""The M best assignments."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.model.factor import name_list
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING, magnitude_at
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment
from mapsolve.queries.distribution import beyond_doubles
from mapsolve.queries.diversity import Diversity
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, check_count, make_limits
from mapsolve.queries.posterior import Posterior
from mapsolve.queries.ranking import Ranker
from mapsolve.runtime.problem import Limits
from mapsolve.support.errors import LimitError
from mapsolve.support.interrupts import single_interrupt

# The plain ranking behind a distance has this many rows per assignment wanted, and at most this many cells.
_CANDIDATES, _MOST_CELLS = 500, 2_000_000
_MOST_BYTES_AS_TABLES = 2e8  # Beyond it, building the tables of factors with structure takes longer than solves do.


class Ranking(list[Result]):
    """Assignments, best first. Each one's `upper_bound` covers all that could take its place.

    `status` is "optimal" if the list is proved right and complete, even when the model has fewer than were asked for.
    """

    def __init__(self, results: Iterable[Result], upper_bound: float, seconds: float, stopped_by: str | None) -> None:
        super().__init__(results)
        self.upper_bound, self.seconds, self.stopped_by = upper_bound, seconds, stopped_by
        self.status = Status.of(bool(self), stopped_by is None)


@single_interrupt()
def top(
    model: ModelSource,
    count: int,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    variables: Iterable[Hashable] | None = None,
    distance: int = 1,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
) -> Ranking:
    """The `count` best assignments in order; each of several tied ones counts.

    With a `distance`, each is the best that differs from every earlier one in at least that many variables.
    Only `variables` count as a difference, if they are given; the others take their best states.
    A time limit or Ctrl-C returns those found so far.
    """
    started, limits = time.monotonic(), make_limits(time_limit, threads, memory_limit, seed)
    model, observed = absorbed(as_model(model), evidence, soft_evidence)
    counted = None if variables is None else np.array(model.variables.distinct(name_list(variables, "variables")), int)
    check_count("count", count, 1)
    check_count("distance", distance, 1)
    count = min(int(count), math.prod(model.compact.sizes[:64].tolist()))
    limits.memory.require(count * (24.0 * len(model.variables) + 400), "that many assignments", "ask for fewer")
    listing = _Listing(model, observed, count, Diversity(int(distance), counted), limits)
    stopped_by = None
    try:
        if not listing.rank():
            listing.solve_in_turn()
    except StoppedError as error:
        stopped_by = error.args[0]
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    seconds = time.monotonic() - started
    results = [
        replace(result, seconds=seconds, stopped_by=None if result.status == Status.OPTIMAL else stopped_by)
        for result in listing.results
    ]
    bound = results[0].upper_bound if results else listing.bound if stopped_by else -math.inf
    return Ranking(results, bound, seconds, stopped_by)


class _Listing:
    """Invariant: the optimal `results` start the true list, and nothing that could follow those beats `bound`."""

    def __init__(self, model: FactorGraph, observed: dict[int, int], count: int, diversity: Diversity, limits: Limits):
        self.model, self.observed, self.count, self.diversity, self.limits = model, observed, count, diversity, limits
        self._takes_all = diversity.distance == 1 and diversity.variables is None
        self.results: list[Result] = []
        self.bound = model.compact.ceiling

    def rank(self) -> bool:
        """Take what a ranking of tables gives, and say whether that is all. With a distance or with structure, only
        a cheap elimination is worth trying, as the solver does better than a search on tables."""
        try:
            posterior = Posterior(
                self.model, self.model.variables.named(self.observed), None, self._room(), summed=False
            )
        except LimitError:
            return False
        flat, offset = posterior.model, posterior.offset
        most = max(1, min(_CANDIDATES * self.count, _MOST_CELLS // (flat.variable_count + 1)))
        floor = self.model.floor - offset if offset > -math.inf else math.inf
        ranker = Ranker(flat, self.count if self._takes_all else most, floor, self.limits)
        complete = False
        try:
            if self._takes_all and flat.variable_count <= len(self.model.variables):
                ranker.run()
            elif not ranker.eliminate():
                return False
            complete = True
        finally:
            trusted = self._take(posterior, ranker, complete)
        return trusted and (len(self.results) == self.count or len(ranker.rows) < ranker.count)

    def _room(self) -> float | None:
        return None if self.model.compact.kinds is None else min(_MOST_BYTES_AS_TABLES, self.limits.memory.bytes)

    def _take(self, posterior: Posterior, ranker: Ranker, complete: bool) -> bool:
        """Keep the ranker's rows, unless rounding could have misplaced them and there is time to do better."""
        model, precision, rows = self.model, self.model.precision(), posterior.undo(ranker.rows)
        last = ranker.values[-1] if len(rows) else ranker.model.ceiling
        magnitude = magnitude_at(ranker.model, last)
        trusted = not len(rows) or (
            precision.closes(0, magnitude) and not beyond_doubles(model, last + posterior.offset)
        )
        if complete and not trusted:
            return False
        self.bound = ranker.bound + posterior.offset
        if not trusted:
            self.bound = max(self.bound, ranker.values[0] + posterior.offset) + ROUNDING * (
                magnitude + abs(posterior.offset)
            )
        # Rescored values can differ from the ranked ones in the last place.
        values = model.compact.scores(rows) if self._takes_all else ranker.values
        order = np.argsort(-values, kind="stable")
        if not self._takes_all:
            order = order[self.diversity.select(rows[order], self.count)]
        exact = not self._takes_all or model.objective_sign is not None
        for index in order.tolist():
            value, total = model.evaluate(rows[index], precision) if exact else (float(values[index]), None)
            proved = complete or (trusted and ranker.proves(index))
            fields = Status.of(True, proved), "auto", value, value if proved else max(value, self.bound), 0.0, None
            if value > -math.inf:
                result = Result(*fields, rows[index], model.variables, objective_sign=model.objective_sign, total=total)
                self.results.append(result)
        return True

    def solve_in_turn(self) -> None:
        earlier = [result.states for result in self.results if result.states is not None]
        solves = self.diversity.solve(self.model, self.observed, earlier, self.limits)
        for result in itertools.islice(solves, self.count - len(earlier)):
            self.bound = result.upper_bound
            if result.states is not None:
                self.results.append(result)
            if result.stopped_by:
                raise StoppedError(result.stopped_by)
