"""solid_knn against pgvector's HNSW on the regression-filled, concatenated row: recall, speed, build, size and writes.

Both are judged on the neighbours that the table had before cells were blanked, and timed through psycopg.
"""

import argparse
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from psycopg.sql import SQL
from scipy.spatial.distance import cdist

from benchmarks import database, datasets, index_tables, rivals
from solid_pg.embedded import default
from solid_pg.methods.index.sketch import squared_distances
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix, Space

K = 10
LATER = 2_000
"""Rows that are kept back, as queries that are not stored and then to be written."""
EF_SEARCH = (11, 20, 40, 80, 160)
CANDIDATES = (11, 20, 40, 80)
STORED = f"SELECT n.id FROM items q, solid_knn(q, {K + 1}{{}}) n WHERE q.id = %s"

Answers = list[list[int]]


@dataclass
class Point:
    setting: str
    statement: str
    ef_search: int = 40
    recall: float = 0
    milliseconds: float = 0


@dataclass
class Result:
    name: str
    table: str
    columns: list[str]
    build: float = 0
    graph_bytes: int = 0
    table_bytes: int = 0
    insert: float = 0
    update: float = 0
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Bench:
    """The first rows are the queries."""

    connection: database.Connection
    truth: Answers
    rows: int

    def ask(self, statement: str, queries: Sequence[Any]) -> Answers:
        run = self.connection.execute
        return [[key for (key,) in run(statement, [query], prepare=True) if key != query][:K] for query in queries]

    def milliseconds(self, statement: str, queries: Sequence[Any], repeats: int = 5) -> float:
        self.ask(statement, queries[:8])
        return 1000 * database.seconds(lambda: self.ask(statement, queries), repeats) / len(queries)

    def measure(self, points: Sequence[Point], rounds: int = 5) -> None:
        """The settings take turns, so that a slow spell of the machine falls on all of them."""
        run, queries = self.connection.execute, range(len(self.truth))
        times = np.empty((rounds, len(points)))
        run("SET enable_seqscan = off")
        for turn, i in np.ndindex(times.shape):
            point = points[i]
            run(f"SET hnsw.ef_search = {point.ef_search}")
            point.recall = overlap(self.truth, self.ask(point.statement, queries))
            times[turn, i] = self.milliseconds(point.statement, queries, 1)
        run("RESET hnsw.ef_search; RESET enable_seqscan")
        for point, median in zip(points, np.median(times, axis=0), strict=True):
            point.milliseconds = median

    def load(self, table: str, columns: database.Columns) -> None:
        """The rows that are kept back go to a table of their own."""
        database.load(self.connection, table, {name: x[: self.rows] for name, x in columns.items()}, plain=True)
        database.create(self.connection, f"{table}_later", columns, plain=True)
        database.append(self.connection, f"{table}_later", {n: x[self.rows :] for n, x in columns.items()}, self.rows)

    def sizes(self, result: Result, table: str) -> None:
        [(result.graph_bytes, result.table_bytes)] = self.connection.execute(
            """SELECT pg_relation_size(indexrelid), pg_total_relation_size(indrelid) - pg_relation_size(indexrelid)
               FROM pg_index WHERE indrelid = %s::regclass AND pg_get_indexdef(indexrelid) ~ 'hnsw'""",
            [table],
        )

    def writes(self, result: Result) -> None:
        """Seconds a row, for one INSERT of half the later rows, and one UPDATE to the values of the other half."""
        run, table, names, half = self.connection.execute, result.table, ", ".join(result.columns), LATER // 2
        insert = f"INSERT INTO {table} SELECT * FROM {table}_later WHERE id >= {self.rows + half}"
        values = f"SELECT {names} FROM {table}_later WHERE id = t.id + {self.rows}"
        update = f"UPDATE {table} t SET ({names}) = ({values}) WHERE id < {half}"
        result.insert = database.seconds(lambda: run(insert)) / half
        result.update = database.seconds(lambda: run(update)) / half


def overlap(truth: Answers, found: Answers) -> float:
    return float(np.mean([len(set(wanted) & set(got)) / K for wanted, got in zip(truth, found, strict=False)]))


def true_neighbours(X: Matrix, space: Space, queries: int) -> Answers:
    total = np.zeros((queries, len(X)), np.float32)
    for block in space.blocks:
        left, right = X[:queries, block], X[:, block]
        total += cdist(left, right) if left.shape[1] == 1 else np.sqrt(squared_distances(left, right))
    np.fill_diagonal(total, np.inf)
    return [np.argpartition(distances, K)[:K].tolist() for distances in total]


def rival(bench: Bench, filled: Matrix, kind: str) -> Result:
    """Imputing is not timed, and the table holds nothing but the concatenated row."""
    run, table = bench.connection.execute, f"rival_{kind}"
    result = Result(f"HNSW, {kind}", table, ["v"])
    bench.load(table, {"v": filled})
    if kind != "vector":
        run(f"ALTER TABLE {table} ALTER v TYPE {kind}({filled.shape[1]}), ALTER v SET STORAGE PLAIN")
        run(f"VACUUM ANALYZE {table}")
    result.build = database.seconds(lambda: run(f"CREATE INDEX ON {table} USING hnsw (v {kind}_l2_ops)"))
    bench.sizes(result, table)
    statement = f"SELECT id FROM {table} ORDER BY v <-> (SELECT v FROM {table} WHERE id = %s) LIMIT {K + 1}"
    result.points = [Point(f"ef_search {n}" + " (default)" * (n == 40), statement, n) for n in EF_SEARCH]
    return result


def first_query(database_name: str, statement: str) -> float:
    """Milliseconds, on a new connection."""

    def once() -> float:
        with default.server().connect(database_name) as connection:
            return 1000 * database.seconds(lambda: connection.execute(statement, [0]).fetchall())

    return statistics.median(once() for _ in range(9))


def other_searches(bench: Bench, space: Space) -> None:
    connection, queries, few = bench.connection, range(len(bench.truth)), range(max(5, 4_000_000 // bench.rows))
    found, exact = (bench.ask(STORED.format(option), few) for option in ("", ", exact => true"))
    print(f"recall against exact, {len(few)} queries: {overlap(exact, found):.3f}")
    unstored = f"SELECT n.id FROM items_later q, solid_knn(ROW(q.*)::items, {K + 1}) n WHERE q.id = %s"
    as_json = [json.dumps(row) for (row,) in connection.execute("SELECT to_jsonb(q) FROM items_later q LIMIT 200")]
    operators = ("abs(t.a{0} - q.a{0})" if width == 1 else "t.a{0} <-> q.a{0}" for width in space.widths)
    coalesce = " + ".join(f"COALESCE({operator.format(a)}, 1)" for a, operator in enumerate(operators))
    scan = f"SELECT t.id FROM items t, items q WHERE q.id = %s ORDER BY {{}} LIMIT {K + 1}"
    print("\n| search | ms |\n|---|---|")
    for label, statement, asked in (
        ("a stored row", STORED.format(""), queries),
        ("a row that is not stored", unstored, range(bench.rows, bench.rows + len(queries))),
        ("the same as JSON", f"SELECT id FROM solid_knn(NULL::items, %s::jsonb, {K + 1})", as_json),
        ("one weight doubled", STORED.format(""", weights => '{"a0": 2}'"""), queries[:40]),
        ("a filter that half the rows pass", STORED.format(f", filter => 'id < {bench.rows // 2}'"), queries[:40]),
    ):
        print(f"| {label} | {bench.milliseconds(statement, asked, 3):.2f} |")
    connection.execute("SET max_parallel_workers_per_gather = 0")
    for label, statement in (
        ("exact => true", STORED.format(", exact => true")),
        ("a COALESCE scan", scan.format(coalesce)),
        ("a solid_dist scan", scan.format("solid_dist(t, q)")),
    ):
        print(f"| {label}, one core | {bench.milliseconds(statement, few[:5], 1):.1f} |")
    connection.execute("RESET max_parallel_workers_per_gather")
    for label, statement in (("search", STORED.format("")), ("plain query", "SELECT * FROM items WHERE id = %s")):
        print(f"| a connection's first {label} | {first_query(connection.info.dbname, statement):.1f} |")


def ours(bench: Bench, X: Matrix, space: Space) -> Result:
    columns = {f"a{a}": X[:, block] for a, block in enumerate(space.blocks)}
    run, result = bench.connection.execute, Result("solid_knn", "items", list(columns))
    bench.load("items", columns)
    fit = SQL("CALL solid_fit('items', metrics => {})").format(json.dumps(dict.fromkeys(columns, "l2")))
    result.build = database.seconds(lambda: (run(fit), run("CALL solid_create_index('items')")))
    [(side, candidates, recall)] = run("SELECT side_table::text, candidates, recall FROM solid.indexes")
    print(f"the build chose {candidates} candidates, and measured a recall of {recall:.3f}")
    run(f"VACUUM ANALYZE {side}")
    bench.sizes(result, side)
    result.points = [Point("default", STORED.format(""))]
    result.points += [Point(f"candidates {n}", STORED.format(f", candidates => {n}")) for n in CANDIDATES]
    return result


def report(results: list[Result]) -> None:
    print("\n| method | build s | graph MB | its table MB | insert ms | update ms |\n|---|---|---|---|---|---|")
    for r in results:
        sizes = f"{r.graph_bytes / 2**20:.0f} | {r.table_bytes / 2**20:.0f}"
        print(f"| {r.name} | {r.build:.0f} | {sizes} | {1000 * r.insert:.2f} | {1000 * r.update:.2f} |")
    print("\n| method | setting | recall@10 | ms |\n|---|---|---|---|")
    for r in results:
        for point in r.points:
            print(f"| {r.name} | {point.setting} | {point.recall:.3f} | {point.milliseconds:.3f} |")


def plot(results: list[Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for result in results:
        swept = [point for point in result.points if point.setting != "default"]
        axes.plot([p.recall for p in swept], [1000 / p.milliseconds for p in swept], "o-", label=result.name)
    chosen = [point for result in results for point in result.points if "default" in point.setting]
    axes.plot([p.recall for p in chosen], [1000 / p.milliseconds for p in chosen], "k*", markersize=12, label="default")
    axes.set(title=title, xlabel="recall@10 of the complete table's neighbours", ylabel="queries/s", yscale="log")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=index_tables.SHAPES, default="wide")
    parser.add_argument("--rows", type=int, help="default: 20,000, or 4,000 of text")
    parser.add_argument("--missing", type=float, default=0.3, help="share of cells to blank")
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--types", nargs="*", choices=("halfvec", "vector"), default=("vector",), help="the rival's")
    parser.add_argument("--plot", type=Path, help="where to draw recall against speed, as .png or .svg")
    args = parser.parse_args()

    rows = args.rows or (4_000 if args.shape == "text" else 20_000)
    X, space = datasets.scaled(list(index_tables.table(args.shape, rows + LATER).values()))
    truth = true_neighbours(X[:-LATER], space, args.queries)
    X = datasets.with_gaps(X, space, blank(len(X), len(space.widths), args.missing, np.random.default_rng(0)))
    title = f"{args.shape}: {len(X) - LATER:,} rows of {X.shape[1]} values, {args.missing:.0%} missing"
    print(title)
    with database.connect() as connection:
        bench = Bench(connection, truth, len(X) - LATER)
        results = [ours(bench, X, space)]
        if args.types:
            filled = (rivals.iterative_fill if args.shape == "numbers" else rivals.regression_fill)(X)
            results += [rival(bench, filled, kind) for kind in args.types]
        connection.execute("CHECKPOINT")
        bench.measure([point for result in results for point in result.points])
        other_searches(bench, space)
        for result in results:
            bench.writes(result)
    report(results)
    if args.plot:
        plot(results, title, args.plot)


if __name__ == "__main__":
    main()
