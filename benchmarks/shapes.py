"""Every feature on awkward tables: its time through each interface, its memory, and recall against COALESCE."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import database, interfaces
from benchmarks.database import Connection
from benchmarks.shape_tables import SHAPES, Table
from solid_pg.embedded import default
from solid_pg.methods.recall import neighbours

K = 10
_TIMED = 21
_INTERFACES = " / ".join(["SQL", "psycopg", *interfaces.ORMS])
Figures = dict[str, str]

PROCEDURES = {
    "fit": "fit('items')",
    "train": "train_aann('items')",
    "embed table": "embed_table('items', 'embedded')",
    "impute table": "impute_table('items', 'filled')",
    "index": "create_index('items')",
}
SQL_ONLY = {
    "explain": "SELECT e.* FROM items a, items b, solid_explain(a, b) e WHERE a.id = 0 AND b.id = %s",
    "insert": "INSERT INTO items SELECT -1 - id, {columns} FROM items WHERE id = %s",
}
SEARCHES = {
    "solid_dist": f"""SELECT t.id FROM items t, items q WHERE q.id = %s AND t.id <> q.id
                      ORDER BY solid_dist(t, q) LIMIT {K}""",
    "solid_knn": f"SELECT n.id FROM items q, solid_knn(q, {K + 1}) n WHERE q.id = %s AND n.id <> q.id LIMIT {K}",
}


def procedures(connection: Connection) -> Figures:
    times = {
        name: database.seconds(partial(connection.execute, f"CALL solid_{call}")) for name, call in PROCEDURES.items()
    }
    return {name: f"{seconds:.1f}" for name, seconds in times.items()} | {
        "peak MB": f"{database.peak_megabytes(connection):.0f}"
    }


def commands(connection: Connection) -> Figures:
    """Whole commands, start-up included. `load` reads the table as CSV."""
    with tempfile.TemporaryDirectory() as directory:
        rows = Path(directory) / "rows.csv"
        with rows.open("wb") as file, connection.cursor().copy("COPY items TO STDOUT (FORMAT csv, HEADER)") as copy:
            file.writelines(copy)
        arguments = {
            "load": [str(rows), "--table", "loaded"],
            "fit": ["loaded"],
            "plot": ["items", "--output", f"{directory}/map.png"],
            "psql": ["-c", interfaces.SQL["knn"] % 0],
        }
        dsn = ["--dsn", default.server().url(connection.info.dbname)]
        run = partial(subprocess.run, check=True, capture_output=True)
        return {
            f"`{name}`": f"{database.seconds(partial(run, [sys.executable, '-m', 'solid_pg', name, *dsn, *rest])):.1f}"
            for name, rest in arguments.items()
        }


def recalls(connection: Connection, table: Table, keys: list[int]) -> Figures:
    hits: defaultdict[str, int] = defaultdict(int)
    for key in keys:
        truth, by_hand = table.distances(key)
        wanted = neighbours(truth[None], K)[0]
        for name, distances in by_hand.items():
            hits[name] += wanted[np.argpartition(distances, K)[:K]].sum()
        for name, search in SEARCHES.items():
            hits[name] += wanted[[row for (row,) in connection.execute(search, [key])]].sum()
    return {name: f"{count / K / len(keys):.3f}" for name, count in hits.items()}


def _brief(milliseconds: float) -> str:
    return f"{milliseconds:.1f}" if milliseconds < 10 else f"{milliseconds:.0f}"


def through_interfaces(connection: Connection, table: Table, keys: list[int]) -> Figures:
    half = table.shape.rows // 2
    with ExitStack() as stack:
        ways = [interfaces.sql(connection, half), interfaces.psycopg(connection, half)]
        ways += [stack.enter_context(through(connection, half)) for through in interfaces.ORMS.values()]
        return {
            name: " / ".join(map(_brief, interfaces.milliseconds([way[name] for way in ways], keys)))
            for name in interfaces.SQL
        }


def in_sql(connection: Connection, table: Table, keys: list[int]) -> Figures:
    """Inserts rows, so it goes last."""
    radii = {key: connection.execute(interfaces.SQL["knn"], [key]).fetchall()[-1][1] for key in keys}
    within = "SELECT n.* FROM items q, solid_range(q, %s) n WHERE q.id = %s"
    by_hand = f"SELECT t.id FROM items t, items q WHERE q.id = %s ORDER BY {table.coalesce()} LIMIT {K}"

    def run(statement: str, key: int) -> object:
        return connection.execute(statement.format(columns=", ".join(table.columns)), [key])

    def first(name: str, key: int) -> None:
        with default.server().connect(connection.info.dbname) as new:
            new.execute(interfaces.SQL[name], [key])

    calls = {
        "COALESCE scan": partial(run, by_hand),
        "range": lambda key: connection.execute(within, [radii[key], key]),
        **{f"connect and {name}": partial(first, name) for name in ("scan", "knn")},
        **{name: partial(run, statement) for name, statement in SQL_ONLY.items()},
    }
    return {name: _brief(interfaces.milliseconds([call], keys)[0]) for name, call in calls.items()}


def measure(table: Table, queries: int) -> dict[str, Figures]:
    keys = np.random.default_rng(2).choice(table.shape.rows, min(queries, table.shape.rows), replace=False).tolist()
    with database.connect() as connection:
        table.load(connection)
        return {
            "Seconds": procedures(connection) | commands(connection),
            "Recall": recalls(connection, table, keys),
            f"Milliseconds through {_INTERFACES}": through_interfaces(connection, table, keys[:_TIMED]),
            "Milliseconds in SQL": in_sql(connection, table, keys[:_TIMED]),
        }


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=f"of {list(SHAPES)}".replace("%", "%%"))
    parser.add_argument("--queries", type=int, default=300)
    args = parser.parse_args()
    results = {name: measure(Table(SHAPES[name]), args.queries) for name in args.shapes}
    for title, figures in results[args.shapes[0]].items():
        print(f"\n{title}:\n\n{_line(['table', *figures])}\n{'|---' * (len(figures) + 1)}|")
        for name, found in results.items():
            print(_line([name, *found[title].values()]))


if __name__ == "__main__":
    main()
