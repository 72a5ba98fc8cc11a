"""Models whose factors lie on random sets of variables."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.generate.common import check_number, check_positive, checked_rng, with_field
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import check_count
from mapsolve.support.errors import InputError


def higher_order(
    variables: int = 20,
    factors: int = 20,
    arity: int = 3,
    *,
    states: int = 2,
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """Factors on random scopes, with log values uniform in [-`coupling`, `coupling`]."""
    check_number("coupling", coupling)
    rng = checked_rng(seed, variables, states, factors, arity)
    model = with_field(rng, variables, states, field)
    scopes = _random_scopes(rng, variables, factors, arity)
    model.add_factors(scopes, coupling * rng.uniform(-1, 1, (factors, *[states] * arity)), log=True)
    return model


def parity(
    variables: int = 24,
    factors: int = 12,
    arity: int = 4,
    *,
    field: float = 1.0,
    coupling: float | None = None,
    seed: int = 0,
) -> FactorGraph:
    """Random sets of bits whose sums must be even. With a `coupling`, an odd sum costs that much instead."""
    if coupling is not None:
        check_number("coupling", coupling)
    rng = checked_rng(seed, variables, 2, factors, arity)
    model = with_field(rng, variables, 2, field)
    table = parity_table(arity, math.inf if coupling is None else coupling)
    model.add_factors(_random_scopes(rng, variables, factors, arity), table, log=True)
    return model


def bayesian_network(
    variables: int = 30, parents: int = 2, *, states: int = 2, concentration: float = 1.0, seed: int = 0
) -> FactorGraph:
    """Each variable has `parents` random earlier ones, and Dirichlet rows: a low `concentration` makes them sharp."""
    check_count("variables", variables, 1)
    check_count("parents", parents, 0)
    check_positive("concentration", concentration)
    parents = min(parents, variables - 1)
    rng = checked_rng(seed, variables, states, variables, parents + 1)
    model = FactorGraph()
    children = model.add_variables(variables, states)
    for count, group in enumerate(np.split(children, np.arange(1, parents + 1))):
        scopes = np.column_stack([_distinct(rng, group, count), group])
        model.add_factors(scopes, rng.dirichlet([concentration] * states, (len(group), *[states] * count)))
    return model


def _distinct(rng: np.random.Generator, limits: Ints, count: int) -> Ints:
    """For each limit, a uniform set of `count` numbers below it, in rising order (Floyd's algorithm)."""
    chosen = np.empty((len(limits), count), np.int64)
    for column in range(count):
        top = limits - count + column
        draws = rng.integers(top + 1)
        chosen[:, column] = np.where((chosen[:, :column] == draws[:, None]).any(axis=1), top, draws)
    return np.sort(chosen)


def _random_scopes(rng: np.random.Generator, variables: int, factors: int, arity: int) -> Ints:
    if arity > variables:
        raise InputError(f"an arity of {arity} needs as many variables, not {variables}")
    return _distinct(rng, np.full(factors, variables), arity)


def parity_table(arity: int, cost: float) -> Floats:
    """Log values of 0 for an even sum of bits, and of -`cost` for an odd one."""
    return np.where((np.bitwise_count(np.arange(2**arity)) % 2).reshape([2] * arity), -cost, 0.0)
