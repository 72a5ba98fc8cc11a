"""toulbar2's .cfn format: JSON whose quotes, commas, colons and field names may be left out."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from mapsolve.formats.constraints import Constraints
from mapsolve.formats.costs import cost_model, hopeless_loss, sparse_model
from mapsolve.formats.files import PathLike, padded, read_bytes, require_decoded, scan
from mapsolve.formats.parameters import Item, Parameters
from mapsolve.kernels.io.cost_files import bracketed, read_tuples, stays_sparse
from mapsolve.kernels.io.scanner import Scanner
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import require_entries
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError

_FORBIDDEN = ("inf", "+inf", "-inf", "infinity", "-infinity")
# Both begin with all that needs no step in Python, which is nearly the whole file. A "#" may stand inside a name.
_UP_TO_COMMENT = rb"""(?x)
    ((?: [^"\#/A-Za-z_]++ | [A-Za-z_][^\s\[\]{}:,"/]*+ | "(?:[^"\\\r\n]|\\.)*+"? | /(?!/) )*+) [^\r\n]*"""
_UP_TO_STRING = rb'((?:[^"\\]++|\\.?|"[A-Za-z_][\w.-]*+")*+)(?:(")((?:[^"\\\r\n]|\\.)*+)"(\s*+:)?|"|\Z)'
_SEPARATOR = re.compile(rb'[\s\[\]{}:,]|\\"')
_BRACKETS_AND_BLANKS = bytes.maketrans(b'{},:"', b"[]   ")
_MUSTBE = re.compile(r"([<>])([+-]?(?:\d{1,100}(?:\.\d*)?|\.\d+))", re.ASCII)
_IMPLICIT_NAME = re.compile(r"([xv])(0|[1-9][0-9]{0,17})")


def _as_word(match: re.Match[bytes]) -> bytes:
    """Give a string JSON's escapes where it would otherwise fall apart or look like a number."""
    before, quote, text, colon = match.groups(b"")
    text = _SEPARATOR.sub(lambda found: b"\\u%04x" % found[0][-1], text)
    if colon and text[:1] and text[0] in b"0123456789+-.":
        text = b"\\u%04x%s" % (text[0], text[1:])
    return b"%s %s %s" % (before, text or b"\\" * len(quote), colon)  # A lone backslash is the empty name.


def _name(word: str) -> str:
    if "\\" in word:
        with suppress(ValueError):
            return "" if word == "\\" else str(json.loads(f'"{word}"'))
    return word


def _is_whole(word: str) -> bool:
    return word.isdecimal() and len(word) < 19


def _implicit_index(name: str, letter: str) -> int | None:
    """toulbar2 calls unnamed variables x0, x1..., and unnamed states v0, v1..."""
    match = _IMPLICIT_NAME.fullmatch(name)
    return int(match[2]) if match and match[1] == letter else None


def _is_number(word: str) -> bool:
    return re.match(r"[+-]?\.?[0-9]", word) is not None or word.lower() in _FORBIDDEN


class _Global(NamedTuple):
    name: str
    place: int  # Of its parameters, in the text.


class _Reader:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.variables = Variables()
        self.variable_of = cache(self.variable)
        # Per variable, the words met for its states; variables with the same states share them.
        self.known_states: list[dict[str, int]] = []
        self.known_for: dict[Hashable, dict[str, int]] = {}
        self.tagged = False
        self.scopes: list[list[int]] = []
        # Per function: its costs, or the name of the function whose costs it shares.
        self.tables: list[Floats | Sparse | _Global | str] = []
        self.functions_named: dict[str, list[int]] = {}
        self.entry_count = 0

    def take(self, word: str) -> bool:
        return self.scanner.peek() == word and bool(self.scanner.word())

    def expect(self, word: str) -> None:
        if self.scanner.word() != word:
            raise self.scanner.unexpected("an opening bracket" if word == "[" else "a closing bracket")

    def tag(self, word: str) -> None:
        if self.tagged and self.scanner.word() != word:
            raise self.scanner.unexpected(repr(word))

    def word(self, what: str) -> str:
        if (word := self.scanner.word()) in ("", "[", "]"):
            raise self.scanner.unexpected(what)
        return str(word)

    def read(self) -> re.Match[str]:
        """Read the whole file, and return its `mustbe`."""
        self.expect("[")
        self.tagged = self.scanner.peek() != "["
        self.tag("problem")
        self.expect("[")
        self.tag("name")
        self.word("the problem's name")
        self.tag("mustbe")
        if not (mustbe := _MUSTBE.fullmatch(self.scanner.word())):
            raise self.scanner.unexpected('a limit such as "<10.00" or ">-5"')
        self.expect("]")
        for section, read_item in ("variables", self.read_variable), ("functions", self.read_function):
            self.tag(section)
            self.expect("[")
            while not self.take("]"):
                read_item()
        while self.take("]"):  # The last brace may be missing, or doubled: the functions are whole either way.
            pass
        if not self.scanner.at_end():
            raise self.scanner.unexpected("the end of the file")
        return mustbe

    def read_variable(self) -> None:
        first = self.scanner.peek()
        is_named = first != "[" and not first.removeprefix("-").isdecimal()
        name: Hashable = _name(require_decoded(self.word("a variable"))) if is_named else len(self.variables)
        states: int | tuple[str, ...]
        if (word := self.scanner.peek()) == "[":
            states = tuple(map(_name, map(require_decoded, bracketed(self.scanner, f"a state of {name!r}"))))
        elif word.startswith("-") and word[1:].isdecimal():
            raise InputError(f"{name!r} is an interval variable, which is not supported; give it a positive size")
        else:
            states = self.scanner.integer(f"the states of {name!r}, or their number")
        self.variables.add(name, states)
        self.known_states.append(self.known_for.setdefault(states, {}))

    def variable(self, word: str) -> int:
        name = _name(word)
        if _is_whole(word) and name not in self.variables and int(word) < len(self.variables):
            return int(word)
        if name not in self.variables and (index := _implicit_index(name, "x")) is not None and index in self.variables:
            return index
        return self.variables.index(name)

    def state(self, variable: int, word: str) -> int:
        if word in ("", "[", "]"):
            raise self.scanner.unexpected("a state")
        try:
            return self.variables.state_index(variable, _name(word))
        except InputError:
            if _is_whole(word) and int(word) < self.variables.size(variable):
                return int(word)
            if (index := _implicit_index(word, "v")) is not None and index in self.variables.state_names(variable):
                return index
            raise

    def read_function(self) -> None:
        if self.scanner.peek() != "[":
            self.functions_named.setdefault(_name(self.word("a function")), []).append(len(self.tables))
        self.expect("[")
        self.tag("scope")
        scope = [*map(self.variable_of, bracketed(self.scanner, "a variable"))]
        if len(set(scope)) < len(scope):
            raise InputError("a variable appears twice in the scope")
        self.scopes.append(scope)
        self.tables.append(self.read_table(scope))
        self.expect("]")

    def read_table(self, scope: list[int]) -> Floats | Sparse | _Global | str:
        if self.take("defaultcost") if self.tagged else _is_number(self.scanner.peek()):
            default = self.cost()
            self.tag("costs")
            return self.read_tuples(scope, default)
        if self.tagged and self.take("type"):
            name = _name(self.word("the function's type"))
            self.tag("params")
            return self.skip_global(name)
        self.tag("costs")
        if not self.take("["):
            name = _name(self.word("costs"))
            return name if self.tagged or self.scanner.peek() == "]" else self.skip_global(name)
        length = math.prod(map(self.variables.size, scope))
        costs: Floats = self.scanner.numbers(min(length, 1e18), _FORBIDDEN)
        if len(costs) < length:
            raise self.scanner.unexpected(f"cost {len(costs) + 1} of {min(length, 1e300):.15g}")
        self.expect("]")
        return costs

    def skip_global(self, name: str) -> _Global:
        """Its parameters are read last, since the other functions decide which of its costs forbid."""
        from mapsolve.formats.global_costs import require_supported

        require_supported(name)
        self.expect("[")
        function, depth = _Global(name, self.scanner.tell()), 1
        while depth:
            if not (word := self.scanner.word()):
                raise self.scanner.unexpected("a closing bracket")
            depth += (word == "[") - (word == "]")
        return function

    def cost(self) -> float:
        for cost in self.scanner.numbers(1, _FORBIDDEN).tolist():
            return float(cost)
        raise self.scanner.unexpected("a cost")

    def read_tuples(self, scope: list[int], default: float) -> Floats | Sparse:
        self.expect("[")
        known = [self.known_states[variable] for variable in scope]
        tuples, costs = read_tuples(self.scanner, scope, known, self.state, _FORBIDDEN)
        shape = list(map(self.variables.size, scope))
        length = min(math.prod(shape), 10**300)
        table: Floats | Sparse
        if stays_sparse(length, len(scope), len(costs), sum(shape)):
            table = Sparse(tuples, costs, default)
            distinct, places = np.unique(tuples, axis=0, return_inverse=True)
            entries = np.empty(len(distinct))
        else:
            self.entry_count += length
            require_entries(self.entry_count)
            table = entries = np.full(length, default)
            places = tuples @ (length // np.array(shape, np.int64).cumprod())
        entries[places] = costs
        if (overruled := entries[places] != costs).any() and (overruled := overruled & (costs != default)).any():
            raise InputError(f"the tuple {tuples[overruled.argmax()].tolist()} is given two costs")
        return table

    def owner(self, function: int) -> int:
        """The function whose costs this one uses."""
        name = self.tables[function]
        if not isinstance(name, str):
            return function
        other, *namesakes = self.functions_named.get(name, [function])
        if namesakes:
            raise InputError(f"function {function} shares the costs of {name!r}, but several functions have that name")
        if isinstance(self.tables[other], str | _Global):
            raise InputError(f"function {function} shares the costs of {name!r}, but no such function lists costs")
        if [*map(self.variables.size, self.scopes[function])] != [*map(self.variables.size, self.scopes[other])]:
            raise InputError(f"function {function} shares the costs of {name!r}, whose variables have other sizes")
        return other

    def factors(self, sign: int) -> list[FlatModel]:
        """The dense and the sparse tables."""
        dense = {function: table for function, table in enumerate(self.tables) if isinstance(table, np.ndarray)}
        index = {function: position for position, function in enumerate(dense)}
        scopes, table_of, sparse = [], [], []
        for function, scope in enumerate(self.scopes):
            if (owner := self.owner(function)) in dense:
                scopes.append(scope)
                table_of.append(index[owner])
            elif isinstance(table := self.tables[owner], Sparse):
                default = float(_log_values(np.array(table.default), sign))
                sparse.append((scope, Sparse(table.rows, _log_values(table.values, sign), default)))
        flat = FlatModel.of_tables(self.variables.sizes(), scopes, list(dense.values()))
        flat = flat.replace(table_of=np.array(table_of, np.int64), values=_log_values(flat.values, sign))
        return [flat, sparse_model(flat.sizes, sparse)]

    def global_factors(self, tables: list[FlatModel], sign: int, floor: float) -> list[FlatModel]:
        """Those that can gain come first, as a gain can make up for another's violation."""
        pairs = zip(self.scopes, self.tables, strict=True)
        if not (functions := [(scope, function) for scope, function in pairs if isinstance(function, _Global)]):
            return []
        from mapsolve.formats.global_costs import CAN_GAIN, read_global

        parts: list[FlatModel] = []
        for can_gain in True, False:
            factors = Constraints(tables[0].sizes, math.inf if can_gain else hopeless_loss(tables + parts, floor))
            for scope, (name, place) in functions:
                if (name in CAN_GAIN) == can_gain:
                    self.scanner.seek(place)
                    read_global(name, scope, _Parameters(self, sign), factors)
                    self.expect("]")
            parts.append(factors.model())
        return parts


class _Parameters(Parameters):
    """Lists and rows stand in brackets, and fields have their names unless the file has none."""

    def __init__(self, reader: _Reader, sign: int) -> None:
        super().__init__(reader.scanner)
        self.reader, self.sign = reader, sign

    def at(self, field: str) -> Self:
        self.reader.tag(field)
        return super().at(field)

    def has(self, field: str) -> bool:
        word: str = self.scanner.peek()
        return word == field if self.reader.tagged else word != "]"

    def variable(self) -> int:
        return self.reader.variable_of(self.reader.word("a variable"))

    def log_value(self) -> float:
        return -math.inf if math.isinf(cost := self.reader.cost()) else cost * self.sign + 0.0

    def row(self, *readers: Callable[[], Any]) -> tuple[Any, ...]:
        self.reader.expect("[")
        row = super().row(*readers)
        self.reader.expect("]")
        return row

    def items(self, read: Callable[[], Item], count: int | None = None) -> list[Item]:
        self.reader.expect("[")
        items = []
        while not self.reader.take("]"):
            items.append(read())
        if count not in (None, len(items)):
            raise InputError(f"{self.field} has {len(items)} items, but the scope has {count} variables")
        return items

    def two_lists(self, first: str, second: str) -> tuple[list[int], list[int]]:
        return self.at(first).items(self.variable), self.at(second).items(self.variable)


def _log_values(costs: Floats, sign: int) -> Floats:
    return np.where(np.isinf(costs), -np.inf, costs * sign + 0.0)


def _plain_words(text: bytes) -> bytes:
    """The text as words and square brackets between blanks, on the same lines."""
    if b"#" in text or b"//" in text:
        text = re.sub(_UP_TO_COMMENT, rb"\1", text).replace(b"#", rb"\u0023")
    text = re.sub(_UP_TO_STRING, _as_word, text).translate(_BRACKETS_AND_BLANKS)
    return text.replace(b"[", b" [ ").replace(b"]", b" ] ")


def read_cfn(path: PathLike) -> FactorGraph:
    with scan(path, padded(_plain_words(read_bytes(path)))) as scanner:
        reader = _Reader(scanner)
        direction, limit = reader.read().groups()
        sign = 1 if direction == ">" else -1
        floor, tables = sign * float(limit) + 0.0, reader.factors(sign)
        return cost_model(reader.variables, tables + reader.global_factors(tables, sign, floor), sign=sign, floor=floor)
