"""The usual models of an image array."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.generate.common import check_number, check_positive, lattice, require_memory
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def segmentation(
    image: ArrayLike, means: ArrayLike | None = None, *, noise: float | None = None, smoothness: float = 1.0
) -> FactorGraph:
    """One variable per pixel, row by row, whose state is the index of its class.

    `image` has shape (rows, columns) or (rows, columns, channels). Classes are Gaussian around `means` (by default
    the image's lower and upper quartiles) with the deviation `noise` (by default half of the image's own). Neighbours
    in different classes cost `smoothness`, less where the image has an edge between them.
    """
    check_number("smoothness", smoothness)
    pixels, edges = _pixels(image)
    means = np.percentile(pixels, [25, 75], axis=0) if means is None else means
    model = _with_likelihood(pixels, means, "means", noise)
    contrast = ((pixels[edges[:, 0]] - pixels[edges[:, 1]]) ** 2).sum(axis=1)
    weights = smoothness * np.exp(-contrast / (2 * contrast.mean() if contrast.any() else 1))
    model.add_factors(edges, np.eye(model.variables.size(0)) - 1, log=True, weights=weights)
    return model


def denoising(
    image: ArrayLike,
    levels: ArrayLike = (0, 1),
    *,
    noise: float | None = None,
    smoothness: float = 1.0,
    truncation: float = 2.0,
) -> FactorGraph:
    """One variable per pixel, row by row, whose state is the index of its true value among `levels`.

    The image has Gaussian `noise`. Neighbours cost `smoothness` for each level between them, up to `truncation` levels.
    """
    check_number("smoothness", smoothness)
    check_number("truncation", truncation)
    pixels, edges = _pixels(image)
    model = _with_likelihood(pixels, levels, "levels", noise)
    steps = np.arange(model.variables.size(0))
    model.add_factors(edges, -smoothness * np.minimum(abs(steps[:, None] - steps), truncation), log=True)
    return model


def _real_array(given: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    if not (array.size and np.isfinite(array).all()):
        raise InputError(f"{name} must hold at least one number, and only finite ones")
    return array


def _pixels(image: ArrayLike) -> tuple[Floats, Ints]:
    """A row of channels per pixel, and the pairs of neighbours."""
    array = _real_array(image, "the image")
    if array.ndim not in (2, 3):
        raise InputError(f"the image must have shape (rows, columns) or (rows, columns, channels), not {array.shape}")
    return array.reshape(array.shape[0] * array.shape[1], -1), lattice(array.shape[:2])


def _with_likelihood(pixels: Floats, colours: ArrayLike, name: str, noise: float | None) -> FactorGraph:
    centres, channels = _real_array(colours, name), pixels.shape[1]
    if centres.ndim == 0 or centres.shape[1:] not in ((), (channels,)):
        raise InputError(f"{name} must have shape (states,) or (states, {channels}), not {centres.shape}")
    noise = (math.sqrt(pixels.var(axis=0).mean()) / 2 or 1.0) if noise is None else noise
    check_positive("noise", noise)
    require_memory(len(pixels) * (len(centres) + 8))
    model = FactorGraph()
    distances = np.column_stack([((pixels - centre) ** 2).sum(axis=1) for centre in centres])
    model.add_factors(model.add_variables(len(pixels), len(centres))[:, None], -distances / (2 * noise**2), log=True)
    return model
