"""A first-order solver for the linear program of cycle inequalities."""

from __future__ import annotations

from typing import Any

import cython
from cython import cclass, cfunc, exceptval, final, nogil, p_double, p_int
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import sqrt
from cython.cimports.mapsolve.kernels.base import Kernel
from cython.cimports.mapsolve.kernels.crew import Crew

CHECK_EVERY = cython.declare(i64, 16)
BLOCK = cython.declare(cython.const[i64], 1024)  # Columns: long runs of one length, which still lie near.
LINE_COST = cython.declare(i64, 4)  # What a row or column costs beyond its terms, in terms.
LENGTHS = cython.declare(i64, 32)  # Longer lines are rare, and stay unsorted.
PRIMAL_STEP = cython.declare(i64, 0)
DUAL_STEP = cython.declare(i64, 1)
MEASURE = cython.declare(i64, 2)
RESTART = cython.declare(i64, 3)
ARRANGE = cython.declare(i64, 4)
FILL = cython.declare(i64, 5)


@final
@cclass
class Side(Kernel):
    """The columns of the program or its rows, here called lines, with the variable that each one has.

    They are sorted by block, and then by length, so that the processor foresees where each line ends. `order` has
    each line's number in the program, and `place` is its inverse. `terms` are signed indices into the other side:
    2i reads `mirrored[2i] = v[i]`, and 2i + 1 reads `-v[i]`.
    """

    count: i64
    seats: i64
    share_start: p_i64
    key_start: p_i64
    order: p_int
    place: p_int
    start: p_int
    terms: p_int
    lengths: p_int  # By the lines' numbers in the program.
    step: p_double
    value: p_double
    iterate: p_double
    anchor: p_double
    mirrored: p_double
    moved: p_double  # For each share, the squared length of its last step or of its way from the anchor.

    def __init__(self, count: i64, block_count: i64, term_count: i64, seats: i64) -> None:
        Kernel.__init__(self)
        self.count, self.seats, self.key_start = count, seats, self.new_ints(block_count * LENGTHS + 2)
        self.share_start, self.moved = self.new_ints(seats + 1), self.new_floats(seats)
        self.order, self.place = self.new_small_ints(count), self.new_small_ints(count)
        self.start, self.terms = self.new_small_ints(count + 1), self.new_small_ints(term_count)
        self.lengths = self.new_small_ints(count)
        self.step, self.value = self.new_floats(count), self.new_floats(count)
        self.iterate, self.anchor = self.new_floats(count), self.new_floats(count)
        self.mirrored = self.new_floats(2 * count)

    @cfunc
    @nogil
    @exceptval(check=False)
    def arrange(self, block_count: i64, values: p_double) -> cython.void:
        """`place` comes in with each line's block, and `lengths` filled."""
        starts, lengths = self.key_start, self.lengths
        for line in range(self.count):
            self.place[line] = self.place[line] * LENGTHS + min(lengths[line], LENGTHS - 1)
            starts[self.place[line] + 2] += 1
        for key in range(block_count * LENGTHS):
            starts[key + 2] += starts[key + 1]
        for line in range(self.count):
            place = starts[self.place[line] + 1]
            starts[self.place[line] + 1] += 1
            self.place[line], self.order[place] = place, line
        for place in range(self.count):
            line = self.order[place]
            self.start[place + 1] = self.start[place] + lengths[line]
            self.step[place], self.value[place] = 1.0 / max(1, lengths[line]), values[line]
        cost: i64 = self.start[self.count] + LINE_COST * self.count
        for share in range(self.seats):
            end = self.share_start[share]
            while (self.start[end] + LINE_COST * end) * self.seats < cost * (share + 1):
                end += 1
            self.share_start[share + 1] = end

    @cfunc
    @nogil
    @exceptval(check=False)
    def restart(self, share: i64) -> cython.void:
        for line in range(self.share_start[share], self.share_start[share + 1]):
            self.iterate[line] = self.anchor[line] = self.mirrored[2 * line] = self.value[line]
            self.mirrored[2 * line + 1] = -self.value[line]

    @cfunc
    @nogil
    @exceptval(check=False)
    def measure(self, share: i64) -> cython.void:
        moved = 0.0
        for line in range(self.share_start[share], self.share_start[share + 1]):
            move = self.value[line] - self.anchor[line]
            moved += move * move / self.step[line]
        self.moved[share] = moved

    @cfunc
    @nogil
    @exceptval(check=False)
    def total_moved(self) -> float:
        total = 0.0
        for share in range(self.seats):
            total += self.moved[share]
        return total

    @cfunc
    @nogil
    @exceptval(check=False)
    def write(self, values: p_double) -> cython.void:
        for line in range(self.count):
            values[line] = self.value[self.place[line]]


@final
@cclass
class PrimalDual(Crew):
    """Maximises weights . z over a box and `Cycles`, by restarted Halpern PDHG with reflection (Lu and Yang 2024).

    Steps are diagonal (Pock and Chambolle 2011), so none needs tuning. The program's `agreement` and `multipliers` are
    a warm start going in, and always within their bounds coming out. The iterates themselves may leave them.
    Columns of near `ranks` lie in one block with their rows, so threads read little that another has written.
    """

    block_count: i64
    columns: Side
    rows: Side
    weights: p_double
    lower: p_double
    upper: p_double
    agreement: p_double
    multipliers: p_double
    given_weights: p_double
    box: p_double
    start: p_i64
    terms: p_i64
    ranks: p_i64
    iterations: i64
    phase: i64
    pull: float
    balance = cython.declare(cython.double, visibility="readonly")

    def __init__(self, program: Any, ranks: Any, iterations: i64, balance: float) -> None:
        """`balance` weighs dual steps against primal ones, and adapts."""
        count: i64 = len(ranks)
        Crew.__init__(self, program.team.seats, program.stop)
        self.block_count = count // BLOCK + 1
        self.iterations, self.balance = iterations, balance
        self.agreement, self.multipliers = self.floats(program.agreement), self.floats(program.multipliers)
        self.columns = Side(count, self.block_count, len(program.cycles.terms), self.seats)
        self.rows = Side(len(program.multipliers), self.block_count, len(program.cycles.terms), self.seats)
        self.weights, self.lower, self.upper = self.new_floats(count), self.new_floats(count), self.new_floats(count)
        self.given_weights, self.box = self.floats(program.weights), self.floats(program.box.ravel())
        self.start, self.terms = self.ints(program.cycles.start), self.ints(program.cycles.terms)
        self.ranks = self.ints(ranks)

    def run(self, seat: i64) -> None:
        with nogil:
            if seat:
                self.assist(seat)
            else:
                self.lead()
                self.dismiss()
                self.columns.write(self.agreement)
                self.rows.write(self.multipliers)

    @cfunc
    @nogil
    @exceptval(check=False)
    def block_of(self, column: i64) -> cython.int:
        return cython.cast(cython.int, self.ranks[column] // BLOCK)

    @cfunc
    @nogil
    @exceptval(check=False)
    def arrange_columns(self) -> cython.void:
        for column in range(self.columns.count):
            self.columns.place[column] = self.block_of(column)
        degrees = self.columns.lengths
        for slot in range(self.start[self.rows.count]):
            degrees[self.terms[slot] >> 1] += 1
        self.columns.arrange(self.block_count, self.agreement)

    @cfunc
    @nogil
    @exceptval(check=False)
    def arrange_rows(self) -> cython.void:
        for row in range(self.rows.count):
            self.rows.place[row] = self.block_of(self.terms[self.start[row]] >> 1)
            self.rows.lengths[row] = self.start[row + 1] - self.start[row]
        self.rows.arrange(self.block_count, self.multipliers)

    @cfunc
    @nogil
    @exceptval(check=False)
    def fill_columns(self) -> cython.void:
        """This counts their `lengths` down."""
        left = self.columns.lengths
        for row in range(self.rows.count):
            for slot in range(self.start[row], self.start[row + 1]):
                column = self.terms[slot] >> 1
                at = self.columns.start[self.columns.place[column] + 1] - left[column]
                self.columns.terms[at] = 2 * self.rows.place[row] + (self.terms[slot] & 1)
                left[column] -= 1

    @cfunc
    @nogil
    @exceptval(check=False)
    def fill_rows_and_box(self) -> cython.void:
        for row in range(self.rows.count):
            written = self.rows.terms + self.rows.start[self.rows.place[row]]
            for slot in range(self.start[row], self.start[row + 1]):
                written[slot - self.start[row]] = 2 * self.columns.place[self.terms[slot] >> 1] + (self.terms[slot] & 1)
        for column in range(self.columns.count):
            place = self.columns.place[column]
            self.weights[place] = self.given_weights[column]
            self.lower[place], self.upper[place] = self.box[column], self.box[self.columns.count + column]

    @cfunc
    @nogil
    @exceptval(check=False)
    def lead(self) -> cython.void:
        since_restart: i64 = 0
        first_error = last_error = 0.0
        self.on_all_shares(ARRANGE)
        self.on_all_shares(FILL)
        self.on_all_shares(RESTART)
        for _ in range(self.iterations):
            since_restart += 1
            self.pull = 1.0 / (since_restart + 1)
            self.on_all_shares(PRIMAL_STEP)
            self.on_all_shares(DUAL_STEP)
            if since_restart == 1:
                first_error = last_error = self.error()
            elif since_restart % CHECK_EVERY == 0:
                error: float = self.error()
                if error <= 0.2 * first_error or last_error < error <= 0.8 * first_error:
                    self.rebalance()
                    self.on_all_shares(RESTART)
                    since_restart = 0
                last_error = error
                if self.stopped():
                    break
        self.rebalance()

    @cfunc
    @nogil
    @exceptval(check=False)
    def on_all_shares(self, phase: i64) -> cython.void:
        self.phase = phase
        self.run_phase()

    @cfunc
    @nogil
    @exceptval(check=False)
    def work_on(self, share: i64) -> cython.void:
        if self.phase == PRIMAL_STEP:
            self.step_primal(share)
        elif self.phase == DUAL_STEP:
            self.step_dual(share)
        elif self.phase == MEASURE:
            self.columns.measure(share)
            self.rows.measure(share)
        elif self.phase == RESTART:
            self.columns.restart(share)
            self.rows.restart(share)
        else:
            self.lay_out(share)

    @cfunc
    @nogil
    @exceptval(check=False)
    def lay_out(self, share: i64) -> cython.void:
        """The first share takes the columns, and the last one the rows."""
        if share == 0 and self.phase == ARRANGE:
            self.arrange_columns()
        elif share == 0:
            self.fill_columns()
        if share == self.seats - 1 and self.phase == ARRANGE:
            self.arrange_rows()
        elif share == self.seats - 1:
            self.fill_rows_and_box()

    @cfunc
    @nogil
    @exceptval(check=False)
    def error(self) -> float:
        """The length of the last step."""
        primal_move, dual_move = self.columns.total_moved(), self.rows.total_moved()
        return sqrt(self.balance * primal_move + dual_move / self.balance)

    @cfunc
    @nogil
    @exceptval(check=False)
    def rebalance(self) -> cython.void:
        """Move the balance part of the way to the ratio of the distances travelled since the last restart."""
        self.on_all_shares(MEASURE)
        primal_move, dual_move = self.columns.total_moved(), self.rows.total_moved()
        if primal_move > 0 and dual_move > 0:
            self.balance *= min(2.0, max(0.5, sqrt(sqrt(dual_move / primal_move) / self.balance)))

    @cfunc
    @nogil
    @exceptval(check=False)
    def step_primal(self, share: i64) -> cython.void:
        scale, pull, moved = 1 / self.balance, self.pull, 0.0
        start, terms, duals = self.columns.start, self.columns.terms, self.rows.mirrored
        iterate, mirrored = self.columns.iterate, self.columns.mirrored
        for column in range(self.columns.share_start[share], self.columns.share_start[share + 1]):
            gradient = self.weights[column]
            for slot in range(start[column], start[column + 1]):
                gradient -= duals[terms[slot]]
            old = iterate[column]
            new: float = old + scale * self.columns.step[column] * gradient
            new = min(self.upper[column], max(self.lower[column], new))
            reflected: float = 2 * new - old
            self.columns.value[column], mirrored[2 * column], mirrored[2 * column + 1] = new, reflected, -reflected
            iterate[column] = reflected + pull * (self.columns.anchor[column] - reflected)
            moved += (new - old) * (new - old)
        self.columns.moved[share] = moved

    @cfunc
    @nogil
    @exceptval(check=False)
    def step_dual(self, share: i64) -> cython.void:
        balance, pull, moved = self.balance, self.pull, 0.0
        start, terms, primals = self.rows.start, self.rows.terms, self.columns.mirrored
        iterate, mirrored = self.rows.iterate, self.rows.mirrored
        for row in range(self.rows.share_start[share], self.rows.share_start[share + 1]):
            excess: float = 2 - (start[row + 1] - start[row])
            for slot in range(start[row], start[row + 1]):
                excess += primals[terms[slot]]
            old = iterate[row]
            new: float = max(0.0, old + balance * self.rows.step[row] * excess)
            following: float = 2 * new - old + pull * (self.rows.anchor[row] - 2 * new + old)
            self.rows.value[row], iterate[row] = new, following
            mirrored[2 * row], mirrored[2 * row + 1] = following, -following
            moved += (new - old) * (new - old)
        self.rows.moved[share] = moved
