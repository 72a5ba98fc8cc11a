"""What `top`, `relax`, `lp`, `ve` and a certified solve say at a limit of time, memory, precision or the total."""

import math
from pathlib import Path

import numpy as np
import pytest
from oracle import grid_case, hard_model

import mapsolve

NOTHING_BELOW_LIMIT = Path(__file__).parents[1] / "cases" / "nothing-below-limit.wcsp"


@pytest.mark.parametrize("options", [{"method": "lp"}, {"certificate": True}])
def test_a_solve_without_time_gives_a_greedy_answer(options):
    model = grid_case(0, 60, 60).model
    result = mapsolve.solve(model, time_limit=0, **options)
    assert result.log_value > model.log_value(np.zeros(3600, int)) + 1000
    assert result.certificate is None or mapsolve.verify(model, result.certificate).valid


def test_a_stopped_ranking_beside_large_costs_keeps_its_answer():
    model = hard_model()
    model.add_factors([[0], [0]], [[0, -1e20, -1e20, -1e20], [-1e20, 0, 0, 0]], log=True)
    ranking = mapsolve.top(model, 2, time_limit=0)
    assert (ranking.stopped_by, ranking[0].status) == ("time_limit", "feasible")
    assert ranking[0].upper_bound >= ranking[0].log_value


def test_costs_that_no_double_holds_are_not_ranked_as_optimal(tmp_path):
    (path := tmp_path / "huge.wcsp").write_text(f"p 1 2 1 {2**62}\n2\n1 0 {2**60} 1\n0 {2**60 + 1}\n")
    assert mapsolve.top(path, 2).stopped_by == "precision"


def test_a_relaxation_has_no_point_beyond_the_limit():
    relaxation = mapsolve.relax(NOTHING_BELOW_LIMIT)
    assert (relaxation.bound, relaxation.marginals) == (-math.inf, None)


def test_elimination_prices_its_search_for_an_order():
    with pytest.raises(mapsolve.LimitError, match="finding an elimination order"):
        mapsolve.solve(mapsolve.generate.grid(rows=250), method="ve", memory_limit="10M")
