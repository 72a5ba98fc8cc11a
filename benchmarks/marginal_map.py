"""The gaps that marginal MAP leaves on generated models: python benchmarks/marginal_map.py [SECONDS [SEED]]."""

import sys

import numpy as np

import mapsolve
from mapsolve.generate import bayesian_network, grid

# A name, a model for a seed, and the shares of its variables that are queried and observed.
CASES = [
    ("Grid 16x16", lambda seed: grid(16, seed=seed), 0.5, 0),
    ("Grid 30x30", lambda seed: grid(30, seed=seed), 0.5, 0),
    ("Grid 30x30", lambda seed: grid(30, seed=seed), 0.3, 0),
    ("Grid 20x20, coupling 2", lambda seed: grid(20, coupling=2, seed=seed), 0.2, 0),
    ("Grid 30x30, coupling 3", lambda seed: grid(30, coupling=3, seed=seed), 0.5, 0),
    ("Grid 15x15, 3 states", lambda seed: grid(15, states=3, seed=seed), 0.4, 0),
    ("Network of 300, 2 parents", lambda seed: bayesian_network(300, 2, seed=seed), 0.5, 0.1),
    ("Network of 300, 2 parents", lambda seed: bayesian_network(300, 2, seed=seed), 0.2, 0.1),
    ("Network of 600, 2 parents", lambda seed: bayesian_network(600, 2, concentration=0.5, seed=seed), 0.6, 0.05),
    ("Network of 120, 3 parents", lambda seed: bayesian_network(120, 3, seed=seed), 0.5, 0.1),
    (
        "Network of 120, 3 states",
        lambda seed: bayesian_network(120, 2, states=3, concentration=0.5, seed=seed),
        0.4,
        0.1,
    ),
]


def main(seconds: str = "2", seed: str = "2") -> None:
    print("| Model | Queried | Log value | Gap |\n|---|---|---|---|")
    for name, make, queried, observed in CASES:
        model, rng = make(int(seed)), np.random.default_rng(int(seed) + 1)
        count = len(model.variables)
        query, rest = np.split(rng.permutation(count), [int(queried * count)])
        evidence = {variable: int(rng.integers(2)) for variable in rest[: int(observed * count)].tolist()}
        result = mapsolve.marginal_map(model, sorted(query.tolist()), evidence, time_limit=float(seconds))
        print(f"| {name} | {queried:.0%} | {result.log_value:.2f} | {result.gap:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
