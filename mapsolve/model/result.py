"""What a MAP query returns."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Ints
from mapsolve.support.display import PREVIEW, html_table, listing, text_table

if TYPE_CHECKING:
    from mapsolve.model.certificate import Certificate

ROUNDING = 2.0**-46  # 64 units in the last place, relative to the magnitude of a sum.
ALLOWANCE = ROUNDING / 4  # What engines add to a computed bound, relative to the magnitude of its terms.


def tolerance(spread: float, distance: float) -> float:
    """The largest gap that counts as optimal.

    `spread` is the widest range of finite entries within one table, and `distance` how far the value lies below the
    sum of the tables' maxima, both after conditioning on the evidence.
    """
    return min(1e-3, 1e-6 * min(1.0, spread) + 1e-9 * distance)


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


class Progress(NamedTuple):
    """The best value and bound at one moment of a solve."""

    seconds: float
    log_value: float
    upper_bound: float

    @property
    def gap(self) -> float:
        return 0.0 if self.upper_bound == self.log_value else self.upper_bound - self.log_value


@dataclass(frozen=True, eq=False)
class Result:
    """The best assignment found and a bound on all others. Without one, `states` is None and `log_value` is -inf.

    `stopped_by` says why a gap is left: "time_limit", "gap", "interrupt", "memory_limit" or "relaxation".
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
    certificate: Certificate | None = field(default=None, repr=False, kw_only=True)

    @property
    def gap(self) -> float:
        return Progress(self.seconds, self.log_value, self.upper_bound).gap

    @property
    def objective(self) -> float | None:
        """The value in a cost file's own terms, or None for other models."""
        return None if self.objective_sign is None else self.objective_sign * self.log_value + 0.0

    @cached_property
    def assignment(self) -> dict[Hashable, Hashable] | None:
        return None if self.states is None else self.variables.decode(self.states)

    def summary(self, most: int | None = PREVIEW) -> list[tuple[str, str]]:
        """Labels and text for people, with the states of up to `most` variables."""
        rows = [("status", f"{self.status}" + (f" (stopped by {self.stopped_by})" if self.stopped_by else ""))]
        if self.objective_sign is not None and self.states is not None:
            rows.append(("objective", f"{self.objective:.15g}"))
        rows += [("log value", f"{self.log_value:.10g}"), ("upper bound", f"{self.upper_bound:.10g}")]
        rows += [("gap", f"{self.gap:.3g}"), ("seconds", f"{self.seconds:.3f}")]
        if self.states is not None:
            pairs = (f"{name}={state}" for name, state in self.variables.decode(self.states[:most]).items())
            rows.append(("assignment", listing(pairs, len(self.states) - len(self.variables.auxiliary), most, " ")))
        return rows

    def __str__(self) -> str:
        return text_table(self.summary())

    def _repr_html_(self) -> str:
        return html_table(f"Result of {self.method}", self.summary())

    def to_dict(self) -> dict[str, Any]:
        """The result in terms that strict JSON can hold."""
        costs = {} if self.objective is None else {"objective": finite_or_none(self.objective)}
        return {
            "status": self.status.value,
            "method": self.method,
            "log_value": finite_or_none(self.log_value),
            "upper_bound": finite_or_none(self.upper_bound),
            **costs,
            "gap": finite_or_none(self.gap),
            "seconds": self.seconds,
            "stopped_by": self.stopped_by,
            "states": None if self.states is None else self.variables.visible(self.states.tolist()),
        }
