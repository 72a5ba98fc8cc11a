"""Replacing a variable by one that determines it."""

from __future__ import annotations

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.kernels.presolve.substitution import Substituter
from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Ints


class Substitution:
    """Where a pair table allows each state of one variable just one state of the other, the other goes."""

    def __init__(self, model: FlatModel, stop: Stop | None = None) -> None:
        substituter = Substituter(model, stop)
        self._sources, self._image_start, self._images, self._pairs = substituter.find()
        self._kept = np.flatnonzero(self._sources < 0)
        self.model = model
        if len(self._kept) < model.variable_count:
            self._touched = touched = np.logical_or.reduceat(
                self._sources[model.scope_vars] >= 0, model.scope_start[:-1]
            )
            rewritten = FlatModel(model.sizes, *substituter.rewrite(np.flatnonzero(touched)), model.constant)
            self.model = FlatModel.joined(model.sizes, [model.select(np.flatnonzero(~touched)), rewritten]).over(
                self._kept
            )

    def steps(self) -> list[Step]:
        gone, hosts = np.flatnonzero(self._sources >= 0), np.argsort(self._touched, kind="stable").argsort()
        return [Step("substitute", (gone, self._pairs[gone], self.model.scope_start, self.model.scope_vars, hosts))]

    def undo(self, states: Ints) -> Ints:
        original, gone = np.empty(len(self._sources), np.int64), np.flatnonzero(self._sources >= 0)
        original[self._kept] = states
        original[gone] = self._images[self._image_start[gone] + original[self._sources[gone]]]
        return original

    def project(self, states: Ints) -> Ints:
        return states[self._kept]
