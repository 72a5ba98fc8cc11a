import math
import os

import numpy as np
import pytest

from mapsolve import OutputError
from mapsolve.formats import results
from mapsolve.formats.output import create_text


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")

    def interrupted():
        with create_text(tmp_path / "out") as file:
            file.write("new" * 100_000)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out").read_text() == "old"


def test_a_link_stays_a_link_and_permissions_stay(tmp_path):
    (tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to("target")
    with create_text(tmp_path / "link") as file:
        file.write("new")
    assert (tmp_path / "target").read_text() == "new"
    assert (tmp_path / "target").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "cause"), [("missing/out", "folder does not exist"), (".", "is a folder")])
def test_unwritable_paths(tmp_path, name, cause):
    with pytest.raises(OutputError, match=cause), create_text(tmp_path / name):
        pass


@pytest.mark.parametrize(
    ("write", "answer", "text"),
    [
        (results.write_map, [[1, 0]], "MPE\n2 1 0\n"),
        (results.write_partition, [math.log(100)], "PR\n2.0\n"),
        (results.write_marginals, [[np.array([0.25, 0.75]), np.ones(1)]], "MAR\n2 2 0.25 0.75 1 1.0\n"),
        (results.write_marginal_map, [np.array([4, 2]), [1, 0]], "MMAP\n2 4 1 2 0\n"),
    ],
)
def test_result_formats(tmp_path, write, answer, text):
    write(tmp_path / "out", *answer)
    assert (tmp_path / "out").read_text() == text
