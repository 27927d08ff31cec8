"""A seeded table whose columns all follow two hidden values, and small helpers for the network and index tests."""

from contextlib import contextmanager

import numpy as np

from tests.queries import column

COLUMNS = "photo vector(4), sizes integer[], price double precision, stock integer, kind text, sold boolean"
ATTRIBUTES = "photo, sizes, price, stock, kind, sold"
# Training is quicker with fewer patterns of gaps.
FEW = "columns => '{photo,price,stock}'"


def vectors(db, sql):
    return np.array(column(db, f"SELECT v::real[] FROM ({sql}) s(v)"))


def report_every_step(db):
    """Progress is otherwise reported only after some seconds."""
    db.execute("DO LANGUAGE plpython3u 'from solid_pg.engine.db import progress as p; p._SECONDS_BETWEEN_REPORTS = 0'")


def make_items(db, rows=300, missing=0.25):
    """`whole` is complete. `items` is the same with gaps, except in every fifth row."""
    db.execute(f"CREATE TABLE whole (id integer PRIMARY KEY, {COLUMNS}); SELECT setseed(0.5)")
    db.execute(
        f"""INSERT INTO whole
            SELECT id, l2_normalize(ARRAY[1, x, y, x * y + random() / 50]::vector), ARRAY[20 * x, 20 * y, 10 * (x + y)],
                   100 * x + random(), 50 * y + 10 * x, (ARRAY['bag', 'hat', 'shoe'])[1 + floor(3 * x)], y > 0.5
            FROM (SELECT id, random() AS x, random() AS y FROM generate_series(1, {rows}) id) hidden"""
    )
    cells = (f"CASE WHEN id % 5 = 0 OR random() >= {missing} THEN {name} END" for name in ATTRIBUTES.split(", "))
    db.execute("CREATE TABLE items (LIKE whole INCLUDING ALL)")
    db.execute(f"INSERT INTO items SELECT id, {', '.join(cells)} FROM whole")


def index(db, table="items", options=f", {FEW}"):
    db.execute(f"CALL solid_fit('{table}'{options})")
    db.execute(f"CALL solid_create_index('{table}')")


@contextmanager
def own_database(server, name):
    """A connection to a database that a whole module shares, since training takes a while."""
    with server.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with server.connect(name) as db:
            db.execute("CREATE EXTENSION solid_pg CASCADE")
            yield db
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
