"""The two XML formats for Bayesian networks: XMLBIF, and GeNIe's XDSL."""

from __future__ import annotations

import math
import re
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.nodes import Causes, Nodes, log_probabilities, unsupported
from mapsolve.model.networks import BayesianNetwork
from mapsolve.model.precision import ROW_SUM_TOLERANCE
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError

_PYAGRUM = re.compile(rb"<!-- This network was created by pyAgrum (\d{1,9})\.(\d{1,9})")
_LAST_KNOWN_PYAGRUM = (3, 3)


def _root(path: PathLike, data: bytes, tag: str) -> Element:
    """The document, with its tags in lower case and without namespaces."""
    try:
        root = fromstring(data.lstrip())
    except (ParseError, LookupError, ValueError) as error:  # The last two are for encodings.
        raise InputError(f"{shown_name(path)}: cannot read this as XML: {error}") from None
    for spelling in {element.tag for element in root.iter()}:
        if (plain := spelling.rpartition("}")[2].lower()) != spelling:
            for element in root.iter(spelling):
                element.tag = plain
    if root.tag != tag:
        raise InputError(f"{shown_name(path)}: expected the element <{tag}> at the top, found <{root.tag}>")
    return root


def _texts(element: Element, tag: str) -> list[str]:
    return [("".join(each.itertext()) if len(each) else each.text or "").strip() for each in element.findall(tag)]


def _text(element: Element, tag: str) -> str:
    """That of all such elements, so that a repeated one is not passed over."""
    return " ".join(_texts(element, tag))


def read_xmlbif(path: PathLike) -> BayesianNetwork:
    nodes, root = Nodes(path), _root(path, read_bytes(path), "bif")
    if (count := len(root.findall("network"))) > 1:
        raise InputError(f"{shown_name(path)}: the file holds {count} networks; give each a file of its own")
    for variable in root.iter("variable"):
        with nodes.at(name := _text(variable, "name")):
            kind = variable.get("TYPE", variable.get("type", "nature")).lower()
            if kind not in ("nature", "chance", "discrete"):
                raise unsupported(kind)
            if not (states := _texts(variable, "outcome")):
                raise InputError("it has no <OUTCOME>, as version 0.3 of XMLBIF needs")
            nodes.add(name, states)
    for definition in *root.iter("definition"), *root.iter("probability"):
        with nodes.at(child := _text(definition, "for")):
            shape = nodes.shape(child, parents := _texts(definition, "given"))
            logs = log_probabilities(_text(definition, "table"), math.prod(shape))
            nodes.set_table(child, parents, logs.reshape(shape))
    return nodes.network()


def _conditional(node: Element, shape: list[int], pyagrum: tuple[int, ...]) -> Floats:
    """The last parent changes fastest, but in the files of pyAgrum 1.9 to 3.3 the first one does."""
    logs, parents = log_probabilities(_text(node, "probabilities"), math.prod(shape)), len(shape) - 1
    if not pyagrum or parents < 2:
        return logs.reshape(shape)
    if pyagrum > _LAST_KNOWN_PYAGRUM:
        raise InputError("the order in which this version of pyAgrum lists rows is unknown; save the network as BIF")
    return logs.reshape(*reversed(shape[:-1]), -1).transpose(*reversed(range(parents)), parents)


def _deterministic(node: Element, shape: list[int], nodes: Nodes) -> Floats:
    child, results = nodes.variables.index(node.get("id", "")), _text(node, "resultingstates").split()
    if len(results) != (count := math.prod(shape[:-1])):
        raise InputError(f"expected {count:,} resulting states, found {len(results):,}")
    logs = np.full((count, shape[-1]), -np.inf)
    logs[range(count), [nodes.variables.state_index(child, state) for state in results]] = 0
    return logs.reshape(shape)


def _causes(node: Element, shape: list[int]) -> Causes:
    """Of a noisy-MAX node.

    The file lists each parent's states in the order that `strengths` gives.
    """
    *sizes, size = shape
    rows = log_probabilities(_text(node, "parameters"), (sum(sizes) + 1) * size).reshape(-1, size)
    sums = (rows := np.exp(rows.clip(max=1))).sum(axis=1, keepdims=True)
    if (errors := np.abs(sums - 1)).max() > ROW_SUM_TOLERANCE:
        raise InputError(f"row {errors.argmax() + 1} of its parameters does not sum to 1")
    rows /= sums
    strengths = _text(node, "strengths").split() or [str(state) for count in sizes for state in range(count)]
    causes, start = [], 0
    for count in sizes:
        row_of = {state: row for row, state in enumerate(strengths[start : start + count], start)}
        if len(strengths) != sum(sizes) or row_of.keys() != set(map(str, range(count))):
            raise InputError("its strengths must list each state of each parent once, by its index")
        causes.append(rows[[row_of[str(state)] for state in range(count)]])
        start += count
    return Causes(causes, rows[-1])


def read_xdsl(path: PathLike) -> BayesianNetwork:
    data = read_bytes(path)
    nodes, root = Nodes(path), _root(path, data, "smile")
    pyagrum = tuple(map(int, found.groups())) if (found := _PYAGRUM.search(data)) else ()
    listed = root.findall("nodes/*")
    for node in *root.findall("dynamic/*"), *(node for node in listed if "dynamic" in node.attrib):
        with nodes.at(node.get("id", "")):
            raise InputError("the network is dynamic; unroll it in GeNIe, and save the result")
    for node in listed:
        with nodes.at(name := node.get("id", "")):
            if node.tag not in ("cpt", "deterministic", "noisymax"):
                raise unsupported({"equation": "continuous (equation)", "mau": "utility"}.get(node.tag, node.tag))
            nodes.add(name, [state.get("id", "") for state in node.findall("state")])
    for node in listed:
        with nodes.at(child := node.get("id", "")):
            parents = _text(node, "parents").split()
            if node.tag == "cpt":
                nodes.set_table(child, parents, _conditional(node, nodes.shape(child, parents), pyagrum))
            elif node.tag == "deterministic":
                nodes.set_table(child, parents, _deterministic(node, nodes.shape(child, parents), nodes))
            else:
                nodes.set_table(child, parents, _causes(node, nodes.sizes(child, parents)))
    return nodes.network()
