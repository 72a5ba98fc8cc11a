"""Exact sums and marginals, by elimination."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable

import numpy as np

from mapsolve.elimination.buckets import Elimination
from mapsolve.elimination.calibration import calibration_memory
from mapsolve.model.factor import Factor, name_list, require_axes
from mapsolve.model.marginals import Marginals
from mapsolve.model.variables import Assignment
from mapsolve.queries.options import ModelSource, as_model
from mapsolve.queries.posterior import Posterior, SoftEvidence, impossible
from mapsolve.structure.orders import Plan
from mapsolve.support.checks import check_flag, wrong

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
    posterior = Posterior(as_model(model), evidence, soft_evidence, memory_limit, needed=())
    return _log_sum(posterior) + posterior.offset


def _log_sum(posterior: Posterior) -> float:
    plan = posterior.plan(Plan.memory, USE_BOUNDS)
    return posterior.run(plan, lambda: Elimination(plan, np.ones(len(plan.order))).log_value)


def probability(
    model: ModelSource,
    event: Assignment,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    log: bool = False,
    memory_limit: float | str | None = None,
) -> float:
    """P(event | evidence), or its natural log. The event gives the states of some or all variables."""
    model = as_model(model)
    check_flag("log", log)
    if not hasattr(event, "items"):
        raise wrong("event", "a mapping from variables to states", event)
    wanted = model.variables.observed(event)
    given = Posterior(model, evidence, soft_evidence, memory_limit, needed=())
    if (total := _log_sum(given)) + given.offset == -math.inf:
        raise impossible(evidence, soft_evidence)
    if any(given.observed.get(variable, state) != state for variable, state in wanted.items()):
        return -math.inf if log else 0.0
    both = Posterior(model, {**({} if evidence is None else evidence), **event}, soft_evidence, memory_limit, needed=())
    log_ratio = min(0.0, (_log_sum(both) - total) + (both.offset - given.offset))
    return log_ratio if log else math.exp(log_ratio)


def marginals(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    variables: Iterable[Hashable] | None = None,
    soft_evidence: SoftEvidence | None = None,
    memory_limit: float | str | None = None,
) -> Marginals:
    """The posterior distribution of each variable, or of each of `variables`, which can cost less."""
    model = as_model(model)
    chosen = None if variables is None else model.variables.distinct(name_list(variables, "variables"))
    posterior = Posterior(model, evidence, soft_evidence, memory_limit, chosen)
    plan = posterior.plan(calibration_memory, USE_APPROXIMATION)
    values = posterior.run(plan, posterior.eliminate(plan, 1.0).marginals)
    return Marginals(model.variables, posterior.original.state_start, posterior.per_state(values, 1.0, 0.0), chosen)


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
    posterior = Posterior(model, evidence, soft_evidence, memory_limit, chosen)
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
    posterior = Posterior(model, evidence, soft_evidence, memory_limit, summed=False)
    plan = posterior.plan(calibration_memory, "belief_propagation with maximize=True approximates it")
    elimination = posterior.eliminate(plan, 0.0)
    values = posterior.per_state(posterior.run(plan, elimination.max_marginals), 0.0, -math.inf)
    values += elimination.log_value + posterior.offset
    values[values <= model.floor] = -math.inf
    return Marginals(model.variables, posterior.original.state_start, values)
