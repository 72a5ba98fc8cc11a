"""Soft evidence and sets of allowed states in every query, against brute force."""

import numpy as np
import pandas as pd
import pytest
from distributions import assert_marginals, log_sum, marginal, network_case, posterior
from oracle import Case, random_case

import mapsolve


def some_states(rng, size):
    return set(rng.permutation(size)[: rng.integers(1, size + 1)].tolist())


def indicator(states, size):
    return np.where(np.isin(np.arange(size), list(states)), 0, -np.inf)


def weighed(seed, soft=True, case=None):
    """A model, evidence with sets, soft evidence, and a `Case` that has all that as factors."""
    case, rng = case or random_case(seed), np.random.default_rng(seed)
    sizes, chosen = case.sizes, rng.permutation(len(case.sizes)).tolist()
    sets = {variable: some_states(rng, sizes[variable]) for variable in chosen[:3] if variable not in case.evidence}
    logs = {variable: rng.normal(size=sizes[variable]) for variable in chosen[2:4] if soft}
    for own in logs.values():
        own[rng.random(len(own)) < 0.1] = -np.inf
    added = [([variable], indicator(states, sizes[variable])) for variable, states in sets.items()]
    added += [([variable], own) for variable, own in logs.items()]
    likelihoods = {variable: np.exp(own) for variable, own in logs.items()}
    return case.model, case.evidence | sets, likelihoods, Case(sizes, case.factors + added, case.evidence)


@pytest.mark.parametrize("seed", range(30))
def test_maxima(seed):
    model, evidence, soft, truth = weighed(seed)
    truth.assert_solved(mapsolve.JunctionTree(model).solve(evidence, soft_evidence=soft))
    check = mapsolve.cross_check(model, evidence, soft_evidence=soft, methods=["auto", "ve"])
    assert check.agree
    truth.assert_solved(check.results["ve"])
    assert mapsolve.info(model, evidence, soft_evidence=soft).observed == len(truth.evidence)
    for query in [0], list(range(len(truth.sizes))):
        found = mapsolve.marginal_map(model, query, evidence, soft_evidence=soft)
        assert found.log_value == pytest.approx(marginal(truth.joint(), query, np.logaddexp.reduce).max())


@pytest.mark.parametrize("seed", range(30))
def test_sums(seed):
    model, evidence, soft, truth = weighed(seed)
    joint, tree, rng = truth.joint(), mapsolve.JunctionTree(model), np.random.default_rng(seed + 1)
    assert tree.log_partition(evidence, soft_evidence=soft) == pytest.approx(log_sum(joint))
    if joint.max() == -np.inf:
        return
    assert_marginals(tree.marginals(evidence, soft_evidence=soft).arrays, joint)
    for variable, size in enumerate(truth.sizes):
        chances, states = marginal(posterior(joint), [variable]), some_states(rng, size)
        for event, expected in (0, chances[0]), (states, chances[list(states)].sum()):
            found = mapsolve.probability(model, {variable: event}, evidence, soft_evidence=soft)
            assert found == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "weighting", "gibbs"])
@pytest.mark.parametrize("seed", range(6))
def test_samples(seed, method):
    model, evidence, soft, truth = weighed(seed, case=network_case(seed, zeros=0.1 * (seed % 2)))
    count, options = (400, {"burn_in": 10}) if method == "gibbs" else (20_000, {})
    if (joint := truth.joint()).max() == -np.inf:
        with pytest.raises(mapsolve.MapsolveError, match="evidence"):
            mapsolve.sample(model, count, evidence, soft_evidence=soft, method=method, **options)
        return
    samples = mapsolve.sample(model, count, evidence, soft_evidence=soft, method=method, **options)
    assert (joint[tuple(samples.states.T)] > -np.inf)[samples.weights > 0].all()
    assert_marginals(samples.marginals().arrays, joint, 3 / (samples.effective_size or count) ** 0.5)


@pytest.mark.parametrize("seed", range(8))
def test_a_gibbs_chain_may_start_on_a_state_that_is_ruled_out(seed):
    model = Case([2, 2, 9], [([0, 1], [[0, -np.inf], [0, 0]])]).model
    samples = mapsolve.sample(model, 8, {2: {3, 4}}, method="gibbs", burn_in=2, seed=seed)
    assert set(samples.states[:, 2]) <= {3, 4}


def test_forward_sampling_refuses_a_set():
    with pytest.raises(mapsolve.InputError, match="takes no evidence"):
        mapsolve.sample(network_case(0).model, 5, {0: {0}}, method="forward")


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(("count", "soft"), [(2, False), (2, True), (40, False)])
def test_rows_of_a_data_frame(count, soft, shared, monkeypatch):
    if not shared:
        monkeypatch.setattr("mapsolve.queries.many._shared_plan", lambda *_: None)
    case = random_case(3)
    rows = [weighed(seed, False, case)[1:] for seed in range(count)]
    frame = pd.DataFrame([evidence for evidence, *_ in rows], index=[f"case {row}" for row in range(count)])
    likelihoods = np.arange(1.0, 1 + case.sizes[0])
    results = mapsolve.solve_many(case.model, frame, soft_evidence={0: likelihoods} if soft else None)
    for result, (*_, truth) in zip(results, rows, strict=True):
        truth.factors += [([0], np.log(likelihoods))] * soft
        truth.assert_solved(result)
    assert results.to_frame().index.equals(frame.index)


@pytest.mark.parametrize("seed", range(12))
def test_a_certificate_holds_for_its_sets_in_any_order(seed):
    model, evidence, _, truth = weighed(seed, soft=False)
    truth.assert_solved(result := mapsolve.solve(model, evidence, certificate=True))
    verdict = mapsolve.verify(model, result.certificate, dict(reversed(evidence.items())))
    assert (verdict.valid, verdict.status) == (True, result.status)
    best = Case(truth.sizes, random_case(seed).factors).optimum()
    assert mapsolve.verify(model, result.certificate).upper_bound >= best - 1e-9


def test_a_conflict_names_sets_and_the_zeros_of_soft_evidence():
    model = mapsolve.FactorGraph()
    for name in "abc":
        model.add_variable(name, ["low", "mid", "high"])
    model.add_clause({"a": "high", "b": "high"})
    evidence = {"a": {"low", "mid"}, "c": "low"}
    assert mapsolve.conflict(model, evidence, soft_evidence={"b": [1, 1, 1e-9]}) is None
    assert mapsolve.conflict(model, evidence, soft_evidence={"b": [2, 0, 0]}) == {"a": {"low", "mid"}, "b": "low"}
    assert mapsolve.conflict(model, evidence, soft_evidence={"c": [0, 1, 1]}) == {"c": set()}


def test_on_a_cluster(cluster):
    model, evidence, soft, truth = weighed(1)
    truth.assert_solved(mapsolve.solve_on_cluster(model, cluster.scheduler_address, evidence, soft_evidence=soft))
