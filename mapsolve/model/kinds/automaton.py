"""Automata that read the states of a scope in order, with a log value on each transition."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError

MOST_TRANSITIONS = 2_000_000  # Of an automaton that is unrolled one transition at a time, which takes some seconds.
Node = TypeVar("Node", bound=Hashable)


def require_transitions(count: int) -> None:
    if count > MOST_TRANSITIONS:
        raise LimitError(f"its automaton would have over {MOST_TRANSITIONS:,} transitions")


class Automaton(NamedTuple):
    """A layer per variable, of shape (nodes, states, 2): the next node and the log value, or 0 and -inf where there is
    no transition. Variables may share one layer, which is then stored once. Every node after the last layer accepts.
    """

    layers: Sequence[Floats]
    start: int = 0
    start_value: float = 0.0

    @classmethod
    def unrolled(
        cls,
        sizes: Sequence[int],
        start: Node,
        step: Callable[[int, Node, int], tuple[Node, float] | None],
        finish: Callable[[Node], float],
    ) -> Automaton:
        """From `step(position, node, state)`, which gives the next node and a log value, and each last node's value."""
        nodes, layers, count = [start], [], 0
        for position, size in enumerate(sizes):
            require_transitions(count := count + len(nodes) * size)
            number_of: dict[Node, int] = {}
            arcs = [step(position, node, state) for node in nodes for state in range(size)]
            numbered = [
                (number_of.setdefault(arc[0], len(number_of)), arc[1]) if arc else (0, -math.inf) for arc in arcs
            ]
            layers.append(np.array(numbered or [(0, -math.inf)] * size, float).reshape(-1, size, 2))
            nodes = list(number_of)
        return cls([*layers[:-1], closed(layers[-1], np.array([finish(node) for node in nodes] or [0.0]))])

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> Automaton:
        index = block[3 : 3 + 2 * len(sizes)].astype(np.int64).reshape(-1, 2).tolist()
        shapes = zip(index, sizes.tolist(), strict=True)
        layers = [block[at : at + 2 * width * size].reshape(width, size, 2) for (at, width), size in shapes]
        return cls(layers, int(block[0]), float(block[1]))

    def block(self) -> Floats:
        distinct = {id(layer): layer for layer in self.layers}
        ends = 3 + 2 * len(self.layers) + np.cumsum([layer.size for layer in distinct.values()])
        end_of = dict(zip(distinct, ends.tolist(), strict=True))
        index = [(end_of[id(layer)] - layer.size, len(layer)) for layer in self.layers]
        header = self.start, self.start_value, max(map(len, distinct.values()))
        return np.concatenate([header, index, *distinct.values()], axis=None)

    def divided(self, scale: float) -> Automaton:
        """With each log value divided by this. Layers stay shared."""
        layer_of = {id(layer): layer for layer in self.layers}
        layer_of = {key: layer / (1.0, scale) for key, layer in layer_of.items()}
        return Automaton([layer_of[id(layer)] for layer in self.layers], self.start, self.start_value / scale)

    def _widths(self) -> list[int]:
        """The nodes before each variable and after the last; of the first ones only the start counts."""
        return [1, *map(len, self.layers[1:]), 1]

    def link_entries(self) -> float:
        widths = np.array(self._widths(), float)
        return float(widths[:-1] * widths[1:] @ [layer.shape[1] for layer in self.layers])

    def links(self) -> list[Floats]:
        """For each variable, the log values by node before it, state, and node after it."""
        first = self.layers[0][self.start : self.start + 1] + np.array([0, self.start_value])
        return [
            np.where(layer[..., :1].clip(max=width - 1) == np.arange(width), layer[..., 1:], -np.inf)
            for layer, width in zip([first, *self.layers[1:]], self._widths()[1:], strict=True)
        ]


def closed(layer: Floats, final_values: Floats) -> Floats:
    """A last layer, whose transitions take on the values of the nodes that they lead to."""
    values = layer[..., 1] + final_values[layer[..., 0].astype(np.int64)]
    return np.stack([np.zeros_like(values), values], axis=-1)
