"""The SQL and JSON that the psycopg API, the ORM helpers and the migrations have in common."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypedDict
from uuid import UUID

from solid_pg.engine.db.quoting import ident, literal, text_array
from solid_pg.errors import WRONG_TYPE, SolidError

Weights = Mapping[str, float]


class FitOptions(TypedDict, total=False):
    """The arguments of solid_fit."""

    columns: Sequence[str] | None
    metrics: Mapping[str, str] | None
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


CREATE_EXTENSION = "CREATE EXTENSION IF NOT EXISTS solid_pg CASCADE"
DROP_EXTENSION = "DROP EXTENSION IF EXISTS solid_pg"


def qualified(schema: str | None, name: str) -> str:
    return ident(name) if schema is None else ident(schema, name)


def call(procedure: str, relation: str, options: Mapping[str, Any], schema: str | None = None) -> str:
    """A CALL with no parameters, which a migration can also write to a script."""
    arguments = [f"{ident(name)} => {_argument(name, value)}" for name, value in options.items() if value is not None]
    return f"CALL {qualified(schema, procedure)}({', '.join([literal(relation), *arguments])})"


def _argument(name: str, value: Any) -> str:
    if name == "columns":
        if isinstance(value, str):
            raise SolidError("columns must be a list of names, not a string", f"Write columns=[{value!r}].")
        return text_array(value)
    return literal(to_json(value) if isinstance(value, Mapping) else str(value))


def to_json(values: Mapping[str, Any]) -> str:
    """A query or its weights as JSON, in which None and NaN are null."""
    return json.dumps({name: _plain(name, value) for name, value in values.items()})


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if hasattr(value, "tolist"):
        # NumPy gives nanosecond times as integers, so they go as text.
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        value = (value.astype("datetime64[us]") if is_time else value).tolist()
    elif hasattr(value, "to_text"):
        return value.to_text()
    if value is None or isinstance(value, str | int | dict):
        return value
    if isinstance(value, list | tuple):
        return _plain_list(name, value)
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise SolidError(f'the value of "{name}" is infinite', "Use None or NaN for a missing value.")
        return None if math.isnan(value) else float(value)
    if isinstance(value, date | time | UUID):
        return str(value) if value == value else None  # pandas' NaT is a datetime that differs from itself
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    raise SolidError(
        f'the value of "{name}" has the unsupported type {type(value).__name__}',
        "Use a number, a string, a date, a list or a NumPy array.",
        WRONG_TYPE,
    )


def _plain_list(name: str, values: Sequence[Any]) -> Sequence[Any] | None:
    if set(map(type, values)) == {float} and math.isfinite(sum(values)):
        return values
    elements = [_plain(name, value) for value in values]
    return elements if any(element is not None for element in elements) else None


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
