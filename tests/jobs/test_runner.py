import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from sample_jobs import announce_and_sleep, square

from mapsolve import InputError
from mapsolve.jobs import runner
from mapsolve.jobs.ledger import open_ledger
from mapsolve.jobs.runner import Format, run_jobs

JOBS = {f"n{number}": number for number in range(4)}


def run(path, jobs=JOBS, work=square, settings=(), scheduler=None, **options):
    options = {"workers": None if scheduler else 1, "parts": ("power", ["1", "2"]), **options}
    formats = [Format("test-1", dict(settings))]
    return run_jobs(work, jobs, path, columns=["power", "value"], formats=formats, scheduler=scheduler, **options)


@contextmanager
def pool_in_this_process(work, workers, scheduler):
    yield SimpleNamespace(map=lambda jobs: ((name, work(job)) for name, job in jobs))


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


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(tmp_path, monkeypatch):
    path, jobs = tmp_path / "out.csv", {"a": 1, 'é,\n"b"': 2, "c": 3}
    rows = run(path, jobs)
    whole = path.read_bytes()
    monkeypatch.setattr(runner, "open_pool", pool_in_this_process)
    for cut in range(len(whole)):
        for padding in b"", bytes(9):
            path.write_bytes(whole[:cut] + padding)
            assert run(path, jobs) == rows
            assert path.read_bytes() == whole


def test_a_deleted_row_is_made_again_and_a_copied_one_counts_once(tmp_path):
    path = tmp_path / "out.csv"
    rows = run(path)
    header, first, _, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(before := b"".join([header, *rest[::-1], first, rest[0]]))
    assert run(path) == rows
    assert path.read_bytes() == before + b"n0,2,0,,test-1\r\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text + "Total,4\r\n", "line 10: this is no whole row"),
        (lambda text: text.replace("n1,1", '"n1,1'), "line 4: this is no whole row"),
        (lambda text: text.replace("n1,1,1,,test-1", "n1,1"), "line 4: this is no whole row"),
        (lambda text: text.replace("n1,1,", "n1,1,1,"), "line 4: this is no whole row"),
        (lambda text: text.replace("test-1", "test-7"), "line 2: its format is 'test-7'"),
        (lambda text: text.replace("job", "value,job"), "has a column twice"),
        (lambda text: "my notes", "is no table of jobs"),
    ],
)
def test_a_damaged_file_is_refused_and_left_alone(tmp_path, change, cause):
    path = tmp_path / "out.csv"
    text = "job,power,value,error,format\r\n" + "".join(f"n{n // 2},{n % 2 + 1},1,,test-1\r\n" for n in range(8))
    path.write_bytes(before := change(text).encode())
    with pytest.raises(InputError, match=cause):
        run(path)
    assert path.read_bytes() == before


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
    with pytest.raises(InputError, match="lacks this run's column 'gap'"):
        run(path, settings={"gap": 1})
    with (
        open_ledger(path, ["job", "format"], ["test-1"]),
        pytest.raises(InputError, match="another run"),
    ):
        run(path, settings={"seed": 1})
    assert path.read_bytes() == before


@pytest.mark.parametrize("killed", [True] if sys.platform == "win32" else [True, False])
def test_workers_end_with_their_parent(tmp_path, killed):
    script = (
        "import signal, sys, sample_jobs; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from mapsolve.jobs.runner import Format, run_jobs;"
        "run_jobs(sample_jobs.announce_and_sleep, {'a': (sys.argv[1], 60)}, None, columns=[],"
        "formats=[Format('test-1')])"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stderr=subprocess.DEVNULL) as parent:
        wait_for(lambda: os.listdir(tmp_path))
        worker = psutil.Process(int(os.listdir(tmp_path)[0]))
        parent.kill() if killed else parent.send_signal(signal.SIGINT)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_cluster_that_loses_a_worker_loses_and_doubles_no_row(cluster, tmp_path):
    jobs = {str(number): (str(tmp_path), 0.05) for number in range(20)}
    path = tmp_path / "out.csv"

    def kill_one_worker(done, total):
        if done == 5:
            psutil.Process(int(stored(path)[0]["value"])).kill()

    run(path, jobs, announce_and_sleep, scheduler=cluster.scheduler_address, on_progress=kill_one_worker)
    assert sorted(row["job"] for row in stored(path)) == sorted(jobs)
    assert not any(row["error"] for row in stored(path))
    assert len({row["value"] for row in stored(path)}) >= 2
