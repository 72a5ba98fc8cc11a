"""Judging a certificate on the original model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mapsolve.certificate.claims import Judge
from mapsolve.certificate.layout import ProofError, demand
from mapsolve.certificate.replay import Replay
from mapsolve.model.certificate import VERSION, Certificate
from mapsolve.model.decomposition import Decomposition, for_certificates
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import Precision
from mapsolve.model.result import Status, finite_or_none
from mapsolve.support.arrays import Ints, Mask

_FIRST_WITH_KINDS = 3  # A version.


class Verdict(NamedTuple):
    """The value and the bound that were established. They are true whether or not the certificate is `valid`.

    It is valid if every step applies and it establishes all that it claims; otherwise `reason` says what failed.
    """

    valid: bool
    status: Status
    log_value: float
    upper_bound: float
    reason: str | None

    def __bool__(self) -> bool:
        return self.valid

    def to_dict(self) -> dict[str, Any]:
        figures = {"log_value": finite_or_none(self.log_value), "upper_bound": finite_or_none(self.upper_bound)}
        return self._asdict() | figures | {"status": self.status.value}


def check(
    model: FactorGraph, observed: Mapping[int, int], precision: Precision, certificate: Certificate, memory: MemoryLimit
) -> Verdict:
    """Judge a certificate whose claims are floats, and whose arrays are flat, of 64-bit numbers, and ours alone."""
    replay_type: Any = Replay
    if certificate.version < VERSION:
        from mapsolve.certificate.earlier import old_layout
        from mapsolve.certificate.earlier import replay as earlier

        if certificate.version < _FIRST_WITH_KINDS:
            model = old_layout.old_layout(model, memory) or model
        replay_type, flat = earlier.Replay, model.compact
        opening = flat if flat.kinds is None else Decomposition(flat, memory).model
    else:
        decomposition = for_certificates(model.compact, bool(observed), memory)
        opening = decomposition.model if decomposition else model.compact
    replay = replay_type(opening, _live_states(opening, observed), memory)
    judge, entries, reason, place = Judge(model, precision), [-math.inf], None, "the assignment"
    try:
        if certificate.states is not None:
            selected = _selected_entries(model.compact, observed, certificate.states)
            entries = selected if judge.is_solution(certificate.states) else entries
        for number, step in enumerate(certificate.steps, 1):
            place = f"step {number} ({step.kind})"
            demand(not replay.is_complete, "it comes after the last leaf")
            replay.apply(step)
        place = "the proof"
        demand(replay.is_complete, "a branch is missing")
    except (ProofError, IndexError, OverflowError) as error:  # The compiled loops raise the last two.
        reason = f"{place}: {error}"
    bound = judge.on_solutions(replay.bound)
    bound = judge.in_whole_steps(bound) if certificate.version == VERSION else bound
    reason = reason or judge.false_claim(certificate, entries, bound)
    return Verdict(reason is None, judge.status(entries, bound), math.fsum(entries), bound, reason)


def _live_states(model: FlatModel, observed: Mapping[int, int]) -> Mask:
    live = np.ones(model.state_start[-1], bool)
    for variable, state in observed.items():
        live[model.state_start[variable] : model.state_start[variable + 1]] = False
        live[model.state_start[variable] + state] = True
    return live


def _selected_entries(model: FlatModel, observed: Mapping[int, int], states: Ints) -> list[float]:
    demand(states.shape == model.sizes.shape, f"it has {len(states)} variables, and the model {len(model.sizes)}")
    demand(((states >= 0) & (states < model.sizes)).all(), "it has a state that the model lacks")
    demand(all(states[variable] == state for variable, state in observed.items()), "it contradicts the evidence")
    return [model.constant, *model.selected(states).tolist()]
