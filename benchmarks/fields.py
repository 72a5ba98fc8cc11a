"""Generated models with constraints, from fields that neither corpus holds, beside toulbar2 and CP-SAT.

`fields.py PYTHON`, where that interpreter has `pytoulbar2` and `ortools`. toulbar2 reads a `.cfn` file with global cost
functions, and CP-SAT the integer program with its natural rows. Times leave out building and starting.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_row

import mapsolve

LIMIT = 5
TOULBAR2 = """
import pytoulbar2, sys, time
started, problem = time.time(), pytoulbar2.CFN(resolution=3)
problem.Read(sys.argv[1])
found = problem.Solve(timeLimit=int(sys.argv[2]))
print("|", time.time() - started, found[1] if found else "-inf")
"""
CP_SAT = """
import sys, time
from ortools.linear_solver.python import model_builder
model, solver = model_builder.Model(), model_builder.Solver("sat")
model.import_from_mps_file(sys.argv[1])
solver.set_solver_specific_parameters("num_workers:1")
solver.set_time_limit_in_seconds(float(sys.argv[2]))
started, status = time.time(), solver.solve(model).name
print("|", time.time() - started, -solver.objective_value if status in ("OPTIMAL", "FEASIBLE") else "-inf")
"""


def choices(scores):
    """A variable per row, with these log values."""
    model = mapsolve.FactorGraph()
    model.add_factors(model.add_variables(*scores.shape)[:, None], scores, log=True)
    return model


def items(gains):
    return choices(np.outer(gains, [0, 1]))


def set_cover(rng, rows=300, columns=3000):
    model = items(-rng.integers(1, 101, columns))
    for _ in range(rows):
        model.add_clause(dict.fromkeys(np.flatnonzero(rng.random(columns) < 0.05).tolist(), 1))
    return model


def knapsack(rng, count=100, limits=5):
    weights = rng.integers(1, 1000, (limits, count))
    model = items((weights.mean(axis=0) + 500 * rng.random(count)).round())
    for row in weights:
        model.add_linear(dict(enumerate(np.outer(row, [0, 1]))), at_most=int(row.sum() // 4))
    return model


def job_assignment(rng, jobs=100, machines=10):
    model = choices(-rng.integers(10, 51, (jobs, machines)))
    for machine, loads in enumerate(rng.integers(5, 26, (machines, jobs)).tolist()):
        terms = {job: {machine: load} for job, load in enumerate(loads)}
        model.add_linear(terms, at_most=int(0.8 * sum(loads) / machines))
    return model


def medians(rng, points=150, most=15):
    places = 100 * rng.random((points, 2))
    model = choices(-np.linalg.norm(places[:, None] - places, axis=-1).round())
    for site, opened in enumerate(sites := model.add_variables(points, 2)):
        model.add_factors([(opened, point) for point in range(points)], [np.arange(points) != site, np.ones(points)])
    model.add_count(sites, 1, at_most=most)
    return model


def auction(rng, goods=100, bids=500):
    bundles = [rng.permutation(goods)[: rng.integers(2, 6)] for _ in range(bids)]
    model = items(np.round([100 * len(bundle) * rng.uniform(0.5, 1.5) for bundle in bundles]))
    for good in range(goods):
        model.add_count([bid for bid, bundle in enumerate(bundles) if good in bundle], 1, at_most=1)
    return model


def bin_packing(rng, count=40, bins=10):
    model, sizes = choices(np.zeros((count, bins))), rng.integers(20, 100, count).tolist()
    for place in range(bins):
        model.add_linear({item: {place: size} for item, size in enumerate(sizes)}, at_most=sum(sizes) // bins + 2)
    return model


def latin_square(rng, size=8):
    model, cells = choices(rng.integers(100, size=(size * size, size))), np.arange(size * size).reshape(size, size)
    for line in [*cells, *cells.T]:
        model.add_all_different(line)
    return model


def roster(rng, nurses=10, days=14):
    """Shift 0 is a day off. Between days off, shifts never move earlier, and at most five follow each other."""
    model, cells = choices(-rng.integers(10, size=(nurses * days, 4))), np.arange(nurses * days).reshape(nurses, days)
    nodes = [(0, 0), *((shift, run) for shift in (1, 2, 3) for run in range(1, 6))]
    steps = [(node, 0, (0, 0)) for node in nodes]
    steps += [((last, run), shift, (shift, run + 1)) for last, run in nodes if run < 5 for shift in range(last or 1, 4)]
    for own in cells:
        model.add_automaton(own, steps, (0, 0), nodes)
        model.add_count(own, 0, at_least=days // 4, at_most=days // 3 + 1)
    for day in cells.T:
        for shift in 1, 2, 3:
            model.add_count(day, shift, at_least=nurses // 5, at_most=nurses // 3)
    return model


def labelled(count, labels, edges, weights):
    model = mapsolve.FactorGraph()
    model.add_variables(count, labels)
    model.add_factors(edges, np.eye(labels), log=True, weights=weights)
    return model


def bisection(rng, count=70):
    model = labelled(count, 2, [rng.permutation(count)[:2] for _ in range(5 * count // 2)], 1)
    model.add_count(range(count), 1, at_least=count // 2, at_most=count // 2)
    return model


def clustering(rng, count=32, labels=4):
    truth, pairs = rng.integers(labels, size=count), np.column_stack(np.triu_indices(count, 1))
    alike = np.where(truth[pairs[:, 0]] == truth[pairs[:, 1]], 3, -3)
    return labelled(count, labels, pairs, (alike + rng.normal(0, 5, len(pairs))).round())


def colouring(rng, count=42):
    pairs = np.column_stack(np.triu_indices(count, 1))
    return labelled(count, 3, pairs[rng.random(len(pairs)) < 0.25], -1)


def outcome(seconds, value):
    return (
        f"{seconds:.2f} s" if seconds < LIMIT - 0.2 else "no answer" if value == -np.inf else f"unproved, at {value:g}"
    )


def peer(python, code, path):
    output = subprocess.run([python, "-c", code, path, str(LIMIT)], capture_output=True, text=True, check=True).stdout
    return outcome(*map(float, output.split("|")[-1].split()))


def main(python):
    print_row(["Model", "Best value", "mapsolve", "toulbar2", "CP-SAT"])
    print_row(["---"] * 5)
    fields = set_cover, knapsack, job_assignment, medians, auction, bin_packing, latin_square, roster
    with tempfile.TemporaryDirectory() as folder:
        for field in *fields, bisection, clustering, colouring:
            model = field(np.random.default_rng(7))
            result = mapsolve.solve(model, threads=1, time_limit=LIMIT)
            mapsolve.write(model, costs := Path(folder, "model.cfn"))
            mapsolve.integer_program(model).write(program := Path(folder, "model.mps"))
            ours = f"{result.log_value:g}", outcome(result.seconds, result.log_value)
            name = field.__name__.replace("_", " ").capitalize()
            print_row([name, *ours, peer(python, TOULBAR2, costs), peer(python, CP_SAT, program)])


if __name__ == "__main__":
    main(sys.argv[1])
