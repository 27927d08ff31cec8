"""Awkward synthetic tables, and the true neighbours in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks import database, datasets
from benchmarks.database import Columns, Connection
from benchmarks.distance import table
from solid_pg.methods.recall import Distances, blank

_PAIRS = 20_000


@dataclass(frozen=True)
class Shape:
    rows: int = 5_000
    widths: tuple[int, ...] = (24, 8, 1, 1, 1, 1)
    missing: float = 0.3
    twist: str = ""


SHAPES = {
    "50 rows": Shape(rows=50),
    "2 attributes": Shape(widths=(16, 1)),
    "200 attributes": Shape(rows=2_000, widths=(1,) * 200),
    "8,000 dimensions": Shape(rows=1_500, widths=(4_000, 3_000, 1_000)),
    "1% missing": Shape(missing=0.01),
    "90% missing": Shape(widths=(4,) * 5 + (1,) * 15, missing=0.9),
    "gaps in blocks": Shape(twist="blocks"),
    "gaps by value": Shape(twist="values"),
    "heavy outliers": Shape(twist="outliers"),
    "categories only": Shape(widths=(1,) * 10, twist="categories"),
    "2 million rows": Shape(rows=2_000_000, widths=(8, 4, 1, 1, 1, 1)),
}


def _make(shape: Shape) -> tuple[Columns, NDArray[np.bool_]]:
    """A complete table, and its gaps."""
    rng = np.random.default_rng(1)
    columns = dict(table(shape.widths, shape.rows, 0))
    gaps = blank(shape.rows, len(columns), shape.missing, rng)
    if shape.twist == "values":
        gaps = datasets.highest(np.column_stack([values[:, 0] for values in columns.values()]), shape.missing)
    for a, (name, values) in enumerate(columns.items()):
        if shape.twist == "blocks":
            gaps[:, a] = np.arange(shape.rows) * 3 // shape.rows == a % 3
        elif shape.twist == "outliers":
            columns[name] = values * np.where(rng.random((shape.rows, 1)) < 0.01, np.float32(1_000), np.float32(1))
        elif shape.twist == "categories":
            columns[name] = np.digitize(values, np.quantile(values, np.linspace(0, 1, a + 3)[1:-1])).astype(np.float32)
    return columns, gaps


class Table:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.columns, self._gaps = _make(shape)
        self._categorical = shape.twist == "categories"
        pairs = np.random.default_rng(3).integers(shape.rows, size=(2, _PAIRS))
        distances = np.column_stack([self._metric(*values[pairs]) for values in self.columns.values()])
        self._true_scales = distances.mean(axis=0)
        self._scales = distances.mean(axis=0, where=~self._gaps[pairs].any(axis=0))

    def _metric(self, values: Distances, other: Distances) -> Distances:
        distances: Distances = np.linalg.norm(values - other, axis=1)
        return np.sign(distances) if self._categorical else distances

    def load(self, connection: Connection) -> None:
        database.load(connection, "items", database.blanked(self.columns, self._gaps))
        if self._categorical:
            changes = (f"ALTER {name} TYPE text USING 'label ' || {name}" for name in self.columns)
            connection.execute(f"ALTER TABLE items {', '.join(changes)}; ANALYZE items")

    def distances(self, key: int) -> tuple[Distances, dict[str, Distances]]:
        """From one row to the others: in the complete table, and by COALESCE with two sets of scales."""
        metrics = np.column_stack([self._metric(values, values[key]) for values in self.columns.values()])
        gaps = self._gaps | self._gaps[key]
        gaps[key], metrics[key] = False, np.inf
        scales = {"COALESCE": self._scales, "COALESCE, true scales": self._true_scales}
        by_hand = {name: np.where(gaps, 1, metrics / scale).sum(axis=1) for name, scale in scales.items()}
        return (metrics / self._true_scales).sum(axis=1), by_hand

    def coalesce(self) -> str:
        """COALESCE in SQL, between rows `t` and `q`."""
        scalar = "(t.{0} <> q.{0})::int" if self._categorical else "abs(t.{0} - q.{0})"
        metrics = ((scalar if v.shape[1] == 1 else "(t.{0} <-> q.{0})").format(a) for a, v in self.columns.items())
        return " + ".join(f"COALESCE({m} / {scale}::float8, 1)" for m, scale in zip(metrics, self._scales, strict=True))
