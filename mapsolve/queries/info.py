"""A model's sizes, and what elimination would cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.elimination.calibration import calibration_memory
from mapsolve.kernels.base import Stop
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.evidence import SoftEvidence, separate
from mapsolve.queries.options import ModelSource, as_model
from mapsolve.queries.posterior import find_plan
from mapsolve.structure.orders import components
from mapsolve.support.errors import LimitError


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


def info(model: ModelSource, evidence: Assignment | None = None, *, soft_evidence: SoftEvidence | None = None) -> Info:
    """Measure a model without eliminating anything. Work counts table entries visited.

    Soft evidence and sets of states leave their variables free, at the same price.
    """
    model = as_model(model)
    flat, observed = model.compact, separate(model.variables, evidence, soft_evidence)[0]
    tables, given = flat.tables_and_rest[0], condition(flat, observed).model
    try:
        plan = find_plan(given if given.kinds is None else Decomposition(given, MemoryLimit()).model, Stop())
    except LimitError:  # Priced as whole tables.
        plan = find_plan(given, Stop())
    zeros = np.diff(np.searchsorted(np.flatnonzero(tables.values == -np.inf), tables.table_start))
    return Info(
        variables=flat.variable_count,
        largest_domain=int(flat.sizes.max(initial=0)),
        factors=flat.factor_count,
        largest_arity=int(flat.arities.max(initial=0)),
        entries=flat.entry_count,
        zeros=int(zeros[tables.table_of].sum()),
        observed=len(observed),
        free_variables=given.variable_count,
        components=int(components(given).max(initial=-1)) + 1,
        induced_width=plan.width,
        elimination_work=plan.work,
        elimination_bytes=plan.memory(),
        marginals_bytes=calibration_memory(plan),
        fully_priced=plan.kernel.planned,
    )
