"""Independence that can be read off a model's graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np

from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.model.factor import name_list
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.networks import BayesianNetwork
from mapsolve.structure.orders import components
from mapsolve.support.arrays import Ints, Mask, starts_of
from mapsolve.support.errors import InputError


def _marked(model: FactorGraph, names: Iterable[Hashable], role: str) -> Mask:
    marked = np.zeros(len(model.variables), bool)
    marked[[model.variables.index(name) for name in name_list(names, role)]] = True
    return marked


def _reach(model: FactorGraph, sources: Mask, others: Mask, given: Mask) -> tuple[Mask, Ints]:
    """The variables joined to the sources by paths that avoid `given`, and the factors on those paths.

    In a Bayesian network only the ancestors of the variables concerned count, which turns this into d-separation.
    """
    flat = model.compact
    is_open = ~given[flat.scope_vars]
    if isinstance(model, BayesianNetwork):
        ancestors = model.with_ancestors(np.flatnonzero(sources | others | given).tolist())
        is_open &= np.repeat(np.isin(flat.scope_vars[flat.scope_start[1:] - 1], ancestors), flat.arities)
    scopes = starts_of(is_open.astype(np.int64))[flat.scope_start], flat.scope_vars[is_open]
    # Only the scopes of this model are read, so its tables need not fit them.
    labels = components(FlatModel(flat.sizes, *scopes, flat.table_of, flat.table_start, flat.values))
    reached = np.isin(labels, labels[sources]) & ~given
    factor_of_slot = np.repeat(np.arange(flat.factor_count), flat.arities)
    touching = np.bincount(factor_of_slot[is_open & reached[flat.scope_vars]], minlength=flat.factor_count)
    return reached, np.flatnonzero(touching)


def separated(
    model: ModelSource, first: Iterable[Hashable], second: Iterable[Hashable], given: Iterable[Hashable] = ()
) -> bool:
    """Whether the graph makes two sets of variables independent given a third: d-separation in a Bayesian network."""
    model = as_model(model)
    sources, targets = _marked(model, first, "first"), _marked(model, second, "second")
    return not _reach(model, sources, targets, _marked(model, given, "given"))[0][targets].any()


def d_separated(
    network: ModelSource, first: Iterable[Hashable], second: Iterable[Hashable], given: Iterable[Hashable] = ()
) -> bool:
    """`separated`, for a model that must have arcs."""
    if not isinstance(network := as_model(network), BayesianNetwork):
        raise InputError("d-separation needs a BayesianNetwork: use separated, or BayesianNetwork.from_factor_graph")
    return separated(network, first, second, given)


def markov_blanket(model: ModelSource, name: Hashable) -> set[Hashable]:
    """The variables that share a factor with this one: in a Bayesian network, parents, children and their parents."""
    model = as_model(model)
    flat, variable = model.compact, model.variables.index(name)
    start, factors, _ = flat.uses
    around = {
        other for factor in factors[start[variable] : start[variable + 1]] for other in flat.scope(factor).tolist()
    }
    return set(map(model.variables.name, around - {variable}))


def prune(model: ModelSource, variables: Iterable[Hashable], given: Iterable[Hashable] = ()) -> FactorGraph:
    """The part of a model that decides the posterior of `variables`, for any possible evidence on `given`.

    It keeps the given variables too, so it takes the same evidence. Its MAP assignment and its Z differ.
    """
    model = as_model(model)
    wanted, observed = _marked(model, variables, "variables"), _marked(model, given, "given")
    reached, factors = _reach(model, wanted, wanted, observed)
    kept = np.flatnonzero(reached | observed)
    part = FactorGraph.from_flat(model.compact.select(factors).over(kept))
    part.variables = model.variables.select(kept.tolist())
    return part
