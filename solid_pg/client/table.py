"""Search and fill a table's rows through a psycopg connection."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pgvector import HalfVector, Vector

from solid_pg import errors
from solid_pg.client import filters, search, statements
from solid_pg.client.procedures import Procedures
from solid_pg.client.search import Search
from solid_pg.client.session import user_faults
from solid_pg.client.statements import Weights
from solid_pg.client.values import to_json
from solid_pg.engine.db.quoting import ident
from solid_pg.errors import SolidError

Query = Any
"""A primary key, a tuple for a composite one, or a mapping of values by column.

In a mapping, an absent column does not count, and None or NaN is unknown.
"""


class Neighbour(NamedTuple):
    key: Any
    distance: float


class Term(NamedTuple):
    """One attribute's part in a distance."""

    attribute: str
    distance: float
    weight: float
    source: str
    contribution: float


class Estimate(NamedTuple):
    """A gap's fill as text, with a 90% interval if it is a number, or its probability if it is a label."""

    value: str | None
    low: float | None
    high: float | None
    probability: float | None


class _Bound:
    """A statement's parameters, numbered as they are added."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def add(self, value: Any, type_name: str | None = None) -> str:
        self.values.append(value)
        return f"${len(self.values)}" + (f"::{type_name}" if type_name else "")

    def named(self, name: str, value: Any, type_name: str) -> str:
        return f"{name} => {self.add(value, type_name)}"

    def weights(self, weights: Weights | None) -> str:
        return "" if weights is None else f", {self.named('weights', to_json(weights), 'jsonb')}"


class Table(Procedures):
    """A table on a connection, named as in SQL: `items`, `shop.items` or `"Items"`.

    Transactions are the caller's. `progress` receives the notices of fitting, training, indexing and joining.
    """

    def scan(
        self,
        query: Query,
        k: int = 10,
        *,
        where: str | None = None,
        params: Sequence[Any] = (),
        weights: Weights | None = None,
        after: Any = None,
    ) -> list[Neighbour]:
        """The k nearest rows by solid_dist. Reads the whole table, and needs no index."""
        statements.need_key(self._keys, self._name)
        bound, table = _Bound(), self._relation
        condition = "true"
        if where is not None:
            condition, texts = self._filter(where, params)
            bound.values += texts
        distance = ident(search.distance_name(self._keys))
        rows = (
            f"SELECT {', '.join(f'{table}.{ident(key)}' for key in self._keys)},"
            f" {self._function('solid_dist')}({table}.*, asked.solid_row{bound.weights(weights)}) AS {distance}"
            f" FROM {table}, {self._row(query, bound)} asked WHERE ({condition}\n)"
        )
        order = ", ".join(f"n.{name}" for name in (distance, *map(ident, self._keys)))
        source = f"({rows}) n"
        if after is not None:
            *key, last = search.last_row(after, self._keys).values()
            # OFFSET 0 keeps the comparison from computing the distance again.
            source = f"({rows} OFFSET 0) n WHERE ({order}) > ({', '.join(map(bound.add, (last, *key)))})"
        text = f"SELECT {self._results()} FROM {source} ORDER BY {order} LIMIT {bound.add(k, 'bigint')}"
        # A generic plan would parse a jsonb query again for every row.
        return self._neighbours(self._session.run(text, bound.values, prepare=False), query)

    def nearest(
        self,
        query: Query,
        k: int = 10,
        *,
        where: str | None = None,
        params: Sequence[Any] = (),
        weights: Weights | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Any = None,
    ) -> list[Neighbour]:
        """The k nearest rows through the index, or the next k `after` the last of the page before.

        `where` is trusted SQL, with a %s for each of `params`.
        """
        return self._search(Search.nearest(k, weights, exact, candidates, after), query, where, params)

    def within(
        self,
        query: Query,
        radius: float,
        *,
        where: str | None = None,
        params: Sequence[Any] = (),
        weights: Weights | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Any = None,
    ) -> list[Neighbour]:
        """The rows within `radius` through the index, nearest first."""
        return self._search(Search.within(radius, weights, exact, candidates, after), query, where, params)

    def explain(self, key: Any, query: Query, *, weights: Weights | None = None) -> list[Term]:
        """The terms of the distance from the stored row `key` to the query."""
        bound = _Bound()
        rows = f"{self._typed_row(key, bound)} stored, {self._row(query, bound)} asked"
        terms = f"{self._function('solid_explain')}(stored.solid_row, asked.solid_row{bound.weights(weights)})"
        found = self._session.run(f"SELECT e.* FROM {rows}, {terms} e", bound.values)
        if not found:
            self._check_stored(key)
            self._check_stored(query)
        return [Term(*row) for row in found]

    def embed(self, query: Query, name: str = "default") -> NDArray[np.float32]:
        """The row's coordinates in a trained network."""
        [(coordinates,)] = self._apply("solid_embed", query, name)
        return np.asarray(_as_array(coordinates), dtype=np.float32)

    def impute(self, query: Query, name: str = "default", *, everywhere: bool = False) -> dict[str, Any]:
        """The row by column, with its gaps filled by a trained network. Vectors are arrays.

        An attribute that does not apply to such a row stays None, unless `everywhere`.
        """
        columns = ", ".join(f"r.{ident(column)}{cast}" for column, cast in self._casts.items())
        [row] = self._apply("solid_impute", query, name, everywhere, columns)
        return dict(zip(self._casts, map(_as_array, row), strict=True))

    def estimate(self, query: Query, name: str = "default", *, everywhere: bool = False) -> dict[str, Estimate]:
        """For each of the row's gaps, the fill and how certain it is."""
        return {column: Estimate(*rest) for column, *rest in self._apply("solid_estimate", query, name, everywhere)}

    def _apply(
        self, function: str, query: Query, name: str, everywhere: bool = False, columns: str = "r.*"
    ) -> list[tuple[Any, ...]]:
        self._need_extension(function)
        bound = _Bound()
        result = f"{self._function(function)}(asked.solid_row, {bound.add(name, 'text')}{', true' * everywhere})"
        text = f"SELECT {columns} FROM {self._typed_row(query, bound)} asked, {result} r"
        rows = self._session.run(text, bound.values)
        if not rows:
            self._check_stored(query)
        return rows

    def _search(self, asked: Search, query: Query, where: str | None, params: Sequence[Any]) -> list[Neighbour]:
        statements.need_key(self._keys, self._name)
        bound = _Bound()
        stored = None if isinstance(query, Mapping) else self._row(query, bound)
        values = query if stored else self._values(query)
        arguments = [bound.named(*argument) for argument in asked.arguments(values, self._keys)]
        if where is not None:
            condition, texts = self._filter(where, params)
            arguments += [bound.named("filter", condition, "text"), bound.named("params", texts, "text[]")]
        found = search.select(self._function(asked.function), self._relation, stored, arguments)
        rows = self._session.run(f"SELECT {self._results()} FROM ({found}) n", bound.values)
        return self._neighbours(rows, query)

    def _results(self) -> str:
        """The key and the distance of the rows `n`."""
        keys = (f"n.{ident(key)}{self._casts[key]}" for key in self._keys)
        return f"{', '.join(keys)}, n.{ident(search.distance_name(self._keys))}"

    def _neighbours(self, rows: list[tuple[Any, ...]], query: Query) -> list[Neighbour]:
        if not rows:
            self._check_stored(query)
        return [Neighbour(row[0] if len(row) == 2 else row[:-1], row[-1]) for row in rows]

    def _values(self, query: Mapping[str, Any]) -> Mapping[str, Any]:
        """The query with each point that is a pair of numbers as its text."""
        pairs = {name: query[name] for name in self._points if np.shape(query.get(name, ())) == (2,)}
        return {**query, **{name: _point(*pair) for name, pair in pairs.items()}}

    def _row(self, query: Query, bound: _Bound) -> str:
        """A sub-query whose one column, solid_row, is the stored row or the query's jsonb."""
        if isinstance(query, Mapping):
            return f"(SELECT {bound.add(to_json(self._values(query)), 'jsonb')} AS solid_row)"
        key = statements.key_values(query, self._keys, self._name)
        return search.stored_row(self._relation, [*map(ident, self._keys)], [*map(bound.add, key)])

    def _typed_row(self, query: Query, bound: _Bound) -> str:
        """Like `_row`, but always of the table's row type, in which an absent column is NULL."""
        if not isinstance(query, Mapping):
            return self._row(query, bound)
        for name in query:
            if name not in self._casts:
                raise SolidError(f'{self._name} has no column "{name}"', sqlstate=errors.UNDEFINED_COLUMN)
        values = bound.add(to_json(self._values(query)), "jsonb")
        return f"(SELECT jsonb_populate_record(NULL::{self._relation}, {values}) AS solid_row OFFSET 0)"

    def _check_stored(self, query: Query) -> None:
        bound = _Bound()
        if not self._session.run(f"SELECT FROM {self._row(query, bound)} asked", bound.values):
            raise statements.no_such_row(self._name, statements.key_values(query, self._keys, self._name))

    def _filter(self, where: str, params: Sequence[Any]) -> tuple[str, list[str | None]]:
        with user_faults():
            return filters.bind(self._session.connection, self._relation, where, params) if params else (where, [])


def _point(longitude: float | None, latitude: float | None) -> str | None:
    x, y = np.array([longitude, latitude], float).tolist()
    return None if np.isnan(x + y) else f"({x},{y})"


def _as_array(value: Any) -> Any:
    return value.to_numpy().astype(np.float32) if isinstance(value, Vector | HalfVector) else value
