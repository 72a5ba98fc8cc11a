"""BIF, NET, XMLBIF and XDSL files, against tables worked out here and against pgmpy and pyAgrum."""

import gzip
import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
from network_files import BIF, GATES, NET, XDSL, XMLBIF

import mapsolve
from mapsolve.formats.files import InMemoryFile

LAWN = {"bif": BIF, "net": NET, "xmlbif": XMLBIF, "xdsl": XDSL}
WET = np.array([[[0.1, 0.9], [0.2, 0.8]], [[0.3, 0.7], [0.4, 0.6]], [[0.5, 0.5], [1, 0]]])
ROWS = BIF[BIF.index("(low, no)") : BIF.index("}\nprobability ( rain")]


def read(suffix, text):
    return mapsolve.read(InMemoryFile(f"model.{suffix}", text.encode() if isinstance(text, str) else text))


def assert_same(model, other, tolerance=1e-15):
    assert set(model.variables.names()) == set(other.variables.names())
    for name in model.variables.names():
        ours, theirs = model.cpt(name), other.cpt(name)
        assert ours.states == theirs.states
        aligned = theirs.table.transpose([theirs.scope.index(each) for each in ours.scope])
        np.testing.assert_allclose(ours.table, aligned, rtol=0, atol=tolerance)


def random_network(seed):
    rng = np.random.default_rng(seed)
    model, sizes = mapsolve.BayesianNetwork(), rng.integers(2, 5, 6).tolist()
    for node in rng.permutation(6).tolist():
        model.add_variable(f"n{node}", [f"s{state}" for state in rng.permutation(sizes[node])])
    for node in range(6):
        parents = rng.permutation(node)[:3].tolist()
        table = rng.dirichlet([1] * sizes[node], [sizes[parent] for parent in parents])
        model.add_cpt(f"n{node}", [f"n{parent}" for parent in parents], table)
    return model


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        *LAWN.items(),
        *((suffix, "\ufeff" + text.replace("\n", "\r\n")) for suffix, text in LAWN.items()),
        *((suffix, text.replace("\n", "\r")) for suffix, text in LAWN.items()),
        *((f"{suffix}.gz", gzip.compress(text.encode(), mtime=0)) for suffix, text in LAWN.items()),
        ("bif", BIF.replace("// three nodes", "").replace("\n", "")),
        ("bif", BIF.replace(",", " /* ); } */ ").replace("table", "TABLE // (;\n")),
        ("bif", re.sub(r"\b(rain|sun|low|no)\b", r'"\1"', BIF).replace("|", "").replace(",", "")),
        ("bif", BIF.replace(ROWS, "table .1 .2 .3 .4 .5 1 .9 .8 .7 .6 .5 0;")),
        ("bif", BIF.replace("(mid, no)", "default")),
        ("bif", BIF.replace("three nodes", "København").encode("latin-1")),
        ("net", NET.replace("0.75 0.25", "300 100").replace("(0.5 0.5)", "(7 7)")),
        ("net", NET.replace("net {", "class lawn { inputs = ();").replace('"; }\nnode', '";\nnode') + "}"),
        ("net", NET.replace('("no" "yes")', '( % "maybe" ;\n no yes )')),
        ("hugin", NET.replace("experience", 'model_nodes = (rain); model_data = (if (rain == ";", 1, 2)); x')),
        (
            "xml",
            XMLBIF.lower().replace("doctype", "DOCTYPE").replace("<!element bif ( network )*> <!attlist", "<!ATTLIST"),
        ),
        ("xdsl", "\n " + XDSL),
        ("xmlbif", XMLBIF.replace("<BIF ", '<BIF xmlns="urn:bif" ')),
        ("xdsl", XDSL.replace("UTF-8", "UTF-16").encode("utf-16")),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_dialects(suffix, text):
    model = read(suffix, text)
    assert model.variables.names() == ["rain", "sun", "wet"]
    assert model.cpt("wet").states == {"sun": ["low", "mid", "high"], "rain": ["no", "yes"], "wet": ["dry", "damp"]}
    assert model.cpt("wet").table == pytest.approx(WET, rel=1e-15, abs=0)
    assert model.cpt("rain").table == pytest.approx([0.75, 0.25], rel=1e-15)


@pytest.mark.parametrize(
    "states",
    [["(0,5]", "(5,10]", "[10,Inf)"], ["<5", "5-12", "Asy/Patch"], ["very low", "a (b)", "Low"], ["table", "0|1", "é"]],
)
def test_bif_states_may_be_odd(states):
    text = BIF.replace("low", states[0]).replace("mid", states[1]).replace("high", states[2])
    table = read("bif", text.replace("sun", "the sun")).cpt("wet")
    assert (table.states["the sun"], table.table) == (states, pytest.approx(WET))


def test_xml_follows_its_declared_encoding():
    text = XDSL.replace("UTF-8", "ISO-8859-1").replace("damp", "våd").encode("latin-1")
    assert read("xdsl", text).cpt("wet").states["wet"] == ["dry", "våd"]


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ('states = ("" "" "");', [0, 1, 2]),
        ('states = ("" "" ""); subtype = number; state_values = (1 2 4.5);', ["1", "2", "4.5"]),
        ("subtype = interval; state_values = (0 1 5 infinity);", ["0 - 1", "1 - 5", "5 - infinity"]),
        ('states = ("<12%" "node {" "a \\"b\\";");', ["<12%", "node {", 'a "b";']),
    ],
)
def test_hugin_states_and_potentials_without_data(attributes, states):
    table = read("net", f"net {{ }} node a {{ {attributes} }} potential (a) {{ }}").cpt("a")
    assert (table.states["a"], table.table) == (states, pytest.approx([1 / 3] * 3))


def test_a_noisy_max_node_of_many_parents_stays_small():
    """Each parent is present with probability 0.1, and then makes the child high or mid with 0.02 and 0.03."""
    names, states = [f"p{index}" for index in range(200)], '<state id="present" /><state id="absent" />'
    parents = "".join(f'<cpt id="{name}">{states}<probabilities>0.1 0.9</probabilities></cpt>' for name in names)
    child = '<noisymax id="c"><state id="high" /><state id="mid" /><state id="none" />'
    child += f"<parents>{' '.join(names)}</parents><parameters>{'0.02 0.03 0.95 0 0 1 ' * 200}0 0 1</parameters>"
    model = read("xdsl", text := f"<smile><nodes>{parents}{child}</noisymax></nodes></smile>")
    expected = [1 - 0.998**200, 0.998**200 - 0.995**200, 0.995**200]
    assert mapsolve.marginals(model).arrays[-1] == pytest.approx(expected)
    given_high = mapsolve.marginals(model, {"c": "high"})["p7"]["present"]
    assert given_high == pytest.approx(0.1 * (1 - 0.98 * 0.998**199) / expected[0])
    given_parent = mapsolve.marginals(model, {"p7": "present"}, soft_evidence={"c": [1, 0, 1]})["c"]["none"]
    none, high = 0.95 * 0.995**199, 1 - 0.98 * 0.998**199
    assert given_parent == pytest.approx(none / (none + high))
    assert list(mapsolve.solve(model, {"c": "mid"}).assignment.values()).count("present") == 1
    with pytest.raises(mapsolve.InputError, match="node 'c': row 1 of its parameters does not sum to 1"):
        read("xdsl", text.replace("0.95", "0.5"))


def test_deterministic_and_noisy_max_nodes():
    model = read("xdsl", GATES)
    assert model.cpt("mow").table.tolist() == [[[1, 0], [1, 0], [0, 1]], [[0, 1], [1, 0], [0, 1]]]
    of_sun, of_rain = [[0, 0, 1], [0.2, 0.3, 0.5], [0.1, 0.1, 0.8]], [[0, 0, 1], [0.6, 0.3, 0.1]]
    leak, expected = [1e-30, 0.25, 0.75], np.zeros((3, 2, 3))
    for sun, rain, *effects in itertools.product(range(3), range(2), *[range(3)] * 3):
        expected[sun, rain, min(effects)] += of_sun[sun][effects[0]] * of_rain[rain][effects[1]] * leak[effects[2]]
    assert model.cpt("weeds").table == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        ("bif", "(mid, no) 0.3, 0.7;", "", "line 7, node 'wet': it has no probabilities given ['mid', 'no']"),
        ("bif", "(mid, no)", "(low, no)", "node 'wet': the row on line 9 is the second for ['low', 'no']"),
        ("bif", "(mid, no)", "(mid)", "the row on line 9 names 1 states for 2 parents"),
        ("bif", "(mid, no)", "(mad, no)", "node 'wet': variable 'sun' has no state 'mad'"),
        ("bif", "0.3, 0.7", "0,3, 0,7", "the row on line 9 has 4 probabilities for 2 states"),
        ("bif", "0.3, 0.7", "-0.3, 1.3", "node 'wet': expected a probability, 0 or more, found '-0.3'"),
        ("bif", "0.3, 0.7", "3, 7", "line 7, node 'wet': the table of 'wet' sums to 10, not 1"),
        ("bif", "(mid, no)", "table", "its probabilities are given twice"),
        ("bif", "probability ( sun )", "probability ( rain )", "line 16, node 'rain': its table is given twice"),
        ("bif", "variable wet", "variable sun", "line 6, node 'sun': the variable name 'sun' is used twice"),
        ("bif", "[ 3 ]", "[ 4 ]", "line 5, node 'sun': expected 4 states, found 3"),
        ("bif", "discrete [ 3 ] { low, mid, high }", "continuous", "node 'sun': continuous nodes are not supported"),
        ("bif", "sun, rain", "sun, snow", "node 'wet': there is no variable named 'snow'"),
        ("bif", "probability ( rain ) { table 0.75, 0.25; }", "", "node 'rain': it has no table"),
        ("bif", "( rain ) { table", "( rain | wet ) { default", "the arcs form a cycle: 'wet' -> 'rain' -> 'wet'"),
        ("bif", "probability ( sun", "/* probability ( sun", "line 16: expected 'network' or 'probability' or"),
        ("bif", "0.5; }\n", "0.5;\n", "line 16: the file ends where '}' or a default or a property or a row"),
        ("bif", BIF, "// nothing", "the file has no nodes"),
        ("net", "node wet", "decision wet", "line 4, node 'wet': decision nodes are not supported"),
        ("net", "node wet", "utility wet", "utility nodes are not supported"),
        ("net", "node wet", "continuous node wet", "continuous nodes are not supported"),
        ("net", "node wet", "instance wet : lawn (a = b; c = d)", "node 'wet': instance nodes are not supported"),
        ("net", "(0.75 0.25)", "(0 0)", "line 10, node 'rain': row 1 of its data holds only zeros"),
        ("net", "(0.75 0.25)", "(1 2 3)", "expected 2 probabilities, found 3"),
        ("net", "data = (0.75 0.25)", "model_data = (Normal (0, 1))", "node 'rain': its table is given only by expr"),
        ("net", "data = (0.75 0.25)", "data = (1 2); data = (2 1)", "the attribute 'data' is given twice"),
        ("net", "wet | sun rain", "wet sun | rain", "a potential must be for one node"),
        ("net", "(0.75 0.25);", "(0.75 0.25)", "line 10: expected ';', found '}'"),
        ("xmlbif", 'TYPE="nature">', 'TYPE="decision">', "node 'rain': decision nodes are not supported"),
        ("xmlbif", "OUTCOME", "VALUE", "node 'rain': it has no <OUTCOME>"),
        ("xmlbif", "</NETWORK>", "</NETWORK><NETWORK/>", "the file holds 2 networks"),
        ("xmlbif", "</NETWORK>", "", "cannot read this as XML: mismatched tag: line 11"),
        ("xmlbif", XMLBIF, XDSL, "expected the element <bif> at the top, found <smile>"),
        ("xdsl", "UTF-8", "no-such", "unknown encoding"),
        ("xdsl", "</nodes>", '<decision id="d"/></nodes>', "node 'd': decision nodes are not supported"),
        ("xdsl", "</nodes>", '<utility id="u"/></nodes>', "node 'u': utility nodes are not supported"),
        ("xdsl", "</nodes>", '<equation id="e"/></nodes>', "node 'e': continuous (equation) nodes are not"),
        ("xdsl", "</nodes>", '<noisyadder id="n"/></nodes>', "node 'n': noisyadder nodes are not supported"),
        ("xdsl", 'id="sun"', 'id="sun" dynamic="plate"', "node 'sun': the network is dynamic"),
        ("xdsl", "<smile", "<!-- This network was created by pyAgrum 4.0 --><smile", "this version of pyAgrum"),
        ("xdsl", XDSL, GATES.replace("1 2 0 1 0", "1 1 0 1 0"), "node 'weeds': its strengths must list each state"),
        ("xdsl", XDSL, GATES.replace("a a b b", "a a c b"), "node 'mow': variable 'mow' has no state 'c'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_name_the_place_and_the_cause(suffix, old, new, message):
    with pytest.raises(mapsolve.InputError, match=rf"^model\.{suffix}.*{re.escape(message)}"):
        read(suffix, LAWN[suffix].replace(old, new))


@pytest.mark.parametrize(("suffix", "text"), [("bif", BIF), ("net", NET), ("cfn", "{{x <1}{a [dry damp]}{}}")])
def test_no_name_loses_a_letter_to_another_encoding(suffix, text):
    with pytest.raises(mapsolve.InputError, match="is not UTF-8"):
        read(suffix, text.replace("damp", "våd").encode("latin-1"))
    with pytest.raises(mapsolve.InputError, match="is the file UTF-16"):
        read(suffix, text.encode("utf-16"))


@pytest.mark.parametrize(("count", "states", "message"), [(40, "x y", "2.2e\\+12 entries"), (70, "x", "70 parents")])
def test_a_short_file_of_a_huge_table_is_refused(count, states, message):
    names = [f"n{index}" for index in range(count + 1)]
    text = "".join(f"node {name} {{ states = ({states}); }}" for name in names)
    with pytest.raises(mapsolve.LimitError, match=f"node 'n0': .*{message}"):
        read("net", f"{text} potential (n0 | {' '.join(names[1:])}) {{ }}")


@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
def test_writing_keeps_odd_names_and_tiny_probabilities(tmp_path, suffix):
    names = ["(0,5]", "a//b", '"\\', "<é&'>", "table", "1", "a|b;", "{"]
    model = mapsolve.BayesianNetwork()
    for name in names:
        model.add_variable(name, [*names, "very low"])
    for name, parents in zip(names, [[], *([name] for name in names)], strict=False):
        model.add_cpt(name, parents, np.tile([0, -1000, *[-math.inf] * 7], [9] * len(parents) + [1]), log=True)
    assert mapsolve.write(model, tmp_path / f"x.{suffix}") == []
    assert_same(model, copy := mapsolve.read(tmp_path / f"x.{suffix}"))
    assert copy.cpt(names[0]).log_table[:3] == pytest.approx([0, -1000, -math.inf])


def test_writing_says_how_names_change(tmp_path):
    notes = mapsolve.write(read("bif", BIF.replace("sun", "the sun")), tmp_path / "x.xdsl")
    assert notes == ["characters that a name cannot hold become underscores: 'the sun' becomes 'the_sun'"]
    assert mapsolve.read(tmp_path / "x.xdsl").cpt("wet").scope == ("the_sun", "rain", "wet")
    notes = mapsolve.write(read("uai", "BAYES 2 2 2 2 2 1 0 1 1 4 .1 .9 .3 .7 2 .2 .8"), tmp_path / "x.bif")
    assert notes == ["unnamed variables become x0, x1..., and unnamed states v0, v1..."]
    assert mapsolve.read(tmp_path / "x.bif").cpt("x0")[{"x1": "v1", "x0": "v0"}] == pytest.approx(0.3)


def test_only_a_network_is_written_as_one(tmp_path):
    with pytest.raises(mapsolve.InputError, match="holds only Bayesian networks, but the table of 0 sums to 3"):
        mapsolve.write(read("uai", "MARKOV 1 2 1 1 0 2 1 2"), tmp_path / "x.bif")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["BIF", "XMLBIF", "NET", "XDSL"])
def test_pgmpy_means_the_same_by_a_file(tmp_path, kind):
    files, path = pytest.importorskip("pgmpy.readwrite"), str(tmp_path / f"x.{kind}")
    model = random_network(0)
    getattr(files, f"{kind}Writer")(mapsolve.to_pgmpy(model)).write(path)
    assert_same(model, mapsolve.read(path), 2e-4 if kind == "NET" else 1e-15)  # It keeps four digits in NET.
    if kind in ("BIF", "XDSL"):
        mapsolve.write(model, path)
        assert_same(model, mapsolve.from_pgmpy(getattr(files, f"{kind}Reader")(path).get_model()))


def from_pyagrum(network):
    model = mapsolve.BayesianNetwork()
    for name in network.names():
        model.add_variable(name, network.variable(name).labels())
    for name in network.names():
        table = network.cpt(name)
        model.add_cpt(name, table.names[:0:-1], table.toarray())
    return model


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_pyagrum_means_the_same_by_a_file(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    for seed in range(5):
        mapsolve.write(model := random_network(seed), tmp_path / "ours.bif")
        theirs = gum.loadBN(str(tmp_path / "ours.bif"))
        assert_same(model, from_pyagrum(theirs), 1e-7)  # It reads BIF in single precision.
        gum.saveBN(theirs, str(tmp_path / f"theirs.{suffix}"))
        assert_same(model, mapsolve.read(tmp_path / f"theirs.{suffix}"), 1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["child", "hailfinder"])
def test_the_networks_that_pgmpy_ships(name):
    files = pytest.importorskip("pgmpy.readwrite")
    path = Path(files.__file__).parents[1] / f"utils/example_models/{name}.bif.gz"
    theirs = files.BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    assert_same(mapsolve.read(path), mapsolve.from_pgmpy(theirs))


@pytest.mark.filterwarnings("ignore")
def test_pgmpys_uai_files_are_refused(tmp_path):
    pytest.importorskip("pgmpy.readwrite").UAIWriter(mapsolve.to_pgmpy(random_network(0))).write(
        str(tmp_path / "x.uai")
    )
    with pytest.raises(mapsolve.InputError, match="as pgmpy writes them"):
        mapsolve.read(tmp_path / "x.uai")
