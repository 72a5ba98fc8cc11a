"""Seeded random models, and brute force that shares no code with the solver."""

import itertools
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mapsolve

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the public corpus is not beside the checkout")


class Case:
    """A model, kept both as plain lists and as a `FactorGraph`."""

    def __init__(self, sizes, factors, evidence=None):
        self.sizes, self.factors, self.evidence = list(sizes), factors, evidence or {}
        self.model = mapsolve.FactorGraph()
        for variable, size in enumerate(self.sizes):
            self.model.add_variable(variable, size)
        for scope, table in factors:
            self.model.add_factor(scope, table, log=True)

    def joint(self):
        """The log value of every assignment; -inf where it contradicts the evidence."""
        grid = np.indices(self.sizes, sparse=True)
        total = np.zeros(self.sizes)
        for scope, table in self.factors:
            total = total + np.asarray(table, float)[tuple(grid[variable] for variable in scope)]
        for variable, state in self.evidence.items():
            total = np.where(grid[variable] == state, total, -np.inf)
        return total

    def optimum(self):
        return float(self.joint().max())

    def assert_solved(self, result):
        joint = self.joint()
        best = joint.max()
        if best == -np.inf:
            assert result.status == "infeasible"
            assert result.states is None
            return
        assert result.status == "optimal"
        assert joint[tuple(result.states)] == pytest.approx(best, rel=1e-9, abs=1e-6)
        assert result.log_value == pytest.approx(joint[tuple(result.states)], rel=1e-12, abs=1e-12)
        assert result.upper_bound >= best - 1e-12 * max(1, abs(best))


def random_case(seed, variables=7, states=3, arity=3, density=2.0):
    """Unsorted scopes, one-state variables and empty scopes; by the seed also ties, zeros and evidence."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(max(1, variables // 2), variables + 1))
    sizes = np.where(rng.random(count) < 0.1, 1, rng.integers(2, states + 1, count)).tolist()
    zeros, ties = rng.choice([0, 0, 0.1, 0.3]), rng.random() < 0.4
    factors = []
    for _ in range(int(rng.integers(count, density * count + 2))):
        length = 0 if rng.random() < 0.03 else min(count, int(rng.integers(1, arity + 1)))
        scope = rng.permutation(count)[:length].tolist()
        shape = [sizes[variable] for variable in scope]
        table = rng.integers(-2, 2, shape).astype(float) if ties else rng.normal(size=shape)
        factors.append((scope, np.where(rng.random(shape) < zeros / max(1, 3 - length), -np.inf, table)))
    observed = rng.permutation(count)[: rng.choice([0, 0, 1, 2])].tolist()
    return Case(sizes, factors, {variable: int(rng.integers(sizes[variable])) for variable in observed})


def grid_case(seed, rows, columns, states=2, coupling=1.0):
    """An open grid with random unary and pairwise tables."""
    rng = np.random.default_rng(seed)
    factors = [([variable], rng.normal(size=states)) for variable in range(rows * columns)]
    for row, column in itertools.product(range(rows), range(columns)):
        here = row * columns + column
        neighbours = [here + 1] * (column + 1 < columns) + [here + columns] * (row + 1 < rows)
        factors += [([here, other], coupling * rng.normal(size=(states, states))) for other in neighbours]
    return Case([states] * (rows * columns), factors)


def hard_model():
    """Dense and frustrated: good assignments come at once, and a proof is out of reach."""
    model = mapsolve.FactorGraph()
    model.add_variables(100, 4)
    pairs = np.column_stack(np.triu_indices(100, 1))
    model.add_factors(pairs, np.random.default_rng(0).normal(size=(len(pairs), 4, 4)), log=True)
    return model


def complete_case(seed, states, count=6):
    """A random table on every pair of variables, which leaves the local relaxation loose."""
    rng = np.random.default_rng(seed)
    pairs = itertools.combinations(range(count), 2)
    return Case([states] * count, [(list(scope), rng.normal(size=(states, states))) for scope in pairs])


def mixed_case(seed):
    """Frustrated large costs, in one level, in several or at random, on top of small whole or real ones."""
    rng = np.random.default_rng(seed)
    large = [
        lambda shape: 10**15 * rng.integers(2, size=shape),
        lambda shape: rng.choice([0, 10**7, 3 * 10**14], size=shape),
        lambda shape: rng.integers(2**49, size=shape),
        lambda shape: rng.choice([2**49 + 12345, 2**48 + 777], size=shape),
        lambda shape: rng.choice([0, 1e20, np.pi * 1e19], size=shape),
        lambda shape: rng.choice([-1e15, 1e15], size=shape),
    ][seed % 6]
    factors = []
    for index in range(20):
        scope = rng.permutation(7)[: rng.integers(1, 4)].tolist()
        shape = [2] * len(scope)
        small = rng.random(shape) if seed % 5 == 0 else rng.integers(3, size=shape)
        costs = large(shape) + small * (seed % 2) if index < 8 else small
        factors.append((scope, np.where(rng.random(shape) < 0.02, -np.inf, -1.0 * costs)))
    return Case([2] * 7, factors)


def exact_joint(case):
    """The log value of every assignment as a `Fraction`, or -inf."""
    values = np.empty(case.sizes, object)
    for states in np.ndindex(*case.sizes):
        entries = [np.asarray(table)[tuple(states[v] for v in scope)] for scope, table in case.factors]
        values[states] = -np.inf if -np.inf in entries else sum(map(Fraction, entries))
    return values
