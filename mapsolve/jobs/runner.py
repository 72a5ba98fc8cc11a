"""Many jobs into one resumable CSV file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mapsolve.formats.files import PathLike
from mapsolve.jobs.ledger import Row, open_ledger
from mapsolve.jobs.pools import Failure, open_pool
from mapsolve.support.errors import InputError


def run_jobs(
    work: Callable[[Any], Iterable[Mapping[str, object]]],
    jobs: Mapping[str, Any],
    output: PathLike | None,
    *,
    columns: Sequence[str],
    version: str,
    settings: Mapping[str, object] | None = None,
    load: Callable[[Any], Any] = lambda job: job,
    checksum: Callable[[Any], str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> list[Row]:
    """Run each named job that `output` does not hold yet, and return the rows of all jobs, as text, in their order.

    `work` turns a job into a list of rows, in another process: see `open_pool`. A job that fails gets one row with
    its `error`. `load` prepares a job in this process just before it is sent, by reading its files for example.
    `settings` and `version` (such as "study-1", in the column `format`) go into every row, and a file that has
    others is refused. So is one whose jobs had another `checksum`, which goes into the column `input`.
    `on_progress` gets the numbers of finished jobs and of all jobs.
    """
    checksums = {name: checksum(job) for name, job in jobs.items()} if checksum else {}
    columns = [*columns, "input"] if checksum else columns
    settings = {**(settings or {}), "format": version}
    with open_pool(work, workers, scheduler) as pool, open_ledger(output, columns, settings) as ledger:
        for row in ledger.rows:
            if row["job"] in checksums and row["input"] != checksums[row["job"]]:
                raise InputError(f"{output}: the input of job {row['job']!r} has changed; delete its row to redo it")
        finished = {row["job"] for row in ledger.rows}
        pending = [name for name in jobs if name not in finished]
        done = len(jobs) - len(pending)
        if on_progress:
            on_progress(done, len(jobs))
        for name, outcome in pool.map((name, load(jobs[name])) for name in pending):
            rows = [{"error": outcome.message}] if isinstance(outcome, Failure) else outcome
            ledger.add(name, [{**row, "input": checksums[name]} for row in rows] if checksum else rows)
            done += 1
            if on_progress:
                on_progress(done, len(jobs))
    position = {name: index for index, name in enumerate(jobs)}
    return sorted((row for row in ledger.rows if row["job"] in position), key=lambda row: position[row["job"]])
