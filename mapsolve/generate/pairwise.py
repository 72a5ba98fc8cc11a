"""Random pairwise models on common graphs.

They share four parameters. Each state's log value is uniform in [-`field`, `field`]; with two states
they are -h and h. Each edge adds J where its ends agree and -J where they differ, with |J| uniform in [0, `coupling`].
`kind` gives the sign of J: "attractive", "repulsive", "mixed", or the share of repulsive edges as a number. A seed
draws the same numbers whatever these parameters are, so a sweep changes one model smoothly.
"""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from mapsolve.generate.common import check_number, checked_rng, lattice, with_field
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import check_count, check_flag
from mapsolve.support.errors import InputError

_REPULSIVE_SHARE = {"attractive": 0.0, "mixed": 0.5, "repulsive": 1.0}


def chain(
    variables: int = 100,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A path."""
    rng = checked_rng(seed, variables, states, variables)
    return _pairwise(rng, variables, lattice((variables,)), states, kind, field, coupling)


def tree(
    variables: int = 100,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A tree in which each variable hangs from a random earlier one."""
    rng = checked_rng(seed, variables, states, variables)
    children = np.arange(1, variables)
    return _pairwise(rng, variables, np.column_stack([rng.integers(children), children]), states, kind, field, coupling)


def grid(
    rows: int = 10,
    columns: int | None = None,
    layers: int = 1,
    *,
    torus: bool = False,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A grid in two or three dimensions, square by default, numbered row by row and layer by layer."""
    shape = (layers, rows, rows if columns is None else columns)
    for name, length in zip(("layers", "rows", "columns"), shape, strict=True):
        check_count(name, length, 1)
    check_flag("torus", torus)
    count = math.prod(map(int, shape))
    rng = checked_rng(seed, count, states, count * sum(length > 1 for length in shape))
    return _pairwise(rng, count, lattice(shape, torus), states, kind, field, coupling)


def potts(
    rows: int = 10,
    columns: int | None = None,
    *,
    states: int = 3,
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """An open grid with several states, whose neighbours prefer to agree."""
    return grid(rows, columns, states=states, kind="attractive", field=field, coupling=coupling, seed=seed)


def complete(
    variables: int = 10,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """An edge between every two variables."""
    check_count("variables", variables, 1)
    rng = checked_rng(seed, variables, states, math.comb(variables, 2))
    return _pairwise(rng, variables, np.column_stack(np.triu_indices(variables, 1)), states, kind, field, coupling)


def random_graph(
    variables: int = 50,
    degree: float = 3.0,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """Distinct edges drawn uniformly, as many as give this mean degree."""
    check_count("variables", variables, 1)
    check_number("degree", degree, variables - 1)
    edge_count = round(variables * degree / 2)
    rng = checked_rng(seed, variables, states, edge_count)
    ranks = np.sort(rng.choice(math.comb(variables, 2), edge_count, replace=False))
    first_ranks = np.arange(variables).cumsum() - np.arange(variables)
    later = np.searchsorted(first_ranks, ranks, side="right") - 1
    edges = np.column_stack([ranks - first_ranks[later], later])
    return _pairwise(rng, variables, edges, states, kind, field, coupling)


def _pairwise(
    rng: np.random.Generator, count: int, edges: Ints, states: int, kind: str | float, field: float, coupling: float
) -> FactorGraph:
    share = _REPULSIVE_SHARE.get(kind) if isinstance(kind, str) else kind
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise InputError(f"kind must be {', '.join(_REPULSIVE_SHARE)} or a share from 0 to 1, not {kind!r}")
    check_number("coupling", coupling)
    model = with_field(rng, count, states, field)
    weights = coupling * rng.random(len(edges)) * np.where(rng.random(len(edges)) < share, -1, 1)
    model.add_factors(edges, 2 * np.eye(states) - 1, log=True, weights=weights)
    return model
