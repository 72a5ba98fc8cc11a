"""What a value and a proved bound show, by the rule of `model/precision.py`, and whether claims follow from them."""

from __future__ import annotations

import math

from mapsolve.certificate.rounding import allowance, sum_above
from mapsolve.model.certificate import Certificate
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING, Precision, Total, magnitude_at
from mapsolve.model.result import Status
from mapsolve.support.arrays import Ints


class Judge:
    """An assignment comes as its `entries`, since their sum may have no float."""

    def __init__(self, model: FactorGraph, precision: Precision) -> None:
        self._model, self._precision = model, precision

    def is_solution(self, states: Ints) -> bool:
        return self._model.evaluate(states, self._precision)[0] > -math.inf

    def _decimal_error(self, total: float) -> float:
        """How far a total of floats may lie from that of the decimals for which they stand."""
        return allowance(0) * magnitude_at(self._model.compact, total) if self._precision.decimals else 0.0

    def _to_step(self, bound: float) -> float:
        """The bound lowered to the last whole step, where values come in steps."""
        if self._precision.decimals is None or not math.isfinite(bound):
            return bound
        steps = self._precision.last_step(bound + self._decimal_error(bound))
        return float(Total(steps, self._precision.decimals))

    def on_solutions(self, bound: float) -> float:
        """A bound on all assignments as one on solutions, which must beat the model's floor."""
        return bound if self._to_step(bound) > self._model.floor else -math.inf

    def in_whole_steps(self, bound: float) -> float:
        """The bound without a fraction of a step, but for what floats add to a decimal."""
        return min(bound, self._to_step(bound) + self._decimal_error(bound)) if math.isfinite(bound) else bound

    def status(self, entries: list[float], bound: float) -> Status:
        if (value := math.fsum(entries)) == -math.inf:
            return Status.of(False, bound == -math.inf)
        gap = sum_above([bound, self._decimal_error(value), *(-entry for entry in entries)])
        return Status.of(True, self._precision.closes(gap, 0))  # The gap has all rounding in it already.

    def _leeway(self, figure: float) -> float:
        """How far rounding may have moved a claim of this figure. It hides no step, and no large cost widens it."""
        if not math.isfinite(figure):
            return 0.0
        magnitude = magnitude_at(self._model.compact, figure)
        most = self._precision.tolerance(magnitude)
        if not self._precision.counts_steps(magnitude):
            most = max(most, ROUNDING * abs(figure))
        return min(ROUNDING * magnitude, most)

    def false_claim(self, certificate: Certificate, entries: list[float], bound: float) -> str | None:
        """Why a claim does not follow, if one does not. Each comparison fails for NaN."""
        value, claimed_value, claimed_bound = math.fsum(entries), certificate.log_value, certificate.upper_bound
        if not (claimed_value <= value or claimed_value - value <= self._leeway(value)):
            return f"the assignment has the log value {value!r}, and not {claimed_value!r} as claimed"
        least = min(bound, self._to_step(bound))
        if not (claimed_bound >= least or least - claimed_bound <= self._leeway(bound)):
            return f"the proof gives the bound {bound!r}, and not {claimed_bound!r} as claimed"
        if not claimed_bound >= claimed_value:
            return f"it claims the bound {claimed_bound!r}, which lies below its log value {claimed_value!r}"
        return None
