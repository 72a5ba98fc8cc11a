"""Array types, and runs of items that lie end to end in one array."""

from typing import Any

import numpy as np

Ints = np.ndarray[Any, np.dtype[np.int64]]
Floats = np.ndarray[Any, np.dtype[np.float64]]
Mask = np.ndarray[Any, np.dtype[np.bool_]]


def starts_of(lengths: Ints) -> Ints:
    """Where each run begins when runs of these lengths lie end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def places_in_runs(lengths: Ints) -> Ints:
    """Each item's place in its own run: 0, 1, 0, 1, 2 for the lengths 2 and 3."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)


def gather_runs(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The starts of the chosen runs once laid end to end, and the old index of each of their items."""
    lengths = starts[chosen + 1] - starts[chosen]
    new_starts = starts_of(lengths)
    return new_starts, np.repeat(starts[chosen] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
