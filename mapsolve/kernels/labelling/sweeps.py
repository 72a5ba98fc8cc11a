"""Sequential tree-reweighted message passing (TRW-S; Kolmogorov 2006), in single precision on the vector unit.

No claim rests on these numbers: any shifts give a bound, which `residuals.py` computes from the model's own values.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_float
from cython import float as f32
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.float import DBL_MIN, FLT_MIN
from cython.cimports.libc.math import INFINITY, ilogb, ldexp
from cython.cimports.mapsolve.kernels.base import Kernel, prefetch
from cython.cimports.mapsolve.kernels.labelling.graph import (
    BANDED,
    DENSE,
    LINEAR,
    LabelGraph,
    Link,
    own_memory,
    scores_of,
)
from cython.cimports.mapsolve.kernels.labelling.sweeps import Course, Rows
from cython.cimports.mapsolve.kernels.vectors import LANES, NO_LANES, greater, lanes, p_lanes, wide_void

NO_LABEL = cython.declare(cython.const[f32], -1e30)  # The score of what pads a row to whole vectors.
# Scores are cut off this many times below what a node's edges could make up for. That keeps shifts small.
DEEPEST_SCORE = cython.declare(cython.const[cython.double], 8)
NODES_AHEAD = cython.declare(cython.const[i64], 6)  # Far enough for memory to answer in time.
PEAK_TESTS = cython.declare(cython.const[i64], 5)  # Distances up to 16, which any QUADRATIC table's row exceeds.


@final
@cclass
class Sweeps(Kernel):
    """Each edge stores one row of `shifts`, in multiples of `unit`: what it has given to the end that was visited last.

    What it gives to the other end is its max-marginal there, which that end computes when its turn comes. `tables`
    run from -1 to 0, and an edge multiplies them by its strength.
    """

    def __init__(self, graph: LabelGraph) -> None:
        Kernel.__init__(self, graph.stop)
        self.graph = graph
        self.width = (graph.label_count + LANES - 1) // LANES * LANES
        self.scores, self.shifts = self.new_rows(graph.node_count), self.new_rows(graph.edge_count)
        self.tables = self.new_rows(graph.table_count * graph.label_count)
        self.strengths = cython.cast(p_float, self.new_small_ints(graph.edge_count))
        with nogil:
            self.load_tables()
            self.load_strengths()

    def stored_shifts(self) -> tuple[Any, float]:
        """A copy of each edge's row, and the unit."""
        array = np.empty((self.graph.edge_count, self.graph.label_count), np.float32)
        rows = cython.declare(f32[:, ::1], array)
        for edge in range(self.graph.edge_count):
            for label in range(self.graph.label_count):
                rows[edge, label] = self.shifts[edge * self.width + label]
        return array, self.unit

    def load(self, first: i64, last: i64) -> None:
        """Each node must be loaded before its first visit."""
        with nogil:
            for node in range(first, last):
                self.load_scores(node)

    @cfunc
    def new_rows(self, count: i64) -> p_float:
        return cython.cast(p_float, own_memory(self, count * self.width * cython.sizeof(f32)))

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_tables(self) -> cython.void:
        labels = self.graph.label_count
        for index in range(self.graph.table_count):
            table = self.graph.tables[index]
            for row in range(labels if table.greatest > table.least else 0):
                scaled = self.tables + (index * labels + row) * self.width
                for label in range(labels):
                    drop: float = table.entries[row * labels + label] - table.greatest
                    scaled[label] = drop / (table.greatest - table.least)

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_strengths(self) -> cython.void:
        """The unit is a power of two, so that scaling by it is exact."""
        strongest: float = DBL_MIN
        for slot in range(2 * self.graph.edge_count):
            strongest = max(strongest, spread_of(self.graph, self.graph.links[slot]))
        self.unit = ldexp(1, ilogb(strongest))
        for slot in range(2 * self.graph.edge_count):
            self.strengths[self.graph.links[slot].edge] = spread_of(self.graph, self.graph.links[slot]) / self.unit

    @cfunc
    @nogil
    @exceptval(check=False)
    def load_scores(self, node: i64) -> cython.void:
        given, scores, labels = scores_of(self.graph, node), self.scores + node * self.width, self.graph.label_count
        best: float = -INFINITY
        deepest: float = -1e-30  # Below 0, or a node without edges would lose its preference.
        for slot in range(self.graph.link_start[2 * node], self.graph.link_start[2 * node + 2]):
            deepest -= DEEPEST_SCORE * self.strengths[self.graph.links[slot].edge]
        for label in range(labels):
            best = max(best, given[label])
        scale: float = 1 / self.unit
        for label in range(labels):
            scores[label] = max((given[label] - best) * scale, deepest)
        for label in range(labels, self.width):
            scores[label] = NO_LABEL

    def sweep(self, first: i64, last: i64, backward: bint, states: Any = None) -> None:
        """Visit the nodes from `first` to before `last`, and write a rounding into `states`, if given.

        Ranges that no edge joins may be swept at the same time. Whole sweeps must alternate, starting forward.
        """
        kernel: Kernel = Kernel()
        chosen = cython.cast(p_i64, cython.NULL) if states is None else kernel.ints(states)
        run(self, Course(first, last, backward, 1, True, chosen))

    def coast(self, first: i64, last: i64, momentum: f32, earlier_shifts: Any) -> None:
        """After a backward sweep, carry these edges on by a share of their move from the earlier shifts, and
        note where they were."""
        kernel: Kernel = Kernel()
        shifts, earlier = self.shifts, cython.cast(p_float, kernel.flags(earlier_shifts.view(np.uint8)))
        with nogil:
            for index in range(first * self.width, last * self.width):
                shift: f32 = shifts[index]
                shifts[index], earlier[index] = shift + momentum * (shift - earlier[index]), shift

    def settle(self, first: i64, last: i64, share: float) -> None:
        """A forward sweep in which nodes pass on only a share of their beliefs, and every row stays with its edge's
        earlier end. The next sweep must go forward too."""
        run(self, Course(first, last, False, share, False, cython.NULL))


@cfunc
@inline
@nogil
@exceptval(check=False)
def spread_of(graph: LabelGraph, link: Link) -> float:
    return graph.weights[link.edge] * (graph.tables[link.table].greatest - graph.tables[link.table].least)


@cfunc
def run(sweeps: Sweeps, course: Course) -> cython.void:
    kernel: Kernel = Kernel()
    width = sweeps.width
    memory = cython.cast(p_float, own_memory(kernel, 8 * width * cython.sizeof(f32)))
    for index in range(7 * width):
        memory[index] = NO_LABEL
    belief, message = cython.cast(p_lanes, memory), cython.cast(p_lanes, memory + width)
    hull = cython.cast(p_i64, own_memory(kernel, 8 * width))
    borders = cython.cast(cython.p_double, own_memory(kernel, 8 * (width + 1)))
    for lane in range(LANES):
        memory[7 * width + lane] = lane
    rows = Rows(belief, message, memory + 3 * width, memory + 5 * width, memory + 7 * width, hull, borders)
    with nogil:
        visit_all(sweeps, course, rows)


@cfunc
@nogil
@exceptval(check=False)
def visit_all(sweeps: Sweeps, course: Course, rows: Rows) -> wide_void:
    for step in range(course.last - course.first):
        if sweeps.stop.raised:
            return
        node = course.last - 1 - step if course.backward else course.first + step
        parts = sweeps.width // LANES
        if parts == 1:  # Short rows get their own copies of the loops, unrolled.
            visit(sweeps, node, course, rows, 1)
        elif parts == 2:
            visit(sweeps, node, course, rows, 2)
        elif parts == 3:
            visit(sweeps, node, course, rows, 3)
        else:
            if step + NODES_AHEAD < course.last - course.first:
                fetch_rows(sweeps, node - NODES_AHEAD if course.backward else node + NODES_AHEAD, course.backward)
            visit(sweeps, node, course, rows, parts)


@cfunc
@inline
@nogil
@exceptval(check=False)
def fetch_rows(sweeps: Sweeps, node: i64, backward: bint) -> cython.void:
    """Ask for the rows that this sweep has not touched yet. With long rows, that halves its time."""
    ahead = sweeps.graph.link_start + 2 * node + (not backward)
    for offset in range(0, sweeps.width, 16):
        prefetch(sweeps.scores + node * sweeps.width + offset)
        for slot in range(ahead[0], ahead[1]):
            prefetch(sweeps.shifts + sweeps.graph.links[slot].edge * sweeps.width + offset)


@cfunc
@inline
@nogil
@exceptval(check=False)
def visit(sweeps: Sweeps, node: i64, course: Course, rows: Rows, parts: i64) -> cython.void:
    """Collect from the edges behind, and share the belief among the edges ahead."""
    links, belief = sweeps.graph.links, rows.belief
    behind, ahead = sweeps.graph.link_start + 2 * node, sweeps.graph.link_start + 2 * node + 1
    if course.backward:
        behind, ahead = ahead, behind
    shifts, scores = cython.cast(p_lanes, sweeps.shifts), cython.cast(p_lanes, sweeps.scores) + node * parts
    for part in range(parts):
        total: lanes = scores[part]
        for slot in range(ahead[0], ahead[1]):
            total += shifts[links[slot].edge * parts + part]
        belief[part] = total
    if course.states:
        course.states[node] = best_label(sweeps, behind, course.states, rows, parts)
    for slot in range(behind[0], behind[1]):
        stored = shifts + links[slot].edge * parts
        message = stored if course.in_place else rows.message
        max_marginal(sweeps, links[slot], stored, message, rows, parts)
        for part in range(parts):
            belief[part] += message[part]
    share: f32 = course.share / max(behind[1] - behind[0], ahead[1] - ahead[0], 1)
    for slot in range(ahead[0], ahead[1]):
        stored = shifts + links[slot].edge * parts
        for part in range(parts):
            stored[part] -= belief[part] * share


@cfunc
@inline
@nogil
@exceptval(check=False)
def best_label(sweeps: Sweeps, behind: p_i64, states: p_i64, rows: Rows, parts: i64) -> i64:
    """The best label, given the messages from ahead and the labels chosen behind."""
    links, labels, totals = sweeps.graph.links, sweeps.graph.label_count, rows.message
    best: lanes = NO_LANES + NO_LABEL
    for part in range(parts):
        total: lanes = rows.belief[part]
        for slot in range(behind[0], behind[1]):
            row = links[slot].table * labels + states[links[slot].other]
            total += cython.cast(p_lanes, sweeps.tables)[row * parts + part] * sweeps.strengths[links[slot].edge]
        totals[part], best = total, greater(best, total)
    top: f32 = greatest_lane(best)
    label: i64 = 0
    while label < labels - 1 and cython.cast(p_float, totals)[label] != top:
        label += 1
    return label


@cfunc
@inline
@nogil
@exceptval(check=False)
def max_marginal(sweeps: Sweeps, link: Link, stored: p_lanes, out: p_lanes, rows: Rows, parts: i64) -> cython.void:
    """For each own label, the best entry of the edge less its stored shift, scaled down to at most 0."""
    labels, table = sweeps.graph.label_count, sweeps.graph.tables + link.table
    entries, source = sweeps.tables + link.table * labels * sweeps.width, cython.cast(p_lanes, rows.source)
    strength: f32 = sweeps.strengths[link.edge]
    best: lanes = NO_LANES + NO_LABEL
    for part in range(parts):
        source[part] = NO_LANES - stored[part]
        best = greater(best, source[part])
    top: f32 = greatest_lane(best)
    floor: lanes = NO_LANES - strength
    if table.shape == BANDED:
        for part in range(parts):
            out[part] = greater(floor, best_in_band(rows.source + part * LANES, entries, table.radius, strength) - top)
        return
    if table.shape == DENSE:
        transform_dense(rows.source, cython.cast(p_lanes, entries), labels, top - strength, strength, out, parts)
    elif table.shape == LINEAR:
        transform_linear(rows, table.radius, strength * entries[1], out, parts)
    else:
        transform_quadratic(rows, labels, top - strength, -strength * entries[1], out, parts)
    for part in range(parts):
        out[part] = greater(floor, out[part] - top)


@cfunc
@inline
@nogil
@exceptval(check=False)
def best_in_band(source: p_float, profile: p_float, radius: i64, strength: f32) -> lanes:
    best: lanes = lanes_at(source) + strength * profile[0]
    for distance in range(1, radius + 1):
        nearer: lanes = greater(lanes_at(source - distance), lanes_at(source + distance))
        best = greater(best, nearer + strength * profile[distance])
    return best


@cfunc
@inline
@nogil
@exceptval(check=False)
def transform_dense(
    source: p_float, table: p_lanes, labels: i64, floor: f32, strength: f32, out: p_lanes, parts: i64
) -> cython.void:
    """A label whose source lies below the floor is best for none."""
    for part in range(parts):
        out[part] = NO_LANES + floor
    for label in range(labels):
        height: f32 = source[label]
        if height > floor:
            for part in range(parts):
                out[part] = greater(out[part], table[label * parts + part] * strength + height)


@cfunc
@inline
@nogil
@exceptval(check=False)
def transform_linear(rows: Rows, radius: i64, slope: f32, out: p_lanes, parts: i64) -> cython.void:
    """Each distance is a sum of powers of two, and a pass for each of those vectorises, unlike a running maximum."""
    source, target = rows.source, rows.spare
    distance: i64 = 1
    while distance <= radius:
        written = cython.cast(p_lanes, target) if 2 * distance <= radius else out
        cost: f32 = slope * distance
        for part in range(parts):
            here = source + part * LANES
            written[part] = greater(
                lanes_at(here), greater(lanes_at(here - distance), lanes_at(here + distance)) + cost
            )
        source, target, distance = target, source, 2 * distance


@cfunc
@inline
@nogil
@exceptval(check=False)
def transform_quadratic(rows: Rows, labels: i64, floor: f32, curvature: f32, out: p_lanes, parts: i64) -> cython.void:
    """The upper envelope of parabolas (Felzenszwalb and Huttenlocher 2012). `hull[i]` is best from `borders[i]` on."""
    source, hull, borders = rows.source, rows.hull, rows.borders
    count: i64 = 0
    reach: float = 0.5 / max(curvature, FLT_MIN)
    for index in range(list_peaks(rows, floor, curvature, parts)):
        label = hull[index]
        border: float = -1
        while count:
            last = hull[count - 1]
            border = (source[last] - source[label]) * reach / (label - last) + 0.5 * (label + last)
            if border > borders[count - 1]:
                break
            count, border = count - 1, -1
        if border < labels:
            hull[count], borders[count], count = label, border, count + 1
    borders[count] = labels
    for part in range(parts):
        out[part] = NO_LANES + floor
    for index in range(count):
        label = hull[index]
        first, last = cython.cast(i64, borders[index] + 1), cython.cast(i64, borders[index + 1])
        for part in range(first // LANES, min(last // LANES + 1, parts)):
            distances: lanes = lanes_at(rows.lane_numbers) + cython.cast(f32, part * LANES - label)
            out[part] = greater(out[part], NO_LANES + source[label] - distances * distances * curvature)


@cfunc
@inline
@nogil
@exceptval(check=False)
def list_peaks(rows: Rows, floor: f32, curvature: f32, parts: i64) -> i64:
    """Put into `hull` the labels that may lie on the envelope, and count them. A parabola is nowhere best if those at
    one distance on either side cover it, and that test vectorises."""
    source, bars = rows.source, cython.cast(p_float, rows.spare)
    for part in range(parts):
        here = source + part * LANES
        bar: lanes = NO_LANES + floor
        distance: i64 = 1
        for _ in range(PEAK_TESTS):
            mean: lanes = (lanes_at(here - distance) + lanes_at(here + distance)) * cython.cast(f32, 0.5)
            bar = greater(bar, mean - curvature * cython.cast(f32, distance * distance))
            distance *= 2
        cython.cast(p_lanes, bars)[part] = bar
    count: i64 = 0
    for label in range(parts * LANES):
        rows.hull[count] = label
        count += source[label] >= bars[label]
    return count


@cfunc
@inline
@nogil
@exceptval(check=False)
def lanes_at(numbers: p_float) -> lanes:
    return cython.cast(p_lanes, numbers)[0]


@cfunc
@inline
@nogil
@exceptval(check=False)
def greatest_lane(numbers: lanes) -> f32:
    each = cython.cast(p_float, cython.address(numbers))
    for lane in range(LANES // 2):
        each[lane] = max(each[lane], each[lane + LANES // 2])
    for lane in range(LANES // 4):
        each[lane] = max(each[lane], each[lane + LANES // 4])
    return max(each[0], each[LANES // 8])
