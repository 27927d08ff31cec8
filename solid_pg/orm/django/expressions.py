"""Query expressions over a model's whole row."""

from collections.abc import Mapping
from typing import Any, Literal

from django.db.models import F, FloatField, Func, TextField
from pgvector.django import VectorField

from solid_pg.client import statements
from solid_pg.client.values import to_json
from solid_pg.errors import SolidError
from solid_pg.orm.django.target import Target


class _RowFunction(Func):
    """A function of the queryset's row, or of the row at the end of the relation `of`.

    Its one source expression is a column of that row, through which Django makes the joins and renames the aliases.
    """

    def __init__(self, of: str | None, output_field: Any, field: str | None = None) -> None:
        super().__init__(output_field=output_field)
        self.path = of.split("__") if of else []
        self.field_name = field
        self.token = object()

    def __eq__(self, other: object) -> bool:
        """Only copies are equal. Django would hash the arguments, which fails for an unsaved instance."""
        return isinstance(other, _RowFunction) and self.token is other.token

    def __hash__(self) -> int:
        return id(self.token)

    def resolve_expression(self, query: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.get_source_expressions():
            return super().resolve_expression(query, *args, **kwargs)
        model = query.model
        for name in self.path:
            model = model._meta.get_field(name).related_model
            if model is None:
                raise SolidError(
                    f'"{name}" is not a relation', "Give `of` a path such as 'product' or 'order__product'."
                )
        # Django would read a related row's key from the referring table, with no join.
        own = [field for field in model._meta.concrete_fields if field.model is model._meta.concrete_model]
        column = self.field_name or min(own, key=lambda field: field.primary_key).attname
        anchored = self.copy()
        anchored.set_source_expressions([F("__".join([*self.path, column]))])
        return anchored.resolve_expression(query, *args, **kwargs)

    def row(self, compiler: Any, connection: Any) -> tuple[Target, str, str]:
        """The row's model, the row in SQL and the quoted name of the source column."""
        [source] = self.get_source_expressions()
        field = source.target
        column = connection.ops.quote_name(field.column)
        return Target(field.model, connection), compiler.compile(source)[0].removesuffix(column) + "*", column


class Distance(_RowFunction):
    """solid_dist from each row to the query. `function_schema` says where solid_dist is, which is otherwise found.

    A stored row is read when the queryset runs and passed as a constant, since a sub-select would stop inlining.
    """

    def __init__(
        self,
        query: Any,
        *,
        weights: statements.Weights | None = None,
        of: str | None = None,
        function_schema: str | None = None,
    ) -> None:
        super().__init__(of, FloatField())
        self.asked = query
        self.weights = weights
        self.function_schema = function_schema

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, tuple[Any, ...]]:
        target, row, _ = self.row(compiler, connection)
        # A query compiles its ordering and grouping again: read the database once for them all.
        calls = vars(compiler).setdefault("solid_calls", {})
        if (self.token, target.table) not in calls:
            calls[self.token, target.table] = self._call(target)
        function, arguments, params = calls[self.token, target.table]
        return f"{function}({row}, {arguments})", params

    def _call(self, target: Target) -> tuple[str, str, tuple[str, ...]]:
        """The function, its arguments after the row, and their values."""
        query = target.resolve(self.asked)
        if isinstance(query, Mapping):
            arguments, params = "%s::jsonb", [to_json(query)]
        else:
            arguments, params = f"%s::{target.table}", [target.stored_text(query)]
        if self.weights is not None:
            arguments += ", weights => %s::jsonb"
            params.append(to_json(target.by_column(self.weights)))
        return target.function("solid_dist", self.function_schema), arguments, tuple(params)


class Embedding(_RowFunction):
    """Each row's coordinates in a trained network."""

    def __init__(self, name: str = "default", *, of: str | None = None) -> None:
        super().__init__(of, VectorField())
        self.network = name

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, tuple[Any, ...]]:
        return f"solid_embed({self.row(compiler, connection)[1]}, %s::text)", (self.network,)


class Imputed(_RowFunction):
    """A field's value, or a trained network's fill where it is NULL: if the field applies, or if `everywhere`."""

    def __init__(self, field: str, name: str = "default", *, of: str | None = None, everywhere: bool = False) -> None:
        super().__init__(of, None, field)
        self.network = name
        self.everywhere = everywhere

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, tuple[Any, ...]]:
        _, row, column = self.row(compiler, connection)
        return f"(solid_impute({row}, %s::text{', true' * self.everywhere})).{column}", (self.network,)


class Estimate(_RowFunction):
    """One column of solid_estimate for a field's gap. It is NULL where the field has a value."""

    def __init__(
        self,
        field: str,
        part: Literal["value", "low", "high", "probability"],
        name: str = "default",
        *,
        of: str | None = None,
        everywhere: bool = False,
    ) -> None:
        if part not in ("value", "low", "high", "probability"):
            raise SolidError(f'an estimate has no part "{part}"', "Choose value, low, high or probability.")
        super().__init__(of, TextField() if part == "value" else FloatField(), field)
        self.part = part
        self.network = name
        self.everywhere = everywhere

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, tuple[Any, ...]]:
        [source] = self.get_source_expressions()
        estimates = f"solid_estimate({self.row(compiler, connection)[1]}, %s::text{', true' * self.everywhere})"
        text = f"(SELECT solid_gap.{self.part} FROM {estimates} AS solid_gap WHERE solid_gap.attribute = %s::text)"
        return text, (self.network, source.target.column)
