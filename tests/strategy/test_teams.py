import threading

import numpy as np
import pytest
from oracle import grid_case
from watched import Watched

import mapsolve
from mapsolve import generate
from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
from mapsolve.engines.tree import Tree
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.spins import spin_form
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.support.team import ALONE, Team


def team_of(seats, helpers):
    """Only the seats in `helpers` are ever taken."""

    def run(job):
        threads = [threading.Thread(target=job, args=[seat]) for seat in helpers]
        for thread in threads:
            thread.start()
        job(0)
        for thread in threads:
            thread.join()

    return Team(seats, run)


@pytest.mark.parametrize("team", [team_of(2, [1]), team_of(3, []), team_of(5, [2, 4])])
def test_the_iterates_do_not_depend_on_who_helps(team):
    rounds = CutRounds(CutProgram(spin_form(generate.grid(40, field=0.1, seed=1).flat)))
    for _ in range(3):
        rounds.advance()
    alone, together = rounds.program.copy(), rounds.program.copy()
    together.team = team
    alone.iterate(200)
    together.iterate(200)
    assert together.bound() < rounds.program.bound()
    np.testing.assert_allclose(together.multipliers, alone.multipliers, atol=1e-8)
    np.testing.assert_allclose(together.agreement, alone.agreement, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_cuts_in_a_team_keep_the_bound_valid_and_close_it(seed):
    watched = Watched(grid_case(seed, 30, 5, states=2, coupling=3))
    root = CutRounds(CutProgram(spin_form(watched.problem.model), team=team_of(2 + seed % 2, [1])))
    watched.run(cut_root(watched.problem, root))
    watched.assert_proves(branch_and_cut(Tree(watched.problem, watched.problem.bound), root))


def test_separating_keeps_each_cycle_once_with_its_multiplier():
    program = CutProgram(spin_form(generate.grid(12, field=0.1, seed=2).flat))

    def multipliers():
        cycles = map(frozenset, np.split(program.cycles.terms, program.cycles.start[1:-1]))
        return dict(zip(cycles, program.multipliers, strict=True))

    program.separate(0.01, 100)
    for _ in range(4):
        program.iterate(5)
        before = multipliers()
        program.separate(0.01, 100)
        after = multipliers()
        assert len(after) == len(program.multipliers) > 0
        assert all(after.get(cycle, 0) == multiplier for cycle, multiplier in before.items())
        assert all(sum(term & 1 for term in cycle) % 2 for cycle in after)


def test_a_large_spin_glass_has_the_same_optimum_on_any_number_of_threads():
    model = generate.grid(36, field=0.2, seed=3)
    with tuned(spins_per_thread=200, work_before_threads=0):
        results = [mapsolve.solve(model, threads=threads) for threads in (1, 2, 5)]
    assert {result.status for result in results} == {"optimal"}
    assert [result.log_value for result in results] == pytest.approx([results[0].log_value] * 3)


def run_in_a_team(job):
    with tuned(work_before_threads=0):
        problem = Watched(grid_case(0, 3, 3)).problem
    scheduler = Scheduler(problem, 2)

    def steps():
        scheduler.team(8).run(job)
        yield 1

    scheduler.add(steps(), problem, 1, 1).seats = 2
    scheduler.run()


def test_an_idle_thread_takes_a_seat():
    both, seats = threading.Barrier(2, timeout=30), []
    run_in_a_team(lambda seat: seats.append((seat, both.wait() >= 0)))
    assert sorted(seats) == [(0, True), (1, True)]


def test_a_helper_s_failure_ends_the_run():
    both = threading.Barrier(2, timeout=30)

    def job(seat):
        both.wait()
        if seat:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_in_a_team(job)


@pytest.mark.parametrize("team", [ALONE, team_of(3, [1, 2])])
def test_results_keep_the_order_of_their_items(team):
    assert team.map(lambda _, item: 2 * item, range(50)) == list(range(0, 100, 2))
