"""Clauses for the factors with structure. Each function charges what its factor loses against its greatest value."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from mapsolve.model.flat import ALL_DIFFERENT, AUTOMATON, LINEAR, SPARSE
from mapsolve.model.kinds.all_different import IGNORED, TAKEN, AllDifferent
from mapsolve.model.kinds.automaton import Automaton
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.relaxation.cnf.formula import FALSE, TRUE, Formula
from mapsolve.relaxation.cnf.sums import Term, Totalizer, limit_by_adders
from mapsolve.support.arrays import Floats, Ints, starts_of

_MOST_PER_FACTOR = 100_000  # Clauses that are written one by one, which takes a slice's time.
_PER_ADDED_BIT = 14  # Clauses.

# From the formula, the factor's block, the literals of each variable's states, and the factor's greatest value.
# False if the factor is too large, in which case any clauses that were written still follow from it.
Encoder = Callable[[Formula, Floats, list[Ints], float], bool]


def _sizes(states: list[Ints]) -> Ints:
    return np.array([len(own) for own in states])


def _sparse(formula: Formula, block: Floats, states: list[Ints], top: float) -> bool:
    """Each row has a literal that implies its states. One of those is true, or the default is charged."""
    rows, values, default = Sparse.of(block, sizes := _sizes(states))
    numbers, has = rows + starts_of(sizes)[:-1], np.concatenate(states)
    start = len(sizes) * np.arange(np.count_nonzero(costly := values < top) + 1)
    numbers = numbers[(values > -np.inf) | (default > -np.inf)]
    chosen, unlisted = formula.new_literals(len(numbers)), formula.new_literal()
    formula.add_columns(np.repeat(-chosen, len(sizes)), has[numbers].ravel())
    formula.clauses.append((unlisted, *chosen.tolist()))
    if default == -np.inf:
        formula.add_implications(has, numbers.ravel(), np.repeat(chosen, len(sizes)))
    escapes = np.append(-has[rows[costly] + starts_of(sizes)[:-1]], -unlisted)
    costs = top - np.append(values[costly], default)
    formula.charge_clauses(np.append(start, len(escapes)), escapes, np.zeros(len(costs), np.int64), costs)
    return True


def _linear(formula: Formula, block: Floats, states: list[Ints], top: float) -> bool:
    """A lower limit is an upper one on what the states lack of their variables' greatest weights."""
    linear = Linear.of(block, sizes := _sizes(states))
    weights = np.split(linear.weights, starts_of(sizes)[1:-1])
    reach = sum(own.max() for own in weights)
    sides = (weights, linear.high), ([own.max() - own for own in weights], reach - linear.low)
    whole = True
    for side, most in sides:
        least = sum(own.min() for own in side)
        if most < reach:
            terms = [_term(formula, own - own.min(), has) for own, has in zip(side, states, strict=True)]
            # What is lost whatever the states are is part of `top`.
            whole &= _limit(formula, [term for term in terms if term], max(0, int(most - least)), linear.rate)
    return whole


def _term(formula: Formula, weights: Floats, has: Ints) -> Term:
    holders = defaultdict(list)
    for weight, literal in zip(weights.tolist(), has.tolist(), strict=True):
        holders[int(weight)].append(literal)
    if len(holders) == 2 and len(holders[0]) == 1:
        return {max(holders): -holders[0][0]}
    term, above = {}, list[int]()
    for weight in sorted(holders, reverse=True)[:-1]:
        term[weight] = formula.implied_by(holders[weight] + above)
        above = [term[weight]]
    return term


def _limit(formula: Formula, terms: list[Term], most: int, rate: float) -> bool:
    """Charge `rate` for each unit by which the sum exceeds `most`."""
    if (reach := sum(map(max, terms))) <= most:
        return True
    cap = most + 1 if rate == math.inf else reach
    if total := Totalizer.adding([Totalizer.term(term) for term in sorted(terms, key=max)], cap, _MOST_PER_FACTOR):
        levels = [most, *(level for level in total.sums if level > most)][: 2 if rate == math.inf else None]
        formula.charge([total.reaches(level, formula) for level in levels[1:]], np.diff(np.array(levels, float)) * rate)
        return True
    bits = sum((high - low).bit_count() for term in terms for low, high in itertools.pairwise([0, *sorted(term)]))
    if fits := rate == math.inf and _PER_ADDED_BIT * bits <= _MOST_PER_FACTOR:
        limit_by_adders(formula, terms, most)
    return fits


def _all_different(formula: Formula, block: Floats, states: list[Ints], top: float) -> bool:
    """A chain of literals says that an earlier variable has the value, and each later one that has it is charged."""
    labels, penalty, _ = AllDifferent.of(block, _sizes(states))
    has = np.concatenate(states)
    formula.charge(has[labels == TAKEN].tolist(), np.full(np.count_nonzero(labels == TAKEN), penalty))
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    later = np.flatnonzero(np.diff(labels[order]) == 0) + 1
    holders = has[order]
    seen = holders.copy()
    seen[later] = formula.new_literals(len(later))
    formula.add_columns(-holders[later], seen[later])
    formula.add_columns(-seen[later - 1], seen[later])
    clashes = np.column_stack([-seen[later - 1], -holders[later]])
    owners = np.repeat(np.arange(len(states)), _sizes(states))[order[later]]
    formula.charge_clauses(2 * np.arange(len(later) + 1), clashes.ravel(), owners, np.full(len(later), penalty))
    if penalty == math.inf and IGNORED not in labels and labels.max() + 1 <= len(states):
        formula.add_implications(np.full(labels.max() + 1, TRUE), labels[order], holders)
    return True


def _automaton(formula: Formula, block: Floats, states: list[Ints], top: float) -> bool:
    """A literal per node and position. A transition costs what it loses against the best way on from its node."""
    automaton = Automaton.of(block, _sizes(states))
    if sum(layer.size for layer in automaton.layers) > 20 * _MOST_PER_FACTOR:
        return False
    count = int(automaton.layers[-1][..., 0].max()) + 1
    ahead, following = np.zeros(count), np.full(count, TRUE)
    for layer, has in zip(automaton.layers[::-1], states[::-1], strict=True):
        targets = layer[..., 0].astype(np.int64)
        through = layer[..., 1] + ahead[targets]
        ahead, at = through.max(axis=1), formula.new_literals(len(layer))
        nodes, read = np.nonzero(through > -np.inf)
        formula.add_columns(-at[nodes], -has[read], following[targets[nodes, read]])
        formula.add_implications(at, nodes, has[read])
        formula.add_implications(at, nodes, following[targets[nodes, read]])
        formula.add_implications(has, read, at[nodes])
        formula.add_implications(np.where(following == TRUE, FALSE, following), targets[nodes, read], at[nodes])
        nodes, read = np.nonzero(through < ahead[:, None])
        escapes, costs = np.column_stack([-at[nodes], -has[read]]).ravel(), ahead[nodes] - through[nodes, read]
        formula.charge_clauses(2 * np.arange(len(nodes) + 1), escapes, np.zeros_like(nodes), costs)
        following = at
    formula.add_columns(np.where(np.arange(len(following)) == automaton.start, following, -following))
    return True


ENCODERS: dict[int, Encoder] = {SPARSE: _sparse, LINEAR: _linear, ALL_DIFFERENT: _all_different, AUTOMATON: _automaton}
