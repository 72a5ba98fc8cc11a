import itertools
import math
import pickle

import numpy as np
import pytest
from oracle import grid_case, hard_model, random_case

import mapsolve
from mapsolve.jobs import cluster_solve
from mapsolve.jobs.part_solver import Helped, PartSolver, Report, Task
from mapsolve.jobs.pools import Failure
from mapsolve.queries.options import make_limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy import scheduler

HEURISTICS = frozenset({"heuristics", "elimination"})  # Without these, it is the parts that must find the optimum.


class Reluctant:
    """A pool of three in this process, which leaves parts with few dead states unfinished."""

    def __init__(self, model, depth, stopped_by="time_limit"):
        self.solver, self.depth, self.stopped_by, self.jobs = PartSolver(model, 1, None, 0), depth, stopped_by, []
        self.depth = min(depth, model.variable_count)

    def idle(self):
        return 3 - len(self.jobs)

    def width(self):
        return 3

    def addresses(self):
        return []

    def submit(self, key, task, worker):
        self.jobs.append((key, task))

    def collect(self):
        if not self.jobs:
            return None
        key, [task] = self.jobs.pop(0)
        if isinstance(task, Task) and len(task.dead) < self.depth and task.slices_before < 10:
            return key, [Report(None, math.inf, self.stopped_by)] if self.stopped_by else Failure("lost")
        return key, [self.solver(task)]


def search(case, *arguments):
    tracker = Tracker(case.model, case.evidence, make_limits())
    cluster_solve._Search(tracker, Reluctant(tracker.model, *arguments)).run()
    return tracker.result("auto")


@pytest.mark.parametrize("stopped_by", ["time_limit", "memory_limit"])
def test_parts_cover_every_assignment(stopped_by):
    for seed in range(30):
        case = random_case(seed, states=4)
        case.assert_solved(search(case, 2, stopped_by))


def test_a_failed_part_is_not_taken_for_empty():
    case = grid_case(0, 2, 2)
    with pytest.warns(UserWarning, match="lost"):
        result = search(case, 1, None)
    assert (result.status, result.stopped_by) == ("unknown", "worker_failure")
    assert result.upper_bound >= case.optimum()


def test_a_lost_cluster_leaves_the_best_answer_so_far():
    class Lost(Reluctant):
        def collect(self):
            raise mapsolve.MapsolveError("lost the Dask cluster")

    tracker = Tracker(grid_case(0, 2, 2).model, {}, make_limits())
    tracker.offer(np.zeros(4, np.int64))
    with pytest.warns(UserWarning, match="lost"):
        cluster_solve._Search(tracker, Lost(tracker.model, 0)).run()
    assert (tracker.result("auto").status, tracker.stopped_by) == ("feasible", "worker_failure")


def test_a_real_cluster_solves_and_keeps_a_time_limit(cluster):
    for seed in range(4):
        case = random_case(seed)
        case.assert_solved(mapsolve.solve_on_cluster(case.model, cluster.scheduler_address, case.evidence))
    hard = hard_model()
    result = mapsolve.solve_on_cluster(hard, cluster.scheduler_address, time_limit=2)
    assert (result.status, result.stopped_by) == ("feasible", "time_limit")
    assert result.upper_bound > result.log_value == hard.log_value(result.states)


class Forgetful(Reluctant):
    """Its slices end after a few steps of the engines, in any order, and now and then it loses its solvers."""

    def __init__(self, tracker, optimum, monkeypatch, seed):
        super().__init__(tracker.model, 0)
        monkeypatch.setattr("mapsolve.jobs.part_solver._LEADING", 0)
        monkeypatch.setattr(cluster_solve, "_SLICE_SECONDS", 1e-4)
        self.tracker, self.optimum, self.helped, self.rng = tracker, optimum, [], np.random.default_rng(seed)
        clock = itertools.count(1)
        monkeypatch.setattr(scheduler, "time", type("Clock", (), {"monotonic": lambda: 1e30 * (next(clock) % 4 == 0)}))

    def collect(self):
        assert self.tracker.bound + self.tracker.offset >= self.optimum - 1e-9
        if self.rng.random() < 0.01:
            self.solver = pickle.loads(pickle.dumps(self.solver))
        if self.rng.random() < 0.1:
            self.solver._helpers.clear()
        self.rng.shuffle(self.jobs)
        if (finished := super().collect()) and isinstance(outcome := finished[1][0], Helped):
            self.helped.append(outcome.leftover)
        return finished


def search_together(model, monkeypatch, seed, pool=Forgetful):
    expected, tracker = mapsolve.solve(model, threads=1), Tracker(model, {}, make_limits())
    with monkeypatch.context() as patch, tuned(switched_off=HEURISTICS | {"one-hot", "loose core"}, cheap_work=1):
        cluster_solve._Search(tracker, workers := pool(tracker, expected.log_value, patch, seed)).run()
    result = tracker.result("auto")
    assert (result.status, result.log_value) == ("optimal", pytest.approx(expected.log_value))
    return workers.helped


def dense_model(seed):
    """By the seed its values are whole, or it has two components."""
    rng, model = np.random.default_rng(seed), mapsolve.FactorGraph()
    for _ in range(1 + (seed % 3 == 0)):
        pairs = np.array(list(itertools.combinations(model.add_variables(19, 3), 2)))
        model.add_factors(pairs, rng.normal(0, 3, (len(pairs), 3, 3)).round(0 if seed % 2 else 9), log=True)
    model.add_factor([0], [1, 0, 1])
    model.add_factor([1, 2], np.eye(3)[::-1])
    return model


def test_open_nodes_that_change_hands_are_all_searched(monkeypatch):
    helped = [each for seed in range(9) for each in search_together(dense_model(seed), monkeypatch, seed)]
    assert sum(each is None for each in helped) > 3
    assert sum(each is not None and each.best is not None for each in helped) > 3


def test_the_nodes_of_a_helper_that_fails_go_back_to_the_owner(monkeypatch):
    class Failing(Forgetful):
        def collect(self):
            finished = super().collect()
            return (finished[0], Failure("died")) if finished and isinstance(finished[1][0], Helped) else finished

    assert search_together(dense_model(1), monkeypatch, 1, Failing)
