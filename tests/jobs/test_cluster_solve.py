import math

import numpy as np
import pytest
from oracle import grid_case, hard_model, random_case

import mapsolve
from mapsolve.jobs import cluster_solve
from mapsolve.jobs.pools import Failure
from mapsolve.queries.options import make_limits
from mapsolve.runtime.tracker import Tracker


class Reluctant:
    """A pool of three in this process, which leaves parts with few restricted variables unfinished."""

    def __init__(self, model, depth, stopped_by="time_limit"):
        self.model, self.depth, self.stopped_by, self.jobs = model, depth, stopped_by, []

    def idle(self):
        return 3 - len(self.jobs)

    def submit(self, key, task):
        self.jobs.append((key, task))

    def collect(self):
        if not self.jobs:
            return None
        key, [task] = self.jobs.pop(0)
        if len(task.ranges) < min(self.depth, self.model.variable_count):
            return key, [(None, math.inf, self.stopped_by)] if self.stopped_by else Failure("lost")
        return key, [cluster_solve._solve_part(self.model, 1, None, task)]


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
