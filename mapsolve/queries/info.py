"""A model's sizes, and what elimination would cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.elimination.calibration import calibration_memory
from mapsolve.model.variables import Assignment
from mapsolve.queries.options import ModelSource, as_model
from mapsolve.queries.posterior import Posterior, find_plan
from mapsolve.structure.orders import components


class Info(NamedTuple):
    """The fields from `free_variables` on take the evidence into account, and belong to the best order found.

    If `fully_priced` is false, pricing stopped at an absurd cost, and the width and the costs are lower limits.
    """

    variables: int
    largest_domain: int
    factors: int
    largest_arity: int
    entries: int
    zeros: int
    observed: int
    free_variables: int
    components: int
    induced_width: int
    elimination_work: float
    elimination_bytes: float
    marginals_bytes: float
    fully_priced: bool


def info(model: ModelSource, evidence: Assignment | None = None) -> Info:
    """Measure a model without allocating any table. Work counts table entries visited."""
    posterior = Posterior(as_model(model), evidence)
    flat, plan = posterior.original, find_plan(posterior.model, posterior.stop)
    zeros = np.diff(np.searchsorted(np.flatnonzero(flat.values == -np.inf), flat.table_start))
    return Info(
        variables=flat.variable_count,
        largest_domain=int(flat.sizes.max(initial=0)),
        factors=flat.factor_count,
        largest_arity=int(flat.arities.max(initial=0)),
        entries=flat.entry_count,
        zeros=int(zeros[flat.table_of].sum()),
        observed=len(posterior.observed),
        free_variables=len(posterior.free),
        components=int(components(posterior.model).max(initial=-1)) + 1,
        induced_width=plan.width,
        elimination_work=plan.work,
        elimination_bytes=plan.memory(),
        marginals_bytes=calibration_memory(plan),
        fully_priced=plan.kernel.planned,
    )
