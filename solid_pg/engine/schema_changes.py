"""Following the user's DDL. Anyone can call these, so they go by the system catalogs and take no arguments."""

from dataclasses import replace
from functools import partial

from solid_pg.engine import catalog, distance_sql, fitting, index, networks
from solid_pg.engine.catalog import Part
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import GUARD, drop_public
from solid_pg.engine.loaded import open_part
from solid_pg.engine.query_sql import write_names
from solid_pg.engine.relation import Relation, describe

_GUARD = "SELECT oid FROM pg_proc WHERE pronamespace = 'solid'::regnamespace AND proname = (prefix || '_' || $1)::name"


def _part(db: Backend, oid: int, prefix: str) -> Part:
    return next(part for part in catalog.read(db, oid) if part.prefix == prefix)


def after_drop(db: Backend) -> None:
    """Remove each part that a CASCADE has broken."""
    broken = f"""SELECT relation::oid AS oid, prefix, EXISTS (SELECT FROM pg_class WHERE oid = relation) AS stands
                 FROM solid._usable WHERE NOT EXISTS ({_GUARD})"""
    rows = db.rows(broken, GUARD)
    parts = [_part(db, row["oid"], row["prefix"]) for row in rows]
    # All go from the catalog first, so that no overload is written again for a part that is broken too.
    db.elevated(lambda: db.rows("DELETE FROM solid._parts WHERE prefix = ANY ($1)", [part.prefix for part in parts]))
    for row, part in zip(rows, parts, strict=True):
        if row["stands"]:
            relation = describe(db, row["oid"])
            db.elevated(partial(_drop_overloads, db, relation, part))
            db.notice(f"dropped the {part.kind} of {relation.label} too, because it used what was dropped")
        catalog.sweep(db, part.prefix, wait=part.kind == "index")


def _drop_overloads(db: Backend, relation: Relation, part: Part) -> None:
    if part.kind == "network":
        networks.write_overloads(db, relation)
    else:
        names = index.PUBLIC if part.kind == "index" else distance_sql.PUBLIC
        drop_public(db, relation, catalog.public_schema(db), names)


def after_alter(db: Backend) -> None:
    """Follow renamed columns, and attached or detached partitions."""
    for row in db.rows("SELECT relation::oid AS oid, prefix, renamed, repartitioned FROM solid._altered"):
        relation, part = describe(db, row["oid"]), _part(db, row["oid"], row["prefix"])
        if row["renamed"]:
            db.elevated(partial(_follow_rename, db, relation, part))
        elif row["repartitioned"] and relation.owned:
            index.reconcile(db, relation, part)


def _follow_rename(db: Backend, relation: Relation, part: Part) -> None:
    """The guard's dependencies are the columns' present names, and one statement renames only one."""
    present = value(
        db,
        f"""SELECT array_agg(attname::text) FROM (SELECT $2 AS prefix) part, pg_depend
            JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE classid = 'pg_proc'::regclass AND objid = ({_GUARD}) AND refclassid = 'pg_class'::regclass""",
        GUARD,
        part.prefix,
    )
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
    if part.kind == "model":
        distance_sql.DistanceSql(functions, fitting.stored_model(relation, part)).write_scan()
    elif part.kind == "index":
        index.write_named(functions, open_part(db, relation, part))
