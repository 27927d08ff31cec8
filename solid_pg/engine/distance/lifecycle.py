"""A similarity model in the extension's catalog: storing it, making it anew, importing it and dropping it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import Part, descriptions
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import distance_sql, model
from solid_pg.engine.distance.settings import ModelSettings


def store(db: Backend, relation: Relation, fitted: model.Model) -> None:
    functions = catalog.functions(db, relation)
    factors = [[int(a), int(p), float(fitted.factors[a, p])] for a, p in np.argwhere(~np.isnan(fitted.factors))]
    columns = [attribute.name for attribute in fitted.attributes]
    settings = replace(fitted.settings, factors=factors)
    db.elevated(distance_sql.DistanceSql(functions, fitted).write)
    catalog.save(db, relation, Part("", functions.prefix, columns, descriptions(fitted.attributes), settings))
    catalog.sweep(db, functions.prefix)


def options(relation: Relation, part: Part[ModelSettings]) -> dict[str, Any]:
    """The arguments of `model.fit` that make this model anew."""
    attributes, settings = part.attributes(relation), part.settings
    return {
        "columns": part.columns,
        "metrics": {a.name: a.option for a in attributes if not a.guessed},
        "missing": {a.name: a.missing for a in attributes if a.missing is not None},
        "weights": {attribute.name: attribute.weight for attribute in attributes},
        "method": settings.method,
        "cordis": settings.cordis,
        "correlation": settings.correlation,
        "threshold": settings.threshold,
        "sample_rows": settings.sample_rows,
        "seed": settings.seed,
        "search_path": settings.search_path,
    }


def restorer(
    db: Backend, relation: Relation, attributes: Sequence[Attribute], settings: ModelSettings
) -> Callable[[], None]:
    """The step that stores an exported model. Raises ValueError if it is damaged."""
    limits.choice("method", settings.method, "default", model.METHODS)
    limits.bounded(settings.threshold, 0, 1)
    limits.bounded(np.abs(np.reshape(settings.correlations, (len(attributes),) * 2)).max(), 0, 1)
    return partial(store, db, relation, model.Model(attributes, replace(settings, factors=[])))


def cordis(db: Backend, relation: Relation, **given: Any) -> list[dict[str, Any]]:
    fitted = model.fit(db, relation, **given)
    return [
        {"attribute": a.name, "other": b.name, "correlation": fitted.settings.correlations[i][j]}
        for i, a in enumerate(fitted.attributes)
        for j, b in enumerate(fitted.attributes)
        if i != j
    ]
