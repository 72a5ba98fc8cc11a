"""The automata of cost files, which may offer several paths for one word, and may forgive mistakes."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from mapsolve.formats.constraints import Constraints, as_wholes, charges
from mapsolve.model.kinds.automaton import MOST_TRANSITIONS, Automaton, closed
from mapsolve.model.structured import Transition, determinised
from mapsolve.support.arrays import Ints
from mapsolve.support.errors import LimitError

_END = -1  # A node of our own, and the mark that leads to it.


class Language(NamedTuple):
    """Log values for beginning and ending at a node, and for each (node, state, next node). The best path counts."""

    starts: dict[int, float]
    ends: dict[int, float]
    arcs: dict[tuple[int, int, int], float]


def with_mistakes(language: Language, states: int, loss: float, *, edits: bool) -> Language:
    """Any state may pass for another, at a loss. With `edits`, a state may also be left out, or one put before it."""
    successors = defaultdict(set)
    for source, _, target in language.arcs:
        successors[source].add(target)
    mistakes: dict[tuple[int, int, int], int] = {}
    for source in sorted({*language.starts, *(node for arc in language.arcs for node in arc[::2])}):
        if edits:
            mistakes |= {(source, state, source): 1 for state in range(states)}
        inserted, reached, seen = 0, {source}, {source}
        while reached:
            steps = [(node, target) for node in reached for target in successors[node]]
            if len(mistakes) + len(steps) * states > MOST_TRANSITIONS:
                raise LimitError(f"its automaton would have over {MOST_TRANSITIONS:,} transitions")
            for node, target in steps:
                for state in range(states):
                    count = inserted + ((node, state, target) not in language.arcs)
                    mistakes[source, state, target] = min(count, mistakes.get((source, state, target), count))
            reached = {target for _, target in steps if edits} - seen
            inserted, seen = inserted + 1, seen | reached
    values = charges(np.array(list(mistakes.values()), float), loss).tolist()
    return language._replace(arcs=dict(zip(mistakes, values, strict=True)))


def add_language(factors: Constraints, scope: Ints, language: Language) -> None:
    wholes, scale = as_wholes(np.array([value for part in language for value in part.values()], float))
    values, sizes = iter(wholes.tolist()), factors.sizes[scope].tolist()
    parts: list[dict[Any, float]] = [
        {key: value for key, value in zip(part, values, strict=False) if value > -math.inf} for part in language
    ]
    starts, ends, arcs = parts
    if len(starts) == 1 and len({arc[:2] for arc in arcs}) == len(arcs):
        factors.add_automaton(scope, _layered(factors, sizes, Language(starts, ends, arcs)), scale)
        return
    # A mark after the last variable collects the values of the ends.
    transitions: list[Transition] = [(a, state, b, value) for (a, state, b), value in arcs.items()]
    transitions += [(node, _END, _END, value) for node, value in ends.items()]
    *layers, last, marks = determinised([*map(range, sizes), [_END]], transitions, starts, {_END}).layers
    factors.add_automaton(scope, Automaton([*layers, closed(last, marks[:, 0, 1])]), scale)


def _layered(factors: Constraints, sizes: list[int], language: Language) -> Automaton:
    """A deterministic automaton, in which variables of one size share a layer."""
    ((start, start_value),) = language.starts.items()
    nodes = dict.fromkeys([start, *language.ends, *(node for arc in language.arcs for node in arc[::2])])
    number_of = {node: number for number, node in enumerate(nodes)}
    factors.reserve(2 * len(nodes) * max(sizes))
    whole, final_values = np.tile([0, -math.inf], (len(nodes), max(sizes), 1)), np.full(len(nodes), -math.inf)
    for (source, state, target), value in language.arcs.items():
        whole[number_of[source], state : state + 1] = number_of[target], value
    final_values[[number_of[node] for node in language.ends]] = list(language.ends.values())
    layer_of = {size: whole[:, :size] for size in set(sizes)}
    *layers, last = map(layer_of.__getitem__, sizes)
    return Automaton([*layers, closed(last, final_values)], 0, start_value)
