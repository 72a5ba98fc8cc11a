"""Elimination orders and what they would cost."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.elimination.buckets import Buckets
from mapsolve.kernels.elimination.ordering import Greedy, Leaves, Sweep
from mapsolve.kernels.elimination.planning import BucketTree
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints

# No machine holds a bucket of more than 2^48 entries, so greedy orders give up there.
_HOPELESS_BITS = 48.0
# Work, in table entries visited, that takes about as long as ordering one variable of a scope does.
_ORDERING_WORK = 2000
_SWEEP_WORK = 200  # The same for the sweep, with room for its fixed costs.
_PLAIN_WORK = 20
_PLANNED_ANYWAY = 1e7  # Bytes that are worth spending to say what the answer itself would need.
_MOST_ATTEMPTS = 24
# Among more variables, random ties are sure to leave a few wide buckets, whose cost outgrows the model.
_MANY_VARIABLES = 2000


class Plan:
    """An elimination order of some or all variables, priced before any table is allocated.

    `work` counts table entries visited, at roughly a nanosecond each. `width` is the most variables in a message.
    If `kernel.planned` is false, pricing stopped at an absurd cost or past `most_work`: the figures are lower limits.
    """

    def __init__(self, model: FlatModel, order: Ints, stop: Stop | None = None, most_work: float = math.inf) -> None:
        self.model, self.order = model, order
        self.kernel = BucketTree(model, order, stop, most_work)
        self.work: float = self.kernel.work
        self.width: int = self.kernel.width
        self.message_sizes: Floats = self.kernel.message_sizes

    @cached_property
    def buckets(self) -> Buckets:
        """The kernel that runs this plan, and holds the tables of its latest run."""
        return Buckets(self.kernel)

    @property
    def factor_buckets(self) -> Ints:
        """The step that takes in each factor; `len(order)` for one without an eliminated variable."""
        buckets: Ints = self.kernel.bucket_of[: self.model.factor_count]
        return buckets

    @property
    def parents(self) -> Ints:
        """The step that takes in each step's message; `len(order)` if none does."""
        buckets: Ints = self.kernel.bucket_of[self.model.factor_count :]
        return buckets

    def message_scopes(self, steps: Ints | None = None) -> tuple[Ints, Ints]:
        """Starts and variables of the scopes of these steps' messages, or of all, each in elimination order."""
        starts, variables = self.kernel.message_scopes(np.arange(len(self.order)) if steps is None else steps)
        return starts, variables

    def memory(self, keep: bool = False) -> float:
        """Peak bytes, with every message kept or each one freed after use."""
        return float(self.kernel.choice_bytes + 8 * (self.message_sizes.sum() if keep else self.kernel.peak_entries))


def greedy_order(
    model: FlatModel,
    most_bits: float = _HOPELESS_BITS,
    *,
    by_fill: bool = True,
    stages: Ints | None = None,
    seed: int | None = 0,
    stop: Stop | None = None,
) -> Ints:
    """Least fill-in or smallest bucket first, for as long as buckets stay within 2^`most_bits` entries.

    Without a seed, ties go by index.
    """
    stages = np.zeros(model.variable_count, np.int64) if stages is None else stages
    weights, least_noise = ((1.0, 0.01), 0.005) if by_fill else ((0.0, 1.0), 0.01)
    noise = 0.0 if seed is None else least_noise + seed % 3
    order: Ints = Greedy(model, stop, seed or 0).order(stages, most_bits, *weights, noise)
    return order


def sweep_order(model: FlatModel) -> Ints:
    """Breadth first from a far end: on grids and other long shapes this beats the greedy orders."""
    order: Ints = Sweep(model).order(2)[0]
    return order


def components(model: FlatModel) -> Ints:
    """The number of each variable's connected component."""
    labels: Ints = Sweep(model).order(1)[1]
    return labels


def planning_bytes(model: FlatModel) -> float:
    """About the least that finding and pricing an order takes. Greedy orders take more, which is watched."""
    return 30.0 * len(model.scope_vars) + 16 * model.factor_count + 60 * model.variable_count


def require_planning(model: FlatModel, memory: MemoryLimit) -> None:
    if (needed := planning_bytes(model)) > _PLANNED_ANYWAY:
        memory.require(needed, "finding an elimination order", "raise the limit")


def best_plan(
    model: FlatModel, stages: Ints | None = None, *, most_work: float = math.inf, stop: Stop | None = None
) -> Plan:
    """The cheapest of several orders; the search ends once it costs about as much as it could save.

    With `stages`, variables go in rising order of their stage, and those of a negative stage stay. A caller with no
    use for a plan above `most_work` gets a quicker search.
    """
    if stages is None:
        enough = min(most_work, _PLAIN_WORK * len(model.scope_vars) + 4 * model.entry_count)
        if (plain := Plan(model, Leaves(model).order(), stop, enough)).work <= enough:
            return plain
    best, most_bits = None, min(_HOPELESS_BITS, math.log2(most_work))
    for tried, order in enumerate(_candidates(model, stages, most_bits, stop), 1):
        if best and stop and stop.raised:
            break
        plan = Plan(model, order, stop, 8 * most_work)
        if best is None or plan.work < best.work:
            best = plan
        hopeless = (tried > 2 and best.work > 8 * 2**most_bits) or _SWEEP_WORK * len(model.scope_vars) > most_work
        patience = _SWEEP_WORK if tried == 1 else tried * _ORDERING_WORK
        if (
            (stop and stop.raised)
            or hopeless
            or tried >= _MOST_ATTEMPTS
            or best.work <= patience * (len(model.scope_vars) + 1)
        ):
            break
    assert best is not None
    return best


def _candidates(model: FlatModel, stages: Ints | None, most_bits: float, stop: Stop | None) -> Iterator[Ints]:
    sweep = sweep_order(model)[::-1].copy()  # Inwards, so that a tree loses its leaves first.

    def by_stage(order: Ints) -> Ints:
        if stages is None:
            return order
        order = order[stages[order] >= 0]
        return order[np.argsort(stages[order], kind="stable")]

    def completed(order: Ints) -> Ints:
        if len(order) < model.variable_count:
            order = np.concatenate([order, sweep[~np.isin(sweep, order)]])
        return by_stage(order)

    yield by_stage(sweep)
    if stages is not None and model.variable_count > _MANY_VARIABLES:  # Stages break up the sweep.
        yield completed(greedy_order(model, most_bits, stages=stages, seed=None, stop=stop))
    yield completed(greedy_order(model, most_bits, by_fill=False, stages=stages, stop=stop))
    for seed in itertools.count():
        yield completed(greedy_order(model, most_bits, stages=stages, seed=seed, stop=stop))
