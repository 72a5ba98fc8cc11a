"""Steps of a certificate for binary pairwise models."""

from __future__ import annotations

import numpy as np

from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.cycles import Cycles
from mapsolve.relaxation.spins import SpinForm, spin_form, with_penalties
from mapsolve.support.arrays import Floats, gather_runs

_CHECKER_TERMS = 16  # The checker allows for each term of a sum this share of what we allow for the whole sum.


def losses_of(model: FlatModel) -> Floats:
    """Each factor's entries in turn, less its greatest."""
    start, entries = gather_runs(model.table_start, model.table_of)
    return model.values[entries] - np.repeat(model.ranges.greatest[model.table_of], np.diff(start))


def checked_form(model: FlatModel, terms: int) -> SpinForm:
    """The form whose bounds allow for the checker's rounding too, in sums of so many terms beside a variable's own."""
    form, terms = spin_form(model), terms + int(np.bincount(model.scope_vars).max())
    return form._replace(magnitude=form.magnitude - terms / _CHECKER_TERMS * losses_of(with_penalties(model)).sum())


def form_steps(model: FlatModel) -> list[Step]:
    """To the tables that the form stands for."""
    return [Step("restate", (), losses_of(with_penalties(model)))] if model.ranges.has_zeros else []


def pair_shifts(model: FlatModel, moved: Floats) -> Step:
    """Give each variable a table after all others. It gets the unary tables, and `moved[pair, axis, state]` from the
    first pair tables."""
    pairs, unary = np.flatnonzero(model.arities == 2)[: len(moved)], np.flatnonzero(model.arities == 1)
    tables = np.concatenate([pairs.repeat(2), unary])
    ends = model.scope_vars[gather_runs(model.scope_start, np.append(pairs, unary))[1]]
    amounts = -np.append(moved, losses_of(model.select(unary)))
    scopes = np.arange(model.variable_count + 1), np.arange(model.variable_count)
    return Step("shift", (*scopes, tables, ends), np.where(np.isfinite(amounts), amounts, 0))


def coupling_steps(model: FlatModel) -> list[Step]:
    """Leave each pair table its coupling alone, as `cycle_step` needs."""
    finite = with_penalties(model)
    tables = losses_of(finite.select(np.flatnonzero(model.arities == 2))).reshape(-1, 2, 2)
    return [*form_steps(model), pair_shifts(finite, np.stack([tables.mean(axis=2), tables.mean(axis=1)], axis=1))]


def cycle_step(model: FlatModel, cycles: Cycles, multipliers: Floats) -> Step:
    """The cycles' edges are the pair tables, and then each variable's to the hub."""
    cycles = cycles.select(active := np.flatnonzero(multipliers > 0))
    table_of = np.append(np.flatnonzero(model.arities == 2), model.factor_count + np.arange(model.variable_count))
    return Step("cycles", (cycles.start, table_of[cycles.edges], cycles.terms & 1), 2 * multipliers[active])
