"""The pieces of SQL that SQLAlchemy has no words for, written with its compiler extension.

Each keeps all its state in its arguments, so statements are cached and values stay bound.
"""

import re
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BindParameter,
    ColumnElement,
    Double,
    Table,
    Text,
    TupleType,
    literal_column,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import JSONPATH
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType

from solid_pg.client import filters
from solid_pg.engine.db.quoting import body
from solid_pg.errors import UNSUPPORTED, SolidError


class WholeRow(FunctionElement[Any]):
    """The row that a column belongs to. `items.*`, since `items` alone could be a column."""

    inherit_cache = True


class NullRow(FunctionElement[Any]):
    """NULL, of the row type of a column's table."""

    inherit_cache = True


class StoredRow(FunctionElement[Any]):
    """A sub-query for one row, given its key's columns and then their values. In FROM, it keeps solid_dist inlined."""

    inherit_cache = True


class Distance(FunctionElement[float]):
    """A call of solid_dist, given its name, a WholeRow, the query and any weights."""

    inherit_cache = True
    type = Double()


class Search(FunctionElement[Any]):
    """A sub-query that passes a StoredRow, as `Search.ROW`, to a set-returning function."""

    inherit_cache = True
    ROW: ColumnElement[Any] = literal_column("asked.solid_row")


class Named(FunctionElement[Any]):
    """An argument passed by name."""

    inherit_cache = True

    def __init__(self, name: str, value: ColumnElement[Any]) -> None:
        super().__init__(literal_column(name), value)


class Filter(FunctionElement[Any]):
    """The `filter` and `params` of a search, given a sub-query for the matching keys and the key's columns."""

    inherit_cache = True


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
    return re.sub(r'("([^"]|"")+"|[^."]+)$', "*", compiler.process(anchor, **kw), count=1)


@compiles(NullRow)
def _null_row(element: NullRow, compiler: SQLCompiler, **kw: Any) -> str:
    return f"NULL::{compiler.preparer.format_table(_parts(element)[0].table)}"


@compiles(StoredRow)
def _stored_row(element: StoredRow, compiler: SQLCompiler, **kw: Any) -> str:
    parts = _parts(element)
    columns, values = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    table = compiler.preparer.format_table(columns[0].table)
    key = ", ".join(f"stored.{compiler.preparer.quote(each.name)}" for each in columns)
    wanted = ", ".join(compiler.process(value, **kw) for value in values)
    return f"(SELECT stored.*::{table} AS solid_row FROM {table} AS stored WHERE ({key}) = ({wanted}))"


@compiles(Distance)
def _distance(element: Distance, compiler: SQLCompiler, **kw: Any) -> str:
    """SQLAlchemy joins no table for ORDER BY or ON alone. There a sub-query reads the stored row, once."""
    function, row, query, *weights = _parts(element)
    name, whole_row = compiler.process(function, **kw), compiler.process(row, **kw)
    alias = getattr(query, "table", None)
    stored = getattr(alias, "element", None)
    if not isinstance(stored, StoredRow) or (compiler.stack and alias in compiler.stack[-1]["asfrom_froms"]):
        return f"{name}({whole_row}, {', '.join(compiler.process(part, **kw) for part in (query, *weights))})"
    table = compiler.preparer.format_table(_parts(stored)[0].table)
    arguments = [f"ROW({whole_row})::{table}", "solid_row.*", *(compiler.process(part, **kw) for part in weights)]
    # The cast fails, with these words, where an order by NULLs would return arbitrary rows.
    found = f"COALESCE({compiler.process(stored, **kw)}, (SELECT 'no row has the key of the query')::{table})"
    return f"(SELECT {name}({', '.join(arguments)}) FROM {found} AS solid_row)"


@compiles(Search)
def _search(element: Search, compiler: SQLCompiler, **kw: Any) -> str:
    row, function = (compiler.process(part, **kw) for part in _parts(element))
    return f"(SELECT found.* FROM {row} AS asked, {function} AS found)"


@compiles(Named)
def _named(element: Named, compiler: SQLCompiler, **kw: Any) -> str:
    return " => ".join(compiler.process(part, **kw) for part in _parts(element))


@compiles(Filter)
def _filter(element: Filter, compiler: SQLCompiler, **kw: Any) -> str:
    """The values stay parameters of the outer statement, and the server turns them to text and back."""
    matching, *keys = _parts(element)
    texts: list[str] = []

    def parameter(bind: BindParameter[Any]) -> str:
        name = _type_name(bind, compiler)
        texts.append(f"({compiler.process(bind, **kw)})::{name}::text")
        return f"(${len(texts)}::{name})"

    class Numbering(type(compiler)):  # type: ignore[misc]
        def visit_bindparam(self, bind: BindParameter[Any], **_: Any) -> str:
            return parameter(bind)

        def visit_binary(self, binary: Any, **options: Any) -> Any:
            if not getattr(binary.right, "expanding", False):
                return super().visit_binary(binary, **options)
            comparison = "= ANY" if binary.operator is operators.in_op else "<> ALL"
            return f"({self.process(binary.left, **options)} {comparison} {parameter(_as_array(binary.right))})"

    select = Numbering(compiler.dialect, matching.element, schema_translate_map=compiler.schema_translate_map).string
    table = compiler.preparer.format_table(keys[0].table)
    condition = filters.as_condition(select, table, [compiler.preparer.quote(key.name) for key in keys])
    return f"filter => {body(condition)}, params => ARRAY[{', '.join(texts)}]::text[]"


def _as_array(bind: BindParameter[Any]) -> BindParameter[Any]:
    """The list of an IN as one parameter, so that the filter's text does not depend on its length."""
    if isinstance(bind.type, TupleType):
        raise SolidError(
            "a search cannot be filtered by tuple_().in_() of a list", "Use or_() and and_().", UNSUPPORTED
        )
    element_type = Text() if isinstance(bind.type, NullType) else bind.type
    array: Any = type_coerce(bind, ARRAY(element_type, dimensions=1)).typed_expression
    array.expanding = False
    return array  # type: ignore[no-any-return]


def _type_name(bind: BindParameter[Any], compiler: SQLCompiler) -> str:
    """The parameter's type without a length or a scale, with which a cast would cut or round the value."""
    if isinstance(bind.type, NullType):
        return "text"
    if isinstance(bind.type, JSON.JSONPathType) and not isinstance(bind.type, JSONPATH):
        return "text[]"
    kind = bind.type.dialect_impl(compiler.dialect) if isinstance(bind.type, JSON.JSONElementType) else bind.type
    name = compiler.dialect.type_compiler_instance.process(kind, identifier_preparer=compiler.preparer)
    name = re.sub(r"\(\d+(, ?\d+)?\)| COLLATE .*", "", name)
    return re.sub(r"^BIT\b(?! VARYING)", "VARBIT", re.sub(r"^N?CHAR\b", "BPCHAR", name))
