"""The parameters of a global cost function, which .wcsp and .cfn spell differently and list in one order."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Self, TypeVar

from mapsolve.kernels.io.scanner import Scanner

Item = TypeVar("Item")
_INTEGER = re.compile(r"[+-]?[0-9]{1,99}")


class Parameters:
    """As in .wcsp: bare words, with a count before each list whose length the scope does not give."""

    sign = -1  # A cost times this is a log value.

    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self.field = scanner, "a parameter"

    def at(self, field: str) -> Self:
        """Begin a field."""
        self.field = f"the parameter {field!r}"
        return self

    def has(self, field: str) -> bool:
        """Whether a field follows that may be left out."""
        return not self.scanner.at_line_end()

    def word(self, *choices: str) -> str:
        if (word := self.scanner.word()) not in choices:
            raise self.scanner.unexpected(f"{self.field} ({' or '.join(choices)})")
        return str(word)

    def index(self) -> int:
        return int(self.scanner.integer(f"{self.field} (a whole number, 0 or more)"))

    def integer(self) -> int:
        if not _INTEGER.fullmatch(word := self.scanner.word()):
            raise self.scanner.unexpected(f"{self.field} (a whole number)")
        return int(word)

    def variable(self) -> int:
        return self.index()

    def log_value(self) -> float:
        """That of a cost."""
        if (cost := self.integer()) < 0:
            raise self.scanner.unexpected(f"{self.field} (a cost, 0 or more)")
        return float(-cost)

    def row(self, *readers: Callable[[], Any]) -> tuple[Any, ...]:
        return tuple([read() for read in readers])

    def items(self, read: Callable[[], Item], count: int | None = None) -> list[Item]:
        return [read() for _ in range(self.scanner.count(f"the length of {self.field}") if count is None else count)]

    def rows(self, *readers: Callable[[], Any]) -> list[tuple[Any, ...]]:
        return self.items(lambda: self.row(*readers))

    def two_lists(self, first: str, second: str) -> tuple[list[int], list[int]]:
        """Of variables."""
        counts = self.at(first).index(), self.at(second).index()
        return self.at(first).items(self.variable, counts[0]), self.at(second).items(self.variable, counts[1])
