import csv
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from sample_jobs import announce_and_sleep, square

from mapsolve import InputError
from mapsolve.jobs.ledger import open_ledger
from mapsolve.jobs.runner import run_jobs

JOBS = {f"n{number}": number for number in range(4)}


def run(path, jobs=JOBS, work=square, **options):
    return run_jobs(work, jobs, path, columns=["power", "value"], version="test-1", **{"workers": 1, **options})


def stored(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_rows_reach_the_file_and_the_caller_in_job_order(tmp_path):
    progress = []
    rows = run(tmp_path / "out.csv", workers=2, on_progress=lambda *counts: progress.append(counts))
    assert [row["value"] for row in rows[1::2]] == ["0", "1", "4", "9"]
    assert rows[0] == {"job": "n0", "power": "1", "value": "0", "error": "", "format": "test-1"}
    assert sorted(stored(tmp_path / "out.csv"), key=lambda row: row["job"]) == rows == run(None)
    assert progress == [(done, 4) for done in range(5)]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_failed_job_costs_only_its_own_row(on_cluster, request):
    scheduler = request.getfixturevalue("cluster").scheduler_address if on_cluster else None
    quick = {str(number): number for number in range(40)}  # So that the failures travel in a group with others.
    rows = run(None, {**quick, "a": 2, "b": "crash", "c": "memory", "d": None, "e": 3}, scheduler=scheduler)
    errors = {row["job"]: row["error"] for row in rows}
    assert [job for job, error in errors.items() if error] == ["b", "c", "d"]
    assert len(rows) == 2 * 42 + 3
    assert "the process died" in errors["b"]
    assert errors["c"] == "out of memory"
    assert errors["d"].startswith("TypeError")


def test_a_torn_row_is_dropped_with_its_job(tmp_path):
    path = tmp_path / "out.csv"
    rows = run(path)
    whole = path.read_bytes()
    for cut in [1, 5, len(whole.splitlines()[-1]) + 1]:
        path.write_bytes(whole[:-cut])
        started = []
        assert run(path, load=lambda job, started=started: started.append(job) or job) == rows
        assert started == [3]
        assert path.read_bytes() == whole


def test_awkward_names_stay_text_and_resume(tmp_path):
    jobs = {"=1+1": -2, "'=x": 1, 'two\nlines, "quoted"': 1}
    rows = run(tmp_path / "out.csv", jobs)
    assert [row["job"] for row in rows[::2]] == list(jobs)
    assert [stored(tmp_path / "out.csv")[0][column] for column in ("job", "value")] == ["'=1+1", "-2"]
    assert run(tmp_path / "out.csv", jobs, load=pytest.fail) == rows


def test_another_runs_file_is_left_alone(tmp_path):
    path = tmp_path / "out.csv"
    run(path, {"a": 1}, settings={"seed": 1})
    before = path.read_bytes()
    with pytest.raises(InputError, match="seed '1', not '2'"):
        run(path, settings={"seed": 2})
    with pytest.raises(InputError, match="other columns"):
        run(path)
    with (
        open_ledger(path, ["power", "value"], {"seed": 1, "format": "test-1"}),
        pytest.raises(InputError, match="another run"),
    ):
        run(path, settings={"seed": 1})
    assert path.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(tmp_path, number):
    script = (
        "import signal, sys, sample_jobs; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from mapsolve.jobs.runner import run_jobs;"
        "run_jobs(sample_jobs.announce_and_sleep, {'a': (sys.argv[1], 60)}, None, columns=[], version='test-1')"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stderr=subprocess.DEVNULL) as parent:
        wait_for(lambda: os.listdir(tmp_path))
        worker = psutil.Process(int(os.listdir(tmp_path)[0]))
        parent.send_signal(number)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_cluster_that_loses_a_worker_loses_and_doubles_no_row(cluster, tmp_path):
    jobs = {str(number): (str(tmp_path), 0.05) for number in range(20)}
    path = tmp_path / "out.csv"

    def kill_one_worker(done, total):
        if done == 5:
            os.kill(int(stored(path)[0]["value"]), signal.SIGKILL)

    run(path, jobs, announce_and_sleep, scheduler=cluster.scheduler_address, on_progress=kill_one_worker)
    assert sorted(row["job"] for row in stored(path)) == sorted(jobs)
    assert not any(row["error"] for row in stored(path))
    assert len({row["value"] for row in stored(path)}) >= 2
