"""The two halves of measuring recall: hiding cells, and counting the true neighbours found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.arrays import Mask

Distances = NDArray[np.floating[Any]]
"""(queries, rows). Infinity leaves a row out, such as the query itself."""

USUAL_K = 10
"""How many neighbours a search usually asks for, and so how many settings are judged on."""
TIE = 1e-6
"""Distances this close, relative to their size, differ only by float32 rounding."""


def blank(rows: int, attributes: int, share: float, rng: np.random.Generator) -> Mask:
    """A (rows, attributes) mask, true for about `share` of the cells and never for a whole row."""
    mask = rng.random((rows, attributes)) < share
    emptied = np.flatnonzero(mask.all(axis=1))
    mask[emptied, rng.integers(attributes, size=len(emptied))] = False
    return mask


def neighbours(truth: Distances, k: int) -> Mask:
    """Marks each query's `k` nearest rows, and every row that ties with the last of them."""
    last = min(k, truth.shape[1]) - 1
    radius = np.partition(truth, last, axis=1)[:, last, None]
    marked: Mask = (truth <= radius + TIE * np.abs(radius)) & np.isfinite(truth)
    return marked


def recall(truth: Distances, found: Distances, k: int) -> float:
    """The share of true neighbours among each query's `k` nearest by `found`; 1 if there are none to find."""
    if truth.size == 0:
        return 1.0
    wanted = neighbours(truth, k)
    k = min(k, truth.shape[1])
    nearest = np.argpartition(found, k - 1, axis=1)[:, :k]
    possible = np.minimum(wanted.sum(axis=1), k).sum()
    return float(np.take_along_axis(wanted, nearest, axis=1).sum() / possible) if possible else 1.0
