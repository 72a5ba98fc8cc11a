"""The tables of a proof, and the changes that keep their sum an upper bound."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mapsolve.certificate.layout import Layout, demand, demand_indices, reserve
from mapsolve.certificate.rounding import (
    allowance,
    demand_costs,
    demand_finite,
    most_repeats,
    sum_above,
    sums,
    with_terms,
)
from mapsolve.kernels.checking.dominance import Dominance
from mapsolve.kernels.checking.entries import Alignment, Pool
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Floats, Ints, Mask, gather_runs, starts_of

_BYTES_PER_ENTRY = 40  # With the temporaries of a step.


def zeros(layout: Layout, fill: float = 0.0) -> Floats:
    reserve(layout.memory, _BYTES_PER_ENTRY * float(layout.start[-1]))
    return np.full(layout.start[-1], fill)


def _normalised(values: Floats, start: Ints) -> tuple[Floats, Floats]:
    """Each run less its maximum, and the maxima."""
    tops = np.maximum.reduceat(values, start[:-1])
    lowered = np.repeat(np.where(tops > -np.inf, -tops, 0), np.diff(start))
    lowered += values
    lowered *= 1 - allowance(0)
    return lowered, tops


@dataclass(frozen=True, eq=False)
class Tables:
    """Invariant: no entry is above 0, and an assignment scores at most the `constants` plus its entry in each table.

    The entries of shared tables are `stored` once. Then table t's begin at `shared[t]`, and count `weights[t]` times.
    """

    layout: Layout
    stored: Floats
    constants: tuple[float, ...]
    shared: Ints | None = None
    weights: Floats | None = None

    @classmethod
    def of(cls, model: FlatModel, memory: MemoryLimit) -> Tables:
        """For a model without other kinds of factor."""
        reserve(memory, _BYTES_PER_ENTRY * len(model.values))
        stored, tops = _normalised(model.values, model.table_start)
        tops, weights, kept = tops[model.table_of], None, model.arities > 0
        if model.weights is not None:  # The products are rounded, here and wherever an entry is used.
            weights, tops = model.weights[kept] * (1 - allowance(0)), tops * model.weights
            tops *= 1 + np.sign(tops) * allowance(0)
        layout = Layout(model.sizes.copy(), starts_of(model.arities[kept]), model.scope_vars.copy(), memory)
        shared = model.table_start[model.table_of[kept]]
        is_plain = weights is None and np.array_equal(shared, layout.start[:-1]) and len(stored) == layout.start[-1]
        return cls(layout, stored, with_terms((model.constant,), tops), None if is_plain else shared, weights)

    @property
    def sizes(self) -> Ints:
        return self.layout.sizes

    @cached_property
    def bound(self) -> float:
        return sum_above(self.constants)

    @cached_property
    def pool(self) -> Any:
        return Pool(self.layout, self.stored, self.shared, self.weights)

    @cached_property
    def alignment(self) -> Any:
        """Between tables on these same variables."""
        count, longest = len(self.sizes), int(self.sizes.max(initial=1))
        return Alignment(np.arange(count), np.zeros(count, np.int64), np.arange(longest), longest)

    @cached_property
    def values(self) -> Floats:
        """Each table's entries in turn."""
        if self.shared is None:
            return self.stored
        values, every = zeros(self.layout), np.arange(self.layout.count)
        self.alignment.add(Pool(self.layout, values), every, self.pool, every)
        return values

    def becoming(self, layout: Layout, values: Floats) -> Tables:
        """These tables in place of the old ones, with their maxima moved to the constants. Those without a variable
        go."""
        values, tops = _normalised(values, layout.start)
        if not (kept := layout.arities > 0).all():
            values = values[np.repeat(kept, layout.lengths)]
            layout = Layout(layout.sizes, starts_of(layout.arities[kept]), layout.variables, layout.memory)
        return Tables(layout, values, with_terms(self.constants, tops))

    def plus(self, terms: Floats) -> Tables:
        return replace(self, constants=with_terms(self.constants, terms))

    def selected(self, chosen: Ints) -> Tables:
        """These tables alone, over their variables in order, and without the constants."""
        scope_start, slots = gather_runs(self.layout.scope_start, chosen)
        used, variables = np.unique(self.layout.variables[slots], return_inverse=True)
        layout = Layout(self.sizes[used], scope_start, variables, self.layout.memory)
        return Tables(layout, self.values[gather_runs(self.layout.start, chosen)[1]], ())

    def _hosted(self, alignment: Any, new: Layout, hosts: Ints) -> Tables:
        """Each old table added into its host among the new ones. With the host -1 it counts as 0."""
        demand(len(hosts) == self.layout.count, "it needs one host per table")
        demand_indices(hosts, new.count, "host", -1)
        values, guests = zeros(new), np.flatnonzero(hosts >= 0)
        alignment.add(Pool(new, values), hosts[guests], self.pool, guests)
        values *= 1 - allowance(most_repeats(hosts[guests]))
        return self.becoming(new, values)

    def merged(self, live: Mask, scope_start: Ints, variables: Ints, hosts: Ints) -> Tables:
        """On new scopes, over the live states of the variables that have several."""
        state_start, states = starts_of(self.sizes), np.flatnonzero(live)
        image_start = np.searchsorted(states, state_start)
        counts = np.diff(image_start)
        demand(counts.all(), "a variable has no state left")
        sources = np.where(counts > 1, np.cumsum(counts > 1) - 1, -1)
        images = states - np.repeat(state_start[:-1], counts)
        alignment = Alignment(sources, image_start, images, counts.max(initial=1))
        return self._hosted(alignment, self.layout.with_scopes(scope_start, variables, counts[counts > 1]), hosts)

    def substituted(self, followers: Ints, pairs: Ints, scope_start: Ints, variables: Ints, hosts: Ints) -> Tables:
        """On new scopes, without the followers. Each has a pair table that allows it one state for each of the other
        variable's."""
        layout, sizes, longest = self.layout, self.sizes, int(self.sizes.max(initial=1))
        demand(len(pairs) == len(followers), "each follower needs a table")
        demand_indices(followers, len(sizes), "variable")
        demand_indices(pairs, layout.count, "table")
        stays = np.bincount(followers, minlength=len(sizes)) == 0
        sources, image_start, images = stays.cumsum() - 1, np.zeros(len(sizes), np.int64), [np.arange(longest)]
        for number, (follower, pair) in enumerate(zip(followers.tolist(), pairs.tolist(), strict=True), 1):
            scope = layout.variables[layout.scope_start[pair] : layout.scope_start[pair + 1]].tolist()
            demand(len(scope) == 2 and follower in scope, "a follower's table is no pair with it")
            axis = scope.index(follower)
            allowed = self.values[layout.start[pair] : layout.start[pair + 1]].reshape(sizes[scope]) > -np.inf
            demand(stays[scope[1 - axis]] and (allowed.sum(axis) <= 1).all(), "a follower is not determined")
            sources[follower], image_start[follower] = sources[scope[1 - axis]], number * longest
            images.append(np.resize(allowed.argmax(axis), longest))
        alignment = Alignment(sources, image_start, np.concatenate(images), longest)
        return self._hosted(alignment, layout.with_scopes(scope_start, variables, sizes[stays]), hosts)

    def shifted(self, amounts: Floats, scope_start: Ints, variables: Ints, tables: Ints, separators: Ints) -> Tables:
        """Append tables of zeros as separators. Each link moves its amounts from a separator to a table."""
        old, new = self.layout, self.layout.with_scopes(scope_start, variables)
        demand(len(tables) == len(separators), "each link needs a table and a separator")
        demand_indices(tables, old.count, "table")
        demand_indices(separators, new.count, "separator")
        demand_finite(amounts, new.lengths[separators].sum(dtype=float), "amount")
        targets = gather_runs(new.start, separators)[1]
        share = allowance(max(most_repeats(tables), most_repeats(separators)))
        excess, values = share * np.abs(amounts), zeros(both := old.followed_by(new))
        given, taken = values[: old.start[-1]], values[old.start[-1] :]
        np.multiply(self.values, 1 - share, out=given)
        taken[:] = sums(targets, excess - amounts, len(taken))
        links = Pool(new.select(separators), excess + amounts)
        self.alignment.add(Pool(old, given), tables, links, np.arange(len(tables)))
        if given.min(initial=0) == -np.inf:
            self.alignment.spread_zeros(Pool(old, given), tables, Pool(new, taken), separators)
        return self.becoming(both, values)

    def eliminated(self, order: Ints, scope_start: Ints, variables: Ints, buckets: Ints) -> Tables:
        """Maximise variables out in turn, each of which leaves a message on the scope that is given for it.

        `buckets` has the turn that takes in each table, and then each message, or the number of turns if none does.
        Those that none takes remain, in that order.
        """
        old, last = self.layout, len(order)
        messages = old.with_scopes(scope_start, variables)
        demand(messages.count == last and len(buckets) == old.count + last, "its arrays differ in length")
        demand_indices(buckets, last + 1, "bucket")
        demand((buckets[old.count :] > np.arange(last)).all(), "a message is taken in before it is made")
        clusters = old.with_scopes(scope_start + np.arange(last + 1), np.insert(variables, scope_start[:-1], order))
        freed = sums(buckets[old.count :], messages.lengths.astype(float), last + 1)[:-1]
        held = (messages.lengths.cumsum() - freed.cumsum() + freed).max(initial=0)
        reserve(old.memory, 8.0 * (held + clusters.lengths.max(initial=0)))
        inputs = starts_of(np.bincount(buckets, minlength=last + 1)), np.argsort(buckets, kind="stable")
        shrink = 1 - allowance(most_repeats(buckets[buckets < last]))
        left, tops = self.alignment.eliminate(self.pool, clusters, messages, *inputs, shrink)
        both, stays = old.followed_by(messages), np.bincount(order, minlength=len(self.sizes)) == 0
        scope_start, slots = gather_runs(both.scope_start, np.flatnonzero(buckets == last))
        demand(stays[both.variables[slots]].all(), "a table that remains has a variable that is eliminated")
        new = Layout(self.sizes[stays], scope_start, (stays.cumsum() - 1)[both.variables[slots]], old.memory)
        kept = self.values[np.repeat(buckets[: old.count] == last, old.lengths)] if (~stays).sum() < len(stays) else []
        return self.plus(tops).becoming(new, np.concatenate([kept, *(each for each in left if each is not None)]))

    def restated(self, values: Floats) -> Tables:
        """These entries in place of the old ones, with what they fall short of those by in the constants."""
        demand_costs(-values, len(self.values))
        allowed = self.values > -np.inf
        demand((values[allowed] > -np.inf).all(), "it forbids an entry that is allowed")
        lack = np.subtract(self.values, values, out=np.full(len(values), -np.inf), where=allowed)
        lack = np.maximum.reduceat(lack, self.layout.start[:-1])
        return Tables(self.layout, values, with_terms(self.constants, lack * (1 + np.sign(lack) * allowance(0))))

    def mirrored(self) -> Tables:
        """Raised so that no value changes if every variable's states are reversed."""
        start = self.layout.start
        opposites = np.repeat(start[:-1] + start[1:] - 1, self.layout.lengths) - np.arange(start[-1])
        return Tables(self.layout, np.maximum(self.values, self.values[opposites]), self.constants)

    def without_dominated(self, live: Mask, states: Ints, reasons: Ints) -> tuple[Tables, Mask]:
        """The states that are left once these have gone in turn, and tables raised by whatever that loses."""
        demand(len(states) == len(reasons), "each state needs a reason")
        demand_indices(states, len(live), "state")
        demand_indices(reasons, len(live), "reason", -self.layout.count)
        share = allowance(most_repeats(self.layout.variables))
        losses = Dominance(self.layout, self.values, live := live.copy()).drop(states, reasons, share)
        demand((losses < np.inf).all(), "a state's reason does not hold")
        return self.plus(losses), live

    def entry_ceilings(self) -> Floats:
        """For each entry, the most that the tables can total with it."""
        layout, slots, states = self.layout, self.layout.singles(self.layout.variables), self.layout.singletons()
        best, slot_states = zeros(slots, -np.inf), gather_runs(states.start, layout.variables)[1]
        self.alignment.maximise(Pool(layout, self.values), layout.owners, Pool(slots, best), np.arange(slots.count))
        is_unary = layout.arities[layout.owners] == 1
        own = np.repeat(is_unary, slots.lengths)
        ceilings = np.where(np.repeat(layout.arities == 1, layout.lengths), 0.0, self.values)
        # A unary table's entry counts all tables of its variable, and any other counts its variables' unary tables.
        for chosen, terms in (is_unary, best), (~is_unary, np.where(own, best, 0)):
            totals = Pool(states, sums(slot_states, terms, states.start[-1]))
            self.alignment.add(Pool(layout, ceilings), layout.owners[chosen], totals, layout.variables[chosen])
        ceilings *= 1 - allowance(most_repeats(layout.variables) + int(layout.arities.max(initial=0)))
        return ceilings

    def forbidding(self, bits: Ints) -> tuple[Tables, float]:
        """Without the entries whose bits are set, and a bound on the assignments that have one of those."""
        demand(64 * len(bits) >= len(self.values), "it needs a bit for each entry")
        lost = np.unpackbits(bits.astype("<i8").view(np.uint8), count=len(self.values), bitorder="little").view(bool)
        bound = sum_above([*self.constants, self.entry_ceilings().max(where=lost, initial=-math.inf)])
        return self.becoming(self.layout, np.where(lost, -np.inf, self.values)), bound
