"""Bounds on the partition function of a model too wide to sum."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.elimination.minibuckets import MiniBuckets, usual_work
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.queries.distribution import Distribution
from mapsolve.queries.options import ModelSource, as_model, check_amount, check_count
from mapsolve.queries.posterior import SoftEvidence, find_plan
from mapsolve.queries.solve import solve
from mapsolve.runtime.supervision import interruptibly
from mapsolve.structure.cutset import find_cutset
from mapsolve.structure.orders import Plan


class Bounds(NamedTuple):
    """Natural logs that enclose the true one. `exact` says that the model needed no approximation."""

    lower: float
    upper: float
    exact: bool


def log_partition_bounds(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    work: float | None = None,
    iterations: int = 20,
    search_seconds: float = 2.0,
    memory_limit: float | str | None = None,
) -> Bounds:
    """Enclose `log_partition`, with eliminations that visit about `work` table entries each (by default 1e7).

    The upper bound is by weighted mini-buckets, tightened `iterations` times. The lower one holds a cutset as in the
    best assignment found in `search_seconds`, and sums over the rest exactly.
    """
    check_amount("work", work)
    check_count("iterations", iterations, 0)
    check_amount("search_seconds", search_seconds)
    posterior = Distribution(as_model(model), evidence, soft_evidence, memory_limit, needed=())
    flat, stop = posterior.model, posterior.stop
    exact, most_work = (
        find_plan(flat, stop, memory=posterior.memory),
        usual_work(flat) if work is None else min(max(work, 1.0), 1e18),
    )

    def tighten() -> tuple[float, bool]:
        buckets = MiniBuckets(exact, np.zeros(flat.variable_count, bool), most_work, posterior.memory, stop)
        return buckets.tighten(iterations), buckets.is_split

    upper, is_split = interruptibly(tighten, stop, exact.work, posterior.memory)
    if upper + posterior.offset == -math.inf:
        return Bounds(-math.inf, -math.inf, True)
    if not is_split and not posterior.limit_matters(upper):
        if posterior.resolves(upper):
            return Bounds(float(posterior.restore(upper)), float(posterior.restore(upper)), True)
        return _enclosing(posterior, upper, upper)
    best = solve(FactorGraph.from_flat(flat), time_limit=search_seconds, memory_limit=memory_limit)
    if best.stopped_by == "interrupt":
        raise KeyboardInterrupt
    if (states := best.states) is None:
        return (
            Bounds(-math.inf, -math.inf, True)
            if best.status == "infeasible"
            else _enclosing(posterior, -math.inf, upper)
        )

    def sum_around() -> float:
        cutset, order = find_cutset(flat, most_work, posterior.memory, stop)
        rest = Restriction(flat, fixing(flat, cutset, states[cutset])).model
        return Elimination(Plan(rest, order, stop), np.ones(len(order))).log_value

    lower = interruptibly(sum_around, stop, memory=posterior.memory)
    if posterior.limit_matters(lower):  # Then only an assignment that is known to beat the limit counts.
        value, _ = posterior.graph.evaluate(posterior.undo(states), posterior.graph.precision())
        lower = best.log_value if value > -math.inf else -math.inf
    return _enclosing(posterior, lower, upper)


def _enclosing(posterior: Distribution, lower: float, upper: float) -> Bounds:
    """Bounds on the posterior's model in the user's terms, widened by what rounding may have cost."""
    lower = float(posterior.restore(lower - ROUNDING * posterior.magnitude(lower)))
    upper = float(posterior.restore(upper + ROUNDING * posterior.magnitude(upper)))
    return Bounds(lower - ROUNDING * abs(lower), upper + ROUNDING * abs(upper), False)
