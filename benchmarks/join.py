"""solid_join of a table with itself, against a LATERAL over pgvector's HNSW on the imputed, concatenated row.

Both write their pairs to a new table on one core. Each is judged on its own exact neighbours, and on the neighbours
that the table had before cells were blanked.
"""

import argparse

import numpy as np
from psycopg.sql import SQL

from benchmarks import database, datasets, index_tables, rivals
from benchmarks.index import Answers, K, overlap, true_neighbours
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix

CHECKED = 300
LATERAL = """CREATE TABLE pairs AS SELECT q.id AS query_id, n.id, n.distance FROM rival q, LATERAL (
                 SELECT id, v <-> q.v AS distance FROM rival WHERE id <> q.id ORDER BY v <-> q.v LIMIT {}) n
             WHERE q.id < {}"""


def timed(connection: database.Connection, statement: str) -> float:
    return database.seconds(lambda: connection.execute(statement.encode()))


def written(connection: database.Connection, statement: str) -> tuple[float, Answers]:
    """The seconds that it takes to write the table `pairs`, and the first queries' answers."""
    seconds = timed(connection, statement)
    lists = "SELECT array_agg(id) FROM pairs WHERE query_id < %s GROUP BY query_id ORDER BY query_id"
    answers = [keys for (keys,) in connection.execute(lists, [CHECKED])]
    connection.execute("DROP TABLE pairs")
    return seconds, answers


def show(name: str, before: float, seconds: float, found: Answers, exact: Answers, truth: Answers) -> None:
    figures = f"{before:.1f} | {seconds:.1f} | {overlap(exact, found):.3f} | {overlap(truth, found):.3f}"
    print(f"| {name} | {figures} |", flush=True)


def ours(connection: database.Connection, columns: database.Columns, truth: Answers, *, index: bool) -> float:
    """Returns the backend's peak memory in the join without an index."""
    database.load(connection, "items", columns)
    before = timed(connection, "CALL solid_fit('items')")
    call = f"CALL solid_join('items', 'pairs', k => {K}{{}})"
    scan = call.format(f", exact => true, query_filter => 'id < {CHECKED}'")
    seconds, found = written(connection, call.format(""))
    peak = database.peak_megabytes(connection)
    show("solid_join, no index", before, seconds, found, written(connection, scan)[1], truth)
    if index:
        before += timed(connection, "CALL solid_create_index('items')")
        seconds, found = written(connection, call.format(""))
        show("solid_join, with an index", before, seconds, found, written(connection, scan)[1], truth)
    return peak


def rival(connection: database.Connection, filled: Matrix, truth: Answers, ef_searches: list[int]) -> None:
    """Imputing is not timed."""
    database.load(connection, "rival", {"v": filled}, plain=True)
    _, exact = written(connection, LATERAL.format(K, CHECKED))
    before = timed(connection, "CREATE INDEX ON rival USING hnsw (v vector_l2_ops)")
    connection.execute("SET jit = off")
    for ef_search in ef_searches:
        connection.execute(SQL("SET hnsw.ef_search = {}").format(ef_search))
        seconds, found = written(connection, LATERAL.format(K, len(filled)))
        show(f"LATERAL over HNSW, ef_search {ef_search}", before, seconds, found, exact, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=tuple(index_tables.WIDTHS), default="numbers")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--missing", type=float, default=0.3, help="share of cells to blank")
    parser.add_argument("--ef-search", type=int, nargs="*", default=(16, 40), help="none leaves HNSW out")
    parser.add_argument("--no-index", action="store_true", help="leave out the join with an index")
    parser.add_argument("--threads", type=int, default=1, help="solid.threads")
    args = parser.parse_args()

    X, space = datasets.scaled(list(index_tables.table(args.shape, args.rows).values()))
    truth = true_neighbours(X, space, min(CHECKED, 30_000_000 // args.rows))
    X = datasets.with_gaps(X, space, blank(len(X), len(space.widths), args.missing, np.random.default_rng(0)))
    print(f"{args.shape}: {len(X):,} rows of {X.shape[1]} values, {args.missing:.0%} missing, k = {K}\n")
    print("| method | fit and build s | join s | recall of its exact neighbours | of the complete table's |")
    print("|---|---|---|---|---|")
    with database.connect() as connection:
        connection.execute("SET maintenance_work_mem = '2GB'; SET max_parallel_maintenance_workers = 0")
        connection.execute(SQL("SET max_parallel_workers_per_gather = 0; SET solid.threads = {}").format(args.threads))
        columns = {f"a{a}": X[:, block] for a, block in enumerate(space.blocks)}
        peak = ours(connection, columns, truth, index=not args.no_index)
        if args.ef_search:
            fill = rivals.iterative_fill if args.shape == "numbers" else rivals.regression_fill
            rival(connection, fill(X), truth, args.ef_search)
    print(f"\nPeak memory of the backend in the join without an index: {peak:.0f} MB")


if __name__ == "__main__":
    main()
