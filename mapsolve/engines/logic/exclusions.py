"""Finding sets of literals of which at most one can be true."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator

from mapsolve.engines.logic.sat import Sat

_PATIENCE = 5e6  # Work after the last find, at which probing ends.
_MOST_PAIRS = 500_000  # Of rivals, which take about 150 bytes each.
_PER_PAIR, _PER_COMPARISON = 150, 30  # Work.
_MOST_COMPARED = 30  # Candidates for a clique's next member.


class Exclusions:
    """Two literals are `rivals` if unit propagation derives the opposite of one from the other."""

    def __init__(self, sat: Sat) -> None:
        self.sat = sat
        self._probed: set[int] = set()
        self._rivals: dict[int, set[int]] = defaultdict(set)

    def probe(self, literals: list[int]) -> Generator[float, None, list[int]]:
        """Find the rivals among these, in place of those found before. Returns the literals that cannot be true."""
        sat, impossible, pairs = self.sat, [], 0
        yield from sat.load()
        self._rivals.clear()
        opposites, last = {-literal for literal in literals}, sat.work + _PATIENCE
        for literal in literals:
            if sat.work > last or pairs > _MOST_PAIRS:
                break
            if literal in self._probed:
                continue
            self._probed.add(literal)
            if (implied := sat.implied(literal)) is None:
                impossible.append(literal)
            for opposite in (found := opposites.intersection(implied or ()) - {literal, -literal}):
                self._rivals[literal].add(-opposite)
                self._rivals[-opposite].add(literal)
            sat.work += _PER_PAIR * len(found)
            pairs += len(found)
            if found or implied is None:
                last = sat.work + _PATIENCE
            yield from sat.pause()
        return impossible

    def cliques(self, is_free: Callable[[int], bool]) -> Iterator[list[int]]:
        """Greedy cliques of rivals, until the caller has used up so many literals that no two rivals are free."""
        rivals = self._rivals
        for seed in sorted(rivals, key=lambda literal: len(rivals[literal])):
            while is_free(seed) and (candidates := set(filter(is_free, rivals[seed]))):
                clique = [seed]
                while candidates:
                    compared = sorted(candidates)[:_MOST_COMPARED]
                    self.sat.work += _PER_COMPARISON * len(compared) * len(candidates)
                    clique.append(max(compared, key=lambda literal: len(rivals[literal] & candidates)))
                    candidates &= rivals[clique[-1]]
                yield clique
