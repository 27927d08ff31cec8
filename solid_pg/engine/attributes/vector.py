"""pgvector's `vector` and `halfvec`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import EQUALS, INFINITY, Cells, Encoder, Member, Operand, Profile
from solid_pg.engine.attributes.series import Series
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.numerals import number_lists
from solid_pg.methods.space import Matrix


class Vector(Series):
    kind = "vector"
    types = ("vector", "halfvec")

    @property
    def declared_width(self) -> int | None:
        return self.column.modifier if self.column.modifier > 0 else None

    def width_of(self, x: str) -> str:
        return f"{self.column.vector_schema}.vector_dims({x})"

    @property
    def can_be_nan(self) -> bool:
        return self.metric == "cosine"

    @property
    def needs_helper(self) -> bool:
        return self.extreme

    def has(self, x: Operand, helper: str) -> str:
        if not self.can_be_nan:
            return super().has(x, helper)
        itself = self.distance(x, x, helper)
        return f"({itself} IS NOT NULL)" if self.extreme else f"({x.sql} IS NOT NULL AND {itself} < {INFINITY})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        cast = "::real[]::double precision[]"
        return f"{helper}({t.sql}{cast}, {q.sql}{cast})" if self.extreme else self._operator(t.sql, q.sql)

    def _whole(self, x: Operand) -> str:
        return f"CASE WHEN {self.width_of(x.sql)} {EQUALS} {self.width} THEN {x.sql} END" if self.lossy else x.sql

    def mapped(self, x: Operand) -> str:
        return f"({self._whole(x)})::real[]::double precision[]"

    def as_pgvector(self, x: Operand) -> str | None:
        return None if self.extreme else f"({self._whole(x)})::{self.column.vector_schema}.vector"

    def field_type(self, members: int) -> np.dtype[Any]:
        element = ">f2" if self.column.type_name == "halfvec" else ">f4"
        return np.dtype([("header", "V4"), ("cells", [("value", element)], (self.width,))])

    def _sent(self, x: Operand) -> str:
        return f"{self.column.vector_schema}.{x.type_name}_send({self._whole(x)})"

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        if self.extreme:
            return super().encoder(db, members)
        columns, factor, cosine = members[0].block, self._factor, self.metric == "cosine"

        def encode(cells: Cells, matrix: Matrix) -> None:
            block = matrix[:, columns]
            # Arithmetic straight on the packed, byte-swapped cells is slower than a copy and arithmetic in place.
            block[:] = cells
            if cosine:
                # Doubles, so that no square overflows. A zero vector gives 0 / 0, which is missing.
                values = block.astype(np.float64)
                block[:] = values * (factor / np.sqrt(values[:, None] @ values[:, :, None]))[:, 0]
            else:
                block *= factor

        return encode

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        return number_lists(self._filled(block, np.full((len(block), 1), np.nan), profile))

    @property
    def lossy(self) -> bool:
        return self.declared_width != self.width

    def merged(self, given: str, fill: str) -> str:
        if not self.lossy:
            return super().merged(given, fill)
        length = f"pg_catalog.cardinality({given}::real[])"
        return self._by_length(given, fill, length, f"({fill})::{self.column.sql_type}")
