"""Reading `--variable` and `--soft`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from mapsolve.cli import common
from mapsolve.formats.spelling import NameMatcher
from mapsolve.support.errors import InputError


def variables_named(job: common.Job, texts: Iterable[str], option: str) -> list[Hashable]:
    try:
        return list(map(NameMatcher(job.model.variables).variable, texts))
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def soft_evidence(job: common.Job, texts: Iterable[str]) -> dict[Hashable, list[float]]:
    likelihoods = {}
    for text in texts:
        name_text, _, numbers = text.rpartition("=")
        try:
            values = [float(number) for number in numbers.split(",")]
        except ValueError:
            raise InputError(f"--soft {text!r}: expected NAME= and numbers with commas between them") from None
        if (name := variables_named(job, [name_text], f"--soft {text!r}")[0]) in likelihoods:
            raise InputError(f"--soft: variable {name_text!r} is given twice")
        likelihoods[name] = values
    return likelihoods
