"""Users' arguments for factors with structure, checked and turned from names into blocks."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mapsolve.model.factor import log_table, name_list
from mapsolve.model.flat import ALL_DIFFERENT, AUTOMATON, LINEAR, NOGOOD, NOISY_MAX, SPARSE, Block
from mapsolve.model.kinds.all_different import IGNORED, AllDifferent
from mapsolve.model.kinds.automaton import Automaton, closed
from mapsolve.model.kinds.determinisation import arcs_by_state, determinised
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.kinds.noisy_max import NoisyMax
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import LARGEST_LOG_VALUE
from mapsolve.model.precision import SUM_TOLERANCE, as_wholes
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import as_list
from mapsolve.support.errors import InputError

Transition = tuple[Hashable, Hashable, Hashable, float]


def _block(scope: list[int], kind: int, values: Floats) -> Block:
    return Block(np.array([scope], np.int64), values[None], kind)


def _scope(variables: Variables, names: Any, role: str) -> list[int]:
    if not (scope := variables.distinct(name_list(names, role))):
        raise InputError(f"{role} must name at least one variable")
    return scope


def _mapping(given: Any, role: str) -> dict[Hashable, Any]:
    if not hasattr(given, "items"):
        raise InputError(f"{role} must be a mapping with variables as its keys, not a {type(given).__name__}")
    return dict(given.items())


def _number(given: Any, role: str, absent: float) -> float:
    if given is None:
        return absent
    if not isinstance(given, Real) or not (abs(float(given)) <= LARGEST_LOG_VALUE or float(given) == absent):
        raise InputError(f"{role} must be a number between -1e100 and 1e100, not {given!r}")
    return float(given)


def _penalty(given: Any) -> float:
    if (penalty := _number(given, "penalty", math.inf)) < 0:
        raise InputError(f"penalty must be 0 or more, not {given!r}")
    return penalty


def _numbers(given: Any, role: str, shape: tuple[int, ...]) -> Floats:
    numbers = log_table(given, True, role)
    if numbers.shape != shape or np.isinf(numbers).any():
        raise InputError(f"{role} must be finite numbers of shape {shape}, not {given!r:.80}")
    return numbers


def _indicator(variables: Variables, variable: int, states: Any) -> Floats:
    """1 for the state, or for each of a list or set of states. A tuple may be a state's name."""
    several = isinstance(states, list | set | frozenset | range | np.ndarray) or (
        isinstance(states, tuple) and states not in variables.state_names(variable)
    )
    weights = np.zeros(variables.size(variable))
    weights[[variables.state_index(variable, state) for state in (states if several else [states])]] = 1
    return weights


def _linear(scope: list[int], weights: list[Floats], at_least: Any, at_most: Any, penalty: Any) -> Block:
    low, high = _number(at_least, "at_least", -math.inf), _number(at_most, "at_most", math.inf)
    if at_least is None and at_most is None:
        raise InputError("give at_least, at_most or both")
    if low > high:
        raise InputError(f"at_least is {at_least!r}, above the {at_most!r} of at_most")
    sizes = np.array([len(own) for own in weights])
    return _block(scope, LINEAR, Linear.in_units(np.concatenate(weights), sizes, low, high, _penalty(penalty)).block())


def clause(variables: Variables, literals: Any, penalty: Any) -> Block:
    literals = _mapping(literals, "literals")
    scope = _scope(variables, literals, "literals")
    holds = [_indicator(variables, *literal) for literal in zip(scope, literals.values(), strict=True)]
    if all(own.sum() == len(own) - 1 for own in holds):
        return _block(scope, NOGOOD, Nogood(np.array([own.argmin() for own in holds]), -_penalty(penalty)).block())
    return _linear(scope, holds, 1, None, penalty)


def linear(variables: Variables, terms: Any, at_least: Any, at_most: Any, penalty: Any) -> Block:
    terms = _mapping(terms, "terms")
    scope, weights = _scope(variables, terms, "terms"), []
    for variable, (name, given) in zip(scope, terms.items(), strict=True):
        role = f"the weights of {name!r}"
        if isinstance(given, Mapping):
            weights.append(np.zeros(variables.size(variable)))
            listed = [variables.state_index(variable, state) for state in given]
            weights[-1][listed] = _numbers(list(given.values()), role, (len(given),))
        else:
            weights.append(_numbers(given, role, (variables.size(variable),)))
    return _linear(scope, weights, at_least, at_most, penalty)


def count(variables: Variables, names: Any, state: Any, at_least: Any, at_most: Any, penalty: Any) -> Block:
    scope = _scope(variables, names, "variables")
    states = [state] * len(scope)
    if isinstance(state, Mapping):
        state_of = {variables.index(name): own for name, own in state.items()}
        for odd in set(scope).symmetric_difference(state_of):
            raise InputError(f"variable {variables.name(odd)!r} must be in both variables and state, or in neither")
        states = [state_of[variable] for variable in scope]
    weights = [_indicator(variables, *counted) for counted in zip(scope, states, strict=True)]
    return _linear(scope, weights, at_least, at_most, penalty)


def all_different(variables: Variables, names: Any, penalty: Any, ignore: Any) -> Block:
    scope = _scope(variables, names, "variables")
    number_of: dict[Hashable, int] = {}
    labels_of: dict[Sequence[Hashable], Any] = {}
    domains = [own if isinstance(own, range) else tuple(own) for own in map(variables.state_names, scope)]
    for domain in dict.fromkeys(domains):
        numbers = [
            IGNORED if ignore is not None and name == ignore else number_of.setdefault(name, len(number_of))
            for name in domain
        ]
        labels_of[domain] = np.array(numbers)
    labels = np.concatenate([labels_of[domain] for domain in domains])
    if ignore is not None and labels.min() != IGNORED:
        raise InputError(f"ignore is {ignore!r}, but no variable has such a state")
    return _block(scope, ALL_DIFFERENT, AllDifferent(labels, _penalty(penalty)).block())


def sparse(variables: Variables, names: Any, rows: Any, values: Any, default: Any, log: bool) -> Block:
    scope = _scope(variables, names, "scope")
    place_of: dict[tuple[int, ...], int] = {}
    for place, row in enumerate(as_list("rows", rows)):
        if len(states := as_list(f"row {place}", row)) != len(scope):
            raise InputError(f"row {place} has {len(states)} states, but the scope has {len(scope)} variables")
        if (first := place_of.setdefault(tuple(map(variables.state_index, scope, states)), place)) != place:
            raise InputError(f"row {place} repeats row {first}")
    listed, rest = log_table(values, log, "values"), log_table(default, log, "default")
    if listed.shape not in ((), (len(place_of),)) or rest.shape:
        raise InputError(f"values must be one number or {len(place_of)}, one per row, and default one number")
    indices = np.array(list(place_of), np.int64).reshape(-1, len(scope))
    return _block(scope, SPARSE, Sparse(indices, np.broadcast_to(listed, len(indices)), float(rest)).block())


def _transitions(given: Any, known_states: set[Hashable]) -> list[Transition]:
    transitions = []
    for place, transition in enumerate(as_list("transitions", given)):
        parts = as_list(f"transition {place}", transition)
        if len(parts) not in (3, 4) or not all(isinstance(part, Hashable) for part in parts):
            raise InputError(f"transition {place} must be (from, state, to) or (from, state, to, log value)")
        if parts[1] not in known_states:
            raise InputError(f"transition {place} reads {parts[1]!r}, but no variable has such a state")
        value = _number(parts[3], f"the log value of transition {place}", -math.inf) if len(parts) == 4 else 0.0
        transitions.append((parts[0], parts[1], parts[2], value))
    return transitions


def automaton(variables: Variables, names: Any, given: Any, start: Any, accept: Any) -> Block:
    scope = _scope(variables, names, "variables")
    domains = [tuple(variables.state_names(variable)) for variable in scope]
    transitions = _transitions(given, set().union(*set(domains)))
    nodes = list(dict.fromkeys(node for source, _, target, _ in transitions for node in (source, target)))
    accepted = (
        [accept] if accept in nodes or not isinstance(accept, Iterable) or isinstance(accept, str) else list(accept)
    )
    for role, node in ("start", start), *(("accept", node) for node in accepted):
        if node not in nodes:
            raise InputError(f"{role} names {node!r}, which is in no transition")
    number_of = {node: number for number, node in enumerate(nodes)}
    final_values = np.full(len(nodes), -np.inf)
    final_values[[number_of[node] for node in accepted]] = 0
    if len({transition[:2] for transition in transitions}) < len(transitions):
        wholes, scale = as_wholes(np.array([transition[3] for transition in transitions]))
        pairs = zip(transitions, wholes.tolist(), strict=True)
        arcs = arcs_by_state((number_of[a], state, number_of[b], value) for (a, state, b, _), value in pairs)
        starts = np.where(np.arange(len(nodes)) == number_of[start], 0, -np.inf)
        by_variable = [[arcs[state] for state in domain] for domain in domains]
        return _block(scope, AUTOMATON, determinised(by_variable, starts, final_values).divided(scale).block())
    layer_of = {domain: _layer(domain, transitions, number_of) for domain in set(domains)}
    layers = [*map(layer_of.__getitem__, domains[:-1]), closed(layer_of[domains[-1]], final_values)]
    return _block(scope, AUTOMATON, Automaton(layers, number_of[start]).block())


def _layer(domain: Sequence[Hashable], transitions: list[Transition], number_of: dict[Hashable, int]) -> Floats:
    layer, index_of = (
        np.tile([0, -np.inf], (len(number_of), len(domain), 1)),
        {name: i for i, name in enumerate(domain)},
    )
    for source, state, target, value in transitions:
        if state in index_of:
            layer[number_of[source], index_of[state]] = number_of[target], value
    return layer


def _family(variables: Variables, child: Hashable, parents: Any) -> list[int]:
    return variables.distinct([*name_list(parents, "parents"), child])


def noisy_or(variables: Variables, child: Hashable, parents: Any, strengths: Any, leak: Any) -> Block:
    scope = _family(variables, child, parents)
    for variable in scope:
        if (size := variables.size(variable)) != 2:
            raise InputError(f"variable {variables.name(variable)!r} must have 2 states, not {size}")
    own = _numbers(strengths, "strengths", () if isinstance(strengths, Real) else (len(scope) - 1,))
    probabilities = np.zeros(2 * len(scope) - 1)
    probabilities[0], probabilities[2::2] = _numbers(leak, "leak", ()), own
    if probabilities.min() < 0 or probabilities.max() > 1:
        raise InputError(f"{'strengths' if 0 <= probabilities[0] <= 1 else 'leak'} must lie from 0 to 1")
    return _block(scope, NOISY_MAX, NoisyMax.of_effects(np.column_stack([1 - probabilities, probabilities])).block())


def noisy_max(variables: Variables, child: Hashable, parents: Any, effects: Any, leak: Any, falling: Any) -> Block:
    scope, rising = _family(variables, child, parents), slice(None, None, -1 if falling else 1)
    levels, effects = variables.size(scope[-1]), as_list("effects", effects)
    if len(effects) != len(scope) - 1:
        raise InputError(f"effects must hold a table for each of the {len(scope) - 1} parents, not {len(effects)}")
    tables = {"leak": _numbers(np.eye(levels)[0, rising] if leak is None else leak, "leak", (levels,))[None]}
    for parent, table in zip(scope, effects, strict=False):
        role = f"the effects of {variables.name(parent)!r}"
        tables[role] = _numbers(table, role, (variables.size(parent), levels))
    for role, table in tables.items():
        if table.min() < 0 or np.abs(table.sum(axis=1) - 1).max() > SUM_TOLERANCE:
            raise InputError(f"{role} must be probabilities that sum to 1 over the child's states")
    terms = NoisyMax.of_effects(np.concatenate(list(tables.values()))[:, rising]).terms
    return _block(scope, NOISY_MAX, NoisyMax(terms[:, rising]).block())
