"""The catalog: one row of `solid._parts` for each model, network and index."""

import json
from collections.abc import Callable
from typing import NamedTuple

from solid_pg.engine.catalog.records import FORMAT, Part, S, check_format
from solid_pg.engine.db.database import Backend, Row, value
from solid_pg.engine.db.functions import TAG_LENGTH, Functions, drop_private, new_prefix
from solid_pg.engine.db.relation import Relation
from solid_pg.errors import LOCK_NOT_AVAILABLE

SCHEMA = "solid"
_LOCK_CLASS = 0x536F6C69


class Entry(NamedTuple):
    """What can be read of a part in any format."""

    kind: str
    name: str
    prefix: str
    format: int


def entries(db: Backend, oid: int) -> list[Entry]:
    """A table's parts, the model first."""
    select = """SELECT kind, name, prefix, format FROM solid._parts WHERE relation = $1::oid
                ORDER BY kind <> 'model', kind, name"""
    return [Entry(**row) for row in db.elevated(lambda: db.rows(select, str(oid)), read_only=True)]


def stored(db: Backend, oid: int, kind: str | None, name: str | None = None, *, whole: bool = True) -> list[Row]:
    """A table's parts as they are stored; without their payloads unless `whole`."""
    select = f"""
        SELECT format, kind, name, prefix, columns, attributes::text, settings::text,
               COALESCE({"payload" if whole else "NULL"}, ''::bytea) AS payload
        FROM solid._parts WHERE relation = $1::oid AND kind = COALESCE($2, kind) AND name = COALESCE($3, name)
        ORDER BY kind <> 'model', kind, name"""
    rows = db.elevated(lambda: db.rows(select, str(oid), kind, name), read_only=True)
    return [row | {key: json.loads(row[key]) for key in ("attributes", "settings")} for row in rows]


def read(db: Backend, oid: int, kind: type[S], name: str | None = None, *, whole: bool = True) -> list[Part[S]]:
    """A table's parts of one kind. The caller has checked the user's rights."""
    parts = []
    for row in stored(db, oid, kind.kind, name, whole=whole):
        check_format(row["format"])
        settings = kind.from_json(row["settings"])
        parts.append(Part(row["name"], row["prefix"], row["columns"], row["attributes"], settings, row["payload"]))
    return parts


def require(db: Backend, relation: Relation, kind: type[S], name: str = "") -> Part[S]:
    for part in read(db, relation.oid, kind, name):
        return part
    raise kind.absent(relation, name)


def lock(db: Backend, relation: Relation, *, wait: bool = True) -> bool:
    """One change to a table's parts at a time, until the transaction ends."""
    relation.require_owner()
    key = f"{_LOCK_CLASS}, {relation.oid}::oid::integer"
    if wait:
        db.rows(f"SELECT pg_advisory_xact_lock({key})")
        return True
    return bool(value(db, f"SELECT pg_try_advisory_xact_lock({key})"))


def public_schema(db: Backend) -> str:
    return str(
        value(
            db,
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'solid_pg'",
        )
    )


def any_prefix(db: Backend, relation: Relation) -> str | None:
    """The prefix of one of a table's parts, or else of objects that a schema-only dump has left without one."""
    found: str | None = value(
        db,
        """SELECT COALESCE(
               (SELECT min(prefix) FROM solid._usable WHERE relation = $1::oid),
               (SELECT min(proname::text) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
                WHERE c.oid = $1::oid AND pronamespace = 'solid'::regnamespace AND proname ^@ 'solid_'))""",
        str(relation.oid),
    )
    return found


def functions(db: Backend, relation: Relation, prefix: str | None = None) -> Functions:
    """The writer of a part's functions; of a new part if there is no `prefix`."""
    if prefix is None:
        prefix = new_prefix(any_prefix(db, relation))
    return Functions(db, relation, prefix, SCHEMA, public_schema(db))


def save(db: Backend, relation: Relation, part: Part[S]) -> None:
    """Store a part in place of its forerunner. Follow with `sweep`.

    The forerunner's functions stay until the next change, because running queries may still call them. They go at
    once if they would keep a column from being dropped.
    """

    def write() -> None:
        db.rows(
            f"""INSERT INTO solid._parts AS old
                    (relation, kind, name, prefix, format, columns, attributes, settings, payload, changes, partitions)
                VALUES ($1::oid, $2, $3, $4, {FORMAT}, $5, $6::jsonb, $7::jsonb, NULLIF($8, ''),
                        solid._changes($1::oid), solid._partitions($1::oid))
                ON CONFLICT (relation, kind, name) DO UPDATE
                SET (prefix, format, columns, attributes, settings, payload, changes, partitions) =
                    (excluded.prefix, excluded.format, excluded.columns, excluded.attributes, excluded.settings,
                     excluded.payload, excluded.changes, excluded.partitions),
                    created_at = DEFAULT, revision = DEFAULT,
                    previous = CASE WHEN old.columns <@ excluded.columns THEN old.prefix END""",
            str(relation.oid),
            part.settings.kind,
            part.name,
            part.prefix,
            list(part.columns),
            json.dumps(part.descriptions, allow_nan=False),
            part.settings.to_json(),
            part.payload,
        )

    db.elevated(write)


def note_partitions(db: Backend, prefix: str) -> None:
    """Record that an index covers the partitions which its table has now."""
    update = "UPDATE solid._parts SET partitions = solid._partitions(relation) WHERE prefix = $1"
    db.elevated(lambda: db.rows(update, prefix))


def remove(db: Backend, prefix: str, then: Callable[[], object], *, wait: bool = False) -> None:
    """Delete a part, call `then`, and drop the part's objects."""

    def delete() -> None:
        db.rows("DELETE FROM solid._parts WHERE prefix = $1", prefix)
        then()

    db.elevated(delete)
    sweep(db, prefix, wait=wait)


def sweep(db: Backend, prefix: str, *, wait: bool = False) -> None:
    """Drop a table's objects that no part needs. Unless told to wait, leave a side table that is being read."""
    db.elevated(lambda: _sweep(db, prefix[:TAG_LENGTH], wait))


def _sweep(db: Backend, tag: str, wait: bool) -> None:
    parts = db.rows("SELECT prefix, previous, created_at >= now() AS new FROM solid._parts WHERE prefix ^@ $1", tag)
    # After a schema-only dump, overloads that users' views may need call functions that belong to no part.
    called = db.rows(
        f"""SELECT DISTINCT left(ours.proname, {len(new_prefix())}) AS prefix FROM pg_proc ours
            JOIN pg_depend ON (classid, refclassid, refobjid) = (ours.tableoid, ours.tableoid, ours.oid)
            JOIN pg_proc overload ON overload.oid = objid
            WHERE ours.pronamespace = 'solid'::regnamespace AND ours.proname ^@ $1
              AND overload.pronamespace <> ours.pronamespace AND overload.proowner = ours.proowner""",
        tag,
    )
    live = [part["prefix"] for part in parts + called]
    drop_private(db, SCHEMA, tag, live + [part["previous"] for part in parts if part["previous"]])
    for table in db.rows(
        """SELECT oid::regclass::text AS name FROM pg_class
           WHERE relnamespace = 'solid'::regnamespace AND relkind = 'r'
             AND relname ^@ $1 AND NOT relname ^@ ANY ($2)""",
        tag,
        # The trigger solid._retire drops a side table that this transaction replaced.
        live + [part["previous"] for part in parts if part["previous"] and part["new"]],
    ):
        with db.attempt(*(() if wait else (LOCK_NOT_AVAILABLE,))):
            db.rows(f"LOCK TABLE {table['name']} {'' if wait else 'NOWAIT'}")
            db.rows(f"DROP TABLE {table['name']}")
