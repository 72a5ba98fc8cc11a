import itertools

import networkx
import numpy as np
from oracle import Case
from watched import Watched

from mapsolve.runtime.parity import with_parity
from mapsolve.strategy.quadratic import add_quadratic_engines
from mapsolve.strategy.scheduler import Scheduler


def signed_cut(seed, degree):
    """By the seed with fields, which may be even or not."""
    rng = np.random.default_rng(seed)
    edges = networkx.random_regular_graph(degree, 10, seed).edges
    factors = [(list(edge), rng.choice([-1, 1]) * np.eye(2)) for edge in edges]
    return Case([2] * 10, factors + [([v], np.array([0.0, seed % 3 * rng.integers(3)])) for v in range(10)])


def test_every_value_lies_on_the_steps_that_are_found():
    found = 0
    for seed, degree in itertools.product(range(12), [3, 4, 6]):
        watched = Watched(signed_cut(seed, degree), brute_force=True)
        if (problem := with_parity(watched.tracker)) is not watched.tracker:
            scores = problem.model.scores(np.array(list(np.ndindex(*problem.model.sizes))))
            assert not ((scores - scores[0]) % problem.step).any()
            problem.tighten(watched.optimum + 1.5)
            assert watched.tracker.bound == watched.optimum
            found += 1
    assert found >= 16


def test_the_engines_prove_the_optimum_of_symmetric_and_even_models():
    for seed in range(9):
        watched = Watched(signed_cut(seed, [4, 6, 8][seed // 3]), brute_force=True)
        add_quadratic_engines(scheduler := Scheduler(watched.problem), watched.problem)
        watched.assert_proves(scheduler.steps())
