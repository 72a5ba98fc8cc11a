"""toulbar2's global cost functions, against their definitions, and how factors with structure are written."""

import csv
import itertools
import json
import math
import re

import numpy as np
import pytest
from global_functions import FORMS, Problem
from oracle import CORPUS, needs_corpus
from structured import KINDS, structured_case

import mapsolve
from mapsolve.formats.files import InMemoryFile
from mapsolve.model.flat import TABLE


def read(suffix, text):
    return mapsolve.read(InMemoryFile(f"model.{suffix}", text.encode()))


def joint(model):
    flat = model.compact
    return flat.scores(np.array(list(itertools.product(*map(range, flat.sizes))))).reshape(flat.sizes)


@pytest.mark.parametrize("form", FORMS)
def test_every_cost_matches_the_definition(form):
    for seed in range(10):
        problem = Problem.random(form, seed)
        model, unit = (read("cfn", problem.cfn()), problem.unit) if seed % 2 else (read("wcsp", problem.wcsp()), 1)
        values = joint(model)
        assert values.shape == tuple(problem.sizes)
        solutions = map(tuple, np.argwhere(values > model.floor).tolist())
        assert {states: round(-values[states] * unit, 9) for states in solutions} == problem.costs, seed
        assert mapsolve.solve(model).objective == min(problem.costs.values(), default=math.inf) / unit, seed


@pytest.mark.parametrize("bounds", ["0 1 2 1 1 1 2 0 2", "0 2 3 1 2 4 2 0 0", "0 0 1 1 1 2 2 1 1", "0 0 0 1 0 1 2 0 1"])
def test_sgcc_counts_the_variables_that_must_change(bounds):
    values, rows = joint(read("wcsp", f"x 4 3 1 99 3 3 3 3 4 0 1 2 3 -1 sgcc var 2 3 {bounds}")), bounds.split()
    words = np.array(list(itertools.product(range(3), repeat=4)))
    counts, (_, lows, highs) = (words[..., None] == range(3)).sum(axis=1), np.array(rows, int).reshape(3, 3).T
    meeting = words[((lows <= counts) & (counts <= highs)).all(axis=1)]
    changes = (words[:, None] != meeting).sum(axis=2).astype(float).min(axis=1, initial=math.inf)
    assert (values.ravel() == -2 * changes).all()


def test_a_soft_automaton_on_a_long_row_stays_small():
    """A nonogram's row. Its cost is the distance to the nearest of the rows that have these blocks."""
    blocks, length, arcs, node = [2, 1, 3, 2, 1, 4], 25, [(0, 0, 0)], 0
    for block in blocks:
        arcs += [(node + cell, 1, node + cell + 1) for cell in range(block)]
        node += block + 1
        arcs += [(node - 1, 0, node), (node, 0, node)]
    automaton = f"{node + 1} 1 0 2 {node - 1} {node} {len(arcs)} {' '.join(map(str, itertools.chain(*arcs)))}"
    scope = " ".join(map(str, range(length)))
    model = read("wcsp", f"x {length} 2 1 999 {'2 ' * length} {length} {scope} -1 sregular var 3 {automaton}")
    assert len(model.compact.values) < 20_000
    rows = []
    for places in itertools.combinations(range(length - sum(blocks) + 1), len(blocks)):
        starts = np.cumsum([0, *blocks[:-1]]) + places
        rows.append(np.isin(range(length), np.concatenate([*map(np.arange, starts, starts + blocks)])))
    words = np.random.default_rng(0).integers(2, size=(200, length))
    assert (model.compact.scores(words) == -3 * (words[:, None] != np.array(rows)).sum(axis=2).min(axis=1)).all()


def test_parameters_may_go_without_their_names_and_variables_by_theirs():
    text = "{{x <9.0}{a 3 b 3 c 3}{{[a b c] knapsackv [2 [[a 1 1][1 2 1]]]} g {[c b] ssame [0.5 [b][c]]}}}"
    assert mapsolve.solve(read("cfn", text)).assignment == {"a": 1, "b": 2, "c": 2}


def test_a_cost_at_the_limit_forbids_unless_a_gain_makes_up_for_it():
    text = "{{x %s}[1 1]{{[0 1] salldiff [var %d]} %s}}"
    assert read("cfn", text % ("<5", 6, "")).log_value([0, 0]) == -math.inf
    assert mapsolve.solve(read("cfn", text % ("<5", 6, "{[0][-2]}"))).objective == 4
    assert mapsolve.solve(read("cfn", text % ("<5", 6, "{[0] wregular [1 [[0 -2]][[0 0]][[0 0 0 0]]]}"))).objective == 4
    assert mapsolve.solve(read("cfn", text % (">-5", -6, "{[0][2]}"))).objective == -4


def test_long_scopes_stay_small():
    scope = " ".join(map(str, range(300)))
    functions = ["wamong quad 1 1 0 100 120", "wsum hard 5 <= 40", "wregular 2 1 0 0 1 1 0 3 0 0 0 1 0 1 1 0 1 1 1 2"]
    model = read("wcsp", f"x 300 2 3 9999 {'2 ' * 300}" + "".join(f"\n300 {scope} -1 {each}" for each in functions))
    assert len(model.variables) == 300
    assert len(model.compact.values) < 300_000
    assert model.log_value([0] * 130 + [1] * 170) == -(10**2 + 5 + 130 + 2 * 169)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("sgrammar var 1", "'sgrammar' is not supported"),
        ("salldiff quad 1", "expected the parameter 'metric' (var or dec or decbi), found 'quad'"),
        ("salldiff var -1", "expected the parameter 'cost' (a cost, 0 or more)"),
        ("salldiffkp hard 3", "'salldiffkp': it cannot be soft"),
        ("samong var 1 2 1 1 0", "its lower bound 2 lies above its upper bound 1"),
        ("wgcc lin 1 2 0 0 1 0 1 1", "it bounds one value twice"),
        ("wgcc lin 1 2000 0 0 1", "the file is too short"),
        ("ssame 1 1 1 0 2", "variable 2 is not in its scope"),
        ("ssame 1 1 1 0 0", "two lists of equally many variables, with none twice"),
        ("sregular var 1 2 1 0 1 2 0", "has 2 states, so none has the index 2"),
        (f"knapsack 1 {2**53} 1", "pass 2^52"),
        ("knapsackp 1 1 1 1 0 0 3 0", "its 'lb' holds what toulbar2 propagated"),
        ("clique 2 1 1 1 1", "the parameter 'rhs' (1)"),
        ("wsum lin 1 =< 3", "the parameter 'comparator'"),
    ],
)
def test_bad_wcsp_functions_name_the_place_and_the_cause(function, message):
    with pytest.raises(mapsolve.InputError, match=rf"model\.wcsp, line 3: .*{re.escape(message)}"):
        read("wcsp", f"x 3 2 1 9\n2 2 2\n2 0 1 -1 {function}\n")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("MST params: []", "'MST' is not supported"),
        ("salldiff params: {cost: 1 metric: var}", "expected 'metric', found 'cost'"),
        ("salldiff params: {metric: var cost: -1}", "its cost must be 0 or more where a file minimises"),
        ("salldiff params: {metric: var cost: 1 more: 2}", "expected a closing bracket, found 'more'"),
        ("knapsack params: {capacity: 1 weights: [1]}", "has 1 items, but the scope has 2 variables"),
        ("alldiff params: {deltacosts: [[0 1]]}", "its 'deltacosts' holds what toulbar2 propagated"),
    ],
)
def test_bad_cfn_functions_name_the_place_and_the_cause(function, message):
    head = "{problem: {name: x mustbe: <9} variables: [2 2] functions: {\nf: {scope: [0 1] type: "
    with pytest.raises(mapsolve.InputError, match=rf"model\.cfn, line 2: .*{re.escape(message)}"):
        read("cfn", head + function + "}\ng: {scope: [0] costs: [0 1]}}}")


def test_an_automaton_too_large_is_refused_by_name():
    text = "x 3 3000 1 99 3000 3000 3000 3 0 1 2 -1 wsum quad 1 == 5"
    with pytest.raises(mapsolve.LimitError, match="'wsum': its automaton would have over 2,000,000 transitions"):
        read("wcsp", text)


@needs_corpus
def test_the_corpus_is_proved():
    with open(CORPUS / "globals" / "reference.csv") as file:
        # toulbar2 cuts the costs of this one to whole numbers, as its limit has no decimals.
        optima = {row["file"]: float(row["objective"]) for row in csv.DictReader(file)} | {"wsame.cfn": 1.3}
    for name, optimum in optima.items():
        result = mapsolve.solve(mapsolve.read(CORPUS / "globals" / name))
        assert (result.status, result.objective) == ("optimal", optimum), name


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_keeps_every_value(tmp_path, kind):
    for seed in range(12):
        model = structured_case(seed, [kind], variables=6).model
        expected = joint(model)
        mapsolve.write(model, path := tmp_path / ("x.cfn" if seed % 4 else "x.LG"))
        assert joint(mapsolve.read(path)) == pytest.approx(expected, abs=1e-12), seed
        note = mapsolve.write(model, path := tmp_path / "x.wcsp")[0]
        offset, scale = map(float, re.search(r"= (\S+) - cost / (\d+)", note.replace(",", "")).groups())
        assert offset + joint(mapsolve.read(path)) / scale == pytest.approx(expected, abs=1e-10), seed


def test_cfn_keeps_structure_and_other_formats_refuse_what_does_not_fit(tmp_path):
    model = mapsolve.FactorGraph()
    names = model.add_variables(60, 3).tolist()
    model.add_clause({name: [0, 1] for name in names}, penalty=2)
    model.add_sparse_factor(names, [[0] * 60], 0.5, -1, log=True)
    mapsolve.write(model, tmp_path / "x.wcsp")
    assert mapsolve.read(tmp_path / "x.wcsp").log_value([2] * 60) == -35
    model.add_count(names, 1, at_least=2, at_most=5)
    model.add_count(names, 2, at_most=5, penalty=0.1)
    model.add_linear({name: [0, 1, 3] for name in names}, at_most=9, penalty=0.3)
    model.add_all_different(names, penalty=0.7)
    model.add_automaton(names, [(0, 0, 0), (0, 1, 1, 0.2), (1, 0, 0), (1, 2, 0)], 0, [0])
    assert mapsolve.write(model, tmp_path / "x.cfn") == []
    types = [function.get("type") for function in json.loads((tmp_path / "x.cfn").read_text())["functions"].values()]
    assert types == [None, None, "knapsackv", "knapsackv", "wamong", "wregular", "salldiff", "wregular"]
    copy, states = mapsolve.read(tmp_path / "x.cfn"), [1, 2] * 4 + [0] * 52
    assert TABLE not in copy.compact.factor_kinds
    assert copy.log_value(states) == round(model.log_value(states), 9) == -42.2
    for suffix in "uai", "wcsp":
        with pytest.raises(mapsolve.LimitError, match=rf"y\.{suffix}: this format needs tables, .*\.cfn keeps"):
            mapsolve.write(model, tmp_path / f"y.{suffix}")
        assert not (tmp_path / f"y.{suffix}").exists()
