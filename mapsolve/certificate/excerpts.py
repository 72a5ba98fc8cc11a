"""Shifts on a large pairwise model, whose shared tables are never all written out."""

from __future__ import annotations

import numpy as np

from mapsolve.certificate.layout import Layout, demand, demand_indices
from mapsolve.certificate.rounding import allowance, demand_finite, most_repeats
from mapsolve.certificate.tables import Tables, zeros
from mapsolve.kernels.checking.entries import Pool
from mapsolve.support.arrays import Floats, Ints, gather_runs

_CHUNK = 1 << 17  # Entries that are written out at a time, which the cache still holds.


def excerpt(tables: Tables, amounts: Floats, sides: Ints, kept: Ints) -> Tables:
    """Each pair table gives its amounts to the variable on its side (0 or 1), and its maxima then to the other one.
    Unary tables give all that they have.

    The result is on the `kept` variables in that order: what is left of the pair tables among them, and then a table
    per variable. All else counts at its maximum, which for a pair table is 0.
    """
    layout, states = tables.layout, tables.layout.singletons()
    pairs, unary = np.flatnonzero(layout.arities == 2), np.flatnonzero(layout.arities == 1)
    demand(len(pairs) + len(unary) == layout.count and len(sides) == len(pairs), "it needs a side for each pair table")
    demand_indices(sides, 2, "side")
    demand_indices(kept, states.count, "variable")
    demand(most_repeats(kept) <= 1, "it names a variable twice")
    given, other = (layout.singles(layout.variables[layout.scope_start[pairs] + side]) for side in (sides, 1 - sides))
    demand_finite(amounts, given.start[-1], "amount")
    share, places = allowance(most_repeats(layout.variables) + 2), np.full(states.count, -1)
    places[kept] = np.arange(len(kept))
    taken, maxima = Pool(given, share * np.abs(amounts) - amounts), zeros(other, -np.inf)
    for chunk in np.split(np.arange(len(pairs)), 1 + np.flatnonzero(np.diff(layout.lengths[pairs].cumsum() // _CHUNK))):
        part, values = _written_out(tables, pairs[chunk], share, (taken, chunk))
        tables.alignment.maximise(Pool(part, values), np.arange(part.count), Pool(other, maxima), chunk)
    demand(np.isfinite(maxima).all(), "a pair table forbids a state")
    beliefs, own = zeros(states), layout.select(unary)
    for ends, terms in (given, amounts), (other, maxima), (own, _written_out(tables, unary, 0)[1]):
        raised = terms * (1 + np.sign(terms) * share)
        tables.alignment.add(Pool(states, beliefs), ends.variables, Pool(ends, raised), np.arange(ends.count))
    inner = np.flatnonzero(np.minimum(places[given.variables], places[other.variables]) >= 0)
    part, values = _written_out(tables, pairs[inner], share, (taken, inner), (Pool(other, -maxima), inner))
    scope_start = np.append(part.scope_start, part.scope_start[-1] + 1 + np.arange(len(kept)))
    new = Layout(layout.sizes[kept], scope_start, places[np.append(part.variables, kept)], layout.memory)
    rest = tables.plus(np.maximum.reduceat(beliefs, states.start[:-1])[places < 0])
    # The last sum is 0 or less, so it is raised by shrinking it.
    return rest.becoming(new, np.append(values * (1 - share), beliefs[gather_runs(states.start, kept)[1]]))


def _written_out(tables: Tables, chosen: Ints, share: float, *terms: tuple[Pool, Ints]) -> tuple[Layout, Floats]:
    """These tables, raised by a share, plus one table of each of these pools."""
    part = tables.layout.select(chosen)
    pool, every = Pool(part, values := zeros(part)), np.arange(part.count)
    tables.alignment.add(pool, every, tables.pool, chosen)
    values *= 1 - share
    for inner, inner_tables in terms:
        tables.alignment.add(pool, every, inner, inner_tables)
    return part, values
