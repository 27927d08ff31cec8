"""An exported attribute, which ends in generated SQL: every field is checked or converted."""

from dataclasses import replace
from typing import Any

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.selection import with_metric
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.relation import Relation
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods.distance.cordis import LEAST_TYPICAL


def restored(db: Database, relation: Relation, given: dict[str, Any]) -> Attribute:
    column = relation.column(given["name"])
    attribute = replace(
        with_metric(db, relation, column, given["metric"]),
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
