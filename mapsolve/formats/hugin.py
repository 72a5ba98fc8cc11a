"""Hugin's NET format."""

from __future__ import annotations

import math
import re
from itertools import pairwise
from typing import Any

import numpy as np

from mapsolve.formats.files import PathLike
from mapsolve.formats.grammars import QUOTED, parse, unquoted
from mapsolve.formats.nodes import Nodes, log_probabilities, unsupported
from mapsolve.model.networks import BayesianNetwork
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError

_COMMENT = r"%[^\n]*+"
# A value is a single token, since most are of no concern here, and numbers then take no step in Python.
_GRAMMAR = rf"""
start: _item* | "class"i A_NAME "{{" _item* "}}"
_item: net | node | potential | instance | attribute
net: "net"i "{{" attribute* "}}"
node: A_NAME A_NAME+ "{{" attribute* "}}"
potential: "potential"i "(" NAMES ")" "{{" attribute* "}}"
instance: "instance"i A_NAME ":" /[^{{}}]+/ "{{" attribute* "}}"
attribute: A_NAME "=" [A_VALUE] ";"

A_NAME: /[^\s{{}}()=:;|"%]+/
NAMES: /(?:[^(){{}}%]++|{_COMMENT})++/
A_VALUE: /(?:[^{{}};"%]++|{QUOTED}|{_COMMENT})++/
%ignore /\s+|{_COMMENT}/
"""
_QUOTED_OR_COMMENT = re.compile(f"({QUOTED})|{_COMMENT}")
_WORD = re.compile(rf'{QUOTED}|[^\s(),"]+')
_NO_BRACKETS = str.maketrans("(),", "   ")
_ROUNDING = 1e-14  # A row whose sum is this near to one stays as it is, to the last bit.


def _without_comments(text: str) -> str:
    return _QUOTED_OR_COMMENT.sub(r"\1", text) if "%" in text else text


def _words(text: str) -> list[str]:
    return [*map(unquoted, _WORD.findall(text))]


def _value(attributes: list[Any], name: str) -> str:
    """Blank where there is no such attribute."""
    values = [attribute.children[1] for attribute in attributes if attribute.children[0].lower() == name]
    if len(values) > 1:
        raise InputError(f"the attribute {name!r} is given twice")
    return _without_comments(values[0] or "") if values else ""


def _states(attributes: list[Any]) -> list[str]:
    """Numbered and interval nodes may leave their labels blank, and Hugin then shows their values."""
    labels, values = _words(_value(attributes, "states")), _words(_value(attributes, "state_values"))
    if _value(attributes, "subtype").strip() == "interval":
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    return values if not any(labels) and len(labels) in (0, len(values)) else labels


def _add_node(nodes: Nodes, parts: list[Any]) -> None:
    words = sum(isinstance(part, str) for part in parts)
    *kinds, name = parts[:words]
    with nodes.at(str(name), name.line):
        if (kind := " ".join(kinds).lower().removeprefix("discrete ")) != "node":
            raise unsupported(kind.removesuffix(" node"))
        nodes.add(str(name), _states(parts[words:]))


def _normalised(logs: Floats) -> Floats:
    """Hugin keeps any weights, such as counts, and scales each row to sum to one."""
    sums = np.logaddexp.reduce(logs, axis=-1, keepdims=True)
    if (empty := sums == -np.inf).any():
        raise InputError(f"row {empty.argmax() + 1} of its data holds only zeros")
    return logs - np.where(np.abs(sums) > _ROUNDING, sums, 0)


def _add_table(nodes: Nodes, parts: list[Any]) -> None:
    head, *attributes = parts
    children, _, parents = map(_words, _without_comments(head).partition("|"))
    with nodes.at(child := " ".join(children), head.line):
        if len(children) != 1:
            raise InputError("a potential must be for one node, with its parents after a bar")
        shape = nodes.shape(child, parents)
        if data := _value(attributes, "data"):
            logs = log_probabilities(data.translate(_NO_BRACKETS), math.prod(shape)).reshape(shape)
        elif _words(_value(attributes, "model_data")):
            raise InputError("its table is given only by expressions; compile the network in Hugin, and save it again")
        else:
            logs = np.zeros(shape)
        nodes.set_table(child, parents, _normalised(logs), head.line)


def _refuse_instance(nodes: Nodes, parts: list[Any]) -> None:
    with nodes.at(str(parts[0]), parts[0].line):
        raise unsupported("instance")


def read_net(path: PathLike) -> BayesianNetwork:
    nodes, items = Nodes(path), [item for item in parse(path, _GRAMMAR).children if not isinstance(item, str)]
    for kind, add in ("instance", _refuse_instance), ("node", _add_node), ("potential", _add_table):
        for item in items:
            if item.data == kind:
                add(nodes, item.children)
    return nodes.network()
