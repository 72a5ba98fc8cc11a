import csv
import subprocess
import sys
import time

import pytest
from oracle import random_case

import mapsolve


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models/more").mkdir(parents=True)
    (tmp_path / "models/a.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 0 3 2 2")
    (tmp_path / "models/a.uai.evid").write_text("1 1 0")
    (tmp_path / "models/bad.uai").write_text("MARKOV 2")
    (tmp_path / "models/notes.txt").write_text("not a model")
    (tmp_path / "models/more/b.wcnf").write_text("h 1 0\n4 -1 0")
    return tmp_path / "models"


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_folder_gives_a_row_per_model(folder, on_cluster, request, monkeypatch):
    scheduler = request.getfixturevalue("cluster").scheduler_address if on_cluster else None
    monkeypatch.chdir(folder.parent)  # The cluster started elsewhere, so it cannot open these relative paths.
    first, bad, last = mapsolve.batch("models", workers=None if on_cluster else 1, scheduler=scheduler)
    assert (first["job"], first["status"], first["states"]) == ("a.uai", "optimal", "1 0")
    assert "bad.uai, line 1" in bad["error"]
    assert (last["job"], last["objective"]) == ("more/b.wcnf", "4")


def test_resuming_refuses_changed_inputs_and_settings(folder, tmp_path):
    rows = mapsolve.batch(folder, tmp_path / "out.csv", workers=1, time_limit=5)
    assert mapsolve.batch(folder, tmp_path / "out.csv", time_limit=5.0) == rows
    with pytest.raises(mapsolve.InputError, match="time_limit"):
        mapsolve.batch(folder, tmp_path / "out.csv", time_limit=9)
    (folder / "a.uai.evid").write_text("0")
    with pytest.raises(mapsolve.InputError, match=r"'a\.uai' has changed"):
        mapsolve.batch(folder, tmp_path / "out.csv", time_limit=5)
    with pytest.raises(mapsolve.InputError, match="is an input file"):
        mapsolve.batch(folder, folder / "a.uai.evid")


def test_named_states_get_columns_and_stay_text(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_variable("status", ["=1+1", "ok"])
    model.add_variable("=b", 2)
    model.add_factor(["status", "=b"], [[2, 1], [1, 2]])
    (tmp_path / "rows.csv").write_text("id,=b\n@x,0\ny,1\n")
    rows = mapsolve.batch(model, tmp_path / "out.csv", evidence=tmp_path / "rows.csv", workers=1)
    assert [(row["job"], row["status (state)"]) for row in rows] == [("@x", "=1+1"), ("y", "ok")]
    with open(tmp_path / "out.csv", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]


def test_a_killed_batch_resumes_to_the_right_answers(tmp_path):
    case, output = random_case(5), tmp_path / "out.csv"
    mapsolve.write(case.model, tmp_path / "m.LG")
    states = [row % case.sizes[0] for row in range(600)]
    (tmp_path / "rows.csv").write_text("\n".join(map(str, [0, *states])))
    command = [sys.executable, "-m", "mapsolve", "batch", "m.LG", "--evidence", "rows.csv", "--output", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and (not output.exists() or output.stat().st_size < 1000):
            time.sleep(0.002)
        process.kill()
    before = output.read_bytes()
    assert subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout.startswith(b"600 jobs")
    assert output.read_bytes().startswith(before)
    with open(output, newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["job"]))
    joint = case.joint()
    assert [float(row["log_value"] or "-inf") for row in rows] == pytest.approx([joint[s].max() for s in states])
