"""Which distances are far beyond the usual ones."""

import numpy as np

from solid_pg.methods.arrays import Array

FAR = 8
"""Times the usual distance, which no normal or exponential sample reaches."""
_USUAL_ROWS = 0.95
_FEWEST_ROWS = 20  # with fewer, a single outlier is among the usual ones


def usual_distance(distances: Array, rows: int = 1) -> float:
    """What usual rows stay within; infinite if there is no telling. A distance involves 1 row, or the 2 of a pair."""
    known = distances[~np.isnan(distances)]
    if len(known) < _FEWEST_ROWS**rows:
        return np.inf
    return float(np.quantile(known, _USUAL_ROWS**rows)) or np.inf
