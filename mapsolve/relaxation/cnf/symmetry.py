"""States that are mere names, as colours are: of the assignments that differ by a renaming, one is enough."""

from __future__ import annotations

import numpy as np

from mapsolve.model.flat import ALL_DIFFERENT, TABLE, FlatModel
from mapsolve.relaxation.cnf.formula import FALSE, Formula
from mapsolve.relaxation.cnf.states import StateLiterals
from mapsolve.support.arrays import Ints, gather_runs

_ORDERED_PER_STATE = 3  # Variables. By then nearly every assignment has used all states.
_TABLES_AT_ONCE = 64  # Most models fail on the first few.


def has_interchangeable_states(model: FlatModel) -> bool:
    """Whether renaming the states, alike in all variables, never changes a value."""
    count = model.counts.largest_size
    if count < 3 or model.counts.least_size < count or not set(model.kind_codes) <= {ALL_DIFFERENT}:
        return False
    for factor in np.flatnonzero(model.factor_kinds == ALL_DIFFERENT).tolist():
        from mapsolve.model.kinds.all_different import AllDifferent

        labels = AllDifferent.of(model.entries(factor), model.sizes).labels.reshape(-1, count)
        if (labels != labels[0]).any() or (np.sort(labels[0]) != np.arange(count)).any():
            return False
    # A swap and a rotation generate all renamings.
    renamings = np.r_[1, 0, 2:count], np.roll(np.arange(count), 1)
    arities = np.zeros(len(model.table_start) - 1, np.int64)
    arities[model.table_of] = np.where(model.factor_kinds == TABLE, model.arities, 0)
    for arity in (1 + np.flatnonzero(np.bincount(arities)[1:])).tolist():
        alike = np.flatnonzero(arities == arity)
        for first in range(0, len(alike), _TABLES_AT_ONCE):
            entries = gather_runs(model.table_start, alike[first : first + _TABLES_AT_ONCE])[1]
            tables = model.values[entries].reshape(-1, *[count] * arity)
            every = np.arange(len(tables))
            if any((tables[np.ix_(every, *[names] * arity)] != tables).any() for names in renamings):
                return False
    return True


def _tight_order(model: FlatModel, length: int) -> Ints:
    """Each variable shares the most factors with those before it, so that the order begins with a clique."""
    start, factors, _ = model.uses
    ties, order = np.diff(start) / (start[-1] + 1), []
    for _ in range(min(length, model.variable_count)):
        order.append(variable := ties.argmax())
        _, slots = gather_runs(model.scope_start, factors[start[variable] : start[variable + 1]])
        np.add.at(ties, model.scope_vars[slots], 1)
        ties[variable] = -np.inf
    return np.array(order)


def order_first_uses(formula: Formula, literals: StateLiterals, model: FlatModel) -> None:
    """Along an order of variables, a state may be used only after the one before it (Law and Lee, CP 2004)."""
    count = model.counts.largest_size
    used = np.full(count - 1, FALSE)
    for variable in _tight_order(model, _ORDERED_PER_STATE * count).tolist():
        has, now_used = literals.of_variable(variable), formula.new_literals(count - 1)
        formula.add_columns(-has[1:], used)
        formula.add_columns(-now_used, used, has[:-1])
        used = now_used
