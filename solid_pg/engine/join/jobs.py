"""`solid_join` and `solid_duplicates`, by the names that SQL calls them by.

The catalog is read with elevated rights. Everything that touches the user's tables runs as the caller.
"""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.attributes.packing import Packing
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend, caller_path, value
from solid_pg.engine.db.relation import Column, Relation, describe, primary_key
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.join import distances, reading
from solid_pg.engine.join.reading import Loaded, Source
from solid_pg.engine.join.target import Target
from solid_pg.errors import NOT_READY, OVER_LIMIT, UNDEFINED_COLUMN, SolidError
from solid_pg.methods.arrays import Array, Floats
from solid_pg.methods.join import duplicates, matching, neighbours
from solid_pg.methods.join.distances import Distance
from solid_pg.methods.join.ranking import Pairs, Ranker
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.join.workers import Workers

MOST_PAIRS = 100_000_000
"""About 5 GB of table."""
_DEFAULT_K = 10
_FLOAT = "double precision"


def run(db: Backend, job: str, relation: Relation, options: dict[str, Any]) -> None:
    (join if job == "join" else find_duplicates)(db, relation, **options)


def join(
    db: Backend,
    relation: Relation,
    target: str | None,
    *,
    k: int | None = None,
    radius: float | str | None = None,
    queries: int | str | None = None,
    filter: str | None = None,
    query_filter: str | None = None,
    same: Sequence[str] | None = None,
    one_to_one: bool | None = False,
    weights: object = None,
    exact: bool | None = False,
) -> None:
    reach = math.inf if radius is None else _radius(radius)
    if k is not None or radius is None or one_to_one:
        k = limits.whole("k", k, 1 if one_to_one else _DEFAULT_K, 1, limits.NEIGHBOURS)
    model = _model(db, relation)
    sketcher = distances.stored(db, relation)
    attributes = sketcher.attributes if sketcher else model.attributes
    stored = Source(relation, _key(db, relation), filter)
    asking = _queries(db, stored, queries, query_filter)
    sources = [stored] if asking == stored else [stored, asking]
    shares = _weights(attributes, weights, asking)
    _check(db, sources, attributes, same or ())
    table = Target(db, target, {"query_": asking, "": stored}, {"distance": _FLOAT, "rank": "integer"})
    if asking.relation != relation:
        reading.check_widths(db, asking, attributes, relation)

    loaded = reading.load(db, sources, attributes, same or ())
    sides = Sides(np.flatnonzero(loaded.sources == len(sources) - 1), np.flatnonzero(loaded.sources == 0))
    served = 0
    if len(sides.queries) and len(sides.rows):
        if radius is None and not same and not one_to_one:
            _check_size(len(sides.queries) * min(k or 0, len(sides.rows)))
        if not sketcher and distances.has_gaps(loaded, shares):
            sketcher = distances.learnt(db, relation, model)
        distance: Distance
        if sketcher:
            distance = distances.sketched(db, loaded, sketcher, shares)
        else:
            distance = distances.measured(db, loaded, model, shares)
        own = _own(loaded, sides) if asking.relation == relation else np.full(len(loaded.sources), -1)
        progress = _Progress(db)
        searcher = Searcher(Ranker(distance, own), loaded.groups, bool(exact), Workers(_threads(attributes), progress))
        for found in _gathered(_pairs(searcher, sides, k, reach, bool(one_to_one))):
            _check_size(table.rows + len(found.rows))
            keys = [key[found.queries] for key in loaded.keys[: len(asking.key)]]
            table.write(keys + [key[found.rows] for key in loaded.keys[: len(stored.key)]], found[2:])
            served += int((found.ranks == 1).sum())
            progress.done = f"; {served} of {len(sides.queries)} queries are written"
    unmatched = len(sides.queries) - served
    left = f"; {unmatched} of {len(sides.queries)} queries found no match" if unmatched or one_to_one else ""
    db.notice(f"{relation.label}: wrote {_count(table.rows, 'pair')} to {table.label}{left}")


def find_duplicates(
    db: Backend,
    relation: Relation,
    target: str | None,
    *,
    radius: float | str | None = None,
    same: Sequence[str] | None = None,
    filter: str | None = None,
    weights: object = None,
    exact: bool | None = False,
) -> None:
    reach = None if radius is None else _radius(radius)
    model = _model(db, relation)
    source = Source(relation, _key(db, relation), filter)
    shares = _weights(model.attributes, weights, source)
    _check(db, [source], model.attributes, same or ())
    table = Target(db, target, {"": source}, {"group_id": "integer", "distance": _FLOAT})
    loaded = reading.load(db, [source], model.attributes, same or ())
    groups = 0
    if (loaded.groups >= 0).any():
        distance = distances.measured(db, loaded, model, shares)
        ranker = Ranker(distance, np.arange(len(loaded.groups)))
        found = duplicates.find(
            Searcher(ranker, loaded.groups, bool(exact), Workers(_threads(model.attributes), _Progress(db))),
            distance,
            reach,
        )
        order = np.argsort(found.groups, kind="stable")
        table.write([key[found.rows[order]] for key in loaded.keys], [found.groups[order], found.distances[order]])
        groups = int(found.groups.max(initial=0))
        if found.radius is None:
            db.notice(
                f"{relation.label}: no gap parts near pairs from the rest, so only identical rows are grouped; "
                "give a radius to group more"
            )
        elif reach is None:
            db.notice(f"{relation.label}: chose radius {found.radius:g}, in the gap between near pairs and the rest")
    db.notice(f"{relation.label}: wrote {_count(table.rows, 'row')} in {_count(groups, 'group')} to {table.label}")


class _Progress:
    """A tick that reaches the database a few times a second at most, since small groups tick very often."""

    def __init__(self, db: Backend) -> None:
        self._db, self._last, self.done = db, 0.0, ""

    def __call__(self, step: str) -> None:
        if time.monotonic() - self._last > 0.05:
            self._db.tick(step + self.done)
            self._last = time.monotonic()


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _threads(attributes: Sequence[Attribute]) -> int:
    """As many as numpy may use, which in the server is `solid.threads`. Only one may call a custom metric."""
    from threadpoolctl import threadpool_info

    if Packing(attributes).customs:
        return 1
    return min((int(pool["num_threads"]) for pool in threadpool_info()), default=1)


def _radius(given: float | str) -> float:
    """JSON holds NaN and Infinity as text."""
    if not float(given) >= 0:
        raise SolidError(f"radius is {given}, but must be at least 0", "Two random rows are about 1 apart.")
    return float(given)


def _model(db: Backend, relation: Relation) -> Model:
    part = catalog.require(db, relation, ModelSettings)
    if part.settings.method != "default":
        raise SolidError("a join needs the default method", f"Run {relation.call('solid_fit')} first.", NOT_READY)
    return Model(part.attributes(relation), part.settings)


def _key(db: Backend, relation: Relation) -> Sequence[Column]:
    if key := primary_key(db, relation):
        return key.columns
    raise SolidError(f"{relation.label} has no primary key", "Add one: the result names rows by their key.", NOT_READY)


def _queries(db: Backend, stored: Source, queries: int | str | None, condition: str | None) -> Source:
    """Without a primary key, as a view is, they are named by their columns that are called as the table's key."""
    if isinstance(queries, str):
        with caller_path(db):
            queries = int(value(db, "SELECT $1::pg_catalog.regclass::pg_catalog.oid", queries))
    if queries is None or queries == stored.relation.oid:
        return stored._replace(filter=condition)
    source = Source(describe(db, queries), (), condition)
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


def _weights(attributes: Sequence[Attribute], given: object, queries: Source) -> Floats:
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


def _check(db: Backend, sources: Sequence[Source], attributes: Sequence[Attribute], same: Sequence[str]) -> None:
    """Let PostgreSQL check the filters and the caller's rights, before any work."""
    for source in sources:
        names = [*(attribute.name for attribute in attributes), *(source.relation.column(name).name for name in same)]
        with as_caller(db):
            db.rows(f"SELECT * FROM {source.rows(names)} LIMIT 0")


def _check_size(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise SolidError(
            f"the join would write about {pairs} pairs, but the limit is {MOST_PAIRS}",
            "Lower k or the radius, or join a part at a time with query_filter.",
            OVER_LIMIT,
        )


def _own(loaded: Loaded, sides: Sides) -> Array:
    """In a self-join, the row that each query is. With two filters, a row that passes both was read twice."""
    own = np.arange(len(loaded.sources))
    if loaded.sources.any():
        rows, queries = (zip(*(key[side] for key in loaded.keys), strict=True) for side in (sides.rows, sides.queries))
        places = dict(zip(rows, sides.rows.tolist(), strict=True))
        own[sides.queries] = [places.get(key, -1) for key in queries]
    return own


def _pairs(searcher: Searcher, sides: Sides, k: int | None, radius: float, one_to_one: bool) -> Iterable[Pairs]:
    if not one_to_one:
        _check_size(neighbours.expected_pairs(searcher, sides, k, radius))
        return neighbours.join(searcher, sides, k, radius)
    assert k
    hint = "Split the rows with same, or lower k."
    for queries, rows in matching.groups(searcher, sides):
        slots = len(queries) * min(k, len(rows))
        limits.at_most("the number of matches wanted", slots, matching.MOST_SLOTS, hint)
        if searcher.exact:
            limits.at_most("the number of pairs to weigh exactly", slots * len(rows), matching.DENSE_PAIRS, hint)
    return matching.match(searcher, sides, k, radius)


def _gathered(parts: Iterable[Pairs], size: int = 20_000) -> Iterable[Pairs]:
    """In batches that are worth a statement."""
    waiting, count = [], 0
    for part in parts:
        waiting.append(part)
        count += len(part.rows)
        if count >= size:
            yield Pairs(*map(np.concatenate, zip(*waiting, strict=True)))
            waiting, count = [], 0
    if count:
        yield Pairs(*map(np.concatenate, zip(*waiting, strict=True)))
