"""Factors with structure as the functions of a .cfn file. Each is given as its fields, from the scope on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from mapsolve.formats.text import as_sparse, plain_cost
from mapsolve.model.decomposition import SMALL_ENTRIES, linear_parts
from mapsolve.model.flat import ALL_DIFFERENT, AUTOMATON, NOGOOD, NOISY_MAX, SPARSE, TABLE, FlatModel
from mapsolve.model.kinds.all_different import IGNORED, AllDifferent
from mapsolve.model.kinds.automaton import MOST_TRANSITIONS, Automaton
from mapsolve.model.kinds.linear import Linear
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.precision import as_wholes
from mapsolve.support.arrays import Ints, places_in_runs, starts_of
from mapsolve.support.errors import LimitError

_UNPROPAGATED = {"deltacosts": [], "lb": 0, "assigneddeltas": 0}  # toulbar2 1.4 demands these of a knapsack.
_WIDEST_TABLE = 3  # toulbar2 makes tables of functions on so few variables.


def functions_and_tables(model: FlatModel, sign: int, words: list[str]) -> tuple[list[str], FlatModel]:
    """The functions, and the factors that are left to be written as tables. `words` name the variables."""
    if model.kinds is None:
        return [], model
    tabled = np.isin(model.factor_kinds, [TABLE, NOISY_MAX])
    tabled |= (model.arities <= _WIDEST_TABLE) & (model.table_entries <= SMALL_ENTRIES)
    writer, functions = _FunctionWriter(model, sign, words), []
    for factor in np.flatnonzero(~tabled).tolist():
        try:
            functions += list(writer.functions(factor))
        except LimitError:  # Its table may still fit, and is refused later if not.
            tabled[factor] = True
    return functions, model.select(np.flatnonzero(tabled))


def _listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


class _FunctionWriter:
    def __init__(self, model: FlatModel, sign: int, words: list[str]) -> None:
        self.model, self.sign, self.words = model, sign, words

    def cost(self, value: float) -> str:
        return plain_cost(self.sign * value)

    def scope(self, scope: Ints) -> str:
        return f'"scope": {_listed(self.words[variable] for variable in scope.tolist())}'

    def call(self, scope: Ints, name: str, **parameters: object) -> str:
        fields = ", ".join(f'"{field}": {value}' for field, value in parameters.items())
        return f'{self.scope(scope)}, "type": "{name}", "params": {{{fields}}}'

    def functions(self, factor: int) -> Iterator[str]:
        model = self.model
        scope, kind, block = model.scope(factor), model.factor_kinds[factor], model.entries(factor)
        if kind in (NOGOOD, SPARSE):
            yield self.sparse(scope, as_sparse(model, factor))
        elif kind == AUTOMATON:
            yield self.automaton(scope, Automaton.of(block, model.sizes[scope]))
        elif kind == ALL_DIFFERENT and (whole := self.all_different(scope, AllDifferent.of(block, model.sizes[scope]))):
            yield whole
        else:
            parts, constant = linear_parts(model, factor)
            if constant:
                yield f'"scope": [], "costs": [{self.cost(constant)}]'
            for own, linear in parts:
                yield from self.linear(own, linear)

    def sparse(self, scope: Ints, table: Sparse) -> str:
        rows = zip(table.rows.tolist(), table.values.tolist(), strict=True)
        costs = _listed(item for states, value in rows for item in (*states, self.cost(value)))
        return f'{self.scope(scope)}, "defaultcost": {self.cost(table.default)}, "costs": {costs}'

    def all_different(self, scope: Ints, factor: AllDifferent) -> str | None:
        """toulbar2 compares the indices of states, and can except some only from a hard constraint."""
        states = places_in_runs(self.model.sizes[scope])
        label_of = np.empty(states.max() + 1, np.int64)
        label_of[states] = factor.labels
        counted = label_of[label_of != IGNORED]
        if factor.constant or (label_of[states] != factor.labels).any() or len(set(counted.tolist())) < len(counted):
            return None
        if factor.penalty == math.inf:
            return self.call(scope, "alldiff", exceptedvalues=_listed(np.flatnonzero(label_of == IGNORED).tolist()))
        is_plain = len(counted) == len(label_of)
        return self.call(scope, "salldiff", metric='"var"', cost=self.cost(-factor.penalty)) if is_plain else None

    def linear(self, scope: Ints, factor: Linear) -> Iterator[str]:
        states, used = places_in_runs(self.model.sizes[scope]), np.flatnonzero(factor.weights)
        values = np.unique(states[used])
        if factor.rate == math.inf:
            variables = [self.words[variable] for variable in np.repeat(scope, self.model.sizes[scope])[used].tolist()]
            terms = list(zip(variables, states[used].tolist(), factor.weights[used].tolist(), strict=True))
            for side, end in (1, factor.low), (-1, factor.high):
                if math.isfinite(end):
                    rows = _listed(_listed([variable, state, int(side * weight)]) for variable, state, weight in terms)
                    yield self.call(scope, "knapsackv", capacity=int(side * end), weightedvalues=rows, **_UNPROPAGATED)
        elif np.array_equal(factor.weights, np.isin(states, values)) and factor.high >= 0:
            low, high = int(max(factor.low, 0)), int(min(factor.high, max(len(scope), factor.low)))
            cost, counted = self.cost(-factor.rate), _listed(values.tolist())
            yield self.call(scope, "wamong", metric='"lin"', cost=cost, values=counted, min=low, max=high)
        else:
            (steps,), scale = as_wholes(np.array([factor.rate]))
            automaton = factor._replace(rate=steps).automaton(self.model.sizes[scope], MOST_TRANSITIONS)
            yield self.automaton(scope, automaton, scale)

    def automaton(self, scope: Ints, factor: Automaton, scale: float = 1.0) -> str:
        """Each layer's nodes get numbers of their own, unless all but the last layer are one."""
        *inner, last = factor.layers
        if inner and len(last) == len(inner[0]) and all(np.array_equal(layer, inner[0]) for layer in inner):
            # The end has no transitions, so only the last variable's can lead there.
            layers, firsts, nexts, end = [inner[0], last], [0, 0], [0], len(last)
        else:
            *firsts, end = starts_of(np.array([*map(len, factor.layers)])).tolist()
            layers, nexts = list(factor.layers), firsts[1:]
        arcs = []
        for layer, first, following in zip(layers, firsts, [*nexts, None], strict=True):
            for node, state in np.argwhere(layer[..., 1] > -np.inf).tolist():
                target, value = layer[node, state].tolist()
                target = end if following is None else following + int(target)
                arcs.append(_listed([first + node, state, target, self.cost(value / scale)]))
        starts = _listed([_listed([factor.start, self.cost(factor.start_value / scale)])])
        return self.call(
            scope, "wregular", nb_states=end + 1, starts=starts, ends=[[end, 0]], transitions=_listed(arcs)
        )
