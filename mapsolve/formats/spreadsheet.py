"""CSV files that spreadsheets read and write."""

import csv
import io
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_FORMULA = re.compile(r"[=+\-@\t\r']")
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # The comma of 1,000 may set off thousands or decimals.
_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**31 - 1  # The most that `csv` takes on every system.


def to_cell(value: object) -> str:
    """A value as a cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def with_decimal_point(text: str) -> str:
    """A number with a point for its decimal comma, and any other text as it is."""
    return pointed if _NUMBER.fullmatch(pointed := text.replace(",", ".")) else text


def loosely(text: str) -> str | Decimal:
    """What spreadsheets and data frames leave of a cell: a number's value, or text without blanks around it or case."""
    text = text.strip().casefold()
    number = text if _GROUPED.fullmatch(text) else with_decimal_point(text)
    return Decimal(number) if _NUMBER.fullmatch(number) else text


class Sheet:
    """The text of a CSV file, whose `header` and `delimiter` are found by the names that a header may hold.

    Blank lines, comments and Excel's `sep=` line may come before the header. `rows` is a `csv.reader` of the rest.
    """

    def __init__(self, text: str, is_name: Callable[[str], bool], *, skip_blanks: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), _LONGEST_CELL)))
        self.lines, self._is_name = io.StringIO(text, newline="").readlines(), is_name
        self._skip_blanks = skip_blanks
        self.delimiter = max(_DELIMITERS, key=lambda delimiter: sum(map(is_name, self._start(delimiter)[0])))
        self.header, self.header_line = self._start(self.delimiter)
        # Unless it is strict, a quote that is never closed takes all later rows for one cell.
        self.rows = self._reader(self.lines[self.header_line :], self.delimiter, strict=True)

    @property
    def line(self) -> int:
        """The number of the last line that was read."""
        return max(1, self.header_line + int(self.rows.line_num))

    def _reader(self, lines: list[str], delimiter: str, *, strict: bool) -> Any:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=self._skip_blanks, strict=strict)

    def _start(self, delimiter: str) -> tuple[list[str], int]:
        rows = self._reader(self.lines, delimiter, strict=False)
        for row in rows:
            is_comment = row and row[0].startswith(("#", "sep=")) and not any(map(self._is_name, row))
            if not is_blank(row) and not is_comment:
                return list(map(from_cell, row)), rows.line_num
        return [], rows.line_num


def is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()
