"""What a certificate costs to make and to check, beside a plain solve.

With paths of models as arguments, it certifies those instead, for up to 20 s each.
"""

import os
import sys
import tempfile
import time
from functools import partial

from harness import command, compare, print_header, print_row, show_seconds

import mapsolve
from mapsolve import generate
from mapsolve.cli.common import beside

MODELS = {
    "Spin glass, 4x4": partial(generate.grid, 4, coupling=3),
    "Spin glass, 30x30": partial(generate.grid, 30, coupling=3),
    "Spin glass, 95x95": partial(generate.grid, 95, coupling=3),
    "Attractive grid, 300x300": partial(generate.grid, 300, kind="attractive"),
    "Potts, 50x50, 5 states": partial(generate.potts, 50, states=5),
    "Bayesian network, 100 variables": partial(generate.bayesian_network, 100, 3),
    "Ternary factors, 100 variables": partial(generate.higher_order, 100, 250, seed=3),
    "Random graph, 120 variables, 3 states": partial(generate.random_graph, 120, 5, states=3, seed=3),
    "Random graph, 200 spins": partial(generate.random_graph, 200, 7, seed=4),
    "Complete, 60 spins": partial(generate.complete, 60, field=0.1),
    "Chain, 100,000 variables": partial(generate.chain, 100_000, states=4),
}


def timed(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def report(name, model, evidence, path):
    solve = partial(mapsolve.solve, model, evidence, threads=1, time_limit=20)
    result, solving = timed(partial(solve, certificate=True))
    mapsolve.write_certificate(result.certificate, path)
    verdict, checking = timed(partial(mapsolve.verify, model, path, evidence))
    assert verdict.valid
    outcome = f"gap {verdict.upper_bound - verdict.log_value:.3g}" if verdict.status == "feasible" else verdict.status
    plain = show_seconds(timed(solve)[1]) if verdict.status == "optimal" else ""
    size = f"{os.path.getsize(path) / 2**20:.2f} MB"
    print_row([name, outcome, plain, show_seconds(solving), show_seconds(checking), size])


def main(folder):
    proof, model_path = os.path.join(folder, "proof.cert"), os.path.join(folder, "model.uai")
    warm_up = MODELS["Bayesian network, 100 variables"]()  # So that no row pays for loading the package.
    mapsolve.write_certificate(mapsolve.solve(warm_up, certificate=True).certificate, proof)
    mapsolve.verify(warm_up, proof)
    print_row(["Model", "Verified", "Plain solve", "With a certificate", "Checking", "File"])
    print_row(["---"] * 6)
    for path in sys.argv[1:]:
        model, evidence_path = mapsolve.read(path), beside(path, ".evid")
        report(os.path.basename(path), model, evidence_path and mapsolve.read_evidence(evidence_path, model), proof)
    if sys.argv[1:]:
        return
    for name, make in MODELS.items():
        report(name, make(), None, proof)
    print()
    print_header()
    for name in "Spin glass, 4x4", "Spin glass, 95x95":
        mapsolve.write(MODELS[name](), model_path)
        plain = command("solve", model_path, "--threads", 1)
        certified = command("solve", model_path, "--threads", 1, "--certificate", proof)
        compare(f"`solve --certificate`: {name}", certified, "`solve`", plain)
        compare(f"`verify`: {name}", command("verify", model_path, proof), "`solve`", plain)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
