"""The solver as a dimod sampler."""

from __future__ import annotations

from typing import Any

import numpy as np

from mapsolve.model.energies import from_dimod
from mapsolve.queries.solve import solve
from mapsolve.queries.top import top
from mapsolve.support.checks import check_count
from mapsolve.support.extras import import_extra

dimod = import_extra("dimod", "dimod", "DimodSampler")


class DimodSampler(dimod.Sampler):  # type: ignore[misc, name-defined]
    """Gives the `num_reads` distinct assignments of least energy, and in `info` whether that is proved."""

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "time_limit", "threads", "memory_limit", "seed")}

    @property
    def properties(self) -> dict[str, Any]:
        return {}

    def sample(self, bqm: Any, num_reads: int = 1, **options: Any) -> Any:
        """`options` are `time_limit`, `threads`, `memory_limit` and `seed`, as for `solve`."""
        check_count("num_reads", num_reads, 1)
        model, options = from_dimod(bqm), self.remove_unknown_kwargs(**options)
        answer = solve(model, **options) if num_reads == 1 else top(model, num_reads, **options)
        results = answer if isinstance(answer, list) else [answer]
        rows = [result.states for result in results if result.states is not None]
        values = np.array(sorted(bqm.vartype.value), np.int8)[
            np.array(rows, np.int64).reshape(len(rows), len(bqm.variables))
        ]
        info = {"status": answer.status.value, "stopped_by": answer.stopped_by, "energy_bound": -answer.upper_bound}
        return dimod.SampleSet.from_samples_bqm((values, list(bqm.variables)), bqm, info=info)
