"""`solve` on small jobs, and on generated models beside default toulbar2, with one thread and two.

Needs `pytoulbar2`. Takes about four minutes.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytoulbar2
from harness import command, compare, print_header, print_row

import mapsolve
from mapsolve import generate

LIMIT = 5


def random_edges(rng: np.random.Generator, variables: int, count: int) -> np.ndarray:
    return rng.permutation(list(itertools.combinations(range(variables), 2)))[:count]


def max_csp(variables: int, states: int, edges: int, tightness: float) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    model.add_variables(variables, states)
    violated = rng.random((edges, states, states)) < tightness
    model.add_factors(random_edges(rng, variables, edges), -1.0 * violated, log=True)
    return model


def max_sat(variables: int, clauses: int, length: int) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    model.add_variables(variables, 2)
    scopes = np.argsort(rng.random((clauses, variables)))[:, :length]
    tables = -np.eye(2**length)[rng.integers(2**length, size=clauses)]
    model.add_factors(scopes, tables.reshape(clauses, *[2] * length), log=True)
    return model


def independent_set(variables: int, edges: int) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    names = model.add_variables(variables, 2)
    model.add_factors(names[:, None], rng.integers(1, 20, (variables, 1)) * [0, 0.1], log=True)
    model.add_factors(random_edges(rng, variables, edges), [[1, 1], [1, 0]])
    return model


def auction(bids: int, goods: int) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    wanted = np.zeros((bids, goods), int)
    for row in wanted:
        row[(rng.integers(goods) + rng.integers(-12, 12, rng.integers(2, 6))) % goods] = 1
    prices = wanted.sum(axis=1) * rng.uniform(0.1, 0.14, bids)
    model.add_factors(model.add_variables(bids, 2)[:, None], prices[:, None] * [0, 1], log=True)
    model.add_factors(np.argwhere(np.triu(wanted @ wanted.T, 1)), [[1, 1], [1, 0]])
    return model


def warehouses(sites: int, customers: int) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    opened, served_from = model.add_variables(sites, 2), model.add_variables(customers, sites)
    model.add_factors(opened[:, None], rng.uniform(1, 2, (sites, 1)) * [0, -1], log=True)
    model.add_factors(served_from[:, None], -rng.random((customers, sites)), log=True)
    for site in range(sites):
        model.add_factors([(opened[site], one) for one in served_from], [np.arange(sites) != site, np.ones(sites)])
    return model


def queens(size: int) -> mapsolve.FactorGraph:
    rng, model = np.random.default_rng(7), mapsolve.FactorGraph()
    model.add_factors(model.add_variables(size, size)[:, None], rng.random((size, size)), log=True)
    apart = np.abs(np.arange(size)[:, None] - np.arange(size))
    for first, second in itertools.combinations(range(size), 2):
        model.add_factor([first, second], 1.0 * ((apart != 0) & (apart != second - first)))
    return model


MODELS = {
    "100x100 spin glass": lambda: generate.grid(100, field=0.5, seed=7),
    "70x70 spin glass, weak field": lambda: generate.grid(70, field=0.05, torus=True, seed=7),
    "8x8x8 spin glass": lambda: generate.grid(8, layers=8, field=0.5, seed=7),
    "28x28 grid, 3 states": lambda: generate.grid(28, states=3, field=0.3, seed=7),
    "80x80 Potts, 6 states": lambda: generate.potts(80, states=6, coupling=1.5, seed=7),
    "Complete, 85 spins": lambda: generate.complete(85, field=0.1, seed=7),
    "Complete, 23 variables, 4 states": lambda: generate.complete(23, states=4, seed=7),
    "Random graph, 120 variables, 3 states": lambda: generate.random_graph(120, 5, states=3, seed=7),
    "Ternary factors, 100 variables": lambda: generate.higher_order(100, 250, seed=7),
    "Parity code, 130 bits": lambda: generate.parity(130, 65, 6, seed=7),
    "Bayesian network, 200 variables": lambda: generate.bayesian_network(200, 3, seed=7),
    "Max-CSP, 32 variables, 10 states": lambda: max_csp(32, 10, 100, 0.85),
    "Max-2SAT, 90 variables": lambda: max_sat(90, 600, 2),
    "Max-3SAT, 45 variables": lambda: max_sat(45, 380, 3),
    "Independent set, sparse": lambda: independent_set(130, 850),
    "Independent set, dense": lambda: independent_set(170, 7000),
    "Auction, 220 bids": lambda: auction(220, 100),
    "Warehouses, 30 sites": lambda: warehouses(30, 60),
    "Weighted queens, 18": lambda: queens(18),
}


def add_factors_one_by_one() -> None:
    model = mapsolve.FactorGraph()
    model.add_variables(100_001, 2)
    for variable in range(100_000):
        model.add_factor([variable, variable + 1], [[1, 2], [3, 4]])


def small_jobs() -> None:
    tiny = Path(__file__).resolve().parents[1] / "instances/asia.uai"
    numpy_alone = [sys.executable, "-c", "import numpy"]
    ten, grid = generate.random_graph(10, 3, states=3), generate.grid(20)
    print_header()
    compare(
        "`mapsolve solve`, 8 variables", command("solve", tiny), "`import numpy`", lambda: subprocess.run(numpy_alone)
    )
    compare("`solve`, 10 variables", lambda: mapsolve.solve(ten))
    compare("100,000 calls of `add_factor`", add_factors_one_by_one)
    compare("`ve`, 20x20 grid", lambda: mapsolve.solve(grid, method="ve"))


def ours(path: Path, threads: int) -> str:
    """The median of three seeds."""
    times = []
    for seed in range(3):
        started = time.perf_counter()
        result = mapsolve.solve(mapsolve.read(path), time_limit=LIMIT, threads=threads, seed=seed)
        times.append(time.perf_counter() - started if result.status == "optimal" else np.inf)
    return f"{np.median(times):.2f} s" if np.median(times) < np.inf else "unproved"


def toulbar2(path: Path) -> str:
    """In a process of its own, as toulbar2 keeps global state; the time leaves out starting it."""
    return subprocess.run([sys.executable, __file__, path], check=True, capture_output=True, text=True).stdout.split(
        "|"
    )[-1]


def run_toulbar2(path: str) -> None:
    started, problem = time.perf_counter(), pytoulbar2.CFN()
    problem.CFN.read(path)
    try:
        problem.Solve(timeLimit=LIMIT)
        proved = not problem.Option.limited
    except problem.SolverOut:
        proved = False
    seconds = time.perf_counter() - started
    print(f"|{seconds:.2f} s" if proved and seconds < LIMIT - 0.5 else "|unproved", end="")


def generated_models() -> None:
    print_row(["Model", "mapsolve", "Two threads", "toulbar2"])
    print_row(["---"] * 4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.uai")
        for name, make in MODELS.items():
            mapsolve.write(make(), path)
            path.write_bytes(path.read_bytes().replace(b"BAYES", b"MARKOV", 1))
            print_row([name, ours(path, 1), ours(path, 2), toulbar2(path)])


if __name__ == "__main__":
    if sys.argv[1:]:
        run_toulbar2(sys.argv[1])
    else:
        small_jobs()
        print()
        generated_models()
