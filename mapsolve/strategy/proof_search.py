"""When a proof searches, in which order, and with how large mini-buckets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mapsolve.certificate.layout import ProofError
from mapsolve.certificate.search import MiniBuckets
from mapsolve.model.flat import FlatModel
from mapsolve.strategy.proof_draft import Draft, LeafReached
from mapsolve.strategy.proof_survey import Grouping, Survey
from mapsolve.structure.orders import greedy_order
from mapsolve.support.arrays import Ints, gather_runs

_SURVEY_WORK = 1300  # Per pair of variables.
_MOST_STATES = 4096  # A survey extends its whole sample at once.
_BITS = 12, 15, 18, 20, 22
_MOST_ENTRIES = 6e7  # In all mini-buckets, so that a small machine can check the proof.
_BYTES_PER_ENTRY = 40
_FIRST_EFFORT, _MOST_EFFORT = 2e9, 6e10
_SAVING = 1.3  # Mini-buckets x times as large save a search about x to this power.
_ORDERS = 3  # For each size of mini-bucket.
_NARROWINGS = 4  # A sample says little about a margin far below its own.
_WORTH_DEEPENING = 0.98  # What a deeper search must leave of the gap.


class Searcher:
    """The searches of one branch. Each attempt may take twice the work of the one before, and a tenth to get going."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self._effort = draft, _FIRST_EFFORT / 2
        self._seeds = itertools.count(draft.limits.seed)
        self._last_work, self._last_margin = 1.0, math.inf

    def attempt(self) -> None:
        """Close the branch, if that is within reach."""
        self._effort = min(2 * self._effort, _MOST_EFFORT)
        # The logarithm of a search's size goes roughly with its margin.
        share = self.draft.margin / self._last_margin if self._last_margin < math.inf else 0
        if share * math.log(self._last_work) < math.log(self._effort):
            self._search(0)

    def deepen(self) -> None:
        """Search ever deeper for as long as the bound falls, which it would not do for a long time after a split."""
        self._effort = _MOST_EFFORT
        for work in _MOST_EFFORT / 4 ** np.arange(4, -1, -1):
            gap = self.draft.gap
            self._search(work)
            if not self.draft.gap < _WORTH_DEEPENING * gap:
                return

    def _search(self, work: float) -> None:
        """The whole search if it is affordable. Otherwise as much as `work`, or its mini-buckets' own work, buys."""
        if not (survey := self._plan(work)):
            return
        whole = survey.work <= self._effort + 10 * survey.grouping.work
        self._last_work, self._last_margin = max(1, _least_work(survey)), survey.margin
        for _ in range(0 if whole else _NARROWINGS):
            if survey.work > 2 * (work + survey.grouping.work):
                survey = survey.narrowed(work + survey.grouping.work)
        if whole or survey.work <= 2 * (work + survey.grouping.work):
            with suppress(ProofError):  # It ran out of its budget.
                self.draft.record(survey.step(), survey.buckets)
                if whole:
                    raise LeafReached

    def _plan(self, work: float) -> Survey | None:
        """Enlarge the mini-buckets while that saves more than it costs, and may yet make the search affordable."""
        view, best = self.draft.view(), None
        if _SURVEY_WORK * view.model.variable_count**2 > self._effort / 10 or view.model.sizes.max() > _MOST_STATES:
            return None
        orders = self._orders(view.model)
        order = next(orders)
        for bits in _BITS:
            grouping = Grouping(view, order, bits)
            if best:
                wanted = grouping.work < best.work / 2 and (_least_work(best) < self._effort or grouping.work < work)
            else:
                wanted = grouping.work < self._effort / 10
            if not (wanted and self._fits(grouping.entries)):
                break
            best = _better(best, self._survey(grouping))
            for tried in range(1, _ORDERS):
                hopeful = tried == 1 or _least_work(best) < 100 * self._effort
                if hopeful and 10 * tried * grouping.work < best.work and self._fits(4 * grouping.entries):
                    rival = Grouping(view, next(orders), bits)
                    if rival.entries < 3 * grouping.entries and rival.work < 3 * grouping.work:
                        best = _better(best, self._survey(rival))
            order = best.grouping.order
        return best

    def _fits(self, entries: float) -> bool:
        return entries <= _MOST_ENTRIES and self.draft.limits.memory.allows(_BYTES_PER_ENTRY * entries)

    def _survey(self, grouping: Grouping) -> Survey:
        buckets = MiniBuckets(self.draft.replay.tables, grouping.proof_order, grouping.groups, self.draft.poll)
        return Survey(grouping, buckets, self.draft.margin)

    def _orders(self, model: FlatModel) -> Iterator[Ints]:
        """Least fill-in suits models of moderate width, and the other order those that are far too wide."""
        for seed in self._seeds:
            yield _most_connected_last(model, 0.1 + 0.15 * ((seed + 1) % 4))
            yield greedy_order(model, math.inf, seed=seed, stop=self.draft.limits.stop)


def _better(old: Survey | None, new: Survey) -> Survey:
    return old if old and old.work < new.work else new


def _least_work(survey: Survey) -> float:
    """What the search might cost with the largest mini-buckets."""
    return float(survey.work * (survey.grouping.entries / _MOST_ENTRIES) ** _SAVING)


def _most_connected_last(model: FlatModel, foresight: float) -> Ints:
    """An elimination order for a search, which takes it backwards, that meets many tables early.

    Each variable is the one most tied to those searched before it. Ties to the others count by the share `foresight`.
    """
    start, factors, _ = model.uses
    ties = np.repeat(1 / model.arities, model.arities)
    scores = foresight * np.bincount(model.scope_vars, 1 - ties, model.variable_count)
    order = np.empty(model.variable_count, np.int64)
    for place in reversed(range(len(order))):
        order[place] = variable = scores.argmax()
        slots = gather_runs(model.scope_start, factors[start[variable] : start[variable + 1]])[1]
        np.add.at(scores, model.scope_vars[slots], (1 - foresight) * ties[slots])
        scores[variable] = -np.inf
    return order
