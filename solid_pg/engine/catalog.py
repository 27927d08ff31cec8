"""The catalog: one row of `solid._parts` for each model, network and index."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from solid_pg.engine import kinds
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import TAG_LENGTH, Functions, drop_private, new_prefix
from solid_pg.engine.kinds.base import Attribute
from solid_pg.engine.relation import Relation
from solid_pg.errors import LOCK_NOT_AVAILABLE, NOT_READY, SolidError

SCHEMA = "solid"
FORMAT = 1
_LOCK_CLASS = 0x536F6C69
_ATTRIBUTE_FIELDS = [f.name for f in fields(Attribute) if f.name != "column"]

_ABSENT = {
    "model": ("has no similarity model", "solid_fit"),
    "network": ("has no network", "solid_train_aann"),
    "index": ("has no similarity index", "solid_create_index"),
}


@dataclass(frozen=True)
class Part:
    kind: str
    name: str
    prefix: str
    """Starts the name of each object generated for this part."""
    columns: list[str]
    """The attributes' columns, then for an index the key's. Nothing else in the catalog names a column."""
    descriptions: list[dict[str, Any]]
    settings: dict[str, Any]
    payload: bytes | None = field(default=None, repr=False)
    format: int = FORMAT

    def attributes(self, relation: Relation) -> list[Attribute]:
        """Every use of a part starts here, so this is where another format is refused. Dropping needs none."""
        check_format(self.format)
        return [
            kinds.attribute(relation.column(name), **description)
            for name, description in zip(self.columns, self.descriptions, strict=False)
        ]


def descriptions(attributes: Sequence[Attribute]) -> list[dict[str, Any]]:
    return [{key: getattr(attribute, key) for key in _ATTRIBUTE_FIELDS} for attribute in attributes]


def absent(relation: Relation, kind: str, name: str = "") -> SolidError:
    lack, procedure = _ABSENT[kind]
    named = f' named "{name}"' if name else ""
    return SolidError(f"{relation.label} {lack}{named}", f"Run {relation.call(procedure)}.", NOT_READY)


def check_format(found: object) -> None:
    if found != FORMAT:
        raise SolidError(
            f"the model has format {found}, but this solid_pg reads format {FORMAT}",
            "Install the solid_pg that wrote it, or a later one, and run ALTER EXTENSION solid_pg UPDATE.",
            NOT_READY,
        )


def read(db: Backend, oid: int, kind: str | None = None, name: str | None = None, *, whole: bool = True) -> list[Part]:
    """A table's parts; without their payloads unless `whole`. The caller has checked the user's rights."""
    rows = db.elevated(
        lambda: db.rows(
            f"""SELECT format, kind, name, prefix, columns, attributes::text, settings::text,
                       {"payload" if whole else "NULL AS payload"}
                FROM solid._parts WHERE relation = $1::oid AND kind = COALESCE($2, kind) AND name = COALESCE($3, name)
                ORDER BY kind <> 'model', kind, name""",
            str(oid),
            kind,
            name,
        ),
        read_only=True,
    )
    for row in rows:
        row |= {"descriptions": json.loads(row.pop("attributes")), "settings": json.loads(row["settings"])}
    return [Part(**row) for row in rows]


def require(db: Backend, relation: Relation, kind: str, name: str = "") -> Part:
    for part in read(db, relation.oid, kind, name):
        return part
    raise absent(relation, kind, name)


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


def save(db: Backend, relation: Relation, part: Part) -> None:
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
            part.kind,
            part.name,
            part.prefix,
            list(part.columns),
            json.dumps(part.descriptions, allow_nan=False),
            json.dumps(part.settings, allow_nan=False),
            part.payload or b"",
        )

    db.elevated(write)


def note_partitions(db: Backend, prefix: str) -> None:
    """Record that an index covers the partitions which its table has now."""
    update = "UPDATE solid._parts SET partitions = solid._partitions(relation) WHERE prefix = $1"
    db.elevated(lambda: db.rows(update, prefix))


def remove(db: Backend, part: Part, then: Callable[[], object]) -> None:
    """Delete a part, call `then`, and drop the part's objects."""

    def delete() -> None:
        db.rows("DELETE FROM solid._parts WHERE prefix = $1", part.prefix)
        then()

    db.elevated(delete)
    sweep(db, part.prefix, wait=part.kind == "index")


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
