"""The coordinates that a sketch keeps: all of a number's or a label's, and at most the leading axes of a vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.axes import middle, principal_axes
from solid_pg.methods.space import Matrix, Space, Tick, highest_cap

LARGEST = 1e6
"""Coordinates are clipped here, in scales."""
MOST_AXES = 64  # for one vector; each axis costs a product with the whole vector at every write
# For all vectors together, so that a sketch and its code fit in a page.
_AXES_IN_ALL = 768
_FEWEST_AXES = 3  # 250 vectors then still fit in _AXES_IN_ALL
_FITTING_CELLS = 6_000_000  # 24 MB, of which fitting holds a few copies
# Values are clipped this many scales from the median, or a few would take over the centre and the axes.
_OUTLIER = 50


@dataclass(frozen=True)
class Projection:
    """One vector attribute."""

    centre: Matrix
    """(width,)"""
    axes: Matrix | None
    """(width, axes), orthonormal; None for a narrow vector, which is kept whole."""
    residual: float
    """The usual length of what the axes omit. It stands in where the vector is missing."""

    @property
    def size(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    def reduce(self, block: Matrix) -> tuple[Matrix, Matrix]:
        """The kept coordinates, NaN where missing, and the length of the rest.

        A wide vector that lacks some elements is projected from the others, scaled up.
        """
        centred = block - self.centre
        if self.axes is None:
            return centred, np.zeros(len(block), np.float32)
        present = ~np.isnan(centred)
        share = present.mean(axis=1, dtype=np.float32)
        share[share == 0] = np.nan
        centred[~present] = 0
        leading = centred @ self.axes / share[:, None]
        squares = np.einsum("ij,ij->i", centred, centred) / share - np.einsum("ij,ij->i", leading, leading)
        return leading, np.where(np.isnan(share), np.float32(self.residual), np.sqrt(np.maximum(squares, 0)))


@dataclass(frozen=True)
class Basis:
    """Reduced rows hold the numbers, then the vectors, then the labels, which are one-hot with height 1."""

    space: Space
    numbers: tuple[int, ...]
    """These three are positions in `space`."""
    vectors: tuple[int, ...]
    labels: tuple[int, ...]
    projections: tuple[Projection, ...]
    """One for each vector."""
    mismatches: tuple[float, ...]
    """For each label attribute, the distance between two different labels."""

    @property
    def order(self) -> tuple[int, ...]:
        return self.numbers + self.vectors + self.labels

    @cached_property
    def reduced(self) -> Space:
        widths = [1] * len(self.numbers) + [p.size for p in self.projections]
        metrics = ["l2"] * len(widths) + ["category"] * len(self.labels)
        widths += [self.space.widths[a] for a in self.labels]
        return Space(tuple(widths), tuple(metrics), tuple(self.space.weights[a] for a in self.order))

    @property
    def vector_blocks(self) -> tuple[slice, ...]:
        return self.reduced.blocks[len(self.numbers) : len(self.numbers) + len(self.vectors)]

    @cached_property
    def continuous(self) -> int:
        """How many reduced coordinates belong to numbers and vectors."""
        return len(self.numbers) + sum(p.size for p in self.projections)

    @cached_property
    def slots(self) -> NDArray[np.intp]:
        """How many each label attribute has: one for each learnt label, and a last for all others."""
        return np.array([self.space.widths[a] for a in self.labels], np.intp)

    @cached_property
    def slot_starts(self) -> NDArray[np.intp]:
        return np.cumsum(self.slots) - self.slots

    def reduce(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Reduced rows, NaN where missing, and (rows, vectors): the length of what each vector's axes omit."""
        blocks = self.space.blocks
        vectors = [p.reduce(X[:, blocks[a]]) for a, p in zip(self.vectors, self.projections, strict=True)]
        parts = [X[:, self.space.starts[list(self.numbers)]], *(leading for leading, _ in vectors)]
        parts += [np.sign(X[:, blocks[a]]) for a in self.labels]
        residuals = np.array([residual for _, residual in vectors], np.float32).reshape(len(vectors), len(X)).T
        return np.hstack(parts).clip(-LARGEST, LARGEST), np.minimum(residuals, LARGEST)


def by_geometry(geometries: Sequence[str]) -> tuple[tuple[int, ...], ...]:
    """The positions of the numbers, of the vectors and sets, and of the labels."""
    return tuple(
        tuple(a for a, geometry in enumerate(geometries) if geometry in wanted)
        for wanted in (("number",), ("vector", "set"), ("label",))
    )


def fit_basis(
    X: Matrix, space: Space, geometries: Sequence[str], scales: Sequence[float], rng: np.random.Generator, tick: Tick
) -> Basis:
    numbers, vectors, labels = by_geometry(geometries)
    most = highest_cap([space.widths[a] for a in vectors], _AXES_IN_ALL, _FEWEST_AXES, MOST_AXES)
    projections = tuple(_fit_projection(X[:, space.blocks[a]], most, rng, tick) for a in vectors)
    return Basis(space, numbers, vectors, labels, projections, tuple(1 / scales[a] for a in labels))


def _fit_projection(block: Matrix, most: int, rng: np.random.Generator, tick: Tick) -> Projection:
    width = block.shape[1]
    values = block[np.flatnonzero(~np.isnan(block).all(axis=1))[: _FITTING_CELLS // width]]
    if not len(values):
        return Projection(
            np.zeros(width, np.float32), np.eye(width, most, dtype=np.float32) if width > most else None, 0
        )
    present = ~np.isnan(values)
    median = middle(values[:501])
    centred = np.nan_to_num(values - median).clip(-_OUTLIER, _OUTLIER)
    mean = centred.sum(axis=0) / np.maximum(present.sum(axis=0), 1).astype(np.float32)
    if width <= most:
        return Projection(median + mean, None, 0)
    axes = principal_axes((centred - mean) * present, max(min(most, len(values) - 1), 1), rng, tick)
    residuals = Projection(median + mean, axes, 0).reduce(values)[1]
    return Projection(median + mean, axes, float(np.median(residuals)))
