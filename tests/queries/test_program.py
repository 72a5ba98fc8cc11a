import itertools
import math

import highspy
import numpy as np
import pulp
import pytest
from oracle import random_case
from scipy.optimize import linprog
from watched import tangled_case

import mapsolve
from mapsolve import generate
from mapsolve.cli.main import run

CBC = pulp.COIN_CMD(path=pulp.PULP_CBC_CMD.pulp_cbc_path, msg=False, options=["increment 0"])


def programs(count):
    for case in map(random_case, range(count)):
        if case.optimum() > -np.inf:
            yield case, mapsolve.integer_program(case.model, case.evidence)


def literal_rows(program):
    """The lecture's rows, with the right-hand side as a last column: every pair of factors, every shared state."""
    scopes = {column.factor: set(column.states) for column in program.columns}
    rows = [[column.factor == factor for column in program.columns] + [1] for factor in scopes]
    for first, second in itertools.combinations(scopes, 2):
        shared = scopes[first] & scopes[second]
        keys = [tuple(column.states.get(variable) for variable in shared) for column in program.columns]
        signs = [(column.factor == first) - (column.factor == second) for column in program.columns]
        rows += [[sign * (key == state) for sign, key in zip(signs, keys, strict=True)] + [0] for state in set(keys)]
    return np.array(rows, float).reshape(-1, len(program.columns) + 1)


def test_polytope_equals_the_all_pairs_form():
    tangled = [mapsolve.integer_program(tangled_case(seed, 5, arity=4, density=1.5).model) for seed in range(20)]
    for program in [*dict(programs(60)).values(), *tangled]:
        ours, literal = np.column_stack([program.matrix.toarray(), program.rhs]), literal_rows(program)
        ranks = {
            np.linalg.matrix_rank(rows) if len(rows) else 0 for rows in (ours, literal, np.vstack([ours, literal]))
        }
        assert len(ranks) == 1


@pytest.mark.parametrize(
    "model", [generate.grid(3, states=3), generate.higher_order(7, 12, 4), generate.higher_order(5, 8, states=3)]
)
def test_no_row_is_redundant_without_zeros(model):
    matrix = mapsolve.integer_program(model).matrix.toarray()
    assert np.linalg.matrix_rank(matrix) == len(matrix)


def test_rows_and_columns_mean_what_they_say():
    for case, program in programs(60):
        for column, value in zip(program.columns, program.objective, strict=True):
            if column.factor < len(case.factors):
                scope, table = case.factors[column.factor]
                assert table[tuple({**column.states, **case.evidence}.get(v, 0) for v in scope)] == value > -np.inf
        for row, entries in zip(program.rows, program.matrix.toarray(), strict=True):
            signs = dict(zip(row.factors, [1, -1], strict=False))
            expected = [signs.get(c.factor, 0) * (row.states.items() <= c.states.items()) for c in program.columns]
            assert entries.tolist() == expected


def test_own_constraints_through_pulp():
    case = random_case(5, variables=9)
    case.evidence = {0: 0}
    program, joint = mapsolve.integer_program(case.model, case.evidence), case.joint()
    best = np.unravel_index(joint.argmax(), joint.shape)
    problem = program.to_pulp()
    problem += pulp.lpSum(itertools.starmap(program.indicator, enumerate(best))) <= len(best) - 1
    with pytest.raises(mapsolve.InputError, match="no solution"):
        program.decode(problem)
    problem.solve(CBC)
    second = np.sort(joint, axis=None)[-2]
    assert second > -np.inf
    assert case.model.log_value(program.decode(problem)) == pytest.approx(second)
    assert problem.objective.value() == pytest.approx(second)


def test_fractional_values_are_not_decoded():
    program = mapsolve.integer_program(generate.complete(3, kind="repulsive", field=0))
    with pytest.raises(mapsolve.InputError, match="fractional"):
        program.decode(linprog(-program.objective, A_eq=program.matrix, b_eq=program.rhs).x)


def optimum_of(path):
    """None if the program has no point."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0)
    highs.readModel(str(path))
    highs.run()
    return highs.getObjectiveValue() if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal else None


@pytest.mark.parametrize(("suffix", "sign"), [("lp", 1), ("mps", -1)])
def test_another_solver_reads_the_export(suffix, sign, tmp_path):
    model, path = generate.complete(6, coupling=3), tmp_path / f"program.{suffix}"
    mapsolve.integer_program(model, {0: 1}).write(path, integer=False)
    assert sign * optimum_of(path) == pytest.approx(mapsolve.relax(model, "local", {0: 1}).bound)
    mapsolve.write(model, tmp_path / "model.uai")
    with pytest.raises(SystemExit, match="0"):
        run(["convert", str(tmp_path / "model.uai"), str(path)])
    assert sign * optimum_of(path) == pytest.approx(mapsolve.solve(model).log_value)


@pytest.mark.parametrize("unit", [1, 0.01, math.pi])
@pytest.mark.parametrize("seed", range(4))
def test_an_export_keeps_the_limit_on_the_total(seed, unit, tmp_path):
    model = mapsolve.FactorGraph()
    model.add_variables(4, 3)
    costs = np.random.default_rng(seed).integers(1, 20, (4, 3, 3))
    model.add_factors([[0, 1], [1, 2], [2, 3], [0, 3]], np.round(-unit * costs, 15 if unit > 1 else 2), log=True)
    model.add_factor([0], [-unit] * 3, log=True)
    model.objective_sign, evidence = -1, {0: 1}
    best = max(model.log_value([1, *states]) for states in np.ndindex(3, 3, 3))
    for model.floor, expected in (best - unit, best), (best + unit / 10, None), (math.inf, None):
        program = mapsolve.integer_program(model, evidence)
        for suffix, sign in ("lp", 1), ("mps", -1):
            program.write(path := tmp_path / f"program.{suffix}")
            assert optimum_of(path) == (expected and pytest.approx(sign * expected))
        assert program.to_pulp().solve(CBC) == (pulp.LpStatusOptimal if expected else pulp.LpStatusInfeasible)


def test_a_total_at_the_limit_is_left_out_and_a_limit_that_cannot_bind_is_no_row(tmp_path):
    (source := tmp_path / "costs.wcsp").write_text("p 2 2 2 7\n2 2\n1 0 3 1\n1 5\n1 1 4 1\n1 6\n")
    mapsolve.integer_program(source).write(path := tmp_path / "program.lp")
    assert optimum_of(path) is None
    source.write_text(source.read_text().replace("2 7", "2 12"))
    assert mapsolve.integer_program(source).least_value is None


@pytest.mark.parametrize(("suffix", "sign"), [("lp", 1), ("mps", -1)])
def test_an_export_keeps_the_penalty_that_evidence_has_settled(suffix, sign, tmp_path):
    model = mapsolve.FactorGraph()
    model.add_all_different(model.add_variables(12, 12), penalty=5)
    mapsolve.integer_program(model, {0: 0, 1: 0}).write(path := tmp_path / f"program.{suffix}")
    assert sign * optimum_of(path) == pytest.approx(-5)


def test_soft_evidence_joins_the_objective():
    model = mapsolve.generate.chain(3)
    plain, weighed = (mapsolve.integer_program(model, soft_evidence=soft) for soft in (None, {0: [1, 9]}))
    assert weighed.objective.sum() == pytest.approx(plain.objective.sum() + np.log(9))
