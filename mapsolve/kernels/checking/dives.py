"""Replaying a branch and bound in which tables and their variables pass values to and fro.

All numbers are whole, and are kept small enough for their sums to be exact, so nothing is rounded.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, double, exceptval, final, inline, p_double, p_int
from cython import longlong as i64
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, fabs, rint

MOST_EQUALS = cython.declare(cython.const[i64], 4)  # Among more variables, each in turn takes all that it can.
# A table's block in `state`: its top, how many of its rows are listed, whether it is spent, and its shifts.
TOP = cython.declare(cython.const[i64], 0)
LISTED = cython.declare(cython.const[i64], 1)
SPENT = cython.declare(cython.const[i64], 2)


@cython.boundscheck(False)
@cython.wraparound(False)
@cython.initializedcheck(False)
@cclass
class Shifts:
    """Tables are linked to nodes: first the variables, then separators. `state` holds each node's belief, then each
    table's block. A residual is an entry plus the shift of each link for its node's state.

    Invariant: an assignment that fits the decisions falls `limit` or more below the `ceiling`, or else it has nothing
    that is dead (-inf) or unlisted. It then falls at least `fall`, plus how far its beliefs lie below 0, plus how far
    its residuals lie below their tops in the tables that are not spent. No belief is above 0, nor a residual above its
    top.

    Its arrays are built by the checker, so no index is checked again.
    """

    node_start: i64[::1]
    link_start: i64[::1]
    nodes: i64[::1]
    owner_start: i64[::1]
    shift_start: i64[::1]
    is_matrix: i64[::1]
    row_start: i64[::1]
    column_start: i64[::1]
    values: double[::1]
    columns: cython.int[::1]
    state: double[::1]
    totals: double[::1]
    marginal: double[::1]
    takers: i64[::1]
    live: i64[::1]
    trail: double[::1]
    trail_length: i64
    saved_at: i64[::1]
    epoch: i64
    variable_count: i64
    node_count: i64
    largest: double
    is_inexact: bint
    ceiling = cython.declare(double, visibility="readonly")
    fall: double
    limit: double

    def __init__(self, arrays: Any) -> None:
        """See `certificate.search`. `owner_start` has where each node's
        belief and each table's block begin."""
        self.node_start, self.link_start, self.nodes = arrays.node_start, arrays.link_start, arrays.nodes
        self.variable_count = arrays.variable_count
        self.owner_start, self.shift_start, self.state = arrays.owner_start, arrays.shift_start, arrays.state
        self.is_matrix, self.row_start, self.column_start = arrays.is_matrix, arrays.row_start, arrays.column_start
        self.values, self.columns, self.largest = arrays.values, arrays.columns, arrays.largest
        self.node_count, longest = len(arrays.node_start) - 1, np.diff(arrays.node_start).max(initial=0)
        self.totals, self.marginal = np.zeros(np.diff(arrays.row_start).max(initial=0)), np.zeros(longest)
        self.takers = np.zeros(np.diff(arrays.link_start).max(initial=0), np.int64)
        self.live, self.saved_at = np.zeros(longest, np.int64), np.zeros(len(arrays.owner_start), np.int64)
        self.trail, self.epoch, self.limit = np.zeros(0), 1, INFINITY
        for table in range(len(self.is_matrix)):
            self.state[self.owner_start[self.node_count + table] + TOP] = top = self.top_of(table)
            self.ceiling = self.checked(self.ceiling + top)
        for node in range(self.node_count):
            self.ceiling = self.checked(self.ceiling + self.normalise(node))

    @final
    @cfunc
    @inline
    @exceptval(check=False)
    def checked(self, number: double) -> double:
        self.is_inexact |= (self.largest < fabs(number)) & (fabs(number) < INFINITY)
        return number

    @final
    @cfunc
    @inline
    @exceptval(-1, check=False)
    def save(self, owner: i64) -> i64:
        """Put a belief or a block on the trail, once per epoch."""
        if self.saved_at[owner] != self.epoch:
            first, length = self.owner_start[owner], self.owner_start[owner + 1] - self.owner_start[owner]
            if self.trail_length + length >= len(self.trail):
                self.trail = np.append(self.trail, np.zeros(self.trail_length + length + 1))
            for place in range(length):
                self.trail[self.trail_length + place] = self.state[first + place]
            self.trail[self.trail_length + length], self.saved_at[owner] = owner, self.epoch
            self.trail_length += length + 1
        return 0

    @final
    @cfunc
    @exceptval(check=False)
    def undo(self, mark: i64) -> cython.void:
        while self.trail_length > mark:
            owner = cython.cast(i64, self.trail[self.trail_length - 1])
            first, length = self.owner_start[owner], self.owner_start[owner + 1] - self.owner_start[owner]
            self.trail_length -= length + 1
            for place in range(length):
                self.state[first + place] = self.trail[self.trail_length + place]
        self.epoch += 1

    @final
    @cfunc
    @exceptval(check=False)
    def normalise(self, node: i64) -> double:
        """Take the maximum out of a belief, and return it."""
        top: double = -INFINITY
        for state in range(self.node_start[node], self.node_start[node + 1]):
            top = max(top, self.state[state])
        for state in range(self.node_start[node], self.node_start[node + 1] if top > -INFINITY else 0):
            self.state[state] -= top
        return top

    @cfunc
    def decide(self, variable: i64, first: i64, last: i64, takes: bint) -> cython.void:
        """Keep only the variable's states from `first` to `last`, or only its others."""
        self.epoch += 1
        self.save(variable)
        for state in range(self.node_start[variable], self.node_start[variable + 1]):
            if (first <= state <= last) != takes:
                self.state[state] = -INFINITY
        self.fall = self.checked(self.fall - self.normalise(variable))

    @final
    @cfunc
    @inline
    @exceptval(check=False)
    def size(self, link: i64) -> i64:
        return self.node_start[self.nodes[link] + 1] - self.node_start[self.nodes[link]]

    @final
    @cfunc
    @exceptval(-1, check=False)
    def absorb(self, link: i64) -> i64:
        """Move a node's belief into the link's shift, and count its live states."""
        self.save(self.nodes[link])
        belief, shift, live = self.node_start[self.nodes[link]], self.shift_start[link], cython.declare(i64, 0)
        for state in range(self.size(link)):
            self.state[shift + state] = self.checked(self.state[shift + state] + self.state[belief + state])
            if self.state[belief + state] > -INFINITY:
                self.state[belief + state], live = 0, live + 1
        return live

    @final
    @cfunc
    @exceptval(check=False)
    def top_of(self, table: i64) -> double:
        """The greatest residual. A matrix leaves its first link's `marginal`, and a list its residuals in `totals`."""
        top: double = -INFINITY
        first, row = self.link_start[table], self.row_start[table]
        if self.is_matrix[table]:
            self.fill_marginal(table, first)
            for state in range(self.size(first)):
                top = max(top, self.marginal[state])
            return top
        count, totals = self.listed(table), cython.address(self.totals[0])
        for place in range(count):
            totals[place] = self.values[row + place]
        for link in range(first, self.link_start[table + 1]):
            shift, column = cython.address(self.state[self.shift_start[link]]), self.column(link)
            for place in range(count):
                totals[place] += shift[column[place]]
        for place in range(count):
            top = max(top, totals[place])
        return top

    @final
    @cfunc
    @inline
    @exceptval(check=False)
    def listed(self, table: i64) -> i64:
        """How many rows a list has. A matrix has none."""
        block: i64 = self.owner_start[self.node_count + table]
        return 0 if self.is_matrix[table] else cython.cast(i64, self.state[block + LISTED])

    @final
    @cfunc
    @inline
    @exceptval(check=False)
    def column(self, link: i64) -> p_int:
        return cython.address(self.columns[self.column_start[link]])

    @final
    @cfunc
    @exceptval(check=False)
    def fill_marginal(self, table: i64, link: i64) -> cython.void:
        """The greatest residual for each state of the link's node."""
        marginal, totals, column = cython.address(self.marginal[0]), cython.address(self.totals[0]), self.column(link)
        for state in range(self.size(link)):
            marginal[state] = -INFINITY
        for place in range(self.listed(table)):
            marginal[column[place]] = max(marginal[column[place]], totals[place])
        if self.is_matrix[table]:
            self.maximise_matrix(table, link, marginal)

    @final
    @cfunc
    @exceptval(check=False)
    def maximise_matrix(self, table: i64, link: i64, marginal: p_double) -> cython.void:
        first, size = self.link_start[table], self.size(link)
        other: i64 = 2 * first + 1 - link
        own, theirs = (
            cython.address(self.state[self.shift_start[link]]),
            cython.address(self.state[self.shift_start[other]]),
        )
        down: i64 = self.size(other) if link == first else 1
        across: i64 = 1 if link == first else size
        live, count = cython.address(self.live[0]), cython.declare(i64, 0)
        for state in range(size):
            live[count] = state
            count += own[state] > -INFINITY
        for their_state in range(self.size(other)):
            line, shift = cython.address(self.values[self.row_start[table] + their_state * across]), theirs[their_state]
            if shift > -INFINITY and down == 1 and count:  # Neighbouring entries suit the vector unit, dead or not.
                for state in range(live[0], live[count - 1] + 1):
                    marginal[state] = max(marginal[state], line[state] + shift)
            elif shift > -INFINITY:
                for place in range(count):
                    marginal[live[place]] = max(marginal[live[place]], line[live[place] * down] + shift)
        for state in range(size):
            marginal[state] += own[state]

    @final
    @cfunc
    @exceptval(check=False)
    def give(self, table: i64, link: i64, share: double, margin: double) -> cython.void:
        """Move a share of how far `marginal` lies below the top into the belief. States that lose a `margin` die.

        With the margin 0, none does.
        """
        block: i64 = self.owner_start[self.node_count + table]
        belief, shift = self.node_start[self.nodes[link]], self.shift_start[link]
        has_given: bint = False
        for state in range(self.size(link)):
            loss: double = self.state[block + TOP] - self.marginal[state]
            self.marginal[state] = 0
            if 0 < loss < (margin or INFINITY):
                self.marginal[state] = loss = loss if share == 1 else rint(share * loss)
                self.state[belief + state], has_given = self.checked(self.state[belief + state] - loss), True
                self.state[shift + state] = self.checked(self.state[shift + state] + loss)
            elif loss and margin:
                self.state[belief + state] = self.state[shift + state] = -INFINITY
        marginal, totals, column = cython.address(self.marginal[0]), cython.address(self.totals[0]), self.column(link)
        for place in range(self.listed(table) if has_given else 0):
            totals[place] += marginal[column[place]]

    @final
    @cfunc
    @exceptval(check=False)
    def unlist(self, table: i64, floor: double) -> cython.void:
        """Swap the rows at or below the floor behind the listed ones, where restoring the count brings them back."""
        block, row = self.owner_start[self.node_count + table], self.row_start[table]
        count = cython.cast(i64, self.state[block + LISTED])
        for place in range(count - 1, -1, -1):
            if self.totals[place] <= floor:
                count -= 1
                self.totals[place] = self.totals[count]
                self.values[row + place], self.values[row + count] = self.values[row + count], self.values[row + place]
                for link in range(self.link_start[table], self.link_start[table + 1]):
                    own, last = self.column_start[link] + place, self.column_start[link] + count
                    self.columns[own], self.columns[last] = self.columns[last], self.columns[own]
        self.state[block + LISTED] = count

    @cfunc
    def update(self, table: i64) -> cython.void:
        """The table takes in its nodes' beliefs, and those with several live states take shares of it again."""
        block, first = self.owner_start[self.node_count + table], self.link_start[table]
        if self.state[block + SPENT] or not self.fall < self.limit:
            return
        self.save(self.node_count + table)
        takers: i64 = 0
        variables: i64 = 0
        states = 0.0
        live: i64 = 0
        for link in range(first, self.link_start[table + 1]):
            live = self.absorb(link)
            self.takers[takers], takers, states = link, takers + (live > 1), states + live
            variables += live > 1 and self.nodes[link] < self.variable_count
        top = self.top_of(table)
        self.fall, self.state[block + TOP] = self.fall + (self.state[block + TOP] - top), top
        if not self.fall < self.limit:
            self.fall = self.limit
            return
        margin: double = self.limit - self.checked(self.fall)
        if not self.is_matrix[table]:
            self.unlist(table, top - margin)
        for turn in range(variables):
            share: double = 1.0 / (variables - turn) if variables <= MOST_EQUALS else 1.0
            if not (self.is_matrix[table] and self.takers[turn] == first):
                self.fill_marginal(table, self.takers[turn])
            elif variables == 2:
                share = live / states  # The side with fewer states takes more.
            self.give(table, self.takers[turn], share, margin)
        for turn in range(variables - 1 if variables <= MOST_EQUALS else 0):
            self.fill_marginal(table, self.takers[turn])
            self.give(table, self.takers[turn], 1.0, 0)
        for turn in range(variables, takers):
            self.fill_marginal(table, self.takers[turn])
            self.give(table, self.takers[turn], 1.0, margin)


@final
@cclass
class Dives(Shifts):
    """Invariant: each assignment lies below the node under study, a sibling on its `path` or an `open` node, or else it
    falls `reached` or more.

    Within a part, falls count only the beliefs and tables that its search touches. A decision is as in the format.
    """

    variable_of: i64[::1]
    path: list[tuple[int, int, float]]  # Each decision, with the length of the trail and the fall before it.
    parts: list[tuple[int, int, int, float, float, float]]
    open: dict[tuple[int, ...], float]
    entered: i64  # The depth at which the dive began, or -1 at the root.
    known_fall: double
    root_fall: double
    reached: double

    def __init__(self, arrays: Any) -> None:
        Shifts.__init__(self, arrays)
        self.variable_of = np.repeat(np.arange(self.variable_count), np.diff(self.node_start)[: self.variable_count])
        self.path, self.parts, self.open, self.entered, self.reached = [], [], {(): 0.0}, -1, INFINITY

    def replay(self, events: i64[::1], codes: tuple[int, ...]) -> float:
        """The least fall of any assignment. An event is a table to update, or a code with its operands."""
        limit_code: i64
        enter_code: i64
        branch_code: i64
        close_code: i64
        part_code: i64
        leave_code: i64
        limit_code, enter_code, branch_code, close_code, part_code, leave_code = codes
        at: i64 = 0
        while at < len(events):
            event, at = events[at], at + 1
            if 0 <= event < len(self.is_matrix):
                self.update(event)
            elif event == limit_code:
                self.limit, at = self.checked(events[at]), at + 1
                self.reached = min(self.reached, self.limit)
            elif event == enter_code and self.entered < 0 and events[at] >= 0:
                self.enter(tuple(events[at + 1 : at + 1 + events[at]]))
                at += 1 + min(events[at], len(events))
            elif event == branch_code and self.entered >= 0 and events[at] >= 0:
                self.follow(events[at])
                at += 1
            elif event == close_code and self.entered >= 0:
                self.close()
            elif event == part_code and self.entered >= 0:
                self.epoch += 1
                self.parts.append((len(self.path), self.trail_length, self.epoch, self.fall, self.limit, self.reached))
                self.reached = self.limit
            elif event == leave_code and self.entered >= 0 and not self.parts:
                self.leave()
            else:
                raise IndexError("an event is out of place")
        if self.is_inexact:
            raise OverflowError("its numbers grow too large to be exact")
        if self.entered >= 0:
            raise IndexError("its last dive does not end")
        return min(self.reached, max(self.fall, min(self.open.values(), default=INFINITY)))

    @cfunc
    def follow(self, decision: i64) -> cython.void:
        self.path.append((decision, self.trail_length, self.fall))
        chosen: i64 = decision if decision >= 0 else ~decision
        form, chosen = chosen // len(self.variable_of), chosen % len(self.variable_of)
        last: i64 = len(self.variable_of) if form == 2 else chosen
        self.decide(self.variable_of[chosen], 0 if form == 1 else chosen, last, decision >= 0)

    @cfunc
    def enter(self, decisions: tuple[int, ...]) -> cython.void:
        """What was done at the root stays."""
        if decisions not in self.open or not self.variable_count:
            raise IndexError("it enters a node that is not open")
        self.known_fall, self.root_fall, self.trail_length = self.open.pop(decisions), self.fall, 0
        self.entered = len(decisions)
        for decision in decisions:
            self.follow(decision)
        PyErr_CheckSignals()

    @cfunc
    def close(self) -> cython.void:
        """Give up the node under study, and go on with the last sibling of the part or the dive, or else end that."""
        self.reached = min(self.reached, self.fall if self.parts else max(self.fall, self.known_fall))
        floor: i64 = self.parts[-1][0] if self.parts else self.entered
        while len(self.path) > floor:
            decision, mark, fall = self.path.pop()
            if decision >= 0:
                self.undo(mark)
                self.fall = fall
                self.follow(~decision)
                return
        if self.parts:
            self.end_part()
        else:
            self.return_to_root()

    @cfunc
    def end_part(self) -> cython.void:
        """Whatever its search has touched has fallen as far as that has shown, and has nothing more to give."""
        least: double = self.reached
        epoch: i64
        _, mark, epoch, fall, self.limit, self.reached = self.parts.pop()
        self.undo(mark)
        self.fall = max(fall, least)
        for owner in range(len(self.owner_start) - 1):
            if self.saved_at[owner] >= epoch:
                self.save(owner)
                if owner >= self.node_count:
                    self.state[self.owner_start[owner] + SPENT] = True
                for state in range(self.owner_start[owner], self.owner_start[owner + (owner < self.node_count)]):
                    self.state[state] = 0 if self.state[state] > -INFINITY else -INFINITY

    @cfunc
    def leave(self) -> cython.void:
        """The node under study and its siblings stay open."""
        decisions = [decision for decision, _, _ in self.path]
        self.open[tuple(decisions)] = max(self.known_fall, self.fall)
        for depth in range(self.entered, len(decisions)):
            if decisions[depth] >= 0:
                self.open[(*decisions[:depth], ~decisions[depth])] = max(self.known_fall, self.path[depth][2])
        self.return_to_root()

    @cfunc
    def return_to_root(self) -> cython.void:
        self.undo(0)
        self.path, self.entered, self.fall = [], -1, self.root_fall
