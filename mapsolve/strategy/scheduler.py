"""Sharing the processor between engines, by counted work and by the progress that each makes."""

from __future__ import annotations

import threading
from contextlib import suppress

from mapsolve.elimination.buckets import StoppedError
from mapsolve.runtime.problem import Limits, Problem, Steps

_TRIAL_WORK = 1e7  # What any engine may spend before it has to show progress.
_WORK_BEFORE_THREADS = 2e7  # Shorter solves would only wait for the interpreter's lock.
_MOST_THREADS = 16  # More would queue for that lock between their slices.
_PROGRESS = 0.97  # The share of the gap that may remain for an engine's work to count as fruitful.


class Task:
    """An engine at work on a problem. Its `share` fades, down to `least_share`, while it stops closing the gap."""

    def __init__(self, steps: Steps, problem: Problem, share: float, least_share: float, clock: float) -> None:
        self.steps, self.problem, self.share, self.least_share, self.clock = steps, problem, share, least_share, clock
        self.running = self.ended = False
        self._fruitful_work, self._fruitless_work, self._closed = _TRIAL_WORK, 0.0, 1.0

    def step(self) -> float:
        problem = self.problem
        problem.best_states()  # What others found is no credit to this task.
        margin = problem.margin
        work = next(self.steps, None)
        if work is None:
            self.ended = True
            return 0.0
        self._fruitless_work += work
        if 0 < margin != problem.margin:
            self._closed *= problem.margin / margin
        if self._closed < _PROGRESS:
            self._fruitful_work, self._fruitless_work, self._closed = self._fruitful_work + self._fruitless_work, 0, 1
        fading = (self._fruitful_work / (self._fruitful_work + self._fruitless_work)) ** 2
        self.clock += work / max(self.least_share, self.share * fading)
        return work


class Scheduler:
    """Always runs the waiting task whose clock is furthest behind; a clock advances by work over share."""

    def __init__(self, limits: Limits, threads: int = 1) -> None:
        self.limits, self.threads = limits, min(threads, _MOST_THREADS)
        self._tasks: list[Task] = []
        self._changed = threading.Condition()
        self._now = 0.0

    def add(self, steps: Steps, problem: Problem, share: float, least_share: float, delay: float = 0.0) -> Task:
        task = Task(steps, problem, share, least_share, self._now + delay)
        with self._changed:
            self._tasks.append(task)
            self._changed.notify()
        return task

    def _take(self) -> Task | None:
        with self._changed:
            while not self.limits.stop.raised:
                self._tasks = [task for task in self._tasks if task.running or not task.ended]
                waiting = [task for task in self._tasks if not task.running]
                if not self._tasks:
                    break
                if not waiting:
                    self._changed.wait()
                    continue
                task = min(waiting, key=lambda task: task.clock)
                task.ended = task.problem.finished
                if not task.ended:
                    # A spare thread runs tasks far ahead of their turn, and new tasks must not queue behind those.
                    task.running, self._now = True, max(self._now, min(each.clock for each in self._tasks))
                    return task
        return None

    def steps(self) -> Steps:
        while task := self._take():
            try:
                work = task.step()
            finally:
                with self._changed:
                    task.running = False
                    self._changed.notify_all()
            yield work

    def run(self) -> None:
        """Work until no task is left or the stop flag is raised, on all threads."""
        own_steps, done = self.steps(), 0.0
        while done < _WORK_BEFORE_THREADS or self.threads == 1:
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

        others = [threading.Thread(target=drain, args=[self.steps()], daemon=True) for _ in range(self.threads - 1)]
        for thread in others:
            thread.start()
        drain(own_steps)
        for thread in others:
            thread.join()
        if failures:
            raise failures[0]
