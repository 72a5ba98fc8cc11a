"""What the Bayesian network formats share: nodes and their tables, which a file may give in any order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from mapsolve.formats.files import PathLike, padded, require_decoded, shown_name
from mapsolve.kernels.io.scanner import Scanner
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit, require_entries
from mapsolve.model.networks import BayesianNetwork
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import InputError, LimitError

_MOST_PARENTS = 62  # NumPy's arrays have up to 64 axes.
_BYTES_PER_ENTRY = 48  # A table, the model's copies of it, and the arrays that check its rows.


def log_probabilities(text: str, count: int) -> Floats:
    """The logs of exactly so many numbers between blanks."""
    scanner = Scanner(padded(text.encode()))
    logs: Floats = scanner.numbers(math.inf, (), False)
    if not scanner.at_end():
        raise InputError(f"expected a probability, 0 or more, found {scanner.word()[:40]!r}")
    if len(logs) != count:
        raise InputError(f"expected {count:,} probabilities, found {len(logs):,}")
    return logs


def unsupported(kind: str) -> InputError:
    return InputError(f"{kind} nodes are not supported, only discrete chance nodes")


class Causes(NamedTuple):
    """A noisy-MAX, whose child lists its strongest state first. A parent has a distribution per state."""

    effects: list[Floats]
    leak: Floats


class Nodes:
    """A network in the making. Readers add every node, then every table, each within `at`."""

    def __init__(self, path: PathLike) -> None:
        self.file = shown_name(path)
        self.model = BayesianNetwork()
        self.variables = self.model.variables
        self._tables: dict[str, tuple[Sequence[str], Floats | Causes, int | None]] = {}
        self._entry_count = 0
        self._memory = MemoryLimit()

    @contextmanager
    def at(self, node: str, line: int | None = None) -> Iterator[None]:
        """Put the place in front of errors."""
        try:
            yield
        except (InputError, LimitError) as error:
            raise type(error)(f"{self.file}{f', line {line}' if line else ''}, node {node!r}: {error}") from None

    def add(self, name: str, states: Sequence[str]) -> None:
        """States that are all blank, as Hugin and GeNIe allow, are named by their positions."""
        for each in name, *states:
            require_decoded(each)
        self.variables.add(name, states if any(states) else len(states))

    def sizes(self, child: str, parents: Sequence[str]) -> list[int]:
        sizes = [self.variables.size(index) for index in self.variables.distinct([*parents, child])]
        if child in self._tables:
            raise InputError("its table is given twice")
        return sizes

    def shape(self, child: str, parents: Sequence[str]) -> list[int]:
        """That of the child's table, which is refused here if it is too large."""
        shape = self.sizes(child, parents)
        if len(parents) > _MOST_PARENTS:
            raise LimitError(f"it has {len(parents)} parents, above the limit of {_MOST_PARENTS}")
        self._entry_count += math.prod(shape)
        require_entries(min(self._entry_count, 1e300))
        self._memory.require(_BYTES_PER_ENTRY * self._entry_count, "the tables", "give the node fewer parents")
        return shape

    def set_table(self, child: str, parents: Sequence[str], logs: Floats | Causes, line: int | None = None) -> None:
        self._tables[child] = parents, logs, line

    def network(self) -> BayesianNetwork:
        if not len(self.variables):
            raise InputError(f"{self.file}: the file has no nodes")
        for name in self.variables.names():
            if name not in self._tables:
                raise InputError(f"{self.file}, node {name!r}: it has no table")
        try:
            # With parents first, the network's own search for cycles ends at once.
            order = list(TopologicalSorter({child: table[0] for child, table in self._tables.items()}).static_order())
        except CycleError as error:
            raise InputError(f"{self.file}: the arcs form a cycle: {' -> '.join(map(repr, error.args[1]))}") from None
        with suppress(InputError):  # Node by node, a fault is found again, with its line.
            if network := self._all_at_once(order):
                return network
        for child in order:
            parents, logs, line = self._tables.pop(child)
            with self.at(child, line):
                if isinstance(logs, Causes):
                    self.model.add_noisy_max(child, parents, *logs, strongest_first=True)
                else:
                    self.model.add_cpt(child, parents, logs, log=True)
        return self.model

    def _all_at_once(self, order: list[str]) -> BayesianNetwork | None:
        """This spares the checks of each table by itself. None if there is a noisy-MAX node."""
        scopes, tables = [], []
        for child in order:
            parents, logs, _ = self._tables[child]
            if isinstance(logs, Causes):
                return None
            scopes.append([*map(self.variables.index, [*parents, child])])
            tables.append(logs)
        flat = FlatModel.of_tables(self.variables.sizes(), scopes, tables)
        return BayesianNetwork.from_factor_graph(self.model.with_flat(flat))
