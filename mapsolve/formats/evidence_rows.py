"""CSV files of evidence: a column per variable, perhaps an id column, and a row per case."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.spelling import Speller
from mapsolve.formats.spreadsheet import from_cell
from mapsolve.model.graph import FactorGraph
from mapsolve.support.errors import InputError

Evidence = dict[Hashable, Hashable]

_UNOBSERVED = {"na", "n/a", "#n/a", "nan", "?"}


def read_evidence_rows(path: PathLike, model: FactorGraph) -> dict[str, Evidence]:
    """Each row's observations under its id, or else its number from 1. A blank cell is unobserved."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{shown_name(path)}, byte {error.start}: the file must be saved as UTF-8") from None
    speller = Speller(model.variables)

    def known_columns(delimiter: str) -> int:
        return sum(map(speller.is_variable, _header(_rows(text, delimiter), speller)))

    rows = _rows(text, ",")
    try:
        rows = _rows(text, max(",;\t|", key=known_columns))
        columns = _Columns(_header(rows, speller), speller)
        cases = _cases(rows, columns)
    except (InputError, csv.Error) as error:
        raise InputError(f"{shown_name(path)}, line {max(1, rows.line_num)}: {error}") from None
    for name in columns.unknown.values():
        warnings.warn(f"{shown_name(path)}: the column {name!r} names no variable, and is ignored", stacklevel=2)
    return cases


def _rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _header(rows: Iterator[list[str]], speller: Speller) -> list[str]:
    """The first row that is not blank, a comment, or Excel's `sep=` line."""
    for row in rows:
        is_comment = row and row[0].startswith(("#", "sep=")) and not any(map(speller.is_variable, row))
        if not _is_blank(row) and not is_comment:
            return list(map(from_cell, row))
    return []


class _Columns:
    """What each column holds. One whose name begins with # is for people, and so is an unnamed first one."""

    def __init__(self, header: list[str], speller: Speller) -> None:
        self.header, self.speller = header, speller
        self.variables = {
            column: speller.variable(text) for column, text in enumerate(header) if speller.is_variable(text)
        }
        if not self.variables:
            raise InputError(f"expected a header that names variables, found {','.join(header)[:40]!r}")
        for variable, count in Counter(self.variables.values()).most_common(1):
            if count > 1:
                raise InputError(f"variable {variable!r} has {count} columns")
        others = {column: text.strip() for column, text in enumerate(header) if column not in self.variables}
        # Data frames write their index under a blank name.
        ids = [column for column, text in others.items() if text.lower() == "id"] + [0] * (others.get(0) == "")
        self.id = ids[0] if ids else None
        self.ignored = {*ids, *(column for column, text in others.items() if text.startswith("#"))}
        self.unknown = {column: text for column, text in others.items() if text and column not in self.ignored}

    def observations(self, row: list[str]) -> Evidence:
        observed = {}
        for column, text in enumerate(map(from_cell, row)):
            if not text.strip() or column in self.ignored:
                continue
            if column in self.variables:
                variable = self.variables[column]
                if text.strip().lower() not in _UNOBSERVED or self.speller.states(variable, text):
                    observed[variable] = self.speller.state(variable, text)
            elif column not in self.unknown:
                raise InputError(f"column {column + 1} holds {text!r}, but has no name in the header")
            elif self.speller.is_state(text):  # So the column is more likely misspelt than a remark.
                name = self.unknown[column]
                raise InputError(f"there is no variable named {name!r}; to have its column ignored, name it '#{name}'")
        return observed


def _cases(rows: Iterator[list[str]], columns: _Columns) -> dict[str, Evidence]:
    cases: dict[str, Evidence] = {}
    empty_lines = 0
    for row in rows:
        if _is_blank(row) and (len(row) < 2 or columns.id is not None):
            empty_lines += 1
            continue
        if len(columns.header) == 1:  # There, an empty line between rows is a blank cell.
            cases |= {str(len(cases) + 1 + line): {} for line in range(empty_lines)}
        empty_lines = 0
        name = str(len(cases) + 1) if columns.id is None else from_cell("".join(row[columns.id :][:1]).strip())
        if not name or name in cases:
            raise InputError(f"the id {name!r} is used twice" if name else "the id is blank")
        cases[name] = columns.observations(row)
    return cases
