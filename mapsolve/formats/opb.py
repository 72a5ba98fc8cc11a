"""Pseudo-Boolean files: .opb, with an objective and constraints, and .wbo, whose constraints may be soft."""

from __future__ import annotations

import numpy as np

from mapsolve.formats.clauses import clause_model
from mapsolve.formats.constraints import LARGEST_SUM, TOO_HEAVY, Constraints
from mapsolve.formats.costs import cost_model
from mapsolve.formats.files import PathLike
from mapsolve.formats.opb_syntax import Statements, Terms
from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.automaton import Automaton
from mapsolve.model.precision import as_wholes
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of
from mapsolve.support.errors import InputError, LimitError

_MOST_PRODUCTS = 3_000_000  # In all the nodes of one automaton, which take some seconds.
Product = tuple[tuple[int, int], ...]  # Places in a scope, in order, each with its state.
Node = frozenset[tuple[Product, float]]


def read_opb(path: PathLike) -> FactorGraph:
    file = Statements(path)
    variables = Variables()
    for name in file.names:
        variables.add(name, 2)
    sizes, terms = variables.sizes(), _simplified(file.terms, len(variables))
    objective = _selected(terms, terms.rows < 0)
    values = file.sign * objective.coefficients
    parts = [clause_model(sizes, objective.starts, objective.variables, objective.states, values)]
    parts += _constraints(file, sizes, _selected(terms, terms.rows >= 0))
    return cost_model(variables, parts, sign=file.sign, floor=0.0 - file.top)


def _selected(terms: Terms, chosen: Mask) -> Terms:
    starts, places = gather_runs(terms.starts, np.flatnonzero(chosen))
    return Terms(terms.rows[chosen], terms.coefficients[chosen], starts, terms.variables[places], terms.states[places])


def _simplified(terms: Terms, variable_count: int) -> Terms:
    """Without a variable twice in a product, and without terms that are always 0."""
    count, is_zero = len(terms.rows), terms.coefficients == 0
    if len(terms.variables) > count:
        owners = np.repeat(np.arange(count), np.diff(terms.starts))
        pairs, states = np.divmod(np.unique((owners * variable_count + terms.variables) * 2 + terms.states), 2)
        owners, variables = np.divmod(pairs, variable_count)
        is_zero[owners[1:][pairs[1:] == pairs[:-1]]] = True
        terms = terms._replace(starts=owners.searchsorted(np.arange(count + 1)), variables=variables, states=states)
    return _selected(terms, ~is_zero)


def _constraints(file: Statements, sizes: Ints, terms: Terms) -> list[FlatModel]:
    count = len(file.losses)
    wholes, _ = as_wholes(np.concatenate([file.lows, file.highs, terms.coefficients]))
    lows, highs, coefficients = np.split(wholes, [count, 2 * count])
    terms, bounds = terms._replace(coefficients=coefficients), np.where(lows > -np.inf, lows, highs)
    reaches = np.maximum(np.bincount(terms.rows, np.abs(coefficients), count), np.abs(bounds))
    reaches[terms.rows[coefficients % 1 != 0]] = reaches[bounds % 1 != 0] = np.inf
    for row in np.flatnonzero(reaches > LARGEST_SUM)[:1].tolist():
        raise InputError(f"{file.place(row)}: the constraint is refused, as {TOO_HEAVY}")
    has_products = np.bincount(terms.rows, np.diff(terms.starts) > 1, count) > 0
    sums = _Sums(sizes, _selected(terms, ~has_products[terms.rows]), lows, highs)
    is_clause, clauses = sums.clauses(~has_products & (file.losses > 0), file.losses)
    is_plain = ~has_products & ~is_clause & (file.losses == np.inf) & (sums.lengths > 0)
    others, term_start = Constraints(sizes), terms.rows.searchsorted(np.arange(count + 1))
    for row in np.flatnonzero(~is_clause & ~is_plain & (file.losses > 0)).tolist():
        try:
            if has_products[row]:
                own = range(term_start[row], term_start[row + 1])
                others.add_automaton(*_polynomial(terms, own, lows[row], highs[row], file.losses[row]))
            else:
                others.limit_sum(*sums.row(row), file.losses[row], "hard")
        except LimitError as error:
            cause = "product terms" if has_products[row] else "a soft sum"
            raise LimitError(f"{file.place(row)}: this constraint has {cause}, and {error}") from None
    return [clauses, sums.model(is_plain), others.model()]


class _Sums:
    """Linear constraints, in which each variable appears once, and adds a weight above 0 in one of its states."""

    def __init__(self, sizes: Ints, terms: Terms, lows: Floats, highs: Floats) -> None:
        count, width = len(lows), max(1, len(sizes))
        pairs, place_of = np.unique(terms.rows * width + terms.variables, return_inverse=True)
        slopes = np.bincount(place_of, terms.coefficients * (2 * terms.states - 1), len(pairs))
        pairs, slopes = pairs[slopes != 0], slopes[slopes != 0]
        self.sizes, (self.rows, self.variables) = sizes, np.divmod(pairs, width)
        self.weights, self.states = np.abs(slopes), (slopes > 0).astype(np.int64)
        least = np.bincount(terms.rows, terms.coefficients * (1 - terms.states), count)
        least = least + np.bincount(self.rows, slopes.clip(max=0), count)
        self.lows, self.highs = lows - least, highs - least
        self.starts = starts_of(lengths := np.bincount(self.rows, minlength=count))
        self.lengths = lengths

    def clauses(self, among: Mask, losses: Floats) -> tuple[Mask, FlatModel]:
        """The constraints that only their least sum breaks, or only their greatest."""
        count, rows = len(losses), self.rows
        most, lightest = np.bincount(rows, self.weights, count), np.full(count, np.inf)
        np.minimum.at(lightest, rows, self.weights)
        below = (self.lows > 0) & (self.lows <= np.minimum(lightest, most)) & (self.highs >= most)
        above = (self.highs < most) & (self.highs >= (most - lightest).clip(0)) & (self.lows <= 0)
        chosen = among & (below | above)
        states, used = self.states ^ below[rows], chosen[rows]
        starts = starts_of(self.lengths[chosen])
        return chosen, clause_model(self.sizes, starts, self.variables[used], states[used], -losses[chosen])

    def _state_weights(self, places: Mask | slice) -> Floats:
        return np.where(self.states[places, None] == np.arange(2), self.weights[places, None], 0.0).ravel()

    def row(self, row: int) -> tuple[Ints, Floats, float, float]:
        own = slice(*self.starts[row : row + 2])
        return self.variables[own], self._state_weights(own), self.lows[row], self.highs[row]

    def model(self, chosen: Mask) -> FlatModel:
        """These as hard constraints, each with the block that `Linear` would make."""
        used, starts, count = chosen[self.rows], starts_of(self.lengths[chosen]), int(chosen.sum())
        heads = np.column_stack([np.full(count, np.inf), self.lows[chosen], self.highs[chosen], np.ones(count)])
        blocks = np.insert(self._state_weights(used), np.repeat(2 * starts[:-1], heads.shape[1]), heads.ravel())
        arrays = np.arange(count), 2 * starts + heads.shape[1] * np.arange(count + 1), blocks
        return FlatModel(self.sizes, starts, self.variables[used], *arrays, 0.0, np.full(count, LINEAR))


def _polynomial(terms: Terms, own: range, low: float, high: float, loss: float) -> tuple[Ints, Automaton]:
    """A constraint with products. A node is what remains of its polynomial: the weights of the products that have been
    begun and are not yet 0, each known by its remaining literals, where the empty one is the sum so far."""
    position_of: dict[int, int] = {}
    beginning: dict[int, list[tuple[Product, float]]] = {}
    for term in own:
        span = slice(*terms.starts[term : term + 2])
        positions = [position_of.setdefault(variable, len(position_of)) for variable in terms.variables[span].tolist()]
        literals = tuple(sorted(zip(positions, terms.states[span].tolist(), strict=True)))
        beginning.setdefault(literals[0][0], []).append((literals, float(terms.coefficients[term])))
    room = _MOST_PRODUCTS

    def step(position: int, node: Node, state: int) -> tuple[Node, float]:
        nonlocal room
        if (room := room - len(node) - len(beginning.get(position, ()))) < 0:
            raise LimitError("too many of them overlap")
        rest: dict[Product, float] = {}
        for literals, weight in *node, *beginning.get(position, ()):
            if literals[:1] != ((position, 1 - state),):
                key = literals[literals[:1] == ((position, state),) :]
                rest[key] = rest.get(key, 0.0) + weight
        return frozenset(rest.items()), 0.0

    def finish(node: Node) -> float:
        return 0.0 if low <= sum(weight for _, weight in node) <= high else -loss

    return np.array(list(position_of)), Automaton.unrolled([2] * len(position_of), Node(), step, finish)
