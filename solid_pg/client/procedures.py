"""What changes the database: the extension's procedures, or the same engine run here where there is no extension."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import psycopg

from solid_pg.client import filters, statements
from solid_pg.client.session import Session
from solid_pg.client.statements import DuplicatesOptions, FitOptions, IndexOptions, JoinOptions, TrainOptions
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.index import search_sql
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.join import jobs
from solid_pg.engine.operations import standalone
from solid_pg.errors import NOT_READY, SolidError

_DESCRIBE = f"""
SELECT n.nspname::text, c.relname::text,
       ARRAY(SELECT a.attname::text
             FROM pg_constraint p, unnest(p.conkey) WITH ORDINALITY k(attnum, n), pg_attribute a
             WHERE p.conrelid = c.oid AND p.contype = 'p' AND (a.attrelid, a.attnum) = (c.oid, k.attnum)
             ORDER BY k.n),
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND atttypid = 'point'::regtype),
       ({statements.EXTENSION_SCHEMA})
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = $1::text::regclass
"""
_OVERLOAD = """SELECT FROM pg_proc JOIN pg_class c ON (proargtypes[0], pronamespace) = (reltype, relnamespace)
               WHERE c.oid = $1::text::regclass AND proname = $2::name"""
_INDEX = "SELECT side_table::text, alone FROM solid.indexes WHERE relation = $1::text::regclass"


class Procedures:
    """The half of `Table` that fits, trains, indexes and writes new tables."""

    def __init__(
        self, connection: psycopg.Connection[Any], name: str, *, progress: Callable[[str], None] | None = None
    ) -> None:
        self._session = Session(connection, progress or (lambda message: None))
        [(schema, table, keys, points, extension_schema)] = self._session.run(_DESCRIBE, [name])
        self._name = name
        self._relation = ident(schema, table)
        self._keys: list[str] = keys
        self._points: list[str] = points
        self._casts = self._session.output_casts(self._relation)
        self._function_schema: str = extension_schema or schema
        self.has_extension = extension_schema is not None
        self._installed: set[str] = set()

    def fit(self, **options: Unpack[FitOptions]) -> None:
        """Run solid_fit, which also rebuilds the table's index if the model has changed."""
        self._call("solid_fit", options, standalone.fit)

    def create_index(self, **options: Unpack[IndexOptions]) -> None:
        self._call("solid_create_index", options, standalone.create_index)

    def fit_and_index(self, *, alone: Sequence[str] | None = None, **options: Unpack[FitOptions]) -> None:
        """Fit, and build or refresh the index. It does both or neither, and does not repeat the fit's own rebuild."""
        with self._session.transaction():
            former = self._index()
            self.fit(**options)
            present = self._index()
            if not present or present == former or present[1] != set(alone or ()):
                self.create_index(seed=options.get("seed"), alone=alone)
        if not self.has_extension:
            with self._session.engine() as database:
                standalone.tidy(database, self._relation)

    def train(self, name: str | None = None, **options: Unpack[TrainOptions]) -> None:
        self._call("solid_train_aann", {"name": name, **options})

    def drop_index(self) -> None:
        self._call("solid_drop_index", {}, standalone.drop_index)

    def drop_network(self, name: str | None = None) -> None:
        self._call("solid_drop_aann", {"name": name})

    def drop(self) -> None:
        """Remove the model, the networks and the index. The table stays."""
        self._call("solid_drop", {}, standalone.drop)

    def impute_table(
        self,
        target: str,
        name: str | None = None,
        *,
        draws: int | None = None,
        seed: int | None = None,
        everywhere: bool = False,
    ) -> None:
        """Write the new table `target` with the gaps filled; with `draws`, that many random copies of each row."""
        options = {"target": target, "name": name, "draws": draws, "seed": seed, "everywhere": everywhere or None}
        self._call("solid_impute_table", options)

    def join(
        self,
        target: str,
        *,
        where: str | None = None,
        params: Sequence[Any] = (),
        query_where: str | None = None,
        query_params: Sequence[Any] = (),
        **options: Unpack[JoinOptions],
    ) -> None:
        """Write the new table `target` with the neighbours of every query row, as solid_join does."""
        sides = {"filter": self._inline(where, params), "query_filter": self._inline(query_where, query_params)}
        self._job("solid_join", jobs.join, {"target": target, **sides, **options})

    def duplicates(
        self, target: str, *, where: str | None = None, params: Sequence[Any] = (), **options: Unpack[DuplicatesOptions]
    ) -> None:
        """Write the new table `target` with the groups of rows that describe one thing, as solid_duplicates does."""
        given = {"target": target, "filter": self._inline(where, params), **options}
        self._job("solid_duplicates", jobs.find_duplicates, given)

    def _inline(self, where: str | None, params: Sequence[Any]) -> str | None:
        return filters.inline(self._session.connection, where, params)

    def _job(self, procedure: str, job: Callable[..., None], options: Mapping[str, Any]) -> None:
        def here(database: Any, table: str, **given: Any) -> None:
            with standalone.opened(database, table) as relation:
                job(database, relation, **given)

        self._call(procedure, options, here)

    def _index(self) -> tuple[str, set[str]] | None:
        """What tells this build of the index from any other, and its `alone`."""
        if self.has_extension:
            found = self._session.run(_INDEX, [self._relation])
        else:
            with self._session.engine() as database, standalone.opened(database, self._relation) as relation:
                parts = catalog.read(database, relation.oid, IndexSettings, whole=False)
            found = [(part.prefix, [part.columns[position] for position in part.settings.alone]) for part in parts]
        return next(((build, set(alone)) for build, alone in found), None)

    def _call(self, procedure: str, options: Mapping[str, Any], here: Callable[..., None] | None = None) -> None:
        """`here` does the same work on the client."""
        if here and not self.has_extension:
            self._installed.clear()
            with self._session.engine() as database:
                here(database, self._relation, **statements.given(options))
        else:
            self._need_extension(procedure)
            self._session.call(self._function_schema, procedure, self._relation, options)

    def _function(self, name: str) -> str:
        """An overload's name. Only the extension has stand-ins that explain a missing one, so look for it otherwise."""
        if not self.has_extension and name not in self._installed:
            if not self._session.run(_OVERLOAD, [self._relation, name]):
                lack, option = ("index", " --index") if name in search_sql.PUBLIC else ("model", "")
                raise SolidError(f"{self._name} has no similarity {lack}", f"Run solid-pg fit{option}.", NOT_READY)
            self._installed.add(name)
        return ident(self._function_schema, name)

    def _need_extension(self, function: str) -> None:
        if not self.has_extension:
            raise SolidError(
                f"{function} needs the solid_pg extension, which this database does not have",
                "Run CREATE EXTENSION solid_pg CASCADE. Everything but the networks works without it.",
                NOT_READY,
            )
