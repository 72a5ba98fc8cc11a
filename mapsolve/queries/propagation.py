"""Belief propagation: exact on trees, an approximation elsewhere."""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.elimination.calibration import normalised
from mapsolve.kernels.approximate.propagation import Propagation
from mapsolve.model.flat import FlatModel
from mapsolve.model.marginals import Marginals
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import Restriction
from mapsolve.queries.distribution import Distribution, limit_binds
from mapsolve.queries.options import ModelSource, as_model, check_amount, check_count
from mapsolve.queries.posterior import SoftEvidence
from mapsolve.runtime.supervision import interruptibly
from mapsolve.structure.orders import components, sweep_order
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import check_flag
from mapsolve.support.errors import InputError

_DEPTH = 700.0  # How far below its tables' range a loopy message may sink: a ratio that floats round to zero.


class Beliefs(Marginals):
    """Marginals from belief propagation, after `iterations` sweeps.

    Max-product gives logs relative to each variable's best state, and decodes `states`, whose score is `log_value`.
    """

    iterations = 0
    states: Ints | None = None
    log_value: float | None = None

    @property
    def assignment(self) -> dict[Hashable, Hashable] | None:
        return None if self.states is None else self._variables.decode(self.states)


def belief_propagation(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    maximize: bool = False,
    iterations: int = 500,
    damping: float = 0.2,
    tolerance: float = 1e-8,
) -> Beliefs:
    """Sum-product, or max-product with `maximize`, until no log message changes by more than `tolerance`.

    `damping` is the share of the old message that an update keeps. A tree needs none, and one sweep.
    """
    model = as_model(model)
    check_count("iterations", iterations, 1)
    check_amount("tolerance", tolerance, optional=False)
    check_amount("damping", damping, optional=False)
    check_flag("maximize", maximize)
    if damping >= 1:
        raise InputError(f"damping must be less than 1, not {damping}")
    posterior = Distribution(model, evidence, soft_evidence, summed=not maximize)
    # Factors inside others would form loops that the model does not really have.
    flat = Restriction(posterior.model, np.ones(posterior.model.state_start[-1], bool), nest=True).model
    is_forest = len(flat.scope_vars) == flat.variable_count + flat.factor_count - 1 - components(flat).max(initial=-1)
    lowest = -math.inf if is_forest else -_DEPTH - 2 * flat.totals.spread
    kernel = Propagation(flat, _outward_order(flat), bool(maximize), lowest, posterior.stop)

    def iterate() -> tuple[int, bool]:
        for done in range(1, iterations + 1):
            if posterior.stop.raised:
                raise StoppedError
            if kernel.sweep(0.0 if is_forest else damping) <= tolerance or is_forest or kernel.refuted:
                return done, True
        return iterations, False

    done, converged = interruptibly(iterate, posterior.stop, 10 * flat.entry_count * (1 if is_forest else iterations))
    if kernel.refuted or posterior.offset == -math.inf:
        raise posterior.impossible()
    logs = kernel.beliefs - np.repeat(np.maximum.reduceat(kernel.beliefs, flat.state_start[:-1]), flat.sizes)
    decoded = kernel.decode()
    if posterior.limit_matters(score := flat.score(decoded)):
        raise limit_binds()
    if maximize:
        best = score if score > -math.inf else 0.0
        values = posterior.per_state(posterior.difference(logs + best, best), 0.0, -math.inf)
    else:
        values = posterior.per_state(normalised(flat, np.exp(logs)), 1.0, 0.0)
    exact = bool(is_forest) and posterior.resolves(score) and not (maximize and posterior.excluded > -math.inf)
    beliefs = Beliefs(model.variables, posterior.original.state_start, values, exact=exact, converged=converged)
    beliefs.iterations = done
    if maximize:
        beliefs.states = posterior.undo(decoded)
        beliefs.log_value = model.evaluate(beliefs.states, model.precision())[0]
    return beliefs


def _outward_order(model: FlatModel) -> Ints:
    """The factors breadth first, so that in a tree each comes after the one between it and the root."""
    position = np.argsort(sweep_order(model))
    return np.argsort(np.minimum.reduceat(position[model.scope_vars], model.scope_start[:-1]), kind="stable")
