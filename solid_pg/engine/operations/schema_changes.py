"""Following the user's DDL, where that takes Python. The event triggers call these, with their owner's rights."""

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.store import Entry
from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.functions import GUARD
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Relation, describe
from solid_pg.engine.distance.query_sql import write_names
from solid_pg.engine.index import build as index
from solid_pg.engine.network.overloads import write_overloads
from solid_pg.engine.operations import maintenance

_GUARDED = """
SELECT array_agg(attname::text) FROM pg_proc p
JOIN pg_depend ON (classid, objid, refclassid) = ('pg_proc'::regclass, p.oid, 'pg_class'::regclass)
JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE pronamespace = $2::regnamespace AND proname = $1::name
"""

_WITHOUT_OVERLOADS = """
SELECT DISTINCT relation::oid AS oid FROM solid._parts
WHERE kind = 'network' AND solid._overloads(relation, kind) = '{}'
"""


def after_drop(db: Backend) -> None:
    """Write the overloads again for the networks that a CASCADE has spared."""
    for row in db.rows(_WITHOUT_OVERLOADS):
        write_overloads(db, describe(db, row["oid"]))


def after_alter(db: Backend) -> None:
    """Follow renamed columns, enum labels and pgvector's schema."""
    for row in db.rows("SELECT DISTINCT relation::oid AS oid FROM solid._altered WHERE renamed"):
        follow_renames(db, describe(db, row["oid"]))
    for row in db.rows("SELECT DISTINCT relation::oid AS oid FROM solid._altered WHERE outdated"):
        maintenance.store_again_as_owner(db, describe(db, row["oid"]))


def follow_renames(db: Backend, relation: Relation) -> None:
    """Of columns. A client calls it too, since no event trigger keeps its catalog in step."""
    for part in catalog.entries(db, relation.oid):
        _follow_rename(db, relation, part)


def _follow_rename(db: Backend, relation: Relation, part: Entry) -> None:
    """The guard's dependencies are the columns' present names, and one statement renames only one."""
    present = value(db, _GUARDED, f"{part.prefix}_{GUARD}", ident(db.schema))
    [stored] = catalog.stored(db, relation.oid, part.kind, part.name, whole=False)
    old, new = set(stored["columns"]) - set(present or ()), set(present or ()) - set(stored["columns"])
    if len(old) != 1 or len(new) != 1:
        return
    renamed = new.pop()
    columns = [renamed if column in old else column for column in stored["columns"]]
    db.rows(f"UPDATE {db.parts} SET columns = $2, revision = DEFAULT WHERE prefix = $1", part.prefix, columns)
    if part.kind != "network":
        write_names(catalog.functions(db, relation, part.prefix), columns[: len(stored["attributes"])])
    if part.kind == "index":
        index.write_named(index.stored(db, relation))
