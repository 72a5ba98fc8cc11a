"""How large a model may be, and how much memory a job may take."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from mapsolve.support.errors import InputError, LimitError

MOST_VARIABLES = 100_000_000
MOST_STATES = 10_000_000
MOST_ENTRIES = 1_000_000_000
LARGEST_LOG_VALUE = 1e100  # So that no sum of them overflows.
MOST_UNPACKED_BYTES = 1 << 30

_ALWAYS_AVAILABLE = 64 << 20
_UNITS = "KMGT"


def require_variables(count: int, states: int) -> None:
    if count > MOST_VARIABLES or states > MOST_ENTRIES:
        limits = f"the limits are {MOST_VARIABLES:,} and {MOST_ENTRIES:,}"
        raise LimitError(f"the model would have {count:,} variables with {states:.3g} states in all; {limits}")


def require_entries(count: float) -> None:
    """Refuse tables that a short file describes, before they are allocated."""
    if count > MOST_ENTRIES:
        raise LimitError(f"its tables would hold {count:.3g} entries, above the limit of {MOST_ENTRIES:,}")


def parse_bytes(amount: float | str) -> float:
    """A number of bytes, from a number or from text such as `4G` or `512 MB` (powers of 1024)."""
    if isinstance(amount, str):
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])I?)?B?\s*", amount.upper())):
            raise InputError(f"memory limit {amount!r} is not an amount such as 4G or 512M")
        amount = float(match[1]) * 1024 ** (1 + _UNITS.index(match[2]) if match[2] else 0)
    if not amount > 0:
        raise InputError(f"the memory limit must be above 0, not {amount}")
    return amount


def format_bytes(amount: float) -> str:
    if amount >= 1024**5:
        return f"{amount:.1e} bytes"
    power = max(1, (int(amount).bit_length() - 1) // 10)
    return f"{amount / 1024**power:.1f} {_UNITS[power - 1]}B"


def _available_bytes() -> float:
    """What the machine has free, or less where a container sets a limit."""
    import psutil

    available: float = psutil.virtual_memory().available
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as file:
        available = min(available, int(file.read()) - _resident_bytes())
    return available


def _resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss


class MemoryLimit:
    """The user's limit, or half of the available memory, which is looked up only once a job is large."""

    def __init__(self, amount: float | str | None = None) -> None:
        self._bytes = None if amount is None else parse_bytes(amount)

    @property
    def bytes(self) -> float:
        if self._bytes is None:
            self._bytes = _available_bytes() / 2
        return self._bytes

    def allows(self, needed: float) -> bool:
        return (self._bytes is None and needed <= _ALWAYS_AVAILABLE) or needed <= self.bytes

    def watch(self) -> Callable[[], bool]:
        """A check of whether the process has since outgrown the limit, which steps priced one by one can do together.

        Libraries and threads get an allowance on top. Under the default limit, short jobs are spared the cost.
        """
        begins = time.monotonic() + 1
        before = None if self._bytes is None else _resident_bytes()

        def exceeded() -> bool:
            nonlocal before
            if before is None and time.monotonic() > begins:
                before = _resident_bytes()
            return before is not None and self.bytes + _ALWAYS_AVAILABLE < _resident_bytes() - before

        return exceeded

    def require(self, needed: float, job: str, advice: str) -> None:
        if not self.allows(needed):
            limit = format_bytes(self.bytes)
            raise LimitError(f"{job} would need {format_bytes(needed)}, above the memory limit of {limit}; {advice}")
