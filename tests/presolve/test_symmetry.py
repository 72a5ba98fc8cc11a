import numpy as np
import pytest
from oracle import Case

import mapsolve
from mapsolve.presolve.restriction import Restriction
from mapsolve.presolve.symmetry import first_labels, has_interchangeable_states


def labelled(seed, size):
    rng = np.random.default_rng(seed)
    values = [rng.choice([-np.inf, -1, 0.5]) if rng.random() < 0.3 else rng.normal() for _ in range(12)]
    pairs = [(rng.permutation(6)[:2].tolist(), np.where(np.eye(size), value, rng.normal())) for value in values]
    return [*pairs, ([0], np.full(size, 0.25))]


@pytest.mark.parametrize("seed", range(30))
def test_handing_out_labels_in_order_keeps_the_optimum(seed):
    size = 3 + seed % 2
    case = Case([size] * 6, labelled(seed, size))
    flat = case.model.compact
    assert has_interchangeable_states(flat)
    smaller = Restriction(flat, first_labels(flat)).model
    assert smaller.state_start[-1] < flat.state_start[-1]
    best = mapsolve.solve(mapsolve.FactorGraph.from_flat(smaller), method="ve")
    assert best.log_value == pytest.approx(case.optimum())


@pytest.mark.parametrize("value", [-np.inf, 7])
@pytest.mark.parametrize(("factor", "entry"), [(0, 8), (3, 5), (5, 1), (12, 2)])
def test_one_odd_entry_breaks_the_symmetry(factor, entry, value):
    factors = labelled(1, 3)
    factors[factor][1].flat[entry] = 7 if factors[factor][1].flat[entry] == value else value
    assert not has_interchangeable_states(Case([3] * 6, factors).model.compact)
