"""An exported attribute, which ends in generated SQL: every field is checked or converted."""

from dataclasses import replace
from typing import Any

from solid_pg.engine import limits
from solid_pg.engine.attributes import placeholders
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.options import with_metric
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.relation import Relation
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods.distance.cordis import LEAST_TYPICAL


def restored(db: Database, relation: Relation, given: dict[str, Any]) -> Attribute:
    column = relation.column(given["name"])
    metric, missing = given["metric"], given.get("missing")
    attribute = with_metric(db, relation, column, {metric: given.get("parameter")})
    if attribute.levels:  # The enum may have other labels here, but the scale holds for the exported ones.
        attribute = replace(attribute, levels=with_metric(db, relation, column, {metric: given["levels"]}).levels)
    attribute = replace(
        attribute,
        mean=limits.bounded(given.get("mean", 1), LEAST_TYPICAL, 1),
        guessed=bool(given.get("guessed")),
        origin=limits.bounded(given.get("origin", 0), -1e101, 1e101),
        unit=limits.bounded(given.get("unit", 1), *limits.SCALES),
        own_equality=bool(given.get("own_equality")),
        placeholders=placeholders.parsed(db, attribute, given.get("placeholders", [])),
        missing=None if missing is None else placeholders.parsed(db, attribute, missing),
        width=int(limits.bounded(given["width"], 1, limits.DIMENSIONS)),
        scale=limits.bounded(given["scale"], *limits.SCALES),
        typical=limits.bounded(given["typical"], LEAST_TYPICAL, 1),
        weight=limits.weight(column.name, given["weight"]),
        present=limits.bounded(given["present"], 0, 1),
        centre=limits.bounded(given["centre"], -1e100, 1e100),
        quantiles=[limits.bounded(x, -1e30, 1e30) for x in given.get("quantiles", ())],
        extreme=bool(given["extreme"]),
    )
    width = attribute.declared_width
    if width and width != attribute.width:
        raise SolidError(
            f'column "{column.name}" of {relation.label} has {width} dimensions, but the export has {attribute.width}',
            "Import into a table with the same columns.",
            BAD_DATA,
        )
    return attribute
