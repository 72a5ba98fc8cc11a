import networkx as nx
import numpy as np
import pytest
from distributions import chain_model
from oracle import grid_case, random_case

from mapsolve import generate
from mapsolve.kernels.elimination.ordering import Leaves
from mapsolve.model.flat import FlatModel
from mapsolve.structure.orders import Plan, best_plan, components, greedy_order, sweep_order


def graph_of(case):
    graph = nx.empty_graph(len(case.sizes))
    graph.add_edges_from((u, v) for scope, _ in case.factors for u in scope for v in scope if u != v)
    return graph


def neighbours_by_step(case, order):
    graph = graph_of(case)
    for variable in order.tolist():
        neighbours = set(graph[variable])
        graph.add_edges_from((u, v) for u in neighbours for v in neighbours if u != v)
        graph.remove_node(variable)
        yield neighbours


@pytest.mark.parametrize("seed", range(25))
def test_every_heuristic_gives_an_order_whose_price_matches_a_simulation(seed):
    case = random_case(seed, variables=25, density=1.2)
    flat = case.model.flat
    for order in greedy_order(flat), greedy_order(flat, by_fill=False), sweep_order(flat), best_plan(flat).order:
        assert sorted(order) == list(range(len(case.sizes)))
        plan, expected = Plan(flat, order), list(neighbours_by_step(case, order))
        starts, variables = plan.message_scopes()
        assert [set(scope.tolist()) for scope in np.split(variables, starts[1:-1])] == expected
        assert plan.width == max(map(len, expected))
        assert plan.message_sizes.tolist() == [flat.sizes[list(scope)].prod() for scope in expected]
        assert 8 * plan.message_sizes.max() <= plan.memory() <= plan.memory(keep=True)


@pytest.mark.parametrize("seed", range(15))
def test_stages_bounds_and_components(seed):
    case = random_case(seed, variables=25, density=1.0)
    flat, stages = case.model.flat, np.random.default_rng(seed).integers(-1, 3, len(case.sizes))
    assert stages[best_plan(flat, stages).order].tolist() == sorted(stages[stages >= 0])
    cheap = greedy_order(flat, 4.0)
    assert (Plan(flat, cheap).message_sizes * flat.sizes[cheap] <= 16).all()
    labels = components(flat)
    found = {frozenset(np.flatnonzero(labels == label).tolist()) for label in labels}
    assert found == set(map(frozenset, nx.connected_components(graph_of(case))))


def test_known_widths():
    assert best_plan(chain_model(10_000, np.ones((3, 3))).flat).width == 1
    assert best_plan(grid_case(0, 20, 20).model.flat).width == 20


def test_a_long_strip_gets_a_plan_as_good_as_the_sweep():
    flat = generate.grid(2000, 6).flat
    assert best_plan(flat).work <= Plan(flat, sweep_order(flat)).work


def test_a_forest_is_eliminated_within_its_factors():
    scopes = [[4, 0, 7], [7, 2], [2, 5, 1], [0], [], [3, 6]]
    model = FlatModel.of_tables(np.full(9, 2), scopes, [np.zeros(2 ** len(scope)) for scope in scopes])
    order = greedy_order(model, 3)
    assert sorted(order) == list(range(9))
    assert Plan(model, order).width == 2
    assert len(greedy_order(model, 2)) < 9


@pytest.mark.parametrize("seed", range(10))
def test_leaves_go_first_however_a_forest_is_numbered(seed):
    rng = np.random.default_rng(seed)
    parents = rng.integers(np.maximum(np.arange(1, 300) - 3**seed, 0), np.arange(1, 300))
    edges = rng.permutation(310)[np.column_stack([parents, np.arange(1, 300)])]
    scopes = [*rng.permutation(edges)[10:].tolist(), [0], [5], []]
    model = FlatModel.of_tables(np.full(310, 2), scopes, [np.zeros(2 ** len(scope)) for scope in scopes])
    order = Leaves(model).order()
    assert sorted(order) == list(range(310))
    assert Plan(model, order).width == 1


def test_what_is_not_a_leaf_goes_last_to_first():
    scopes = [[0, 1], [1, 2], [2, 3], [3, 4], [4, 2], [4, 5, 6], [7, 8], [8, 7]]
    model = FlatModel.of_tables(np.full(9, 2), scopes, [np.zeros(2 ** len(scope)) for scope in scopes])
    assert Leaves(model).order().tolist() == [0, 1, 8, 7, 6, 5, 4, 3, 2]


def test_an_order_in_stages_costs_as_much_per_variable_on_a_longer_strip():
    def work_per_row(rows):
        stages = np.zeros(6 * rows, np.int64)
        stages[::rows] = 1
        return best_plan(generate.grid(rows, 6).flat, stages).work / rows

    assert work_per_row(2000) < 1.1 * work_per_row(500)
