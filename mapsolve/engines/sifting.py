"""A large relaxation solved exactly by sifting (Bixby and others 1992), from the multipliers of an ascent.

After the ascent nearly every factor has one column without loss, and these agree. So the simplex method gets only the
states that lose least, and has work only where the relaxation is loose. Its multipliers then price all other columns,
and the states of those that could help join, until its point loses no more than multipliers prove for the whole.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mapsolve.elimination.buckets import StoppedError, poll
from mapsolve.engines.lp import BYTES_PER_COLUMN
from mapsolve.engines.program_ascent import SpinCuts, ascend
from mapsolve.engines.simplex import Simplex, WarmSimplex
from mapsolve.model.precision import ALLOWANCE, ROUNDING
from mapsolve.relaxation.program import Program, Solution
from mapsolve.relaxation.splits import Cuts, SplitGraph, stacked
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs

# What a point may lose above the bound: in the program's units, as HiGHS's own tolerance does, and for rounding.
_TOLERANCE, _RELATIVE_TOLERANCE = 1e-9, 8 * ROUNDING
_FIRST_REACH = 10  # The first states are those that lose less than this many times the ascent's gap per variable.
# A round adds the states of so many columns that could help, and so many more for each factor that has any. With a
# few dozen, side-chain models take five times as many rounds.
_HELPFUL, _HELPFUL_PER_FACTOR = 2000, 4
# Round r also adds r times this share of further states. With many ties, a few would else join in each of many rounds.
_GROWTH = 0.01
_MOSTLY_LOOSE = 0.9  # With this share of a program of clusters in the part, the first-order route is the quicker.


class Prices(NamedTuple):
    """Multipliers of all the pairs' rows and of the first cuts, and the `loss` that they prove. Under them each factor
    loses `least` at least, and each column `excess` more."""

    pairs: Floats
    cuts: Floats
    least: Floats
    excess: Floats
    loss: float


class Sifting:
    """Solves a program without side rows. `least_loss` and `overlapping` are as in `Simplex`."""

    def __init__(self, program: Program, limits: Limits, overlapping: bool) -> None:
        self.program, self.limits, self._overlapping = program, limits, overlapping
        self.cuts: list[Cuts] = []
        self.least_loss = 0.0
        self._part: _Part | None = None
        self._rounds = 0
        none = np.zeros(program.model.factor_count)
        self._best = Prices(np.zeros(program.pair_start[-1]), none[:0], none, program.loss, 0.0)

    def solve(self, *, cycles: bool = False) -> Solution | None:
        """The optimal vertex, or None if there is no point. With `cycles`, cut until no inequality is violated."""
        program, stop = self.program, self.limits.stop
        part = self._part = self._part or self._start()
        if self._overlapping and len(part.columns) > _MOSTLY_LOOSE * len(program.loss):
            return self._solve_whole()
        values = self._optimise(part)
        graph = SplitGraph(program, stop) if cycles else None
        is_loose = values is not None and len(program.fractional(values)) > 0
        if graph and is_loose and not self.cuts and SpinCuts.suits(program):
            part = self._part = self._start_with_cuts(graph)
            values = self._optimise(part)
        while values is not None:
            cuts, grew = graph and graph.violated(values), self._grow(part, values)
            poll(stop)
            if cuts:
                self.cuts.append(cuts)
                part.add_cuts(cuts)
            elif not grew:
                return self._solution(values)
            values = self._optimise(part)
        return None

    def _solve_whole(self) -> Solution | None:
        whole = Simplex(self.program, self.limits, overlapping=True)
        try:
            return whole.solve()
        finally:
            self.least_loss = max(self.least_loss, whole.least_loss)

    def _start(self) -> _Part:
        """The states of an assignment, and up to as many others that lose little after an ascent."""
        model = self.program.model
        pairs, states, gap = ascend(self.program, self.limits.stop)
        prices, live = self._price(pairs, np.empty(0)), np.zeros(model.state_start[-1], bool)
        poll(self.limits.stop)
        assert states is not None
        live[model.state_start[:-1] + states] = True
        live[self._cheapest_states(prices, live, len(states), _FIRST_REACH * gap / len(states))] = True
        return _Part(self.program, prices, [], live, self.limits)

    def _start_with_cuts(self, graph: SplitGraph) -> _Part:
        """Alone, the simplex method takes minutes over the cuts that a large frustrated grid needs."""
        found = SpinCuts(graph, self.limits.stop)
        self.least_loss = max(self.least_loss, self.program.given.ceiling - found.bound)
        poll(self.limits.stop)
        self.cuts += [found.cuts] if len(found.multipliers) else []
        pairs = found.of_pairs(self.program.loss - found.multipliers @ found.cuts.rows)
        return _Part(self.program, self._price(pairs, found.multipliers), self.cuts, found.live, self.limits)

    def _cheapest_states(self, prices: Prices, live: Mask, count: int, below: float = math.inf) -> Ints:
        return _cheapest(np.where(live, np.inf, self.program.pricing.losses_of_states(prices.excess)), count, below)

    def _optimise(self, part: _Part) -> Floats | None:
        """The part's optimum. While it has no point it grows, so None means that the whole has none."""
        count = 1 + self.program.model.variable_count // 2
        try:
            while (values := part.optimise()) is None:
                if not len(states := self._cheapest_states(self._best, part.live, count)):
                    break
                part.add_states(states)
                count *= 2
        except StoppedError:
            self._price(*part.multipliers())
            raise
        return values

    def _grow(self, part: _Part, values: Floats) -> bool:
        """Add columns unless the point is optimal for the whole, and say whether any were added."""
        program, columns, tolerance = self.program, part.columns, _TOLERANCE * self.program.unit
        enough = float(program.loss[columns] @ values[columns]) * (1 - _RELATIVE_TOLERANCE) - tolerance
        if self._best.loss >= enough or (prices := self._price(*part.multipliers())).loss >= enough:
            return False
        least_chosen = np.full(program.model.factor_count, np.inf)
        np.minimum.at(least_chosen, program.factors_of(columns), prices.excess[columns])
        if not len(behind := np.flatnonzero(least_chosen > tolerance)):
            return False
        others = gather_runs(program.column_start, behind)[1]
        reduced = prices.excess[others] - np.repeat(least_chosen[behind], program.lengths[behind])
        helpful = others[_cheapest(reduced, _HELPFUL + _HELPFUL_PER_FACTOR * len(behind), -tolerance)]
        self._rounds += 1
        count = int(_GROWTH * self._rounds * np.count_nonzero(part.live))
        part.add_states(np.append(program.states_of(helpful), self._cheapest_states(self._best, part.live, count)))
        return True

    def _price(self, pairs: Floats, cuts: Floats) -> Prices:
        """Bound the loss by weak duality, which holds however inexact the multipliers are, and keep the best."""
        program, cuts = self.program, np.minimum(cuts, 0)
        reduced, paid, size = program.loss.copy(), np.empty(0), 0.0
        if added := stacked(self.cuts):
            rows, limits = added[0][: len(cuts)], added[1][: len(cuts)]
            reduced -= cuts @ rows
            paid, size = cuts * limits, float(-cuts @ np.diff(rows.indptr))
        program.pricing.subtract(pairs, reduced)
        least = np.minimum.reduceat(reduced, program.column_start[:-1])
        reduced -= np.repeat(least, program.lengths)
        size += np.abs(least).sum() + (0 if program.given.is_plain else abs(program.ceiling))
        loss = math.fsum([*least.tolist(), *paid.tolist()]) - ALLOWANCE / 4 * float(size)
        prices = Prices(pairs, cuts, least, reduced, loss)
        if loss > self._best.loss:
            self._best = prices
        self.least_loss = max(self.least_loss, self._below_given(loss))
        return prices

    def _below_given(self, loss: float) -> float:
        return max(0.0, loss + (self.program.given.ceiling - self.program.ceiling))

    def _solution(self, values: Floats) -> Solution:
        """With the best multipliers moved onto the program's own rows."""
        program, best = self.program, self._best
        kept, pairs = program.independent.concentrated(best.pairs), np.zeros_like(best.pairs)
        pairs[program.independent.kept] = kept
        sums = self._price(pairs, best.cuts).least
        idle = np.zeros(sum(len(cuts.limits) for cuts in self.cuts) - len(best.cuts))
        return Solution(values, np.concatenate([sums, kept, best.cuts, idle]), self._below_given(best.loss))


def _cheapest(losses: Floats, count: int, below: float) -> Ints:
    """The places of up to `count` of the least losses, which are all `below` a limit."""
    places = np.flatnonzero(losses < below)
    return places[np.argpartition(losses[places], count)[:count]] if count < len(places) else places


class _Part:
    """The program on the columns whose states are all `live`, with the rows that those touch.

    Its costs are the losses under the multipliers `centre`, so the simplex method finds only corrections to those.
    A cut that has a multiplier there is an equation with a slack column, which costs that much.
    """

    def __init__(self, program: Program, centre: Prices, cuts: list[Cuts], live: Mask, limits: Limits) -> None:
        self.program, self._centre, self._cuts, self._memory = program, centre, list(cuts), limits.memory
        self._simplex = WarmSimplex(program, limits.stop, presolve=False, watched=True)
        self.live, self.columns = live, np.empty(0, np.int64)
        # The rows of the whole are numbered as sums, then the pairs' rows, then cuts.
        count, slacks = program.model.factor_count, len(centre.cuts)
        self._first_cut = count + len(centre.pairs)
        self._rows = np.append(np.arange(count), self._first_cut + np.arange(slacks))
        rhs = np.concatenate([np.ones(count), *(each.limits for each in cuts)])
        self._simplex.add_rows(sparse.csr_array((len(rhs), 0)), rhs, equal=True)
        self._simplex.add_columns(sparse.csc_array(sparse.eye_array(len(rhs), slacks, k=-count)))
        self.add_states(self.columns)
        factors = program.factors_of(self.columns)
        peaks = np.lexsort((centre.excess[self.columns], factors))[np.unique(factors, return_index=True)[1]]
        if len(peaks) == count:
            self._simplex.start_from(slacks + peaks)

    def add_states(self, states: Ints) -> None:
        program = self.program
        self.live[states] = True
        joining = program.pricing.columns_within(self.live)
        joining[self.columns] = False
        self.columns = np.append(self.columns, columns := np.flatnonzero(joining))
        if not self._memory.allows(BYTES_PER_COLUMN * len(self.columns)):
            raise MemoryError
        places = np.arange(len(columns)), np.searchsorted(columns, program.column_start)
        sums = sparse.csr_array((np.ones(len(columns)), *places), (program.model.factor_count, len(columns)))
        cuts = [added[0][:, columns]] if (added := stacked(self._cuts)) else []
        whole = sparse.csr_array(sparse.vstack([sums, program.agreement(columns), *cuts], "csr"))
        touched = np.diff(whole.indptr) > 0
        touched[self._rows] = False
        self._rows = np.append(self._rows, new := np.flatnonzero(touched))
        self._simplex.add_rows(sparse.csr_array((len(new), 0)), np.zeros(len(new)), equal=True)
        self._simplex.add_columns(whole[self._rows].tocsc())

    def add_cuts(self, cuts: Cuts) -> None:
        first = self._first_cut + sum(len(each.limits) for each in self._cuts)
        self._rows = np.append(self._rows, first + np.arange(len(cuts.limits)))
        self._cuts.append(cuts)
        slacks = sparse.csr_array((len(cuts.limits), len(self._centre.cuts)))
        self._simplex.add_rows(sparse.hstack([slacks, cuts.rows[:, self.columns]], "csr"), cuts.limits, equal=False)

    def optimise(self) -> Floats | None:
        """The optimal vertex, as a point of the whole."""
        if not len(self.columns):  # HiGHS calls such a program empty, and not infeasible.
            return None
        own = self._simplex.optimise(np.append(-self._centre.cuts, self._centre.excess[self.columns]))
        if own is None:
            return None
        values = np.zeros(len(self.program.loss))
        values[self.columns] = own[len(self._centre.cuts) :]
        return values

    def multipliers(self) -> tuple[Floats, Floats]:
        """Of all the pairs' rows and of the cuts, as the last solve left them."""
        centre, duals = self._centre, self._simplex.duals
        whole = np.zeros(self._first_cut + sum(len(each.limits) for each in self._cuts))
        whole[self._rows[: len(duals)]] = duals
        _, pairs, cuts = np.split(whole, [self.program.model.factor_count, self._first_cut])
        cuts[: len(centre.cuts)] += centre.cuts
        return centre.pairs + pairs, cuts
