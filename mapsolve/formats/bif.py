"""The Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and pyAgrum write it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mapsolve.formats.files import PathLike
from mapsolve.formats.grammars import QUOTED, parse, unquoted
from mapsolve.formats.nodes import Nodes, log_probabilities, unsupported
from mapsolve.model.networks import BayesianNetwork
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError

_COMMENT = r"\/\/[^\n]*+|\/\*(?>[\s\S]*?\*\/)"
_TEXT = rf'(?:[^{{}};"\/]++|{QUOTED}|{_COMMENT}|\/(?![\/*]))++'
# Lists are single tokens. A name may hold brackets, commas or blanks, so a list is split once its length is known;
# and numbers then take no step in Python.
_GRAMMAR = rf"""
start: (network | variable | probability)*
network: "network"i NAMES? "{{" _A_PROPERTY* "}}"
variable: "variable"i NAMES "{{" (_A_PROPERTY | type)* "}}"
type: "type"i A_TYPE ["[" A_COUNT "]"] ["{{" NAMES "}}"] ";"?
probability: "probability"i NAMES "{{" (_A_PROPERTY | A_ROW | A_TABLE | A_DEFAULT)* "}}"

NAMES: /{_TEXT}/
A_TYPE: /[a-z]+/i
A_COUNT: /[0-9]{{1,18}}/
A_ROW: /\({_TEXT};/
A_TABLE: /table{_TEXT};/i
A_DEFAULT: /default{_TEXT};/i
_A_PROPERTY: /property(?:[^;"]++|"[^"\n]*+"|")*+;/i
%ignore /\s+|{_COMMENT}/
"""
_QUOTED_OR_COMMENT = re.compile(f"({QUOTED})|{_COMMENT}")
_QUOTED_OR_BAR = re.compile(rf"({QUOTED})|\|")
_BARE = r'(?:[(\[][^,()\[\]"]*+,[^,()\[\]"]*+[)\]\[]|[^%s,"])++'  # An interval such as (0,5] keeps its comma.
_WORD = re.compile(QUOTED + "|" + _BARE % r"\s")
_PHRASE = re.compile(rf"{QUOTED}|(?=\S)" + _BARE % "")


def _without_comments(text: str) -> str:
    return _QUOTED_OR_COMMENT.sub(r"\1 ", text) if "/" in text else text


def _names(text: str, fit: Callable[[list[str]], bool]) -> list[str]:
    """The names between blanks and commas; or, if only those fit, the names between commas."""
    words = _WORD.findall(text)
    if fit(words := [*map(unquoted, words)] if '"' in text else words):
        return words
    phrases = [unquoted(phrase.strip()) for phrase in _PHRASE.findall(text)]
    return phrases if fit(phrases) else words


def _add_variable(nodes: Nodes, head: Any, *types: Any) -> None:
    name = " ".join(_names(_without_comments(head), lambda names: len(names) == 1))
    with nodes.at(name, head.line):
        if len(types) != 1:
            raise InputError(f"expected one type, found {len(types)}")
        kind, count, listed = types[0].children
        if kind.lower() != "discrete":
            raise unsupported(kind.lower())
        states = _names(_without_comments(listed or ""), lambda names: len(names) == int(count or len(names)))
        if count and len(states) != int(count):
            raise InputError(f"expected {count} states, found {len(states)}")
        nodes.add(name, states)


def _add_table(nodes: Nodes, head: Any, *statements: Any) -> None:
    text = _QUOTED_OR_BAR.sub(r"\1,", _without_comments(head).strip().removeprefix("(").removesuffix(")"))
    child, *parents = _names(text, lambda names: all(name in nodes.variables for name in names)) or [""]
    with nodes.at(child, head.line):
        *sizes, size = shape = nodes.shape(child, parents)
        logs = np.full((math.prod(sizes), size), np.nan)
        given = {kind: [each for each in statements if each.type == kind] for kind in ("A_TABLE", "A_DEFAULT", "A_ROW")}
        tables, defaults, rows = given.values()
        if len(tables) + len(defaults) > 1 or (tables and rows):
            raise InputError("its probabilities are given twice")
        for table in tables:  # Here the child changes slowest.
            logs[:] = _numbers(_without_comments(table)[len("table") : -1], logs.size).reshape(size, -1).T
        for default in defaults:
            logs[:] = _numbers(_without_comments(default)[len("default") : -1], size)
        if rows:
            _fill_rows(logs, nodes, parents, rows)
        if (missing := np.isnan(logs[:, 0])).any():
            pairs = zip(parents, np.unravel_index(missing.argmax(), sizes), strict=True)
            states = [nodes.variables.state_names(nodes.variables.index(parent))[state] for parent, state in pairs]
            raise InputError("it has no probabilities" + f" given {states}" * bool(states))
    nodes.set_table(child, parents, logs.reshape(shape), head.line)


def _numbers(text: str, count: int) -> Floats:
    return log_probabilities(text.replace(",", " "), count)


def _fill_rows(logs: Floats, nodes: Nodes, parents: Sequence[str], rows: Sequence[Any]) -> None:
    """Each row names a state of each parent in parentheses, and then lists the child's probabilities."""
    variables, size = nodes.variables, logs.shape[1]
    indices = [variables.index(parent) for parent in parents]
    numbers_at: dict[int, str] = {}
    for row in rows:
        condition, _, numbers = _without_comments(row)[1:-1].rpartition(")")
        states = _names(condition, lambda names: len(names) == len(parents))
        if len(states) != len(parents):
            raise InputError(f"the row on line {row.line} names {len(states)} states for {len(parents)} parents")
        position = 0
        for parent, state in zip(indices, states, strict=True):
            position = position * variables.size(parent) + variables.state_index(parent, state)
        if position in numbers_at:
            raise InputError(f"the row on line {row.line} is the second for {states}")
        numbers = numbers_at[position] = numbers.replace(",", " ")
        if (count := len(numbers.split())) != size:
            raise InputError(f"the row on line {row.line} has {count} probabilities for {size} states")
    logs[list(numbers_at)] = log_probabilities(" ".join(numbers_at.values()), len(rows) * size).reshape(-1, size)


def read_bif(path: PathLike) -> BayesianNetwork:
    nodes, blocks = Nodes(path), parse(path, _GRAMMAR).children
    for kind, add in ("variable", _add_variable), ("probability", _add_table):
        for block in blocks:
            if block.data == kind:
                add(nodes, *block.children)
    return nodes.network()
