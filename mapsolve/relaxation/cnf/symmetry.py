"""Breaking symmetry: of the assignments that differ only by names, as of colours or machines, one is enough."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.flat import ALL_DIFFERENT, LINEAR, NOGOOD, FlatModel
from mapsolve.model.kinds.all_different import TAKEN, AllDifferent
from mapsolve.model.kinds.linear import Linear
from mapsolve.relaxation.cnf.formula import TRUE, Formula
from mapsolve.relaxation.nogoods import as_nogoods
from mapsolve.structure.automorphisms import Hypergraph, SymmetrySearch
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of

MOST_ITEMS = 1_000_000  # Of nogoods. One round of refinement is then a slice.
_TIGHTLY_ORDERED = 30  # Variables.
_MOST_COMPARED = 100  # States per symmetry. Later ones matter only once all those before are equal.
_PER_ITEM, _PER_FACTOR = 100, 30_000  # Work.


def _as_hypergraph(model: FlatModel, stop: Stop | None) -> Hypergraph:
    """A vertex per state, such that a symmetry changes no value. Factors that get no edges pin their states."""
    _, unary, nogoods, left_out = as_nogoods(model, most_items=MOST_ITEMS, stop=stop)
    lengths, items = [model.sizes, nogoods.lengths], [np.arange(len(unary))]
    items.append(model.state_start[nogoods.variables] + nogoods.first)
    weights: list[Floats] = [np.ones(len(unary) + len(nogoods.variables))]
    marks = [np.zeros((model.variable_count + len(nogoods.costs), 4))]  # An edge's kind, and its parameters.
    marks[0][model.variable_count :, 0], marks[0][model.variable_count :, 1] = NOGOOD, nogoods.costs
    for factor in left_out.tolist():
        states, kind = gather_runs(model.state_start, scope := model.scope(factor))[1], model.factor_kinds[factor]
        if kind == LINEAR:
            linear = Linear.of(model.entries(factor), model.sizes[scope])
            lengths.append(np.array([len(states)]))
            items.append(states)
            weights.append(linear.weights)
            marks.append(np.array([[kind, linear.low, linear.high, linear.rate]]))
            continue
        if kind == ALL_DIFFERENT:
            labels, penalty, _ = AllDifferent.of(model.entries(factor), model.sizes[scope])
            lengths.append(counts := np.bincount(labels[labels >= 0]))
            items.append(states[np.argsort(labels)[len(labels) - counts.sum() :]])
            weights.append(np.ones(counts.sum()))
            marks.append(np.tile([kind, penalty, 0, 0], (len(counts), 1)))
            states = states[labels == TAKEN]
        unary[states] = -1 - states
    joined = np.concatenate
    return Hypergraph(unary, joined(marks, dtype=float), starts_of(joined(lengths)), joined(items), joined(weights))


def _state_order(model: FlatModel) -> Ints:
    """First come variables that share the most factors with those before them, so a colouring begins on a clique.
    The others follow by their numbers of factors, as helper variables have few and say little.

    Of two states the first is left out, as it follows from the second.
    """
    start, factors, _ = model.uses
    ties, ranks = np.diff(start) / (start[-1] + 1), np.full(model.variable_count, _TIGHTLY_ORDERED)
    for rank in range(min(_TIGHTLY_ORDERED, model.variable_count) if model.counts.largest_size > 2 else 0):
        variable = ties.argmax()
        _, slots = gather_runs(model.scope_start, factors[start[variable] : start[variable + 1]])
        np.add.at(ties, model.scope_vars[slots], 1)
        ties[variable], ranks[variable] = -np.inf, rank
    state_start, states = gather_runs(model.state_start, variables := np.lexsort((-np.diff(start), ranks)))
    return np.delete(states, state_start[:-1][model.sizes[variables] == 2])


def _require_leader(formula: Formula, has: Ints, order: Ints, images: Ints) -> None:
    """At the first state where an assignment differs from its image, it must be the one that has it."""
    equal_so_far, swapped = TRUE, set()
    for state in order[images[order] != order][:_MOST_COMPARED].tolist():
        if state not in swapped:
            own, other, equal = int(has[state]), int(has[images[state]]), formula.new_literal()
            formula.clauses += [(-equal_so_far, *ends) for ends in ((own, -other), (own, equal), (-other, equal))]
            equal_so_far = equal
            if images[images[state]] == state:
                swapped.add(int(images[state]))


def break_symmetry(model: FlatModel, formula: Formula, has: Ints, stop: Stop | None = None) -> Iterator[float]:
    """Add clauses for each symmetry as it is found, and yield the work. `has` holds each state's literal.

    Of assignments that are images of each other, the greatest in one order of the states satisfies them all
    (Crawford, Ginsberg, Luks and Roy, KR 1996).
    """
    search, order = SymmetrySearch(graph := _as_hypergraph(model, stop)), _state_order(model)
    yield _PER_ITEM * len(graph.items) + _PER_FACTOR * int(np.count_nonzero(model.factor_kinds > NOGOOD))
    for work in search.run(order):
        while search.found:
            _require_leader(formula, has, order, search.found.pop())
        yield work
