"""Expressions and statements for SQLAlchemy 2, for Core and the ORM, sync and async.

A target is a mapped class, an aliased class, a Table or an alias of one. A query is an instance, a primary key
(a tuple if composite) or a dict of values.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pgvector.sqlalchemy import VECTOR
from sqlalchemy import (
    Boolean,
    ColumnElement,
    Double,
    Integer,
    Select,
    TableValuedAlias,
    Text,
    and_,
    cast,
    column,
    func,
    literal,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

from solid_pg.client import statements
from solid_pg.client.search import Search, distance_name
from solid_pg.client.statements import Weights
from solid_pg.client.values import to_json
from solid_pg.orm.sqlalchemy.elements import Distance, Found, Named, WholeRow
from solid_pg.orm.sqlalchemy.filters import Condition, Filter
from solid_pg.orm.sqlalchemy.overloads import Overload
from solid_pg.orm.sqlalchemy.target import Target, is_target

__all__ = ["distance", "embed", "estimate", "impute", "nearest", "within"]

_TYPES: dict[str, Any] = {"integer": Integer, "float8": Double, "boolean": Boolean}


def distance(
    target: Any, query: Any, *, weights: Weights | None = None, function_schema: str | None = None
) -> ColumnElement[float]:
    """solid_dist from each row to the query, which may also be another alias of the table.

    A stored row is joined to the statement, so a key that no row has gives no rows. `function_schema` says where
    solid_dist is, which is otherwise found.
    """
    rows = Target.of(target)
    other: ColumnElement[Any]
    if is_target(query):
        other = WholeRow(Target.of(query).anchor)
    elif isinstance(query := rows.resolve(query), Mapping):
        other = _bound(to_json(query), "jsonb")
    else:
        other = rows.stored(query).table_valued("solid_row", joins_implicitly=True).c.solid_row
    options = [] if weights is None else [Named("weights", _bound(to_json(rows.by_column(weights)), "jsonb"))]
    return Distance(Overload("solid_dist", rows.anchor, function_schema), WholeRow(rows.anchor), other, *options)


def nearest(
    target: Any,
    query: Any,
    k: int = 10,
    *,
    where: ColumnElement[bool] | None = None,
    weights: Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
    after: Any = None,
) -> Select[Any]:
    """Select the k nearest rows and their `distance` through the index, nearest first.

    `where` applies inside the search, so k rows come back if k match. A later .where() only thins those k.
    `after` is the last row of the page before, or a pair of its key and distance.
    """
    return _search(Search.nearest(k, weights, exact, candidates, after), target, query, where)


def within(
    target: Any,
    query: Any,
    radius: float,
    *,
    where: ColumnElement[bool] | None = None,
    weights: Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
    after: Any = None,
) -> Select[Any]:
    """Select the rows within `radius` and their `distance` through the index, nearest first."""
    return _search(Search.within(radius, weights, exact, candidates, after), target, query, where)


def embed(target: Any, name: str = "default") -> ColumnElement[Any]:
    """Each row's coordinates in a trained network, as a vector."""
    return func.solid_embed(WholeRow(Target.of(target).anchor), cast(name, Text), type_=VECTOR)


def impute(target: Any, name: str = "default", *, everywhere: bool = False) -> TableValuedAlias:
    """Each row with its gaps filled: those that apply to it, or all. Select its `.c` columns beside the target's."""
    columns = [column(each.name, each.type) for each in Target.of(target).table.c]
    return func.solid_impute(*_network(target, name, everywhere)).table_valued(*columns, joins_implicitly=True)


def estimate(target: Any, name: str = "default", *, everywhere: bool = False) -> TableValuedAlias:
    """A row for each gap of each row, with the `.c` columns attribute, value, low, high and probability."""
    columns = [column("attribute", Text), column("value", Text)]
    numbers = [column(part, Double) for part in ("low", "high", "probability")]
    estimates = func.solid_estimate(*_network(target, name, everywhere))
    return estimates.table_valued(*columns, *numbers, joins_implicitly=True)


def _network(target: Any, name: str, everywhere: bool) -> list[ColumnElement[Any]]:
    return [WholeRow(Target.of(target).anchor), cast(name, Text), *([true()] if everywhere else [])]


def _search(asked: Search, target: Any, query: Any, where: ColumnElement[bool] | None) -> Select[Any]:
    rows = Target.of(target)
    statements.need_key(rows.key_names, rows.table.name)
    query = rows.resolve(query)
    weights = None if asked.weights is None else rows.by_column(asked.weights)
    arguments = replace(asked, weights=weights, after=rows.last(asked.after)).arguments(query, rows.key_names)
    parts: list[Any] = [] if isinstance(query, Mapping) else [rows.stored(query)]
    parts += [Named(name, _bound(value, sql_type)) for name, value, sql_type in arguments]
    if where is not None or rows.is_subset:
        matching = select(*rows.keys)
        if where is not None:
            matching = matching.where(where if rows.is_subset else Condition(where))
        parts.append(Filter(matching.scalar_subquery(), *rows.table.primary_key))
    apart = column(distance_name(rows.key_names), Double)
    found = Found(Overload(asked.function, rows.table.c[0]), *parts).table_valued(*rows.key_names, apart)
    same_key = and_(*(key == found.c[name] for key, name in zip(rows.keys, rows.key_names, strict=True)))
    ranked = select(target, found.c[apart.name]).join_from(target, found, same_key)
    return ranked.order_by(found.c[apart.name], *rows.keys)


def _bound(value: Any, sql_type: str) -> ColumnElement[Any]:
    return cast(literal(value, Text), JSONB) if sql_type == "jsonb" else literal(value, _TYPES[sql_type])
