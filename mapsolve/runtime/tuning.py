"""The numbers and switches that steer `auto`. They change how fast it is, and never what it claims."""

from __future__ import annotations

from typing import NamedTuple


class Tuning(NamedTuple):
    """Work is counted in units of about a nanosecond."""

    # The engines that must not run, by the names that statistics give them.
    switched_off: frozenset[str] = frozenset()

    def allows(self, engine: str) -> bool:
        return engine not in self.switched_off
