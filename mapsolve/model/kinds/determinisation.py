"""Automata that offer several paths for a word, of which the best counts, made deterministic.

This is Mohri's subset construction, a layer at a time: a new node holds how far each old one lies behind the best.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mapsolve.model.kinds.automaton import MOST_TRANSITIONS, Automaton, closed
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError

_MOST_WORK = 2e9  # Additions of floats, which take some seconds.
_MOST_LAGS = 3e7  # In one layer, for all its transitions: a few arrays of 240 MB.
_MOST_COMPARED = 200  # Nodes, beyond which comparing all pairs costs more than it saves.


class Arcs(NamedTuple):
    """The transitions that read one state, with finite log values."""

    sources: Ints
    targets: Ints
    values: Floats

    def forward(self, lags: Floats) -> Floats:
        """From a row per node, the best that arrives at each node."""
        reached = np.full_like(lags, -np.inf)
        order = self.targets.argsort()
        targets, firsts = np.unique(self.targets[order], return_index=True)
        reached[targets] = np.maximum.reduceat(lags[self.sources[order]] + self.values[order, None], firsts)
        return reached


def arcs_by_state(transitions: Iterable[tuple[int, Hashable, int, float]]) -> dict[Hashable, Arcs]:
    """From (node, state, next node, log value). Any other state has no arcs."""
    rows = defaultdict(list)
    for source, state, target, value in transitions:
        if value > -np.inf:
            rows[state].append((source, target, value))
    arcs = {state: Arcs(*map(np.array, zip(*own, strict=True))) for state, own in rows.items()}
    return defaultdict(lambda: Arcs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)), arcs)


def determinised(arcs: Sequence[Sequence[Arcs]], starts: Floats, ends: Floats) -> Automaton:
    """From the arcs of each state of each variable, and each node's log value as a start and as an end."""
    count, arc_counts = len(starts), [[len(each.values) for each in own] for own in arcs]
    compares = count <= _MOST_COMPARED and 2 * count * sum(map(sum, arc_counts)) < _MOST_WORK
    leads = _leads(arcs, ends) if compares else None
    lags, layers, transitions, work = starts[:, None], [], 0, 0
    for position, own in enumerate(arcs):
        nodes, width = lags.shape[1], lags.shape[1] * len(own)
        transitions += width
        work += nodes * sum(arc_counts[position]) + width * count * (count if compares else 1)
        room = max(width * count, nodes * max(arc_counts[position]))
        if transitions > MOST_TRANSITIONS or work > _MOST_WORK or room > _MOST_LAGS:
            raise LimitError("its automaton offers too many paths to be made deterministic")
        reached = np.stack([each.forward(lags) for each in own], axis=-1).reshape(count, width)
        if leads:
            reached = _saturated(reached, leads[position + 1])
        values = reached.max(axis=0)
        possible, targets = values > -np.inf, np.zeros(width)
        lags, targets[possible] = _distinct_columns(reached[:, possible] - values[possible])
        layers.append(np.stack([targets, values], axis=-1).reshape(-1, len(own), 2))
    return Automaton([*layers[:-1], closed(layers[-1], (lags + ends[:, None]).max(axis=0))])


def _distinct_columns(lags: Floats) -> tuple[Floats, Ints]:
    """And each column's place among them. A layer keeps a node even if nothing leads to it."""
    if not lags.size:
        return np.full((len(lags), 1), -np.inf), np.empty(0, np.int64)
    rows = np.ascontiguousarray(lags.T)
    _, firsts, places = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return lags[:, firsts], places


def _leads(arcs: Sequence[Sequence[Arcs]], ends: Floats) -> list[Floats]:
    """Before each variable and after the last, a bound on how much more any rest of a word scores from node q than
    from node p, at [q, p]. It is -inf where no word ends from q."""
    with np.errstate(invalid="ignore"):
        leads = [np.where(ends[:, None] > -np.inf, ends[:, None] - ends, -np.inf)]
    for own in reversed(arcs):
        later, lead = leads[-1], np.full_like(leads[-1], -np.inf)
        is_dead = later.diagonal() == -np.inf
        for each in own:  # Whichever arc q takes, p answers with its best.
            backward = Arcs(each.targets, each.sources, each.values)
            answered = -backward.forward(-later.T).T
            answered[is_dead] = -np.inf
            np.maximum(lead, backward.forward(answered), out=lead)
        leads.append(lead)
    return leads[::-1]


def _saturated(lags: Floats, leads: Floats) -> Floats:
    """Each lag raised as far as changes no word's value, so that more nodes turn out equal."""
    raised, live = np.full_like(lags, -np.inf), np.flatnonzero(leads.diagonal() > -np.inf)
    for node in live:
        rivals = live[leads[node, live] < np.inf]
        raised[node] = (lags[rivals] - leads[node, rivals, None]).max(axis=0)
    return raised
