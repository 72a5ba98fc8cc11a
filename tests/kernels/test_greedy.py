import numpy as np
import pytest
from oracle import random_case

from mapsolve import FactorGraph
from mapsolve.kernels.base import Stop
from mapsolve.kernels.local.greedy import Greedy


def raised():
    stop = Stop()
    stop.raised = True
    return stop


@pytest.mark.parametrize("seed", range(10))
def test_each_variable_takes_its_best_state_by_the_factors_that_end_with_it(seed):
    flat = random_case(seed, variables=8).model.flat
    states = Greedy(flat, Stop()).choose(1)
    for variable, size in enumerate(flat.sizes):
        own = [factor for factor in range(flat.factor_count) if flat.scope(factor).max(initial=-1) == variable]
        trials = [np.where(np.arange(len(states)) == variable, state, states) for state in range(size)]
        totals = [flat.selected(trial)[own].clip(-1e200).sum() for trial in trials]
        assert totals[states[variable]] == pytest.approx(max(totals))
    assert flat.score(Greedy(flat, Stop()).choose(3)) >= flat.score(states)
    assert Greedy(flat, raised()).choose(3).tolist() == states.tolist()


def test_after_a_stop_a_large_model_gets_only_the_first_factors_of_later_variables():
    model = FactorGraph()
    model.add_variables(2, 2)
    model.add_factors(np.zeros((300_000, 1), int), [0, 1], log=True)
    model.add_factors(np.ones((4, 1), int), [[0, 1], [0, 1], [0, 1], [9, 0]], log=True)
    assert Greedy(model.compact, Stop()).choose(1).tolist() == [1, 0]
    assert Greedy(model.compact, raised()).choose(1).tolist() == [1, 1]
