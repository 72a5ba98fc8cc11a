"""What queries give when time or memory runs out."""

import itertools
import math

import numpy as np
import pytest
from oracle import grid_case, hard_model

import mapsolve
from mapsolve import generate
from mapsolve.elimination.buckets import Elimination, StoppedError
from mapsolve.kernels.base import Stop
from mapsolve.model.limits import MemoryLimit
from mapsolve.relaxation.dual import Dual
from mapsolve.relaxation.program import Program
from mapsolve.structure.copies import split
from mapsolve.structure.orders import Plan, best_plan

WIDE = grid_case(0, 60, 60).model


def raised_stop():
    stop = Stop()
    stop.raised = True
    return stop


@pytest.mark.parametrize("distance", [1, 3])
def test_a_ranking_without_time_starts_with_a_greedy_answer(distance):
    ranking, greedy = mapsolve.top(WIDE, 3, distance=distance, time_limit=0), mapsolve.solve(WIDE, time_limit=0)
    assert (ranking.stopped_by, ranking[0].status) == ("time_limit", "feasible")
    assert ranking[0].log_value > WIDE.log_value(np.zeros(3600, int)) + 1000
    assert ranking.upper_bound >= greedy.log_value


def test_marginal_map_without_time_gives_states_between_valid_bounds():
    model, query = grid_case(0, 6, 400).model, range(0, 2400, 2)
    result = mapsolve.marginal_map(model, query, time_limit=0)
    assert (result.status, result.stopped_by) == ("feasible", "time_limit")
    assert 1000 < result.log_value <= mapsolve.log_partition(model, result.assignment) <= result.upper_bound


def test_a_row_without_time_gets_an_answer():
    assert mapsolve.solve_many(hard_model(), [{0: 1}], time_limit=0)[0].states[0] == 1


@pytest.mark.parametrize(
    "query",
    [
        mapsolve.marginals,
        mapsolve.JunctionTree,
        mapsolve.log_partition_bounds,
        lambda model, **limit: mapsolve.marginal_map(model, [0], **limit),
    ],
)
def test_the_search_for_an_order_is_priced(query):
    with pytest.raises(mapsolve.LimitError, match="finding an elimination order"):
        query(generate.grid(rows=250), memory_limit="10M")


def test_work_that_outgrows_the_limit_is_stopped(monkeypatch):
    monkeypatch.setattr(MemoryLimit, "watch", lambda self: lambda: True)
    with pytest.raises(mapsolve.LimitError, match="outgrew the memory limit"):
        mapsolve.sample(WIDE, 1, method="gibbs", burn_in=10**9)
    assert mapsolve.top(hard_model(), 2).stopped_by == "memory_limit"


def test_a_stopped_plan_cannot_be_run():
    plan = best_plan(WIDE.flat, np.zeros(3600, np.int64), stop=raised_stop())
    assert (plan.work, plan.kernel.planned) == (math.inf, False)
    with pytest.raises(StoppedError):
        Elimination(plan)


def test_pricing_gives_up_at_the_first_absurd_table():
    model = mapsolve.FactorGraph()
    model.add_factors(list(itertools.combinations(model.add_variables(150, 100), 2)), np.ones((100, 100)))
    plan = Plan(model.compact, np.arange(150))
    assert (plan.width, plan.kernel.planned, np.count_nonzero(plan.message_sizes)) == (149, False, 1)


def test_layouts_end_early_when_stopped():
    for build in Dual, Program:
        with pytest.raises(StoppedError):
            build(WIDE.flat, stop=raised_stop())
    copies, origin = split(WIDE.flat, np.arange(3600)[::-1].copy(), 3, raised_stop())
    assert (origin[copies.scope_vars] == WIDE.flat.scope_vars).all()
