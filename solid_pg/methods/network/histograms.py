"""The distribution of a number as the probabilities of a few bins, which are cut at its quantiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array

_POINTS = 512  # resolves the 5% tail of an interval within one bin of 24


def order_statistics(columns: Array) -> Array:
    """(columns, points): present values at evenly spaced ranks; 0 for a column that has none."""
    ranks = (np.arange(_POINTS)[:, None] + 0.5) / _POINTS * (~np.isnan(columns)).sum(axis=0)
    values = np.take_along_axis(np.sort(columns, axis=0), ranks.astype(np.intp), axis=0)
    return np.ascontiguousarray(np.nan_to_num(values).T)


def at_levels(values: Array, levels: Array) -> Array:
    """The quantiles at `levels`, from evenly spaced order statistics."""
    return np.asarray(values[np.minimum((levels * len(values)).astype(np.intp), len(values) - 1)])


@dataclass(frozen=True)
class Bins:
    """Within a bin, values are distributed as in the whole column. So a quantile is always a value that it has."""

    values: Array  # order statistics
    edges: Array  # (bins + 1,): where each bin starts among the values, then their count

    @staticmethod
    def cut(values: Array, count: int) -> "Bins":
        """About `count` bins of equal shares. Equal values stay together, and a common one has a bin to itself."""
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
        if len(starts) <= count + 1:
            return Bins(values, starts)
        step = len(values) / count
        common = np.flatnonzero(np.diff(starts) >= step)
        # The outer bins are halved, since the tails are where values lie furthest apart.
        ranks = np.r_[np.arange(count), 0.5, count - 0.5] * step
        even = starts[np.searchsorted(starts, ranks, "right") - 1]
        return Bins(values, np.unique(np.r_[even, starts[common], starts[common + 1], len(values)]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def ranks(self) -> Array:
        """The middle of each bin, from 0 to 1."""
        return np.asarray((self.edges[1:] + self.edges[:-1]) / (2 * len(self.values)))

    @cached_property
    def moments(self) -> Array:
        """(bins, 2): the mean and the mean square."""
        powers = self.values[:, None].astype(np.float64) ** [1, 2]
        return np.asarray(np.add.reduceat(powers, self.edges[:-1]) / np.diff(self.edges)[:, None])

    @cached_property
    def cuts(self) -> Array:
        """The values between the bins."""
        inner = self.edges[1:-1]
        return np.asarray((self.values[inner - 1] + self.values[inner]) / 2)

    def index(self, numbers: Array) -> Array:
        """Each number's bin; -1 for NaN."""
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.cuts, numbers))

    def quantiles(self, probabilities: Array, levels: Array) -> Array:
        """`probabilities` is (rows, bins). `levels` and the result are (rows, any number)."""
        totals = probabilities.cumsum(axis=1)
        bins = (totals[:, None, :-1] < levels[:, :, None]).sum(axis=2)
        rows = np.arange(len(totals))[:, None]
        rest = ((totals[rows, bins] - levels) / probabilities[rows, bins]).clip(1e-6, 1)
        return np.asarray(self.values[(self.edges[bins + 1] - rest * np.diff(self.edges)[bins]).astype(np.intp)])
