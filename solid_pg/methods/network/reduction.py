"""Centres and standardises each attribute, and reduces wide ones to their leading principal axes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.axes import principal_axes
from solid_pg.methods.network.heldout import RAGGED_SHARE
from solid_pg.methods.space import Matrix, Space, Tick, highest_cap

_TOTAL_WIDTH = 256  # the mixture's solves grow with the cube of this
_ATTRIBUTE_WIDTH = 128  # half, so that one vector leaves room for the others
_BASIS_CELLS = 6_000_000  # 24 MB, of which fitting holds a few copies
_SOLVER_STEPS = 6  # within 0.3% of the solution with half of the elements missing, where 3 steps leave 5%


@dataclass(frozen=True)
class Basis:
    """The leading axes of one wide attribute."""

    axes: Matrix  # (width, rank), orthonormal
    variances: Matrix  # (rank,)
    noise: float  # the variance per element that the axes leave out
    ragged: bool = False  # elements often go missing singly, and `noise` is the held-out error of filling one

    def project(self, centred: Matrix) -> Matrix:
        """Coordinates on the axes, from the present elements alone. NaN for a row that has none."""
        scores = centred @ self.axes
        broken = np.flatnonzero(np.isnan(scores[:, 0]))
        partial = broken[~np.isnan(centred[broken]).all(axis=1)]
        if len(partial):
            scores[partial] = self._project_partial(centred[partial])
        return scores

    def _project_partial(self, centred: Matrix) -> Array:
        """Solves every row's ridge regression at once, by preconditioned conjugate gradients."""
        present = ~np.isnan(centred)
        ridge = self.noise / (self.variances + 1e-12) + 1e-4
        diagonal = present.mean(axis=1, keepdims=True, dtype=np.float32) + ridge
        residual = np.where(present, centred, 0) @ self.axes
        scores = np.zeros_like(residual)
        direction = residual / diagonal
        size = (residual * direction).sum(axis=1, keepdims=True)
        for _ in range(_SOLVER_STEPS):
            image = ((direction @ self.axes.T) * present) @ self.axes + ridge * direction
            step = size / ((direction * image).sum(axis=1, keepdims=True) + 1e-20)
            scores += step * direction
            residual -= step * image
            previous, size = size, (residual**2 / diagonal).sum(axis=1, keepdims=True)
            direction = residual / diagonal + size / (previous + 1e-20) * direction
        return scores


@dataclass(frozen=True)
class Reduction:
    """Maps rows of `space` to inner rows, in which each attribute's coordinates have a mean variance of 1."""

    space: Space
    mean: Matrix  # (coordinates,)
    scale: Matrix  # (inner coordinates,); 0 for a constant attribute
    bases: tuple[Basis | None, ...]  # None for an attribute that is kept whole

    @cached_property
    def inner(self) -> Space:
        widths = (b.axes.shape[1] if b else width for b, width in zip(self.bases, self.space.widths, strict=True))
        return Space(tuple(widths), self.space.metrics, self.space.weights)

    @cached_property
    def reduces(self) -> bool:
        return any(self.bases)

    @cached_property
    def noise(self) -> Matrix:
        """Per attribute, the variance per element that inner rows cannot express."""
        return np.array([basis.noise if basis else 0 for basis in self.bases], np.float32)

    @cached_property
    def _inverse_scale(self) -> Array:
        return np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)

    def reduce(self, X: Matrix) -> Array:
        """Inner rows, NaN where missing."""
        centred = X - self.mean
        if self.reduces:
            parts = zip(self.bases, self.space.blocks, strict=True)
            centred = np.hstack([b.project(centred[:, block]) if b else centred[:, block] for b, block in parts])
        return np.asarray(centred * self._inverse_scale)

    def lift(self, directions: Array) -> Array:
        """Unstandardised inner directions (n, inner coordinates) as directions of the space."""
        if not self.reduces:
            return directions
        parts = zip(self.bases, self.inner.blocks, strict=True)
        return np.hstack([directions[:, block] @ b.axes.T if b else directions[:, block] for b, block in parts])

    def restore(self, inner: Array) -> Array:
        return np.asarray(self.lift(inner.astype(np.float32) * self.scale) + self.mean)

    def restore_attribute(self, attribute: int, block: Array) -> Array:
        """`restore` for one attribute's block."""
        basis, values = self.bases[attribute], block * self.scale[self.inner.starts[attribute]]
        return np.asarray((values @ basis.axes.T if basis else values) + self.mean[self.space.blocks[attribute]])

    def label_codes(self, X: Matrix) -> Array:
        """(rows, label attributes): each label's place in its block, or -1."""
        codes = np.empty((len(X), len(self.space.labels)), np.intp)
        for place, attribute in enumerate(self.space.labels):
            codes[:, place] = X[:, self.space.blocks[attribute]].argmax(axis=1)
        return np.where(np.isnan(X[:, self.space.starts[self.space.labels]]), -1, codes)

    @cached_property
    def heights(self) -> Array:
        """Per attribute; for a category, the one-hot height."""
        return np.add.reduceat(self.mean, self.space.starts)

    @cached_property
    def label_points(self) -> list[Array]:
        """For each label attribute, (labels, its inner coordinates)."""
        points = []
        for attribute in self.space.labels:
            basis, mean = self.bases[attribute], self.mean[self.space.blocks[attribute]]
            axes = basis.axes if basis else np.eye(len(mean), dtype=np.float32)
            inverse_scale = self._inverse_scale[self.inner.blocks[attribute]]
            points.append((self.heights[attribute] * axes - mean @ axes) * inverse_scale)
        return points

    def pull_back(self, matrix: Array) -> Array:
        """The matrix that does to a centred row what `matrix` (inner coordinates, k) does to its inner row."""
        return self.lift(matrix.T.astype(np.float32) * self._inverse_scale).T


def moments(X: Matrix) -> tuple[Matrix, Matrix]:
    """Each coordinate's mean and variance over its present cells; 0 where it has none."""
    parts = np.array_split(X, X.size // 1_000_000 + 1)
    counts = np.maximum(sum((~np.isnan(part)).sum(axis=0) for part in parts), 1)
    mean = sum(np.nansum(part, axis=0, dtype=np.float64) for part in parts) / counts
    variance = sum(np.nansum((part - mean) ** 2, axis=0) for part in parts) / counts
    return mean.astype(np.float32), variance.astype(np.float32)


def fit_reduction(
    X: Matrix, space: Space, dims: int, label_width: int, rng: np.random.Generator, tick: Tick
) -> Reduction:
    """`label_width` is the number of inner coordinates for all labels together."""
    mean, variance = moments(X)
    ranks = np.array(space.widths)
    # One-hot rows of n labels span n - 1 dimensions.
    ranks[space.labels] = np.maximum(np.add.reduceat(mean > 0, space.starts, dtype=np.intp)[space.labels] - 1, 1)
    ranks[space.labels] = _shared_out(ranks[space.labels], label_width, max(dims, 2), label_width)
    total = max(_TOTAL_WIDTH, 2 * dims)
    ranks = _shared_out(ranks, total, 8, max(min(_ATTRIBUTE_WIDTH, len(X) // 4), dims))
    bases, scales = [], []
    for block, width, rank in zip(space.blocks, space.widths, ranks.tolist(), strict=True):
        basis = _fit_basis(X[:, block], mean[block], rank, rng, tick) if width > rank else None
        variances = basis.variances if basis else variance[block]
        bases.append(basis)
        scales.append(np.full(len(variances), np.sqrt(variances.mean()) if variances.mean() > 1e-12 else 0))
    return Reduction(space, mean, np.concatenate(scales).astype(np.float32), tuple(bases))


def _shared_out(widths: Array, total: int, least: int, most: int) -> Array:
    """`widths`, if they exceed `total`, under the highest cap from `least` to `most` that makes them fit."""
    return widths if widths.sum() <= total else np.minimum(widths, highest_cap(widths.tolist(), total, least, most))


def _fit_basis(values: Matrix, mean: Matrix, rank: int, rng: np.random.Generator, tick: Tick) -> Basis:
    width = len(mean)
    rows = rng.permutation(np.flatnonzero(~np.isnan(values).all(axis=1)))[: max(_BASIS_CELLS // width, 2 * rank)]
    centred = values[rows] - mean
    if not np.isnan(centred).any():
        return _complete_basis(centred, rank, rng, tick)
    filled, error = _fill_elements(centred, rank, rng, tick)
    basis = _complete_basis(filled, rank, rng, tick)
    ragged = np.isnan(centred).any(axis=1).mean() > RAGGED_SHARE
    return replace(basis, noise=error, ragged=True) if ragged else basis


def _complete_basis(centred: Matrix, rank: int, rng: np.random.Generator, tick: Tick) -> Basis:
    axes = principal_axes(centred, rank, rng, tick)
    scores = centred @ axes
    noise = np.square(centred - scores @ axes.T).sum() / max(centred.size, 1)
    return Basis(axes, np.square(scores).sum(axis=0) / np.float32(max(len(centred), 1)), float(noise))


def _fill_elements(centred: Matrix, rank: int, rng: np.random.Generator, tick: Tick) -> tuple[Matrix, float]:
    """The rows with their single gaps filled, and the squared error of such a fill on held-out elements.

    The rank grows only while that error falls: spare axes would learn the gaps themselves.
    """
    hidden = (rng.random(centred.shape, dtype=np.float32) < 0.03) & ~np.isnan(centred)
    truth = centred[hidden]
    shown = np.where(hidden, np.float32(np.nan), centred)
    gaps = np.isnan(shown)
    filled = np.nan_to_num(shown)
    least, axes = np.inf, 2
    while True:
        attempt = filled.copy()
        for _ in range(2):
            basis = _complete_basis(attempt, min(axes, rank), rng, tick)
            for start in range(0, len(shown), 512):
                tick("compressing wide attributes")
                part = slice(start, start + 512)
                np.copyto(attempt[part], np.nan_to_num(basis.project(shown[part])) @ basis.axes.T, where=gaps[part])
        error = float(np.square(attempt[hidden] - truth).sum()) / max(len(truth), 1)
        if error >= 0.99 * least:
            break
        filled, least, axes = attempt, error, 2 * axes
    filled[hidden] = truth
    return filled, least
