"""Gibbs sampling in several chains, which zeros cannot trap unnoticed."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.elimination.calibration import KeptElimination
from mapsolve.kernels.approximate.draws import Gibbs
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.presolve.restriction import Restriction, fixing
from mapsolve.queries.posterior import Posterior, find_plan
from mapsolve.queries.solve import solve
from mapsolve.runtime.supervision import interruptibly
from mapsolve.structure.orders import Plan
from mapsolve.support.arrays import Ints, gather_runs

_MOST_R_HAT = 1.05
_BYTES_PER_SLOT, _BYTES_PER_VARIABLE = 30, 60  # Each variable's list of factors, and the chains' states.
_MOST_BLOCK_WORK = 3e6  # Table entries that one joint draw of the tied variables may visit.


class Chains:
    """Single-variable moves reach every assignment unless zeros tie variables together. So each sweep also draws all
    tied variables jointly, by elimination, which restores that guarantee. If they are too many, `may_stick` is set.
    """

    def __init__(self, posterior: Posterior, seed: int) -> None:
        model = posterior.model
        needed = _BYTES_PER_SLOT * len(model.scope_vars) + _BYTES_PER_VARIABLE * model.variable_count
        posterior.memory.require(needed, "Gibbs sampling", "raise the limit")
        self.posterior, self.model, self.random = posterior, posterior.model, np.random.default_rng(seed)
        self.kernel = Gibbs(self.model, posterior.stop, seed)
        self.untied = np.setdiff1d(np.arange(self.model.variable_count), _tied_variables(self.model))
        self.block_order: Ints | None = None
        self.may_stick = False
        if len(self.untied) < self.model.variable_count:
            plan = find_plan(
                self._block(np.zeros(self.model.variable_count, np.int64)).model,
                posterior.stop,
                memory=posterior.memory,
            )
            self.may_stick = plan.work > _MOST_BLOCK_WORK
            self.block_order = None if self.may_stick else plan.order

    def _seed(self) -> int:
        return int(self.random.integers(2**63))

    def _block(self, states: Ints) -> Restriction:
        return Restriction(self.model, fixing(self.model, self.untied, states[self.untied]))

    def _advance(self, states: Ints, samples: Ints, spacing: int) -> None:
        if self.block_order is None:
            self.kernel.sweep(states, samples, spacing)
            return
        for sweep in range(len(samples) * spacing):
            if self.posterior.stop.raised:
                raise StoppedError
            block = self._block(states)
            elimination = KeptElimination(Plan(block.model, self.block_order), np.ones(len(self.block_order)))
            if elimination.log_value > -math.inf:
                states[:] = block.undo(elimination.sample(1, self._seed())[0])
                self.kernel.sweep(states, samples[sweep // spacing, None], 1)

    def _start(self) -> Ints:
        """A random assignment, so that chains that do not mix disagree. One sweep from it gives a possible one."""
        states = self.random.integers(self.model.sizes)
        if self.may_stick:
            allowed = FactorGraph.from_flat(
                self.model.with_values(np.where(self.model.values > -np.inf, 0, -np.inf), 0)
            )
            for variable, size in enumerate(self.model.sizes.tolist()):
                allowed.add_factor([variable], self.random.random(size), log=True)
            result = solve(allowed, gap=math.inf, threads=1)
            if result.stopped_by == "interrupt":
                raise KeyboardInterrupt
            states = states if result.states is None else result.states
        elif self.block_order is not None:  # The joint draw needs the others in states that they may have.
            self.kernel.sweep(states, np.empty((1, len(states)), np.int64), 1)
        self._advance(states, np.empty((1, len(states)), np.int64), 1)
        if self.model.score(states) + self.posterior.offset == -math.inf:
            raise self.posterior.impossible()
        return states

    def run(self, chains: int, length: int, burn_in: int, spacing: int) -> Ints:
        """The samples, by chain, then by time, then by variable."""
        samples = np.empty((chains, length, self.model.variable_count), np.int64)
        starts = [self._start() for _ in range(chains)]

        def work() -> None:
            for states, chain in zip(starts, samples, strict=True):
                self._advance(states, chain[:1], burn_in)
                self._advance(states, chain, spacing)

        interruptibly(work, self.posterior.stop, memory=self.posterior.memory)
        return samples

    def diagnose(self, samples: Ints) -> tuple[float, str | None]:
        """The worst R-hat, and the reason to distrust the samples if there is one."""
        r_hat = split_r_hat(self.model, samples)
        if self.may_stick:
            return r_hat, "zeros tie too many variables together to be sure that the chains can reach every assignment"
        return r_hat, None if r_hat < _MOST_R_HAT else f"the chains disagree (R-hat {r_hat:.3g}); run them for longer"


def _tied_variables(model: FlatModel) -> Ints:
    has_zero = np.logical_or.reduceat(model.values == -np.inf, model.table_start[:-1])
    tying = np.flatnonzero(has_zero[model.table_of] & (model.arities > 1))
    return model.scope_vars[gather_runs(model.scope_start, tying)[1]]


def split_r_hat(model: FlatModel, samples: Ints) -> float:
    """Gelman and Rubin's ratio over the chains' halves, for the indicator of each state; the largest of them."""
    length = samples.shape[1] // 2
    if length < 2:
        return math.inf
    halves = [half for chain in samples for half in (chain[:length], chain[-length:])]
    starts = model.state_start
    means = np.array([np.bincount((half + starts[:-1]).ravel(), minlength=starts[-1]) for half in halves]) / length
    within, between = (means * (1 - means)).mean(axis=0) * length / (length - 1), means.var(axis=0, ddof=1)
    with np.errstate(divide="ignore"):
        ratios = between[between > 0] / within[between > 0]
    return math.sqrt((length - 1) / length + ratios.max(initial=1 / length))
