"""Factors with structure beside pytoulbar2 and SciPy: `constraints.py DESIGN.cfn`, on a protein design file."""

import gzip
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytoulbar2
from harness import compare, print_header
from scipy.optimize import linear_sum_assignment

import mapsolve

SOLUTIONS, DISTANCE = 5, 10


def proved(model, evidence=None):
    result = mapsolve.solve(model, evidence, threads=1, time_limit=60)
    assert result.status == "optimal"
    return result


def design(path, limits):
    """A limit is a list with each variable's weights, and the most that they may add up to."""
    model = mapsolve.read(path)
    for weights, most in limits:
        model.add_linear(dict(zip(model.variables, weights, strict=True)), at_most=most)
    return proved(model).objective


def design_by_toulbar2(path, limits, **options):
    problem = pytoulbar2.CFN(resolution=6, vac=0)
    problem.Read(str(path))
    for weights, most in limits:
        terms = [(v, state, int(weight)) for v, own in enumerate(weights) for state, weight in enumerate(own) if weight]
        problem.AddGeneralizedLinearConstraint(terms, "<=", most)
    return problem.Solve(**options)[1]


def compare_designs(path):
    best, rng = proved(model := mapsolve.read(path)).states, np.random.default_rng(0)
    sizes = model.variables.sizes().tolist()
    prices = [rng.integers(10, size=size) for size in sizes]
    mutations = [np.arange(size).clip(max=1) for size in sizes], int(np.count_nonzero(best)) // 2
    budget = prices, int(0.7 * sum(map(np.take, prices, best)))
    for name, limits in ("mutations", [mutations]), ("a budget", [budget]), ("both", [mutations, budget]):
        ours, theirs = partial(design, path, limits), partial(design_by_toulbar2, path, limits)
        compare(f"Design, with a limit on {name}", ours, "pytoulbar2", theirs)
        if len(limits) == 1:  # With both, toulbar2 takes a minute.
            assert abs(ours() - theirs()) < 1e-4
    compare(
        f"{SOLUTIONS} designs at distance {DISTANCE}",
        lambda: mapsolve.top(path, SOLUTIONS, distance=DISTANCE, threads=1),
        "pytoulbar2",
        partial(design_by_toulbar2, path, [], allSolutions=SOLUTIONS, diversityBound=DISTANCE),
    )


def assignment(scores):
    model = mapsolve.FactorGraph()
    variables = model.add_variables(len(scores), len(scores))
    model.add_factors(variables[:, None], scores, log=True)
    model.add_all_different(variables)
    return proved(model).log_value


def noisy_or(parents):
    model, rng = mapsolve.FactorGraph(), np.random.default_rng(0)
    variables, priors = model.add_variables(parents + 1, 2), rng.uniform(0.001, 0.1, parents)
    model.add_factors(variables[:-1, None], np.column_stack([1 - priors, priors]))
    model.add_noisy_or(parents, variables[:-1], rng.uniform(0.05, 0.9, parents), 1e-4)
    proved(model, {parents: 1})


def count(size):
    model = mapsolve.FactorGraph()
    variables = model.add_variables(size, 2)
    model.add_factors(variables[:, None], np.random.default_rng(0).normal(size=(size, 2)), log=True)
    model.add_count(variables, 1, at_most=size // 10)
    proved(model)


def main(path):
    print_header()
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "design.cfn")
        plain.write_bytes((gzip.open if path.endswith(".gz") else open)(path, "rb").read())
        compare_designs(plain)
    scores = np.random.default_rng(0).random((300, 300))
    assert abs(assignment(scores) - scores[linear_sum_assignment(scores, maximize=True)].sum()) < 1e-6
    compare("300 by 300 assignment", partial(assignment, scores), "SciPy", partial(linear_sum_assignment, -scores))
    compare("Noisy-OR of 1,000 parents", partial(noisy_or, 1000))
    compare("Count over 10,000 variables", partial(count, 10_000))


if __name__ == "__main__":
    main(sys.argv[1])
