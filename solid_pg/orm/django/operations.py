"""Migration operations. Each is reversible, and `Undo` runs one the other way."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

from django.db import router
from django.db.migrations.operations.base import Operation

from solid_pg.client import statements
from solid_pg.client.statements import Weights
from solid_pg.orm.django.target import Target


class _Reversible(Operation):
    """An operation that changes the database but not Django's picture of the models."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self.run(app_label, schema_editor, to_state, forwards=True)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self.run(app_label, schema_editor, to_state, forwards=False)

    def run(self, app_label: str, schema_editor: Any, state: Any, forwards: bool) -> None:
        if schema_editor.connection.vendor != "postgresql":
            return
        if statement := self.statement(app_label, schema_editor.connection, state, forwards):
            schema_editor.execute(statement, params=None)

    def statement(self, app_label: str, connection: Any, state: Any, forwards: bool) -> str | None:
        """The SQL to run, or None if a router keeps the operation from this database."""
        raise NotImplementedError


class CreateExtension(_Reversible):
    """Create solid_pg, with the extensions that it needs."""

    def statement(self, app_label: str, connection: Any, state: Any, forwards: bool) -> str | None:
        if not router.allow_migrate(connection.alias, app_label):
            return None
        return statements.CREATE_EXTENSION if forwards else statements.DROP_EXTENSION

    def describe(self) -> str:
        return "Create the solid_pg extension"


class _Call(_Reversible):
    """Subclasses name each option as a parameter: Django leaves out **options when it squashes a migration."""

    procedure: str
    undo: str

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        _, args, kwargs = self.deconstruct()
        self.options = signature(self.__init__).bind(*args, **kwargs).arguments  # type: ignore[misc]
        del self.options["model_name"]

    def statement(self, app_label: str, connection: Any, state: Any, forwards: bool) -> str | None:
        model = state.apps.get_model(app_label, self.model_name)
        if not router.allow_migrate_model(connection.alias, model):
            return None
        target = Target(model, connection)
        if not forwards:
            return statements.call(self.undo, target.table, {"name": self.options.get("name")})
        options = {
            name: target.by_column(value) if isinstance(value, Mapping) else value
            for name, value in self.options.items()
        }
        for name in statements.COLUMN_LISTS:
            if isinstance(fields := options.get(name), list | tuple):
                options[name] = list(target.by_column(dict.fromkeys(fields)))
        return statements.call(self.procedure, target.table, options)

    def describe(self) -> str:
        return f"Run {self.procedure} on {self.model_name}"


class Fit(_Call):
    """Fit a model's table. Options name fields. Its reverse also removes the table's networks and index."""

    procedure, undo = "solid_fit", "solid_drop"

    def __init__(
        self,
        model_name: str,
        columns: Sequence[str] | None = None,
        metrics: Mapping[str, Any] | None = None,
        missing: Mapping[str, Sequence[Any]] | None = None,
        weights: Weights | None = None,
        method: str | None = None,
        cordis: str | None = None,
        correlation: str | None = None,
        threshold: float | None = None,
        sample_rows: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(model_name)


class Train(_Call):
    """Train a network on a model's table."""

    procedure, undo = "solid_train_aann", "solid_drop_aann"

    def __init__(
        self,
        model_name: str,
        name: str | None = None,
        dims: int | None = None,
        hidden: int | None = None,
        columns: Sequence[str] | None = None,
        method: str | None = None,
        sample_rows: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(model_name)


class CreateIndex(_Call):
    """Index a fitted model's table."""

    procedure, undo = "solid_create_index", "solid_drop_index"

    def __init__(
        self,
        model_name: str,
        sample_rows: int | None = None,
        seed: int | None = None,
        alone: Sequence[str] | None = None,
    ) -> None:
        super().__init__(model_name)


class Undo(_Reversible):
    """The reverse of an operation: `Undo(Fit("item"))` drops the model, and migrating back fits it again."""

    def __init__(self, operation: _Reversible) -> None:
        self.operation = operation

    def statement(self, app_label: str, connection: Any, state: Any, forwards: bool) -> str | None:
        return self.operation.statement(app_label, connection, state, not forwards)

    def describe(self) -> str:
        return f"Undo: {self.operation.describe()}"
