"""Every feature on awkward tables: its time, the backend's memory, and recall against a hand-written COALESCE."""

import argparse
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks import database
from benchmarks.database import Columns
from benchmarks.distance import peak_megabytes, table
from solid_pg.embedded import default
from solid_pg.methods.recall import blank, neighbours

K = 10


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


def make(shape: Shape) -> tuple[Columns, NDArray[np.bool_]]:
    """A complete table, and its gaps."""
    rng = np.random.default_rng(1)
    columns = dict(table(shape.widths, shape.rows, 0))
    gaps = blank(shape.rows, len(columns), shape.missing, rng)
    for a, (name, values) in enumerate(columns.items()):
        if shape.twist == "blocks":
            gaps[:, a] = np.arange(shape.rows) * 3 // shape.rows == a % 3
        elif shape.twist == "values":
            gaps[:, a] = (a > 0) & (values[:, 0] > np.quantile(values[:, 0], 1 - shape.missing))
        elif shape.twist == "outliers":
            columns[name] = values * np.where(rng.random((shape.rows, 1)) < 0.01, np.float32(1_000), np.float32(1))
        elif shape.twist == "categories":
            columns[name] = np.digitize(values, np.quantile(values, np.linspace(0, 1, a + 3)[1:-1])).astype(np.float32)
    return columns, gaps


def metric(shape: Shape, values: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.float32]:
    distances = np.linalg.norm(values - other, axis=1)
    return np.sign(distances) if shape.twist == "categories" else distances


def measure(shape: Shape, queries: int) -> list[str]:
    columns, gaps = make(shape)
    rng = np.random.default_rng(2)
    keys = rng.choice(shape.rows, min(queries, shape.rows), replace=False).tolist()
    pairs = rng.integers(shape.rows, size=(2, 3_000))
    scales = [metric(shape, values[pairs[0]], values[pairs[1]]).mean() for values in columns.values()]
    with database.connect() as connection:
        database.load(connection, "items", database.blanked(columns, gaps))
        if shape.twist == "categories":
            connection.execute("ALTER TABLE items " + ", ".join(f"ALTER {name} TYPE text" for name in columns))

        def seconds(statement: str) -> float:
            return database.seconds(lambda: connection.execute(statement))

        steps = ("fit('items')", "train_aann('items')", "impute_table('items', 'filled')", "create_index('items')")
        cells = [f"{seconds(f'CALL solid_{step}'):.1f}" for step in steps]
        cells.append(f"{peak_megabytes(connection):.0f}")
        searches = {
            "dist": f"""SELECT t.id FROM items t, items q WHERE q.id = %s AND t.id <> q.id
                        ORDER BY solid_dist(t, q) LIMIT {K}""",
            "knn": f"SELECT n.id FROM items q, solid_knn(q, {K + 1}) n WHERE q.id = %s AND n.id <> q.id LIMIT {K}",
        }
        for search in searches.values():
            times = [database.seconds(lambda k=key, s=search: connection.execute(s, [k])) for key in keys[:15]]
            cells.append(f"{np.median(times) * 1e3:.1f}")
        with default.server().connect(connection.info.dbname) as new:
            cells.append(f"{database.seconds(lambda: new.execute(searches['knn'], keys[:1])) * 1e3:.0f}")
        hits = np.zeros(3)
        for key in keys:
            terms = np.column_stack([metric(shape, values, values[key]) for values in columns.values()]) / scales
            truth, by_hand = terms.sum(axis=1), np.where(gaps | gaps[key], 1, terms).sum(axis=1)
            truth[key] = by_hand[key] = np.inf
            found = [[row for (row,) in connection.execute(search, [key])] for search in searches.values()]
            wanted = neighbours(truth[None], K)[0]
            hits += [wanted[rows].sum() for rows in (np.argpartition(by_hand, K)[:K], *found)]
    return cells + [f"{share:.2f}" for share in hits / K / len(keys)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES)[:-1], help=f"of {list(SHAPES)}".replace("%", "%%"))
    parser.add_argument("--queries", type=int, default=100)
    args = parser.parse_args()
    times = "fit s | train s | impute s | index s | peak MB | scan ms | knn ms | first knn ms"
    print(f"| table | {times} | recall: COALESCE | solid_dist | solid_knn |\n{'|---' * 12}|")
    for name in args.shapes:
        print(f"| {name} | {' | '.join(measure(SHAPES[name], args.queries))} |", flush=True)


if __name__ == "__main__":
    main()
