"""The covariance of each pattern's gaps, given its present cells: the costly step of every fill."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array, Mask

_LEAF = 8
# From this many gaps, and this share of the coordinates, it pays to invert the present cells' side.
_MANY_GAPS, _MOSTLY = 48, 0.72


@dataclass(frozen=True)
class Scatters:
    covariance: Array  # (coordinates, coordinates)

    @cached_property
    def precision(self) -> Array:
        inverse = np.linalg.inv(self.covariance)
        # Cholesky reads one triangle, whose rounding errors alone would swamp the small eigenvalues.
        return np.asarray((inverse + inverse.T) / 2)

    @cached_property
    def _padded_precision(self) -> Array:
        return _padded(self.precision)

    @cached_property
    def _padded_covariance(self) -> Array:
        return _padded(self.covariance)

    def of(self, gaps: Array, real: Mask | None = None) -> Array:
        """(patterns, gaps, gaps), with 0 on the padding. The arguments are as in `Batch`."""
        size, diagonal = len(self.covariance), np.arange(gaps.shape[1])
        sparse = len(diagonal) >= max(_MANY_GAPS, _MOSTLY * size)
        if real is None and not sparse:
            return np.linalg.inv(self.precision[gaps[:, :, None], gaps[:, None, :]])
        places = gaps if real is None else np.where(real, gaps, size + diagonal)
        scatter = self._given_present(places) if sparse else _inverses(_blocks(self._padded_precision, places, places))
        scatter[:, diagonal, diagonal] *= places < size
        return scatter

    def _given_present(self, gaps: Array) -> Array:
        size, covariance = len(self.covariance), self._padded_covariance
        missing = np.zeros((len(gaps), 2 * size), bool)
        np.put_along_axis(missing, gaps, True, axis=1)
        counts = size - missing[:, :size].sum(axis=1, keepdims=True)
        slots = np.arange(counts.max())
        order = np.argsort(missing[:, :size], axis=1, kind="stable")[:, : len(slots)]
        present = np.where(slots < counts, order, size + slots)
        cross = _blocks(covariance, present, gaps) * (slots < counts)[:, :, None]
        explained = _inverse_roots(_blocks(covariance, present, present)) @ cross
        scatter = _blocks(covariance, gaps, gaps)
        scatter -= explained.transpose(0, 2, 1).copy() @ explained
        return scatter


def _padded(matrix: Array) -> Array:
    """With as many coordinates again, which are independent of all."""
    padded = np.eye(2 * len(matrix))
    padded[: len(matrix), : len(matrix)] = matrix
    return padded


def _blocks(matrix: Array, rows: Array, columns: Array) -> Array:
    return np.asarray(matrix.take(len(matrix) * rows[:, :, None] + columns[:, None, :]))


def _inverses(matrices: Array) -> Array:
    """Of a stack of positive definite matrices. LAPACK's general inverse is slower on all but small stacks."""
    if matrices.shape[1] <= 2 * _LEAF or len(matrices) < _LEAF:
        return np.linalg.inv(matrices)
    roots = _inverse_roots(matrices)
    return np.asarray(roots.transpose(0, 2, 1) @ roots)


def _inverse_roots(matrices: Array) -> Array:
    roots = np.linalg.cholesky(matrices)
    _invert_triangles(roots)
    return roots


def _invert_triangles(lower: Array) -> None:
    if lower.shape[1] <= _LEAF:
        lower[:] = np.linalg.inv(lower)
        return
    half = lower.shape[1] // 2
    first, below, last = lower[:, :half, :half], lower[:, half:, :half], lower[:, half:, half:]
    _invert_triangles(first)
    _invert_triangles(last)
    np.matmul(-last, below @ first, out=below)
