"""`cyclic`: hours, months and bearings, as points on a circle whose circumference is the period."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import DAY, FLOOR, INTEGERS, NUMBERS, TIMES, Cells, Operand, Profile, op, when
from solid_pg.engine.attributes.numeric import plausible
from solid_pg.engine.attributes.projected import Projected
from solid_pg.engine.attributes.quantities import Quantity, number, profile_of, written
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.quoting import array
from solid_pg.errors import SolidError
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix


class Cyclic(Quantity, Projected):
    kind = "cyclic"
    types = ("time", *NUMBERS, *TIMES, "interval")
    metrics = ("cyclic",)
    geometry = "vector"

    @property
    def declared_width(self) -> int:
        return 2

    @property
    def period(self) -> float:
        return float(DAY if self.parameter is None else self.parameter)

    def configured(self, db: Database) -> Self:
        low, high = limits.PERIODS
        by_default = self.parameter is None and self.column.type_name == "time"
        if not by_default and not (type(self.parameter) in (int, float) and low <= self.parameter <= high):
            raise SolidError(
                f'the period of "{self.name}" must be a number from {low:g} to {high:g}',
                f'Write it as in {{"{self.name}": {{"cyclic": 360}}}}; in seconds for a time.',
            )
        return self

    def inspected(self, numbers: Floats) -> Self:
        """Fills follow the column's habit: from -180, from 0, or from 1 as months do."""
        if not len(numbers) or self.column.type_name == "time":
            return self
        from_one = numbers.min() >= 1 and numbers.max() == self.period
        return replace(self, origin=-self.period / 2 if numbers.min() < 0 else float(from_one))

    def _finite(self, value: str) -> str | None:
        """The sine of infinity is an error."""
        always = self.column.type_name in ("time", *INTEGERS)
        return None if always else op(f"pg_catalog.abs({value})", "<", 1e200)

    def _degrees(self, value: str, turn: float) -> str:
        """In degrees, whole turns are exact."""
        if self.column.type_name in ("float8", "numeric"):
            value = op(value, "+", FLOOR / 2)
        if turn / self.period * self.period == turn:
            return op(value, "*", turn / self.period)
        return op(op(value, "*", turn), "/", self.period)

    def has(self, x: Operand, helper: str) -> str:
        value = number(self, x)
        return f"({' AND '.join(filter(None, (f'{value} IS NOT NULL', self._finite(value))))})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        """The chord."""
        difference = op(number(self, t), "-", number(self, q))
        chord = op(f"pg_catalog.abs(pg_catalog.sind{self._degrees(difference, 180)})", "*", self.period / math.pi)
        return when(self._finite(difference), chord)

    def mapped(self, x: Operand) -> str:
        angle = self._degrees(number(self, x), 360)
        point = array(op(f"pg_catalog.{name}{angle}", "*", self.period / math.tau) for name in ("cosd", "sind"))
        return when(self.has(x, ""), point)

    def _wrapped(self, numbers: Floats, digits: int) -> Floats:
        """Rounded first, so that the end of the cycle becomes its start."""
        return np.round((np.round(numbers, digits) - self.origin) % self.period + self.origin, digits) + 0.0

    def _numbers(self, points: Floats, digits: int) -> Floats:
        numbers = np.arctan2(points[:, 1], points[:, 0]) * self.period / math.tau
        return self._wrapped(numbers, digits - math.ceil(math.log10(self.period)))

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        return profile_of(self._numbers(self._stacked(chunks), 12))

    @property
    def fillable(self) -> bool:
        """A place in the cycle does not say which day it is."""
        return self.column.type_name not in TIMES

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        numbers = self._numbers(self._unplaced(block, profile), 6)
        if "values" in profile:
            values = np.array(profile["values"], float)
            numbers = values[np.cos((numbers[:, None] - values) * math.tau / self.period).argmax(axis=1)]
        else:
            numbers = plausible(self._wrapped(numbers, 0) if profile["whole"] else numbers, profile)
        return written(numbers, self.column.type_name, profile["whole"])
