from pathlib import Path

import numpy as np
import pytest
from distributions import chain_model
from oracle import Case, grid_case, random_case

import mapsolve
from mapsolve.queries import ranking


@pytest.fixture(params=["narrow", "solved first", "wide", "wide, never shrunk"])
def any_width(request, monkeypatch):
    if request.param != "narrow":
        monkeypatch.setattr(ranking, "_PROMPT_WORK", 0.5)
        monkeypatch.setattr(ranking, "_LEAF_WORK", 30)
    if request.param.startswith("wide"):
        monkeypatch.setattr(ranking, "_MOST_WORK", 0.5)
    if request.param == "wide, never shrunk":
        monkeypatch.setattr(ranking, "_WORTH_SHRINKING", 0)


@pytest.mark.usefixtures("any_width")
@pytest.mark.parametrize("seed", range(50))
def test_the_best_come_in_order_with_ties(seed):
    case, count = random_case(seed), [1, 5, 30, 10**12][seed % 4]
    joint = case.joint()
    if seed % 5 == 0:
        case.model.floor = joint.max() - 1.5
    found = mapsolve.top(case.model, count, case.evidence)
    expected = np.sort(joint[joint > case.model.floor])[::-1][:count]
    assert found.status == ("optimal" if len(expected) else "infeasible")
    assert [result.log_value for result in found] == pytest.approx(expected.tolist(), abs=1e-6)
    assert [joint[tuple(result.states)] for result in found] == pytest.approx(expected.tolist(), abs=1e-6)
    assert len({tuple(result.states) for result in found}) == len(found)


@pytest.mark.parametrize("seed", range(45))
def test_each_is_the_best_far_enough_from_those_before(seed, monkeypatch):
    monkeypatch.setattr("mapsolve.queries.top._CANDIDATES", 500 if seed < 15 else 1)
    monkeypatch.setattr(ranking, "_PROMPT_WORK", 1e6 if seed < 30 else 0.5)
    case, distance = random_case(seed), 2 + seed % 3
    joint = case.joint()
    found = mapsolve.top(case.model, 4, case.evidence, distance=distance)
    for result in found:
        assert result.status == "optimal"
        assert result.log_value == pytest.approx(joint[tuple(result.states)])
        assert result.log_value == pytest.approx(joint.max())
        differences = sum(axis != state for axis, state in zip(np.indices(joint.shape), result.states, strict=True))
        joint[differences < distance] = -np.inf
    assert len(found) == 4 or joint.max() == -np.inf


def test_a_long_chain_of_ties():
    found = mapsolve.top(chain_model(3000, np.ones((2, 2))), 50)
    assert len({result.states.tobytes() for result in found}) == 50


def test_a_stopped_ranking_claims_only_what_it_proved(monkeypatch):
    for name, work in ("_PROMPT_WORK", 0.5), ("_MOST_WORK", 0.5), ("_LEAF_WORK", 30), ("_WORTH_SHRINKING", 0):
        monkeypatch.setattr(ranking, name, work)
    case, solve, calls = grid_case(0, 3, 4), ranking.solve, []

    def interrupted(*arguments, **options):
        calls.append(None)
        if len(calls) > 3:
            raise KeyboardInterrupt
        return solve(*arguments, **options)

    monkeypatch.setattr(ranking, "solve", interrupted)
    found = mapsolve.top(case.model, 10)
    assert (found.status, found.stopped_by, found[0].status, found[-1].status) == (
        "feasible",
        "interrupt",
        "optimal",
        "feasible",
    )
    for result, value in zip(found, np.sort(case.joint(), None)[::-1], strict=False):
        assert result.log_value - 1e-9 <= value <= result.upper_bound + 1e-9


def test_refusals():
    model = chain_model(100, np.ones((2, 2)))
    with pytest.raises(mapsolve.LimitError, match="ask for fewer"):
        mapsolve.top(model, 10**12)
    with pytest.raises(mapsolve.InputError, match="count"):
        mapsolve.top(model, 0)


def test_large_costs_leave_the_order_exact():
    ranking = mapsolve.top(Path(__file__).parents[1] / "cases/two-levels.wcnf", 2)
    assert (ranking.status, ranking[0].objective) == ("optimal", 1000000000000003)
    assert ranking[0].objective <= ranking[1].objective

    triangle = [([a, b], -1e20 * np.eye(2)) for a, b in ((0, 1), (1, 2), (0, 2))]
    ranking = mapsolve.top(Case([2] * 3, [*triangle, ([0], np.log([0.2, 0.8]))]).model, 6)
    assert [result.states[0] for result in ranking] == [1, 1, 1, 0, 0, 0]
