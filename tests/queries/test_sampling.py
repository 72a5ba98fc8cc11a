import numpy as np
import pytest
from distributions import assert_marginals, chain_model, network_case, posterior
from oracle import Case, grid_case, random_case
from scipy.stats import chi2

import mapsolve
from mapsolve import InputError, LimitError, sample
from mapsolve.queries import gibbs


def assert_drawn_from(samples, joint):
    """Pearson's test on whole assignments, with the rare ones pooled."""
    counts = np.bincount(np.ravel_multi_index(samples.states.T, joint.shape), minlength=joint.size)
    expected = len(samples) * posterior(joint).ravel()
    assert not counts[expected == 0].any()
    common = expected >= 10
    counts, expected = (np.append(each[common], each[~common].sum() + 1) for each in (counts, expected))
    assert chi2.sf(((counts - expected) ** 2 / expected).sum(), max(1, common.sum())) > 1e-4


@pytest.mark.parametrize("seed", range(25))
def test_exact_samples(seed):
    case = random_case(seed, variables=5)
    if case.optimum() > -np.inf:
        assert_drawn_from(sample(case.model, 20_000, case.evidence, seed=seed), case.joint())
    else:
        for method in "exact", "gibbs":
            with pytest.raises(InputError, match="probability zero"):
                sample(case.model, 10, case.evidence, method=method)


@pytest.mark.parametrize("seed", range(0, 30, 3))
def test_forward_samples(seed):
    case = network_case(seed, 5, zeros=0.3)
    samples = sample(case.model if seed % 2 else case.model.to_factor_graph(), 20_000, seed=seed)
    assert (samples.method, samples.exact) == ("forward", True)
    assert_drawn_from(samples, case.joint())


@pytest.mark.parametrize("seed", range(8))
def test_likelihood_weighting(seed):
    case = network_case(seed)
    likelihood = np.arange(1, case.sizes[0] + 1)
    samples = sample(case.model, 40_000, case.evidence, soft_evidence={0: likelihood}, method="weighting", seed=seed)
    assert not samples.exact
    joint = Case(case.sizes, [*case.factors, ([0], np.log(likelihood))], case.evidence).joint()
    assert_marginals(samples.marginals().arrays, joint, 2.5 / samples.effective_size**0.5)


@pytest.mark.parametrize("seed", range(12))
def test_gibbs(seed):
    case = random_case(seed, variables=5)
    if case.optimum() > -np.inf:
        has_zeros = case.model.flat.ranges.has_zeros
        options = {"burn_in": 20, "thin": 2 if has_zeros else 30, "seed": seed}
        samples = sample(case.model, 1001, case.evidence, method="gibbs", **options)
        assert (len(samples), samples.converged, samples.exact) == (1001, True, False)
        assert_drawn_from(samples, case.joint())


def test_gibbs_crosses_zeros_that_disconnect_the_states():
    model = chain_model(4, [[0, 1], [1, 0]])
    model.add_factor([0], [1, 3])
    samples = sample(model, 1000, method="gibbs", chains=1, burn_in=0)
    assert samples.marginals()[0][1] == pytest.approx(0.75, abs=0.05)


def test_gibbs_warns_where_it_cannot_cross_them(monkeypatch):
    monkeypatch.setattr(gibbs, "_MOST_BLOCK_WORK", 0)
    with pytest.warns(RuntimeWarning, match="zeros tie"):
        samples = sample(chain_model(4, [[0, 1], [1, 0]]), 100, method="gibbs")
    assert samples.converged is False
    assert (np.diff(samples.states) != 0).all()


def test_gibbs_reports_chains_that_do_not_mix():
    samples = sample(chain_model(6, [[1, 1e-9], [1e-9, 1]]), 800, method="gibbs", chains=8)
    assert samples.converged is False
    assert "disagree" in samples.doubt


@pytest.mark.parametrize("method", ["forward", "weighting", "exact", "gibbs"])
def test_the_seed_decides(method):
    model = network_case(0).model
    first, again, other = (sample(model, 20, method=method, seed=seed).assignments for seed in (1, 1, 2))
    assert first == again != other
    assert sample(mapsolve.BayesianNetwork(), 2, method=method).assignments == [{}, {}]


def test_refusals():
    network, grid = network_case(0).model, grid_case(0, 12, 12).model
    with pytest.raises(InputError, match="takes no evidence"):
        sample(network, 1, {0: 0}, method="forward")
    with pytest.raises(InputError, match="needs a Bayesian network"):
        sample(grid, 1, method="weighting")
    with pytest.raises(InputError, match="count"):
        sample(network, 0)
    with pytest.raises(LimitError, match="gibbs"):
        sample(grid, 1, memory_limit="50K")
    with pytest.raises(LimitError, match="draw fewer"):
        sample(network, 10**13)
    with pytest.raises(LimitError, match="none of 5 samples"):
        sample(network, 5, soft_evidence={0: [0] * network.variables.size(0)}, method="weighting")


def test_rounded_rows_are_sampled_as_sums_take_them():
    network = mapsolve.BayesianNetwork()
    network.add_cpt(network.add_variable("root", 2), [], [0.5, 0.5])
    for child in range(40):
        network.add_cpt(network.add_variable(f"child {child}", 2), ["root"], [[0.495, 0.495], [0.505, 0.505]])
    exact = mapsolve.marginals(network)["root"][1]
    assert exact > 0.65
    assert mapsolve.sample(network, 10_000).marginals()["root"][1] == pytest.approx(exact, abs=0.02)


def test_a_wide_network_with_rounded_rows_is_rescaled_with_a_warning():
    network = mapsolve.BayesianNetwork()
    network.add_factors(network.add_variables(24, 2)[:, None], [0.495, 0.495])
    for pair in np.transpose(np.triu_indices(24, 1)).tolist():
        network.add_cpt(network.add_variable(tuple(pair), 2), pair, np.full((2, 2, 2), 0.5))
    with pytest.warns(RuntimeWarning, match="rescaled"):
        assert mapsolve.sample(network, 5, memory_limit="1M").method == "forward"
