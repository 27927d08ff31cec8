"""Following the user's DDL. Anyone can call these, so they go by the system catalogs and take no arguments."""

from dataclasses import replace
from functools import partial

from solid_pg.engine import catalog, distance_sql, index, maintenance, networks
from solid_pg.engine.catalog import Part
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import GUARD, drop_public
from solid_pg.engine.loaded import open_part
from solid_pg.engine.query_sql import write_names
from solid_pg.engine.relation import Relation, describe

_GUARDED = """
SELECT array_agg(attname::text) FROM pg_proc p
JOIN pg_depend ON (classid, objid, refclassid) = ('pg_proc'::regclass, p.oid, 'pg_class'::regclass)
JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE pronamespace = 'solid'::regnamespace AND proname = $1::name
"""

_PARTITIONS = """
SELECT EXISTS (SELECT FROM unnest(present) p WHERE p <> ALL (partitions) AND pg_relation_size(p) > 0) AS gained_rows,
       NOT partitions <@ present AS lost_rows,
       relrowsecurity AND relforcerowsecurity AND NOT (rolsuper OR rolbypassrls) AS hidden_from_owner
FROM solid._usable, solid._partitions(relation) present, pg_class c JOIN pg_roles r ON r.oid = relowner
WHERE prefix = $1 AND c.oid = relation
"""


def _part(db: Backend, oid: int, prefix: str, *, whole: bool) -> Part:
    return next(part for part in catalog.read(db, oid, whole=whole) if part.prefix == prefix)


def after_drop(db: Backend) -> None:
    """Remove each part that a CASCADE has broken."""
    rows = db.rows(
        """SELECT relation::oid AS oid, prefix, EXISTS (SELECT FROM pg_class WHERE oid = relation) AS stands
           FROM solid._usable WHERE prefix IN (SELECT solid._broken())"""
    )
    parts = [_part(db, row["oid"], row["prefix"], whole=False) for row in rows]
    # All go from the catalog first, so that no overload is written again for a part that is broken too.
    db.elevated(lambda: db.rows("DELETE FROM solid._parts WHERE prefix = ANY ($1)", [part.prefix for part in parts]))
    for row, part in zip(rows, parts, strict=True):
        if row["stands"]:
            relation = describe(db, row["oid"])
            db.elevated(partial(_drop_overloads, db, relation, part))
            db.notice(f"dropped the {part.kind} of {relation.label} too, because it used what was dropped")
    for part in parts:
        catalog.sweep(db, part.prefix, wait=True)


def _drop_overloads(db: Backend, relation: Relation, part: Part) -> None:
    if part.kind == "network":
        networks.write_overloads(db, relation)
    else:
        names = index.PUBLIC if part.kind == "index" else distance_sql.PUBLIC
        drop_public(db, relation, catalog.public_schema(db), names)


def after_alter(db: Backend) -> None:
    """Follow renamed columns, and partitions that came or went."""
    for row in db.rows("SELECT relation::oid AS oid, prefix, renamed, repartitioned FROM solid._altered"):
        relation = describe(db, row["oid"])
        if row["renamed"]:
            db.elevated(partial(_follow_rename, db, relation, _part(db, row["oid"], row["prefix"], whole=True)))
        elif row["repartitioned"]:
            _follow_partitions(db, relation, row["prefix"])


def _follow_partitions(db: Backend, relation: Relation, prefix: str) -> None:
    """An empty partition needs no reading. Codes without rows do no harm, so they stay if the owner cannot look."""
    [change] = db.rows(_PARTITIONS, prefix)
    if change["gained_rows"] or (change["lost_rows"] and not change["hidden_from_owner"]):
        maintenance.refresh_as_owner(db, relation, [])
    else:
        catalog.note_partitions(db, prefix)


def _follow_rename(db: Backend, relation: Relation, part: Part) -> None:
    """The guard's dependencies are the columns' present names, and one statement renames only one."""
    present = value(db, _GUARDED, f"{part.prefix}_{GUARD}")
    old, new = set(part.columns) - set(present or ()), set(present or ()) - set(part.columns)
    if len(old) != 1 or len(new) != 1:
        return
    renamed = new.pop()
    part = replace(part, columns=[renamed if column in old else column for column in part.columns])
    db.rows(
        "UPDATE solid._parts SET columns = $2, revision = DEFAULT WHERE prefix = $1", part.prefix, list(part.columns)
    )
    functions = catalog.functions(db, relation, part.prefix)
    if part.kind != "network":
        write_names(functions, part.attributes(relation))
    if part.kind == "index":
        index.write_named(functions, open_part(db, relation, part))
