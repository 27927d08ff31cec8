"""What a network says of the gaps in some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from solid_pg.methods.arrays import Array

NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 101) for rank in range(101)], np.float32)


@dataclass(frozen=True)
class Prediction:
    """Only what concerns missing cells has a meaning."""

    mean: Array  # (rows, coordinates); a label's block is its probabilities times the one-hot height
    variance: Array  # (rows, attributes): the expected squared error of the mean
    quantiles: Callable[[int, Array, Array], Array]
    """From a number's attribute, some rows, and levels (those rows, any number), to its quantiles."""
    deviations: Callable[[np.random.Generator], Array]
    """(rows, coordinates): a joint draw of the vectors, less their mean."""
    whitened: Callable[[], Array]
    """(rows, any number): the completed rows, as uncorrelated predictors of variance 1."""


def normalised(scores: Array) -> Array:
    """Probabilities from a linear estimate of one-hot rows, which can be negative."""
    scores = np.maximum(scores, 1e-9)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))
