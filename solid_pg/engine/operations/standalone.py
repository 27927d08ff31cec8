"""`solid_dist` where pgvector is but this extension is not: fitted on the client, kept in the table's schema."""

from typing import Any

from solid_pg.engine.db.database import caller_path, value
from solid_pg.engine.db.functions import GUARD, TAG_LENGTH, Functions, drop_private, drop_public, new_prefix
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.db.relation import Relation, describe
from solid_pg.engine.distance import model
from solid_pg.engine.distance.distance_sql import PUBLIC, DistanceSql
from solid_pg.errors import NOT_READY, SolidError


def _find(db: PsycopgDatabase, table: str) -> tuple[Relation, str | None]:
    """The table, and the prefix of its present functions."""
    with caller_path(db):
        oid = value(db, "SELECT $1::pg_catalog.regclass::pg_catalog.oid", table)
    relation = describe(db, oid)
    relation.require_owner()
    prefix = value(
        db,
        """SELECT left(proname, -length($2)) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
           WHERE c.oid = $1::oid AND pronamespace = relnamespace AND right(proname, length($2)) = $2""",
        str(oid),
        f"_{GUARD}",
    )
    return relation, prefix


def fit(db: PsycopgDatabase, table: str, **options: Any) -> None:
    """Fit with the options of `solid_fit`, and replace the table's functions in one transaction."""
    with db.transaction():
        relation, former = _find(db, table)
        if not relation.vector_schema:
            raise SolidError("pgvector is not installed in this database", "Run CREATE EXTENSION vector.", NOT_READY)
        fitted = model.fit(db, relation, **options)
        prefix = new_prefix(former)
        DistanceSql(
            Functions(db, relation, prefix, relation.schema, relation.schema, in_extension=False), fitted
        ).write()
        drop_private(db, relation.schema, prefix[:TAG_LENGTH], [prefix])


def drop(db: PsycopgDatabase, table: str) -> None:
    with db.transaction():
        relation, prefix = _find(db, table)
        if prefix:
            drop_public(db, relation, relation.schema, PUBLIC)
            drop_private(db, relation.schema, prefix[:TAG_LENGTH])
