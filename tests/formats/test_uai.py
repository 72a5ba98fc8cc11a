import bz2
import gzip
import lzma
import math
import re

import numpy as np
import pytest
from oracle import CORPUS, needs_corpus, random_case

import mapsolve

MODEL = "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.25 0.75\n\n6\n1 2 3\n4 5 0\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="model.uai"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return mapsolve.read(tmp_path / name)

    return from_text


def unary(entries):
    return f"MARKOV 1 {len(entries)} 1 1 0 {len(entries)}\n{' '.join(entries)}"


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        MODEL.rstrip(),
        MODEL.replace("\n", "\r\n"),
        MODEL.replace("\n", "\r"),
        MODEL.replace(" ", "\t  "),
        MODEL.replace("\n", " "),
        "\ufeff" + MODEL.lower(),
        "c a comment\n" + MODEL.replace("\n", "# 1 2\n").replace("4 5", "c 7\n4 5"),
        MODEL.replace("MARKOV", "BAYES"),
    ],
)
def test_layouts_give_the_same_tables(read, text):
    flat = read(text).flat
    assert np.exp(flat.table(0)) == pytest.approx([0.25, 0.75])
    assert np.exp(flat.table(1)) == pytest.approx(np.array([[1, 2, 3], [4, 5, 0]]))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("XZ", lzma), ("bz2", bz2)])
def test_compressed_files(read, tmp_path, suffix, module):
    packed = module.compress(MODEL.encode())
    model = read(packed, f"model.uai.{suffix}")
    mapsolve.write(model, tmp_path / f"copy.uai.{suffix}")
    assert module.decompress((tmp_path / f"copy.uai.{suffix}").read_bytes()).split() == MODEL.encode().split()
    with pytest.raises(mapsolve.InputError, match=f"cut.uai.{suffix}"):
        read(packed[:-9], f"cut.uai.{suffix}")


def test_entries_match_pythons_parser(read):
    rng = np.random.default_rng(0)
    numbers = np.exp(rng.normal(size=6000) * rng.choice([0.1, 3, 100], 6000))
    styles = rng.choice(["%.3f", "%.6f", "%.12f", "%g", "%.17g", "%.4E", "%+.25g", "%.0f", "%.30f"], 6000)
    entries = [style % number for style, number in zip(styles, numbers, strict=True)] + [".5", "5.", "007", "-0.0"]
    entries += np.repeat(rng.choice(entries, 3000), rng.choice([1, 2, 9], 3000)).tolist()
    expected = np.array([float(entry) for entry in entries])
    with np.errstate(divide="ignore"):
        assert read(unary(entries)).flat.values == pytest.approx(np.log(expected), rel=1e-15, abs=5e-16)
    logs = [f"-{entry.lstrip('+-')}" for entry, number in zip(entries, expected, strict=True) if number < 1e99]
    assert read(unary(logs), "model.LG").flat.values.tolist() == [float(entry) for entry in logs]


def test_entries_beyond_the_range_of_floats_survive_reading_and_writing(read, tmp_path):
    model = read(unary(["1e-400", "1e400", "0", "1e-320"]))
    expected = [-400 * math.log(10), 400 * math.log(10), -math.inf, -320 * math.log(10)]
    mapsolve.write(model, tmp_path / "copy.uai")
    for each in model, mapsolve.read(tmp_path / "copy.uai"):
        assert each.flat.values == pytest.approx(expected, rel=1e-15)


def test_log_values_too_large_for_uai_need_lg(read, tmp_path):
    model = read(unary(["-1e20", "-inf", "3"]), "model.LG")
    with pytest.raises(mapsolve.InputError, match=r"need the \.LG format"):
        mapsolve.write(model, tmp_path / "copy.uai")
    mapsolve.write(model, tmp_path / "copy.LG")
    assert mapsolve.read(tmp_path / "copy.LG").flat.values.tolist() == [-1e20, -math.inf, 3]


def test_axes_follow_the_scope_as_written(read, tmp_path):
    model = read("MARKOV 3 4 2 3 1 3 2 0 1 24 " + " ".join(map(str, range(1, 25))))
    mapsolve.write(model, tmp_path / "copy.uai")
    for each in model, mapsolve.read(tmp_path / "copy.uai"):
        assert math.exp(each.log_value({0: 3, 1: 0, 2: 1})) == pytest.approx(1 + 1 * 8 + 3 * 2 + 0)


@pytest.mark.parametrize("name", ["copy.uai", "copy.LG"])
def test_round_trips_keep_every_value(tmp_path, name):
    for seed in range(60):
        model = random_case(seed).model
        mapsolve.write(model, tmp_path / name)
        copy = mapsolve.read(tmp_path / name).flat
        assert copy.scope_vars.tolist() == model.flat.scope_vars.tolist()
        assert copy.values == pytest.approx(model.flat.values, rel=0, abs=0 if name == "copy.LG" else 1e-15)


def test_shared_tables_and_empty_models_are_written(tmp_path):
    model = mapsolve.FactorGraph()
    mapsolve.write(model, tmp_path / "empty.uai")
    assert mapsolve.solve(mapsolve.read(tmp_path / "empty.uai")).log_value == 0
    chain = model.add_variables(70_000, 2)
    model.add_factors(np.column_stack([chain[:-1], chain[1:]]), [[1, 2], [3, 4]])
    mapsolve.write(model, tmp_path / "chain.uai")
    assert np.array_equal(mapsolve.read(tmp_path / "chain.uai").flat.values, np.tile(np.log([1, 2, 3, 4]), 69_999))


@pytest.mark.parametrize(
    ("factors", "header"),
    [
        ("1 0 2 0 1 2 .2 .8 4 .5 .5 .1 .9", "BAYES"),
        ("1 0 2 0 1 2 .2 .8 4 .5 .6 .1 .9", "MARKOV"),
        ("2 1 0 2 0 1 4 .2 .8 .2 .8 4 .5 .5 .1 .9", "MARKOV"),
    ],
)
def test_only_a_true_network_is_written_as_bayes(read, tmp_path, factors, header):
    mapsolve.write(read(f"BAYES 2 2 2 2 {factors}"), tmp_path / "copy.uai")
    assert (tmp_path / "copy.uai").read_text().split()[0] == header


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends where MARKOV or BAYES should be"),
        (MODEL[:-5], "line 13: the file ends where entry 4 of factor 1's table"),
        (MODEL.replace("\n6\n", "\n5\n"), "line 11: factor 1's table has 5 entries, but its scope needs 6"),
        (
            MODEL.replace("4 5", "-4 5"),
            "line 13: expected entry 3 of factor 1's table (a number, 0 or more)",
        ),
        (MODEL.replace("0.25", "nan"), "line 9: expected entry 0"),
        (MODEL.replace("0.25", "inf"), "found 'inf'"),
        (MODEL.replace("0.25", "0,25"), "found '0,25'"),
        (MODEL.replace("0.25", "1e"), "found '1e'"),
        (MODEL.replace("2 0 1", "2 0 2"), "line 6: expected a variable of factor 1 (an index below 2), found '2'"),
        (MODEL.replace("2 0 1", "2 0 0"), "line 6: variable 0 appears twice"),
        (MODEL.replace("2 3\n2", "2 0\n2"), "line 3: expected the number of states of variable 1"),
        (MODEL.encode("utf-16"), "is the file UTF-16"),
        (MODEL + "7", "line 14: expected the end of the file"),
        ("MARKOV 1000000000000 2 2", "the number of variables is 1000000000000"),
        ("MARKOV 1 2 1000000000000 1 0", "the number of factors is 1000000000000"),
        ("MARKOV 2 1000000 1000000 1 2 0 1 1000000000000 1 1", "the file ends where entry 2"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(read, text, message):
    with pytest.raises(mapsolve.InputError, match=rf"model\.uai, .*{re.escape(message)}"):
        read(text)


@pytest.mark.parametrize("scope", ["0 1", "1 0"])
def test_a_network_in_another_axis_order_is_refused(read, scope):
    rows = {"0 1": ".9 .2 .4 .1 .8 .6", "1 0": ".9 .1 .2 .8 .4 .6"}[scope]
    text = f"BAYES 2 3 2 2 1 0 2 {scope} 3 .2 .3 .5 6 {rows}"
    with pytest.raises(
        mapsolve.InputError, match=r"model\.uai, factor 1: .* first variable of a scope changes fastest"
    ):
        read(text)
    for kept in text.replace("BAYES", "MARKOV"), text.replace(".9", ".7"):
        assert np.exp(read(kept).flat.entries(1)[1:]) == pytest.approx([*map(float, rows.split()[1:])])


def test_gzip_stores_the_outputs_own_name(read, tmp_path):
    mapsolve.write(read(MODEL), tmp_path / "copy.uai.gz")
    assert (tmp_path / "copy.uai.gz").read_bytes()[10:].startswith(b"copy.uai\0")


@pytest.mark.parametrize(("suffix", "kind"), [("qpbo.gz", "quadratic"), ("pre", "pedigree")])
def test_other_solvers_formats_are_refused_by_name(read, suffix, kind):
    with pytest.raises(mapsolve.InputError, match=f"cannot read {kind}"):
        read("1 2 3", f"model.{suffix}")


def test_a_short_file_of_too_many_states_is_refused(read):
    with pytest.raises(mapsolve.LimitError, match=r"model\.uai: .* 2e\+09 states"):
        read(f"MARKOV 200 {'10000000 ' * 200} 0")


@needs_corpus
def test_corpus_dialects():
    assert mapsolve.solve(mapsolve.read(CORPUS / "formats/water.uai")).log_value == pytest.approx(-7.95876, abs=1e-5)


def test_typed_entries_are_written_as_they_were_and_others_keep_their_logs(read, tmp_path):
    rng = np.random.default_rng(0)
    typed = [f"{number:.6g}" for number in np.exp(rng.normal(size=5000) * 4)]
    mapsolve.write(read(unary(typed)), tmp_path / "copy.uai")
    assert [*map(float, (tmp_path / "copy.uai").read_text().split()[7:])] == [*map(float, typed)]
    logs = rng.normal(size=50_000) * 10.0 ** rng.integers(-20, 5, 50_000)
    model = read(unary(list(map(repr, logs.tolist()))), "model.LG")
    for name, places in ("copy.uai", 2), ("copy.LG", 0):
        mapsolve.write(model, tmp_path / name)
        errors = np.abs(mapsolve.read(tmp_path / name).flat.values - logs)
        assert (errors <= places * np.maximum(5e-16, np.spacing(np.abs(logs)))).all()
