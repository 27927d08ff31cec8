"""The arguments of a join, checked before any work."""

from collections.abc import Mapping, Sequence

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend, caller_path, value
from solid_pg.engine.db.relation import Column, Relation, describe, primary_key
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.join.reading import Source
from solid_pg.errors import NOT_READY, UNDEFINED_COLUMN, SolidError
from solid_pg.methods.arrays import Floats


def radius_of(given: float | str) -> float:
    """JSON holds NaN and Infinity as text."""
    if not float(given) >= 0:
        raise SolidError(f"radius is {given}, but must be at least 0", "Two random rows are about 1 apart.")
    return float(given)


def model_of(db: Backend, relation: Relation) -> Model:
    part = catalog.require(db, relation, ModelSettings)
    if part.settings.method != "default":
        raise SolidError("a join needs the default method", f"Run {relation.call('solid_fit')} first.", NOT_READY)
    return Model(part.attributes(relation), part.settings)


def key_of(db: Backend, relation: Relation) -> Sequence[Column]:
    if key := primary_key(db, relation):
        return key.columns
    raise SolidError(f"{relation.label} has no primary key", "Add one: the result names rows by their key.", NOT_READY)


def queries_of(db: Backend, stored: Source, queries: int | str | None, condition: str | None) -> Source:
    """Without a primary key, as a view is, they are named by their columns that are called as the table's key."""
    if isinstance(queries, str):
        with caller_path(db):
            queries = int(value(db, "SELECT $1::pg_catalog.regclass::pg_catalog.oid", queries))
    if queries is None or queries == stored.relation.oid:
        return stored._replace(filter=condition)
    source = Source(describe(db, queries, lasting=False), (), condition)
    if key := primary_key(db, source.relation):
        return source._replace(key=key.columns)
    names = [column.name for column in stored.key]
    if not all(map(source.has, names)):
        raise SolidError(
            f"{source.relation.label} has no primary key",
            f"Add one, or name each query in a column called {' and '.join(names)}.",
            NOT_READY,
        )
    return source._replace(key=tuple(map(source.relation.column, names)))


def weights_of(attributes: Sequence[Attribute], given: object, queries: Source) -> Floats:
    """The fitted weights, with the `given` ones in their place, and 0 for what the queries lack. They sum to 1."""
    if given is not None and not isinstance(given, Mapping):
        raise SolidError("weights must be a JSON object", limits.WEIGHT_HINT)
    weights = {attribute.name: attribute.weight for attribute in attributes}
    hint = f"The attributes are: {', '.join(weights)}."
    for name, weight in (given or {}).items():
        if name not in weights:
            raise SolidError(f'"{name}" in weights is not an attribute', hint, UNDEFINED_COLUMN)
        weights[name] = limits.weight(name, weight)
    if not any(map(queries.has, weights)):
        raise SolidError(
            f"{queries.relation.label} has no column that is named as an attribute", hint, UNDEFINED_COLUMN
        )
    shares = np.array([weight * queries.has(name) for name, weight in weights.items()], float)
    if not shares.any():
        raise SolidError("every attribute that the queries have has weight 0", limits.WEIGHT_HINT)
    return np.asarray(shares / shares.sum())


def check_access(db: Backend, sources: Sequence[Source], attributes: Sequence[Attribute], same: Sequence[str]) -> None:
    """Let PostgreSQL check the filters and the caller's rights, before any work."""
    for source in sources:
        names = [*(attribute.name for attribute in attributes), *(source.relation.column(name).name for name in same)]
        with as_caller(db):
            db.rows(f"SELECT * FROM {source.rows(names)} LIMIT 0")
