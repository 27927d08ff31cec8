"""The solid_dist scan against a hand-written COALESCE, each way of passing the query, and the cost of solid_fit."""

import argparse
import json
from collections import Counter

import numpy as np
from psycopg.sql import quote

from benchmarks import database
from benchmarks.database import Columns, Connection
from solid_pg.methods.recall import blank

# Each shape's widths, and its share of --rows.
SHAPES = {
    "3 wide vectors": ((384, 256, 128), 0.2),
    "7 narrow vectors": ((16,) * 7, 1),
    "6 numbers": ((1,) * 6, 1),
    "18 numbers": ((1,) * 18, 1),
}
QUERIES = 6
ALONE = "SELECT t.id FROM items t ORDER BY solid_dist(t, {}) LIMIT 10"


def table(widths: tuple[int, ...], rows: int, missing: float) -> Columns:
    """Correlated attributes, so that every factor is in use."""
    rng = np.random.default_rng(0)
    common = rng.normal(size=(rows, 3)).astype(np.float32)
    columns = {
        f"a{i}": common @ rng.normal(size=(3, w)).astype(np.float32) + rng.standard_normal((rows, w), np.float32) / 2
        for i, w in enumerate(widths)
    }
    return database.blanked(columns, blank(rows, len(widths), missing, rng))


def fastest(connection: Connection, statements: dict[str, str], repeats: int) -> dict[str, float]:
    """Taken in turns, so that a slow spell of the machine falls on all of them."""
    times = dict.fromkeys(statements, np.inf)
    for _ in range(repeats):
        for name, statement in statements.items():
            times[name] = min(times[name], database.seconds(lambda s=statement: connection.execute(s, prepare=False)))
    return times


def forms_of(connection: Connection, key: int, by_hand: str) -> dict[str, str]:
    [(row, document)] = connection.execute("SELECT q::text, to_jsonb(q)::text FROM items q WHERE id = %s", [key])
    [(first,)] = connection.execute(
        "SELECT jsonb_build_object('a0', a0)::text FROM items WHERE id >= %s AND a0 IS NOT NULL ORDER BY id LIMIT 1",
        [key],
    )
    joined = f"SELECT t.id FROM items t, items q WHERE q.id = {key} ORDER BY {{}} LIMIT 10"
    return {
        "hand": joined.format(by_hand),
        "join": joined.format("solid_dist(t, q)"),
        "sub-select": ALONE.format(f"(SELECT q FROM items q WHERE id = {key})"),
        "literal": ALONE.format(f"{quote(row)}::items"),
        "jsonb": ALONE.format(f"{quote(document)}::jsonb"),
        "prepared": f"EXECUTE nearest({quote(document)})",
        "one key": ALONE.format(f"{quote(first)}::jsonb"),
    }


def scans(connection: Connection, rows: int, repeats: int) -> None:
    print("| table | gaps | COALESCE µs/row | join ÷ that | sub-select | literal | jsonb | prepared | one key |")
    print("|---" * 9 + "|")
    for shape, (widths, share) in SHAPES.items():
        for missing in (0.3, 0):
            count = int(rows * share)
            database.load(connection, "items", table(widths, count, missing))
            metrics = json.dumps({f"a{i}": "l2" for i in range(len(widths))})
            connection.execute("CALL solid_fit('items', metrics => %s)", [metrics])
            scales = connection.execute("SELECT attribute, dimensions, scale FROM solid.attributes").fetchall()
            by_hand = " + ".join(
                f"COALESCE({f'abs(t.{a} - q.{a})' if width == 1 else f'(t.{a} <-> q.{a})'} / {scale}::float8, 1)"
                for a, width, scale in scales
            )
            connection.execute(f"PREPARE nearest(jsonb) AS {ALONE.format('$1')}")
            times: Counter[str] = Counter()
            for key in range(QUERIES):
                times.update(fastest(connection, forms_of(connection, key, by_hand), repeats))
            hand, join = times.pop("hand"), times.pop("join")
            forms = " | ".join(f"{seconds / join:.2f}" for seconds in times.values())
            per_row = hand / count / QUERIES * 1e6
            print(f"| {shape} | {missing:.0%} | {per_row:.2f} | {join / hand:.2f} | {forms} |")
            connection.execute("DEALLOCATE nearest; DROP TABLE items CASCADE")
    print("The last five columns are times divided by the join's.\n")


def fits(large: int) -> None:
    print("| solid_fit, 10 attributes | seconds, first call of a connection | peak MB |\n|---|---|---|")
    for rows in (10_000, large):
        with database.connect() as connection:
            database.load(connection, "items", table((64, 32, 16, *(1,) * 7), rows, 0.3))
            seconds = database.seconds(lambda: connection.execute("CALL solid_fit('items')"))
            print(f"| {rows:,} rows | {seconds:.2f} | {database.peak_megabytes(connection):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--fit-rows", type=int, default=1_000_000, help="0 skips the timing of solid_fit")
    args = parser.parse_args()
    with database.connect() as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0")
        scans(connection, args.rows, args.repeats)
    if args.fit_rows:
        fits(args.fit_rows)


if __name__ == "__main__":
    main()
