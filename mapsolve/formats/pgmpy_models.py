"""pgmpy's models."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mapsolve.formats.conditionals import is_bayesian
from mapsolve.formats.costs import limit_can_bind
from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.model.factor import require_axes
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.networks import BayesianNetwork, MarkovRandomField
from mapsolve.support.errors import InputError, LimitError
from mapsolve.support.extras import import_extra

_LARGEST_EXPONENT = 708  # Beyond it, the exponential overflows or loses digits.
_BYTES_PER_ENTRY = 24  # Its log, its value, and the copy that pgmpy takes.


@contextmanager
def _quiet() -> Iterator[None]:
    """pgmpy logs and warns about matters that are not the user's."""
    logger = logging.getLogger("pgmpy")
    silence = logging.Filter("none")
    logger.addFilter(silence)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(silence)


def from_pgmpy(model: Any) -> FactorGraph:
    """A `BayesianNetwork` from pgmpy's, or a `MarkovRandomField` from its Markov network or factor graph."""
    is_network = hasattr(model, "cpds")
    factors = model.cpds if is_network else getattr(model, "factors", None)
    if factors is None or not all(hasattr(factor, "state_names") for factor in factors):
        raise InputError(f"expected a discrete pgmpy model, not {type(model).__name__}")
    states: dict[Any, list[Any]] = {}
    for factor in factors:
        for name in factor.variables[: 1 if is_network else None]:
            states.setdefault(name, list(factor.state_names[name]))
    result = BayesianNetwork() if is_network else MarkovRandomField()
    for name in model.nodes:
        if name in states:
            result.add_variable(name, states[name])
        elif not hasattr(name, "state_names"):  # In a factor graph, the factors are nodes too.
            raise InputError(f"variable {name!r} has no table")
    for factor in factors:
        # Factors may list one variable's states in different orders, and a CPD has its child first.
        indices = [result.variables.index(name) for name in factor.variables]
        if any(set(factor.state_names[name]) != set(states[name]) for name in factor.variables):
            raise InputError(f"the table on {factor.variables} names other states than another table does")
        orders = [
            np.argsort([result.variables.state_index(index, state) for state in factor.state_names[name]])
            for index, name in zip(indices, factor.variables, strict=True)
        ]
        table = np.asarray(factor.values)[np.ix_(*orders)]
        if is_network:
            result.add_factor([*factor.variables[1:], factor.variables[0]], np.moveaxis(table, 0, -1))
        else:
            result.add_factor(factor.variables, table)
    return result


def _require_tables(model: FactorGraph) -> None:
    flat = model.compact
    if not MemoryLimit().allows(_BYTES_PER_ENTRY * flat.table_entries.sum()):
        factor = int(flat.table_entries.argmax())
        raise LimitError(
            f"pgmpy holds whole tables only, and these do not fit in memory: the largest is that of factor {factor}, "
            f"on {flat.arities[factor]:,} variables"
        )
    require_axes(flat.counts.largest_arity)


def to_pgmpy(model: ModelSource) -> Any:
    """A `DiscreteBayesianNetwork` if the factors are conditional tables, or else a `DiscreteMarkovNetwork`."""
    model = as_model(model)
    _require_tables(model)
    with _quiet():
        models, discrete = (
            import_extra(f"pgmpy.{name}", "pgmpy", "to_pgmpy") for name in ("models", "factors.discrete")
        )
    flat, variables = model.flat, model.variables
    if np.abs(flat.values[flat.values > -np.inf]).max(initial=0) > _LARGEST_EXPONENT:
        raise InputError("pgmpy cannot hold entries beyond the range of floating-point numbers")
    if limit_can_bind(model):
        raise InputError("pgmpy cannot hold a limit on the total; set model.floor = -math.inf to do without it")
    is_network = isinstance(model, BayesianNetwork) or is_bayesian(flat)
    result = models.DiscreteBayesianNetwork() if is_network else models.DiscreteMarkovNetwork()
    result.add_nodes_from(variables.names())
    tables = [(flat.scope(factor).tolist(), np.exp(flat.table(factor))) for factor in range(flat.factor_count)]
    # pgmpy has no factors without variables, and no variables without factors.
    unused = np.setdiff1d(np.arange(len(variables)), flat.scope_vars).tolist()
    tables += [([variable], np.ones(variables.size(variable))) for variable in unused]
    for scope, table in tables:
        if not scope and len(variables):
            scope, table = [0], np.full(variables.size(0), table)
        names = [variables.name(variable) for variable in scope]
        states = {variables.name(variable): list(variables.state_names(variable)) for variable in scope}
        if is_network:
            result.add_edges_from([(parent, names[-1]) for parent in names[:-1]])
            columns, parents = table.reshape(-1, table.shape[-1]).T, (names[:-1], table.shape[:-1])
            result.add_cpds(discrete.TabularCPD(names[-1], table.shape[-1], columns, *parents, states))
        else:
            result.add_edges_from([(one, other) for index, one in enumerate(names) for other in names[:index]])
            result.add_factors(discrete.DiscreteFactor(names, table.shape, table, states))
    return result
