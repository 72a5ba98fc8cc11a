"""The semidefinite relaxation of a binary pairwise model, solved until a feasible point nearly meets a proved bound."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.elimination.buckets import poll
from mapsolve.kernels.base import Stop
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.semidefinite import FULL_RANK, PLAIN_RANK, SETTLING, Pace, Point, SemidefiniteProgram
from mapsolve.relaxation.spins import SpinForm
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError
from mapsolve.support.randomness import SeededRandom

_MOST_SPINS = 2**14 - 1  # What `Separation` can number.
_BYTES_PER_ENTRY = 100  # Of the matrix: the search's copies, and those of the checks here.
ACCURACY = 1e-5  # Relative to how far the bound lies above the mean of all assignments.
_FIRST_ROUNDS, _GROWTH = 16, 1.5  # Between two checks, each of which costs as much as many rounds.
_MOST_ROUNDS = 30_000  # Single precision has long set the limit by then.
_SWEEPS = 6  # In a round without triangles.
# The last digits need triangles that a search does not: all that single precision can still see.
_FIRST_PACE = SETTLING._replace(idle=2e-8, least_violation=2e-6)
_HYPERPLANES = 10
# The search's pace can leave the vectors circling. So each check that leaves over `_STALLED` of the distance between
# the two values moves it some of the way to a pace that is slow but steady.
_STALLED, _CALMING, _CALM = 0.8, 0.25, _FIRST_PACE._replace(multiplier_step=0.1, overshoot=1.3, damping=0.5)
_JITTER = 0.1  # Vectors that all lie on one line would stay there.
_HANDICAPS = 1e-2, 1e-3  # See `_handicapped`.
_EXACT = 1e-9  # What a proof that an assignment is optimal may leave open, in the largest couplings.


def check_spins(model: FlatModel, memory: MemoryLimit) -> None:
    if model.counts.largest_size > 2 or model.counts.largest_arity > 2:
        raise LimitError("a semidefinite relaxation needs binary variables, and two at most in each factor")
    if (count := model.variable_count) >= _MOST_SPINS:
        raise LimitError(f"a semidefinite relaxation takes fewer than {_MOST_SPINS:,} variables, not {count:,}")
    memory.require(_BYTES_PER_ENTRY * count**2, "the semidefinite relaxation", "choose a linear one")


class SemidefiniteOptimum:
    """The relaxation's optimum lies between `attained` and `bound`, also after a stop; `solve` then goes on.

    `vectors` is the point that attains it, with the hub's last, and `states` is the best assignment rounded so far.
    """

    def __init__(self, form: SpinForm, stop: Stop, *, triangles: bool) -> None:
        self._matrix, self._scale = form.matrix()
        count, reach = len(self._matrix), float(np.abs(self._matrix).sum()) / 2
        self._constant, self._allowance = form.constant, ALLOWANCE * (form.magnitude + self._scale * reach)
        self._stop, self._triangles, self._rng = stop, triangles and count > 2, SeededRandom(0)
        # Above this rank almost no model has a false optimum (Boumal, Voroninski and Bandeira 2016).
        rank = PLAIN_RANK * math.ceil(math.sqrt(2 * count) / PLAIN_RANK) + (FULL_RANK if triangles else 0)
        self._cholesky = Cholesky(count, stop)
        self._program = SemidefiniteProgram(self._matrix, Point.random(count, rank, self._rng), self._cholesky, stop)
        self._high, self._low, self._value = reach, -math.inf, -math.inf
        self._spins, self.vectors = np.ones(count), np.ones((count, 1))
        self._rounds, self._pace = 0, _FIRST_PACE

    @property
    def bound(self) -> float:
        return self._constant + self._scale * self._high + self._allowance

    @property
    def attained(self) -> float:
        return float(self._constant + self._scale * self._low - self._allowance)

    @property
    def states(self) -> Ints:
        return np.where(self._spins[:-1] == self._spins[-1], 0, 1)

    def solve(self) -> bool:
        """Whether the `ACCURACY` was reached."""
        while not (close := self._high - self._low <= ACCURACY * self._high) and self._rounds < _MOST_ROUNDS:
            rounds = max(_FIRST_ROUNDS, int((_GROWTH - 1) * self._rounds))
            self._advance(self._program, rounds, self._triangles and self._rounds > 0)
            self._rounds, width = self._rounds + rounds, self._high - self._low
            self._check(self._program)
            if self._high - self._low > _STALLED * width:
                self._pace = Pace(*(own + _CALMING * (calm - own) for own, calm in zip(self._pace, _CALM, strict=True)))
        if self._high - self._value <= 2 * ACCURACY * self._high:
            self._prove_tight()
        return close

    def _advance(self, program: SemidefiniteProgram, rounds: int, triangles: bool) -> None:
        for _ in range(rounds):
            poll(self._stop)
            if triangles:
                program.separate(self._pace.least_violation, self._rng)
                program.obey(self._pace)
            else:
                program.mix(_SWEEPS)

    def _check(self, program: SemidefiniteProgram) -> None:
        """Raise `attained` with assignments and with the vectors, and lower `bound`."""
        for normal in Point.random(_HYPERPLANES, program.vectors.shape[1], self._rng).vectors:
            spins = program.round(normal)[1]
            if (value := float(spins @ self._matrix @ spins) / 2) > self._value:
                self._value, self._spins = value, spins
        if self._value >= self._low:
            self._low, self.vectors = self._value, self._spins[:, None]
        distance = min(self._high - self._low, abs(self._high - program.estimate))
        self._high = min(self._high, program.bound(max(ACCURACY * self._high / 10, distance / 100), self._high))
        vectors = program.vectors.astype(float)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        gram = vectors @ vectors.T
        # A mixture with the identity, which scores 0 and leaves each triangle a slack of 1, is feasible.
        violation = _greatest_violation(gram, self._stop) if self._triangles else 0.0
        if (value := float(np.vdot(gram, self._matrix)) / 2 / (1 + violation)) > self._low:
            self._low, self.vectors = value, vectors

    def _prove_tight(self) -> None:
        """Single precision is too coarse to tell a tight relaxation from a nearly tight one, but an optimal assignment
        fixes the diagonal exactly."""
        programs = map(self._handicapped, _HANDICAPS if self._triangles else ())
        if self._proves_optimal(self._program) or any(map(self._proves_optimal, programs)):
            self._low, self.vectors = self._value, self._spins[:, None]
        poll(self._stop)

    def _handicapped(self, share: float) -> SemidefiniteProgram:
        """Multipliers grow only until they just prove an assignment optimal. Those that do so with every coupling
        turned against it by this share have room to spare."""
        matrix = self._matrix - share * np.abs(self._matrix) * np.outer(self._spins, self._spins)
        point = self._program.point
        noise = Point.random(len(matrix), point.vectors.shape[1], self._rng).vectors * np.float32(_JITTER)
        program = SemidefiniteProgram(matrix, point._replace(vectors=point.vectors + noise), self._cholesky, self._stop)
        self._advance(program, max(10 * _FIRST_ROUNDS, self._rounds), True)
        return program

    def _proves_optimal(self, program: SemidefiniteProgram) -> bool:
        """With the program's multipliers on the triangles that the best assignment meets exactly."""
        spins, (_, corners, forces), matrix = self._spins, program.justification, self._matrix.copy()
        ends, signs = corners >> 1, 1 - 2 * (corners & 1)
        forces = np.where(np.abs((signs * spins[ends]).sum(axis=1)) == 1, forces, 0)
        for first, second in (0, 1), (1, 2), (2, 0):
            for sides in (first, second), (second, first):
                np.add.at(matrix, tuple(ends.T[list(sides)]), signs[:, first] * signs[:, second] * forces)
        paid, count = math.fsum(forces.tolist()), len(spins)
        diagonal = spins * (matrix @ spins)
        diagonal += _EXACT / count + ALLOWANCE * count**2 * np.abs(diagonal).mean() / 8  # For the Cholesky's rounding.
        if not self._cholesky.dominates(diagonal, matrix):
            return False
        rounding = ALLOWANCE * (1 + np.count_nonzero(forces)) * (1 + paid) + ALLOWANCE * np.abs(diagonal).sum()
        self._high = min(self._high, paid + math.fsum(diagonal.tolist()) / 2 + float(rounding))
        return True


def _greatest_violation(gram: Floats, stop: Stop) -> float:
    """Over all triangles. Those of i, j and k say |G[i, j] + s G[i, k]| <= 1 + s G[j, k] for both signs s."""
    worst = 0.0
    for first, row in enumerate(gram[:-1]):
        poll(stop)
        later, rest = row[first + 1 :], gram[first + 1 :, first + 1 :]
        sums, differences = np.abs(later[:, None] + later) - rest, np.abs(later[:, None] - later) + rest
        worst = max(worst, sums.max() - 1, differences.max() - 1)
    return worst
