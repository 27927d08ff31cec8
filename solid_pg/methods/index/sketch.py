"""What an index keeps of a row, and the distance between two such sketches. The generated SQL computes the same."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.index.basis import Basis
from solid_pg.methods.space import Matrix

MATCH_MARGIN = 1 + 3e-7
"""A shared rare label takes off a little more than single precision can have added, so that a match is at exactly 0."""


class Sketches(NamedTuple):
    numbers: Matrix
    """(rows, 2 * numbers): every `lo`, then every `hi`. Both are the value, or they lie around the fill."""
    vectors: tuple[Matrix, ...]
    """Each is (rows, kept coordinates + 4): then two for the length of what is omitted, and two for the doubt.

    Two lengths `a` and `b` are each split as (cos, sin), and a query's second part changes sign. They then add
    a^2 + b^2 - 2ab cos(2 angle) to a squared l2 distance: the angle says how far the two rows' errors are alike.
    """
    labels: Matrix
    """(rows, slots): the probability of each learnt label, and of all others together."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Sketches":
        return Sketches(self.numbers[rows], tuple(v[rows] for v in self.vectors), self.labels[rows])


def signs(width: int, *, bound: bool = False) -> Matrix:
    """What a query's vector is multiplied by. For a `bound`, the omitted parts are taken to point the same way."""
    result = np.ones(width, np.float32)
    result[[-1] if bound else [-3, -1]] = -1
    return result


def l1_factor(width: int, metric: str) -> float:
    """What turns an l2 distance into an l1 attribute's: the ratio for a Gaussian difference."""
    return float(np.sqrt(2 * width / np.pi)) if metric == "l1" else 1.0


def vector_factor(basis: Basis, position: int) -> float:
    return l1_factor(basis.space.widths[position], basis.space.metrics[position])


def learnt(basis: Basis) -> Matrix:
    """(slots,): 1 for a learnt label, and 0 for the slot of all others, which are taken to differ."""
    result = np.ones(int(basis.slots.sum()), np.float32)
    result[basis.slot_starts + basis.slots - 1] = 0
    return result


def distances(basis: Basis, queries: Sketches, rows: Sketches) -> Iterator[tuple[int, Matrix]]:
    """Each attribute's position in the space, and its (queries, rows) distances.

    A search also compares rare labels themselves, measures wide vectors on the rows, and puts identical rows at 0.
    """
    count = len(basis.numbers)
    for i, position in enumerate(basis.numbers):
        ends = (i, count + i)
        differences = [np.abs(queries.numbers[:, [a]] - rows.numbers[:, b]) for a in ends for b in ends]
        yield position, np.mean(differences, axis=0)
    for position, query, row in zip(basis.vectors, queries.vectors, rows.vectors, strict=True):
        squares = squared_distances(query * signs(query.shape[1]), row)
        cosine = basis.space.metrics[position] == "cosine"
        yield position, squares if cosine else np.sqrt(squares) * np.float32(vector_factor(basis, position))
    agreeing = queries.labels * learnt(basis)
    for position, start, slots, mismatch in zip(
        basis.labels, basis.slot_starts, basis.slots, basis.mismatches, strict=True
    ):
        block = slice(start, start + slots)
        yield position, (1 - agreeing[:, block]) @ rows.labels[:, block].T * np.float32(mismatch)


def ranking(basis: Basis, queries: Sketches, rows: Sketches) -> Matrix:
    """(queries, rows): the mean of `distances` under the fitted weights."""
    weights = np.array(basis.space.weights, np.float32) / (sum(basis.space.weights) or 1)
    total = np.zeros((len(queries.numbers), len(rows.numbers)), np.float32)
    for position, matrix in distances(basis, queries, rows):
        total += weights[position] * matrix
    return total


def squared_distances(left: Matrix, right: Matrix) -> Matrix:
    """(len(left), len(right)). Both should be centred, or rounding swamps the small ones."""
    squares: Matrix = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)
