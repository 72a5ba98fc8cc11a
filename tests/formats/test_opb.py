"""Pseudo-Boolean files, against direct evaluation of what they say."""

import itertools
import math
import operator
import re

import numpy as np
import pytest

import mapsolve
from mapsolve.formats.files import InMemoryFile
from mapsolve.model.flat import LINEAR, NOGOOD

OPB = """* #variable= 4 #constraint= 2
min: +2 x1 -3 x2 +1 x1 ~x3 ;
+1 x1 +1 ~x2 >= 1 ;
+2 x2 +1 x3 +1 x1 = 3 ;
"""
RELATIONS = {">=": operator.ge, "=": operator.eq, "<=": operator.le}


def read(text, suffix="opb"):
    return mapsolve.read(InMemoryFile(f"model.{suffix}", text.encode()))


def random_sum(rng, terms, longest):
    literals = [rng.integers(1, 9, rng.integers(1, longest + 1)) for _ in range(terms)]
    return [(int(rng.integers(-3, 4)), (own * rng.choice([-1, 1, 1], len(own))).tolist()) for own in literals]


def spelt(terms):
    return " ".join(
        f"{weight:+} " + " ".join(f"{'~' * (v < 0)}x{abs(v)}" for v in product) for weight, product in terms
    )


def evaluated(terms, states):
    return sum(weight * all(states[abs(v) - 1] == (v > 0) for v in product) for weight, product in terms)


@pytest.mark.parametrize("suffix", ["opb", "wbo"])
def test_every_cost_matches_brute_force(suffix):
    feasible = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        wide = (int(rng.choice([-2, 2])), (np.arange(1, 9) * rng.choice([-1, 1], 8)).tolist())
        objective, top = ([*random_sum(rng, 5, 3), wide], math.inf) if suffix == "opb" else ([], 9)
        sums = [random_sum(rng, rng.integers(6), rng.choice([1, 1, 3])) for _ in range(2)]
        rows = [(terms, rng.choice(list(RELATIONS)), int(rng.integers(-1, 3))) for terms in sums]
        rows.append(([(1, [literal]) for literal in wide[1][seed % 3 :]], ">=", 1))
        losses = rng.choice([math.inf] if suffix == "opb" else [0, 2, 5, 9, math.inf], len(rows)).tolist()
        text = "* #variable= 8 #constraint= 3\n" + (f"min: {spelt(objective)};\n" if objective else "soft: 9 ;\n")
        for loss, (terms, relation, bound) in zip(losses, rows, strict=True):
            text += f"[{loss:.0f}] " * (loss < math.inf) + f"{spelt(terms)} {relation} {bound} ;\n"
        assignments, costs = list(itertools.product([0, 1], repeat=8)), []
        for states in assignments:
            holds = [RELATIONS[relation](evaluated(terms, states), bound) for terms, relation, bound in rows]
            cost = evaluated(objective, states) + sum(
                loss for loss, held in zip(losses, holds, strict=True) if not held
            )
            costs.append(cost if cost < top else math.inf)
        model = read(text, suffix)
        values = model.compact.scores(np.array(assignments))
        assert np.where(values > model.floor, -values, np.inf).tolist() == costs, text
        assert mapsolve.solve(model).objective == min(costs), text
        feasible += min(costs) < math.inf
    assert feasible > 20


@pytest.mark.parametrize(
    "text",
    [
        OPB,
        "\ufeff" + OPB.replace("\n", "\r\n"),
        OPB.replace(" ;", ";").replace(">= ", ">=").replace("min: ", "min:").rstrip(),
        OPB.replace("2 x", "2*x").replace("+1", "+ 1"),
        OPB.replace(" +", "\n\t+").replace(" ;\n", " ; * a remark\n\n* another; >= \n"),
        OPB.replace("+2 x2 +1 x3 +1 x1 = 3", "0.2 x2 +.1 x3 +0.1 x1 = 0.3").replace(
            "+1 x1 +1 ~x2 >= 1", "1 x2 -1 x1 <= 0"
        ),
    ],
)
def test_dialects(text):
    result = mapsolve.solve(read(text))
    assert (result.objective, list(result.assignment.items())[:3]) == (0, [("x1", 1), ("x2", 1), ("x3", 0)])
    assert list(result.assignment) == ["x1", "x2", "x3", "x4"]


def test_other_names_and_maximising():
    result = mapsolve.solve(read("max: 2.5 tea +2 milk[1];\n+1 tea +1 milk[1] <= 1;"))
    assert (result.objective, result.assignment) == (2.5, {"tea": 1, "milk[1]": 0})


def test_a_constraint_with_too_many_products_is_refused(monkeypatch):
    monkeypatch.setattr("mapsolve.formats.opb._MOST_PRODUCTS", 1000)
    products = " ".join(f"+{a * b} x{a} x{b}" for a, b in itertools.combinations(range(1, 20), 2))
    with pytest.raises(mapsolve.LimitError, match="line 2: this constraint has product terms, and too many"):
        read(f"min: +1 x1;\n{products} >= 99;")


def test_long_constraints_are_one_factor_each():
    terms = " ".join(f"+1 x{number}" for number in range(1, 1001))
    assert read(f"{terms} >= 1;\n{terms} <= 999;\n{terms} = 7;").compact.factor_kinds.tolist() == [
        NOGOOD,
        NOGOOD,
        LINEAR,
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 3 ;", "= 3", "line 4: the file ends where ';' should be"),
        (">= 1 ;", ">= 1", "line 4: expected ';', found '+2'"),
        (">= 1", "> 1", "line 3: expected a term, a relation or ';', found '>'"),
        (">= 1", "", "line 3: expected a relation, found ';'"),
        ("+1 x1 +1", "x1 +1", "line 3: expected a coefficient, or min:, found 'x1'"),
        ("+1 x3", "+1 +4 x3", "line 4: expected a variable, found '+4'"),
        ("~x3 ;", "~x3 >= 1 ;", "line 2: expected ';', found '>='"),
        ("+1 x1 +1 ~x2 >= 1", "min: +1 x1", "line 3: expected a constraint, as only one"),
        ("+1 x3", f"+{2**53} x3", "line 4: the constraint is refused, as its weights or bounds pass 2^52"),
        ("-3", "-" + "9" * 200, "line 2: expected a number from -1e100 to 1e100"),
        ("#constraint= 2", "#constraint= 3", "it promises 3 constraints, but has 2"),
        (OPB, "", "the file ends where a coefficient"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(old, new, message):
    with pytest.raises(mapsolve.InputError, match=rf"model\.opb.*{re.escape(message)}"):
        read(OPB.replace(old, new))
