"""Random models of all families through each engine and `auto`, against exact sums: `differential.py [COUNT [FIRST]]`.

A disagreement is a value above the optimum, a bound below it, a false status, an error or a crash. Each is printed with
the seed of its model, which `differential.py 1 SEED` runs again. A contender that runs out of time is no disagreement.
"""

import itertools
import math
import sys
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

import mapsolve
from mapsolve import generate
from mapsolve.elimination.buckets import StoppedError
from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.cuts import CutRounds, branch_and_cut
from mapsolve.engines.expansion import expand_labels
from mapsolve.engines.flow import solve_by_flow
from mapsolve.engines.local_search import LocalSearch
from mapsolve.engines.logic.cores import CoreSearch
from mapsolve.engines.neighbourhoods import search_neighbourhoods
from mapsolve.engines.one_hot import OneHotSearch
from mapsolve.engines.search import search
from mapsolve.engines.semidefinite import SemidefiniteSearch
from mapsolve.engines.subproblems import search_subproblems
from mapsolve.engines.tree import Tree
from mapsolve.jobs.pools import Failure, open_pool
from mapsolve.presolve.roof import fits_network, is_binary_pairwise
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.one_hot import one_hot_form
from mapsolve.relaxation.spins import spin_form
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy import packings, scheduler, shrinking
from mapsolve.strategy.assignments import add_assignment_engines
from mapsolve.strategy.coverings import add_covering_engine

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from proofs import COURSES, certified_by
from structured import KINDS

SECONDS = 0.3


def families(rng, seed):
    """Sizes keep the induced width within reach of elimination."""

    def number(least, most):
        return int(rng.integers(least, most + 1))

    states = int(rng.choice([2, 2, 2, 3, 4]))
    width = int(13 / math.log2(states))
    strengths = {"field": rng.choice([0, 0.1, 1]), "coupling": rng.choice([1, 5]), "seed": seed}
    pairwise = {"states": states, "kind": str(rng.choice(["attractive", "mixed", "mixed", "repulsive"])), **strengths}
    sparse = number(width, 4 * width)
    image = rng.integers(3, size=(number(2, 7), number(2, 20))) / 2
    image += rng.normal(0, 0.3, image.shape)
    return [
        partial(generate.chain, number(2, 300), **pairwise),
        partial(generate.tree, number(2, 300), **pairwise),
        partial(generate.grid, number(3, width), number(3, 25), **pairwise),
        partial(generate.grid, number(3, width // 2), number(3, 20), torus=True, **pairwise),
        partial(generate.grid, number(2, width // 3), 3, number(2, 12), **pairwise),
        partial(generate.potts, number(3, width), number(3, 20), states=states, **strengths),
        partial(generate.complete, number(4, width + 3), **pairwise),
        partial(generate.random_graph, sparse, rng.uniform(2, 5), **pairwise),
        partial(generate.higher_order, 2 * width, number(width, 3 * width), number(3, 4), states=states, **strengths),
        partial(generate.parity, 30, number(10, 22), number(3, 5), seed=seed),
        partial(generate.bayesian_network, sparse, number(2, 3), states=states, concentration=0.3, seed=seed),
        partial(generate.segmentation, image, [0, 0.5, 1], noise=0.3, smoothness=rng.uniform(0.5, 3)),
        partial(generate.denoising, image, [0, 0.5, 1][-min(3, states) :], noise=0.3, smoothness=rng.uniform(0.5, 3)),
    ]


def with_large_costs(values, lengths, rng):
    """Whole costs, with large ones on top in a few tables: of one level, of two, or at random."""
    large = rng.choice([[0, 1e14], [0, 1e7, 3e14], rng.integers(10**14, size=50)][rng.integers(3)], len(values))
    return np.round(values) - large * np.repeat(rng.random(len(lengths)) < 15 / len(lengths), lengths)


def distorted(flat, rng):
    """The model with exclusions, ties, zeros, huge penalties, an extreme scale or a large offset, and their names."""
    lengths = np.diff(flat.table_start)
    luck = rng.random(len(flat.values))
    joint = np.repeat(np.isin(np.arange(len(lengths)), flat.table_of[flat.arities > 1]), lengths)
    first = np.isin(np.arange(len(luck)), flat.table_start)
    changes = [
        ("exclusions", 0.12, lambda old: np.where(joint, np.where(~first & (luck < 0.3), -np.inf, 0), old)),
        ("ties", 0.3, np.round),
        ("zeros", 0.25, lambda old: np.where(luck < rng.choice([0.01, 0.05, 0.2]), -np.inf, old)),
        ("scaled", 0.25, lambda old: old * rng.choice([1e-12, 1e-7, 1e-3, 1e3, 1e6, 1e12])),
        ("mixed scales", 0.1, lambda old: old * np.repeat(rng.choice([1e-6, 1, 1e4], len(lengths)), lengths)),
        ("offset", 0.1, lambda old: old + np.repeat(rng.choice([0, 1e6, -1e6], len(lengths)), lengths)),
        ("mixed costs", 0.15, lambda old: with_large_costs(old, lengths, rng)),
        ("penalties", 0.12, lambda old: np.where(luck > 0.95, rng.choice([-700, -1e9, -1e20]), old)),
    ]
    values, applied = flat.values, []
    for name, chance, change in changes:
        if rng.random() < chance:
            values = change(values)
            applied.append(name)
    return flat.with_values(values, flat.constant), applied


def add_structure(model, rng):
    """Add a factor of a random kind on neighbouring variables, and name the kind."""
    first, kind = int(rng.integers(len(model.variables) - 4)), str(rng.choice(list(KINDS)))
    scope = (first + rng.permutation(5)[: rng.integers(2, 6)]).tolist()
    KINDS[kind](rng, model, scope, model.variables.sizes()[scope].tolist(), rng.random() < 0.5)
    return kind


def covering(rng):
    """Weighted columns, of which each row wants one."""
    model, count = mapsolve.FactorGraph(), int(rng.integers(8, 40))
    model.add_factors(model.add_variables(count, 2)[:, None], rng.random((count, 1)) * [0, -5], log=True)
    for first in rng.integers(count - 7, size=2 * count):
        row = first + rng.permutation(8)[: rng.integers(2, 6)]
        model.add_factor(row.tolist(), np.indices([2] * len(row)).max(axis=0))
    return model


def assignment(rng):
    model, count = mapsolve.FactorGraph(), int(rng.integers(4, 7))
    pairs = model.add_variables(count, count)[np.column_stack(np.triu_indices(count, 1))]
    model.add_factors(pairs, rng.random((len(pairs), count, count)) * (1 - np.eye(count)))
    return model


def make_case(seed):
    rng = np.random.default_rng(seed)
    options = families(rng, seed)
    family = partial([covering, assignment][seed % 2], rng) if seed % 11 == 10 else options[seed % len(options)]
    flat, applied = distorted(family().flat, rng)
    observed = rng.permutation(flat.variable_count)[: rng.choice([0, 0, 1, 3])].tolist()
    evidence = {variable: int(rng.integers(flat.sizes[variable])) for variable in observed}
    model = mapsolve.FactorGraph.from_flat(flat)
    if seed % 3 == 1 and flat.variable_count > 4:
        applied += [add_structure(model, rng) for _ in range(rng.integers(1, 5))]
    return model, evidence, " ".join([family.func.__name__, *applied])


def without_short_cuts(model, evidence, **options):
    """`auto` would eliminate most of these models outright, and start its threads only on long solves."""
    with tuned(cheap_work=1, cheap_passes=0.5, work_before_threads=0):
        return mapsolve.solve(model, evidence, **options)


def tree_search(problem):
    ascent = DualAscent(problem, direct=True)
    return search(Tree(problem, ascent.bound), ascent.dual, ascent.bound, splits=ascent.can_shift_tables)


def specialist(start, prepare=lambda problem: problem):
    """On the model before presolve, whose elimination would mix the unary tables into the others."""

    def steps(problem):
        whole = prepare(problem.parent)
        alone = scheduler.Scheduler(whole)
        alone.add(start(alone, whole), whole, 1, 1)
        return alone.steps()

    return steps


def is_plain(model):
    return model.is_plain


def cuts(problem):
    return branch_and_cut(Tree(problem, problem.bound), CutRounds(CutProgram(spin_form(problem.model))))


def semidefinite(problem):
    return SemidefiniteSearch(Tree(problem, problem.bound), spin_form(problem.model)).steps(0)


def one_hot(problem):
    return OneHotSearch(problem, one_hot_form(problem.model, problem.cutoff)).steps(0)


def is_small_pairwise(model):
    return (
        model.is_plain
        and (model.counts.least_arity, model.counts.largest_arity) in {(1, 2), (2, 2)}
        and model.state_start[-1] <= 150
    )


def is_small_quadratic(model):
    return is_binary_pairwise(model) and model.variable_count <= 60


def always(model):
    return True


# Each engine's steps, how many of them to take, and the models that it accepts.
ENGINES = {
    "ascent": (lambda problem: DualAscent(problem).climb(), 12, always),
    "search": (tree_search, 12, always),
    "annealing": (lambda problem: LocalSearch(problem).anneal(0), 2, always),
    "responses": (lambda problem: LocalSearch(problem).respond(0), 2, always),
    "weighting": (lambda problem: LocalSearch(problem).weigh(0), 2, always),
    "neighbourhoods": (lambda problem: search_neighbourhoods(problem, 0), 2, is_plain),
    "flow": (lambda problem: [solve_by_flow(problem)], 1, is_binary_pairwise),
    "expansion": (expand_labels, 12, fits_network),
    "cuts": (cuts, 12, is_small_quadratic),
    "packing": (specialist(packings.pack_when_possible), 30, always),
    "covering": (specialist(add_covering_engine), 30, always),
    "assignment": (specialist(add_assignment_engines, shrinking.with_implied_factors), 30, always),
    "subproblems": (lambda problem: search_subproblems(problem, 0), 6, always),
    "cores": (lambda problem: CoreSearch(problem).run(), 30, always),
    "one-hot": (one_hot, 8, is_small_pairwise),
    "semidefinite": (semidefinite, 12, is_small_quadratic),
}


def engine_results(model, evidence):
    for name, (engine, steps, accepts) in ENGINES.items():
        tracker = Tracker(model, evidence, Limits())
        problem = tracker if tracker.finished else shrinking.simplified(tracker, 1)
        if not problem.finished and accepts(problem.model):
            problem.offer(np.zeros(problem.model.variable_count, np.int64))
            with suppress(StoppedError):
                for _ in itertools.islice(engine(problem), steps):
                    if problem.finished:
                        break
            yield name, tracker.result(name)


def results(model, evidence, seed):
    options = {"time_limit": SECONDS, "seed": seed}
    for threads in 1, 2:
        yield f"auto, {threads} threads", mapsolve.solve(model, evidence, threads=threads, **options)
        yield f"auto in full, {threads} threads", without_short_cuts(model, evidence, threads=threads, **options)
    if model.compact.counts.least_size > 2:
        with tuned(labelling_entries=0, labelling_sharing=0):
            yield "labelling", without_short_cuts(model, evidence, threads=1 + seed % 2, **options)
    yield "ve", mapsolve.solve(model, evidence, method="ve", **options)
    yield from engine_results(model, evidence)
    course = list(COURSES)[seed // 2 % len(COURSES)]
    certified = partial(certified_by, course) if seed % 2 else partial(mapsolve.solve, certificate=True)
    yield "certified", (result := certified(model, evidence, **options))
    yield "verified", (verdict := mapsolve.verify(model, result.certificate, evidence))
    assert verdict.valid, verdict.reason
    assert verdict.status == result.status or result.stopped_by
    if seed % 20 == 0 and model.flat.entry_count < 1000:  # These start slowly.
        for method in "ilp", "lp":
            yield method, mapsolve.solve(model, evidence, method=method, time_limit=2)


class Oracle:
    """Elimination in exact integer arithmetic, on multiples of the last binary place that any value uses."""

    def __init__(self, model, evidence):
        flat, self.evidence = model.flat, evidence
        finite = np.unique(flat.values[np.isfinite(flat.values)]).tolist()
        self.scale = max([Fraction(value).denominator for value in finite], default=1)
        self.forbidden = -self.scale * 10**200
        whole = {-math.inf: self.forbidden} | {value: int(Fraction(value) * self.scale) for value in finite}
        exact = np.vectorize(whole.__getitem__, [object])
        self.factors = [(flat.scope(f).tolist(), exact(flat.table(f))) for f in range(flat.factor_count)]
        given = [self.given(*factor) for factor in self.factors]
        allowed = [[entry for entry in table.flat if entry > self.forbidden] or [0] for _, table in given]
        self.tolerance = 1e-6 * min(1, max(max(entries) - min(entries) for entries in allowed) / self.scale)
        for variable in mapsolve.elimination_order(model):
            if bucket := [factor for factor in given if variable in factor[0]]:
                given = [factor for factor in given if variable not in factor[0]]
                scope = sorted({other for own, _ in bucket for other in own} - {variable})
                total = sum(aligned(own, table, [variable, *scope]) for own, table in bucket)
                given.append((scope, np.array(total.max(axis=0), object)))
        self.optimum = self.real(sum(table.item() for _, table in given))

    def given(self, scope, table):
        index = tuple(self.evidence.get(variable, slice(None)) for variable in scope)
        return [variable for variable in scope if variable not in self.evidence], np.array(table[index], object)

    def real(self, total):
        return Fraction(total, self.scale) if total > self.forbidden // 2 else -math.inf

    def fault(self, result):
        if not result.upper_bound >= self.optimum - self.tolerance * 1e-6 - 1e-14 * abs(self.optimum):
            return "a bound below the optimum"
        if (states := getattr(result, "states", None)) is None:
            return None
        value = self.real(sum(table[tuple(states[scope])] for scope, table in self.factors))
        if not math.isclose(result.log_value, value, rel_tol=1e-14, abs_tol=1e-9):
            return "a wrong value"
        if result.status == "optimal" and value < self.optimum - Fraction(self.tolerance):
            return "a false optimal"
        return None


def aligned(scope, table, wider):
    axes = [scope.index(variable) for variable in wider if variable in scope]
    return table.transpose(axes)[tuple(slice(None) if variable in scope else None for variable in wider)]


def check(seed):
    """The model's description, and each contender's status or fault."""
    model, evidence, description = make_case(seed)
    oracle = Oracle(model, evidence)
    optimum = float(oracle.optimum)
    if seed % 7 == 0 and optimum > -math.inf:  # A cost file's limit, which the optimum just beats.
        model.floor = optimum - 10 * oracle.tolerance - 1e-13 * abs(optimum) - 1e-300
    outcomes = {}
    for name, result in results(model, evidence, seed):
        wrong = oracle.fault(result)
        figures = f"value {result.log_value!r}, bound {result.upper_bound!r}, optimum {optimum!r}"
        outcomes[name] = (result.status.value, wrong and f"{wrong}: {figures}")
    return description, outcomes


def main(count=20_000, first=0):
    from differential import check  # Under a name that the workers can import.

    tally, disagreements = Counter(), 0
    with open_pool(check) as pool:
        for seed, outcome in pool.map((seed, seed) for seed in range(first, first + count)):
            description, outcomes = ("", {"run": ("", outcome.message)}) if isinstance(outcome, Failure) else outcome
            for name, (status, wrong) in outcomes.items():
                tally.update([(name, "runs"), *[(name, "proved")] * (status in ("optimal", "infeasible"))])
                if wrong:
                    disagreements += 1
                    print(f"seed {seed} ({description}), {name}: {wrong}", flush=True)
    for name in sorted({name for name, _ in tally}):
        print(f"{name}: {tally[name, 'runs']:,} runs, {tally[name, 'proved']:,} proved")
    print(f"{count:,} models, {disagreements:,} disagreements")
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
