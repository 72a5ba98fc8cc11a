"""Starting the engines that only look for assignments."""

from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import presolve_work

_BYTES_PER_ENTRY = 100  # Of that dual and its trail.


def start_heuristics(scheduler: Scheduler, problem: Problem) -> Steps:
    from mapsolve.engines.local_search import LocalSearch
    from mapsolve.engines.neighbourhoods import search_neighbourhoods
    from mapsolve.engines.subproblems import search_subproblems

    tuning = problem.tuning
    seed, local = problem.limits.seed, LocalSearch(problem)
    heuristics = {"annealing": local.anneal(seed), "responses": local.respond(seed), "weighting": local.weigh(seed)}
    if problem.model.is_plain:
        heuristics["neighbourhoods"] = search_neighbourhoods(problem, seed)
    for engine, steps in heuristics.items():
        scheduler.add(steps, problem, *tuning.heuristic_share, engine=engine, heuristic=True)
    if problem.limits.memory.allows(_BYTES_PER_ENTRY * problem.model.entry_count):
        delay = tuning.subproblem_delay * presolve_work(problem)
        scheduler.add(
            search_subproblems(problem, seed),
            problem,
            *tuning.subproblem_share,
            delay,
            engine="subproblems",
            heuristic=True,
        )
    yield from ()
