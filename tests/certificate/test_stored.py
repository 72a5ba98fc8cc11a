"""Files that a release wrote must verify for ever. Never write these again: add a folder for each new version."""

from pathlib import Path

import pytest
from proofs import stored_cases, stored_records

import mapsolve
from mapsolve.model.certificate import EARLIER_INTEGER_ARRAYS, INTEGER_ARRAYS


@pytest.mark.parametrize(("path", "record", "case"), stored_records(), ids=lambda path: getattr(path, "name", ""))
def test_a_stored_certificate_verifies(path, record, case):
    verdict = mapsolve.verify(case.model, path, case.evidence)
    assert (verdict.valid, verdict.status) == (True, record["status"])
    # Up to version 3, other rounding could prune other states, and so change the numbers that later steps use.
    # Only a semidefinite bound, which changes no table, depends on the machine's linear algebra.
    leeway = 1e-10 if path.stem == "semidefinite" or path.parent.name == "version4" else 0
    assert verdict.upper_bound == pytest.approx(record["upper_bound"], rel=0, abs=leeway)
    assert verdict.log_value == pytest.approx(case.optimum())


@pytest.mark.parametrize(("folders", "kinds"), [("version[12]", EARLIER_INTEGER_ARRAYS), ("version4", INTEGER_ARRAYS)])
def test_every_kind_of_step_is_stored(folders, kinds):
    assert {step.kind for _, certificate in stored_cases(folders) for step in certificate.steps} == set(kinds)


@pytest.mark.parametrize("name", ["kinds.wcsp", "kinds.wcnf"])
def test_factors_with_structure_keep_their_decomposition(name):
    model = mapsolve.read(path := Path(__file__).parent / "version3" / name)
    verdict = mapsolve.verify(model, f"{path}.cert.xz")
    assert (verdict.valid, verdict.status, verdict.log_value) == (True, "optimal", mapsolve.solve(model).log_value)
