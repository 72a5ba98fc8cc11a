"""`solve_on_cluster` on two Dask workers on loopback, beside `solve` with one thread. Needs two idle cores."""

from functools import partial

from distributed import LocalCluster
from harness import print_row
from solver import max_csp, max_sat

import mapsolve
from mapsolve import generate

LIMIT = 90
MODELS = {
    "Max-CSP, 38 variables, 10 states": partial(max_csp, 38, 10, 128, 0.85),
    "Ternary factors, 135 variables": partial(generate.higher_order, 135, 340, seed=7),
    "Max-3SAT, 66 variables": partial(max_sat, 66, 570, 3),
}


def shown(result):
    return f"{result.seconds:.2f} s" if result.status == "optimal" else "unproved"


if __name__ == "__main__":
    print_row(["Model", "One thread", "Two workers"])
    print_row(["---"] * 3)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for name, make in MODELS.items():
            results = [mapsolve.solve(make(), threads=1, time_limit=LIMIT)]
            results.append(mapsolve.solve_on_cluster(make(), cluster.scheduler_address, time_limit=LIMIT))
            print_row([name, *map(shown, results)])
