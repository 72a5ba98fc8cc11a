"""toulbar2's .cfn format: JSON whose quotes, commas, colons and field names may be left out."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections.abc import Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial

import numpy as np

from mapsolve.formats.costs import SparseTable, affordable_decimals, cost_model, exact_decimals
from mapsolve.formats.files import PathLike, padded, read_bytes, scan, shown_name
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
_FORBIDDEN = ("inf", "+inf", "-inf", "infinity", "-infinity")
# First all that needs no step in Python, which is nearly the whole file: any bytes but some, and plain names.
_UP_TO_STRING_OR_COMMENT = rb'((?:[^%b]++|"[A-Za-z_][\w.-]*+")*+)(?:(")((?:[^"\\\r\n]|\\.)*+)"(\s*+:)?|#[^\r\n]*|"|\Z)'
_SEPARATOR = re.compile(rb'[\s#\[\]{}:,]|\\"')
_NOT_IN_A_NAME = re.compile(r'^[0-9+.-]|[\s\x00-\x1f/#\[\]{}:,"\\]')
_BRACKETS_AND_BLANKS = bytes.maketrans(b'{},:"', b"[]   ")
_MUSTBE = re.compile(r"([<>])([+-]?(?:\d{1,100}(?:\.(\d{0,100}))?|\.(\d{1,100})))", re.ASCII)


def _as_word(match: re.Match[bytes]) -> bytes:
    """Drop a comment; give a string JSON's escapes where it would otherwise fall apart or look like a number."""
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
        self.function_named: dict[str, int] = {}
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
        self.expect("]")
        if not self.scanner.at_end():
            raise self.scanner.unexpected("the end of the file")
        return mustbe

    def read_variable(self) -> None:
        first = self.scanner.peek()
        is_named = first != "[" and not first.removeprefix("-").isdecimal()
        name: Hashable = _name(self.word("a variable")) if is_named else len(self.variables)
        states: int | tuple[str, ...]
        if (word := self.scanner.peek()) == "[":
            states = tuple(map(_name, bracketed(self.scanner, f"a state of {name!r}")))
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
        return self.variables.index(name)

    def state(self, variable: int, word: str) -> int:
        if word in ("", "[", "]"):
            raise self.scanner.unexpected("a state")
        try:
            return self.variables.state_index(variable, _name(word))
        except InputError:
            if _is_whole(word) and int(word) < self.variables.size(variable):
                return int(word)
            raise

    def read_function(self) -> None:
        if self.scanner.peek() != "[":
            self.function_named[_name(self.word("a function"))] = len(self.tables)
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
        if stays_sparse(length, len(scope), len(costs), sum(shape)):
            return SparseTable(scope, default, tuples, costs)
        self.entry_count += length
        require_entries(self.entry_count)
        table = np.full(length, default)
        table[tuples @ (length // np.array(shape, np.int64).cumprod())] = costs
        return table

    def owner(self, function: int) -> int:
        """The function whose costs this one uses."""
        name = self.tables[function]
        if not isinstance(name, str):
            return function
        other = self.function_named.get(name, function)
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


def _log_values(costs: Floats, sign: int, decimals: int, name: str) -> Floats:
    """Digits beyond the precision of `mustbe` are cut off, as in toulbar2."""
    values = np.where(np.isinf(costs), 0, costs * sign)
    scaled = values * 10.0**decimals
    if (cut := np.abs(scaled - np.rint(scaled)) > 1e-15 * np.abs(scaled)).any():
        warnings.warn(f"{name}: costs are cut to the {decimals} decimal places of its mustbe", stacklevel=5)
        values[cut] = np.trunc(scaled[cut]) / 10.0**decimals
    return np.where(np.isinf(costs), -np.inf, values + 0.0)


def read_cfn(path: PathLike) -> FactorGraph:
    text = read_bytes(path)
    special = b'"#' if b"#" in text else b'"'  # `re` looks for one byte seven times as fast as for two.
    text = re.sub(_UP_TO_STRING_OR_COMMENT % special, _as_word, text).translate(_BRACKETS_AND_BLANKS)
    with scan(path, padded(text.replace(b"[", b" [ ").replace(b"]", b" ] "))) as scanner:
        reader = _Reader(scanner)
        direction, limit, *fractions = reader.read().groups("")
        sign, decimals = 1 if direction == ">" else -1, len("".join(fractions))
        convert = partial(_log_values, sign=sign, decimals=decimals, name=shown_name(path))
        flat, sparse = reader.factors()
        sparse = [
            table._replace(default=float(convert(np.array([table.default]))[0]), values=convert(table.values))
            for table in sparse
        ]
        # Totals are multiples of the last decimal place, so half of one keeps rounding from crossing the limit.
        floor = sign * float(limit) + 0.5 * 10.0**-decimals
        return cost_model(reader.variables, flat.with_values(convert(flat.values), 0.0), sparse, sign=sign, floor=floor)


def _quoted(name: str) -> str:
    """A JSON string, with escapes for the characters that toulbar2 does not allow in a name."""
    return '"' + _NOT_IN_A_NAME.sub(lambda found: f"\\u{ord(found[0]):04x}", name) + '"'


def _mustbe(flat: FlatModel, floor: float, sign: int, decimals: int) -> str:
    if floor == -math.inf:  # Below every total, whatever the rounding.
        least = flat.ranges.least[flat.table_of]
        floor = math.floor(least[least < np.inf].clip(max=0).sum() * (1 + 1e-9) - flat.factor_count / 10**decimals - 1)
    units = math.floor(Decimal(str(floor)).scaleb(decimals))
    return f"{'<' if sign < 0 else '>'}{Decimal(sign * units).scaleb(-decimals):.{decimals}f}"


def write_cfn(model: FactorGraph, path: PathLike) -> list[str]:
    flat, variables, sign = with_constant_as_factor(model.flat), model.variables, model.objective_sign or 1
    most = affordable_decimals(flat, _LARGEST_TOTAL)
    exact = exact_decimals(flat.values[flat.values > -np.inf], most)
    decimals = most if exact is None else exact
    names, states, losses = names_as_text(variables)
    domains = [
        f"[{', '.join(map(_quoted, states[index]))}]" if index in states else str(variables.size(index))
        for index in range(len(variables))
    ]
    if variables.are_named:
        domains = [f"{_quoted(name)}: {domain}" for name, domain in zip(names, domains, strict=True)]
    opening, closing = "{}" if variables.are_named else "[]"
    with create_text(path) as file:
        file.write(f'{{\n"problem": {{"name": "model", "mustbe": "{_mustbe(flat, model.floor, sign, decimals)}"}},\n')
        file.write(f'"variables": {opening}\n' + ",\n".join(domains) + f'\n{closing},\n"functions": {{')
        file.writelines(_functions(flat, sign, decimals))
        file.write("\n}\n}\n")
    return losses + [f"each entry is rounded to {decimals} decimal places"] * (exact is None)


def _cost_lists(costs: Floats, starts: Ints, decimals: int) -> list[str]:
    """Each table's costs, without the exponents that toulbar2 cannot read."""
    costs = np.where(np.abs(costs) < 2**52 / 10**decimals, costs.round(decimals), costs) + 0.0
    needs_zeros = (costs != 0) & ~((np.abs(costs) > 1e-5) & (np.abs(costs) < 1e15))
    text = lines(np.where(needs_zeros, np.nan, costs), starts[1:]).decode().replace(" ", ",").replace("null", "%s")
    spelt = ['"inf"' if math.isinf(cost) else f"{cost:.{decimals}f}" for cost in costs[needs_zeros].tolist()]
    return (text % tuple(spelt)).splitlines()


def _functions(flat: FlatModel, sign: int, decimals: int) -> Iterator[str]:
    # The last user of a table lists it, as the format can only refer forwards. toulbar2 shares no unary tables.
    last_user = {table: factor for factor, table in enumerate(flat.table_of.tolist())}
    scope_start, scope_vars = flat.scope_start.tolist(), list(map(str, flat.scope_vars.tolist()))
    for factors, starts, values in pieces(flat):
        lists = _cost_lists(sign * values, starts, decimals)
        for factor, table, costs in zip(factors.tolist(), flat.table_of[factors].tolist(), lists, strict=True):
            scope = scope_vars[scope_start[factor] : scope_start[factor + 1]]
            listed = f"[{costs}]" if last_user[table] == factor or len(scope) < 2 else f'"f{last_user[table]}"'
            yield f'{"," * (factor > 0)}\n"f{factor}": {{"scope": [{", ".join(scope)}], "costs": {listed}}}'
