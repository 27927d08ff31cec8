"""What counts as an outlier, for the distance and for the networks."""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import middle
from solid_pg.methods.space import Matrix, Space

_FAR = 8
_USUAL_ROWS = 0.95
_FEWEST = 20
_ACCOMPANIED = 0.25
_CENTRE_ROWS = 500
_CHUNK_CELLS = 500_000


def _usual(distances: Array, share: float = _USUAL_ROWS, fewest: int = _FEWEST) -> float:
    """The distance that this share stays within; infinite if there is no telling."""
    known = distances[~np.isnan(distances)]
    if len(known) < fewest:
        return np.inf
    return float(np.quantile(known, share)) or np.inf


def outlying_pairs(distances: Array) -> Mask:
    """Marks the distances between pairs of rows that are far beyond the usual."""
    return distances > _FAR * _usual(distances, _USUAL_ROWS**2, _FEWEST**2)


@dataclass(frozen=True)
class Fence:
    """How far from the median each attribute may be."""

    space: Space
    centre: Matrix  # (coordinates,)
    limits: Matrix  # (attributes,), infinite for no limit

    def blanked(self, X: Matrix) -> Matrix:
        """`X` without the values beyond the limits."""
        return _without(X, _radii(X, self.centre, self.space) > self.limits, self.space)


def screen(X: Matrix, space: Space) -> tuple[Matrix, Fence | None]:
    """`X` without its outliers, a few of which would set every fill; and a fence against the misleading ones.

    An attribute's outliers mislead, as a typing error does, unless their rows are unusual in the other attributes too.
    """
    centre = np.zeros(X.shape[1], np.float32)
    for block in space.blocks:
        rows = np.flatnonzero(~np.isnan(X[:, block]).all(axis=1))
        centre[block] = middle(X[rows[:: 1 + len(rows) // _CENTRE_ROWS], block])
    radii = np.concatenate([_radii(part, centre, space) for part in np.array_split(X, X.size // _CHUNK_CELLS + 1)])
    usual = np.array([_usual(column) for column in radii.T], np.float32)
    far = radii > _FAR * usual
    others, unusual = (~np.isnan(radii)).sum(axis=1) - 1, (radii > usual).sum(axis=1) - 1
    misleading = far.any(axis=0) & (unusual @ far < _ACCOMPANIED * (others @ far))
    fence = Fence(space, centre, np.where(misleading, _FAR * usual, np.float32(np.inf))) if misleading.any() else None
    return _without(X, far, space), fence


def _radii(X: Matrix, centre: Matrix, space: Space) -> Matrix:
    """(rows, attributes): the l2 distance of the present elements from the centre; NaN where there is none."""
    squares = np.square(X - centre)
    radii: Matrix = np.sqrt(np.add.reduceat(np.fmax(squares, 0), space.starts, axis=1))
    radii[np.logical_and.reduceat(np.isnan(squares), space.starts, axis=1)] = np.nan
    return radii


def _without(X: Matrix, marked: Mask, space: Space) -> Matrix:
    return np.where(marked.repeat(space.widths, axis=1), np.float32(np.nan), X) if marked.any() else X
