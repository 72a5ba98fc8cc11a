import csv

import pytest

import mapsolve
from mapsolve import generate
from mapsolve.cli.main import run


def test_a_torn_study_resumes_and_each_row_can_be_repeated(tmp_path):
    output = tmp_path / "study.csv"
    first = mapsolve.study("grid", {"rows": 3, "coupling": [0.5, 4.0]}, seeds=2, output=output, workers=1)
    output.write_bytes(output.read_bytes()[:-30])
    arguments = ["study", "grid", "rows=3", "coupling=0.5:4:2", "--seeds", "3", "--output", str(output)]
    with pytest.raises(SystemExit, match="0"):
        run([*arguments, "--plot", str(tmp_path / "share.svg")])
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert rows[:6] == first[:6]
    assert len({(row["coupling"], row["seed"], row["relaxation"]) for row in rows}) == len(rows) == 12
    for row in rows:
        model = generate.grid(int(row["rows"]), coupling=float(row["coupling"]), seed=int(row["seed"]))
        assert float(row["bound"]) == pytest.approx(mapsolve.relax(model, row["relaxation"]).bound)
    assert (tmp_path / "share.svg").stat().st_size


def test_a_folder_with_evidence_and_a_broken_file(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        run(["generate", "grid", "rows=3", "torus=true", "--seed", "2", "--output", str(tmp_path / "a.uai")])
    (tmp_path / "a.uai.evid").write_text("1 0 1")
    (tmp_path / "b.uai").write_text("MARKOV 2")
    good, broken = mapsolve.study(tmp_path, relaxations=["local"], workers=1)
    optimum = mapsolve.solve(generate.grid(3, torus=True, seed=2), {0: 1}).log_value
    assert float(good["log_value"]) == pytest.approx(optimum)
    assert "b.uai" in broken["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lattice"], "neither a folder nor a family"),
        (["grid", "size=3"], "no parameter 'size'"),
        (["grid", "coupling=1,-1"], "coupling must be"),
        (["grid", "coupling=0:1"], "FROM:TO:COUNT"),
        (["grid", "--relaxations", "local,loopy"], "unknown relaxation"),
        (["grid", "--plot", "share.png"], "several values"),
    ],
)
def test_bad_input_is_refused_before_any_row(arguments, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(["study", *arguments, "--output", str(tmp_path / "study.csv")])
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_folders_gaps_are_drawn_and_skipped_ones_counted(tmp_path, capsys):
    (folder := tmp_path / "models").mkdir()
    mapsolve.write(generate.complete(6), folder / "spins.uai")
    mapsolve.write(generate.potts(3), folder / "potts.uai")
    options = ["--output", str(tmp_path / "study.csv"), "--plot", str(tmp_path / "gaps.svg"), "--workers", "1"]
    with pytest.raises(SystemExit, match="0"):
        run(["study", str(folder), "--relaxations", "local,semidefinite-triangles", *options])
    assert "semidefinite-triangles: 1 tight, 0 not, 0 open, 1 skipped" in capsys.readouterr().out
    assert "spins.uai" in (tmp_path / "gaps.svg").read_text()
