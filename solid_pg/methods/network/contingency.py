"""Contingency tables for a label that one or two other attributes nearly decide, as a rate decides a grade.

The layers spread their attention over all attributes, and on a wide table they blur such a sharp relation.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.histograms import Bins, order_statistics
from solid_pg.methods.network.masked import Rows
from solid_pg.methods.space import Space, Tick

_SEARCH_ROWS = 20_000  # a default sample, which shows any relation that is sharp enough to keep
_SEARCH_CELLS = 12_000_000  # rows * attributes * label attributes, which takes about a second
_ROWS_PER_CELL = 8  # for one number. Two have a cell for every other row, since most of their grid is empty.
_PAIRED = 5  # the best single attributes, which are then tried in pairs
_TRIED = 6  # the best tables, which are then tried on held-out cells
_POWERS = tuple(product((1, 0.8, 0.6, 0.3), (0.25, 0.5, 0.75, 1)))  # a grid that held-out cells choose from
_EVIDENCE = 5  # the gain in held-out log likelihood that keeps a table; chance gives it in about 1 of 100 tries


@dataclass(frozen=True)
class Axis:
    attribute: int
    cuts: Array  # between its cells; a label counts as its number


@dataclass(frozen=True)
class Table:
    attribute: int
    axes: tuple[Axis, ...]
    width: int  # labels
    entries: Array  # cell * width + label, sorted, for each pair that occurs
    counts: Array
    prior_power: float = 1.0
    power: float = 1.0

    def update(self, probabilities: Array, keys: Array) -> Array:
        """The geometric pool of `probabilities` and the table's frequencies, in rows that have its axes."""
        return _pooled(probabilities, *self.lookup(keys), self.prior_power, self.power)

    def lookup(self, keys: Array) -> tuple[Array, Array]:
        """The rows that have its axes, and the counts (those rows, labels) in their cells."""
        cells = _cells(self.axes, keys)
        rows = np.flatnonzero(cells >= 0)
        first, stop = (np.searchsorted(self.entries, (cells[rows] + step) * self.width) for step in (0, 1))
        owners = np.arange(len(rows)).repeat(stop - first)
        places = np.arange(len(owners)) + (stop - (stop - first).cumsum())[owners]
        counts = np.zeros((len(rows), self.width), np.float32)
        counts[owners, self.entries[places] % self.width] = self.counts[places]
        return rows, counts

    def counted(self, keys: Array) -> "Table":
        cells, labels = _cells(self.axes, keys), keys[:, self.attribute]
        known = (cells >= 0) & ~np.isnan(labels)
        entries, counts = np.unique(cells[known] * self.width + labels[known].astype(np.intp), return_counts=True)
        return replace(self, entries=entries, counts=counts)


def _pooled(probabilities: Array, rows: Array, counts: Array, prior_power: float, power: float) -> Array:
    prior = np.maximum(probabilities[rows], 1e-9)
    # One row's worth of the prior stands in where a cell has few rows.
    pooled = prior**prior_power * (counts + prior) ** power
    updated = probabilities.copy()
    updated[rows] = pooled / pooled.sum(axis=1, keepdims=True)
    return updated


def keys_of(rows: Rows, space: Space) -> Array:
    """(rows, attributes): a label's number, or an attribute's first inner coordinate. NaN where missing."""
    keys = rows.inner[:, space.starts]
    keys[:, space.labels] = np.where(rows.labels < 0, np.nan, rows.labels)
    return keys


def _cells(axes: tuple[Axis, ...], keys: Array) -> Array:
    """-1 for a row that lacks an axis."""
    cells = np.zeros(len(keys), np.intp)
    for axis in axes:
        cells = cells * (len(axis.cuts) + 1) + np.searchsorted(axis.cuts, keys[:, axis.attribute])
    return np.where(np.isnan(keys[:, [axis.attribute for axis in axes]]).any(axis=1), -1, cells)


def _occurrences(codes: Array) -> Array:
    if codes.max() > 20 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    return np.asarray(np.bincount(codes)[codes])


def _information(cells: Array, labels: Array) -> float:
    """What knowing its cell adds to the log likelihood of a row's label, with that row left out of the counts."""
    cells, labels = cells[cells >= 0], labels[cells >= 0]
    if not len(cells):
        return 0.0
    shares = _occurrences(labels) / len(labels)
    entries = cells * (labels.max() + 1) + labels
    frequencies = (_occurrences(entries) - 1 + 2 * shares) / (_occurrences(cells) + 1)
    return float(np.log(frequencies / shares).sum())


class TableSearch:
    """Finds tables among `keys`, from which the held-out cells are missing."""

    def __init__(self, keys: Array, space: Space, tick: Tick) -> None:
        self._keys, self._tick = keys, tick
        self._few = keys[: min(_SEARCH_ROWS, _SEARCH_CELLS // (len(space.widths) * max(len(space.labels), 1)))]
        self._fine, self._coarse = {}, {}
        for a in space.labels.tolist():
            self._fine[a] = self._coarse[a] = Axis(a, np.arange(np.nan_to_num(keys[:, a]).max() + 1) + 0.5)
        for a, values in zip(space.numbers.tolist(), order_statistics(keys[:, space.numbers]), strict=True):
            self._fine[a] = Axis(a, Bins.cut(values, len(self._few) // _ROWS_PER_CELL + 1).cuts)
            self._coarse[a] = Axis(a, Bins.cut(values, int((len(self._few) / 2) ** 0.5) + 1).cuts)
        self._single_cells = {a: _cells((axis,), self._few) for a, axis in self._fine.items()}

    def _candidates(self, attribute: int) -> list[tuple[Axis, ...]]:
        rows = np.flatnonzero(~np.isnan(self._few[:, attribute]))
        keys, labels = self._few[rows], self._few[rows, attribute].astype(np.intp)
        others = [a for a, axis in self._fine.items() if a != attribute]
        singles = sorted(((_information(self._single_cells[a][rows], labels), a) for a in others), reverse=True)
        found: list[tuple[float, tuple[Axis, ...]]] = [(gain, (self._fine[a],)) for gain, a in singles]
        for pair in combinations([self._coarse[a] for _, a in singles[:_PAIRED]], 2):
            found.append((_information(_cells(pair, keys), labels), pair))
        return [axes for gain, axes in sorted(found, key=lambda item: -item[0])[:_TRIED] if gain > 0]

    def improve(self, attribute: int, probabilities: Array, rows: Array, labels: Array) -> tuple[list[Table], Array]:
        """The tables that improve on `probabilities` for the held-out `labels` of `rows`, and the result."""
        self._tick("finding what decides each label")
        keys, width, tables = self._keys[rows], probabilities.shape[1], []

        def likelihood(found: Array) -> float:
            # The floor keeps one surprise from deciding.
            return float(np.log(found[np.arange(len(labels)), labels] + 1e-3).sum())

        for axes in self._candidates(attribute):
            table = Table(attribute, axes, width, *np.zeros((2, 0), np.intp)).counted(self._keys)
            found = table.lookup(keys)
            best, a, b = max((likelihood(_pooled(probabilities, *found, a, b)), a, b) for a, b in _POWERS)
            if best > likelihood(probabilities) + _EVIDENCE:
                tables.append(replace(table, prior_power=a, power=b))
                probabilities = _pooled(probabilities, *found, a, b)
            self._tick("finding what decides each label")
        return tables, probabilities
