"""Checking a certificate against a model."""

from __future__ import annotations

import math
import os
from functools import partial

from mapsolve.certificate.checker import Verdict, check
from mapsolve.formats.certificates import plain_copy, read_certificate
from mapsolve.formats.files import PathLike
from mapsolve.model.certificate import Certificate
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.evidence import absorbed
from mapsolve.queries.options import ModelSource, as_model, memory_of
from mapsolve.support.errors import InputError


def verify(
    model: ModelSource,
    certificate: Certificate | PathLike,
    evidence: Assignment | None = None,
    *,
    memory_limit: float | str | None = None,
) -> Verdict:
    """The value and the bound that a certificate, or a file with one, establishes for this model and evidence."""
    (model, observed), memory = absorbed(as_model(model), evidence), memory_of(memory_limit)
    judged = partial(check, model, observed, model.precision(condition(model.compact, observed).model), memory=memory)
    if isinstance(certificate, str | os.PathLike):
        return judged(read_certificate(certificate))
    if not isinstance(certificate, Certificate):
        found = type(certificate).__name__
        raise InputError(f"expected a path, or the `certificate` of solve(..., certificate=True), not a {found}")
    try:
        certificate = plain_copy(certificate)
    except InputError as error:
        nothing = Certificate(-math.inf, math.inf, None, ())
        return judged(nothing)._replace(valid=False, reason=str(error))
    return judged(certificate)
