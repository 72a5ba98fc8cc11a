import itertools
import math
import pickle

import numpy as np
import pytest
from oracle import grid_case, hard_model, random_case

import mapsolve
from mapsolve import generate
from mapsolve.jobs import cluster_solve
from mapsolve.jobs.part_solver import PartSolver, Report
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

    def addresses(self):
        return []

    def submit(self, key, task, worker):
        self.jobs.append((key, task))

    def collect(self):
        if not self.jobs:
            return None
        key, [task] = self.jobs.pop(0)
        if len(task.dead) < self.depth and task.slices_before < 10:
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
    """Its slices end after a few steps of the engines, and now and then it loses its solvers."""

    def __init__(self, model, monkeypatch):
        super().__init__(model, 0)
        monkeypatch.setattr("mapsolve.jobs.part_solver._LEADING", 0)
        self.given_up, self.rng, clock = 0, np.random.default_rng(0), itertools.count(1)
        monkeypatch.setattr(scheduler, "time", type("Clock", (), {"monotonic": lambda: 1e30 * (next(clock) % 15 == 0)}))

    def collect(self):
        if self.rng.random() < 0.03:
            self.solver = pickle.loads(pickle.dumps(self.solver))
        if finished := super().collect():
            self.given_up += finished[1][0].given_up is not None
        return finished


def test_open_nodes_that_change_hands_are_all_searched(monkeypatch):
    given_up = 0
    for seed in range(8):
        model = generate.complete(19, states=3, kind="mixed", seed=seed)
        model.add_factor([0], [1, 0, 1])
        model.add_factor([1, 2], np.eye(3)[::-1])
        expected, tracker = mapsolve.solve(model, threads=1), Tracker(model, {}, make_limits())
        with (
            monkeypatch.context() as patch,
            tuned(switched_off=HEURISTICS, cheap_work=1, settled_search=1, least_shared_work=0),
        ):
            cluster_solve._Search(tracker, pool := Forgetful(tracker.model, patch)).run()
        result, given_up = tracker.result("auto"), given_up + pool.given_up
        assert (result.status, result.log_value) == ("optimal", pytest.approx(expected.log_value))
    assert given_up > 3
