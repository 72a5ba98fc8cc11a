"""Image models through the Python API, beside PyMaxflow, and how time and memory grow with their size."""

import time
from functools import partial

import maxflow
import numpy as np
from harness import compare, measure, print_header, print_row, show_seconds

import mapsolve


def noisy_scores(rows, columns, labels, noise):
    """Log likelihoods of each label at each pixel, for smooth blobs seen through Gaussian noise."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[:rows, :columns]
    height = (np.sin(x / 23) * np.cos(y / 31) + np.sin((x + y) / 53) + 2) / 4
    seen = np.floor(height * labels) + rng.normal(0, noise, (rows, columns))
    return -((seen[..., None] - np.arange(labels)) ** 2) / (2 * noise**2)


def solve_image(scores, smoothness, **options):
    rows, columns, labels = scores.shape
    model = mapsolve.FactorGraph()
    pixels = model.add_variables(rows * columns, labels).reshape(rows, columns)
    model.add_factors(pixels.reshape(-1, 1), scores.reshape(-1, labels), log=True)
    for first, second in (pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:]):
        model.add_factors(np.stack([first, second], -1).reshape(-1, 2), smoothness * (np.eye(labels) - 1), log=True)
    return mapsolve.solve(model, threads=1, **options)


def prove_image(scores, smoothness):
    result = solve_image(scores, smoothness)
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


def potts_images():
    print_row(["Potts, 300x300, 16 labels", "Time to a 0.1% gap", "Gap at the end", "Its time"])
    print_row(["---"] * 4)
    for noise, smoothness in (1, 1), (2, 2):
        scores, history, started = noisy_scores(300, 300, 16, noise), [], time.perf_counter()

        def note(progress, history=history, started=started):
            if progress.gap <= 1e-3 * abs(progress.log_value) < np.inf:
                history.append(time.perf_counter() - started)

        result = solve_image(scores, smoothness, time_limit=10, on_progress=note)
        reached = show_seconds(history[0]) if history else "not reached"
        gap = "proved" if result.status == "optimal" else f"{result.gap / abs(result.log_value):.4%}"
        print_row([f"noise {noise}, smoothness {smoothness}", reached, gap, show_seconds(result.seconds)])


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
    for table in binary_images, potts_images, growth:
        table()
        print()
