"""Centres, and principal axes in order of variance and with repeatable signs."""

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.space import Matrix, Tick

_EXTRA_AXES = 16  # a randomised projection finds its last axes poorly, so it takes spare ones
_SHORT_ROWS, _LONGEST_DIRECT = 256, 1_200  # widths up to which an exact decomposition is cheap enough


def leading_axes(covariance: Array, count: int) -> Array:
    """(coordinates, count), with zero columns beyond the rank."""
    variances, vectors = np.linalg.eigh(covariance)
    rank = min(count, int((variances > 1e-12 * variances[-1]).sum()))
    axes = np.zeros((len(covariance), count))
    axes[:, :rank] = vectors[:, ::-1][:, :rank]
    return axes


def principal_axes(centred: Matrix, count: int, rng: np.random.Generator, tick: Tick, passes: int = 4) -> Matrix:
    """`leading_axes` of complete rows. Wide rows take subspace iteration, which needs no covariance matrix."""
    width = centred.shape[1]
    if width <= max(_SHORT_ROWS, min(4 * count, _LONGEST_DIRECT), count + _EXTRA_AXES):
        tick("compressing wide attributes")
        return leading_axes((centred.T @ centred).astype(np.float64), count).astype(np.float32)
    basis = rng.standard_normal((width, count + _EXTRA_AXES), dtype=np.float32)
    for _ in range(passes):
        tick("compressing wide attributes")
        basis = centred.T @ (centred @ basis)
        tick("compressing wide attributes")
        basis = np.linalg.qr(basis)[0]
    tick("compressing wide attributes")
    scores = (centred @ basis).astype(np.float64)
    return np.asarray(basis @ leading_axes(scores.T @ scores, count), np.float32)


def stable_signs(loadings: Array) -> Array:
    """+1 or -1 per column, such that strong loadings are positive.

    Earlier coordinates count for more, so that an axis such as (1, -1) is not left to sampling noise.
    """
    votes = np.geomspace(1, 0.2, len(loadings)) @ (loadings * np.abs(loadings))
    return np.where(votes < 0, -1, 1).astype(loadings.dtype)


def middle(rows: Array) -> Array:
    """Each column's upper median over its present cells, or 0. Many times faster than `nanmedian` on wide rows."""
    if not len(rows):
        return np.zeros(rows.shape[1], rows.dtype)
    place = (~np.isnan(rows)).sum(axis=0, keepdims=True) // 2
    return np.asarray(np.nan_to_num(np.take_along_axis(np.sort(rows, axis=0), place, axis=0)[0]))
