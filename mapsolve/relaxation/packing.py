"""A model whose factors of several variables only forbid, as the choice of a heaviest set of compatible states."""

from __future__ import annotations

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Ints, gather_runs, starts_of

_NONE_LOSS = 4  # In margins: what a variable loses by having no state, where all of its states can clash.


def mildest_penalty(model: FlatModel, enough: float) -> float:
    """How little an entry of a factor of several variables can lie below its table's best; inf if none does.

    Where that is `enough` or less, the answer may be any penalty as small.
    """
    joint = np.flatnonzero(model.arities > 1)
    spreads = (model.ranges.greatest - model.ranges.least)[model.table_of[joint]]
    if (least_spread := spreads[spreads > 0].min(initial=np.inf)) <= enough:
        return float(least_spread)
    tables = model.select(joint)
    losses = np.repeat(tables.ranges.greatest, np.diff(tables.table_start)) - tables.values
    return float(losses[losses > 0].min(initial=np.inf))


class Packing:
    """The assignments that lie less than `margin` below the ceiling, for a margin within the mildest penalty.

    Each variable falls back on its best state that no clash holds. An item is a better state, and a value is `constant`
    plus the `gains` of the items taken. They may hold one item per variable, and not all those of a clash.
    """

    def __init__(self, model: FlatModel, margin: float) -> None:
        starts, owner = model.state_start[:-1], np.repeat(np.arange(model.variable_count), model.sizes)
        single, joint = np.flatnonzero(model.arities == 1), np.flatnonzero(model.arities > 1)
        _, entries = gather_runs(model.table_start, model.table_of[single])
        _, states = gather_runs(model.state_start, model.scope_vars[model.scope_start[single]])
        weights = np.bincount(states, model.values[entries], len(owner))
        clash_start, clash_states = _clashes(model, joint)
        safe = np.where(np.bincount(clash_states, minlength=len(owner)), -np.inf, weights)
        floors = np.maximum(
            np.maximum.reduceat(safe, starts), np.maximum.reduceat(weights, starts) - _NONE_LOSS * margin
        )
        self.fallback: Ints = np.lexsort((-weights, -safe, owner))[starts] - starts
        tops = model.ranges.greatest[model.table_of[joint]]
        self.constant = model.constant + float(floors.sum() + tops.sum())
        self.magnitude = abs(model.constant) + float(np.abs(floors).sum() + np.abs(tops).sum())

        is_item = weights > floors[owner]
        items = np.flatnonzero(is_item)
        self.variables, self.states = owner[items], items - starts[owner[items]]
        self.gains = weights[items] - floors[self.variables]
        possible = np.flatnonzero(np.logical_and.reduceat(is_item[clash_states], clash_start[:-1]))
        self.clash_start, slots = gather_runs(clash_start, possible)
        self.clash_items: Ints = (is_item.cumsum() - 1)[clash_states[slots]]

    def assignment(self, items: Ints) -> Ints:
        states = self.fallback.copy()
        states[self.variables[items]] = self.states[items]
        return states


def _clashes(model: FlatModel, factors: Ints) -> tuple[Ints, Ints]:
    """The states, numbered through all variables, of each entry that is not its table's best."""
    entry_start, entries = gather_runs(model.table_start, model.table_of[factors])
    owner = np.repeat(np.arange(len(factors)), np.diff(entry_start))
    penalised = np.flatnonzero(model.values[entries] < model.ranges.greatest[model.table_of[factors]][owner])
    cells, clashing = penalised - entry_start[owner[penalised]], factors[owner[penalised]]
    arities = model.arities[clashing]
    start = starts_of(arities)
    states = np.empty(start[-1], np.int64)
    for back in range(1, arities.max(initial=0) + 1):
        rows = np.flatnonzero(arities >= back)
        variables = model.scope_vars[model.scope_start[clashing[rows] + 1] - back]
        cells[rows], digits = np.divmod(cells[rows], model.sizes[variables])
        states[start[rows + 1] - back] = model.state_start[variables] + digits
    return start, states
