"""What counts as an outlier, for the distance and for the index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.arrays import Mask

_FAR = 8
_USUAL_ROWS = 0.95
_FEWEST = 20


def outlying(distances: NDArray[np.floating[Any]], *, pairs: bool = False) -> Mask:
    """Marks the distances, from a centre or between `pairs` of rows, that are far beyond those of the usual rows."""
    known = distances[~np.isnan(distances)]
    usual = np.quantile(known, _USUAL_ROWS ** (1 + pairs)) if len(known) >= _FEWEST ** (1 + pairs) else 0
    return distances > (_FAR * usual or np.inf)
