"""How a table's attributes lie in the matrix that the networks and the index work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
"""(rows, coordinates), NaN where missing. Single elements of an attribute can be missing too."""

Tick = Callable[[str], None]
"""Called at least twice a second by long work, with a few words on its progress. Raises to cancel."""


@dataclass(frozen=True)
class Space:
    """Consecutive blocks of coordinates, one per attribute, scaled so that these hold for a difference `x`:

    ========  ================================================================
    l2        d_a = |x|_2 (scalars have width 1)
    l1        d_a = |x|_1
    cosine    d_a = |x|_2 squared (the block is a unit vector times a constant)
    category  d_a = |x|_2 (the block is a one-hot vector times a constant)
    ========  ================================================================

    Blocks are not centred, except scalars. A category's last coordinate stands for all labels that have none.
    """

    widths: tuple[int, ...]
    metrics: tuple[str, ...]
    weights: tuple[float, ...]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Each attribute's first coordinate, for `ufunc.reduceat`."""
        return np.cumsum((0, *self.widths[:-1]), dtype=np.intp)

    @cached_property
    def blocks(self) -> tuple[slice, ...]:
        return tuple(
            slice(int(start), int(start) + width) for start, width in zip(self.starts, self.widths, strict=True)
        )

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        """The attributes that are categories."""
        return np.flatnonzero([metric == "category" for metric in self.metrics])

    @cached_property
    def numbers(self) -> NDArray[np.intp]:
        """The other attributes that have one coordinate."""
        return np.setdiff1d(np.flatnonzero(np.equal(self.widths, 1)), self.labels)


def highest_cap(widths: Sequence[int], total: int, least: int, most: int) -> int:
    """The highest cap from `least` to `most` under which the `widths` add up to `total` at most; otherwise `least`."""
    return next((cap for cap in range(most, least, -1) if np.minimum(widths, cap).sum() <= total), least)
