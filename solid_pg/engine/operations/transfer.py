"""`solid_export` and `solid_import`: a table's model, networks and index coder as one JSON document."""

import base64
from typing import Any

from solid_pg.engine import limits
from solid_pg.engine.attributes.restoring import restored
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import FORMAT, check_format
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.operations import fitting, restoring
from solid_pg.errors import BAD_DATA, SolidError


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
    fitting.align_index(db, relation)


def _stored(db: Backend, relation: Relation, format: int, part: dict[str, Any]) -> restoring.Stored:
    limits.at_most("the number of attributes", len(part["attributes"]), limits.ATTRIBUTES, "Export a fitted table.")
    attributes = [restored(db, relation, attribute) for attribute in part["attributes"]]
    payload = base64.b64decode(part["payload"], validate=True)
    return restoring.Stored(format, part["kind"], str(part["name"]), attributes, part["settings"], payload)
