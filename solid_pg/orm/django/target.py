"""A Django model as solid_pg sees it: a table, its columns and its key."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from solid_pg.client import search, statements, values
from solid_pg.errors import SolidError

_FUNCTION_SCHEMA = f"""SELECT COALESCE(({statements.EXTENSION_SCHEMA}), nspname)
                       FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s::text::regclass"""


class Target:
    def __init__(self, model: type[Model], connection: BaseDatabaseWrapper) -> None:
        concrete: Any = model._meta.concrete_model
        self.model = concrete
        self.connection = connection
        self.name: str = self.model._meta.db_table
        self.table = connection.ops.quote_name(self.name)
        self.key_fields = self.model._meta.pk_fields
        self.key_names = [field.column for field in self.key_fields]
        self.keys = [connection.ops.quote_name(name) for name in self.key_names]
        self._fields = [field for field in self.model._meta.concrete_fields if field.model is self.model]

    def resolve(self, query: Any) -> tuple[Any, ...] | dict[str, Any]:
        """The query as the key of a stored row, or as values by column name."""
        if isinstance(query, Model):
            if not isinstance(query, self.model):
                raise SolidError(f"the query is a {type(query).__name__}, not a row of {self.name}")
            if query._state.adding:
                return values.of_instance({field.column: _value(query, field) for field in self._fields})
            query = query.pk
        if isinstance(query, Mapping):
            return self.by_column({name: getattr(value, "pk", value) for name, value in query.items()})
        return self.key(query)

    def key(self, pk: Any) -> tuple[Any, ...]:
        """A primary key as the database holds it."""
        key = statements.key_values(pk, self.key_names, self.name)
        return tuple(
            field.get_db_prep_value(value, self.connection) for field, value in zip(self.key_fields, key, strict=True)
        )

    def pk(self, key: Sequence[Any]) -> Any:
        """The reverse of `key`, for fields whose Python values are not the stored ones."""
        parts = []
        for field, value in zip(self.key_fields, key, strict=True):
            column = field.get_col(self.name)
            for convert in column.get_db_converters(self.connection):
                value = convert(value, column, self.connection)
            parts.append(value)
        return parts[0] if len(parts) == 1 else tuple(parts)

    def by_column(self, by_field: Mapping[str, Any]) -> dict[str, Any]:
        columns = {name: field.column for field in self._fields for name in (field.name, field.attname)}
        return {columns.get(name, name): value for name, value in by_field.items()}

    def function(self, name: str, schema: str | None = None) -> str:
        """One of the table's overloads. Without the extension it is in the table's schema, maybe off the path."""
        if schema is None and '"."' in self.table:
            with self.connection.cursor() as cursor:
                cursor.execute(_FUNCTION_SCHEMA, [self.table])
                [schema] = cursor.fetchone()
        return statements.qualified(schema, name).replace("%", "%%")

    @property
    def stored_row(self) -> str:
        """A sub-query with a %s for each value of the key."""
        return search.stored_row(self.table, self.keys, ["%s"] * len(self.keys))

    def stored_text(self, key: tuple[Any, ...]) -> str:
        """The stored row, in the text form of its type."""
        with self.connection.cursor() as cursor:
            cursor.execute(statements.with_exact_text("solid_row::text", f"FROM {self.stored_row} AS asked"), key)
            row = cursor.fetchone()
        if row is None:
            raise statements.no_such_row(self.name, key)
        return str(row[0])


def _value(unsaved: Model, field: Any) -> Any:
    """None for what the database will compute: a generated field, or a default that is still an expression."""
    value = None if field.generated else getattr(unsaved, field.attname)
    return None if hasattr(value, "resolve_expression") else value
