"""The prior of a number that only one of two rows has: that value's mean distance from the sample."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Operand
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.distance.arithmetic import number
from solid_pg.methods.arrays import Floats
from solid_pg.methods.distance.factors import Hyperbola


def _curve(attribute: Attribute) -> Hyperbola:
    """The prior as a function of the mapped value, unscaled."""
    middle, least = Hyperbola.fitted(np.array(attribute.quantiles), attribute.typical)
    return Hyperbola(attribute.centre + middle * attribute.scale, least * attribute.scale)


def prior_sql(attribute: Attribute, values: Sequence[Operand]) -> list[str]:
    """SQL for each value's unscaled prior, which is not finite if the value is not. Empty without quantiles."""
    if not attribute.quantiles or not isinstance(attribute, Scalar):
        return []
    # The distance between two points is PostgreSQL's hypot, which neither overflows nor underflows.
    vertex = ", ".join(map(number, _curve(attribute)))
    return [f"(point({attribute.measurable(x)}, 0) <-> point({vertex}))" for x in values]


def priors(attributes: Sequence[Attribute], values: Floats) -> Floats:
    """What `Estimator.fill` takes, from mapped `values` (rows, attributes) with NaN for a gap or for no number.

    The priors of a pair are `np.fmin` of its two rows'.
    """
    found = np.full(values.shape, np.nan)
    for place, attribute in enumerate(attributes):
        if attribute.quantiles:
            found[..., place] = _curve(attribute).at(values[..., place]) / attribute.scale
    return np.where(found < limits.LARGEST_DISTANCE, found, np.nan)
