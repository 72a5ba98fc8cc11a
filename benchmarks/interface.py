"""Every public function, method and command at three sizes, to show how its time and memory grow.

The other scripts compare with peers. An argument is a regular expression that chooses rows. Needs the `test` extra.
"""

import contextlib
import dataclasses
import gc
import inspect
import logging
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import dimod
import numpy as np
from harness import command, measure, print_row, show_seconds

import mapsolve
from mapsolve import generate
from mapsolve.cli.main import group

SIZES = 12, 1_200, 12_000
BUDGET = 0.1
# Classes that hold no work of their own, what only the package calls, and what benchmarks/cluster.py times.
ELSEWHERE = """InputError LimitError MapsolveError OutputError Progress Status Result Marginals Samples
from_flat over with_ancestors parameters_of check_picture check_drawable wilson_interval solve_on_cluster
evaluate precision with_flat"""

# One job per line or between bars, in terms of `inputs`.
STATEMENTS = """
solve(grid) | solve(grid, method="ve") | solve(grid, method="lp") | solve(grid, method="ilp")
solve(grid, certificate=True) | solve(net, seen) | solve_many(net, [seen] * 10) | cross_check(grid) | top(grid, 10)
verify(grid, proof) | write_certificate(proof, "copy.cert") | read_certificate("grid.cert")
log_partition(net, seen) | marginals(net, seen).arrays | max_marginals(grid) | joint_marginal(grid, [0, n - 1])
probability(net, seen) | marginal_map(grid, [0, n - 1]) | sample(net, 100, seen).assignments | samples.marginals()
belief_propagation(grid, iterations=20) | log_partition_bounds(grid, search_seconds=0.01)
JunctionTree(net).cliques | tree.marginals(seen) | tree.log_partition(seen) | tree.solve(seen)
copy(result).assignment | result.to_dict() | result.summary(None) | grid.log_value(assignment) | grid.encode(assignment)
info(grid) | elimination_order(grid) | elimination_cliques(grid) | elimination_trace(grid, order) | induced_width(grid)
moral_graph(net) | triangulate(grid) | maximum_cardinality_search(grid) | markov_blanket(net, "v1")
separated(grid, [0], [n - 1], [1]) | d_separated(net, ["v0"], [last], ["v1"]) | prune(net, [last], ["v1"])
m = FactorGraph(); [m.add_variable(f"v{v}", 2) for v in range(n)]; [m.add_factor([f"v{v}"], [1, 2]) for v in range(n)]
m = FactorGraph(); m.add_factors(m.add_variables(n, 2)[:, None], [1, 2]); m.flat
m = BayesianNetwork(); m.add_variables(n, 2); [m.add_cpt(v, [], [0.5, 0.5]) for v in range(n)]; m.flat
[(net.parents(v), net.children(v), net.cpt(v)) for v in net.variables.names()] | net.ancestral_order()
[*map(net.states, net.variables)]
grid.factors | [grid.factor(v) for v in range(n)] | BayesianNetwork.from_factor_graph(net.to_factor_graph())
BayesianNetwork.from_networkx(net.to_networkx()) | MarkovRandomField.from_networkx(field.to_networkx())
to_pgmpy(short_net) | from_pgmpy(twin)
factor * Factor(["b", "c"], table[:, :9]) | factor.restrict({"a": 0}) | factor.sum_out("a")
factor.max_out("a") | factor.normalize() | list(factor.rows(None))
MarkovChain(transition).distribution(10**6) | chain.stationary() | chain.stationary_distributions() | coin.unroll(n)
write(grid, "copy.uai") | write(grid, "copy.wcsp") | write(net, "copy.cfn") | read("grid.uai") | read("grid.uai.gz")
read("grid.wcsp") | read("net.cfn") | read_evidence("half.evid", grid) | read_query("all.query", grid)
integer_program(grid).rows | integer_program(grid).columns | integer_program(grid).to_pulp()
program.write("copy.lp") | program.write("copy.mps") | program.decode(vertex) | program.indicator(0, 1)
relax(grid).marginals | relax(grid, "cycle").cycles | relax(grid, "clusters-3") | relax(grid, "junction-tree")
tightness(grid) | study("grid", {"rows": 3}, seeds=n // 12) | batch("tiny.uai", evidence="rows.csv")
generate.chain(n) | generate.tree(n) | generate.grid(n // 3, 3) | generate.potts(n // 3, 3) | generate.complete(side)
generate.random_graph(n) | generate.higher_order(n, n) | generate.parity(n, n // 2) | generate.bayesian_network(n)
generate.segmentation(table) | generate.denoising(table)
plots.save(plots.fractional_graph(grid, relaxation), "copy.png") | plots.convergence(history)
plots.tight_share(rows, "x") | plots.phase_diagram(rows, "x", "y") | plots.model_gaps(studied)
s = Solver(grid); s.solve(); s.set_table(0, [1, 2]); s.remove_factor(1); s.solve()
explain(grid, result) | conflict(equal, {0: 0, n // 2: 0, n - 1: 1})
from_qubo(bonds) | from_ising([1] * n, bonds) | from_dimod(bqm)
m = grid.copy(); [m.add_clause({v - 1: 0, v: 1}) for v in range(1, n)]; m.compact
grid.copy().add_count(range(n), 1, at_most=3) | grid.copy().add_linear({v: [0, v] for v in range(n)}, at_most=n)
grid.copy().add_all_different(range(n), ignore=0) | grid.copy().add_sparse_factor(range(n), [[0] * n], [2], default=1)
grid.copy().add_automaton(range(n), [(0, 0, 0), (0, 1, 1), (1, 0, 0)], start=0, accept=[0])
grid.copy().add_noisy_or(0, range(1, n), [0.5] * (n - 1))
grid.copy().add_noisy_max(0, range(1, n), [[[1, 0], [0.5, 0.5]]] * (n - 1))
"""
COMMANDS = """
solve grid.uai | solve grid.uai --top 10 | solve grid.uai --certificate copy.cert | verify grid.uai grid.cert
check grid.uai | info grid.uai | partition grid.uai | marginals grid.uai | marginal-map grid.uai --variable 0
sample grid.uai | tightness grid.uai | study grid rows=3 --seeds {twelfth} | batch tiny.uai --evidence rows.csv
generate chain variables={n} | convert grid.uai copy.cfn | convert grid.uai copy.mps
"""


def network(count):
    """Named variables, each a child of the two before it."""
    model, rng = mapsolve.BayesianNetwork(), np.random.default_rng(0)
    for child in range(count):
        parents = [f"v{parent}" for parent in range(max(0, child - 2), child)]
        model.add_variable(f"v{child}", ["no", "yes"])
        model.add_cpt(f"v{child}", parents, rng.dirichlet([1, 1], [2] * len(parents)))
    return model


def inputs(n):
    """Models of n variables, tables of about 10 n entries and n / 12 jobs. Files go to the current folder."""
    rng, side = np.random.default_rng(0), round((10 * n) ** 0.5)
    grid, net, short_net = generate.grid(n // 3, 3, coupling=0.5), network(n), network(n // 12 + 2)
    result, field = mapsolve.solve(grid, certificate=True), mapsolve.MarkovRandomField()
    field.add_factors(np.column_stack([field.add_variables(n, 2), np.roll(np.arange(n), 1)]), [[2, 1], [1, 2]])
    table, transition = rng.random((side, side)), rng.dirichlet(np.ones(side), side)
    for model, path in (grid, "grid.uai"), (grid, "grid.uai.gz"), (grid, "grid.wcsp"), (net, "net.cfn"):
        mapsolve.write(model, path)
    mapsolve.write(generate.grid(3), "tiny.uai")
    mapsolve.write_certificate(result.certificate, "grid.cert")
    Path("half.evid").write_text(f"{n // 2} " + " ".join(f"{variable} 1" for variable in range(n // 2)))
    Path("all.query").write_text(" ".join(map(str, [n, *range(n)])))
    Path("rows.csv").write_text("0,5\n" + "0,1\n" * (n // 12))
    program = mapsolve.integer_program(grid)
    bonds, equal = {(v - 1, v): rng.normal() for v in range(1, n)}, mapsolve.FactorGraph()
    equal.add_variables(n, 2)
    equal.add_factors(list(bonds), np.eye(2))
    return {name: getattr(mapsolve, name) for name in mapsolve.__all__} | {
        "n": n,
        "side": side,
        "grid": grid,
        "net": net,
        "short_net": short_net,
        "twin": mapsolve.to_pgmpy(short_net),
        "field": field,
        "bonds": bonds,
        "bqm": dimod.BinaryQuadraticModel.from_qubo(bonds),
        "equal": equal,
        "studied": mapsolve.study("grid", {"rows": 3}, seeds=1 + n // 1200),
        "last": f"v{n - 1}",
        "seen": {f"v{variable}": "yes" for variable in range(0, n, 10)},
        "order": mapsolve.elimination_order(grid),
        "result": result,
        "copy": dataclasses.replace,
        "assignment": result.assignment,
        "proof": result.certificate,
        "samples": mapsolve.sample(net, 100),
        "tree": mapsolve.JunctionTree(net),
        "table": table,
        "factor": mapsolve.Factor(["a", "b"], table),
        "transition": transition,
        "chain": mapsolve.MarkovChain(transition),
        "coin": mapsolve.MarkovChain([[0.9, 0.1], [0.2, 0.8]]),
        "program": program,
        "vertex": np.array([all(result.states[v] == s for v, s in each.states.items()) for each in program.columns]),
        "relaxation": mapsolve.relax(grid),
        "history": [mapsolve.Progress(step, step, 2 * n - step) for step in range(n)],
        "rows": [{"x": str(k % 4), "y": str(k % 3), "relaxation": "local", "tight": "true"} for k in range(n)],
    }


def jobs_in(text):
    return [job.strip() for job in re.split(r"[|\n]", text.strip())]


def untimed():
    """Public functions, classes, methods and commands that no job names."""
    names = set(mapsolve.__all__)
    for owner in (getattr(mapsolve, name) for name in mapsolve.__all__):
        home = getattr(owner, "__module__", owner.__name__)
        routines = inspect.getmembers(owner, inspect.isroutine)
        names |= {name for name, each in routines if name[0] != "_" and getattr(each, "__module__", None) == home}
    commands = set(group.list_commands(None)) - {job.split()[0] for job in jobs_in(COMMANDS)}
    return sorted(names - set(re.findall(r"\w+", STATEMENTS + ELSEWHERE)) | commands)


def report(label, job_at, folders):
    costs = []
    for size, folder in folders.items():
        with contextlib.chdir(folder):
            if size == SIZES[0]:
                job_at(size)()  # Imports are not part of a function's time.
            costs.append(measure(job_at(size), BUDGET))
    _, usual, large = costs
    times = [show_seconds(cost.seconds) for cost in costs]
    print_row(
        [f"`{label}`", *times, f"{large.seconds / usual.seconds:.1f}", *(f"{c.megabytes:.0f}" for c in costs[1:])]
    )


def main(root, chosen):
    folders, spaces = {size: tempfile.mkdtemp(dir=root) for size in SIZES}, {}
    for size, folder in folders.items():
        with contextlib.chdir(folder):
            spaces[size] = inputs(size)
    gc.freeze()  # Or a job's collections would visit the inputs of all the others.
    print_row(["Job", *(f"n = {size:,}" for size in SIZES), "Growth", *(f"MB, {size:,}" for size in SIZES[1:])])
    print_row(["---"] * 7)
    for text in filter(chosen.search, jobs_in(STATEMENTS)):
        code = compile(text, "job", "exec")
        report(text, lambda size, code=code: partial(exec, code, spaces[size]), folders)
    for text in filter(chosen.search, jobs_in(COMMANDS)):
        report(f"mapsolve {text}", lambda n, text=text: command(*text.format(n=n, twelfth=n // 12).split()), folders)


if __name__ == "__main__":
    if missing := untimed():
        sys.exit(f"add a job for {', '.join(missing)}")
    warnings.simplefilter("ignore")
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, re.compile(sys.argv[1] if sys.argv[1:] else ""))
