"""Running one engine on a model whose optimum is known, and checking each claim that it makes."""

import itertools

import numpy as np
from oracle import Case

import mapsolve
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.runtime.problem import Limits, Reduced
from mapsolve.runtime.tracker import Tracker


def tangled_case(seed, variables=12, states=3, arity=3, density=3.0):
    """A frustrated model. By the seed it has ties, zeros, penalties of -1e20, a tiny scale or a huge offset."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, states + 1, variables).tolist()
    ties, holes, hole = rng.random() < 0.3, rng.choice([0, 0, 0.08, 0.2]), rng.choice([-np.inf, -np.inf, -1e20])
    scale, offset = [(1, 0), (1, 0), (1, 0), (1e-7, 0), (1, 1e6), (1e6, 0)][rng.integers(6)]
    factors = []
    for _ in range(int(density * variables)):
        scope = rng.permutation(variables)[: 1 if rng.random() < 0.15 else rng.integers(2, arity + 1)].tolist()
        shape = [sizes[variable] for variable in scope]
        table = rng.integers(-2, 2, shape) if ties else rng.normal(size=shape)
        factors.append(
            (scope, np.where(rng.random(shape) < holes * (len(scope) - 1) / 2, hole, scale * table + offset))
        )
    return Case(sizes, factors)


class Watched:
    """`problem` is the case with nested factors merged. `optimum` comes from elimination, or from brute force."""

    def __init__(self, case, *, brute_force=False):
        self.optimum = case.optimum() if brute_force else mapsolve.solve(case.model, method="ve").log_value
        self.tracker = Tracker(case.model, case.evidence, Limits())
        self.problem = Reduced(
            self.tracker, Restriction(self.tracker.model, all_live(self.tracker.model), nest=True, weighted=False)
        )
        self.noise = (
            1e-14 * abs(self.optimum) + 1e-13 * min(1, self.tracker.model.totals.spread)
            if self.optimum > -np.inf
            else 0
        )

    def check(self):
        result = self.tracker.result("test")
        assert result.log_value - self.noise <= self.optimum <= result.upper_bound + self.noise
        return result

    def run(self, steps, most=100_000):
        for _ in itertools.islice(steps, most):
            self.check()
        return self.check()

    def assert_proves(self, steps):
        """As far as floating point allows: settling the rest is no engine's job."""
        result, proved = self.run(steps), "optimal" if self.optimum > -np.inf else "infeasible"
        large = abs(self.optimum) + self.tracker.model.totals.heights > 1e7
        assert result.status == proved or (large and result.stopped_by == "precision")
