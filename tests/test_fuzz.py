"""Mutated files give an answer or one of our errors. MAPSOLVE_FUZZ_CASES sets how many of each kind are tried."""

import gzip
import io
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from global_functions import Problem
from network_files import FILES
from proofs import CASES as PROVABLE
from proofs import certified_by

import mapsolve
from mapsolve.formats.certificates import write_certificate
from mapsolve.formats.evidence_rows import read_evidence_rows
from mapsolve.formats.files import InMemoryFile

CASES = int(os.environ.get("MAPSOLVE_FUZZ_CASES", "300"))

UAI = b"MARKOV\n3\n2 3 1\n4\n1 0\n2 1 0\n2 2 1\n0\n"
UAI += b"2\n0.25 1e-400\n6\n1 1 1 1 2.5E3 0\n3\n.5 5. 0.123456789012345678\n1 7\n"
WIDE = b"14 " + b" ".join(b"%d" % variable for variable in range(14)) + b" 3 2\n" + b"0 1 " * 7 + b"9\n" + b"1 " * 15
GLOBALS = [("sgcc var", "wcsp"), ("sregular edit", "wcsp"), ("wregular", "cfn"), ("wsamegcc quad", "cfn")]
SAMPLES = {
    "uai": UAI,
    "uai.gz": gzip.compress(UAI, mtime=0),
    "LG": UAI.replace(b"0.25", b"-inf"),
    "wcsp": b"x 14 2 5 50\n" + b"2 " * 14 + b"\n-2 0 1 0 2\n0 1 4\n1 1 50\n2 2 1 0 -1\n0 3 0\n1 2 1 1 0 0\n" + WIDE,
    "cfn": b"""# comment
{"problem": {"name": "x", "mustbe": ">-10.00"}, "variables": {"a b": ["p", "q"], "y": 3, z: 2}, "functions": {
"f": {"scope": ["z", 1], "costs": "h"}, "g": {"scope": [0], "costs": [1.25, inf]},
"h": {"scope": ["a b", "y"], "defaultcost": 2, "costs": ["p", 0, -3, 1, 2, "inf"]}}}""",
    "wcnf": b"c comment\np wcnf 9 4 99\n99 1 -2 0\n3 2 2 0\n1 0\n5 1 2 3 4 5 6 7 8 -9 0\n",
    "2022.wcnf": b"h 1 -2 0\n3 2 -2 0\n5 1 2 3 4 5 6 7 8 -9 0\n",
    "opb": b"* #variable= 3 #constraint= 2\nmin: +2 x1 -3 x2 ~x3 ;\n+1 x1 +2 ~x2 +1 x3 >= 2 ;\n+1 x1 x2 -1 x3 = 0 ;",
    "wbo": b"soft: 6 ;\n[2] +1 x1 +1 x2 >= 1 ;\n[3] +2 x1 +1 ~x2 +1 x3 = 2 ;\n[1] +1 x1 x3 >= 1 ;\n-1 x3 >= 0 ;",
    **{f"{form}.{suffix}": getattr(Problem.random(form, 1), suffix)().encode() for form, suffix in GLOBALS},
    **{suffix: text.encode() for suffix, text in FILES.items()},
    "evid": b"1\n2 0 1 1 2\n",
    "csv": b'id,0,"1"\na,1,\n"b,c",,2.0\n',
}
TOKENS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "40",
    "1000000000000",
    "9223372036854775808",
    "1e308",
    "1e999999999999999999999",
    "nan",
    "inf",
    "-inf",
    ".",
    "e",
    "-",
    "#",
    "c",
    "h",
    "p",
    "%",
    "[",
    "]",
    "{",
    "}",
    '"',
    "\\",
    "\\u12",
    "\\ud800",
    ",",
    ";",
    ":",
    "(",
    ")",
    "|",
    "//",
    "/*",
    "<",
    "&",
    "default",
    "type",
    "defaultcost",
    "\x00",
    "\n",
    "\r",
    "²",
    "٣",
    "\ufeff",
]


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        spans = [found.span() for found in re.finditer(rb"[\w.+-]+|\S", data)] or [(0, 0)]
        start, end = rng.choice(spans)
        other = data[slice(*rng.choice(spans))]
        token = rng.choice(TOKENS).encode()
        replacement = rng.choice([token, token, other, other, b"", other + b" " + data[start:end], rng.randbytes(2)])
        data = data[:start] + replacement + data[end:] * (rng.random() > 0.05)
    return data


@pytest.mark.filterwarnings("ignore:.*names no variable")
@pytest.mark.parametrize("suffix", SAMPLES)
def test_readers_survive_mutated_files(suffix):
    base, accepted = mapsolve.read(InMemoryFile("x.uai", UAI)), 0
    for seed in range(CASES):
        file = InMemoryFile(
            f"seed-{seed}.{suffix}", mutated(SAMPLES[suffix], random.Random(seed)) if seed else SAMPLES[suffix]
        )
        with suppress(mapsolve.MapsolveError):
            if suffix == "csv":
                model, cases = base, read_evidence_rows(file, base).values()
            elif suffix == "evid":
                model, cases = base, [mapsolve.read_evidence(file, base)]
            else:
                model, cases = mapsolve.read(file), [{}]
            accepted += 1
            for evidence in cases:
                result = mapsolve.solve(model, evidence, time_limit=5)
                assert result.states is None or result.log_value == pytest.approx(model.log_value(result.states)), file
    assert 0 < accepted < CASES


def mutated_archive(data, rng):
    """Changed bytes mostly fail the archive's checksums, so most cases change an array inside it."""
    if rng.random() < 0.2:
        return mutated(data, rng)
    members = dict(np.load(io.BytesIO(data)))
    name = rng.choice([*members, "integers", "integers", "numbers", "numbers", "kinds"])
    array = members[name].reshape(-1)
    extremes = [np.nan, np.inf, -np.inf, 1e308, -1e308] if array.dtype == float else [2**62, -(2**63), 10**9]
    array[rng.randrange(len(array))] = rng.choice([*extremes, -1, 0, 1, 2, rng.choice(array)])
    members[name] = rng.choice([members[name]] * 12 + [array[1:], array[None], array.astype(str)])
    archive = io.BytesIO()
    np.savez(archive, **members)
    return archive.getvalue()


@pytest.mark.parametrize("course", PROVABLE)
def test_mutated_certificates_vouch_for_nothing_false(tmp_path, course):
    case, rejected = PROVABLE[course][0](1), 0
    write_certificate(certified_by(course, case.model, case.evidence).certificate, tmp_path / "proof")
    data, best = (tmp_path / "proof").read_bytes(), case.optimum()
    for seed in range(CASES):
        with suppress(mapsolve.MapsolveError):
            verdict = mapsolve.verify(
                case.model, InMemoryFile(f"seed-{seed}", mutated_archive(data, random.Random(seed)))
            )
            assert verdict.log_value - 1e-12 <= best <= verdict.upper_bound + 1e-12, seed
            rejected += not verdict.valid
    assert rejected
