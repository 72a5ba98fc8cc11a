"""Branch and bound on a `Covering`, with a multiplier per client and per row, set by deflected subgradient steps."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_double, p_int, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY, fabs, sqrt
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.mapsolve.kernels.base import Stop
from cython.cimports.mapsolve.kernels.covering.repair import Repair

DEFLECTION = cython.declare(cython.double, 0.85)  # The share of the last direction that stays, which damps zigzags.
# A step's size, relative to one that would just reach the limit. It grows after a gain, shrinks faster after a loss,
# and is revived at a new node.
FIRST_STEP = cython.declare(cython.double, 1.5)
LEAST_STEP = cython.declare(cython.double, 1e-4)
LONGER = cython.declare(cython.double, 1.05)
SHORTER = cython.declare(cython.double, 0.9)
REVIVAL = cython.declare(cython.double, 2)
WINDOW = cython.declare(i64, 10)  # Steps between two looks at the pace, at an effort of 1.
PATIENCE = cython.declare(cython.double, 3)  # Steps go on while this many windows at the last pace would close the gap.
MEMORY = cython.declare(cython.double, 0.92)  # Of the average of the relaxation's solutions, per step.
REPAIR_SHARE = cython.declare(cython.double, 0.1)  # Of all work, below the root.
SAVED_LEVELS = cython.declare(i64, 48)  # Deeper ones start from whatever multipliers were used last.
EPSILON = cython.declare(cython.double, 2.0**-52)
# Events of a log: a multiplier, the end of those that bound a node, and a state that they rule out.
PRICE = cython.declare(cython.const[i64], 2)
BOUND = cython.declare(cython.const[i64], 3)
DROP = cython.declare(cython.const[i64], 4)


@final
@cclass
class CoveringSearch(Repair):
    """A client's multiplier is what it offers to pay, and it gives what is left after an option's cost to the variable
    that makes that option available. Any multipliers give a bound: their sum, plus each variable's least score.

    A choice is a state. `dead_from` has the level on which each state died, or 0. For the node under study, `free`
    lists the undecided variables, and the `open` arrays list the clients and options that depend on them.
    """

    root_multipliers: p_double
    saved: p_double
    multipliers: p_double
    best_multipliers: p_double
    direction: p_double
    count: i64
    level: i64
    dead_from: p_i64
    free: p_i64
    free_count: i64
    relaxed: p_i64
    picked: p_uchar
    average: p_double
    offered: p_double
    settled_cost: float
    settled_sums: p_double
    open_count: i64
    open_client: p_i64
    open_start: p_i64
    open_cap: p_double
    open_blocker: p_int
    open_cost: p_double
    open_end: p_i64
    settled_price: p_double
    noise: float
    step_size: float
    repair_work: float

    def __init__(self, form: Any, hard: float, stop: Stop | None = None, seed: int = 0) -> None:
        Repair.__init__(self, form, hard, stop, seed)
        self.count = count = len(form.multipliers)
        self.step_size = FIRST_STEP
        self.root_multipliers, self.saved = self.floats(form.multipliers), self.new_floats(SAVED_LEVELS * count)
        self.multipliers, self.best_multipliers = self.new_floats(count), self.new_floats(count)
        self.direction, self.settled_sums = self.new_floats(count), self.new_floats(self.row_count)
        self.dead_from, self.picked = self.new_ints(self.state_count), self.new_flags(self.state_count)
        self.average, self.offered = self.new_floats(self.state_count), self.new_floats(self.state_count)
        self.free, self.relaxed = self.new_ints(self.width), self.new_ints(self.width)
        self.open_client, self.open_cap = self.new_ints(count), self.new_floats(count)
        self.settled_price = self.new_floats(count)
        self.open_start, self.open_end = self.new_ints(count + 1), self.new_ints(count)
        self.open_blocker, self.open_cost = self.new_small_ints(len(form.cost)), self.new_floats(len(form.cost))

    @cfunc
    @nogil
    @exceptval(check=False)
    def begin(self) -> cython.void:
        memcpy(self.multipliers, self.root_multipliers, 8 * self.count)
        self.level = 1
        for state in range(self.state_count):
            self.dead_from[state] = self.unary[state] == INFINITY

    @cfunc
    @nogil
    @exceptval(check=False)
    def keep(self) -> cython.void:
        memcpy(self.root_multipliers, self.multipliers, 8 * self.count)
        for state in range(self.state_count):
            self.unary[state] = INFINITY if self.dead_from[state] else self.unary[state]

    @cfunc
    @nogil
    @exceptval(check=False)
    def take(self, choice: i64) -> cython.void:
        if self.level < SAVED_LEVELS:
            memcpy(self.saved + self.level * self.count, self.multipliers, 8 * self.count)
        self.level += 1
        for state in range(self.state_start[self.variable_of[choice]], self.state_start[self.variable_of[choice] + 1]):
            if state != choice:
                self.refuse(state)

    @cfunc
    @nogil
    @exceptval(check=False)
    def leave(self) -> cython.void:
        for state in range(self.state_count):
            self.dead_from[state] = 0 if self.dead_from[state] == self.level else self.dead_from[state]
        self.level -= 1
        if self.level < SAVED_LEVELS:
            memcpy(self.multipliers, self.saved + self.level * self.count, 8 * self.count)

    @cfunc
    @nogil
    @exceptval(check=False)
    def refuse(self, choice: i64) -> cython.void:
        self.dead_from[choice] = self.dead_from[choice] or self.level

    @cfunc
    @nogil
    @exceptval(check=False)
    def examine(self, effort: float) -> i64:
        while self.list_free():
            if not self.list_open() or not self.free_count:
                self.note_prices(False)
                if self.settled_cost < INFINITY:
                    self.try_states(self.relaxed)
                return -1
            is_open = self.ascend(effort)
            self.note_prices(True)
            if not is_open:
                return -1
            if not self.drop_costly_states():
                return self.choose()
        self.note(BOUND, 0, 0)
        return -1

    @cfunc
    @nogil
    @exceptval(check=False)
    def note_prices(self, has_ascended: bint) -> cython.void:
        """A settled client pays its cost. Once all variables are settled, so does a row."""
        for place in range(self.count if self.logs else 0):
            price: float = self.multipliers[place] if has_ascended else 0.0
            row: i64 = place - self.client_count
            if row < 0 and self.settled_price[place] >= 0:
                price = min(self.settled_price[place], self.hard)
            elif row >= 0 and not self.free_count:
                price = self.hard * (
                    (self.settled_sums[row] > self.high[row]) - (self.settled_sums[row] < self.low[row])
                )
            if price:
                self.note(PRICE, place, price)
        self.note(BOUND, 0, 0)

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_free(self) -> bint:
        """Settle the variables with one live state, which `picked` marks. False if one has none."""
        self.free_count, self.settled_cost = 0, 0.0
        memset(self.settled_sums, 0, 8 * self.row_count)
        for variable in range(self.width):
            live: i64 = 0
            for state in range(self.state_start[variable], self.state_start[variable + 1]):
                self.picked[state], self.scores[state] = False, INFINITY
                if not self.dead_from[state]:
                    live, self.relaxed[variable] = live + 1, state
            if not live:
                return False
            self.free[self.free_count], state = variable, self.relaxed[variable]
            self.free_count += live > 1
            if live == 1:
                self.settled_cost, self.picked[state], self.scores[state] = (
                    self.settled_cost + self.unary[state],
                    True,
                    0,
                )
                for term in range(self.term_start[state], self.term_start[state + 1]):
                    self.settled_sums[self.term_row[term]] += self.term_weight[term]
        self.work += 100 + 4 * self.state_count + (self.term_start[self.state_count] >> 1)
        return True

    @cfunc
    @nogil
    @exceptval(check=False)
    def list_open(self) -> bint:
        """A client pays no more than for an option that is sure to be available. False if one cannot be served."""
        end: i64 = 0
        self.open_count = 0
        for client in range(self.client_count):
            cap, option = self.fallback[client], self.option_start[client]
            while option < self.option_start[client + 1] and self.cost[option] < cap:
                blocker = self.blocker[option]
                self.open_blocker[end], self.open_cost[end] = blocker, self.cost[option]
                cap = self.cost[option] if self.dead_from[blocker] else cap
                end, option = end + (not (self.picked[blocker] | (self.dead_from[blocker] > 0))), option + 1
            self.work += 8 + 2 * (option - self.option_start[client])
            first, self.settled_price[client] = self.open_start[self.open_count], -1
            if end == first or self.open_cost[first] >= cap:
                self.settled_cost, self.settled_price[client], end = self.settled_cost + cap, cap, first
                continue
            self.open_client[self.open_count], self.open_cap[self.open_count] = client, cap
            self.multipliers[client] = min(cap, max(self.open_cost[first], self.multipliers[client]))
            self.open_count += 1
            self.open_start[self.open_count] = end
        return self.settled_cost < INFINITY

    @cfunc
    @nogil
    @exceptval(check=False)
    def evaluate(self) -> float:
        """The bound at the multipliers, before `noise`. Sets the `scores` and the `relaxed` states."""
        total, magnitude = self.settled_cost, self.settled_cost
        for index in range(self.free_count):
            for state in range(self.state_start[self.free[index]], self.state_start[self.free[index] + 1]):
                self.offered[state] = 0
        offered, blockers, costs = self.offered, self.open_blocker, self.open_cost
        seen: i64 = 0
        for index in range(self.open_count):
            price, option, end = (
                self.multipliers[self.open_client[index]],
                self.open_start[index],
                self.open_start[index + 1],
            )
            while option < end and costs[option] < price:
                offered[blockers[option]] += price - costs[option]
                option += 1
            self.open_end[index], total, seen = option, total + price, seen + option - self.open_start[index]
        prices, magnitude = self.multipliers + self.client_count, total
        for row in range(self.row_count):
            rent = prices[row] * (self.settled_sums[row] - self.aim(row, prices[row])) if prices[row] else 0.0
            total, magnitude = total + rent, magnitude + fabs(rent)
        self.noise = magnitude
        for index in range(self.free_count):
            total += self.score_states(self.free[index])
        self.noise *= EPSILON * (self.count + self.width)
        self.work += 30 + 2 * seen + 16 * self.open_count + 10 * self.row_count
        return total

    @cfunc
    @nogil
    @exceptval(check=False)
    def aim(self, row: i64, price: float) -> float:
        """The end of its range to which a price holds the row's sum."""
        return self.high[row] if price > 0 else self.low[row]

    @cfunc
    @nogil
    @exceptval(check=False)
    def score_states(self, variable: i64) -> float:
        """A state gets what is offered against the variable's other states. Returns the least score."""
        first, end, prices = (
            self.state_start[variable],
            self.state_start[variable + 1],
            self.multipliers + self.client_count,
        )
        offered, least, best = 0.0, cython.declare(cython.double, INFINITY), first
        for state in range(first, end):
            offered += self.offered[state]
        for state in range(first, end):
            if not self.dead_from[state]:
                score = self.unary[state] + self.offered[state] - offered
                for term in range(self.term_start[state], self.term_start[state + 1]):
                    score += prices[self.term_row[term]] * self.term_weight[term]
                self.scores[state], self.picked[state] = score, False
                best, least = state if score < least else best, min(least, score)
        self.relaxed[variable], self.picked[best] = best, True
        self.noise += fabs(least) + offered + self.unary[best]
        self.work += 6 + 4 * (end - first) + 1.5 * (self.term_start[end] - self.term_start[first])
        return least

    @cfunc
    @nogil
    @exceptval(check=False)
    def deflect(self, memory: float) -> float:
        """Add the subgradient to the direction, within what the multipliers may be; return its squared length."""
        length, blockers, picked = 0.0, self.open_blocker, self.picked
        for index in range(self.open_count):
            client, served = self.open_client[index], self.open_end[index] - self.open_start[index]
            for option in range(self.open_start[index], self.open_end[index]):
                served -= picked[blockers[option]]
            way = DEFLECTION * self.direction[client] + (1 - served)
            stuck: bint = way > 0 and self.multipliers[client] >= self.open_cap[index]
            stuck |= way < 0 and self.multipliers[client] <= self.open_cost[self.open_start[index]]
            self.direction[client] = way = 0 if stuck else way
            length += way * way
        memcpy(self.sums, self.settled_sums, 8 * self.row_count)
        for index in range(self.free_count):
            for state in range(self.state_start[self.free[index]], self.state_start[self.free[index] + 1]):
                self.average[state] = memory * self.average[state] + (1 - memory) * picked[state]
            state = self.relaxed[self.free[index]]
            for term in range(self.term_start[state], self.term_start[state + 1]):
                self.sums[self.term_row[term]] += self.term_weight[term]
        for row in range(self.row_count):
            way = self.deflect_row(row)
            length += way * way
        return length

    @cfunc
    @nogil
    @exceptval(check=False)
    def deflect_row(self, row: i64) -> float:
        place, total = self.client_count + row, self.sums[row]
        price = self.multipliers[place]
        aim = self.aim(row, price) if price else min(max(total, self.low[row]), self.high[row])
        way = DEFLECTION * self.direction[place] + (total - aim) / self.units[row]
        self.direction[place] = 0 if price == self.held(row, price + way * self.rates[row] if way else price) else way
        return self.direction[place]

    @cfunc
    @nogil
    @exceptval(check=False)
    def held(self, row: i64, price: float) -> float:
        """The nearest price that the row allows."""
        least, most = (
            -self.rates[row] if self.low[row] > 0 else 0.0,
            self.rates[row] if self.high[row] < INFINITY else 0.0,
        )
        return min(max(price, least), most)

    @cfunc
    @nogil
    @exceptval(check=False)
    def advance(self, step: float) -> cython.void:
        for index in range(self.open_count):
            client = self.open_client[index]
            price = max(
                self.open_cost[self.open_start[index]], self.multipliers[client] + step * self.direction[client]
            )
            self.multipliers[client] = min(self.open_cap[index], price)
        for place in range(self.client_count, self.count):
            row = place - self.client_count
            self.multipliers[place] = self.held(
                row, self.multipliers[place] + step * self.direction[place] / self.units[row]
            )

    @cfunc
    @nogil
    @exceptval(check=False)
    def ascend(self, effort: float) -> bint:
        """Leave the best multipliers and their scores; False if they close the node."""
        memset(self.direction, 0, 8 * self.count)
        window, size = cython.cast(i64, WINDOW * effort), min(FIRST_STEP, REVIVAL * self.step_size)
        steps: i64 = 0
        looked: float = -INFINITY
        last: float = -INFINITY
        self.bound = -INFINITY
        while not (steps and self.stopped()):
            value = self.evaluate()
            size, last = min(FIRST_STEP, size * (LONGER if value > last else SHORTER)), value
            if value - self.noise > self.bound:
                self.bound = value - self.noise
                memcpy(self.best_multipliers, self.multipliers, 8 * self.count)
            length = self.deflect(min(MEMORY, steps / (steps + 1.0)))
            steps += 1
            if self.bound < self.limit and (not length or (steps % WINDOW == 0 and self.may_repair(effort))):
                self.repair()
            if self.bound >= self.limit or not length:
                break
            if steps % window == 0:
                if (self.bound - looked) * PATIENCE * effort < self.limit - self.bound:
                    break
                looked = self.bound
            self.advance(size * (self.limit + self.slack - value) / length)
        self.step_size = max(size, LEAST_STEP)
        memcpy(self.multipliers, self.best_multipliers, 8 * self.count)
        if self.bound < self.limit:
            self.evaluate()
        return self.bound < self.limit

    @cfunc
    @nogil
    @exceptval(check=False)
    def may_repair(self, effort: float) -> bint:
        return self.repair_work <= REPAIR_SHARE * sqrt(effort) * self.work

    @cfunc
    @nogil
    @exceptval(check=False)
    def repair(self) -> cython.void:
        self.repair_work -= self.work
        self.try_states(self.relaxed)
        self.repair_work += self.work

    @cfunc
    @nogil
    @exceptval(check=False)
    def drop_costly_states(self) -> bint:
        """Kill the states whose scores close the gap; say whether that leaves the node worth a second look."""
        settled: i64 = 0
        for index in range(self.free_count):
            variable, live = self.free[index], cython.declare(i64, 0)
            highest = self.scores[self.relaxed[variable]] + self.limit - self.bound
            for state in range(self.state_start[variable], self.state_start[variable + 1]):
                if state != self.relaxed[variable] and self.scores[state] >= highest:
                    self.note(DROP, state, 0)
                    self.refuse(state)
                live += not self.dead_from[state]
            settled += live == 1
            self.free[index] = variable if live > 1 else -1
        return 2 * settled > self.free_count

    @cfunc
    @nogil
    @exceptval(check=False)
    def choose(self) -> i64:
        """The likeliest state of the variable that the relaxation is least sure of, where most is at stake."""
        best, best_score = cython.declare(i64, -1), -1.0
        for index in range(self.free_count):
            variable = self.free[index]
            if variable >= 0:
                likeliest, stake = self.relaxed[variable], self.slack
                for state in range(self.state_start[variable], self.state_start[variable + 1]):
                    if not self.dead_from[state]:
                        likeliest = state if self.average[state] > self.average[likeliest] else likeliest
                        stake += self.unary[state] + self.offered[state]
                score = (1.001 - self.average[likeliest]) * stake
                if score > best_score:
                    best, best_score = likeliest, score
        return best
