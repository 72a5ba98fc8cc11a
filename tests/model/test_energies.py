import itertools
import unittest

import numpy as np
import pytest
from scipy import sparse

import mapsolve


def as_mapping(matrix):
    return {pair: matrix[pair] for pair in reversed(list(np.ndindex(matrix.shape)))}


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, as_mapping])
@pytest.mark.parametrize("seed", range(4))
def test_the_objective_is_the_least_energy(seed, form):
    rng = np.random.default_rng(seed)
    matrix = (rng.integers(-5, 6, (6, 6)) if seed % 2 else rng.normal(size=(6, 6))) * (rng.random((6, 6)) < 0.7)
    field = rng.integers(-3, 4, 6)
    for model, values, linear in (
        (mapsolve.from_qubo(form(matrix), offset=3), (0, 1), 0 * field),
        (mapsolve.from_ising(field, form(matrix), offset=3), (-1, 1), field),
    ):
        energies = {x: linear @ x + np.array(x) @ matrix @ x + 3 for x in itertools.product(values, repeat=6)}
        result = mapsolve.solve(model)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(min(energies.values()))
        assert result.objective == pytest.approx(energies[tuple(result.assignment.values())])
        assert result.objective_bound == pytest.approx(result.objective, abs=1e-6)
        assert isinstance(result.objective, int) == bool(seed % 2)


def test_any_names_serve():
    model = mapsolve.from_ising({(0, 1): 1, "lone": -2}, {((0, 1), (0, 2)): 1, (7, (0, 2)): -1})
    assert mapsolve.solve(model).assignment == {(0, 1): -1, "lone": 1, (0, 2): 1, 7: 1}
    assert mapsolve.solve(mapsolve.from_qubo({(9, 4): -1})).assignment == {4: 1, 9: 1}
    assert mapsolve.solve(mapsolve.from_qubo({})).objective == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mapsolve.from_qubo(np.ones((2, 3))), "square"),
        (lambda: mapsolve.from_qubo({0: 1}), "a pair"),
        (lambda: mapsolve.from_qubo([[-np.inf]]), "finite"),
        (lambda: mapsolve.from_ising([1], np.eye(2)), "1 entries, but J has 2 rows"),
        (lambda: mapsolve.from_ising({"a": 1}, np.eye(2)), "h names 'a'"),
        (lambda: mapsolve.from_dimod({}), "BinaryQuadraticModel"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(mapsolve.InputError, match=cause):
        call()


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_the_sampler_gives_the_least_energies(vartype):
    dimod = pytest.importorskip("dimod")
    bqm = dimod.generators.gnp_random_bqm(["b", 3, "a", (1, 2), 0, 1], 0.8, vartype, random_state=0).spin
    bqm = (bqm - dimod.BQM({"a": 2, 3: 1}, {}, 0.5, "SPIN")).change_vartype(vartype, inplace=False)
    expected = np.sort(dimod.ExactSolver().sample(bqm).record.energy)
    assert mapsolve.solve(mapsolve.from_dimod(bqm)).objective == pytest.approx(expected[0])
    for count in 1, 5:
        found = mapsolve.DimodSampler().sample(bqm, num_reads=count, time_limit=60)
        assert found.record.energy == pytest.approx(expected[:count])
        assert (found.info["status"], found.info["energy_bound"]) == ("optimal", pytest.approx(expected[0], abs=1e-6))


def test_the_sampler_passes_dimods_own_tests():
    testing = pytest.importorskip("dimod.testing")
    testing.assert_sampler_api(mapsolve.DimodSampler())
    cases = testing.load_sampler_bqm_tests(mapsolve.DimodSampler)(type("Cases", (unittest.TestCase,), {}))
    outcome = unittest.defaultTestLoader.loadTestsFromTestCase(cases).run(unittest.TestResult())
    assert outcome.testsRun > 10
    assert outcome.errors + outcome.failures == []
