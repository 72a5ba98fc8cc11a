"""Local search in runs of growing length: annealing, compound moves, and tabu search with weights."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from mapsolve.engines.neighbourhoods import cross
from mapsolve.kernels.local.moves import shapes_of, transpose_tables
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.recognition import with_nogoods
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Floats, Ints, Mask, starts_of
from mapsolve.support.randomness import SeededRandom

_SLICE, _FIRST_RUN, _LONGEST_RUN = 3e7, 3e5, 3e9  # Work.
_GROWTH = 1.2  # Of a run's length, over the one before.
_RUN_OVERHEAD, _FACTOR_WORK, _LAYOUT_WORK = 150_000, 60, 10  # Work in Python: per run, per factor, and once per entry.
_CROSSING_PART = 0.2  # Of an engine's work, at most.
_GENTLEST = 0.25  # The least price of a violation under single moves, as a share of the median spread.
_SMALLEST_CLAUSE = 8  # Entries. Pairs of binary variables are quicker as rows.


class Layout:
    """What the kernel `Moves` needs to know of a model: each variable's factors, by how their gains are kept."""

    def __init__(self, model: FlatModel) -> None:
        self.model = model = with_nogoods(model, _SMALLEST_CLAUSE)
        self.shapes, pairs, wide, clauses, compact = shapes_of(model)
        use_start, use_factor, _ = model.uses
        uses = [np.flatnonzero(shape[use_factor]) for shape in (pairs, wide, compact)]
        self.pair_uses, self.wide_uses, self.compact_uses = uses
        self.pair_start, self.wide_start, self.compact_start = (np.searchsorted(own, use_start) for own in uses)
        self._transpose(np.flatnonzero(pairs))
        self._watch(clauses)

    def _transpose(self, pairs: Ints) -> None:
        model = self.model
        user = np.full(len(model.table_start) - 1, -1)
        user[model.table_of[pairs]] = pairs
        self.transposed_start = starts_of(np.where(user >= 0, np.diff(model.table_start), 0))
        self.transposed = transpose_tables(model, user[user >= 0], self.transposed_start)

    def _watch(self, clauses: Mask) -> None:
        """For each state, the factor and the slot of each clause that lists it."""
        model = self.model
        slots = np.flatnonzero(np.repeat(clauses, model.arities))
        factors = np.searchsorted(model.scope_start, slots, side="right") - 1
        listed = model.values[model.table_start[model.table_of[factors]] + 1 + slots - model.scope_start[factors]]
        states = model.state_start[model.scope_vars[slots]] + listed.astype(np.int64)
        self.watch_start = starts_of(np.bincount(states, minlength=model.state_start[-1]))
        self.watched = np.column_stack([factors, slots])[np.argsort(states, kind="stable")].ravel()


class LocalSearch:
    """The three searches of one problem. Each draws a run's settings near those of its best run, or afresh."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._unpaid = _LAYOUT_WORK * problem.model.entry_count

    def _overhead(self) -> float:
        """The work of a run outside its kernel. The first one pays for the layout."""
        work, self._unpaid = self._unpaid + _RUN_OVERHEAD + _FACTOR_WORK * self.problem.model.factor_count, 0
        return work

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.problem.model)

    @cached_property
    def _spreads(self) -> Floats:
        """How much each factor that makes a difference can lose; one figure at least."""
        model = self._layout.model
        spreads = model.per_factor(model.ranges.greatest - model.ranges.least)
        return np.sort(spreads[spreads > 0]) if model.totals.spread > 0 else np.ones(1)

    def _most_at_stake(self) -> float:
        """What one variable's factors can lose in all."""
        model = self._layout.model
        spreads = np.repeat(model.spreads, model.arities)
        return float(np.bincount(model.scope_vars, spreads).max()) or 1.0

    def _floors(self, hard: float) -> Floats:
        """Values count as `hard` below their factor's least if they are forbidden, or too low for any better answer."""
        model, (least, greatest, _) = self._layout.model, self._layout.model.ranges
        margin = self.problem.model.ceiling - self.problem.value
        scale = 1 if model.weights is None else model.weights
        floors: Floats = np.maximum(least[model.table_of], greatest[model.table_of] - margin / scale) - hard / scale
        return floors

    def _runs(self, rng: SeededRandom) -> Iterator[tuple[Ints, float]]:
        """Each run's start and work. Short runs find a narrow best basin sooner, and long ones a wide one."""
        model = self.problem.model
        longest = max(_FIRST_RUN, 30.0 * model.states_before[-1])
        while True:
            states = self.problem.best_states()
            if states is None or rng.random() < 0.5:
                states = (rng.uniforms(model.variable_count) * model.sizes).astype(np.int64)
            yield states, longest * (1 if rng.random() < 0.6 else 30 ** -rng.random())
            longest = min(_LONGEST_RUN, _GROWTH * longest)

    def anneal(self, seed: int) -> Steps:
        from mapsolve.kernels.local.annealing import Annealing

        yield from self._cool(
            Annealing(self._layout, self.problem.limits.stop, seed),
            SeededRandom(seed),
            _GENTLEST * self._spreads[len(self._spreads) // 2],
        )

    def respond(self, seed: int) -> Steps:
        from mapsolve.kernels.local.responses import Responses

        yield from self._cool(
            Responses(self._layout, self.problem.limits.stop, seed), SeededRandom(seed + 1), self._most_at_stake()
        )

    def _cool(self, kernel: Any, rng: SeededRandom, least_hard: float) -> Steps:
        """Temperatures are drawn around what moves from a local optimum lose, so they suit any scale. The price of a
        violation rises after a run that ends in one, and falls after any other."""
        problem, hard = self.problem, max(least_hard, 2 * float(self._spreads[-1]))
        losses, favourite, record = np.zeros(1), 0.0, -math.inf
        total = crossing = 0.0
        for start, length in self._runs(rng):
            best, kernel.work = problem.states, self._overhead()
            kernel.begin(start, self._floors(hard), hard)
            kernel.quench()
            hottest = losses[int(len(losses) * rng.random() ** 2 * 0.8)] * 2 ** rng.uniform(-2, 1)
            if favourite and rng.random() < 0.6:
                hottest = favourite * 2 ** rng.uniform(-0.7, 0.7)
            temperatures = hottest * np.linspace(1, 0.1, 2 + int(length / _SLICE))
            for hot, cold in pairwise(temperatures):
                kernel.cool(hot, cold, length / (len(temperatures) - 1) if total else _FIRST_RUN)
                if cold > temperatures[-1]:
                    problem.offer(kernel.best())
                    work, kernel.work, total = kernel.work, 0, total + kernel.work
                    yield work
            kernel.quench()
            value = problem.model.score(states := kernel.best())
            problem.offer(states)
            hard = (
                min(hard * 2, 1e3 * self._spreads[-1] + least_hard)
                if value == -math.inf
                else max(hard / 1.3, least_hard)
            )
            if value > record and not np.array_equal(states, start):
                favourite, record = hottest, value
            found = np.sort(kernel.losses())
            found = found[found > 1e-9 * self._spreads[0]]
            losses = found if len(found) else self._spreads
            work, total = kernel.work, total + kernel.work
            if best is not None and crossing <= _CROSSING_PART * total and not np.array_equal(best, states):
                crossed, crossing_work = cross(problem.model, best, states, rng, problem.limits.stop)
                problem.offer(crossed)
                work, crossing = work + crossing_work, crossing + crossing_work
            yield work

    def weigh(self, seed: int) -> Steps:
        from mapsolve.kernels.local.weighting import Weighting

        problem, rng, layout = self.problem, SeededRandom(seed + 2), self._layout
        kernel = Weighting(layout, problem.limits.stop, seed)
        favourite, record = None, -math.inf
        for start, length in self._runs(rng):
            settings = np.array([rng.random() for _ in range(4)])
            if favourite is not None and rng.random() < 0.6:
                settings = (favourite + 0.3 * (settings - 0.5)).clip(0, 1)
            hard = float(self._spreads.mean()) * 100 ** (settings[0] - 0.8)
            tenure, soft_step = int(30 ** settings[1]), 30 ** (settings[2] - 1)
            memory = layout.model.variable_count * 100 ** (settings[3] - 0.3)
            kernel.work = self._overhead()
            kernel.begin(start, self._floors(hard), hard)
            for _ in range(slices := 1 + int(length / _SLICE)):
                kernel.walk(tenure, memory, soft_step, length / slices)
                problem.offer(states := kernel.best())
                work, kernel.work = kernel.work, 0
                yield work
            if (value := problem.model.score(states)) > record and not np.array_equal(states, start):
                favourite, record = settings, value
