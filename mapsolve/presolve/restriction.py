"""Dropping states, and with them the variables that have one state left."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.base import Stop
from mapsolve.kernels.presolve import restriction as kernel
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Ints, Mask


class Reduction(Protocol):
    """A smaller model, each of whose assignments stands for one of equal value in the larger model."""

    @property
    def model(self) -> FlatModel: ...

    def undo(self, states: Ints) -> Ints:
        """The assignment of the larger model that these states stand for."""

    def project(self, states: Ints) -> Ints:
        """An assignment of the smaller model that is like this one of the larger."""


class Restriction:
    """The model on the states that `live` marks; it has one flag per state, and one set at least per variable.

    Factors without a free variable go into the constant. With `nest`, those that another covers are added into it.
    Factors with structure become tables if those have up to `most_entries`. Unless `weighted`, weights are
    multiplied in.
    """

    def __init__(
        self,
        model: FlatModel,
        live: Mask,
        *,
        nest: bool = False,
        most_entries: float = 0,
        weighted: bool = True,
        stop: Stop | None = None,
    ) -> None:
        self._state_start, self._live = model.state_start[:-1], np.flatnonzero(live)
        live_start = np.searchsorted(self._live, model.state_start)
        counts = live_start[1:] - live_start[:-1]
        self._first_live = live_start[:-1]
        self.free_variables = np.flatnonzero(counts > 1)
        copier = kernel.Restriction(model, live, most_entries, weighted, stop)
        if nest:
            copier.nest()
        same = len(self._live) == len(live) and len(self.free_variables) == len(counts) and copier.keeps_every_factor()
        self.model = model if same else FlatModel(counts[self.free_variables], *copier.copy())
        self._source, self._hosts = model, copier.hosts()
        self.kept_factors = np.flatnonzero(self._hosts == np.arange(model.factor_count))
        if stop and stop.raised:
            raise StoppedError

    def steps(self) -> list[Step]:
        """For a proof in which the dead states have been dropped."""
        hosts = np.where(self._hosts < 0, self.model.factor_count, np.searchsorted(self.kept_factors, self._hosts))
        return [] if self.model is self._source else [merge_step(self.model, hosts[self._source.arities > 0])]

    def undo(self, states: Ints) -> Ints:
        """Takes one assignment, or one per row."""
        original = np.empty((*states.shape[:-1], len(self._first_live)), np.int64)
        original[...] = self._live[self._first_live] - self._state_start
        free = self.free_variables
        original[..., free] = self._live[self._first_live[free] + states] - self._state_start[free]
        return original

    def places(self) -> Ints:
        """Where each state of the smaller model lies in `live`."""
        first = np.repeat(self._first_live[self.free_variables] - self.model.state_start[:-1], self.model.sizes)
        return self._live[first + np.arange(len(first))]

    def project(self, states: Ints) -> Ints:
        free = self.free_variables
        nearest = np.searchsorted(self._live, self._state_start[free] + states[free]) - self._first_live[free]
        within: Ints = np.minimum(nearest, self.model.sizes - 1)
        return within


class Unchanged:
    """The reduction that removes nothing, and so copies nothing."""

    def __init__(self, model: FlatModel) -> None:
        self.model = model

    @cached_property
    def free_variables(self) -> Ints:
        return np.arange(self.model.variable_count)

    @cached_property
    def kept_factors(self) -> Ints:
        return np.arange(self.model.factor_count)

    def steps(self) -> list[Step]:
        return []

    def undo(self, states: Ints) -> Ints:
        return states

    def project(self, states: Ints) -> Ints:
        return states


def merge_step(model: FlatModel, hosts: Ints) -> Step:
    """To this model's scopes. The host after its last factor is the constant."""
    return Step("merge", (np.append(model.scope_start, model.scope_start[-1]), model.scope_vars, hosts))


def fixing(model: FlatModel, variables: Ints, states: Ints) -> Mask:
    """The live states when these variables are held in these states."""
    free = np.ones(model.variable_count, bool)
    free[variables] = False
    live = np.repeat(free, model.sizes)
    live[model.state_start[variables] + states] = True
    return live


def condition(model: FlatModel, observed: Mapping[int, int]) -> Restriction | Unchanged:
    """The model given evidence. Every variable left has several states, and every factor left has a variable."""
    if not observed and model.counts.least_size > 1 and model.counts.least_arity > 0:
        return Unchanged(model)
    variables, states = np.array([list(observed), list(observed.values())], np.int64)
    return Restriction(model, fixing(model, variables, states))


def all_live(model: FlatModel) -> Mask:
    return np.ones(model.state_start[-1], bool)
