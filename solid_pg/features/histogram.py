"""The histogram that most extractors end with."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def shares(labels: ArrayLike, bins: int) -> NDArray[np.float64]:
    """The share of the labels that equal 0, 1, ... `bins` - 1, which does not depend on the image's size."""
    flat = np.asarray(labels, dtype=np.intp).ravel()
    return np.bincount(flat, minlength=bins) / flat.size
