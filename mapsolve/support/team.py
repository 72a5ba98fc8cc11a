"""Work that idle threads may join."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Result = TypeVar("Result")
Job = Callable[[int], None]


class Team(NamedTuple):
    """`run(job)` calls `job(0)`, while other threads may call it with one of the other `seats`, and waits for them.

    None of them need come, so the job must be done once all calls that were made have returned.
    """

    seats: int
    run: Callable[[Job], None]

    def map(self, work: Callable[[int, T], Result], items: Sequence[T]) -> list[Result]:
        """`work(seat, item)` for each item, on whichever thread is free."""
        results: dict[int, Result] = {}
        waiting = iter(range(len(items)))

        def job(seat: int) -> None:
            for index in waiting:
                results[index] = work(seat, items[index])

        self.run(job)
        return [results[index] for index in range(len(items))]

    def gather(self, *calls: Callable[[], Any]) -> list[Any]:
        return self.map(lambda _, call: call(), calls)


ALONE = Team(1, lambda job: job(0))
