"""A solid_dist scan under each metric, against the same expression written by hand."""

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
SCAN = "SELECT t.id FROM items t, items q WHERE q.id = 1 ORDER BY {} LIMIT 10"


def cpu_seconds(connection: Connection, statement: str) -> float:
    """The backend's own time, which other work on the machine changes less than the clock's."""
    clock = (~connection.info.backend_pid << 3) | 2  # Linux's clock of that process's CPU time.
    start = time.clock_gettime(clock)
    connection.execute(statement, prepare=False)
    return time.clock_gettime(clock) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    print("| metric | by hand, µs a row | solid_dist | ratio |\n" + "|---" * 4 + "|")
    with database.connect() as connection:
        connection.execute(
            """CREATE EXTENSION pg_trgm; CREATE TYPE grade AS ENUM ('a', 'b', 'c', 'd', 'e');
               SET max_parallel_workers_per_gather = 0; SET jit = off; SELECT setseed(0)"""
        )
        for name, (values, metric, by_hand) in METRICS.items():
            connection.execute(
                f"""CREATE TABLE items AS SELECT i AS id, {values} AS x FROM generate_series(1, {args.rows}) i;
                    ALTER TABLE items ADD PRIMARY KEY (id); CALL solid_fit('items', metrics => '{{"x": {metric}}}')"""
            )
            connection.execute("VACUUM ANALYZE items")
            scans = [SCAN.format(by_hand), SCAN.format("solid_dist(t, q)")]
            turns = [[cpu_seconds(connection, scan) for scan in scans] for _ in range(args.repeats)]
            hand, ours = (min(times) * 1e6 / args.rows for times in zip(*turns, strict=True))
            print(f"| {name} | {hand:.2f} | {ours:.2f} | {ours / hand:.2f} |", flush=True)
            connection.execute("DROP TABLE items CASCADE")


if __name__ == "__main__":
    main()
