"""The catalog: one row for each model, network and index.

The extension keeps them all in `solid._parts`. A client keeps a table's own in a table like it, in that table's schema.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from solid_pg.engine.catalog.records import FORMAT, Part, S, check_format
from solid_pg.engine.db.database import EXACT_TEXT, Backend, Row, changed, value
from solid_pg.engine.db.functions import TAG_LENGTH, Functions, new_prefix
from solid_pg.engine.db.quoting import body, dumps, ident, literal
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.db.tables import require_unpublished

GENERATED = "^solid_[0-9a-f]{8}_"
"""The names of generated objects."""
_LOCK_CLASS = 0x536F6C69  # "Soli" in ASCII


class Entry(NamedTuple):
    """What can be read of a part in any format."""

    kind: str
    name: str
    prefix: str
    format: int


def entries(db: Backend, oid: int) -> list[Entry]:
    """A table's parts, the model first."""
    select = f"""SELECT kind, name, prefix, format FROM {db.parts} WHERE relation = $1::oid
                ORDER BY kind <> 'model', kind, name"""
    return [Entry(**row) for row in db.elevated(lambda: db.rows(select, str(oid)), read_only=True)]


def stored(db: Backend, oid: int, kind: str | None, name: str | None = None, *, whole: bool = True) -> list[Row]:
    """A table's parts as they are stored; without their payloads unless `whole`."""
    select = f"""
        SELECT format, kind, name, prefix, columns, attributes::text, settings::text,
               COALESCE({"payload" if whole else "NULL"}, ''::bytea) AS payload
        FROM {db.parts} WHERE relation = $1::oid AND kind = COALESCE($2, kind) AND name = COALESCE($3, name)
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
    """One change to a table's parts at a time, until the transaction ends. solid._check_removal takes it too."""
    relation.require_owner()
    key = f"{_LOCK_CLASS}, {relation.oid}::oid::integer"
    if wait:
        db.rows(f"SELECT pg_advisory_xact_lock({key})")
        return True
    return bool(value(db, f"SELECT pg_try_advisory_xact_lock({key})"))


def public_schema(db: Backend) -> str:
    if not db.in_extension:
        return db.schema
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
        f"""SELECT COALESCE(
               (SELECT min(prefix) FROM {"solid._usable" if db.in_extension else db.parts} WHERE relation = $1::oid),
               (SELECT min(proname::text) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
                WHERE c.oid = $1::oid AND pronamespace = $2::regnamespace AND proname ~ $3))""",
        str(relation.oid),
        ident(db.schema),
        GENERATED,
    )
    return found


def functions(db: Backend, relation: Relation, prefix: str | None = None) -> Functions:
    """The writer of a part's functions; of a new part if there is no `prefix`."""
    if prefix is None:
        prefix = new_prefix(any_prefix(db, relation) if db.in_extension else db.parts.rpartition('."')[2])
    return Functions(db, relation, prefix, db.schema, public_schema(db), db.in_extension)


def save(db: Backend, relation: Relation, part: Part[S]) -> None:
    """Store a part in place of its forerunner. Follow with `sweep`.

    The forerunner's functions stay until the next change, because running queries may still call them. They go at
    once if they would keep a column from being dropped.
    """
    state = "solid._changes($1::oid), solid._partitions($1::oid)" if db.in_extension else "NULL, '{}'"

    if not db.in_extension and not entries(db, relation.oid):
        require_unpublished(db, db.parts)

    def write() -> None:
        db.rows(
            f"""INSERT INTO {db.parts} AS old
                    (relation, kind, name, prefix, format, columns, attributes, settings, payload, changes, partitions)
                VALUES ($1::oid, $2, $3, $4, {FORMAT}, $5, $6::jsonb, $7::jsonb, NULLIF($8, ''),
                        {state})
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
            dumps(part.descriptions),
            part.settings.to_json(),
            part.payload,
        )

    db.elevated(write)
    if db.in_extension:
        _note_table(db, relation, part)


def _note_table(db: Backend, relation: Relation, part: Part[S]) -> None:
    """Record what the table is like now, so that later changes can be told."""
    with changed(db.rows, EXACT_TEXT):
        [found] = db.rows(
            "SELECT table_rows::text, quantiles::text FROM solid._survey($1::oid, $2)",
            str(relation.oid),
            list(part.columns[: len(part.descriptions)]),
        )
    update = """UPDATE solid._parts
                SET table_rows = $2::float8, quantiles = $3::float8[], imported = false,
                    vector_schema = solid._vector_schema(), enum_labels = solid._enum_labels(relation, columns)
                WHERE prefix = $1"""
    db.elevated(lambda: db.rows(update, part.prefix, found["table_rows"], found["quantiles"]))
    if part.settings.kind == "index":
        db.elevated(lambda: db.rows("SELECT solid._watch(solid._partitions($1::oid))", str(relation.oid)))


def retired(db: Backend, relation: Relation, kind: str) -> str | None:
    """The prefix of the generation before a part's present one, if no query can still need it."""
    select = f"""SELECT previous FROM {db.parts} p WHERE relation = $1::oid AND kind = $2 AND NOT EXISTS (
                     SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                     AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) >= age(p.xmin))"""
    found: str | None = db.elevated(lambda: value(db, select, str(relation.oid), kind))
    return found


def remove(db: Backend, prefix: str, then: Callable[[], object], *, wait: bool = False) -> None:
    """For a client: delete a part, call `then`, and drop the part's objects."""

    def delete() -> None:
        db.rows(f"DELETE FROM {db.parts} WHERE prefix = $1", prefix)
        then()

    db.elevated(delete)
    sweep(db, prefix, wait=wait)


def sweep(db: Backend, prefix: str, *, wait: bool = False) -> None:
    """Drop a table's objects that no part needs. Unless told to wait, leave a side table that is being read."""
    tag = prefix[:TAG_LENGTH]
    if db.in_extension:
        db.elevated(lambda: db.rows(f"SELECT solid._sweep('solid._parts', $1, {literal(wait)})", tag))
        return
    package = Path(__file__).parents[2]
    script = next(path for root in (package, package.parent) if (path := root / "sql/parts/62_sweep.sql").exists())
    arguments = f"parts regclass := {literal(db.parts)}; tag text := {literal(tag)}; wait boolean := {literal(wait)};"
    with changed(db.rows, {"client_min_messages": "warning"}):
        db.rows("DO " + body(f"DECLARE {arguments} BEGIN {script.read_text().split('$sweep$')[1]}; END"))
