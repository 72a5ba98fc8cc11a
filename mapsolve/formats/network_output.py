"""Writing Bayesian networks as BIF and XDSL."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from functools import partial
from html import escape
from typing import NamedTuple

import numpy as np

from mapsolve.formats.files import PathLike
from mapsolve.formats.output import create_text
from mapsolve.formats.text import (
    as_probabilities,
    as_tables,
    lines,
    names_as_text,
    require_distinct,
    require_probabilities,
)
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.networks import BayesianNetwork
from mapsolve.support.errors import InputError

_BARE_IN_BIF = re.compile(r'(?:[^\s,;|(){}\[\]"/]|/(?![/*]))+')
_NOT_IN_XML = r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]"
# GeNIe draws the nodes where the file puts them: here, in rows.
_COLUMNS = 8
_STYLE = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'


class _Node(NamedTuple):
    name: str
    states: list[str]
    parents: list[int]
    rows: list[str]  # The child's probabilities between blanks, with the last parent changing fastest.


def _nodes(model: FactorGraph, path: PathLike) -> tuple[list[_Node], list[int], list[str]]:
    """The nodes, their indices with parents first, and notes on their names."""
    try:
        network = model if isinstance(model, BayesianNetwork) else BayesianNetwork.from_factor_graph(model)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: this format holds only Bayesian networks, but {error}") from None
    flat, variables = as_tables(network.compact, path), network.variables
    require_probabilities(flat, path)
    names, states, losses = names_as_text(variables)
    if not names or len(states) < len(variables):
        losses.append("unnamed variables become x0, x1..., and unnamed states v0, v1...")
    nodes = [
        _Node(
            names[child] if names else f"x{child}",
            states.get(child) or [f"v{state}" for state in range(variables.size(child))],
            flat.scope(factor)[:-1].tolist(),
            _rows(flat, factor, variables.size(child)),
        )
        for child, factor in enumerate(flat.scope_vars[flat.scope_start[1:] - 1].argsort().tolist())
    ]
    return nodes, network.ancestral_order(), losses


def _rows(flat: FlatModel, factor: int, size: int) -> list[str]:
    logs = flat.entries(factor)
    return as_probabilities(logs, partial(lines, ends=np.arange(size, len(logs), size))).decode().splitlines()


def _bif_word(name: str) -> str:
    return name if _BARE_IN_BIF.fullmatch(name) else '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'


def _bif_lines(nodes: list[_Node]) -> Iterator[str]:
    names, states = [_bif_word(node.name) for node in nodes], [[*map(_bif_word, node.states)] for node in nodes]
    yield "network model {\n}\n"
    for name, words in zip(names, states, strict=True):
        yield f"variable {name} {{\n  type discrete [ {len(words)} ] {{ {', '.join(words)} }};\n}}\n"
    for name, node in zip(names, nodes, strict=True):
        given = " | " * bool(node.parents) + ", ".join(names[parent] for parent in node.parents)
        yield f"probability ( {name}{given} ) {{\n"
        for condition, row in zip(itertools.product(*(states[p] for p in node.parents)), node.rows, strict=True):
            yield f"  {'(' + ', '.join(condition) + ')' if condition else 'table'} {row.replace(' ', ', ')};\n"
        yield "}\n"


def write_bif(model: FactorGraph, path: PathLike) -> list[str]:
    nodes, _, losses = _nodes(model, path)
    with create_text(path) as file:
        file.writelines(_bif_lines(nodes))
    return losses


def _xdsl_lines(nodes: list[_Node], order: list[int]) -> Iterator[str]:
    """GeNIe needs parents before their children, and pyAgrum needs the extensions."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="model" numsamples="10000">\n\t<nodes>\n'
    for name, states, parents, rows in map(nodes.__getitem__, order):
        yield f'\t\t<cpt id="{name}">\n'
        yield from (f'\t\t\t<state id="{state}" />\n' for state in states)
        yield f"\t\t\t<parents>{' '.join(nodes[parent].name for parent in parents)}</parents>\n" * bool(parents)
        yield f"\t\t\t<probabilities>{' '.join(rows)}</probabilities>\n\t\t</cpt>\n"
    yield '\t</nodes>\n\t<extensions>\n\t\t<genie version="1.0" app="mapsolve" name="model">\n'
    for place, index in enumerate(order):
        name, left, top = nodes[index].name, 20 + 150 * (place % _COLUMNS), 20 + 100 * (place // _COLUMNS)
        yield f'\t\t\t<node id="{name}"><name>{name}</name>{_STYLE}'
        yield f"<position>{left} {top} {left + 100} {top + 50}</position></node>\n"
    yield "\t\t</genie>\n\t</extensions>\n</smile>\n"


def write_xdsl(model: FactorGraph, path: PathLike) -> list[str]:
    nodes, order, losses = _nodes(model, path)
    changed: list[str] = []

    def spelt(names: list[str], forbidden: str) -> list[str]:
        kept = [re.sub(forbidden, "_", name) or "_" for name in names]
        changed.extend(f"{old!r} becomes {new!r}" for old, new in zip(names, kept, strict=True) if old != new)
        require_distinct(kept)
        return [*map(escape, kept)]

    names = spelt([node.name for node in nodes], rf"\s|{_NOT_IN_XML}")  # Blanks separate a node's parents.
    nodes = [_Node(name, spelt(node.states, _NOT_IN_XML), *node[2:]) for name, node in zip(names, nodes, strict=True)]
    with create_text(path) as file:
        file.writelines(_xdsl_lines(nodes, order))
    return losses + [f"characters that a name cannot hold become underscores: {first}" for first in changed[:1]]
