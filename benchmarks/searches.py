"""Searches that are unlike the index benchmark's, each beside what a user would otherwise run."""

import argparse
import json
from collections.abc import Callable, Sequence

import numpy as np
from psycopg.sql import SQL

from benchmarks import database, index_tables
from benchmarks.index import STORED, Bench
from solid_pg.methods.recall import blank

Comparison = tuple[str, float, str, float]


def _indexed(bench: Bench, table: str, fit: str = "", index: str = "") -> None:
    bench.connection.execute(f"CALL solid_fit('{table}'{fit})")
    bench.connection.execute(f"CALL solid_create_index('{table}'{index})")
    bench.connection.execute("VACUUM ANALYZE")


def _with_gaps(shape: str, rows: int) -> database.Columns:
    columns = index_tables.table(shape, rows)
    return database.blanked(columns, blank(rows, len(columns), 0.3, np.random.default_rng(0)))


def alone(bench: Bench) -> Comparison:
    """The queries are vectors that no row holds."""
    columns = _with_gaps("wide", bench.rows + 300)
    database.load(bench.connection, "items", {name: x[: bench.rows] for name, x in columns.items()}, plain=True)
    _indexed(bench, "items", index=", alone => '{a1}'")
    bench.connection.execute("CREATE INDEX ON items USING hnsw (a1 vector_cosine_ops)")
    vectors = [x.tolist() for x in columns["a1"][bench.rows :] if not np.isnan(x[0])]
    ours = bench.milliseconds(
        "SELECT id FROM solid_knn(NULL::items, %s::jsonb, 10)", [json.dumps({"a1": x}) for x in vectors]
    )
    theirs = bench.milliseconds("SELECT id FROM items ORDER BY a1 <=> %s::vector LIMIT 10", [*map(json.dumps, vectors)])
    return "one vector of 384 dimensions, with `alone`", ours, "pgvector's HNSW on that column", theirs


def custom_metric(bench: Bench) -> Comparison:
    run = bench.connection.execute
    database.load(bench.connection, "items", dict(list(_with_gaps("numbers", bench.rows).items())[:4]))
    run("""CREATE EXTENSION fuzzystrmatch;
           CREATE FUNCTION edits(a text, b text) RETURNS float8 IMMUTABLE PARALLEL SAFE RETURN levenshtein(a, b);
           ALTER TABLE items ADD name text; UPDATE items SET name = left(md5((id / 3)::text), 12) WHERE id % 5 > 0""")
    run("VACUUM FULL items")
    _indexed(bench, "items", SQL(", metrics => {}").format('{"name": "edits"}').as_string())
    run("SET max_parallel_workers_per_gather = 0")
    scan = "SELECT t.id FROM items t, items q WHERE q.id = %s ORDER BY solid_dist(t, q) LIMIT 11"
    ours, theirs = (bench.milliseconds(statement, range(20), 3) for statement in (STORED.format(""), scan))
    return "four numbers and a Levenshtein distance", ours, "a `solid_dist` scan", theirs


def many_tables(bench: Bench, tables: int = 200) -> Comparison:
    run, names = bench.connection.execute, [f"items{i}" for i in range(tables)]
    database.load(bench.connection, "items", dict(list(_with_gaps("numbers", 200).items())[:4]))
    _indexed(bench, "items")
    for name in names:
        run(f"CREATE TABLE {name} (LIKE items INCLUDING ALL); INSERT INTO {name} TABLE items")
        run(f"CALL solid_import('{name}', solid_export('items'))")
    bench.connection.prepared_max = 2 * tables

    def searched(turns: Sequence[str]) -> float:
        statements = [STORED.format("").replace("items", name) for name in turns]
        return 1000 * database.seconds(lambda: [bench.ask(statement, [7]) for statement in statements], 21) / tables

    return f"{tables} tables of 200 rows in turn", searched(names), "one of them", searched(names[:1] * tables)


CASES: dict[str, Callable[[Bench], Comparison]] = {case.__name__: case for case in (alone, custom_metric, many_tables)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    print("| search | ms | compared with | ms |\n|---|---|---|---|")
    for case in args.cases:
        with database.connect() as connection:
            print("| {} | {:.2f} | {} | {:.2f} |".format(*CASES[case](Bench(connection, [], args.rows))), flush=True)


if __name__ == "__main__":
    main()
