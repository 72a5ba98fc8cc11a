"""Multipliers for a program's rows from the solver's own dual methods, which are quick but not exact."""

from __future__ import annotations

import math
from itertools import islice, product

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.cuts import CutRounds
from mapsolve.kernels.base import Stop
from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.program import Program
from mapsolve.relaxation.spins import spin_form
from mapsolve.relaxation.splits import SplitGraph
from mapsolve.runtime.problem import Limits, Problem
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

_FORBIDDEN = 100.0  # What a forbidden entry loses in the ascent, in the greatest finite losses.
_LEAST_GAIN = 1e-6  # Per sweep, as a share of all that the ascent has gained.
_MOST_BATCHES = 12  # Of sweeps. Where the relaxation is loose the ascent creeps, and the simplex method is quicker.
_SETTLED = 1e-13  # The share of the gain so far within which a round of cuts leaves a program that is solved.
_MOST_CUT_ROUNDS = 60  # Tight grids need about 25.
_LEAST_WEIGHT = 1e-3  # Less than this may be all that a first-order method has left of a state.
_SPINS = np.array([1.0, -1.0])


class _Unpruned(Problem):
    """Nothing is too poor to matter, so no state dies and all shifts stay finite."""

    slack, cutoff = 0.0, -math.inf


def _as_model(program: Program) -> FlatModel:
    """A table per factor with the program's losses, capped so that none drowns the others."""
    cap = program.modest_cap
    model, losses = program.model, np.minimum(program.loss, cap)
    table_start = starts_of(np.diff(model.table_start)[model.table_of])
    if table_start[-1] == len(losses):
        values = np.negative(losses, out=losses)
    else:
        values = np.full(table_start[-1], -min(cap, _FORBIDDEN * max(program.unit, losses.max())))
        values[np.repeat(table_start[:-1], program.lengths) + program.column_entry] = -losses
    return FlatModel(
        model.sizes, model.scope_start, model.scope_vars, np.arange(model.factor_count), table_start, values
    )


def ascend(program: Program, stop: Stop) -> tuple[Floats, Ints | None, float]:
    """Multipliers of all the pairs' rows, an assignment, and about how much more that loses than they prove.

    Each node's belief is shared equally among its factors. Pairs that the solver's dual does not have get 0, and so do
    all if it has separators that the program lacks.
    """
    problem = _Unpruned(_as_model(program), Limits(stop=stop))
    ascent, model = DualAscent(problem), problem.model
    for _ in islice(ascent.climb(_LEAST_GAIN), _MOST_BATCHES):
        pass
    dual, all_multipliers = ascent.dual, np.zeros(program.pair_start[-1])
    node_count = len(dual.node_start) - 1
    shared = np.flatnonzero(program.pair_separator < node_count * (node_count < len(program.regions.separator_start)))
    nodes, spokes = program.pair_separator[shared], program.pair_factors[shared, 0]
    sizes = np.diff(program.pair_start)[shared]
    states = gather_runs(dual.node_start, nodes)[1]
    multipliers = dual.state[states] / np.repeat(1 + np.bincount(nodes)[nodes], sizes)
    # A unary factor has no link in the dual: its whole table lies in its node.
    unary, keys = model.arities[spokes] == 1, dual.link_factor * node_count + dual.link_node
    order = np.argsort(keys)
    links = order[np.searchsorted(keys[order], (spokes * node_count + nodes)[~unary])]
    within, in_unary = states - np.repeat(dual.node_start[nodes], sizes), np.repeat(unary, sizes)
    multipliers[in_unary] -= model.values[gather_runs(model.table_start, spokes[unary])[1]]
    multipliers[~in_unary] += dual.state[np.repeat(dual.shift_start[links], sizes[~unary]) + within[~in_unary]]
    all_multipliers[: len(multipliers)] = multipliers
    return all_multipliers, problem.states, problem.bound - problem.value


class SpinCuts:
    """The cycle relaxation of a program by the first-order method of `CutProgram`.

    `cuts` are the cycles that it ends with, `multipliers` theirs, and `bound` holds for the program's model.
    """

    @staticmethod
    def suits(program: Program) -> bool:
        model = program.model
        is_simple = len(program.regions.separator_vars) == model.variable_count and not model.ranges.has_zeros
        return is_simple and model.counts.largest_size == model.counts.largest_arity == 2

    def __init__(self, graph: SplitGraph, stop: Stop) -> None:
        self._program, model = graph.program, graph.program.model
        self._spins = spins = CutProgram(spin_form(model), stop)
        rounds = CutRounds(spins)
        self.bound = first = reached = spins.bound()
        for _ in range(_MOST_CUT_ROUNDS):
            rounds.advance()
            before, reached = reached, spins.bound()
            self.bound = min(self.bound, reached)
            if stop.raised or abs(before - reached) <= _SETTLED * (first - reached):
                break
        # The triangles through the hub are the local relaxation, which the program has already.
        through_hub = np.maximum.reduceat(spins.cycles.edges, spins.cycles.start[:-1]) >= len(spins.form.edges)
        self._triangles, own = np.flatnonzero(through_hub), np.flatnonzero(~through_hub & (spins.multipliers > 0))
        cycles, keys = spins.cycles.select(own), np.array([model.variable_count, 1])
        ends = np.sort(spins.form.edges[cycles.edges])
        self.cuts = graph.cuts(cycles, np.searchsorted(graph.pairs @ keys, ends @ keys), model.state_start[ends] + 1)
        self.multipliers: Floats = -2 * spins.multipliers[own]

    @property
    def live(self) -> Mask:
        """The states of a rounded assignment, and those with weight."""
        live = np.outer(self._spins.spins, _SPINS) > _LEAST_WEIGHT - 1
        live[np.arange(len(live)), self._spins.round()] = True
        return live.ravel()

    def of_pairs(self, losses: Floats) -> Floats:
        """Multipliers of all the pairs' rows, given the columns' `losses` under those of the cuts.

        They leave each edge with the fields that its triangles took from its ends, and share out the rest.
        """
        program, model, spins = self._program, self._program.model, self._spins
        edges, units = np.flatnonzero(model.arities == 2), np.flatnonzero(model.arities == 1)
        slots, fields, taken = model.scope_start[edges, None] + np.arange(2), *np.zeros((2, len(model.scope_vars)))
        spins_of_entries = np.array(list(product(_SPINS, repeat=2)))
        fields[slots] = losses[program.column_start[edges, None] + np.arange(4)] @ spins_of_entries / -4
        fields[model.scope_start[units]] = losses[program.column_start[units, None] + np.arange(2)] @ _SPINS / -2
        triangles = spins.cycles.select(self._triangles)
        pushes = spins.multipliers[self._triangles, None] * triangles.signs.reshape(-1, 3)[:, 1:]
        np.add.at(taken, slots[triangles.edges[::3]], pushes)
        rest = np.bincount(model.scope_vars, fields - taken) / np.bincount(model.scope_vars)
        first = model.scope_start[program.pair_factors[:, 0]]
        own = first + (model.scope_vars[first] != program.pair_separator)
        return np.outer((taken - fields)[own] + rest[program.pair_separator], _SPINS).ravel()
