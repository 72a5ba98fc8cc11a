"""The MAP query, once or again and again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Progress, Result
from mapsolve.model.variables import Assignment
from mapsolve.queries.evidence import SoftEvidence, absorbed, separate
from mapsolve.queries.options import ModelSource, as_model, check_amount, make_limits
from mapsolve.queries.running import finish
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import as_list, check_callback, check_choice, check_flag, check_ordered
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mapsolve.queries.findings import Findings
    from mapsolve.strategy.again.relaxations import Relaxations

METHODS = ("auto", "ilp", "lp", "ve")
_GRACE_SECONDS = 0.25  # After a time limit, for engines to end their slices, so that a later call can go on.


def solve(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    method: str = "auto",
    time_limit: float | None = None,
    gap: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
    start: Assignment | Sequence[int] | Ints | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    certificate: bool = False,
    order: Iterable[Hashable] | None = None,
) -> Result:
    """Find the assignment of all variables with the greatest product of factors, given the evidence.

    A time limit (seconds), an absolute `gap` or Ctrl-C ends the search early, with the best assignment so far and a
    valid bound. `start` is an assignment to improve on, and `order` an elimination order for the method "ve".
    `on_progress` is called from this thread with each improvement, and stops the solve by returning True. With
    `certificate`, the result carries a proof for `verify`, and only bounds that it can prove count.
    """
    call = _Call(
        as_model(model),
        evidence,
        soft_evidence=soft_evidence,
        method=method,
        time_limit=time_limit,
        gap=gap,
        threads=threads,
        memory_limit=memory_limit,
        seed=seed,
        start=start,
        on_progress=on_progress,
        certificate=certificate,
        order=order,
    )
    return call.run()


class _Call:
    """One solve's checked arguments, and its `tracker`."""

    def __init__(
        self,
        model: FactorGraph,
        evidence: Assignment | None,
        *,
        soft_evidence: SoftEvidence | None = None,
        method: str = "auto",
        gap: float | None = None,
        start: Any = None,
        on_progress: Callable[[Progress], object] | None = None,
        certificate: bool = False,
        order: Iterable[Hashable] | None = None,
        **limits: Any,
    ) -> None:
        checked = make_limits(**limits)
        check_amount("gap", gap)
        check_choice("method", method, METHODS)
        check_callback("on_progress", on_progress)
        check_flag("certificate", certificate)
        if order is not None and method != "ve":
            raise InputError(f"an elimination order applies to the method 've', not {method!r}")
        if certificate and method != "auto":
            raise InputError(f"a certificate comes from the method 'auto', not {method!r}")
        if certificate and soft_evidence is not None:
            raise InputError("a certificate takes no soft evidence; add the likelihoods to the model as factors")
        self.method, self.on_progress, self.certified = method, on_progress, certificate
        model, self.observed = absorbed(model, evidence, soft_evidence)
        self.tracker = tracker = Tracker(model, self.observed, checked, gap)
        if isinstance(start, Mapping):
            start = {**start, **model.variables.named(self.observed)}
        if start is not None:
            with checked.statistics.running("start"):
                tracker.offer(tracker.conditioning.project(model.encode(start)))
        self.order = None if order is None else _free_order(tracker, order)

    def run(self) -> Result:
        if self.certified:
            from mapsolve.strategy.certified import solve_with_certificate

            return solve_with_certificate(self.tracker, self.observed, self.on_progress)
        if self.method == "lp":
            from mapsolve.queries.relax import solve_relaxed

            return solve_relaxed(self.tracker, self.on_progress)
        return finish(self.tracker, self.method, self.order, self.on_progress)


class Solver:
    """Solves a copy of a model again and again, each time from what is still valid. It takes the options of `solve`,
    which a call may override. Not for use by several threads at once."""

    def __init__(self, model: ModelSource, **options: Any) -> None:
        self._model, self._options = as_model(model).copy(), _known(options)
        self._paused: tuple[Any, Tracker] | None = None
        # Refuse bad options at once, but for two that depend on the evidence.
        _Call(self._model, None, **{name: own for name, own in options.items() if name not in ("start", "order")})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_paused": None}  # Engines do not pickle.

    def __repr__(self) -> str:
        return f"<Solver of {self._model!r}>"

    @property
    def model(self) -> FactorGraph:
        """A copy of the model with the edits so far."""
        return self._model.copy()

    @cached_property
    def _findings(self) -> Findings:
        from mapsolve.queries.findings import Findings

        return Findings()

    @cached_property
    def _relaxations(self) -> Relaxations:
        from mapsolve.strategy.again.relaxations import Relaxations

        return Relaxations()

    def solve(self, evidence: Assignment | None = None, **options: Any) -> Result:
        """After a time limit, a call with the same evidence goes on where the last one stopped."""
        options = self._options | _known(options)
        call = _Call(self._model, evidence, **options)
        if call.certified or call.method != "auto":  # These are to reach their claims by themselves.
            return call.run()
        _, logs = separate(self._model.variables, evidence, options.get("soft_evidence"))
        likelihoods = {variable: own.tolist() for variable, own in logs.items()}
        question = call.observed, likelihoods, call.tracker.limits.threads, call.tracker.limits.seed
        paused, self._paused = self._paused, None
        if paused and paused[0] == question:
            fresh, call.tracker = call.tracker, paused[1].resumed(call.tracker.limits)
            call.tracker.wanted_gap = fresh.wanted_gap
            if fresh.states is not None:
                call.tracker.offer(fresh.states)
        else:
            self._start_from_earlier(call.tracker, call.observed, logs)
        limits = call.tracker.limits
        limits.pause_at, limits.deadline = limits.deadline, limits.deadline + _GRACE_SECONDS
        result = call.run()
        self._findings.note(call.observed, logs, result.states, max(result.upper_bound, call.tracker.graph.floor))
        if not result.stopped_by:
            self._relaxations.note_proof(limits)
        self._paused = (question, call.tracker) if limits.unfinished else None
        return result

    def _start_from_earlier(self, tracker: Tracker, observed: Mapping[int, int], logs: Mapping[int, Floats]) -> None:
        with tracker.limits.statistics.running("earlier solves"):
            left_open = self._findings.tell(tracker, observed, logs)
        if self._relaxations.effort:  # The call goes on from the earlier ones, as it would after a pause.
            tracker.limits.unfinished = partial(self._relaxations.solve, tracker, observed, left_open)

    def set_table(self, index: int, table: ArrayLike, *, log: bool = False) -> None:
        """Replace the table of the factor `model.factors[index]`."""
        before = self._model.compact
        self._model.set_table(index, table, log=log)
        index = range(before.factor_count)[index]
        self._edited(before.scope(index), before.table(index), self._model.compact.table(index))

    def remove_factor(self, index: int) -> None:
        """Later factors move down by one."""
        model = self._model.to_factor_graph()
        model.remove_factor(index)
        before, self._model = self._model.compact, model
        index = range(before.factor_count)[index]
        self._edited(before.scope(index), None if before.factor_kinds[index] else before.table(index), 0.0)

    def _edited(self, scope: Ints, old: Any, new: Any) -> None:
        from mapsolve.queries.findings import gain_of

        self._paused = None
        self._relaxations.edits += 1
        self._findings.allow_for(scope, None if old is None else gain_of(old, new))


def _known(options: dict[str, Any]) -> dict[str, Any]:
    names = solve.__kwdefaults__ or {}
    for name in options.keys() - names:
        raise InputError(f"unknown option {name!r}; choose from {', '.join(names)}")
    return options


def _free_order(tracker: Tracker, order: Iterable[Hashable]) -> Ints:
    """The user's order, in terms of the variables that the evidence leaves free."""
    variables, free = tracker.graph.variables, tracker.conditioning.free_variables
    check_ordered("order", order)
    given = np.array([variables.index(name) for name in as_list("order", order)], np.int64)
    counts = np.bincount(given, minlength=len(variables))
    if (counts > 1).any():
        raise InputError(f"the order names variable {variables.name(int(counts.argmax()))!r} twice")
    if not counts[free].all():
        raise InputError(f"the order leaves out variable {variables.name(int(free[counts[free].argmin()]))!r}")
    return np.searchsorted(free, given[np.isin(given, free)])
