"""A binary pairwise model as a quadratic form in spins: 1 for state 0, and -1 for state 1."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.support.arrays import Floats, Ints


class SpinForm(NamedTuple):
    """The value is `constant` + `fields` . s + the sum over `edges` (i, j) of coupling * s[i] * s[j].

    `magnitude` is the size of the numbers that went in, which scales their rounding errors.
    """

    constant: float
    fields: Floats
    edges: Ints
    couplings: Floats
    magnitude: float

    @property
    def strengths(self) -> Floats:
        """For each spin, the sizes of its couplings in all."""
        return np.bincount(self.edges.ravel(), np.abs(self.couplings).repeat(2), len(self.fields)).astype(float)

    @property
    def effective_degree(self) -> float:
        """How many equal couplings would spread a spin's weight as its own do, on average."""
        sizes = np.abs(self.couplings).repeat(2) / (np.abs(self.couplings).max(initial=0) or 1)
        sums, squares = (np.bincount(self.edges.ravel(), each, len(self.fields)) for each in (sizes, sizes**2))
        return float((sums**2 / np.maximum(squares, 1e-300)).mean())

    def matrix(self) -> tuple[Floats, float]:
        """A symmetric C with entries of about 1 at most, and a scale: the value is `constant` + scale * s . C s / 2.

        A last spin, which is 1, carries the fields. The scale is a power of two, so it rounds nothing.
        """
        count = len(self.fields)
        largest = max(np.abs(self.couplings).max(initial=0), np.abs(self.fields).max())
        scale = 2.0 ** math.frexp(largest)[1]
        entries = self.edges[:, 0] * (count + 1) + self.edges[:, 1]
        matrix = np.bincount(entries, self.couplings / scale, (count + 1) ** 2).astype(float).reshape(count + 1, -1)
        matrix[count, :count] = self.fields / scale
        return matrix + matrix.T, scale


def with_penalties(model: FlatModel) -> FlatModel:
    """A forbidden entry becomes a penalty above what any one variable's factors can gain. That bounds the model from
    above, and equals it on allowed assignments."""
    least, greatest, _ = model.ranges
    spreads = np.maximum(greatest - least, 0)[model.table_of]
    depth = 1.5 * np.bincount(model.scope_vars, np.repeat(spreads, model.arities)).max() or 1.0
    return model.replace(values=np.maximum(model.values, np.repeat(greatest - depth, np.diff(model.table_start))))


def spin_form(model: FlatModel) -> SpinForm:
    """The form of a binary model whose factors have one or two variables, `with_penalties`."""
    values = with_penalties(model).values
    starts, first = model.table_start[model.table_of], model.scope_start[:-1]
    single, double = model.arities == 1, model.arities == 2
    unary = values[starts[single, None] + np.arange(2)]
    a, b, c, d = pairs = values[starts[double] + np.arange(4)[:, None]]
    edges = model.scope_vars[first[double, None] + np.arange(2)]
    variables = np.concatenate([model.scope_vars[first[single]], edges[:, 0], edges[:, 1]])
    pulls = np.concatenate([(unary[:, 0] - unary[:, 1]) / 2, (a + b - c - d) / 4, (a - b + c - d) / 4])
    fields = np.bincount(variables, pulls, model.variable_count).astype(float)
    constant = model.constant + unary.sum() / 2 + pairs.sum() / 4
    magnitude = abs(model.constant) + np.abs(unary).sum() / 2 + np.abs(pairs).sum() / 4
    return SpinForm(float(constant), fields, edges, (a - b - c + d) / 4, float(magnitude))
