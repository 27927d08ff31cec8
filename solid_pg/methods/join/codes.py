"""Points whose squared l2 distance follows a join's distance, so that matrix products can propose candidates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.space import Matrix

# Chance agreement between two random codes of this width is under a fifth of a real one.
LABEL_WIDTH = 32
# A root is infinitely steep at 0. Its slope is taken no nearer than a tenth of a scale.
_LEAST_SQUARE = 0.01
_CHUNK_ROWS = 16_384  # bounds a step's arrays


class Block(NamedTuple):
    """One attribute's part of a code."""

    weight: float
    root: bool
    """Whether the attribute's distance is the root of the squared distance, and not that itself."""
    coordinates: Callable[[Array], tuple[Array, Array | float]]
    """From rows to their (rows, width) coordinates, and the square that doubt adds to each row's distances."""


class Code:
    """A row's last coordinate is its doubt. A query has 0 there, since its own doubt changes no order."""

    def __init__(self, blocks: Sequence[Block], first: Array, second: Array) -> None:
        """`first` and `second` are pairs of near rows, at whose distances the slopes are taken."""
        self._blocks = [block for block in blocks if block.weight]
        self._slopes = []
        self.width = 1
        for block in self._blocks:
            (left, _), (right, doubt) = block.coordinates(first), block.coordinates(second)
            # Clipped at one scale, or an outlier would set the slope.
            square = np.minimum(np.square(left - right).sum(axis=1) + doubt, 1).mean()
            self._slopes.append(block.weight / (2 * np.sqrt(square + _LEAST_SQUARE) if block.root else 1))
            self.width += left.shape[1]

    def points(self, rows: Array) -> Matrix:
        points = np.zeros((len(rows), self.width), np.float32)
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk, column = points[start : start + _CHUNK_ROWS], 0
            for block, slope in zip(self._blocks, self._slopes, strict=True):
                coordinates, doubt = block.coordinates(rows[start : start + _CHUNK_ROWS])
                chunk[:, column : column + coordinates.shape[1]] = coordinates * np.float32(np.sqrt(slope))
                chunk[:, -1] += slope * doubt
                column += coordinates.shape[1]
        points[:, -1] = np.sqrt(points[:, -1].clip(0))
        return points

    def probes(self, queries: Array) -> Matrix:
        probes = self.points(queries)
        probes[:, -1] = 0
        return probes


def ramped(block: Block, sample: Array, count: int) -> Block:
    """A number as ramps between its quantiles, whose squared distance is about the difference itself.

    One coordinate gives its square, which hides a row that differs in this number and agrees in all else.
    """
    values = block.coordinates(sample)[0]
    knots = np.unique(np.quantile(values, np.linspace(0, 1, count + 1), method="nearest"))
    if values.shape[1] > 1 or not block.root or len(knots) < 2:
        return block
    lengths = np.diff(knots)

    def coordinates(rows: Array) -> tuple[Array, Array]:
        numbers, doubt = block.coordinates(rows)
        return (numbers - knots[:-1]).clip(0, lengths) / np.sqrt(lengths), np.sqrt(doubt)

    return Block(block.weight, False, coordinates)


def label_block(hashes: Array, weight: float, rng: np.random.Generator) -> Block:
    """One-hot for a few labels, and random directions for many. A hash of 0 is at the origin."""
    labels, numbers = np.unique(hashes, return_inverse=True)
    table = np.eye(len(labels)) if len(labels) <= LABEL_WIDTH else directions(len(labels), LABEL_WIDTH, rng)
    table = (table * np.sqrt(0.5) * (labels != 0)[:, None]).astype(np.float32)
    return Block(weight, False, lambda rows: (table[numbers[rows]], 0.5 * (hashes[rows] == 0)))


def directions(count: int, width: int, rng: np.random.Generator) -> Matrix:
    """Random unit vectors, which are nearly orthogonal."""
    return np.asarray((rng.integers(2, size=(count, width), dtype=np.int8) * 2 - 1) / np.float32(np.sqrt(width)))
