"""The integer program, its relaxations, tightness and studies. The argument is how many grids the study takes."""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pulp
from harness import command, compare, print_header, print_row, show_seconds

import mapsolve
from mapsolve import generate, plots

LOOPED = 40


def with_plain_pulp(model):
    """The program of a grid as one would write it by hand, through PuLP's own call."""
    flat, problem = model.flat, pulp.LpProblem("map", pulp.LpMaximize)
    mu = [
        np.array([problem.add_variable(f"m{f}_{i}", 0, 1, "Binary") for i in range(len(flat.entries(f)))])
        for f in range(flat.factor_count)
    ]
    problem += pulp.lpSum(pulp.lpDot(flat.entries(f).tolist(), list(row)) for f, row in enumerate(mu))
    for factor, row in enumerate(mu):
        problem += pulp.lpSum(row) == 1
        if flat.arities[factor] == 2:
            table = row.reshape(flat.table(factor).shape)
            for variable, lines in zip(flat.scope(factor), (table, table.T), strict=True):
                for state, line in enumerate(lines):
                    problem += pulp.lpSum(line) == mu[variable][state]
    problem.solve(pulp.COIN_CMD(path=pulp.PULP_CBC_CMD.pulp_cbc_path, msg=False, options=["increment 0"]))


def functions(folder):
    for side in 3, 16, 50:
        model, name = generate.grid(side, coupling=0.5), f"{side}x{side}"
        build, solve = partial(mapsolve.integer_program, model), partial(mapsolve.solve, model)
        compare(f"`integer_program`, {name}", build, "`lp`", partial(solve, method="lp"))
        compare(f"`ilp`, {name}", partial(solve, method="ilp"), "plain PuLP", partial(with_plain_pulp, model))
        write = partial(build().write, folder / "program.mps")
        compare(f"MPS file, {name}", write, "through PuLP", lambda b=build: b().to_pulp().writeMPS(folder / "p.mps"))
        for level in "local", "cycle":
            compare(
                f"`relax` {level}, {name}", partial(mapsolve.relax, model, level), "`lp`", partial(solve, method="lp")
            )
        compare(f"`tightness`, {name}", partial(mapsolve.tightness, model))
    for level, side in itertools.product(["clusters-3", "junction-tree"], [3, 6, 10]):
        compare(f"`relax` {level}, {side}x{side}", partial(mapsolve.relax, generate.grid(side), level))
    for level in "semidefinite", "semidefinite-triangles":
        for count in 40, 80:
            compare(f"`relax` {level}, {count} spins", partial(mapsolve.relax, generate.complete(count), level))
    compare("`generate.grid`, 1000x1000", partial(generate.grid, 1000))
    model = generate.grid(50)
    compare(
        "Graph picture, 50x50",
        lambda: plots.save(plots.fractional_graph(model, mapsolve.relax(model)), folder / "g.png"),
    )


def commands(folder):
    path = folder / "grid.uai"
    compare("`mapsolve generate`, 10x10", command("generate", "grid", "--output", path))
    for name in "check", "tightness":
        compare(f"`mapsolve {name}`, 10x10", command(name, path))


def study(count):
    """The loop is timed on the first grids, and scaled up."""
    started = time.perf_counter()
    mapsolve.study("grid", seeds=count)
    ours, started = time.perf_counter() - started, time.perf_counter()
    for seed, method in itertools.product(range(LOOPED), ["ilp", "lp"]):
        mapsolve.solve(generate.grid(seed=seed), method=method)
    loop = (time.perf_counter() - started) * count / LOOPED
    against = ["loop of `ilp` and `lp`", show_seconds(loop), f"{loop / ours:.1f}"]
    print_row([f"`study`, {count:,} 10x10 grids", show_seconds(ours), "", *against])


if __name__ == "__main__":
    mapsolve.cross_check(generate.grid(2))  # Imports are not part of a function's time.
    print_header()
    with tempfile.TemporaryDirectory() as scratch:
        functions(Path(scratch))
        commands(Path(scratch))
    study(int(sys.argv[1]) if sys.argv[1:] else 1000)
