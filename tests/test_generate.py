import networkx as nx
import numpy as np
import pytest

import mapsolve
from mapsolve import generate


def edges_of(model):
    flat = model.flat
    return [tuple(flat.scope(factor).tolist()) for factor in np.flatnonzero(flat.arities == 2)]


def couplings_of(model):
    return np.array([model.flat.table(factor)[0, 0] for factor in np.flatnonzero(model.flat.arities == 2)])


@pytest.mark.parametrize("family", generate.FAMILIES.values())
def test_the_seed_decides_the_model(family):
    first, again, other = (family(seed=seed).flat for seed in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert np.array_equal(first.scope_vars, again.scope_vars)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize(
    ("model", "graph"),
    [
        (generate.chain(1), nx.empty_graph(0)),
        (generate.chain(6), nx.path_graph(6)),
        (generate.grid(3, 4), nx.grid_graph((3, 4))),
        (generate.grid(3, 4, torus=True), nx.grid_graph((3, 4), periodic=True)),
        (generate.grid(2, 4, torus=True), nx.grid_graph((2, 4), periodic=True)),
        (generate.grid(3, 2, 2), nx.grid_graph((3, 2, 2))),
        (generate.complete(5), nx.complete_graph(5)),
        (generate.random_graph(6, 5), nx.complete_graph(6)),
    ],
)
def test_graph_is_as_named(model, graph):
    assert len(edges_of(model)) == graph.number_of_edges()
    assert nx.is_isomorphic(nx.Graph(edges_of(model)), graph)


def test_random_structures():
    assert nx.is_tree(nx.Graph(edges_of(generate.tree(50))))
    assert nx.Graph(edges_of(generate.random_graph(100, 3))).number_of_edges() == 150
    assert generate.higher_order(6, 40, 5, states=3).flat.table(45).shape == (3,) * 5


def test_kind_sets_the_signs_and_keeps_the_strengths():
    attractive, repulsive, quarter = (
        couplings_of(generate.grid(30, kind=k)) for k in ("attractive", "repulsive", 0.25)
    )
    assert 0 < attractive.min() < attractive.max() < 1
    assert np.array_equal(repulsive, -attractive)
    assert np.array_equal(abs(quarter), attractive)
    assert (quarter < 0).mean() == pytest.approx(0.25, abs=0.04)


def test_the_best_word_passes_every_parity_check():
    model = generate.parity(12, 5, 4, seed=3)
    states = mapsolve.solve(model).states
    assert states.any()
    assert all(states[model.flat.scope(factor)].sum() % 2 == 0 for factor in range(12, 17))


def test_bayesian_network_has_one_normalised_table_per_variable():
    flat = generate.bayesian_network(12, 3, states=3).flat
    for variable in range(12):
        assert flat.scope(variable)[-1] == flat.scope(variable).max() == variable
        assert flat.arities[variable] == min(variable, 3) + 1
        assert np.allclose(np.exp(flat.table(variable)).sum(axis=-1), 1)


def test_image_models_remove_a_speck():
    truth = np.repeat([[0] * 4 + [1] * 4], 6, axis=0)
    image = truth.astype(float)
    image[2, 1] = 0.6
    colour = np.dstack([image, 1 - image])
    for model in (
        generate.segmentation(image, smoothness=8),
        generate.segmentation(colour, [[0, 1], [1, 0]], noise=1, smoothness=4),
        generate.denoising(image),
    ):
        assert np.array_equal(mapsolve.solve(model).states.reshape(6, 8), truth)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: generate.grid(0), "rows"),
        (lambda: generate.grid(kind="ferro"), "kind"),
        (lambda: generate.grid(torus="no"), "torus"),
        (lambda: generate.chain(field=float("nan")), "field"),
        (lambda: generate.chain(seed=-1), "seed"),
        (lambda: generate.random_graph(4, 4), "degree"),
        (lambda: generate.parity(3, 2, 4), "arity"),
        (lambda: generate.segmentation([1, 2]), "shape"),
        (lambda: generate.denoising([[np.nan]]), "finite"),
        (lambda: generate.grid(10**6), "memory limit"),
    ],
)
def test_bad_parameters_are_named(call, cause):
    with pytest.raises(mapsolve.MapsolveError, match=cause):
        call()


def test_side_chains_clash_more_as_they_grow():
    small, large = (generate.side_chains(27, diameter=diameter).flat for diameter in (0.5, 1.0))
    assert np.exp(small.table(0)).sum() == pytest.approx(1)
    assert 27 < small.factor_count < large.factor_count
    assert (small.values == -10).mean() < (large.values == -10).mean()
    assert large.values.max() <= 0.5
    assert generate.side_chains(1).flat.factor_count == 1
    assert generate.side_chains(5, diameter=0).flat.factor_count == 5


def test_stereo_recovers_the_box():
    depths = mapsolve.solve(generate.stereo(12, 16, noise=0.1, smoothness=0.2)).states.reshape(12, 16)
    assert (depths[3:9, 4:12] == 5).mean() > 0.9
    assert (depths[0] == 0).mean() > 0.9


def test_ldpc_is_regular_and_corrects_errors():
    flat = (model := generate.ldpc(36, 3, 6, noise=0.7, seed=1)).flat
    assert np.bincount(flat.scope_vars).tolist() == [1 + 3] * 36
    assert any(flat.table(bit).argmax() for bit in range(36))
    assert not mapsolve.solve(model).states.any()
    with pytest.raises(mapsolve.InputError, match="multiple"):
        generate.ldpc(10)
