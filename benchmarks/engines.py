"""What an engine is worth on a model: `engines.py ENGINE=MODEL...` solves each with the engine and without it."""

import sys
from pathlib import Path

from harness import print_row

import mapsolve
from mapsolve.runtime.tuning import tuned

LIMIT = 3


def outcome(model, evidence, switched_off):
    with tuned(switched_off=frozenset(switched_off)):
        result = mapsolve.solve(model, evidence, threads=1, time_limit=LIMIT)
    if result.status == "optimal":
        return f"proved in {result.seconds:.2f} s"
    return f"{result.log_value:.9g} at {result.statistics.value_at:.2f} s, gap {result.gap:.4g}"


def main(pairs):
    print_row(["Engine", "Model", "With it", "Without it"])
    print_row(["---"] * 4)
    for engine, path in (pair.split("=", 1) for pair in pairs):
        model, beside = mapsolve.read(path), Path(f"{path}.evid")
        evidence = mapsolve.read_evidence(beside, model) if beside.exists() else None
        print_row([f"`{engine}`", Path(path).stem, outcome(model, evidence, []), outcome(model, evidence, [engine])])


if __name__ == "__main__":
    main(sys.argv[1:])
