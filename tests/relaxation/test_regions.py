import itertools

import networkx as nx
import pytest
from oracle import random_case

from mapsolve.presolve.restriction import condition
from mapsolve.relaxation.regions import find_regions


@pytest.mark.parametrize("seed", range(40))
def test_links_connect_any_two_factors_through_their_whole_intersection(seed):
    model = condition(random_case(seed, variables=9, states=2, arity=5).model.flat, {}).model
    start, variables, separators, factors = find_regions(model)
    scopes = [set(model.scope(factor).tolist()) for factor in range(model.factor_count)]
    links = [(s, f, set(variables[start[s] : start[s + 1]].tolist())) for s, f in zip(separators, factors, strict=True)]
    assert all(shared <= scopes[factor] for _, factor, shared in links)
    for first, second in itertools.combinations(range(model.factor_count), 2):
        if common := scopes[first] & scopes[second]:
            graph = nx.Graph([(("separator", s), f) for s, f, shared in links if common <= shared])
            assert nx.has_path(graph, first, second)


def test_direct_links_join_each_variable_to_all_of_its_factors():
    model = condition(random_case(1, variables=9, states=2, arity=5).model.flat, {}).model
    uses = {(variable, factor) for factor in range(model.factor_count) for variable in model.scope(factor).tolist()}
    sparse, direct = (set(zip(*find_regions(model, direct=direct)[2:], strict=True)) for direct in (False, True))
    assert sparse < direct == sparse | uses
