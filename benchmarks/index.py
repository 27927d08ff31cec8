"""solid_knn against pgvector's HNSW on the imputed, concatenated row: recall and speed, build, size and inserts.

Both are judged on the neighbours that the table had before cells were blanked, and timed through psycopg.
"""

import argparse
import re
import shutil
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from psycopg.sql import SQL, Composed
from sklearn.metrics import euclidean_distances

from benchmarks import database, datasets, index_tables, rivals
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix, Space

K = 10
INSERTS = 200
EXACT_CELLS = 3e9
"""Exact searches read every row, so only as many are run as read this many values, or 5."""
EF_SEARCH = (11, 20, 40, 80, 160, 320, 640)
CANDIDATES = (11, 16, 24, 48, 100, 200)

Answers = list[list[int]]


class Point(NamedTuple):
    setting: str
    recall: float
    speed: float


@dataclass
class Result:
    name: str
    build: float = 0
    graph_bytes: int = 0
    table_bytes: int = 0
    insert: float = 0
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Bench:
    """The first rows are the queries; the last INSERTS are kept back."""

    connection: database.Connection
    truth: Answers

    def value(self, query: str) -> int:
        return int(self.connection.execute(query).fetchall()[0][0])

    def ask(self, statement: Composed, queries: int) -> Answers:
        return [
            [key for (key,) in self.connection.execute(statement, [query], prepare=True) if key != query][:K]
            for query in range(queries)
        ]

    def point(self, setting: str, statement: Composed) -> Point:
        found = self.ask(statement, len(self.truth))
        seconds = database.seconds(lambda: self.ask(statement, len(self.truth)), repeats=3)
        return Point(setting, overlap(self.truth, found), len(self.truth) / seconds)

    def sizes(self) -> tuple[int, int]:
        """The bytes of all HNSW indexes, and of the rest of the tables that carry them."""
        graphs = (
            "FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam WHERE amname = 'hnsw'"
        )
        graph = self.value(f"SELECT sum(pg_relation_size(indexrelid)) {graphs}")
        return graph, self.value(f"SELECT sum(pg_total_relation_size(indrelid)) {graphs}") - graph

    def insert(self, table: str, first_id: int) -> float:
        """Seconds per row, for single-row INSERTs from the table `later`, each committed."""
        statement = SQL("INSERT INTO {} SELECT * FROM later WHERE id = %s").format(SQL(table))
        keys = range(first_id, first_id + INSERTS)
        return database.seconds(lambda: [self.connection.execute(statement, [key]) for key in keys]) / INSERTS

    def load(self, table: str, columns: database.Columns) -> int:
        """Loads all but the last rows, which go to the table `later`. Returns the number loaded."""
        rows = len(next(iter(columns.values()))) - INSERTS
        self.connection.execute("DROP TABLE IF EXISTS later")
        database.load(self.connection, table, {name: values[:rows] for name, values in columns.items()}, plain=True)
        database.create(self.connection, "later", columns, plain=True)
        database.append(self.connection, "later", {name: values[rows:] for name, values in columns.items()}, rows)
        return rows


def overlap(truth: Answers, found: Answers) -> float:
    return float(np.mean([len(set(wanted) & set(got)) / K for wanted, got in zip(truth, found, strict=False)]))


def true_neighbours(X: Matrix, space: Space, queries: int) -> Answers:
    total: NDArray[np.float32] = np.zeros((queries, len(X)), np.float32)
    for block in space.blocks:
        total += euclidean_distances(X[:queries, block], X[:, block])
    np.fill_diagonal(total, np.inf)
    return [np.argpartition(distances, K)[:K].tolist() for distances in total]


def rival(bench: Bench, imputer: str, filled: Matrix, kind: str) -> Result:
    """Imputing is not timed, and the table holds nothing but the concatenated row."""
    run, result = bench.connection.execute, Result(f"HNSW, {kind}, {imputer}")
    rows = bench.load("rival", {"v": filled})
    column = SQL("ALTER TABLE rival ALTER v TYPE {}({}), ALTER v SET STORAGE PLAIN")
    if kind != "vector":
        run(column.format(SQL(kind), filled.shape[1]))
        run("VACUUM ANALYZE rival")
    index = SQL("CREATE INDEX ON rival USING hnsw (v {})").format(SQL(f"{kind}_l2_ops"))
    result.build = database.seconds(lambda: run(index))
    result.graph_bytes, result.table_bytes = bench.sizes()
    statement = SQL("SELECT id FROM rival ORDER BY v <-> (SELECT v FROM rival WHERE id = %s) LIMIT {}").format(K + 1)
    run("SET enable_seqscan = off")
    for ef_search in EF_SEARCH:
        run(SQL("SET hnsw.ef_search = {}").format(ef_search))
        result.points.append(bench.point(f"ef_search {ef_search}", statement))
    run("RESET hnsw.ef_search; RESET enable_seqscan")
    result.insert = bench.insert("rival", rows)
    run("DROP TABLE rival")
    return result


def knn(option: str = "") -> Composed:
    return SQL("SELECT n.id FROM items q, solid_knn(q, {}{}) n WHERE q.id = %s").format(K + 1, SQL(option))


def build(connection: database.Connection) -> tuple[float, int]:
    """Builds the index. Returns the seconds, and the peak of the backend's own memory plus new shared memory."""
    status, shared = Path(f"/proc/{connection.info.backend_pid}/status"), shutil.disk_usage("/dev/shm").used
    peak, start = 0, time.perf_counter()
    builder = threading.Thread(target=connection.execute, args=["CALL solid_create_index('items', seed => 0)"])
    builder.start()
    while builder.is_alive():
        private = 1024 * int(re.findall(r"RssAnon:\s*(\d+)", status.read_text())[0])
        peak = max(peak, private + shutil.disk_usage("/dev/shm").used - shared)
        builder.join(0.05)
    return time.perf_counter() - start, peak


def ours(bench: Bench, X: Matrix, space: Space) -> Result:
    """Also prints the targets that involve no rival."""
    connection, result = bench.connection, Result("solid_knn")
    columns = {f"a{a}": X[:, block] for a, block in enumerate(space.blocks)}
    rows = bench.load("items", columns)
    fit = SQL("CALL solid_fit('items', columns => {}, seed => 0)").format(list(columns))
    fitting = database.seconds(lambda: connection.execute(fit))
    building, peak = build(connection)
    result.build = fitting + building
    result.graph_bytes, result.table_bytes = bench.sizes()
    result.points = [bench.point("default", knn())]
    result.points += [bench.point(f"candidates {count}", knn(f", candidates => {count}")) for count in CANDIDATES]

    checked = min(len(bench.truth), max(5, int(EXACT_CELLS / rows / (X.shape[1] + 500))))
    agreement = overlap(bench.ask(knn(", exact => true"), checked), bench.ask(knn(), checked))
    scan = "SELECT t.id FROM items t, items q WHERE q.id = 0 ORDER BY solid_dist(t, q) LIMIT 10"
    gain = database.seconds(lambda: connection.execute(scan), repeats=3) * result.points[0].speed
    allowed = bench.value("SELECT pg_size_bytes(current_setting('maintenance_work_mem'))") / 2**20 + 500
    print(target(f"recall against exact, {checked} queries", agreement, least=0.95))
    thorough = overlap(bench.ask(knn(", candidates => 2000"), len(bench.truth)), bench.ask(knn(), len(bench.truth)))
    print(target(f"recall against 2,000 candidates, {len(bench.truth)} queries", thorough, least=0.95))
    print(target("times faster than the solid_dist scan (target at a million rows)", gain, least=100))
    print(target("build memory, MB", peak / 2**20, most=allowed))
    result.insert = bench.insert("items", rows)
    connection.execute("CALL solid_drop('items')")
    connection.execute("DROP TABLE items")
    return result


def target(label: str, value: float, *, least: float = -np.inf, most: float = np.inf) -> str:
    bound = f"at least {least:g}" if most == np.inf else f"at most {most:g}"
    return f"{label}: {value:.3f} ({bound}: {'met' if least <= value <= most else 'MISSED'})"


def report(solid: Result, others: list[Result]) -> None:
    print("\n| method | build s | HNSW MB | its table MB | insert ms |\n|---|---|---|---|---|")
    for r in (solid, *others):
        sizes = f"{r.graph_bytes / 2**20:.1f} | {r.table_bytes / 2**20:.1f}"
        print(f"| {r.name} | {r.build:.1f} | {sizes} | {1000 * r.insert:.2f} |")
    print("\n| method | setting | recall@10 | queries/s |\n|---|---|---|---|")
    for r in (solid, *others):
        for point in r.points:
            print(f"| {r.name} | {point.setting} | {point.recall:.3f} | {point.speed:.0f} |")
    if not others:
        return

    # Recall levels off, so the rival is credited with its fastest setting within 0.005 of its best.
    points = [point for other in others for point in other.points]
    level = max(point.recall for point in points) - 0.005
    speed = max(point.speed for point in points if point.recall >= level)
    matched = max((point.speed for point in solid.points if point.recall >= level), default=0)
    print("\nAgainst the best rival on each measure (the targets are for wide vectors):")
    print(target(f"speed at recall {level:.3f}", matched / speed, least=2))
    print(target(f"speed by default, at recall {solid.points[0].recall:.3f}", solid.points[0].speed / speed, least=2))
    print(target("build time", solid.build / min(r.build for r in others), most=0.5))
    print(target("HNSW size", solid.graph_bytes / min(r.graph_bytes for r in others), most=0.25))
    print(target("insert time", solid.insert / min(r.insert for r in others), most=1))


def plot(results: list[Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for result in results:
        swept = [point for point in result.points if point.setting != "default"]
        axes.plot([point.recall for point in swept], [point.speed for point in swept], "o-", label=result.name)
    default = results[0].points[0]
    axes.plot(default.recall, default.speed, "k*", markersize=12, label="solid_knn by default")
    axes.set(title=title, xlabel="recall@10 of the complete table's neighbours", ylabel="queries/s", yscale="log")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=index_tables.SHAPES, default="wide")
    parser.add_argument("--rows", type=int, help="default: 20,000, or 4,000 of text")
    parser.add_argument("--missing", type=float, default=0.3, help="share of cells to blank")
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--types", nargs="+", choices=("halfvec", "vector"), default=("halfvec", "vector"))
    parser.add_argument("--imputers", nargs="*", choices=("mean", "regression"), default=("mean", "regression"))
    parser.add_argument("--memory", default="2GB", help="maintenance_work_mem; the rival's graph should fit in it")
    parser.add_argument("--plot", type=Path, help="where to draw recall against speed, as .png or .svg")
    args = parser.parse_args()

    rows = args.rows or (4000 if args.shape == "text" else 20_000)
    X, space = datasets.scaled(list(index_tables.table(args.shape, rows + INSERTS).values()))
    truth = true_neighbours(X[:-INSERTS], space, args.queries)
    X = datasets.with_gaps(X, space, blank(len(X), len(space.widths), args.missing, np.random.default_rng(0)))
    title = f"{args.shape}: {len(X) - INSERTS:,} rows of {X.shape[1]} values, {args.missing:.0%} missing"
    print(title)
    regression = rivals.iterative_fill if args.shape == "scalars" else rivals.regression_fill
    fills = {"mean": rivals.mean_fill, "regression": regression}
    with database.connect() as connection:
        connection.execute(SQL("SET maintenance_work_mem = {}").format(args.memory))
        bench = Bench(connection, truth)
        solid, others = ours(bench, X, space), []
        for imputer in args.imputers:
            filled = fills[imputer](X)
            others += [rival(bench, f"{imputer} fill", filled, kind) for kind in args.types]
    report(solid, others)
    if args.plot:
        plot([solid, *others], title, args.plot)


if __name__ == "__main__":
    main()
