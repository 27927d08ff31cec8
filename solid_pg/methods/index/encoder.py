"""From rows with gaps to their sketches."""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.index.basis import Basis
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.index.student import Estimates, Student
from solid_pg.methods.space import Matrix

SMALLEST = 1e-12
"""Anything smaller in a sketch is 0, because pgvector raises an error when a product with a weight underflows."""


@dataclass(frozen=True)
class Encoder:
    basis: Basis
    student: Student
    doubts: Matrix
    """(numbers and vectors,): the share of a fill's standard deviation that counts against its row."""
    angles: Matrix
    """(vectors,): see `Sketches.vectors`."""

    @property
    def shape(self) -> str:
        """The widths of the layers."""
        return "-".join(map(str, (len(self.student.layers[0]), *(layer.shape[1] for layer in self.student.layers))))

    def encode(self, X: Matrix) -> Sketches:
        rows, residuals = self.basis.reduce(X)
        return self.sketches(rows, residuals, self.student.estimate(rows, self.basis))

    def sketches(self, rows: Matrix, residuals: Matrix, estimates: Estimates) -> Sketches:
        """Of reduced rows."""
        basis, gaps = self.basis, np.isnan(rows)
        filled = np.where(gaps, estimates.fills, rows)
        deviations, count = estimates.deviations * self.doubts, len(basis.numbers)
        half = gaps[:, :count] * deviations[:, :count]
        vectors = []
        for i, (block, angle) in enumerate(zip(basis.vector_blocks, self.angles, strict=True)):
            doubt = deviations[:, count + i] * np.sqrt(gaps[:, block].sum(axis=1, dtype=np.float32) / 2)
            lengths = (residuals[:, i] * np.cos(angle), residuals[:, i] * np.sin(angle), doubt, doubt)
            vectors.append(_flushed(np.column_stack([filled[:, block], *lengths])))
        numbers = np.hstack([filled[:, :count] - half, filled[:, :count] + half])
        return Sketches(_flushed(numbers), tuple(vectors), _flushed(filled[:, basis.continuous :]))


def _flushed(values: Matrix) -> Matrix:
    return np.where(np.abs(values) < SMALLEST, 0, values).astype(np.float32)
