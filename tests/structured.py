"""Seeded random models with factors of every kind, each beside its table, worked out from the definition alone."""

import itertools
import math

import numpy as np
from oracle import Case

import mapsolve


def _penalty(rng, soft):
    return float(rng.choice([0.5, 1, 3, rng.random()])) if soft else None


def _charged(violation, penalty):
    return 0.0 if violation <= 1e-12 else -math.inf if penalty is None else -penalty * violation


def _ends(rng, least, most):
    low, high = sorted(round(float(end), 1) if least % 1 else round(end) for end in rng.uniform(least, most, 2))
    return [(low, None), (None, high), (low, high)][rng.integers(3)]


def _outside(total, low, high):
    return max(0, 0 if low is None else low - total, 0 if high is None else total - high)


def clause(rng, model, scope, sizes, soft):
    penalty = _penalty(rng, soft)
    counts = [size - 1 if rng.random() < 0.8 else 1 for size in sizes]
    holds = [rng.permutation(size)[:count].tolist() for size, count in zip(sizes, counts, strict=True)]
    model.add_clause(dict(zip(scope, holds, strict=True)), penalty=penalty)
    return lambda states: _charged(not any(map(list.__contains__, holds, states)), penalty)


def linear(rng, model, scope, sizes, soft):
    penalty, unit = _penalty(rng, soft), rng.choice([1, 1, 0.1, math.pi])
    weights = [np.round(unit * rng.integers(-2, 6, size), 1 if unit < 2 else 17) for size in sizes]
    low, high = _ends(rng, sum(map(min, weights)), sum(map(max, weights)))
    model.add_linear(dict(zip(scope, weights, strict=True)), at_least=low, at_most=high, penalty=penalty)
    return lambda states: _charged(_outside(sum(map(np.take, weights, states)), low, high), penalty)


def count(rng, model, scope, sizes, soft):
    penalty, (low, high) = _penalty(rng, soft), _ends(rng, 0, len(scope))
    counted = [int(rng.integers(size)) for size in sizes]
    model.add_count(scope, dict(zip(scope, counted, strict=True)), at_least=low, at_most=high, penalty=penalty)
    return lambda states: _charged(_outside(sum(map(int.__eq__, states, counted)), low, high), penalty)


def all_different(rng, model, scope, sizes, soft):
    penalty, ignore = _penalty(rng, soft), 0 if rng.random() < 0.3 or len(scope) > max(sizes) else None
    model.add_all_different(scope, penalty=penalty, ignore=ignore)

    def value(states):
        counted = [state for state in states if state != ignore]
        return _charged(len(counted) - len(set(counted)), penalty)

    return value


def automaton(rng, model, scope, sizes, soft):
    arcs = [(a, state, int(rng.integers(3))) for a in range(3) for state in range(max(sizes))] * 2
    arcs = [(a, state, int(rng.integers(3))) for a, state, _ in arcs[: len(arcs) // int(rng.integers(1, 3))]]
    arcs = [(*arc, float(rng.normal()) if soft else 0.0) for arc in arcs if arc[1] == 0 or rng.random() < 0.8]
    accept = rng.permutation(3)[:2].tolist()
    model.add_automaton(scope, [arc if soft else arc[:3] for arc in arcs], 0, accept)

    def value(states):
        paths = [(0, 0.0)]
        for read in states:
            paths = [(b, total + v) for node, total in paths for a, state, b, v in arcs if (a, state) == (node, read)]
        return max((total for node, total in paths if node in accept), default=-math.inf)

    return value


def sparse(rng, model, scope, sizes, soft):
    default = float(rng.normal()) if soft else rng.choice([-math.inf, 0])
    rows = list(dict.fromkeys(map(tuple, rng.integers(sizes, size=(rng.integers(1, 40), len(sizes))).tolist())))
    values = np.where(rng.random(len(rows)) < (0.1 if soft else 0.4), -np.inf, rng.normal(size=len(rows)))
    model.add_sparse_factor(scope, rows, values, default, log=True)
    return lambda states: dict(zip(rows, values, strict=True)).get(states, default)


def noisy_max(rng, model, scope, sizes, soft):
    def distributions(count):
        chances = rng.random((count, sizes[-1])) * (soft | (rng.random((count, sizes[-1])) < 0.6))
        chances[:, 0] += chances.sum(axis=1) == 0
        return chances / chances.sum(axis=1, keepdims=True)

    if set(sizes) == {2}:
        strengths, leak = rng.choice([0.1, 0.5, 0.99, 1], len(scope) - 1), 0.01 * soft
        model.add_noisy_or(scope[-1], scope[:-1], strengths, leak)
        effects, leak = [[[1, 0], [1 - strength, strength]] for strength in strengths], [1 - leak, leak]
    else:
        effects, leak = list(map(distributions, sizes[:-1])), distributions(1)[0]
        model.add_noisy_max(scope[-1], scope[:-1], effects, leak)

    def value(states):
        highest = np.array(leak, float)
        for table, state in zip(effects, states, strict=False):
            draws = np.maximum.outer(range(len(highest)), range(len(highest)))
            highest = np.bincount(draws.ravel(), np.outer(highest, table[state]).ravel())
        return math.log(highest[states[-1]]) if highest[states[-1]] else -math.inf

    return value


KINDS = {kind.__name__: kind for kind in (clause, linear, count, all_different, automaton, sparse, noisy_max)}


def structured_case(seed, kinds=tuple(KINDS), soft=None, variables=7, states=4, widest=5):
    """A `Case` whose model has a few factors of these kinds, a block of weighted tables, and perhaps evidence."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, rng.choice([2, states]) + 1, variables).tolist()
    model, factors, ties = mapsolve.FactorGraph(), [], rng.random() < 0.4
    for variable, size in enumerate(sizes):
        model.add_variable(variable, size)
    for scope in [[v] for v in range(variables)] + [rng.permutation(variables)[:2].tolist() for _ in range(seed % 5)]:
        table = rng.normal(size=[sizes[v] for v in scope]).round(0 if ties else 17)
        model.add_factor(scope, table, log=True)
        factors.append((scope, table))
    if len(alike := np.flatnonzero(np.array(sizes) == sizes[0])) > 2 and seed % 3 == 0:
        edges, table = np.column_stack([alike[:-1], alike[1:]]), rng.integers(-2, 3, (sizes[0], sizes[0]))
        model.add_factors(edges, table, log=True, weights=(weights := rng.integers(-1, 4, len(edges)) / 2))
        factors += [(edge, weight * table) for edge, weight in zip(edges.tolist(), weights, strict=True)]
    for _ in range(rng.integers(1, 4)):
        scope = rng.permutation(variables)[: rng.integers(2, widest + 1)].tolist()
        shape = [sizes[variable] for variable in scope]
        value = KINDS[rng.choice(kinds)](rng, model, scope, shape, rng.random() < 0.5 if soft is None else soft)
        factors.append((scope, np.reshape([value(states) for states in itertools.product(*map(range, shape))], shape)))
    observed = rng.permutation(variables)[: rng.choice([0, 0, 1, 2])].tolist()
    case = Case(sizes, factors, {variable: int(rng.integers(sizes[variable])) for variable in observed})
    case.model = model
    return case
