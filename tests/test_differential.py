import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "benchmarks" / "differential.py"


@pytest.mark.parametrize(
    ("count", "first"),
    [
        pytest.param("26", "0", id="two of each family"),
        pytest.param("1", "9332", id="presolve leaves only rounding"),
        pytest.param("1", "716", id="a search is projected to take for ever"),
    ],
)
def test_no_disagreement(count, first):
    process = subprocess.run([sys.executable, SCRIPT, count, first], capture_output=True, text=True, check=False)
    assert process.stdout.endswith(f"{count} models, 0 disagreements\n"), process.stdout + process.stderr
