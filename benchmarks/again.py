"""Solving again after a small change, beside solving afresh: `again.py MODEL...` prints the median speed-ups.

Each kind of change has a `Solver` of its own, which has solved the model once. Edits add up, while each call's
observations replace the last call's. Both sides get an edit before their clocks start, and run on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from harness import print_row, show_seconds

import mapsolve

NOISE, PENALTY, OBSERVATIONS = 0.3, 3.0, 3


def pick_table(model, rng):
    """A factor with at least two allowed entries."""
    while True:
        index = int(rng.integers(model.compact.factor_count))
        if np.isfinite(table := model.factor(index).log_table).sum() > 1:
            return index, table.copy()


def noisy_table(model, best, rng):
    """Every entry of one table moves by normal noise."""
    index, table = pick_table(model, rng)
    return {index: table + rng.normal(0, NOISE, table.shape)}, {}


def penalised_entry(model, best, rng):
    """The entry that the last optimum uses in one table loses much."""
    index, table = pick_table(model, rng)
    table[tuple(best[model.compact.scope(index)])] -= PENALTY
    return {index: table}, {}


def random_observations(model, best, rng):
    """A few variables are observed in random states."""
    sizes = model.compact.sizes
    return {}, {int(v): int(rng.integers(sizes[v])) for v in rng.choice(np.flatnonzero(sizes > 1), OBSERVATIONS)}


def contrary_observation(model, best, rng):
    """One variable is observed in a state that the optimum without evidence does not have."""
    sizes = model.compact.sizes
    variable = int(rng.choice(np.flatnonzero(sizes > 1)))
    return {}, {variable: int((best[variable] + rng.integers(1, sizes[variable])) % sizes[variable])}


CHANGES = {
    "Noisy table": noisy_table,
    "Penalised entry": penalised_entry,
    "Three observations": random_observations,
    "Contrary observation": contrary_observation,
}


def timed(solve, *arguments, **options):
    started = time.perf_counter()
    return solve(*arguments, **options), time.perf_counter() - started


def speed_ups(model, change, count, verbose):
    """Changes that make the model impossible do not count."""
    solver, model, rng, ratios = mapsolve.Solver(model, threads=1), model.copy(), np.random.default_rng(0), []
    best = solver.solve().states
    while len(ratios) < count:
        tables, evidence = change(model, best, rng)
        for index, table in tables.items():
            solver.set_table(index, table, log=True)
            model.set_table(index, table, log=True)
        afresh, fresh_seconds = timed(mapsolve.solve, model, evidence, threads=1)
        if afresh.status == "infeasible":
            continue
        again, seconds = timed(solver.solve, evidence)
        assert again.status == afresh.status
        assert abs(again.log_value - afresh.log_value) < 1e-5
        ratios.append(fresh_seconds / seconds)
        best = best if evidence else again.states
        if verbose:
            print(f"  {change.__name__}: {show_seconds(fresh_seconds)} afresh, {show_seconds(seconds)} again")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=9, help="changes of each kind")
    parser.add_argument("--verbose", action="store_true", help="print each change's times")
    arguments = parser.parse_args()
    print_row(["Model", *CHANGES, "First change"])
    print_row(["---"] * (len(CHANGES) + 2))
    for path in arguments.models:
        model = mapsolve.read(path)
        ratios = np.array([speed_ups(model, change, arguments.count, arguments.verbose) for change in CHANGES.values()])
        print_row([path.stem, *(f"{median:.1f}" for median in [*np.median(ratios, axis=1), np.median(ratios[:, 0])])])


if __name__ == "__main__":
    main()
