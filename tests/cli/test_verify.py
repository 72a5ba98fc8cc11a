import json

import numpy as np
import pytest
from oracle import grid_case

import mapsolve
from mapsolve.cli.main import run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside a model and its certificate, for the exit status and both outputs."""
    monkeypatch.chdir(tmp_path)
    mapsolve.write(grid_case(0, 3, 3).model, "m.uai")

    def command(line):
        with pytest.raises(SystemExit) as ended:
            run(line.split())
        return ended.value.code, *capsys.readouterr()

    assert command("solve m.uai --certificate m.cert")[0] == 0
    return command


@pytest.mark.parametrize("name", ["given.cert", "given.cert.gz"])
def test_a_written_certificate_verifies(command, name):
    solved = json.loads(command(f"solve m.uai --given 4=1 --certificate {name} --json")[1])
    status, output, _ = command(f"verify m.uai {name} --given 4=1 --json")
    verdict = json.loads(output)
    assert (status, verdict["valid"], verdict["status"]) == (0, True, "optimal")
    assert [verdict["log_value"], verdict["upper_bound"]] == pytest.approx([solved["log_value"]] * 2)


def test_another_model_is_rejected(command):
    mapsolve.write(grid_case(1, 2, 3).model, "other.uai")
    status, output, _ = command("verify other.uai m.cert")
    assert status == 1
    assert "rejected: the assignment: it has 9 variables, and the model 6" in output


def test_truncated_and_damaged_files_get_one_line(command, tmp_path):
    whole = (tmp_path / "m.cert").read_bytes()
    at = whole.index(mapsolve.read_certificate("m.cert").states.tobytes())
    for data in *(whole[:length] for length in range(0, len(whole), 97)), whole[:at] + b"\7" + whole[at + 1 :]:
        (tmp_path / "bad.cert").write_bytes(data)
        status, _, error = command("verify m.uai bad.cert")
        assert (status, error.count("\n")) == (2, 1)
        assert "bad.cert: not a mapsolve certificate, or a truncated or damaged one" in error


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mapsolve_certificate": 5}, "has version 5, and this mapsolve reads up to 4"),
        ({"numbers": np.array([print], object)}, "Object arrays cannot be loaded"),
        ({"integers": np.zeros(3)}, "integers must be a flat array of int64"),
        ({"kinds": np.array([99])}, "only known kinds"),
        ({"number_counts": np.array([5])}, "the counts do not fit"),
    ],
)
def test_malformed_members_are_named(command, change, cause):
    with np.load("m.cert") as archive:
        np.savez("bad.npz", **{**archive, **change})
    status, _, error = command("verify m.uai bad.npz")
    assert status == 2
    assert cause in error


@pytest.mark.parametrize("options", ["m.uai", "-", "x --top 2", "x --method ve", "x --output x", "nowhere/x"])
def test_unfit_options_are_refused(command, options):
    assert command(f"solve m.uai --certificate {options}")[:2] == (2, "")
