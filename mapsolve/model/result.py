"""What a MAP query returns."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from mapsolve.model.statistics import Statistics
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Ints
from mapsolve.support.display import PREVIEW, html_table, listing, text_table

if TYPE_CHECKING:
    from mapsolve.model.certificate import Certificate
    from mapsolve.model.precision import Total


def finite_or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, found: bool, proved: bool) -> Status:
        return (cls.OPTIMAL if proved else cls.FEASIBLE) if found else (cls.INFEASIBLE if proved else cls.UNKNOWN)


class _Figures(NamedTuple):
    seconds: float
    log_value: float
    upper_bound: float


class Progress(_Figures):
    """The best value and bound at one moment of a solve, as a tuple of three; and the `engine` that improved one."""

    engine: str | None = None

    def __new__(cls, seconds: float, log_value: float, upper_bound: float, engine: str | None = None) -> Progress:
        progress = super().__new__(cls, seconds, log_value, upper_bound)
        progress.engine = engine
        return progress

    @property
    def gap(self) -> float:
        return 0.0 if self.upper_bound == self.log_value else self.upper_bound - self.log_value


@dataclass(frozen=True, eq=False)
class Result:
    """The best assignment found and a bound on all others. Without one, `states` is None and `log_value` is -inf.

    `stopped_by` says why a gap is left: "time_limit", "gap", "interrupt", "callback", "memory_limit", "relaxation"
    or "precision".
    """

    status: Status
    method: str
    log_value: float
    upper_bound: float
    seconds: float
    stopped_by: str | None
    states: Ints | None = field(repr=False)
    variables: Variables = field(repr=False)
    objective_sign: int | None = field(default=None, repr=False, kw_only=True)
    total: Total | None = field(default=None, repr=False, kw_only=True)
    statistics: Statistics | None = field(default=None, repr=False, kw_only=True)
    certificate: Certificate | None = field(default=None, repr=False, kw_only=True)

    @property
    def gap(self) -> float:
        return Progress(self.seconds, self.log_value, self.upper_bound).gap

    @property
    def objective(self) -> float | None:
        """The value in a cost file's own terms, as an exact `int` if its costs are whole. None for other models."""
        if self.objective_sign is None:
            return None
        if self.total and not self.total.decimals:
            return self.objective_sign * self.total.steps
        return self.objective_sign * self.log_value + 0.0

    @property
    def objective_bound(self) -> float | None:
        """The bound in the same terms: no assignment does better."""
        if self.objective_sign is None or not self.gap:
            return self.objective
        bound = self.objective_sign * self.upper_bound + 0.0
        return int(bound) if isinstance(self.objective, int) and bound.is_integer() else bound

    @cached_property
    def assignment(self) -> dict[Hashable, Hashable] | None:
        return None if self.states is None else self.variables.decode(self.states)

    def summary(self, most: int | None = PREVIEW) -> list[tuple[str, str]]:
        """Labels and text for people, with the states of up to `most` variables."""
        rows = [("status", f"{self.status}" + (f" (stopped by {self.stopped_by})" if self.stopped_by else ""))]
        if self.objective_sign is not None and self.states is not None:
            in_full = self.total and self.total._replace(steps=self.objective_sign * self.total.steps)
            rows.append(("objective", str(in_full or self.objective)))
        if self.objective_bound is not None and self.stopped_by:
            rows.append(("its bound", str(self.objective_bound)))
        rows += [("log value", f"{self.log_value:.10g}"), ("upper bound", f"{self.upper_bound:.10g}")]
        rows += [("gap", f"{self.gap:.{10 if self.objective_sign else 3}g}"), ("seconds", f"{self.seconds:.3f}")]
        if self.stopped_by and self.statistics and (trend := self.statistics.trend(self.states is not None)):
            rows.append(("at the end", trend))
        if self.states is not None:
            pairs = (f"{name}={state}" for name, state in self.variables.decode(self.states[:most]).items())
            rows.append(("assignment", listing(pairs, len(self.states), most, " ")))
        return rows

    def __str__(self) -> str:
        return text_table(self.summary())

    def _repr_html_(self) -> str:
        return html_table(f"Result of {self.method}", self.summary())

    def to_dict(self) -> dict[str, Any]:
        """The result in terms that strict JSON can hold."""
        terms = {"objective": self.objective, "objective_bound": self.objective_bound}
        costs = {name: finite_or_none(figure) for name, figure in terms.items() if figure is not None}
        return {
            "status": self.status.value,
            "method": self.method,
            "log_value": finite_or_none(self.log_value),
            "upper_bound": finite_or_none(self.upper_bound),
            **costs,
            "gap": finite_or_none(self.gap),
            "seconds": self.seconds,
            "stopped_by": self.stopped_by,
            "states": None if self.states is None else self.states.tolist(),
        }
