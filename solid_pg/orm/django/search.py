"""Searches through the index, among the rows of a queryset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db import connections
from django.db.models import Manager, Model, QuerySet

from solid_pg.client import filters, search, statements
from solid_pg.client.search import Argument, Search
from solid_pg.errors import SolidError
from solid_pg.orm.django.target import Target

M = TypeVar("M", bound=Model)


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
    after: Any = None,
) -> list[Neighbour[M]]:
    """The k nearest of `rows`, nearest first. Their filters apply inside the search, so k come back if k match.

    `after` is the last neighbour of the page before, or a pair of its primary key and distance.
    """
    return _search(Search.nearest(k, weights, exact, candidates, after), rows.all(), query)


def within(
    rows: "QuerySet[M] | Manager[M]",
    query: Any,
    radius: float,
    *,
    weights: statements.Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
    after: Any = None,
) -> list[Neighbour[M]]:
    """Those of `rows` within `radius`, nearest first."""
    return _search(Search.within(radius, weights, exact, candidates, after), rows.all(), query)


def _search(asked: Search, rows: "QuerySet[M]", query: Any) -> list[Neighbour[M]]:
    if rows.query.is_sliced:
        raise SolidError("a sliced queryset cannot be searched", "Pass it whole, and limit the result with k.")
    rows = rows.using(rows.db).order_by()
    target = Target(rows.model, connections[rows.db])
    query = target.resolve(query)
    weights = None if asked.weights is None else target.by_column(asked.weights)
    arguments = replace(asked, weights=weights, after=_last(target, asked.after)).arguments(query, target.key_names)
    try:
        arguments += _filter(target, rows)
    except EmptyResultSet:
        return []
    key = () if isinstance(query, Mapping) else query
    named = [f"{name} => %s::{sql_type}" for name, _, sql_type in arguments]
    text = search.select(target.function(asked.function), target.table, target.stored_row if key else None, named)
    with target.connection.cursor() as cursor:
        cursor.execute(text, [*key, *(argument.value for argument in arguments)])
        found = {target.pk(row[:-1]): row[-1] for row in cursor.fetchall()}
    if key and not found:
        target.stored_text(key)
    loaded = list(rows.filter(pk__in=list(found)))
    if loaded and not isinstance(loaded[0], Model):
        raise SolidError("a search returns instances, not values()", "Use only() to load fewer fields.")
    instances = {instance.pk: instance for instance in loaded}
    return [Neighbour(instances[pk], distance) for pk, distance in found.items() if pk in instances]


def _last(target: Target, after: Any) -> Any:
    """`after` with the stored key in place of an instance or its field names."""
    if isinstance(after, Mapping):
        return target.by_column(after)
    if isinstance(after, list | tuple) and len(after) == 2 and isinstance(after[0], Model):
        return target.key(after[0].pk), after[1]
    return after


def _filter(target: Target, rows: "QuerySet[M]") -> list[Argument]:
    """The queryset's filters as a search's arguments. Raises EmptyResultSet if no row can pass them."""
    query, connection = rows.query, target.connection
    # A condition on the table's own row goes as it is, which spares the search a self-join.
    if (
        query.count_active_tables() <= 1
        and not (query.where.contains_aggregate or query.where.contains_over_clause)
        and not (query.combinator or query.distinct_fields or query.extra_tables)
    ):
        try:
            condition, params = query.get_compiler(connection=connection).compile(query.where)
        except FullResultSet:
            return []
    else:
        keys = rows.values_list(*(field.attname for field in target.key_fields))
        select, params = keys.query.get_compiler(connection=connection).as_sql()
        condition = filters.as_condition(select, target.table, target.keys)
    connection.ensure_connection()
    with connection.wrap_database_errors:
        condition, texts = filters.bind(connection.connection, target.table, condition, params)
    return [Argument("filter", condition, "text"), Argument("params", texts, "text[]")]
