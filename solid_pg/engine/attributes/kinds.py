"""The kinds of attribute. All that is particular to a metric stands in its module."""

from typing import Any

from solid_pg.engine.attributes.array import Array
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.category import Category
from solid_pg.engine.attributes.custom import Custom
from solid_pg.engine.attributes.cyclic import Cyclic
from solid_pg.engine.attributes.geo import Geo
from solid_pg.engine.attributes.logarithm import Logarithm
from solid_pg.engine.attributes.ordinal import Ordinal
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.attributes.sets import Tags, Trigrams
from solid_pg.engine.attributes.vector import Vector
from solid_pg.engine.db.relation import Column

_BUILT_IN: tuple[type[Attribute], ...] = (
    Vector,
    Array,
    Scalar,
    Logarithm,
    Category,
    Ordinal,
    Cyclic,
    Geo,
    Tags,
    Trigrams,
)


def metrics_for(column: Column) -> dict[str, type[Attribute]]:
    """The built-in metrics that suit a column, and the kind that each makes it. The plainest comes first."""
    return {metric: kind for kind in _BUILT_IN if column.type_name in kind.types for metric in kind.metrics}


def attribute(column: Column, metric: str, **measured: Any) -> Attribute:
    return metrics_for(column).get(metric, Custom)(column, metric, **measured)
