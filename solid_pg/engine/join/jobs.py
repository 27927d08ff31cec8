"""`solid_join` and `solid_duplicates`.

The catalog is read with elevated rights. Everything that touches the user's tables runs as the caller.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.packing import Packing
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance.arithmetic import FLOAT
from solid_pg.engine.join import arguments, distances, reading
from solid_pg.engine.join.reading import Loaded, Source
from solid_pg.engine.join.target import Target
from solid_pg.errors import OVER_LIMIT, SolidError
from solid_pg.methods.arrays import Array
from solid_pg.methods.join import duplicates, matching, neighbours
from solid_pg.methods.join.distances import Distance
from solid_pg.methods.join.ranking import Pairs, Ranker
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.join.workers import Workers
from solid_pg.methods.recall import USUAL_K

MOST_PAIRS = 100_000_000
"""About 5 GB of table."""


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
    reach = math.inf if radius is None else arguments.radius_of(radius)
    if k is not None or radius is None or one_to_one:
        k = limits.whole("k", k, 1 if one_to_one else USUAL_K, 1, limits.NEIGHBOURS)
    model = arguments.model_of(db, relation)
    sketcher = distances.stored(db, relation)
    attributes = sketcher.attributes if sketcher else model.attributes
    stored = Source(relation, arguments.key_of(db, relation), filter)
    asking = arguments.queries_of(db, stored, queries, query_filter)
    sources = [stored] if asking == stored else [stored, asking]
    shares = arguments.weights_of(attributes, weights, asking)
    arguments.check_access(db, sources, attributes, same or ())
    table = Target(db, target, {"query_": asking, "": stored}, {"distance": FLOAT, "rank": "integer"})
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
        with _workers(attributes, progress) as workers:
            searcher = Searcher(Ranker(distance, own), loaded.groups, bool(exact), workers)
            for found in _gathered(_pairs(searcher, sides, k, reach, bool(one_to_one))):
                _check_size(table.rows + len(found.rows))
                keys = [key[found.queries] for key in loaded.keys[: len(asking.key)]]
                table.write(keys + [key[found.rows] for key in loaded.keys[: len(stored.key)]], found[2:])
                served += int((found.ranks == 1).sum())
                progress.done = f"; {served} of {len(sides.queries)} queries are written"
    unmatched = len(sides.queries) - served
    left = f"; {unmatched} of {len(sides.queries)} queries found no match" if unmatched else ""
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
    reach = None if radius is None else arguments.radius_of(radius)
    model = arguments.model_of(db, relation)
    source = Source(relation, arguments.key_of(db, relation), filter)
    shares = arguments.weights_of(model.attributes, weights, source)
    arguments.check_access(db, [source], model.attributes, same or ())
    table = Target(db, target, {"": source}, {"group_id": "integer", "distance": FLOAT})
    loaded = reading.load(db, [source], model.attributes, same or ())
    groups = 0
    if (loaded.groups >= 0).any():
        distance = distances.measured(db, loaded, model, shares)
        ranker = Ranker(distance, np.arange(len(loaded.groups)))
        with _workers(model.attributes, _Progress(db)) as workers:
            found = duplicates.find(Searcher(ranker, loaded.groups, bool(exact), workers), distance, reach)
        order = np.argsort(found.groups, kind="stable")
        table.write([key[found.rows[order]] for key in loaded.keys], [found.groups[order], found.distances[order]])
        groups = int(found.groups.max(initial=0))
        if found.radius is None:
            db.notice(
                f"{relation.label}: no near pairs stand out from ordinary neighbours, "
                "so only identical rows are grouped; give a radius to group more"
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


@contextmanager
def _workers(attributes: Sequence[Attribute], progress: _Progress) -> Iterator[Workers]:
    """They take over the threads that numpy may use, which in the server are `solid.threads`."""
    from threadpoolctl import threadpool_info, threadpool_limits

    threads = min((int(pool["num_threads"]) for pool in threadpool_info()), default=1)
    with threadpool_limits(1):
        # A custom metric calls the database, which only this thread may do.
        yield Workers(1 if Packing(attributes).customs else threads, progress)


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
