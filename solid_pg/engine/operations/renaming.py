"""Storing a table's parts again, because their generated code holds an enum label or pgvector's schema by name."""

import json
from typing import Any

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import attributes_of
from solid_pg.engine.db.database import Backend, Row
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.index import build as index
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.network import training as networks
from solid_pg.engine.network.settings import NetworkSettings
from solid_pg.engine.operations import restoring

_OUTDATED = """
SELECT kind, name, COALESCE(enum_labels, '{}')::text AS before,
       COALESCE(solid._enum_labels(relation, columns), '{}')::text AS now,
       jsonb_build_object('created_at', created_at, 'changes', changes, 'table_rows', table_rows,
                          'imported', imported)::text AS history
FROM solid._parts JOIN solid._altered USING (relation, prefix) WHERE relation = $1::oid AND outdated
ORDER BY kind = 'index'
"""
_KEEP_HISTORY = """
UPDATE solid._parts SET (created_at, changes, table_rows, imported) =
    (SELECT created_at, changes, table_rows, imported FROM jsonb_populate_record(NULL::solid._parts, $4::jsonb))
WHERE relation = $1::oid AND kind = $2 AND name = $3
"""
_LABELLED = ("levels", "parameter", "placeholders", "missing", "labels")


def follow(db: Backend, relation: Relation) -> bool:
    """Returns whether there was anything to follow. What was learnt stays, so distances do not change."""
    outdated = db.elevated(lambda: db.rows(_OUTDATED, str(relation.oid)))
    for part in outdated:
        _store_again(db, relation, part)
    return bool(outdated)


def _relabelled(fields: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    lists = {key: fields[key] for key in _LABELLED if isinstance(fields.get(key), list)}
    return fields | {key: [renamed.get(label, label) for label in labels] for key, labels in lists.items()}


def _store_again(db: Backend, relation: Relation, part: Row) -> None:
    kind, name = part["kind"], part["name"]
    [row] = catalog.stored(db, relation.oid, kind, name)
    before, now, hashed = json.loads(part["before"]), json.loads(part["now"]), False
    for position, column in enumerate(row["columns"][: len(row["attributes"])]):
        if (labels := before.get(str(position))) != now.get(str(position)):
            renamed = dict(zip(labels, now[str(position)], strict=True))
            for described in filter(None, (row["attributes"], row["settings"].get("profiles"))):
                described[position] = _relabelled(described[position], renamed)
            hashed |= relation.column(column).type_name == "_enum"
    # A network knows a set's elements only by their hashes, so it must learn a renamed one anew.
    if hashed and kind == NetworkSettings.kind:
        return networks.retrain(db, relation, catalog.require(db, relation, NetworkSettings, name))
    if hashed and kind == IndexSettings.kind:
        return index.recreate(db, relation, catalog.require(db, relation, IndexSettings))
    attributes = attributes_of(relation, row["columns"], row["attributes"])
    stored = restoring.Stored(row["format"], kind, name, attributes, row["settings"], row["payload"])
    for step in restoring.steps(db, relation, [stored]):
        step()
    db.elevated(lambda: db.rows(_KEEP_HISTORY, str(relation.oid), kind, name, part["history"]))
