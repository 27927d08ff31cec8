"""A small shop, and the reference answers that the application APIs must reproduce."""

import numpy as np
import pytest
from psycopg.conninfo import make_conninfo

from solid_pg.client import Table

SCHEMA = """
CREATE TABLE brands (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE items (
    id integer PRIMARY KEY,
    photo vector(3),
    price numeric(7, 2),
    "Net %" real,
    items real,
    kind varchar(5),
    added date,
    extra jsonb,
    brand_id integer REFERENCES brands
);
CREATE TABLE reviews (id integer PRIMARY KEY, item_id integer REFERENCES items, stars integer NOT NULL);
CREATE SCHEMA "Far Away";
CREATE TABLE "Far Away".parts (lot text, number integer, width real, height real, PRIMARY KEY (lot, number));
INSERT INTO brands VALUES (0, 'plain'), (1, 'O''Neil $1 %s'), (2, 'other');
"""

HOSTILE = "-c extra_float_digits=0 -c DateStyle=SQL,DMY -c IntervalStyle=sql_standard -c TimeZone=Asia/Kolkata"
"""Connection options under which the text of a value does not read back as that value."""
# Its readings differ only in digits that extra_float_digits = 0 drops, and each occurs three times.
GAUGES = """
CREATE SCHEMA lab;
CREATE TABLE lab.gauges (id integer PRIMARY KEY, reading float8, taken timestamptz);
INSERT INTO lab.gauges SELECT 61 - n, 1e15 + n % 20 * 0.25, '2020-01-02 03:00Z'::timestamptz + n * interval '1 hour'
FROM generate_series(1, 60) n;
"""
BY_READING = sorted(range(1, 61), key=lambda key: ((61 - key) % 20, key))
"""The gauges by their distance from gauge 1, which has the lowest reading, and then by key."""


class Shop:
    columns = ("photo", "price", "Net %", "items")

    def __init__(self, connection):
        self.connection = connection

    def fill(self):
        self.connection.execute(SCHEMA)
        rng = np.random.default_rng(0)
        values = (rng.normal(size=(120, 1)) + 0.4 * rng.normal(size=(120, 6))).round(2)
        rows = []
        for key, row in enumerate(values.tolist(), 1):
            cells = [str(row[:3]), 20 + 5 * row[3], row[4], row[5]]
            if key % 3 == 0:
                cells[key % 4] = None
            rows.append((key, *cells, ("hat", "shoe")[key % 2], key, f'{{"size": {{"eu": {key % 5}}}}}', key % 3))
        with self.connection.cursor() as cursor:
            cursor.executemany(
                "INSERT INTO items VALUES (%s, %s, %s, %s, %s, %s, '2020-01-01'::date + %s, %s, %s)", rows
            )
        self.connection.execute(
            "INSERT INTO reviews SELECT id, id, id % 5 + 1 FROM items;"
            """INSERT INTO "Far Away".parts SELECT kind, id, price, "Net %" FROM items; ANALYZE"""
        )
        return self

    def fit(self):
        self.connection.execute("CALL solid_fit('items', columns => %s::text[], seed => 1)", [list(self.columns)])
        return self

    def scan(self, query, where="true", weights=""):
        """The five nearest by solid_dist. `query` is SQL, in which q is item 7."""
        return self.ranked(
            f"SELECT t.id, solid_dist(t, {query}{weights})"
            f" FROM items t, items q WHERE q.id = 7 AND {where} ORDER BY 2, 1 LIMIT 5"
        )

    def knn(self, where="true", query="q", options=""):
        """The five nearest by an exact solid_knn."""
        return self.ranked(
            f"SELECT n.* FROM items q, solid_knn({query}, 5, filter => $f${where}$f$, exact => true{options}) n"
            " WHERE q.id = 7"
        )

    def ranked(self, statement):
        rows = self.connection.execute(statement).fetchall()
        assert rows
        return [(key, pytest.approx(distance, abs=1e-6)) for key, distance in rows]

    def count(self, view):
        return self.connection.execute(f"SELECT count(*) FROM solid.{view}").fetchone()[0]


@pytest.fixture
def shop(db):
    return Shop(db).fill()


@pytest.fixture
def bare_shop(bare_db):
    return Shop(bare_db).fill()


@pytest.fixture
def managed(bare_shop, parameters):
    """The connection string of an ordinary role that owns the tables, in a database with pgvector alone."""
    admin = bare_shop.connection
    admin.execute("CREATE ROLE tenant; GRANT CREATE ON SCHEMA public TO tenant")
    admin.execute("ALTER TABLE items OWNER TO tenant; ALTER TABLE reviews OWNER TO tenant")
    yield make_conninfo(**parameters(admin), options="-c role=tenant")
    admin.execute("DROP OWNED BY tenant CASCADE; DROP ROLE tenant")


@pytest.fixture(scope="module")
def indexed(server):
    """A fitted, trained and indexed shop that a module's tests share, so they must leave it as it is."""
    with server.connect() as admin:
        admin.execute("CREATE DATABASE indexed_shop")
        with server.connect("indexed_shop") as connection:
            connection.execute("CREATE EXTENSION solid_pg CASCADE")
            made = Shop(connection).fill().fit()
            connection.execute("CALL solid_train_aann('items', columns => %s::text[])", [list(Shop.columns)])
            connection.execute("CALL solid_create_index('items')")
            connection.execute("""CALL solid_fit('"Far Away".parts')""")
            connection.execute("""CALL solid_create_index('"Far Away".parts')""")
            yield made
        admin.execute("DROP DATABASE indexed_shop WITH (FORCE)")


@pytest.fixture(scope="session")
def gauges(server):
    """The connection string of a database without the extension, in which lab.gauges is indexed by its reading."""
    with server.connect() as admin:
        admin.execute("CREATE DATABASE gauges")
    with server.connect("gauges") as connection:
        connection.execute(f"CREATE EXTENSION vector; {GAUGES}")
        Table(connection, "lab.gauges").fit_and_index(columns=["reading"], metrics={"reading": "l2"})
    return make_conninfo(server.url("gauges"), options=HOSTILE)


def pages(search, size=7):
    """All that `search(k, after)` gives, page by page."""
    found = list(search(size, None))
    while len(found) < 200 and (page := list(search(size, found[-1]))):
        found += page
    return found


@pytest.fixture
def parameters():
    """Gives the keyword arguments that open another connection like the one passed."""
    return lambda connection: {
        "host": connection.info.host,
        "port": connection.info.port,
        "user": connection.info.user,
        "dbname": connection.info.dbname,
    }
