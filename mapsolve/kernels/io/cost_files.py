"""The bodies of .wcsp, .cfn and .wcnf files."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, final, p_double
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import IntList, Kernel
from cython.cimports.mapsolve.kernels.io.scanner import Scanner

from mapsolve.kernels.io.scanner import LARGEST_INTEGER

LARGEST = cython.declare(i64, LARGEST_INTEGER)
WIDEST_DENSE = cython.declare(i64, 3)  # toulbar2 holds tables of more variables as tuples, and shares only those.


@cfunc
@cython.exceptval(check=False)
def as_bits(number: float) -> i64:
    """So that an `IntList` can hold it."""
    bits: i64 = 0
    memcpy(cython.address(bits), cython.address(number), 8)
    return bits


@cython.ccall
def stays_sparse(entries: float, arity: i64, tuples: i64, states: i64) -> bint:
    """Whether a table is large, and far larger than its list. `states` is the sum of its variables' sizes.

    Stored certificates number the tables by this rule.
    """
    return entries > (1 << 20 if arity <= 3 else 1 << 12) and entries > (1.0 * tuples * arity + 1) * states


def bracketed(scanner: Scanner, what: str) -> list[str]:
    """The words between the next pair of square brackets."""
    if not scanner.take(ord("[")):
        raise scanner.unexpected("an opening bracket")
    words = []
    while not scanner.take(ord("]")):
        words.append(word := scanner.word())
        if word in ("", "["):
            raise scanner.unexpected(what)
    return words


def read_tuples(
    scanner: Scanner, scope: list[int], known: list[Any], resolve: Any, forbidden: tuple[str, ...]
) -> tuple[Any, Any]:
    """Rows of states and a cost, up to a closing bracket. `known` keeps `resolve`'s answers, per slot."""
    states: IntList = IntList()
    costs = []
    cost: float = 0.0
    while not scanner.take(ord("]")):
        for slot in range(len(scope)):
            word = scanner.word()
            if word not in known[slot]:
                known[slot][word] = resolve(scope[slot], word)
            states.append(known[slot][word])
        if not scanner.read_entries(cython.address(cost), 1, True, forbidden):
            raise scanner.unexpected("a cost")
        costs.append(cost)
    return states.to_array().reshape(len(costs), len(scope)), np.array(costs)


@final
@cclass
class WcspFunctions(Kernel):
    """Tables are kept as a length, a default cost and exceptions, so that nothing large is allocated here.

    Invariant: the first `arity` items of `scope` are distinct variables.
    """

    scanner: Scanner
    sizes: p_i64
    variable_count: i64
    limit: i64
    scope: p_i64
    arity: i64
    last_use: p_i64
    function: i64
    scope_start: IntList
    scope_vars: IntList
    table_of: IntList
    table_start: IntList
    defaults: IntList
    positions: IntList
    costs: IntList
    shared: list[Any]
    first_unnumbered: i64  # The first shared table that toulbar2 does not count, or 0.
    tables_made: dict[Any, Any]
    sparse: list[Any]
    read_global: Any

    def __init__(self, scanner: Scanner, sizes: Any, limit: Any, read_global: Any) -> None:
        """`read_global(scope)` takes over at the name of a global cost function."""
        Kernel.__init__(self)
        self.scanner, self.sizes, self.variable_count = scanner, self.ints(sizes), len(sizes)
        self.scope, self.last_use = self.new_ints(len(sizes)), self.new_ints(len(sizes))
        self.scope_start, self.scope_vars, self.table_of = IntList(), IntList(), IntList()
        self.table_start, self.defaults, self.positions, self.costs = IntList(), IntList(), IntList(), IntList()
        self.scope_start.append(0)
        self.table_start.append(0)
        self.shared, self.tables_made, self.sparse = [], {}, []
        self.limit, self.first_unnumbered = min(limit, LARGEST), 0
        self.read_global = read_global

    def read(self, count: i64) -> tuple[Any, ...]:
        """Four arrays of a `FlatModel`; exceptions' positions and costs; default costs; the tables left sparse."""
        for function in range(count):
            self.function = function
            self.read_function()
        lists = self.scope_start, self.scope_vars, self.table_of, self.table_start, self.positions
        defaults, costs = self.defaults.to_array().view(float), self.costs.to_array().view(float)
        return *[cython.cast(IntList, each).to_array() for each in lists], costs, defaults, self.sparse

    @cfunc
    def integer(self, what: str, below: i64) -> i64:
        number = self.scanner.next_integer()
        if number < 0 or 0 <= below <= number:
            limit = f"below {below}" if below >= 0 else "0 or more"
            raise self.scanner.unexpected(f"{what} of function {self.function} (a whole number, {limit})")
        return number

    @cfunc
    def cost(self, what: str) -> float:
        """The nearest double, or infinity from the limit on."""
        number = self.integer(what, -1)
        if number < LARGEST:
            return cython.cast(cython.double, number) if number < self.limit else INFINITY
        self.scanner.at = self.scanner.token_start
        return float(self.scanner.word())

    @cfunc
    def read_function(self) -> cython.void:
        scanner = self.scanner
        is_shared = scanner.take(ord("-"))
        self.arity = self.integer("the arity", self.variable_count + 1)
        for slot in range(self.arity):
            variable = self.scope[slot] = self.integer("a variable", self.variable_count)
            if self.last_use[variable] == self.function + 1:
                raise scanner.error(f"variable {variable} appears twice in the scope of function {self.function}")
            self.last_use[variable] = self.function + 1
        if scanner.take(ord("-")):
            if scanner.word() != "1":
                raise scanner.error(f"function {self.function} has a negative default cost")
            if is_shared:
                raise scanner.error(f"function {self.function} is a global one, which cannot be shared")
            self.read_global([self.scope[slot] for slot in range(self.arity)])
            return
        default = self.cost("the default cost")
        is_reuse = scanner.take(ord("-"))
        place = self.shared_place(default) if is_reuse else (self.arity, scanner.at, default)
        if is_shared:
            self.shared.append(place)
            is_void = self.arity > WIDEST_DENSE and default == 0 and scanner.peek() == "0"
            if not self.first_unnumbered and (is_reuse or is_void):
                self.first_unnumbered = len(self.shared)
        if is_reuse:
            resume = scanner.at
            self.use_shared(place)
            scanner.at = resume
        else:
            scanner.at = place[1]
            table = self.read_table(default)
            if is_shared:
                self.tables_made[place, self.shape()] = table

    @cfunc
    def shared_place(self, default: float) -> object:
        """Read a shared table's number. Return its arity, where its tuples lie, and the default that toulbar2 takes."""
        number = self.integer("the shared table", -1)
        use = f"function {self.function} uses shared table {number}"
        if not 1 <= number <= len(self.shared):
            raise self.scanner.error(f"{use}, which is not defined")
        if 0 < self.first_unnumbered <= number:
            cause = f"toulbar2 gives no number to shared table {self.first_unnumbered}, as it lists no costs"
            raise self.scanner.error(f"{use}, which is ambiguous: {cause}")
        arity, at, shared_default = self.shared[number - 1]
        if arity != self.arity:
            raise self.scanner.error(f"{use}, which has another arity")
        return arity, at, default if arity > WIDEST_DENSE else shared_default

    @cfunc
    def shape(self) -> object:
        return tuple([self.sizes[self.scope[slot]] for slot in range(self.arity)])

    @cfunc
    def use_shared(self, place: Any) -> cython.void:
        """Under other sizes or another default, the tuples are read again."""
        key = place, self.shape()
        if self.tables_made.get(key, -1) >= 0:
            self.add_factor(self.tables_made[key])
        else:
            self.scanner.at = place[1]
            self.tables_made[key] = self.read_table(place[2])

    @cfunc
    def add_factor(self, table: i64) -> cython.void:
        for slot in range(self.arity):
            self.scope_vars.append(self.scope[slot])
        self.scope_start.append(self.scope_vars.count)
        self.table_of.append(table)

    @cfunc
    @cython.exceptval(-2)
    def read_table(self, default: float) -> i64:
        """Read a count and that many tuples. Return the new table's index, or -1 if it stays sparse."""
        count = self.integer("the number of tuples", -1)
        if count > (self.scanner.end - self.scanner.at) // (2 * self.arity + 2):
            raise self.scanner.error(f"the file is too short for the {count} tuples of function {self.function}")
        entries: float = 1.0
        states: i64 = 0
        for slot in range(self.arity):
            entries *= self.sizes[self.scope[slot]]
            states += self.sizes[self.scope[slot]]
        if stays_sparse(entries, self.arity, count, states):
            self.read_sparse(default, count)
            return -1
        if self.table_start.failed or entries + self.table_start.items[self.table_start.count - 1] > 1e18:
            raise MemoryError
        start = self.table_start.items[self.table_start.count - 1]
        for _ in range(count):
            index: i64 = 0
            for slot in range(self.arity):
                size = self.sizes[self.scope[slot]]
                index = index * size + self.integer("a state", size)
            self.positions.append(start + index)
            self.costs.append(as_bits(self.cost("a cost")))
        self.table_start.append(start + cython.cast(i64, entries))
        self.defaults.append(as_bits(default))
        self.add_factor(self.defaults.count - 1)
        return self.defaults.count - 1

    @cfunc
    def read_sparse(self, default: float, count: i64) -> cython.void:
        tuples, costs = np.empty((count, self.arity), np.int64), np.empty(count)
        states: p_i64 = self.ints(tuples.reshape(-1))
        cost: p_double = self.floats(costs)
        for row in range(count):
            for slot in range(self.arity):
                states[row * self.arity + slot] = self.integer("a state", self.sizes[self.scope[slot]])
            cost[row] = self.cost("a cost")
        self.sparse.append(([self.scope[slot] for slot in range(self.arity)], default, tuples, costs))


@final
@cclass
class Clauses(Kernel):
    """Reads clauses, without repeated literals and tautologies."""

    scanner: Scanner
    weights: IntList
    starts: IntList
    literals: IntList
    seen: IntList
    variable_count = cython.declare(i64, visibility="readonly")
    count = cython.declare(i64, visibility="readonly")
    heaviest = cython.declare(cython.double, visibility="readonly")  # Of the weights that are numbers.
    has_h = cython.declare(bint, visibility="readonly")
    top: float
    exact_top: Any

    def __init__(self, scanner: Scanner, top: Any) -> None:
        """A weight of `top`, a `Decimal`, or more is hard."""
        Kernel.__init__(self)
        self.scanner, self.top, self.exact_top, self.heaviest = scanner, float(top), top, -INFINITY
        self.weights, self.starts, self.literals = IntList(), IntList(), IntList()
        self.seen = IntList()
        self.starts.append(0)
        self.variable_count = self.count = 0

    def read(self, weighted: bint, most_variables: i64) -> tuple[Any, Any, Any]:
        """Each clause's weight (infinity if it is hard), its start, and the literals."""
        scanner = self.scanner
        while not scanner.at_end() and not scanner.take(ord("%")):
            self.count += 1
            weight: float = self.read_weight() if weighted else 1.0
            start = self.literals.count
            if self.read_literals(most_variables) and weight != 0:
                self.weights.append(as_bits(weight))
                self.starts.append(self.literals.count)
            else:
                self.literals.count = start
        scanner.take(ord("0"))  # SATLIB's files end in "%" and "0".
        if not scanner.at_end():
            raise scanner.unexpected("the end of the file after '%'")
        return self.weights.to_array().view(float), self.starts.to_array(), self.literals.to_array()

    @cfunc
    def read_weight(self) -> float:
        scanner = self.scanner
        if scanner.take(ord("h")) or scanner.take(ord("H")):
            self.has_h = True
            return INFINITY
        weight: float = 0.0
        if not scanner.read_entries(cython.address(weight), 1, True, ()):
            raise scanner.unexpected(f"the weight of clause {self.count} (a number up to 1e100, or h)")
        self.heaviest = max(self.heaviest, weight)
        if weight == self.top and weight >= 2.0**53:  # From here on, whole numbers that differ can be one double.
            scanner.at = scanner.token_start
            return INFINITY if Decimal(scanner.word()) >= self.exact_top else weight
        return INFINITY if weight >= self.top else weight

    @cfunc
    def read_literals(self, most_variables: i64) -> bint:
        """Add a clause's, and say whether it can be false. `seen[v]` is the last clause with v, signed as there."""
        falsifiable: bint = True
        while True:
            sign: i64 = -1 if self.scanner.take(ord("-")) else 1
            variable = self.scanner.next_integer()
            if variable == 0:
                return falsifiable
            if not 0 < variable <= most_variables:
                raise self.scanner.unexpected(f"a variable up to {most_variables:,}, or 0 to end clause {self.count}")
            while self.seen.count <= variable and not self.seen.failed:
                self.seen.append(0)
            if self.seen.failed:
                raise MemoryError
            self.variable_count = max(self.variable_count, variable)
            if self.seen.items[variable] == -sign * self.count:
                falsifiable = False
            elif self.seen.items[variable] != sign * self.count:
                self.seen.items[variable] = sign * self.count
                self.literals.append(sign * variable)
