"""The clusters of the named relaxations: parts of the cliques of one triangulation."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable

from mapsolve.kernels.base import Stop
from mapsolve.model.flat import FlatModel
from mapsolve.structure.orders import best_plan
from mapsolve.support.errors import InputError

_CLUSTER_SIZES = {"singleton": 0, "local": 0, "cycle": 0, "junction-tree": math.inf}
SEMIDEFINITE = {"semidefinite": False, "semidefinite-triangles": True}  # Whether each has the triangle inequalities.
NAMES = "singleton, local, cycle, clusters-K, junction-tree, semidefinite, semidefinite-triangles"


def cluster_size(name: str) -> float:
    """The most variables in a cluster that the relaxation adds."""
    if isinstance(name, str) and name in _CLUSTER_SIZES:
        return _CLUSTER_SIZES[name]
    if isinstance(name, str) and (match := re.fullmatch(r"clusters-([1-9]\d{0,8})", name)):
        return int(match[1])
    raise InputError(f"unknown relaxation {name!r}; choose from {NAMES}")


def clusters_up_to(
    model: FlatModel, most: float, require: Callable[[float], None], stop: Stop | None = None
) -> list[tuple[int, ...]]:
    """The maximal cliques of up to `most` variables, and all sets of `most` variables within larger ones.

    `require` gets a count of their entries before they are listed, and may refuse it.
    """
    plan = best_plan(model, stop=stop)
    if not plan.kernel.planned:
        require(2.0 ** min(plan.width, 1000))
    starts, variables = plan.message_scopes()
    scopes = [variables[start:end].tolist() for start, end in itertools.pairwise(starts)]
    scopes.append([])
    # A clique is inside its child's if that child's message spans it.
    spanned = {parent for step, parent in enumerate(plan.parents.tolist()) if len(scopes[step]) > len(scopes[parent])}
    steps = [
        (variable, scopes[step], int(min(most - 1, len(scopes[step]))))
        for step, variable in enumerate(plan.order.tolist())
        if len(scopes[step]) + 1 >= most or step not in spanned
    ]
    sizes = model.sizes.tolist()
    require(sum(sizes[variable] * _entries([sizes[v] for v in scope], count) for variable, scope, count in steps))
    return [
        (variable, *rest) for variable, scope, count in steps if count for rest in itertools.combinations(scope, count)
    ]


def _entries(sizes: list[int], count: int) -> float:
    """The sum of the products of every `count` of the sizes."""
    sums = [1.0] + [0.0] * count
    for size in sizes:
        for taken in range(count, 0, -1):
            sums[taken] += sums[taken - 1] * size
    return sums[count]
