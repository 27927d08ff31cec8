"""`solid_fit`, `solid_cordis` and `solid_drop`, on the extension's catalog."""

from typing import Any

import numpy as np

from solid_pg.engine import catalog, distance_sql, index, model, networks
from solid_pg.engine.catalog import Part
from solid_pg.engine.database import Backend
from solid_pg.engine.functions import drop_public
from solid_pg.engine.relation import Relation


def fit(db: Backend, relation: Relation, **options: Any) -> None:
    catalog.lock(db, relation)
    store(db, relation, model.fit(db, relation, **options))
    align_index(db, relation)


def align_index(db: Backend, relation: Relation) -> None:
    """Rebuild an index that would go on ranking by a former model's attributes, scales and weights."""
    parts = {part.kind: part for part in catalog.read(db, relation.oid, whole=False)}
    if "index" not in parts or "model" not in parts:
        return
    fitted, indexed = parts["model"], parts["index"]
    if fitted.settings["method"] != "default":
        db.notice(f"{relation.label}: the index keeps the default method")
    elif indexed.attributes(relation) != fitted.attributes(relation):
        db.notice(f"{relation.label}: rebuilding the index for the new model")
        index.create(db, relation, indexed.settings["sample_rows"], indexed.settings["seed"])


def store(db: Backend, relation: Relation, fitted: model.Model) -> None:
    functions = catalog.functions(db, relation)
    factors = fitted.factors
    settings = fitted.settings | {
        "correlations": fitted.correlations.tolist(),
        "factors": [[int(a), int(p), float(factors[a, p])] for a, p in np.argwhere(~np.isnan(factors))],
    }
    columns = [attribute.name for attribute in fitted.attributes]
    db.elevated(distance_sql.DistanceSql(functions, fitted).write)
    catalog.save(
        db, relation, Part("model", "", functions.prefix, columns, catalog.descriptions(fitted.attributes), settings)
    )
    catalog.sweep(db, functions.prefix)


def cordis(db: Backend, relation: Relation, **options: Any) -> list[dict[str, Any]]:
    fitted = model.fit(db, relation, **options)
    return [
        {"attribute": a.name, "other": b.name, "correlation": float(fitted.correlations[i, j])}
        for i, a in enumerate(fitted.attributes)
        for j, b in enumerate(fitted.attributes)
        if i != j
    ]


def drop(db: Backend, relation: Relation) -> None:
    """Drop the index, the networks and the model."""
    catalog.lock(db, relation)
    parts = catalog.read(db, relation.oid, whole=False)
    if not parts:
        db.notice(f"{relation.label} has no model, network or index; skipping")
    for part in reversed(parts):
        if part.kind == "index":
            index.drop(db, relation)
        elif part.kind == "network":
            networks.drop(db, relation, part.name)
        else:
            catalog.remove(db, part, lambda: drop_public(db, relation, catalog.public_schema(db), distance_sql.PUBLIC))
    # A dump of the schema alone leaves generated objects that the catalog does not know.
    if orphan := catalog.any_prefix(db, relation):
        names = (*distance_sql.PUBLIC, *networks.PUBLIC, *index.PUBLIC)
        db.elevated(lambda: drop_public(db, relation, catalog.public_schema(db), names))
        catalog.sweep(db, orphan, wait=True)
