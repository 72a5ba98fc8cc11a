"""toulbar2's .cfn format: JSON whose quotes, commas, colons and field names may be left out."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache

import numpy as np

from mapsolve.formats.costs import SparseTable, affordable_decimals, cost_model, largest_total
from mapsolve.formats.files import PathLike, padded, read_bytes, require_decoded, scan
from mapsolve.formats.output import create_text
from mapsolve.formats.text import lines, names_as_text, pieces, with_constant_as_factor
from mapsolve.kernels.io.cost_files import bracketed, read_tuples, stays_sparse
from mapsolve.kernels.io.scanner import Scanner
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import require_entries
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import InputError

_LARGEST_TOTAL = 1e17  # toulbar2 adds costs in 64-bit integers.
_LARGEST_LIMIT = 512_409_557_603_043_100  # In units of the last decimal place; toulbar2 refuses more.
_FORBIDDEN = ("inf", "+inf", "-inf", "infinity", "-infinity")
# Both begin with all that needs no step in Python, which is nearly the whole file. A "#" may stand inside a name.
_UP_TO_COMMENT = rb"""(?x)
    ((?: [^"\#/A-Za-z_]++ | [A-Za-z_][^\s\[\]{}:,"/]*+ | "(?:[^"\\\r\n]|\\.)*+"? | /(?!/) )*+) [^\r\n]*"""
_UP_TO_STRING = rb'((?:[^"\\]++|\\.?|"[A-Za-z_][\w.-]*+")*+)(?:(")((?:[^"\\\r\n]|\\.)*+)"(\s*+:)?|"|\Z)'
_SEPARATOR = re.compile(rb'[\s\[\]{}:,]|\\"')
_NOT_IN_A_NAME = re.compile(r'^[0-9+.-]|[\s\x00-\x1f/#\[\]{}:,"\\]')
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
        self.tables: list[Floats | SparseTable | str] = []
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

    def read_table(self, scope: list[int]) -> Floats | SparseTable | str:
        if self.take("defaultcost") if self.tagged else _is_number(self.scanner.peek()):
            default = self.cost()
            self.tag("costs")
            return self.read_tuples(scope, default)
        is_global = self.tagged and self.take("type")
        if not is_global:
            self.tag("costs")
        if is_global or not self.take("["):
            name = _name(self.word("costs"))
            if is_global or self.scanner.peek() != "]":
                raise InputError(f"the global cost function {name[:40]!r} is not supported; use a table")
            return name
        length = math.prod(map(self.variables.size, scope))
        costs: Floats = self.scanner.numbers(min(length, 1e18), _FORBIDDEN)
        if len(costs) < length:
            raise self.scanner.unexpected(f"cost {len(costs) + 1} of {min(length, 1e300):.15g}")
        self.expect("]")
        return costs

    def cost(self) -> float:
        for cost in self.scanner.numbers(1, _FORBIDDEN).tolist():
            return float(cost)
        raise self.scanner.unexpected("a cost")

    def read_tuples(self, scope: list[int], default: float) -> Floats | SparseTable:
        self.expect("[")
        known = [self.known_states[variable] for variable in scope]
        tuples, costs = read_tuples(self.scanner, scope, known, self.state, _FORBIDDEN)
        shape = list(map(self.variables.size, scope))
        length = min(math.prod(shape), 10**300)
        table: Floats | SparseTable
        if stays_sparse(length, len(scope), len(costs), sum(shape)):
            table = SparseTable(scope, default, tuples, costs)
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
        if isinstance(self.tables[other], str):
            raise InputError(f"function {function} shares the costs of {name!r}, but no such function lists costs")
        if [*map(self.variables.size, self.scopes[function])] != [*map(self.variables.size, self.scopes[other])]:
            raise InputError(f"function {function} shares the costs of {name!r}, whose variables have other sizes")
        return other

    def factors(self) -> tuple[FlatModel, list[SparseTable]]:
        """The dense and the sparse factors, holding costs."""
        dense = {function: table for function, table in enumerate(self.tables) if isinstance(table, np.ndarray)}
        index = {function: position for position, function in enumerate(dense)}
        scopes, table_of, sparse = [], [], []
        for function, scope in enumerate(self.scopes):
            if isinstance(table := self.tables[owner := self.owner(function)], SparseTable):
                sparse.append(table._replace(scope=scope))
            else:
                scopes.append(scope)
                table_of.append(index[owner])
        flat = FlatModel.of_tables(self.variables.sizes(), scopes, list(dense.values()))
        flat.table_of = np.array(table_of, np.int64)
        return flat, sparse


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
        flat, sparse = reader.factors()
        sparse = [
            SparseTable(scope, float(_log_values(np.array(default), sign)), tuples, _log_values(costs, sign))
            for scope, default, tuples, costs in sparse
        ]
        flat = flat.with_values(_log_values(flat.values, sign), 0.0)
        return cost_model(reader.variables, flat, sparse, sign=sign, floor=sign * float(limit) + 0.0)


def _quoted(name: str) -> str:
    """A JSON string, with escapes for the characters that toulbar2 does not allow in a name."""
    return '"' + _NOT_IN_A_NAME.sub(lambda found: f"\\u{ord(found[0]):04x}", name) + '"'


def _limit(flat: FlatModel, floor: float, sign: int) -> tuple[str, list[str]]:
    """The file's `mustbe`, whose decimal places are all that toulbar2 keeps of a cost, and what toulbar2 gets wrong."""
    beyond_all = math.ceil(largest_total(flat) * (1 + 1e-9)) + 1.0
    decimals, exact = affordable_decimals(flat, _LARGEST_TOTAL / beyond_all)
    if floor < -beyond_all and -floor * 10**decimals > _LARGEST_LIMIT:  # It never binds, so a nearer one is the same.
        floor = -beyond_all
    limit = Decimal(str(sign * floor + 0.0))
    decimals = max(decimals, len(f"{limit:f}".partition(".")[2].rstrip("0")))
    notes = [f"toulbar2 will cut each cost to {decimals} decimal places"] * (not exact)
    if -1 < limit < 0 or abs(limit).scaleb(decimals) > _LARGEST_LIMIT:
        notes.append("toulbar2 will misread the limit, as it does any between -1 and 0 or of over 17 digits")
    return f"{'<' if sign < 0 else '>'}{limit:.{decimals}f}", notes


def write_cfn(model: FactorGraph, path: PathLike) -> list[str]:
    flat, variables, sign = with_constant_as_factor(model.flat), model.variables, model.objective_sign or 1
    mustbe, notes = _limit(flat, model.floor, sign)
    names, states, losses = names_as_text(variables)
    domains = [
        f"[{', '.join(map(_quoted, states[index]))}]" if index in states else str(variables.size(index))
        for index in range(len(variables))
    ]
    if variables.are_named:
        domains = [f"{_quoted(name)}: {domain}" for name, domain in zip(names, domains, strict=True)]
    # An index would be taken for the variable that has it as its name.
    in_scopes = map(_quoted, names) if any(map(str.isdecimal, names)) else map(str, range(len(variables)))
    opening, closing = "{}" if variables.are_named else "[]"
    with create_text(path) as file:
        file.write(f'{{\n"problem": {{"name": "model", "mustbe": "{mustbe}"}},\n')
        file.write(f'"variables": {opening}\n' + ",\n".join(domains) + f'\n{closing},\n"functions": {{')
        file.writelines(_functions(flat, sign, list(in_scopes)))
        file.write("\n}\n}\n")
    return losses + notes


def _cost_lists(costs: Floats, starts: Ints) -> list[str]:
    """Each table's costs, without the exponents that toulbar2 cannot read."""
    needs_zeros = (costs != 0) & ~((np.abs(costs) > 1e-5) & (np.abs(costs) < 1e15))
    text = lines(np.where(needs_zeros, np.nan, costs), starts[1:]).decode().replace(" ", ",").replace("null", "%s")
    spelt = ['"inf"' if math.isinf(cost) else f"{Decimal(str(cost)):f}" for cost in costs[needs_zeros].tolist()]
    return (text % tuple(spelt)).splitlines()


def _functions(flat: FlatModel, sign: int, words: list[str]) -> Iterator[str]:
    # The last user of a table lists it, as the format can only refer forwards. toulbar2 shares only tables of
    # two or three variables.
    last_user = {table: factor for factor, table in enumerate(flat.table_of.tolist())}
    scope_start, scope_vars = flat.scope_start.tolist(), [words[v] for v in flat.scope_vars.tolist()]
    for factors, starts, values in pieces(flat):
        lists = _cost_lists(sign * values + 0.0, starts)
        for factor, table, costs in zip(factors.tolist(), flat.table_of[factors].tolist(), lists, strict=True):
            scope = scope_vars[scope_start[factor] : scope_start[factor + 1]]
            listed = f'"f{last_user[table]}"' if last_user[table] > factor and len(scope) in (2, 3) else f"[{costs}]"
            yield f'{"," * (factor > 0)}\n"f{factor}": {{"scope": [{", ".join(scope)}], "costs": {listed}}}'
