"""Bounds on binary tables: from odd cycles, and from matrices that are positive semidefinite."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from mapsolve.certificate.layout import Layout, demand, demand_indices, demand_runs, owners_of, reserve
from mapsolve.certificate.rounding import LARGEST_NUMBER, allowance, demand_finite, most_repeats, sum_above, sums
from mapsolve.certificate.tables import Tables
from mapsolve.kernels.checking.entries import Pool
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, places_in_runs

_FORMS: WeakKeyDictionary[Tables, QuadraticForm] = WeakKeyDictionary()  # All nodes of a tree have the same one.


def cycle_charges(layout: Layout, weights: Floats, starts: Ints, tables: Ints, parities: Ints) -> Floats:
    """What each entry pays for weighted inequalities: runs of tables, each with a parity for the sum of its states.

    Each variable occurs an even number of times in a run, and an odd number of parities are odd, so one request at
    least must fail. The weight may therefore be charged per success, if it is granted once less than the run's length.
    """
    demand_runs(starts, len(tables))
    demand(len(parities) == len(tables), "its arrays differ in length")
    demand_indices(tables, layout.count, "table")
    demand_indices(parities, 2, "parity")
    demand_finite(weights, len(starts) - 1, "weight", 0)
    demand((np.add.reduceat(parities, starts[:-1]) % 2).all(), "an inequality asks for an even total")
    runs, variables = owners_of(starts), layout.variables[gather_runs(layout.scope_start, tables)[1]]
    demand((layout.sizes[variables] == 2).all(), "an inequality has a variable that is not binary")
    uses = np.sort(np.repeat(runs, layout.arities[tables]) * len(layout.sizes) + variables)
    demand(np.array_equal(uses[::2], uses[1::2]), "an inequality is not a closed cycle")
    charges, owners = sums(2 * tables + parities, weights[runs], 2 * layout.count), owners_of(layout.start)
    paid: Floats = charges.take(2 * owners + np.bitwise_count(places_in_runs(layout.lengths)) % 2)
    return paid


def cycle_bound(tables: Tables, live: Mask, weights: Floats, starts: Ints, members: Ints, parities: Ints) -> float:
    """On the tables' total for live states, once the inequalities are added."""
    layout = tables.layout
    values = tables.values - cycle_charges(layout, weights, starts, members, parities)
    marks = Pool(layout.singletons(), np.where(live, 0.0, -np.inf))
    tables.alignment.add(Pool(layout, values), layout.owners, marks, layout.variables)
    tops = np.maximum.reduceat(values, layout.start[:-1]) * (1 - allowance(most_repeats(members)))
    return sum_above([*tops.tolist(), *(weights * (np.diff(starts) - 1) * (1 + allowance(0))).tolist()])


def semidefinite_bound(tables: Tables, live: Mask, numbers: Floats, corners: Ints) -> float:
    """On the tables' total for live states. `numbers` has a diagonal, and then a weight for each triangle."""
    demand((tables.sizes == 2).all(), "the tables are not binary and pairwise")
    if tables not in _FORMS:
        _FORMS[tables] = QuadraticForm(tables.layout, tables.values)
    diagonal, weights = np.split(numbers, [max(0, len(numbers) - len(corners) // 3)])
    return _FORMS[tables].bound(np.append(live[::2].astype(float) - live[1::2], 1), diagonal, corners, weights)


class QuadraticForm:
    """The tables total s . `matrix` s, but for `error`. Each variable of two states has a spin, which is +1 for state
    0, and a last spin is always 1."""

    def __init__(self, layout: Layout, values: Floats) -> None:
        is_pairwise = (layout.sizes <= 2).all() and np.isin(layout.lengths, [2, 4]).all()
        demand(is_pairwise and (layout.sizes[layout.variables] == 2).all(), "the tables are not binary and pairwise")
        demand((values >= -LARGEST_NUMBER).all(), "an entry is forbidden")
        spin_of, count = np.cumsum(layout.sizes > 1) - 1, int(np.count_nonzero(layout.sizes > 1)) + 1
        reserve(layout.memory, 64 * count**2)
        owners = owners_of(layout.start)
        places, spins = places_in_runs(layout.lengths), 2 * spin_of[layout.variables]
        first = spins[layout.scope_start[owners]] + (places >> (layout.arities[owners] - 1))
        second = spins[layout.scope_start[owners + 1] - 1] + (places & 1)
        by_states = sums(first * 2 * (count - 1) + second, values, 4 * (count - 1) ** 2).reshape(
            2 * count - 2, 2 * count - 2
        )
        form = _by_spins(_by_spins(by_states).T)
        self.matrix: Floats = (form + form.T) / 2
        # On its way into a node's matrix, an entry passes through fewer than twice this many operations.
        self.error = -allowance(most_repeats(layout.variables) + 3 * count) * float(values.sum())

    def bound(self, spins: Floats, diagonal: Floats, corners: Ints, weights: Floats) -> float:
        """For the `spins` that are decided, among zeros. The others, and then the last, are those of the `diagonal`.

        A corner is twice the place of one of those, plus 1 for its opposite. Of a triangle's three corners two are
        equal, so the products of its three pairs add up to -1 at least.
        """
        free, pulls = np.append(np.flatnonzero(spins == 0), -1), self.matrix @ spins
        demand_finite(diagonal, len(free), "diagonal")
        demand_finite(weights, len(corners) / 3, "weight", 0)
        demand_indices(corners, 2 * len(free), "corner")
        matrix = self.matrix.take(free, 0).take(free, 1)
        matrix[-1] = matrix[:, -1] = pulls[free]
        matrix[-1, -1] = spins @ pulls
        ends = np.roll(corners.reshape(-1, 3), 1, axis=1).ravel()
        cells, signs = (corners >> 1) * len(free) + (ends >> 1), 1 - 2 * ((corners ^ ends) & 1)
        half = sums(cells, signs * weights.repeat(3) / 2, matrix.size).reshape(matrix.shape)
        paid = float(weights.sum()) * (1 + 4 * allowance(len(corners)))
        try:
            return sum_above([_bound_of(matrix + (half + half.T), diagonal), paid, self.error])
        except np.linalg.LinAlgError:
            return np.inf


def _by_spins(rows: Floats) -> Floats:
    """A row per spin from one per state, as the indicators of a variable's states are (1 + s) / 2 and (1 - s) / 2."""
    return np.vstack([rows[::2] - rows[1::2], rows.sum(axis=0)]) / 2


def _bound_of(matrix: Floats, diagonal: Floats) -> float:
    """For any L and any vector of spins, s . M s is at most the traces of M and of D plus the sum of |D - L L'|.

    D is -M with any diagonal. The factorisations only propose L, so they need no trust.
    """
    difference = -matrix
    np.fill_diagonal(difference, diagonal)
    try:
        factor, lack = np.linalg.cholesky(difference), 0.0
    except np.linalg.LinAlgError:
        eigenvalues, vectors = np.linalg.eigh(difference)
        factor, lack = vectors * np.sqrt(eigenvalues - eigenvalues[0]), -eigenvalues[0]
    np.fill_diagonal(difference, diagonal := diagonal + lack)
    residual = float(np.abs(difference - factor @ factor.T).sum())
    rounding = allowance(len(matrix)) * float(np.square(np.abs(factor).sum(axis=0)).sum())
    return sum_above([*diagonal.tolist(), *matrix.diagonal().tolist(), 2 * residual, rounding, 1e-300])
