"""Multipliers for a `OneHotForm`, from its doubly non-negative relaxation, by Douglas-Rachford splitting.

The relaxation replaces x x' by a matrix that is positive semidefinite on the span of the one-hot vectors, and also
non-negative, zero on forbidden pairs, with a diagonal that sums to 1 per variable (Oliveira, Wolkowicz and Xu 2018).
The splitting projects on the two sets in turn. It works in single precision, as no bound rests on its accuracy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.relaxation.one_hot import Blocks, Matrix, OneHotForm
from mapsolve.support.arrays import Ints
from mapsolve.support.randomness import SeededRandom

# These minimise the work of whole searches on generated models with 3 to 25 states.
_OVERSHOOT = 1.7  # Below 2, for convergence.
_FIRST_PENALTY = 0.5  # In norms of the interactions, per variable.
_BALANCE = 0.3  # The penalty sought, in norms of the multipliers over that of the relaxed matrix.
_MOST_CHANGE = 1.3  # Of the penalty, in one round.
_LEAST_PENALTY = 1e-9  # In largest entries, which keeps single precision from overflowing.
_FIRST_AXES, _MOST_AXES = 48, 192  # An iteration takes time in proportion; too few make the bound stall.
_FRESH_AXES, _STATES_PER_FRESH_AXIS = 4, 64  # Random ones in each round, so that the rank can grow.


class Iterate(NamedTuple):
    """`point` is the relaxed matrix less the multipliers over `penalty`. `axes` span its leading eigenvectors."""

    point: Matrix
    axes: Matrix
    penalty: float

    @classmethod
    def first(cls, form: OneHotForm, rng: SeededRandom) -> Iterate:
        blocks = Blocks(form.owners)
        shares = (1 / blocks.sizes[form.owners]).astype(np.float32)
        interactions = blocks.centre(blocks.centre(form.matrix).T)
        penalty = _FIRST_PENALTY * float(np.linalg.norm(interactions)) / blocks.count
        return cls(np.outer(shares, shares), _noise(len(shares), _FIRST_AXES, rng), max(penalty, _least_penalty(form)))

    def among(self, states: Ints) -> Iterate:
        return Iterate(self.point.take(states, 0).take(states, 1), self.axes[states], self.penalty)


def _least_penalty(form: OneHotForm) -> float:
    return _LEAST_PENALTY * float(np.abs(form.matrix).max()) or 1.0


def _noise(size: int, count: int, rng: SeededRandom) -> Matrix:
    """Columns of about unit length."""
    columns: Matrix = (rng.uniforms(size * count).reshape(size, -1) - 0.5) * (12 / size) ** 0.5
    return columns.astype(np.float32)


class Splitting:
    """The semidefinite projection keeps few eigenvectors, and improves the last ones by one Krylov step."""

    def __init__(self, form: OneHotForm, start: Iterate, rng: SeededRandom) -> None:
        self.form, self.blocks, self._rng = form, Blocks(form.owners), rng
        self._point, self._axes, self._penalty = start.point.copy(), start.axes, start.penalty
        self._allowed, self._least_penalty = form.allowed.astype(np.float32), _least_penalty(form)
        self.work = 100_000 + 10.0 * form.matrix.size

    @property
    def iterate(self) -> Iterate:
        return Iterate(self._point, self._axes, self._penalty)

    @property
    def multipliers(self) -> Matrix:
        multipliers: Matrix = (self._relaxed() - self._point).astype(float) * self._penalty
        return multipliers

    @property
    def shares(self) -> Matrix:
        """Of the states. Those of a variable add up to 1."""
        diagonal, blocks = self._point.diagonal(), self.blocks
        shares: Matrix = diagonal - ((blocks.sums(diagonal) - 1) / blocks.sizes)[blocks.owners]
        return shares

    def advance(self, iterations: int, stop: Stop) -> None:
        point, fresh = self._point, _FRESH_AXES + len(self._point) // _STATES_PER_FRESH_AXIS
        axes = self._basis(np.hstack([self._axes, _noise(len(point), fresh, self._rng)]), 1e-3)
        costs = self._costs()
        for _ in range(iterations):
            relaxed = self._relaxed()
            point -= relaxed
            reflected = relaxed - point
            reflected += costs
            values, axes = self._leading(reflected, axes)
            weights = _parts_above(values, self.blocks.count)
            factor = axes[:, : len(weights)] * np.sqrt(_OVERSHOOT * weights).astype(np.float32)
            relaxed *= 1 - _OVERSHOOT
            point += relaxed
            point += factor @ factor.T.copy()
            if stop.raised:
                break
        self._axes = axes[:, : min(_MOST_AXES - fresh, len(weights) + fresh // 2)]
        self._rebalance()

    def estimate(self) -> tuple[float, float]:
        """From below: the top eigenvalue under the present multipliers, and the bound that they give."""
        pushed = self._relaxed() - self._point
        paid = float(np.minimum.reduceat(pushed.diagonal(), self.blocks.starts).sum(dtype=float)) * self._penalty
        top = float(self._leading(pushed + self._costs(), self._axes)[0][0]) * self._penalty
        return top, self.form.constant + (self.blocks.count * top - paid) / 2

    def _costs(self) -> Matrix:
        return (self.form.matrix / self._penalty).astype(np.float32)

    def _relaxed(self) -> Matrix:
        """The projection of the point on the linear constraints."""
        relaxed: Matrix = np.maximum(self._point, 0)
        relaxed *= self._allowed
        np.fill_diagonal(relaxed, self.shares)
        return relaxed

    def _rebalance(self) -> None:
        """Change the penalty, and keep the relaxed matrix and the multipliers."""
        relaxed = self._relaxed()
        pushed = relaxed - self._point
        wanted = _BALANCE * float(np.linalg.norm(pushed) / np.linalg.norm(relaxed))
        change = min(max(wanted, 1 / _MOST_CHANGE, self._least_penalty / self._penalty), _MOST_CHANGE)
        self._point, self._penalty = relaxed - pushed / change, self._penalty * change

    def _leading(self, matrix: Matrix, axes: Matrix) -> tuple[Matrix, Matrix]:
        """As many eigenvalues, falling, and eigenvectors as there are axes: the best in those and their images."""
        size, count = axes.shape
        images = matrix @ axes
        residuals = self._basis(images - axes @ (axes.T @ images), 1e-5)
        residuals = self._basis(residuals - axes @ (axes.T @ residuals), 0.25, 1)  # What this shortens was rounding.
        both = np.hstack([axes, residuals])
        values, mixtures = np.linalg.eigh(both.T @ np.hstack([images, matrix @ residuals]))
        self.work += 200_000 + size**2 * (1 + count / 15) + size * count**2 / 3 + 300 * count**2
        return values[: -count - 1 : -1], both @ mixtures[:, : -count - 1 : -1].copy()

    def _basis(self, columns: Matrix, least: float, scale: float = 0) -> Matrix:
        """Orthonormal columns in the span, less directions whose square is under `least` of the top one, or `scale`."""
        columns = self.blocks.project(columns)
        squares, directions = np.linalg.eigh(columns.T @ columns)
        kept = squares > least * max(scale, squares.max(initial=1e-20))
        basis: Matrix = columns @ (directions[:, kept] / np.sqrt(squares[kept]))
        return basis


def _parts_above(falling: Matrix, total: float) -> Matrix:
    """The parts of these values above the level at which such parts add up to `total`."""
    values = falling.astype(float) - float(falling[0])
    parts: Matrix = values - ((values.cumsum() - total) / np.arange(1, len(values) + 1)).max()
    return parts[parts > 0]
