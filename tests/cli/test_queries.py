import json
import math
import shutil
from pathlib import Path

import pytest
from lectures import BURGLARY
from oracle import grid_case, hard_model

import mapsolve
from mapsolve.cli.main import _status
from mapsolve.cli.progress import describe
from mapsolve.support.interrupts import Interrupts

INSTANCES = Path(__file__).resolve().parents[2] / "instances"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line beside b.uai, in which both neighbours call, and the named b.cfn."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(INSTANCES / "burglary.uai", "b.uai")
    shutil.copy(INSTANCES / "burglary.uai.evid", "b.uai.evid")
    mapsolve.write(BURGLARY, "b.cfn")

    def command(line, status=0):
        assert _status(line.split(), Interrupts()) == status
        out, error = capsys.readouterr()
        return error if status == 2 else json.loads(out) if "--json" in line else out

    return command


def test_partition(run):
    answer = run("partition b.uai --json --event 0=1 --output b.PR")
    assert (answer["exact"], answer["evidence_file"]) == (True, "b.uai.evid")
    assert math.exp(answer["log_event_probability"]) == pytest.approx(0.284172, abs=1e-6)
    task, value = Path("b.PR").read_text().split()
    assert (task, float(value)) == ("PR", pytest.approx(answer["log_partition"] / math.log(10)))
    assert "P(event)     0.0521" in run("partition b.cfn --event john=yes")
    assert run("partition b.uai --json --soft 0=0,0")["log_partition"] is None


def test_bounds_are_not_called_exact(run):
    mapsolve.write(grid_case(0, 7, 7).model, "e.uai")
    exact, bounds = (run(f"partition e.uai --given 6=1 --json {more}") for more in ("", "--method wmb --work 500"))
    assert not bounds["exact"]
    assert bounds["lower_bound"] <= exact["log_partition"] <= bounds["upper_bound"]


@pytest.mark.parametrize("method", ["exact", "bp", "gibbs", "weighting --count 400000"])
def test_marginals(run, method):
    answer = run(f"marginals b.uai --json --method {method} --output b.MAR")
    assert answer["exact"] == (method in ("exact", "bp"))
    assert answer["marginals"][0][1] == pytest.approx(0.284172, abs=1e-6 if answer["exact"] else 0.06)
    assert Path("b.MAR").read_text().split()[:4] == ["MAR", "5", "2", str(answer["marginals"][0][0])]


def test_marginals_by_name_joint_and_max(run):
    assert (
        run("marginals b.cfn --variable burglary --soft burglary=1,999")
        == "exact        yes\nburglary     no=0.5  yes=0.5\n"
    )
    joint = run("marginals b.uai --variable 2 --variable 0 --joint --json")["joint"]
    assert joint[0][1] + joint[1][1] == pytest.approx(0.284172, abs=1e-6)
    assert run("marginals b.uai --max --json")["max_marginals"][3] == [
        None,
        pytest.approx(math.log(6.2811e-4), abs=1e-4),
    ]


@pytest.mark.parametrize("text", [b"2 2 0", b"\xef\xbb\xbf2\r\n2\t0\r\n\r\n"])
def test_marginal_map(run, text):
    Path("b.uai.query").write_bytes(text)
    answer = run("marginal-map b.uai --json --output b.MMAP")
    assert (answer["status"], answer["variables"], answer["states"]) == ("optimal", [2, 0], [1, 0])
    assert Path("b.MMAP").read_text() == "MMAP\n2 2 1 0 0\n"
    assert "b.uai.query" in run("marginal-map b.uai")
    assert "alarm=no" in run("marginal-map b.cfn --variable alarm")
    assert run("marginal-map b.uai --soft 0=0,0 --json", 1)["status"] == "infeasible"


def test_sample(run):
    header, *rows = run("sample b.cfn --count 5 --given john=yes").splitlines()
    assert (header, [row.split(",")[3] for row in rows]) == ("burglary,earthquake,alarm,john,mary", ["yes"] * 5)
    answer = run("sample b.uai --count 3 --method weighting --json --output s.csv")
    assert (len(answer["samples"]), answer["exact"]) == (3, False)
    assert Path("s.csv").read_text().startswith("0,1,2,3,4,log_weight\n")


def test_top(run):
    answer = run("solve b.uai --top 3 --json --output b.MAP")
    assert [solution["states"][:3] for solution in answer["solutions"]] == [[0, 0, 1], [1, 0, 1], [0, 0, 0]]
    assert (answer["status"], answer["states"]) == ("optimal", [0, 0, 1, 1, 1])
    assert Path("b.MAP").read_text() == "MPE\n5 0 0 1 1 1\n"
    assert "burglary=no earthquake=no alarm=no john=yes" in run("solve b.cfn --top 2").splitlines()[-1]
    shutil.copy(INSTANCES / "asia.uai", "a.uai")
    assert run("solve a.uai --given 2=1 --given 5=0 --top 2 --json", 1)["solutions"] == []


def test_info(run):
    answer = run("info b.uai --json")
    keys = "variables", "factors", "entries", "zeros", "observed", "components", "induced_width"
    assert [answer[key] for key in keys] == [5, 5, 20, 0, 2, 1, 2]
    text = run("info b.cfn --cliques --trace")
    assert "separator {alarm}" in text
    assert text.endswith("induced width: 2\n")


@pytest.mark.parametrize(
    ("line", "query", "message"),
    [
        ("marginal-map b.uai", None, "--query FILE"),
        ("marginal-map b.uai", "2 0", "b.uai.query, line 1"),
        ("marginal-map b.uai", "1 0 1", "the end of the file"),
        ("marginal-map b.uai", "1 9", "entry 1: there is no variable 9"),
        ("marginal-map b.uai", "2 1 1", "entry 2: variable 1 is listed twice"),
        ("marginal-map b.uai --output b.uai.query", "1 0", "this is an input file"),
        ("marginals b.uai --soft 0=0,0", None, "probability zero: 3 = 1, 4 = 1, soft evidence on 0"),
        ("marginals b.uai --soft 0=a", None, "expected NAME="),
        ("marginals b.uai --variable x", None, "no variable named 'x'"),
        ("marginals b.uai --joint", None, "needs --variable"),
        ("marginals b.uai --memory-limit 8", None, "--method bp"),
        ("partition b.uai --event 0", None, "--event '0'"),
        ("solve b.uai --top 2 --method ve", None, "does not go with --method"),
        ("solve b.uai --distance 2", None, "needs --top"),
    ],
)
def test_bad_input_gets_one_line(run, line, query, message):
    if query:
        Path("b.uai.query").write_text(query)
    error = run(line, 2)
    assert message in error
    assert error.count("\n") == 1


def test_solve_explains_its_answer_and_names_a_conflict(run):
    Path("c.wcnf").write_text("h -1 -2 0\n2 1 0\n3 2 0\n1 3 0\n")
    assert run("solve c.wcnf --explain").endswith("0=0\n1 factor loses 2 in all\n")
    assert run("solve c.wcnf --explain --json")["explanation"]["losses"][0]["states"] == {"0": "0"}
    line = "solve c.wcnf --given 0=1 --given 1=1 --given 2=0"
    assert run(line, 1).endswith("conflict     0=1 1=1\n")
    answer = run(f"{line} --json", 1)
    assert (answer["conflict"], answer["conflict_is_minimal"]) == ({"0": "1", "1": "1"}, True)
    assert "does not go with --top" in run("solve c.wcnf --explain --top 2", 2)


def test_verbose(run):
    statistics = run("solve b.uai --verbose --json")["statistics"]
    assert statistics["value_by"] in statistics["engines"]
    assert f"the value came from {statistics['value_by']}" in run("solve b.uai --verbose")
    assert "statistics" not in run("solve b.uai --json")


def test_a_solve_starts_from_its_own_output(run):
    mapsolve.write(hard_model(), "h.uai")
    first = run("solve h.uai --time-limit 0 --json --output h.MAP")
    best = mapsolve.solve(hard_model(), time_limit=0.2, threads=1).to_dict()
    Path("h.json").write_text(json.dumps(best))
    assert run("solve h.uai --gap 1e9 --json --start h.MAP")["states"] == first["states"]
    assert run("solve h.uai --gap 1e9 --json --start h.json --output h.MAP")["states"] == best["states"]
    assert run("solve h.uai --gap 1e9 --json --start h.MAP")["states"] == best["states"]
    assert "does not go with --top" in run("solve h.uai --start h.MAP --top 2", 2)
    assert "h.MAP: the assignment has 100 states, but the model has 5" in run("solve b.uai --start h.MAP", 2)


def test_solve_with_soft_evidence(run):
    plain, weighed = run("solve b.uai --json"), run("solve b.uai --json --soft 0=1,4")
    assert (plain["states"][0], weighed["states"][0]) == (0, 1)
    assert weighed["log_value"] == pytest.approx(mapsolve.read("b.uai").log_value(weighed["states"]) + math.log(4))
    assert run("solve b.uai --json --soft 0=1,4 --top 2")["solutions"][0]["states"] == weighed["states"]
    assert run("solve b.cfn --json --soft john=1,0 --given john=yes --given mary=no", 1)["conflict"] == {"john": "{}"}


def test_top_on_some_variables(run):
    solutions = run("solve b.cfn --json --top 3 --variable burglary")["solutions"]
    assert [solution["states"][0] for solution in solutions] == [0, 1]
    assert "--variable needs --top" in run("solve b.cfn --variable burglary", 2)


def test_progress_is_in_a_cost_files_own_terms():
    assert describe(mapsolve.Progress(1, -12345678901, 0.0), -1).startswith("objective [bold]12345678901[/]  bound 0 ")
    assert describe(mapsolve.Progress(1, -math.inf, -2.5), None) == "value [bold]none yet[/]  bound -2.5"
