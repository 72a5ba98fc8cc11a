"""Seeded families of models. Variables and states are named 0, 1, 2..."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mapsolve.generate.applications import ldpc, side_chains, stereo
from mapsolve.generate.images import denoising, segmentation
from mapsolve.generate.pairwise import chain, complete, grid, potts, random_graph, tree
from mapsolve.generate.scopes import bayesian_network, higher_order, parity
from mapsolve.model.graph import FactorGraph
from mapsolve.support.checks import check_choice
from mapsolve.support.errors import InputError

__all__ = [
    "FAMILIES",
    "bayesian_network",
    "chain",
    "complete",
    "denoising",
    "grid",
    "higher_order",
    "ldpc",
    "parameters_of",
    "parity",
    "potts",
    "random_graph",
    "segmentation",
    "side_chains",
    "stereo",
    "tree",
]

FAMILIES: dict[str, Callable[..., FactorGraph]] = {
    "chain": chain,
    "tree": tree,
    "grid": grid,
    "potts": potts,
    "complete": complete,
    "random_graph": random_graph,
    "higher_order": higher_order,
    "parity": parity,
    "bayesian_network": bayesian_network,
    "side_chains": side_chains,
    "stereo": stereo,
    "ldpc": ldpc,
}


def parameters_of(family: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """All parameters of a family in `FAMILIES`: those given, and the defaults of the rest."""
    check_choice("family", family, FAMILIES)
    defaults = {name: each.default for name, each in inspect.signature(FAMILIES[family]).parameters.items()}
    for name in set(given).difference(defaults):
        raise InputError(f"{family} has no parameter {name!r}; it has {', '.join(defaults)}")
    return {**defaults, **given}
