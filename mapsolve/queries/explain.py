"""What an assignment pays for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mapsolve.model.factor import KIND_NAMES
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Result, finite_or_none
from mapsolve.model.variables import Assignment
from mapsolve.queries.options import ModelSource, as_model, check_count
from mapsolve.support.arrays import Ints
from mapsolve.support.display import PREVIEW, columns_table, figure, listing, printable
from mapsolve.support.errors import InputError


class Loss(NamedTuple):
    """How far `model.factors[factor]` lies below its best entry at these states; infinite if it forbids them."""

    factor: int
    kind: str
    states: dict[Hashable, Hashable]
    loss: float

    def to_dict(self) -> dict[str, Any]:
        states = {str(name): str(state) for name, state in self.states.items()}
        return self._asdict() | {"states": states, "loss": finite_or_none(self.loss)}


class Explanation(list[Loss]):
    """The greatest losses first. `losing` counts all factors that lose anything, and `total` adds up their losses."""

    def __init__(self, losses: Iterable[Loss], losing: int, total: float) -> None:
        super().__init__(losses)
        self.losing, self.total = losing, total

    def to_dict(self) -> dict[str, Any]:
        losses = [loss.to_dict() for loss in self]
        return {"losing": self.losing, "total": finite_or_none(self.total), "losses": losses}

    def __str__(self) -> str:
        if not self.losing:
            return "every factor is at its best"
        rows = [("loss", "factor", "kind", "states")]
        for factor, kind, states, loss in self:
            pairs = listing((f"{name}={state}" for name, state in states.items()), len(states), PREVIEW, " ")
            rows.append(("forbidden" if loss == np.inf else figure(loss), str(factor), kind, printable(pairs)))
        losers = "1 factor loses" if self.losing == 1 else f"{self.losing:,} factors lose"
        return f"{columns_table(rows)}\n{losers} {figure(self.total)} in all"


def explain(
    model: ModelSource, assignment: Result | Assignment | Sequence[int] | Ints, *, count: int | None = 20
) -> Explanation:
    """The `count` factors, or all, that lose most against their best entries, such as the violated clauses.

    The assignment is a result, a mapping by name, or an array of state indices.
    """
    model = as_model(model)
    if count is not None:
        check_count("count", count, 0)
    if isinstance(assignment, Result):
        if assignment.states is None:
            raise InputError(f"the result is {assignment.status}, so it has no assignment to explain")
        assignment = assignment.states
    flat, states = model.compact, model.encode(assignment)
    selected = flat.selected(states)
    losses = np.full(flat.factor_count, np.inf)
    np.subtract(flat.per_factor(flat.ranges.greatest), selected, losses, where=selected > -np.inf)
    losing = np.flatnonzero(losses > 0)
    worst = losing[np.argsort(-losses[losing], kind="stable")].tolist()[:count]
    listed = [_loss(model, states, factor, float(losses[factor])) for factor in worst]
    return Explanation(listed, len(losing), float(losses[losing].sum()))


def _loss(model: FactorGraph, states: Ints, factor: int, loss: float) -> Loss:
    flat = model.compact
    named = model.variables.named({variable: states[variable] for variable in flat.scope(factor).tolist()})
    return Loss(factor, KIND_NAMES[flat.factor_kinds[factor]], named, loss)
