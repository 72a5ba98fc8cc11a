"""What an elimination order makes of a model's graph: cliques, their tree, and a trace to read."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.model.factor import name_list
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.variables import Assignment, Variables
from mapsolve.structure.orders import Plan, best_plan
from mapsolve.support.checks import check_ordered
from mapsolve.support.errors import LimitError

Names = tuple[Hashable, ...]


def _listed(names: Iterable[Hashable]) -> str:
    return ", ".join(map(str, names))


class Clique(NamedTuple):
    """A node of a junction tree: the variables that it shares with its parent, and the rest."""

    separator: Names
    residual: Names
    parent: int | None

    @property
    def variables(self) -> Names:
        return self.separator + self.residual

    def __str__(self) -> str:
        link = "root" if self.parent is None else f"separator {{{_listed(self.separator)}}} to {self.parent}"
        return f"{{{_listed(self.variables)}}}, {link}"


def _plan(model: FactorGraph, order: Iterable[Hashable] | None) -> Plan:
    flat = model.compact
    return best_plan(flat) if order is None else Plan(flat, model.variables.ordering(order))


def _message_scopes(plan: Plan) -> list[list[int]]:
    if not plan.kernel.planned:
        raise LimitError(
            f"the cliques of this order are too many and too large to list: one has {plan.width} variables"
        )
    starts, variables = plan.message_scopes()
    return [variables[start:end].tolist() for start, end in itertools.pairwise(starts)]


def elimination_order(model: ModelSource) -> list[Hashable]:
    """The cheapest order that the heuristics find."""
    model = as_model(model)
    return [model.variables.name(variable) for variable in best_plan(model.compact).order.tolist()]


def elimination_cliques(model: ModelSource, order: Iterable[Hashable] | None = None) -> list[Names]:
    """Each step's variable, followed by its neighbours at that moment."""
    model = as_model(model)
    plan = _plan(model, order)
    steps = zip(plan.order.tolist(), _message_scopes(plan), strict=True)
    return [tuple(map(model.variables.name, [variable, *scope])) for variable, scope in steps]


def induced_width(model: ModelSource, order: Iterable[Hashable] | None = None) -> int:
    """The most neighbours that a variable has when its turn comes, in this order or the best one found."""
    return max(map(len, _message_scopes(_plan(as_model(model), order))), default=0)


def clique_tree(plan: Plan, variables: Variables) -> list[Clique]:
    """The maximal cliques of a plan for all variables, each after its parent."""
    scopes, parents = _message_scopes(plan), plan.parents.tolist()
    cliques: list[Clique] = []
    clique_of: dict[int, int] = {}
    for step, variable in reversed(list(enumerate(plan.order.tolist()))):
        separator, own = tuple(map(variables.name, reversed(scopes[step]))), variables.name(variable)
        above = clique_of.get(parents[step])
        if above is not None and len(cliques[above].variables) == len(separator):  # The clique above is not maximal.
            cliques[above] = cliques[above]._replace(residual=(*cliques[above].residual, own))
            clique_of[step] = above
        else:
            clique_of[step] = len(cliques)
            cliques.append(Clique(separator, (own,), above))
    return cliques


def elimination_trace(model: ModelSource, order: Iterable[Hashable], evidence: Assignment | None = None) -> str:
    """One line per step: the factors that it takes and the one that it makes. Variables not in the order remain."""
    model = as_model(model)
    check_ordered("order", order)
    flat, variables = model.compact, model.variables
    observed = list(variables.observed(evidence))
    scopes = [flat.scope(factor).tolist() for factor in range(flat.factor_count)]
    scopes = [[variable for variable in scope if variable not in observed] for scope in scopes]
    steps = [variable for variable in variables.distinct(name_list(order, "order")) if variable not in observed]
    plan = Plan(FlatModel.of_tables(flat.sizes, scopes, [np.empty(0)] * len(scopes)), np.array(steps, np.int64))
    scopes += map(sorted, _message_scopes(plan))
    shown = [f"f{table}({_listed(map(variables.name, scope))})" for table, scope in enumerate(scopes)]
    taken: list[list[str]] = [[] for _ in range(len(steps) + 1)]
    for text, bucket in zip(shown, plan.kernel.bucket_of.tolist(), strict=True):
        taken[bucket].append(text)
    made = shown[flat.factor_count :]
    lines = [f"{variables.name(v)}: {' '.join(taken[step])} -> {made[step]}" for step, v in enumerate(steps)]
    return "\n".join([*lines, f"left: {' '.join(taken[-1])}", f"induced width: {plan.width}"])
