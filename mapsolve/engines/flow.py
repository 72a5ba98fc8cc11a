"""Proving attractive binary pairwise models by one maximum flow."""

from mapsolve.kernels.flow.binary import BinaryCut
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
    cut = BinaryCut(model, problem.limits.stop)
    if not cut.orient():
        return False
    with problem.limits.statistics.running("flow"):
        states, _, bound = cut.solve(1)
        del cut  # Frees the network before the assignment is copied.
        problem.offer(states.reshape(-1))
        problem.tighten(bound)
    return True
