"""What SQLAlchemy and Django add to a search.

The budget is 1.2 times the raw SQL, plus the ORM's time for a plain query of the same ten rows.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import django
import numpy as np
import sqlalchemy as sa
from django.conf import settings
from django.db import models
from pgvector.django import VectorField
from pgvector.sqlalchemy import VECTOR
from sqlalchemy.orm import DeclarativeBase, Session, mapped_column

from benchmarks import database
from solid_pg.orm import django as solid_django
from solid_pg.orm import sqlalchemy as solid_sqlalchemy

Searches = dict[str, Callable[[int], Any]]

RAW = {
    "scan": "SELECT t.id, solid_dist(t, q) FROM items t, items q WHERE q.id = %s ORDER BY 2 LIMIT 10",
    "index": "SELECT n.* FROM items q, solid_knn(q, 10) n WHERE q.id = %s",
    "index, filtered": "SELECT n.* FROM items q, solid_knn(q, 10, 'price < $1::float8', '{0.5}') n WHERE q.id = %s",
}


def fill(connection: database.Connection, rows: int) -> None:
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(rows, 6))
    columns = {
        name: cause @ rng.normal(size=(6, width)) + rng.normal(size=(rows, width))
        for name, width in (("photo", 64), ("title", 32), ("price", 1))
    }
    missing = rng.random((rows, 3)) < 0.3
    missing[missing.all(axis=1), 0] = False
    database.load(connection, "items", database.blanked(columns, missing))
    connection.execute("CALL solid_fit('items')")
    connection.execute("CALL solid_create_index('items')")


def sqlalchemy_searches(url: dict[str, Any]) -> Searches:
    class Base(DeclarativeBase):
        pass

    class Item(Base):
        __tablename__ = "items"
        id = mapped_column(sa.Integer, primary_key=True)
        photo = mapped_column(VECTOR(64))
        title = mapped_column(VECTOR(32))
        price = mapped_column(sa.REAL)

    session = Session(sa.create_engine("postgresql+psycopg://", connect_args=url, isolation_level="AUTOCOMMIT"))

    def scan(key: int) -> Any:
        distance = solid_sqlalchemy.distance(Item, key).label("distance")
        return session.execute(sa.select(Item, distance).order_by(distance).limit(10)).all()

    return {
        "plain": lambda key: session.execute(sa.select(Item).where(Item.id.in_(range(key, key + 10)))).all(),
        "scan": scan,
        "index": lambda key: session.execute(solid_sqlalchemy.nearest(Item, key)).all(),
        "index, filtered": lambda key: session.execute(
            solid_sqlalchemy.nearest(Item, key, where=Item.price < 0.5)
        ).all(),
    }


def django_searches(url: dict[str, Any]) -> Searches:
    names = {"NAME": url["dbname"], "HOST": url["host"], "PORT": url["port"], "USER": url["user"]}
    settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **names}})
    django.setup()

    class Item(models.Model):
        photo = VectorField(dimensions=64, null=True)
        title = VectorField(dimensions=32, null=True)
        price = models.FloatField(null=True)

        class Meta:
            app_label, db_table = "benchmark", "items"

    items = Item.objects
    return {
        "plain": lambda key: list(items.filter(pk__in=range(key, key + 10))),
        "scan": lambda key: list(items.annotate(distance=solid_django.Distance(key)).order_by("distance")[:10]),
        "index": lambda key: solid_django.nearest(items, key),
        "index, filtered": lambda key: solid_django.nearest(items.filter(price__lt=0.5), key),
    }


def milliseconds(searches: list[Callable[[int], Any]], keys: list[int]) -> list[float]:
    """Each search's median. They take turns, in a shuffled order, so that drift and warm caches favour none."""
    rng = np.random.default_rng(0)
    times: list[list[float]] = [[] for _ in searches]
    for key in keys:
        for turn in rng.permutation(len(searches)):
            times[turn].append(database.seconds(partial(searches[turn], key)))
    return [1000 * statistics.median(each) for each in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--queries", type=int, default=200)
    args = parser.parse_args()
    keys = np.random.default_rng(1).integers(args.rows - 10, size=args.queries).tolist()
    with database.connect() as connection:
        fill(connection, args.rows)
        info = connection.info
        url = {"dbname": info.dbname, "host": info.host, "port": info.port, "user": info.user}

        def raw(statement: str, key: int) -> Any:
            return connection.execute(statement, [key]).fetchall()

        print("| ORM | search | raw SQL, ms | plain query, ms | budget, ms | through the ORM, ms | met |")
        print("|---|---|---|---|---|---|---|")
        for orm, searches in (("SQLAlchemy", sqlalchemy_searches(url)), ("Django", django_searches(url))):
            for name, statement in RAW.items():
                sql, plain, whole = milliseconds([partial(raw, statement), searches["plain"], searches[name]], keys)
                budget = 1.2 * sql + plain
                met = "yes" if whole <= budget else "no"
                print(f"| {orm} | {name} | {sql:.2f} | {plain:.2f} | {budget:.2f} | {whole:.2f} | {met} |")


if __name__ == "__main__":
    main()
