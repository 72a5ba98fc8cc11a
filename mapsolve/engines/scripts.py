"""The proof of a branch and bound, which is written node by node in whatever order they are expanded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from mapsolve.model.certificate import LEAF, Proof, Step
from mapsolve.support.arrays import Ints


class Script:
    """A `Proof`. `opening` leads from the problem's model to the form that the nodes' steps apply to.

    Invariant: the steps of a node leave one open branch for each of its children, the first child's on top.
    """

    def __init__(self, opening: Proof) -> None:
        self.opening = opening
        self._steps: dict[bytes, list[Step]] = {}
        self._children: dict[bytes, list[bytes]] = {}

    def note(self, decisions: Ints, steps: Iterable[Step], children: list[Ints] | None = None) -> None:
        """More steps for a node. One without children stays open, and the proof closes it at its bound."""
        self._steps.setdefault(key := decisions.tobytes(), []).extend(steps)
        if children:
            self._children[key] = [child.tobytes() for child in children]

    def __call__(self) -> Iterator[Step]:
        yield from self.opening()
        nodes = [b""]
        while nodes:
            yield from self._steps.get(node := nodes.pop(), ())
            nodes += self._children.get(node, [])[::-1]
            if node not in self._children:
                yield LEAF


def branch_step(state: int) -> Step:
    """The branch with this state comes on top."""
    return Step("branch", (np.array([state]),))
