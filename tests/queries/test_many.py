import io

import numpy as np
import pytest
from distributions import chain_model
from oracle import Case, complete_case, grid_case, random_case

import mapsolve
from mapsolve import InputError
from mapsolve.formats.spelling import NameMatcher
from mapsolve.queries import junction, many


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("seed", range(15))
def test_each_row_is_solved(seed, shared, monkeypatch):
    monkeypatch.setattr(many, "_MOST_SHARED_WORK", 1e9 if shared else -1)
    case, rng = random_case(seed), np.random.default_rng(seed)
    rows = np.where(rng.random((6, len(case.sizes))) < 0.3, rng.integers(case.sizes, size=(6, len(case.sizes))), -1)
    for row, result in zip(rows, mapsolve.solve_many(case.model, rows), strict=True):
        case.evidence = {variable: state for variable, state in enumerate(row) if state >= 0}
        case.assert_solved(result)


def test_mappings_arrays_and_frames_agree_and_an_impossible_row_stops_nothing():
    pandas = pytest.importorskip("pandas")
    model = mapsolve.FactorGraph()
    model.add_variable("a", [1, 0])
    model.add_variable("b", ["x", "y"])
    model.add_factor(["a", "b"], [[0, 3], [2, 1]])
    rows = [{"a": 1, "b": "x"}, {"a": 0, "b": None}, {"b": "y"}, {}]
    array = np.array([[0, 0], [1, np.nan], [-1, 1], [-1, -1]])
    for given in rows, iter(rows), array, pandas.DataFrame(rows), pandas.DataFrame(rows).convert_dtypes():
        results = mapsolve.solve_many(model, given)
        assert [result.assignment for result in results] == [None, {"a": 0, "b": "x"}, *[{"a": 1, "b": "y"}] * 2]
        assert results[0].status == "infeasible"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{}, {0: 7}], "row 1: variable 0 has no state 7"),
        ([[0, 1]], "row 0: evidence must map"),
        ({0: 1}, "rows must be a list"),
        (np.zeros((2, 3)), "needs 2 columns"),
        (np.array([[0, 0], [0, 2]]), "row 1: variable 1 has no state with index 2"),
        (np.array([[0.5, 0]]), "row 0: variable 0"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(InputError, match=message):
        mapsolve.solve_many(chain_model(2, np.ones((2, 2))), rows)


def test_an_interruption_keeps_the_finished_rows(monkeypatch):
    solve = junction.Compiled.solve

    def interrupted(self, observed, sets):
        if observed:
            raise KeyboardInterrupt
        return solve(self, observed, sets)

    monkeypatch.setattr(junction.Compiled, "solve", interrupted)
    results = mapsolve.solve_many(chain_model(2, np.ones((2, 2))), [{}, {0: 1}, {}])
    assert [(result.status, result.stopped_by) for result in results] == [
        ("optimal", None),
        *[("unknown", "interrupt")] * 2,
    ]


@pytest.fixture
def clinic():
    model = mapsolve.FactorGraph()
    for name, states in {"smoker": ["TRUE", "FALSE"], "7": ["1", "0"], "dose": ["0.50", "007"]}.items():
        model.add_variable(name, states)
    model.add_factor(["smoker", "7", "dose"], np.arange(1, 9).reshape(2, 2, 2))
    return model


def test_files_frames_and_given_match_names_by_one_rule(clinic, tmp_path):
    pandas = pytest.importorskip("pandas")
    path = tmp_path / "rows.csv"
    path.write_text(",id,Smoker,7,dose,#age\n0,a,TRUE,,0.50,1\n1,b,,1,007,0\n2,c,FALSE,0,?,1\n")
    expected = [[0, 1, 0], [1, 0, 1], [1, 1, 1]]
    frame = pandas.read_csv(path)
    for each in frame, frame.convert_dtypes(), pandas.read_csv(path, na_values="?"), frame.rename(columns={"7": 7}):
        assert [result.states.tolist() for result in mapsolve.solve_many(clinic, each)] == expected
    rows = mapsolve.batch(clinic, evidence=path, workers=1)
    assert [list(map(int, row["states"].split())) for row in rows] == expected
    given = NameMatcher(clinic.variables).observations(["SMOKER=True", "7.0=0.0", "dose=7"])
    assert given == {"smoker": "TRUE", "7": "0", "dose": "007"}


def test_a_frame_whose_meaning_is_unsure_is_refused(clinic):
    pandas = pytest.importorskip("pandas")
    clinic.add_variable("pain", ["Mild", "None"])
    clinic.add_variable("ward", ["07", "7"])
    for text, cause in [("pain\nNone\nMild", "reads as missing"), ("ward\n07", "could mean"), ("dos\n7", "'dos'")]:
        with pytest.raises(InputError, match=cause):
            mapsolve.solve_many(clinic, pandas.read_csv(io.StringIO(text)))
    [result] = mapsolve.solve_many(clinic, pandas.read_csv(io.StringIO("pain\nNone"), keep_default_na=False))
    assert result.assignment["pain"] == "None"


def assert_rows_solved(results, joints):
    for row, (result, joint) in enumerate(zip(results, joints, strict=True)):
        assert result.log_value == results.log_values[row] == pytest.approx(joint.max())
        if joint.max() == -np.inf:
            assert (result.status, result.states, results.states[row].max()) == ("infeasible", None, -1)
        else:
            assert (result.status, result.states.tolist()) == ("optimal", results.states[row].tolist())
            assert joint[tuple(result.states)] == pytest.approx(joint.max())


def scored(joint, scores):
    return joint + sum(own[grid] for own, grid in zip(scores, np.indices(joint.shape, sparse=True), strict=True))


@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_scores_and_evidence_for_each_row(seed, tiled, monkeypatch):
    monkeypatch.setattr(many, "_CHUNK_STATES", 1)
    monkeypatch.setattr(many, "_MOST_TILE_BYTES", 1e9 * tiled)
    case, rng = grid_case(0, 3, 3, states=4) if seed == 0 else random_case(seed), np.random.default_rng(seed)
    shape = (70 if tiled else 4, len(case.sizes), max(case.sizes))
    scores = np.where(rng.random(shape) < 0.05, -np.inf, rng.normal(size=shape))
    rows = np.where(rng.random(shape[:2]) < 0.15, rng.integers(case.sizes, size=shape[:2]), -1)
    likelihoods = rng.random(case.sizes[-1])
    joints = [Case(case.sizes, case.factors, {v: s for v, s in enumerate(row) if s >= 0}).joint() for row in rows]
    assert_rows_solved(mapsolve.solve_many(case.model, rows), joints)
    found = mapsolve.solve_many(case.model, rows, scores=scores, soft_evidence={shape[1] - 1: likelihoods})
    assert_rows_solved(found, [scored(*pair) + np.log(likelihoods) for pair in zip(joints, scores, strict=True)])


def test_scores_under_a_constraint_and_a_long_message():
    model, scores = chain_model(7, np.ones((3, 3))), np.random.default_rng(0).normal(size=(40, 7, 3))
    model.add_count(range(7), 2, at_most=1)
    allowed = np.where((np.indices([3] * 7) == 2).sum(axis=0) <= 1, 0, -np.inf)
    found = mapsolve.solve_many(model, scores=scores)
    assert {result.method for result in found} == {"ve"}
    assert_rows_solved(found, [scored(allowed, own) for own in scores])
    wide = complete_case(0, 4, count=7)
    scores = np.random.default_rng(0).normal(size=(3, 7, 4))
    assert_rows_solved(mapsolve.solve_many(wide.model, scores=scores), [scored(wide.joint(), own) for own in scores])


def test_large_scores_hide_no_small_ones_and_a_limit_is_not_passed():
    model = chain_model(2, [[1, 2], [1, 1]])
    found = mapsolve.solve_many(model, scores=[[[0, -1e20], [-1e20, -1e20]], [[0, -1e30], [1, 0]]])
    assert found.states.tolist() == [[0, 1], [0, 0]]
    model.floor = 0.5
    assert mapsolve.solve_many(model, scores=[[[-0.3, -0.3], [0, 0]]]).log_values == pytest.approx(np.log(2) - 0.3)
    with pytest.raises(mapsolve.LimitError, match="limit on the total"):
        mapsolve.solve_many(model, scores=[[[0, 5], [0, 0]]])
    with pytest.raises(InputError, match=r"shape \(rows, 2, 2\)"):
        mapsolve.solve_many(model, scores=np.zeros((2, 2)))
    with pytest.raises(InputError, match="2 rows of evidence, but 1 of scores"):
        mapsolve.solve_many(model, [{}, {}], scores=np.zeros((1, 2, 2)))


def test_a_frame_comes_back_with_its_index():
    pandas = pytest.importorskip("pandas")
    model = mapsolve.FactorGraph()
    model.add_factor([model.add_variable(name, ["x", "y"]) for name in "ab"], [[0, 3], [2, 1]])
    frame = mapsolve.solve_many(model, pandas.DataFrame({"a": ["y", "x"], "b": [None, "x"]}, ["p", "q"])).to_frame()
    assert frame.loc["p"].to_dict() == {"status": "optimal", "log_value": np.log(2), "a": "y", "b": "x"}
    assert (frame.loc["q", "status"], frame.loc["q"].isna().sum()) == ("infeasible", 2)
