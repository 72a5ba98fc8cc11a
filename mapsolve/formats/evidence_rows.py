"""Tables of evidence, as CSV files or data frames: a column per variable, perhaps an id column, and a row per case."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.spelling import NameMatcher
from mapsolve.formats.spreadsheet import Sheet, from_cell, is_blank
from mapsolve.model.graph import FactorGraph
from mapsolve.support.errors import InputError

Evidence = dict[Hashable, Any]

_UNOBSERVED = {"na", "n/a", "#n/a", "nan", "?"}
# What `pandas.read_csv` turns into NaN unless told not to, as far as it might name a state.
_MISSING_TO_PANDAS = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "None", "NULL", "null"}
_UNNAMED_BY_PANDAS = re.compile(r"Unnamed: \d+")


def read_evidence_rows(path: PathLike, model: FactorGraph) -> dict[str, Evidence]:
    """Each row's observations under its id, or else its number from 1. A blank cell is unobserved."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{shown_name(path)}, byte {error.start}: the file must be saved as UTF-8") from None
    matcher = NameMatcher(model.variables)
    sheet = Sheet(text, matcher.is_variable, skip_blanks=True)
    try:
        columns = _Columns(sheet.header, matcher)
        cases = _cases(sheet.rows, columns)
    except InputError as error:
        raise InputError(f"{shown_name(path)}, line {sheet.line}: {error}") from None
    except csv.Error:
        raise InputError(f"{shown_name(path)}, line {sheet.line}: a quote is left open, or text follows it") from None
    columns.warn_of_unknown(shown_name(path))
    return cases


def frame_rows(frame: Any, model: FactorGraph) -> list[Evidence]:
    """The observations in each row of a pandas data frame, by the rules of a file."""
    if frame.columns.empty:
        return [{} for _ in range(len(frame))]
    header = ["" if _UNNAMED_BY_PANDAS.fullmatch(str(label)) else label for label in frame.columns]
    columns = _Columns(header, NameMatcher(model.variables))
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    for column, variable in columns.variables.items():
        _refuse_lost_states(model, variable, cells[:, column].tolist())
    cases = []
    for number, row in enumerate(cells.tolist()):
        try:
            cases.append(columns.observations(row))
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
    columns.warn_of_unknown("the data frame")
    return cases


def _refuse_lost_states(model: FactorGraph, variable: Hashable, cells: list[Any]) -> None:
    """A missing cell may have been a state such as "None", unless that state has come through in another cell."""
    states = model.states(variable)
    for state in () if isinstance(states, range) else _MISSING_TO_PANDAS.intersection(states):
        if None in cells and state not in cells:
            raise InputError(
                f"a missing cell of {variable!r} may be its state {state!r}, which pandas reads as missing; "
                "read the file with keep_default_na=False, or mark unobserved cells with fillna('')"
            )


class _Columns:
    """What each column holds. One whose name begins with # is for people, and so is an unnamed first one."""

    def __init__(self, header: Sequence[Hashable], matcher: NameMatcher) -> None:
        self.header, self.matcher = header, matcher
        self.variables = {
            column: matcher.variable(label) for column, label in enumerate(header) if matcher.is_variable(label)
        }
        if not self.variables:
            raise InputError(f"expected a header that names variables, found {','.join(map(str, header))[:40]!r}")
        for variable, count in Counter(self.variables.values()).most_common(1):
            if count > 1:
                raise InputError(f"variable {variable!r} has {count} columns")
        others = {column: str(label).strip() for column, label in enumerate(header) if column not in self.variables}
        # Data frames write their index under a blank name.
        ids = [column for column, text in others.items() if text.lower() == "id"] + [0] * (others.get(0) == "")
        self.id = ids[0] if ids else None
        self.ignored = {*ids, *(column for column, text in others.items() if text.startswith("#"))}
        self.unknown = {column: text for column, text in others.items() if text and column not in self.ignored}

    def observations(self, row: Sequence[Any]) -> Evidence:
        observed: Evidence = {}
        for column, cell in enumerate(row):
            if cell is None or column in self.ignored:
                continue
            cell = from_cell(cell) if isinstance(cell, str) else cell
            if not (text := str(cell).strip()):
                continue
            if column in self.variables:
                variable = self.variables[column]
                if isinstance(cell, set):
                    observed[variable] = {self.matcher.state(variable, state) for state in cell}
                elif text.lower() not in _UNOBSERVED or self.matcher.states(variable, cell):
                    observed[variable] = self.matcher.state(variable, cell)
            elif column not in self.unknown:
                raise InputError(f"column {column + 1} holds {cell!r}, but has no name in the header")
            elif self.matcher.is_state(cell):  # So the column is more likely misspelt than a remark.
                name = self.unknown[column]
                raise InputError(f"there is no variable named {name!r}; to have its column ignored, name it '#{name}'")
        return observed

    def warn_of_unknown(self, source: str) -> None:
        for name in self.unknown.values():
            warnings.warn(f"{source}: the column {name!r} names no variable, and is ignored", stacklevel=3)


def _cases(rows: Iterator[list[str]], columns: _Columns) -> dict[str, Evidence]:
    cases: dict[str, Evidence] = {}
    empty_lines = 0
    for row in rows:
        if is_blank(row) and (len(row) < 2 or columns.id is not None):
            empty_lines += 1
            continue
        if len(row) == 1 and row[0].startswith("# ") and not columns.matcher.is_state(row[0]):
            continue
        if len(columns.header) == 1:  # There, an empty line between rows is a blank cell.
            cases |= {str(len(cases) + 1 + line): {} for line in range(empty_lines)}
        empty_lines = 0
        name = str(len(cases) + 1) if columns.id is None else from_cell("".join(row[columns.id :][:1]).strip())
        if not name or name in cases:
            raise InputError(f"the id {name!r} is used twice" if name else "the id is blank")
        cases[name] = columns.observations(row)
    return cases
