"""Running statements, procedures and the engine on the caller's connection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from pgvector.psycopg.halfvec import HalfVectorBinaryLoader
from pgvector.psycopg.vector import VectorBinaryLoader
from psycopg.pq import Format
from psycopg.rows import tuple_row

from solid_pg import errors
from solid_pg.client import statements
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.errors import SolidError

_USER_FAULTS = ("22", "42", errors.NOT_READY, errors.OVER_LIMIT, errors.UNSUPPORTED, "3F000")
_LOADERS: dict[str, Any] = {"vector": VectorBinaryLoader, "halfvec": HalfVectorBinaryLoader}
_VECTOR_TYPES = """SELECT t.oid, typname::text FROM pg_extension e JOIN pg_type t ON t.typnamespace = e.extnamespace
                   WHERE extname = 'vector' AND typname IN ('vector', 'halfvec')"""


class Session:
    """Results come in binary, since the text of a float, a time or an interval depends on the connection's settings."""

    def __init__(self, connection: psycopg.Connection[Any], progress: Callable[[str], None]) -> None:
        self.connection = connection
        self._progress = progress
        self._vector_types: dict[int, str] = {}
        self._vector_types = dict(self.run(_VECTOR_TYPES))

    def run(self, text: str, values: Sequence[Any] = (), prepare: bool | None = None) -> list[tuple[Any, ...]]:
        with user_faults(), psycopg.RawCursor(self.connection, row_factory=tuple_row) as cursor:
            for oid, name in self._vector_types.items():
                cursor.adapters.register_loader(oid, _LOADERS[name])
            cursor.execute(text, values, prepare=prepare, binary=True)
            return cursor.fetchall() if cursor.description is not None else []

    def output_casts(self, table: str) -> dict[str, str]:
        """Each column, with "::text" if psycopg cannot read its type in binary, as for an enum, and otherwise ""."""
        with user_faults():
            columns = self.connection.execute(f"SELECT (NULL::{table}).*", prepare=False).description or []
        loader = self.connection.adapters.get_loader
        return {
            column.name: "" if oid in self._vector_types or loader(oid, Format.BINARY) else "::text"
            for column in columns
            for oid in [column.type_code]
        }

    def call(self, schema: str, procedure: str, table: str, options: Mapping[str, Any]) -> None:
        def relay(notice: psycopg.errors.Diagnostic) -> None:
            self._progress(notice.message_primary or "")

        self.connection.add_notice_handler(relay)
        try:
            self.run(statements.call(procedure, table, options, schema), prepare=False)
        finally:
            self.connection.remove_notice_handler(relay)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Without autocommit it is a savepoint in the caller's transaction, which this opens."""
        self.run("SELECT")
        with self.connection.transaction():
            yield

    @contextmanager
    def engine(self) -> Iterator[PsycopgDatabase]:
        """The database for an engine that runs here. As in `transaction`, it never commits the caller's work."""
        self.run("SELECT")
        with user_faults():
            yield PsycopgDatabase(self.connection, notice=self._progress)


@contextmanager
def user_faults() -> Iterator[None]:
    """Raise the server's complaints about the input as SolidError. Lost connections and conflicts stay psycopg's."""
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate is None or not error.sqlstate.startswith(_USER_FAULTS):
            raise
        raise SolidError(error.diag.message_primary or str(error), error.diag.message_hint, error.sqlstate) from error
