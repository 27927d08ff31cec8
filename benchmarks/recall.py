"""Recall@10 of the extension and its rivals, against the neighbours that a table had before cells were blanked."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from psycopg.sql import SQL
from scipy.spatial.distance import cdist

from benchmarks import database, datasets, forests, public_tables, rivals
from solid_pg.methods.recall import Distances, blank, recall
from solid_pg.methods.space import Matrix, Space

K = 10
HAND_WRITTEN = ("COALESCE", "Gower")
IMPUTERS = ("mean fill", "KNNImputer", "IterativeImputer", "missForest")
BEST, DIST, KNN, AGREEMENT = "best rival", "solid_dist", "solid_knn", "solid_knn against exact"

SCAN = """SELECT t.id, solid_dist(t, q) AS distance FROM items t, items q
WHERE q.id = %(id)s AND t.id <> q.id ORDER BY distance LIMIT %(k)s"""
INDEXED = "SELECT n.id, n.distance FROM items q, solid_knn(q, %(k)s + 1) n WHERE q.id = %(id)s"
EXACT = "SELECT n.id, n.distance FROM items q, solid_knn(q, %(k)s + 1, exact => true) n WHERE q.id = %(id)s"

Scores = dict[str, float]


def with_scale_floor(X: Matrix, space: Space) -> Matrix:
    """As in solid_fit, a scale is at least half the mean distance of rows that differ, which caps a rare flag."""
    blocks = []
    for block in space.blocks:
        shares = np.unique(X[:, block], axis=0, return_counts=True)[1] / len(X)
        blocks.append(X[:, block] * min(1.0, 2 * float(1 - np.square(shares).sum())))
    return np.hstack(blocks)


def after_filling(X: Matrix, filled: Matrix, space: Space, queries: int) -> Distances:
    """Two labels count by their chance of differing, so an imputer that fills in probabilities can use them."""
    total = np.zeros((queries, len(filled)))
    for attribute, block in enumerate(space.blocks):
        values = filled[:, block].astype(np.float64)
        if attribute in space.labels:
            chances = values.clip(1e-12)  # A regression's fills can be negative, and need not add up to 1.
            chances /= chances.sum(axis=1, keepdims=True)
            total += 2**0.5 * np.nanmax(X[:, block]) * (1 - chances[:queries] @ chances.T)
        else:
            total += cdist(values[:queries], values)
    return total


def by_rivals(X: Matrix, space: Space, queries: int, wanted: Sequence[str]) -> dict[str, Distances]:
    fills = rivals.imputers(space)
    # A forest for each coordinate of a vector would take hours.
    if len(space.numbers) + len(space.labels) == len(space.widths):
        fills["missForest"] = lambda X: forests.miss_forest(X, space)
    found = {name: after_filling(X, fill(X), space, queries) for name, fill in fills.items() if name in wanted}
    by_hand = zip(HAND_WRITTEN, (rivals.coalesce, rivals.gower), strict=True)
    return found | {name: distance(X, space, queries) for name, distance in by_hand if name in wanted}


def search(connection: database.Connection, statement: str, queries: int, rows: int, k: int = K) -> Distances:
    """(queries, rows): the distances that `statement` returns for each query, and infinity for the other rows."""
    found = np.full((queries, rows), np.inf)
    for query in range(queries):
        for key, distance in connection.execute(statement, {"id": query, "k": k}, prepare=False):
            found[query, key] = distance
    return found


def load_and_fit(connection: database.Connection, X: Matrix, space: Space, seed: int) -> None:
    """The truth is the linear distance, so `l2` is named: by default a skewed number would get `log`."""
    columns = {f"a{a}": X[:, block] for a, block in enumerate(space.blocks)}
    labels = [f"a{a}" for a in space.labels]
    for name in labels:
        columns[name] = np.where(np.isnan(columns[name][:, :1]), np.nan, columns[name].argmax(axis=1, keepdims=True))
    database.load(connection, "items", columns)
    for name in labels:
        connection.execute(f"ALTER TABLE items ALTER {name} TYPE text")
    metrics = json.dumps(dict(zip(columns, space.metrics, strict=True)))
    fit = SQL("CALL solid_fit('items', columns => {}, metrics => {}, seed => {})")
    connection.execute(fit.format(list(columns), metrics, seed))


def measure(
    connection: database.Connection, X: Matrix, space: Space, wanted: Sequence[str], args: argparse.Namespace
) -> Scores:
    X, queries = with_scale_floor(X, space), min(args.queries, len(X))
    gaps = blank(len(X), len(space.widths), args.missing, np.random.default_rng(args.seed))
    if args.by_value:
        gaps = datasets.highest(X[:, space.starts], args.missing)
    blanked = datasets.with_gaps(X, space, gaps)
    truth, found = rivals.complete(X, space, queries), by_rivals(blanked, space, queries, wanted)
    others = list(found)
    load_and_fit(connection, blanked, space, args.seed)
    if DIST in wanted:
        found[DIST] = search(connection, SCAN, queries, len(X))
    if KNN in wanted:
        connection.execute(SQL("CALL solid_create_index('items', seed => {})").format(args.seed))
        found[KNN] = search(connection, INDEXED, queries, len(X))
    for distances in (truth, *found.values()):
        np.fill_diagonal(distances, np.inf)
    scores = {name: recall(truth, distances, K) for name, distances in found.items()}
    if others:
        scores[BEST] = max(scores[name] for name in others)
    if AGREEMENT in wanted:
        # More than K, to see the rows that tie with the last.
        exact = search(connection, EXACT, queries, len(X), 5 * K)
        np.fill_diagonal(exact, np.inf)
        scores[AGREEMENT] = recall(exact, found[KNN], K)
    connection.execute("DROP TABLE items CASCADE")
    return scores


def describe(X: Matrix, space: Space) -> list[str]:
    kinds = Counter(
        "label" if a in space.labels else "number" if a in space.numbers else "vector" for a in range(len(space.widths))
    )
    return [f"{len(X):,}", ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in sorted(kinds.items()))]


def means(results: Sequence[Scores]) -> Scores:
    """Only of the methods that ran on every table."""
    return {name: float(np.mean([s[name] for s in results])) for name in results[0] if all(name in s for s in results)}


def show(heads: Iterable[str], scores: Scores, names: Sequence[str]) -> None:
    cells = (f"{scores[name]:.3f}" if name in scores else "" for name in names)
    print(f"| {' | '.join([*heads, *cells])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of .npz and .csv tables (default: public tables)")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--missing", type=float, default=0.3, help="share of cells to blank, such as 0.1 or 0.5")
    parser.add_argument("--by-value", action="store_true", help="blank the highest values, not random ones")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--distance-only", action="store_true", help="skip the index and the imputers")
    only.add_argument("--knn-only", action="store_true", help="run solid_knn alone, without rivals")
    only.add_argument("--no-forest", action="store_true", help="skip missForest, the slowest rival")
    parser.add_argument("--rows", type=int, default=1500, help="the most rows of each table")
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    names = [*HAND_WRITTEN, *IMPUTERS, BEST, DIST, KNN, AGREEMENT]
    if args.distance_only:
        names = [*HAND_WRITTEN, DIST]
    elif args.knn_only:
        names = [KNN, AGREEMENT]
    elif args.no_forest:
        names.remove("missForest")
    tables = list(public_tables.tables(args.folder, args.rows, args.tables))
    if not tables:
        parser.error("found no tables")
    print(f"| table | rows | attributes | {' | '.join(names)} |\n{'|---' * (len(names) + 3)}|")
    results = []
    with database.connect() as connection:
        connection.execute("SET jit = off")
        for table, X, space in tables:
            results.append(measure(connection, X, space, names, args))
            show([table, *describe(X, space)], results[-1], names)
    with_forest = [scores for scores in results if "missForest" in scores]
    if 0 < len(with_forest) < len(results):
        show(["mean without vectors", "", ""], means(with_forest), names)
    show(["mean", "", ""], means(results), names)


if __name__ == "__main__":
    main()
