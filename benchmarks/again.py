"""Solving again after a small change, beside solving afresh: `again.py MODEL...` prints the median speed-ups."""

import sys
from pathlib import Path

import numpy as np
from harness import print_row

import mapsolve

EDITS, NOISE = 5, 0.3


def speed_up(solver, evidence):
    again, afresh = solver.solve(evidence), mapsolve.solve(solver.model, evidence, threads=1)
    assert again.status == afresh.status
    assert again.states is None or abs(again.log_value - afresh.log_value) < 1e-5
    return afresh.seconds / again.seconds


def main(paths):
    print_row(["Model", "A table changes", "A variable is observed"])
    print_row(["---"] * 3)
    for path in paths:
        solver, rng = mapsolve.Solver(model := mapsolve.read(path), threads=1), np.random.default_rng(0)
        solver.solve()
        tables, observations = [], []
        for index in rng.integers(model.compact.factor_count, size=EDITS).tolist():
            table = model.factor(index).log_table
            solver.set_table(index, table + rng.normal(0, NOISE, table.shape), log=True)
            tables.append(speed_up(solver, None))
        for variable in rng.integers(len(model.variables), size=EDITS).tolist():
            observations.append(speed_up(solver, {variable: int(rng.integers(model.variables.size(variable)))}))
        print_row([Path(path).stem, f"{np.median(tables):.1f}", f"{np.median(observations):.1f}"])


if __name__ == "__main__":
    main(sys.argv[1:])
