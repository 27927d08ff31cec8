"""Searches through the index, among the rows of a queryset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import connections
from django.db.models import FloatField, Manager, Model, QuerySet
from django.db.models.expressions import RawSQL

from solid_pg.client import filters, statements
from solid_pg.errors import SolidError
from solid_pg.orm.django.target import Target

M = TypeVar("M", bound=Model)

_MARK = "0 /* solid_pg distance */"


class Neighbour(NamedTuple, Generic[M]):
    instance: M
    distance: float


def nearest(
    rows: "QuerySet[M] | Manager[M]",
    query: Any,
    k: int = 10,
    *,
    weights: statements.Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
) -> list[Neighbour[M]]:
    """The k nearest of `rows`, nearest first. Their filters apply inside the search, so k come back if k match."""
    return _search("solid_knn", rows.all(), query, (k, "int"), weights, exact, candidates)


def within(
    rows: "QuerySet[M] | Manager[M]",
    query: Any,
    radius: float,
    *,
    weights: statements.Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
) -> list[Neighbour[M]]:
    """Those of `rows` within `radius`, nearest first."""
    return _search("solid_range", rows.all(), query, (radius, "float8"), weights, exact, candidates)


def _search(
    function: str,
    rows: "QuerySet[M]",
    query: Any,
    size: tuple[float, str],
    weights: statements.Weights | None,
    exact: bool,
    candidates: int | None,
) -> list[Neighbour[M]]:
    try:
        rows = rows.using(rows.db).order_by()
    except TypeError as error:
        raise SolidError(
            "a sliced queryset cannot be searched", "Pass it whole, and limit the result with k."
        ) from error
    connection = connections[rows.db]
    target = Target(rows.model, connection)
    query = target.resolve(query)
    options, values = target.weights(weights)
    options += ", exact => true" * exact
    if candidates is not None:
        options, values = f"{options}, candidates => %s::int", [*values, candidates]

    def search(execute: Callable[..., Any], select: str, params: Sequence[Any], many: bool, context: Any) -> Any:
        """Run the search in place of the queryset's own SQL, which becomes its filter."""
        arguments, bound = f"%s::{size[1]}{options}", [size[0], *values]
        if not select.endswith(f" FROM {target.table}") or select.count(" FROM ") > 1:
            condition = filters.as_condition(select, target.table, target.keys)
            with connection.wrap_database_errors:
                bound += filters.bind(connection.connection, target.table, condition, params)
            arguments += ", filter => %s::text, params => %s::text[]"
        if isinstance(query, Mapping):
            text = f"SELECT * FROM {function}(NULL::{target.table}, %s::jsonb, {arguments})"
            return execute(text, [statements.to_json(query), *bound], many, context)
        text = f"SELECT n.* FROM {target.table} stored, {function}(stored.*, {arguments}) n WHERE {target.has_key}"
        return execute(text, [*bound, *query], many, context)

    def outermost(execute: Callable[..., Any], select: str, *rest: Any) -> Any:
        """Leave alone the reads that a Distance in the queryset makes while it is compiled."""
        return search(execute, select, *rest) if _MARK in select else execute(select, *rest)

    keys = rows.values_list(*(field.attname for field in target.key_fields), RawSQL(_MARK, (), FloatField()))
    with connection.execute_wrapper(outermost):
        found = {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in keys}
    if not found and isinstance(query, tuple):
        target.stored_text(query)
    loaded = list(rows.filter(pk__in=list(found)))
    if loaded and not isinstance(loaded[0], Model):
        raise SolidError("a search returns instances, not values()", "Use only() to load fewer fields.")
    instances = {instance.pk: instance for instance in loaded}
    return [Neighbour(instances[key], distance) for key, distance in found.items() if key in instances]
