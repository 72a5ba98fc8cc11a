import re

import pytest

import mapsolve
from mapsolve.formats.evidence_rows import read_evidence_rows

ROWS = "id,rain,level\np1,True,\np2,,1\n"


@pytest.fixture
def read(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_variable("rain", [False, True])
    model.add_variable("level", [1, 0])
    model.add_variable("code", ["NA", "x", "X"])

    def from_text(text):
        (tmp_path / "rows.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_evidence_rows(tmp_path / "rows.csv", model)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "sep=;\n" + ROWS.replace(",", ";"),
        ROWS.replace(",", "\t"),
        ROWS.replace(",", " , "),
        "\n# cases\n" + ROWS.replace("\n", ",,\n\n") + ",,\n",
        'ID,Rain,"LEVEL"\np1,TRUE\np2,NA,1.0',
        ",rain,level\np1,True,\np2,,1\n",
        'id,rain,level\np1,True,\n# the second\np2,,"01,0"\n',
        "rain,level,id\nTrue,,p1\n,1,p2\n",
    ],
)
def test_rows_as_people_save_them(read, text):
    assert read(text) == {"p1": {"rain": True}, "p2": {"level": 1}}


def test_a_column_of_remarks_is_ignored_with_a_warning(read):
    with pytest.warns(UserWarning, match="'Remarks' names no variable"):
        assert read("#age,rain,Remarks\n1,True,seen twice") == {"1": {"rain": True}}


def test_rows_without_ids_are_numbered_and_may_observe_nothing(read):
    assert read("rain,code\n,\n,NA\n") == {"1": {}, "2": {"code": "NA"}}
    assert read("code\nx\n\nX\n\n") == {"1": {"code": "x"}, "2": {}, "3": {"code": "X"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected a header"),
        ("Report\n" + ROWS, "line 1: expected a header that names variables, found 'Report'"),
        ("rain,levle\nTrue,1", "line 2: there is no variable named 'levle'"),
        ("rain,Rain\n", "variable 'rain' has 2 columns"),
        (ROWS + "p3,maybe,", "line 4: variable 'rain' has no state 'maybe'; its states are False, True"),
        (ROWS + "p1,,", "line 4: the id 'p1' is used twice"),
        (ROWS + "p3,,,1", "column 4 holds '1', but has no name"),
        ('id,rain,#note\np1,True,"5 inches\np2,False,', "a quote is left open"),
        ('level\n"1,000"', "has no state '1,000'"),
        (ROWS.encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_bad_rows(read, text, message):
    with pytest.raises(mapsolve.InputError, match=rf"rows\.csv, .*{re.escape(message)}"):
        read(text)
