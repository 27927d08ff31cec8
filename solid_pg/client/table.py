"""Fit, train, index and search a table through a psycopg connection."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Unpack

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import tuple_row

from solid_pg import errors
from solid_pg.client import filters, statements
from solid_pg.client.statements import FitOptions, IndexOptions, TrainOptions, Weights
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.operations import standalone
from solid_pg.errors import SolidError

Query = Any
"""A primary key, a tuple for a composite one, or a mapping of values by column in which None and NaN are missing."""

_USER_FAULTS = ("22", "42", errors.NOT_READY, errors.OVER_LIMIT, errors.UNSUPPORTED, "3F000")

_DESCRIBE = """
SELECT n.nspname, c.relname,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
       ARRAY(SELECT a.attname::text
             FROM pg_constraint p, unnest(p.conkey) WITH ORDINALITY k(attnum, n), pg_attribute a
             WHERE p.conrelid = c.oid AND p.contype = 'p' AND (a.attrelid, a.attnum) = (c.oid, k.attnum)
             ORDER BY k.n),
       (SELECT nspname FROM pg_extension e JOIN pg_namespace s ON s.oid = e.extnamespace WHERE extname = 'solid_pg'),
       (SELECT t.oid FROM pg_extension e JOIN pg_type t ON t.typnamespace = e.extnamespace
        WHERE extname = 'vector' AND typname = 'vector')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = $1::text::regclass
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


class _VectorLoader(Loader):
    def load(self, data: Buffer) -> NDArray[np.float32]:
        return np.array(json.loads(bytes(data)), dtype=np.float32)


class _Bound:
    """A statement's parameters, numbered as they are added."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def add(self, value: Any, type_name: str | None = None) -> str:
        self.values.append(value)
        return f"${len(self.values)}" + (f"::{type_name}" if type_name else "")

    def weights(self, weights: Weights | None) -> str:
        return "" if weights is None else f", weights => {self.add(statements.to_json(weights), 'jsonb')}"


class Table:
    """A table on a connection, named as in SQL: `items`, `shop.items` or `"Items"`.

    Transactions are the caller's. `progress` receives the notices of fitting, training and indexing.
    """

    def __init__(
        self, connection: psycopg.Connection[Any], name: str, *, progress: Callable[[str], None] | None = None
    ) -> None:
        self._connection = connection
        self._progress = progress or (lambda message: None)
        self._vector_oid: int | None = None
        [(schema, table, columns, keys, extension_schema, self._vector_oid)] = self._run(_DESCRIBE, [name])
        self._columns: list[str] = columns
        self._name = name
        self._relation = ident(schema, table)
        self._keys: list[str] = keys
        self._function_schema: str = extension_schema or schema
        self.has_extension = extension_schema is not None

    def fit(self, **options: Unpack[FitOptions]) -> None:
        """Run solid_fit. In a database without the extension, fit here and install the same solid_dist."""
        if self.has_extension:
            self._call("solid_fit", options)
        else:
            with self._engine_database() as database:
                standalone.fit(database, self._relation, **options)

    def train(self, name: str | None = None, **options: Unpack[TrainOptions]) -> None:
        self._call("solid_train_aann", {"name": name, **options})

    def create_index(self, **options: Unpack[IndexOptions]) -> None:
        self._call("solid_create_index", options)

    def drop_index(self) -> None:
        self._call("solid_drop_index", {})

    def drop_network(self, name: str | None = None) -> None:
        self._call("solid_drop_aann", {"name": name})

    def drop(self) -> None:
        """Remove the model, the networks and the index. The table stays."""
        if self.has_extension:
            self._call("solid_drop", {})
        else:
            with self._engine_database() as database:
                standalone.drop(database, self._relation)

    def scan(
        self,
        query: Query,
        k: int = 10,
        *,
        where: str | None = None,
        params: Sequence[Any] = (),
        weights: Weights | None = None,
    ) -> list[Neighbour]:
        """The k nearest rows by solid_dist. Reads the whole table, and needs neither an index nor the extension."""
        bound = _Bound()
        condition = "true"
        if where is not None:
            condition, texts = self._filter(where, params)
            bound.values += texts
        distance = f"{self._function('solid_dist')}({self._relation}.*, asked.solid_row{bound.weights(weights)})"
        text = (
            f"SELECT {self._key_list(self._relation)}, {distance}"
            f" FROM {self._relation}, {self._row(query, bound)} asked"
            f" WHERE ({condition}\n) ORDER BY {len(self._keys) + 1} LIMIT {bound.add(k, 'bigint')}"
        )
        # A generic plan would parse a jsonb query again for every row.
        return self._neighbours(self._run(text, bound.values, prepare=False), query)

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
    ) -> list[Neighbour]:
        """The k nearest rows through the index. `where` is trusted SQL, with a %s for each of `params`."""
        return self._search("solid_knn", query, (k, "int"), where, params, weights, exact, candidates)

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
    ) -> list[Neighbour]:
        """The rows within `radius` through the index, nearest first."""
        return self._search("solid_range", query, (radius, "float8"), where, params, weights, exact, candidates)

    def explain(self, key: Any, query: Query, *, weights: Weights | None = None) -> list[Term]:
        """The terms of the distance from the stored row `key` to the query."""
        bound = _Bound()
        rows = f"{self._typed_row(key, bound)} stored, {self._row(query, bound)} asked"
        terms = f"{self._function('solid_explain')}(stored.solid_row, asked.solid_row{bound.weights(weights)})"
        found = self._run(f"SELECT e.* FROM {rows}, {terms} e", bound.values)
        if not found:
            self._check_stored(key)
            self._check_stored(query)
        return [Term(*row) for row in found]

    def embed(self, query: Query, name: str = "default") -> NDArray[np.float32]:
        """The row's coordinates in a trained network."""
        return np.asarray(self._apply("solid_embed", query, name)[0], dtype=np.float32)

    def impute(self, query: Query, name: str = "default") -> dict[str, Any]:
        """The row by column, with its missing attributes filled in by a trained network. Vectors are arrays."""
        return dict(zip(self._columns, self._apply("solid_impute", query, name), strict=True))

    def _apply(self, function: str, query: Query, name: str) -> tuple[Any, ...]:
        self._need_extension(function)
        bound = _Bound()
        result = f"{self._function(function)}(asked.solid_row, {bound.add(name, 'text')})"
        rows = self._run(f"SELECT r.* FROM {self._typed_row(query, bound)} asked, {result} r", bound.values)
        if not rows:
            self._check_stored(query)
        return rows[0]

    def _search(
        self,
        function: str,
        query: Query,
        size: tuple[float, str],
        where: str | None,
        params: Sequence[Any],
        weights: Weights | None,
        exact: bool,
        candidates: int | None,
    ) -> list[Neighbour]:
        self._need_extension(function)
        bound = _Bound()
        arguments = f"NULL::{self._relation}, " * isinstance(query, Mapping) + f"asked.solid_row, {bound.add(*size)}"
        if where is not None:
            condition, texts = self._filter(where, params)
            arguments += f", filter => {bound.add(condition, 'text')}, params => {bound.add(texts, 'text[]')}"
        arguments += bound.weights(weights)
        if exact:
            arguments += ", exact => true"
        if candidates is not None:
            arguments += f", candidates => {bound.add(candidates, 'int')}"
        text = f"SELECT n.* FROM {self._row(query, bound)} asked, {self._function(function)}({arguments}) n"
        return self._neighbours(self._run(text, bound.values), query)

    def _neighbours(self, rows: list[tuple[Any, ...]], query: Query) -> list[Neighbour]:
        if not rows:
            self._check_stored(query)
        return [Neighbour(row[0] if len(row) == 2 else row[:-1], row[-1]) for row in rows]

    def _row(self, query: Query, bound: _Bound) -> str:
        """A sub-query whose one column, solid_row, is the stored row or the query's jsonb."""
        if isinstance(query, Mapping):
            return f"(SELECT {bound.add(statements.to_json(query), 'jsonb')} AS solid_row)"
        key = ", ".join(bound.add(value) for value in statements.key_values(query, self._keys, self._name))
        table = self._relation
        return f"(SELECT q.*::{table} AS solid_row FROM {table} q WHERE ({self._key_list('q')}) = ({key}))"

    def _typed_row(self, query: Query, bound: _Bound) -> str:
        """Like `_row`, but always of the table's row type."""
        if not isinstance(query, Mapping):
            return self._row(query, bound)
        for name in query:
            if name not in self._columns:
                raise SolidError(f'{self._name} has no column "{name}"', sqlstate=errors.UNDEFINED_COLUMN)
        record = f"jsonb_populate_record(NULL::{self._relation}, {bound.add(statements.to_json(query), 'jsonb')})"
        return f"(SELECT {record} AS solid_row OFFSET 0)"

    def _check_stored(self, query: Query) -> None:
        bound = _Bound()
        if not self._run(f"SELECT FROM {self._row(query, bound)} asked", bound.values):
            raise statements.no_such_row(self._name, statements.key_values(query, self._keys, self._name))

    def _key_list(self, alias: str) -> str:
        statements.need_key(self._keys, self._name)
        return ", ".join(f"{alias}.{ident(key)}" for key in self._keys)

    def _filter(self, where: str, params: Sequence[Any]) -> tuple[str, list[str | None]]:
        with _user_faults():
            return filters.bind(self._connection, self._relation, where, params) if params else (where, [])

    def _function(self, name: str) -> str:
        return ident(self._function_schema, name)

    def _need_extension(self, function: str) -> None:
        if not self.has_extension:
            raise SolidError(
                f"{function} needs the solid_pg extension, which this database does not have",
                "Run CREATE EXTENSION solid_pg CASCADE. Without it, fit and scan still work.",
                errors.NOT_READY,
            )

    def _call(self, procedure: str, options: Mapping[str, Any]) -> None:
        self._need_extension(procedure)

        def relay(notice: psycopg.errors.Diagnostic) -> None:
            self._progress(notice.message_primary or "")

        self._connection.add_notice_handler(relay)
        try:
            self._run(statements.call(procedure, self._relation, options, self._function_schema), prepare=False)
        finally:
            self._connection.remove_notice_handler(relay)

    @contextmanager
    def _engine_database(self) -> Iterator[PsycopgDatabase]:
        # Without autocommit this opens the caller's transaction, so the engine's own is a savepoint in it.
        self._run("SELECT")
        with _user_faults():
            yield PsycopgDatabase(self._connection, notice=self._progress)

    def _run(self, text: str, values: Sequence[Any] = (), prepare: bool | None = None) -> list[tuple[Any, ...]]:
        with _user_faults(), psycopg.RawCursor(self._connection, row_factory=tuple_row) as cursor:
            if self._vector_oid:
                cursor.adapters.register_loader(self._vector_oid, _VectorLoader)
            cursor.execute(text, values, prepare=prepare)
            return cursor.fetchall() if cursor.description is not None else []


@contextmanager
def _user_faults() -> Iterator[None]:
    """Raise the server's complaints about the input as SolidError. Lost connections and conflicts stay psycopg's."""
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate is None or not error.sqlstate.startswith(_USER_FAULTS):
            raise
        raise SolidError(error.diag.message_primary or str(error), error.diag.message_hint, error.sqlstate) from error
