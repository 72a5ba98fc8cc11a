"""The .wcsp, .cfn and .wcnf formats, against direct evaluation of what the files say."""

import decimal
import itertools
import json
import math
import re
from decimal import Decimal

import numpy as np
import pytest
from oracle import CORPUS, needs_corpus, random_case

import mapsolve

CFN = """{"problem": {"name": "pair", "mustbe": "<10.00"},
"variables": {"c": ["a", "b"], "y": 3},
"functions": {"one": {"scope": ["c"], "costs": [1.25, -0.5]},
"two": {"scope": ["c", "y"], "defaultcost": 2, "costs": ["a", 0, 0, "b", 2, "inf"]}}}
"""
WCSP = "c 2 3 2 10\n2 3\n1 0 0 1\n1 4\n2 0 1 2 2\n0 0 1\n1 2 10\n"


@pytest.fixture
def read(tmp_path):
    def from_text(suffix, text):
        (tmp_path / f"model.{suffix}").write_text(text, newline="")
        return mapsolve.read(tmp_path / f"model.{suffix}")

    return from_text


def all_values(model, sizes):
    return [model.log_value(states) for states in itertools.product(*map(range, sizes))]


def random_functions(rng, sizes, count, arities):
    for _ in range(count):
        scope = rng.permutation(len(sizes))[: rng.choice(arities)].tolist()
        rows = [tuple(int(rng.integers(sizes[variable])) for variable in scope) for _ in range(rng.integers(7))]
        rows = list(dict.fromkeys(rows))
        yield scope, int(rng.choice([0, 3, 30])), [(row, int(rng.choice([0, 1, 5, 30]))) for row in rows]


def total_cost(functions, states):
    return sum(dict(rows).get(tuple(states[v] for v in scope), default) for scope, default, rows in functions)


def as_text(suffix, sizes, functions, limit):
    def numbers(rows):
        return [number for row, cost in rows for number in (*row, cost)]

    if suffix == "cfn":
        tables = [{"scope": scope, "defaultcost": cost, "costs": numbers(rows)} for scope, cost, rows in functions]
        return json.dumps({"problem": {"name": "x", "mustbe": f"<{limit}"}, "variables": sizes, "functions": tables})
    tables = [[len(scope), *scope, cost, len(rows), *numbers(rows)] for scope, cost, rows in functions]
    lines = [["x", len(sizes), max(sizes), len(functions), limit], sizes, *tables]
    return "\n".join(" ".join(map(str, line)) for line in lines)


@pytest.mark.parametrize("suffix", ["wcsp", "cfn"])
def test_optimum_and_limit_match_brute_force(read, suffix):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        sizes, limit = rng.integers(1, 4, 5).tolist(), int(rng.choice([4, 8, 30, 1000]))
        functions = list(random_functions(rng, sizes, 4, [0, 1, 2, 3]))
        best = min(total_cost(functions, states) for states in itertools.product(*map(range, sizes)))
        result = mapsolve.solve(read(suffix, as_text(suffix, sizes, functions, limit)))
        assert (result.status, result.objective) == (("optimal", best) if best < limit else ("infeasible", math.inf))


@pytest.mark.parametrize("suffix", ["wcsp", "cfn"])
def test_wide_tables_stay_small_and_keep_every_cost(read, suffix):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        sizes, limit = rng.integers(2, 4, 40).tolist(), [30, 1000][seed % 2]
        functions = list(random_functions(rng, sizes, 1, [40]))
        model = read(suffix, as_text(suffix, sizes, functions, limit))
        assert len(model.compact.values) < 300
        assert len(model.variables) == 40
        scope, _, rows = functions[0]
        for row, _ in rows * 6:
            states = np.array(row)[np.argsort(scope)]
            states[rng.integers(40, size=rng.integers(2))] = rng.integers(2)
            cost = total_cost(functions, states)
            assert model.log_value(states) == (-cost if cost < limit else -math.inf)


def test_shared_tables(read):
    model = read("wcsp", "x 3 3 3 99 2 2 3  -2 0 1 0 1 0 1 5  2 1 0 0 -1  2 0 2 1 -1")
    assert model.flat.table_of.tolist() == [0, 0, 1]
    assert (-model.flat.table(2)).tolist() == [[0, 5, 0], [0, 0, 0]]
    model = read("cfn", "{{x >-9}[2 2]{f {[1 0] g} g {[0 1] [1 2 3 4]}}}")
    assert all_values(model, [2, 2]) == [2, 5, 5, 8]


@pytest.mark.parametrize(
    "text",
    [
        CFN,
        "\ufeff# a comment\r\n" + CFN.replace("\n", "\r\n"),
        CFN.replace("\n", ' // [1] "\n').replace("pair", "http://pair"),
        CFN.replace('"one"', "one#1").replace("1.25, ", "1.25# one\n"),
        CFN.replace('"b", 2', '"b", "v2"'),
        CFN.rstrip()[:-1],
        CFN + "}",
        json.dumps(json.loads(CFN), indent=2),
        json.dumps(json.loads(CFN), separators=",:"),
        CFN.replace('"', "").replace(",", " ").replace(":", " ").replace("{", "[").replace("}", "]"),
        "{{pair <10.00} {\nc [a b] y 3} {{[0] [1.25 -.5]} two {[c 1] 2 [0 0 0 b 2 inf]}}}",
    ],
)
def test_cfn_dialects(read, text):
    result = mapsolve.solve(model := read("cfn", text))
    assert (result.assignment, result.objective) == ({"c": "a", "y": 0}, 1.25)
    assert all_values(model, [2, 3]) == [-1.25, -3.25, -3.25, -1.5, -1.5, -math.inf]


@pytest.mark.parametrize("name", ["#1", "a#1", "# a comment\n#another 1 2\n404", "\ufeff\nc"])
def test_a_wcsp_file_may_have_any_name(read, name):
    assert all_values(read("wcsp", name + WCSP[1:].replace("1 4", "1 +4")), [2, 3]) == [-1, -2, -2, -6, -6, -math.inf]


@pytest.mark.parametrize(
    ("text", "costs"),
    [
        ("p wcnf 1 3 7.5\n7.25 1 0\n-2 1 0\n7.5 -1 0\n", [5.25, math.inf]),
        ("comment\nH 1 0\n1E-2 -1 0\n", [math.inf, 0.01]),
        ("p wcnf 1 1 0\n3 1 0\n", [3, 0]),
        ("p cnf 1 1\n1 0\n%\n0\n", [1, 0]),
        (f"p wcnf 1 2 {2**70 + 1}\n{2**70} 1 0\n{2**70 + 1} -1 0", [2**70, math.inf]),
    ],
)
def test_wcnf_dialects(read, text, costs):
    assert all_values(read("wcnf", text), [2]) == [-cost for cost in costs]


def test_a_decimal_total_equal_to_the_limit_is_no_solution(read):
    text = "{{x <%s}[1]{{[0][0.1]} {[0][0.7]}}}"
    assert 0.1 + 0.7 < 0.8
    assert mapsolve.solve(read("cfn", text % "0.8")).status == "infeasible"
    assert mapsolve.solve(read("cfn", text % "0.9")).status == "optimal"


def test_negative_costs_can_make_up_for_one_above_the_limit(read):
    assert mapsolve.solve(read("cfn", "{{x <10}[2]{{[0][20 3]} {[0][-100 0]}}}")).objective == -80


@pytest.mark.parametrize(("suffix", "sign"), [("cfn", 1), ("wcnf", -1)])
def test_each_cost_is_the_nearest_double(read, suffix, sign):
    rng = np.random.default_rng(0)
    numbers = np.exp(rng.normal(size=2000) * 15)
    # Halfway between two doubles, a digit far to the right decides.
    with decimal.localcontext(prec=200):
        halves = [(Decimal(number) + Decimal(math.nextafter(number, 0))) / 2 for number in numbers.tolist()]
    costs = [f"{half:.{digits}g}" for half in halves for digits in (3, 16, 17, 18, 19, 40, 200)]
    costs += [str(2**53 + 1), str(2**54 + 6), "4503599627370497.5", "-0.29"]
    if suffix == "cfn":
        values = read("cfn", f"{{{{x >-9}}[{len(costs)}]{{{{[0][{' '.join(costs)}]}}}}}}").flat.values
    else:
        flat = read("wcnf", "".join(f"{cost} 0\n" for cost in costs)).flat
        values = flat.values[flat.table_of]
    assert values.tolist() == [sign * float(cost) for cost in costs]


@pytest.mark.parametrize("limit", [0, 7, 5 * 10**15 + 1, 2**53, 2**62, 10**30])
def test_the_floor_is_the_limit_and_forbids_from_there_on(read, limit):
    below = int(max(0, min(limit - 1, math.nextafter(limit, 0))))
    for suffix in "wcsp", "cfn":
        model = read(suffix, as_text(suffix, [2], [([0], limit, [((0,), below)])], limit))
        assert model.floor == -float(limit)
        assert all_values(model, [2]) == [-below if limit else -math.inf, -math.inf]


def test_a_limit_just_above_2_53_admits_it(read):
    model = read("wcsp", as_text("wcsp", [2], [([0], 2**53 + 1, [((0,), 2**53)])], 2**53 + 1))
    assert model.floor < -(2**53)
    assert all_values(model, [2]) == [-(2**53), -math.inf]


def test_no_entry_of_a_solution_is_forbidden(read):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        units = rng.integers(-9, 10, (3, 2)) + rng.choice([0, 10**14, -(10**14)], (3, 1))
        totals = [sum(units[range(3), states].tolist()) for states in itertools.product([0, 1], repeat=3)]
        limit = int(rng.choice(totals)) + 1
        tables = [f"{{[{v}][{Decimal(a) / 10} {Decimal(b) / 10}]}}" for v, (a, b) in enumerate(units.tolist())]
        values = all_values(read("cfn", f"{{{{x <{Decimal(limit) / 10}}}[2 2 2]{{{' '.join(tables)}}}}}"), [2] * 3)
        assert all(value > -math.inf for value, total in zip(values, totals, strict=True) if total < limit)


@pytest.mark.parametrize("style", ["old", "2022"])
def test_clauses_match_brute_force(read, style):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        lengths = [*rng.choice([0, 1, 1, 2, 3, 5], 10), 30]
        clauses = [(rng.integers(1, 9, n) * rng.choice([-1, 1], n)).tolist() for n in lengths]
        clauses.append((np.arange(1, 9) * rng.choice([-1, 1], 8)).tolist())
        weights = [int(rng.choice([0, 1, 7, 500] if clause else [2])) for clause in clauses]
        lines = [" ".join(map(str, [weight, *clause, 0])) for weight, clause in zip(weights, clauses, strict=True)]
        text = "\n".join(["c{", "c a comment", *["p wcnf 8 12 500"] * (style == "old"), *lines])
        model = read("wcnf", text if style == "old" else text.replace("500", "h"))
        expected = []
        for states in itertools.product([0, 1], repeat=8):
            holds = [any(states[abs(literal) - 1] == (literal > 0) for literal in clause) for clause in clauses]
            cost = sum(weight for weight, held in zip(weights, holds, strict=True) if not held)
            expected.append(-cost if cost < 500 else -math.inf)
        assert all_values(model, [2] * 8) == expected
        assert mapsolve.solve(model).log_value == max(expected)


def test_a_long_clause_may_have_a_negative_weight(read):
    model = read("wcnf", "-3 1 2 3 4 5 6 -7 0\n2 1 0\n-1 1 2 3 4 5 6 7 0\n4 1 2 3 4 5 6 7 0")
    assert all_values(model, [2] * 7)[:3] == [-5, 1, -2]


def test_weights_may_fill_64_bits(read):
    assert all_values(read("wcnf", f"{2**62} 1 0\nh -1 0"), [2]) == [-(2**62), -math.inf]
    assert all_values(read("wcnf", f"p wcnf 1 2 {2**64}\n{2**62} 1 0\n{2**64} -1 0"), [2]) == [-(2**62), -math.inf]


def test_a_long_clause_is_one_factor(read):
    units = "".join(f"{2 + (variable != 700)} -{variable} 0\n" for variable in range(1, 2001))
    model = read("wcnf", f"h {' '.join(map(str, range(1, 2001)))} 0\n{units}")
    assert (len(model.variables), model.compact.factor_count) == (2000, 2001)
    result = mapsolve.solve(model, start=dict.fromkeys(range(2000), 1))
    assert result.objective == 2 == -model.log_value(result.assignment)
    assert result.to_dict()["states"] == list(result.assignment.values()) == [0] * 699 + [1] + [0] * 1300


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("wcsp", WCSP[:-4], "line 5: the file is too short for the 2 tuples"),
        ("wcsp", WCSP.replace("1 2 10", "1 3 10"), "line 7: expected a state of function 1"),
        ("wcsp", WCSP.replace("1 4", "1 -4"), "line 4: expected a cost"),
        ("wcsp", WCSP.replace("2 0 1 2", "2 0 0 2"), "line 5: variable 0 appears twice"),
        ("wcsp", WCSP.replace("\n2 3", "\n2 -3"), "line 2: variable 1 has a negative size; interval variables"),
        ("wcsp", WCSP.replace("2 0 1 2 2", "2 0 1 -1 woverlap"), "line 5: the global cost function 'woverlap'"),
        ("wcsp", WCSP.replace("2 0 1 2 2", "2 0 1 2 -1"), "shared table 1, which is not defined"),
        ("wcsp", "x 4 1 3 9 1 1 1 1 -4 0 1 2 3 0 0 -2 0 1 1 0 2 2 3 1 -2", "shared table 2, which is ambiguous"),
        ("cfn", CFN.replace('"b", 2', '"a", 0'), "line 4: the tuple [0, 0] is given two costs"),
        ("cfn", "{{x <9}[2 2]{{[0 1] f} f {[0 1] [1 2 3 4]} f {[0 1] 0 []}}}", "several functions have that name"),
        ("cfn", CFN.rstrip()[:-2], "line 4: the file ends where a function should be"),
        ("cfn", CFN.replace('["c"]', '["x0"]'), "there is no variable named 'x0'"),
        ("cfn", CFN.replace('"b", 2', '"v1", 2'), "variable 'c' has no state 'v1'"),
        ("wcnf", "1 1 0\n% a comment\n2 -1 0\n", "line 2: expected the end of the file after '%'"),
        ("wcnf", "p wcnf 1 2 3\n5 1 0\n-3 -1 0\n", "does not tell which clauses are hard"),
        ("cnf", "1 -2 0\n-1 2 0\n", "there is no 'p cnf' line"),
        ("wcsp", "x 1000000000000 2 1 1", "too short"),
        ("cfn", CFN.replace("<10.00", "10"), "line 1: expected a limit"),
        ("cfn", CFN.replace('"y": 3', '"c": 3'), "line 2: the variable name 'c' is used twice"),
        ("cfn", CFN.replace('"y": 3', '"y": -3'), "line 2: 'y' is an interval variable"),
        ("cfn", CFN.replace("1.25, ", ""), "line 3: expected cost 2 of 2, found ']'"),
        ("cfn", CFN.replace('["c"]', '["z"]'), "line 3: there is no variable named 'z'"),
        ("cfn", CFN.replace('"b", 2', '"z", 2'), "line 4: variable 'c' has no state 'z'"),
        ("cfn", CFN.replace('"defaultcost": 2', '"type": "max", "params"'), "line 4: the global cost function 'max'"),
        ("cfn", CFN.replace("[1.25, -0.5]", '"two"'), "other sizes"),
        ("wcnf", "p wcnf 2 2 9\n1 1 0\n", "promises 2 clauses, but the file has 1"),
        ("wcnf", "p wcnf 2 1 9\n1 3 0\n", "line 2: expected a variable up to 2"),
        ("wcnf", "h 1 2", "the file ends where"),
        ("wcnf", "", "the file ends where a clause"),
        ("wcnf", "p wcnf 1000000000000 0", "at most 100,000,000"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(read, suffix, text, message):
    with pytest.raises(mapsolve.InputError, match=rf"model\.{suffix}, .*{re.escape(message)}"):
        read(suffix, text)


def test_a_short_file_of_huge_tables_is_refused(read):
    with pytest.raises(mapsolve.LimitError, match=r"model\.wcsp: its tables would hold 2e\+09 entries"):
        read("wcsp", "x 2 1000 2000 9 1000 1000 " + "2 0 1 0 0\n" * 2000)


@pytest.mark.parametrize(("source", "target"), [("wcsp", "wcsp"), ("wcsp", "cfn"), ("cfn", "cfn")])
def test_cost_files_are_written_without_loss(read, tmp_path, source, target):
    model = read(source, {"wcsp": WCSP, "cfn": CFN}[source])
    assert mapsolve.write(model, tmp_path / f"copy.{target}") == []
    copy = mapsolve.read(tmp_path / f"copy.{target}")
    assert (all_values(copy, [2, 3]), copy.floor) == (all_values(model, [2, 3]), model.floor)


def test_probability_models_survive_cost_formats_as_the_notes_say(tmp_path):
    for seed in range(40):
        case = random_case(seed, variables=5)
        expected = all_values(case.model, case.sizes)
        mapsolve.write(case.model, tmp_path / "copy.cfn")
        json.loads((tmp_path / "copy.cfn").read_text())
        assert all_values(mapsolve.read(tmp_path / "copy.cfn"), case.sizes) == pytest.approx(expected, abs=1e-14)
        note = mapsolve.write(case.model, tmp_path / "copy.wcsp")[0]
        offset, scale = map(float, re.search(r"= (\S+) - cost / (\d+)", note.replace(",", "")).groups())
        values = all_values(copy := mapsolve.read(tmp_path / "copy.wcsp"), case.sizes)
        assert [offset + value / scale for value in values] == pytest.approx(expected, abs=1e-11)
        assert all(value > copy.floor for value in values if value > -math.inf)


def test_cfn_keeps_any_name(tmp_path):
    names = ["heavy rain", "1", "", 'a"b\\', "#[x]:,", "é\n", "inf", "scope"]
    model = mapsolve.FactorGraph()
    for name in names:
        model.add_variable(name, names)
        model.add_factor([name], [1.0 * (state == name) for state in names])
    assert mapsolve.write(model, tmp_path / "x.cfn") == []
    # As other JSON writers would spell it.
    (tmp_path / "y.cfn").write_text(json.dumps(json.loads((tmp_path / "x.cfn").read_text())))
    for file in "x.cfn", "y.cfn":
        assert mapsolve.solve(mapsolve.read(tmp_path / file)).assignment == {name: name for name in names}


@needs_corpus
@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("example.wcsp", 27),
        ("warehouse.wcsp", 328),
        ("zebra.wcsp", 0),
        ("4queens-bis.wcsp", 0),
        ("maximization.cfn", 0.5),
    ],
)
def test_corpus_optima(name, optimum):
    assert mapsolve.solve(mapsolve.read(CORPUS / "formats" / name)).objective == optimum


def test_wcsp_lists_only_exceptions_and_shared_tables_once(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_variables(3, 3)
    model.add_factors([[0, 1], [2, 1]], [[-2, -2, -2], [-2, -2, -math.inf], [0, -2, -2]], log=True)
    mapsolve.write(model, tmp_path / "x.wcsp")
    assert (tmp_path / "x.wcsp").read_text() == "model 3 3 2 5\n3 3 3\n-2 0 1 2 2\n1 2 5\n2 0 0\n2 2 1 2 -1\n"


def test_wcsp_keeps_a_huge_cost_or_refuses_it(read, tmp_path):
    mapsolve.write(read("LG", "MARKOV 1 2 1 1 0 2 0 -1e17"), tmp_path / "x.wcsp")
    assert all_values(mapsolve.read(tmp_path / "x.wcsp"), [2]) == [0, -1e17]
    with pytest.raises(mapsolve.InputError, match=r"over 63 bits need the \.cfn"):
        mapsolve.write(read("LG", "MARKOV 1 2 1 1 0 2 0 -1e20"), tmp_path / "x.wcsp")


def test_cfn_keeps_every_digit_beside_a_huge_cost(read, tmp_path):
    model = read("LG", "MARKOV 1 3 1 1 0 3 -1e20 0.1234567890123456 1e-30")
    assert "toulbar2 will cut each cost to 0 decimal places" in mapsolve.write(model, tmp_path / "x.cfn")
    assert all_values(mapsolve.read(tmp_path / "x.cfn"), [3]) == [-1e20, 0.1234567890123456, 1e-30]


@pytest.mark.parametrize("limit", ["<0", "<0.3", ">-0.07", "<1000000.0003", ">-5000000000000001", "<0.000000000000123"])
def test_cfn_keeps_the_limit(read, tmp_path, limit):
    mapsolve.write(model := read("cfn", f"{{{{x {limit}}}[2]{{{{[0][0 -3]}}}}}}"), tmp_path / "x.cfn")
    assert f'"{limit}"' in (tmp_path / "x.cfn").read_text()
    assert mapsolve.read(tmp_path / "x.cfn").floor == model.floor


def test_wcsp_shifts_and_scales_the_limit_exactly(read, tmp_path):
    for units in range(-40, 40):
        model = read("cfn", f"{{{{x <{units / 100}}}[1]{{{{[0][-0.7]}} {{[0][0.07]}}}}}}")
        mapsolve.write(model, tmp_path / "x.wcsp")
        assert mapsolve.read(tmp_path / "x.wcsp").floor == -(units + 70)


def test_cfn_keeps_names_that_look_like_other_variables_indices(tmp_path):
    model = mapsolve.FactorGraph()
    for name, table in ("1", [1, 0]), ("0", [0, 1]):
        model.add_factor([model.add_variable(name, 2)], table)
    mapsolve.write(model, tmp_path / "x.cfn")
    assert mapsolve.solve(mapsolve.read(tmp_path / "x.cfn")).assignment == {"1": 0, "0": 1}


def test_cfn_costs_have_no_exponents(tmp_path):
    for costs in [1e-9, -2.5e-6, 1e-5, 0.1, -0.0, -math.inf], [1e16, -3e15, 0, 7, 8, 9]:
        model = mapsolve.FactorGraph()
        model.add_factor(model.add_variables(1, 6), costs, log=True)
        assert mapsolve.write(model, tmp_path / "x.cfn") == []
        assert not re.search(r"\de", (tmp_path / "x.cfn").read_text())
        assert all_values(mapsolve.read(tmp_path / "x.cfn"), [6]) == costs
