"""Following the user's DDL. Anyone can call these, so they go by the system catalogs and take no arguments."""

from functools import partial

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.store import Entry
from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.functions import GUARD, drop_public
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Relation, describe
from solid_pg.engine.distance import distance_sql
from solid_pg.engine.distance.query_sql import write_names
from solid_pg.engine.index import build as index
from solid_pg.engine.index import search_sql
from solid_pg.engine.network import training as networks
from solid_pg.engine.operations import maintenance

_GUARDED = """
SELECT array_agg(attname::text) FROM pg_proc p
JOIN pg_depend ON (classid, objid, refclassid) = ('pg_proc'::regclass, p.oid, 'pg_class'::regclass)
JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE pronamespace = $2::regnamespace AND proname = $1::name
"""

_PARTITIONS = """
SELECT EXISTS (SELECT FROM unnest(present) p WHERE p <> ALL (partitions) AND pg_relation_size(p) > 0) AS gained_rows,
       NOT partitions <@ present AS lost_rows,
       relrowsecurity AND relforcerowsecurity AND NOT (rolsuper OR rolbypassrls) AS hidden_from_owner
FROM solid._usable, solid._partitions(relation) present, pg_class c JOIN pg_roles r ON r.oid = relowner
WHERE prefix = $1 AND c.oid = relation
"""


def _part(db: Backend, oid: int, prefix: str) -> Entry:
    return next(part for part in catalog.entries(db, oid) if part.prefix == prefix)


def after_drop(db: Backend) -> None:
    """Remove each part that a CASCADE has broken."""
    rows = db.rows(
        """SELECT relation::oid AS oid, prefix, EXISTS (SELECT FROM pg_class WHERE oid = relation) AS stands
           FROM solid._usable WHERE prefix IN (SELECT solid._broken())"""
    )
    parts = [_part(db, row["oid"], row["prefix"]) for row in rows]
    # All go from the catalog first, so that no overload is written again for a part that is broken too.
    db.elevated(lambda: db.rows("DELETE FROM solid._parts WHERE prefix = ANY ($1)", [part.prefix for part in parts]))
    for row, part in zip(rows, parts, strict=True):
        if row["stands"]:
            relation = describe(db, row["oid"])
            db.elevated(partial(_drop_overloads, db, relation, part))
            db.notice(f"dropped the {part.kind} of {relation.label} too, because it used what was dropped")
    for part in parts:
        catalog.sweep(db, part.prefix, wait=True)


def _drop_overloads(db: Backend, relation: Relation, part: Entry) -> None:
    if part.kind == "network":
        networks.write_overloads(db, relation)
    else:
        names = search_sql.PUBLIC if part.kind == "index" else distance_sql.PUBLIC
        drop_public(db, relation, catalog.public_schema(db), names)


def after_alter(db: Backend) -> None:
    """Follow renamed columns, and partitions that came or went."""
    for row in db.rows("SELECT relation::oid AS oid, prefix, renamed, repartitioned FROM solid._altered"):
        relation = describe(db, row["oid"])
        if row["renamed"]:
            db.elevated(partial(_follow_rename, db, relation, _part(db, row["oid"], row["prefix"])))
        elif row["repartitioned"]:
            _follow_partitions(db, relation, row["prefix"])


def _follow_partitions(db: Backend, relation: Relation, prefix: str) -> None:
    """An empty partition needs no reading. Codes without rows do no harm, so they stay if the owner cannot look."""
    [change] = db.rows(_PARTITIONS, prefix)
    if change["gained_rows"] or (change["lost_rows"] and not change["hidden_from_owner"]):
        maintenance.refresh_as_owner(db, relation, [])
    else:
        catalog.note_partitions(db, prefix)


def follow_renames(db: Backend, relation: Relation) -> None:
    """For a client's catalog, which no event trigger keeps in step."""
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
