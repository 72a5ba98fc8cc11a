"""Random assignments from a model's distribution."""

from __future__ import annotations

import math
import warnings

import numpy as np

from mapsolve.formats.conditionals import is_bayesian
from mapsolve.kernels.approximate.draws import Forward
from mapsolve.kernels.base import Stop
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.networks import BayesianNetwork
from mapsolve.model.samples import Samples
from mapsolve.model.variables import Assignment
from mapsolve.queries.distribution import Distribution, excluded_value, imprecise, limit_binds
from mapsolve.queries.evidence import SoftEvidence, separate
from mapsolve.queries.gibbs import Chains
from mapsolve.queries.options import ModelSource, as_model, check_count, memory_of
from mapsolve.runtime.supervision import interruptibly
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import check_choice
from mapsolve.support.errors import InputError, LimitError

METHODS = ("auto", "forward", "weighting", "exact", "gibbs")

_CHAINS, _BURN_IN = 4, 500  # Enough chains for R-hat to show a disagreement, and sweeps to forget a random start.
_DRAW_COST = 20  # What drawing one state costs, in table entries visited.


def sample(
    model: ModelSource,
    count: int,
    evidence: Assignment | None = None,
    *,
    method: str = "auto",
    soft_evidence: SoftEvidence | None = None,
    seed: int = 0,
    chains: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    memory_limit: float | str | None = None,
) -> Samples:
    """Draw `count` assignments given the evidence. "auto" is "forward" where that is exact, else "exact".

    "gibbs" shares the count among `chains` (4), which drop `burn_in` (500) sweeps and then keep one in `thin` (1).
    """
    model = as_model(model)
    check_choice("method", method, METHODS)
    if method != "gibbs" and any(option is not None for option in (chains, burn_in, thin)):
        raise InputError(f"chains, burn_in and thin go with the method gibbs, not {method}")
    chains = _CHAINS if chains is None else chains
    burn_in, thin = _BURN_IN if burn_in is None else burn_in, 1 if thin is None else thin
    for name, number, least in ("count", count, 1), ("seed", seed, 0), ("chains", chains, 1), ("burn_in", burn_in, 0):
        check_count(name, number, least)
    check_count("thin", thin, 1)
    count, seed = int(count), int(seed)
    memory_of(memory_limit).require(32.0 * (count + chains) * (len(model.variables) + 1), "the samples", "draw fewer")
    has_evidence = any(separate(model.variables, evidence, soft_evidence))
    if method == "auto":
        unconditioned = not has_evidence and model.floor == -math.inf
        method = "forward" if unconditioned and is_bayesian(model.compact) else "exact"
        if unconditioned and method == "exact" and isinstance(model, BayesianNetwork):
            return _sample_rounded(model, count, seed, memory_limit)
    if method == "forward" and has_evidence:
        raise InputError("forward sampling takes no evidence; use the method weighting, exact or gibbs")
    if method in ("forward", "weighting"):
        return _sample_forward(_as_network(model, method), count, evidence, soft_evidence, method, seed)
    posterior = Distribution(model, evidence, soft_evidence, memory_limit)
    if method == "exact":
        return _sample_exactly(posterior, count, seed)
    sampler = Chains(posterior, seed)
    drawn = sampler.run(chains, -(-count // chains), burn_in, thin)
    r_hat, doubt = sampler.diagnose(drawn)
    if sampler.may_stick:
        warnings.warn(f"Gibbs sampling: {doubt}", RuntimeWarning, stacklevel=2)
    rows = _within_limit(model, posterior.undo(np.concatenate(list(drawn))[:count]))
    return Samples(method, rows, model.variables, r_hat=r_hat, doubt=doubt)


def _sample_exactly(posterior: Distribution, count: int, seed: int) -> Samples:
    plan = posterior.plan(lambda plan: plan.memory(keep=True), "the methods gibbs and weighting approximate it")
    elimination, cost = posterior.eliminate(plan, 1.0), _DRAW_COST * count * len(plan.order)
    if not posterior.resolves(elimination.log_value):
        raise imprecise()
    rows = interruptibly(lambda: elimination.sample(count, seed), posterior.stop, cost)
    return Samples("exact", _within_limit(posterior.graph, posterior.undo(rows)), posterior.graph.variables)


def _sample_rounded(network: BayesianNetwork, count: int, seed: int, memory_limit: float | str | None) -> Samples:
    """Sums take rows as they are given, so samples do too, if that is possible."""
    try:
        return _sample_exactly(Distribution(network, None, None, memory_limit), count, seed)
    except LimitError:
        message = "the network is too wide to sample exactly, so its rows were rescaled to sum to one"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return _sample_forward(network, count, None, None, "forward", seed)


def _within_limit(model: FactorGraph, rows: Ints) -> Ints:
    """Samples that all happen to beat the limit on the total are distributed as if they had been drawn under it."""
    if excluded_value(model, {}) > -math.inf:
        scores = model.compact.scores(rows)
        if (possible := np.flatnonzero(scores > -math.inf)).size:
            worst = rows[possible[scores[possible].argmin()]]
            if model.evaluate(worst, model.precision())[0] == -math.inf:
                raise limit_binds()
    return rows


def _as_network(model: FactorGraph, method: str) -> BayesianNetwork:
    try:
        return model if isinstance(model, BayesianNetwork) else BayesianNetwork.from_factor_graph(model)
    except InputError as error:
        raise InputError(f"the method {method} needs a Bayesian network, but {error}; use exact or gibbs") from None


def _sample_forward(
    network: BayesianNetwork,
    count: int,
    evidence: Assignment | None,
    soft_evidence: SoftEvidence | None,
    method: str,
    seed: int,
) -> Samples:
    whole, stop = network.compact, Stop()
    observed, likelihoods = separate(network.variables, evidence, soft_evidence)
    decomposition = Decomposition(whole, MemoryLimit(), summed=True)
    turns = np.argsort(network.ancestral_order())[whole.scope_vars[whole.scope_start[1:] - 1]]
    flat, order = decomposition.model, np.argsort(turns[decomposition.origin], kind="stable")
    fixed = np.full(flat.variable_count, -1)
    fixed[list(observed)] = list(observed.values())
    kernel, cost = Forward(flat, stop, seed), _DRAW_COST * count * flat.variable_count
    states, log_weights = interruptibly(lambda: kernel.draw(order, fixed, count), stop, cost)
    for variable, logs in likelihoods.items():
        log_weights += logs[states[:, variable]]
    if log_weights.max() == -math.inf:
        raise LimitError(f"none of {count:,} samples fits the evidence; draw more, or use the method exact or gibbs")
    states = _within_limit(network, decomposition.undo(states))
    return Samples(method, states, network.variables, log_weights if method == "weighting" else None)
