"""`solid_dist` and the index where pgvector is but this extension is not.

The same engine runs on the client, and keeps all that it makes in the table's schema.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import caller_path, value
from solid_pg.engine.db.functions import TAG_LENGTH, new_prefix
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Relation, describe
from solid_pg.engine.db.tables import create_private_table
from solid_pg.engine.index import build as index
from solid_pg.engine.operations import fitting, schema_changes
from solid_pg.errors import NOT_READY, SolidError

_PARTS = """relation regclass, kind text, name text, prefix text, previous text, revision uuid, format integer,
            columns text[], attributes jsonb, settings jsonb, payload bytea, changes bigint, partitions regclass[],
            created_at timestamp with time zone DEFAULT clock_timestamp(), PRIMARY KEY (relation, kind, name)"""
_TAG = f"""SELECT min(left(proname, {TAG_LENGTH})) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
           WHERE c.oid = $1::oid AND pronamespace = relnamespace AND proname ~ $2
             AND pg_has_role(proowner, 'USAGE')"""


@contextmanager
def opened(db: PsycopgDatabase, table: str) -> Iterator[Relation]:
    """A transaction on a table that the caller owns, with `db` pointed at that table's catalog."""
    with db.transaction():
        with caller_path(db):
            oid = value(db, "SELECT $1::pg_catalog.regclass::pg_catalog.oid", table)
        relation = describe(db, oid)
        db.progress.subject = relation.label
        if not relation.vector_schema:
            raise SolidError("pgvector is not installed in this database", "Run CREATE EXTENSION vector.", NOT_READY)
        catalog.lock(db, relation)
        tag = value(db, _TAG, str(oid), catalog.GENERATED) or new_prefix()[:TAG_LENGTH]
        db.schema, db.parts = relation.schema, ident(relation.schema, f"{tag}_parts")
        if not value(db, "SELECT to_regclass($1)::text", db.parts):
            create_private_table(db, db.parts, _PARTS, "What solid-pg has learnt from a table.")
        schema_changes.follow_renames(db, relation)
        yield relation
        if not catalog.entries(db, relation.oid):
            db.rows(f"DROP TABLE {db.parts}")


def tidy(db: PsycopgDatabase, table: str) -> None:
    """Drop the tables of a replaced index, if its successor is committed and nobody still searches them."""
    with opened(db, table) as relation:
        for part in catalog.entries(db, relation.oid)[:1]:
            catalog.sweep(db, part.prefix)


def fit(db: PsycopgDatabase, table: str, **options: Any) -> None:
    """Fit with the options of `solid_fit`."""
    with opened(db, table) as relation:
        fitting.fit(db, relation, **options)
    tidy(db, table)


def create_index(db: PsycopgDatabase, table: str, **options: Any) -> None:
    """Build with the options of `solid_create_index`."""
    with opened(db, table) as relation:
        index.create(db, relation, **options)
    tidy(db, table)


def drop_index(db: PsycopgDatabase, table: str) -> None:
    with opened(db, table) as relation:
        index.drop(db, relation)


def drop(db: PsycopgDatabase, table: str) -> None:
    with opened(db, table) as relation:
        fitting.drop(db, relation)
