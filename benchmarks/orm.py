"""What SQLAlchemy and Django add to a search.

The budget is 1.2 times the raw SQL, plus the ORM's time for a plain query of the same ten rows.
"""

import argparse

import numpy as np

from benchmarks import database, interfaces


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
    connection.execute("CALL solid_fit('items')")
    connection.execute("CALL solid_create_index('items')")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--queries", type=int, default=200)
    args = parser.parse_args()
    keys = np.random.default_rng(1).integers(args.rows - 10, size=args.queries).tolist()
    with database.connect() as connection:
        fill(connection, args.rows)
        raw = interfaces.sql(connection, args.rows // 2)
        print("| ORM | search | raw SQL, ms | plain query, ms | budget, ms | through the ORM, ms | met |")
        print("|---|---|---|---|---|---|---|")
        for orm, through in interfaces.ORMS.items():
            with through(connection, args.rows // 2) as calls:
                for name in ("scan", "knn", "filtered"):
                    sql, plain, whole = interfaces.milliseconds([raw[name], calls["plain"], calls[name]], keys)
                    budget = 1.2 * sql + plain
                    met = "yes" if whole <= budget else "no"
                    print(f"| {orm} | {name} | {sql:.2f} | {plain:.2f} | {budget:.2f} | {whole:.2f} | {met} |")


if __name__ == "__main__":
    main()
