"""The methods that the SOLID paper compares, and ours. Every one of them answers its queries in PostgreSQL."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.database import Columns, Connection, append, create
from solid_pg.engine.db.quoting import ident

Array = NDArray[Any]
Answers = list[list[int]]
"""For each query, the ids of its nearest stored rows in order."""

Search = Callable[[Columns, int], Answers]
"""Takes the queries and k."""

Method = Callable[[Connection, Columns], Search]
"""Does whatever the method needs before its first query. The table `stored` already holds the given rows."""

Fill = Callable[[Array], Array]

DELETION, TREE, PAPER, DIST, KNN = "deletion", "decision tree", "paper's SOLID", "solid_dist", "solid_knn"
_FIRST_QUERY_ID = 1_000_000
_SCALE_ROWS = 1000
_WIDEST_PLAIN_ROW = 1900


def replace(connection: Connection, table: str, columns: Columns, first_id: int = 0) -> None:
    """Load a table afresh, with its vectors kept in the row where they fit."""
    connection.execute(f"DROP TABLE IF EXISTS {ident(table)} CASCADE")
    create(connection, table, columns, plain=sum(v.shape[1] + 2 for v in columns.values()) <= _WIDEST_PLAIN_ROW)
    append(connection, table, columns, first_id)


def deletion(connection: Connection, stored: Columns) -> Search:
    """Leave out the attributes that the query lacks, and the rows that lack any of the rest."""
    terms = (f"CASE WHEN q.{ident(name)} IS NULL THEN 0 ELSE {term} END" for name, term in _terms(stored).items())
    distance = " + ".join(terms)
    # A dropped row has a NULL distance, so it sorts last and is discarded after the limit.
    return partial(_ask, connection, f"SELECT t.id, {distance} AS distance FROM stored t ORDER BY 2, 1 LIMIT {{k}}")


def imputation(learn: Callable[[Array, list[slice]], Fill], connection: Connection, stored: Columns) -> Search:
    """Fill the table and the queries by a model of the whole stored row, then rank by the complete distance."""
    scales = _scales(stored)
    ends = np.cumsum([values.shape[1] for values in stored.values()])
    blocks = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def matrix(columns: Columns) -> Array:
        return np.hstack([values / scales[name] for name, values in columns.items()])

    def filled(columns: Columns) -> Columns:
        rows = fill(matrix(columns))
        return {name: rows[:, block] * scales[name] for name, block in zip(columns, blocks, strict=True)}

    fill = learn(matrix(stored), blocks)
    replace(connection, "imputed", filled(stored))
    nearest = f"SELECT t.id, {' + '.join(_terms(stored).values())} AS distance FROM imputed t ORDER BY 2, 1 LIMIT {{k}}"
    return lambda queries, k: _ask(connection, nearest, filled(queries), k)


def solid_dist(method: str | None, connection: Connection, stored: Columns) -> Search:
    connection.execute("CALL solid_fit('stored', method => %s)", [method])
    nearest = "SELECT t.id, solid_dist(t.*, ROW(q.*)::stored) AS distance FROM stored t ORDER BY 2, 1 LIMIT {k}"
    return partial(_ask, connection, nearest)


def solid_knn(connection: Connection, stored: Columns) -> Search:
    connection.execute("CALL solid_fit('stored')")
    connection.execute("CALL solid_create_index('stored')")
    return partial(_ask, connection, "SELECT id, distance FROM solid_knn(ROW(q.*)::stored, {k})")


def _by_imputer(imputer: Callable[[], Any], rows: Array, blocks: list[slice]) -> Fill:
    fill: Fill = imputer().fit(rows).transform
    return fill


def _by_regressor(regressor: Callable[[], Any], rows: Array, blocks: list[slice]) -> Fill:
    """One model per attribute, fitted when first needed. Its inputs are all the others, with means in their gaps."""
    means = SimpleImputer().fit(rows)
    known = means.transform(rows)

    @cache
    def model(attribute: int) -> Any:
        block = blocks[attribute]
        present = known[~np.isnan(rows[:, block.start])]
        return regressor().fit(np.delete(present, block, axis=1), present[:, block])

    def fill(incomplete: Array) -> Array:
        inputs = means.transform(incomplete)
        result = incomplete.copy()
        for attribute, block in enumerate(blocks):
            if (gaps := np.isnan(incomplete[:, block.start])).any():
                predicted = model(attribute).predict(np.delete(inputs[gaps], block, axis=1))
                result[gaps, block] = predicted.reshape(gaps.sum(), -1)
        return result

    return fill


def _scales(stored: Columns) -> dict[str, float]:
    """Each attribute's mean distance between two rows that have it."""
    return {name: float(pdist(v[~np.isnan(v[:, 0])][:_SCALE_ROWS]).mean()) or 1.0 for name, v in stored.items()}


def _terms(stored: Columns) -> dict[str, str]:
    term = {True: "abs(t.{0} - q.{0}) / {1}", False: "(t.{0} <-> q.{0}) / {1}"}
    return {
        name: term[stored[name].shape[1] == 1].format(ident(name), scale) for name, scale in _scales(stored).items()
    }


def _ask(connection: Connection, nearest: str, queries: Columns, k: int) -> Answers:
    replace(connection, "queries", queries, _FIRST_QUERY_ID)
    ids = f"SELECT id FROM ({nearest.format(k=k)}) n WHERE distance IS NOT NULL ORDER BY distance, id"
    return [answer for (answer,) in connection.execute(f"SELECT ARRAY({ids}) FROM queries q ORDER BY q.id")]


METHODS: dict[str, Method] = {
    DELETION: deletion,
    "mean": partial(imputation, partial(_by_imputer, SimpleImputer)),
    "kNN": partial(imputation, partial(_by_imputer, KNNImputer)),
    "kNN regression": partial(imputation, partial(_by_regressor, partial(KNeighborsRegressor, weights="distance"))),
    TREE: partial(imputation, partial(_by_regressor, partial(DecisionTreeRegressor, random_state=0))),
    PAPER: partial(solid_dist, "paper"),
    DIST: partial(solid_dist, None),
    KNN: solid_knn,
}
