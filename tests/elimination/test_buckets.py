import numpy as np
import pytest
from distributions import log_sum, marginal
from oracle import Case, grid_case, random_case

from mapsolve.elimination.buckets import Elimination, StoppedError
from mapsolve.elimination.minibuckets import MiniBuckets
from mapsolve.kernels.base import Stop
from mapsolve.model.flat import Block, FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.structure.copies import split
from mapsolve.structure.orders import Plan, best_plan

NOTHING = np.empty(0, np.int64)


def plain_case(seed):
    case = random_case(seed)
    case.evidence = {}
    return case, np.random.default_rng(seed).permutation(len(case.sizes))


@pytest.mark.parametrize("seed", range(60))
def test_one_plan_gives_maxima_sums_and_power_sums_in_any_order(seed):
    case, order = plain_case(seed)
    plan, joint = Plan(case.model.flat, order), case.joint()
    for weight in 1.0, 0.3:
        value = Elimination(plan, np.full(len(order), weight), keep=weight == 1).log_value
        assert value == pytest.approx(weight * log_sum(joint / weight))
    best = Elimination(plan)
    assert best.log_value == pytest.approx(joint.max())
    assert joint[tuple(best.undo(NOTHING))] == pytest.approx(joint.max())


@pytest.mark.parametrize("seed", range(30))
def test_a_partial_elimination_leaves_an_equivalent_model(seed):
    case, order = plain_case(seed)
    flat, joint = case.model.flat, case.joint()
    partial = Elimination(Plan(flat, order[: len(order) // 2]))
    expected = marginal(joint, partial.remaining_variables.tolist(), np.max)
    for index in np.ndindex(expected.shape):
        states = np.array(index, np.int64)
        assert partial.model.score(states) == pytest.approx(expected[index])
        assert flat.score(partial.undo(states)) == pytest.approx(expected[index])


@pytest.mark.parametrize("sizes", [[300, 3, 2], [2, 700, 3], [4] * 7, [1] * 20 + [2, 2]])
def test_many_states_and_many_blocks(sizes):
    rng = np.random.default_rng(0)
    scopes = [rng.permutation(len(sizes)).tolist(), [len(sizes) - 1, 0]]
    case = Case(sizes, [(scope, rng.normal(size=[sizes[v] for v in scope])) for scope in scopes])
    plan, joint = Plan(case.model.flat, np.arange(len(sizes))), case.joint()
    assert joint[tuple(Elimination(plan).undo(NOTHING))] == joint.max()
    assert Elimination(plan, np.ones(len(sizes))).log_value == pytest.approx(log_sum(joint))


def test_a_raised_flag_stops_it():
    stop = Stop()
    plan = best_plan(grid_case(0, 3, 3).model.flat, stop=stop)
    stop.raised = True
    with pytest.raises(StoppedError):
        Elimination(plan)


@pytest.mark.parametrize("seed", range(60))
def test_mini_buckets_bound_sums_and_mixed_queries(seed):
    case, order = plain_case(seed)
    maximised = np.random.default_rng(seed).random(len(order)) < seed % 3 / 3
    exact = marginal(case.joint(), np.flatnonzero(maximised).tolist(), np.logaddexp.reduce).max()
    buckets = MiniBuckets(Plan(case.model.flat, order), maximised, 20, MemoryLimit(), Stop())
    first = buckets.run().log_value
    assert first >= buckets.tighten(8) >= exact - 1e-9
    assert first >= buckets.run().log_value >= exact - 1e-9


def test_tightening_closes_much_of_the_gap():
    plan = best_plan(grid_case(0, 10, 10).model.flat)
    exact = Elimination(plan, np.ones(100)).log_value
    buckets = MiniBuckets(plan, np.zeros(100, bool), 3000, MemoryLimit(), Stop())
    assert buckets.plan.work <= 3000
    assert 0.7 * (buckets.run().log_value - exact) > buckets.tighten(20) - exact > 0


def test_a_shuffled_tree_on_large_pages_agrees_with_its_levels():
    """Every variable has two children, so NumPy can maximise a whole level at a time."""
    rng, depth = np.random.default_rng(0), 19
    children = np.arange(1, 2 ** (depth + 1) - 1)
    tables, best = rng.normal(size=(len(children), 2, 2)), np.zeros((2**depth, 2))
    for level in range(depth, 0, -1):
        sent = (tables[2**level - 2 : 2 ** (level + 1) - 2] + best[:, None, :]).max(axis=2)
        best = sent[::2] + sent[1::2]
    edges = rng.permutation(len(children) + 1)[np.column_stack([(children - 1) // 2, children])]
    flat = FlatModel.of_blocks(np.full(len(children) + 1, 2), [Block(edges, tables.reshape(-1, 4))])
    elimination = Elimination(best_plan(flat))
    assert elimination.log_value == pytest.approx(best.max(), rel=1e-12)
    assert flat.score(elimination.undo(NOTHING)) == pytest.approx(best.max(), rel=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_copies_keep_every_bucket_within_the_limit(seed):
    flat = random_case(seed, variables=25, density=2).model.flat
    order = np.random.default_rng(seed).permutation(flat.variable_count)
    most_entries = max(20, np.diff(flat.table_start).max())
    copies, origin = split(flat, order, np.log2(most_entries))
    assert (origin[copies.scope_vars] == flat.scope_vars).all()
    assert (Plan(copies, np.arange(len(origin))).message_sizes * copies.sizes <= most_entries).all()
    assert (split(flat, order, 1000)[1] == order).all()
