"""The statements of .opb and .wbo files, found without a Python step per token."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from mapsolve.formats.files import PathLike, read_bytes, require_decoded, shown_name
from mapsolve.model.limits import LARGEST_LOG_VALUE, MOST_VARIABLES
from mapsolve.support.arrays import Floats, Ints, Mask
from mapsolve.support.errors import InputError

_NUMBER = r"(?:[+-][ \t]*)?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_LITERAL = r"~?[^\W\d][\w.\[\](),]*+(?![ \t]*:)"
# A bound is a number after a relation or "soft:". Whatever is none of these is an OTHER.
COEFFICIENT, LITERAL, END, RELATION, OBJECTIVE, SOFT, WEIGHT, BOUND, OTHER = range(9)
_FORMS = _NUMBER, _LITERAL, ";", "[<>]?=", r"(?:min|max)[ \t]*:", r"soft[ \t]*:", r"\[[ \t0-9.+]*\]"
_TOKEN = re.compile("|".join([*_FORMS, r"[^\s*;]+"]))  # Files of 2005 have a * between a coefficient and its variable.
_CLASSIFIER = re.compile("|".join(f"({form})" for form in _FORMS))
_COMMENT = re.compile(r"(^|;)[ \t]*\*.*", re.MULTILINE)
_DECLARED = re.compile(r"\s*\*\s*#variable=\s*([0-9]{1,18})\s+#constraint=\s*([0-9]{1,18})")
_NUMBERED = re.compile(r"x([1-9][0-9]{0,17})")
_FOLLOWERS = {
    END: ([OBJECTIVE, SOFT, WEIGHT, COEFFICIENT, RELATION], "a coefficient, or min:"),
    OBJECTIVE: ([COEFFICIENT, END], "a coefficient"),
    SOFT: ([BOUND, END], "the top cost or ';'"),
    WEIGHT: ([COEFFICIENT, RELATION], "a coefficient"),
    COEFFICIENT: ([LITERAL], "a variable"),
    LITERAL: ([LITERAL, COEFFICIENT, RELATION, END], "a term, a relation or ';'"),
    RELATION: ([BOUND], "a number"),
    BOUND: ([END], "';'"),
}
_MAY_FOLLOW = np.array([np.isin(range(OTHER + 1), _FOLLOWERS.get(kind, [[]])[0]) for kind in range(OTHER + 1)])


class Terms(NamedTuple):
    """Term t is a coefficient times the product of the literals `starts[t]:starts[t + 1]`. It lies in the constraint
    `rows[t]`, or in the objective if that is -1. A literal is 1 where its variable has its state."""

    rows: Ints
    coefficients: Floats
    starts: Ints
    variables: Ints
    states: Ints


class Statements:
    """Constraint r keeps its sum from `lows[r]` to `highs[r]`, or else costs `losses[r]`."""

    def __init__(self, path: PathLike) -> None:
        self._file = shown_name(path)
        text = read_bytes(path).decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        declared = _DECLARED.match(text)
        self._text = _COMMENT.sub(r"\1", text)
        code_of: dict[str, int] = defaultdict(count().__next__)
        tokens = _TOKEN.findall(self._text)
        self._codes = np.fromiter(map(code_of.__getitem__, tokens), np.int64, len(tokens))
        del tokens
        self._words = list(code_of)
        word_kinds = list(map(_kind, self._words))
        self._word_kinds = np.array(word_kinds, np.int64)
        self._kinds = self._checked_kinds()
        self._numbers = np.array([*map(_number, self._words, word_kinds)])
        for token in np.flatnonzero(~(np.abs(self._numbers) <= LARGEST_LOG_VALUE)[self._codes])[:1].tolist():
            raise self._error(token, "a number from -1e100 to 1e100")
        self._read_statements()
        if declared and int(declared[2]) != len(self.lows):
            raise InputError(f"{self._file}: it promises {declared[2]} constraints, but has {len(self.lows)}")
        self._read_terms(int(declared[1]) if declared else 0)

    def _line(self, token: int) -> int:
        found = next(islice(_TOKEN.finditer(self._text), token, None), None)
        return 1 + self._text.count("\n", 0, found.start() if found else len(self._text.rstrip()))

    def _error(self, token: int, expected: str) -> InputError:
        if "\0" in self._text:
            return InputError(f"{self._file}: found binary data: is the file UTF-16, or compressed?")
        place = f"{self._file}, line {self._line(token)}"
        if token == len(self._codes):
            return InputError(f"{place}: the file ends where {expected} should be")
        return InputError(f"{place}: expected {expected}, found {self._words[self._codes[token]][:40]!r}")

    def place(self, row: int) -> str:
        return f"{self._file}, line {self._line(int(self._firsts[row]))}"

    def _checked_kinds(self) -> Ints:
        kinds = self._word_kinds[self._codes]
        kinds[1:][(kinds[1:] == COEFFICIENT) & ((kinds[:-1] == RELATION) | (kinds[:-1] == SOFT))] = BOUND
        before = np.append(END, kinds)
        fits = np.append(_MAY_FOLLOW[before[:-1], kinds], len(kinds) and before[-1] == END)
        if not fits.all():
            raise self._error(token := int(fits.argmin()), _FOLLOWERS[before[token]][1])
        return kinds

    def _is_word(self, tokens: Ints, start: str) -> Mask:
        return np.isin(self._codes[tokens], [code for code, word in enumerate(self._words) if word.startswith(start)])

    def _read_statements(self) -> None:
        kinds, codes = self._kinds, self._codes
        ends = np.flatnonzero(kinds == END)
        firsts = np.append(0, ends[:-1] + 1)
        is_heading = np.isin(kinds[firsts], [OBJECTIVE, SOFT])
        for first in firsts[is_heading][1:2].tolist():
            raise self._error(first, "a constraint, as only one statement may begin with min:, max: or soft:")
        has_relation = (ends - 2 >= firsts) & (kinds[ends - 2] == RELATION)
        for odd in np.flatnonzero(has_relation == is_heading)[:1].tolist():
            raise self._error(int(ends[odd] - 2 * has_relation[odd]), "';'" if is_heading[odd] else "a relation")
        headings, self._firsts, ends = firsts[is_heading], firsts[~is_heading], ends[~is_heading]
        self.sign = 1 if self._is_word(headings, "max").any() else -1
        tops = headings[kinds[headings + 1] == BOUND] + 1
        self.top = float(self._numbers[codes[tops]].min(initial=math.inf))
        bounds = self._numbers[codes[ends - 1]]
        self.lows = np.where(self._is_word(ends - 2, "<"), -np.inf, bounds)
        self.highs = np.where(self._is_word(ends - 2, ">"), np.inf, bounds)
        self.losses = np.where(kinds[self._firsts] == WEIGHT, self._numbers[codes[self._firsts]], np.inf)
        self.losses[self.losses >= self.top] = np.inf
        self._row_of_statement = np.where(is_heading, -1, (~is_heading).cumsum() - 1)

    def _read_terms(self, declared: int) -> None:
        """Variables come in the order of their numbers if all are such as x7, and otherwise as they appear."""
        named = {code: self._words[code].lstrip("~") for code in np.flatnonzero(self._word_kinds == LITERAL).tolist()}
        self.names = list(dict.fromkeys(map(require_decoded, named.values())))
        if all(map(_NUMBERED.fullmatch, self.names)):
            if declared > MOST_VARIABLES:
                raise InputError(f"{self._file}: it has {declared} variables, above the limit of {MOST_VARIABLES:,}")
            numbers = {*range(1, declared + 1), *(int(name[1:]) for name in self.names)}
            self.names = [f"x{number}" for number in sorted(numbers)]
        index_of = {name: index for index, name in enumerate(self.names)}
        variable_of, state_of = np.zeros((2, len(self._words)), np.int64)
        variable_of[list(named)] = [index_of[name] for name in named.values()]
        state_of[list(named)] = [self._words[code][0] != "~" for code in named]
        heads, literals = np.flatnonzero(self._kinds == COEFFICIENT), np.flatnonzero(self._kinds == LITERAL)
        rows = self._row_of_statement[(self._kinds == END).cumsum()[heads]]
        starts, codes = np.append(literals.searchsorted(heads), len(literals)), self._codes[literals]
        self.terms = Terms(rows, self._numbers[self._codes[heads]], starts, variable_of[codes], state_of[codes])


def _kind(word: str) -> int:
    return found.lastindex - 1 if (found := _CLASSIFIER.fullmatch(word)) and found.lastindex else OTHER


def _number(word: str, kind: int) -> float:
    try:
        return float("".join(word.strip("[]").split())) if kind in (COEFFICIENT, WEIGHT) else 0.0
    except ValueError:
        return math.nan
