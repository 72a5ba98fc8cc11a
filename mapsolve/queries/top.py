"""The M best assignments."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Assignment
from mapsolve.queries.diversity import DiverseRanker
from mapsolve.queries.options import ModelSource, as_model, check_count, make_limits
from mapsolve.queries.posterior import Posterior
from mapsolve.queries.ranking import Ranker
from mapsolve.support.interrupts import single_interrupt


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
    distance: int = 1,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
) -> Ranking:
    """The `count` best assignments in order; each of several tied ones counts.

    With a `distance`, each is the best that differs from every earlier one in at least that many variables.
    A time limit or Ctrl-C returns those found so far.
    """
    started, limits = time.monotonic(), make_limits(time_limit, threads, memory_limit, seed)
    model = as_model(model)
    check_count("count", count, 1)
    check_count("distance", distance, 1)
    posterior = Posterior(model, evidence)
    count = min(int(count), math.prod(posterior.model.sizes[:64].tolist()))
    limits.memory.require(count * (24.0 * len(model.variables) + 400), "that many assignments", "ask for fewer")
    floor = model.floor - posterior.offset if posterior.offset > -math.inf else math.inf
    ranker, stopped_by = Ranker(posterior.model, count, floor, limits), None
    if distance > 1:
        counted = np.flatnonzero(~np.isin(posterior.free, model.variables.auxiliary))
        ranker = DiverseRanker(posterior.model, count, floor, limits, distance, counted)
    try:
        ranker.run()
    except StoppedError as error:
        stopped_by = error.args[0]
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    rows, seconds = posterior.conditioning.undo(ranker.rows), time.monotonic() - started
    values, bound = posterior.original.scores(rows), ranker.bound + posterior.offset
    results = []
    # Rescored values can differ from the ranked ones in the last place.
    for index in np.argsort(-values, kind="stable").tolist() if distance == 1 else range(len(rows)):
        value = float(values[index])
        proved = not stopped_by or ranker.proves(index)
        upper_bound, reason = (value, None) if proved else (max(value, bound), stopped_by)
        fields = Status.of(True, proved), "auto", value, upper_bound, seconds, reason, rows[index], model.variables
        results.append(Result(*fields, objective_sign=model.objective_sign))
    return Ranking(
        results, results[0].upper_bound if results else bound if stopped_by else -math.inf, seconds, stopped_by
    )
