"""A CSV file of finished jobs, which survives being killed at any moment."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from mapsolve.formats.files import PathLike, split_compression
from mapsolve.formats.output import check_output, naming_errors
from mapsolve.formats.spreadsheet import from_cell, to_cell
from mapsolve.support.errors import InputError

Row = dict[str, str]


def _encode(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(to_cell, row) for row in rows)
    return text.getvalue().encode(errors="surrogateescape")


class Ledger:
    """Columns: `job`, the caller's, `error`, then `settings`, which are the same in every row.

    Invariant: the file holds the header and whole jobs, then at most the beginning of one more write.
    """

    def __init__(self, file: IO[bytes], name: str, columns: Sequence[str], settings: Mapping[str, object]) -> None:
        self._file, self._name, self._settings = file, name, settings
        self._columns = ["job", *columns, "error", *settings]
        self.rows: list[Row] = []
        if not (file.readable() and self._resume()):
            self._write(_encode([self._columns]))

    def add(self, job: str, rows: Iterable[Mapping[str, object]]) -> None:
        cells = [[{**row, "job": job, **self._settings}.get(column) for column in self._columns] for row in rows]
        self._write(_encode(cells))
        self.rows += [self._row(map(to_cell, row)) for row in cells]

    def _row(self, cells: Iterable[str]) -> Row:
        return dict(zip(self._columns, map(from_cell, cells), strict=True))

    def _write(self, data: bytes) -> None:
        with naming_errors(self._name):
            start = self._file.seek(0, os.SEEK_END) if self._file.readable() else None
            try:
                while data:
                    data = data[self._file.write(data) :]
                self._file.flush()
            except BaseException:
                if start is not None:
                    self._file.truncate(start)
                raise

    def _resume(self) -> bool:
        """Take over the rows of an earlier run, and say whether there was one."""
        self._file.seek(0)
        data = self._file.read()
        if not data:
            return False
        lines = data.splitlines(keepends=True)
        csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
        reader = csv.reader(line.decode("utf-8-sig", "surrogateescape") for line in lines)
        advice = "name another output file, or delete this one to start afresh"
        if list(map(from_cell, next(reader, []))) != self._columns:
            raise InputError(f"{self._name}: the file exists and has other columns than this run writes; {advice}")
        last_lines = [reader.line_num]
        for cells in filter(None, reader):
            if len(cells) != len(self._columns) or not lines[reader.line_num - 1].endswith(b"\n"):
                if reader.line_num < len(lines):
                    raise InputError(f"{self._name}, line {reader.line_num}: the row is damaged; {advice}")
                self._drop_torn_job(from_cell(cells[0]), whole_name=len(cells) > 1)
                self._file.truncate(sum(map(len, lines[: last_lines[len(self.rows)]])))
                break
            self.rows.append(row := self._row(cells))
            last_lines.append(reader.line_num)
            for name, value in self._settings.items():
                if row[name] != (wanted := from_cell(to_cell(value))):
                    raise InputError(f"{self._name}: its rows have {name} {row[name]!r}, not {wanted!r}; {advice}")
        return True

    def _drop_torn_job(self, job: str, *, whole_name: bool) -> None:
        """Forget the rows that were written together with a torn one, so that their job runs again."""
        if self.rows and (self.rows[-1]["job"] == job or not whole_name):
            job = self.rows[-1]["job"]
            while self.rows and self.rows[-1]["job"] == job:
                self.rows.pop()


@contextmanager
def open_ledger(path: PathLike | None, columns: Sequence[str], settings: Mapping[str, object]) -> Iterator[Ledger]:
    """The ledger in a file, which it resumes; or on standard output (`-`); or in memory (None)."""
    if path is None:
        yield Ledger(io.BytesIO(), "", columns, settings)
    elif path == "-":
        with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as file:
            yield Ledger(file, "standard output", columns, settings)
    else:
        name = os.fspath(path)
        check_output(name)
        if split_compression(name)[1]:
            raise InputError(f"{name}: rows are written as they finish, so the file cannot be compressed")
        is_stream = os.path.exists(name) and not os.path.isfile(name)
        with naming_errors(name):
            stream = open(name, "ab" if is_stream else "a+b", buffering=0)  # noqa: SIM115
        with stream:
            _lock(stream, name)
            yield Ledger(stream, name, columns, settings)


def _lock(file: IO[bytes], name: str) -> None:
    if sys.platform != "win32" and file.readable():
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{name}: another run is writing to this file") from None
