import numpy as np
import pytest
from binary_cases import binary_case, tracker_of
from oracle import Case
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import mapsolve
from mapsolve.engines.flow import solve_by_flow
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker

DIFFER = [[0, 1], [1, 0]]


def test_attractive_models_are_proved():
    for seed in range(400):
        case = binary_case(seed, attractive=True)
        tracker = tracker_of(case)
        assert solve_by_flow(tracker)
        case.assert_solved(tracker.result("flow"))


@pytest.mark.parametrize("outlier", [None, -1e9, -1e20])
def test_bounds_hold_on_whatever_is_accepted(outlier):
    accepted = 0
    for seed in range(300):
        case = binary_case(seed, attractive=seed % 2, outlier=outlier)
        tracker = tracker_of(case)
        if solve_by_flow(tracker):
            accepted += 1
            best = case.optimum()
            assert tracker.bound + tracker.offset >= (best - 1e-15 * abs(best) - 1e-14 if best > -np.inf else best)
    assert accepted >= 150


def test_a_stopped_flow_still_gives_a_bound():
    for seed in range(50):
        case = binary_case(seed, attractive=True)
        tracker = tracker_of(case)
        tracker.limits.stop.raised = True
        solve_by_flow(tracker)
        assert tracker.bound + tracker.offset >= case.optimum() - 1e-12


@pytest.mark.parametrize(
    "case",
    [
        Case([2] * 3, [([0, 1], DIFFER), ([1, 2], DIFFER), ([2, 0], DIFFER)]),
        Case([3, 3], [([0, 1], np.eye(3))]),
        Case([2] * 3, [([0, 1, 2], np.arange(8).reshape(2, 2, 2))]),
    ],
)
def test_other_models_are_declined(case):
    tracker = tracker_of(case)
    assert not solve_by_flow(tracker)
    assert tracker.states is None


@pytest.mark.parametrize(
    ("strength", "side"), [(3, 40), (12, 40), (60, 40), (12, 200)]
)  # The last takes several batches.
def test_a_grid_with_huge_seeds_agrees_with_scipy(strength, side):
    rng = np.random.default_rng(strength)
    model = mapsolve.FactorGraph()
    pixels = model.add_variables(side * side, 2)
    grid = pixels.reshape(side, side)
    edges = np.concatenate([np.stack([lines[:-1], lines[1:]], -1).reshape(-1, 2) for lines in (grid, grid.T)])
    costs, weights = rng.integers(20, size=(side * side, 2)), rng.integers(strength, size=len(edges))
    costs[[5, 900], [0, 1]] = 10**9
    model.add_factors(pixels[:, None], -costs, log=True)
    model.add_factors(edges, [[0, -1], [-1, 0]], log=True, weights=weights)
    source, sink = np.full((2, side * side), [[side * side], [side * side + 1]])
    arcs = np.concatenate([edges, edges[:, ::-1], np.c_[source, pixels], np.c_[pixels, sink]])
    network = coo_array((np.r_[weights, weights, costs.T.ravel()].astype(np.int32), arcs.T), (side * side + 2,) * 2)
    tracker = Tracker(model.with_flat(model.flat), {}, Limits())
    assert solve_by_flow(tracker)
    result = tracker.result("flow")
    assert result.status == "optimal"
    assert result.log_value == -maximum_flow(network.tocsr(), source[0], sink[0]).flow_value
