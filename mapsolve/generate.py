"""Seeded families of models. Variables and states are named 0, 1, 2...

The pairwise families share four parameters. Each state's log value is uniform in [-`field`, `field`]; with two states
they are -h and h. Each edge adds J where its ends agree and -J where they differ, with |J| uniform in [0, `coupling`].
`kind` gives the sign of J: "attractive", "repulsive", "mixed", or the share of repulsive edges as a number. A seed
draws the same numbers whatever these parameters are, so a sweep changes one model smoothly.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import check_choice, check_count, check_flag, wrong
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_REPULSIVE_SHARE = {"attractive": 0.0, "mixed": 0.5, "repulsive": 1.0}
# The peak while a table is drawn, checked and joined to the others.
_BYTES_PER_ENTRY = 40


def chain(
    variables: int = 100,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A path."""
    rng = _start(seed, variables, states, variables)
    return _pairwise(rng, variables, _lattice((variables,)), states, kind, field, coupling)


def tree(
    variables: int = 100,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A tree in which each variable hangs from a random earlier one."""
    rng = _start(seed, variables, states, variables)
    children = np.arange(1, variables)
    return _pairwise(rng, variables, np.column_stack([rng.integers(children), children]), states, kind, field, coupling)


def grid(
    rows: int = 10,
    columns: int | None = None,
    layers: int = 1,
    *,
    torus: bool = False,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """A grid in two or three dimensions, square by default, numbered row by row and layer by layer."""
    shape = (layers, rows, rows if columns is None else columns)
    for name, length in zip(("layers", "rows", "columns"), shape, strict=True):
        check_count(name, length, 1)
    check_flag("torus", torus)
    count = math.prod(map(int, shape))
    rng = _start(seed, count, states, count * sum(length > 1 for length in shape))
    return _pairwise(rng, count, _lattice(shape, torus), states, kind, field, coupling)


def potts(
    rows: int = 10,
    columns: int | None = None,
    *,
    states: int = 3,
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """An open grid with several states, whose neighbours prefer to agree."""
    return grid(rows, columns, states=states, kind="attractive", field=field, coupling=coupling, seed=seed)


def complete(
    variables: int = 10,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """An edge between every two variables."""
    check_count("variables", variables, 1)
    rng = _start(seed, variables, states, math.comb(variables, 2))
    return _pairwise(rng, variables, np.column_stack(np.triu_indices(variables, 1)), states, kind, field, coupling)


def random_graph(
    variables: int = 50,
    degree: float = 3.0,
    *,
    states: int = 2,
    kind: str | float = "mixed",
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """Distinct edges drawn uniformly, as many as give this mean degree."""
    check_count("variables", variables, 1)
    _check_number("degree", degree, variables - 1)
    edge_count = round(variables * degree / 2)
    rng = _start(seed, variables, states, edge_count)
    ranks = np.sort(rng.choice(math.comb(variables, 2), edge_count, replace=False))
    first_ranks = np.arange(variables).cumsum() - np.arange(variables)
    later = np.searchsorted(first_ranks, ranks, side="right") - 1
    edges = np.column_stack([ranks - first_ranks[later], later])
    return _pairwise(rng, variables, edges, states, kind, field, coupling)


def higher_order(
    variables: int = 20,
    factors: int = 20,
    arity: int = 3,
    *,
    states: int = 2,
    field: float = 1.0,
    coupling: float = 1.0,
    seed: int = 0,
) -> FactorGraph:
    """Factors on random scopes, with log values uniform in [-`coupling`, `coupling`]."""
    _check_number("coupling", coupling)
    rng = _start(seed, variables, states, factors, arity)
    model = _with_field(rng, variables, states, field)
    scopes = _random_scopes(rng, variables, factors, arity)
    model.add_factors(scopes, coupling * rng.uniform(-1, 1, (factors, *[states] * arity)), log=True)
    return model


def parity(
    variables: int = 24,
    factors: int = 12,
    arity: int = 4,
    *,
    field: float = 1.0,
    coupling: float | None = None,
    seed: int = 0,
) -> FactorGraph:
    """Random sets of bits whose sums must be even. With a `coupling`, an odd sum costs that much instead."""
    if coupling is not None:
        _check_number("coupling", coupling)
    rng = _start(seed, variables, 2, factors, arity)
    model = _with_field(rng, variables, 2, field)
    odd = (np.bitwise_count(np.arange(2**arity)) % 2).reshape([2] * arity)
    table = np.where(odd, -np.inf if coupling is None else -coupling, 0.0)
    model.add_factors(_random_scopes(rng, variables, factors, arity), table, log=True)
    return model


def bayesian_network(
    variables: int = 30, parents: int = 2, *, states: int = 2, concentration: float = 1.0, seed: int = 0
) -> FactorGraph:
    """Each variable has `parents` random earlier ones, and Dirichlet rows: a low `concentration` makes them sharp."""
    check_count("variables", variables, 1)
    check_count("parents", parents, 0)
    _check_number("concentration", concentration)
    if not concentration:
        raise InputError("concentration must be above 0")
    parents = min(parents, variables - 1)
    rng = _start(seed, variables, states, variables, parents + 1)
    model = FactorGraph()
    children = model.add_variables(variables, states)
    for count, group in enumerate(np.split(children, np.arange(1, parents + 1))):
        scopes = np.column_stack([_distinct(rng, group, count), group])
        model.add_factors(scopes, rng.dirichlet([concentration] * states, (len(group), *[states] * count)))
    return model


def segmentation(
    image: ArrayLike, means: ArrayLike | None = None, *, noise: float | None = None, smoothness: float = 1.0
) -> FactorGraph:
    """One variable per pixel, row by row, whose state is the index of its class.

    `image` has shape (rows, columns) or (rows, columns, channels). Classes are Gaussian around `means` (by default
    the image's lower and upper quartiles) with the deviation `noise` (by default half of the image's own). Neighbours
    in different classes cost `smoothness`, less where the image has an edge between them.
    """
    _check_number("smoothness", smoothness)
    pixels, edges = _pixels(image)
    means = np.percentile(pixels, [25, 75], axis=0) if means is None else means
    model = _with_likelihood(pixels, means, "means", noise)
    contrast = ((pixels[edges[:, 0]] - pixels[edges[:, 1]]) ** 2).sum(axis=1)
    weights = smoothness * np.exp(-contrast / (2 * contrast.mean() if contrast.any() else 1))
    model.add_factors(edges, np.eye(model.variables.size(0)) - 1, log=True, weights=weights)
    return model


def denoising(
    image: ArrayLike,
    levels: ArrayLike = (0, 1),
    *,
    noise: float | None = None,
    smoothness: float = 1.0,
    truncation: float = 2.0,
) -> FactorGraph:
    """One variable per pixel, row by row, whose state is the index of its true value among `levels`.

    The image has Gaussian `noise`. Neighbours cost `smoothness` for each level between them, up to `truncation` levels.
    """
    _check_number("smoothness", smoothness)
    _check_number("truncation", truncation)
    pixels, edges = _pixels(image)
    model = _with_likelihood(pixels, levels, "levels", noise)
    steps = np.arange(model.variables.size(0))
    model.add_factors(edges, -smoothness * np.minimum(abs(steps[:, None] - steps), truncation), log=True)
    return model


FAMILIES: dict[str, Callable[..., FactorGraph]] = {
    "chain": chain,
    "tree": tree,
    "grid": grid,
    "potts": potts,
    "complete": complete,
    "random_graph": random_graph,
    "higher_order": higher_order,
    "parity": parity,
    "bayesian_network": bayesian_network,
}


def parameters_of(family: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """All parameters of a family in `FAMILIES`: those given, and the defaults of the rest."""
    check_choice("family", family, FAMILIES)
    defaults = {name: each.default for name, each in inspect.signature(FAMILIES[family]).parameters.items()}
    for name in set(given).difference(defaults):
        raise InputError(f"{family} has no parameter {name!r}; it has {', '.join(defaults)}")
    return {**defaults, **given}


def _check_number(name: str, number: object, most: float = 1e50) -> None:
    if not (isinstance(number, Real) and not isinstance(number, bool) and not number < 0 and number <= most):
        raise wrong(name, f"a number from 0 to {most:g}", number)


def _require_entries(entries: float) -> None:
    MemoryLimit().require(entries * _BYTES_PER_ENTRY, "generating this model", "choose a smaller one")


def _start(seed: int, variables: int, states: int, factors: int, arity: int = 2) -> np.random.Generator:
    """Check a model's dimensions before anything is allocated."""
    check_count("seed", seed, 0)
    check_count("variables", variables, 1)
    check_count("states", states, 1)
    check_count("factors", factors, 0)
    check_count("arity", arity, 1)
    if arity > 32:
        raise InputError(f"a generated factor has at most 32 variables, not {arity}")
    _require_entries(min(int(variables) * int(states) + max(1, int(factors)) * int(states) ** int(arity), 1e300))
    return np.random.default_rng(seed)


def _lattice(shape: tuple[int, ...], torus: bool = False) -> Ints:
    """The pairs of neighbours. An axis shorter than three does not wrap, as that would repeat an edge."""
    cells = np.arange(math.prod(shape)).reshape(shape)
    edges = []
    for axis, length in enumerate(shape):
        pairs = np.stack([cells, np.roll(cells, -1, axis)], axis=-1)
        edges.append((pairs if torus and length > 2 else np.delete(pairs, -1, axis)).reshape(-1, 2))
    return np.concatenate(edges)


def _with_field(rng: np.random.Generator, count: int, states: int, field: float) -> FactorGraph:
    _check_number("field", field)
    model = FactorGraph()
    draws = rng.uniform(-1, 1, (count, 1)) * [-1, 1] if states == 2 else rng.uniform(-1, 1, (count, states))
    model.add_factors(model.add_variables(count, states)[:, None], field * draws, log=True)
    return model


def _pairwise(
    rng: np.random.Generator, count: int, edges: Ints, states: int, kind: str | float, field: float, coupling: float
) -> FactorGraph:
    share = _REPULSIVE_SHARE.get(kind) if isinstance(kind, str) else kind
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise InputError(f"kind must be {', '.join(_REPULSIVE_SHARE)} or a share from 0 to 1, not {kind!r}")
    _check_number("coupling", coupling)
    model = _with_field(rng, count, states, field)
    weights = coupling * rng.random(len(edges)) * np.where(rng.random(len(edges)) < share, -1, 1)
    model.add_factors(edges, 2 * np.eye(states) - 1, log=True, weights=weights)
    return model


def _distinct(rng: np.random.Generator, limits: Ints, count: int) -> Ints:
    """For each limit, a uniform set of `count` numbers below it, in rising order (Floyd's algorithm)."""
    chosen = np.empty((len(limits), count), np.int64)
    for column in range(count):
        top = limits - count + column
        draws = rng.integers(top + 1)
        chosen[:, column] = np.where((chosen[:, :column] == draws[:, None]).any(axis=1), top, draws)
    return np.sort(chosen)


def _random_scopes(rng: np.random.Generator, variables: int, factors: int, arity: int) -> Ints:
    if arity > variables:
        raise InputError(f"an arity of {arity} needs as many variables, not {variables}")
    return _distinct(rng, np.full(factors, variables), arity)


def _real_array(given: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    if not (array.size and np.isfinite(array).all()):
        raise InputError(f"{name} must hold at least one number, and only finite ones")
    return array


def _pixels(image: ArrayLike) -> tuple[Floats, Ints]:
    """A row of channels per pixel, and the pairs of neighbours."""
    array = _real_array(image, "the image")
    if array.ndim not in (2, 3):
        raise InputError(f"the image must have shape (rows, columns) or (rows, columns, channels), not {array.shape}")
    return array.reshape(array.shape[0] * array.shape[1], -1), _lattice(array.shape[:2])


def _with_likelihood(pixels: Floats, colours: ArrayLike, name: str, noise: float | None) -> FactorGraph:
    centres, channels = _real_array(colours, name), pixels.shape[1]
    if centres.ndim == 0 or centres.shape[1:] not in ((), (channels,)):
        raise InputError(f"{name} must have shape (states,) or (states, {channels}), not {centres.shape}")
    noise = (math.sqrt(pixels.var(axis=0).mean()) / 2 or 1.0) if noise is None else noise
    _check_number("noise", noise)
    if not noise:
        raise InputError("noise must be above 0")
    _require_entries(len(pixels) * (len(centres) + 8))
    model = FactorGraph()
    distances = np.column_stack([((pixels - centre) ** 2).sum(axis=1) for centre in centres])
    model.add_factors(model.add_variables(len(pixels), len(centres))[:, None], -distances / (2 * noise**2), log=True)
    return model
