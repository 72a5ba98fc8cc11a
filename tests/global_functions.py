"""Seeded random global cost functions, each with its cost worked out from the definition, and their two spellings."""

import itertools
import json
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

LIMIT = 1000
HUGE = 10**6
INF = math.inf


class Cost(int):
    """A .cfn file has it in tenths."""


class Each(list):
    """A list with an item per variable, which .wcsp gives without a count."""


def _gap(total, low, high):
    return max(0, low - total, total - high)


def _times(cost, count):
    return cost * count if count else 0


def _measured(metric, cost, gaps):
    return sum(_times(cost, {"hard": min(gap, 1), "quad": gap * gap}.get(metric, gap)) for gap in gaps)


def _cost(rng):
    return Cost(rng.choice([1, 3, 7, LIMIT]))


def _values(rng):
    return rng.permutation(4)[: rng.integers(1, 3)].tolist()


def _bounds(rng, sizes, most=3):
    values = rng.permutation(max(sizes))[: rng.integers(1, 5)].tolist()
    return [(value, *sorted(rng.integers(most + 1, size=2).tolist())) for value in values]


def _count_gaps(states, bounds):
    return [_gap(states.count(value), low, high) for value, low, high, *_ in bounds]


def _repeats(states, ignored=()):
    return [count - 1 for value, count in Counter(states).items() if value not in ignored]


def _compared(total, comparator, target):
    gaps = {"==": abs(total - target), "!=": int(total == target), "<=": total - target, "<": total - target + 1}
    return max(0, (gaps | {">=": target - total, ">": target - total + 1})[comparator])


def all_different(rng, name, metric, scope, sizes):
    if name == "alldiff":
        ignored = _values(rng)[rng.integers(2) :]
        return {"exceptedvalues": ignored, "deltacosts": []}, lambda s: _times(INF, sum(_repeats(s, ignored)))
    cost = Cost(HUGE) if name == "salldiffkp" else _cost(rng)
    if metric.startswith("dec"):
        return {"metric": metric, "cost": cost}, lambda s: cost * sum(a == b for a, b in itertools.combinations(s, 2))
    return {"metric": metric, "cost": cost}, lambda s: _measured(metric, cost, _repeats(s))


def cardinality(rng, name, metric, scope, sizes):
    cost, bounds = Cost(HUGE) if name in ("gcc", "sgcckp") else _cost(rng), _bounds(rng, sizes)
    if metric == "wdec":
        bounds = [(*row, _cost(rng), _cost(rng)) for row in bounds]

    def weighted(s):
        return sum(a * max(0, low - s.count(v)) + b * max(0, s.count(v) - high) for v, low, high, a, b in bounds)

    def changes(s):
        return _times(cost, (meeting != s).sum(axis=1).min()) if len(meeting) else INF

    words = itertools.product(range(max(sizes)), repeat=len(sizes))
    meeting = np.array([word for word in words if not any(_count_gaps(word, bounds))])
    fields = {"metric": metric, "cost": cost, "bounds": bounds}
    if name == "sgcc" and metric != "dec":
        return fields, weighted if metric == "wdec" else changes
    fields = {"bounds": bounds, "deltacosts": []} if name == "gcc" else fields
    return fields, lambda s: _measured(metric, cost, _count_gaps(s, bounds))


def among(rng, name, metric, scope, sizes):
    cost, values, (low, high) = _cost(rng), _values(rng), sorted(rng.integers(4, size=2).tolist())
    fields, ends = {"metric": metric, "cost": cost}, {"min": low, "max": high}
    if name == "wvaramong":
        return fields | {"values": values}, lambda s: cost * (sum(v in values for v in s[:-1]) != s[-1])
    fields |= {"values": values} | ends if name == "wamong" else ends | {"values": values}
    return fields, lambda s: _measured(metric, cost, [_gap(sum(v in values for v in s), low, high)])


def total(rng, name, metric, scope, sizes):
    cost, comparator = _cost(rng), str(rng.choice(["==", "!=", "<", "<=", ">", ">="]))
    fields, target = {"metric": metric, "cost": cost, "comparator": comparator}, int(rng.integers(sum(sizes) - 2))
    if name == "wvarsum":
        return fields, lambda s: _measured(metric, cost, [_compared(sum(s[:-1]), comparator, s[-1])])
    return fields | {"to": target}, lambda s: _measured(metric, cost, [_compared(sum(s), comparator, target)])


def same(rng, name, metric, scope, sizes):
    cost, bounds = _cost(rng), _bounds(rng, sizes, 2) * (name == "wsamegcc")
    if name == "ssame":
        fields = {"cost": cost, "vars1": scope[::2], "vars2": scope[1::2]}
        return fields, lambda s: cost * (Counter(s[::2]) - Counter(s[1::2])).total()

    def measured(s):
        first, second = s[: len(s) // 2], s[len(s) // 2 :]
        gaps = [abs(first.count(value) - second.count(value)) for value in set(s)]
        return _measured(metric, cost, gaps + _count_gaps(first, bounds) + _count_gaps(second, bounds))

    return {"metric": metric, "cost": cost} | ({"bounds": bounds} if bounds else {}), measured


def knapsack(rng, name, metric, scope, sizes):
    states = [[1] if name in ("knapsack", "knapsackc") else rng.permutation(size)[:2].tolist() for size in sizes]
    weights = [[(state, int(rng.choice([-3, -1, 2, 5]))) for state in own] for own in states]
    capacity, rivals = int(rng.integers(-2, 5)), [(scope[0], 1), (scope[2], int(rng.integers(2)))]
    fields = {
        "knapsack": {"weights": Each(own[0][1] for own in weights)},
        "knapsackc": {"weights": Each(weights), "amo": [rivals]},
        "knapsackp": {"weights": Each(weights)},
        "knapsackv": {"weightedvalues": [(v, *pair) for v, own in zip(scope, weights, strict=True) for pair in own]}
        | {"deltacosts": [], "lb": 0, "assigneddeltas": 0},
    }[name]

    def holds(s):
        clash = name == "knapsackc" and all(s[scope.index(variable)] == state for variable, state in rivals)
        return not clash and sum(dict(own).get(state, 0) for own, state in zip(weights, s, strict=True)) >= capacity

    return {"capacity": capacity} | fields, lambda s: _times(INF, not holds(s))


def clique(rng, name, metric, scope, sizes):
    lists = Each(rng.permutation(size)[: rng.integers(1, size)].tolist() for size in sizes)
    return {"rhs": 1, "values": lists}, lambda s: _times(INF, sum(map(list.__contains__, lists, s)) > 1)


def diverse(rng, name, metric, scope, sizes):
    other, distance = Each(rng.integers(sizes).tolist()), int(rng.integers(1, len(scope) + 1))
    return {"distance": distance, "values": other}, lambda s: _times(INF, sum(map(int.__ne__, s, other)) < distance)


def regular(rng, name, metric, scope, sizes):
    arcs = [(node, state, int(rng.integers(3))) for node in range(3) for state in range(max(sizes))]
    arcs = [arc for arc in arcs if arc[1] == 0 or rng.random() < 0.6]
    starts, ends, cost = [0, 1][: rng.integers(1, 3)], rng.permutation(3)[:2].tolist(), _cost(rng)
    if name == "wregular":
        arcs = dict.fromkeys(arcs + [(1, 0, 2), (0, 1, 0)][: rng.integers(3)])
        starts, ends = ([(node, Cost(rng.integers(5))) for node in nodes] for nodes in (starts, ends))
        arcs = [(*arc, Cost(rng.integers(5))) for arc in arcs]

    def cheapest_path(s):
        paths = starts
        for state in s:
            paths = [(b, so_far + c) for node, so_far in paths for a, read, b, c in arcs if (a, read) == (node, state)]
        return min((so_far + c for node, so_far in paths for end, c in ends if end == node), default=INF)

    def mistakes(s):
        """toulbar2 inserts nothing after the last state."""
        least, edits = [0 if node in starts else INF for node in range(3)], metric == "edit"
        for state in s:
            for a, _, b in arcs * 2 * edits:
                least[b] = min(least[b], least[a] + 1)
            ways = [(b, least[a] + (read != state)) for a, read, b in arcs]
            ways += [(node, count + 1) for node, count in enumerate(least) if edits]
            least = [min((count for b, count in ways if b == node), default=INF) for node in range(3)]
        return _times(cost, min(least[end] for end in ends))

    fields = {"nb_states": 3, "starts": starts, "ends": ends, "transitions": arcs}
    return (fields, cheapest_path) if name == "wregular" else ({"metric": metric, "cost": cost} | fields, mistakes)


def arithmetic(rng, name, metric, scope, sizes):
    a, b, cost, lasts = *rng.integers(3, size=2).tolist(), _cost(rng), rng.integers(1, sizes).tolist()

    def apart(x, y):
        return x >= y + b or y >= x + a

    def optional(s):
        if s[0] > lasts[0] or s[1] > lasts[1] or (s[0] < lasts[0] and s[1] < lasts[1] and not apart(*s)):
            return INF
        return 2 * (s[0] == lasts[0]) + 5 * (s[1] == lasts[1])

    def compared(s):
        gap = _compared(s[0], "==" if name == "=" else name, s[1] + a - 1)
        return gap if gap <= b else INF

    if name == "sdisj":
        return dict(enumerate([a, b, *lasts, 2, 5])), optional
    return (
        (dict(enumerate([a, b, cost])), lambda s: cost * (not apart(*s)))
        if name == "disj"
        else ({0: a - 1, 1: b}, compared)
    )


SOFT = "hard lin quad"
FAMILIES = {
    all_different: {
        "alldiff": "",
        "salldiff": "var dec decbi",
        "salldiffdp": "var",
        "salldiffkp": "hard",
        "walldiff": SOFT,
    },
    cardinality: {"gcc": "", "sgcc": "var dec wdec", "sgccdp": "var", "sgcckp": "hard", "wgcc": SOFT},
    among: {"samong": "var", "samongdp": "var", "wamong": SOFT, "wvaramong": "hard"},
    total: {"wsum": SOFT, "wvarsum": SOFT},
    same: {"ssame": "", "wsame": SOFT, "wsamegcc": SOFT},
    knapsack: dict.fromkeys(["knapsack", "knapsackc", "knapsackp", "knapsackv"], ""),
    clique: {"clique": ""},
    diverse: dict.fromkeys(["wdiverse", "whdiverse", "wtdiverse"], ""),
    regular: {"sregular": "var edit", "sregulardp": "var", "wregular": ""},
    arithmetic: dict.fromkeys(["<", "<=", ">", ">=", "=", "disj", "sdisj"], ""),
}
FORMS = {
    f"{name} {metric}".strip(): (make, name, metric)
    for make, names in FAMILIES.items()
    for name, metrics in names.items()
    for metric in metrics.split() or [""]
}


def _words(value):
    if isinstance(value, list | tuple):
        return [len(value)] * (type(value) is list) + [word for item in value for word in _words(item)]
    return [value]


def _in_units(value, unit):
    if isinstance(value, list | tuple):
        return [_in_units(item, unit) for item in value]
    if isinstance(value, Cost) and value == HUGE:
        return "inf"
    return value / unit if isinstance(value, Cost) and unit != 1 else value


class Problem(NamedTuple):
    """One global cost function, beside a cost for each state of each variable."""

    sizes: list
    unaries: list
    scope: list
    name: str
    fields: dict
    costs: dict  # Of each solution.
    unit: int  # What a .cfn file divides costs by.

    @classmethod
    def random(cls, form, seed):
        (make, name, metric), rng = FORMS[form], np.random.default_rng(seed)
        count = 2 if make is arithmetic else 4
        sizes = [2] * count if name in ("knapsack", "knapsackc") else rng.integers(2, 5, count).tolist()
        scope, unaries = rng.permutation(count).tolist(), [rng.integers(5, size=size).tolist() for size in sizes]
        fields, cost_of = make(rng, name, metric, scope, [sizes[variable] for variable in scope])
        totals = {
            states: cost_of(tuple(states[v] for v in scope)) + sum(map(list.__getitem__, unaries, states))
            for states in itertools.product(*map(range, sizes))
        }
        costs = {states: cost for states, cost in totals.items() if cost < LIMIT}
        return cls(sizes, unaries, scope, name, fields, costs, 1 if make is arithmetic else 10)

    def wcsp(self):
        words = [word for value in self.fields.values() for word in _words(value)]
        if self.name == "ssame":
            words = [words[0], words[1], words[1], *self.fields["vars1"], *self.fields["vars2"]]
        lines = [["x", len(self.sizes), max(self.sizes), len(self.sizes) + 1, LIMIT], self.sizes]
        lines += [[len(self.scope), *self.scope, -1, self.name, *words]]
        lines += [[1, v, 0, len(own), *itertools.chain(*enumerate(own))] for v, own in enumerate(self.unaries)]
        return "".join(" ".join(map(str, line)) + "\n" for line in lines)

    def cfn(self):
        fields = {field: _in_units(value, self.unit) for field, value in self.fields.items()}
        functions = {
            "g": {"scope": self.scope, "type": self.name, "params": [*fields.values()] if 0 in fields else fields}
        }
        for variable, own in enumerate(self.unaries):
            functions[f"u{variable}"] = {"scope": [variable], "costs": _in_units([*map(Cost, own)], self.unit)}
        problem = {"name": "x", "mustbe": f"<{_in_units(Cost(LIMIT), self.unit)}"}
        variables = {f"x{variable}": size for variable, size in enumerate(self.sizes)}
        return json.dumps({"problem": problem, "variables": variables, "functions": functions})
