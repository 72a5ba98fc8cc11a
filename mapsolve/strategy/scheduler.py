"""Sharing the processor between engines, by counted work and by the progress that each makes."""

from __future__ import annotations

import math
import os
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from mapsolve.elimination.buckets import StoppedError
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.support.team import ALONE, Job, Team


class Task:
    """An engine at work on a problem. Its `share` fades, down to `least_share`, while its work bears no fruit.

    A heuristic is there to find assignments, and any better one is fruit. A prover must close part of the gap.
    """

    def __init__(self, engine: str, steps: Steps, problem: Problem, share: float, least_share: float) -> None:
        self.engine, self.steps, self.problem, self.share, self.least_share = engine, steps, problem, share, least_share
        self.heuristic = self.running = self.ended = False
        self.clock = self.starts_at = 0.0
        self.seats = 1  # Those of its `Team`, for which threads are kept free.
        self._reached = math.nan
        self._fruitful_work, self._fruitless_work, self._closed = problem.tuning.trial_work, 0.0, 1.0

    def step(self, now: float) -> float:
        """`now` is the work that all tasks have done so far."""
        problem = self.problem
        with problem.limits.statistics.running(self.engine) as record:
            problem.best_states()  # What others found is no credit to this task.
            margin = problem.margin
            value = problem.value
            work = next(self.steps, None)
        if work is None or isinstance(work, Pause):
            self.ended, self.starts_at = self.ended or work is None, now + (work or 0)
            return 0.0
        record.work += work
        self._fruitless_work += work
        if 0 < margin != problem.margin:
            self._closed *= problem.margin / margin
        if problem.value > value if self.heuristic else self._closed < problem.tuning.progress:
            self._fruitful_work, self._fruitless_work, self._closed = self._fruitful_work + self._fruitless_work, 0, 1
        fading = (self._fruitful_work / (self._fruitful_work + self._fruitless_work)) ** 2
        # Late gains are rare, and whoever made the last one is the likeliest to make the next.
        self._reached = problem.value if problem.value > value else self._reached
        favour = problem.tuning.leader_favour if self.heuristic and self._reached == problem.value else 1
        self.clock += work / max(favour * self.least_share, self.share * fading)
        return work


class Outlook:
    """What the course of a problem's value and bound says about where work should go."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.work = problem, 0.0
        self._value, self._improved_at = problem.value, 0.0
        self._bounds = [(0.0, math.inf)]

    def add(self, work: float) -> None:
        self.work += work
        if self.problem.value > self._value:
            self._value, self._improved_at = self.problem.value, self.work
        if self.work > 1.1 * self._bounds[-1][0]:
            self._bounds.append((self.work, self.problem.bound))
            while self._bounds[1][0] < self.work / 4:
                del self._bounds[0]

    @property
    def heuristics_part(self) -> float:
        tuning = self.problem.tuning
        fall, margin = self._bounds[0][1] - self.problem.bound, self.problem.margin
        doublings = 2 * margin / fall if fall > 0 and margin < math.inf else math.inf
        distance = (doublings - tuning.near_doublings) / (tuning.far_doublings - tuning.near_doublings)
        hopeless = min(1.0, max(0.0, distance)) * self.work / (self.work + tuning.patience)
        hopeless *= min(1.0, tuning.stale_value * (self._improved_at + tuning.patience) / (self.work + 1))
        recency = min(1.0, (self._improved_at + tuning.trial_work) / (self.work + 1))
        fresh = 1.0 if self._value == -math.inf else recency**2
        fresh *= min(1.0, max(tuning.nearly_proved, doublings / tuning.near_doublings))
        return tuning.least_part + max(tuning.fresh_part * fresh, tuning.hopeless_part * hopeless)


@dataclass(eq=False)
class _Call:
    """A running task's call for help with a job."""

    job: Job
    free_seats: list[int]
    helpers: int = 0
    failure: BaseException | None = None


class Scheduler:
    """Heuristics and provers each get their part of the work. Within either, the waiting task whose clock is furthest
    behind goes next; a clock advances by work over share."""

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        self.limits, self.threads = problem.limits, min(threads, problem.tuning.most_threads)
        self._outlook = Outlook(problem)
        self._tasks: list[Task] = []
        self._changed = threading.Condition()
        self._now = {False: 0.0, True: 0.0}
        self._owed = 0.0  # To the heuristics.
        self._held = ExitStack()
        self._calls: list[_Call] = []

    def add(
        self,
        steps: Steps,
        problem: Problem,
        share: float,
        least_share: float,
        delay: float = 0.0,
        *,
        engine: str = "",
        heuristic: bool = False,
    ) -> Task:
        """The task starts once the others have done `delay` more work, or have ended."""
        task = Task(engine or steps.__name__, steps, problem, share, least_share)  # type: ignore[attr-defined]
        task.heuristic, task.ended = heuristic, not self.limits.tuning.allows(task.engine)
        task.starts_at = self._outlook.work + delay
        with self._changed:
            self._tasks.append(task)
            self._changed.notify()
        return task

    @property
    def work(self) -> float:
        """That of all tasks so far."""
        return self._outlook.work

    def hold_back_blas(self) -> None:
        """For an engine that multiplies matrices: NumPy's own threads would take the cores from ours."""
        if self.threads > 1 and os.environ.get("OPENBLAS_NUM_THREADS") != "1":
            from threadpoolctl import threadpool_limits

            self._held.enter_context(threadpool_limits(1, "blas"))

    def team(self, most_seats: int) -> Team:
        """For a task whose jobs our other threads join, whenever no other task has its turn."""
        seats = min(most_seats, self.threads)
        return Team(seats, partial(self._run_together, seats)) if seats > 1 else ALONE

    def _run_together(self, seats: int, job: Job) -> None:
        with self._changed:
            self._calls.append(call := _Call(job, list(range(1, seats))))
            self._changed.notify_all()
        try:
            job(0)
        finally:
            with self._changed:
                self._calls.remove(call)
                self._changed.wait_for(lambda: not call.helpers)
        if call.failure:
            raise call.failure

    def _help_or_wait(self) -> None:
        """The lock is held, except during the job."""
        call = next((call for call in self._calls if call.free_seats), None)
        if call is None:
            self._changed.wait()
            return
        seat, call.helpers = call.free_seats.pop(), call.helpers + 1
        self._changed.release()
        try:
            call.job(seat)
        except BaseException as error:
            call.failure = error
        finally:
            self._changed.acquire()
            call.helpers -= 1
            self._changed.notify_all()

    def _may_start(self, task: Task) -> bool:
        """A thread that a team could use takes no task ahead of its turn."""
        running = [each for each in self._tasks if each.running]
        if task.seats > 1 or sum(each.seats for each in running) < self.threads:
            return True
        leader = min(each.clock for each in running if each.seats > 1)
        return task.starts_at <= self._outlook.work and (self._owed > 0 if task.heuristic else task.clock <= leader)

    def _next(self, waiting: list[Task]) -> Task:
        if not (due := [task for task in waiting if task.starts_at <= self._outlook.work]):
            due = [min(waiting, key=lambda task: task.starts_at)]
            if not any(task.running for task in self._tasks):
                self._outlook.work = due[0].starts_at
        if not any(task.heuristic == (self._owed > 0) and task.starts_at <= self._outlook.work for task in self._tasks):
            self._owed = 0.0  # Time that one side cannot use is not saved up for it.
        task = min(due, key=lambda task: (task.heuristic != (self._owed > 0), task.clock))
        # Nor does a task save up while it pauses. A spare thread runs tasks far ahead of their turn, and new tasks
        # must not queue behind those.
        task.clock = max(task.clock, self._now[task.heuristic])
        rivals = (each for each in self._tasks if each.heuristic == task.heuristic and (each.running or each in due))
        self._now[task.heuristic] = max(self._now[task.heuristic], min(each.clock for each in rivals))
        return task

    def _take(self) -> Task | None:
        with self._changed:
            while not self.limits.stop.raised:
                self._tasks = [task for task in self._tasks if task.running or not task.ended]
                if not self._tasks:
                    break
                waiting = [task for task in self._tasks if not task.running]
                if not waiting or not self._may_start(task := self._next(waiting)):
                    self._help_or_wait()
                    continue
                task.ended = task.problem.finished
                if not task.ended:
                    task.running = True
                    return task
        return None

    def steps(self, until: float = math.inf) -> Steps:
        while time.monotonic() < until and (task := self._take()):
            work = 0.0
            try:
                work = task.step(self._outlook.work)
            finally:
                with self._changed:
                    task.running = False
                    self._outlook.add(work)
                    self._owed += work * (self._outlook.heuristics_part - task.heuristic)
                    self._changed.notify_all()
            yield work

    def run(self) -> None:
        """Work until no task is left, the stop flag is raised or it is time to pause, on all threads."""
        with self._held:
            self._run_until(self.limits.pause_at)
        if self._tasks and not self.limits.stop.raised:
            self.limits.unfinished = self.run

    def _run_until(self, until: float) -> None:
        own_steps, done = self.steps(until), 0.0
        while done < self.limits.tuning.work_before_threads or self.threads == 1:
            if (work := next(own_steps, None)) is None:
                return
            done += work
        failures: list[BaseException] = []

        def drain(steps: Steps) -> None:
            try:
                with suppress(StoppedError):
                    for _ in steps:
                        pass
            except BaseException as error:
                failures.append(error)
                self.limits.stop.raised = True

        others = [
            threading.Thread(target=drain, args=[self.steps(until)], daemon=True) for _ in range(self.threads - 1)
        ]
        for thread in others:
            thread.start()
        drain(own_steps)
        for thread in others:
            thread.join()
        if failures:
            raise failures[0]
