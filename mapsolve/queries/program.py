"""The integer program as users see it: matrices, the meaning of rows and columns, PuLP, and files."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mapsolve.engines.lp import BYTES_PER_COLUMN
from mapsolve.formats import suffix_of
from mapsolve.formats.costs import limit_can_bind
from mapsolve.formats.files import PathLike
from mapsolve.formats.output import create_text
from mapsolve.model.decomposition import LINEAR_KINDS
from mapsolve.model.factor import name_list
from mapsolve.model.graph import FactorGraph
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import Restriction, Unchanged, condition
from mapsolve.queries.evidence import SoftEvidence, absorbed
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.relaxation.export import lp_text, mps_text
from mapsolve.relaxation.hierarchy import SEMIDEFINITE, cluster_size, clusters_up_to
from mapsolve.relaxation.program import INTEGRALITY, Program, column_count, with_zero_factors
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import interruptibly
from mapsolve.support.arrays import Floats, Ints, starts_of
from mapsolve.support.checks import as_list, check_flag, check_kind, check_path, wrong
from mapsolve.support.errors import InputError, LimitError

Level = str | Iterable[Iterable[Hashable]]
States = dict[Hashable, Hashable]

_LEAST_COLUMNS_TO_SIFT = 3000  # The simplex method solves a smaller program before the ascent has started.
_BYTES_PER_SIFTED_COLUMN, _BYTES_PER_LISTED_COLUMN = 120, 250  # Peaks on the largest side-chain models.


class Column(NamedTuple):
    """The indicator that a factor's unobserved variables have these states. Added clusters follow the factors.

    For an automaton or a sparse table it is one step along the scope. A linear row's slack has no states.
    """

    factor: int
    states: States


class Row(NamedTuple):
    """One factor's indicators sum to one; or two factors give `states` equal weight (the first less the second); or
    it is a row of a linear constraint, a clause or an all-different."""

    factors: tuple[int, ...]
    states: States


class Naming:
    """From the variables that the evidence leaves free to all of the user's."""

    def __init__(self, model: FactorGraph, conditioning: Restriction | Unchanged) -> None:
        self._variables, self._sizes, self._conditioning = model.variables, model.compact.sizes, conditioning

    @cached_property
    def fixed_states(self) -> Ints:
        return self._conditioning.undo(np.zeros(len(self._conditioning.free_variables), np.int64))

    def names(self, variables: Ints) -> list[Hashable]:
        return list(map(self._variables.name, self._conditioning.free_variables[variables].tolist()))

    def marginals(self, weights: Floats) -> dict[Hashable, Floats]:
        """Given a weight for each state of each free variable, and perhaps more."""
        split = np.split(weights, self._conditioning.model.state_start[1:])
        free = dict(zip(self._conditioning.free_variables.tolist(), split, strict=False))
        return {
            self._variables.name(variable): free[variable] if variable in free else np.eye(1, size, state)[0]
            for variable, (size, state) in enumerate(zip(self._sizes, self.fixed_states, strict=True))
        }


class IntegerProgram:
    """Maximise `objective @ mu + constant` subject to `matrix @ mu == rhs`, with each `mu` 0 or 1.

    The columns from `binary_count` on are the slack of linear rows instead, and lie between 0 and their `upper`.
    Files and `to_pulp` have one more row, named "limit", if there is a `least_value`.
    """

    def __init__(
        self,
        model: FactorGraph,
        conditioning: Restriction | Unchanged,
        level: Level,
        limits: Limits,
        most_columns: float = math.inf,
        *,
        may_sift: bool = False,
    ) -> None:
        """A program that will be `sifted` needs far less memory, until someone asks for its matrix."""
        self._memory, self._naming = limits.memory, Naming(model, conditioning)
        self._graph, self._original, self._conditioning = model, model.compact, conditioning
        self._free, flat = conditioning.free_variables, conditioning.model
        own = column_count(flat)
        may_sift = may_sift and not set(flat.kind_codes).intersection(LINEAR_KINDS)

        def require(added: float) -> None:
            if own + added > most_columns:
                raise LimitError(f"the program would have {own + added:,.0f} columns")
            needed = (_BYTES_PER_SIFTED_COLUMN if may_sift else BYTES_PER_COLUMN) * (own + added)
            limits.memory.require(needed, "the program", "choose a smaller relaxation")

        require(0)
        if not isinstance(level, str):
            clusters = self._own_clusters(level)
            require(sum(math.prod(map(float, flat.sizes[list(cluster)])) for cluster in clusters))
        else:
            if (most := cluster_size(level)) > 1:  # Clusters tighten a constraint only if it is a table.
                require(flat.table_entries.sum() if flat.kinds is not None else 0)
                flat = flat.written_out
            clusters = clusters_up_to(flat, most, require, limits.stop) if most > 1 else []
        start = starts_of(np.array([len(cluster) for cluster in clusters], np.int64))
        flat = with_zero_factors(flat, start, np.array([v for cluster in clusters for v in cluster], np.int64))
        whole = not isinstance(level, str) or level != "singleton"
        self.sifted = may_sift and column_count(flat) >= _LEAST_COLUMNS_TO_SIFT
        self.flat = Program(flat, limits.memory, whole=whole, lazy=self.sifted, stop=limits.stop)
        self.constant, self.binary_count, self.rhs = self.flat.constant, self.flat.binary_count, self.flat.rhs

    @property
    def objective(self) -> Floats:
        return self.flat.objective

    @cached_property
    def upper(self) -> Floats:
        return np.append(np.ones(self.binary_count), self.flat.side.upper)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        self._memory.require(_BYTES_PER_LISTED_COLUMN * len(self.flat.loss), "the program's matrix", "raise the limit")
        return self.flat.matrix

    @cached_property
    def least_value(self) -> float | None:
        """What a cost file's limit on the total asks of `objective @ mu + constant`; None if it cannot bind.

        It lies halfway between two totals, so that a solver's tolerance admits neither too few nor too many.
        """
        if not limit_can_bind(self._graph):
            return None
        floor, precision = min(self._graph.floor, max(self._original.ceiling, 0.0) + 1), self._graph.precision()
        if precision.decimals is None:
            return floor + precision.fine / 2
        return (precision.last_step(floor) + 0.5) * 10.0**-precision.decimals

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or hasattr(type(self), name):  # Files and solvers would go on with the old one.
            raise AttributeError(f"a program's {name} cannot be replaced; add constraints to its to_pulp()")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<IntegerProgram: {len(self.rhs):,} rows, {len(self.flat.loss):,} columns>"

    def _own_clusters(self, clusters: Iterable[Iterable[Hashable]]) -> list[tuple[int, ...]]:
        clusters = as_list("a relaxation", clusters, "a name or a list of clusters")
        place = {variable: index for index, variable in enumerate(self._free.tolist())}
        listed = [self._graph.variables.distinct(name_list(cluster, "a cluster")) for cluster in clusters]
        return [free for cluster in listed if (free := tuple(place[v] for v in cluster if v in place))]

    def names(self, variables: Ints) -> list[Hashable]:
        """The user's names for variables of `flat`."""
        return self._naming.names(variables)

    def _states(self, scope: Ints, entry: int) -> States:
        variables, states = self._graph.variables, np.unravel_index(entry, self.flat.model.sizes[scope])
        own = [(variable, state) for variable, state in zip(scope, states, strict=True) if variable < len(self._free)]
        pairs = [(int(self._free[variable]), state) for variable, state in own]
        return {variables.name(variable): variables.state_names(variable)[int(state)] for variable, state in pairs}

    def _numbers(self, origins: Ints) -> list[int]:
        """The model's numbers for the program's factors, among which are none that the evidence settles."""
        added = self._original.factor_count + np.arange(origins.max(initial=0) + 1)
        numbers: list[int] = np.append(self._conditioning.kept_factors, added)[origins].tolist()
        return numbers

    @cached_property
    def columns(self) -> list[Column]:
        flat, numbers = self.flat, self._numbers(self.flat.origin)
        entries = zip(flat.column_factor.tolist(), flat.column_entry.tolist(), strict=True)
        own = [Column(numbers[factor], self._states(flat.model.scope(factor), entry)) for factor, entry in entries]
        return own + [Column(number, {}) for number in self._numbers(flat.side.origin[flat.side.column_row])]

    @cached_property
    def rows(self) -> list[Row]:
        flat, numbers, starts = self.flat, self._numbers(self.flat.origin), self.flat.regions.separator_start
        rows = [Row((number,), {}) for number in numbers]
        for pair, state in zip(flat.row_pair.tolist(), flat.row_state.tolist(), strict=True):
            scope = flat.regions.separator_vars[
                starts[flat.pair_separator[pair]] : starts[flat.pair_separator[pair] + 1]
            ]
            rows.append(Row(tuple(numbers[factor] for factor in flat.pair_factors[pair]), self._states(scope, state)))
        return rows + [Row((number,), {}) for number in self._numbers(flat.side.origin)]

    def marginals(self, values: Floats) -> dict[Hashable, Floats]:
        """Each variable's weight on each of its states."""
        return self._naming.marginals((self.flat.indicators @ values).clip(0, 1) + 0.0)

    @cached_property
    def _pulp_variables(self) -> list[Any]:
        import pulp

        maker = pulp.LpProblem("columns")
        kinds = ["Binary"] * self.binary_count + ["Continuous"] * (len(self.upper) - self.binary_count)
        columns = enumerate(zip(self.upper.tolist(), kinds, strict=True))
        return [maker.add_variable(f"x{column}", 0, upper, kind) for column, (upper, kind) in columns]

    def _expression(self, columns: Any, weights: Any, constant: float = 0.0) -> Any:
        import pulp

        terms = zip(map(self._pulp_variables.__getitem__, columns.tolist()), weights.tolist(), strict=True)
        return pulp.LpAffineExpression(terms, constant)

    def to_pulp(self) -> Any:
        """A new PuLP problem, to which constraints on `indicator` can be added. Its variables are x0, x1..."""
        import pulp

        problem, matrix = pulp.LpProblem("map", pulp.LpMaximize), self.matrix
        problem += self._expression(np.arange(len(self.objective)), self.objective, self._finite_constant())
        for row, (start, end) in enumerate(pairwise(matrix.indptr.tolist())):
            total = self._expression(matrix.indices[start:end], matrix.data[start:end])
            problem += pulp.LpConstraint(total, pulp.LpConstraintEQ, f"r{row}", self.rhs[row])
        if self.least_value is not None:
            problem += problem.objective >= self.least_value, "limit"
        return problem

    def indicator(self, variable: Hashable, state: Hashable) -> Any:
        """A PuLP expression that is 1 if the variable has this state, else 0."""
        index = self._graph.variables.index(variable)
        chosen = self._graph.variables.state_index(index, state)
        place = int(np.searchsorted(self._free, index))
        if index not in self._free[place : place + 1]:
            return self._expression(self._free[:0], self._free[:0], float(self._naming.fixed_states[index] == chosen))
        rows, row = self.flat.indicators, self.flat.model.state_start[place] + chosen
        span = slice(rows.indptr[row], rows.indptr[row + 1])
        return self._expression(rows.indices[span], rows.data[span])

    def decode(self, solution: Any) -> States:
        """The assignment that a solved PuLP problem, or an array with a value per column, stands for."""
        if hasattr(solution, "variablesDict"):
            if solution.sol_status not in (1, 2):
                raise InputError("the PuLP problem has no solution to decode")
            solved: Mapping[str, Any] = solution.variablesDict()
            solution = [solved[name].value() if name in solved else None for name in map(str, self._pulp_variables)]
        try:
            values = np.asarray(solution).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise wrong("solution", "a solved problem from `to_pulp`, or an array of numbers", solution) from None
        if values.shape != self.objective.shape:
            raise InputError(f"expected {len(self.objective)} values, one per column, not shape {values.shape}")
        whole, binary = self.flat.rounded(values), slice(self.binary_count)
        if whole is None or not np.allclose(values[binary], whole[binary], 0, 10 * INTEGRALITY):
            raise InputError("these values are fractional or break a row, so they stand for no assignment")
        return self._graph.variables.decode(self._conditioning.undo(self.flat.likeliest(values)))

    def _finite_constant(self) -> float:
        if self.flat.model.ceiling == -math.inf:
            raise InputError("a factor forbids every assignment that fits the evidence, so there is no program")
        return self.constant

    def write(self, path: PathLike, format: str | None = None, *, integer: bool = True) -> None:
        """Write an `.lp` file, which maximises the log value, or an `.mps` file, which minimises its negative."""
        check_path("path", path)
        check_kind("format", "" if format is None else format, str)
        check_flag("integer", integer)
        name, constant = (format or suffix_of(path)).lower(), self._finite_constant()
        if name not in ("lp", "mps"):
            raise InputError(f"{path}: cannot write a program as {name!r}; choose from lp, mps")
        integer, least = bool(integer), self.least_value
        with create_text(path) as file:
            if name == "lp":
                file.writelines(lp_text(self.flat, integer=integer, least=least))
            else:
                most = None if least is None else -least
                file.writelines(mps_text(self.flat, -self.objective, -constant, integer=integer, most=most))


def integer_program(
    model: ModelSource,
    evidence: Assignment | None = None,
    *,
    soft_evidence: SoftEvidence | None = None,
    relaxation: Level = "local",
    memory_limit: float | str | None = None,
) -> IntegerProgram:
    """One indicator per allowed entry of each factor, with rows that make factors agree on their intersections.

    `relaxation` is a name or a list of clusters, as for `relax`; it changes the program's LP, not its optimum.
    """
    model, observed = absorbed(as_model(model), evidence, soft_evidence)
    if isinstance(relaxation, str) and relaxation == "cycle":
        raise InputError("cycle inequalities are too many to list; use relax, or clusters-3, which implies them")
    if isinstance(relaxation, str) and relaxation in SEMIDEFINITE:
        raise InputError(f"{relaxation} is no linear program; use relax")
    limits = make_limits(memory_limit=memory_limit)
    conditioning = condition(model.compact, observed)
    return interruptibly(lambda: IntegerProgram(model, conditioning, relaxation, limits), limits.stop)
