"""The database protocol over a client connection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.rows import dict_row

from solid_pg.engine.db.database import SAFE_PATH, Parameter, Row, T, changed, value
from solid_pg.engine.db.progress import Progress


class PsycopgDatabase:
    in_extension = False

    def __init__(self, connection: psycopg.Connection[Any], notice: Callable[[str], object] = print) -> None:
        self._connection = connection
        self._notice = notice
        self.progress = Progress(notice)
        self.caller_path = self.schema = self.parts = ""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The transaction, under a safe `search_path`, that the engine expects."""
        with self._connection.transaction():
            # From a SQL_ASCII database, psycopg would return text as bytes.
            raw = self._connection.info.parameter_status("client_encoding") == "SQL_ASCII"
            if raw:
                self.rows("SET LOCAL client_encoding = 'UTF8'")
            self.caller_path = value(self, "SELECT pg_catalog.current_setting('search_path')")
            with changed(self.rows, {"search_path": SAFE_PATH}):
                yield
            if raw:
                self.rows("SET LOCAL client_encoding = 'SQL_ASCII'")

    def rows(self, sql: str, *parameters: Parameter) -> list[Row]:
        with psycopg.RawCursor(self._connection, row_factory=dict_row) as cursor:
            cursor.execute(sql.encode(self._connection.info.encoding), parameters or None, prepare=False)
            return cursor.fetchall() if cursor.description else []

    prepared = rows

    def batches(self, sql: str, size: int, *parameters: Parameter) -> Iterator[list[Row]]:
        self.rows(f"DECLARE solid_rows NO SCROLL CURSOR FOR {sql}", *parameters)
        while batch := self.rows(f"FETCH {size} FROM solid_rows"):
            yield batch
        self.rows("CLOSE solid_rows")

    def elevated(self, work: Callable[[], T], *, read_only: bool = False) -> T:
        """All that a client generates belongs to its own role."""
        return work()

    @contextmanager
    def attempt(self, *sqlstates: str) -> Iterator[None]:
        try:
            with self._connection.transaction():
                yield
        except psycopg.Error as error:
            if error.sqlstate not in sqlstates:
                raise

    def notice(self, message: str) -> None:
        self._notice(message)

    def tick(self, step: str) -> None:
        """A client is interrupted by its own signal handler."""
        self.progress.report(step)
