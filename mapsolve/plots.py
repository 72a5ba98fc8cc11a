"""Pictures of studies, solves and relaxations. Each function returns a matplotlib figure; pyplot is not involved."""

from __future__ import annotations

import csv
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mapsolve.formats import suffix_of
from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.output import check_output, create
from mapsolve.formats.spreadsheet import Sheet, with_decimal_point
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Progress
from mapsolve.queries.options import ModelSource, as_model
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import as_list, check_kind, check_path, wrong
from mapsolve.support.errors import InputError, LimitError
from mapsolve.support.extras import import_extra

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mapsolve.queries.relax import Relaxation

Rows = PathLike | Iterable[Mapping[str, Any]]

_FORMATS = ("png", "pdf", "svg")
_MOST_DRAWN = 50_000
_MOST_LABELLED = 40
_MOST_NAMED = 150  # Models in a picture of gaps. More share the same height, without names.
_PIVOTS = 40
_MARKERS = "os^Dvp"
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#bbbbbb"
_COLOURS = _BLUE, _ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "black"  # Okabe and Ito's, for colour blindness.


def _figure(width: float = 6.0, height: float = 3.8) -> Figure:
    figure: Figure = import_extra("matplotlib.figure", "plot", "plotting").Figure((width, height), layout="constrained")
    return figure


def check_picture(path: PathLike) -> None:
    """Refuse, before the work starts, a picture that could not be saved."""
    import_extra("matplotlib", "plot", "plotting")
    check_path("path", path)
    check_output(path)
    if suffix_of(path) not in _FORMATS:
        raise InputError(f"{path}: a picture's name must end in {', '.join(_FORMATS)}")


def save(figure: Figure, path: PathLike) -> None:
    check_picture(path)
    check_kind("figure", figure, import_extra("matplotlib.figure", "plot", "plotting").Figure)
    with create(path) as file:
        figure.savefig(file, format=suffix_of(path), dpi=150)


def wilson_interval(successes: int, trials: int, z: float = 1.959964) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible at 0 and 1."""
    centre = (successes + z * z / 2) / (trials + z * z)
    radius = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return centre - radius, centre + radius


def _read_rows(path: PathLike) -> list[Mapping[str, Any]]:
    """A study's rows, also once a spreadsheet has saved them. One that was cut short is left out."""
    sheet = Sheet(read_bytes(path).decode("utf-8-sig", "replace"), "tight".__eq__, skip_blanks=False)
    try:
        rows = [cells for cells in sheet.rows if len(cells) >= len(sheet.header)]
    except csv.Error:
        raise InputError(f"{shown_name(path)}, line {sheet.line}: a quote is left open, or text follows it") from None
    return [dict(zip(sheet.header, map(with_decimal_point, cells), strict=False)) for cells in rows]


def _rows_with(rows: Rows, columns: Iterable[str]) -> list[Mapping[str, Any]]:
    listed = _read_rows(rows) if isinstance(rows, str | os.PathLike) else as_list("rows", rows, "a path or a list")
    for row in listed:
        check_kind("each row", row, Mapping)
        for name in {*columns, "relaxation", "tight"}.difference(row):
            raise InputError(f"the study has no column {name!r}")
    return listed


def _answers(rows: Rows, parameters: Sequence[str]) -> dict[str, dict[tuple[str, ...], list[bool]]]:
    """Whether each model was tight, by relaxation and the parameters' values. Open questions are left out."""
    for name in parameters:
        check_kind("a parameter", name, str, "the name of a column")
    answers: dict[str, dict[tuple[str, ...], list[bool]]] = defaultdict(lambda: defaultdict(list))
    for row in _rows_with(rows, parameters):
        if (tight := str(row["tight"]).lower()) in ("true", "false"):
            answers[row["relaxation"]][tuple(str(row[name]) for name in parameters)].append(tight == "true")
    if not answers:
        raise InputError("the study has no decided rows to draw")
    return answers


def _axis(texts: Iterable[str]) -> dict[str, float | str]:
    """Each distinct value's place on an axis, in order: numbers if all are numbers."""
    distinct = list(dict.fromkeys(texts))
    try:
        return {text: float(text) for text in sorted(distinct, key=float)}
    except ValueError:
        return {text: text for text in distinct}


def tight_share(rows: Rows, parameter: str) -> Figure:
    """The share of tight models against a parameter, with 95% Wilson intervals, from a study's rows or CSV file."""
    figure = _figure()
    axes = figure.subplots()
    for index, (name, groups) in enumerate(_answers(rows, [parameter]).items()):
        axis = _axis(text for (text,) in groups)
        places: Any = list(axis.values())
        counts = [(sum(groups[text,]), len(groups[text,])) for text in axis]
        shares, marker = [tight / count for tight, count in counts], _MARKERS[index % len(_MARKERS)]
        [line] = axes.plot(places, shares, marker=marker, markersize=8 - min(index, 4), fillstyle="none", label=name)
        low, high = np.transpose([wilson_interval(*count) for count in counts])
        axes.fill_between(places, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel=parameter, ylabel="share of tight models (95% interval)", ylim=(-0.03, 1.03))
    axes.legend()
    return figure


def phase_diagram(rows: Rows, x: str, y: str) -> Figure:
    """The share of tight models over two parameters, with a panel per relaxation."""
    answers = _answers(rows, [x, y])
    across, up = (_axis(key[side] for groups in answers.values() for key in groups) for side in (0, 1))
    figure = _figure(1.2 + 3.2 * len(answers), 3.6)
    panels = figure.subplots(1, len(answers), sharey=True, squeeze=False)[0]
    for axes, (name, groups) in zip(panels, answers.items(), strict=True):
        shares = [[np.mean(groups.get((column, row), np.nan)) for column in across] for row in up]
        image = axes.imshow(shares, origin="lower", aspect="auto", vmin=0, vmax=1)
        axes.set(title=name, xlabel=x)
        for ticks, axis in (axes.xaxis, across), (axes.yaxis, up):
            labels = [place if isinstance(place, str) else f"{place:.3g}" for place in axis.values()]
            step = math.ceil(len(labels) / 6)
            ticks.set_ticks(range(0, len(labels), step), labels[::step])
    panels[0].set_ylabel(y)
    figure.colorbar(image, ax=panels, label="share of tight models")
    return figure


class _Gap(NamedTuple):
    """0 if the relaxation is tight. Unless it `is_exact`, the true gap may be smaller."""

    model: str
    relaxation: str
    size: float
    is_exact: bool


def _gaps(rows: Rows) -> list[_Gap]:
    """Without the relaxations that were skipped, and the models that could not be read."""
    gaps = []
    for row in _rows_with(rows, ["job", "gap", "status", "stopped_by"]):
        if row["gap"] in ("", None):
            continue
        try:
            size, tight = float(row["gap"]), str(row["tight"]).lower() == "true"
        except (TypeError, ValueError):
            raise wrong(f"the gap of {row['job']}", "a number", row["gap"]) from None
        is_exact = tight or (row["status"] in ("optimal", "infeasible") and not row["stopped_by"] and size > 0)
        gaps.append(_Gap(str(row["job"]), str(row["relaxation"]), 0.0 if tight else size, is_exact))
    if not gaps:
        raise InputError("the study has no gaps to draw")
    return gaps


def _gap_axis(axes: Axes, sizes: list[float]) -> tuple[float, float]:
    """Powers of ten, between a place for gaps of zero and, if needed, one for infinite gaps. Returns those places."""
    powers = np.log10([size for size in sizes if 0 < size < math.inf] or [1.0])
    low = math.floor(powers.min())
    high = max(math.ceil(powers.max()), low + 1)
    margin, is_unbounded = (high - low) / 12, math.inf in sizes
    ticks = {10.0**power: f"$10^{{{power}}}$" for power in range(low, high + 1, math.ceil((high - low) / 7))}
    zero, infinity = 10 ** (low - 1.6 * margin), 10 ** (high + 1.6 * margin)
    ticks |= {zero: "tight"} | ({infinity: r"$\infty$"} if is_unbounded else {})
    axes.set(xscale="log", xlim=(10 ** (low - 2.4 * margin), 10 ** (high + (2.4 if is_unbounded else 0.4) * margin)))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xticks([], minor=True)
    axes.grid(axis="x", color=_GREY, linewidth=0.4)
    for power in [low - 0.8 * margin, high + 0.8 * margin][: 1 + is_unbounded]:
        axes.axvline(10**power, color="black", linewidth=0.8)
    axes.set_xlabel("gap between the bound and the best log value")
    return zero, infinity


def model_gaps(rows: Rows) -> Figure:
    """A line per model with each relaxation's gap, from a study's rows or CSV file.

    A hollow mark is an open gap, which may be smaller: a limit stopped the relaxation or the search for the optimum.
    """
    gaps = _gaps(rows)
    places = {model: place for place, model in enumerate(sorted({gap.model for gap in gaps}))}
    names = list(dict.fromkeys(gap.relaxation for gap in gaps))
    figure = _figure(6.5, 1.2 + min(len(places), _MOST_NAMED) * max(0.2, 0.1 * len(names)))
    from matplotlib.lines import Line2D

    axes, handles = figure.subplots(), []
    zero, infinity = _gap_axis(axes, [gap.size for gap in gaps])
    for index, name in enumerate(names):
        offset = 0.8 * ((index + 0.5) / len(names) - 0.5)
        look: dict[str, Any] = {"marker": _MARKERS[index % len(_MARKERS)], "color": _COLOURS[index % len(_COLOURS)]}
        look |= {"linestyle": "none", "markersize": 4.5, "label": name}
        for is_exact in True, False:
            own = [gap for gap in gaps if (gap.relaxation, gap.is_exact) == (name, is_exact)]
            across, down = np.clip([gap.size for gap in own], zero, infinity), [places[gap.model] for gap in own]
            axes.plot(across, np.add(down, offset), markerfacecolor=None if is_exact else "white", **look)
        handles.append(Line2D([], [], **look))
    if not all(gap.is_exact for gap in gaps):
        look |= {"marker": "o", "color": "black", "markerfacecolor": "white", "label": "open: at most this"}
        handles.append(Line2D([], [], **look))
    named = places if len(places) <= _MOST_NAMED else {}
    for place in list(named.values())[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color=_GREY, alpha=0.2, linewidth=0)
    axes.set_yticks(list(named.values()), list(named), fontsize=8, parse_math=False)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(places) - 0.5, -0.5)
    columns = len(handles) if len(handles) <= 5 else 4
    figure.legend(handles=handles, loc="outside upper right", ncols=columns, frameon=False, fontsize=9, handletextpad=0)
    return figure


def convergence(history: Iterable[Progress]) -> Figure:
    """Bound and value against time, from what `solve` passed to `on_progress`."""
    try:
        seconds, values, bounds = np.array([Progress(*each) for each in history], float).reshape(-1, 3).T
    except (TypeError, ValueError):
        raise wrong("history", "a list of what `on_progress` was given", history) from None
    figure = _figure()
    axes = figure.subplots()
    for series, label, colour in (bounds, "upper bound", _ORANGE), (values, "best value", _BLUE):
        axes.step(seconds, series, ".-", where="post", label=label, color=colour)
    axes.set(xlabel="seconds", ylabel="log value")
    axes.legend()
    return figure


def check_drawable(model: FactorGraph) -> None:
    if len(model.variables) > _MOST_DRAWN:
        raise LimitError(
            f"a graph of {len(model.variables):,} variables is too large to draw; the most is {_MOST_DRAWN:,}"
        )


def _positions(graph: nx.Graph[Any]) -> dict[Hashable, Floats]:
    """Pivot multidimensional scaling of graph distances, which unfolds grids. Components lie in a row."""
    import networkx as nx

    positions: dict[Hashable, Floats] = {}
    right = 0.0
    for component in nx.connected_components(graph):
        nodes = list(graph.subgraph(component))
        distances, farthest = [], 0
        for _ in range(min(_PIVOTS, len(nodes))):
            lengths = nx.single_source_shortest_path_length(graph, nodes[farthest])
            distances.append([lengths[node] for node in nodes])
            farthest = int(np.min(distances, axis=0).argmax())
        squares = np.square(distances, dtype=float).T
        squares -= squares.mean(axis=0)
        vectors, weights, _ = np.linalg.svd(squares - squares.mean(axis=1, keepdims=True), full_matrices=False)
        points = np.zeros((len(nodes), 2))
        points[:, : len(weights)] = (vectors * np.sqrt(weights))[:, :2]
        points *= np.max(distances) / (np.ptp(points[:, 0]) or 1)
        points[:, 0] += right - points[:, 0].min()
        right = points[:, 0].max() + 1
        positions |= zip(nodes, points, strict=True)
    return positions


def _checked_positions(positions: Mapping[Hashable, Sequence[float]], graph: nx.Graph[Any]) -> dict[Hashable, Floats]:
    try:
        return {node: np.array(positions[node], float).reshape(2) for node in graph}
    except (LookupError, TypeError, ValueError):
        raise wrong("positions", "a mapping from every variable to two numbers", positions) from None


def fractional_graph(
    model: ModelSource, relaxation: Relaxation, positions: Mapping[Hashable, Sequence[float]] | None = None
) -> Figure:
    """The model's graph, with the variables that the relaxation leaves fractional, and the edges among them, marked."""
    from mapsolve.queries.relax import Relaxation

    model = as_model(model)
    check_drawable(model)
    check_kind("relaxation", relaxation, Relaxation)
    for name in relaxation.fractional or ():
        model.variables.index(name)  # Refuses the relaxation of another model.
    figure = _figure(5.5, 5.5)
    import networkx as nx
    from matplotlib.collections import LineCollection

    from mapsolve.structure.graphs import moral_graph

    graph, axes = moral_graph(model), figure.subplots()
    places: Mapping[Hashable, Any] = _positions(graph) if positions is None else _checked_positions(positions, graph)
    if positions is None and len(graph) <= _MOST_LABELLED:  # Scaling puts a tree's sibling leaves on one spot.
        places = nx.kamada_kawai_layout(graph)
    marked, size = set(relaxation.fractional or ()), min(320, 6000 / max(1, len(graph)))
    for fractional, colour, label in (False, _GREY, "integral"), (True, _ORANGE, "fractional"):
        lines = [[places[u], places[v]] for u, v in graph.edges if (u in marked and v in marked) == fractional]
        axes.add_collection(
            LineCollection(lines, colors=colour, linewidths=min(1, size / 20) * (1 + fractional), zorder=1)
        )
        points = np.reshape([places[node] for node in graph if (node in marked) == fractional], (-1, 2))
        axes.scatter(points[:, 0], points[:, 1], size, colour, linewidths=0, label=f"{label} ({len(points):,})")
    for node in graph if len(graph) <= _MOST_LABELLED else ():
        axes.annotate(str(node), tuple(places[node]), ha="center", va="center", fontsize=8, parse_math=False)
    axes.set_title(f"{relaxation.name}: bound {relaxation.bound:.6g}")
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    if relaxation.fractional is not None:
        figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=8 / math.sqrt(size))
    return figure
