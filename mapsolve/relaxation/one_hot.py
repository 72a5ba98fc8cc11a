"""A pairwise model as a quadratic form in a vector x of zeros and ones, with one 1 per variable, and bounds on it.

For any multipliers Z, at least 0 on the pairs of states that can occur together, x . C x <= x . (C + Z) x less the
least diagonal multiplier of each variable. All x are equally long, so C + Z's top eigenvalue on their span bounds that.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ALLOWANCE, magnitude_at
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

Matrix = np.ndarray[Any, np.dtype[Any]]


class Blocks:
    """The variables of some states, which lie in order. Each variable has one at least."""

    def __init__(self, owners: Ints) -> None:
        self.owners, self.sizes = owners, np.bincount(owners)
        self.starts, self.count = starts_of(self.sizes)[:-1], len(self.sizes)

    def sums(self, rows: Matrix) -> Matrix:
        return np.add.reduceat(rows, self.starts)

    def best(self, scores: Matrix) -> Ints:
        """Each variable's state of the highest score."""
        return np.lexsort((-scores, self.owners))[self.starts]

    def least_top(self, bounds: Floats) -> float:
        """A bound on all assignments, from one for those with each state."""
        return float(np.maximum.reduceat(bounds, self.starts).min())

    def centre(self, columns: Matrix) -> Matrix:
        centred: Matrix = columns - (self.sums(columns) / self.sizes[:, None])[self.owners]
        return centred

    def project(self, columns: Matrix) -> Matrix:
        """Onto the span of the one-hot vectors: those whose sum is the same for all variables."""
        sums, weights = self.sums(columns), (1 / self.sizes).astype(columns.dtype)
        common = weights @ sums / weights.sum()
        projected: Matrix = columns - ((sums - common) * weights[:, None])[self.owners]
        return projected


class OneHotForm(NamedTuple):
    """An assignment that beats `cutoff` scores at most `constant` + x . `matrix` x / 2, and has only `allowed` pairs.

    A state is allowed with itself unless it cannot occur, and never with another of its variable. The matrix's term
    is 0 on average.
    """

    constant: float
    matrix: Floats
    allowed: Mask
    owners: Ints
    cutoff: float

    def among(self, states: Ints) -> OneHotForm:
        matrix, allowed = self.matrix.take(states, 0).take(states, 1), self.allowed.take(states, 0).take(states, 1)
        return self._replace(matrix=matrix, allowed=allowed, owners=self.owners[states])


def one_hot_form(model: FlatModel, cutoff: float) -> OneHotForm:
    """For a plain model whose factors have one or two variables. Entries that no good assignment affords are forbidden,
    so that a large penalty does not set the scale."""
    count, owners = int(model.state_start[-1]), np.repeat(np.arange(model.variable_count), model.sizes)
    start, entries = gather_runs(model.table_start, model.table_of)
    factors = np.repeat(np.arange(model.factor_count), np.diff(start))
    first, last = model.scope_vars[model.scope_start[:-1]], model.scope_vars[model.scope_start[1:] - 1]
    rows, columns = np.divmod(np.arange(len(entries)) - start[factors], model.sizes[last][factors])
    rows = np.where((first == last)[factors], columns, rows) + model.state_start[first][factors]
    cells = rows * count + columns + model.state_start[last][factors]
    losses = model.per_factor(model.ranges.greatest)[factors] - model.values[entries]
    affordable = losses <= model.ceiling - cutoff + ALLOWANCE * magnitude_at(model, cutoff)
    affordable &= losses < np.inf
    half = np.bincount(cells, np.where(affordable, -losses, 0), count**2).reshape(count, count)
    allowed = (owners[:, None] != owners) | np.eye(count, dtype=bool)
    allowed.flat[cells[~affordable]] = False
    # All x have the same sum, so the entries may be raised to a mean of 0, from which multipliers have less far to go.
    shares, pairs = 1 / model.sizes[owners], model.variable_count**2
    rise = -2 * float(shares @ half @ shares) / pairs
    error = ALLOWANCE * (magnitude_at(model, model.ceiling) - np.bincount(cells).max() * pairs * half.min())
    return OneHotForm(
        model.ceiling - rise * pairs / 2 + error, half + half.T + rise, allowed & allowed.T, owners, cutoff
    )


class SpectralBound:
    """What any `multipliers` prove about a form, once they are made symmetric and of the right sign.

    With `level` above the top eigenvalue, the slack matrix S = level - C - Z is positive definite on the span, and no
    x scores above `bound` - x . S x / 2 - x . Z x / 2.
    """

    def __init__(self, form: OneHotForm, blocks: Blocks, multipliers: Matrix) -> None:
        self.form, self.blocks = form, blocks
        multipliers = np.add(multipliers, multipliers.T, dtype=float) / 2
        diagonal = multipliers.diagonal().copy()
        np.maximum(multipliers, 0, out=multipliers, where=form.allowed)
        np.fill_diagonal(multipliers, diagonal)
        self._multipliers, self._paid = multipliers, float(np.minimum.reduceat(diagonal, blocks.starts).sum())
        self._largest = float(np.abs(form.matrix).max() + np.abs(multipliers).max())
        self.bound, self.work = np.inf, 150_000 + 15.0 * multipliers.size
        self._slack = np.empty((0, 0))

    @cached_property
    def _projections(self) -> tuple[Floats, Floats]:
        """The identity and C + Z, each on the span."""
        project = self.blocks.project
        return project(np.eye(len(self._multipliers))), project(project(self.form.matrix + self._multipliers).T)

    def proves(self, level: float, cholesky: Cholesky) -> bool:
        """Whether `level` is above the top eigenvalue. If so, `bound` is set."""
        size, count = len(self.form.matrix), self.blocks.count
        self.work += 50_000 + size**2 * (15 + size / 100)
        identity, matrix = self._projections
        outside = self._largest * size**0.5  # The slack off the span, where no x lies: about the size of the rest.
        negated = matrix + (outside - level) * identity
        if not cholesky.dominates(np.full(size, outside), negated):
            return False
        slack = -np.tril(negated) - np.tril(negated, -1).T
        slack.flat[:: size + 1] += outside
        # An entry has passed through under 4 * size roundings, of numbers not much larger than these. x meets count^2.
        error = ALLOWANCE * size * (outside + abs(level)) * count**2
        self._slack, self.bound = slack, self.form.constant + (count * level - self._paid) / 2 + error
        return True

    def state_bounds(self) -> Floats:
        """After `proves`: a bound for each state, on the assignments that have it."""
        self.work += 150_000 + self._slack.size * (20 + len(self._slack) / 12)
        pushes = np.where(self.form.allowed, self._multipliers, np.inf)
        np.fill_diagonal(pushes, 0)
        losses = np.minimum.reduceat(pushes, self.blocks.starts).sum(axis=0) + self._least_slacks() / 2
        bounds: Floats = self.bound - (1 - ALLOWANCE * len(losses)) * losses
        return bounds

    def _least_slacks(self) -> Floats:
        """For each state, a lower bound on x . S x where x has it.

        For any w, x . S x >= 2 x . S w - w . S w. The best w has S w = own * (the state's axis) + common * ones, for
        then x . S w is the same for all those x. S w is computed afresh, so the inverse need not be accurate.
        """
        slack, size, count, inverse = self._slack, len(self._slack), self.blocks.count, np.linalg.inv(self._slack)
        diagonal, sums, total = inverse.diagonal(), inverse.sum(axis=1), inverse.sum()
        determinants = np.maximum(diagonal * total - sums**2, 1e-9 * diagonal * total)
        own, common = (total - sums * count) / determinants, (diagonal * count - sums) / determinants
        trials = inverse * own + sums[:, None] * common
        images, lengths = slack @ trials, np.abs(trials).sum(axis=0)
        rounding = ALLOWANCE * size * np.abs(slack).max() * lengths
        reached = np.minimum.reduceat(images, self.blocks.starts)
        reached[self.blocks.owners, np.arange(size)] = images.diagonal()
        least = 2 * reached.sum(axis=0) - np.einsum("ij,ij->j", trials, images) - rounding * (4 * count + lengths)
        slacks: Floats = np.fmax(least, 0)
        return slacks
