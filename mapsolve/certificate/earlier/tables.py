"""The tables of a proof, and the changes that keep their sum an upper bound."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mapsolve.certificate.earlier.clusters import Table, summed
from mapsolve.certificate.earlier.layout import Layout
from mapsolve.certificate.layout import demand, demand_indices
from mapsolve.certificate.rounding import LARGEST_NUMBER, allowance, most_repeats, sum_above, sums, with_terms
from mapsolve.certificate.spins import cycle_charges
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of


@dataclass(frozen=True)
class Tables:
    """Invariant: each table has a variable and a maximum of 0, and each of its variables has several states.

    An assignment that is still under study scores at most the `constants` plus its entry in each table.
    """

    layout: Layout
    values: Floats
    constants: tuple[float, ...] = ()

    @cached_property
    def bound(self) -> float:
        return sum_above(self.constants)

    def _emptied(self) -> Tables:
        nothing = Layout(self.layout.sizes, np.zeros(1, np.int64), np.empty(0, np.int64), self.layout.memory)
        return Tables(nothing, np.empty(0), (-math.inf,))

    def _becoming(self, layout: Layout, values: Floats) -> Tables:
        """These tables in place of the old ones, with their maxima moved to the constants."""
        tops = np.maximum.reduceat(values, layout.start[:-1])
        if (tops == -np.inf).any():
            return self._emptied()
        values = (values - np.repeat(tops, layout.lengths)) * (1 - allowance(0))
        if not (kept := layout.arities > 0).all():
            values = values[np.repeat(kept, layout.lengths)]
            layout = Layout(layout.sizes, starts_of(layout.arities[kept]), layout.variables, layout.memory)
        return Tables(layout, values, with_terms(self.constants, tops))

    def restricted(self, live: Mask) -> Tables:
        """Keep the marked states, and number them afresh. This also establishes the invariant."""
        layout, states = self.layout, self.layout.singletons()
        sizes = np.bincount(np.repeat(states.variables, states.lengths)[live], minlength=states.count)
        if not sizes.all():
            return self._emptied()
        hit = np.flatnonzero((sizes < layout.sizes)[layout.variables])
        variables = layout.variables[hit]
        entries, cells = layout.align(layout.owners[hit], states, variables, states.start[variables])
        kept = np.ones(len(self.values), bool)
        kept[entries[~live[cells]]] = False
        free = sizes[layout.variables] > 1
        scope_start = starts_of(np.bincount(layout.owners[free], minlength=layout.count))
        return self._becoming(Layout(sizes, scope_start, layout.variables[free], layout.memory), self.values[kept])

    def pruned(self, margin: float) -> Tables:
        """Drop the entries and states that put an assignment `margin` or more below the bound."""
        layout, states = self.layout, self.layout.singletons()
        slot_start, slot_states = gather_runs(states.start, layout.variables)
        entries, cells = layout.align(layout.owners, states, layout.variables, slot_start[:-1])
        best = np.full(slot_start[-1], -np.inf)
        np.maximum.at(best, cells, self.values[entries])
        totals = sums(slot_states, best, states.start[-1]) * (1 - allowance(most_repeats(layout.variables)))
        return replace(self, values=np.where(self.values > -margin, self.values, -np.inf)).restricted(totals > -margin)

    def merged(self, scope_start: Ints, variables: Ints, hosts: Ints) -> Tables:
        """Tables of zeros on new scopes, with each old table added into its host among them."""
        old, new = self.layout, self.layout.with_scopes(scope_start, variables)
        demand(len(hosts) == old.count, "it needs one host per table")
        demand_indices(hosts, new.count, "host")
        entries, cells = new.align(hosts, old, np.arange(old.count), old.start[:-1])
        totals = sums(entries, self.values[cells], new.start[-1])
        return self._becoming(new, totals * (1 - allowance(most_repeats(hosts))))

    def shifted(self, amounts: Floats, scope_start: Ints, variables: Ints, tables: Ints, separators: Ints) -> Tables:
        """Append tables of zeros as separators. Each link moves its amounts from a separator to a table."""
        old, new = self.layout, self.layout.with_scopes(scope_start, variables)
        demand(len(tables) == len(separators), "each link needs a table and a separator")
        demand_indices(tables, old.count, "table")
        demand_indices(separators, new.count, "separator")
        demand(len(amounts) == new.lengths[separators].sum(), "it needs an amount for each entry of each link")
        demand((np.abs(amounts) <= LARGEST_NUMBER).all(), "an amount is not a finite number below 1e200")
        link_start, targets = gather_runs(new.start, separators)
        entries, cells = old.align(tables, new, separators, link_start[:-1])
        share = allowance(max(most_repeats(tables), most_repeats(separators)))
        excess = share * np.abs(amounts)
        given = self.values * (1 - share) + sums(entries, (excess + amounts)[cells], len(self.values))
        values = np.concatenate([given, sums(targets, excess - amounts, new.start[-1])])
        _spread_zeros(values, entries, cells, len(given) + targets)
        return self._becoming(old.followed_by(new), values)

    def penalised(self, weights: Floats, starts: Ints, tables: Ints, parities: Ints) -> Tables:
        """With weighted cycle inequalities added."""
        layout = self.layout
        charges = cycle_charges(layout, weights, starts, tables, parities)
        values = (self.values - charges) * (1 - allowance(most_repeats(tables)))
        granted = np.repeat(weights, np.diff(starts) - 1).tolist()
        return replace(self, constants=(*self.constants, *granted))._becoming(layout, values)

    def in_buckets(self, order: Ints) -> tuple[Ints, dict[int, Table]]:
        """Each variable's rank, and by their numbers the tables that have a variable of the order."""
        layout, last = self.layout, len(order)
        demand_indices(order, len(layout.sizes), "variable")
        demand(most_repeats(order) <= 1, "it names a variable twice")
        ranks = np.arange(len(layout.sizes)) + last
        ranks[order] = np.arange(last)
        scopes, found = ranks[layout.variables], {}
        for table in np.flatnonzero(np.minimum.reduceat(scopes, layout.scope_start[:-1]) < last).tolist():
            slots = slice(layout.scope_start[table], layout.scope_start[table + 1])
            entries = self.values[layout.start[table] : layout.start[table + 1]]
            entries = entries.reshape(layout.sizes[layout.variables[slots]]).transpose(scopes[slots].argsort())
            found[table] = Table(sorted(scopes[slots].tolist()), entries)
        return ranks, found

    def eliminated(self, order: Ints) -> Tables:
        """Maximise variables out in turn. The tables that mention none come first, then the messages that are left."""
        layout, last, held = self.layout, len(order), 0
        ranks, taken = self.in_buckets(order)
        buckets: list[list[Table]] = [[] for _ in range(last + 1)]
        for table in taken.values():
            buckets[table.scope[0]].append(table)
        for bucket in filter(None, buckets[:last]):
            total = summed(bucket, layout.memory, held)
            message = Table(total.scope[1:], total.entries.max(axis=0) * (1 - allowance(len(bucket))))
            buckets[min([*message.scope[:1], last])].append(message)
            held = max(0, held + message.entries.size - sum(entries.size for _, entries in bucket))
            bucket.clear()
        kept, sizes = np.ones(layout.count, bool), np.where(ranks < last, 1, layout.sizes)
        kept[list(taken)] = False
        arities = [*layout.arities[kept].tolist(), *(len(scope) for scope, _ in buckets[last])]
        left = np.array([rank for scope, _ in buckets[last] for rank in scope], np.int64)
        variables = np.concatenate([layout.variables[kept[layout.owners]], left - last])
        values = [self.values[np.repeat(kept, layout.lengths)], *(entries for _, entries in buckets[last])]
        new = Layout(sizes, starts_of(np.array(arities, np.int64)), variables, layout.memory)
        return self._becoming(new, np.concatenate(values, axis=None))


def _spread_zeros(values: Floats, entries: Ints, cells: Ints, targets: Ints) -> None:
    """Forbid a separator's entry once a linked table has none left that agrees, then all that agree with it."""
    while not (allowed := values[entries] > -np.inf).all():
        entries, cells = entries[allowed], cells[allowed]
        supported = np.zeros(len(targets), bool)
        supported[cells] = True
        values[targets[~supported]] = -np.inf
        values[entries[(values[targets] == -np.inf)[cells]]] = -np.inf
