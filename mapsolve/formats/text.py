"""Arrays as text, without a Python step per factor."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import orjson
from numpy.typing import NDArray

from mapsolve.kernels.io.writing import json_as_lines
from mapsolve.model.flat import FlatModel
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of
from mapsolve.support.errors import InputError

_PIECE_ENTRIES = 1 << 15  # Few enough for the arrays and the text of a piece to stay in the processor's cache.


def lines(numbers: NDArray[np.number], ends: Ints | None = None) -> bytes:
    """The shortest text that keeps each number, in lines that end at these rising counts, or in one line.

    What is not finite comes out as `null`. orjson spells floats twenty times as fast as Python does.
    """
    text = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    return json_as_lines(text, np.empty(0, np.int64) if ends is None else ends)


def counted_lines(starts: Ints, items: Ints | Floats) -> bytes:
    """A line per run: its length, then its items."""
    return lines(np.insert(items, starts[:-1], np.diff(starts)), starts[1:] + np.arange(1, len(starts)))


def with_constant_as_factor(model: FlatModel) -> FlatModel:
    if not model.constant:
        return model
    scalar = FlatModel.of_tables(model.sizes, [[]], [np.array(model.constant)])
    return FlatModel.joined(model.sizes, [model.with_values(model.values, 0.0), scalar])


def pieces(model: FlatModel) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The factors in groups that keep their text small: their indices, their tables' starts, and the entries."""
    starts = starts_of(np.diff(model.table_start)[model.table_of])
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], _PIECE_ENTRIES))
    for first, last in pairwise(sorted({*cuts.tolist(), model.factor_count})):
        table_start, entries = gather_runs(model.table_start, model.table_of[first:last])
        yield np.arange(first, last), table_start, model.values[entries]


def names_as_text(variables: Variables) -> tuple[list[str], dict[int, list[str]], list[str]]:
    """The variables' names, the state names of those that have any, and a note if some were not text."""
    named = {index: variables.state_names(index) for index in range(len(variables))}
    states = {index: names for index, names in named.items() if not isinstance(names, range)}
    groups = [variables.names() if variables.are_named else [], *states.values()]
    texts = [[str(name) for name in group] for group in groups]
    for group in texts:
        if len(set(group)) < len(group):
            raise InputError(f"two names are both written as {Counter(group).most_common(1)[0][0]!r}")
    changed = any(not isinstance(name, str) for group in groups for name in group)
    return texts[0], dict(zip(states, texts[1:], strict=True)), ["names become text"] * changed
