"""The pieces of SQL that SQLAlchemy has no words for, written with its compiler extension.

Each keeps all its state in its arguments, so statements are cached and values stay bound.
"""

from typing import Any

from sqlalchemy import ColumnElement, Double, Table, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from solid_pg.client import search
from solid_pg.errors import UNSUPPORTED, SolidError


class WholeRow(FunctionElement[Any]):
    """The row that a column belongs to. `items.*`, since `items` alone could be a column."""

    inherit_cache = True


class StoredRow(FunctionElement[Any]):
    """A sub-query for one row, given its key's columns and then their values. In FROM, it keeps solid_dist inlined."""

    inherit_cache = True


class Distance(FunctionElement[float]):
    """A call of solid_dist, given its Overload, a WholeRow, the query and any weights."""

    inherit_cache = True
    type = Double()


class Found(FunctionElement[Any]):
    """A search's keys and distances, given its Overload, a StoredRow unless the query is JSON, and its arguments."""

    inherit_cache = True


class Named(FunctionElement[Any]):
    """An argument passed by name."""

    inherit_cache = True

    def __init__(self, name: str, value: ColumnElement[Any]) -> None:
        super().__init__(literal_column(name), value)


def _parts(element: FunctionElement[Any]) -> list[Any]:
    return list(element.clauses)


@compiles(WholeRow)
def _whole_row(element: WholeRow, compiler: SQLCompiler, **kw: Any) -> str:
    [anchor] = _parts(element)
    if not isinstance(getattr(anchor.table, "element", anchor.table), Table):
        raise SolidError(
            "the rows of a sub-query are not rows of the table",
            "Alias the table itself; for joined inheritance, use aliased(..., flat=True).",
            UNSUPPORTED,
        )
    return compiler.process(anchor, **kw).removesuffix(compiler.preparer.quote(anchor.name)) + "*"


@compiles(StoredRow)
def _stored_row(element: StoredRow, compiler: SQLCompiler, **kw: Any) -> str:
    parts = _parts(element)
    columns, values = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    table = compiler.preparer.format_table(columns[0].table)
    keys = [compiler.preparer.quote(each.name) for each in columns]
    return search.stored_row(table, keys, [compiler.process(value, **kw) for value in values])


@compiles(Distance)
def _distance(element: Distance, compiler: SQLCompiler, **kw: Any) -> str:
    """SQLAlchemy joins no table for ORDER BY or ON alone. There a sub-query reads the stored row, once."""
    function, row, query, *weights = _parts(element)
    whole_row, name = compiler.process(row, **kw), compiler.process(function, **kw)
    alias = getattr(query, "table", None)
    stored = getattr(alias, "element", None)
    if not isinstance(stored, StoredRow) or (compiler.stack and alias in compiler.stack[-1]["asfrom_froms"]):
        return f"{name}({whole_row}, {', '.join(compiler.process(part, **kw) for part in (query, *weights))})"
    table = compiler.preparer.format_table(_parts(stored)[0].table)
    arguments = [f"ROW({whole_row})::{table}", "solid_row.*", *(compiler.process(part, **kw) for part in weights)]
    # The cast fails, with these words, where an order by NULLs would return arbitrary rows.
    found = f"COALESCE({compiler.process(stored, **kw)}, (SELECT 'no row has the key of the query')::{table})"
    return f"(SELECT {name}({', '.join(arguments)}) FROM {found} AS solid_row)"


@compiles(Found)
def _found(element: Found, compiler: SQLCompiler, **kw: Any) -> str:
    overload, first, *_ = _parts(element)
    function, *arguments = (compiler.process(part, **kw) for part in _parts(element))
    stored = arguments.pop(0) if isinstance(first, StoredRow) else None
    return f"({search.select(function, compiler.preparer.format_table(overload.called_on), stored, arguments)})"


@compiles(Named)
def _named(element: Named, compiler: SQLCompiler, **kw: Any) -> str:
    return " => ".join(compiler.process(part, **kw) for part in _parts(element))
