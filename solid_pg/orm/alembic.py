"""Operations for an Alembic migration's upgrade() and downgrade(). They also work offline, with --sql."""

from collections.abc import Mapping
from typing import Any, Unpack

from alembic import op
from sqlalchemy import DDL

from solid_pg.client import statements
from solid_pg.client.statements import FitOptions, IndexOptions, TrainOptions


def create_extension() -> None:
    _execute(statements.CREATE_EXTENSION)


def drop_extension() -> None:
    _execute(statements.DROP_EXTENSION)


def fit(table: str, *, schema: str | None = None, **options: Unpack[FitOptions]) -> None:
    _call("solid_fit", table, schema, options)


def drop(table: str, *, schema: str | None = None) -> None:
    """Remove the table's model, networks and index."""
    _call("solid_drop", table, schema, {})


def train(table: str, name: str | None = None, *, schema: str | None = None, **options: Unpack[TrainOptions]) -> None:
    _call("solid_train_aann", table, schema, {"name": name, **options})


def drop_network(table: str, name: str | None = None, *, schema: str | None = None) -> None:
    _call("solid_drop_aann", table, schema, {"name": name})


def create_index(table: str, *, schema: str | None = None, **options: Unpack[IndexOptions]) -> None:
    _call("solid_create_index", table, schema, options)


def drop_index(table: str, *, schema: str | None = None) -> None:
    _call("solid_drop_index", table, schema, {})


def _call(procedure: str, table: str, schema: str | None, options: Mapping[str, Any]) -> None:
    _execute(statements.call(procedure, statements.qualified(schema, table), options))


def _execute(statement: str) -> None:
    # A plain string would have its colons read as parameters.
    op.execute(DDL(statement.replace("%", "%%")))  # type: ignore[no-untyped-call]
