"""A CSV file of finished jobs, which survives being killed at any moment, and being saved by a spreadsheet."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO

from mapsolve.formats.files import PathLike, split_compression
from mapsolve.formats.output import check_output, naming_errors
from mapsolve.formats.spelling import Spellings
from mapsolve.formats.spreadsheet import Sheet, from_cell, is_blank, to_cell, with_decimal_point
from mapsolve.support.errors import InputError

Row = dict[str, str]

ADVICE = "name another output file, or delete this one to start afresh"
_LOCKED_BYTE = 1 << 40  # Windows keeps readers out of a locked range, so ours lies far past the end.


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Ledger:
    """`stored` holds the rows of earlier runs by their line numbers. Nothing is written before `begin`.

    Invariant: the file holds a header and whole rows, then at most the beginning of one more. A row is whole if its
    last column, `format`, is one of `versions`. Whole rows are never changed or removed.
    """

    def __init__(self, file: IO[bytes], name: str, columns: Sequence[str], versions: Sequence[str]) -> None:
        self._file, self.name, self._columns, self._versions = file, name, columns, versions
        # The file's own layout: each of its columns as one of ours, or None for one that a user added.
        self._layout: Sequence[str | None] = columns
        self._delimiter = ","
        self._whole = ""
        self.stored: dict[int, Row] = {}
        if file.readable():
            with naming_errors(name):
                file.seek(0)
                # A machine that loses power may leave zeros where the last rows should be.
                self._read(file.read().rstrip(b"\0").decode(errors="surrogateescape"))

    def begin(self) -> None:
        """Drop a torn row, and see that the file has a header and ends a line."""
        if self._file.readable():
            with naming_errors(self.name):
                self._file.truncate(len(_encode(self._whole)))
        if not self._whole:
            self._write(self._lines([self._columns]))
        elif not self._whole.endswith("\n"):
            self._write("\n" if self._whole.endswith("\r") else "\r\n")

    def add(self, rows: Iterable[Mapping[str, object]]) -> list[Row]:
        """Append rows in one write, and return them as text."""
        texts = [{column: from_cell(to_cell(row.get(column))) for column in self._columns} for row in rows]
        self._write(self._lines([None if column is None else row[column] for column in self._layout] for row in texts))
        return texts

    def _lines(self, rows: Iterable[Iterable[object]]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter).writerows(map(to_cell, row) for row in rows)
        return text.getvalue()

    def _write(self, text: str) -> None:
        data = _encode(text)
        with naming_errors(self.name):
            start = self._file.seek(0, os.SEEK_END) if self._file.readable() else None
            try:
                while data:
                    data = data[self._file.write(data) :]
                self._file.flush()
            except BaseException:
                if start is not None:
                    self._file.truncate(start)
                raise

    def _read(self, text: str) -> None:
        body = text.removeprefix("\ufeff")
        if _encode(self._lines([self._columns])).startswith(_encode(body)) or body.isspace():
            return
        names = Spellings(self._columns)
        sheet = Sheet(body, lambda label: bool(names.matches(label)), skip_blanks=False)
        self._delimiter, self._layout = sheet.delimiter, self._layout_of(sheet.header, names)
        whole_lines = sheet.line
        try:
            for cells in sheet.rows:
                if not is_blank(cells):
                    if (row := self._row(cells)) is None:
                        break
                    self.stored[whole_lines + 1] = row
                whole_lines = sheet.line
        except csv.Error:
            pass  # An open quote: the rest is judged below.
        rest = sheet.lines[whole_lines:]
        if rest and not self._is_torn(rest):
            raise InputError(f"{self.name}, line {whole_lines + 1}: this is no whole row; delete or repair the line")
        self._whole = text.removesuffix("".join(rest))

    def _layout_of(self, header: list[str], names: Spellings) -> list[str | None]:
        layout = [str(found[0]) if len(found := names.matches(label)) == 1 else None for label in header]
        present = set(layout)
        if "job" not in present:
            raise InputError(f"{self.name}: the file exists, and is no table of jobs in UTF-8; {ADVICE}")
        for column in self._columns:
            if column not in present:
                raise InputError(f"{self.name}: the file exists, and lacks this run's column {column!r}; {ADVICE}")
        if sum(column is not None for column in layout) > len(self._columns):
            raise InputError(f"{self.name}: the file has a column twice; delete or rename one of them")
        return layout

    def _row(self, cells: list[str]) -> Row | None:
        """The row that these cells make, unless it is not whole."""
        found = {column: from_cell(cell) for column, cell in zip(self._layout, cells, strict=False)}
        if not all(column in found for column in self._columns) or not is_blank(cells[len(self._layout) :]):
            return None
        if any(version != found["format"] and version.startswith(found["format"]) for version in self._versions):
            return None
        row = {column: found[column] for column in self._columns}
        if self._delimiter != ",":  # As where the comma marks decimals.
            row |= {column: with_decimal_point(cell) for column, cell in row.items() if column != "job"}
        return row

    def _is_torn(self, lines: list[str]) -> bool:
        """Whether the file's last lines are the beginning of one row, and so can go without loss."""
        if any(version in line for line in lines for version in self._versions):
            return False
        in_quotes = [count % 2 for count in accumulate(line.count('"') for line in lines)]
        return all(in_quotes[:-1]) and (bool(in_quotes[-1]) or not lines[-1].endswith(("\r", "\n")))


@contextmanager
def open_ledger(path: PathLike | None, columns: Sequence[str], versions: Sequence[str]) -> Iterator[Ledger]:
    """The ledger in a file, which it resumes; or on standard output (`-`); or in memory (None)."""
    if path is None:
        yield Ledger(io.BytesIO(), "", columns, versions)
    elif path == "-":
        with naming_errors("standard output"):
            sys.stdout.flush()
            file = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        with file:
            yield Ledger(file, "standard output", columns, versions)
    else:
        name = os.fspath(path)
        check_output(name)
        if split_compression(name)[1]:
            raise InputError(f"{name}: rows are written as they finish, so the file cannot be compressed")
        is_stream = os.path.exists(name) and not os.path.isfile(name)
        with naming_errors(name):
            stream = open(name, "ab" if is_stream else "a+b", buffering=0)  # noqa: SIM115
        with stream:
            if not is_stream:
                _lock(stream, name)
            yield Ledger(stream, name, columns, versions)


def _lock(file: IO[bytes], name: str) -> None:
    """Keep other runs out until the file is closed, or this process dies."""
    with naming_errors(name):
        try:
            if sys.platform == "win32":
                import msvcrt

                file.seek(_LOCKED_BYTE)
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"{name}: another run is writing to this file") from None
