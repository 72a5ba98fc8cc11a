"""Exact sums and marginals, by elimination."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.elimination.calibration import calibration_memory
from mapsolve.model.factor import Factor, name_list, require_axes
from mapsolve.model.graph import FactorGraph
from mapsolve.model.marginals import Marginals
from mapsolve.model.variables import Assignment
from mapsolve.queries.distribution import SUM_PRECISION, Distribution, imprecise, limit_binds
from mapsolve.queries.evidence import allowed_states, as_evidence, only_exclude
from mapsolve.queries.factor_marginals import FactorMarginals
from mapsolve.queries.options import ModelSource, as_model
from mapsolve.queries.posterior import SoftEvidence, impossible
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import check_flag, wrong

_MOST_CANCELLED = 1000  # Terms up to this many times a sum leave it eleven digits.

USE_BOUNDS = "weighted mini-buckets give bounds instead: log_partition_bounds, or partition --method wmb"
USE_APPROXIMATION = "belief_propagation (marginals --method bp) or Gibbs sampling (--method gibbs) approximate it"


def log_partition(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    memory_limit: float | str | None = None,
) -> float:
    """The natural log of the sum over all assignments that fit the evidence; -inf if none is possible.

    For a Bayesian network that is the log probability of the evidence.
    """
    posterior = Distribution(as_model(model), evidence, soft_evidence, memory_limit, needed=())
    total = _log_sum(posterior)
    log_value = float(posterior.restore(total))
    if not posterior.resolves(total) and posterior.magnitude(total) > _MOST_CANCELLED * abs(log_value):
        raise imprecise()
    return log_value


def _log_sum(posterior: Distribution, bias: Floats | None = None) -> float:
    plan = posterior.plan(Plan.memory, USE_BOUNDS)
    total = posterior.run(plan, lambda: Elimination(plan, np.ones(len(plan.order)), bias=bias).log_value)
    posterior.check_limit(total)
    return total


def probability(
    model: ModelSource,
    event: Assignment,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    log: bool = False,
    memory_limit: float | str | None = None,
) -> float:
    """P(event | evidence), or its natural log. The event gives states, or sets of them, to some or all variables."""
    model = as_model(model)
    check_flag("log", log)
    if not hasattr(event, "items"):
        raise wrong("event", "a mapping from variables to states", event)
    wanted = allowed_states(model.variables, event)
    given = Distribution(model, evidence, soft_evidence, memory_limit, needed=())
    if (total := _log_sum(given)) + given.offset == -math.inf:
        raise impossible(evidence, soft_evidence)
    allowed = allowed_states(model.variables, evidence)
    allowed |= {variable: states & allowed.get(variable, states) for variable, states in wanted.items()}
    if not all(allowed.values()):
        return -math.inf if log else 0.0
    both = Distribution(model, as_evidence(model.variables, allowed), soft_evidence, memory_limit, needed=())
    part = _log_sum(both)
    terms = given.magnitude(total) + both.magnitude(part) + abs(given.offset) + abs(both.offset)
    if part + both.offset == -math.inf or SUM_PRECISION.closes(0.0, terms + abs(given.restore(total))):
        log_ratio = float(both.restore(part) - given.restore(total))
    else:
        log_ratio = _log_share(Distribution(model, evidence, soft_evidence, memory_limit, wanted), wanted)
    return min(0.0, log_ratio) if log else math.exp(min(0.0, log_ratio))


def _log_share(posterior: Distribution, event: dict[int, set[int]]) -> float:
    """Both sums on one model, so that the large costs that both pay cancel exactly."""
    if not posterior.resolves(total := _log_sum(posterior)):
        raise imprecise()
    starts = posterior.model.state_start
    bias = np.zeros(starts[-1])
    for held in np.flatnonzero(np.isin(posterior.free, list(event))).tolist():
        bias[starts[held] : starts[held + 1]] = -math.inf
        bias[starts[held] + np.array(list(event[posterior.free[held]]))] = 0
    return float(posterior.difference(_log_sum(posterior, bias), total))


def marginals(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    variables: Iterable[Hashable] | None = None,
    factors: bool = False,
    soft_evidence: SoftEvidence | None = None,
    memory_limit: float | str | None = None,
) -> Marginals:
    """The posterior distribution of each variable, or of each of `variables`, which can cost less.

    With `factors`, the same pass gives that of each factor's scope. `exact` is false only where the costs that must be
    paid are too large for floating point.
    """
    model = as_model(model)
    check_flag("factors", factors)
    chosen = None if variables is None else model.variables.distinct(name_list(variables, "variables"))
    posterior = Distribution(model, evidence, soft_evidence, memory_limit, None if factors else chosen)
    factor_bytes = 8 * posterior.model.entry_count if factors else 0
    plan = posterior.plan(lambda plan: calibration_memory(plan) + factor_bytes, USE_APPROXIMATION)
    elimination, of_factors = posterior.eliminate(plan, 1.0), None
    posterior.check_limit(elimination.log_value)
    with np.errstate(invalid="ignore"):
        if factors:
            values, starts, beliefs = posterior.run(plan, elimination.with_factors)
            of_factors = FactorMarginals(posterior, starts, beliefs)
        else:
            values = posterior.run(plan, elimination.marginals)
    if np.isnan(values).any():
        raise imprecise()
    values, exact = posterior.per_state(values, 1.0, 0.0), posterior.resolves(elimination.log_value)
    found = Marginals(model.variables, posterior.original.state_start, values, chosen, exact=exact)
    found.factors = of_factors
    return found


def joint_marginal(
    model: ModelSource,
    variables: Iterable[Hashable],
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    memory_limit: float | str | None = None,
) -> Factor:
    """The joint posterior distribution of a set of variables, with its axes in the order given."""
    model = as_model(model)
    chosen = model.variables.distinct(name_list(variables, "variables"))
    posterior = Distribution(model, evidence, soft_evidence, memory_limit, chosen)
    shape = posterior.original.sizes[chosen].tolist()
    posterior.memory.require(40 * math.prod(map(float, shape)), "the joint table", "ask for fewer variables")
    require_axes(len(shape))
    plan = posterior.plan(Plan.memory, USE_APPROXIMATION, -np.isin(posterior.free, chosen).astype(np.int64))
    rest = posterior.run(plan, lambda: Elimination(plan, np.ones(len(plan.order))))
    grid = dict(zip(chosen, np.indices(shape, sparse=True), strict=True))
    axes = [grid[variable] for variable in posterior.free[rest.remaining_variables].tolist()]
    table = np.full(shape, -np.inf if posterior.offset == -math.inf else 0.0)
    for factor in range(rest.model.factor_count):
        table += rest.model.table(factor)[tuple(axes[variable] for variable in rest.model.scope(factor))]
    for variable in posterior.observed.keys() & grid:
        table = np.where(grid[variable] == posterior.observed[variable], table, -np.inf)
    if table.max() == -np.inf:
        raise posterior.impossible()
    posterior.check_limit(table.max())
    if not posterior.resolves(table.max()):
        raise imprecise()
    return Factor.over(model.variables, chosen, table).normalize()


def max_marginals(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    memory_limit: float | str | None = None,
) -> Marginals:
    """For each state, the log value of the best assignment that has it; -inf if none is possible."""
    model = as_model(model)
    posterior = Distribution(model, evidence, soft_evidence, memory_limit, summed=False)
    plan = posterior.plan(calibration_memory, "belief_propagation with maximize=True approximates it")
    elimination = posterior.eliminate(plan, 0.0)
    values = posterior.per_state(posterior.run(plan, elimination.max_marginals), 0.0, -math.inf)
    values = posterior.restore(values + elimination.log_value)
    if model.objective_sign is not None or posterior.excluded > -math.inf:
        values = _as_solutions(model, values, posterior)
    exact = posterior.resolves(elimination.log_value)
    return Marginals(model.variables, posterior.original.state_start, values, exact=exact)


def _as_solutions(model: FactorGraph, scores: Floats, posterior: Distribution) -> Floats:
    """Scores rounded to a cost file's steps, and -inf beyond its limit."""
    if not only_exclude(posterior.likelihoods):  # The limit is on the total without them, which a score does not tell.
        if (scores[scores <= posterior.excluded] > -math.inf).any():
            raise limit_binds()
        return scores
    if (decimals := model.precision().decimals) is not None:
        scores = np.round(scores, decimals)
    if len(scores) and scores.max() <= model.floor:
        raise posterior.impossible()
    return np.where(scores > model.floor, scores, -np.inf)
