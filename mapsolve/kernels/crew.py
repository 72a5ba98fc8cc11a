"""Threads that share the short phases of one kernel, without the interpreter's lock."""

from __future__ import annotations

import cython
from cython import bint, cclass, cfunc, exceptval, nogil
from cython import longlong as i64
from cython.cimports.mapsolve.kernels.atomics import atomic_add, atomic_load, atomic_store, sched_yield
from cython.cimports.mapsolve.kernels.base import Kernel, Stop

LINE = cython.declare(i64, 16)  # Counters lie so many words apart, so that each has a cache line to itself.
SPINS = cython.declare(i64, 2000)  # About a microsecond, after which a thread that waits offers its core to others.


@cclass
class Crew(Kernel):
    """A phase calls `work_on` once for each seat's share. The leader has seat 0, and helpers may come at any time.

    A thread that has done its own share takes any that nobody has begun, so the leader never waits for one that is
    absent. Finer shares would end together, but moving their data between caches costs more than that saves.
    """

    def __init__(self, seats: i64, stop: Stop | None) -> None:
        Kernel.__init__(self, stop)
        self.seats, self.claims = seats, self.new_ints(LINE * (seats + 2))
        self.unfinished, self.dismissed = self.claims + LINE * seats, self.claims + LINE * (seats + 1)
        for seat in range(seats):
            self.claims[LINE * seat] = 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def work_on(self, share: i64) -> cython.void:
        """Subclasses do the work. It sees all that the leader wrote before the phase."""

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, share: i64) -> bint:
        """Work on the share unless another thread has claimed it."""
        if atomic_load(self.claims + LINE * share) or atomic_add(self.claims + LINE * share, 1):
            return False
        self.work_on(share)
        atomic_add(self.unfinished, -1)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def take_others(self, seat: i64) -> cython.void:
        for turn in range(1, self.seats):
            self.take((seat + turn) % self.seats)

    @cfunc
    @nogil
    @exceptval(check=False)
    def run_phase(self) -> cython.void:
        atomic_store(self.unfinished, self.seats - 1)
        for seat in range(1, self.seats):
            atomic_store(self.claims + LINE * seat, 0)
        self.work_on(0)
        self.take_others(0)
        idle: i64 = 0
        while atomic_load(self.unfinished):
            idle += 1
            if idle > SPINS:
                sched_yield()

    @cfunc
    @nogil
    @exceptval(check=False)
    def assist(self, seat: i64) -> cython.void:
        """Join every phase until the leader calls `dismiss`."""
        idle: i64 = 0
        while not atomic_load(self.dismissed) and not self.stopped():
            idle += 1
            if self.take(seat):
                self.take_others(seat)
                idle = 0
            elif idle > SPINS:
                sched_yield()

    @cfunc
    @nogil
    @exceptval(check=False)
    def dismiss(self) -> cython.void:
        atomic_store(self.dismissed, 1)
