import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from labelling_cases import Picture, distance_table, grid_pairs, noisy_picture, random_picture

import mapsolve
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.runtime.tuning import Tuning
from mapsolve.strategy.auto import solve_by_engines
from mapsolve.strategy.label_cores import LabelCore
from mapsolve.strategy.label_rounds import LabelRounds
from mapsolve.strategy.refinement import solve_alone


def solved(model, evidence=None, off=()):
    tracker = Tracker(model, evidence or {}, Limits(tuning=Tuning(switched_off=frozenset(off))))
    tracker.supervise(lambda: solve_by_engines(tracker))
    return tracker.result("auto"), tracker.limits.statistics.engines


def test_rounds_and_what_they_leave_match_brute_force():
    left = []
    for seed in range(120):
        picture = random_picture(seed) if seed % 2 else frustrated_picture(2, 3 + seed % 7, seed)
        tracker, labelling = picture.start()
        LabelRounds(tracker, labelling, lambda rest: left.append(solve_by_engines(rest))).run()
        result = tracker.result("test")
        assert result.status == "optimal"
        assert result.log_value == pytest.approx(picture.optimum(), abs=tracker.precision.fine)
    assert 5 < len(left) < 100


@pytest.mark.parametrize(("threads", "batch_entries"), [(1, 1e6), (1, 0), (3, 300)])
def test_cores_on_unfinished_shifts_never_cut_off_the_optimum(threads, batch_entries, monkeypatch):
    """Long strips have several patches, which grow and merge, and elimination knows their optima."""
    monkeypatch.setattr("mapsolve.relaxation.labelling._LEAST_STRIP_WORK", 1)
    monkeypatch.setattr("mapsolve.strategy.label_cores._BATCH_ENTRIES", batch_entries)
    proved = 0
    for seed in range(40):
        picture = noisy_picture(
            seed, grid_pairs(150, 3), 5, 0.6 * distance_table(5, 1 + seed % 2, 2), whole=seed % 3 == 0
        )
        optimum, ascent = mapsolve.solve(picture.model, method="ve").log_value, picture.ascent(1 + seed % 6, threads)
        assert len(ascent.dual.strips) == threads
        if not ascent.problem.finished:
            excused = 0.1 * ascent.losses.total if seed % 5 == 0 else 0
            list(LabelCore(ascent.problem, ascent, excused).solve(solve_alone))
            assert ascent.problem.bound >= optimum - 1e-9
            proved += ascent.problem.solved
        ascent.dual.end_threads()
    assert proved > 20


def test_an_oversized_patch_waits_and_the_bound_still_covers_it(monkeypatch):
    monkeypatch.setattr("mapsolve.strategy.label_cores._BATCH_ENTRIES", 1000)
    postponed = 0
    for seed in range(10):
        picture = noisy_picture(seed, grid_pairs(150, 3), 5, 0.6 * distance_table(5, 1, 2))
        ascent = picture.ascent(2)
        list((core := LabelCore(ascent.problem, ascent)).solve(solve_alone, most_work=0))
        assert ascent.problem.bound >= mapsolve.solve(picture.model, method="ve").log_value - 1e-9
        assert not (core.postponed and ascent.problem.solved)
        postponed += core.postponed
    assert postponed


def test_rounds_on_threads_match_elimination(monkeypatch):
    monkeypatch.setattr("mapsolve.relaxation.labelling._LEAST_STRIP_WORK", 1)
    for seed in range(30):
        picture = random_picture(seed, nodes=240, pairs=grid_pairs(80, 3, diagonals=seed % 2))
        tracker, labelling = picture.start(2 + seed % 3)
        LabelRounds(tracker, labelling, solve_by_engines).run()
        result, expected = tracker.result("test"), mapsolve.solve(picture.model, method="ve")
        assert result.status == "optimal"
        assert result.log_value == pytest.approx(expected.log_value, abs=tracker.precision.fine)


def superpixel_pairs(count):
    from scipy.spatial import Delaunay

    corners = Delaunay(np.random.default_rng(0).random((count, 2))).simplices
    return np.unique(np.sort(np.concatenate([corners[:, :2], corners[:, 1:], corners[:, ::2]])), axis=0)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("graph", ["grid", "diagonals", "volume", "superpixels"])
def test_large_models_on_any_graph_agree_with_the_general_engines(graph, whole):
    shape = (8, 8, 8) if graph == "volume" else (24, 24)
    pairs = superpixel_pairs(500) if graph == "superpixels" else grid_pairs(*shape, diagonals=graph == "diagonals")
    model = noisy_picture(0, pairs, 16, distance_table(16, 1, 2) / (1 if graph == "grid" else 2), whole=whole).model
    (result, engines), (expected, others) = solved(model, {3: 5}), solved(model, {3: 5}, ["labelling"])
    assert "labelling" in engines
    assert "labelling" not in others
    assert result.status == expected.status == "optimal"
    assert result.log_value == pytest.approx(expected.log_value, abs=1e-6)


def test_a_count_beside_weighted_pairs_is_obeyed():
    picture = noisy_picture(0, grid_pairs(24, 24), 16, distance_table(16, 1, 2))
    free = mapsolve.solve(picture.model)
    label = int(free.states[0])
    picture.model.add_count(range(3), label, at_most=0)
    picture.scores[:3, label] = -np.inf
    expected, result = mapsolve.solve(Picture(picture.scores, picture.groups).model), mapsolve.solve(picture.model)
    assert result.status == "optimal"
    assert result.log_value == pytest.approx(expected.log_value)
    assert result.log_value < free.log_value


def frustrated_picture(side, labels, seed=0):
    rng, pairs = np.random.default_rng(seed), grid_pairs(side, side, diagonals=True)
    table = rng.normal(size=(labels, labels))
    return Picture(np.zeros((side**2, labels)), [(pairs, table, rng.uniform(0.5, 1, len(pairs)))])


def test_limits_leave_an_answer_and_a_bound():
    picture = frustrated_picture(20, 24)
    for limit in {"time_limit": 0.1}, {"memory_limit": "2M"}:
        result = mapsolve.solve(picture.model, threads=1, **limit)
        assert result.stopped_by in limit
        assert picture.values(result.states) == pytest.approx(result.log_value)
        assert result.log_value < result.upper_bound < math.inf


def test_a_paused_solve_goes_on_as_if_it_had_not_paused(monkeypatch):
    model = noisy_picture(0, grid_pairs(24, 24, diagonals=True), 16, distance_table(16, 1, 2) / 2).model
    (expected, engines), ticks, pauses = solved(model), itertools.count(), 0
    monkeypatch.setattr("mapsolve.strategy.label_rounds.time", SimpleNamespace(monotonic=lambda: next(ticks) % 5))
    tracker = Tracker(model, {}, Limits(pause_at=4))
    solve_by_engines(tracker)
    while go_on := tracker.limits.unfinished:
        tracker.limits.unfinished, pauses = None, pauses + 1
        go_on()
    assert pauses > 2
    assert tracker.result("auto").log_value == expected.log_value
    assert tracker.limits.statistics.engines["labelling"].work == engines["labelling"].work


def test_a_gap_of_less_than_a_step_ends_the_solve():
    tracker, _ = noisy_picture(0, grid_pairs(9, 3), 5, distance_table(5, 1, 2), whole=True).start()
    optimum = mapsolve.solve(tracker.graph, method="ve")
    tracker.offer(optimum.states)
    tracker.tighten(optimum.log_value + 0.7)
    in_whole_steps(tracker)
    assert tracker.solved
