"""Bayesian networks and Markov random fields: factor graphs with more rules, so every query accepts them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mapsolve.model.factor import Factor, name_list
from mapsolve.model.flat import NOISY_MAX, Block, FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROW_SUM_TOLERANCE
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import as_list, check_kind, check_ordered
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    import networkx as nx
    from numpy.typing import ArrayLike

_LARGEST_EXPONENT = 700.0  # Keeps the sum of a row that is far too large from overflowing.
# The attributes under which networkx and other libraries keep what we call a potential.
_NAMES_A_VALUE = re.compile("weight|potential|factor|table|cost|energy|bias|coupling|capacity|unary|pairwise", re.I)


def _attribute(attributes: dict[str, Any], key: str, node: Hashable) -> Any:
    if key not in attributes:
        raise InputError(f"node {node!r} has no attribute {key!r}")
    return attributes[key]


def _has_unit_rows(model: FlatModel) -> bool:
    """Whether all factors are plain tables whose rows pass for distributions."""
    from mapsolve.kernels.io.rows import RowSums

    return model.is_plain and RowSums(model).worst(ROW_SUM_TOLERANCE)[0] <= ROW_SUM_TOLERANCE


class _Network(FactorGraph):
    @classmethod
    def _with_nodes(cls, graph: nx.Graph[Any], *, directed: bool) -> Self:
        import networkx as nx

        check_kind("graph", graph, nx.Graph, "a networkx graph")
        if graph.is_directed() != directed:
            raise InputError(f"a {cls.__name__} needs {'a directed' if directed else 'an undirected'} graph")
        model = cls()
        for name, attributes in graph.nodes(data=True):
            model.add_variable(name, _attribute(attributes, "states", name))
        return model

    def _nodes(self) -> list[tuple[Hashable, dict[str, Any]]]:
        names = self.variables.names()
        return [(name, {"states": list(self.variables.state_names(index))}) for index, name in enumerate(names)]


class BayesianNetwork(_Network):
    """A directed acyclic graph with one conditional table per variable: a factor whose last variable is the child."""

    def __init__(self) -> None:
        super().__init__()
        self._parents: dict[int, list[int]] = {}
        self._children: dict[int, list[int]] = {}

    def __repr__(self) -> str:
        arcs = sum(map(len, self._parents.values()))
        return f"<BayesianNetwork: {len(self.variables):,} variables, {arcs:,} arcs>"

    def add_cpt(self, child: Hashable, parents: Iterable[Hashable], table: ArrayLike, *, log: bool = False) -> None:
        """Give P(child | parents), with one axis per parent and then the child's, along which it sums to one."""
        check_ordered("parents", parents)
        self.add_factor([*name_list(parents, "parents"), child], table, log=log)

    def _admit(self, scope: list[int], log_values: Floats | None) -> None:
        """Without log values, the factor is known to be a conditional table."""
        if not scope:
            raise InputError("a factor of a Bayesian network needs a variable: the last of its scope is the child")
        *parents, child = scope
        owner = f"the table of {self.variables.name(child)!r}"
        if child in self._parents:
            raise InputError(f"{owner} is given twice")
        if log_values is not None:
            self._admit_again(scope, log_values)
        if cycle := self._cycle(parents, child):
            raise InputError(f"{owner} closes a cycle: {' -> '.join(repr(self.variables.name(v)) for v in cycle)}")
        self._parents[child] = parents
        for parent in parents:
            self._children.setdefault(parent, []).append(child)

    def _admit_again(self, scope: list[int], log_values: Floats) -> None:
        *parents, child = scope
        owner = f"the table of {self.variables.name(child)!r}"
        sums = np.exp(np.minimum(log_values, _LARGEST_EXPONENT)).sum(axis=-1)
        if (wrong := np.abs(sums - 1) > ROW_SUM_TOLERANCE).any():
            row = np.unravel_index(wrong.argmax(), sums.shape)
            names, states = self.variables.name, self.variables.state_names
            given = {names(parent): states(parent)[state] for parent, state in zip(parents, row, strict=True)}
            raise InputError(f"{owner} sums to {sums[row]:.6g}, not 1" + f", given {given}" * bool(given))

    def _forget(self, scope: list[int]) -> None:
        for parent in self._parents.pop(scope[-1]):
            self._children[parent].remove(scope[-1])

    def _cycle(self, parents: list[int], child: int) -> list[int]:
        """The cycle that arcs from these parents would close, if any."""
        reached_from = {child: child}
        # Only a variable with parents of its own can descend from the child.
        pending = [child] if any(self._parents.get(parent) for parent in parents) else []
        while pending:
            variable = pending.pop()
            if variable in parents:
                path = [child, variable]
                while path[-1] != child:
                    path.append(reached_from[path[-1]])
                return path[::-1]
            unseen = [other for other in self._children.get(variable, ()) if other not in reached_from]
            reached_from.update(dict.fromkeys(unseen, variable))
            pending += unseen
        return []

    def _admit_structured(self, block: Block) -> None:
        if block.kind != NOISY_MAX:
            raise InputError("a Bayesian network holds conditional tables only; add this to its to_factor_graph()")
        self._admit(block.scopes[0].tolist(), None)

    def _admit_block(self, block: Block) -> None:
        added, before = FlatModel.of_blocks(self.variables.sizes(), [block]), len(self._parents)
        try:
            for factor, scope in enumerate(block.scopes.tolist()):
                self._admit(scope, added.table(factor))
        except InputError:
            while len(self._parents) > before:
                for parent in self._parents.popitem()[1]:
                    self._children[parent].pop()
            raise

    @property
    def compact(self) -> FlatModel:
        if len(self._parents) < len(self.variables):
            missing = next(variable for variable in range(len(self.variables)) if variable not in self._parents)
            raise InputError(f"variable {self.variables.name(missing)!r} has no conditional table")
        return super().compact

    def parents(self, name: Hashable) -> list[Hashable]:
        return [self.variables.name(parent) for parent in self._parents.get(self.variables.index(name), ())]

    def children(self, name: Hashable) -> list[Hashable]:
        return [self.variables.name(child) for child in self._children.get(self.variables.index(name), ())]

    def cpt(self, name: Hashable) -> Factor:
        """P(name | its parents), with the child's axis last."""
        flat, child = self.compact, self.variables.index(name)
        start, factors, _ = flat.uses
        own = factors[start[child] : start[child + 1]].tolist()
        return self.factor(next(factor for factor in own if flat.scope(factor)[-1] == child))

    def with_ancestors(self, indices: Iterable[int]) -> list[int]:
        """These variables' indices, and those of their ancestors."""
        seen = set(indices)
        found = list(seen)
        for variable in found:
            unseen = [parent for parent in self._parents.get(variable, ()) if parent not in seen]
            seen.update(unseen)
            found += unseen
        return found

    def ancestral_order(self) -> list[int]:
        """The variables' indices, each after those of its parents."""
        waiting = [len(self._parents.get(variable, ())) for variable in range(len(self.variables))]
        order = [variable for variable, count in enumerate(waiting) if not count]
        for variable in order:
            for child in self._children.get(variable, ()):
                waiting[child] -= 1
                if not waiting[child]:
                    order.append(child)
        return order

    @classmethod
    def from_factor_graph(cls, model: FactorGraph) -> BayesianNetwork:
        """The network whose conditional tables are the model's factors, each with its child last."""
        check_kind("model", model, FactorGraph, "a FactorGraph, such as `read` returns")
        network = cls()
        network.variables, network.floor = model.variables.copy(), model.floor
        network.objective_sign = model.objective_sign
        flat = model.compact
        checked, scope_vars = _has_unit_rows(flat), flat.scope_vars.tolist()
        for factor, (start, end) in enumerate(itertools.pairwise(flat.scope_start.tolist())):
            if checked:
                network._admit(scope_vars[start:end], None)
            elif kind := flat.factor_kinds[factor]:
                network._admit_structured(Block(flat.scope(factor)[None], flat.entries(factor)[None], kind))
            else:
                network._admit(scope_vars[start:end], flat.table(factor))
        network._factors = (flat, [])
        _ = network.compact  # Refuses a variable without a table.
        return network

    def to_networkx(self) -> nx.DiGraph[Any]:
        """The arcs, with the attributes `states`, `parents` and `cpt` on each node."""
        import networkx as nx

        graph: nx.DiGraph[Any] = nx.DiGraph()
        graph.add_nodes_from(self._nodes())
        for factor in self.factors:
            *parents, child = factor.scope
            graph.add_node(child, parents=parents, cpt=factor.table.copy())
            graph.add_edges_from((parent, child) for parent in parents)
        return graph

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph[Any]) -> BayesianNetwork:
        """The reverse of `to_networkx`. Without `parents`, a table's axes follow the order of the node's arcs."""
        network = cls._with_nodes(graph, directed=True)
        for name, attributes in graph.nodes(data=True):
            parents = attributes.get("parents", list(graph.predecessors(name)))
            listed = network.variables.distinct(name_list(parents, f"the parents of node {name!r}"))
            if set(listed) != set(network.variables.distinct(graph.predecessors(name))):
                raise InputError(f"node {name!r}: its attribute 'parents' disagrees with its arcs")
            network.add_cpt(name, parents, _attribute(attributes, "cpt", name))
        return network


class MarkovRandomField(_Network):
    """An undirected graph with potentials on its nodes, its edges or larger cliques. They need not sum to one."""

    def to_networkx(self) -> nx.Graph[Any]:
        """Nodes have `states`; nodes and edges have a `potential`, a `Factor`. The graph's `factors` are the rest."""
        import networkx as nx

        graph: nx.Graph[Any] = nx.Graph(factors=[])
        graph.add_nodes_from(self._nodes())
        for factor in self.factors:
            scope = factor.scope
            graph.add_edges_from(itertools.combinations(scope, 2))
            if len(scope) in (1, 2):
                holder = graph.nodes[scope[0]] if len(scope) == 1 else graph.edges[scope[0], scope[1]]
                holder["potential"] = holder["potential"] * factor if "potential" in holder else factor
            else:
                graph.graph["factors"].append(factor)
        return graph

    @classmethod
    def from_networkx(cls, graph: nx.Graph[Any]) -> MarkovRandomField:
        """The reverse of `to_networkx`. A potential may be an array, whose axes follow the order of the nodes.

        An edge without attributes that no factor covers gets a table of ones, so that the field keeps the graph.
        """
        field = cls._with_nodes(graph, directed=False)
        factors = as_list("the graph's factors", graph.graph.get("factors", []))
        for factor in factors:
            check_kind("each of the graph's factors", factor, Factor)
            field._add_named(factor, "the graph's factors")
        covered = {frozenset(pair) for factor in factors for pair in itertools.combinations(factor.scope, 2)}
        for *scope, attributes in [*graph.nodes(data=True), *graph.edges(data=True)]:
            scope.sort(key=field.variables.index)
            place = f"node {scope[0]!r}" if len(scope) == 1 else f"edge {tuple(scope)!r}"
            if isinstance(potential := attributes.get("potential"), Factor):
                if set(potential.scope) != set(scope):
                    raise InputError(f"{place}: its potential is on {list(potential.scope)}")
                field._add_named(potential, place)
            elif potential is not None:
                field.add_factor(scope, potential)
            else:
                _refuse_other_values(attributes, place)
                if len(scope) == 2 and frozenset(scope) not in covered:
                    field.add_factor(scope, np.ones([len(field.states(name)) for name in scope]))
        return field

    def _add_named(self, factor: Factor, place: str) -> None:
        """Add a factor, unless it names the states otherwise than their nodes do."""
        for name, states in factor.states.items():
            own = list(self.states(name))
            if list(states) not in (own, list(range(len(own)))):
                raise InputError(f"{place}: a factor gives {name!r} the states {list(states)}, but its node has {own}")
        self.add_factor(factor.scope, factor.log_table, log=True)


def _refuse_other_values(attributes: dict[Any, Any], place: str) -> None:
    """Refuse what looks meant as a potential, since it would count for nothing."""
    for key, value in attributes.items():
        if value is not None and (isinstance(value, Factor) or _NAMES_A_VALUE.search(str(key))):
            raise InputError(
                f"{place} has the attribute {key!r}, but only 'potential' counts: "
                "give it a table or a Factor under that name, or delete the attribute"
            )
