"""The prior of a number that only one of two rows has: that value's mean distance from the sample."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.methods.arrays import Floats
from solid_pg.methods.distance.factors import Hyperbola


def curve(attribute: Attribute) -> Hyperbola | None:
    """The prior as a function of the mapped value, unscaled. None for an attribute without quantiles."""
    if not attribute.quantiles:
        return None
    middle, least = Hyperbola.fitted(np.array(attribute.quantiles), attribute.typical)
    # Generated SQL is public and a median is some row's value, so it is rounded, to a hundredth of a usual distance.
    step = attribute.scale * attribute.typical / 100
    return Hyperbola(round((attribute.centre + middle * attribute.scale) / step) * step, least * attribute.scale)


def priors(attributes: Sequence[Attribute], values: Floats) -> Floats:
    """What `Estimator.fill` takes, from mapped `values` (rows, attributes) with NaN for a gap or for no number.

    The priors of a pair are `np.fmin` of its two rows'.
    """
    found = np.full(values.shape, np.nan)
    for place, attribute in enumerate(attributes):
        if hyperbola := curve(attribute):
            found[..., place] = hyperbola.at(values[..., place]) / attribute.scale
    return np.where(found < limits.LARGEST_DISTANCE, found, np.nan)
