"""Numbers, dates and timestamps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from solid_pg.engine.attributes.base import (
    FLOOR,
    INFINITY,
    INTEGERS,
    NAN,
    NUMBERS,
    TIMES,
    Cells,
    Encoder,
    Member,
    Operand,
    Placement,
    Profile,
    sent_array,
)
from solid_pg.engine.attributes.numeric import Numeric, as_double, bigints, is_finite, plausible
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.quoting import array, literal
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

_QUANTILES = 9


def _double(x: Operand) -> str:
    return as_double(x.sql, x.type_name)


class Scalar(Numeric):
    kind = "scalar"
    types = NUMBERS + TIMES
    metrics = ("l2", "l1")
    geometry = "number"

    @property
    def query_type(self) -> tuple[str, str]:
        """A query for 2.5 suits an integer column too."""
        return ("double precision", "float8") if self.column.type_name in INTEGERS else super().query_type

    @property
    def can_be_nan(self) -> bool:
        return self.column.type_name not in INTEGERS

    def has(self, x: Operand, helper: str) -> str:
        if not self.can_be_nan:
            return super().has(x, helper)
        return f"({x.sql} IS NOT NULL AND {_double(x)} IS NOT NULL AND abs({_double(x)}) < {INFINITY})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        difference = f"abs({_double(t)} - {_double(q)})"
        return f"({difference} + {literal(FLOOR)})" if self.column.type_name in ("float8", "numeric") else difference

    def measured(self, chunks: Iterable[Floats], scale: float) -> Self:
        values = np.concatenate(list(chunks))
        centre = float(np.median(values))
        quantiles = np.quantile(values - centre, (np.arange(_QUANTILES) + 0.5) / _QUANTILES) / scale if scale > 0 else []
        return replace(self, centre=centre, quantiles=np.round(quantiles, 2).tolist())

    def mapped(self, x: Operand) -> str:
        return _double(x)

    def placement(self, profile: Profile) -> Placement:
        return Placement(np.array([self.centre]), 1 / self.scale)

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">f8", members)

    def packed(self, values: Sequence[Operand]) -> str:
        return f"pg_catalog.array_send({array(f'COALESCE({self.mapped(x)}, {NAN})' for x in values)})"

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        places = np.array([member.block.start for member in members])
        centres = np.array([member.attribute.centre for member in members])
        scales = np.array([member.attribute.scale for member in members])

        def encode(cells: Cells, matrix: Matrix) -> None:
            differences = cells - centres
            matrix[:, places] = np.where(np.isinf(differences), np.nan, differences / scales)

        return encode

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        values = plausible(block[:, 0].astype(np.float64) * self.scale + self.centre, profile)
        type_name = self.column.type_name
        if type_name == "date":
            return list(np.datetime_as_string(np.round(values / 86_400).astype("datetime64[D]")))
        if type_name in TIMES:
            return list(np.datetime_as_string(np.round(values * 1e6).astype("datetime64[us]"), timezone="UTC"))
        if profile["whole"]:
            return bigints(values) if type_name == "int8" else [int(number) for number in values.tolist()]
        # Digits finer than the network's precision are noise. Rounding must not leave the range, though.
        return list(plausible(np.round(values, 6 - int(np.log10(self.scale))), profile).tolist())

    @property
    def lossy(self) -> bool:
        return self.column.type_name == "numeric"

    def merged(self, given: str, fill: str) -> str:
        merged = super().merged(given, fill)
        return f"CASE WHEN {is_finite(given, 'numeric')} THEN {given} ELSE {merged} END" if self.lossy else merged
