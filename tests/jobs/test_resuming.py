"""Stored batches and studies. Version 0.1.0 wrote the files in `released/`: never write those again."""

import csv
import io
import math
import re
import shutil
from pathlib import Path

import pytest

import mapsolve
from mapsolve import InputError


def weather(rain=("yes", "no"), codes=("01", "02", "03")):
    model = mapsolve.FactorGraph()
    model.add_variable("rain", rain)
    model.add_variable("code", codes)
    model.add_factor(["rain", "code"], [[-1, -2, -3], [-2.5, -0.5, -math.inf]], log=True)
    return model


def rows_batch(output, model=None):
    return mapsolve.batch(model or weather(), output, evidence="rows.csv", time_limit=20, workers=1)


RUNS = {
    "batch-1-rows.csv": rows_batch,
    "batch-1-folder.csv": lambda output: mapsolve.batch("models", output, time_limit=20, workers=1),
    "study-1-family.csv": lambda output: mapsolve.study(
        "grid", {"rows": 3, "coupling": [0.5, 4]}, seeds=2, output=output, time_limit=20, workers=1
    ),
    "study-1-folder.csv": lambda output: mapsolve.study("models", output=output, workers=1),
}


@pytest.fixture(autouse=True)
def _among_the_released_files(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "released", tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")


def cells(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


def save_as_a_spreadsheet(path, delimiter, mark):
    """Numbers lose their zeros, the rows are sorted, and someone adds a column. The last line has no end."""

    def saved(cell):
        if re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", cell):
            return f"{float(cell):.15G}".replace(".", mark)
        return cell.upper() if cell in ("True", "False") else cell.removeprefix("'")

    header, *rows = cells(path)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["note", *header], *(["", *map(saved, r)] for r in rows[::-1])])
    Path(path).write_bytes(text.getvalue().rstrip().encode("utf-8-sig"))


def assert_same_answers(rows, others):
    texts = "job", "relaxation", "coupling", "torus", "status", "states", "rain", "code", "time_limit"
    for row, other in zip(rows, others, strict=True):
        assert list(map(row.get, texts)) == list(map(other.get, texts))
        assert float(row["log_value"] or "-inf") == pytest.approx(float(other["log_value"] or "-inf"))


@pytest.mark.parametrize("name", RUNS)
def test_a_released_file_opens_whole_and_grows(name):
    before, (header, *stored) = Path(name).read_bytes(), cells(name)
    rows = RUNS[name](name)
    assert rows == [dict(zip(header, (cell.removeprefix("'") for cell in row), strict=True)) for row in stored]
    assert Path(name).read_bytes() == before
    Path(name).write_bytes(b"".join(before.splitlines(keepends=True)[:-1]))
    grown = RUNS[name](name)
    assert_same_answers(grown, rows)
    assert len(cells(name)) == 1 + len(rows)
    assert RUNS[name](name) == grown


def test_a_study_goes_on_under_later_versions():
    path = Path("study-1-family.csv")
    path.write_bytes(path.read_bytes().replace(b",0.1.0,2.4.6,", b",0.0.9,2.0.0,")[:-9])
    assert [row["numpy"] == "2.0.0" for row in RUNS[path.name](path)] == [True] * 7 + [False]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
@pytest.mark.parametrize(("name", "output"), [*((name, name) for name in RUNS), ("batch-1-rows.csv", "new.csv")])
def test_a_file_that_a_spreadsheet_saved_resumes(name, output, delimiter, mark):
    rows = RUNS[name](output)
    Path(output).write_bytes(b"".join(Path(output).read_bytes().splitlines(keepends=True)[:-1]))
    save_as_a_spreadsheet(output, delimiter, mark)
    assert_same_answers(RUNS[name](output), rows)
    header, *stored = cells(output, delimiter)
    assert [len(row) for row in stored] == [len(header)] * len(rows)


def test_ids_that_a_spreadsheet_merges_or_takes_for_dates_keep_their_rows():
    Path("rows.csv").write_text("id,code\n007,01\n7,01\n1-2,02\n")
    rows = rows_batch("new.csv")
    saved = Path("new.csv").read_bytes().replace(b"\n007,", b"\n7,").replace(b"\n1-2,", b"\n02-Jan,")
    Path("new.csv").write_bytes(saved)
    assert rows_batch("new.csv") == rows
    assert Path("new.csv").read_bytes() == saved


@pytest.mark.parametrize("output", ["batch-1-rows.csv", "new.csv"])
@pytest.mark.parametrize("changed", [weather(rain=["no", "yes"]), weather(codes=["01", "03", "02"])])
def test_other_state_names_are_refused_even_by_a_row_without_states(output, changed):
    rows_batch(output)
    header, *lines = Path(output).read_bytes().splitlines(keepends=True)
    for kept in lines, lines[-1:]:
        Path(output).write_bytes(before := b"".join([header, *kept]))
        with pytest.raises(InputError, match="names"):
            rows_batch(output, changed)
        assert Path(output).read_bytes() == before


@pytest.mark.parametrize("output", ["batch-1-rows.csv", "new.csv"])
def test_other_evidence_under_the_same_id_is_refused(output):
    rows_batch(output)
    Path("rows.csv").write_text("id,rain\n8,no\n")
    with pytest.raises(InputError, match="line 3: the input of job '8' has changed"):
        rows_batch(output)


def test_a_model_that_changes_during_the_run_gets_no_answer():
    def change(done, total):
        Path("models/more/two-variables.uai").write_text("MARKOV 1 2 1 1 0 2 1 3")

    *_, row = mapsolve.batch("models", workers=1, on_progress=change)
    assert (row["status"], row["error"]) == ("", "its input changed while the run was under way")


def test_linked_folders_are_searched_once_and_a_broken_link_is_reported():
    Path("top").mkdir()
    try:
        for name, target in ("linked", "../models/more"), ("loop", "."), ("gone.uai", "nowhere"):
            Path("top", name).symlink_to(target)
    except OSError:
        pytest.skip("no permission to make links")
    rows = mapsolve.batch("top", workers=1)
    assert [(row["job"], row["status"]) for row in rows] == [("gone.uai", ""), ("linked/two-variables.uai", "optimal")]


def test_a_released_file_knows_its_model_however_that_is_stored():
    rows, padded, changed = rows_batch("batch-1-rows.csv"), weather(), weather()
    padded.add_factor(["code"], [1, 1, 1])
    assert rows_batch("batch-1-rows.csv", padded) == rows
    changed.add_factor(["rain", "code"], [[1, 1, 99], [1, 1, 1]])  # No stored value changes, but the optimum does.
    with pytest.raises(InputError, match="line 2: the row was made with another model"):
        rows_batch("batch-1-rows.csv", changed)


def test_other_weights_are_another_model():
    def weighted(weights):
        model = weather()
        model.add_factors([["rain"], ["rain"]], [0, -1], log=True, weights=weights)
        return model

    rows_batch("new.csv", weighted([1, 2]))
    with pytest.raises(InputError, match="another model"):
        rows_batch("new.csv", weighted([1, 3]))
