"""Evidence that is more than one state per variable: likelihoods, and sets of allowed states."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mapsolve.model.factor import log_table
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.variables import Assignment, Variables
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError, LimitError

SoftEvidence = Mapping[Any, Any]


def log_likelihoods(variables: Variables, soft_evidence: SoftEvidence | None) -> dict[int, Floats]:
    """Soft evidence, which gives a variable one likelihood per state in a list or by name, as indices and logs."""
    if soft_evidence is not None and not hasattr(soft_evidence, "items"):
        raise InputError(f"soft evidence must map variables to likelihoods, not be a {type(soft_evidence).__name__}")
    logs = {}
    for name, given in () if soft_evidence is None else soft_evidence.items():
        variable, owner = variables.index(name), f"soft evidence on {name!r}"
        if hasattr(given, "items"):
            by_index = {variables.state_index(variable, state): value for state, value in given.items()}
            given = [by_index[state] for state in sorted(by_index)]
        logs[variable] = log_table(given, False, owner)
        if logs[variable].shape != (variables.size(variable),):
            raise InputError(f"{owner}: give one likelihood for each of its {variables.size(variable)} states")
    return logs


def _is_set(variables: Variables, name: Any, state: Any) -> bool:
    """A frozen set may be a state's name."""
    return isinstance(state, set) or (
        isinstance(state, frozenset) and state not in variables.state_names(variables.index(name))
    )


def separate(
    variables: Variables, evidence: Assignment | None, soft_evidence: SoftEvidence | None = None
) -> tuple[dict[int, int], dict[int, Floats]]:
    """The observed states and the log likelihoods, by index. A set of states counts as likelihoods of 1 and 0."""
    logs = log_likelihoods(variables, soft_evidence)
    if evidence is None or not hasattr(evidence, "items"):
        return variables.observed(evidence), logs
    single = {}
    for name, states in evidence.items():
        if _is_set(variables, name, states):
            allowed = np.full(variables.size(variable := variables.index(name)), -math.inf)
            allowed[[variables.state_index(variable, state) for state in states]] = 0
            logs[variable] = logs.get(variable, 0) + allowed
        else:
            single[name] = states
    return variables.observed(single), logs


def only_exclude(logs: Mapping[int, Floats]) -> bool:
    """Whether these log likelihoods leave the values of all possible assignments as they are."""
    return not any(own[own > -math.inf].any() for own in logs.values())


def allowed_states(
    variables: Variables, evidence: Assignment | None, soft_evidence: SoftEvidence | None = None
) -> dict[int, set[int]]:
    """By index, the states that are still possible, for each variable that is observed or has lost some."""
    observed, logs = separate(variables, evidence, soft_evidence)
    left = {variable: set(np.flatnonzero(own > -math.inf).tolist()) for variable, own in logs.items()}
    left = {variable: states for variable, states in left.items() if len(states) < variables.size(variable)}
    return left | {variable: {state} & left.get(variable, {state}) for variable, state in observed.items()}


def as_evidence(variables: Variables, allowed: Mapping[int, set[int]]) -> dict[Hashable, Any]:
    """The reverse of `allowed_states`, in the order of the variables."""
    evidence = {}
    for variable, states in sorted(allowed.items()):
        names = set(map(variables.state_names(variable).__getitem__, states))
        evidence[variables.name(variable)] = names.pop() if len(names) == 1 else names
    return evidence


def hard_evidence(variables: Variables, evidence: Assignment | None, soft_evidence: SoftEvidence | None) -> Assignment:
    """All that can make evidence impossible."""
    return as_evidence(variables, allowed_states(variables, evidence, soft_evidence))


def with_likelihoods(flat: FlatModel, logs: Mapping[int, Floats]) -> FlatModel:
    """They go in the order of the variables, so that a certificate fits however its evidence is listed."""
    if not logs:
        return flat
    chosen = sorted(logs)
    added = FlatModel.of_tables(flat.sizes, [[variable] for variable in chosen], [logs[each] for each in chosen])
    return FlatModel.joined(flat.sizes, [flat, added])


def absorbed(
    model: FactorGraph, evidence: Assignment | None, soft_evidence: SoftEvidence | None = None
) -> tuple[FactorGraph, dict[int, int]]:
    """The model with a further factor for each likelihood and each set of states, and the states that are observed."""
    observed, logs = separate(model.variables, evidence, soft_evidence)
    if not logs:
        return model, observed
    weighed = model.with_flat(with_likelihoods(model.compact, logs))
    if not only_exclude(logs):
        from mapsolve.formats.costs import limit_can_bind

        if model.floor > -math.inf and limit_can_bind(model):
            raise LimitError(
                "soft evidence does not go with the model's limit on the total; "
                "to do without that, set model.floor = -math.inf or give --ignore-limit"
            )
        weighed.floor, weighed.objective_sign = -math.inf, None  # Its values are no longer the file's costs.
    return weighed, observed
