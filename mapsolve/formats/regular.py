"""The automata of cost files, which may offer several paths for one word, and may forgive mistakes."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mapsolve.formats.constraints import Constraints, charges
from mapsolve.model.kinds.automaton import Automaton, closed, require_transitions
from mapsolve.model.kinds.determinisation import arcs_by_state, determinised
from mapsolve.model.precision import as_wholes
from mapsolve.support.arrays import Ints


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
            require_transitions(len(mistakes) + len(steps) * states)
            for node, target in steps:
                for state in range(states):
                    count = inserted + ((node, state, target) not in language.arcs)
                    mistakes[source, state, target] = min(count, mistakes.get((source, state, target), count))
            reached = {target for _, target in steps if edits} - seen
            inserted, seen = inserted + 1, seen | reached
    values = charges(np.array(list(mistakes.values()), float), loss).tolist()
    return language._replace(arcs=dict(zip(mistakes, values, strict=True)))


def add_language(factors: Constraints, scope: Ints, language: Language) -> None:
    nodes = dict.fromkeys([*language.starts, *language.ends, *(node for arc in language.arcs for node in arc[::2])])
    number_of, sizes = {node: number for number, node in enumerate(nodes)}, factors.sizes[scope].tolist()
    sides = [[side.get(node, -math.inf) for node in nodes] or [-math.inf] for side in (language.starts, language.ends)]
    wholes, scale = as_wholes(np.concatenate([*sides, list(language.arcs.values())]))
    starts, ends, values = np.split(wholes, [len(sides[0]), 2 * len(sides[0])])
    pairs = zip(language.arcs, values.tolist(), strict=True)
    transitions = [(number_of[source], state, number_of[target], value) for (source, state, target), value in pairs]
    factors.reserve(2 * len(starts) * max(sizes))
    if len(language.starts) == 1 and len({arc[:2] for arc in language.arcs}) == len(language.arcs):
        whole = np.tile([0, -math.inf], (len(starts), max(sizes), 1))
        for source, state, target, value in transitions:
            whole[source, state : state + 1] = target, value
        layer_of = {size: whole[:, :size] for size in set(sizes)}
        *layers, last = map(layer_of.__getitem__, sizes)
        automaton = Automaton([*layers, closed(last, ends)], 0, starts[0])
    else:
        arcs = arcs_by_state(transitions)
        automaton = determinised([[arcs[state] for state in range(size)] for size in sizes], starts, ends)
    factors.add_automaton(scope, automaton, scale)
