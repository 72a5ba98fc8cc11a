"""Which engine advises a proof when."""

from __future__ import annotations

import itertools
import math

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.cuts import CutRounds
from mapsolve.engines.semidefinite import semidefinite_search
from mapsolve.engines.tree import Tree
from mapsolve.kernels.flow.binary import BinaryCut
from mapsolve.model.certificate import Step
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.relaxation.clusters import ClusterSearch
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.dual import Dual
from mapsolve.relaxation.spins import spin_form
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.proof_draft import Draft, LeafReached
from mapsolve.strategy.proof_search import Searcher
from mapsolve.strategy.proof_steps import View, semidefinite_tree
from mapsolve.strategy.quadratic import is_dense, is_sparse
from mapsolve.strategy.shrinking import widest_bits
from mapsolve.structure.orders import greedy_order
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.randomness import SeededRandom

_MOST_WORK = 3e9  # Of an elimination that is taken rather than clusters or a branch.
_MOST_ENTRIES = 10_000_000  # Clusters stop here.
_CUT_PATIENCE, _CLUSTER_PATIENCE = 40, 4
_WELL_CUT = 1 / 8  # Of the gap.
_MOST_SPLIT_SPINS = 1000  # Each branch starts its cuts afresh, which costs a larger model more than refinement does.
_PROGRESS = 0.9  # What a round must leave of the gap, or of the entries, to count as progress.
_LEAST_GAIN = 0.002  # The share of the gap that a sweep must close for ascent to go on.
_ASCENT_WORK, _ASCENT_PASSES = 2e7, 500  # After this much, and this much per entry, pruning gets a turn.
_SEMIDEFINITE_WORK = 4e9  # Of its first turn.


class _Goal(Problem):
    """The tables of the branch under study, as a problem for an engine. What it reports goes no further."""

    def __init__(self, draft: Draft, view: View) -> None:
        super().__init__(view.model, draft.limits)
        self._target, self._room = -draft.margin, draft.tracker.slack / 2

    @property
    def slack(self) -> float:
        return self._room

    @property
    def cutoff(self) -> float:
        """A little below the target, to leave room for the checker's rounding."""
        return max(self._target - self._room, self.value + self._room)

    def _improved(self, states: Ints) -> None:
        pass

    def _tightened(self) -> None:
        pass


class _AscentOnly(DualAscent):
    def prune(self) -> None:
        """A step holds the last shifts alone, and those would not show why a state died earlier."""


def _ends_within(steps: Steps, work: float) -> bool:
    """Run an engine until it ends or has done this much work."""
    return all(spent <= work for spent in itertools.accumulate(steps))


class Tactics:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.stop = draft, draft.limits.stop
        self._rng = SeededRandom(draft.limits.seed)

    def tighten(self) -> None:
        """Work on the branch under study until it is a leaf, which raises, or nothing but a split is left."""
        draft, searcher = self.draft, Searcher(self.draft)
        # Entries such as -1e20 must go before any shift, or they would drown the others in rounding.
        if draft.replay.tables.spread > draft.margin:
            self._prune()
        if is_binary_pairwise(draft.view().model) and self._bound_spins(searcher):
            return
        self._refine(searcher)
        draft.eliminate(_MOST_WORK)
        searcher.deepen()

    def _prune(self) -> None:
        self.draft.record(Step("prune", (), np.array([math.nextafter(self.draft.margin, math.inf)])))

    def _bound_spins(self, searcher: Searcher) -> bool:
        """The methods for binary pairwise models, and whether the cuts did so well that a split should come next.

        Refinement would leave tables that allow no more cuts. One maximum flow closes an attractive model.
        """
        draft, view = self.draft, self.draft.view()
        if (cut := BinaryCut(view.model, self.stop)).orient():
            cut.solve(1)
            draft.record(view.flow_shifts(cut))
        if draft.view().model.ranges.has_zeros:  # They may only settle variables.
            self._prune()
        model = draft.view().model
        if model.ranges.has_zeros or draft.margin == math.inf:
            return False
        well_cut = is_sparse(model, draft.limits.tuning) and 0 < self._cut_cycles() < _WELL_CUT * draft.margin
        if is_dense(model, draft.limits.tuning):
            self._search_semidefinite(searcher)
        return well_cut and model.variable_count <= _MOST_SPLIT_SPINS

    def _cut_cycles(self) -> float:
        """The gap that they leave. The proof holds the latest inequalities, so that a stopped run keeps their bound."""
        draft, view = self.draft, self.draft.view()
        program, target = CutProgram(spin_form(view.model), self.stop), -draft.margin
        rounds, recorded, least, stalls = CutRounds(program), math.inf, math.inf, 0
        draft.record(view.spin_shifts())
        while stalls < _CUT_PATIENCE and not self.stop.raised:
            rounds.advance()
            gap = program.bound() - target
            least, stalls = (gap, 0) if gap < _PROGRESS * least else (least, stalls + 1)
            if gap < recorded / 2:
                draft.record(view.cycle_penalties(program))
                recorded = gap
                stalls += _CUT_PATIENCE * (gap <= 0)  # Only rounding is left, which more cuts cannot mend.
        return least

    def _search_semidefinite(self, searcher: Searcher) -> None:
        """If its root beats the cuts, and halves the gap that ascent leaves, it takes turns with the other search."""
        draft = self.draft
        draft.record(draft.view().nesting())
        self._ascend(draft.view())
        view, diagonals = draft.view(), dict[tuple[int, ...], Floats]()
        if view.model.ranges.has_zeros:
            return
        goal, work, rival = _Goal(draft, view), 0.0, min(draft.gap, draft.margin / 2)
        steps = semidefinite_search(Tree(goal, 0), spin_form(view.model), draft.limits.seed, diagonals)
        while not work or draft.gap < rival:
            ended = _ends_within(steps, work)
            draft.poll()
            draft.record(semidefinite_tree(diagonals, view.model.variable_count))
            if ended and goal.value > -draft.margin:  # The gap that is left is the best assignment's fault.
                raise LeafReached
            if ended:  # It is all rounding, of which other steps may need less.
                return
            if work:
                searcher.attempt()
            work = 2 * work or _SEMIDEFINITE_WORK

    def _refine(self, searcher: Searcher) -> None:
        """Ascend, prune and eliminate while the model shrinks. Then search, and add clusters while the bound falls."""
        draft = self.draft
        search: ClusterSearch | None = None
        clusters: list[list[int]] = []
        stalls, widened = 0, False
        while stalls < _CLUSTER_PATIENCE:
            margin, entries = draft.margin, len(draft.replay.tables.values)
            draft.record(draft.view().nesting(clusters))
            view, clusters = draft.view(), []
            dual, converged = self._ascend(view)
            self._prune()
            self._shrink(draft.limits.tuning.cheap_bits)
            shrank = len(draft.replay.tables.values) < _PROGRESS * entries
            stalls = 0 if shrank or draft.margin < _PROGRESS * margin else stalls + 1
            if shrank or not (converged or stalls):
                continue
            if not (widened and draft.margin < margin / 2):  # While rounds halve the margin, they are cheaper.
                searcher.attempt()
            if not widened:  # Clusters make elimination dearer, so it gets its chance first.
                widened = True
                draft.eliminate(_MOST_WORK)
                self._shrink(widest_bits(draft.view().model, draft.limits.tuning) or draft.limits.tuning.cheap_bits)
            elif draft.margin < math.inf and entries < _MOST_ENTRIES:
                search = search or ClusterSearch(draft.margin, view.model.variable_count)
                found, _ = search.find(dual, self.stop, self._rng)
                clusters = [view.variables[list(cluster)].tolist() for cluster in found]

    def _ascend(self, view: View) -> tuple[Dual, bool]:
        """The dual whose shifts were recorded, and whether they had converged."""
        ascent = _AscentOnly(_Goal(self.draft, view))
        converged = _ends_within(ascent.climb(_LEAST_GAIN), _ASCENT_WORK + _ASCENT_PASSES * view.model.entry_count)
        if view.model.entry_count > _MOST_ENTRIES:  # Else there is time to check the shifts that a stop has left.
            self.draft.poll()
        self.draft.record(view.dual_shifts(ascent.dual))
        return ascent.dual, converged

    def _shrink(self, bits: float) -> None:
        """Merge nested tables, and eliminate all variables or else those with buckets of up to 2^`bits` entries."""
        self.draft.record(self.draft.view().nesting())
        self.draft.eliminate()
        view = self.draft.view()
        if len(order := greedy_order(view.model, bits, stop=self.stop)):
            self.draft.record(view.elimination(order))
