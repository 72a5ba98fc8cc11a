"""What sums need beyond the evidence: a cost file's limit on the total, and large costs kept from hiding small ones."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from mapsolve.elimination.calibration import KeptElimination
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import EXACT_WHOLES, TOLERANCE, Precision, in_steps, magnitude_at
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.posterior import UNDERFLOW, Posterior, SoftEvidence, has_large_costs
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import LimitError

Values = TypeVar("Values", float, Floats)

SUM_PRECISION = Precision(TOLERANCE, None)  # Sums come in no steps.
_NEGLIGIBLE = 30.0  # A share of exp(-30) is lost among the rounding errors of a sum.
# The limit becomes a table over all variables up to so many entries, and so many additions to fill it.
_MOST_LISTED, _MOST_ADDITIONS = 2**16, 1e8


def log_count(model: FlatModel) -> float:
    """The log of the number of assignments."""
    return float(np.log(model.sizes).sum())


def beyond_doubles(graph: FactorGraph, log_value: float) -> bool:
    """Whether a cost file's total is so large that reading its costs may have rounded them by the tolerance."""
    if graph.objective_sign is None or log_value == -math.inf or SUM_PRECISION.closes(0.0, abs(log_value)):
        return False
    return abs(log_value) * 10.0 ** (graph.compact.decimals or 0) > EXACT_WHOLES


def imprecise() -> LimitError:
    return LimitError(
        "the costs that must be paid are too large for floating point to tell likely assignments apart; "
        "solve compares them exactly"
    )


def limit_binds() -> LimitError:
    return LimitError(
        "the model's limit on the total could change this answer, and only solve, top and solve_many can always honour "
        "it; to do without it, set model.floor = -math.inf or give --ignore-limit"
    )


def excluded_value(graph: FactorGraph, likelihoods: Mapping[int, Floats]) -> float:
    """The most that an assignment beyond the limit can score with the soft evidence; -inf if there is none."""
    if graph.floor == -math.inf:
        return -math.inf
    from mapsolve.formats.costs import limit_can_bind

    return graph.floor + sum(float(logs.max()) for logs in likelihoods.values()) if limit_can_bind(graph) else -math.inf


def is_negligible(excluded: float, model: FlatModel, log_sum: float) -> bool:
    """Whether this sum would stay as it is without all assignments that score `excluded` or less."""
    return excluded == -math.inf or excluded + log_count(model) + _NEGLIGIBLE <= log_sum


class Distribution(Posterior):
    """A posterior to be summed. `model` has the user's distribution, but only `restore` gives the user's log values.

    Assignments beyond the limit on the total may still be possible in `model`; none of them scores above `excluded`.
    """

    def __init__(
        self,
        graph: FactorGraph,
        evidence: Assignment | None,
        soft_evidence: SoftEvidence | None = None,
        memory_limit: float | str | None = None,
        needed: Iterable[int] | None = None,
        *,
        summed: bool = True,
    ) -> None:
        needed = needed if graph.floor == -math.inf else None  # Under a limit, no table sums to one.
        super().__init__(graph, evidence, soft_evidence, memory_limit, needed, summed=summed)
        self.graph, self.excluded = graph, excluded_value(graph, self.likelihoods)
        self._unit = self._new_unit = 0.0
        if self.excluded > -math.inf:
            self._apply_limit()
        if has_large_costs(self.model):
            self._shrink_costs()

    def _apply_limit(self) -> None:
        given, floor = condition(self.original, self.observed).model, self.graph.floor
        count = math.prod(given.sizes[:64].tolist())
        if count > _MOST_LISTED or count * given.factor_count > _MOST_ADDITIONS:
            if given.ceiling <= floor:
                self.offset = self.excluded = -math.inf
            return
        precision = self.graph.precision()
        decimals = precision.decimals or 0
        if precision.decimals is not None and floor < math.inf:
            floor = precision.last_step(floor)
        grid = np.indices(given.sizes.tolist(), sparse=True)
        totals = np.full(given.sizes, in_steps(np.array([given.constant]), decimals)[0])
        for factor in range(given.factor_count):
            steps = in_steps(given.table(factor).reshape(-1), decimals).reshape(given.sizes[given.scope(factor)])
            totals += steps[tuple(grid[variable] for variable in given.scope(factor))]
        self.excluded = -math.inf
        if not (totals > floor).any():
            self.offset = -math.inf
        elif (totals[totals <= floor] > -math.inf).any():
            limit = FlatModel.of_tables(given.sizes, [range(totals.ndim)], [np.where(totals > floor, 0.0, -np.inf)])
            self.model = FlatModel.joined(self.model.sizes, [self.model, limit])

    def _shrink_costs(self) -> None:
        """If the large costs are multiples of one unit, any other unit that leaves no mass to a further one will do."""
        from mapsolve.presolve.levels import Levels

        levels = Levels(self.model, math.inf)
        self.offset += math.fsum(self.model.per_factor(self.model.ranges.greatest).tolist())
        room = 2 * math.ceil(UNDERFLOW + log_count(self.model))
        if not levels.unit:
            self.model = levels.model
            return
        self._unit, self._new_unit = levels.unit, min(levels.unit, levels.new_unit + room)
        values = levels.model.values
        counts = np.rint(np.where(values > -np.inf, values, 0) / levels.new_unit)
        self.model = levels.model.with_values(values + counts * (self._new_unit - levels.new_unit), 0.0)

    def _units(self, values: Values) -> Values:
        """How many large costs these values of `model` hold."""
        return np.rint(np.nan_to_num(values, neginf=0) / self._new_unit)  # type: ignore[no-any-return]

    def restore(self, values: Values) -> Values:
        """A score, a sum or a bound on `model` in the user's terms. The map is monotone."""
        if not self._unit:
            return values + self.offset
        units = self._units(values)
        return (units * self._unit + self.offset) + (values - units * self._new_unit)

    def difference(self, first: Values, second: float) -> Values:
        """`restore(first) - restore(second)`, without the rounding of either."""
        units = self._units(first) - self._units(second) if self._unit else 0.0
        return (first - second - units * self._new_unit) + units * self._unit

    def magnitude(self, log_value: float) -> float:
        """How large the terms of a score or a sum of `model` are in all."""
        return magnitude_at(self.model, log_value) if log_value > -math.inf else 0.0

    def resolves(self, log_value: float, gap: float = 0.0) -> bool:
        """Whether rounding and this gap together stay within the tolerance, around a score or a sum of `model`."""
        closes = SUM_PRECISION.closes(gap, self.magnitude(log_value))
        return closes and not beyond_doubles(self.graph, self.restore(log_value))

    def limit_matters(self, log_sum: float) -> bool:
        """Whether a sum of `model`, of this value or more, could change under the limit on the total."""
        return not is_negligible(self.excluded, self.model, self.restore(log_sum))

    def check_limit(self, log_sum: float) -> None:
        """Refuse a sum that the limit could change."""
        if log_sum + self.offset > -math.inf and self.limit_matters(log_sum):
            raise limit_binds()

    def eliminate(self, plan: Plan, weight: float) -> KeptElimination:
        """Sum (weight 1) or maximise (weight 0) over every variable, for a query that needs possible evidence."""
        elimination = self.run(plan, lambda: KeptElimination(plan, np.full(len(plan.order), weight)))
        if elimination.log_value + self.offset == -math.inf:
            raise self.impossible()
        return elimination
