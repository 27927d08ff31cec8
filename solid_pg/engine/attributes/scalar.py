"""Numbers, times and money, measured by their difference. Other metrics map a value to such a number first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from solid_pg.engine.attributes.base import (
    FLOOR,
    INFINITY,
    INTEGERS,
    NAN,
    QUANTITIES,
    Cells,
    Encoder,
    Member,
    Operand,
    Placement,
    Profile,
    op,
    sent_array,
)
from solid_pg.engine.attributes.numeric import Numeric
from solid_pg.engine.attributes.quantities import Quantity, number, profile_of, realistic, written
from solid_pg.engine.db.database import Database
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

# Enough to give a value's mean distance from the sample to within a few percent.
_QUANTILES = 9


def rounded(x: float, scale: float, digits: int) -> float:
    """`x` to as many decimals as give `scale` this many digits."""
    return round(float(x), digits - 1 - int(np.floor(np.log10(scale)))) + 0.0


class Scalar(Quantity, Numeric):
    kind = "scalar"
    types: ClassVar[tuple[str, ...]] = (*QUANTITIES, "time")
    metrics: ClassVar[tuple[str, ...]] = ("l2", "l1")
    geometry = "number"

    @property
    def space_metric(self) -> str:
        return "l1" if self.metric == "l1" else "l2"

    @property
    def can_be_nan(self) -> bool:
        return self.column.type_name not in (*INTEGERS, "money", "time")

    def mapped(self, x: Operand) -> str:
        return number(self, x)

    def measurable(self, x: Operand) -> str:
        """The same as `mapped`, for a function body that is bound when it is created, and can be inlined."""
        return self.mapped(x)

    def unmapped(self, mapped: Floats) -> Floats:
        """The inverse of `mapped`."""
        return mapped

    def has(self, x: Operand, helper: str) -> str:
        value = self.measurable(x)
        if not self.can_be_nan:
            return f"({value} IS NOT NULL)"
        return f"({value} IS NOT NULL AND {op(f'pg_catalog.abs({value})', '<', INFINITY)})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        difference = f"pg_catalog.abs{op(self.measurable(t), '-', self.measurable(q))}"
        return op(difference, "+", FLOOR) if self.column.type_name in ("float8", "numeric") else difference

    def measured(self, chunks: Iterable[Floats], scale: float) -> Self:
        """Generated SQL holds these figures and anyone can read it, so they are rounded."""
        values = np.concatenate([np.empty((0, 1)), *chunks])
        if not len(values):
            return self
        centre = float(np.median(values))
        if not scale > 0:
            return replace(self, centre=centre, quantiles=[])
        centre = rounded(centre, scale, 3)
        quantiles = np.quantile(values - centre, (np.arange(_QUANTILES) + 0.5) / _QUANTILES) / scale
        return replace(self, centre=centre, quantiles=np.round(quantiles, 2).tolist())

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        return profile_of(self.unmapped(np.concatenate([np.empty((0, 1)), *chunks])[:, 0]))

    def placement(self, profile: Profile) -> Placement:
        return Placement(np.array([self.centre]), 1 / self.scale)

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">f8", members)

    def packed(self, x: Operand) -> str:
        return f"COALESCE({self.mapped(x)}, {NAN})"

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        places = np.array([member.block.start for member in members])
        centres = np.array([member.attribute.centre for member in members])
        scales = np.array([member.attribute.scale for member in members])

        def encode(cells: Cells, matrix: Matrix) -> None:
            differences = cells - centres
            matrix[:, places] = np.where(np.isinf(differences), np.nan, differences / scales)

        return encode

    @property
    def _resolution(self) -> float:
        """A scale, in the column's units."""
        return self.scale

    def numbers(self, block: Matrix, profile: Profile) -> Floats:
        """A network's outputs as values that the column could hold, in its units."""
        values = self.unmapped(block[:, 0].astype(np.float64) * self.scale + self.centre)
        # Digits finer than the network's precision are noise.
        return realistic(np.round(values, 6 - int(np.log10(self._resolution))), profile)

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        return written(self.numbers(block, profile), self.column.type_name, profile["whole"])
