"""How well a row's 10 nearest rows predict a hidden column, by solid_dist and by two usual distances.

A number's score is the rank correlation with its neighbours' mean, and a yes-or-no label's is 2 AUC - 1.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks import database, public_tables
from benchmarks.database import Connection
from solid_pg.loading.table import load
from solid_pg.methods.arrays import Floats

# Each table's column to predict, then any that give it away.
TABLES = {
    "ames": ("sale_price",),
    "credit_data": ("status",),
    "sacramento": ("price",),
    "attrition": ("attrition",),
    "lending_club": ("int_rate", "sub_grade"),
    "computers": ("price",),
    "wage": ("wage", "logwage"),
}
K = 10
# The rivals are told that these are no features. solid_fit has to find that out.
ROW_NUMBERS = ("id", "rownames")

Column = tuple[Floats, bool]
"""Its numbers, or its labels numbered, with NaN for NULL; and whether it holds labels."""


def read(connection: Connection) -> dict[str, Column]:
    cursor = connection.execute("TABLE items ORDER BY id")
    columns = {}
    for described, cells in zip(cursor.description or (), zip(*cursor.fetchall(), strict=True), strict=True):
        labels = sorted({cell for cell in cells if isinstance(cell, str | bool)})
        numbers = [labels.index(cell) if labels and cell is not None else cell for cell in cells]
        columns[described.name] = np.array(numbers, float), bool(labels)
    return columns


def gower(columns: list[Column], queries: int) -> Floats:
    """The mean, over the columns that both rows have, of a mismatch or a difference over the range."""
    total, shared = np.zeros((2, queries, len(columns[0][0])))
    for values, is_label in columns:
        difference = np.abs(values[:queries, None] - values)
        total += np.nan_to_num(
            np.sign(difference) if is_label else difference / (np.nanmax(values) - np.nanmin(values))
        )
        shared += ~np.isnan(difference)
    return total / np.maximum(shared, 1)


def one_hot(columns: list[Column], queries: int, *, scale_labels: bool) -> Floats:
    """Euclidean distance on standardised numbers and one-hot labels, with gaps filled by the mean."""
    blocks = []
    for values, is_label in columns:
        block = values[:, None]
        if is_label:
            block = np.where(np.isnan(block), np.nan, block == np.unique(values[~np.isnan(values)]))
        spread = np.nanstd(block, axis=0) if scale_labels or not is_label else 1
        blocks.append(np.nan_to_num((block - np.nanmean(block, axis=0)) / spread))
    matrix = np.hstack(blocks)
    return np.asarray(cdist(matrix[:queries], matrix))


def nearest(distances: Floats) -> NDArray[np.intp]:
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :K]


def score(hidden: Column, neighbours: NDArray[Any]) -> float:
    values, is_label = hidden
    truth, predicted = values[: len(neighbours)], values[neighbours].mean(axis=1)
    return float(2 * roc_auc_score(truth, predicted) - 1 if is_label else spearmanr(truth, predicted)[0])


def scores(connection: Connection, path: Path, hide: tuple[str, ...], rows: int, queries: int) -> list[float]:
    load(connection, path, "loaded")
    connection.execute(
        f"""CREATE TABLE items AS SELECT * FROM loaded ORDER BY md5(id::text) LIMIT {rows};
            UPDATE items SET id = place - 1
            FROM (SELECT id AS former, row_number() OVER (ORDER BY md5(id::text)) AS place FROM items) p
            WHERE id = former;
            ALTER TABLE items ADD PRIMARY KEY (id)"""
    )
    columns = read(connection)
    connection.execute(f"ALTER TABLE items {', '.join(f'DROP {name}' for name in hide)}")
    connection.execute("ANALYZE items; CALL solid_fit('items')")
    ours = connection.execute(
        f"""SELECT ARRAY(SELECT t.id FROM items t WHERE t.id <> q.id ORDER BY solid_dist(t, q), t.id LIMIT {K})
            FROM items q WHERE q.id < {queries} ORDER BY q.id"""
    ).fetchall()
    connection.execute("DROP TABLE loaded, items CASCADE")
    features = [c for name, c in columns.items() if name not in hide + ROW_NUMBERS and np.nanstd(c[0]) > 0]
    hidden, count = columns[hide[0]], len(ours)
    return [
        score(hidden, np.array([ids for (ids,) in ours])),
        score(hidden, nearest(gower(features, count))),
        max(score(hidden, nearest(one_hot(features, count, scale_labels=scaled))) for scaled in (False, True)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of CSV files (default: public tables)")
    parser.add_argument("--hide", nargs="+", metavar="TABLE:COLUMN[,COLUMN]", help="tables, and what to predict")
    parser.add_argument("--rows", type=int, default=1_500, help="the most rows of each table")
    parser.add_argument("--queries", type=int, default=1_500, help="how many of them to predict")
    args = parser.parse_args()
    chosen = (entry.partition(":") for entry in args.hide or ())
    tables = {name: tuple(columns.split(",")) for name, _, columns in chosen} or TABLES
    if any("" in hide for hide in tables.values()):
        parser.error("--hide takes TABLE:COLUMN")
    print("| table | solid_dist | Gower | one-hot, at its better scaling | solid_dist - Gower |\n" + "|---" * 5 + "|")

    def show(name: str, line: Floats) -> None:
        print(f"| {name} | {' | '.join(f'{x:.3f}' for x in line)} | {line[0] - line[1]:+.3f} |", flush=True)

    lines = []
    with database.connect() as connection, tempfile.TemporaryDirectory() as directory:
        connection.execute("SET jit = off")
        for name, hide in tables.items():
            path = (args.folder or Path(directory)) / f"{name}.csv"
            if args.folder is None:
                public_tables.frame(name).to_csv(path, index=False)
            lines.append(np.array(scores(connection, path, hide, args.rows, args.queries)))
            show(name, lines[-1])
    show("mean", np.mean(lines, axis=0))


if __name__ == "__main__":
    main()
