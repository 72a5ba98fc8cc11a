"""Small likenesses of the models of structural biology, computer vision and coding theory."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.generate.common import check_number, check_positive, checked_rng, lattice
from mapsolve.generate.scopes import parity_table
from mapsolve.model.graph import FactorGraph
from mapsolve.support.checks import check_count
from mapsolve.support.errors import InputError

_ARM, _JITTER = 0.5, 0.15  # A side chain's reach and a backbone atom's displacement, in lattice spacings.
_RANGE = 1.5  # Of the force between side chains, in their diameters.
_WELL, _CLASH = 0.5, 10.0  # The least and the greatest energy of a pair.
_WORST_MATCH, _LONGEST_STEP = 1.0, 2  # Where the costs of a stereo pair's mismatch and of a step in depth level off.


def side_chains(residues: int = 60, rotamers: int = 6, *, diameter: float = 0.65, seed: int = 0) -> FactorGraph:
    """Side-chain packing: each residue of a folded protein takes one of its rotamers, and the log value is -energy.

    The residues fill a cube, about 1 apart. A rotamer puts a ball of this `diameter` in a random direction from its
    residue, and has a random prior. Balls attract and repel by a capped Lennard-Jones energy.
    """
    from scipy.spatial import KDTree

    check_count("residues", residues, 1)
    check_count("rotamers", rotamers, 1)
    check_number("diameter", diameter, 2)
    reach = 2 * _ARM + _RANGE * diameter
    rng = checked_rng(seed, residues, rotamers, int(residues) * math.ceil(2 * math.pi / 3 * reach**3))
    cells = np.unravel_index(np.arange(residues), [math.ceil(np.cbrt(residues))] * 3)
    backbone = np.column_stack(cells) + rng.normal(0, _JITTER, (residues, 3))
    arms = rng.normal(size=(residues, rotamers, 3))
    balls = backbone[:, None] + _ARM * arms / np.linalg.norm(arms, axis=2, keepdims=True)
    model = FactorGraph()
    model.add_factors(model.add_variables(residues, rotamers)[:, None], rng.dirichlet(np.ones(rotamers), residues))
    pairs = np.unique(KDTree(backbone).query_pairs(reach, output_type="ndarray"), axis=0)
    distances = np.linalg.norm(balls[pairs[:, 0], :, None] - balls[pairs[:, 1], None], axis=3)
    closeness = np.where(distances < _RANGE * diameter, (diameter / distances) ** 6, 0)
    energies, touch = np.minimum(_WELL * closeness * (closeness - 2), _CLASH), closeness.any(axis=(1, 2))
    model.add_factors(pairs[touch], -energies[touch], log=True)
    return model


def stereo(
    rows: int = 16,
    columns: int | None = None,
    *,
    disparities: int = 6,
    noise: float = 0.5,
    smoothness: float = 0.5,
    seed: int = 0,
) -> FactorGraph:
    """Stereo matching: each pixel of the left image, row by row, takes its shift against the right image.

    The scene is a random texture of deviation 1 on a slope, with a box in front. The left image has Gaussian `noise`.
    A pixel pays its mismatch, up to 1, and neighbours pay `smoothness` for each step between them, up to two.
    """
    columns = rows if columns is None else columns
    for name, count in ("rows", rows), ("columns", columns), ("disparities", disparities):
        check_count(name, count, 1)
    check_number("noise", noise)
    check_number("smoothness", smoothness)
    rng = checked_rng(seed, int(rows) * int(columns), disparities, 2 * int(rows) * int(columns))
    down, across = np.indices((rows, columns))
    in_box = (abs(2 * down + 1 - rows) < rows / 2) & (abs(2 * across + 1 - columns) < columns / 2)
    truth, shifts = np.where(in_box, disparities - 1, down * disparities // (2 * rows)), np.arange(disparities)
    right = rng.normal(size=(rows, columns + disparities))
    left = right[down, across + truth] + noise * rng.normal(size=(rows, columns))
    mismatch = abs(left[..., None] - right[down[..., None], across[..., None] + shifts]).reshape(-1, disparities)
    model = FactorGraph()
    pixels = model.add_variables(len(mismatch), disparities)
    model.add_factors(pixels[:, None], -np.minimum(mismatch, _WORST_MATCH), log=True)
    steps = np.minimum(abs(shifts[:, None] - shifts), _LONGEST_STEP)
    model.add_factors(lattice((rows, columns)), -smoothness * steps, log=True)
    return model


def ldpc(bits: int = 48, degree: int = 3, arity: int = 6, *, noise: float = 0.9, seed: int = 0) -> FactorGraph:
    """Decoding a random low-density parity-check code (Gallager 1962), whose word of zeros was sent.

    Each bit is in `degree` checks of `arity` bits. It was sent as 1 for 0 and -1 for 1, and met Gaussian `noise`.
    """
    check_count("bits", bits, 1)
    check_count("degree", degree, 1)
    check_count("arity", arity, 1)
    check_positive("noise", noise)
    if bits % arity:
        raise InputError(f"bits must be a multiple of the arity {arity}, not {bits}")
    rng = checked_rng(seed, bits, 2, int(bits) // int(arity) * int(degree), arity)
    checks = rng.permuted(np.tile(np.arange(bits), (degree, 1)), axis=1).reshape(-1, arity)
    received = 1 + noise * rng.normal(size=(bits, 1))
    model = FactorGraph()
    model.add_factors(model.add_variables(bits, 2)[:, None], -(((received - [1, -1]) / noise) ** 2) / 2, log=True)
    model.add_factors(np.sort(checks), parity_table(arity, math.inf), log=True)
    return model
