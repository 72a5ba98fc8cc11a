import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributions import assert_marginals, log_sum
from oracle import grid_case, random_case

import mapsolve
from mapsolve import InputError, JunctionTree, LimitError


@pytest.mark.parametrize("seed", range(60))
def test_one_tree_serves_any_evidence(seed):
    case, rng = random_case(seed), np.random.default_rng(seed)
    tree = JunctionTree(case.model, rng.permutation(len(case.sizes)) if seed % 2 else None)
    for count in 2, 0, 1:
        case.evidence = {int(v): int(rng.integers(case.sizes[v])) for v in rng.permutation(len(case.sizes))[:count]}
        joint = case.joint()
        case.assert_solved(tree.solve(case.evidence))
        assert tree.log_partition(case.evidence) == pytest.approx(log_sum(joint))
        if joint.max() > -np.inf:
            assert_marginals(tree.marginals(case.evidence).arrays, joint)
        else:
            with pytest.raises(InputError, match="probability zero"):
                tree.marginals(case.evidence)


@pytest.mark.parametrize("seed", range(30))
def test_cliques_are_maximal_cover_the_factors_and_have_running_intersections(seed):
    case = random_case(seed, variables=14, density=1.2)
    cliques, seen = JunctionTree(case.model).cliques, set()
    sets = [set(clique.variables) for clique in cliques]
    for index, clique in enumerate(cliques):
        assert set(clique.separator) == sets[index] & seen
        assert set(clique.separator) <= (set() if clique.parent is None else sets[clique.parent])
        assert sum(sets[index] <= other for other in sets) == 1
        seen |= sets[index]
    assert seen == set(range(len(case.sizes)))
    assert all(any(set(scope) <= clique for clique in sets) for scope, _ in case.factors)


def test_soft_evidence_threads_and_later_changes():
    model = grid_case(0, 8, 8).model
    tree, rows = JunctionTree(model), [{variable: [0.3, 0.9]} for variable in range(16)]
    expected = [mapsolve.marginals(model, soft_evidence=row).arrays for row in rows]
    model.add_variable("later", 2)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: tree.marginals(soft_evidence=row).arrays, rows))
    np.testing.assert_allclose(found, expected)
    with pytest.raises(InputError, match="no variable named 'later'"):
        tree.solve({"later": 0})


def test_refusals():
    model = grid_case(0, 10, 10).model
    with pytest.raises(LimitError, match="belief_propagation"):
        JunctionTree(model, memory_limit="10K")
    with pytest.raises(InputError, match="leaves out variable 1"):
        JunctionTree(model, [0])


@pytest.mark.parametrize("order", [None, range(200), range(199, -1, -1)])
def test_a_long_clause_shows_no_helper(order):
    model = mapsolve.FactorGraph()
    model.add_factors(model.add_variables(200, 2)[:, None], [0.999, 0.001])
    model.add_clause(dict.fromkeys(range(200), 1))
    tree = pickle.loads(pickle.dumps(JunctionTree(model, order)))
    assert tree.log_partition() == pytest.approx(np.log(1 - 0.999**200))
    np.testing.assert_allclose([own[1] for own in tree.marginals().arrays], [0.001 / (1 - 0.999**200)] * 200)
    assert tree.solve(dict.fromkeys(range(199), 0)).states.tolist() == [0] * 199 + [1]
    assert sorted(name for clique in tree.cliques for name in clique.residual) == list(range(200))
    for clique in tree.cliques:
        assert set(clique.separator) <= set(() if clique.parent is None else tree.cliques[clique.parent].variables)
    assert tree.width <= 3
