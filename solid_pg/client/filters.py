"""Turns an application's condition into the `filter` and `params` of solid_knn."""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import sql
from psycopg.adapt import PyFormat, Transformer
from psycopg.rows import tuple_row

from solid_pg.errors import SolidError

# An application has a few dozen filters. The bound is for one that writes its values into their text.
_REMEMBERED = 512
_inferred: dict[tuple[str, ...], list[str]] = {}


def as_condition(select: str, table: str, keys: Sequence[str]) -> str:
    """A condition on `table` that holds for the rows whose `keys` (quoted columns) the query returns."""
    names = ", ".join(f"key{number}" for number in range(len(keys)))
    row = ", ".join(f"{table}.{key}" for key in keys)
    return f"({row}) IN (SELECT {names} FROM ({select}) AS matching({names}))"


def bind(
    connection: psycopg.Connection[Any], table: str, condition: str, params: Sequence[Any]
) -> tuple[str, list[str | None]]:
    """Replace each %s by a numbered parameter cast to its type, and give the values as text."""
    _check_list(params)
    transformer = Transformer(connection)
    dumped = transformer.dump_sequence(params, [PyFormat.TEXT] * len(params))
    texts = [None if value is None else bytes(value).decode(connection.info.encoding) for value in dumped]
    numbers = [f"${number}" for number in range(1, len(params) + 1)]
    types = _types(connection, table, _fill(condition, numbers), transformer.types or ()) if params else []
    return _fill(condition, [f"({number}::{name})" for number, name in zip(numbers, types, strict=True)]), texts


def inline(connection: psycopg.Connection[Any], condition: str | None, params: Sequence[Any]) -> str | None:
    """Replace each %s by a constant, for a procedure that takes no parameters."""
    if condition is None or not params:
        return condition
    _check_list(params)
    return _fill(condition, [f"({sql.quote(value, connection)})" for value in params])


def _check_list(params: Sequence[Any]) -> None:
    if isinstance(params, str) or not isinstance(params, Sequence):
        raise SolidError("params must be a list or a tuple, with a value for each %s")


def _fill(condition: str, placeholders: Sequence[str]) -> str:
    try:
        return condition % tuple(placeholders)
    except (TypeError, ValueError) as error:
        raise SolidError(
            f"the condition does not have one %s for each of its {len(placeholders)} params",
            "Write a literal percent sign as %%.",
        ) from error


def _types(connection: psycopg.Connection[Any], table: str, condition: str, oids: Sequence[int]) -> list[str]:
    """The type of each parameter. A Python string may stand for any type, and only the server can tell which."""
    known = [connection.adapters.types.get(oid) for oid in oids]
    declared = [
        "unknown" if info is None else info.regtype + "[]" * (oid == info.array_oid)
        for oid, info in zip(oids, known, strict=True)
    ]
    if "unknown" not in declared:
        return declared
    key = (connection.info.host, str(connection.info.port), connection.info.dbname, table, condition, *declared)
    if types := _inferred.get(key):
        return types
    with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        cursor.execute(
            f"PREPARE solid_filter ({', '.join(declared)}) AS SELECT FROM {table} WHERE ({condition}\n);"
            "SELECT format_type(oid, -1) FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY p(oid, n)"
            " WHERE name = 'solid_filter' ORDER BY n;"
            "DEALLOCATE solid_filter",
            prepare=False,
        )
        cursor.nextset()
        types = [name for (name,) in cursor]
    if len(_inferred) >= _REMEMBERED:
        _inferred.clear()
    _inferred[key] = types
    return types
