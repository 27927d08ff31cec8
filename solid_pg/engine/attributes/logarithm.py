"""`log`: numbers measured by their ratio. The inverse hyperbolic sine is a logarithm that also takes 0 and below."""

from dataclasses import replace
from typing import Self

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import NUMBERS, Operand, op, when
from solid_pg.engine.attributes.quantities import number
from solid_pg.engine.attributes.scalar import Scalar, rounded
from solid_pg.methods.arrays import Floats

# The usual rule of thumb for "strongly skewed".
_SKEWED = 1.0
# A normal sample's kurtosis is 3, and a Laplace sample's 6.
_HEAVY_TAILED = 10.0
# A rating or a small count has fewer values, and its steps are equal.
_FEWEST_VALUES = 13
# The skewness up to which a sample is called symmetric.
_SYMMETRIC = 0.5
# Units to try, as quantiles of the distance from the origin. The smaller, the nearer to a true logarithm.
_UNITS = (0.5, 0.25, 0.1, 0.05)


def _moment(numbers: Floats, order: int) -> float:
    """The standardised moment; 0 for a constant."""
    centred = numbers - numbers.mean()
    if not centred.any():
        return 0.0
    centred /= np.abs(centred).max()
    return float(np.mean(centred**order) / np.mean(centred**2) ** (order / 2))


def long_tailed(numbers: Floats) -> bool:
    """Whether a few large values would set the scale, and leave the others all alike."""
    if len(np.unique(numbers)) < _FEWEST_VALUES:
        return False
    by_chance = 3 * np.sqrt(6 / len(numbers))  # Three standard errors of a normal sample's skewness.
    return bool(abs(_moment(numbers, 3)) > max(_SKEWED, by_chance) or _moment(numbers, 4) > _HEAVY_TAILED)


def _origin_and_unit(numbers: Floats) -> tuple[float, float]:
    if not long_tailed(numbers):  # The user asked for ratios.
        return 0.0, float(np.quantile(np.abs(numbers[numbers != 0]), _UNITS[-1]))
    low, median, high = np.quantile(numbers, (0.025, 0.5, 0.975))
    skewness = _moment(numbers[(low <= numbers) & (numbers <= high)], 3)
    # With tails on both sides, or a few outliers, the bulk stays linear.
    if abs(skewness) < _SYMMETRIC or min(median - numbers.min(), numbers.max() - median) > high - low:
        return median, 4 * float(np.median(np.abs(numbers[numbers != median] - median)))
    origin = numbers.min() if skewness > 0 else numbers.max()
    if abs(origin) < abs(median - origin) and (numbers * skewness >= 0).all():
        origin = 0.0
    away = np.abs(numbers[numbers != origin] - origin)
    units = np.quantile(away, _UNITS)
    return origin, min(units, key=lambda unit: abs(_moment(np.arcsinh(2 * away / unit), 3)))


class Logarithm(Scalar):
    types = (*NUMBERS, "interval", "money")
    metrics = ("log",)

    def inspected(self, numbers: Floats) -> Self:
        if not numbers.any():
            return self
        origin, unit = _origin_and_unit(numbers)
        unit = float(np.clip(unit, *limits.SCALES))
        return replace(self, origin=rounded(origin, unit, 2), unit=rounded(unit, unit, 2))

    def mapped(self, x: Operand) -> str:
        # PostgreSQL raises an error if the product overflows or underflows. The origin is the same for every type,
        # because a query holds an integer as double precision, and must still equal its row.
        value, origin = number(self, x), self.origin or 1e-100
        overflows = x.type_name in ("float8", "numeric") and self.unit < 2
        bounded = op(f"pg_catalog.abs({value})", "<", 1e200) if overflows else None
        return when(bounded, f"pg_catalog.asinh{op(op(value, '-', origin), '*', 2 / self.unit)}")

    def unmapped(self, mapped: Floats) -> Floats:
        """Rounded to 12 digits, so that a value comes back as it was."""
        values = np.sinh(mapped.clip(-300, 300)) * self.unit / 2 + self.origin
        digits = 11 - np.floor(np.log10(np.maximum(np.abs(values), max(self.unit, abs(self.origin)))))
        power = 10.0 ** np.abs(digits)
        return np.asarray(np.where(digits > 0, np.round(values * power) / power, np.round(values / power) * power) + 0)

    @property
    def _resolution(self) -> float:
        return self.unit
