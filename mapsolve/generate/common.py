"""What the families share: checks, and the simplest graphs and fields."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import check_count, wrong
from mapsolve.support.errors import InputError

# The peak while a table is drawn, checked and joined to the others.
_BYTES_PER_ENTRY = 40
_MOST_ARITY = 32  # Even on binary variables, such a table takes 32 GB.


def check_number(name: str, number: object, most: float = 1e50) -> None:
    if not (isinstance(number, Real) and not isinstance(number, bool) and not number < 0 and number <= most):
        raise wrong(name, f"a number from 0 to {most:g}", number)


def require_memory(entries: float) -> None:
    MemoryLimit().require(entries * _BYTES_PER_ENTRY, "generating this model", "choose a smaller one")


def checked_rng(seed: int, variables: int, states: int, factors: int, arity: int = 2) -> np.random.Generator:
    """The generator for a model of these dimensions, which are checked before anything is allocated."""
    check_count("seed", seed, 0)
    check_count("variables", variables, 1)
    check_count("states", states, 1)
    check_count("factors", factors, 0)
    check_count("arity", arity, 1)
    if arity > _MOST_ARITY:
        raise InputError(f"a generated factor has at most {_MOST_ARITY} variables, not {arity}")
    require_memory(min(int(variables) * int(states) + max(1, int(factors)) * int(states) ** int(arity), 1e300))
    return np.random.default_rng(seed)


def lattice(shape: tuple[int, ...], torus: bool = False) -> Ints:
    """The pairs of neighbours. An axis shorter than three does not wrap, as that would repeat an edge."""
    cells = np.arange(math.prod(shape)).reshape(shape)
    edges = []
    for axis, length in enumerate(shape):
        pairs = np.stack([cells, np.roll(cells, -1, axis)], axis=-1)
        edges.append((pairs if torus and length > 2 else np.delete(pairs, -1, axis)).reshape(-1, 2))
    return np.concatenate(edges)


def with_field(rng: np.random.Generator, count: int, states: int, field: float) -> FactorGraph:
    check_number("field", field)
    model = FactorGraph()
    draws = rng.uniform(-1, 1, (count, 1)) * [-1, 1] if states == 2 else rng.uniform(-1, 1, (count, states))
    model.add_factors(model.add_variables(count, states)[:, None], field * draws, log=True)
    return model


def check_positive(name: str, number: float) -> None:
    check_number(name, number)
    if number == 0:
        raise InputError(f"{name} must be above 0")
