"""Proving attractive binary pairwise models by one maximum flow."""

from mapsolve.kernels.flow.binary import BinaryCut
from mapsolve.model.certificate import LEAF, Step, proof_of
from mapsolve.model.precision import CHECKER_ROUNDING
from mapsolve.presolve.restriction import all_live
from mapsolve.presolve.roof import is_binary_pairwise, network_bytes
from mapsolve.runtime.problem import Problem


def solve_by_flow(problem: Problem) -> bool:
    """Offer the optimum and its bound if the model is attractive, perhaps after flipping states; say whether it was.

    Call it on any model: declining takes one pass over the factors at most. Hard zeros are welcome. A gap can remain
    where a table mixes magnitudes such as 1 and 1e20, so ask `problem.finished` afterwards.
    """
    model = problem.model
    if not (is_binary_pairwise(model) and problem.limits.memory.allows(network_bytes(model))):
        return False
    if problem.certified and CHECKER_ROUNDING * model.totals.spread > problem.slack:
        return False
    cut = BinaryCut(model, problem.limits.stop)
    if not cut.orient():
        return False
    with problem.limits.statistics.running("flow"):
        states, _, bound = cut.solve(1)
        steps = _steps(problem, cut) if problem.certified else []
        del cut  # Frees the network before the assignment is copied.
        problem.offer(states.reshape(-1))
        problem.tighten(_as_checked(problem, bound, steps) if steps else bound, proof_of(*steps))
    return True


def _steps(problem: Problem, cut: BinaryCut) -> list[Step]:
    from mapsolve.relaxation.spin_steps import pair_shifts

    return [pair_shifts(problem.model, cut.shifts()[:, :, None] * [0.0, 1.0]), LEAF]


def _as_checked(problem: Problem, bound: float, steps: list[Step]) -> float:
    """Shifts cannot say all that a flow does with zeros."""
    model = problem.model
    if not model.ranges.has_zeros:
        return bound
    from mapsolve.certificate.replay import Replay

    replay = Replay(model, all_live(model), problem.limits.memory)
    replay.apply(steps[0])
    return replay.bound
