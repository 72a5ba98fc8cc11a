"""Image models through the Python API, beside gco and PyMaxflow, and how time and memory grow with their size.

Arguments name the tables to make; without any, it makes all.
"""

import multiprocessing
import resource
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import maxflow
import numpy as np
from harness import compare, measure, print_header, print_row, show_seconds

import mapsolve
from mapsolve.kernels.base import Stop
from mapsolve.relaxation.labelling import LabelDual
from mapsolve.structure.labelling import as_labelling

REFEREE = Path(__file__).resolve().parents[2] / "shared" / "referee"


def noisy_scores(rows, columns, labels, noise):
    """Log likelihoods of each label at each pixel, for smooth blobs seen through Gaussian noise."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[:rows, :columns]
    height = (np.sin(x / 23) * np.cos(y / 31) + np.sin((x + y) / 53) + 2) / 4
    seen = np.floor(height * labels) + rng.normal(0, noise, (rows, columns))
    return -((seen[..., None] - np.arange(labels)) ** 2) / (2 * noise**2)


def prove_image(scores, smoothness):
    rows, columns, labels = scores.shape
    model = mapsolve.FactorGraph()
    pixels = model.add_variables(rows * columns, labels).reshape(rows, columns)
    model.add_factors(pixels.reshape(-1, 1), scores.reshape(-1, labels), log=True)
    for first, second in (pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:]):
        model.add_factors(np.stack([first, second], -1).reshape(-1, 2), smoothness * (np.eye(labels) - 1), log=True)
    result = mapsolve.solve(model, threads=1)
    assert result.status == "optimal"
    return result.states


def cut_with_pymaxflow(scores, smoothness):
    count = scores[..., 0].size
    graph = maxflow.Graph[float](count, 2 * count)
    nodes = graph.add_grid_nodes(scores.shape[:2])
    graph.add_grid_edges(nodes, smoothness, structure=np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
    graph.add_grid_tedges(nodes, -scores[..., 1], -scores[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).ravel()


def prove_tree(edges, tables):
    model = mapsolve.FactorGraph()
    model.add_variables(len(edges) + 1, tables.shape[1])
    model.add_factors(edges, tables, log=True)
    assert mapsolve.solve(model, threads=1).status == "optimal"


def binary_images():
    # A virtual machine is slow to hand out memory for the first time, and the first large job would pay for all.
    measure(partial(prove_image, noisy_scores(1000, 1000, 2, 0.8), 1), budget=3)
    print_header()
    for side, noise, smoothness in (30, 0.8, 1), (300, 0.8, 1), (1000, 0.5, 1), (1000, 0.8, 1), (1000, 1.5, 2):
        arguments = noisy_scores(side, side, 2, noise), smoothness
        if side <= 300:
            assert (prove_image(*arguments) == cut_with_pymaxflow(*arguments)).all()
        name = f"{side}x{side}, noise {noise}, smoothness {smoothness}"
        compare(name, partial(prove_image, *arguments), "PyMaxflow", partial(cut_with_pymaxflow, *arguments))


def labelling_model(scores, pairs, table, weights):
    model = mapsolve.FactorGraph()
    nodes = model.add_variables(*scores.shape)
    model.add_factors(nodes[:, None], scores, log=True)
    model.add_factors(pairs, table, log=True, weights=weights)
    return model


class Run:
    """A solve on one thread, whose clock starts before the model is built."""

    def __init__(self, build, time_limit):
        started, self.history = time.perf_counter(), []
        model = build()
        self.building = time.perf_counter() - started
        result = mapsolve.solve(model, threads=1, time_limit=time_limit, on_progress=self.history.append)
        self.cost = -result.log_value
        outcome = "proved" if result.status == "optimal" else f"{result.gap / self.cost:.3%} gap"
        self.end = f"{outcome}, {show_seconds(time.perf_counter() - started)}"

    def time_until(self, reached):
        seconds = next((progress.seconds for progress in self.history if reached(progress)), None)
        return "not reached" if seconds is None else show_seconds(self.building + seconds)

    def time_to_gap(self, share):
        return self.time_until(lambda progress: progress.gap <= -share * progress.log_value < np.inf)


def middlebury_energy(name, reweighted):
    """The energy, and its table of distances. Reweighting scales each edge by 0.5 to 1.5, in whole numbers."""
    sys.path.insert(0, str(REFEREE))
    from vision import ENERGIES

    energy = ENERGIES[name]()
    if reweighted:
        energy.weights = np.rint(energy.weights * np.random.default_rng(0).uniform(0.5, 1.5, len(energy.weights)))
    labels = np.arange(energy.data.shape[2])
    energy.data = energy.data.reshape(-1, len(labels))
    return energy, energy.distance(labels[:, None], labels)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def cut_with_gco(name, reweighted):
    """Expansion until it converges, or two sweeps of swaps where the table is not metric."""
    import gco

    energy, table = middlebury_energy(name, reweighted)
    arrays = (array.astype(np.int32, copy=False) for array in (energy.edges, energy.weights, energy.data, table))
    method = {"algorithm": "expansion", "n_iter": -1} if energy.power == 1 else {"algorithm": "swap", "n_iter": 2}
    started = time.perf_counter()
    labels = gco.cut_general_graph(*arrays, down_weight_factor=1, **method)
    seconds = time.perf_counter() - started
    return energy.of(labels), seconds, peak_megabytes()


def solve_middlebury(name, reweighted, time_limit):
    energy, table = middlebury_energy(name, reweighted)
    return Run(
        lambda: labelling_model(-energy.data, energy.edges, -table, energy.weights), time_limit
    ), peak_megabytes()


def in_new_process(job, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(job, arguments)


def middlebury(reweighted=False):
    """It comes first, since a child's peak memory starts from its parent's."""
    if not REFEREE.is_dir():
        print("The Middlebury energies are not beside the checkout.")
        return
    print_row(["Model", "gco's energy, time, MB", "Time to that energy", "To a 0.25% gap", "Energy", "End", "MB"])
    print_row(["---"] * 7)
    for name, time_limit in {"tsukuba": 20, "venus": 20, "teddy": 30, "penguin": 8, "house": 20}.items():
        run, megabytes = in_new_process(solve_middlebury, name, reweighted, time_limit)
        against = ["", ""]
        if name != "house":  # The one that gco does not solve.
            goal, seconds, theirs = in_new_process(cut_with_gco, name, reweighted)
            reached = run.time_until(lambda progress, goal=goal: -progress.log_value <= goal)
            against = [f"{goal:,}; {show_seconds(seconds)}; {theirs}", reached]
        print_row([name, *against, run.time_to_gap(0.0025), f"{run.cost:,.0f}", run.end, megabytes])


def reweighted_middlebury():
    middlebury(reweighted=True)


def threads():
    """Each model to its proof or to a gap of 0.25%, at the best of five runs. It needs two idle cores."""

    def timed_solve(model, gap, count):
        started, used = time.perf_counter(), time.process_time()
        mapsolve.solve(model, threads=count, gap=gap)
        return time.perf_counter() - started, time.process_time() - used

    if not REFEREE.is_dir():
        return
    print_row(["Model", "One thread", "Two threads", "Speed-up", "Serial share"])
    print_row(["---"] * 5)
    for name, gap in {"tsukuba": None, "venus": None, "teddy": 3345, "penguin": 38368, "house": None}.items():
        energy, table = middlebury_energy(name, False)
        model = labelling_model(-energy.data, energy.edges, -table, energy.weights)
        runs = [[timed_solve(model, gap, count) for count in (1, 2)] for _ in range(5)]
        (alone, _), (together, used) = map(min, zip(*runs, strict=True))
        serial = (2 * together - used) / used  # The time in which only one thread worked, over all work.
        print_row([name, show_seconds(alone), show_seconds(together), f"{alone / together:.2f}", f"{serial:.0%}"])


def neighbours(points, reach):
    from scipy.spatial import KDTree

    return KDTree(points).query_pairs(reach, output_type="ndarray")


def lattice(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


def potts_model(points, pairs, labels=16):
    """Blobs under noise of two labels, with a real weight for each pair; those of a node add up to about 6."""
    rng, (y, x), depth = np.random.default_rng(0), points.T[:2], points[:, 2:].sum(axis=1)
    height = (np.sin(x / 23) * np.cos(y / 31) + np.sin((x + y + depth) / 53) + 2) / 4
    seen = np.floor(height * labels) + rng.normal(0, 2, len(points))
    weights = rng.uniform(0.5, 1.5, len(pairs)) * 3 * len(points) / len(pairs)
    return labelling_model(-((seen[:, None] - np.arange(labels)) ** 2) / 8, pairs, np.eye(labels) - 1, weights)


def other_graphs():
    from scipy.spatial import Delaunay

    grid, volume, centres = lattice(300, 300), lattice(45, 45, 45), 300 * np.random.default_rng(0).random((20_000, 2))
    corners = Delaunay(centres).simplices
    touching = np.unique(np.sort(np.concatenate([corners[:, :2], corners[:, 1:], corners[:, ::2]])), axis=0)
    print_row(["Potts, 16 labels", "To a 0.25% gap", "End"])
    print_row(["---"] * 3)
    for name, graph in {
        "300x300, 4 neighbours": (grid, neighbours(grid, 1)),
        "300x300, 8 neighbours": (grid, neighbours(grid, 1.5)),
        "45x45x45, 6 neighbours": (volume, neighbours(volume, 1)),
        "20,000 superpixels, in random order": (centres, touching),
    }.items():
        run = Run(partial(potts_model, *graph), time_limit=10)
        print_row([name, run.time_to_gap(0.0025), run.end])


def sweeps():
    def seconds(side, labels, power, cap):
        steps, rng, pairs = np.arange(labels), np.random.default_rng(0), neighbours(lattice(side, side), 1)
        table = -np.minimum(np.abs(steps[:, None] - steps) ** power, cap(labels)) / cap(labels)
        model = labelling_model(rng.normal(size=(side**2, labels)), pairs, table, rng.random(len(pairs)))
        dual = LabelDual(as_labelling(model.compact), 1, Stop())
        return min(timeit.repeat(dual.sweep, number=1, repeat=8))

    print_row(["Table", "100x100, 32 labels", "316x316", "320 labels"])
    print_row(["---"] * 4)
    for name, table in {
        "Potts": (1, lambda _: 1),
        "Linear, up to half the labels": (1, lambda labels: labels / 2),
        "Quadratic, up to half the labels": (2, lambda labels: labels**2 / 4),
    }.items():
        small, wide, deep = seconds(100, 32, *table), seconds(316, 32, *table), seconds(100, 320, *table)
        grown = (f"{large / small:.1f} times as long" for large in (wide, deep))
        print_row([name, show_seconds(small), *grown])


def growth():
    def tree(count, states, branching=True, shuffled=False):
        rng = np.random.default_rng(0)
        parents = rng.integers(np.arange(1, count)) if branching else np.arange(count - 1)
        edges = np.column_stack([parents, np.arange(1, count)])
        if shuffled:
            edges = rng.permutation(rng.permutation(count)[edges])
        return partial(prove_tree, edges, rng.normal(size=(count - 1, states, states)))

    def grid(count):
        side = round(count**0.5)
        return partial(prove_image, noisy_scores(side, side, 2, 0.8), 1)

    print_row(["Model", "100,000 variables", "1,000,000 variables", "Time grows", "Memory grows"])
    print_row(["---"] * 5)
    families = {"Chain, 4 states": partial(tree, states=4, branching=False)}
    for states in 2, 4, 10:
        families[f"Tree, {states} states"] = partial(tree, states=states)
        families[f"Shuffled tree, {states} states"] = partial(tree, states=states, shuffled=True)
    for name, job in (families | {"Attractive grid": grid}).items():
        small, large = measure(job(100_000)), measure(job(1_000_000), budget=4)
        costs = (f"{show_seconds(cost.seconds)}, {cost.megabytes:.0f} MB" for cost in (small, large))
        print_row([name, *costs, f"{large.seconds / small.seconds:.1f}", f"{large.megabytes / small.megabytes:.1f}"])


if __name__ == "__main__":
    for table in middlebury, reweighted_middlebury, threads, other_graphs, sweeps, binary_images, growth:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
            print()
