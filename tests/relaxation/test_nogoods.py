import itertools
import math

import numpy as np
import pytest
from structured import structured_case
from watched import tangled_case

from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.nogoods import as_nogoods


def holding(nogoods, states):
    own = states[nogoods.variables]
    missed = np.append(0, ((own < nogoods.first) | (own > nogoods.last)).cumsum())
    return np.diff(missed[nogoods.start]) == 0


def values(model, form):
    """Each assignment's value in the model and in its nogoods."""
    rows = np.array(list(itertools.product(*map(range, model.sizes))))
    costs = [form.unary[model.state_start[:-1] + row].sum() for row in rows]
    costs += np.array([form.nogoods.costs[holding(form.nogoods, row)].sum() for row in rows])
    return model.scores(rows), form.constant - costs


def blocky_model(seed):
    """Tables with few distinct values, so that boxes grow."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 9, 3)
    scopes = [rng.permutation(3)[: rng.integers(1, 4)] for _ in range(4)]
    tables = [rng.choice([0, -2.5, -np.inf], sizes[scope], p=rng.dirichlet([1, 1, 0.5])) for scope in scopes]
    return FlatModel.of_tables(sizes, scopes, tables)


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_nogoods_give_each_assignment_its_value(seed, ranges):
    model = blocky_model(seed) if seed % 2 else structured_case(seed, ["clause", "sparse"], variables=5).model.flat
    form = as_nogoods(model, ranges=ranges)
    true, claimed = values(model, form)
    assert (claimed >= true - 1e-9).all()
    assert len(form.left_out) or np.allclose(claimed, true)
    assert ranges or (form.nogoods.first == form.nogoods.last).all()


@pytest.mark.parametrize("seed", range(20))
def test_what_is_dropped_leaves_a_bound_within_the_margin(seed):
    model = tangled_case(seed, variables=5).model.flat
    margin = model.totals.spread / 2
    true, claimed = values(model, as_nogoods(model, margin, soft=bool(seed % 2), most_items=10 * seed))
    noise = 1e-12 * (model.totals.heights + margin)
    assert (claimed >= true - noise)[true > model.ceiling - margin + noise].all()


def test_the_margin_forbids_and_an_order_takes_one_nogood_per_state():
    before = np.where(np.less.outer(range(30), range(30)), 0, -5.0)
    nogoods = as_nogoods(FlatModel.of_tables(np.array([30, 30]), [[0, 1]], [before]), 5, ranges=True).nogoods
    assert nogoods.costs.tolist() == [math.inf] * 28
