"""Ascent on a pairwise model from the shifts of an earlier solve."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.neighbourhoods import cross
from mapsolve.kernels.dual.ripple import Ripple
from mapsolve.kernels.presolve.pruning import Pruning
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.presolve.roof import fits_network
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Reduced, Steps
from mapsolve.strategy.again.whole import Whole, pair_names, places_among
from mapsolve.strategy.loose_core import solve_core
from mapsolve.strategy.refinement import solve_alone
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of
from mapsolve.support.randomness import SeededRandom

_WORK_PER_SLOT = 100  # Of rounding and crossing, per variable of a scope.


class Shifts(NamedTuple):
    """For each named link, a run of finite `values`. Any such values give a valid bound on any tables."""

    links: Ints
    start: Ints
    values: Floats


class KeptShifts:
    """Nothing is pruned until `state` has been taken, as the next change may need any state of any variable."""

    def __init__(self, whole: Whole, earlier: Shifts | None) -> None:
        self.whole, model = whole, whole.model
        self._ascent = DualAscent(whole)
        dual = self._ascent.dual
        partners = np.add.reduceat(model.scope_vars, model.scope_start[:-1])[dual.link_factor] - dual.link_node
        links, sizes = pair_names(model, dual.link_node, partners), model.sizes[dual.link_node]
        start = starts_of(sizes)
        self._slots = np.repeat(dual.shift_start - start[:-1], sizes) + np.arange(start[-1])
        places = places_among(earlier.links, links) if earlier else None
        self._warm = places is not None
        self._first = Shifts(links, start, np.zeros(start[-1]))
        if earlier and places is not None:
            self._first = Shifts(links, start, earlier.values[gather_runs(earlier.start, places)[1]])
        dual.state[self._slots] = self._first.values
        live = fixing(model, whole.held, whole.held_states)
        # The states that zeros rule out have no shifts of any use, so they must be dead from the start.
        if model.ranges.has_zeros and not Pruning(model, live, whole.limits.stop).run(0, 0):
            whole.tighten(-math.inf)
        dual.state[: len(live)][~live] = -math.inf
        self._ascent.measure()

    @staticmethod
    def suits(model: FlatModel) -> bool:
        return fits_network(model)

    def relax(self) -> Steps:
        tuning = self.whole.tuning
        for count in () if self._warm else tuning.first_sweeps:
            yield self._sweep(count, tuning.first_momentum)
        if not self._warm or self.whole.states is None:
            yield self._sweep(tuning.settling_sweeps, 0)
        yield from self._ripple()

    def _sweep(self, count: int, momentum: float) -> float:
        """Returns the work."""
        ascent = self._ascent
        ascent.kernel.work = 0
        ascent.kernel.sweep(count, momentum, min(ascent.margin, self.whole.model.totals.spread))
        self.whole.offer(ascent.round())
        ascent.measure()
        return float(ascent.kernel.work)

    def _ripple(self) -> Steps:
        """Ascend from the variables at which the best assignment falls short of the bound, until that stalls."""
        whole, ascent, tuning = self.whole, self._ascent, self.whole.tuning
        ripple, rng = Ripple(ascent.dual, whole.limits.stop), SeededRandom(whole.limits.seed)
        bound, last_gap = ascent.bound, math.inf
        while not whole.finished and whole.states is not None and 0 < bound - whole.cutoff < last_gap:
            last_gap, ripple.work = tuning.ripple_progress * (bound - whole.cutoff), 0
            losses = self._losses(whole.states)
            least_loss = tuning.ripple_loss * losses.max()
            seeds = np.flatnonzero(losses > least_loss)
            bound -= ripple.spread(seeds, least_loss, tuning.ripple_work * whole.model.entry_count)
            if bound > whole.cutoff:
                whole.offer(cross(whole.model, whole.states, ascent.round(), rng, whole.limits.stop)[0])
            yield ripple.work + _WORK_PER_SLOT * len(whole.model.scope_vars)

    def _losses(self, states: Ints) -> Floats:
        """For each variable, how far its belief and its factors lie below their maxima at this assignment."""
        dual, model = self._ascent.dual, self.whole.model
        shifts = np.bincount(
            dual.link_factor, dual.state[dual.shift_start + states[dual.link_node]], model.factor_count
        )
        tops = dual.state[dual.block_start[:-1]]
        below_tops = tops - model.selected(states) - shifts
        around = np.bincount(dual.link_node, below_tops[dual.link_factor], model.variable_count)
        losses: Floats = around - dual.state[model.state_start[:-1] + states]
        return losses

    def state(self) -> Shifts:
        """States that the evidence or the zeros rule out keep the shifts that they came with."""
        values = self._ascent.dual.state[self._slots]
        return self._first._replace(values=np.where(np.isfinite(values), values, self._first.values))

    def close_gap(self) -> Steps:
        """Prune, and solve what is left. If that is much, try its loose core first."""
        whole, ascent = self.whole, self._ascent
        ascent.measure()
        ascent.prune()
        if whole.finished:
            return
        if ascent.live_share > whole.tuning.small_remainder and ascent.can_shift_tables and whole.states is not None:
            yield from solve_core(ascent.shifted(), whole.states, solve_alone)
        if not whole.finished:
            live = ascent.dual.state[: whole.model.state_start[-1]] > -math.inf
            yield from solve_alone(in_whole_steps(Reduced(whole, Restriction(whole.model, live), ascent.discarded)))
