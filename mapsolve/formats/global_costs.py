"""toulbar2's global and arithmetic cost functions. A variable's value is the index of its state.

docs/formats.md says what each means, and where toulbar2's manual and its solver differ.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from mapsolve.formats.constraints import Constraints, charges
from mapsolve.formats.parameters import Parameters
from mapsolve.formats.regular import Language, add_language, with_mistakes
from mapsolve.model.flat import ALL_DIFFERENT, TABLE
from mapsolve.model.kinds.all_different import IGNORED, AllDifferent
from mapsolve.model.kinds.automaton import Automaton
from mapsolve.model.precision import as_wholes
from mapsolve.support.arrays import Floats, Ints, starts_of
from mapsolve.support.errors import InputError, LimitError

INF = math.inf
_ENTRIES_PER_PAIR = 30  # The room that a factor takes while it is read, in table entries.
_MOVED_FROM_KNAPSACK = "deltacosts", "lb", "assigneddeltas"
Bounds = dict[int, tuple[int, int]]  # The least and the most variables that should have a value.
# The range in which a sum must lie, less the number that it is compared with.
_COMPARATORS = {"==": (0, 0), "!=": (0, 0), "<=": (-INF, 0), "<": (-INF, -1), ">=": (0, INF), ">": (1, INF)}


class _Function:
    """Each public method reads the parameters of one family, and adds its factors."""

    def __init__(self, scope: Ints, parameters: Parameters, factors: Constraints) -> None:
        self.scope, self.given, self.factors = scope, parameters, factors
        self.sizes = factors.sizes[scope]
        self._slots = {variable: slot for slot, variable in enumerate(scope.tolist())}

    def _loss(self) -> float:
        if (loss := 0.0 - self.given.log_value()) < 0:
            raise InputError("its cost must be 0 or more where a file minimises, and 0 or less where it maximises")
        return INF if loss >= self.factors.hopeless else loss

    def _metric_and_loss(self, *metrics: str) -> tuple[str, float]:
        metric = self.given.at("metric").word(*metrics)
        self.given.at("cost")
        return metric, self._loss()

    def _measure_and_loss(self, linear: str = "var") -> tuple[str, float]:
        """Of the functions whose names begin with w. `linear` is their other word for "lin"."""
        metric, loss = self._metric_and_loss("hard", "lin", "quad", linear)
        return "lin" if metric == linear else metric, loss

    def _require_hard(self) -> None:
        if self._metric_and_loss("hard")[1] < INF:
            raise InputError("it cannot be soft, so its cost must reach the file's limit")

    def _no_moved_costs(self, *fields: str) -> None:
        """toulbar2 saves the state of its propagation in these fields, which are 0 or empty before that begins."""
        for field in filter(self.given.has, fields):
            given = self.given.at(field)
            if given.items(given.scanner.word) if field in ("deltacosts", "removedvalues") else given.log_value():
                raise InputError(f"its {field!r} holds what toulbar2 propagated; save the original problem instead")

    def _range(self) -> tuple[int, int]:
        return _ordered(self.given.at("min").integer(), self.given.at("max").integer())

    def _values(self) -> list[int]:
        return self.given.at("values").items(self.given.index)

    def _bounds(self) -> Bounds:
        given = self.given
        return _bounds_of(given.at("bounds").rows(given.index, given.index, given.index))

    def _slot(self, variable: int) -> int:
        if variable not in self._slots:
            raise InputError(f"variable {variable} is not in its scope")
        return self._slots[variable]

    def _limit_counts(self, scope: Ints, bounds: Bounds, loss: float = INF, measure: str = "lin") -> None:
        states = self.factors.states(scope, len(bounds))
        for value, (low, high) in bounds.items():
            self.factors.limit_sum(scope, 1.0 * (states == value), low, high, loss, measure)

    # All different

    def _all_different(self, loss: float, ignored: Sequence[int] = ()) -> None:
        states = self.factors.states(self.scope)
        counted = ~np.isin(np.arange(self.sizes.max()), ignored)
        if loss and len(self.scope) > 1 and counted.any():
            labels = np.where(counted, counted.cumsum() - 1, IGNORED)[states]
            self.factors.add(ALL_DIFFERENT, AllDifferent(labels, loss).block(), self.scope)

    def alldiff(self) -> None:
        given = self.given
        self._all_different(INF, given.at("exceptedvalues").items(given.index) if given.has("exceptedvalues") else [])
        self._no_moved_costs("removedvalues", "deltacosts")

    def salldiffkp(self) -> None:
        self._require_hard()
        self._all_different(INF)

    def salldiff(self, metrics: Sequence[str] = ("var", "dec", "decbi")) -> None:
        metric, loss = self._metric_and_loss(*metrics)
        if metric == "var" or loss == INF:
            return self._all_different(loss)
        self.factors.reserve(_ENTRIES_PER_PAIR * len(self.scope) ** 2 / 2)
        pairs = defaultdict(list)
        for pair in map(np.array, combinations(self.scope.tolist(), 2)):
            pairs[tuple(self.factors.sizes[pair].tolist())].append(pair)
        for shape, scopes in pairs.items():
            self.factors.reserve(math.prod(shape))
            self.factors.add(TABLE, charges(np.eye(*shape), loss), *scopes)

    def walldiff(self) -> None:
        measure, loss = self._measure_and_loss()
        if measure == "lin" or loss == INF:
            return self._all_different(loss)
        self._limit_counts(self.scope, dict.fromkeys(range(self.sizes.max()), (0, 1)), loss, measure)

    # Global cardinality

    def gcc(self) -> None:
        self._limit_counts(self.scope, self._bounds())
        self._no_moved_costs("removedvalues", "deltacosts", "lb", "sumcostsprojectonvar")

    def sgcckp(self) -> None:
        self._require_hard()
        self._limit_counts(self.scope, self._bounds())

    def sgccdp(self) -> None:
        """Despite its metric's name, it charges every shortage and every excess."""
        _, loss = self._metric_and_loss("var")
        self._limit_counts(self.scope, self._bounds(), loss)

    def wgcc(self) -> None:
        measure, loss = self._measure_and_loss()
        self._limit_counts(self.scope, self._bounds(), loss, measure)

    def sgcc(self) -> None:
        given, (metric, loss) = self.given, self._metric_and_loss("var", "dec", "wdec")
        if metric == "wdec":
            rows = given.at("bounds").rows(given.index, given.index, given.index, self._loss, self._loss)
            for (value, (low, high)), (*_, short, over) in zip(_bounds_of(rows).items(), rows, strict=True):
                self._limit_counts(self.scope, {value: (low, len(self.scope) + low)}, short)
                self._limit_counts(self.scope, {value: (0, high)}, over)
        elif metric == "dec" or loss == INF:
            self._limit_counts(self.scope, self._bounds(), loss)
        else:
            self._count_changes(self._bounds(), loss)

    def _count_changes(self, bounds: Bounds, loss: float) -> None:
        """Charge for the variables that would have to change: all shortages or all excesses, whichever are more."""
        count, is_open = len(self.scope), any(value not in bounds for value in range(self.sizes.max()))
        needed = sum(low for low, _ in bounds.values())
        room = INF if is_open else sum(high for _, high in bounds.values())
        if not needed <= count <= room:
            self.factors.add_constant(-INF)
        elif needed == count or all(high >= count for _, high in bounds.values()):
            self._limit_counts(self.scope, {value: (low, count) for value, (low, _) in bounds.items()}, loss)
        elif room == count or not needed:
            self._limit_counts(self.scope, {value: (0, high) for value, (_, high) in bounds.items()}, loss)
        elif loss:
            (steps,), scale = as_wholes(np.array([loss]))
            self.factors.add_automaton(self.scope, _changes_automaton(self.sizes.tolist(), bounds, steps), scale)

    # Among, sums and knapsacks

    def _among(self, values: list[int]) -> Floats:
        return np.isin(self.factors.states(self.scope), values).astype(float)

    def _less_last(self, weights: Floats) -> Floats:
        """The sum over all other variables, less the last one's value."""
        weights[-self.sizes[-1] :] = -np.arange(self.sizes[-1])
        return weights

    def samong(self) -> None:
        (_, loss), (low, high) = self._metric_and_loss("var"), self._range()
        self.factors.limit_sum(self.scope, self._among(self._values()), low, high, loss)

    def wamong(self) -> None:
        measure, loss = self._measure_and_loss()
        self.factors.limit_sum(self.scope, self._among(self._values()), *self._range(), loss, measure)

    def wvaramong(self) -> None:
        measure, loss = self._metric_and_loss("hard")
        self.factors.limit_sum(self.scope, self._less_last(self._among(self._values())), 0, 0, loss, measure)

    def wsum(self, to_last: bool = False) -> None:
        (measure, loss), weights = self._measure_and_loss(), self.factors.states(self.scope).astype(float)
        low, high = _COMPARATORS[comparator := self.given.at("comparator").word(*_COMPARATORS)]
        weights, target = (self._less_last(weights), 0) if to_last else (weights, self.given.at("to").integer())
        measure = "within" if comparator == "!=" else measure
        self.factors.limit_sum(self.scope, weights, target + low, target + high, loss, measure)

    def _at_least(self, low: float, terms: Sequence[tuple[int, ...]]) -> None:
        """Each term is a place in the scope, a state and its weight. Repeated ones add up."""
        weights, starts = np.zeros(len(self.factors.states(self.scope))), starts_of(self.sizes).tolist()
        for slot, state, weight in terms:
            if state < starts[slot + 1] - starts[slot]:
                weights[starts[slot] + state] += weight
        self.factors.limit_sum(self.scope, weights, low, INF)

    def knapsack(self) -> None:
        given, capacity = self.given, self.given.at("capacity").integer()
        weights = given.at("weights").items(given.integer, len(self.scope))
        self._at_least(capacity, [(slot, 1, weight) for slot, weight in enumerate(weights)])
        self._no_moved_costs(*_MOVED_FROM_KNAPSACK)

    def knapsackp(self, with_rivals: bool = False) -> None:
        """Of each list of rivals, at most one may hold."""
        given, capacity = self.given, self.given.at("capacity").integer()
        lists = given.at("weights").items(lambda: given.rows(given.index, given.integer), len(self.scope))
        self._at_least(capacity, [(slot, *pair) for slot, pairs in enumerate(lists) for pair in pairs])
        for rivals in given.at("amo").items(lambda: given.rows(given.variable, given.index)) if with_rivals else []:
            self._at_least(-1, [(self._slot(variable), state, -1) for variable, state in rivals])
        self._no_moved_costs(*_MOVED_FROM_KNAPSACK)

    def knapsackv(self) -> None:
        given, capacity = self.given, self.given.at("capacity").integer()
        rows = given.at("weightedvalues").rows(given.variable, given.index, given.integer)
        self._at_least(capacity, [(self._slot(variable), state, weight) for variable, state, weight in rows])
        self._no_moved_costs(*_MOVED_FROM_KNAPSACK)

    def clique(self) -> None:
        given = self.given
        given.at("rhs").word("1")
        lists = given.at("values").items(lambda: given.items(given.index), len(self.scope))
        self._at_least(-1, [(slot, state, -1) for slot, states in enumerate(lists) for state in set(states)])

    def wdiverse(self) -> None:
        given, distance = self.given, self.given.at("distance").index()
        states = given.at("values").items(given.index, len(self.scope))
        self._at_least(distance - len(states), [(slot, state, -1) for slot, state in enumerate(states)])

    # Two lists with the same values

    def _same(self, first: Ints, second: Ints, low: float, loss: float, measure: str) -> None:
        """For each value, limit how much more often the first list has it."""
        if len(first) != len(second) or len({*first.tolist(), *second.tolist()}) < 2 * len(first):
            raise InputError("it needs two lists of equally many variables, with none twice")
        scope = np.concatenate([first, second])
        values = range(self.factors.sizes[scope].max(initial=0))
        states = self.factors.states(scope, len(values))
        signs = np.repeat([1.0, -1.0], [self.factors.sizes[first].sum(), self.factors.sizes[second].sum()])
        for value in values:
            self.factors.limit_sum(scope, signs * (states == value), low, 0, loss, measure)

    def ssame(self) -> None:
        self.given.at("cost")
        loss, lists = self._loss(), self.given.two_lists("vars1", "vars2")
        first, second = (self.scope[[*map(self._slot, variables)]] for variables in lists)
        self._same(first, second, 0 if loss == INF else -INF, loss, "lin")

    def wsame(self, with_bounds: bool = False) -> None:
        measure, loss = self._measure_and_loss("dec" if with_bounds else "var")
        first, second = np.array_split(self.scope, 2)
        self._same(first, second, 0, loss, measure)
        bounds = self._bounds() if with_bounds else {}
        for half in first, second:
            self._limit_counts(half, bounds, loss, measure)

    # Automata

    def sregular(self, metrics: Sequence[str] = ("var", "edit")) -> None:
        given, (metric, loss) = self.given, self._metric_and_loss(*metrics)
        node = partial(self._node, given.at("nb_states").index())
        starts, ends = (dict.fromkeys(given.at(field).items(node), 0.0) for field in ("starts", "ends"))
        arcs = dict.fromkeys(given.at("transitions").rows(node, given.index, node), 0.0)
        language = Language(starts, ends, arcs)
        if loss < INF:
            language = with_mistakes(language, self.sizes.max(), loss, edits=metric == "edit")
        add_language(self.factors, self.scope, language)

    def wregular(self) -> None:
        given = self.given
        node = partial(self._node, given.at("nb_states").index())

        def value() -> float:
            return -INF if -(value := given.log_value()) >= self.factors.hopeless else value

        starts, ends = (dict(given.at(field).rows(node, value)) for field in ("starts", "ends"))
        arcs = {row[:3]: row[3] for row in given.at("transitions").rows(node, given.index, node, value)}
        add_language(self.factors, self.scope, Language(starts, ends, arcs))

    def _node(self, count: int) -> int:
        if (node := self.given.index()) >= count:
            raise InputError(f"its automaton has {count} states, so none has the index {node}")
        return node

    # Arithmetic on two variables, x and y

    def _grid(self) -> tuple[Floats, Floats]:
        if len(self.scope) != 2 or self.given.sign > 0:
            raise InputError("it needs two variables, and a file that minimises")
        self.factors.reserve(math.prod(self.sizes.tolist()))
        x, y = np.indices(self.sizes.tolist(), float)
        return x, y

    def compare(self, comparator: str) -> None:
        """x is compared with y plus a constant. Each unit of a miss costs 1, up to a most."""
        (x, y), (low, high) = self._grid(), _COMPARATORS[comparator]
        excess, most = x - y - self.given.integer(), self.given.index()
        gaps = np.abs(excess - excess.clip(low, high))
        self.factors.add(TABLE, np.where(gaps > most, -INF, 0.0 - gaps), self.scope)

    def disj(self, special: bool = False) -> None:
        """Tasks that begin at x and y should not overlap. In the special form, a last value leaves one out."""
        x, y = self._grid()
        overlap = (y < x + self.given.integer()) & (x < y + self.given.integer())
        if special:
            last_x, last_y = self.given.integer(), self.given.integer()
            for variable, values, last in (self.scope[:1], x[:, 0], last_x), (self.scope[1:], y[0], last_y):
                self.factors.add(TABLE, np.where(values > last, -INF, charges(values == last, self._loss())), variable)
            overlap &= (x < last_x) & (y < last_y)
        self.factors.add(TABLE, charges(overlap.astype(float), INF if special else self._loss()), self.scope)


def _ordered(low: int, high: int) -> tuple[int, int]:
    if low > high:
        raise InputError(f"its lower bound {low} lies above its upper bound {high}")
    return low, high


def _bounds_of(rows: Sequence[tuple[int, ...]]) -> Bounds:
    bounds = {value: _ordered(low, high) for value, low, high, *_ in rows}
    if len(bounds) < len(rows):
        raise InputError("it bounds one value twice")
    return bounds


def _changes_automaton(sizes: list[int], bounds: Bounds, loss: float) -> Automaton:
    """A node holds the counts as far as they matter, as the digits of one number; and the shortage less the excess,
    down to 0. An excess is charged as it arises, and what is left of the shortage at the end."""
    radix, values = len(sizes) + 1, sorted(value for value in bounds if value < max(sizes))
    unit_of = {value: radix**place for place, value in enumerate(values)}

    def step(position: int, node: tuple[int, int], value: int) -> tuple[tuple[int, int], float]:
        if value not in bounds:
            return node, 0.0
        (counts, uncharged), (low, high) = node, bounds[value]
        if (count := counts // unit_of[value] % radix) >= high:
            return (counts, max(0, uncharged - 1)), -loss
        if count >= low and high >= len(sizes):
            return node, 0.0
        return (counts + unit_of[value], max(0, uncharged - (count < low))), 0.0

    return Automaton.unrolled(sizes, (0, sum(low for low, _ in bounds.values())), step, lambda node: -loss * node[1])


CAN_GAIN = ("wregular",)  # All others have log values of 0 or less.
_FAMILIES: dict[str, Callable[[_Function], None]] = {
    "alldiff": _Function.alldiff,
    "salldiff": _Function.salldiff,
    "salldiffdp": partial(_Function.salldiff, metrics=["var"]),
    "salldiffkp": _Function.salldiffkp,
    "walldiff": _Function.walldiff,
    "walldifferent": _Function.walldiff,
    "gcc": _Function.gcc,
    "sgcc": _Function.sgcc,
    "sgccdp": _Function.sgccdp,
    "sgcckp": _Function.sgcckp,
    "wgcc": _Function.wgcc,
    "samong": _Function.samong,
    "samongdp": _Function.samong,
    "wamong": _Function.wamong,
    "wvaramong": _Function.wvaramong,
    "wsum": _Function.wsum,
    "wvarsum": partial(_Function.wsum, to_last=True),
    "knapsack": _Function.knapsack,
    "knapsackc": partial(_Function.knapsackp, with_rivals=True),
    "knapsackp": _Function.knapsackp,
    "knapsackv": _Function.knapsackv,
    "clique": _Function.clique,
    **dict.fromkeys(["wdiverse", "whdiverse", "wtdiverse"], _Function.wdiverse),
    "ssame": _Function.ssame,
    "wsame": _Function.wsame,
    "wsamegcc": partial(_Function.wsame, with_bounds=True),
    "sregular": _Function.sregular,
    "sregulardp": partial(_Function.sregular, metrics=["var"]),
    "wregular": _Function.wregular,
    **{name: partial(_Function.compare, comparator=name) for name in ("<", "<=", ">", ">=")},
    "=": partial(_Function.compare, comparator="=="),
    "disj": _Function.disj,
    "sdisj": partial(_Function.disj, special=True),
}


def require_supported(name: str) -> None:
    if name not in _FAMILIES:
        raise InputError(f"the global cost function {name[:40]!r} is not supported; use a table")


def read_global(name: str, scope: list[int], parameters: Parameters, factors: Constraints) -> None:
    require_supported(name)
    try:
        if not scope:
            raise InputError("it needs a variable")
        _FAMILIES[name](_Function(np.array(scope, np.int64), parameters, factors))
    except (InputError, LimitError) as error:
        raise type(error)(f"the global cost function {name!r}: {error}") from None
