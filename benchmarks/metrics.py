"""A solid_dist scan under each metric, against the same expression written by hand; or the index's recall."""

import argparse
import time

from benchmarks import database
from benchmarks.database import Connection

WORD = "substr(md5(floor(random() * 300)::text), 1, 7)"
# A column's values, its entry in `metrics`, and the distance of t.x and q.x.
METRICS = {
    "log": ("exp(8 * random())", '"log"', "abs(asinh(t.x * 0.5) - asinh(q.x * 0.5))"),
    "ordinal, enum": (
        "(enum_range(NULL::grade))[1 + floor(random() * 5)]",
        '"ordinal"',
        "abs(array_position('{a,b,c,d,e}'::grade[], t.x) - array_position('{a,b,c,d,e}'::grade[], q.x))",
    ),
    "ordinal, list": (
        "chr(97 + floor(random() * 5)::int)",
        '["a", "b", "c", "d", "e"]',
        "abs(array_position('{a,b,c,d,e}'::text[], t.x) - array_position('{a,b,c,d,e}'::text[], q.x))",
    ),
    "cyclic": ("random() * 360", '{"cyclic": 360}', "abs(sin((t.x - q.x) * pi() / 360)) * 360 / pi()"),
    "geo": (
        "point(random() * 20, 40 + random() * 20)",
        '"geo"',
        """12742 * sqrt(sin(radians(t.x[1] - q.x[1]) / 2) ^ 2
                        + cos(radians(t.x[1])) * cos(radians(q.x[1])) * sin(radians(t.x[0] - q.x[0]) / 2) ^ 2)""",
    ),
    "jaccard": (
        "ARRAY(SELECT 'tag' || floor(random() * 20) FROM generate_series(0, 2 + i % 5))",
        '"jaccard"',
        """1 - (SELECT count(*) FROM (SELECT unnest(t.x) INTERSECT SELECT unnest(q.x)) s)::float8
             / (SELECT count(*) FROM (SELECT unnest(t.x) UNION SELECT unnest(q.x)) s)""",
    ),
    "trigram": (f"{WORD} || ' ' || {WORD}", '"trigram"', "1 - similarity(t.x, q.x)"),
}
QUERIES = 50
SCAN = "SELECT t.id FROM items t, items q WHERE q.id = 1 ORDER BY {} LIMIT 10"


def cpu_seconds(connection: Connection, statement: str) -> float:
    """The backend's own time, which other work on the machine changes less than the clock's."""
    clock = (~connection.info.backend_pid << 3) | 2  # Linux's clock of that process's CPU time.
    start = time.clock_gettime(clock)
    connection.execute(statement, prepare=False)
    return time.clock_gettime(clock) - start


def scan(connection: Connection, by_hand: str, rows: int, repeats: int) -> str:
    scans = [SCAN.format(by_hand), SCAN.format("solid_dist(t, q)")]
    turns = [[cpu_seconds(connection, statement) for statement in scans] for _ in range(repeats)]
    hand, ours = (min(times) * 1e6 / rows for times in zip(*turns, strict=True))
    return f"{hand:.2f} | {ours:.2f} | {ours / hand:.2f}"


def recall(connection: Connection) -> str:
    """A row counts if it is as near as the last of an exact search."""
    connection.execute("CALL solid_create_index('items')")
    [(share,)] = connection.execute(
        f"""SELECT count(*) FILTER (WHERE n.distance <= radius + 1e-6) / {10.0 * QUERIES}
            FROM items q, LATERAL (SELECT max(distance) FROM solid_knn(q, 10, exact => true)) e(radius),
                 solid_knn(q, 10) n
            WHERE q.id <= {QUERIES}"""
    )
    return f"{share:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recall", action="store_true", help="index each column beside two numbers")
    parser.add_argument("--rows", type=int, help="200,000 by default, and 10,000 with --recall")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    rows = args.rows or (10_000 if args.recall else 200_000)
    header = ["metric", *(["recall"] if args.recall else ["by hand, CPU µs a row", "solid_dist", "ratio"])]
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    with database.connect() as connection:
        connection.execute(
            """CREATE EXTENSION pg_trgm; CREATE TYPE grade AS ENUM ('a', 'b', 'c', 'd', 'e');
               SET max_parallel_workers_per_gather = 0; SET jit = off; SELECT setseed(0)"""
        )
        for name, (values, metric, by_hand) in METRICS.items():
            columns = f"{values} AS x"
            if args.recall:
                columns = f"CASE WHEN random() > 0.2 THEN {values} END AS x, random() AS a, random() AS b"
            connection.execute(
                f"""CREATE TABLE items AS SELECT i AS id, {columns} FROM generate_series(1, {rows}) i;
                    ALTER TABLE items ADD PRIMARY KEY (id); CALL solid_fit('items', metrics => '{{"x": {metric}}}')"""
            )
            connection.execute("VACUUM ANALYZE items")
            result = recall(connection) if args.recall else scan(connection, by_hand, rows, args.repeats)
            print(f"| {name} | {result} |", flush=True)
            connection.execute("DROP TABLE items CASCADE")


if __name__ == "__main__":
    main()
