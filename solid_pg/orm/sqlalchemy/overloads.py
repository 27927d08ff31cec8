"""Names a table's solid_dist, solid_knn or solid_range, wherever it is.

Without the extension they are in the table's schema, which may be off the search path. Only the database knows which
case holds, so a statement on a table with a schema asks it when first run. SQLAlchemy then caches the compiled SQL.
"""

import weakref
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Connection, Engine, event, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from solid_pg.client import statements

_compiling_for: ContextVar["weakref.ref[Connection] | None"] = ContextVar("solid_pg_connection", default=None)


class Overload(FunctionElement[Any]):
    """A function's name, given a column of the table or of its alias, and the function's schema if that is known."""

    inherit_cache = True

    def __init__(self, name: str, anchor: Any, schema: str | None = None) -> None:
        super().__init__(literal_column(statements.qualified(schema, name)), *([] if schema else [anchor]))

    @property
    def called_on(self) -> Any:
        parts: list[Any] = list(self.clauses)
        return getattr(parts[1].table, "element", parts[1].table)


@event.listens_for(Engine, "before_execute")
def _about_to_compile(connection: Connection, *_: Any) -> None:
    _compiling_for.set(weakref.ref(connection))


@event.listens_for(Engine, "before_cursor_execute")
def _compiled(*_: Any) -> None:
    _compiling_for.set(None)


@compiles(Overload)
def _overload(element: Overload, compiler: SQLCompiler, **kw: Any) -> str:
    name, *anchor = element.clauses
    function, reference = compiler.process(name, **kw), _compiling_for.get()
    schema = anchor and compiler.preparer.schema_for_object(element.called_on)
    connection = reference and reference()
    if not schema or not connection or connection.closed or connection.dialect is not compiler.dialect:
        return function
    extension = connection.exec_driver_sql(statements.EXTENSION_SCHEMA).scalar()
    _compiling_for.set(reference)
    return f"{compiler.preparer.quote_schema(extension or schema)}.{function}"
