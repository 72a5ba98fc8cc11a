import numpy as np
import pytest
from oracle import Case
from watched import Watched

import mapsolve
from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.search import search
from mapsolve.engines.tree import Tree
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.tuning import tuned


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


def test_a_penalty_per_unit_of_fine_weights_is_not_taken_for_zero():
    """Its rate is about 1e-14, which lies as near to a whole step as rounding could put it."""
    rng = np.random.default_rng(0)
    for _ in range(40):
        model, gains, weights = mapsolve.FactorGraph(), rng.integers(1, 6, 12), 3 * rng.random(12)
        model.add_factors(model.add_variables(12, 2)[:, None], gains[:, None] * [0, 1], log=True)
        model.add_linear({item: [0, weight] for item, weight in enumerate(weights)}, at_most=5, penalty=2)
        choices = np.indices([2] * 12).reshape(12, -1).T
        best = (choices @ gains - 2 * (choices @ weights - 5).clip(0)).max()
        with tuned(cheap_work=1, tiny_entries=0):
            assert mapsolve.solve(model, threads=1).log_value == pytest.approx(best)
