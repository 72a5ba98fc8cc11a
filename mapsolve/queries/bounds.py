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
from mapsolve.queries.options import ModelSource, as_model, check_amount, check_count
from mapsolve.queries.posterior import Posterior, SoftEvidence, find_plan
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
    posterior = Posterior(as_model(model), evidence, soft_evidence, memory_limit, needed=())
    flat, stop = posterior.model, posterior.stop
    exact, most_work = find_plan(flat, stop), usual_work(flat) if work is None else min(max(work, 1.0), 1e18)

    def tighten() -> tuple[float, bool]:
        buckets = MiniBuckets(exact, np.zeros(flat.variable_count, bool), most_work, posterior.memory, stop)
        return buckets.tighten(iterations) + posterior.offset, buckets.is_split

    upper, is_split = interruptibly(tighten, stop, exact.work)
    if not is_split or upper == -math.inf:
        return Bounds(upper, upper, True)
    best = solve(FactorGraph.from_flat(flat), time_limit=search_seconds, memory_limit=memory_limit)
    if best.stopped_by == "interrupt":
        raise KeyboardInterrupt
    if (states := best.states) is None:
        return Bounds(-math.inf, -math.inf, True) if best.status == "infeasible" else Bounds(-math.inf, upper, False)

    def sum_around() -> float:
        cutset, order = find_cutset(flat, most_work, posterior.memory, stop)
        rest = Restriction(flat, fixing(flat, cutset, states[cutset])).model
        return Elimination(Plan(rest, order, stop), np.ones(len(order))).log_value + posterior.offset

    lower = interruptibly(sum_around, stop)
    return Bounds(lower - ROUNDING * abs(lower), upper + ROUNDING * abs(upper), False)
