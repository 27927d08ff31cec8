"""A small table with a mixed-case name, ordinary roles to use it, and a list of what solid_pg has generated."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.queries import column

TABLE = '"Shop"."Items"'
COLUMNS = 'id int PRIMARY KEY, tenant text, photo vector(2), "Price" float8, size int, colour text, note text'
FIT = f"CALL public.solid_fit('{TABLE}', columns => '{{photo,Price,size,colour}}')"
TRAIN = f"CALL public.solid_train_aann('{TABLE}', method => 'paper')"
INDEX = f"CALL public.solid_create_index('{TABLE}')"
DISTANCES = f"SELECT public.solid_dist(t, q) FROM {TABLE} t, {TABLE} q WHERE q.id = 2 ORDER BY t.id"
EMBEDDINGS = f"SELECT public.solid_embed(t)::text FROM {TABLE} t ORDER BY t.id"
NEIGHBOURS = f"SELECT n.* FROM {TABLE} q, public.solid_knn(q, 5) n WHERE q.id = 2"


def rows(first, last):
    return f"""SELECT n, CASE n % 6 WHEN 2 THEN 'Reader' ELSE 'other' END, ARRAY[n, n % 7]::public.vector,
                      CASE WHEN n % 5 > 0 THEN n + 0.123456 END, n / 3, CASE WHEN n % 4 > 0 THEN 'shade' || n % 3 END
               FROM generate_series({first}, {last}) n"""


def create(db, *steps, layout=None):
    """60 rows that "Owner" owns; then the steps, run as that role."""
    for role in ("Owner", "Reader"):
        if not db.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
            db.execute(f'CREATE ROLE "{role}" LOGIN')
    db.execute('CREATE SCHEMA "Shop" AUTHORIZATION "Owner"; GRANT USAGE ON SCHEMA "Shop" TO PUBLIC')
    with acting(db, "Owner"):
        db.execute(f"CREATE TABLE {TABLE} ({COLUMNS}) {layout or ''}")
        for step in (f"INSERT INTO {TABLE} {rows(1, 60)}", *steps):
            db.execute(step)


@contextmanager
def acting(db, role):
    db.execute(f'SET SESSION AUTHORIZATION "{role}"')
    yield
    db.execute("RESET SESSION AUTHORIZATION")


def answers(db, queries=(DISTANCES, EMBEDDINGS, NEIGHBOURS)):
    return [db.execute(query).fetchall() for query in queries]


def refusal(db, sql, error=psycopg.errors.InsufficientPrivilege):
    """The message, detail and hint of the error that a statement must raise."""
    with pytest.raises(error) as caught:
        db.execute(sql)
    diag = caught.value.diag
    return " ".join(filter(None, [diag.message_primary, diag.message_detail, diag.message_hint]))


def side_table(db):
    return column(db, "SELECT side_table::text FROM solid.indexes")[0]


def coded(db):
    return column(db, f"SELECT key0 FROM {side_table(db)} ORDER BY 1")


def generated(db):
    """Whatever of solid_pg's is not a member of the extension."""
    return column(
        db,
        """SELECT name FROM (
               SELECT tableoid, oid, proname FROM pg_proc UNION ALL SELECT tableoid, oid, relname FROM pg_class
               UNION ALL SELECT tableoid, oid, tgname FROM pg_trigger
           ) o(class, oid, name)
           WHERE name ~ '^(_?solid|_refresh|_repair)_' AND NOT EXISTS (SELECT FROM pg_depend
                                                    WHERE (classid, objid, deptype) = (class, oid, 'e'))""",
    )
