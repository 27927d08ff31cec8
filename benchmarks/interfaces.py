"""The same calls on the table `items` through each interface. Each takes a row's key."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import django
import numpy as np
import sqlalchemy as sa
from django import db
from django.conf import settings
from django.test.utils import isolate_apps
from pgvector.django import VectorField
from pgvector.sqlalchemy import VECTOR
from psycopg.types.json import Jsonb
from sqlalchemy.orm import DeclarativeBase, Session

from benchmarks import database
from benchmarks.database import Connection
from solid_pg.client import Table
from solid_pg.orm import django as solid_django
from solid_pg.orm import sqlalchemy as solid_sqlalchemy

Calls = dict[str, Callable[[int], Any]]

SQL = {
    "scan": "SELECT t.id, solid_dist(t, q) FROM items t, items q WHERE q.id = %s ORDER BY 2 LIMIT 10",
    "knn": "SELECT n.* FROM items q, solid_knn(q, 10) n WHERE q.id = %s",
    "filtered": "SELECT n.* FROM items q, solid_knn(q, 10, 'id < $1::int', ARRAY['{half}']) n WHERE q.id = %s",
    "embed": "SELECT solid_embed(t) FROM items t WHERE id = %s",
    "impute": "SELECT i.* FROM items t, solid_impute(t) i WHERE t.id = %s",
    "estimate": "SELECT e.* FROM items t, solid_estimate(t) e WHERE t.id = %s",
}


def sql(connection: Connection, half: int) -> Calls:
    """`half` is the key under which rows pass the filter."""

    def run(statement: str, value: Any) -> Any:
        return connection.execute(statement, [value]).fetchall()

    def paged(key: int) -> Any:
        search = "SELECT n.* FROM items q, solid_knn(q, 10, after => %s::jsonb) n WHERE q.id = %s"
        last, distance = run(SQL["knn"], key)[-1]
        return connection.execute(search, [Jsonb({"id": last, "distance": distance}), key]).fetchall()

    calls: Calls = {name: partial(run, statement.format(half=half)) for name, statement in SQL.items()}
    by_values = "SELECT * FROM solid_knn(NULL::items, %s::jsonb, 10)"
    return calls | {"two pages": paged, "partial": lambda key: run(by_values, Jsonb(_partial(key)))}


def _partial(key: int) -> dict[str, float]:
    """A query for a table that has a price."""
    return {"price": math.sin(key)}


def psycopg(connection: Connection, half: int) -> Calls:
    items = Table(connection, "items")
    filtered = partial(items.nearest, where="id < %s", params=[half])
    return {
        "scan": items.scan,
        "knn": items.nearest,
        "filtered": filtered,
        "embed": items.embed,
        "impute": items.impute,
        "estimate": items.estimate,
        "two pages": lambda key: items.nearest(key, after=items.nearest(key)[-1]),
        "partial": lambda key: items.nearest(_partial(key)),
    }


def _types(connection: Connection) -> dict[str, str]:
    query = (
        "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum > 1"
    )
    return dict(connection.execute(query).fetchall())


@contextmanager
def through_sqlalchemy(connection: Connection, half: int) -> Iterator[Calls]:
    """With `plain`, a query of ten rows by key."""

    class Base(DeclarativeBase):
        pass

    kinds = {"vector": VECTOR, "real": sa.REAL, "text": sa.Text}
    columns = [sa.Column(name, kinds[kind]) for name, kind in _types(connection).items()]
    table = sa.Table("items", Base.metadata, sa.Column("id", sa.Integer, primary_key=True), *columns)
    item: Any = type("Item", (Base,), {"__table__": table})
    info = connection.info
    arguments = {"dbname": info.dbname, "host": info.host, "port": info.port, "user": info.user}
    engine = sa.create_engine("postgresql+psycopg://", connect_args=arguments, isolation_level="AUTOCOMMIT")

    def scan(key: int) -> Any:
        distance = solid_sqlalchemy.distance(item, key).label("distance")
        return sa.select(item, distance).order_by(distance).limit(10)

    statements: Calls = {
        "plain": lambda key: sa.select(item).where(item.id.in_(range(key, key + 10))),
        "scan": scan,
        "knn": partial(solid_sqlalchemy.nearest, item),
        "filtered": lambda key: solid_sqlalchemy.nearest(item, key, where=item.id < half),
        "embed": lambda key: sa.select(solid_sqlalchemy.embed(item)).where(item.id == key),
        "impute": lambda key: sa.select(item.id, solid_sqlalchemy.impute(item).c[1]).where(item.id == key),
        "estimate": lambda key: sa.select(item.id, *solid_sqlalchemy.estimate(item).c).where(item.id == key),
        "two pages": lambda key: solid_sqlalchemy.nearest(item, key, after=run(statements["knn"], key)[-1]),
        "partial": lambda key: solid_sqlalchemy.nearest(item, _partial(key)),
    }
    with Session(engine) as session:

        def run(statement: Callable[[int], Any], key: int) -> Any:
            return session.execute(statement(key)).all()

        yield {name: partial(run, statement) for name, statement in statements.items()}
    engine.dispose()


@contextmanager
def through_django(connection: Connection, half: int) -> Iterator[Calls]:
    """With `plain`, a query of ten rows by key."""
    if not settings.configured:
        info = connection.info
        names = {"NAME": info.dbname, "HOST": info.host, "PORT": info.port, "USER": info.user}
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **names}})
        django.setup()
    kinds = {"vector": VectorField, "real": db.models.FloatField, "text": db.models.TextField}
    fields = {name: kinds[kind](null=True) for name, kind in _types(connection).items()}
    with isolate_apps("benchmarks"):
        meta = type("Meta", (), {"app_label": "benchmarks", "db_table": "items"})
        model: Any = type("Item", (db.models.Model,), {"__module__": __name__, "Meta": meta, **fields})
        items, field = model.objects, next(iter(fields))
        yield {
            "plain": lambda key: list(items.filter(pk__in=range(key, key + 10))),
            "scan": lambda key: list(items.annotate(distance=solid_django.Distance(key)).order_by("distance")[:10]),
            "knn": partial(solid_django.nearest, items),
            "filtered": lambda key: solid_django.nearest(items.filter(id__lt=half), key),
            "embed": lambda key: list(items.filter(pk=key).values_list(solid_django.Embedding())),
            "impute": lambda key: list(items.filter(pk=key).values_list(solid_django.Imputed(field))),
            "estimate": lambda key: list(items.filter(pk=key).values_list(solid_django.Estimate(field, "value"))),
            "two pages": lambda key: solid_django.nearest(items, key, after=solid_django.nearest(items, key)[-1]),
            "partial": lambda key: solid_django.nearest(items, _partial(key)),
        }
    db.connection.close()


ORMS = {"SQLAlchemy": through_sqlalchemy, "Django": through_django}


def milliseconds(calls: list[Callable[[int], Any]], keys: list[int]) -> list[float]:
    """Each call's median. They take turns, in a shuffled order, so that drift and warm caches favour none."""
    rng = np.random.default_rng(0)
    times = np.empty((len(calls), len(keys)))
    for place, key in enumerate(keys):
        for turn in rng.permutation(len(calls)):
            times[turn, place] = database.seconds(partial(calls[turn], key))
    return list(1000 * np.median(times, axis=1))
