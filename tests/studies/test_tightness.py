import json
import time

import numpy as np
import pytest
from oracle import Case, random_case

import mapsolve
from mapsolve import generate, tightness
from mapsolve.cli.main import run
from mapsolve.runtime.supervision import supervise
from mapsolve.studies import reasons

TRIANGLE = Case([2] * 3, [(scope, 1 - np.eye(2)) for scope in [(0, 1), (1, 2), (2, 0)]]).model


def test_verdicts_and_reasons_match_brute_force():
    for case in map(random_case, range(80)):
        report = tightness(case.model, case.evidence, relaxations=["singleton", "local"])
        case.assert_solved(report.result)
        for each in report.relaxations:
            assert each.tight == (each.bound <= case.optimum() + 1e-7)
        assert report["local"].tight or "tight" not in report.reasons[0]


@pytest.mark.parametrize(
    ("model", "evidence", "reason"),
    [
        (generate.tree(9, states=3), None, reasons.TREE),
        (TRIANGLE, {0: 0}, reasons.TREE),
        (Case([2] * 4, [(s, np.ones((2, 2, 2))) for s in [(0, 1, 2), (1, 2, 3)]]).model, None, reasons.JUNCTION_TREE),
        (generate.grid(3, kind="attractive"), None, reasons.ATTRACTIVE),
        (generate.grid(3, kind="repulsive"), None, reasons.ATTRACTIVE_IF_FLIPPED),
        (generate.grid(3, kind="repulsive", torus=True, field=0), None, "frustrated cycle"),
        (TRIANGLE, None, "frustrated cycle: "),
    ],
)
def test_the_reason_is_named(model, evidence, reason):
    assert tightness(model, evidence).reasons[0].startswith(reason)


def test_tightness_is_open_until_something_settles_it():
    report = tightness(generate.grid(30, coupling=5), time_limit=0)
    assert [each.tight for each in report.relaxations] == [None] * 5


def test_an_integral_vertex_settles_an_unfinished_search(monkeypatch):
    def hasty(model, evidence, **options):
        return mapsolve.solve(model, evidence, method="lp")

    monkeypatch.setattr("mapsolve.studies.tightness.solve", hasty)
    model = generate.grid(5, coupling=3)
    assert tightness(model, relaxations=["local"])["local"].tight is None
    report = tightness(model, relaxations=["local", "cycle"])
    assert (report.status, report["local"].tight, report["cycle"].tight) == ("optimal", False, True)


@pytest.mark.parametrize(("model", "evidence"), [(mapsolve.FactorGraph(), None), (TRIANGLE, {0: 0, 1: 1, 2: 0})])
def test_nothing_left_to_choose(model, evidence):
    report = tightness(model, evidence)
    assert [(each.tight, each.integral) for each in report.relaxations] == [(True, True)] * 5
    assert report.to_dict()["reasons"] == [reasons.TREE]
    assert mapsolve.plots.fractional_graph(model, report.solutions["local"]).axes
    assert mapsolve.integer_program(model, evidence).decode([]) == (evidence or {})


def test_command(tmp_path, capsys):
    mapsolve.write(TRIANGLE, tmp_path / "triangle.uai")
    with pytest.raises(SystemExit, match="0"):
        run(["tightness", str(tmp_path / "triangle.uai"), "--json", "--plot", str(tmp_path / "graph.png")])
    answer = json.loads(capsys.readouterr().out)
    assert [each["bound"] for each in answer["relaxations"]] == pytest.approx([3, 3, 2, 2, 2])
    assert [each["tight"] for each in answer["relaxations"]] == [False, False, True, True, True]
    assert sorted(answer["cycles"][0]) == ["0", "1", "2"]
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_a_set_of_states_as_evidence():
    model = generate.grid(3, states=3, coupling=2)
    report = tightness(model, {0: {1, 2}, 4: 0})
    assert report.log_value == pytest.approx(max(mapsolve.solve(model, {0: s, 4: 0}).log_value for s in (1, 2)))
    assert report["junction-tree"].tight
    assert report.solutions["local"].marginals[0][0] == 0


def test_a_slow_relaxation_leaves_the_others_their_share_and_gets_what_they_spare(monkeypatch):
    shares = []

    def first_runs_out(work, stop, deadline):
        shares.append((deadline - time.monotonic()) / 6000)
        return "time_limit" if len(shares) == 1 else supervise(work, stop, deadline)

    monkeypatch.setattr("mapsolve.queries.relax.supervise", first_runs_out)
    report = tightness(TRIANGLE, relaxations=["junction-tree", "singleton", "local"], time_limit=6000)
    assert shares == pytest.approx([1 / 3, 1 / 2, 1, 1], abs=0.05)
    assert [(each.tight, each.stopped_by) for each in report.relaxations] == [(True, None), *[(False, None)] * 2]


def test_soft_evidence_counts_as_a_further_factor():
    model, likelihoods = generate.grid(4, coupling=2, seed=1), {5: [0.1, 7]}
    report, local = (
        mapsolve.tightness(model, soft_evidence=likelihoods),
        mapsolve.relax(model, soft_evidence=likelihoods),
    )
    model.add_factor([5], likelihoods[5])
    expected = mapsolve.tightness(model)
    assert report.log_value == pytest.approx(expected.log_value)
    assert [local.bound, report["cycle"].bound] == pytest.approx([expected[name].bound for name in ("local", "cycle")])
