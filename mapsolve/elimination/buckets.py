"""Running a priced elimination order, for maxima, sums or a mix of both."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Floats, Ints, starts_of


class StoppedError(Exception):
    """The stop flag was raised before the work had a result."""


def poll(stop: Stop | None) -> None:
    """For use between long steps in Python."""
    if stop and stop.raised:
        raise StoppedError


class Elimination:
    """The outcome of running a plan, valid until that plan is run again.

    `weights` holds one number per step: 0 maximises (the default), 1 sums, and w gives w * log sum exp(. / w).
    With `keep`, every message stays available. `bias` adds a log value to each state of the eliminated variables,
    which is how one plan serves any evidence.
    """

    def __init__(
        self, plan: Plan, weights: Floats | None = None, *, keep: bool = False, bias: Floats | None = None
    ) -> None:
        if not plan.model.is_plain:
            raise TypeError("elimination takes plain tables only")
        self.plan = plan
        if plan.work == np.inf or not plan.buckets.run(
            np.zeros(len(plan.order)) if weights is None else weights, keep, bias
        ):
            raise StoppedError

    def messages(self, steps: Ints) -> FlatModel:
        """These steps' messages as factors. Without `keep`, only those that no step takes in remain."""
        table_start = starts_of(self.plan.message_sizes[steps].astype(np.int64))
        values = self.plan.buckets.message_values(steps)
        sizes = self.plan.model.sizes
        return FlatModel(sizes, *self.plan.message_scopes(steps), np.arange(len(steps)), table_start, values)

    @cached_property
    def remaining_variables(self) -> Ints:
        remains = np.ones(self.plan.model.variable_count, bool)
        remains[self.plan.order] = False
        return np.flatnonzero(remains)

    @cached_property
    def model(self) -> FlatModel:
        """What is left, over `remaining_variables`."""
        plan, last = self.plan, len(self.plan.order)
        untouched = plan.model.select(np.flatnonzero(plan.factor_buckets == last))
        untouched.constant = plan.model.constant
        parts = [untouched, self.messages(np.flatnonzero(plan.parents == last))]
        return FlatModel.joined(plan.model.sizes, parts).over(self.remaining_variables)

    def steps(self) -> list[Step]:
        plan = self.plan
        buckets = np.append(plan.factor_buckets[plan.model.arities > 0], plan.parents)
        return [Step("eliminate", (plan.order, *plan.message_scopes(), buckets))]

    @property
    def log_value(self) -> float:
        """The maximum or the sum, once every variable is eliminated."""
        return float(self.plan.buckets.total())

    def undo(self, states: Ints, first_step: int = 0) -> Ints:
        """Extend states of the remaining variables through the argmax tables of the steps from `first_step` on."""
        extended: Ints = self.plan.buckets.backtrack(states, first_step)
        return extended

    def project(self, states: Ints) -> Ints:
        return states[self.remaining_variables]
