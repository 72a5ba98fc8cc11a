import numpy as np
import pytest
from oracle import Case
from watched import Watched

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.search import search
from mapsolve.engines.tree import Tree
from mapsolve.runtime.lattice import in_whole_steps


def stepped_case(seed, step, noise=0.0):
    """Each table has an offset of its own, which is no multiple of the step."""
    rng = np.random.default_rng(seed)
    scopes = [rng.permutation(9)[:2].tolist() for _ in range(30)]
    tables = [step * rng.integers(4, size=(3, 3)) + rng.normal() + noise * rng.normal(size=(3, 3)) for _ in scopes]
    return Case([3] * 9, list(zip(scopes, tables, strict=True)))


@pytest.mark.parametrize("step", [1, 0.1, np.log(10), 250])
def test_search_on_the_lattice_proves_the_true_optimum(step):
    for seed in range(20):
        watched = Watched(stepped_case(seed, step), brute_force=True)
        lattice = in_whole_steps(watched.problem)
        assert lattice.step == pytest.approx(step)
        ascent = DualAscent(lattice)
        watched.assert_proves(search(Tree(lattice, ascent.bound), ascent.dual, ascent.bound))


@pytest.mark.parametrize("noise", [1e-7, 1e-5, 1e-2])
def test_entries_off_the_steps_by_more_than_the_tolerance_allows_have_no_lattice(noise):
    problem = Watched(stepped_case(0, 1, noise)).problem
    assert in_whole_steps(problem) is problem
