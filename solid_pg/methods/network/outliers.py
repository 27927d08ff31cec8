"""What counts as an outlier in training a network."""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import middle
from solid_pg.methods.outlying import FAR, usual_distance
from solid_pg.methods.space import Matrix, Space

_VOID = 4  # the step from one value to the next that ends a tail; a slipped decimal point makes a step of up to 10
_GROSS = 50  # one real value this far out, among 10,000 rows, already doubles the variance
_SMALLEST_GROUP = 3  # two glitches can be unusual in the same attribute by chance
_CENTRE_ROWS = 500  # enough for a median
_CHUNK_CELLS = 500_000  # 2 MB, so that no copy of the whole sample is made


@dataclass(frozen=True)
class GlitchLimits:
    """How far from its median each attribute may be, before it is taken for an error."""

    space: Space
    centre: Matrix  # (coordinates,)
    limits: Matrix  # (attributes,), infinite for no limit

    def blanked(self, X: Matrix) -> Matrix:
        """`X` without the values beyond the limits."""
        return _without(X, _radii(X, self.centre, self.space) > self.limits, self.space)


def screen(X: Matrix, space: Space) -> tuple[Matrix, GlitchLimits | None]:
    """`X` without its gross outliers, a few of which would set every fill; and limits for those that are errors."""
    centre = np.zeros(X.shape[1], np.float32)
    for block in space.blocks:
        rows = np.flatnonzero(~np.isnan(X[:, block]).all(axis=1))
        centre[block] = middle(X[rows[:: 1 + len(rows) // _CENTRE_ROWS], block])
    radii = np.concatenate([_radii(part, centre, space) for part in np.array_split(X, X.size // _CHUNK_CELLS + 1)])
    usual = np.array([usual_distance(column) for column in radii.T], np.float32)
    limits = np.full(len(usual), np.inf, np.float32)
    for attribute in np.flatnonzero((radii > FAR * usual).any(axis=0)).tolist():
        limits[attribute] = _limit(radii / usual, attribute) * usual[attribute]
    omitted = radii > np.minimum(limits, _GROSS * usual)
    return _without(X, omitted, space), GlitchLimits(space, centre, limits) if np.isfinite(limits).any() else None


def _limit(radii: Array, attribute: int) -> float:
    """Where an attribute's glitches begin. `radii` (rows, attributes) and the result are in usual distances.

    A far value is real if it continues the attribute's tail, or if its row is unusual in other attributes too.
    """
    own = radii[:, attribute]
    far, others = own[own > FAR], np.delete(radii[own > FAR], attribute, axis=1)
    unusual, known = others > 1, ~np.isnan(others)
    # Rows of a group are unusual in the same attributes, even if those are few of all.
    shared = (unusual.sum(axis=0) >= _SMALLEST_GROUP) & (unusual.sum(axis=0) > known.sum(axis=0) / 2)
    real = unusual[:, shared].any(axis=1) | (unusual.sum(axis=1) > np.maximum(known.sum(axis=1) / 2, 1))
    reach = max(own[own <= FAR].max(), far[real].max(initial=0))
    for radius in np.sort(far):
        if radius > _VOID * reach:
            return float(max(FAR, np.sqrt(_VOID) * reach))
        reach = max(reach, radius)
    return np.inf


def _radii(X: Matrix, centre: Matrix, space: Space) -> Matrix:
    """(rows, attributes): the l2 distance of the present elements from the centre; NaN where there is none."""
    squares = np.square(X - centre)
    radii: Matrix = np.sqrt(np.add.reduceat(np.fmax(squares, 0), space.starts, axis=1))
    radii[np.logical_and.reduceat(np.isnan(squares), space.starts, axis=1)] = np.nan
    return radii


def _without(X: Matrix, marked: Mask, space: Space) -> Matrix:
    return np.where(marked.repeat(space.widths, axis=1), np.float32(np.nan), X) if marked.any() else X
