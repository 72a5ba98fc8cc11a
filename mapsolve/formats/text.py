"""Arrays as text, without a Python step per factor."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise

import numpy as np
import orjson
from numpy.typing import NDArray

from mapsolve.formats.files import PathLike
from mapsolve.kernels.io.writing import json_as_lines
from mapsolve.model.flat import SPARSE, FlatModel
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import MOST_ENTRIES, MemoryLimit
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints, gather_runs, starts_of
from mapsolve.support.errors import InputError, LimitError

_PIECE_ENTRIES = 1 << 15  # Few enough for the arrays and the text of a piece to stay in the processor's cache.
_LARGEST_EXPONENT = 1e15
_LARGEST_PLAIN_LOG = 660  # Entries further from 1 may not fit in a float.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


def lines(numbers: NDArray[np.number], ends: Ints | None = None) -> bytes:
    """The shortest text that keeps each number, in lines that end at these rising counts, or in one line.

    What is not finite comes out as `null`. orjson spells floats twenty times as fast as Python does.
    """
    text = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    return json_as_lines(text, np.empty(0, np.int64) if ends is None else ends)


def counted_lines(starts: Ints, items: Ints | Floats) -> bytes:
    """A line per run: its length, then its items."""
    return lines(np.insert(items, starts[:-1], np.diff(starts)), starts[1:] + np.arange(1, len(starts)))


def plain_cost(cost: float) -> str:
    """As .cfn has it: without an exponent."""
    return '"inf"' if math.isinf(cost) else f"{Decimal(str(cost + 0.0)):f}".removesuffix(".0")


def require_probabilities(model: FlatModel, path: PathLike) -> None:
    """Refuse log values that `as_probabilities` cannot spell."""
    if np.maximum(-model.ranges.least, model.ranges.greatest).max(initial=0) > _LARGEST_EXPONENT:
        raise InputError(f"{os.fspath(path)}: log values beyond {_LARGEST_EXPONENT:g} need the .LG format")


def as_probabilities(logs: Floats, spell: Callable[[Floats], bytes]) -> bytes:
    """What `spell` makes of the exponentials, even of those that no float holds."""
    is_extreme = (np.abs(logs) > _LARGEST_PLAIN_LOG) & (logs > -np.inf)
    if not is_extreme.any():
        return spell(_exponentials(logs))
    text = spell(_exponentials(np.where(is_extreme, np.nan, logs)))
    return text.replace(b"null", b"%re%d") % _mantissas_and_exponents(logs[is_extreme])


def _exponentials(logs: Floats) -> Floats:
    """An entry that was typed with up to 12 digits gets them back, without the noise of log and exp."""
    places = np.fmin(12 - logs / math.log(10), 22).clip(0).astype(np.int64)
    numbers, scale = np.exp(logs), _POWERS_OF_TEN[places]
    short = np.rint(numbers * scale) / scale
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.abs(np.log(short) - logs) <= 2.0**-52 * np.abs(logs), short, numbers)


def _mantissas_and_exponents(logs: Floats) -> tuple[float, ...]:
    exponents = np.floor(logs / math.log(10))
    return tuple(np.column_stack([np.exp(logs - exponents * math.log(10)), exponents]).ravel().tolist())


def with_constant_as_factor(model: FlatModel) -> FlatModel:
    if not model.constant:
        return model
    scalar = FlatModel.of_tables(model.sizes, [[]], [np.array(model.constant)])
    return FlatModel.joined(model.sizes, [model.with_values(model.values, 0.0), scalar])


def as_tables(model: FlatModel, path: PathLike) -> FlatModel:
    """Every factor as a plain table. That is refused before any work if the file could not be read again."""
    if not model.is_plain:
        entries = model.table_entries.sum()
        if entries > MOST_ENTRIES or not MemoryLimit().allows(8 * entries):
            cause = f"this format needs tables, which would hold {entries:.3g} entries"
            raise LimitError(f"{os.fspath(path)}: {cause}; .cfn keeps the structure of all but noisy-MAX factors")
    return model.written_out


def as_sparse(model: FlatModel, factor: int) -> Sparse:
    """A nogood or a sparse table, as the latter."""
    block, sizes = model.entries(factor), model.sizes[model.scope(factor)]
    if model.factor_kinds[factor] == SPARSE:
        return Sparse.of(block, sizes)
    states, value = Nogood.of(block, sizes)
    return Sparse(states[None], np.array([value]), 0.0)


def pieces(model: FlatModel) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The factors in groups that keep their text small: their indices, their tables' starts, and the entries."""
    starts = starts_of(np.diff(model.table_start)[model.table_of])
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], _PIECE_ENTRIES))
    for first, last in pairwise(sorted({*cuts.tolist(), model.factor_count})):
        table_start, entries = gather_runs(model.table_start, model.table_of[first:last])
        yield np.arange(first, last), table_start, model.values[entries]


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"two names are both written as {Counter(names).most_common(1)[0][0]!r}")


def names_as_text(variables: Variables) -> tuple[list[str], dict[int, list[str]], list[str]]:
    """The variables' names, the state names of those that have any, and a note if some were not text."""
    named = {index: variables.state_names(index) for index in range(len(variables))}
    states = {index: names for index, names in named.items() if not isinstance(names, range)}
    groups = [variables.names() if variables.are_named else [], *states.values()]
    texts = [[str(name) for name in group] for group in groups]
    for group in texts:
        require_distinct(group)
    changed = any(not isinstance(name, str) for group in groups for name in group)
    return texts[0], dict(zip(states, texts[1:], strict=True)), ["names become text"] * changed
