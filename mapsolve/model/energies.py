"""Quadratic energies over bits or spins, as models whose objective is the energy."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mapsolve.model.factor import log_table
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import wrong
from mapsolve.support.errors import InputError

_BITS, _SPINS = (0, 1), (-1, 1)


class _Terms(NamedTuple):
    """Each coefficient multiplies the variables at two positions in `names`."""

    names: Sequence[Hashable]
    first: Ints
    second: Ints
    coefficients: Floats


def from_qubo(Q: Any, *, offset: float = 0.0) -> FactorGraph:
    """Minimise `x @ Q @ x + offset` over 0 and 1. `Q` is a square array, a SciPy matrix or a mapping `{(i, j): q}`."""
    terms = _quadratic(Q, "Q")
    return _model(terms, np.zeros(len(terms.names)), offset, _BITS)


def from_ising(h: Any, J: Any, *, offset: float = 0.0) -> FactorGraph:
    """Minimise `h @ s + s @ J @ s + offset` over -1 and +1. `h` is a list or a mapping, and `J` is like `Q`."""
    fields = _numbers(list(h.values()) if isinstance(h, Mapping) else h, "h")
    if fields.ndim != 1:
        raise wrong("h", "a list of numbers or a mapping", h)
    names = list(h) if isinstance(h, Mapping) else range(len(fields))
    terms = _quadratic(J, "J", names)
    if not isinstance(J, Mapping) and not (isinstance(h, Mapping) or len(fields) in (0, len(terms.names))):
        raise InputError(f"h has {len(fields):,} entries, but J has {len(terms.names):,} rows")
    position, linear = {name: index for index, name in enumerate(terms.names)}, np.zeros(len(terms.names))
    for name, field in zip(names, fields.tolist(), strict=True):
        if name not in position:
            raise InputError(f"h names {name!r}, but J has the rows 0 to {len(terms.names) - 1}")
        linear[position[name]] = field
    return _model(terms, linear, offset, _SPINS)


def from_dimod(bqm: Any) -> FactorGraph:
    """Minimise the energy of a `dimod.BinaryQuadraticModel`. Its variables keep their order."""
    if not (hasattr(bqm, "to_numpy_vectors") and hasattr(bqm, "vartype")):
        raise wrong("bqm", "a dimod.BinaryQuadraticModel", bqm)
    names = list(bqm.variables)
    linear, (first, second, coefficients), offset = bqm.to_numpy_vectors(names)
    numbers = [_numbers(np.asarray(biases, float), "the biases") for biases in (linear, coefficients)]
    terms = _Terms(names, first.astype(np.int64), second.astype(np.int64), numbers[1])
    return _model(terms, numbers[0], float(offset), _SPINS if bqm.vartype.name == "SPIN" else _BITS)


def _numbers(given: Any, owner: str) -> Floats:
    numbers = log_table(given, True, owner)
    if np.isinf(numbers).any():
        raise InputError(f"{owner}: every coefficient must be finite")
    return numbers


def _quadratic(given: Any, owner: str, earlier: Sequence[Hashable] = ()) -> _Terms:
    """The variables of a mapping are the `earlier` ones and its own: in rising order if all are whole numbers."""
    if isinstance(given, Mapping):
        for pair in given:
            if not (isinstance(pair, tuple) and len(pair) == 2):
                raise wrong(f"each key of {owner}", "a pair of variables", pair)
        names: list[Any] = list(dict.fromkeys([*earlier, *(name for pair in given for name in pair)]))
        if all(isinstance(name, Integral) for name in names):
            names = sorted(map(int, names))
        position = {name: index for index, name in enumerate(names)}
        first, second = np.array([position[name] for pair in given for name in pair], np.int64).reshape(-1, 2).T
        if (coefficients := _numbers(list(given.values()), owner)).ndim != 1:
            raise InputError(f"{owner}: each coefficient must be one number")
        return _Terms(names, first, second, coefficients)
    matrix: Any = given.tocoo() if (is_sparse := hasattr(given, "tocoo")) else _numbers(given, owner)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{owner} must be a square matrix or a mapping from pairs, but has shape {matrix.shape}")
    if is_sparse:
        rows, columns = matrix.row.astype(np.int64), matrix.col.astype(np.int64)
        return _Terms(range(matrix.shape[0]), rows, columns, _numbers(matrix.data, owner))
    rows, columns = np.nonzero(matrix)
    return _Terms(range(len(matrix)), rows, columns, matrix[rows, columns])


def _model(terms: _Terms, linear: Floats, offset: float, states: tuple[int, int]) -> FactorGraph:
    """A factor per variable, then one per coupled pair, then the offset if there is one."""
    if (constant := _numbers(offset, "offset")).ndim:
        raise wrong("offset", "one number", offset)
    model, count, values = FactorGraph(), len(terms.names), np.array(states, float)
    model.objective_sign = -1
    if all(type(name) is int and name == index for index, name in enumerate(terms.names)):
        model.add_variables(count, 2 if states == _BITS else states)
    else:
        for name in terms.names:
            model.add_variable(name, 2 if states == _BITS else states)
    names = np.fromiter(terms.names, object, count) if model.variables.are_named else np.arange(count)
    is_square = terms.first == terms.second
    squares = np.bincount(terms.first[is_square], terms.coefficients[is_square], count)
    model.add_factors(names[:, None], 0.0 - np.outer(linear, values) - np.outer(squares, values**2), log=True)
    keys = np.minimum(terms.first, terms.second) * count + np.maximum(terms.first, terms.second)
    pairs, pair_of = np.unique(keys[~is_square], return_inverse=True)
    couplings = np.bincount(pair_of, terms.coefficients[~is_square], len(pairs))
    scopes = np.column_stack(np.divmod(pairs[couplings != 0], max(count, 1)))
    model.add_factors(names[scopes], 0.0 - couplings[couplings != 0, None, None] * np.outer(values, values), log=True)
    if constant:
        model.add_factor([], -constant, log=True)
    return model
