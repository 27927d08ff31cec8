"""The distance that the index ranks by: measured where two rows share an attribute, estimated elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.space import Matrix, Space


class Completed(NamedTuple):
    """Rows as a network reconstructs them."""

    values: Matrix
    """(rows, coordinates), with nothing missing."""
    variance: Matrix
    """(rows, attributes): the expected squared error of each fill, 0 where the attribute is present."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Completed":
        return Completed(self.values[rows], self.variance[rows])


def category_gaps(X: Matrix, space: Space) -> Matrix:
    """(attributes,): the distance between two different categories; 1 for other metrics."""
    gaps = np.ones(len(space.widths), np.float32)
    for a, block in enumerate(space.blocks):
        if space.metrics[a] == "category":
            gaps[a] = np.sqrt(2) * np.fmax.reduce(X[:, block], axis=None, initial=0) or 1
    return gaps


@dataclass(frozen=True)
class Ranking:
    """Each attribute's distance, from the difference `x` of two completed rows and their doubt `u = c (v_q + v_t)`.

    ========  ==========================================================================================
    l2        sqrt(|x|_2^2 + u)
    l1        sqrt(|x|_1^2 + 2 width u / pi): an error spread evenly over the block has that l1 norm
    cosine    |x|_2^2 + u
    category  (|x|_2^2 + u) / gap, at most gap: the chance of differing, times the distance if they do
    ========  ==========================================================================================

    With no doubt, each is the metric of `Space`. Where the query has the attribute, `u` gains `bias v_t`.
    """

    space: Space
    gaps: Matrix
    """(attributes,): see `category_gaps`."""
    c: float
    bias: Matrix
    """(attributes,): above 0 where rows that lack the attribute differ from those that have it.

    A query's own gaps say nothing of its values, since it may leave out what its author does not care about.
    """

    @cached_property
    def _having(self) -> dict[str, NDArray[np.intp]]:
        metrics = np.array(self.space.metrics)
        return {metric: np.flatnonzero(metrics == metric) for metric in set(self.space.metrics)}

    @cached_property
    def _spread(self) -> Matrix:
        """What turns a variance into doubt."""
        wide_l1 = (np.array(self.space.metrics) == "l1") & (np.array(self.space.widths) > 1)
        return np.where(wide_l1, 2 / np.pi * np.array(self.space.widths), 1).astype(np.float32)

    def _doubt(self, query: Matrix, row: Matrix, a: int | slice = slice(None)) -> Matrix:
        """From the variances of attribute `a`."""
        spread = self._spread[a]
        doubt: Matrix = row * ((self.c + self.bias[a] * (query == 0)) * spread) + query * (self.c * spread)
        return doubt

    def squares(self, difference: Matrix) -> Matrix:
        """(rows, attributes): each block's squared l2 norm."""
        squares = difference * difference
        if difference.shape[1] > len(self.space.widths):
            squares = np.add.reduceat(squares, self.space.starts, axis=1)
        return squares

    def between(self, queries: Completed, rows: Completed) -> Matrix:
        """(rows, attributes): the distances from one query to every row, or from each query to its own row."""
        difference = rows.values - queries.values
        norms = self.squares(difference)
        if (l1 := self._having.get("l1")) is not None:
            norms[:, l1] = np.add.reduceat(np.abs(difference), self.space.starts, axis=1)[:, l1] ** 2
        doubt = self._doubt(queries.variance, rows.variance)
        norms += doubt
        distances = np.sqrt(norms)
        if (cosine := self._having.get("cosine")) is not None:
            distances[:, cosine] = norms[:, cosine]
        if (category := self._having.get("category")) is not None:
            distances[:, category] = _category(norms[:, category], doubt[:, category], self.gaps[category])
        return distances

    def norms(self, a: int, queries: Completed, rows: Completed) -> Matrix:
        """(queries, rows): attribute `a`'s squared norm of every difference. The bulk form, for tuning."""
        left, right = queries.values[:, self.space.blocks[a]], rows.values[:, self.space.blocks[a]]
        if left.shape[1] == 1:
            return np.asarray(np.square(left - right.T))
        if self.space.metrics[a] == "l1":
            return np.stack([np.abs(right - query).sum(axis=1) ** 2 for query in left])
        centre = np.median(left, axis=0)
        return squared_distances(left - centre, right - centre)

    def across(self, a: int, norms: Matrix, queries: Completed, rows: Completed) -> Matrix:
        """(queries, rows): attribute `a`'s distances, given its `norms`."""
        doubt = self._doubt(queries.variance[:, a, None], rows.variance[:, a], a)
        total: Matrix = norms + doubt
        if self.space.metrics[a] == "category":
            return _category(total, doubt, self.gaps[a])
        return total if self.space.metrics[a] == "cosine" else np.sqrt(total, out=total)


def _category(norms: Matrix, doubt: Matrix, gap: Matrix) -> Matrix:
    return np.where(doubt > 0, np.minimum(norms / gap, gap), np.sqrt(norms))


def squared_distances(left: Matrix, right: Matrix) -> Matrix:
    """(len(left), len(right)): squared l2 distances. Centre both first, or rounding swamps the small ones."""
    squares: Matrix = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)
