"""The database protocol over PL/Python's `plpy`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from solid_pg.engine.db.database import Parameter, Row, T
from solid_pg.engine.db.progress import Progress
from solid_pg.errors import NOT_ALLOWED, SolidError

_TYPES: dict[type, str] = {bytes: "pg_catalog.bytea", list: "pg_catalog.text[]"}

# Work waiting for solid._elevated(). Only Python can put it here, so calling that function directly gains nothing.
_pending: list[Callable[[], None]] = []


def run_pending() -> None:
    if not _pending:
        raise SolidError("this function is internal to solid_pg", sqlstate=NOT_ALLOWED)
    _pending.pop()()


@lru_cache(maxsize=128)
def _plan(plpy: Any, sql: str, types: tuple[str, ...]) -> Any:
    return plpy.prepare(sql, types)


def _types(parameters: tuple[Parameter, ...]) -> tuple[str, ...]:
    return tuple(_TYPES.get(type(parameter), "pg_catalog.text") for parameter in parameters)


class PlpyDatabase:
    in_extension = True
    schema = "solid"
    parts = "solid._parts"

    def __init__(self, plpy: Any, caller_path: str = "") -> None:
        self._plpy = plpy
        self.progress = Progress(self.notice)
        self.caller_path = caller_path

    def rows(self, sql: str, *parameters: Parameter) -> list[Row]:
        if parameters:
            return list(self._plpy.prepare(sql, _types(parameters)).execute(parameters))
        return list(self._plpy.execute(sql))

    def prepared(self, sql: str, *parameters: Parameter) -> list[Row]:
        return list(_plan(self._plpy, sql, _types(parameters)).execute(parameters))

    def batches(self, sql: str, size: int, *parameters: Parameter) -> Iterator[list[Row]]:
        cursor = self._plpy.prepare(sql, _types(parameters)).cursor(parameters)
        while batch := list(cursor.fetch(size)):
            yield batch
        cursor.close()

    def notice(self, message: str) -> None:
        self._plpy.notice(message)

    def tick(self, step: str) -> None:
        # PL/Python sees a cancel only when it runs a query.
        self.prepared("SELECT 1")
        self.progress.report(step)

    def elevated(self, work: Callable[[], T], *, read_only: bool = False) -> T:
        function = "_elevated_read" if read_only else "_elevated"
        results: list[T] = []
        failures: list[Exception] = []

        def run() -> None:
            try:
                results.append(work())
            except Exception as failure:  # Raised again below, with its class, outside the nested call.
                failures.append(failure)

        plan = _plan(self._plpy, f"SELECT solid.{function}()", ())
        _pending.append(run)
        try:
            plan.execute()
        finally:
            _pending.clear()
        if failures:
            raise failures.pop()
        return results.pop()

    @contextmanager
    def attempt(self, *sqlstates: str) -> Iterator[None]:
        try:
            with self._plpy.subtransaction():
                yield
        except self._plpy.SPIError as error:
            if error.sqlstate not in sqlstates:
                raise
