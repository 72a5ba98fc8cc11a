"""Bounds on binary pairwise tables, as a quadratic form in spins, from matrices that are positive semidefinite."""

from __future__ import annotations

import numpy as np

from mapsolve.certificate.layout import demand, reserve
from mapsolve.certificate.tables import LARGEST_NUMBER, Tables, allowance, sum_above
from mapsolve.support.arrays import Floats, Ints


def semidefinite_bound(tables: Tables, diagonals: Floats, tree: Ints) -> float:
    """A bound on the tables' total. The tree lists, depth first, the spin on which a node splits, or -1 for a leaf."""
    demand((np.abs(diagonals) <= LARGEST_NUMBER).all(), "a diagonal is not a finite number below 1e200")
    form = _quadratic_form(tables)
    nodes, bounds = [np.eye(len(form))[-1]], []  # A spin is 0 until it is decided.
    for spin in tree.tolist():
        demand(nodes, "its tree goes on after the last leaf")
        spins = nodes.pop()
        if spin != -1:
            demand(0 <= spin < len(form) and not spins[spin], "it splits on a spin that is decided or does not exist")
            nodes += [np.where(np.arange(len(form)) == spin, sign, spins) for sign in (-1, 1)]
            continue
        free, pulls = np.append(np.flatnonzero(spins == 0), -1), form @ spins
        matrix = form.take(free, 0).take(free, 1)
        matrix[-1] = matrix[:, -1] = pulls[free]
        matrix[-1, -1] = spins @ pulls
        demand(len(diagonals) >= len(free), "it has too few diagonals")
        try:
            bounds.append(_bound_of(matrix, diagonals[: len(free)]))
        except np.linalg.LinAlgError:
            bounds.append(np.inf)
        diagonals = diagonals[len(free) :]
    demand(not nodes and not len(diagonals), "its tree lacks a leaf")
    demand(np.isfinite(bounds).all(), "a matrix could not be factorised")
    # On its way into a leaf's matrix, an entry passes through fewer operations than this.
    operations = int(np.bincount(tables.layout.variables).max(initial=0)) + 8 * len(form)
    return sum_above([max(bounds), -allowance(operations) * float(tables.values.sum())])


def _quadratic_form(tables: Tables) -> Floats:
    """The symmetric Q for which the total is s . Q s. Open variables have a spin each, and a last one is always 1."""
    layout, spin_of = tables.layout, np.cumsum(tables.layout.sizes > 1) - 1
    demand((layout.sizes <= 2).all() and (layout.arities <= 2).all(), "the tables are not binary and pairwise")
    demand((tables.values >= -LARGEST_NUMBER).all(), "an entry is forbidden")
    count = int(np.count_nonzero(layout.sizes > 1))
    reserve(layout.memory, 2 * count**2)
    owners = np.repeat(np.arange(layout.count), layout.lengths)
    positions = np.arange(len(owners)) - layout.start[owners]
    first = 2 * spin_of[layout.variables[layout.scope_start[owners]]] + (positions >> (layout.arities[owners] - 1))
    second = 2 * spin_of[layout.variables[layout.scope_start[owners + 1] - 1]] + (positions & 1)
    by_states = np.zeros((2 * count, 2 * count))
    np.add.at(by_states, (first, second), tables.values)
    # The indicators of a variable's two states are (1 + s) / 2 and (1 - s) / 2.
    indicators = np.column_stack([np.kron(np.eye(count), np.array([[0.5], [-0.5]])), np.full(2 * count, 0.5)])
    form: Floats = indicators.T @ by_states @ indicators
    return (form + form.T) / 2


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
