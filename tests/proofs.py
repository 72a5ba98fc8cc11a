"""Making small models need the engines that otherwise only large ones do, one prover at a time."""

import itertools
import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
from oracle import Case, complete_case, random_case
from structured import structured_case

import mapsolve
from mapsolve.model.certificate import Step
from mapsolve.runtime.tuning import tuned

PROVERS = {
    "ascent",
    "search",
    "loose core",
    "cuts",
    "semidefinite",
    "cores",
    "covering",
    "bit sets",
    "cliques",
    "labelling",
}
NO_ELIMINATION = {"cheap_work": 1, "cheap_passes": 0, "cheap_bits": 1, "pairwise_bits": 1, "dearer_work": ()}
PACKING_AT_ONCE = {"dense_packing": 0, "sparse_packing_delay": 0}
LABELLING_AT_ONCE = {"labelling_entries": 0, "labelling_sharing": 0, "tiny_entries": 0, "largest_core": 1}
# The provers that may run, and the numbers that let them start at once.
COURSES = {
    "ascent": ({"ascent", "loose core", "search"}, {"search_share": 1e-3, "cheap_bits": 4}),
    "search": ({"ascent", "search"}, {"most_rounds": 1, "wide_bits": ()}),
    "cuts": ({"cuts"}, {"sparse_degree": 1e9}),
    "semidefinite": ({"semidefinite"}, {"dense_degree": 0}),
    "cores": ({"cores"}, {"most_graded": 2, "few_levels": 1e9}),
    "covering": ({"covering"}, {"long_row": 0, "least_closed": -1}),
    "bit sets": ({"bit sets"}, PACKING_AT_ONCE | {"least_rivals": -1}),
    "cliques": ({"cliques"}, PACKING_AT_ONCE | {"most_rivals": 1e9, "clique_delay": 0}),
    "labelling": ({"labelling", "loose core", "ascent", "search"}, LABELLING_AT_ONCE),
}


def certified_by(course, model, evidence=None, **options):
    provers, numbers = COURSES[course]
    with tuned(switched_off=frozenset(PROVERS - provers), work_before_threads=0, **NO_ELIMINATION | numbers):
        return mapsolve.solve(model, evidence, certificate=True, **{"threads": 1, "time_limit": 5} | options)


def spin_case(seed, count=9):
    """By the seed it has no fields, whole values or a zero."""
    rng, factors = np.random.default_rng(seed), []
    for pair in itertools.combinations(range(count), 2):
        table = rng.normal() * np.eye(2) if seed % 2 else rng.normal(size=(2, 2))
        factors.append((list(pair), (3 * table).round() if seed % 3 == 0 else table))
    factors[0][1][0, 0] = -np.inf if seed % 4 == 2 else factors[0][1][0, 0]
    return Case([2] * count, factors)


def packing_case(seed, count=11, *, soft=False):
    """Items that gain, of which pairs and triples clash. Variable 0 has two of them."""
    rng, sizes = np.random.default_rng(seed), [3] + [2] * (count - 1)
    factors = [([v], np.append(0, (1 + 3 * rng.random(size - 1)).round(seed % 2 * 15))) for v, size in enumerate(sizes)]
    for _ in range(3 * count):
        scope = rng.permutation(count)[: 2 + (rng.random() < 0.2)].tolist()
        table = np.zeros([sizes[variable] for variable in scope])
        table[(-1,) * len(scope)] = -0.5 if soft and rng.random() < 0.12 else -np.inf
        factors.append((scope, table))
    return Case(sizes, factors)


def clause_case(seed, count=10, rows=0):
    """Weighted and hard clauses, kept as such, and so many linear constraints."""
    rng, case = np.random.default_rng(seed), Case([2] * count, [])
    for _ in range(6 * count):
        scope = rng.permutation(count)[: rng.integers(1, 4)].tolist()
        states = rng.integers(2, size=len(scope))
        penalty = (
            None if len(scope) == 3 and rng.random() < 0.2 else float(rng.integers(1, 4) * (1, 3, math.pi)[seed % 3])
        )
        case.model.add_clause(dict(zip(scope, states.tolist(), strict=True)), penalty=penalty)
        table = np.zeros([2] * len(scope))
        table[tuple(1 - states)] = -(penalty or np.inf)
        case.factors.append((scope, table))
    for row in range(rows):
        weights, penalty = rng.integers(1, 9, count), (None, 0.5)[(seed + row) % 2]
        case.model.add_linear(
            {v: [0, int(weight)] for v, weight in enumerate(weights)}, at_least=12, at_most=20, penalty=penalty
        )
        totals = np.tensordot(weights, np.indices([2] * count), 1)
        misses = np.maximum(totals - 20, 12 - totals).clip(0)
        case.factors.append((list(range(count)), np.where(misses > 0, -(penalty or np.inf) * misses.clip(1), 0)))
    return case


def facility_case(seed, facilities=4, clients=4):
    rng = np.random.default_rng(seed)
    factors = [([facility], [0, -3 * rng.random()]) for facility in range(facilities)]
    for client, facility in itertools.product(range(facilities, facilities + clients), range(facilities)):
        table = np.zeros((2, facilities))
        table[0, facility] = -np.inf
        factors += [([facility, client], table), *[([client], -4 * rng.random(facilities))] * (facility == 0)]
    return Case([2] * facilities + [facilities] * clients, factors)


def twin_case(seed):
    """Two models side by side, and a variable that another determines."""
    first, second = complete_case(seed, 3, 4), complete_case(seed + 1, 3, 5)
    moved = [([variable + 4 for variable in scope], table) for scope, table in second.factors]
    return Case([3] * 9, [*first.factors, *moved, ([4, 5], np.where(np.eye(3)[::-1], 0, -np.inf))])


def label_case(seed, count=7):
    """One shared table on a dense graph."""
    rng, case = np.random.default_rng(seed), Case([3] * count, [])
    table, pairs = rng.normal(size=(3, 3)), [rng.permutation(pair) for pair in itertools.combinations(range(count), 2)]
    case.model.add_factors(pairs, table, log=True)
    case.model.add_factors(np.arange(count)[:, None], scores := rng.normal(size=(count, 3)), log=True)
    case.factors += [*((pair.tolist(), table) for pair in pairs), *(([v], row) for v, row in enumerate(scores))]
    return case


def varied_case(seed):
    makers = (lambda: random_case(seed, density=3)), (lambda: complete_case(seed, 3, 7)), (lambda: twin_case(seed))
    return (*makers, lambda: structured_case(seed), lambda: clause_case(seed, rows=1))[seed % 5]()


# For each course, cases that its prover can close, and the kind of step with which it does.
CASES = {
    "ascent": (varied_case, "shift"),
    "search": (varied_case, "search"),
    "cuts": (spin_case, "cycles"),
    "semidefinite": (spin_case, "semidefinite"),
    "cores": (lambda seed: clause_case(seed) if seed % 4 else packing_case(seed, soft=True), "cores"),
    "covering": (lambda seed: clause_case(seed, rows=seed % 3) if seed % 4 else facility_case(seed), "prices"),
    "bit sets": (lambda seed: packing_case(seed, soft=True), "colouring"),
    "cliques": (packing_case, "prices"),
    "labelling": (label_case, "excerpt"),
}


def step(kind, *integers, numbers=()):
    return Step(kind, tuple(np.array(array, np.int64) for array in integers), np.array(numbers, float))


def altered(original, rng):
    """One array has wrong items, or has lost or swapped some."""
    arrays = [array.copy() for array in (*original.integers, original.numbers)]
    filled = [place for place, array in enumerate(arrays) if len(array)] or [0]
    array, way = arrays[place := rng.choice(filled)], rng.random()
    chosen = rng.integers(max(1, len(array)), size=2)[: len(array)]
    if way < 0.15:
        arrays[place] = np.delete(array, chosen)
    elif way < 0.3:
        array[chosen] = array[chosen[::-1]]
    elif array.dtype != float:
        array[chosen[:1]] += rng.choice([-1, 1, -2, 2, 2**62])
    elif way < 0.65:
        array[rng.random(len(array)) < 0.6] *= rng.choice([0.5, 2, 16, -1])
    else:
        array[rng.random(len(array)) < 0.6] = rng.choice(
            [*rng.normal(size=4), 0, 1e30, -1e308, np.nan, np.inf, -np.inf]
        )
    return Step(original.kind, tuple(arrays[:-1]), arrays[-1])


def exact_optimum(case):
    """In fractions, so that a bound one unit in the last place too low is caught."""
    joint = case.joint()
    noise = 1e-12 * sum(
        np.abs(table[np.isfinite(table)]).max(initial=0) for table in (np.asarray(t) for _, t in case.factors)
    )
    rows = np.argwhere((joint > -np.inf) & (joint >= joint.max() - noise))
    totals = (
        sum(Fraction(float(np.asarray(table)[tuple(row[scope])])) for scope, table in case.factors) for row in rows
    )
    return max(totals, default=-math.inf)


def rescaled(case, rng):
    scale = 10.0 ** rng.choice([0, 0, -320, -8, 9])
    factors = [(scope, table * scale * 10.0 ** rng.integers(-3, 4)) for scope, table in case.factors]
    return Case(case.sizes, factors, case.evidence), 1e4 * scale


def stored_records(folders="version*"):
    """Each stored certificate's path, what it must give, and its case. One with a `model` is read from that file."""
    found = []
    for path in sorted(Path(__file__).parent.glob(f"certificate/{folders}/*.cert")):
        record = json.loads(path.with_suffix(".json").read_text())
        case = Case(record["sizes"], record["factors"], dict(record["evidence"]))
        case.model = mapsolve.read(path.with_name(record["model"])) if "model" in record else case.model
        found.append((path, record, case))
    return found


def stored_cases(folders):
    return [(case, mapsolve.read_certificate(path)) for path, _, case in stored_records(folders)]
