"""A model's undirected graph, and its triangulation."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx

from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.structure.cliques import elimination_cliques


def moral_graph(model: ModelSource) -> nx.Graph[Any]:
    """Variables, joined when they share a factor. In a Bayesian network that marries each child's parents."""
    model = as_model(model)
    flat = model.compact
    names = list(map(model.variables.name, flat.scope_vars.tolist()))
    graph: nx.Graph[Any] = nx.Graph()
    graph.add_nodes_from(model.variables.names())
    for start, end in itertools.pairwise(flat.scope_start.tolist()):
        graph.add_edges_from(itertools.combinations(names[start:end], 2))
    return graph


def maximum_cardinality_search(model: ModelSource) -> list[Hashable]:
    """Variables numbered so that each has the most numbered neighbours; ties go to the one added first.

    The reverse is an elimination order, which needs no fill-in if the moral graph is chordal.
    """
    model = as_model(model)
    graph = moral_graph(model)
    counts = dict.fromkeys(graph, 0)
    queue, order = [(0, index) for index in range(len(graph))], []
    while queue:
        name = model.variables.name(heapq.heappop(queue)[1])
        if counts.pop(name, None) is not None:
            order.append(name)
            for neighbour in filter(counts.__contains__, graph[name]):
                counts[neighbour] += 1
                heapq.heappush(queue, (-counts[neighbour], model.variables.index(neighbour)))
    return order


def triangulate(model: ModelSource, order: Iterable[Hashable] | None = None) -> nx.Graph[Any]:
    """The moral graph with the edges that elimination adds; those have the attribute `fill`."""
    model = as_model(model)
    graph = moral_graph(model)
    for name, *neighbours in elimination_cliques(model, order):
        graph.add_edges_from([(name, other) for other in neighbours if other not in graph[name]], fill=True)
    return graph
