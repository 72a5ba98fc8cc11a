"""The command line as a whole process: output, exit statuses and clean ends."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from oracle import hard_model

import mapsolve
from mapsolve.cli.main import group

COMMAND = [sys.executable, "-m", "mapsolve"]
MODEL = "MARKOV 2 2 2 1 2 0 1 4 0 3 2 2"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.uai").write_text(MODEL)


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run([*COMMAND, *arguments], check=False, **options)


def answer(*arguments, **options):
    return json.loads(run("solve", *arguments, "--json", **options).stdout)


def assert_refused(process, message):
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert message in process.stderr


def test_solve_prints_only_its_answer_and_writes_the_result_file(tmp_path):
    process = run("solve", "m.uai", "--output", "m.MAP")
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.splitlines()[:: len(process.stdout.splitlines()) - 1] == [
        "status       optimal",
        "assignment   0=0 1=1",
    ]
    assert (tmp_path / "m.MAP").read_text() == "MPE\n2 0 1\n"


def test_evidence_beside_the_model_is_used_said_and_overridden(tmp_path):
    (tmp_path / "m.uai.gz").write_bytes(gzip.compress(MODEL.encode()))
    (tmp_path / "m.uai.evid").write_text("1 1 0")
    assert [answer("m.uai.gz")[key] for key in ("states", "evidence_file")] == [[1, 0], "m.uai.evid"]
    assert answer("m.uai", "--no-evidence")["states"] == answer("m.uai", "--given", "1=1")["states"] == [0, 1]


def test_no_assignment_is_status_1_and_strict_json():
    process = run("solve", "m.uai", "--given", "0=0", "--given", "1=0", "--json")
    assert process.returncode == 1
    assert json.loads(process.stdout, parse_constant=pytest.fail)["log_value"] is None


def test_standard_input_in_any_format():
    assert answer("-", input=MODEL)["states"] == [0, 1]
    assert answer("-", "--format", "wcnf", input="h 1 0\n4 -1 0")["objective"] == 4


def test_names_are_names_and_cannot_drive_the_terminal():
    model = mapsolve.FactorGraph()
    model.add_variable("a=b\x1b[2J", ["1", "0", "<=2"])
    mapsolve.write(model, "m.cfn")
    assert answer("m.cfn", "--given", "a=b\x1b[2J=1")["states"] == [0]
    assert run("solve", "m.cfn", "--given", "a=b\x1b[2J=<=2").stdout.endswith(r"a=b\x1b[2J=<=2" + "\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "missing.uai"], "missing.uai: No such file"),
        (["solve", "bad.uai"], "bad.uai, line 1: the file ends where entry 3"),
        (["solve", "m.uai", "--given", "0=2"], "variable 0 has no state '2'; its states are 0, 1"),
        (["solve", "m.uai", "--memory-limit", "lots"], "not an amount"),
        (["solve", "m.uai", "--output", "./m.uai"], "this is an input file"),
        (["solve", "m.uai", "--output", "no/folder"], "folder does not exist"),
        (["solve", "m.uai", "--time-limit", "nan"], "must be a number"),
        (["solve", "m.uai", "--json", "--output", "-"], "would share standard output"),
        (["solve", "m.uai", "--scheduler", ""], "must be an address"),
        (["marginals", "m.uai", "--count", "5"], "--count does not go with the method exact"),
        (["partition", "m.uai", "--work", "5"], "--work does not go with the method exact"),
        (["generate", "grid", "seed=1", "--seed", "2"], "--seed does not go with seed="),
        (["convert", "m.uai", "m.uai"], "this is an input file"),
        (["convert", "m.uai", "m.txt"], "cannot write the format 'txt'"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, arguments, message):
    (tmp_path / "bad.uai").write_text(MODEL[:-2])
    assert_refused(run(*arguments), message)
    assert sorted(os.listdir()) == ["bad.uai", "m.uai"]
    assert (tmp_path / "m.uai").read_text() == MODEL


def test_convert_says_what_is_lost(tmp_path):
    (tmp_path / "m.cfn").write_text("{{x <9}{x [a b]}{{[x][3 2]}}}")
    process = run("convert", "m.cfn", "-", "--to", "lg")
    assert process.stdout.split()[-2:] == ["-3", "-2"]
    assert all(word in process.stderr for word in ["names", "cost", "limit"])


def test_a_full_disk_leaves_no_file(tmp_path):
    resource = pytest.importorskip("resource")

    def tiny_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    assert_refused(run("convert", "m.uai", "m.LG", preexec_fn=tiny_disk, env=environment), "m.LG: File too large")
    assert os.listdir() == ["m.uai"]
    with open("printed", "w") as file:
        assert_refused(run("solve", "m.uai", stdout=file, preexec_fn=tiny_disk, env=environment), "standard output")


@pytest.mark.parametrize(("command", "output"), [("solve", "m.MAP"), ("solve", "-"), ("sample", "-"), ("batch", "-")])
def test_a_closed_pipe_ends_quietly_and_keeps_the_result_file(command, output):
    reader, writer = os.pipe()
    os.close(reader)
    process = run(command, "m.uai", "--output", output, stdout=writer)
    os.close(writer)
    assert (process.returncode, process.stderr, os.path.exists(output)) == (141, "", output != "-")


def test_an_old_result_file_does_not_pass_for_an_answer():
    run("solve", "m.uai", "--output", "m.MAP")
    assert "m.MAP still holds" in run("solve", "m.uai", "--given", "0=0", "--given", "1=0", "--output", "m.MAP").stderr


@pytest.mark.parametrize(("name", "repeats"), [("SIGINT", 1), ("SIGHUP", 1), ("SIGTERM", 200)])
def test_a_terminal_shows_progress_and_a_signal_prints_the_best_so_far(name, repeats):
    pty, number = pytest.importorskip("pty"), getattr(signal, name)
    mapsolve.write(hard_model(), "hard.uai")
    terminal, child_end = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}
    arguments = [*COMMAND, "solve", "hard.uai", "--json", "--time-limit", "60", "--output", "best.MAP"]
    heed = partial(signal.signal, number, signal.SIG_DFL)  # A background job inherits ignored signals.
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=child_end, env=environment, preexec_fn=heed
    ) as process:
        os.close(child_end)
        shown = b""
        while b"gap" not in shown:
            shown += os.read(terminal, 4096)
        for _ in range(repeats):
            process.send_signal(number)
            time.sleep(0.001)
        with suppress(OSError):
            while os.read(terminal, 4096):
                pass
        printed = json.loads(process.stdout.read())
    os.close(terminal)
    assert b"value" in shown
    assert printed["stopped_by"] == "interrupt"
    # A repeat that comes once all is written ends the process itself, which a shell reports by the same status.
    assert process.returncode in [128 + number, *[-number] * (repeats > 1)]
    assert Path("best.MAP").read_text().split()[2:] == list(map(str, printed["states"]))


def test_version_help_and_completion():
    assert mapsolve.__version__ in run("--version").stdout
    words = {"_MAPSOLVE_COMPLETE": "bash_complete", "COMP_WORDS": "mapsolve solve --ti", "COMP_CWORD": "2"}
    assert run(env={**os.environ, **words}).stdout == "plain,--time-limit\n"
    for name in group.list_commands(None):
        assert f"mapsolve {name}" in (group.get_command(None, name).epilog or ""), f"{name} --help has no example"


def test_a_search_loads_no_slow_library(tmp_path):
    mapsolve.write(mapsolve.generate.grid(12, states=4), tmp_path / "grid.uai")
    line = [sys.executable, "-X", "importtime", "-m", "mapsolve", "solve", tmp_path / "grid.uai", "--time-limit", "2"]
    loaded = {row.split()[-1] for row in subprocess.run(line, capture_output=True, text=True).stderr.splitlines()}
    assert "mapsolve.engines.local_search" in loaded
    assert not loaded & {"numpy.random", "numpy.ma", "scipy", "networkx", "rich", "highspy", "orjson"}


def test_a_maxsat_answer_is_also_given_in_the_files_own_literals(tmp_path):
    (tmp_path / "m.wcnf").write_text("h 1 2 0\n3 -1 0\n5 -2 0\n")
    assert run("solve", "m.wcnf").stdout.splitlines()[-2:] == ["assignment   0=1 1=0", "literals     1 -2"]
    assert_refused(run("solve", "m.wcnf", "--given", "2=1"), "they are numbered 0 to 1")


def test_json_has_the_names_of_a_network(tmp_path):
    text = "variable Lung_Cancer { type discrete [2] {yes, no}; } probability (Lung_Cancer) { table 0.1, 0.9; }"
    (tmp_path / "n.bif").write_text(text)
    assert answer("n.bif")["assignment"] == {"Lung_Cancer": "no"}
    assert "assignment" not in answer("m.uai")
    assert json.loads(run("marginals", "n.bif", "--json").stdout)["state_names"] == [["yes", "no"]]
    assert_refused(run("solve", "n.bif", "--given", "Lung Cancer=yes"), "did you mean 'Lung_Cancer'?")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve .", "this is a folder"),
        ("solve graph.txt", "if the file is not UAI, name its format"),
        ("solve model.qubo", "from_qubo"),
        ("solve m.uai --evidence 0=1", "--given takes NAME=STATE"),
        ("study m.uai graph.txt", "one folder, not a list of files"),
    ],
)
def test_a_first_attempt_that_fails_says_what_to_do(arguments, message, tmp_path):
    (tmp_path / "graph.txt").write_text("3 2\n1 2 1\n2 3 1\n")
    assert_refused(run(*arguments.split()), message)


def test_the_list_of_commands_cuts_no_summary_short():
    assert "...\n" not in run("--help").stdout.partition("Commands:")[2]
