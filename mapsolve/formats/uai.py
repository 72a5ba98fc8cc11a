"""The UAI model format."""

from functools import partial

import numpy as np

from mapsolve.formats.conditionals import has_inexact_rows, is_bayesian, transposed_factor
from mapsolve.formats.files import PathLike, scan, shown_name
from mapsolve.formats.output import create
from mapsolve.kernels.io.scanner import LOG_OF_ZERO
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MOST_STATES
from mapsolve.support.arrays import starts_of
from mapsolve.support.errors import InputError


def read_uai(path: PathLike, *, log: bool) -> FactorGraph:
    with scan(path, c_comments=True) as scanner:
        if (kind := scanner.word().upper()) not in ("MARKOV", "BAYES"):
            raise scanner.unexpected("MARKOV or BAYES")
        sizes = scanner.sizes(scanner.count("the number of variables"), MOST_STATES)
        scope_start, scope_vars, lengths = scanner.scopes(scanner.count("the number of factors"), sizes)
        values = scanner.tables(lengths, log)
        if not scanner.at_end():
            raise scanner.unexpected("the end of the file after the last table")
        table_start = starts_of(lengths.astype(np.int64))
        flat = FlatModel(sizes, scope_start, scope_vars, np.arange(len(lengths)), table_start, values)
        model = FactorGraph.from_flat(flat)
    if kind == "BAYES" and (factor := transposed_factor(flat)) is not None:
        raise InputError(
            f"{shown_name(path)}, factor {factor}: its rows sum to one only if the first variable of a scope changes "
            "fastest, as pgmpy writes them, but in UAI the last one does; save the network as BIF, or change BAYES to "
            "MARKOV to use the tables as they stand"
        )
    return model


def write_uai(model: FactorGraph, path: PathLike, *, log: bool) -> list[str]:
    from mapsolve.formats.text import (
        as_probabilities,
        as_tables,
        counted_lines,
        lines,
        pieces,
        require_probabilities,
        with_constant_as_factor,
    )

    flat = with_constant_as_factor(as_tables(model.compact, path))
    if not log:
        require_probabilities(flat, path)
    bayes = not log and is_bayesian(flat)  # toulbar2 would take the logs of a BAYES file for probabilities.
    with create(path) as file:
        file.write(b"%b\n%d\n" % (b"BAYES" if bayes else b"MARKOV", flat.variable_count))
        file.write(lines(flat.sizes) + b"%d\n" % flat.factor_count)
        file.write(counted_lines(flat.scope_start, flat.scope_vars) + b"\n")
        for _, starts, values in pieces(flat):
            if log:
                file.write(counted_lines(starts, values).replace(b"null", LOG_OF_ZERO.encode()))
            else:
                file.write(as_probabilities(values, partial(counted_lines, starts)))
    note = "rows do not quite sum to one, so toulbar2 will change their last entries; it reads .LG as it stands"
    return [note] * (bayes and has_inexact_rows(flat))
