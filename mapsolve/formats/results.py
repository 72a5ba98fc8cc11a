"""The UAI result format: the name of a task, then its answer on one line."""

import math
from collections.abc import Iterable, Sequence

from mapsolve.formats.files import PathLike
from mapsolve.formats.output import create_text
from mapsolve.support.arrays import Floats


def _write(path: PathLike, task: str, numbers: Iterable[float]) -> None:
    with create_text(path) as file:
        file.write(f"{task}\n{' '.join(map(str, numbers))}\n")


def write_map(path: PathLike, states: Sequence[int]) -> None:
    _write(path, "MPE", [len(states), *states])


def write_partition(path: PathLike, log_partition: float) -> None:
    """The format holds the logarithm to base 10."""
    _write(path, "PR", [log_partition / math.log(10)])


def write_marginals(path: PathLike, marginals: Sequence[Floats]) -> None:
    _write(path, "MAR", [len(marginals), *(number for row in marginals for number in (len(row), *map(float, row)))])


def write_marginal_map(path: PathLike, variables: Iterable[int], states: Iterable[int]) -> None:
    pairs = [int(number) for pair in zip(variables, states, strict=True) for number in pair]
    _write(path, "MMAP", [len(pairs) // 2, *pairs])
