"""Noisy-MAX tables, of which noisy-OR is the case with two levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints

_DEEPEST = 50.0  # 1 - exp(-50) rounds to 1, so this stands in for infinity.


class NoisyMax(NamedTuple):
    """`terms[cause, level]` is a pair (A, D), and a level's log probability is A + log(1 - exp(-D)) for their sums over
    the causes at work. The first cause is the leak; then come the states of each parent. Without `has_child` the
    child is known and has left the end of the scope, and only its level is kept. Levels rise or fall with the states.
    """

    terms: Floats
    has_child: bool = True

    @classmethod
    def of_effects(cls, effects: Floats) -> NoisyMax:
        """From each cause's distribution over the levels."""
        at_most = effects.cumsum(axis=1)
        above = np.column_stack([effects[:, :0:-1].cumsum(axis=1)[:, ::-1], np.zeros(len(effects))])
        below = np.column_stack([np.zeros(len(effects)), at_most[:, :-1]])
        with np.errstate(divide="ignore", invalid="ignore"):
            heights = np.where(above < 0.5, np.log1p(-above), np.log(at_most))  # Rare effects keep their digits.
            depths = np.where(at_most > 0, np.minimum(np.log1p(effects / below), _DEEPEST), 0)
        return cls(np.stack([heights, depths], axis=-1))

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> NoisyMax:
        return cls(block[2:].reshape(-1, int(block[0]), 2), bool(block[1]))

    def block(self) -> Floats:
        return np.append([self.terms.shape[1], self.has_child], self.terms)

    def links(self, sizes: Ints) -> list[Floats]:
        """For each variable, the log probabilities by the highest level before it, state, and that level after it.

        With the child known, the two levels are "below the child's" and "at it".
        """
        rising = slice(None, None, 1 if self.terms[:, 0, 0].any() else -1)  # Nothing lies above the highest level.
        at_most, depths = self.terms[:, rising, 0], self.terms[:, rising, 1]
        with np.errstate(divide="ignore"):
            exactly = at_most + np.log(-np.expm1(-depths))
        if not self.has_child and depths[0, 0] < _DEEPEST:
            below = at_most - depths
            at_most, exactly = np.hstack([below, at_most]), np.hstack([below, exactly])
        levels = np.arange(at_most.shape[1])
        before = levels[:, None, None]
        rises = np.where(levels == before, at_most, np.where(levels > before, exactly, -np.inf))
        links = np.split(rises[:, 1:], sizes[: len(sizes) - self.has_child].cumsum(), axis=1)[:-1]
        if self.has_child:
            links.append(np.where(levels[:, None] == levels[rising], 0, -np.inf)[..., None])
        links[-1] = links[-1][..., -1:]
        links[0] = np.logaddexp.reduce(exactly[0, :, None, None] + links[0], keepdims=True)
        return links
