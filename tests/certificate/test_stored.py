"""Files that a release wrote must verify for ever. Never write these again: add a folder for each new version."""

import json
from pathlib import Path

import pytest
from oracle import Case

import mapsolve
from mapsolve.model.certificate import INTEGER_ARRAYS

STORED = sorted(Path(__file__).parent.glob("version*/*.cert"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_certificate_verifies(path):
    record = json.loads(path.with_suffix(".json").read_text())
    case = Case(record["sizes"], record["factors"], dict(record["evidence"]))
    verdict = mapsolve.verify(case.model, path, case.evidence)
    assert (verdict.valid, verdict.status) == (True, record["status"])
    # To the last bit: other rounding could prune other states, and so change the numbers that later steps use.
    # Only a semidefinite bound, which changes no table, depends on the machine's linear algebra.
    leeway = 1e-10 if path.stem == "semidefinite" else 0
    assert verdict.upper_bound == pytest.approx(record["upper_bound"], rel=0, abs=leeway)
    assert verdict.log_value == pytest.approx(case.optimum())


def test_every_kind_of_step_is_stored():
    assert {step.kind for path in STORED for step in mapsolve.read_certificate(path).steps} == set(INTEGER_ARRAYS)


@pytest.mark.parametrize("name", ["kinds.wcsp", "kinds.wcnf"])
def test_factors_with_structure_keep_their_decomposition(name):
    model = mapsolve.read(path := Path(__file__).parent / "version3" / name)
    verdict = mapsolve.verify(model, f"{path}.cert.xz")
    assert (verdict.valid, verdict.status, verdict.log_value) == (True, "optimal", mapsolve.solve(model).log_value)
