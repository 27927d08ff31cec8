"""The covariance of each pattern's gaps, given its present cells: the costly step of every fill."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array, Mask

_LEAF = 8  # a triangle up to this size is inverted whole; on stacks of size 60, 4 and 8 were the fastest
# From this many gaps, and this share of the coordinates, it pays to invert the present cells' side.
_MANY_GAPS, _MOSTLY = 48, 0.72
# LAPACK's cost for each call exceeds the arithmetic on a stack of this many matrices, of up to this size.
_TALL_STACK, _SMALL = 64, 14


@dataclass(frozen=True)
class Conditioner:
    covariances: Array  # (groups, coordinates, coordinates)

    @cached_property
    def precisions(self) -> Array:
        inverses = np.linalg.inv(self.covariances)
        # Cholesky reads one triangle, whose rounding errors alone would swamp the small eigenvalues.
        return np.asarray((inverses + inverses.transpose(0, 2, 1)) / 2)

    @cached_property
    def _log_determinants(self) -> Array:
        return np.asarray(np.linalg.slogdet(self.covariances)[1][:, None])

    @cached_property
    def _padded_precisions(self) -> Array:
        return _padded(self.precisions)

    @cached_property
    def _padded_covariances(self) -> Array:
        return _padded(self.covariances)

    def condition(self, gaps: Array, real: Mask | None = None) -> tuple[Array, Array]:
        """The conditional covariances, and the log determinants of the present cells' covariances.

        Their shapes are (groups, patterns, gaps, gaps), with 0 on the padding, and (groups, patterns). The arguments
        are as in `Batch`.
        """
        size, diagonal = self.covariances.shape[1], np.arange(gaps.shape[1])
        places = gaps if real is None else np.where(real, gaps, size + diagonal)
        if len(diagonal) >= max(_MANY_GAPS, _MOSTLY * size):
            conditional, log_determinants = self._from_present(places)
        else:
            conditional, log_determinants = _inverses(_blocks(self._padded_precisions, places, places))
            log_determinants += self._log_determinants
        conditional[..., diagonal, diagonal] *= places < size
        return conditional, log_determinants

    def _from_present(self, gaps: Array) -> tuple[Array, Array]:
        size, covariances = self.covariances.shape[1], self._padded_covariances
        missing = np.zeros((len(gaps), 2 * size), bool)
        np.put_along_axis(missing, gaps, True, axis=1)
        counts = size - missing[:, :size].sum(axis=1, keepdims=True)
        slots = np.arange(counts.max())
        order = np.argsort(missing[:, :size], axis=1, kind="stable")[:, : len(slots)]
        present = np.where(slots < counts, order, size + slots)
        roots, log_determinants = _inverse_roots(_blocks(covariances, present, present))
        explained = roots @ (_blocks(covariances, present, gaps) * (slots < counts)[:, :, None])
        conditional = _blocks(covariances, gaps, gaps)
        conditional -= explained.swapaxes(-1, -2).copy() @ explained
        return conditional, log_determinants


def _padded(matrices: Array) -> Array:
    """With as many coordinates again, which are independent of all."""
    groups, size, _ = matrices.shape
    padded = np.tile(np.eye(2 * size), (groups, 1, 1))
    padded[:, :size, :size] = matrices
    return padded


def _blocks(matrices: Array, rows: Array, columns: Array) -> Array:
    places = matrices.shape[1] * rows[:, :, None] + columns[:, None, :]
    return np.asarray(matrices.reshape(len(matrices), -1).take(places, axis=1))


def _inverses(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite matrices (groups, patterns, size, size)."""
    groups, patterns, size, _ = matrices.shape
    if size <= _SMALL and groups * patterns >= _TALL_STACK:
        return _gauss_jordan(matrices)
    roots, log_determinants = _inverse_roots(matrices)
    return roots.swapaxes(-1, -2) @ roots, log_determinants


def _gauss_jordan(matrices: Array) -> tuple[Array, Array]:
    """`_inverses`, with each step taken on the whole stack at once."""
    stack = matrices.transpose(2, 3, 0, 1).copy()
    determinants = np.ones(matrices.shape[:2])
    for k in range(len(stack)):
        pivot, column = stack[k, k].copy(), stack[:, k].copy()
        determinants *= pivot
        column[k], stack[:, k], stack[k, k] = 0, 0, 1
        stack[k] /= pivot
        stack -= column[:, None] * stack[k]
    return stack.transpose(2, 3, 0, 1).copy(), np.log(determinants)


def _inverse_roots(matrices: Array) -> tuple[Array, Array]:
    """The inverses of the Cholesky factors, and the matrices' log determinants."""
    roots = np.linalg.cholesky(matrices)
    log_determinants = 2 * np.log(roots.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)
    _invert_triangles(roots)
    return roots, log_determinants


def _invert_triangles(lower: Array) -> None:
    if lower.shape[-1] <= _LEAF or lower.shape[1] == 1:
        lower[:] = np.linalg.inv(lower)
        return
    half = lower.shape[-1] // 2
    first, below, last = lower[..., :half, :half], lower[..., half:, :half], lower[..., half:, half:]
    _invert_triangles(first)
    _invert_triangles(last)
    np.matmul(-last, below @ first, out=below)
