"""Many jobs into one resumable CSV file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mapsolve.formats.files import PathLike
from mapsolve.formats.spelling import Spellings
from mapsolve.formats.spreadsheet import from_cell, loosely, to_cell
from mapsolve.jobs.ledger import ADVICE, Ledger, Row, open_ledger
from mapsolve.jobs.pools import Failure, open_pool
from mapsolve.support.checks import check_callback
from mapsolve.support.errors import InputError


@dataclass(frozen=True)
class Format:
    """What ties a row to its job, in one `version` of a file, such as "study-1".

    `settings` go into every row, and a file that has others is refused. `checksum` takes a job's name and the job, and
    goes into the column `input`; if it `covers_name`, a row is known by it whatever has become of the name. `restore`
    takes a stored row and its job, and returns the row as it was written, or raises if it is not for that job.
    """

    version: str
    settings: Mapping[str, object] = field(default_factory=dict)
    checksum: Callable[[str, Any], str] | None = None
    covers_name: bool = False
    restore: Callable[[Row, Any], Row] = lambda row, job: row


class _Matcher:
    """Finds the jobs of the stored rows of one format."""

    def __init__(self, form: Format, jobs: Mapping[str, Any]) -> None:
        self.form, self._jobs = form, jobs
        self._settings = {name: from_cell(to_cell(value)) for name, value in form.settings.items()}

    @cached_property
    def checksums(self) -> dict[str, str]:
        checksum = self.form.checksum
        return {name: checksum(name, job) for name, job in self._jobs.items()} if checksum else {}

    @cached_property
    def _by_checksum(self) -> dict[str, str]:
        return {checksum: name for name, checksum in self.checksums.items()}

    @cached_property
    def _names(self) -> Spellings:
        return Spellings(self._jobs)

    def restored(self, row: Row) -> Row | None:
        """The row as it was written, or None if its job is not among this run's."""
        for name, wanted in self._settings.items():
            found = loosely(row[name])
            if row[name] != wanted and (isinstance(found, str) or found != loosely(wanted)):
                made = "another model, or other names" if name == "model" else f"{name} {row[name]!r}, not {wanted!r}"
                raise InputError(f"the row was made with {made}; {ADVICE}")
        if (job := self._job_of(row)) is None:
            return None
        return self.form.restore({**row, **self._settings, "job": job}, self._jobs[job])

    def _job_of(self, row: Row) -> str | None:
        name = row["job"]
        if not self.form.checksum:
            return name if name in self._jobs else None
        if self.checksums.get(name) == row["input"]:
            return name
        if self.form.covers_name and row["input"] in self._by_checksum:
            return self._by_checksum[row["input"]]
        for other in map(str, self._names.resembling(name)):
            if self.checksums[other] == row["input"]:
                return other
        if name in self._jobs:
            raise InputError(f"the input of job {name!r} has changed; delete its row to redo it")
        return None


def _stored_rows(ledger: Ledger, matchers: Mapping[str, _Matcher]) -> Iterable[Row]:
    for line, row in ledger.stored.items():
        try:
            if row["format"] not in matchers:
                raise InputError(f"its format is {row['format']!r}, not {' or '.join(matchers)}; {ADVICE}")
            if restored := matchers[row["format"]].restored(row):
                yield restored
        except InputError as error:
            raise InputError(f"{ledger.name}, line {line}: {error}") from None


class _Results:
    """Each job's rows by their parts. Of two rows for one part, the first counts."""

    def __init__(self, part_column: str | None, parts: Sequence[str]) -> None:
        self._column, self._parts = part_column, parts
        self._rows: dict[str, dict[str, Row]] = defaultdict(dict)

    def _part(self, row: Mapping[str, object]) -> str:
        """Blank for a job's only row, and for one that tells of an error."""
        return str(row.get(self._column) or "") if self._column else ""

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows[row["job"]].setdefault(self._part(row), row)

    def lacks(self, job: str, row: Mapping[str, object]) -> bool:
        return self._part(row) not in self._rows[job]

    def is_finished(self, job: str) -> bool:
        return "" in self._rows[job] or bool(self._parts and all(part in self._rows[job] for part in self._parts))

    def of(self, job: str) -> list[Row]:
        return [self._rows[job][part] for part in [*self._parts, ""] if part in self._rows[job]]


def run_jobs(
    work: Callable[[Any], Iterable[Mapping[str, object]]],
    jobs: Mapping[str, Any],
    output: PathLike | None,
    *,
    columns: Sequence[str],
    formats: Sequence[Format],
    parts: tuple[str | None, Sequence[str]] = (None, ()),
    remarks: Mapping[str, object] | None = None,
    load: Callable[[Any], Any] = lambda job: job,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> list[Row]:
    """Run each named job that `output` does not hold yet, and return the rows of all jobs, as text, in their order.

    `work` turns a job into a list of rows, in another process: see `open_pool`. A job has one row, or one for each of
    the values that `parts` gives a column. One that fails gets a row with its `error`. `load` prepares a job in this
    process just before it is sent, by reading its files for example. New rows have the first of the `formats`, and
    `remarks`, in which they may differ from the old. `on_progress` gets the numbers of finished jobs and of all jobs.
    """
    check_callback("on_progress", on_progress)
    form, matchers = formats[0], {each.version: _Matcher(each, jobs) for each in formats}
    checksums, results = matchers[form.version].checksums, _Results(*parts)
    shared = {**form.settings, **(remarks or {}), "format": form.version}
    columns = ["job", *columns, *["input"] * bool(form.checksum), "error", *shared]
    with open_pool(work, workers, scheduler) as pool, open_ledger(output, columns, list(matchers)) as ledger:
        results.add(_stored_rows(ledger, matchers))
        ledger.begin()
        pending = [name for name in jobs if not results.is_finished(name)]
        if on_progress:
            on_progress(len(jobs) - len(pending), len(jobs))
        outcomes = pool.map((name, load(jobs[name])) for name in pending)
        for done, (name, outcome) in enumerate(outcomes, len(jobs) - len(pending) + 1):
            if form.checksum and form.checksum(name, jobs[name]) != checksums[name]:
                outcome = Failure("its input changed while the run was under way")
            rows = [{"error": outcome.message}] if isinstance(outcome, Failure) else outcome
            own = {**shared, "job": name, "input": checksums.get(name)}
            results.add(ledger.add({**row, **own} for row in rows if results.lacks(name, row)))
            if on_progress:
                on_progress(done, len(jobs))
    return [row for name in jobs for row in results.of(name)]
