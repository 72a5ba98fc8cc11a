"""A tree of semidefinite bounds in one step."""

from __future__ import annotations

import numpy as np

from mapsolve.certificate.earlier.tables import Tables
from mapsolve.certificate.layout import demand
from mapsolve.certificate.spins import QuadraticForm
from mapsolve.support.arrays import Floats, Ints


def semidefinite_bound(tables: Tables, diagonals: Floats, tree: Ints) -> float:
    """A bound on the tables' total. The tree lists, depth first, the spin on which a node splits, or -1 for a leaf."""
    form = QuadraticForm(tables.layout, tables.values)
    count = len(form.matrix)
    nodes, bounds = [np.eye(count)[-1]], []  # A spin is 0 until it is decided.
    for spin in tree.tolist():
        demand(nodes, "its tree goes on after the last leaf")
        spins = nodes.pop()
        if spin != -1:
            demand(0 <= spin < count and not spins[spin], "it splits on a spin that is decided or does not exist")
            nodes += [np.where(np.arange(count) == spin, sign, spins) for sign in (-1, 1)]
            continue
        own, diagonals = np.split(diagonals, [np.count_nonzero(spins == 0) + 1])
        bounds.append(form.bound(spins, own, tree[:0], own[:0]))
    demand(not nodes and not len(diagonals), "its tree lacks a leaf")
    return max(bounds)
