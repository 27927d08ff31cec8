"""A condition as the `filter` and `params` of a search."""

from copy import copy
from typing import Any

from sqlalchemy import (
    ARRAY,
    CHAR,
    JSON,
    NCHAR,
    BindParameter,
    Boolean,
    Integer,
    String,
    Text,
    TupleType,
    TypeDecorator,
    Uuid,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import BIT, JSONPATH
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType

from solid_pg.client import filters, statements
from solid_pg.engine.db.quoting import body
from solid_pg.errors import UNSUPPORTED, SolidError

# The text of these is the same under any settings.
_PLAIN_TEXT = (Integer, String, Boolean, Uuid)


class Filter(FunctionElement[Any]):
    """The two arguments, given a sub-query for the matching keys and the key's columns."""

    inherit_cache = True


class Condition(FunctionElement[Any]):
    """Marks the whole WHERE clause of a Filter's sub-query."""

    inherit_cache = True


@compiles(Condition)
def _condition(element: Condition, compiler: Any, **kw: Any) -> str:
    compiler.solid_condition = f"({compiler.process(element.clauses, **kw)})"
    return str(compiler.solid_condition)


@compiles(Filter)
def _filter(element: Filter, compiler: SQLCompiler, **kw: Any) -> str:
    """The values stay parameters of the outer statement, and the server turns them to text and back."""
    parts: list[Any] = list(element.clauses)
    matching, *keys = parts
    binds: list[tuple[BindParameter[Any], str]] = []

    def parameter(bind: BindParameter[Any]) -> str:
        binds.append((bind, _type_name(bind.type, compiler)))
        return f"(${len(binds)}::{binds[-1][1]})"

    class Numbering(type(compiler)):  # type: ignore[misc]
        solid_condition: str | None = None

        def visit_bindparam(self, bind: BindParameter[Any], **_: Any) -> str:
            return parameter(bind)

        def visit_binary(self, binary: Any, **options: Any) -> Any:
            if not getattr(binary.right, "expanding", False):
                return super().visit_binary(binary, **options)
            comparison = "= ANY" if binary.operator is operators.in_op else "<> ALL"
            return f"({self.process(binary.left, **options)} {comparison} {parameter(_as_array(binary.right))})"

    select = Numbering(compiler.dialect, matching.element, schema_translate_map=compiler.schema_translate_map)
    table, condition = keys[0].table, select.solid_condition
    # A condition on the table's own row goes as it is, which spares the search a self-join.
    if condition is None or list(matching.element.get_final_froms()) != [table]:
        quoted = [compiler.preparer.quote(key.name) for key in keys]
        condition = filters.as_condition(select.string, compiler.preparer.format_table(table), quoted)
    values = [f"({compiler.process(bind, **kw)})::{name}" for bind, name in binds]
    if all(isinstance(getattr(bind.type, "item_type", bind.type), _PLAIN_TEXT) for bind, _ in binds):
        params = _texts(values)
    else:
        # The planner would turn a constant to text before the settings change. It leaves a sub-select alone.
        params = f"({statements.with_exact_text(_texts([f'(SELECT {value})' for value in values]))})"
    return f"filter => {body(condition)}, params => {params}"


def _texts(values: list[str]) -> str:
    return f"ARRAY[{', '.join(f'{value}::text' for value in values)}]::text[]"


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


def _type_name(declared: Any, compiler: SQLCompiler) -> str:
    """A parameter's type without a length or a scale, with which a cast would cut or round the value."""
    if isinstance(declared, NullType):
        return "text"
    if isinstance(declared, JSON.JSONPathType) and not isinstance(declared, JSONPATH):
        return "text[]"
    if isinstance(declared, CHAR | NCHAR):
        return "bpchar"
    kind = declared.dialect_impl(compiler.dialect)
    if isinstance(kind, TypeDecorator):
        return _type_name(kind.impl, compiler)
    if isinstance(kind, ARRAY):
        return f"{_type_name(kind.item_type, compiler)}[]"
    if isinstance(kind, BIT):
        return "varbit"
    kind = copy(kind)
    for limit in ("length", "precision", "scale", "fields", "dim", "collation"):
        if hasattr(kind, limit):
            setattr(kind, limit, None)
    return compiler.dialect.type_compiler_instance.process(kind, identifier_preparer=compiler.preparer)
