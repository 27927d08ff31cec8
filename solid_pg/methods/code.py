"""The short vector that an index keeps for a row, on which plain l2 tracks the ranking."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.ranking import Completed
from solid_pg.methods.space import Matrix, Space

HALF_LIMIT = 60_000.0
"""Just under the largest value of a halfvec."""


@dataclass(frozen=True)
class Code:
    """The leading principal axes of the completed row, then one coordinate for all that they omit.

    That coordinate is 0 in a query, so it adds the same amount to a row's squared distance from every query.
    """

    space: Space
    centre: Matrix
    """(coordinates,)"""
    stretch: Matrix
    """(attributes,): multiplies each block, so that l2 on the whole row tracks the weighted mean of distances."""
    axes: Matrix
    """(coordinates, width - 1): orthonormal in the stretched space."""
    remainder: float
    """The share of a row's squared length off the axes that counts in the last coordinate."""
    candidates: int
    """How many rows to re-rank for 10 neighbours."""
    recall: float
    """The share of the exact 10 nearest among the candidates, on held-out rows and extrapolated to the table."""

    @property
    def width(self) -> int:
        return int(self.axes.shape[1]) + 1

    @cached_property
    def _stretches(self) -> Matrix:
        return np.repeat(self.stretch, self.space.widths)

    def of_rows(self, rows: Completed, c: float) -> Matrix:
        """(rows, width)"""
        stretched = (rows.values - self.centre) * self._stretches
        codes = np.empty((len(stretched), self.width), np.float32)
        codes[:, :-1] = leading = stretched @ self.axes
        off_axes = np.einsum("ij,ij->i", stretched, stretched) - np.einsum("ij,ij->i", leading, leading)
        codes[:, -1] = np.sqrt(c * (rows.variance @ self.stretch**2) + self.remainder * np.maximum(off_axes, 0))
        return np.clip(codes, -HALF_LIMIT, HALF_LIMIT, out=codes)

    def of_query(self, values: Matrix) -> Matrix:
        """(width,), from (coordinates,)."""
        code = np.zeros(self.width, np.float32)
        code[:-1] = ((values - self.centre) * self._stretches) @ self.axes
        return np.minimum(np.maximum(code, -HALF_LIMIT), HALF_LIMIT)
