import itertools
from fractions import Fraction

import numpy as np
import pytest

from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.relaxation.semidefinite import CUTTING, FULL_RANK, GENTLE, Point, SemidefiniteProgram
from mapsolve.support.randomness import SeededRandom


def couplings(seed, count):
    rng = np.random.default_rng(seed)
    entries = [rng.uniform(-1, 1, (count, count)), -rng.integers(2, size=(count, count))][seed % 2]
    upper = np.triu(entries * (rng.random((count, count)) < rng.choice([0.3, 1])), 1)
    return upper + upper.T.astype(float)


def all_spins(count):
    return np.array(list(itertools.product([1.0, -1.0], repeat=count)))


def best_value(matrix):
    spins = all_spins(len(matrix))
    return ((spins @ matrix) * spins).sum(axis=1).max() / 2


def cut(program, rounds, rng):
    for _ in range(rounds):
        program.separate(0.01, rng)
        program.obey(CUTTING)


def is_positive_definite(matrix):
    """By elimination in exact arithmetic."""
    rows = np.vectorize(Fraction, [object])(matrix)
    while len(rows) and rows[0, 0] > 0:
        rows = rows[1:, 1:] - np.outer(rows[1:, 0], rows[0, 1:]) / rows[0, 0]
    return not len(rows)


@pytest.mark.parametrize("count", [1, 3, 8, 9, 17])
def test_the_factorisation_accepts_no_matrix_that_only_rounding_makes_definite(count):
    cholesky = Cholesky(20)
    for seed in range(8):
        matrix = couplings(seed, count)
        edge = np.linalg.eigvalsh(matrix)[-1]
        for spare in -1e-9, -4e-16, 0, 4e-16, 1e-14, 1e-9:
            accepted = cholesky.dominates(diagonal := np.full(count, edge + spare), matrix)
            assert is_positive_definite(np.diag(diagonal) - matrix) if accepted else spare < 1e-9


def test_no_round_proves_less_than_the_best_spins_score():
    for seed in range(40):
        matrix, rng = couplings(seed, count := 3 + seed % 10), SeededRandom(seed)
        best = best_value(matrix)
        program = SemidefiniteProgram(matrix, Point.random(count, FULL_RANK, rng), Cholesky(count))
        program.mix(1 + seed)
        for _ in range(6):
            assert best <= program.bound(1e-6, 1e3) < 1e3
            assert not program.proves(best - 1e-9)
            cut(program, 2, rng)


def test_triangles_close_the_gap_of_an_odd_cycle():
    """From some start: the low-rank method can stall, and rounding decides where."""
    ring, bounds = np.roll(np.eye(5), 1, 0), []
    for rng in map(SeededRandom, range(6)):
        program = SemidefiniteProgram(-ring - ring.T, Point.random(5, FULL_RANK, rng), Cholesky(5))
        program.mix(50)
        assert program.bound(1e-3, 10) == pytest.approx(5 * np.cos(np.pi / 5), abs=0.01)
        for turn in range(100):
            if turn < 20:
                program.separate(0.003, rng)
            program.obey(GENTLE)
        bounds.append(program.bound(1e-3, 10))
    assert 3 <= min(bounds) < 3.05


@pytest.mark.parametrize("opposed", [0, 1])
def test_a_merged_spin_takes_its_triangles_to_the_last_one(opposed):
    triangles = np.array([[0, 3, 4], [2, 5, 7], [1, 2, 8]], np.int32)
    merged = Point(np.eye(5, dtype=np.float32), triangles, np.ones(3, np.float32)).merged(1, opposed)
    for spins in all_spins(4):
        whole = np.insert(spins, 1, -spins[-1] if opposed else spins[-1])
        before = whole[triangles >> 1] * (1 - 2 * (triangles & 1))
        assert (spins[merged.triangles >> 1] * (1 - 2 * (merged.triangles & 1)) == before).all()
