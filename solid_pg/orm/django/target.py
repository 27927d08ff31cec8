"""A Django model as solid_pg sees it: a table, its columns and its key."""

from collections.abc import Mapping
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from solid_pg.client import statements
from solid_pg.errors import SolidError


class Target:
    def __init__(self, model: type[Model], connection: BaseDatabaseWrapper) -> None:
        concrete: Any = model._meta.concrete_model
        self.model = concrete
        self.connection = connection
        self.name: str = self.model._meta.db_table
        self.table = connection.ops.quote_name(self.name)
        self.key_fields = self.model._meta.pk_fields
        self.keys = [connection.ops.quote_name(field.column) for field in self.key_fields]
        self._fields = [field for field in self.model._meta.concrete_fields if field.model is self.model]

    def resolve(self, query: Any) -> tuple[Any, ...] | dict[str, Any]:
        """The query as the key of a stored row, or as values by column name."""
        if isinstance(query, Model):
            if not isinstance(query, self.model):
                raise SolidError(f"the query is a {type(query).__name__}, not a row of {self.name}")
            if query._state.adding:
                values = {field.column: getattr(query, field.attname) for field in self._fields if not field.generated}
                # A database default is an expression until the row is saved.
                return {name: value for name, value in values.items() if not hasattr(value, "resolve_expression")}
            query = query.pk
        if isinstance(query, Mapping):
            return self.by_column({name: getattr(value, "pk", value) for name, value in query.items()})
        key = statements.key_values(query, [field.column for field in self.key_fields], self.name)
        return tuple(
            field.get_db_prep_value(value, self.connection) for field, value in zip(self.key_fields, key, strict=True)
        )

    def by_column(self, values: Mapping[str, Any]) -> dict[str, Any]:
        columns = {name: field.column for field in self._fields for name in (field.name, field.attname)}
        return {columns.get(name, name): value for name, value in values.items()}

    def weights(self, weights: statements.Weights | None) -> tuple[str, list[Any]]:
        """The weights as a further argument, and its parameters."""
        return (
            ("", []) if weights is None else (", weights => %s::jsonb", [statements.to_json(self.by_column(weights))])
        )

    @property
    def has_key(self) -> str:
        """A condition on the alias `stored`, with a %s for each value of the key."""
        return " AND ".join(f"stored.{key} = %s" for key in self.keys)

    def stored_text(self, key: tuple[Any, ...]) -> str:
        """The stored row, in the text form of its type."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT (stored.*)::text FROM {self.table} stored WHERE {self.has_key}", key)
            row = cursor.fetchone()
        if row is None:
            raise statements.no_such_row(self.name, key)
        return str(row[0])
