"""What psycopg, SQLAlchemy and Django add to each call, and what the whole-table jobs take from a client."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from benchmarks import database, interfaces
from solid_pg.client import Table


def fill(connection: database.Connection, rows: int) -> None:
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(rows, 6))
    columns = {
        name: cause @ rng.normal(size=(6, width)) + rng.normal(size=(rows, width))
        for name, width in (("photo", 64), ("title", 32), ("price", 1))
    }
    missing = rng.random((rows, 3)) < 0.3
    missing[missing.all(axis=1), 0] = False
    database.load(connection, "items", database.blanked(columns, missing))


def calls(connection: database.Connection, rows: int, queries: int) -> None:
    keys = np.random.default_rng(1).integers(rows - 10, size=queries).tolist()
    with ExitStack() as stack:
        ways = [interfaces.sql(connection, rows // 2), interfaces.psycopg(connection, rows // 2)]
        orms = [stack.enter_context(through(connection, rows // 2)) for through in interfaces.ORMS.values()]
        print(f"| Milliseconds | SQL | psycopg | {' | '.join(interfaces.ORMS)} |\n|---|---|---|---|---|")
        for name in ways[0]:
            times = interfaces.milliseconds([way[name] for way in ways + orms], keys)
            print(f"| {name} | {' | '.join(f'{time:.2f}' for time in times)} |")
        times = interfaces.milliseconds([orm["plain"] for orm in orms], keys)
        print(f"| any ten rows, by key | | | {' | '.join(f'{time:.2f}' for time in times)} |")


def jobs(items: Table) -> dict[str, float]:
    work: dict[str, Callable[[], None]] = {
        "fit and index": items.fit_and_index,
        "join": lambda: items.join("pairs", k=10),
        "duplicates": lambda: items.duplicates("groups"),
    }
    return {name: database.seconds(job) for name, job in work.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--queries", type=int, default=50)
    args = parser.parse_args()
    with database.connect() as connection:
        fill(connection, args.rows)
        items = Table(connection, "items")
        in_server = jobs(items)
        items.train(hidden=0)
        calls(connection, args.rows, args.queries)
    with database.connect("vector") as connection:
        fill(connection, args.rows)
        on_client = jobs(Table(connection, "items"))
    print("\n| Seconds | with the extension | without it |\n|---|---|---|")
    for name, seconds in in_server.items():
        print(f"| {name} | {seconds:.1f} | {on_client[name]:.1f} |")


if __name__ == "__main__":
    main()
