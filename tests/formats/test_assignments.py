import pytest

import mapsolve
from mapsolve.formats.assignments import read_assignment


@pytest.fixture
def read(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_variable("size", ["small", "large"])
    model.add_variable("count", 3)

    def states(text):
        (tmp_path / "sol").write_bytes(text.encode())
        return read_assignment(tmp_path / "sol", model.variables).tolist()

    return states


@pytest.mark.parametrize(
    "text",
    [
        "MPE\n2 1 2\n",
        "MAP\r\n1\r\n2 1 2\r\n",
        "MPE\n2 0 0\n-BEGIN-\n2 1 2\n",
        "MPE\r2 1 2\r",
        " 1 2\n",
        "0 0\n1 2",
        "large 2\n",
        "size=large 2\n",
        "size=large count=2\n",
        "x0=large x1=v2\n",
        '\ufeff{"status": "feasible",\n "states": [1, 2]}',
    ],
)
def test_layouts(read, text):
    assert read(text) == [1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has 0 states, but the model has 2"),
        ("MPE\n", "must hold a count"),
        ("MPE\n2 1\n", "must hold a count"),
        ("1 3", "'count' has no state with index 3"),
        ("huge 2", "'size' has no state 'huge'"),
        ("large " + "9" * 30, "'count' has no state"),
        ('{"states": null}', "no list"),
        ('{"states": [1, ', "not valid JSON"),
    ],
)
def test_refusals(read, text, cause):
    with pytest.raises(mapsolve.InputError, match=f"sol: .*{cause}"):
        read(text)
