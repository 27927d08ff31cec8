"""The prior of a number that only one of two rows has: that value's mean distance from the sample."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import INTEGERS, Attribute, Operand
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.distance.arithmetic import below, number
from solid_pg.methods.arrays import Floats
from solid_pg.methods.distance.factors import Hyperbola


def _curve(attribute: Attribute) -> Hyperbola:
    """The prior as a function of the mapped value, unscaled."""
    middle, least = Hyperbola.fitted(np.array(attribute.quantiles), attribute.typical)
    return Hyperbola(attribute.centre + middle * attribute.scale, least * attribute.scale)


def prior_sql(attribute: Scalar, t: Operand, q: Operand, *, for_shards: bool = False) -> str:
    """SQL for the unscaled prior of a pair, or NULL. The query comes first, since it is often a constant."""
    curve = _curve(attribute)
    values = [attribute.measurable(x) for x in (q, t)]
    # The distance between two points is PostgreSQL's hypot, which neither overflows nor underflows.
    q_prior, t_prior = (f"point({x}, 0) <-> point({number(curve.centre)}, {number(curve.least)})" for x in values)
    # CASE is the faster if a value is only a cast, and postgres_fdw sends no other conditional to a shard.
    if for_shards or (attribute.metric in Scalar.metrics and t.type_name in (*INTEGERS, "float4", "float8")):
        q_known, t_known = (f"abs({x}) < {number(abs(curve.centre) + attribute.largest)}" for x in values)
        return f"CASE WHEN {q_known} THEN {q_prior} WHEN {t_known} THEN {t_prior} END"
    return f"COALESCE({below(q_prior, attribute.largest)}, {below(t_prior, attribute.largest)})"


def priors(attributes: Sequence[Attribute], values: Floats) -> Floats:
    """What `Estimator.fill` takes, from mapped `values` (rows, attributes) with NaN for a gap or for no number.

    The priors of a pair are `np.fmin` of its two rows'.
    """
    found = np.full(values.shape, np.nan)
    for place, attribute in enumerate(attributes):
        if attribute.quantiles:
            found[..., place] = _curve(attribute).at(values[..., place]) / attribute.scale
    return np.where(found < limits.LARGEST_DISTANCE, found, np.nan)
