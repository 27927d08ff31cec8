"""Expressions and statements for SQLAlchemy 2, for Core and the ORM, sync and async.

A target is a mapped class, an aliased class, a Table or an alias of one. A query is an instance, a primary key
(a tuple if composite) or a dict of values.
"""

from collections.abc import Mapping
from typing import Any

from pgvector.sqlalchemy import VECTOR
from sqlalchemy import (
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
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

from solid_pg.client import statements
from solid_pg.client.statements import Weights
from solid_pg.orm.sqlalchemy.elements import Distance, Filter, Named, NullRow, Search, WholeRow
from solid_pg.orm.sqlalchemy.target import Target, is_target

__all__ = ["distance", "embed", "impute", "nearest", "within"]


def distance(
    target: Any, query: Any, *, weights: Weights | None = None, function_schema: str | None = None
) -> ColumnElement[float]:
    """solid_dist from each row to the query, which may also be another alias of the table.

    A stored row is joined to the statement, so a key that no row has gives no rows. `function_schema` is where
    solid_dist is, if that is not on the search path.
    """
    rows = Target.of(target)
    other: ColumnElement[Any]
    if is_target(query):
        other = WholeRow(Target.of(query).anchor)
    elif isinstance(query := rows.resolve(query), Mapping):
        other = _jsonb(query)
    else:
        other = rows.stored(query).table_valued("solid_row", joins_implicitly=True).c.solid_row
    function = literal_column(statements.qualified(function_schema, "solid_dist"), Text)
    return Distance(function, WholeRow(rows.anchor), other, *_weights(rows, weights))


def nearest(
    target: Any,
    query: Any,
    k: int = 10,
    *,
    where: ColumnElement[bool] | None = None,
    weights: Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
) -> Select[Any]:
    """Select the k nearest rows and their `distance` through the index, nearest first.

    `where` applies inside the search, so k rows come back if k match. A later .where() only thins those k.
    """
    return _search("solid_knn", target, query, literal(k, Integer), where, weights, exact, candidates)


def within(
    target: Any,
    query: Any,
    radius: float,
    *,
    where: ColumnElement[bool] | None = None,
    weights: Weights | None = None,
    exact: bool = False,
    candidates: int | None = None,
) -> Select[Any]:
    """Select the rows within `radius` and their `distance` through the index, nearest first."""
    return _search("solid_range", target, query, literal(radius, Double), where, weights, exact, candidates)


def embed(target: Any, name: str = "default") -> ColumnElement[Any]:
    """Each row's coordinates in a trained network, as a vector."""
    return func.solid_embed(WholeRow(Target.of(target).anchor), cast(name, Text), type_=VECTOR)


def impute(target: Any, name: str = "default") -> TableValuedAlias:
    """Each row with its missing attributes filled in. Select its `.c` columns beside the target's."""
    rows = Target.of(target)
    columns = [column(each.name, each.type) for each in rows.table.c]
    return func.solid_impute(WholeRow(rows.anchor), cast(name, Text)).table_valued(*columns, joins_implicitly=True)


def _search(
    function: str,
    target: Any,
    query: Any,
    size: ColumnElement[Any],
    where: ColumnElement[bool] | None,
    weights: Weights | None,
    exact: bool,
    candidates: int | None,
) -> Select[Any]:
    rows = Target.of(target)
    statements.need_key(rows.key_names, rows.table.name)
    options = _weights(rows, weights)
    if where is not None or rows.is_subset:
        matching = select(*rows.keys) if where is None else select(*rows.keys).where(where)
        options.append(Filter(matching.scalar_subquery(), *rows.table.primary_key))
    if exact:
        options.append(Named("exact", true()))
    if candidates is not None:
        options.append(Named("candidates", literal(candidates, Integer)))
    search: Any
    if isinstance(query := rows.resolve(query), Mapping):
        search = getattr(func, function)(NullRow(rows.table.c[0]), _jsonb(query), size, *options)
    else:
        search = Search(rows.stored(query), getattr(func, function)(Search.ROW, size, *options))
    found = search.table_valued(*rows.key_names, column("distance", Double))
    same_key = and_(*(key == found.c[name] for key, name in zip(rows.keys, rows.key_names, strict=True)))
    return select(target, found.c.distance).join_from(target, found, same_key).order_by(found.c.distance)


def _weights(rows: Target, weights: Weights | None) -> list[ColumnElement[Any]]:
    return [] if weights is None else [Named("weights", _jsonb(rows.by_column(weights)))]


def _jsonb(values: Mapping[str, Any]) -> ColumnElement[Any]:
    return cast(literal(statements.to_json(values), Text), JSONB)
