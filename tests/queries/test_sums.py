import math

import numpy as np
import pytest
from distributions import assert_marginals, chain_model, log_sum, marginal, network_case, posterior
from oracle import CORPUS, Case, grid_case, needs_corpus, random_case

import mapsolve
from mapsolve import InputError, LimitError

CASES = [*map(random_case, range(120)), *(network_case(seed, zeros=seed % 2 / 3) for seed in range(40))]


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_every_sum_matches_brute_force(seed):
    case, rng = CASES[seed], np.random.default_rng(seed)
    model, evidence, joint = case.model, case.evidence, case.joint()
    chosen = rng.permutation(len(case.sizes))[: rng.integers(4)].tolist()
    event = {variable: int(rng.integers(case.sizes[variable])) for variable in chosen}
    assert mapsolve.log_partition(model, evidence) == pytest.approx(log_sum(joint))
    queries = [
        lambda: mapsolve.marginals(model, evidence),
        lambda: mapsolve.marginals(model, evidence, variables=chosen),
        lambda: mapsolve.joint_marginal(model, chosen, evidence),
        lambda: mapsolve.probability(model, event, evidence),
        lambda: mapsolve.max_marginals(model, evidence),
    ]
    if joint.max() == -np.inf:
        for query in queries:
            with pytest.raises(InputError, match="probability zero"):
                query()
        return
    singles, some, table, chance, maxima = (query() for query in queries)
    assert_marginals(singles.arrays, joint)
    assert list(some) == chosen
    assert all(some[variable] == pytest.approx(singles[variable]) for variable in chosen)
    assert table.table == pytest.approx(marginal(posterior(joint), chosen))
    assert chance == pytest.approx(table[event])
    for variable, array in enumerate(maxima.arrays):
        assert array == pytest.approx(marginal(joint, [variable], np.max))


@pytest.mark.parametrize("seed", range(20))
def test_soft_evidence_is_one_more_factor(seed):
    case = network_case(seed)
    likelihood = np.random.default_rng(seed).random(case.sizes[3])
    joint = Case(case.sizes, [*case.factors, ([3], np.log(likelihood))], case.evidence).joint()
    for soft in {3: likelihood}, {3: dict(reversed(list(enumerate(likelihood))))}:
        assert_marginals(mapsolve.marginals(case.model, case.evidence, soft_evidence=soft).arrays, joint)
        assert mapsolve.log_partition(case.model, case.evidence, soft_evidence=soft) == pytest.approx(log_sum(joint))


@pytest.mark.parametrize("soft", [{0: [1]}, {0: {0: 1}}, {0: [1, -1]}, {9: [1, 1]}, [1, 1], {0: [0, 0]}])
def test_bad_soft_evidence(soft):
    with pytest.raises(InputError, match=r"soft evidence|no variable named 9"):
        mapsolve.marginals(chain_model(2, np.ones((2, 2))), soft_evidence=soft)


def test_messages_of_many_blocks():
    case = grid_case(0, 3, 4, states=3)
    case = Case(case.sizes, [*case.factors, (range(11, 3, -1), np.random.default_rng(0).normal(size=[3] * 8))])
    assert_marginals(mapsolve.marginals(case.model).arrays, case.joint())
    assert mapsolve.max_marginals(case.model).arrays[0] == pytest.approx(marginal(case.joint(), [0], np.max))


@pytest.mark.parametrize("scale", [1, 100, 1e4])
@pytest.mark.parametrize("seed", range(6))
def test_buckets_much_larger_than_their_tables_at_any_range(seed, scale):
    rng = np.random.default_rng(seed)
    tables = np.where(rng.random((15, 5, 5)) < 0.1, -np.inf, scale * rng.normal(size=(15, 5, 5)))
    case = Case([5] * 6, list(zip(np.transpose(np.triu_indices(6, 1)), tables, strict=True)), {0: seed % 5})
    tree = mapsolve.JunctionTree(case.model, rng.permutation(6))
    assert tree.log_partition(case.evidence) == pytest.approx(log_sum(case.joint()))
    assert_marginals(tree.marginals(case.evidence).arrays, case.joint())


def test_each_variables_likeliest_state_is_not_the_map():
    model = chain_model(2, [[0, 3], [2, 2]])
    assert [array.argmax() for array in mapsolve.marginals(model).arrays] == [1, 1]


@pytest.mark.parametrize("entry", [1e-5, 1e10])
def test_a_long_chain_stays_finite(entry):
    model = chain_model(2000, np.array([[1, 2], [2, 1]]) * entry)
    assert mapsolve.log_partition(model) == pytest.approx(math.log(2) + 1999 * math.log(3 * entry))
    assert np.array(mapsolve.marginals(model).arrays) == pytest.approx(0.5)


@pytest.mark.parametrize("offset", [1e6, -1e20])
def test_a_huge_offset_costs_no_digits(offset):
    case = grid_case(0, 2, 3)
    joint = case.joint()
    case.model.add_factor([0, 1], np.full((2, 2), offset), log=True)
    assert_marginals(mapsolve.marginals(case.model).arrays, joint)
    assert_marginals(mapsolve.JunctionTree(case.model).marginals().arrays, joint)


def test_degenerate_models():
    model = mapsolve.FactorGraph()
    assert (mapsolve.log_partition(model), dict(mapsolve.marginals(model))) == (0, {})
    model.add_variable("free", 5)
    model.add_variable("fixed", 1)
    model.add_factor([], 3)
    assert mapsolve.log_partition(model) == pytest.approx(math.log(15))
    assert mapsolve.marginals(model)["fixed"] == {0: 1}


def test_rows_that_do_not_sum_to_one_are_not_pruned():
    network = mapsolve.BayesianNetwork()
    network.add_variables(2, 2)
    network.add_cpt(0, [], [0.5, 0.5])
    network.add_cpt(1, [0], [[0.5, 0.495], [0.5, 0.5]])
    assert mapsolve.log_partition(network) == pytest.approx(math.log(0.9975))


def test_barren_variables_cost_nothing():
    network = mapsolve.BayesianNetwork()
    network.add_variables(50, 2)
    network.add_factors(np.arange(50)[:, None], [0.25, 0.75])
    pairs = np.transpose(np.triu_indices(50, 1))
    network.add_factors(np.column_stack([pairs, network.add_variables(len(pairs), 2)]), np.full((2, 2, 2), 0.5))
    assert mapsolve.probability(network, {0: 1, 50: 0}) == pytest.approx(0.375)
    with pytest.raises(LimitError):
        mapsolve.marginals(network)


def test_the_error_names_impossible_evidence():
    with pytest.raises(InputError, match="probability zero: 0 = 1, 1 = 1"):
        mapsolve.marginals(chain_model(3, [[1, 1], [1, 0]]), {0: 1, 1: 1})


@pytest.mark.parametrize(("query", "advice"), [("log_partition", "wmb"), ("marginals", "belief_propagation")])
def test_a_wide_model_is_refused_with_advice(query, advice):
    with pytest.raises(LimitError, match=advice):
        getattr(mapsolve, query)(grid_case(0, 12, 12).model, memory_limit="10K")


@needs_corpus
@pytest.mark.parametrize("name", ["Grids_12", "CSP_12", "Promedus_24"])
def test_competition_answers(name):
    path = CORPUS / "sums" / f"{name}.uai"
    model = mapsolve.read(path)
    evidence = mapsolve.read_evidence(f"{path}.evid", model)
    partition, answer = (path.with_suffix(f".uai.{task}").read_text().split() for task in ("PR", "MAR"))
    assert mapsolve.log_partition(model, evidence) / math.log(10) == pytest.approx(float(partition[1]), rel=1e-5)
    numbers = [number for array in mapsolve.marginals(model, evidence).arrays for number in (len(array), *array)]
    assert numbers == pytest.approx(list(map(float, answer[2:])), abs=1e-5)


@pytest.mark.parametrize("seed", range(24))
def test_factor_marginals(seed):
    case = grid_case(seed, 3, 4, states=3) if seed < 2 else random_case(seed)
    if (joint := case.joint()).max() == -np.inf:
        return
    likelihoods = np.arange(1.0, 1 + case.sizes[-1])
    found = mapsolve.marginals(case.model, case.evidence, factors=True, soft_evidence={joint.ndim - 1: likelihoods})
    chances = posterior(joint + np.log(likelihoods))
    assert_marginals(found.arrays, joint + np.log(likelihoods))
    for factor, (scope, _) in zip(found.factors, case.factors, strict=True):
        assert factor.scope == tuple(scope)
        assert factor.table == pytest.approx(marginal(chances, scope))


def test_factor_marginals_of_shared_tables_and_constraints():
    model = mapsolve.FactorGraph()
    variables = model.add_variables(14, 2)
    model.add_count(variables, 1, at_most=3)
    model.add_factors([[0, 1], [2, 1]], [[0, -1], [-2, 0]], log=True, weights=[1, 2])
    model.add_clause({3: 1, 0: 1, 5: 1}, penalty=1)
    found = mapsolve.marginals(model, {5: 0}, variables=[0], factors=True).factors
    for factor in found[1:]:
        assert factor.table == pytest.approx(mapsolve.joint_marginal(model, factor.scope, {5: 0}).table)
    with pytest.raises(LimitError, match="factor 0 is too large"):
        found[0]
    assert mapsolve.marginals(model).factors is None
