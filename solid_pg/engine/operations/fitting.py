"""Fitting a table, and a client's way of dropping what it made."""

from typing import Any

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.functions import drop_public
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import distance_sql, model
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import build as index
from solid_pg.engine.index import search_sql
from solid_pg.engine.index.settings import IndexSettings


def fit(db: Backend, relation: Relation, **options: Any) -> None:
    catalog.lock(db, relation)
    distance.store(db, relation, model.fit(db, relation, **options))
    align_index(db, relation)


def align_index(db: Backend, relation: Relation) -> None:
    """Rebuild an index that would go on ranking by a former model's attributes, scales and weights."""
    for indexed in catalog.read(db, relation.oid, IndexSettings, whole=False):
        for fitted in catalog.read(db, relation.oid, ModelSettings, whole=False):
            if fitted.settings.method != "default":
                db.notice(f"{relation.label}: the index keeps the default method")
            elif indexed.attributes(relation) != fitted.attributes(relation):
                db.notice(f"{relation.label}: rebuilding the index for the new model")
                index.recreate(db, relation, indexed)


def drop(db: Backend, relation: Relation) -> None:
    """Drop a client's index and model. The extension's `solid_drop` is written in SQL."""
    parts = catalog.entries(db, relation.oid)
    if not parts:
        db.notice(f"{relation.label} has no model, network or index; skipping")
    if any(part.kind == IndexSettings.kind for part in parts):
        index.drop(db, relation)
    # A dump of the schema alone leaves generated objects that the catalog does not know.
    if prefix := catalog.any_prefix(db, relation):
        names = (*distance_sql.PUBLIC, *search_sql.PUBLIC)
        catalog.remove(db, prefix, lambda: drop_public(db, relation, db.schema, names), wait=True)
