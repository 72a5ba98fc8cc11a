"""Choosing the clusters of variables that would tighten a dual."""

from __future__ import annotations

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.dual.probing import Probing
from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.dual import Dual
from mapsolve.support.randomness import SeededRandom

_LARGEST_CLUSTER = 2**14
_FIRST_REACH = 120  # Factors that one probe may revise. Short cycles come first, as they cost least.
_GROWTH = 1.0  # New entries per round, as a share of the model's.
_LEVELS = np.array([4, 2, 1, 0.5, 0.25])  # Of epsilon, around the one that yielded most in the last round.
_PASSES = 100  # The work of one try at probing, in passes over the model.
_OVERLAP = 0.5  # The share of a refutation's factors that others may have extended already.


class ClusterSearch:
    """Finds frustration among entries within `epsilon` of their table's best, a level that it adapts between rounds."""

    def __init__(self, gap: float, variable_count: int) -> None:
        self.epsilon, self.reach = gap * min(0.04, 20 / variable_count), _FIRST_REACH

    def find(self, dual: Dual, stop: Stop, rng: SeededRandom) -> tuple[list[tuple[int, ...]], float]:
        """Clusters, each a factor's scope and one more variable, the surest and cheapest first; and the work done."""
        model, probing = dual.model, Probing(dual, stop)
        lengths = np.diff(model.table_start)[model.table_of].tolist()
        room = budget = _GROWTH * model.entry_count + 2000
        clusters: dict[tuple[int, ...], None] = {}
        extended: set[int] = set()
        gains = {4 * self.epsilon: 0.0}  # If no level yields anything, the next round looks higher.
        for epsilon in self.epsilon * _LEVELS:
            room_before = room
            most_work = 1e6 + _PASSES * (len(dual.state) + model.entry_count)
            order = rng.uniforms(model.variable_count).argsort()
            found = probing.refute(epsilon, self.reach, most_work, order).tolist()
            probing.work += 200 * len(found)
            for _, _, variable, blamed in sorted(_refutations(found, lengths, model)):
                if len(extended.intersection(blamed)) > _OVERLAP * len(blamed) or room < 0:
                    continue
                scopes = {factor: model.scope(factor).tolist() for factor in blamed}
                new = [factor for factor in blamed if variable not in scopes[factor]]
                sizes = [lengths[factor] * int(model.sizes[variable]) for factor in new]
                if new and max(sizes) <= _LARGEST_CLUSTER:
                    extended.update(blamed)
                    room -= sum(sizes)
                    clusters.update(dict.fromkeys(tuple(sorted([variable, *scopes[factor]])) for factor in new))
            if room < room_before:
                gains[epsilon] = room_before - room
            if room < budget / 2:
                break
        self.epsilon = max(gains, key=gains.__getitem__)
        if room > 0.95 * budget:
            self.reach = min(2 * self.reach, 10 * model.factor_count)
        return list(clusters), probing.work


def _refutations(found: list[int], lengths: list[int], model: FlatModel) -> list[tuple[bool, int, int, list[int]]]:
    """(Whether any state survived, cost, variable, factors to blame) for each record of `Probing.refute`."""
    refutations, at = [], 0
    while at < len(found):
        variable, survivors, count = found[at : at + 3]
        blamed = found[at + 3 : at + 3 + count]
        cost = sum(lengths[factor] for factor in blamed) * int(model.sizes[variable])
        refutations.append((survivors > 0, cost, variable, blamed))
        at += 3 + count
    return refutations


def with_clusters(model: FlatModel, clusters: list[tuple[int, ...]]) -> FlatModel:
    """The same values, with a table of zeros on each cluster."""
    tables = [np.zeros(model.sizes[list(cluster)].prod()) for cluster in clusters]
    return FlatModel.joined(model.sizes, [model, FlatModel.of_tables(model.sizes, clusters, tables)])
