from fractions import Fraction

import numpy as np
import pytest
from labelling_cases import Picture, distance_table, grid_pairs, noisy_picture, random_picture

from mapsolve.engines.labelling import solve_by_steps
from mapsolve.kernels.labelling.convex import ConvexMoves, is_convex
from mapsolve.kernels.labelling.graph import LabelGraph
from mapsolve.kernels.labelling.moves import Moves
from mapsolve.relaxation.labelling import Excerpt, LabelDual


def dual_of(picture):
    tracker, labelling = picture.start()
    return tracker, LabelDual(labelling, 1, tracker.limits.stop)


def graph_of(picture):
    """With the variables as its nodes."""
    labelling = picture.start()[1]
    return LabelGraph(labelling.reordered(np.argsort(labelling.variables)), None)


def settled(picture, sweeps, threads=1):
    """A dual, its last rounding by node, its bound and the rounding's losses."""
    tracker, labelling = picture.start()
    dual, states = LabelDual(labelling, threads, tracker.limits.stop), np.zeros(len(picture.scores), np.int64)
    for _ in range(sweeps):
        dual.sweep(states)
    return dual, states, *dual.settle(states)


def test_the_bound_holds_and_the_losses_make_up_the_gap():
    for seed in range(150):
        picture = random_picture(seed, nodes=5)
        dual, states, bound, losses = settled(picture, 1 + seed % 5)
        states = dual.in_model_order(states)
        noise = 1e-12 * np.abs(picture.groups[0][1]).max()
        assert bound >= picture.optimum()
        assert min(losses.nodes.min(), losses.edges.min()) >= 0
        assert bound - losses.nodes.sum() - losses.edges.sum() == pytest.approx(picture.values(states), abs=noise)


def test_the_bound_holds_in_exact_arithmetic_where_it_is_tight():
    for seed in range(100):
        rng, pairs = np.random.default_rng(seed), grid_pairs(12)
        table, weights = 0.1 * distance_table(5, 1, 2) + rng.normal(), rng.random(11)
        picture = Picture(rng.normal(size=(12, 5)), [(pairs, table, weights)])
        _, states, bound, _ = settled(picture, 3)
        value = sum(map(Fraction, picture.scores[np.arange(12), states]))
        value += sum(
            Fraction(weight) * Fraction(table[a, b]) for weight, (a, b) in zip(weights, states[pairs], strict=True)
        )
        assert value <= bound <= value + 1e-12


@pytest.mark.parametrize("labels", [3, 8, 13, 24, 70, 203])
def test_one_sweep_solves_a_chain_with_any_table(labels):
    rng = np.random.default_rng(labels)
    shapes = [(1, 1), (1, 3), (1, 11.5), (1,), (2, 30), (2, 3000), (2,), (0.5,)]
    for table in [distance_table(labels, *shape) for shape in shapes] + [rng.normal(size=(labels, labels))]:
        scores, weights = rng.normal(size=(9, labels)), rng.uniform(0.5, 4, 8) / np.ptp(table)
        pairs, best = grid_pairs(9), scores[0]
        pairs[::2] = pairs[::2, ::-1]
        for node in range(8):
            best = scores[node + 1] + (best[:, None] + weights[node] * (table if node % 2 else table.T)).max(axis=0)
        picture = Picture(scores, [(pairs, table, weights)])
        _, states, bound, _ = settled(picture, 1)
        assert picture.values(states) == pytest.approx(best.max(), abs=1e-9)
        assert bound == pytest.approx(best.max(), abs=1e-5)


def test_one_sweep_solves_a_shuffled_chain():
    order = np.random.default_rng(0).permutation(300)
    picture = noisy_picture(0, order[grid_pairs(300)], 8, 5 * distance_table(8, 1, 3))
    dual, states, bound, _ = settled(picture, 1)
    assert picture.values(dual.in_model_order(states)) == pytest.approx(bound, abs=1e-4)


def test_an_excerpt_keeps_every_assignment_within_the_margin_at_its_value():
    pruned = 0
    for seed in range(60):
        picture, nodes = random_picture(seed, nodes=5, labels=3), np.arange(5)
        dual, states, bound, _ = settled(picture, 2)
        rows = picture.assignments()
        values = picture.values(rows)
        good = np.argsort(-values)[:4]
        live = dual.prune(nodes, np.full(5, bound - values[good[-1]]), states)
        excerpt, pruned = Excerpt(dual, nodes, live, bound), pruned + (~live).sum()
        for row, value in zip(rows[good], values[good], strict=True):
            assert (excerpt.undo(excerpt.project(row)) == row).all()
            assert excerpt.model.score(excerpt.project(row)) == pytest.approx(
                value, abs=1e-12 * np.ptp(picture.groups[0][1])
            )
    assert pruned > 100


def test_pruning_counts_the_edges_that_a_lone_label_must_pay():
    """On a flat picture each label but one loses a little everywhere, and so a lot in all."""
    scores, nodes = np.tile([0, -0.1, -0.2], (400, 1)), np.arange(400)
    dual, states, _, _ = settled(Picture(scores, [(grid_pairs(20, 20), distance_table(3, 1, 1), 1)]), 5)
    assert dual.labels_within(nodes, np.ones(400)).mean() > 0.9
    assert dual.prune(nodes, np.ones(400), states).sum() < 450


def test_moves_never_lose_and_expansions_are_best_on_metric_tables():
    for seed in range(60):
        rng, metric = np.random.default_rng(seed), seed % 2
        picture = noisy_picture(seed, grid_pairs(2, 3), 4, distance_table(4, 1, 2)) if metric else random_picture(seed)
        moves, states = Moves(graph_of(picture)), np.zeros(6, np.int64)
        noise = 1e-12 * np.ptp(picture.groups[0][1])
        for label in rng.integers(4, size=4):
            before = picture.values(states)
            moves.fuse(states, rng.integers(4, size=6), 0, 6 - 4 * (label % 2), label % 2)
            assert picture.values(states) >= before - noise
            nodes = np.flatnonzero(rng.random(6) < 0.8)
            choices = np.where(
                (np.arange(64)[:, None] >> np.arange(6) & 1) * np.isin(np.arange(6), nodes), label, states
            )
            least = picture.values(choices).max() if metric else picture.values(states)
            moves.expand(states, label, nodes)
            assert picture.values(states) >= least - noise


def convex_picture(seed, nodes, labels, pairs):
    rng = np.random.default_rng(seed)
    scores = -(np.abs(np.arange(labels) - rng.uniform(0, labels, (nodes, 1))) ** rng.choice([1, 2]))
    scores *= rng.random((nodes, 1)) < 0.8
    scores[0, : labels // 2] = scores[1, labels // 2 :] = -np.inf
    return Picture(scores, [(pairs, distance_table(labels, rng.choice([1, 1.5, 2])), rng.random(len(pairs)))])


def test_steps_prove_convex_problems():
    for seed in range(60):
        small = seed % 2
        pairs = grid_pairs(2, 2, diagonals=True) if small else grid_pairs(9, 9, diagonals=True)
        picture = convex_picture(seed, pairs.max() + 1, 6 if small else 40, pairs)
        tracker, dual = dual_of(picture)
        assert is_convex(dual.graph)
        list(solve_by_steps(tracker, dual))
        assert tracker.result("steps").status == "optimal"
        assert not small or tracker.value == pytest.approx(picture.optimum(), abs=1e-9)


def test_steps_in_strips_reach_the_same_optimum(monkeypatch):
    monkeypatch.setattr("mapsolve.relaxation.labelling._LEAST_STRIP_WORK", 1)
    for seed in range(20):
        picture, values = convex_picture(seed, 600, 40, grid_pairs(120, 5, diagonals=seed % 2)), []
        for threads in 1, 3:
            tracker, labelling = picture.start()
            list(solve_by_steps(tracker, dual := LabelDual(labelling, threads, tracker.limits.stop)))
            dual.end_threads()
            assert (len(dual.strips), tracker.result("steps").status) == (threads, "optimal")
            values.append(tracker.value)
        assert values[0] == pytest.approx(values[1], abs=1e-9)


def test_the_bound_of_steps_holds_at_any_time():
    for seed in range(40):
        picture = convex_picture(seed, 4, 6, grid_pairs(2, 2, diagonals=True))
        moves, optimum = ConvexMoves(graph_of(picture)), picture.optimum()
        states = moves.best_labels()
        for step in 2, -4, -1, 1:
            moves.move(states, step, np.arange(step % 2, 4))
            assert moves.bound(states, 0, 4) >= optimum - 1e-14 >= picture.values(states) - 1e-12


def test_truncated_or_bumpy_terms_are_not_convex():
    bowl, pairs = -((np.arange(5.0) - 2) ** 2), grid_pairs(2)
    for scores, cap in (bowl, 2), (-bowl, 9), ([0, 0, -np.inf, 0, 0], 9):
        picture = Picture(np.array([bowl, scores]), [(pairs, distance_table(5, 1, cap), 1)])
        assert not is_convex(graph_of(picture))


def test_strips_on_threads_repeat_and_reach_the_same_bound():
    picture = noisy_picture(0, grid_pairs(200, 200), 64, 20 * distance_table(64, 1, 1))
    (alone, _, bound, _), (dual, states, shared, losses), again = (
        settled(picture, 6, threads) for threads in (1, 3, 3)
    )
    assert (dual.order != alone.order).any()
    assert (again[1] == states).all()
    assert again[2] == shared == pytest.approx(bound, rel=1e-3)
    assert shared - losses.nodes.sum() - losses.edges.sum() == pytest.approx(
        picture.values(dual.in_model_order(states))
    )
    dual.end_threads()
    again[0].end_threads()


def test_momentum_reaches_a_lower_bound_than_as_many_plain_sweeps():
    rng, pairs = np.random.default_rng(0), grid_pairs(40, 40)
    seen = np.repeat(np.linspace(0, 7, 40), 40) + rng.normal(0, 2, 1600)
    picture = Picture(-((seen[:, None] - np.arange(8)) ** 2) / 8, [(pairs, 2 * distance_table(8, 1, 1), 1)])
    assert picture.ascent(30).bound < settled(picture, 60)[2]
