"""Version 0.1.0 wrote the certificates and batches in `old_layout/`, of files that it read with helper variables."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import mapsolve
from mapsolve.formats.certificates import write_certificate
from mapsolve.jobs.checksums import model_crcs

STORED = Path(__file__).parent / "old_layout"
OPTIMA = {"clauses.wcnf": -11, "tables.wcsp": -15, "tables.cfn": 3.5}


@pytest.mark.parametrize("name", [*OPTIMA, "impossible.wcnf"])
def test_a_certificate_verifies_and_can_be_saved_again(tmp_path, name):
    model = mapsolve.read(STORED / name)
    assert not model.compact.is_plain
    write_certificate(mapsolve.read_certificate(STORED / f"{name}.cert"), tmp_path / "copy")
    fresh = mapsolve.solve(model, certificate=True).certificate
    for certificate in STORED / f"{name}.cert", tmp_path / "copy", fresh:
        verdict = mapsolve.verify(model.to_factor_graph(), certificate)
        assert (verdict.valid, verdict.status) == (True, "optimal" if name in OPTIMA else "infeasible")
        assert verdict.log_value == OPTIMA.get(name, -float("inf"))


@pytest.mark.parametrize("name", OPTIMA)
def test_a_certificate_vouches_for_no_other_model(name):
    model, certificate = mapsolve.read(STORED / name), mapsolve.read_certificate(STORED / f"{name}.cert")
    assert not mapsolve.verify(model, replace(certificate, version=3))
    model.add_factor([0], [99 * (state != certificate.states[0]) for state in range(model.variables.size(0))], log=True)
    verdict = mapsolve.verify(model, certificate)
    assert not verdict.valid
    assert verdict.upper_bound >= mapsolve.solve(model).log_value


@pytest.mark.parametrize("name", OPTIMA)
def test_a_batch_opens_whole_and_is_known_by_its_checksum(tmp_path, name):
    path = shutil.copy(STORED / f"{name}.csv", tmp_path)
    with open(path, newline="") as file:
        stored = list(csv.DictReader(file))
    assert mapsolve.batch(STORED / name, path, evidence=STORED / "rows.csv", workers=1) == stored
    assert stored[0]["model"] in model_crcs(mapsolve.read(STORED / name))
