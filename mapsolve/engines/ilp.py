"""The integer program, solved by the CBC that PuLP bundles.

PuLP's own call can neither be stopped nor report a bound, and its objects take longer to build than CBC takes to
solve many models. So the program goes to CBC as MPS text through a pipe.
"""

from __future__ import annotations

import math
import re
import time
from typing import IO

import numpy as np
import pulp

from mapsolve.engines.child import check_status, run_child
from mapsolve.model.precision import ROUNDING
from mapsolve.relaxation.export import mps_text
from mapsolve.relaxation.program import Costs, Program, column_count
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Floats

_BYTES_PER_COLUMN = 3000  # Ours and CBC's together.
_LARGEST_COST = 1e10  # Larger costs would drown small ones in CBC's tolerances.
_GRACE_SECONDS = 0.12  # For an interrupted CBC to hand in its solution.
# What CBC's tolerances may hide, in its own units.
_SLACK = 2e-6
_BOUND = re.compile(rb"(?:Continuous objective value is|best possible|Lower bound:) +(-?\d[\d.e+-]*)")
_VERDICT = re.compile(rb"(Optimal|Infeasible|Integer infeasible|Stopped).* - objective value")
_COLUMN = re.compile(rb"[ *]*\d+ x(\d+) +(\S+)")


def solve_by_cbc(problem: Tracker, gap: float | None = None) -> None:
    if not problem.model.variable_count:
        problem.offer(np.empty(0, np.int64))
    needed = _BYTES_PER_COLUMN * column_count(problem.model)
    problem.limits.memory.require(needed, "the integer program", "use the method auto instead")
    program = Program(problem.model, problem.limits.memory, stop=problem.limits.stop)
    program.minimise(
        lambda costs: None if problem.finished else _Run(problem, program, costs).solve(gap or 0.0), _LARGEST_COST
    )


class _Run:
    def __init__(self, problem: Tracker, program: Program, costs: Costs) -> None:
        self.problem, self.program, self.costs = problem, program, costs
        self.verdict = b""
        self.values = np.zeros(len(costs.values))

    def solve(self, gap: float) -> Floats | None:
        """The optimal columns, or None if CBC was stopped or found that there are none."""
        limits = self.problem.limits
        # Without `increment 0`, CBC skips solutions that are only a little better.
        options = {"import": "stdin", "increment": 0, "ratioGap": 0, "allowableGap": 0.9 * gap * self.costs.scale}
        # Its reductions, and its feasibility pump after the first round, cost these programs more than they save.
        options |= {"presolve": "off", "preprocess": "off", "pumpTune": 1003}
        # CBC hands in its best solution only when it ends by itself, which takes a while. So its limit comes early.
        started = time.monotonic()
        seconds = min(1e9, max(0.0, limits.deadline - started))
        seconds -= min(1.0, seconds / 10)
        options |= {"timeMode": "elapsed", "seconds": seconds}
        words = [word for name, value in options.items() for word in (f"-{name}", str(value))]
        command = [pulp.PULP_CBC_CMD.pulp_cbc_path, *words, "-solve", "-solution", "stdout"]
        text = (piece.encode() for piece in mps_text(self.program, self.costs.values))
        status = run_child("CBC", command, text, self._read, limits.stop, _GRACE_SECONDS)
        late = self.verdict == b"Stopped" or time.monotonic() - started >= seconds
        # A CBC that was stopped can take its unfinished work for a proof.
        trusted = not (limits.stop.raised or late or status)
        # Without a solution CBC prints leftovers, which may be fractional or negative.
        if self.verdict and not status and (values := self.program.rounded(self.values)) is not None:
            self.problem.offer(self.program.likeliest(values))
            if trusted and self.verdict == b"Optimal":
                cost = math.fsum((self.costs.values * values)[values > 0].tolist())
                self._report(cost * (1 - ROUNDING / 4) - _SLACK - 0.9 * gap * self.costs.scale)
                return values
        elif trusted and self.verdict.lower().endswith(b"infeasible"):
            self.problem.tighten(-math.inf)
        if status or not late:
            check_status(status or int(not self.problem.solved), "CBC", limits.stop)
        elif not limits.stop.raised and limits.deadline < math.inf:
            self.problem.stop("time_limit")
        return None

    def _read(self, output: IO[bytes]) -> None:
        for line in output:
            if self.verdict:
                if column := _COLUMN.match(line):
                    self.values[int(column[1])] = float(column[2])
            elif verdict := _VERDICT.match(line):
                self.verdict = verdict[1]
            elif (bound := _BOUND.search(line)) and line.endswith(b"\n") and float(bound[1]) < 1e40:
                # The log rounds to six digits, or to three decimals.
                self._report(float(bound[1]) * (1 - 1e-5) - 1e-3)

    def _report(self, least_cost: float) -> None:
        self.problem.tighten(self.program.ceiling - least_cost / self.costs.scale)
