"""Recall@10 of the extension and its rivals, against the neighbours that a table had before cells were blanked."""

import argparse
from pathlib import Path

import numpy as np
from psycopg.sql import SQL

from benchmarks import database, datasets, rivals
from solid_pg.methods.recall import Distances, blank, recall
from solid_pg.methods.space import Matrix, Space

K = 10
HAND_WRITTEN = ("COALESCE", "Gower")
RIVALS = (*HAND_WRITTEN, "mean fill", "KNNImputer", "IterativeImputer")
OURS = ("paper", "solid_dist", "solid_knn exact", "solid_knn")
AGREEMENT = "solid_knn against exact"

SCAN = """SELECT t.id, solid_dist(t, q) AS distance FROM items t, items q
WHERE q.id = %(id)s AND t.id <> q.id ORDER BY distance LIMIT %(k)s"""
INDEXED = "SELECT n.id, n.distance FROM items q, solid_knn(q, %(k)s + 1) n WHERE q.id = %(id)s"
EXACT = "SELECT n.id, n.distance FROM items q, solid_knn(q, %(k)s + 1, exact => true) n WHERE q.id = %(id)s"

Scores = dict[str, float]


def search(connection: database.Connection, statement: str, queries: int, rows: int, k: int = K) -> Distances:
    """(queries, rows): the distances that `statement` returns for each query, and infinity for the other rows."""
    found = np.full((queries, rows), np.inf)
    for query in range(queries):
        for key, distance in connection.execute(statement, {"id": query, "k": k}, prepare=False):
            found[query, key] = distance
    return found


def through_sql(
    connection: database.Connection, X: Matrix, space: Space, queries: int, seed: int, indexed: bool
) -> dict[str, Distances]:
    columns = {f"a{a}": X[:, block] for a, block in enumerate(space.blocks)}
    database.load(connection, "items", columns)
    found = {}
    for name, method in (("paper", "paper"), ("solid_dist", "default")):
        connection.execute(
            SQL("CALL solid_fit('items', columns => {}, method => {}, seed => {})").format(list(columns), method, seed)
        )
        found[name] = search(connection, SCAN, queries, len(X))
    if indexed:
        connection.execute(SQL("CALL solid_create_index('items', seed => {})").format(seed))
        # More than K, to see the rows that tie with the last.
        found["solid_knn exact"] = search(connection, EXACT, queries, len(X), 5 * K)
        found["solid_knn"] = search(connection, INDEXED, queries, len(X))
    connection.execute("CALL solid_drop('items')")
    connection.execute("DROP TABLE items")
    return found


def measure(connection: database.Connection, X: Matrix, space: Space, args: argparse.Namespace) -> Scores:
    queries = min(args.queries, len(X))
    gaps = blank(len(X), len(space.widths), args.missing, np.random.default_rng(args.seed))
    if args.by_value:
        gaps = datasets.highest(X[:, space.starts], args.missing)
    blanked = datasets.with_gaps(X, space, gaps)
    truth = rivals.complete(X, space, queries)
    found = {"COALESCE": rivals.coalesce(blanked, space, queries), "Gower": rivals.gower(blanked, space, queries)}
    if not args.distance_only:
        found |= {name: rivals.complete(fill(blanked), space, queries) for name, fill in rivals.imputers(space).items()}
    found |= through_sql(connection, blanked, space, queries, args.seed, indexed=not args.distance_only)
    for distances in (truth, *found.values()):
        np.fill_diagonal(distances, np.inf)
    scores = {name: recall(truth, distances, K) for name, distances in found.items()}
    if not args.distance_only:
        scores[AGREEMENT] = recall(found["solid_knn exact"], found["solid_knn"], K)
    return scores


def verdict(results: dict[str, Scores], ours: str, others: tuple[str, ...], least: float, mean: float) -> str:
    leads = {name: s[ours] - max(s[other] for other in others if other in s) for name, s in results.items()}
    worst, average = min(leads, key=lambda name: leads[name]), float(np.mean(list(leads.values())))
    return (
        f"{ours} over the best of {', '.join(others)}: "
        f"least {leads[worst]:+.3f} on {worst} (target {least:+.2f}: {'met' if leads[worst] >= least else 'MISSED'}), "
        f"mean {average:+.3f} (target {mean:+.2f}: {'met' if average >= mean else 'MISSED'})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="complete tables as .npz (default: two of scikit-learn's)")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--missing", type=float, default=0.3, help="share of cells to blank, such as 0.1 or 0.5")
    parser.add_argument("--by-value", action="store_true", help="blank the highest values, not random ones")
    parser.add_argument("--distance-only", action="store_true", help="skip the index and the imputers")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--queries", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    names = (*HAND_WRITTEN, *OURS[:2]) if args.distance_only else (*RIVALS, *OURS, AGREEMENT)
    print("| table |", " | ".join(names), "|\n" + "|---" * (len(names) + 1) + "|")
    results = {}
    with database.connect() as connection:
        for table, X, space in datasets.tables(args.folder, args.rows, args.tables):
            results[table] = scores = measure(connection, X, space, args)
            print(f"| {table} |", " | ".join(f"{scores[n]:.3f}" if n in scores else "" for n in names), "|", flush=True)
    if not results:
        parser.error("found no tables")
    print()
    if args.missing:
        print(verdict(results, "solid_dist", HAND_WRITTEN, -0.01, 0.04))
    if args.missing and not args.distance_only:
        print(verdict(results, "solid_knn", RIVALS, 0, 0.06))
    if not args.distance_only:
        least = min(scores[AGREEMENT] for scores in results.values())
        print(f"{AGREEMENT}: least {least:.3f} (target 0.95: {'met' if least >= 0.95 else 'MISSED'})")


if __name__ == "__main__":
    main()
