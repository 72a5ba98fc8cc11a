"""Where factors must agree: the structure of the local relaxation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.elimination.buckets import poll
from mapsolve.kernels.base import Stop
from mapsolve.kernels.dual.regions import Overlaps
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Ints, starts_of


class Regions(NamedTuple):
    """Separators, and links on which a factor's marginal must equal the separator's.

    Separator `s` has the sorted variables `separator_vars[separator_start[s]:separator_start[s + 1]]`. The first ones
    are the single variables, in order; the rest are intersections of two scopes. Links are sorted by separator. They
    imply that any two factors agree on their whole intersection, and none follows from those of larger separators.
    """

    separator_start: Ints
    separator_vars: Ints
    link_separator: Ints
    link_factor: Ints


def find_regions(model: FlatModel, *, nested: bool = False, direct: bool = False, stop: Stop | None = None) -> Regions:
    """The regions of a model without one-state variables. `nested` promises that no factor covers another's pair.

    With `direct`, a variable is linked to all of its factors, even where that follows from other links.
    """
    overlaps = Overlaps(model, stop)
    listed = overlaps.intersections(3 if nested else 2).tolist()
    poll(stop)
    distinct: dict[tuple[int, ...], None] = {}
    at = 0
    while at < len(listed):
        distinct[tuple(sorted(listed[at + 1 : at + 1 + listed[at]]))] = None
        at += 1 + listed[at]
    scopes = sorted(distinct, key=len)
    count = model.variable_count
    start = starts_of(np.concatenate([np.ones(count, np.int64), np.array([len(scope) for scope in scopes], np.int64)]))
    variables = np.concatenate([np.arange(count), np.array([v for scope in scopes for v in scope], np.int64)])
    links = overlaps.link(start, variables, direct)[::-1]
    poll(stop)
    return Regions(start, variables, links[:, 1].copy(), links[:, 0].copy())
