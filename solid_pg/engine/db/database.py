"""What the engine needs of a database, in the server or from a client."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from solid_pg.engine.db.progress import Progress
from solid_pg.engine.db.quoting import literal
from solid_pg.errors import UNSUPPORTED, SolidError

Row = dict[str, Any]
Parameter = str | bytes | list[str | None] | None
T = TypeVar("T")

SAFE_PATH = "pg_catalog, pg_temp"
EXACT_TEXT = {"extra_float_digits": "1", "DateStyle": "ISO, YMD", "IntervalStyle": "postgres"}
"""Settings under which a value's text reads back as the same value."""


class Database(Protocol):
    """One transaction, whose `search_path` is SAFE_PATH."""

    caller_path: str

    def rows(self, sql: str, *parameters: Parameter) -> list[Row]:
        """Run one statement. $1, $2... are text, bytea or text[]."""

    def notice(self, message: str) -> None: ...

    def tick(self, step: str) -> None:
        """Let a pending cancel through, and now and then tell the user of the step."""


class Backend(Database, Protocol):
    """A database that parts are stored in: by the extension, or by a client in the schema of their table."""

    in_extension: bool
    schema: str
    """Where generated objects go, except the extension's overloads."""
    parts: str
    """The catalog's table."""
    progress: Progress

    def prepared(self, sql: str, *parameters: Parameter) -> list[Row]:
        """As `rows`, keeping the plan for the next call."""

    def batches(self, sql: str, size: int, *parameters: Parameter) -> Iterator[list[Row]]: ...

    def elevated(self, work: Callable[[], T], *, read_only: bool = False) -> T:
        """Run `work` as the extension's owner.

        The caller has checked the user's rights. `work` must not plan a query on a user's table or view: planning
        alone runs functions that the table's owner chose.
        """

    def attempt(self, *sqlstates: str) -> AbstractContextManager[None]:
        """A subtransaction that is rolled back quietly on one of these errors."""


def value(db: Database, sql: str, *parameters: Parameter) -> Any:
    """The first column of the first row, or None."""
    rows = db.rows(sql, *parameters)
    return next(iter(rows[0].values())) if rows else None


@lru_cache(maxsize=64)
def _set_local(*settings: tuple[str, str]) -> str:
    """A statement that changes settings until the transaction ends, and returns their former values."""
    return "SELECT " + ", ".join(
        f'pg_catalog.current_setting({literal(name)}) AS "{name}", '
        f"pg_catalog.set_config({literal(name)}, {literal(setting)}, true) AS _{position}"
        for position, (name, setting) in enumerate(settings)
    )


@contextmanager
def changed(run: Callable[[str], list[Row]], settings: dict[str, str]) -> Iterator[None]:
    """Change settings for a while. After an error it is the rollback that restores them."""
    [former] = run(_set_local(*settings.items()))
    yield
    run(_set_local(*((name, former[name]) for name in settings)))


def caller_path(db: Database) -> AbstractContextManager[None]:
    """Use the caller's `search_path`, which their names, views and policies may rely on.

    Our own SQL in this block qualifies every function, operator and type.
    """
    return changed(db.rows, {"search_path": db.caller_path})


def require_read_committed(db: Database, work: str) -> None:
    """At a stricter level, `work` would miss the rows that others write meanwhile."""
    if value(db, "SHOW transaction_isolation") not in ("read committed", "read uncommitted"):
        raise SolidError(f"{work} cannot see other writers at this isolation level", "Use READ COMMITTED.", UNSUPPORTED)
