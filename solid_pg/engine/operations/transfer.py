"""`solid_export` and `solid_import`: a table's model, networks and index coder as one JSON document."""

import base64
from typing import Any

from solid_pg.engine import limits
from solid_pg.engine.attributes.restoring import restored
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import FORMAT, check_format
from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.operations import fitting, restoring
from solid_pg.errors import BAD_DATA, SolidError


def _identity(db: Backend, relation: Relation) -> str:
    """Tells this table from every other, so that parts which come back to it are still its own."""
    select = """SELECT concat_ws('/', system_identifier, oid) FROM pg_control_system(), pg_database
                WHERE datname = current_database()"""
    return f"{db.elevated(lambda: value(db, select))}/{relation.oid}"


def _has_imports(db: Backend, relation: Relation) -> bool:
    select = "SELECT true FROM solid._parts WHERE relation = $1::oid AND imported"
    return bool(db.elevated(lambda: value(db, select, str(relation.oid))))


def export(db: Backend, relation: Relation) -> dict[str, Any]:
    relation.require_owner()
    relation.require_all_rows()
    parts = catalog.stored(db, relation.oid, None)
    if not parts:
        raise ModelSettings.absent(relation)
    for part in parts:
        check_format(part["format"])
    return {
        "format": FORMAT,
        "origin": None if _has_imports(db, relation) else _identity(db, relation),
        "parts": [
            {
                "kind": part["kind"],
                "name": part["name"],
                "attributes": [
                    d | {"name": name} for name, d in zip(part["columns"], part["attributes"], strict=False)
                ],
                "settings": part["settings"],
                "payload": base64.b64encode(part["payload"]).decode(),
            }
            for part in parts
        ],
    }


def restore(db: Backend, relation: Relation, document: Any, with_index: bool) -> None:
    """Any table's owner can hand in a document, and it ends in generated SQL: every field is checked or converted."""
    catalog.lock(db, relation)
    try:
        parts = [part for part in document["parts"] if with_index or part["kind"] != IndexSettings.kind]
        steps = restoring.steps(db, relation, [_stored(db, relation, document["format"], part) for part in parts])
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise SolidError(
            f"this is not a whole export of solid_pg ({error})", "Pass the result of solid_export unchanged.", BAD_DATA
        ) from None
    for step in steps:
        step()
    if document.get("origin") != _identity(db, relation):
        mark = """UPDATE solid._parts SET imported = true
                  WHERE relation = $1::oid AND (kind, name) IN (SELECT * FROM unnest($2, $3))"""
        kinds, names = ([str(part[key]) for part in parts] for key in ("kind", "name"))
        db.elevated(lambda: db.rows(mark, str(relation.oid), [*kinds], [*names]))
    fitting.align_index(db, relation)


def _stored(db: Backend, relation: Relation, format: int, part: dict[str, Any]) -> restoring.Stored:
    limits.at_most("the number of attributes", len(part["attributes"]), limits.ATTRIBUTES, "Export a fitted table.")
    attributes = [restored(db, relation, attribute) for attribute in part["attributes"]]
    payload = base64.b64decode(part["payload"], validate=True)
    return restoring.Stored(format, part["kind"], str(part["name"]), attributes, part["settings"], payload)
