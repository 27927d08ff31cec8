"""Cells hidden from training, on which settings are chosen and errors are measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.space import Space

RAGGED_SHARE = 0.05  # of the rows; an attribute with single gaps in more is judged on single elements
_SHARE = 0.12  # of the cells in one trial, few enough that its rows are like the table's


def ragged_shares(missing: Mask, space: Space) -> Array:
    """For each attribute, the share of rows that lack some of its elements but not all."""
    ragged = np.logical_or.reduceat(missing, space.starts, 1) & ~np.logical_and.reduceat(missing, space.starts, 1)
    return np.asarray(ragged.mean(axis=0))


def units_of(space: Space, split: Mask) -> Array:
    """Numbers the coordinates: those of one attribute alike, unless it is `split` into its elements."""
    first = np.repeat(split, space.widths)
    first[space.starts] = True
    return np.asarray(np.cumsum(first) - 1)


def hiding_units(missing: Mask, space: Space) -> Array:
    """What is hidden together: an attribute, unless it is the only one or its elements go missing singly."""
    return units_of(space, (ragged_shares(missing, space) > RAGGED_SHARE) | (len(space.widths) == 1))


@dataclass(frozen=True)
class Trial:
    shown: Array  # the rows, with NaN in the hidden cells too
    hidden: Mask
    truth: Array  # the hidden cells' values, in row order

    def misses(self, filled: Array) -> Array:
        return np.subtract(filled[self.hidden], self.truth)

    def totals(self, values: Array) -> Array:
        """Sums one value per hidden cell by coordinate."""
        return np.bincount(np.nonzero(self.hidden)[1], values, self.hidden.shape[1])

    def head(self, rows: int) -> "Trial":
        return Trial(self.shown[:rows], self.hidden[:rows], self.truth[: self.hidden[:rows].sum()])


def trials(rows: Array, space: Space, count: int, rng: np.random.Generator) -> list[Trial]:
    """Up to 8 trials that hide different cells. Each row keeps something to go on."""
    missing = np.isnan(rows)
    units = hiding_units(missing, space)
    draws = rng.random((len(rows), units[-1] + 1), dtype=np.float32)
    found = []
    for index in range(count):
        hidden = (draws // _SHARE == index)[:, units] & ~missing
        hidden[(hidden | missing).all(axis=1)] = False
        found.append(Trial(np.where(hidden, np.float32(np.nan), rows), hidden, rows[hidden]))
    return found


def mean_by_attribute(found: Sequence[Trial], values: Sequence[Array], space: Space) -> Array:
    """Per attribute, the sum over its coordinates of the mean value of a hidden cell. NaN if none was hidden."""
    sums = np.add.reduceat(sum(t.totals(v) for t, v in zip(found, values, strict=True)), space.starts)
    counts = np.add.reduceat(sum(trial.hidden.sum(axis=0) for trial in found), space.starts)
    return np.where(counts > 0, sums * space.widths / np.maximum(counts, 1), np.nan)


def score(found: Sequence[Trial], fills: Sequence[Array], space: Space) -> float:
    """The mean squared error of a hidden cell, with every attribute counting alike."""
    squares = [trial.misses(filled) ** 2 for trial, filled in zip(found, fills, strict=True)]
    return float(np.nansum(mean_by_attribute(found, squares, space) / space.widths) / len(space.widths))
