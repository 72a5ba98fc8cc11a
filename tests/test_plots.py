from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import mapsolve
from mapsolve import generate, plots

ROWS = [
    {"relaxation": "local", "x": x, "y": y, "tight": tight}
    for x, y, tight in [(10, "a", False), (2, "a", True), (2, "b", False), (2, "b", ""), (10, "b", False)]
]


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_interval_matches_scipy(successes):
    expected = binomtest(successes, 20).proportion_ci(method="wilson")
    assert plots.wilson_interval(successes, 20) == pytest.approx(tuple(expected), abs=1e-7)


def test_shares_leave_out_open_questions():
    assert plots.tight_share(ROWS, "x").axes[0].lines[0].get_xydata().tolist() == [[2, 0.5], [10, 0]]
    assert plots.phase_diagram(ROWS, "x", "y").axes[0].images[0].get_array().tolist() == [[1, 0], [0, 0]]
    with pytest.raises(mapsolve.InputError, match="no column 'z'"):
        plots.tight_share(ROWS, "z")


def test_convergence_ends_at_the_optimum():
    history = []
    result = mapsolve.solve(generate.grid(4), on_progress=history.append)
    assert [line.get_ydata()[-1] for line in plots.convergence(history).axes[0].lines] == pytest.approx(
        [result.log_value] * 2
    )


def test_graph_marks_the_fractional_variables():
    model = generate.grid(7, coupling=1.5)
    model.add_variable("alone", 2)
    relaxation = mapsolve.relax(model)
    _, integral, _, fractional = plots.fractional_graph(model, relaxation).axes[0].collections
    assert len(fractional.get_offsets()) == len(relaxation.fractional) > 0
    assert len(np.unique(np.vstack([integral.get_offsets(), fractional.get_offsets()]).round(3), axis=0)) == 50


def test_gaps_show_tight_exact_open_and_infinite_ones():
    cases = [
        ("a", "1e-12", "True", "optimal", ""),
        ("b", "3.0", "False", "optimal", ""),
        ("c", "40.0", "", "optimal", "time_limit"),
        ("d", "5.0", "False", "feasible", ""),
        ("e", "inf", "", "unknown", ""),
        ("skipped", "", "", "optimal", ""),
    ]
    names = "job", "gap", "tight", "status", "stopped_by"
    [axes] = plots.model_gaps([dict(zip(names, case, strict=True), relaxation="local") for case in cases]).axes
    tight, *_, infinite = ticks = sorted(axes.get_xticks())
    assert ticks[1:-1] == [1, 10, 100]
    assert [label.get_text() for label in axes.get_yticklabels()] == list("abcde")
    filled, hollow = axes.lines[-2:]
    assert filled.get_xydata().tolist() == [[tight, 0], [3, 1]]
    assert hollow.get_xydata().tolist() == [[40, 2], [5, 3], [infinite, 4]]
    assert hollow.get_markerfacecolor() == "white"


def test_gaps_of_a_released_study():
    figure = plots.model_gaps(Path(__file__).parent / "jobs" / "released" / "study-1-folder.csv")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [
        "burglary.uai",
        "more/two-variables.uai",
    ]
