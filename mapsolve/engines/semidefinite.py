"""Branch and bound on the semidefinite relaxation of a dense binary pairwise model.

With many couplings per spin the linear relaxations are hopeless: they let every coupling have its way.
"""

from __future__ import annotations

import numpy as np

from mapsolve.engines.spin_nodes import children, settle_leaf
from mapsolve.engines.tree import Node, Tree
from mapsolve.kernels.cuts.mixing import RANK, Mixing
from mapsolve.model.precision import ALLOWANCE
from mapsolve.relaxation.spins import SpinForm
from mapsolve.runtime.problem import Steps
from mapsolve.support.arrays import Floats, Ints

_SWEEPS, _MOST_BURSTS = 4, 12
_EXACT_EVERY = 4  # Levels between two eigenvalue bounds, which cost more than the test for pruning does.


def _is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def semidefinite_search(
    tree: Tree, form: SpinForm, seed: int, diagonals: dict[tuple[int, ...], Floats] | None = None
) -> Steps:
    """One thread's share of the tree. A decision is 2 * variable + state.

    With a last spin held at 1 to carry the fields, the value is constant + s . C s / 2. For any y with
    diag(y) - C positive semidefinite, that is at most constant + sum(y) / 2. `diagonals` collects each node's y / 2.
    """
    problem, count = tree.problem, len(form.fields)
    rng = np.random.default_rng(seed)
    scale = max(np.abs(form.couplings).max(initial=0), np.abs(form.fields).max()) or 1.0
    couplings = np.zeros((count + 1, count + 1))
    np.add.at(couplings, tuple(form.edges.T), form.couplings / scale)
    couplings[:count, count] = form.fields / scale
    couplings += couplings.T
    all_vectors = rng.standard_normal((count + 1, RANK), np.float32) / RANK**0.5
    # Factorisations err by about n units in the last place of the matrix's norm, on each of n diagonal entries.
    allowance = ALLOWANCE * (form.magnitude + count * scale * np.abs(couplings).sum())

    def expand(bound: float, decisions: Ints) -> tuple[list[Node], float]:
        if len(decisions) == count:
            return settle_leaf(tree, decisions), 1e4
        spins = np.zeros(count + 1)
        spins[decisions >> 1], spins[count] = 1 - 2 * (decisions & 1), 1
        free = np.append(np.flatnonzero(spins == 0), count)
        pulls = couplings @ spins
        constant = form.constant + scale * float(spins @ pulls) / 2 + allowance
        matrix, vectors = couplings.take(free, 0).take(free, 1), all_vectors[free]
        matrix[-1] = matrix[:, -1] = pulls[free]
        matrix[-1, -1] = 0
        mixing, size, cutoff = Mixing(matrix, vectors), len(free), problem.cutoff
        work, closed = 100_000 + 10.0 * size**2, False
        for burst in range(_MOST_BURSTS):
            lengths = mixing.mix(_SWEEPS if len(decisions) else 10 * _SWEEPS)
            work += 3 * _SWEEPS * size**2
            spare = 2 * (cutoff - constant) / scale - lengths.sum()
            if spare > 0:
                work += size**3 / 30 + 10 * size**2
                if _is_positive_definite(np.diag(lengths + spare / size) - matrix):
                    lengths, closed = lengths + spare / size, True
                    break
            elif burst:
                break
        all_vectors[free] = vectors
        if diagonals is not None:
            diagonals[tuple(decisions.tolist())] = scale / 2 * lengths
        if closed:
            tree.close(cutoff)
            return [], work
        leaning = np.zeros(count + 1)
        leaning[free] = vectors @ vectors[-1]
        problem.offer((spins + leaning < 0)[:count].astype(np.int64))
        if len(decisions) % _EXACT_EVERY == 0:
            work += size**3 / 3
            lack = max(0.0, -np.linalg.eigvalsh(np.diag(lengths) - matrix)[0])
            bound = min(bound, constant + scale * float(lengths.sum() + size * lack) / 2)
        doubt = (lengths * (1 - leaning[free] ** 2))[:-1]
        return children(bound, decisions, int(free[doubt.argmax()]), leaning), work

    yield from tree.steps(expand)
