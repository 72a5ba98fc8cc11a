"""Sifting against the simplex method on the whole program."""

import itertools

import numpy as np
import pytest
from oracle import random_case
from watched import tangled_case

import mapsolve
from mapsolve import generate, relax
from mapsolve.engines import sifting
from mapsolve.queries import program
from mapsolve.queries.options import make_limits
from mapsolve.queries.relax import Relaxer


def _models(seed):
    yield (case := random_case(seed)).model, case.evidence
    yield (case := tangled_case(seed, variables=7, arity=2 + seed % 3)).model, case.evidence
    if seed % 3 == 0:
        yield generate.complete(7, states=2 + seed % 4, field=0.3, seed=seed), None
        yield generate.grid(4, 4, 2, field=0.2 * (seed % 2), seed=seed), {0: 1}
        yield generate.parity(10, 8, seed=seed), None


def _noise(relaxation):
    terms = [*relaxation.solution.duals, *relaxation.program.objective] if relaxation.bound > -np.inf else []
    return 1e-7 + 1e-13 * np.abs(terms).sum()


def _assert_optimal(relaxation):
    """The point and the multipliers are feasible, and both score the bound."""
    own, values, multipliers = relaxation.program, relaxation.values, relaxation.multipliers
    matrix = np.vstack([own.matrix.toarray(), *(cuts.rows.toarray() for cuts in relaxation.cuts)])
    limits, count = np.concatenate([own.rhs, *(cuts.limits for cuts in relaxation.cuts)]), len(own.rhs)
    noise = _noise(relaxation)
    assert own.matrix @ values == pytest.approx(own.rhs, abs=1e-7)
    assert (matrix @ values <= limits + 1e-7).all()
    assert (multipliers @ matrix >= own.objective - noise).all()
    assert (multipliers[count:] >= 0).all()
    for score in multipliers @ limits, values @ own.objective:
        assert score + own.constant == pytest.approx(relaxation.bound, abs=noise)


@pytest.mark.parametrize("name", ["singleton", "local", "cycle", "clusters-3"])
def test_the_bound_is_that_of_the_whole_program(name, monkeypatch):
    monkeypatch.setattr(sifting, "_HELPFUL", 1)
    for model, evidence in itertools.chain.from_iterable(map(_models, range(18))):
        monkeypatch.setattr(program, "_LEAST_COLUMNS_TO_SIFT", np.inf)
        whole = relax(model, name, evidence)
        monkeypatch.setattr(program, "_LEAST_COLUMNS_TO_SIFT", 1)
        sifted = relax(model, name, evidence)
        assert sifted.bound == pytest.approx(whole.bound, abs=_noise(whole))
        if whole.bound > -np.inf:
            _assert_optimal(sifted)


def test_a_large_program_has_no_matrix_until_asked():
    relaxation = relax(generate.potts(12, states=30), memory_limit="40M")
    assert relaxation.bound == pytest.approx(mapsolve.solve(generate.potts(12, states=30)).log_value, abs=1)
    assert len(relaxation.multipliers) == len(relaxation.program.rhs)
    assert len(relaxation.marginals) == 144
    with pytest.raises(mapsolve.LimitError, match="matrix"):
        _ = relaxation.program.matrix


@pytest.mark.parametrize("name", ["local", "cycle", "clusters-3"])
def test_a_stop_keeps_the_bound_of_the_ascent(name, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    model = generate.grid(6, states=8, coupling=2)
    finished = relax(model, name).bound
    monkeypatch.setattr(sifting._Part, "add_states", exhausted)
    stopped = relax(model, name)
    assert (stopped.stopped_by, stopped.values) == ("memory_limit", None)
    assert finished - 1e-9 <= stopped.bound < finished + (model.flat.ceiling - finished) / 5


@pytest.mark.parametrize("states", [2, 4])
def test_work_goes_on_after_stops(states, monkeypatch):
    model, limits, calls = generate.grid(4, 4, 2, states=states, coupling=3), make_limits(), itertools.count(1)
    expected, optimise = [relax(model, name).bound for name in ("cycle", "local")], sifting._Part.optimise

    def stopping(part):
        limits.stop.raised = next(calls) in (1, 3, 6)
        return optimise(part)

    monkeypatch.setattr(program, "_LEAST_COLUMNS_TO_SIFT", 1)
    monkeypatch.setattr(sifting._Part, "optimise", stopping)
    relaxer = Relaxer(model, None, limits)
    bounds = [relaxer.solve("cycle").bound for _ in range(4)]
    assert bounds == sorted(bounds, reverse=True)
    assert [bounds[-1], relaxer.solve("local").bound] == pytest.approx(expected)
    assert bounds[0] > bounds[-1] + 0.1


def test_huge_penalties_cost_no_digits():
    rng, model = np.random.default_rng(0), generate.tree(300, states=4)
    tables = np.where(rng.random((299, 4, 4)) < 0.4, -1e12, 0) * (1 - np.eye(4))
    model.add_factors(model.flat.scope_vars[300:].reshape(-1, 2), tables, log=True)
    assert relax(model).bound == pytest.approx(mapsolve.solve(model).log_value, abs=1e-8)
