"""The SQL and JSON that the psycopg API, the ORM helpers and the migrations have in common."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from solid_pg.client.values import to_json
from solid_pg.engine.db.database import EXACT_TEXT
from solid_pg.engine.db.quoting import ident, literal, text_array
from solid_pg.errors import SolidError

Weights = Mapping[str, float]


class FitOptions(TypedDict, total=False):
    """The arguments of solid_fit."""

    columns: Sequence[str] | None
    metrics: Mapping[str, str | Sequence[Any] | Mapping[str, Any]] | None
    missing: Mapping[str, Sequence[Any]] | None
    weights: Weights | None
    method: str | None
    cordis: str | None
    correlation: str | None
    threshold: float | None
    sample_rows: int | None
    seed: int | None


class TrainOptions(TypedDict, total=False):
    """The arguments of solid_train_aann, other than the name."""

    dims: int | None
    hidden: int | None
    columns: Sequence[str] | None
    method: str | None
    sample_rows: int | None
    seed: int | None


class IndexOptions(TypedDict, total=False):
    """The arguments of solid_create_index."""

    sample_rows: int | None
    seed: int | None
    alone: Sequence[str] | None


class DuplicatesOptions(TypedDict, total=False):
    """The arguments of solid_duplicates, other than the target and the filter."""

    radius: float | None
    same: Sequence[str] | None
    weights: Weights | None
    exact: bool | None


class JoinOptions(DuplicatesOptions, total=False):
    """The arguments of solid_join, other than the target and the filters."""

    k: int | None
    queries: str | None
    one_to_one: bool | None


COLUMN_LISTS = ("columns", "alone", "same")
"""The options that are lists of columns."""


CREATE_EXTENSION = "CREATE EXTENSION IF NOT EXISTS solid_pg CASCADE"
DROP_EXTENSION = "DROP EXTENSION IF EXISTS solid_pg"
EXTENSION_SCHEMA = """SELECT nspname::text FROM pg_extension e JOIN pg_namespace s ON s.oid = e.extnamespace
                      WHERE extname = 'solid_pg'"""
"""Where a table's overloads are. If it gives no row, they are in the table's own schema."""


def qualified(schema: str | None, name: str) -> str:
    return ident(name) if schema is None else ident(schema, name)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, as plain lists, numbers and JSON."""
    return {name: _option(name, value) for name, value in options.items() if value is not None}


def _option(name: str, value: Any) -> Any:
    if name in COLUMN_LISTS:
        if isinstance(value, str):
            raise SolidError(f"{name} must be a list of names, not a string", f"Write {name}=[{value!r}].")
        return list(value)
    return json.loads(to_json({name: dict(value) if isinstance(value, Mapping) else value}))[name]


def call(procedure: str, relation: str, options: Mapping[str, Any], schema: str | None = None) -> str:
    """A CALL with no parameters, which a migration can also write to a script."""
    arguments = [f"{ident(name)} => {_argument(name, value)}" for name, value in given(options).items()]
    return f"CALL {qualified(schema, procedure)}({', '.join([literal(relation), *arguments])})"


def _argument(name: str, value: Any) -> str:
    if name in COLUMN_LISTS:
        return text_array(value)
    return literal(to_json(value) if isinstance(value, dict) else str(value))


def with_exact_text(expression: str, source: str = "") -> str:
    """A query for an expression that casts values to text, under settings with which that text loses nothing.

    It changes the settings for the expression alone. `source` is any FROM and WHERE.
    """
    saved = {name: f"former{place}" for place, name in enumerate(EXACT_TEXT)}
    change = ", ".join(
        f"current_setting({literal(name)}) AS {former}, set_config({literal(name)}, {literal(EXACT_TEXT[name])}, true)"
        for name, former in saved.items()
    )
    restore = " || ".join(f"set_config({literal(name)}, {former}, true)" for name, former in saved.items())
    return (
        f"SELECT CASE WHEN {restore} IS NOT NULL THEN result END"
        f" FROM (SELECT {change}, {expression} AS result {source} OFFSET 0) AS changed"
    )


def need_key(columns: Sequence[str], table: str) -> None:
    if not columns:
        raise SolidError(f"{table} has no primary key", "Add one with ALTER TABLE ... ADD PRIMARY KEY.")


def key_values(key: Any, columns: Sequence[str], table: str) -> tuple[Any, ...]:
    """One value for each of a primary key's columns."""
    need_key(columns, table)
    values = key if isinstance(key, tuple) else (key,)
    if len(values) != len(columns) or any(
        value is None or isinstance(value, list) or getattr(value, "ndim", 0) for value in values
    ):
        raise SolidError(
            f"the query is not a key of {table}, which is ({', '.join(columns)})",
            "Pass a key, a tuple for a composite key, or a dict of values by column.",
        )
    return tuple(value.item() if hasattr(value, "dtype") else value for value in values)


def no_such_row(table: str, key: tuple[Any, ...]) -> SolidError:
    return SolidError(f"{table} has no row with the key ({', '.join(map(str, key))})")
