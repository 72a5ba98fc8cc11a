"""The semidefinite relaxation of a quadratic form in spins, with or without triangle inequalities.

The form is s . C s / 2. Adding inequalities with multipliers of at least 0 gives a form paid + s . M s / 2 that is
nowhere lower. If diag(y) - M is positive semidefinite, no spins score above paid + sum(y) / 2.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.kernels.semidefinite.mixing import Mixing
from mapsolve.kernels.semidefinite.separation import Separation
from mapsolve.kernels.semidefinite.triangles import Triangles
from mapsolve.model.precision import ALLOWANCE
from mapsolve.support.arrays import Floats
from mapsolve.support.randomness import SeededRandom

Singles = np.ndarray[Any, np.dtype[np.float32]]
Corners = np.ndarray[Any, np.dtype[np.int32]]

# Triangles raise the rank of the optimum. With them, 16 axes take twice the time and 48 save none.
PLAIN_RANK, FULL_RANK = 16, 32


class Pace(NamedTuple):
    """How the augmented Lagrangian moves. Multipliers take a step after every sweep, so the numbers interact."""

    penalty: float  # Of a triangle, in typical couplings of its spins.
    multiplier_step: float  # The share of the way to the forces.
    overshoot: float  # Over-relaxation of a vector's turn, which does what momentum would.
    damping: float  # How far penalties shorten a turn. Less makes the vectors oscillate.
    idle: float = 0.04  # The multiplier, in penalties, below which a triangle is dropped.
    least_violation: float = 0.03  # Of a triangle that is added.


# These and the numbers below minimise the work of whole searches on generated max-cut and QUBO models.
CUTTING = Pace(0.6, 0.18, 1.9, 0.15)  # Lowers the estimate quickly.
SETTLING = Pace(0.2, 0.2, 1.75, 0.25)  # Brings the bound that can be proved nearer to the estimate.
# Converges where the relaxation is nearly tight, and the others oscillate. It keeps the triangles of weak couplings.
GENTLE = Pace(0.3, 0.1, 1.8, 0.4, 0.003, 0.005)
_SWEEPS = 6  # Per round.
_PLAIN_OVERSHOOT = 1.6
_POLISHING_SWEEPS = 5  # Under fixed forces, before a diagonal is read off.
_SEARCHES_PER_SPIN, _CUTS_PER_SPIN = 5, 1.4  # In one separation.
_LEAST_STRENGTH = 1e-9  # Of a spin without couplings.
_INVOLVEMENT = 0.6  # What a spin's multipliers count beside its pull.
_SPARE_GROWTH = 3  # From one attempt at a bound to the next.


class Point(NamedTuple):
    """Where a solver stands: a unit vector for each spin, and triangles as in `Triangles` with their multipliers."""

    vectors: Singles
    triangles: Corners = np.empty((0, 3), np.int32)
    multipliers: Singles = np.empty(0, np.float32)

    @classmethod
    def random(cls, count: int, rank: int, rng: SeededRandom) -> Point:
        vectors = rng.uniforms(count * rank).reshape(count, rank) - 0.5
        return cls((vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32))

    def merged(self, spin: int, opposed: int) -> Point:
        """Without a spin that has become equal to the last one, or its opposite. The others keep their order."""
        count = len(self.vectors)
        renamed = np.arange(2 * count, dtype=np.int32)
        renamed[2 * spin :] -= 2
        renamed[2 * spin + opposed], renamed[2 * spin + 1 - opposed] = 2 * count - 4, 2 * count - 3
        vectors = np.concatenate([self.vectors[:spin], self.vectors[spin + 1 :]])
        return Point(vectors, renamed.take(self.triangles), self.multipliers)


class Justification(NamedTuple):
    """All that a checker needs besides the matrix: y, and the triangles with their multipliers."""

    diagonal: Floats
    triangles: Corners
    multipliers: Floats


class SemidefiniteProgram:
    """Maximises s . `matrix` s / 2 over unit vectors. The matrix is as in `Mixing`, and `cholesky` must have room.

    The `estimate` tends to the relaxation's optimum, but only `proves` and `bound` can be trusted.
    """

    def __init__(self, matrix: Floats, start: Point, cholesky: Cholesky, stop: Stop | None = None) -> None:
        self.matrix, self._cholesky, self._stop = matrix, cholesky, stop
        count, rank = start.vectors.shape
        self._padded = np.zeros((-(-count // 16) * 16, rank), np.float32)
        self.vectors = self._padded[:count]
        self.vectors[:] = start.vectors
        self._triangles, self._multipliers = start.triangles, start.multipliers
        self._mixing = Mixing(matrix, self._padded, stop)
        self._forced: Triangles | None = None
        self._strengths: Floats | None = None
        self._dual: tuple[float, Floats, Floats] | None = None
        self._diagonal = self.lengths = np.zeros(count)
        self.estimate = math.inf
        self._sweep_work = count * (60 + count * rank / 40)
        self.work = 20_000 + 2.0 * count**2

    @property
    def point(self) -> Point:
        return Point(self.vectors, self._triangles, self._multipliers)

    @property
    def justification(self) -> Justification:
        """Of the latest claim that was tested."""
        if self._forced is None:
            return Justification(self._diagonal, self._triangles[:0], np.empty(0))
        return Justification(self._diagonal, self._forced.rows, self._forced.forces.astype(float))

    def doubts(self) -> Floats:
        """For each spin, its pull times how far its vector is from the last one's line."""
        doubts: Floats = self.lengths * (1 - (self.vectors @ self.vectors[-1]) ** 2)
        return doubts

    def involvement(self) -> Floats:
        """For each spin, its pull and some of the multipliers of its triangles."""
        multipliers = np.bincount(self._triangles.ravel() >> 1, self._multipliers.repeat(3), len(self.lengths))
        involvement: Floats = self.lengths + _INVOLVEMENT * multipliers
        return involvement

    def mix(self, sweeps: int) -> None:
        """A round without triangles."""
        self.lengths = self._mixing.mix(sweeps, _PLAIN_OVERSHOOT, True)
        self.estimate = float(self.lengths.sum()) / 2
        self._dual = 0.0, self.matrix, self.lengths
        self.work += 5000 + sweeps * self._sweep_work

    def obey(self, pace: Pace) -> None:
        """A round under the triangles, after which the idle ones go."""
        if self._strengths is None:
            self._strengths = np.sqrt(np.vecdot(self.matrix, self.matrix) / len(self.matrix)) + _LEAST_STRENGTH
        forced = Triangles(self._triangles, self._multipliers, pace.penalty * self._strengths, len(self._padded))
        self.estimate, self.lengths = self._mixing.obey(forced, _SWEEPS, pace)
        self._forced, self._dual = forced, None
        self._triangles, self._multipliers = forced.busy(pace.idle)
        self.work += 20_000 + _SWEEPS * (1.6 * self._sweep_work + 5 * forced.count)

    def separate(self, least: float, rng: SeededRandom) -> int:
        """Add some of the triangles that are violated by more than `least`, and return how many."""
        count = len(self.matrix)
        separation = Separation(self._padded, count, self._triangles, rng.getrandbits(32), self._stop)
        found, violations = separation.violated(int(_SEARCHES_PER_SPIN * count), least)
        if len(found) > (most := int(_CUTS_PER_SPIN * count)):
            found = found[np.argpartition(-violations, most)[:most]]
        self._triangles = np.concatenate([self._triangles, found])
        self._multipliers = np.concatenate([self._multipliers, np.zeros(len(found), np.float32)])
        self.work += 30_000 + self._sweep_work + _SEARCHES_PER_SPIN * count * (150 + count)
        return len(found)

    def round(self, normal: Singles) -> tuple[float, Floats]:
        """The value and spins of a cut through the vectors (Goemans and Williamson 1995), improved by single flips."""
        spins = np.where(self.vectors @ normal < 0, -1.0, 1.0)
        self.work += 8000 + len(spins) ** 2 / 3
        return self._mixing.climb(spins), spins

    def proves(self, bound: float) -> bool:
        """Whether the latest round shows that no spins score above `bound`."""
        paid, matrix, lengths = self._dual_point()
        spare = 2 * (bound - paid) - lengths.sum()
        self._diagonal = lengths + max(0, spare) / len(lengths)
        self._cholesky.work = 0
        proved: bool = spare > 0 and self._cholesky.dominates(self._diagonal, matrix)
        self.work += 10_000 + self._cholesky.work
        return proved

    def bound(self, precision: float, ceiling: float) -> float:
        """About the least bound that the latest round proves, if it is below a finite `ceiling`, and otherwise inf."""
        paid, _, lengths = self._dual_point()
        floor, spare = paid + float(lengths.sum()) / 2, max(precision, ALLOWANCE)
        while floor + spare < ceiling and not (self._stop and self._stop.raised):
            if self.proves(floor + spare):
                return floor + spare
            spare *= _SPARE_GROWTH
        return math.inf

    def _dual_point(self) -> tuple[float, Floats, Floats]:
        """What is paid, with an allowance for rounding; M in double precision; and a y that falls a little short."""
        if self._dual is None:
            assert self._forced is not None
            matrix = self.matrix.copy()
            paid = self._forced.add_forces(matrix)
            # Each triangle adds one rounding to `paid`, and one to each of three entries below 1 + `paid`.
            paid += ALLOWANCE / 8 * self._forced.count * (1 + paid)
            self._dual = paid, matrix, self._mixing.mix(_POLISHING_SWEEPS, _PLAIN_OVERSHOOT, False)
            self.work += 10_000 + _POLISHING_SWEEPS * self._sweep_work + len(matrix) ** 2 + 10 * self._forced.count
        return self._dual
